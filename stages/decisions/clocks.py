"""Measuring and setting a machine's clock."""

from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from punchlog.events import facts
from punchlog.events.clock import DAY, Now, seconds_between, wall
from punchlog.stages.decisions.reads import rewind
from punchlog.stages.state import State

SET_OVER_SECONDS = 60
SET_AGAIN_AFTER = timedelta(hours=1)
# Less than this between two measures is the network's delay, or rounding.
STEP_SECONDS = 5
ZONE_LIKE_SECONDS = 120
# The world's offsets from UTC, in hours.
_OFFSETS = (*range(-12, 15), -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75)


def measure(state: State, face: datetime, now: Now) -> facts.ClockMeasured:
    skew = (face - wall(now.utc, state.profile.zone)).total_seconds()
    return facts.ClockMeasured(face.isoformat(timespec="seconds"), round(skew), now.trusted)


def _step(state: State, measured: facts.ClockMeasured, now: Now) -> float:
    """How far the machine's face has jumped since it was last recorded."""
    last, at = state.clocks.measure, state.clocks.measured_at
    if last is None or at is None:
        return 0
    return seconds_between(last.face, measured.face) - (now.utc - at).total_seconds()


def is_news(state: State, measured: facts.ClockMeasured, now: Now) -> bool:
    last = state.clocks.measure
    return (
        last is None
        or state.clocks.was_set
        or last.trusted != measured.trusted
        or abs(last.skew - measured.skew) > STEP_SECONDS
        or abs(_step(state, measured, now)) > STEP_SECONDS
    )


def rewind_if_set_back(
    state: State, measured: facts.ClockMeasured, now: Now
) -> facts.WatermarkRewound | None:
    """Whoever did it: we, a person, a power cut, or the end of daylight saving."""
    if _step(state, measured, now) >= -STEP_SECONDS:
        return None
    unread_for = abs(now.utc - (state.watermarks.caught_up or now.utc))
    earliest = datetime.fromisoformat(measured.face) - unread_for
    return rewind(state, earliest.isoformat(timespec="seconds"), "its clock went back")


def diagnose(skew: int, zone: str, at: datetime) -> Literal["right", "wrong", "other_zone"]:
    if abs(skew) <= SET_OVER_SECONDS:
        return "right"
    if abs(skew) <= ZONE_LIKE_SECONDS:
        return "wrong"
    shown = _offset_seconds(zone, at) + skew
    # The zone's own other offset is a missed daylight-saving step, which is ours to correct.
    own = {_offset_seconds(zone, at - 30 * month * DAY) for month in range(12)}
    if any(abs(shown - offset) <= ZONE_LIKE_SECONDS for offset in own):
        return "wrong"
    is_a_zone = any(abs(shown - hours * 3600) <= ZONE_LIKE_SECONDS for hours in _OFFSETS)
    return "other_zone" if is_a_zone else "wrong"


def _offset_seconds(zone: str, at: datetime) -> float:
    return (at.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()).total_seconds()


def should_set(state: State, skew: int, now: Now) -> bool:
    """Only from trusted time: a wrong PC must not spread its error."""
    tried_at = state.clocks.set_tried_at
    return (
        now.trusted
        and diagnose(skew, state.profile.zone, now.utc) == "wrong"
        and (tried_at is None or abs(now.utc - tried_at) >= SET_AGAIN_AFTER)
    )
