"""Rows and columns that look like punches, people or times, and are not."""

import pytest

from punchlog.adapters.machines.usb.columns import HEAD_ROWS
from punchlog.events.failures import UsageError
from tests.adapters.machines.files import read

AT = "2026-04-22 08:14:00"
PUNCH = ("31", AT)


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


@pytest.mark.parametrize("before", [2, HEAD_ROWS + 5], ids=["in the sample", "after it"])
@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("Event Type", "Authenticated via Face", "Face Authentication Failed"),
        ("Event", "Check In", "No Permission"),
        ("Result", "OK", "Invalid"),
        ("Status", "Check In", "Failed"),
        ("Verify Mode", "Face", "Denied"),
        ("What", "Access Granted", "Access denied"),
        ("事件类型", "人脸认证通过", "人脸认证失败"),
    ],
)
def test_a_refused_attempt_is_listed_and_is_no_punch(heading, good, bad, before):
    good, bad = f"31,{AT},{good}", f"31,{AT},{bad}"
    result = read(lines(f"Person ID,Time,{heading}", *[good] * before, bad, bad, good))
    assert result.found == [PUNCH] * (before + 1)
    reason = "the machine refused this attempt"
    assert [row[:2] for row in result.bad_rows] == [(before + 2, reason), (before + 3, reason)]


@pytest.mark.parametrize(
    ("heading", "cell"), [("Exception", "Invalid"), ("Upload", "Failed"), ("Company", "Total")]
)
def test_such_words_about_something_else_cost_no_punch(heading, cell):
    assert read(lines(f"Person ID,Time,{heading}", f"31,{AT},{cell}")).found == [PUNCH]


def test_a_column_of_events_may_give_the_direction():
    assert read(lines("Person ID,Time,Event", f"31,{AT},Check Out")).statuses == [1]


@pytest.mark.parametrize("who", ["Total,", "Grand Total:,", "31 Total,", "合计,", "31,Total"])
def test_a_total_is_no_punch(who):
    row = "31,Test,2026-04-22,08:14"
    result = read(lines("User ID,Name,Date,Time", row, f"{who},2026-04-22,08:50", row))
    assert result.found == [PUNCH] * 2
    assert [row[:2] for row in result.bad_rows] == [(3, "a row of totals")]


@pytest.mark.parametrize("cells", [("8.50", "7.25", "7.75"), ("00:00", "0:00:00")])
def test_a_time_that_may_be_hours_worked_is_asked_about(cells):
    text = lines("User ID,Date,Time", *(f"31,2026-04-22,{cell}" for cell in cells))
    with pytest.raises(UsageError, match=f"whether this column has the time.*{cells[0]}"):
        read(text)
    assert len(read(text, time="Time").punches) == 2


def test_a_punch_at_midnight_among_others_is_read():
    text = lines("User ID,Date,Time", "31,2026-04-22,00:00", "31,2026-04-22,08:14")
    assert len(read(text).punches) == 2


def test_an_attlog_whose_first_column_counts_is_asked_about():
    rows = [f"{n}\t2026-04-22 08:0{n}:00\t31\t1\t1\t0" for n in range(1, 7)]
    with pytest.raises(UsageError, match="which column has the staff number"):
        read(lines(*rows))
    assert {staff for staff, _ in read(lines(*rows), staff="3").found} == {"31"}
    assert read(lines(*rows), staff="1").statuses == [1] * len(rows)
    assert read(lines(*(f"     {row}" for row in rows))).statuses == [1] * len(rows)


@pytest.mark.parametrize(
    ("header", "row", "names"),
    [
        ("No.,Name,Time", "{},{},{}", ["ABC", "ABC"]),
        ("No.,Name,Time", "{},{},{}", ["ABC", "CAB"]),
        ("Staff No,Name,Time", "{},{},{}", ["ABC", "CAB"]),
        ("", "{0},{2},1,0,1,0,{1}", ["ABC", "CAB"]),
    ],
)
def test_a_number_that_restarts_each_day_beside_names_is_asked_about(header, row, names):
    rows = [
        row.format(n, f"Test {name}", f"2026-04-{day} 08:0{n}:00")
        for day, of_day in enumerate(names, 21)
        for n, name in enumerate(of_day, 1)
    ]
    with pytest.raises(UsageError, match=r"nothing shows .* the staff number"):
        read(lines(header, *rows))


@pytest.mark.parametrize(
    "text",
    [
        lines("PIN,Employee ID,Time", f"31,{{}},{AT}"),
        lines("2026-04-22 ~ 2026-04-24", "PIN,Employee ID,22,23,24", "31,{},08:14 17:04"),
    ],
    ids=["table", "grid"],
)
def test_a_pin_and_an_employee_id_must_agree(text):
    with pytest.raises(UsageError, match=r"\(PIN\) has 31. Column 2 \(Employee ID\) has 900"):
        read(text.format("900"))
    assert read(text.format("900"), staff="Employee ID").found[0] == ("900", AT)
    assert read(text.format("0031")).found[0] == read(text.format("")).found[0] == PUNCH


@pytest.mark.parametrize(
    ("headings", "good", "bad"),
    [
        ("Result", "1", "0"),
        ("Event Type", "75", "76"),
        ("Result", "Y", "N"),
        ("Access Granted", "TRUE", "FALSE"),
        ("Error Code", "0", "16"),
        ("Door,Status", "A,1", "A,0"),
        ("Type,Status", "Check In,1", "Check In,0"),
    ],
)
@pytest.mark.parametrize("before", [2, HEAD_ROWS + 5], ids=["in the sample", "after it"])
def test_a_result_that_is_a_code_is_asked_about(headings, good, bad, before):
    rows = [f"31,{AT},{cells}" for cells in [*[good] * before, bad, bad, good]]
    text = lines(f"Person ID,Time,{headings}", *rows)
    with pytest.raises(UsageError, match="which rows are attempts that the machine refused"):
        read(text)
    result = read(text, accepted=f"{headings.split(',')[-1]}:{good.split(',')[-1]}")
    assert result.found == [PUNCH] * (before + 1)
    assert [row.line for row in result.bad_rows] == [before + 2, before + 3]
    assert len(read(text, accepted="all").found) == len(rows)


def test_a_status_of_0_or_1_alone_is_a_direction():
    assert read(lines("User ID,Time,Status", f"31,{AT},0", f"31,{AT},1")).found == [PUNCH] * 2


@pytest.mark.parametrize(("answer", "message"), [("1", "such as Result:1"), ("X:1", "no column")])
def test_a_wrong_answer_about_results_is_refused(answer, message):
    with pytest.raises(UsageError, match=message):
        read(lines("User ID,Time,Result", f"31,{AT},1"), accepted=answer)


def attlog(days, row="{}\t2026-04-{} 08:{:02}:00\t1\t0\t1\t0"):
    return lines(
        *(row.format(n, 11 + day, at) for day, its in enumerate(days) for at, n in enumerate(its))
    )


@pytest.mark.parametrize(
    "days",
    [
        [(1, 2, 3), (1, 2, 3)],
        [(1,), (1, 2), (1,), (1, 2), (1,)],
        [(0, 1, 2), (0, 1, 2, 3)],
        [(7, 8), (1, 2, 3, 4, 6, 7, 8)],
        [(4, 3, 2, 1), (3, 2, 1)],
    ],
    ids=["from 1", "few a day", "from 0", "with rows deleted", "downwards"],
)
def test_a_nameless_attlog_whose_first_column_counts_each_day_is_asked_about(days):
    with pytest.raises(UsageError, match=r"nothing shows .* the staff number"):
        read(attlog(days))
    assert read(attlog(days), staff="1").export.layout_name == "zkteco"


def test_people_who_come_in_any_order_or_punch_twice_are_no_counter():
    for days in ([(2, 1, 3), (3, 1, 2)], [(1, 2, 3, 1, 2, 3)] * 2):
        assert {staff for staff, _ in read(attlog(days)).found} == {"1", "2", "3"}


def test_numbers_with_zeros_are_people_unless_another_column_could_be():
    days, row = [(1, 2, 3)] * 2, "{:04}\t2026-04-{} 08:{:02}:00\t1\t0\t1\t0"
    assert read(attlog(days, row)).found[0][0] == "0001"
    with pytest.raises(UsageError, match="which column has the staff number"):
        read(attlog(days, row.replace("\t1\t0\t1", "\t31\t0\t1")))
