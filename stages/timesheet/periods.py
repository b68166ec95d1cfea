"""Groups one person's punches into work periods, and gives each its day and its shift.

People press the wrong key or none, so only the times can be relied on. Punches that are too far
apart to be one period divide the rest into chains. Of all the ways to cut a chain into periods,
the one with the lowest cost is taken. A lone punch costs much, and so does a very long period.

For example, 21:58, 06:02, 21:58, 06:02 could be a lone punch, a day of 16 hours and another lone
punch. Two nights of 8 hours cost less, and each belongs to the day on which it began.

A chain is cut without regard to any other, so the days that a report asks for change nothing.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, count, pairwise
from math import inf
from operator import attrgetter, sub

from msgspec import Struct

from punchlog.stages.timesheet.times import DAY, HOUR, MINUTE, ShiftTimes, TimedPunch

# A punch this soon after the last one that counts only repeats it.
DOUBLE_TAP = 2 * MINUTE
# Punches that span less than this are one arrival or one departure, made more than once.
PERIOD_MIN = HOUR
# The longest ordinary period: a shift of 12 hours, and 2 more.
PERIOD_MAX = 14 * HOUR
# A shift that is longer than usual may be overrun by this much.
OVERRUN_MAX = 4 * HOUR
# A period may be this long if it ends in the small hours, or its keys say in and then out.
LATE_PERIOD_MAX = 20 * HOUR
SMALL_HOURS_END = 4 * HOUR
# Periods of one day and shift that are closer than this are one, with a break in it.
REST_MIN = 4 * HOUR
# Two punches this far apart are a short visit, on a day that has a whole period too.
VISIT_MIN = 15 * MINUTE
# With no shifts, a period that begins before this is a night of the day before. Otherwise a
# shift that starts at midnight would be of one day or the next, by a few minutes.
_NIGHT_BEGINS_BY = HOUR
# A lone punch is judged by the person's whole periods that are at most this far away.
NEIGHBOUR_MAX = 2 * DAY
# Shifts are fitted to times that are rounded down to this, so that few fits have to be worked out.
_FIT_STEP = 5 * MINUTE
_INSTANT = attrgetter("instant")
_ENTRIES, _EXITS = (0, 4), (1, 5)

# The costs. A lone punch's is the unit, and the others are set against it.
_LONE, _PERIOD, _ODD, _TOO_LONG, _SHORT_REST, _WRONG_KEY = 1.0, 0.2, 0.3, 1.0, 0.3, 0.3
# With no shifts: for each hour, for passing midnight, and for coming just after a whole hour or
# leaving just before one. People mostly come early and leave late.
_AN_HOUR, _MIDNIGHT, _UNPUNCTUAL = 0.01, 0.005, 0.008
# For an hour of a shift that was not worked, one before it and one after it; and their most.
_MISSED, _BEFORE, _AFTER, _MISFIT_MAX = 0.1, 0.05, 0.03, 0.9
_ON_DAY_OFF, _LIKE_NEIGHBOUR = 0.2, 0.15

# A day -> the shift that the roster gives it, or None for a day off.
PersonRoster = Mapping[int, ShiftTimes | None]
# A cost, a day and a shift.
_Fit = tuple[float, int, ShiftTimes | None]


class Period(Struct, gc=False):
    """The punches of one stay at work."""

    punches: list[TimedPunch]
    day: int
    shift: ShiftTimes | None
    # "entry" or "exit", if there is only the other.
    lacks: str = ""
    # For one that lacks a punch: the wall time at which that is to be expected, or 0.
    expected: int = 0


def without_double_taps(punches: list[TimedPunch]) -> list[TimedPunch]:
    """Returns the punches that count, of some that are in order."""
    kept, until = [], -1
    for punch in punches:
        if punch.instant > until:
            kept.append(punch)
            until = punch.instant + DOUBLE_TAP
    return kept


def _gaps(punches: list[TimedPunch]) -> list[int]:
    """Returns the seconds from each punch to the next."""
    instants = list(map(_INSTANT, punches))
    return list(map(sub, instants[1:], instants))


class PeriodFinder:
    """Finds work periods under one set of shifts."""

    def __init__(self, shifts: Sequence[ShiftTimes], *, is_paired: bool, now: int) -> None:
        """`now` is an instant. A period that began shortly before it may not have ended yet."""
        self._shifts, self._now = shifts, now
        self._odd_cost = _LONE if is_paired else _ODD
        longest = max((each.end - each.start for each in shifts), default=0)
        self.period_max = max(PERIOD_MAX, longest + OVERRUN_MAX)
        # By the steps of a period's start and end. The day in each is counted from the start's.
        self._fits: dict[tuple[int, int], _Fit] = {}

    def chains(self, punches: list[TimedPunch]) -> list[list[TimedPunch]]:
        """Sorts punches, and divides those that count wherever two are not of one period."""
        punches.sort(key=_INSTANT)
        if (shortest := min(gaps := _gaps(punches), default=DAY)) <= DOUBLE_TAP:
            if not shortest:
                # Which of two punches of one second counts must not depend on their arrival.
                punches.sort()
            gaps = _gaps(punches := without_double_taps(punches))
        starts = [0, *compress(count(1), map(self.period_max.__lt__, gaps)), len(punches)]
        groups = [punches[start:end] for start, end in pairwise(starts)]
        chains = groups[:1]
        for before, group in pairwise(groups):
            # A long gap is a rest, unless one of its sides needs the other to be whole.
            if may_be_long(before[-1], group[0]) and not (
                self._is_whole(before) and self._is_whole(group)
            ):
                chains[-1] = chains[-1] + group
            else:
                chains.append(group)
        return chains

    def _is_whole(self, punches: list[TimedPunch]) -> bool:
        first, last = punches[0], punches[-1]
        is_usual = PERIOD_MIN <= last.instant - first.instant <= self.period_max
        return is_usual and not len(punches) % 2 and first.status not in _EXITS

    def periods(self, chains: list[list[TimedPunch]], roster: PersonRoster) -> list[Period]:
        periods: list[Period] = []
        for chain in chains:
            if period := self._as_one_period(chain, roster):
                periods.append(period)
                continue
            for punches in self._cut(chain, roster):
                start, end = punches[0].wall, punches[-1].wall
                if punches[-1].instant - punches[0].instant < PERIOD_MIN:
                    periods.append(Period(punches, start // DAY, None, "exit"))
                else:
                    periods.append(Period(punches, *self._fit(start, end, roster)[1:]))
        periods = periods if self._shifts else _by_habit(periods)
        for at, period in enumerate(periods):
            if period.lacks:
                self._place_lone(period, _neighbours(periods, at), roster)
        return periods

    def _as_one_period(self, chain: list[TimedPunch], roster: PersonRoster) -> Period | None:
        """Returns the period that a chain plainly is, as most are. The rest need `_cut`."""
        first, last = chain[0], chain[-1]
        if not PERIOD_MIN <= last.instant - first.instant <= self.period_max:
            return None
        misfit, day, shift = self._fit(first.wall, last.wall, roster)
        if misfit < _PERIOD and not len(chain) % 2 and first.status not in _EXITS:
            return Period(chain, day, shift)
        is_one_date = first.wall // DAY == last.wall // DAY
        # Only two shifts of one day can make two periods of such punches.
        return (
            Period(chain, day, shift)
            if is_one_date and (len(chain) < 4 or len(self._shifts) < 2)
            else None
        )

    def _cut(self, chain: list[TimedPunch], roster: PersonRoster) -> list[list[TimedPunch]]:
        """Returns the cheapest way to cut a chain into periods."""
        # For the chain's first n punches: their lowest cost, and where their last period begins.
        costs, starts = [0.0], [0]
        for end, last in enumerate(chain):
            best, best_start = inf, end
            for start in range(end, -1, -1):
                first = chain[start]
                if last.instant - first.instant > self.period_max and not may_be_long(first, last):
                    if last.instant - first.instant > DAY:
                        break
                    continue
                cost = costs[start] + self._cost(first, last, end - start + 1, roster)
                if start and first.instant - chain[start - 1].instant < REST_MIN:
                    cost += _SHORT_REST
                if cost < best:
                    best, best_start = cost, start
            costs.append(best)
            starts.append(best_start)
        cuts, end = [], len(chain)
        while end:
            cuts.append(chain[starts[end] : end])
            end = starts[end]
        return cuts[::-1]

    def _cost(self, first: TimedPunch, last: TimedPunch, size: int, roster: PersonRoster) -> float:
        length = last.instant - first.instant
        is_at_work = self._now - first.instant < self.period_max and first.status not in _EXITS
        if length < PERIOD_MIN:
            return _PERIOD + (_ODD if is_at_work else _LONE)
        cost = _PERIOD + size % 2 * (_ODD if is_at_work else self._odd_cost)
        if length > self.period_max:
            cost += _TOO_LONG
        if first.status in _EXITS:
            cost += _WRONG_KEY
        is_overnight = first.wall // DAY != last.wall // DAY
        if not self._shifts:
            is_late, is_early = (
                0 < first.wall % HOUR <= 20 * MINUTE,
                last.wall % HOUR >= 40 * MINUTE,
            )
            return (
                cost
                + _AN_HOUR * length / HOUR
                + is_overnight * _MIDNIGHT
                + (is_late + is_early) * _UNPUNCTUAL
            )
        _, day, shift = self._fit(first.wall, last.wall, roster)
        assert shift
        cost += min(
            _misfit(first.wall, last.wall, day, shift) + _day_off_cost(day, roster), _MISFIT_MAX
        )
        # An evening punch and the next morning's are more likely two halves of two days.
        if is_overnight and length > 10 * HOUR and not overlaps(first, last, day, shift):
            cost += 2 * _LONE
        return cost

    def _fit(self, start: int, end: int, roster: PersonRoster) -> _Fit:
        """Returns the day and the shift that best fit a period between two wall times."""
        day = start // DAY
        if not self._shifts:
            return 0, (start - _NIGHT_BEGINS_BY) // DAY, None
        if roster and (day in roster or day - 1 in roster or day + 1 in roster):
            return self._best_fit(start, end, roster)
        steps = start % DAY // _FIT_STEP, (end - day * DAY) // _FIT_STEP
        if (fit := self._fits.get(steps)) is None:
            fit = self._fits[steps] = self._best_fit(steps[0] * _FIT_STEP, steps[1] * _FIT_STEP, {})
        return fit[0], day + fit[1], fit[2]

    def _best_fit(self, start: int, end: int, roster: PersonRoster) -> _Fit:
        best: _Fit = (inf, 0, None)
        for cost, day, shift in self._candidates(start, roster):
            if (total := cost + _misfit(start, end, day, shift)) < best[0]:
                best = total, day, shift
        return best

    def _candidates(
        self, wall: int, roster: PersonRoster
    ) -> Iterator[tuple[float, int, ShiftTimes]]:
        """Yields each day and shift that a period which begins at `wall` may be of, with a cost."""
        own_day = wall // DAY
        for day in (own_day, own_day - 1, own_day + 1):
            rostered = roster.get(day)
            cost = _day_off_cost(day, roster)
            for shift in (rostered,) if rostered else self._shifts:
                is_near = shift.start - OVERRUN_MAX <= wall - day * DAY <= shift.end + OVERRUN_MAX
                if day == own_day or is_near:
                    yield cost, day, shift

    def _place_lone(self, period: Period, near: list[Period], roster: PersonRoster) -> None:
        """Decides whether a lone punch is an entry or an exit, and so which day it is of."""
        wall, status = period.punches[0].wall, period.punches[0].status
        # Each is a cost, a day, a shift, and the wall times at which that day would begin and end.
        choices: list[tuple[float, int, ShiftTimes | None, int, int]] = []
        for cost, day, shift in self._candidates(wall, roster):
            liking = _LIKE_NEIGHBOUR * any(each.shift is shift for each in near)
            start, end = day * DAY + shift.start, day * DAY + shift.end
            choices.append((cost - liking, day, shift, start, end))
        for each in () if self._shifts else near:
            start, end = _times_in_day(each)
            for day in (period.day, period.day - 1)[: 1 + (end >= DAY)]:
                if (
                    day == period.day
                    or start - OVERRUN_MAX <= wall - day * DAY <= end + OVERRUN_MAX
                ):
                    choices.append((0, day, None, day * DAY + start, day * DAY + end))
        period.lacks, best = "entry" if status in _EXITS else "exit", inf
        for cost, day, its_shift, start, end in choices:
            as_entry = abs(wall - start) * _MISSED / HOUR + _WRONG_KEY * (status in _EXITS)
            as_exit = abs(wall - end) * _MISSED / HOUR
            if cost + min(as_entry, as_exit) < best:
                best, period.day, period.shift = cost + min(as_entry, as_exit), day, its_shift
                period.lacks, period.expected = (
                    ("exit", end) if as_entry <= as_exit else ("entry", start)
                )


def _misfit(start: int, end: int, day: int, shift: ShiftTimes) -> float:
    """Returns the cost of taking the time between two wall times for a day's shift."""
    late, early = start - day * DAY - shift.start, day * DAY + shift.end - end
    return (max(late * _MISSED, -late * _BEFORE) + max(early * _MISSED, -early * _AFTER)) / HOUR


def _day_off_cost(day: int, roster: PersonRoster) -> float:
    return _ON_DAY_OFF if day in roster and not roster[day] else 0


def _by_habit(periods: list[Period]) -> list[Period]:
    """Mends periods that the person's days before and after show to be wrong, with no shifts."""
    found = []
    for at, period in enumerate(periods):
        first, last = period.punches[0], period.punches[-1]
        is_odd, is_overnight = len(period.punches) % 2, first.wall // DAY != last.wall // DAY
        if period.lacks or not (is_odd or (is_overnight and last.wall - first.wall > 10 * HOUR)):
            found.append(period)
            continue
        habits = [_times_in_day(each) for each in _neighbours(periods, at) if each is not period]
        end = _times_in_day(period)[1]
        if is_odd and any(abs(end + DAY - its_end) <= OVERRUN_MAX for _, its_end in habits):
            # It is the rest of a night whose entry was forgotten.
            found.append(Period(period.punches, period.day - 1, None))
        elif _is_exit_and_next_entry(period, habits):
            found += (Period([each], each.wall // DAY, None, "exit") for each in (first, last))
        else:
            found.append(period)
    return found


def _is_exit_and_next_entry(night: Period, habits: list[tuple[int, int]]) -> bool:
    """Whether a night's two punches are when the days on both sides of it end and begin."""
    if len(night.punches) != 2 or len(habits) != 2 or night.punches[-1].status in _EXITS:
        return False
    start, end = _times_in_day(night)
    return all(
        max(abs(start - its_end), abs(end - DAY - its_start)) <= 2 * HOUR
        for its_start, its_end in habits
    )


def _times_in_day(period: Period) -> tuple[int, int]:
    """Returns the seconds from the midnight of a period's day to its start, and to its end."""
    return period.punches[0].wall - period.day * DAY, period.punches[-1].wall - period.day * DAY


def overlaps(first: TimedPunch, last: TimedPunch, day: int, shift: ShiftTimes | None) -> bool:
    """Whether any of the time between two punches is in a day's shift."""
    midnight = day * DAY
    return bool(shift and first.wall < midnight + shift.end and last.wall > midnight + shift.start)


def may_be_long(first: TimedPunch, last: TimedPunch) -> bool:
    """Whether two punches that are further apart than usual can still be of one period."""
    if first.wall // DAY == last.wall // DAY:
        return True
    are_in_and_out = first.status in _ENTRIES and last.status in _EXITS
    is_likely = are_in_and_out or last.wall % DAY < SMALL_HOURS_END
    return is_likely and last.instant - first.instant <= LATE_PERIOD_MAX


def _neighbours(periods: list[Period], at: int) -> list[Period]:
    """Returns the whole periods just before and just after a lone punch."""
    instant = periods[at].punches[0].instant
    return [
        each
        for each in periods[max(at - 1, 0) : at + 2]
        if not each.lacks and abs(each.punches[0].instant - instant) <= NEIGHBOUR_MAX
    ]


def joined(periods: list[Period]) -> list[Period]:
    """Returns one day's periods, with those that only a break divides made into one."""
    if not all(each.lacks for each in periods):
        periods = [Period(e.punches, e.day, e.shift) if _is_visit(e) else e for e in periods]
    found = periods[:1]
    for period in periods[1:]:
        last = found[-1]
        rest = period.punches[0].instant - last.punches[-1].instant
        if period.shift is last.shift and rest < REST_MIN and not (period.lacks or last.lacks):
            found[-1] = Period(last.punches + period.punches, last.day, last.shift)
        else:
            found.append(period)
    return found


def _is_visit(period: Period) -> bool:
    first, last = period.punches[0], period.punches[-1]
    return not len(period.punches) % 2 and last.instant - first.instant >= VISIT_MIN
