"""Our time, and the step between it and a machine's wall clock."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

DAY = timedelta(days=1)
# punchlog did not exist before this, so a PC that says otherwise is evidently wrong.
EARLIEST = datetime(2026, 1, 1, tzinfo=UTC)
# A machine that loses its clock starts again at 2000 or 1970.
RESET_BEFORE = "2010"


class Correction(Struct, frozen=True):
    """What we took for a time from `first` to `last` proved to be `error` later than that."""

    first: datetime
    last: datetime
    error: timedelta


class Now(Struct, frozen=True):
    utc: datetime
    # False while the PC's clock stands in for trusted time.
    trusted: bool = False
    corrections: tuple[Correction, ...] = ()


def wall(moment: datetime, zone: str) -> datetime:
    """The digits that a right clock in `zone` shows."""
    return moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None, microsecond=0, fold=0)


def wall_text(moment: datetime, zone: str) -> str:
    return wall(moment, zone).isoformat()


def seconds_left(began: datetime | None, seconds: float, now: Now) -> float:
    """Of a wait. A clock that jumped back ends it, rather than stretch it to years."""
    return max(seconds - abs((now.utc - began).total_seconds()), 0) if began else 0


def is_near(time: str, moment: datetime) -> bool:
    """Whether a wall-clock time, of any zone, is within about a day of a moment."""
    return abs(datetime.fromisoformat(time + "Z") - moment) < DAY


def shifted(time: str, seconds: float) -> str:
    return (datetime.fromisoformat(time) + timedelta(seconds=round(seconds))).isoformat()


def seconds_between(earlier: str, later: str) -> int:
    return round((datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds())


def with_offsets(times: Iterable[str], zone: str) -> list[str]:
    """2026-03-02T09:01:07 -> 2026-03-02T09:01:07+05:30. A repeated hour gets its first offset."""
    return [time + (_offset_all_day(time[:10], zone) or _offset(time, zone)) for time in times]


def _offset(time: str, zone: str) -> str:
    return datetime.fromisoformat(time).replace(tzinfo=ZoneInfo(zone)).isoformat()[19:]


@lru_cache(maxsize=256)
def _offset_all_day(day: str, zone: str) -> str:
    offset = _offset(f"{day}T00:00:00", zone)
    return offset if offset == _offset(f"{day}T23:59:59", zone) else ""


def utc_text(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
