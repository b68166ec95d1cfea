"""Workbooks whose days and months a spreadsheet may have swapped."""

from datetime import datetime

import pytest

from punchlog.events.failures import UsageError
from tests.adapters.machines.files import ods, read, resaved_xls, resaved_xlsx, xls, xlsx

MARCH_4 = datetime(2026, 3, 4, 9)


def log(*times):
    return [["User ID", "Time"], *([31, time] for time in times)]


def days(data, day_first=None):
    return [time[:10] for _, time in read(data, day_first).found]


@pytest.mark.parametrize(
    ("data", "if_day_first"),
    [
        (resaved_xlsx(log(MARCH_4)), "2026-04-03"),
        (resaved_xlsx(log(MARCH_4), "mm/dd/yy hh:mm"), "2026-04-03"),
        (resaved_xlsx(log(MARCH_4), "dd/mm/yyyy hh:mm"), "2026-03-04"),
        (resaved_xlsx(log(MARCH_4), "yyyy-mm-dd hh:mm", is_signed=True), "2026-04-03"),
        (resaved_xlsx([["User ID", "Date", "Time"], [31, MARCH_4.date(), "09:00"]]), "2026-04-03"),
        (resaved_xls(log(MARCH_4)), "2026-04-03"),
        (resaved_xls(log(MARCH_4), region=44), "2026-03-04"),
        (ods(log(MARCH_4)), "2026-04-03"),
        ("User ID,Time\n31,46085.375\n", "2026-04-03"),
    ],
    ids=range(9),
)
def test_one_day_is_asked_about_and_each_answer_gives_the_date_that_was_named(data, if_day_first):
    names = {"2026-04-03": "3 April 2026", "2026-03-04": "4 March 2026"}
    [other] = names.keys() - {if_day_first}
    question = f"Day first makes it {names[if_day_first]}, and month first {names[other]}"
    with pytest.raises(UsageError, match=question):
        read(data)
    assert (days(data, True), days(data, False)) == ([if_day_first], [other])


def test_days_that_are_as_scattered_either_way_are_asked_about():
    with pytest.raises(UsageError, match="has the day or the month first"):
        read(resaved_xlsx(log(MARCH_4, datetime(2026, 5, 6, 9))))


@pytest.mark.parametrize("day_first", [None, True, False])
@pytest.mark.parametrize(
    ("data", "first"),
    [
        (resaved_xlsx(log(MARCH_4, datetime(2026, 3, 13, 9))), "2026-03-04"),
        (resaved_xlsx(log(MARCH_4, datetime(2026, 3, 5, 9))), "2026-03-04"),
        (resaved_xlsx(log(datetime(2026, 4, 4, 9))), "2026-04-04"),
        (resaved_xlsx(log(datetime(2027, 2, 9, 9))), "2027-02-09"),
        (resaved_xlsx(log("2026-03-04 09:00:00"), is_signed=True), "2026-03-04"),
        (xlsx(Log=log(MARCH_4)), "2026-03-04"),
        (xls(Log=log(MARCH_4)), "2026-03-04"),
    ],
    ids=["over 12", "days in a row", "alike", "future", "text", "own xlsx", "own xls"],
)
def test_a_file_that_settles_it_is_read_as_it_is(data, first, day_first):
    assert days(data, day_first)[0] == first
