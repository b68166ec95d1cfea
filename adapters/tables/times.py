"""Parses dates and times, as machines write them and as spreadsheets rewrite them.

A whole file is read in one order of day, month and year, which `choose_order` works out from all
its dates:

    25/04/2026    Only day first fits
    04/25/2026    Only month first fits
    03/04/2026    Both fit, and differ. If no other date settles it, a person must
    2026-04-03    Every order gives the same date
"""

import re
from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple
from unicodedata import decimal

from punchlog.adapters.tables.vocabulary import HALVES_OF_DAY, MONTHS, plain
from punchlog.events.failures import UsageError
from punchlog.events.problems import advise, combine, remedy

Order = Literal["day_first", "month_first", "year_first"]
MIDNIGHT = "T00:00:00"
BAD_TIME = "impossible or unreadable time"

_WORD = r"[^\W\d_][^\d:]{0,5}?"
_CLOCK_TEXT = rf"(?:({_WORD})\s*)?(\d{{1,2}})[:.h](\d\d)(?:[:.](\d\d)(?:[.,]\d+)?)?\.?\s*({_WORD})?"
_CLOCK = re.compile(rf"\s*{_CLOCK_TEXT}\s*")
# A UTC offset after a time. A minus sign counts only after seconds, as 09:00-13:00 is two times.
_WITH_OFFSET = re.compile(
    r"(.*?\d:\d\d(?::\d\d(?:[.,]\d+)?|(?=[Z+]))) ?(Z|UTC|[+-](?:0\d|1[0-4]):?(?:00|30|45))\s*"
)
_STAMP = re.compile(rf"(.{{5,30}}?\d[.日일]?),?(?:\s+|T)({_CLOCK_TEXT})")
_DATE = re.compile(r"([^\W_年년]+)[-/. 年년] ?([^\W_月월]+)[.,]?[-/. 月월] ?(\d+)[.日일]?")
_COMPACT_DATE = re.compile(r"(20\d\d)(\d\d)(\d\d)")
# A date as a spreadsheet counts it, in the years 1998 to 2064, perhaps with a fraction of a day.
_DATE_NUMBER = re.compile(r"(0|3[6-9]\d{3}|[45]\d{4})(?:[.,](\d+))?", re.ASCII)
# Times may be run together, so two more digits are seconds only if no colon follows them.
_LISTED_CLOCK = re.compile(r"(\d{1,2}:\d\d(?::\d\d(?!:\d))?(?:\s?[AaPp]\.? ?[Mm]\.?)?)")
# Access and Excel put one of these before a time that has no date.
_NO_DATE = re.compile(r"\s*(1899-12-3[01]|1900-01-0[01])[ T]")
_DAY_ZERO = datetime(1899, 12, 30)
_BUDDHIST_YEARS = range(2500, 2700)
_CELL_LENGTH_MAX = 60
# Right-to-left text has marks between the parts of a date, and Windows a narrow space before PM.
_INVISIBLE = dict.fromkeys((0x200E, 0x200F, 0x061C, 0xFEFF)) | {0xA0: " ", 0x202F: " ", 0xFF1A: ":"}


class DateReadings(NamedTuple):
    """One written date in each order, as an ISO date, or "" where it is impossible."""

    day_first: str = ""
    month_first: str = ""
    # This differs from both only where the year has two digits.
    year_first: str = ""


def in_ascii_digits(text: str) -> str:
    """Returns the text with the digits of any script as 0 to 9, and no invisible marks."""
    if text.isascii():
        return text
    return re.sub(r"\d", lambda digit: str(decimal(digit[0])), text.translate(_INVISIBLE))


def split_stamp(cell: str) -> tuple[str, str]:
    """Splits a cell into its date and its time, or returns two empty strings."""
    if len(cell) > _CELL_LENGTH_MAX:
        return "", ""
    cell = in_ascii_digits(cell).strip()
    day, _, clock = cell.partition("T" if cell[10:11] == "T" else " ")
    if len(day) >= 6 and day[-1].isdigit() and day[0].isdigit() and ":" not in day:
        return day, clock
    match = _STAMP.fullmatch(cell)
    return (match[1], match[2]) if match else ("", "")


def is_stamp(cell: str) -> bool:
    day, clock = split_stamp(cell)
    return bool(day and parse_clock(clock) and is_date(day))


def is_date(text: str) -> bool:
    return any(date_readings(text))


def date_part(cell: str) -> str:
    """Returns the date in a column of dates, to which a spreadsheet may have added midnight."""
    day, clock = split_stamp(cell)
    return day if day and parse_clock(clock) == MIDNIGHT else cell


def has_time_of_day(text: str) -> bool:
    return re.search(r"\d:-?\d", text) is not None


def count_parts(cell: str) -> int:
    """Counts a time's colons and its AM or PM, which it loses when it is cut short."""
    return cell.count(":") + (not cell.strip(" .")[-1:].isdigit())


def offset_of(text: str) -> timedelta | None:
    """Returns the UTC offset that follows a time, if it has one."""
    if len(text) > _CELL_LENGTH_MAX or not (match := _WITH_OFFSET.fullmatch(text)):
        return None
    sign, digits = -1 if match[2][0] == "-" else 1, re.sub(r"\D", "", match[2]) or "0000"
    return sign * timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))


def parse_clock(text: str) -> str:
    """Returns a time of day as written, in the form T09:01:07, or "" if it is unreadable."""
    if len(text) > _CELL_LENGTH_MAX:
        return ""
    if with_offset := _WITH_OFFSET.fullmatch(text):
        text = with_offset[1]
    match = _CLOCK.fullmatch(_NO_DATE.sub("", in_ascii_digits(text)))
    if match is None:
        return ""
    before, hours, minutes, seconds, after = match.groups()
    hour, minute, second = int(hours), int(minutes), int(seconds or 0)
    if half := before or after:
        added = HALVES_OF_DAY.get(plain(half))
        # Some programs write PM after a time on the 24-hour clock too.
        if added is None or (before and after) or (hour > 12 and not added):
            return ""
        hour = hour if hour > 12 else hour % 12 + added
    return f"T{hour:02}:{minute:02}:{second:02}" if hour < 24 and max(minute, second) < 60 else ""


def from_date_number(cell: str) -> str:
    """Returns a spreadsheet's number of days as a date and time, or as a time if it is below 1.

    Any other cell is returned as it is.
    """
    if not (match := _DATE_NUMBER.fullmatch(cell.strip())):
        return cell
    days, seconds = int(match[1]), round(float(f"0.{match[2] or 0}") * 86400)
    stamp = str(_DAY_ZERO + timedelta(days, seconds))
    return stamp if days else stamp[11:]


def is_date_number(cell: str) -> bool:
    """Whether a cell could be a date or a time as a spreadsheet counts it, in days."""
    return _DATE_NUMBER.fullmatch(cell.strip()) is not None


def are_rounded(cells: Iterable[str]) -> bool:
    """Whether a column of such numbers was saved with too few decimals to give the right times."""
    decimals = [match[2] or "0" for match in map(_DATE_NUMBER.fullmatch, cells) if match]
    minutes = (float(f"0.{each}") * 1440 for each in decimals)
    is_exact = all(abs(each - round(each)) < 1e-6 for each in minutes)
    return not is_exact and max(map(len, decimals)) < 5


def clocks_in(cell: str) -> list[tuple[str, str]]:
    """Returns each time in a cell that lists several, with any text after it.

    For example, 08:0217:31 has two, and so has "09:27:in(TD) 20:00:out(TD)". Raises ValueError if
    the cell has digits that are no such time, or a word or an offset that would change one.
    """
    text = re.sub(r"\([^()]{0,40}\)", " ", in_ascii_digits(cell[:2000]))
    lead, *parts = _LISTED_CLOCK.split(text)
    found = list(zip(map(parse_clock, parts[::2]), parts[1::2], strict=True))
    between = " ".join([lead, *parts[1::2]])
    if re.search(r"\d", between) or not all(clock for clock, _ in found):
        raise ValueError(BAD_TIME)
    # A and P alone stand for absent and present here.
    words = set(map(plain, between.split())) - {"a", "p"}
    if found and (words & HALVES_OF_DAY.keys() or offset_of(text) is not None):
        raise ValueError(BAD_TIME)
    return found


@lru_cache(maxsize=4096)
def date_readings(text: str) -> DateReadings:
    """Returns what a written date means in each order of day, month and year."""
    text = in_ascii_digits(text[:_CELL_LENGTH_MAX]).strip()
    match = _DATE.fullmatch(text) or _COMPACT_DATE.fullmatch(text)
    if match is None:
        return DateReadings()
    first, second, third = match.groups()
    if len(first) == 4 and first.isdigit():
        day = _iso(first, second, third)
    elif not second.isdigit():
        day = _iso(third, second, first)
    elif not first.isdigit():
        day = _iso(third, first, second)
    else:
        year_first = _iso(first, second, third) if len(third) == 2 else ""
        return DateReadings(_iso(third, second, first), _iso(third, first, second), year_first)
    return DateReadings(day, day, day)


def _iso(year: str, month: str, day: str) -> str:
    if len(year) not in (2, 4) or len(day) > 2 or (month.isdigit() and len(month) > 2):
        return ""
    try:
        full_year = int(year if len(year) == 4 else "20" + year)
        # Thai PCs count years from 543 BC.
        full_year -= 543 if full_year in _BUDDHIST_YEARS else 0
        found = date(full_year, MONTHS.get(plain(month)) or int(month), int(day))
    except ValueError:
        return ""
    # An earlier year is of another calendar, or stands for no date.
    return found.isoformat() if full_year > 1900 else ""


def choose_order(texts: Collection[str], day_first: bool | None, name: str, today: str) -> Order:
    """Returns the order of the dates in the file `name`. `day_first` is what a person said.

    Raises `UsageError` if the order is mixed, unclear, or not the one that was given.
    """
    readings = {text: date_readings(text) for text in texts}
    in_doubt = {text: each for text, each in readings.items() if len(set(each)) > 1}
    if day_first is None and _has_year_first(in_doubt, name, today):
        return "year_first"
    only_day = next((t for t, r in in_doubt.items() if r.day_first and not r.month_first), "")
    only_month = next((t for t, r in in_doubt.items() if r.month_first and not r.day_first), "")
    if day_first is None:
        if only_day and only_month:
            cause = f"{name} has dates in both orders: {only_day} and {only_month}."
            outcome = "Rows that do not fit are then set aside."
            raise UsageError(combine(cause, remedy("give_date_order"), outcome))
        unclear = next((t for t, r in in_doubt.items() if r.day_first != r.month_first), "")
        if unclear and not (only_day or only_month):
            cause = f"In {name}, nothing shows whether {unclear} has the day or the month first."
            raise UsageError(advise(cause, "give_date_order"))
        return "month_first" if only_month else "day_first"
    agreeing, opposing = (only_day, only_month) if day_first else (only_month, only_day)
    if opposing and not agreeing:
        given, right = ("day", "month") if day_first else ("month", "day")
        cause = f"{name} has the date {opposing},"
        raise UsageError(advise(cause, "swap_date_order", given=given, right=right))
    return "day_first" if day_first else "month_first"


def _has_year_first(dates: dict[str, DateReadings], name: str, today: str) -> bool:
    """Whether dates such as 26-03-17 begin with the year, as then they lie closest together."""
    by_order = list(zip(*dates.values(), strict=True))
    if not (dates and all(by_order[2]) and max(by_order[2]) <= today):
        return False
    others = [each for each in by_order[:2] if all(each) and max(each) <= today]
    if all(span_of(by_order[2]) * 10 < span_of(each) for each in others):
        return True
    if all(
        span_of(by_order[2]) <= span_of(each) and max(each) < max(by_order[2]) for each in others
    ):
        cause = (
            f"In {name}, nothing shows whether {next(iter(dates))} begins or ends with the year. "
            "If it begins with it, save the file with years of four digits."
        )
        raise UsageError(advise(cause, "give_date_order"))
    return False


def span_of(days: Collection[str]) -> timedelta:
    """Returns the time from the first to the last of some ISO dates."""
    return date.fromisoformat(max(days)) - date.fromisoformat(min(days))
