"""Checks the rules under [attendance], and does arithmetic with their times of day."""

import re
from contextlib import suppress
from datetime import time
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from punchlog.events.people import DAY_OFF
from punchlog.events.settings import DAY_MINUTES, WEEKDAYS, WEEKS, Attendance, WorkShift
from punchlog.events.settings_values import read_section, setting_error

SHIFTS_MAX = 50
_WHERE = "[attendance]"
_CLOCK = re.compile(r"(\d{1,2})(?:[:.]?(\d\d)(?::00)?)? ?(?:([ap])\.?m\.?)?", re.IGNORECASE)


def minutes_of(clock: str) -> int:
    """Returns the minutes since midnight of a checked time, such as "22:00"."""
    return int(clock[:2]) * 60 + int(clock[3:])


def minutes_after(start: str, clock: str) -> int:
    """Returns the minutes from one time of day to when the clock next shows the other."""
    return (minutes_of(clock) - minutes_of(start)) % DAY_MINUTES


def shift_minutes(shift: WorkShift) -> int:
    return minutes_after(shift.start, shift.end) or DAY_MINUTES


def parse_attendance(table: object) -> Attendance:
    """Checks and normalises an [attendance] table. Raises `UsageError`."""
    shifts: object = []
    if isinstance(table, dict):
        table = dict(table)
        shifts = table.pop("shift", [])
        for key in {"weekly_off", "holidays"} & table.keys():
            table[key] = table[key] if isinstance(table[key], list | tuple) else [table[key]]
    rules = read_section(Attendance, table, _WHERE)
    if not isinstance(shifts, list | tuple):
        raise setting_error("[attendance.shift]", "must be written with two brackets")
    if len(shifts) > SHIFTS_MAX:
        raise setting_error(_WHERE, f"may have at most {SHIFTS_MAX} shifts")
    parsed = tuple(map(_parse_shift, shifts))
    names = [each.name.casefold() for each in parsed]
    if taken := next((each for each in parsed if names.count(each.name.casefold()) > 1), None):
        raise setting_error(f"shift {taken.name!r}", "is used by two shifts", "name")
    if 0 < rules.half_day_under_minutes < rules.absent_under_minutes:
        rule = "must not be less than the minutes under which a day is absent"
        raise setting_error(_WHERE, rule, "half_day_under_minutes")
    _check_zone(rules.zone)
    weekly_off = tuple(dict.fromkeys(map(_parse_weekly_off, rules.weekly_off)))
    holidays = tuple(sorted(set(rules.holidays)))
    return replace(rules, weekly_off=weekly_off, holidays=holidays, shift=parsed)


def _check_zone(zone: str) -> None:
    try:
        ZoneInfo(zone or "UTC")
    except (LookupError, ValueError, OSError):
        raise setting_error(_WHERE, 'must be a time zone, like "Asia/Kolkata"', "zone") from None


def _parse_weekly_off(text: str) -> str:
    week, _, typed = text.strip().lower().rpartition(" ")
    days = [day[:3] for day in WEEKDAYS if len(typed) > 1 and day.lower().startswith(typed)]
    if not days or week not in ("", *WEEKS):
        rule = f'has {text!r}, which is no day. Write days like "Sun" or "2nd Sat"'
        raise setting_error(_WHERE, rule, "weekly_off")
    return f"{week} {days[0]}".strip()


def _parse_shift(table: object) -> WorkShift:
    where = "[[attendance.shift]]"
    if isinstance(table, dict):
        where = f"shift {table['name']!r}" if table.get("name") else where
        table = {k: str(v) if isinstance(v, time) else v for k, v in table.items()}
    shift = read_section(WorkShift, table, where)
    if not 0 < len(shift.name) <= 40 or shift.name.casefold() == DAY_OFF.casefold():
        raise setting_error(where, f"must have 1 to 40 letters, and not be {DAY_OFF}", "name")
    has_fixed_break = bool(shift.break_start or shift.break_end)
    keys = ("start", "end", "break_start", "break_end")[: 4 if has_fixed_break else 2]
    shift = replace(shift, **{key: _parse_clock(getattr(shift, key), where, key) for key in keys})
    length = shift_minutes(shift)
    if has_fixed_break:
        if shift.break_minutes:
            raise setting_error(where, "must be 0, as the break has its times", "break_minutes")
        begins, ends = (minutes_after(shift.start, t) for t in (shift.break_start, shift.break_end))
        if not 0 < begins < ends < length:
            rule = "must follow the break's start, with both inside the shift"
            raise setting_error(where, rule, "break_end")
    elif shift.break_minutes >= length:
        raise setting_error(where, "must be shorter than the shift", "break_minutes")
    return shift


def _parse_clock(text: str, where: str, key: str) -> str:
    """Returns a typed time of day as HH:MM."""
    with suppress(ValueError):
        if (typed := _CLOCK.fullmatch(text)) and not (typed[3] and int(typed[1]) > 12):
            hour, minute = int(typed[1]), int(typed[2] or 0)
            if typed[3]:
                hour = hour % 12 + (12 if typed[3].lower() == "p" else 0)
            return f"{time(0 if (hour, minute) == (24, 0) else hour, minute):%H:%M}"
    raise setting_error(where, 'must be a time of day, such as "09:00" or "22:30"', key)
