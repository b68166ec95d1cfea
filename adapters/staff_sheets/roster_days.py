"""Finds the days in the headings of a roster's grid, and the month that they are of."""

import re
from calendar import monthrange
from collections.abc import Iterable
from datetime import date

from punchlog.adapters.staff_sheets.dates import tidied
from punchlog.adapters.staff_sheets.vocabulary import words_of
from punchlog.adapters.tables.sheet import Row
from punchlog.adapters.tables.times import date_readings, in_ascii_digits
from punchlog.adapters.tables.vocabulary import MONTHS, plain
from punchlog.events.failures import UsageError
from punchlog.events.problems import Problem, advise, at_field
from punchlog.events.settings import WEEKDAYS

# A day of the month, perhaps with its weekday or its month's name.
_DAY = re.compile(r"(?:([^\W\d]+)\W*)?(\d\d?)(?:\.0|st|nd|rd|th)?\W*([^\W\d]+)?\W*([^\W\d]+)?\W*")
_NUMBERED_MONTH = re.compile(
    r"(?<![\d/.-])(?:(20\d\d) ?[-/.年년] ?(\d\d?)|(\d\d?)[-/.](20\d\d))(?![\d/.-]?\d)"
)
_WEEKDAYS = {
    day.lower()[:length]: at for at, day in enumerate(WEEKDAYS) for length in (2, 3, 4, 5, 9)
}
# Months count from January of the year 0, so that the next is one more.
Month = int


def weekday_of(cell: str) -> int | None:
    return _WEEKDAYS.get(plain(cell))


def dated_columns(row: Row) -> list[int]:
    """Returns the columns whose cells are whole dates."""
    return [at for at, c in enumerate(row) if len(c) > 4 and any(date_readings(tidied(c))[:2])]


def numbered_columns(row: Row) -> dict[int, int]:
    """Returns the day in each column of the longest run of days, which may pass a month's end."""
    longest: dict[int, int] = {}
    run: dict[int, int] = {}
    last = 0
    for at, cell in enumerate(row):
        # A column of totals may stand between two weeks.
        if match := _DAY.fullmatch(in_ascii_digits(cell[:30])):
            day = int(match[2])
            if not (day == last + 1 <= 31 or (day == 1 and last >= 28)):
                run = {}
            run[at] = last = day
            longest = run if len(run) > len(longest) else longest
    return longest


def parse_month(text: str) -> Month:
    if match := re.fullmatch(r"(20\d\d)-(0?[1-9]|1[0-2])", text.strip()):
        return int(match[1]) * 12 + int(match[2]) - 1
    raise UsageError(at_field("month", f"{text!r} is not a month. Write it like 2026-03."))


def months_in(texts: Iterable[str], today: str) -> list[Month]:
    """Returns the months that titles name. One with no year is the nearest to today."""
    found: list[Month] = []
    now = parse_month(today[:7])
    for text in map(in_ascii_digits, texts):
        # A month that is typed into a cell becomes its first day.
        if first_day := re.fullmatch(r"(20\d\d-\d\d)-01", tidied(text)):
            text = first_day[1]
        for match in _NUMBERED_MONTH.finditer(text[:200]):
            if 1 <= (month := int(match[2] or match[3])) <= 12:
                found.append(int(match[1] or match[4]) * 12 + month - 1)
        words = words_of(text)
        years = [int(word) for word in words if re.fullmatch(r"20\d\d", word)]
        for at, word in enumerate(words):
            if word in MONTHS:
                month = MONTHS[word] - 1
                short = words[at + 1] if at + 2 == len(words) else ""
                if years:
                    found.append(years[0] * 12 + month)
                elif re.fullmatch(r"\d\d", short) and abs(2000 + int(short) - now // 12) <= 1:
                    found.append((2000 + int(short)) * 12 + month)
                elif len(word) > 3 or word == "may" or len(words) == 1:
                    found.append(now + (month - now + 6) % 12 - 6)
    return list(dict.fromkeys(found))


def months_in_headings(header: Row, days: dict[int, int], today: str) -> list[Month]:
    """Returns the month of a first heading such as 1-Mar."""
    words = [word for word in words_of(header[min(days)]) if word in MONTHS]
    return months_in(words[:1], today)


def dates_from(month: Month, days: dict[int, int]) -> dict[int, str]:
    """Returns each column's date if the first is in `month`, or "" for a day that it lacks."""
    dates, last = {}, 0
    for at, day in days.items():
        month += day < last
        year, index = divmod(month, 12)
        exists = 1 <= day <= monthrange(year, index + 1)[1]
        dates[at], last = str(date(year, index + 1, day)) if exists else "", day
    return dates


def choose_dates(
    where: str, days: dict[int, int], weekdays: dict[int, int], months: list[Month], is_given: bool
) -> dict[int, str]:
    """Returns each column's date, or raises the `UsageError` that asks for the month.

    `months` are those that the file names, or the one that a person gave for the first column.
    """
    numbers = list(days.values())
    if not is_given and numbers != sorted(numbers):
        # A roster from the 26th to the 25th may be named after either of its months.
        months = [min(months)] if len(months) > 1 else [m - n for m in months for n in (0, 1)]
    readings = [dates_from(month, days) for month in months]
    fitting = [
        dates
        for dates in readings
        if all(
            date.fromisoformat(dates[at]).weekday() == n for at, n in weekdays.items() if dates[at]
        )
    ]
    if len(fitting) > 1:
        fitting = [dates for dates in fitting if _has_every_day(dates)] or fitting
    if len(fitting) == 1:
        return fitting[0]
    cause = f"In {where}, nothing shows which month the first day is in."
    if readings and not fitting:
        year, index = divmod(months[0], 12)
        cause = f"In {where}, the weekdays are not those of {date(year, index + 1, 1):%B %Y}."
    raise UsageError(advise(at_field("month", Problem((cause,), "unclear_month")), "give_month"))


def _has_every_day(dates: dict[int, str]) -> bool:
    if not all(dates.values()):
        return False
    first, last = (date.fromisoformat(pick(dates.values())) for pick in (min, max))
    return (last - first).days + 1 == len(dates)
