"""The headings and words of staff sheets and rosters, beyond those of `tables/vocabulary.py`.

Most of those that are not English are translation, which no real file has confirmed.
"""

import re

from punchlog.adapters.tables.vocabulary import TOTALS, Heading, by_word, heading_of, plain

# The lines are wide, as some scripts have wide letters, and letters from many scripts are the point.
# ruff: noqa: E501, RUF001

# A heading such as "No.", which stands over staff numbers in some files and counts rows in others.
ANY_NUMBER = "any_number"
# A column that is never offered as the staff number.
IGNORED = "ignored"

_ROLES = by_word({
    "number": """
        Emp No, Emp Number, Emp Num, Employee Num, Employe Code, E No, EID, Empl ID, EE ID, Payroll No,
        Payroll ID, Payroll Number, Payroll Code, Pay Code, Personnel No, Personnel Number, Token No,
        Ticket No, Worker ID, Worker No, Worker Code, Associate ID, No. de empleado, No. empleado,
        Pers.-Nr., Personal-Nr., Таб. №, Таб. номер, कर्मचारी कोड, कर्मचारी संख्या""",
    "machine_number": """
        Biometric ID, Biometric No, Biometric Number, Biometric Code, Biometric, Bio ID, Bio Code, Bio No,
        Bio Metric ID, Enrol No, Enrol ID, Enrolment No, Enrolment ID, Enrolment Number, Enrollment No,
        Enrollment ID, Enrollment Number, Machine ID, Machine No, Machine Code, Machine Number, Device ID,
        Device Code, Device User ID, Punch ID, Punch No, Punch Code, Punching Code, Attendance ID,
        Finger ID, Fingerprint ID, ID biométrico, Código biométrico, ID reloj, ID pointeuse, ID Absen,
        No. Absen, 考勤号, كود البصمة""",
    "name": """
        Emp Name, Name of Employee, Name of the Employee, Name of Staff, Name of Worker, Worker Name,
        Name of the Workman, Employees Name, Name as per Aadhaar, Names, Nombre completo, Empleado,
        Nombre del empleado, Apellidos y nombres, Nombres y apellidos, Nombre y apellidos,
        Apellido y nombre, Nome completo, Funcionário, Nome do funcionário, Colaborador, Nom complet,
        Nom et prénom, Mitarbeiter, Nominativo, Cognome e nome, Ad Soyad, Сотрудник, Nama Lengkap,
        Nama Karyawan, Nama Pegawai, Họ và tên, ชื่อ-นามสกุล, ชื่อ-สกุล, اسم الموظف, 员工姓名, नाम,
        कर्मचारी का नाम, نام و نام خانوادگی""",
    "first_name": "First Name, Given Name, Forename, Prénom, Vorname, Имя, Ad, Nama Depan, الاسم الأول",
    "middle_name": "Middle Name, Segundo nombre, Отчество",
    "last_name": """
        Last Name, Surname, Family Name, Apellido, Apellidos, Apellido paterno, Apellido materno,
        Primer apellido, Segundo apellido, Sobrenome, Nom de famille, Nachname, Cognome, Soyadı, Soyad,
        Фамилия, Nama Belakang, นามสกุล, اسم العائلة, نام خانوادگی""",
    "department": """
        Department, Dept, Deptt, Department Name, Dept Name, Departamento, Depto, Département, Abteilung,
        Reparto, Departman, Bölüm, Отдел, Подразделение, Departemen, Bagian, Bộ phận, Phòng ban, แผนก,
        القسم, الإدارة, 部门, 部門, 部署, 부서, विभाग""",
    "section": "Section, Division, Team, Área, Setor, Sector, Service, Divisi",
    "joined": """
        DOJ, Date of Joining, Date of Join, Joining Date, Joining Dt, Join Date, Joined, Joined On,
        Date Joined, Joining, Hire Date, Date of Hire, Date Hired, Hired, Start Date, Employment Date,
        Date of Appointment, Fecha de ingreso, Fecha ingreso, Fecha de alta, Fecha de contratación,
        Data de admissão, Admissão, Date d'embauche, Date d'entrée, Eintritt, Eintrittsdatum,
        Data assunzione, Data di assunzione, İşe Giriş Tarihi, Дата приема, Tanggal Masuk, Tgl Masuk,
        Tanggal Bergabung, Ngày vào làm, วันที่เริ่มงาน, تاريخ التعيين, تاريخ الالتحاق, 入职日期, 入职时间,
        到職日, 入社日, 입사일, नियुक्ति तिथि, تاریخ استخدام""",
    "left": """
        DOL, Date of Leaving, Leaving Date, Leaving Dt, Left, Left On, Left Date, Date Left, Relieving Date,
        Date of Relieving, Relieved On, Exit Date, Date of Exit, DOE, Last Working Day, Last Working Date,
        LWD, Last Day, Termination Date, Date of Termination, Separation Date, End Date, Fecha de baja,
        Fecha de egreso, Fecha de cese, Fecha de salida, Data de demissão, Demissão, Data de desligamento,
        Date de sortie, Date de départ, Austritt, Austrittsdatum, Data cessazione, İşten Çıkış Tarihi,
        Дата увольнения, Tanggal Keluar, Tgl Keluar, Ngày nghỉ việc, วันที่ลาออก, تاريخ انتهاء الخدمة,
        离职日期, 离职时间, 離職日, 退職日, 퇴사일, تاریخ ترک کار""",
    # The last day only where no other column has that, as notice is given before it.
    "resigned": "Resignation Date, Date of Resignation, Resign Date, Resigned On, DOR",
    "status": """
        Status, Employee Status, Emp Status, Employment Status, Current Status, Active, Is Active,
        Active/Inactive, Active/Left, Estado, Estatus, Situação, Statut, Stato, Durum, Статус, Trạng thái,
        สถานะ, الحالة, 状态, 在职状态, 狀態, 상태""",
    "shift": """
        Shift, Shift Name, Shift Code, Shift Type, Duty, Turno, Horario, Poste, Schicht, Vardiya, Смена,
        Ca, กะ, الوردية, 班次, シフト, 근무조""",
    "from": "From, From Date, Date From, Effective From, Desde, Du, Von, Dal, Dari, 开始日期",
    "to": "To, To Date, Date To, Until, Till, Hasta, Até, Au, Bis, Al, Sampai, 结束日期",
    IGNORED: """
        Sr, Sl, Sr. Number, S/N, Salary, Basic, Basic Salary, Gross, Gross Salary, Net Pay, CTC, Wage, Rate,
        Bank, Bank Account, Account No, Account Number, A/C No, Bank A/C, IBAN, IFSC, DOB, Birth Date, Age,
        Phone, Phone No, Phone Number, Mobile, Mobile No, Mobile Number, Contact, Contact No, Email,
        Address, PIN Code, PAN, Aadhaar, Aadhar, Aadhaar No, UAN, PF No, ESI No, SSN, Passport No, Gender,
        Designation, Father Name, Father's Name, Salario, Sueldo, Teléfono, DNI, CPF, 工资, 电话, 身份证号""",
})  # fmt: skip
_SHARED_ROLES = {
    Heading.STAFF: "number",
    Heading.ENROLMENT: "machine_number",
    Heading.NUMBER: ANY_NUMBER,
    Heading.NAME: "name",
    Heading.DATE: "date",
    Heading.OTHER: IGNORED,
}


def _words(text: str) -> frozenset[str]:
    return frozenset(map(plain, text.split(",")))


LEFT = _words("""
    Left, Leavers, Resigned, Relieved, Terminated, Inactive, Exit, Exited, Separated, Retired, Absconded,
    Absconding, Ex, Former, Baja, Bajas, Inactivo, Inactivos, Inativo, Desligado, Demitido, Sorti,
    Inactif, Ausgeschieden, Inaktiv, Cessato, Ayrıldı, Уволен, Уволенные, Keluar, Resign, Nonaktif,
    ลาออก, مستقيل, 离职, 離職, 退職, 퇴사""")
ACTIVE = _words("""
    Active, Working, Current, Present, Till Date, Continuing, Activo, Activos, Ativo, Actif, Aktiv,
    Attivo, Aktif, Работает, 在职, 在職, 재직""")
NO = _words("No, N, False")
# What people type in a cell that has nothing to say. A dash has no letters, and so is the first.
NOTHING = _words(", N/A, Nil, None, Null, NaN, NaT, TBD")
# A sheet with one of these in its name is not named after a department.
GENERAL_WORDS = _words("""
    Sheet, Hoja, Feuil, Tabelle, Planilha, Foglio, Sayfa, Лист, 工作表, Page, Table, Data, List, Master,
    All, Staff, Employee, Employees, People, New, Old, Joiners, Copy, Final, Permanent, Temporary,
    Contract""")
CODES = by_word({
    "off": """
        Off, O, WO, W/Off, Week Off, Weekly Off, Day Off, Off Day, R, RD, Rest, Rest Day, CO, C/Off,
        Comp Off, Descanso, Libre, Franco, Folga, Repos, Frei, Riposo, Libur, Выходной, Nghỉ, หยุด, راحة,
        休, 休息, 公休, 휴무""",
    "holiday": "H, PH, NH, FH, Hol, Holiday, Public Holiday, Feriado, Festivo, Férié, Feiertag",
    "leave": """
        L, LV, Leave, On Leave, CL, SL, EL, PL, AL, ML, VL, LWP, LOP, Sick, Sick Leave, Casual Leave,
        Annual Leave, Vacation, Vacaciones, Férias, Congé, Urlaub, Krank, Ferie, İzin, Отпуск, Cuti,
        إجازة, 请假, 年假, 病假, 事假""",
    "duty": "OD, On Duty, Outdoor Duty, Tour, On Tour, 出差",
})  # fmt: skip
SHIFT_WORDS = _words("Shift, Turno, Schicht")


def words_of(text: str) -> list[str]:
    """Returns the runs of letters and the runs of digits in a title, as they are compared."""
    return [plain(word) for word in re.findall(r"[^\W\d_]+|\d+", text[:200])]


def role_of(heading: str) -> str:
    """Returns what a heading says of its column, or "". A note in brackets is left aside."""
    for text in (heading, re.sub(r"\(.*", "", heading[:100], flags=re.DOTALL)):
        # "#" is how many people write "No.".
        if role := _ROLES.get(plain(text.replace("#", "No"))):
            return role
        if shared := heading_of(text.replace("#", "No")):
            return _SHARED_ROLES.get(shared, "")
    return ""


def count_roles(text: str) -> int:
    """Counts the known headings in some text, which shows whether it was decoded rightly."""
    return sum(bool(role_of(cell)) for cell in re.split(r"[\t,;|\n<>]", text))


def is_total(cell: str) -> bool:
    words = cell[:60].replace(":", " ").split()
    return bool(words) and any(plain(t) in TOTALS for t in (words[0], words[-1], cell[:60]))
