"""The headings and words of vendors' exports, in the languages in which they are sold.

They cover ZKTime, BioTime, eTimeTrackLite, iVMS-4200, SmartPSS, CrossChex and the machines' own
files. The English, Spanish and Chinese are mostly from real files and the vendors' language files.
Much of the rest is translation, which no real file has confirmed.

Words are divided by commas, and compared without case, accents, spaces or punctuation.
"""

import re
import unicodedata
from enum import Enum, auto
from functools import lru_cache
from typing import TypeVar

# The lines are wide, as some scripts have wide letters, and letters from many scripts are the point.
# ruff: noqa: E501, RUF001

T = TypeVar("T")


class Heading(Enum):
    """What a column's heading says that it holds."""

    # The number under which the machine knows a person. It may differ from that under `STAFF`.
    ENROLMENT = auto()
    STAFF = auto()
    # The staff number in some files, and a row number in others.
    NUMBER = auto()
    NAME = auto()
    DATE = auto()
    # A time of day, with or without its date.
    TIME = auto()
    # All of a day's times, in one cell.
    TIMES = auto()
    DIRECTION = auto()
    METHOD = auto()
    # What happened at a door, such as whether the person was let in.
    OUTCOME = auto()
    # Neither a person nor the time of a punch, however much it looks like one.
    OTHER = auto()


_HEADINGS = {
    Heading.ENROLMENT: """
        EnNo, AC-No., PIN, Enroll No, Enroll Number, Enroll ID, Badge Number, Employee Code in Device,
        Employee Device Code, Attendance Device ID, Nro. AC, No. AC, 考勤号码, 考勤號碼, 登记号码,
        登记号或卡号, رقم البصمة, رقم البصمه, Mã chấm công""",
    Heading.STAFF: """
        Employee ID, Employee Code, Employee No, Employee Number, Emp ID, Emp Code, E. Code, Person ID,
        Personnel ID, Personal No, User ID, User No, User Code, Staff, Staff ID, Staff No, Staff Code,
        Staff Number, Job No, Job Number, Número de empleado, Número de trabajo, ID del empleado,
        ID de empleado, ID de usuario, ID de persona, Código de empleado, Legajo, 工号, 员工号, 员工编号,
        人员编号, 人员ID, 用户ID, 工號, 員工號碼, 員工編號, 人員編號, رقم الموظف, الرقم الوظيفي, رقم المستخدم,
        Personel Kimliği, Personel No, Sicil No, Kullanıcı ID, Kişi Kimliği, ID сотрудника,
        Табельный номер, ID пользователя, ID Karyawan, No. ID, ID Pengguna, ID Nhân viên, Mã nhân viên,
        Mã NV, หมายเลขพนักงาน, รหัสพนักงาน, 従業員ID, 社員番号, 직원 ID, 사번, 사원번호, Matrícula,
        ID do funcionário, ID da pessoa, ID do usuário, Matricule, ID employé, ID de la personne,
        Personalnummer, Mitarbeiter-ID, Personen-ID, Matricola, ID dipendente, ID persona, کد پرسنلی,
        شماره پرسنلی""",
    Heading.NUMBER: """
        No., ID, Code, Number, Emp No., Employee, Person, User, Código, Número, Nro., NIP, NIK, รหัส,
        الرقم, Номер, Mã""",
    Heading.NAME: """
        Name, Employee Name, First Name, Full Name, Person Name, User Name, Staff Name,
        Nombre, Nombres, Nombre y apellido, 姓名, الاسم, Adı, İsim, Adı Soyadı, Имя, ФИО, Nama, Tên,
        Họ tên, Tên nhân viên, ชื่อ, 氏名, 名前, 名, 이름, 성명, Nome, Nom, Prénom, نام""",
    Heading.DATE: """
        Date, Punch Date, Attendance Date, Fecha, 日期, التاريخ, Tarih, Дата, Tanggal, Ngày, วันที่, 日付,
        날짜, Data, Datum, تاریخ""",
    Heading.TIME: """
        Time, Date/Time, Date and Time, Log Date, Log Time, Punch Time, Check Time, Event Time,
        Timestamp, Hora, Fecha/Hora, Fecha y hora, Tiempo, Marcación, 时间, 日期时间, 出勤时间, 考勤时间,
        打卡时间, 時間, 日期時間, 打卡時間, الوقت, الميعاد, التاريخ والوقت, Saat, Tarih/Saat, Время,
        Дата и время, Jam, Waktu, Tanggal scan, Tgl/Waktu, Giờ, Thời gian, เวลา, วัน/เวลา, 時刻, 日時, 시간,
        일시, Data/Hora, Heure, Date/Heure, Uhrzeit, Zeit, Datum/Zeit, Ora, Data/Ora, ساعت, زمان""",
    Heading.TIMES: "Punch Records, Punches, Punch Times, Marcaciones, 打卡记录, 刷卡记录",
    Heading.DIRECTION: """
        In/Out, IOMd, I/O, Status, State, Punch State, Direction, Attendance Status, Attendance Event,
        Check Type, Estado, Estado de asistencia, Estado de marcación, Tipo de registro, 记录状态,
        出勤状态, 考勤状态, 状态, 打卡狀態, 狀態, نوع الحركه, نوع الحركة, الحالة, Durum, Статус, Состояние,
        Направление, Trạng thái, สถานะ, 状態, 상태, 구분, État, Statut, Sens, Buchungsart, Stato, Verso,
        وضعیت, نوع تردد""",
    Heading.METHOD: "Mode, VerifyCode, Verify Type, Verify Mode, Verifikasi, 比对方式, 验证方式",
    Heading.OUTCOME: """
        Event, Event Type, Event Types, Event Name, Event Description, Minor Type, Result,
        Access Result, Authentication Result, Verification Result, Verify Result, Evento,
        Tipo de evento, Resultado, 事件, 事件类型, 结果, 认证结果, 事件類型, 結果, نوع الحدث, النتيجة,
        Olay Türü, Sonuç, Событие, Тип события, Результат, Hasil, Loại sự kiện, Kết quả, 결과, Événement,
        Type d'événement, Résultat, Ereignis, Ereignistyp, Ergebnis, Tipo di evento, Risultato""",
    Heading.OTHER: """
        S.No, Sr. No, Sl. No, SN, Serial, Serial No, Serial Number, Index, Row, Record ID, Record No,
        Log ID, TMNo, Mchn, GMNo, Antipass, DaiGong, ProxyWork, VM, Location ID, Machine, Machine No,
        Machine ID, Machine Number, Device, Device ID, Device No, Device Name, Device SN, Terminal,
        Terminal ID, Terminal SN, Terminal Name, Door, Attendance Check Point, Attendance Point, Card,
        Card No, Card Number, ID Number, Work Code, Department, Department ID, Dept, Company, Shift,
        Temperature, Duration, Work Duration, Total, Total Hours, Hours, Hours Worked, Work Time,
        Late, Late By, Early, Early By, Overtime, OT, Upload Time, Download Date, Joining Date,
        Date of Joining, Date of Birth, Departamento, Dispositivo, Cédula, Número de tarjeta,
        Número de serie, Código de trabajo, Horas, Atraso, 序号, 机器号, 机号, 设备名称, 卡号, 编号,
        自定义编号, 工种代码, 部门, 序列号, 序號, 機器號, 卡號, 部門, القسم, رقم البطاقة, Departman, Sıra No,
        Cihaz, Kart No, Отдел, № п/п, Устройство, Номер карты, Mesin, Departemen, Lokasi ID, No. Kartu,
        STT, Máy, Mã thẻ, Bộ phận, แผนก, ลำดับ, หมายเลขเครื่อง, หมายเลขบัตร, 端末, カード番号, 부서, 순번,
        단말기, 카드번호, Cartão, NSR, Département, Appareil, Abteilung, Gerät, Kartennummer, Lfd. Nr.,
        Reparto, ردیف, دستگاه, شماره کارت""",
}

# By `Punch.status`. Only words are mapped, as numbers and letters differ between machines.
_DIRECTIONS = {
    0: """
        In, C/In, Check In, Clock In, Time In, Duty On, Entrada, Ingreso, M/Ent, Registro de entrada,
        上班签到, 签到, 上班, 簽到, Giriş, Приход, Вход, تسجيل دخول, تسجيل الدخول, حضور, دخول, Masuk,
        C/Masuk, Scan Masuk, Đăng ký vào, Vào, เช็คอิน, เข้า, チェックイン, 出勤, 체크인, 출근, Entrée,
        Arrivée, Kommen, Entrata, Ingresso, ورود""",
    1: """
        Out, C/Out, Check Out, Clock Out, Time Out, Duty Off, Salida, M/Sal, Registro de salida, 下班签退,
        签退, 下班, 簽退, Çıkış, Уход, Выход, تسجيل خروج, تسجيل الخروج, انصراف, خروج, Keluar, C/Keluar,
        Scan Keluar, Pulang, Đăng ký ra, Ra, เช็คเอาต์, ออก, チェックアウト, 退勤, 체크 아웃, 퇴근, Saída,
        Sortie, Départ, Gehen, Uscita""",
    2: """
        Break Out, Salida descanso, Descanso salida, Inicio descanso, 外出, Mola, Уход на перерыв,
        تسجيل خروج للإستراحة, تسجيل الخروج للإستراحة, Istirahat, Giải lao, ออกไปพัก, ブレイクアウト, 외출,
        Saída para intervalo, Début de pause, Pausenbeginn, Inizio pausa, شروع استراحت""",
    3: """
        Break In, Out Back, Entrada descanso, Descanso entrada, Fin descanso, 返回, 外出返回, Mola Girişi,
        Приход с перерыва, تسجيل دخول من الإستراحة, تسجيل الدخول من الإستراحة, Kembali, Hết giải lao,
        กลับจากพัก, ブレイクイン, 복귀, Volta do intervalo, Fin de pause, Pausenende, Fine pausa,
        پایان استراحت""",
    4: """
        Overtime In, OT In, Entrada hora extra, Entrada HE, 加班签到, 加班簽到, Fazla Mesai Girişi,
        Сверхурочные приход, تسجيل دخول وقت العمل الإضافي, Lembur Masuk, Tăng ca vào, เข้างานล่วงเวลา,
        Inizio straordinario""",
    5: """
        Overtime Out, OT Out, Salida hora extra, Salida HE, 加班签退, 加班簽退, Fazla Mesai Çıkışı,
        Сверхурочные уход, تسجيل خروج وقت العمل الإضافي, Lembur Keluar, Lembur selesai, Tăng ca ra,
        ออกงานล่วงเวลา, Saída hora extra, Fine straordinario""",
}
_METHODS = {1: "FP, Fingerprint, Fingerpint, Huella, 指纹", 15: "Face, Rostro, 人脸"}
# The next four are about attempts at a door. All but `_BARE_FAILURES` may be part of a longer text.
# These say under any heading that the machine refused a person.
_REFUSALS = """
    Access Denied, Authentication Failed, Verification Failed, Verify Failed, Comparison Failed,
    Recognition Failed, No Permission, Invalid Card, Invalid Swipe, Card Expired, Acceso denegado,
    Acesso negado, Accès refusé, Zutritt verweigert, Accesso negato, Доступ запрещен, 认证失败, 验证失败,
    比对失败, 无权限"""
# These say so only in a column about the attempt, as an upload or a request for leave can fail too.
_FAILURES = """
    Denied, Failed, Failure, Refused, Rejected, Expired, Mismatch, Illegal, Unauthorized,
    Unauthorised, Unregistered, Unsuccessful, Not Registered, Not Authorized, Not Authenticated,
    Not Granted, Not Allowed, Not Passed, Not Exist, No Access, No Right, Invalid Time, Invalid Period,
    Invalid Duration, Invalid User, Blocklist, Blacklist, Authentication Timed Out, Denegado, Fallido,
    Fallida, Fallo, Error de autenticación, Sin permiso, Negado, Falha, Échec, Refusé, Verweigert,
    Fehlgeschlagen, Negato, Fallita, Отказ, Запрещен, Başarısız, Reddedildi, Gagal, Ditolak, Thất bại,
    Từ chối, ล้มเหลว, فشل, مرفوض, 失败, 失敗, 拒绝, 拒絕, 未注册, 未分配权限, 실패, 거부"""
_BARE_FAILURES = "Fail, Deny, Invalid, False, No, 无效"
_ADMISSIONS = "Granted, Passed, Authenticated, Success, Concedido, Autenticado, 通过, 成功"
# A heading that is otherwise unknown may stand over a door's results if it has one of these in it.
_RESULT_WORDS = """
    Result, Outcome, Success, Grant, Allow, Accept, Permit, Authori, Authenticated, Verified, Valid,
    Passed, Access, Denied, Deny, Refus, Reject, Fail, Error, Acceso, Acesso, Accès, Zutritt, Éxito,
    Ergebnis, Risultato, Результат, 结果, 結果, 成功, 通过, 결과"""
# These stand over the direction in most files, and over the result in some that are a door's.
_STATUS_HEADINGS = "Status, State, Estado, Statut, État, Stato, Durum, Статус, 状态, 狀態, 상태"
_DOORS = "Door, Door No, Door ID, Door Name, Reader, Reader ID, Puerta, Porta, Porte, Tür, 门, 門"
_TOTALS = """
    Total, Totals, Subtotal, Grand Total, Total Hours, Total Time, Totales, Total general, Totale,
    Summe, Gesamt, Итого, Всего, Toplam, Jumlah, Tổng cộng, รวม, المجموع, الإجمالي, 合计, 总计, 小计, 合計,
    總計, 小計, 합계"""
_MONTHS = {
    1: "January, Jan, enero, ene, janeiro, janvier, janv, Januar, gennaio, gen, Januari",
    2: "February, Feb, Febr, febrero, fevereiro, fev, février, févr, Februar, febbraio, Februari",
    3: "March, Mar, Marc, marzo, março, mars, März, Mär, Mrz, Maret",
    4: "April, Apr, Apri, abril, abr, avril, avr, aprile",
    5: "May, mayo, maio, mai, maggio, mag, Mei",
    6: "June, Jun, junio, junho, juin, Juni, giugno, giu",
    7: "July, Jul, julio, julho, juillet, juil, Juli, luglio, lug",
    8: "August, Aug, Augu, agosto, ago, août, Agustus, Agu",
    9: "September, Sep, Sept, septiembre, setembro, set, septembre, settembre",
    10: "October, Oct, Octo, octubre, outubro, out, octobre, Oktober, Okt, ottobre, ott",
    11: "November, Nov, Nove, noviembre, novembro, novembre",
    12: "December, Dec, Dece, diciembre, dic, dezembro, dez, décembre, Dezember, dicembre, Des",
}
_HALVES_OF_DAY = {
    0: "AM, A, 上午, 早上, 午前, 오전, ص, SA, ÖÖ, ق.ظ",
    12: "PM, P, 下午, 晚上, 午後, 오후, م, CH, ÖS, ب.ظ",
}


@lru_cache(maxsize=4096)
def plain(word: str) -> str:
    """Returns a word as it is compared: its letters and digits, in lower case, without accents."""
    letters = unicodedata.normalize("NFKD", word[:100].casefold().replace("\u0131", "i"))
    return "".join(filter(str.isalnum, letters))


def by_word(table: dict[T, str]) -> dict[str, T]:
    return {plain(word): meaning for meaning, words in table.items() for word in words.split(",")}


HEADINGS = by_word(_HEADINGS)
DIRECTIONS = by_word(_DIRECTIONS)
METHODS = by_word(_METHODS)
MONTHS = by_word(_MONTHS)
# The hours that each adds to a time on a 12-hour clock.
HALVES_OF_DAY = by_word(_HALVES_OF_DAY)
REFUSALS, FAILURES, BARE_FAILURES, ADMISSIONS, TOTALS = (
    frozenset(map(plain, words.split(",")))
    for words in (_REFUSALS, _FAILURES, _BARE_FAILURES, _ADMISSIONS, _TOTALS)
)
RESULT_WORDS, STATUS_HEADINGS, DOORS = (
    frozenset(map(plain, words.split(","))) for words in (_RESULT_WORDS, _STATUS_HEADINGS, _DOORS)
)
STAFF_HEADINGS = (Heading.ENROLMENT, Heading.STAFF, Heading.NUMBER)


def heading_of(cell: str) -> Heading | None:
    return HEADINGS.get(plain(cell))


def count_headings(text: str) -> int:
    """Counts the known headings in some text, which shows whether it was decoded rightly."""
    return sum(heading_of(cell) is not None for cell in re.split(r"[\t,;|\n<>]", text))
