"""Tables and reports in the shapes that vendors' programs write, with invented values."""

import re
from datetime import date, datetime, time
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from punchlog.adapters.tables import vocabulary, workbook
from punchlog.events.failures import UsageError
from tests.adapters.machines.files import biff2, ods, ods_of, read, xls, xlsx

# ruff: noqa: RUF001

MORNING, EVENING = ("31", "2026-04-22 08:14:00"), ("31", "2026-04-22 17:04:00")
BOTH = [MORNING, EVENING]
FK = (
    "UDISKLOG\tversion=2\r\nNo\tMchn\tEnNo\t\tName\t\tMode\tIOMd\tDateTime\r\n"
    "000001\t1\t31\ttest   \t001\t001\t2026/04/22  08:14:00{0}\r\n"
    "000002\t1\t31\ttest   \t001\t001\t2026/04/22  17:04:00{0}\r\n"
)
CHINESE = [
    ["部门", "姓名", "考勤号码", "日期时间", "机器号", "编号", "比对方式", "卡号"],
    ["总公司", "测试", "31", "2026-04-22 08:14", "104", "", "指纹", ""],
    ["总公司", "测试", "31", "2026-04-22 17:04", "104", "", "密码", ""],
]


def table(header, *rows, encoding="utf-8"):
    return "\r\n".join([header, *rows, ""]).encode(encoding)


def two(header, row, first, second, encoding="utf-8"):
    return table(header, row.format(*first), row.format(*second), encoding=encoding)


FILES = {
    "iVMS-4200 in Spanish": (
        two(
            "ID de persona,Nombre,Departamento,Hora,Estado de asistencia,Punto de verificación",
            "'31,Prueba Ñ,oficina,2026-04-22 {},Nada,Entrada",
            ["08:14:00"],
            ["17:04:00"],
            "latin-1",
        ),
        [255, 255],
    ),
    "ZKTime in English": (
        two(
            "Department,Name,No.,Date/Time,Location ID,ID Number,VerifyCode",
            "OFFICE,Test One,31,22/4/2026 {},1,,Fingerpint",
            ["08:14"],
            ["17:04"],
        ),
        [255, 255],
    ),
    "ZKTime in Chinese": (table(*map(",".join, CHINESE), encoding="gbk"), [255, 255]),
    "ZKTime's bare stream, in Chinese": (biff2(CHINESE, "gbk"), [255, 255]),
    "ZKTime's log, where Out is a break": (
        two(
            "Emp No.,AC-No.,No.,Name,Time,State",
            "5,31,900,Test One,22/04/2026 {},{}",
            ["8:14:00 am", "C/In"],
            ["5:04:00 pm", "Out"],
        ),
        [0, 2],
    ),
    "ZKTime in Arabic": (
        two(
            "رقم البصمه,الرقم,الإسم,الميعاد,نوع الحركه",
            "٣١,٩٠٠,تجربة,٢٢\u200f/٠٤\u200f/٢٠٢٦ {},{}",
            ["٠٨:١٤ ص", "حضور"],
            ["٠٥:٠٤ م", "إنصراف"],
        ),
        [0, 1],
    ),
    "a Chinese 12-hour clock": (
        two("工号;时间", "31;2026年4月22日 {}", ["上午 8:14:00"], ["下午 5:04:00"], "gbk"),
        [255, 255],
    ),
    "Russian, in its code page": (
        two(
            "№ п/п;ID сотрудника;Имя;Дата;Время;Статус",
            "{};31;Тест;22.04.2026;{};{}",
            [1, "8:14", "Приход"],
            [2, "17:04", "Уход"],
            "cp1251",
        ),
        [0, 1],
    ),
    "Thai years": (
        two("รหัสพนักงาน,วันที่,เวลา", "31,22/4/2569,{}", ["8:14"], ["17:04"], "cp874"),
        [255, 255],
    ),
    "attlog with five fields": (
        b"31\t2026-04-22 08:14:00\t1\t0\t0\n31\t2026-04-22 17:04:00\t1\t1\t0\n",
        [0, 1],
    ),
    "a direction in TR": (
        two(
            "# DeviceModel = S200\r\n# StartPos = 0, LogCount = 2, LimitPos = 100000\r\n"
            "No\tTMNo\tEnNo\tName\t\tGMNo\tMode\tIN/OUT\tAntipass\tDaiGong\tDateTime\tTR\t",
            "{}\t1\t31\ttest one\t1\t1\tS\t0\t0\t2026-04-22  {}\t{}",
            [1, "08:14:00", "Time In"],
            [2, "17:04:00", "Time Out"],
        ),
        [0, 1],
    ),
    "BioTime": (
        two(
            "Employee ID,First Name,Department,Date,Time,Punch State,Work Code,Data Sources",
            "31,Test,Ward,2026-04-22,{},{},0,Device",
            ["08:14", "Check In"],
            ["17:04", "Check Out"],
        ),
        [0, 1],
    ),
    "a full stop after each time": (FK.format(".").encode(), [255, 255]),
    "Fingerspot's scrambled log": (bytes(b ^ 0xD7 for b in FK.format("").encode()), [255, 255]),
    "Fingerspot's program, with the time twice": (
        two(
            "Tanggal scan,Tanggal,Jam,PIN,NIP,Nama",
            "22-04-2026 {0},22-04-2026,{0},31,7788,Uji",
            ["08:14:00"],
            ["17:04:00"],
        ),
        [255, 255],
    ),
    "SmartPSS": (
        two(
            "Time,Person ID,Name,Attendance Point,Attendance Event",
            "2026-04-22 {},31,Test,Out,{}",
            ["08:14:00", "Check In[1]"],
            ["17:04:00", "Check Out[4]"],
        ),
        [0, 1],
    ),
    "eTimeTrackLite's day, with durations beside the punches": (
        table(
            "Date, Employee Code ,Name, In Time ,Out Time , Duration ,Status ,Punch Records ",
            "22-Apr-2026,31,Test,8:14,17:04,8:50,Present ,08:14:in(TD) 17:04:out(TD) ",
            "23-Apr-2026,31,Test,,,0:00,Absent ,",
        ),
        [0, 1],
    ),
    "AM and PM in a column of their own": (
        two("User ID,Date,Time,", "31,4/22/2026,{},{}", ["8:14", "AM"], ["5:04", "PM"]),
        [255, 255],
    ),
    "Excel's date numbers": (
        two("User ID;Time", "31;46134,{}", ["343055556"], ["711111111"]),
        [255, 255],
    ),
    "a web page that is called a workbook": (
        "<html><table><tr><td colspan=3>Report</td></tr><tr><td>Person ID</td><td>Name</td>"
        "<td>Time</td></tr><td>31</td><td>A &amp; B</td><td>2026-04-22 08:14:00</td></tr>"
        "<td>31</td><td></td><td>2026-04-22 17:04:00</td></tr></table>",
        [255, 255],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_vendors_file_gives_its_punches_and_directions(name):
    data, statuses = FILES[name]
    result = read(data)
    assert (result.found, result.statuses, result.bad_rows) == (BOTH, statuses, [])


def test_names_are_read_in_the_files_code_page():
    assert read(FILES["ZKTime in Chinese"][0]).names == {"31": "测试"}
    assert read(FILES["iVMS-4200 in Spanish"][0]).names == {"31": "Prueba Ñ"}


def test_no_word_has_two_meanings():
    for words in (vocabulary._HEADINGS, vocabulary._DIRECTIONS, vocabulary._MONTHS):
        meanings = {(vocabulary.plain(w), m) for m, text in words.items() for w in text.split(",")}
        assert len(meanings) == len(dict(meanings))
        assert "" not in dict(meanings)


@pytest.mark.parametrize("write", [xlsx, xls, ods])
def test_a_workbooks_numbers_and_dates_are_read_and_midnight_is_a_time(write):
    times = [datetime(2026, 4, 22, 8, 14, 59), datetime(2026, 4, 23)]
    rows = [["Attendance"], ["Employee ID", "Time"], *([31, each] for each in times)]
    assert read(write(Log=rows)).found == [("31", str(each)) for each in times]


@pytest.mark.parametrize("write", [xlsx, xls])
def test_a_workbook_may_have_the_date_and_the_time_apart(write):
    rows = [[31, date(2026, 4, 22), each] for each in (time(8, 14), time(17, 4))]
    assert read(write(Log=[["Employee ID", "Date", "Time"], *rows])).found == BOTH


def test_a_table_goes_on_over_sheets_and_one_with_other_columns_is_named():
    header = ["Employee ID", "Time"]
    other = [["User ID", "Note", "Time"], [99, "x", "2026-04-22 09:00"]]
    data = xlsx(Cover=[["April"]], A=[header, MORNING], B=[header, EVENING], Other=other, Empty=[])
    result = read(data)
    assert (result.found, result.export.other_sheets) == (BOTH, ["Other"])
    assert read(data, sheet="other").found == [("99", "2026-04-22 09:00:00")]


def people(count, row, header=""):
    """Two rounds of `count` people. `row` may use n (a row's number), staff and time."""
    staff = [1000 + number * 37 % 101 for number in range(count)] * 2
    rows = (
        row.format(n=n, staff=each, time=f"2026-04-22 {8 + n // 60:02}:{n % 60:02}:07")
        for n, each in enumerate(staff, 1)
    )
    return table(header, *rows), sorted(map(str, staff))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{n},{staff},{time}"),
        ("", "3,{time},{staff}"),
        ("", "{n},{time},{staff},0,1,0"),
        ("", "3,{time},{staff},0,1,0"),
        ("No.,Person,Time", "{n},{staff},{time}"),
        ("No.,Machine No,Person,Time", "{n},{staff}0,{staff},{time}"),
        ("No.,Name,User ID,Time", "{n},N{staff},{staff},{time}"),
    ],
)
def test_the_staff_number_is_found_beside_numbers_of_rows_and_machines(header, row):
    data, staff = people(20, row, header)
    assert sorted(each for each, _ in read(data).found) == staff


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("No.,Name,Time", "{n},Test,{time}"),
        ("ID,Name,Time", "9{n}7,Test,{time}"),
        ("", "Test,{time},3"),
        ("Name,Time,Machine", "Test,{time},{staff}"),
        ("Name,RFID,Time", "N{staff},555{staff},{time}"),
        ("Zeile,Wer,Wann", "{n},{staff},{time}"),
        ("ID,Staff,Time", "{staff},Test,{time}"),
    ],
)
def test_a_number_of_a_row_a_machine_or_a_card_is_never_taken_for_a_person(header, row):
    with pytest.raises(UsageError, match=r"nothing shows|has no punches"):
        read(people(20, row, header)[0])


def test_two_possible_staff_numbers_are_shown_and_either_can_be_chosen():
    data, staff = people(3, "{staff},E{staff},{time}", "User ID,Employee Code,Time")
    shown = "Column 1 (User ID) has 1000, 1037, 1074. Column 2 (Employee Code) has E1000, E1037"
    with pytest.raises(UsageError, match=re.escape(shown) + ".*--columns staff=NUMBER"):
        read(data)
    assert sorted(each for each, _ in read(data, staff="user id").found) == staff
    assert read(data, staff="2").found[0][0] == "E1000"
    with pytest.raises(UsageError, match=r"no column 'Badge'.*1 \(User ID\)"):
        read(data, staff="Badge")


def test_a_summary_is_not_taken_for_punches_until_its_columns_are_named():
    with pytest.raises(UsageError, match="whether this column has the time"):
        read(table("Employee ID,Date,Worked", "31,2026-04-22,08:50"))
    night = table("Employee ID,Date,Start,End", "31,2026-04-22,21:58,06:02")
    with pytest.raises(UsageError, match=r"which column has the time.*NUMBER\+NUMBER"):
        read(night)
    times = [time for _, time in read(night, time="Start+End").found]
    assert times == ["2026-04-22 21:58:00", "2026-04-23 06:02:00"]


def test_a_year_of_two_digits_may_come_first():
    days = read(table("User ID,Time", "31,26-03-17 08:00", "31,26-03-18 08:00")).found
    assert [time[:10] for _, time in days] == ["2026-03-17", "2026-03-18"]
    with pytest.raises(UsageError, match="begins or ends with the year"):
        read(table("User ID,Time", "31,26-03-17 08:00"))


@pytest.mark.parametrize(
    "times",
    [
        [datetime(2026, 12, 3, 8), "13/03/2026 08:00"],
        [datetime(2026, month, 3, 8) for month in (1, 2, 3, 4)],
    ],
    ids=["among text", "all of them"],
)
def test_a_workbook_in_which_excel_swapped_days_and_months_is_refused(times):
    with pytest.raises(UsageError, match="swapped the day and the month"):
        read(xlsx(Log=[["User ID", "Time"], *([31, each] for each in times)]))


GRID = [
    ["Attendance Record Report"],
    ["Att. Time", "", "2026-03-30 ~ 2026-04-02", "", "Tabulation", "2026-04-03 10:00"],
    [30, 31, 1, 2],
    ["ID:", "", "31", "", "Name:", "Test One", "Dept.:", "Works"],
    ["08:0217:31", "", "21:58\n06:02\n", "8:15"],
    ["ID:", "", "32", "", "Name:", "", "Dept.:", "Works"],
    [],
]
IN_GRID = ["03-30 08:02", "03-30 17:31", "04-01 21:58", "04-02 08:15", "04-02 06:02"]
CARDS = [
    ["Date", "2026-03-30 ~ 2026-04-01", "ID", 31, "Date", "", "ID", 32],
    ["", "In", "Out", "", "", "In", "Out"],
    ["30 Mo", time(8, 1, 59), "17:31", "", "30 Mo", "Absent"],
    ["31 Tu", "00:43 +", "", "", "31 Tu"],
    ["01 We", "", "", "", "01 We", "09:00"],
]


def as_csv(rows):
    return "".join(",".join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)


def minutes(result):
    return sorted((staff, time[5:16]) for staff, time in result.found)


@pytest.mark.parametrize("write", [xls, xlsx, ods, lambda Log: as_csv(Log)])
def test_a_grid_of_people_by_days_is_read_from_a_workbook_or_csv(write):
    result = read(write(Log=GRID))
    assert minutes(result) == sorted(("31", time) for time in IN_GRID)
    assert (result.names, result.whole_minutes) == ({"31": "Test One"}, True)


def test_a_reports_grid_wins_over_the_sheets_that_repeat_some_of_it():
    late = [
        GRID[1],
        ["ID", "Name", "Date", "On", "Off"],
        [31, "Test", "2026-03-30", "08:02", "9:00"],
    ]
    result = read(xls(Late=late, Cards=CARDS, Log=GRID))
    assert (len(result.punches), result.export.sheets) == (len(IN_GRID), ["Log"])


def test_time_cards_are_read_where_there_is_nothing_else():
    found = [("31", "03-30 08:02"), ("31", "03-30 17:31"), ("31", "04-01 00:43")]
    assert minutes(read(xls(Cards=CARDS))) == [*found, ("32", "04-01 09:00")]


def test_a_grid_of_labelled_rows_gives_no_durations_and_goes_on_over_sheets():
    def person(staff):
        rows = [["InTime", "08:55"], ["OutTime", "19:12"], ["Duration", "10:17", "00:00"]]
        return [["Employee:", f"{staff} : Test"], *rows]

    title = [["Monthly Status Report"], ["Aug 01 2026  To  Aug 03 2026"]]
    data = xls(A=[*title, ["Days", "1 St", "2 S", "3 M"], *person(31)], B=[*title, *person(32)])
    times = ("08-01 08:55", "08-01 19:12")
    assert minutes(read(data)) == [(staff, time) for staff in ("31", "32") for time in times]


def test_a_grid_with_a_row_for_each_person_is_read_unless_it_may_hold_hours():
    top = [["01/04/2026 ~ 03/04/2026"], ["User ID", "Name", 1, 2, 3]]
    assert minutes(read(as_csv([*top, [31, "Test", "", "08:02 17:31"]]))) == [
        ("31", "04-02 08:02"),
        ("31", "04-02 17:31"),
    ]
    with pytest.raises(UsageError, match="has no punches"):
        read(as_csv([*top, [31, "Test", "08:30", "07:45"]]))


def test_a_damaged_cell_of_a_grid_is_listed():
    result = read(as_csv([*GRID[:4], ["08:0217:3", "09:00"]]))
    assert (minutes(result), result.bad_rows[0].line) == ([("31", "03-31 09:00")], 5)


def with_part(data, name, change):
    with ZipFile(BytesIO(data)) as old, ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as new:
        for each in old.namelist():
            new.writestr(each, change(old.read(each)) if each.endswith(name) else old.read(each))
    return file.getvalue()


def test_a_workbook_that_would_unpack_to_an_absurd_size_is_refused(monkeypatch):
    small = xlsx(Log=[["a"], ["b"]])
    corner = with_part(small, "sheet1.xml", lambda xml: xml.replace(b'"A2"', b'"XFD1048576"'))
    long_text = xlsx(Log=[["x" * 30_000] * 200] * 200)
    repeated = ods_of(
        '<table:table-row table:number-rows-repeated="1000000"><table:table-cell office:value="1" '
        'office:value-type="float" table:number-columns-repeated="1000"/></table:table-row>'
    )
    for data in (corner, long_text, repeated):
        with pytest.raises(UsageError, match="too large a workbook"):
            read(data)
    monkeypatch.setattr(workbook, "UNPACKED_BYTES_MAX", 10**6)
    with pytest.raises(UsageError, match="too large a workbook"):
        read(with_part(small, "sheet1.xml", lambda xml: xml + b" " * 10**6))


@pytest.mark.parametrize("write", [xlsx, xls])
def test_a_workbook_that_is_cut_short_gets_a_message(write):
    with pytest.raises(UsageError, match="cannot be opened as a workbook"):
        read(write(Log=[["User ID", "Time"], MORNING])[:1500])
