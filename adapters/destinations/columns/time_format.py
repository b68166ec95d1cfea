"""Writes times in formats such as dd/MM/yyyy HH:mm, the notation of payrolls' own documents. Pure.

The result is the same in every locale, which `strftime` does not promise.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from functools import lru_cache

TimeWriter = Callable[[datetime], str]


@lru_cache(maxsize=256)
def _offset_text(offset: timedelta | None) -> str:
    return "" if offset is None else datetime.min.replace(tzinfo=timezone(offset)).isoformat()[19:]


_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_FIELDS: dict[str, TimeWriter] = {
    "yyyy": lambda time: f"{time.year:04}",
    "yy": lambda time: f"{time.year % 100:02}",
    "MMM": lambda time: _MONTHS[time.month - 1],
    "MM": lambda time: f"{time.month:02}",
    "M": lambda time: str(time.month),
    "dd": lambda time: f"{time.day:02}",
    "d": lambda time: str(time.day),
    "HH": lambda time: f"{time.hour:02}",
    "H": lambda time: str(time.hour),
    "hh": lambda time: f"{time.hour % 12 or 12:02}",
    "h": lambda time: str(time.hour % 12 or 12),
    "mm": lambda time: f"{time.minute:02}",
    "ss": lambda time: f"{time.second:02}",
    "SSS": lambda time: f"{time.microsecond // 1000:03}",
    "tt": lambda time: "AM" if time.hour < 12 else "PM",
    "zzz": lambda time: _offset_text(time.utcoffset()),
}
# Other documents spell the same fields in these ways.
_SYNONYMS = {"YYYY": "yyyy", "YY": "yy", "DD": "dd", "fff": "SSS", "a": "tt", "XXX": "zzz"}
# Quoted text, a run of one letter, or anything else.
_PART = re.compile(r"'[^']*'|([A-Za-z%])\1*|.", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*)\}")


@lru_cache(maxsize=256)
def time_writer(pattern: str) -> TimeWriter:
    """Returns a function that writes a time. Raises `ValueError`, which says what is wrong."""
    parts = [_SYNONYMS.get(match[0], match[0]) for match in _PART.finditer(pattern)]
    if "mm" in parts and not {"HH", "H", "hh", "h"} & set(parts):
        raise ValueError("has mm, the minutes, and no hour. The month is MM")
    if {"hh", "h"} & set(parts) and "tt" not in parts:
        raise ValueError("has a 12-hour clock with no tt for AM or PM. The 24-hour clock is HH")
    if parts.count("MM") > 1:
        raise ValueError("has MM, the month, twice. The minutes are mm")
    writers = list(map(_part_writer, parts))
    if len(writers) == 1:
        return writers[0]
    return lambda time: "".join([write(time) for write in writers])


def _part_writer(part: str) -> TimeWriter:
    if part in _FIELDS:
        return _FIELDS[part]
    if part != "T" and re.match("[A-Za-z%]", part):
        known = ", ".join(_FIELDS)
        raise ValueError(f"has {part}, which is none of {known}. Put other letters in 'quotes'")
    text = part.strip("'")
    return lambda time: text


def dated_name(pattern: str, time: datetime) -> str:
    """Returns a name such as log-{yyyyMMdd} with each format in braces filled in.

    Raises `ValueError`, as `time_writer` does.
    """
    return _BRACES.sub(lambda match: time_writer(match[1])(time), pattern)
