"""Rosters as supervisors keep them."""

from datetime import date

import pytest

from punchlog.adapters.staff_sheets.roster import RosterOptions, read_roster
from punchlog.adapters.staff_sheets.roster_cells import meaning_of
from punchlog.events.failures import UsageError
from punchlog.events.settings import WorkShift
from tests.support.workbooks import workbook

SHIFTS = [
    WorkShift(name=name, start=start, end=end)
    for name, start, end in (
        ("General", "09:00", "17:30"),
        ("Night", "22:00", "06:00"),
        ("Shift A", "06:00", "14:00"),
        ("Late", "14:00", "22:00"),
    )
]
GRID = "Emp Code,Name,1,2,3\n7,Ana,N,,WO\n"


def days(data, **options):
    data = data.encode() if isinstance(data, str) else data
    sheet = read_roster(data, RosterOptions("roster.csv", "2026-04-10", SHIFTS, **options))
    return [(r.number or r.name, day, c.shift) for r in sheet.rows for day, _, c in r.days]


def refusal(data, **options):
    with pytest.raises(UsageError) as caught:
        days(data, **options)
    return caught.value.problem


@pytest.mark.parametrize(
    ("shift", "cells"),
    [
        ("Night", ["night", "N", "Night shift", "22-06", "2200-0600", "10pm - 6am", "22:00~6:00"]),
        ("General", ["G", "Gen", "9-5:30", "09.00 to 17.30"]),
        ("Shift A", ["A", "6-2", "600-1400"]),
        ("Off", ["WO", "w/o", "OFF", "O", "R"]),
        ("", ["X", "22-07", "L"]),
    ],
)
def test_what_a_cell_means(shift, cells):
    assert [meaning_of(cell, SHIFTS).shift for cell in cells] == [shift] * len(cells)


def test_a_code_that_also_begins_a_shift_is_not_guessed():
    assert meaning_of("L", SHIFTS).mistake == "may be Late or leave"
    assert meaning_of("L", SHIFTS[:3]).mark == "leave"


@pytest.mark.parametrize(
    "data",
    [
        "Duty roster for March 2026\n\n" + GRID,
        "Month:,03/2026\n" + GRID,
        "Mar-26\n" + GRID,
        "ROSTER MARCH\nEmp Code,Name,Sun,Mon,Tue\n,,1,2,3,4,5,6\n7,Ana,N,,WO\n",
        "2026年3月\nSr No,Emp Code,1,2,3,Total\n,,S,M,T\n1,7,N,-,WO,1\nTotal,,1,0,0\n",
        "Emp Code,1-Mar,2-Mar,3-Mar\n7,N,,WO\n",
        "Emp Code,Sun 1 Mar 2026,Mon 2 Mar 2026,Tue 3 Mar 2026\n7,N,,WO\n",
        "Emp Code,Date,Shift\n7,1 Mar 2026,N\n7,2026-03-03,Off\n",
        workbook(**{"March 2026": [["Emp Code", 1, 2, 3], [7, "N", "", "WO"]]}),
        workbook(A=[["Emp Code", *(date(2026, 3, n) for n in (1, 2, 3))], [7, "N", "", "WO"]]),
    ],
    ids=range(10),
)
def test_the_days_of_each_layout(data):
    assert days(data) == [("7", "2026-03-01", "Night"), ("7", "2026-03-03", "Off")]


def test_a_month_that_nothing_shows_is_asked():
    assert refusal(GRID).code == "unclear_month"
    assert days(GRID, month="2026-05")[0][1] == "2026-05-01"


def test_a_title_that_the_weekdays_contradict_is_not_believed():
    text = "April 2026\nName,1,2,3\n,Sun,Mon,Tue\nAna,N\n"
    assert "not those of April 2026" in str(refusal(text))
    assert days(text, month="2026-03") == [("Ana", "2026-03-01", "Night")]


def test_days_may_pass_the_end_of_a_month():
    text = "March 2026\nName,27,28,1,2\nAna,N,,,G\n"
    assert [day for _, day, _ in days(text)] == ["2026-02-27", "2026-03-02"]
    assert refusal("January 2026\nName,30,31,1,2\nAna,N,,,G\n").code == "unclear_month"


def test_a_day_that_the_month_lacks_must_be_empty():
    text = "April 2026\nName,29,30,31\nAna,N,N,"
    assert len(days(text)) == 2
    assert "Cell D3 is under 31" in str(refusal(text + "N"))


def test_a_list_of_ranges_asks_for_the_order_of_its_dates():
    text = "Emp Code,From,To,Shift\n7,01/03/2026,03/03/2026,N\n"
    assert refusal(text).remedies[0].code == "give_date_order"
    assert len(days(text, day_first=True)) == 3


def test_a_list_with_from_and_to_is_no_grid():
    text = "Name,From,To,Shift\n" + "Ana,2026-03-01,2026-03-02,N\n"
    assert len(days(text + "Staff,2026-03-01,2026-03-02,N\n")) == 4
