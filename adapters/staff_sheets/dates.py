"""Reads the dates that HR types, which may be decades old, in the one order that a file has."""

import re
from collections.abc import Iterable
from datetime import date, timedelta

from punchlog.adapters.staff_sheets.vocabulary import ACTIVE, NOTHING
from punchlog.adapters.tables import times
from punchlog.adapters.tables.vocabulary import plain
from punchlog.events.failures import UsageError

# A spreadsheet's count of days, for the years 1954 to 2091.
_DAY_COUNT = re.compile(r"([2-6]\d),?(\d{3})(?:[.,]\d+)?")
_DAY_ZERO = date(1899, 12, 30)
# What programs write in place of no date.
_NO_DATE = re.compile(r"[0/.: -]+|.*\b(?:1899|1900|2999|3000|9999)\b.*")
_NO_DATE_WORDS = NOTHING | ACTIVE
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", re.IGNORECASE)
_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th|er)\b| (?:of|de|del)(?= )", re.IGNORECASE)
_RUN_TOGETHER = re.compile(r"(\d\d?)([A-Za-z]{3,9})(\d+)|(19\d\d)(\d\d)(\d\d)")
# A year of two digits that would be further ahead than this is of the last century.
_YEARS_AHEAD_MAX = 20
# With fewer dates than this, it may be chance that none has a day over 12.
_SWAPPED_DATES_MIN = 3


def tidied(cell: str) -> str:
    """Returns a date in a form that `times` reads, or "" for a cell that says there is none."""
    text = " ".join(times.in_ascii_digits(cell[:60]).split()).lstrip("'")
    if _NO_DATE.fullmatch(text) or (not text[:1].isdigit() and plain(text) in _NO_DATE_WORDS):
        return ""
    if count := _DAY_COUNT.fullmatch(text):
        return str(_DAY_ZERO + timedelta(int(count[1] + count[2])))
    text = _FILLER.sub("", _WEEKDAY.sub("", text))
    if parts := _RUN_TOGETHER.fullmatch(text):
        return "-".join(filter(None, parts.groups()))
    day, clock = times.split_stamp(text) if ":" in text else ("", "")
    return day if day and times.parse_clock(clock) else text


def read_dates(
    cells: Iterable[str], day_first: bool | None, name: str, today: str
) -> dict[str, str | None]:
    """Returns each cell's ISO date, "" if it has none, or None if it is unreadable.

    Raises `UsageError` if the order of day and month is in doubt.
    """
    texts = {cell: tidied(cell) for cell in dict.fromkeys(cells)}
    readings = {text: times.date_readings(text) for text in texts.values()}
    only_day = [text for text, each in readings.items() if each.day_first and not each.month_first]
    only_month = [
        text for text, each in readings.items() if each.month_first and not each.day_first
    ]
    if only_day and only_month:
        # The caller then names the cells of those that are fewer.
        day_first = len(only_day) >= len(only_month) if day_first is None else day_first
        order: times.Order = "day_first" if day_first else "month_first"
    else:
        # With no "today", no date is taken to begin with a year of two digits. The sign of that is
        # that dates lie close together, which joining dates do not.
        doubted = [text for text, each in readings.items() if each.day_first != each.month_first]
        order = times.choose_order(doubted, day_first, name, today="")
    _check_not_swapped(readings, only_day + only_month, name)
    latest = str(int(today[:4]) + _YEARS_AHEAD_MAX)
    days: dict[str, str | None] = {"": ""}
    for text in filter(None, readings):
        day = getattr(readings[text], order)
        is_last_century = day > latest and not re.search(r"\d{4}", text)
        days[text] = "19" + day[2:] if is_last_century else day or None
    return {cell: days[text] for cell, text in texts.items()}


def _check_not_swapped(
    readings: dict[str, times.DateReadings], typed: list[str], name: str
) -> None:
    """Refuses a file in which Excel made dates only of those that it could read the wrong way."""
    made = [text for text, each in readings.items() if text and text == each.day_first]
    has_other_text = any(all(each[:2]) and each[0] != each[1] for each in readings.values())
    # Many people join on the first of a month.
    telling = [day for day in made if day[8:] not in ("01", day[5:7])]
    is_swapped = len(telling) >= _SWAPPED_DATES_MIN and max(day[8:] for day in made) <= "12"
    if typed and is_swapped and not has_other_text:
        raise UsageError(
            f"In {name}, a spreadsheet seems to have swapped the day and the month of dates such "
            f"as {telling[0]}, as it left {typed[0]} as text. Check the dates, and type them like "
            "25 Mar 2026."
        )
