"""Judges one person's day: its status, and its figures in minutes."""

from datetime import date

from msgspec import Struct

from punchlog.events.people import DaysMarked, Mark, Person
from punchlog.events.settings import Attendance
from punchlog.events.timesheet import Status, TimesheetDay
from punchlog.stages.timesheet.hours import Hours, added_up, measure, overtime_of
from punchlog.stages.timesheet.periods import Period, PersonRoster, joined
from punchlog.stages.timesheet.times import (
    DAY,
    HOUR,
    MINUTE,
    ClockTexts,
    ShiftTimes,
    day_text,
    time_text,
)

# A day's last punch may come this long after its shift has ended.
_LAST_PUNCH_AFTER = 2 * HOUR
_HALF_MINUTE = MINUTE // 2
_HALF_LEAVE = ("leave_first_half", "leave_second_half")
# A status and a code, for a day with no punches and for one with some.
_DAYS_OFF: dict[str, tuple[Status, str, str]] = {
    "off": ("off", "WO", "WOP"),
    "holiday": ("holiday", "H", "HP"),
}


class Unread(Struct, frozen=True):
    """A stretch of wall time of which punches may yet arrive."""

    first: float
    last: float
    # Why, as a sentence.
    message: str
    serial: str = ""
    # The staff numbers of those punches, where they are known to exist.
    staff: tuple[str, ...] = ()


class PersonMonth(Struct):
    """What is known of one person, apart from their punches."""

    person: Person
    roster: PersonRoster
    marks: dict[int, DaysMarked]
    # Those that concern the person.
    unread: list[Unread]


class DayJudge:
    """Turns a day's periods into its row, under one set of rules."""

    def __init__(
        self, rules: Attendance, shifts: list[ShiftTimes], days: range, period_max: int, now: int
    ) -> None:
        """`now` is a wall time."""
        self.rules, self._period_max = rules, period_max
        self._is_paired = rules.hours == "paired"
        self._whole_day_minutes = max(rules.half_day_under_minutes, rules.absent_under_minutes)
        self._only_shift = shifts[0] if len(shifts) == 1 else None
        self._day_ends = max([DAY - 1, *(each.end + _LAST_PUNCH_AFTER for each in shifts)])
        self._now, self._not_over = now, Unread(now, now, "The day is not over yet.")
        self._clock = ClockTexts()
        self._texts = {day: day_text(day) for day in days}
        self._days_off = {day: "off" for day in days if rules.is_weekly_off(date.fromordinal(day))}
        self._days_off |= {each.toordinal(): "holiday" for each in rules.holidays}

    def day_off(self, who: PersonMonth, day: int) -> str:
        """Returns "off" or "holiday" if a person need not work on a day. A roster decides offs."""
        kind = self._days_off.get(day, "")
        if day in who.roster and kind != "holiday":
            return "" if who.roster[day] else "off"
        return kind

    def unread_on(self, who: PersonMonth, day: int, periods: list[Period]) -> Unread | None:
        """Returns why more punches of a day may yet come, if they may."""
        rostered = who.roster.get(day)
        first = day * DAY
        last = first + (
            max(DAY - 1, rostered.end + _LAST_PUNCH_AFTER) if rostered else self._day_ends
        )
        for period in periods:
            start = period.punches[0].wall
            first, last = min(first, start), max(last, start + self._period_max)
            if period.lacks == "entry":
                first = min(first, start - self._period_max)
        if last >= self._now:
            return self._not_over
        return next(
            (each for each in who.unread if each.first <= last and first <= each.last), None
        )

    def without_punches(self, who: PersonMonth, day: int) -> TimesheetDay:
        mark = who.marks[day].mark if day in who.marks else None
        shift = who.roster.get(day) or self._only_shift
        status: Status
        if kind := self.day_off(who, day):
            status, code, _ = _DAYS_OFF[kind]
        elif mark == "leave":
            status, code = "off", "L"
        elif mark == "duty":
            status, code = "present", "OD"
        elif self.unread_on(who, day, []):
            status, code = "pending", "?"
        else:
            status, code = "absent", "HLA" if mark in _HALF_LEAVE else "A"
        if who.unread and self.held_on(who, day):
            status, code = "pending", "?"
        person, name = who.person, shift.name if shift and not kind else ""
        who_and_when = person.name, person.number, self._texts[day]
        return TimesheetDay(*who_and_when, "", "", 0, name, status, 0, 0, 0, 0, code, person.id)

    def held_on(self, who: PersonMonth, day: int) -> Unread | None:
        """Returns the reason if a known punch may be of this day, and does not count yet."""
        first, last = day * DAY, day * DAY + self._day_ends
        return next(
            (e for e in who.unread if e.staff and e.first <= last and first <= e.last), None
        )

    def hours_of(self, who: PersonMonth, day: int, periods: list[Period]) -> list[Hours]:
        if len(periods) == 1 and day not in who.marks:
            return [measure(periods[0], periods[0].shift, self._is_paired)]
        mark, found = who.marks[day].mark if day in who.marks else None, []
        for period in joined(periods):
            shift = period.shift
            if shift and mark in _HALF_LEAVE and not _has_worked_leave(mark, [period]):
                shift = shift.half(is_first=mark == "leave_second_half")
            found.append(measure(period, shift, self._is_paired))
        return found

    def with_punches(self, who: PersonMonth, day: int, periods: list[Period]) -> TimesheetDay:
        hours, person, clock = self.hours_of(who, day, periods), who.person, self._clock
        whole = hours[0] if len(hours) == 1 else added_up(hours)
        worked, shift = whole.present - whole.unpaid, whole.shift
        row = TimesheetDay(
            person.name,
            person.number,
            self._texts[day],
            clock[whole.period.punches[0].wall % DAY],
            "" if whole.period.lacks else clock[whole.period.punches[-1].wall % DAY],
            len(whole.period.punches),
            shift.name if shift else "",
            "present",
            (worked + _HALF_MINUTE) // MINUTE,
            whole.late // MINUTE,
            whole.early // MINUTE,
            (overtime_of(whole, self.rules) + _HALF_MINUTE) // MINUTE,
            "P",
            person.id,
        )
        if whole.is_odd:
            row.notes += ("odd_punches",)
        if whole.present > self._period_max:
            row.notes += ("long_day",)
        if whole.is_outside_shift:
            row.notes += ("outside_shift",)
        is_special = whole.lacks or who.unread or day in self._days_off or day in who.marks
        if is_special or day in who.roster or row.worked_minutes < self._whole_day_minutes:
            self._set_status(row, who, day, periods, whole if whole.lacks else None)
        return row

    def _set_status(
        self,
        row: TimesheetDay,
        who: PersonMonth,
        day: int,
        periods: list[Period],
        lacking: Hours | None,
    ) -> None:
        """Gives a day with punches any status other than present."""
        mark = who.marks[day].mark if day in who.marks else None
        mark = "leave" if _has_worked_leave(mark, periods) else mark
        kind = self.day_off(who, day)
        if kind or mark == "duty":
            row.late_minutes = row.early_minutes = 0
        if mark == "duty" and not kind:
            row.code = "OD"
        elif lacking:
            row.status, row.code, row.overtime_minutes = "incomplete", "MP", 0
        elif kind:
            row.status, _, row.code = _DAYS_OFF[kind]
            row.overtime_minutes = 0
        elif mark in _HALF_LEAVE:
            row.status, row.code = "half_day", "HL"
        elif row.worked_minutes < self.rules.absent_under_minutes:
            row.status, row.code = "absent", "A"
        elif row.worked_minutes < self.rules.half_day_under_minutes:
            row.status, row.code = "half_day", "HD"
        if mark == "leave" and not kind:
            row.notes += ("punched_on_leave",)
        is_short = row.code in ("MP", "A", "HD")
        if self.held_on(who, day) or (is_short and self.unread_on(who, day, periods)):
            row.status, row.code, row.early_minutes = "pending", "?", 0
        elif lacking and row.code == "MP":
            row.notes = (f"missing_{lacking.lacks}", *row.notes)
            row.expected = time_text(lacking.expected) if lacking.expected else ""


def _has_worked_leave(mark: Mark | None, periods: list[Period]) -> bool:
    """Whether a person was there for most of the half of a shift that is marked as leave."""
    for period in periods if mark in _HALF_LEAVE else ():
        if period.shift:
            half, midnight = (
                period.shift.half(is_first=mark == "leave_first_half"),
                period.day * DAY,
            )
            start = max(period.punches[0].wall - midnight, half.start)
            end = min(period.punches[-1].wall - midnight, half.end)
            if 2 * (end - start) > half.end - half.start:
                return True
    return False
