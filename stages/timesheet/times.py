"""Puts punches and shifts on a scale of whole seconds, on which the timesheet calculates.

A *wall* time counts seconds on the local clock, and places a punch in a day and a shift. An
*instant* counts true seconds, and gives lengths, so that a night on which the clocks change has
its true length. A day is a date's ordinal number.
"""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.attendance import minutes_after, minutes_of, shift_minutes
from punchlog.events.punch import Punch
from punchlog.events.settings import WorkShift

MINUTE, HOUR, DAY = 60, 3600, 86400
# "09:01" and "07" -> their seconds, which is quicker than parsing them.
MINUTES_OF_DAY = {f"{n // 60:02}:{n % 60:02}": n * MINUTE for n in range(DAY // MINUTE)}
SECONDS_OF_MINUTE = {f"{n:02}": n for n in range(MINUTE)}
_NOT_KEPT = Punch("", "", 0, 0)


class TimedPunch(Struct, order=True, gc=False):
    """A punch on that scale. The fields' order sorts punches alike, however they arrived."""

    instant: int
    wall: int
    status: int
    serial: str
    # Its state in the ledger.
    state: str = "delivered"
    # Its number in the machine's log, and the punch itself. These are kept only when asked for.
    number: int = 0
    punch: Punch = _NOT_KEPT


class ShiftTimes(Struct, frozen=True, gc=False):
    """A shift, in seconds from the midnight before its start."""

    name: str
    start: int
    end: int
    grace: int
    # With no break, both are the middle of the shift.
    break_start: int
    break_end: int
    # A break with no set times may be taken at any time.
    is_break_fixed: bool

    @classmethod
    def of(cls, shift: WorkShift) -> "ShiftTimes":
        start, length = minutes_of(shift.start) * MINUTE, shift_minutes(shift) * MINUTE
        if shift.break_start:
            times = (shift.break_start, shift.break_end)
            begins, ends = (start + minutes_after(shift.start, each) * MINUTE for each in times)
        else:
            begins = start + (length - shift.break_minutes * MINUTE) // 2
            ends = begins + shift.break_minutes * MINUTE
        grace, is_fixed = shift.grace_minutes * MINUTE, bool(shift.break_start)
        return cls(shift.name, start, start + length, grace, begins, ends, is_fixed)

    def half(self, *, is_first: bool) -> "ShiftTimes":
        """Returns the part before the break, or the part after it."""
        start, end = (self.start, self.break_start) if is_first else (self.break_end, self.end)
        return replace(self, start=start, end=end, break_start=end, break_end=end)


def day_number(text: str) -> int:
    return date.fromisoformat(text[:10]).toordinal()


@lru_cache(maxsize=1024)
def day_text(day: int) -> str:
    return date.fromordinal(day).isoformat()


def wall_of(time: datetime) -> int:
    return time.toordinal() * DAY + time.hour * HOUR + time.minute * MINUTE + time.second


def utc_of(instant: int) -> datetime:
    return datetime.min.replace(tzinfo=UTC) + timedelta(seconds=instant - DAY)


def time_text(wall: int) -> str:
    """Returns a wall time like 2026-03-02T09:01:07."""
    return (datetime.min + timedelta(seconds=wall - DAY)).isoformat()


class ClockTexts(dict[int, str]):
    """Seconds since midnight -> text like 09:01:07. Each is made once, as a month has many."""

    def __missing__(self, seconds: int) -> str:
        text = self[seconds] = f"{seconds // HOUR:02}:{seconds // MINUTE % 60:02}:{seconds % 60:02}"
        return text


@lru_cache(maxsize=1024)
def steady_offset(day: str, zone: str) -> int | None:
    """Returns a zone's UTC offset on a day, or None if the offset changes during that day."""
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone))
    first, last = (_offset(each) for each in (midnight, midnight + timedelta(seconds=DAY - 1)))
    return first if first == last else None


def placed(punch: Punch, zone: str, shifts_zone: str) -> tuple[int, int]:
    """Returns the instant of any punch, and its wall time, in `shifts_zone` if that is given."""
    time = datetime.fromisoformat(punch.time + punch.offset)
    offset = None if punch.offset or shifts_zone else steady_offset(punch.time[:10], zone)
    if offset is not None:
        return (wall := wall_of(time)) - offset, wall
    time = time if punch.offset else time.replace(tzinfo=ZoneInfo(zone))
    local = time.astimezone(ZoneInfo(shifts_zone)) if shifts_zone else time
    return wall_of(time) - _offset(time), wall_of(local)


def _offset(time: datetime) -> int:
    return int((time.utcoffset() or timedelta()).total_seconds())
