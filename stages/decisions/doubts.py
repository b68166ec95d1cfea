"""Which new punches were stamped by a wrong clock, and by how much it was wrong."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.clock import (
    DAY,
    EARLIEST,
    RESET_BEFORE,
    Now,
    seconds_between,
    shifted,
    wall_text,
)
from punchlog.events.facts import Hold
from punchlog.events.punch import Punch
from punchlog.stages.decisions.our_clock import last_skew
from punchlog.stages.projectors.clocks import OUT_SECONDS
from punchlog.stages.state import State

# With no later punch to show that the clock stepped back, a date this old still does.
UNEXPLAINED_AGE_MAX = 30 * DAY
_SLACK_SECONDS = 12 * 3600

Groups = list[tuple[Hold | None, list[Punch]]]


class Expectation(Struct, frozen=True, kw_only=True):
    """What a right clock could have stamped on a new punch. Times are the office's wall clock."""

    floor: str
    ceiling: str
    # The punches were really made between these two.
    since: str
    now: str
    # The machine's skew at the last read and at this one, where it is over a day.
    skew_before: int = 0
    skew_now: int = 0
    agreed: datetime | None = None
    # Times below the floor that were missed, and are borne out by their neighbours.
    excused: frozenset[str] = frozenset()

    def is_stamped_with(self, skew: int, time: str) -> bool:
        return bool(skew) and (
            -_SLACK_SECONDS
            <= seconds_between(self.since, time) - skew
            <= seconds_between(self.since, self.now) + _SLACK_SECONDS
        )

    def doubts(self, time: str) -> bool:
        return (
            not (self.floor <= time <= self.ceiling or time in self.excused)
            or self.is_stamped_with(self.skew_before, time)
            or self.is_stamped_with(self.skew_now, time)
        )


def expect_live(
    state: State,
    now: Now,
    *,
    skew: int | None = None,
    since: datetime | None = None,
    missed_among: Sequence[Punch] = (),
) -> Expectation:
    """For punches made since we last had all that the machine held.

    Those that were missed may be from any day since the start. `missed_among` has them with their
    neighbours, in the machine's own order.
    """
    marks, zone = state.watermarks, state.profile.zone
    caught_up = min(marks.caught_up or marks.start or now.utc, now.utc)
    before = last_skew(state, skew, now)
    skew_before, skew_now = (s if s and abs(s) > OUT_SECONDS else 0 for s in (before, skew))
    floor = wall_text(caught_up - DAY, zone)
    if not (skew_before or skew_now):
        # Both measures were good, so it takes a step back in the machine's own order.
        stepped_back = marks.newest and shifted(marks.newest, -OUT_SECONDS)
        floor = max(min(floor, stepped_back), wall_text(caught_up - UNEXPLAINED_AGE_MAX, zone))
    ceiling = wall_text(now.utc + DAY, zone)
    return Expectation(
        floor=max(floor, wall_text(EARLIEST - DAY, zone)),
        ceiling=ceiling,
        since=wall_text(min(since or caught_up, now.utc), zone),
        now=wall_text(now.utc, zone),
        skew_before=skew_before,
        skew_now=skew_now,
        excused=_in_order(missed_among, wall_text((marks.start or now.utc) - DAY, zone), ceiling),
        agreed=None if now.trusted else state.clocks.agreed_at,
    )


def _in_order(punches: Sequence[Punch], floor: str, ceiling: str) -> frozenset[str]:
    """The times that are within a day of where those before and after them put them."""
    times = [punch.time for punch in punches if floor <= punch.time <= ceiling]
    latest_before = accumulate(times, max)
    earliest_after = reversed(list(accumulate(reversed(times), min)))
    return frozenset(
        time
        for time, before, after in zip(times, latest_before, earliest_after, strict=True)
        if before == after or seconds_between(after, before) <= OUT_SECONDS
    )


def expect_older(state: State, now: Now, floor: str) -> Expectation:
    """For punches that a person asked for, which may be of any age."""
    zone = state.profile.zone
    return Expectation(
        floor=floor,
        ceiling=wall_text(now.utc + DAY, zone),
        since="",
        now=wall_text(now.utc, zone),
        agreed=None if now.trusted else state.clocks.agreed_at,
    )


def expect_in_file(state: State, now: Now) -> Expectation:
    """Of any age too, but a file may also hold what a clock known to be wrong stamped just now."""
    expected, live = expect_older(state, now, RESET_BEFORE), expect_live(state, now)
    skew = live.skew_before
    return replace(expected, since=live.since, skew_now=skew) if skew else expected


def judge(punches: list[Punch], expected: Expectation) -> Groups:
    """The sound punches, then each spell of doubted ones with its hold."""
    if not punches:
        return []
    times = list(map(attrgetter("time"), punches))
    is_measured_out = expected.skew_before or expected.skew_now
    if not is_measured_out and expected.floor <= min(times) and max(times) <= expected.ceiling:
        return [(None, punches)]
    doubted = list(map(expected.doubts, times))
    groups: Groups = [(None, [p for p, doubt in zip(punches, doubted, strict=True) if not doubt])]
    spells = list(_spells(times, doubted))
    for first, end in spells:
        # Only the last spell can be the clock that we see now, and only the first the one we saw.
        skews = [expected.skew_now * (end == spells[-1][1])]
        skews.append(expected.skew_before * (first == spells[0][0]))
        skew = next((s for s in skews if expected.is_stamped_with(s, times[first])), 0)
        after = times[end] if end < len(times) and not doubted[end] else expected.now
        before = times[first - 1] if first and not doubted[first - 1] else expected.since or after
        shift = -skew or _estimate(times[first], times[end - 1], before, after)
        hold = Hold("clock", shift=shift, measured=bool(skew), agreed=expected.agreed)
        groups.append((hold, punches[first:end]))
    return groups


def _spells(times: list[str], doubted: list[bool]) -> Iterator[tuple[int, int]]:
    """Index ranges of doubted neighbours that one running clock could have stamped."""
    first = None
    for index, time in enumerate(times):
        if first is not None:
            step = seconds_between(times[index - 1], time)
            if not doubted[index] or not 0 <= step <= UNEXPLAINED_AGE_MAX.total_seconds():
                yield first, index
                first = None
        if first is None and doubted[index]:
            first = index
    if first is not None:
        yield first, len(times)


def _estimate(first: str, last: str, before: str, after: str) -> int:
    """The shift that centres a spell between its sound neighbours, and never passes the later."""
    latest = seconds_between(last, after)
    return min((seconds_between(first, before) + latest) // 2, latest)
