"""Puts into words the rules behind a day's figures, from the same measures that gave them."""

from collections.abc import Iterator

from punchlog.events.people import MARKS
from punchlog.events.timesheet import TimesheetDay, hours_text
from punchlog.stages.timesheet.days import DayJudge, PersonMonth
from punchlog.stages.timesheet.hours import Hours, added_up
from punchlog.stages.timesheet.periods import Period
from punchlog.stages.timesheet.times import DAY, MINUTE, TimedPunch


def role_of(punch: TimedPunch, periods: list[Period], *, is_paired: bool) -> str:
    """Returns how a punch counts: as in, out, between or a double tap."""
    for period in periods:
        if punch in period.punches:
            at = period.punches.index(punch)
            if period.lacks:
                return "double tap" if at else "out" if period.lacks == "entry" else "in"
            if is_paired:
                return "out" if at % 2 else "in"
            return "in" if at == 0 else "out" if punch is period.punches[-1] else "between"
    return "double tap"


def steps_of(
    judge: DayJudge, who: PersonMonth, day: int, periods: list[Period], row: TimesheetDay
) -> Iterator[str]:
    """Yields a sentence for each rule that shaped a day's row."""
    rules, hours = judge.rules, judge.hours_of(who, day, periods) if periods else []
    if kind := judge.day_off(who, day):
        source = " in the roster" if day in who.roster and kind == "off" else ""
        yield f"The day is a {'holiday' if kind == 'holiday' else 'weekly off'}{source}."
    if (marked := who.marks.get(day)) and marked.mark:
        yield f"{marked.by} marked it as {MARKS[marked.mark].lower()}. {marked.reason}".strip()
    for each in hours:
        yield from _period_steps(each, row, bool(who.roster.get(day)), rules.hours == "paired")
    if not hours:
        yield "There are no punches."
    elif row.code in ("WOP", "HP"):
        yield "Work on a day off is totalled apart, and is not overtime."
    elif row.overtime_minutes:
        early = "" if rules.overtime_before_shift else ", not counting time before the shift"
        yield (
            f"Overtime is {hours_text(row.overtime_minutes)}: the time worked beyond "
            f"{_length(added_up(hours).scheduled)}{early}."
        )
    elif (
        hours[0].shift
        and row.code == "P"
        and row.worked_minutes * MINUTE > added_up(hours).scheduled
    ):
        yield f"There is no overtime, which counts from {rules.overtime_min_minutes} minutes."
    if row.code == "A" and hours:
        yield f"A day of under {hours_text(rules.absent_under_minutes)} is absent."
    if row.code == "HD":
        yield f"A day of under {hours_text(rules.half_day_under_minutes)} is a half day."
    if row.code == "?" and (why := judge.held_on(who, day) or judge.unread_on(who, day, periods)):
        yield f"It is pending. {why.message}"


def _period_steps(
    hours: Hours, row: TimesheetDay, is_rostered: bool, is_paired: bool
) -> Iterator[str]:
    shift, punches = hours.shift, hours.period.punches
    first, last = _clock(punches[0].wall), _clock(punches[-1].wall)
    if shift:
        why = "as the roster says" if is_rostered else "which fits the punches best"
        yield f"The shift is {shift.name}, {_clock(shift.start)} to {_clock(shift.end)}, {why}."
    if hours.period.lacks:
        yield f"The punch at {first} has no {hours.lacks}, so no time is counted for it."
    elif is_paired:
        yield f"The pairs of punches from {first} to {last} add up to {_length(hours.present)}."
    else:
        yield f"From {first} to {last} is {_length(hours.present)}."
    if hours.lacks and not hours.period.lacks:
        yield f"There are {len(punches)} punches, so one is missing."
    if punches[-1].wall - punches[0].wall != punches[-1].instant - punches[0].instant:
        yield "The clocks changed in between, and the true time is counted."
    if hours.unpaid:
        yield f"The unpaid break takes off {_length(hours.unpaid)}."
    if hours.is_outside_shift:
        yield "None of that time is in the shift."
    grace = f" The grace is {shift.grace // MINUTE} minutes." if shift and shift.grace else ""
    if hours.late and row.late_minutes:
        yield f"{first} is {hours.late // MINUTE} minutes after the shift's start.{grace}"
    if hours.early and row.early_minutes:
        yield f"{last} is {hours.early // MINUTE} minutes before the shift's end.{grace}"


def _clock(wall: int) -> str:
    return hours_text(wall % DAY // MINUTE).zfill(5)


def _length(seconds: int) -> str:
    return hours_text((seconds + MINUTE // 2) // MINUTE)
