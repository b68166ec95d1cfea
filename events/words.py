"""Formats counts, times and failures for people, and parses the times that they type."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from punchlog.events.failures import PHRASES, Kind, UsageError
from punchlog.events.spans import Spans, size

# The most items that a sentence lists, before "and 5 more".
NAMED_MAX = 3
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9})\s*([dhms])(?:ays?|ours?|in(?:ute)?s?|ec(?:ond)?s?)?\s*"
_TIME = re.compile(
    r"([12]\d{3})[-/.](\d\d?)[-/.](\d\d?)(?:T|,?\s+)(\d\d?)[:.](\d\d)(?::(\d\d))?"
    r"\s*(?:([ap])\.?m\.?)?\s*(Z|[+-]\d\d:\d\d)?",
    re.IGNORECASE,
)


def count(number: int, noun: str = "punch") -> str:
    """Returns a number with its noun, such as "1 punch" or "1,200 punches"."""
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def people_count(number: int) -> str:
    return "1 person" if number == 1 else f"{number:,} people"


def some_of(items: list[str], total: int) -> str:
    """Lists the first few items of `total`, such as "a, b, c and 5 more"."""
    return ", ".join(items) + (f" and {total - len(items):,} more" if total > len(items) else "")


def numbers_text(spans: Spans) -> str:
    """Returns a count of punches with their numbers, such as "4 punches (#1-3, 7)"."""
    named = [
        str(first) if first == last else f"{first}-{last}" for first, last in spans[:NAMED_MAX]
    ]
    return f"{count(size(spans))} (#{some_of(named, len(spans))})"


def settings_text(values: Mapping[str, Any]) -> str:
    """Lists the settings that have a value, with each nested table in brackets."""
    return ", ".join(
        f"{key} ({settings_text(value)})" if isinstance(value, dict) else f"{key} = {value}"
        for key, value in values.items()
        if value not in (None, "")
    )


def failure_text(kind: Kind, message: str) -> str:
    """Returns a failure's message, led by the phrase for its kind unless it has that already."""
    phrase = PHRASES[kind]
    return message if phrase in message else f"{phrase[0].upper()}{phrase[1:]}. {message}".strip()


def spaced(time: str) -> str:
    """Returns an ISO time with a space in place of the T."""
    return time.replace("T", " ")


def roughly(seconds: float) -> str:
    """Returns a rounded length of time, such as "4 min", "3 h" or "26 years"."""
    seconds = abs(seconds)
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{round(seconds / 3600, 1):g} h"
    days = seconds / 86400
    return f"{days:.0f} days" if days < 730 else f"{days / 365.25:.0f} years"


def fast_or_slow(skew: float) -> str:
    return f"{roughly(skew)} {'fast' if skew > 0 else 'slow'}"


def clock_error(skew: int) -> str:
    return fast_or_slow(skew) if skew else "right"


def duration_text(seconds: int) -> str:
    """Returns an exact, signed length of time as --shift takes it, such as +9557d8h56m."""
    text, rest = "", abs(seconds)
    for letter, unit in _UNITS.items():
        whole, rest = divmod(rest, unit)
        text += f"{whole}{letter}" if whole else ""
    return ("-" if seconds < 0 else "+") + (text or "0s")


def correction_text(first_time: str, shift: int) -> str:
    """Says how released punches were dated: by the first one's true time, or else by the shift."""
    if first_time:
        return f"with the first punch at {spaced(first_time)}"
    parts, rest = [], abs(shift)
    for noun, unit in zip(("day", "hour", "minute", "second"), _UNITS.values(), strict=True):
        whole, rest = divmod(rest, unit)
        parts += [count(whole, noun)] if whole else []
    return (
        f"moved {' '.join(parts)} {'later' if shift > 0 else 'earlier'}" if shift else "as stamped"
    )


def parse_duration(text: str) -> int:
    """Returns the seconds in a typed length of time, such as 2h30m or -45m."""
    typed = text.strip().lower()
    if re.fullmatch(r"[+-]?0", typed):
        return 0
    if not re.fullmatch(rf"[+-]?\s*(?:{_PART})+", typed):
        raise UsageError(f"{text!r} is not a length of time. Write it like 2h30m, -45m or 9557d.")
    seconds = sum(int(number) * _UNITS[unit] for number, unit in re.findall(_PART, typed))
    return -seconds if typed.startswith("-") else seconds


def parse_time(text: str) -> datetime:
    """Parses a typed date and time of day, year first, perhaps with a UTC offset."""
    typed = _TIME.fullmatch(text.strip())
    with suppress(ValueError):
        if typed and not (typed[7] and int(typed[4]) > 12):
            year, month, day, hour, minute, second = (int(each or 0) for each in typed.groups()[:6])
            if typed[7]:
                hour = hour % 12 + (12 if typed[7].lower() == "p" else 0)
            time = datetime(year, month, day, hour, minute, second)
            return datetime.fromisoformat(time.isoformat() + (typed[8] or "").upper())
    raise UsageError(f"{text!r} is not a date and a time. Write it like 2026-03-02 09:05.")
