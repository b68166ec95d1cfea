"""Builds the timesheet of some days, from punches, people and rules."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from math import inf
from operator import itemgetter

from msgspec import Struct

from punchlog.events.clock import wall
from punchlog.events.people import DAY_OFF, DaysMarked, Person
from punchlog.events.punch import punch_ids, without_zeros
from punchlog.events.settings import Attendance
from punchlog.events.timesheet import (
    ExplainedDay,
    ExplainedPunch,
    ListedCorrection,
    Timesheet,
    TimesheetDay,
    totals_of,
)
from punchlog.stages.people.finding import name_order
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.people import People
from punchlog.stages.timesheet.days import DayJudge, PersonMonth, Unread
from punchlog.stages.timesheet.explaining import role_of, steps_of
from punchlog.stages.timesheet.gathering import MARGINS, Gatherer, MachinePunches, PersonPunches
from punchlog.stages.timesheet.periods import (
    OVERRUN_MAX,
    Period,
    PeriodFinder,
    PersonRoster,
    joined,
)
from punchlog.stages.timesheet.times import (
    DAY,
    ShiftTimes,
    TimedPunch,
    day_number,
    day_text,
    placed,
    time_text,
    utc_of,
    wall_of,
)


class TimesheetInput(Struct, kw_only=True):
    """All that a timesheet is made from."""

    first_day: str
    last_day: str
    now: datetime
    machines: list[MachinePunches]
    staff: StaffList
    people: People
    # None if there is no [attendance].
    rules: Attendance | None
    unread: list[Unread] = []
    # Nothing is known of the days before this one.
    records_begin: str = ""
    is_wanted: Callable[[Person], bool] = lambda person: True
    # Only the days that were worked in one branch are wanted.
    is_of_branch: bool = False
    # Only some machines' punches are given, so a day with none proves no absence.
    is_partial: bool = False
    explains: bool = False


class PersonPeriods(Struct):
    """One person's punches, and the work periods that the timesheet makes of them."""

    found: PersonPunches
    periods: list[Period]
    # The seconds after its start within which a period's exit is expected.
    period_max: int


def work_periods(given: TimesheetInput) -> Iterator[PersonPeriods]:
    """Yields the periods of each wanted person who has punches on or near the days."""
    return _Builder(given, roster_days=MARGINS[-1]).periods()


def make_timesheet(given: TimesheetInput) -> Timesheet:
    return _Builder(given).build()


class _Builder:
    def __init__(self, given: TimesheetInput, roster_days: int = 7) -> None:
        """The rosters are read for `roster_days` on each side."""
        self._given, self._staff = given, given.staff
        self._rules = rules = given.rules or Attendance()
        self._days = range(day_number(given.first_day), day_number(given.last_day) + 1)
        self._machines = {machine.serial: machine for machine in given.machines}
        shifts = [ShiftTimes.of(each) for each in rules.shift]
        self._shifts = {each.name.casefold(): each for each in shifts}
        zones = {rules.zone or machine.zone for machine in given.machines} or {"UTC"}
        now = min(wall_of(wall(given.now, zone)) for zone in zones)
        instant = wall_of(wall(given.now, "UTC"))
        self._finder = PeriodFinder(shifts, is_paired=rules.hours == "paired", now=instant)
        self._judge = DayJudge(rules, shifts, self._days, self._finder.period_max, now)
        rostered = range(self._days.start - roster_days, self._days.stop + roster_days)
        self._months = sorted({day_text(day)[:7] for day in rostered})
        self._unread: defaultdict[str, list[Unread]] = defaultdict(list)
        for each in given.unread:
            self._unread[each.serial].append(each)
        self._before_records: list[Unread] = []
        if given.records_begin > given.first_day:
            ends = min(day_number(given.records_begin), self._days.stop) * DAY - 1
            self._before_records = [
                Unread(-inf, ends, "It is from before punchlog has any punches.")
            ]
        # Anybody may have punched on a machine that lists no users.
        self._unlisted = {serial for serial in self._unread if not given.staff.has_users_on(serial)}

    def periods(self) -> Iterator[PersonPeriods]:
        finder = self._finder
        for found in self._gather(keeps_punches=True):
            periods = finder.periods(found.chains, self._roster(found.person))
            yield PersonPeriods(found, periods, finder.period_max)

    def build(self) -> Timesheet:
        given = self._given
        corrections = self._corrections_by_person()
        others = dict(self._staff.everyone) if given.rules else {}
        others |= {key: its[0][0] for key, its in corrections.items()}
        parts = []

        def add(found: PersonPunches) -> None:
            its = [listed for _, listed in corrections.get(found.person.id, ())]
            parts.append((name_order(found.person), self._sheet_of(found, its)))

        for found in self._gather(keeps_punches=given.explains):
            others.pop(found.person.id, None)
            add(found)
        for person in filter(given.is_wanted, others.values()):
            add(PersonPunches(person))
        sheet = Timesheet(given.first_day, given.last_day)
        for _, part in sorted(parts, key=itemgetter(0)):
            sheet.days += part.days
            sheet.people += part.people
            sheet.corrections += part.corrections
            sheet.explained += part.explained
        return sheet

    def _gather(self, *, keeps_punches: bool) -> Iterator[PersonPunches]:
        given, zone = self._given, self._rules.zone
        gatherer = Gatherer(
            given.machines, self._staff, zone, given.is_wanted, keeps_punches=keeps_punches
        )
        return gatherer.gather(self._days, self._finder)

    def _sheet_of(self, found: PersonPunches, corrections: list[ListedCorrection]) -> Timesheet:
        """Returns one person's part of the timesheet."""
        person, judge = found.person, self._judge
        who = PersonMonth(person, self._roster(person), self._marks(person), self._unread_of(found))
        by_day: defaultdict[int, list[Period]] = defaultdict(list)
        for period in self._finder.periods(found.chains, who.roster):
            by_day[period.day].append(period)
        employed = self._employed(found, by_day)
        rows: dict[int, TimesheetDay] = {}
        for day in self._days:
            if day in by_day:
                rows[day] = judge.with_punches(who, day, by_day[day])
            elif day in employed:
                rows[day] = judge.without_punches(who, day)
        if person.id in self._staff.saved and (person.joined or person.left):
            for row in rows.values():
                row.notes += () if person.is_employed(row.day) else ("not_employed",)
        if self._given.is_of_branch:
            rows = self._of_branch(found, by_day, rows)
        days = list(rows.values())
        totals = [totals_of(days, person.department)] if days else []
        sheet = Timesheet(self._given.first_day, self._given.last_day, days, totals)
        self._add_details(sheet, found, who, by_day, corrections)
        return sheet

    def _employed(self, found: PersonPunches, by_day: dict[int, list[Period]]) -> range:
        """Returns the days that get a row even if they have no punch."""
        person = found.person
        if not self._given.rules or self._given.is_partial or person.is_not_staff:
            return range(0)
        first = day_number(person.joined) if person.joined else self._days.start
        last = day_number(person.left) if person.left else self._days.stop
        if person.id not in self._staff.saved:
            has_punched = any(day in by_day for day in self._days)
            is_enrolled = any(not e.is_retired for e in self._staff.enrolments_of(person))
            if not (has_punched or is_enrolled):
                return range(0)
            # These dates are only when a machine's list changed, and a punch is better evidence.
            first, last = min([first, *by_day]), max([last, *by_day])
        return range(first, last + 1)

    def _roster(self, person: Person) -> PersonRoster:
        found: dict[int, ShiftTimes | None] = {}
        for month in self._months if self._given.people.rosters else ():
            if roster := self._given.people.rosters.get(month):
                before = day_number(f"{month}-01") - 1
                for day, name in roster.of(person.id).items():
                    # A shift that has since been removed leaves the day to its punches.
                    if name == DAY_OFF or name.casefold() in self._shifts:
                        found[before + day] = self._shifts.get(name.casefold())
        return found

    def _marks(self, person: Person) -> dict[int, DaysMarked]:
        found: dict[int, DaysMarked] = {}
        for each in self._given.people.marks.get(person.id, ()):
            first, last = map(day_number, each.days)
            days = range(max(first, self._days.start), min(last + 1, self._days.stop))
            found |= dict.fromkeys(days, each)
        return {day: each for day, each in found.items() if each.mark}

    def _unread_of(self, found: PersonPunches) -> list[Unread]:
        """Returns the unread times of the machines that a person uses, and their held punches."""
        if not self._unread:
            return self._before_records
        person, enrolments = found.person, self._staff.enrolments_of(found.person)
        serials = {*found.serials, *(each.serial for each in enrolments)} or set(self._unread)
        numbers = {without_zeros(n) for n in (person.number, *(e.staff for e in person.numbers))}
        return self._before_records + [
            each
            for serial in sorted(serials | self._unlisted)
            for each in self._unread.get(serial, ())
            if not each.staff or not numbers.isdisjoint(each.staff)
        ]

    def _of_branch(
        self, found: PersonPunches, by_day: dict[int, list[Period]], rows: dict[int, TimesheetDay]
    ) -> dict[int, TimesheetDay]:
        """Keeps the days that began in the branch, and those with no punch if most days did."""
        firsts = {day: by_day[day][0].punches[0] for day in rows if day in by_day}
        if firsts:
            usual = Counter(each.serial for each in firsts.values()).most_common(1)[0][0]
            latest = next(each for each in reversed(firsts.values()) if each.serial == usual)
            is_home = self._is_in_branch(latest)
        else:
            enrolments = self._staff.enrolments_of(found.person)
            home = next((self._machines.get(e.serial) for e in enrolments if e.is_current), None)
            is_home = bool(home and home.is_in_branch)
        return {
            day: row
            for day, row in rows.items()
            if (self._is_in_branch(firsts[day]) if day in firsts else is_home)
        }

    def _is_in_branch(self, punch: TimedPunch) -> bool:
        return self._machines[punch.serial].was_in_branch(utc_of(punch.instant))

    def _add_details(
        self,
        sheet: Timesheet,
        found: PersonPunches,
        who: PersonMonth,
        by_day: dict[int, list[Period]],
        corrections: list[ListedCorrection],
    ) -> None:
        """Adds what needs each punch to be looked at: double taps, states and corrections."""
        has_taps = len(found.punches) != sum(map(len, found.chains))
        has_undelivered = {each.state for each in found.punches} - {"delivered"}
        if not (has_taps or has_undelivered or corrections or self._given.explains):
            return
        rows = {day_number(row.day): row for row in sheet.days}
        punches = _punches_by_day(found.punches, by_day)
        for day, its in punches.items():
            if row := rows.get(day):
                row.punches = len(its)
                if has_undelivered:
                    row.notes += tuple(sorted({each.state for each in its} - {"delivered"}))
        for each in corrections:
            each.day = day_text(day := _day_of(each.time, by_day))
            if day in self._days and (day in rows or not self._given.is_of_branch):
                sheet.corrections.append(each)
                if day in rows and each.kind not in rows[day].notes:
                    rows[day].notes += (each.kind,)
        for day, row in rows.items() if self._given.explains else ():
            periods = by_day.get(day, [])
            its_corrections = [each for each in corrections if each.day == row.day]
            shown = self._explained(punches.get(day, []), joined(periods), its_corrections)
            steps = list(steps_of(self._judge, who, day, periods, row))
            sheet.explained.append(
                ExplainedDay(row.person, row.day, sorted(shown, key=lambda e: e.time), steps)
            )

    def _explained(
        self, punches: list[TimedPunch], periods: list[Period], corrections: list[ListedCorrection]
    ) -> Iterator[ExplainedPunch]:
        added = {each.id: each for each in corrections if each.kind == "added"}
        for each in punches:
            [its_id], name = punch_ids(each.serial, [each.punch]), self._machines[each.serial].name
            role = role_of(each, periods, is_paired=self._rules.hours == "paired")
            time = time_text(each.wall)
            yield ExplainedPunch(
                its_id, time, each.serial, name, role, each.state, added.get(its_id)
            )
        for voided in (each for each in corrections if each.kind == "voided"):
            where = voided.machine, self._machines[voided.machine].name
            yield ExplainedPunch(voided.id, voided.time, *where, "voided", "dismissed", voided)

    def _corrections_by_person(self) -> dict[str, list[tuple[Person, ListedCorrection]]]:
        """Returns the corrections of the days and those next to them, by the person's id."""
        found = defaultdict(list)
        first, last = day_text(self._days.start - 1), day_text(self._days.stop + 1)
        for machine in self._given.machines:
            known = machine.corrections
            for kind, each in (
                *(("added", each) for each in known.added.values()),
                *(("voided", each) for each in known.voided.values()),
            ):
                punch, serial = each.punch, machine.serial
                if first <= punch.time[:10] <= last:
                    person = self._staff.person_at(serial, punch.staff, punch.time)
                    time = time_text(placed(punch, machine.zone, self._rules.zone)[1])
                    listed = ListedCorrection(
                        "added" if kind == "added" else "voided",
                        *(person.name, person.number, person.id, time[:10], time),
                        *(punch_ids(serial, [punch])[0], serial, each.by, each.at, each.reason),
                    )
                    found[person.id].append((person, listed))
        return {
            key: sorted(its, key=lambda pair: (pair[1].time, pair[1].at))
            for key, its in found.items()
        }


def _punches_by_day(
    punches: list[TimedPunch], by_day: dict[int, list[Period]]
) -> dict[int, list[TimedPunch]]:
    """Files each punch under its day. A double tap is on the day of the punch that it repeats."""
    days = {p.instant: day for day, its in by_day.items() for each in its for p in each.punches}
    found, day = defaultdict(list), 0
    for punch in punches:
        day = days.get(punch.instant, day)
        found[day].append(punch)
    return found


def _day_of(time: str, by_day: dict[int, list[Period]]) -> int:
    """Returns the day of the period that a time is in or near, or else the time's own."""
    at = wall_of(datetime.fromisoformat(time))
    nearest, found = OVERRUN_MAX, at // DAY
    for day in (found - 1, found, found + 1):
        for period in by_day.get(day, ()):
            ends = period.punches[0].wall, period.punches[-1].wall, period.expected
            first, last = min(filter(None, ends)), max(ends)
            if (distance := max(first - at, at - last, 0)) < nearest:
                nearest, found = distance, day
    return found
