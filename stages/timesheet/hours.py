"""Measures a work period against its shift: the time worked, the break, lateness and overtime."""

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.settings import Attendance
from punchlog.stages.timesheet.periods import Period, overlaps
from punchlog.stages.timesheet.times import DAY, HOUR, MINUTE, ShiftTimes

# An odd number of punches is a whole day if it spans this much, or this share of its shift. A
# shorter one is more likely an entry and a lunch break, with no exit.
_WHOLE_DAY, _WHOLE_SHARE = 6 * HOUR, 0.75
# Two short shifts on one day are no overtime until they make a usual day.
USUAL_DAY = 8 * HOUR


class Hours(Struct, gc=False):
    """One period's figures, in seconds."""

    period: Period
    # The shift that they are measured against, which half a day's leave shortens.
    shift: ShiftTimes | None
    # "entry" or "exit" if the period lacks that punch, or "punch" if it is not known which.
    lacks: str
    # The wall time at which that punch is to be expected, or 0.
    expected: int
    # The time between the punches, and the part of it that is an unpaid break.
    present: int = 0
    unpaid: int = 0
    scheduled: int = 0
    late: int = 0
    early: int = 0
    before_shift: int = 0
    is_outside_shift: bool = False
    # It is taken as whole, though it has an odd number of punches.
    is_odd: bool = False


def measure(period: Period, shift: ShiftTimes | None, is_paired: bool) -> Hours:
    punches = period.punches
    first, last = punches[0], punches[-1]
    hours, span = Hours(period, shift, period.lacks, period.expected), last.instant - first.instant
    if not period.lacks:
        hours.present = span
        if is_paired:
            pairs = zip(punches[::2], punches[1::2], strict=False)
            hours.present = sum(end.instant - start.instant for start, end in pairs)
        if len(punches) % 2:
            _judge_odd(hours, is_paired)
    if shift is None:
        return hours
    midnight = period.day * DAY
    start, end = first.wall - midnight, last.wall - midnight
    # The clocks may have changed between the punches, and the shift is then longer or shorter.
    hours.scheduled = (
        shift.end - shift.start - (shift.break_end - shift.break_start) + span - (end - start)
    )
    if not (period.lacks or overlaps(first, last, period.day, shift)):
        hours.is_outside_shift = True
        return hours
    if hours.lacks != "entry" and start > shift.start + shift.grace:
        hours.late = start - shift.start
    if hours.lacks != "exit" and end < shift.end - shift.grace:
        hours.early = shift.end - end
    if start < shift.start:
        hours.before_shift = shift.start - start
    if shift.break_end > shift.break_start and not period.lacks:
        hours.unpaid = _unpaid(hours, shift, midnight, is_paired)
    return hours


def _judge_odd(hours: Hours, is_paired: bool) -> None:
    """Decides whether a period with an odd number of punches lacks one, and which."""
    shift, midnight = hours.shift, hours.period.day * DAY
    first, last = hours.period.punches[0], hours.period.punches[-1]
    whole = (shift.end - shift.start) * _WHOLE_SHARE if shift else _WHOLE_DAY
    if last.instant - first.instant >= whole:
        hours.lacks, hours.is_odd = "punch" * is_paired, not is_paired
    elif not shift:
        hours.lacks = "punch"
    elif first.wall - midnight - shift.start > midnight + shift.end - last.wall:
        hours.lacks, hours.expected = "entry", midnight + shift.start
    else:
        hours.lacks, hours.expected = "exit", midnight + shift.end


def _unpaid(hours: Hours, shift: ShiftTimes, midnight: int, is_paired: bool) -> int:
    """Returns the part of the break that the person's punches have not left out already."""
    punches = hours.period.punches
    begins, ends = midnight + shift.break_start, midnight + shift.break_end
    if is_paired and shift.is_break_fixed:
        pairs = zip(punches[::2], punches[1::2], strict=False)
        return sum(max(min(end.wall, ends) - max(start.wall, begins), 0) for start, end in pairs)
    first, last = punches[0], punches[-1]
    punched_out = last.instant - first.instant - hours.present
    if first.wall <= begins and ends <= last.wall and not punched_out:
        return ends - begins
    return max(min(last.wall, ends) - max(first.wall, begins) - punched_out, 0)


def added_up(day: list[Hours]) -> Hours:
    """Returns the figures of a day that has several periods, as if they were one."""
    lacking = next((each for each in day if each.lacks), day[0])
    punches = [punch for each in day for punch in each.period.punches]
    by_shift = {each.shift: each.scheduled for each in day}
    names = " + ".join(shift.name for shift in by_shift if shift)
    # A second visit in one shift, such as a call-out at night, is not a late arrival.
    in_shift = [each for each in day if not each.is_outside_shift] or day
    first, last = in_shift[0], in_shift[-1]
    is_one_shift = len({each.shift for each in in_shift}) == 1
    return Hours(
        Period(punches, first.period.day, None),
        first.shift and replace(first.shift, name=names),
        lacking.lacks,
        lacking.expected,
        present=sum(each.present for each in day),
        unpaid=sum(each.unpaid for each in day),
        scheduled=max(*by_shift.values(), min(sum(by_shift.values()), USUAL_DAY)),
        late=first.late if is_one_shift else sum(each.late for each in day),
        early=last.early if is_one_shift else sum(each.early for each in day),
        before_shift=first.before_shift,
        is_outside_shift=any(each.is_outside_shift for each in day),
        is_odd=any(each.is_odd for each in day),
    )


def overtime_of(day: Hours, rules: Attendance) -> int:
    """Returns the seconds of a day's overtime."""
    extra = day.present - day.unpaid - day.scheduled
    if not rules.overtime_before_shift:
        extra -= day.before_shift
    return extra if day.shift and extra >= rules.overtime_min_minutes * MINUTE else 0
