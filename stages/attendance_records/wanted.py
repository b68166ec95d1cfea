"""Turns the timesheet's work periods into the attendance records that each person should have.

A period is one record from its first punch to its last or, with `hours = "paired"`, one for each
pair. A punch that has no partner is an open record while the person may still be at work. After
that it is a record of no length, which shows the punch, pays nothing, and blocks no later record.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.attendance_records import Times
from punchlog.events.people import Person
from punchlog.events.punch import without_zeros
from punchlog.stages.delivery.listing import Row
from punchlog.stages.timesheet.building import PersonPeriods, TimesheetInput, work_periods
from punchlog.stages.timesheet.periods import Period, joined
from punchlog.stages.timesheet.times import DAY, TimedPunch, day_number, placed

_UNIX_EPOCH = date(1970, 1, 1).toordinal() * DAY
# A punch can change how a long run of shifts is paired, and records this far away follow it.
_REACH = 30 * DAY


class LoggedPunch(Struct, order=True, gc=False):
    """A punch's Unix time, and where it is in the logs."""

    time: int
    serial: str
    staff: str
    wall_time: str
    number: int
    state: str


class WantedRecord(Struct, gc=False):
    """A record, and the punches that it stands for, with their double taps."""

    times: Times
    punches: list[LoggedPunch]


class WantedRecords(Struct):
    """All the records of one person that should begin between two times."""

    person: Person
    # The ways in which the person's number is written, the staff list's first.
    badges: list[str]
    first: int
    last: int
    records: list[WantedRecord] = []
    # When the last record, if it is open, has waited long enough for its exit.
    expires: int = 0
    # The times of all the person's punches, even voided ones. Only these can be in our records.
    punched: set[int] = set()
    dismissed: list[LoggedPunch] = []

    @property
    def ends_open(self) -> bool:
        return bool(self.records) and self.records[-1].times.is_open


def wanted_records(
    given: TimesheetInput, people: Iterable[Person], rows: Mapping[str, Iterable[Row]]
) -> list[WantedRecords]:
    """Returns each person's records on the days of `given`. `rows` are its punches, by serial."""
    first = day_number(given.first_day) * DAY - _UNIX_EPOCH
    last = (day_number(given.last_day) + 1) * DAY - _UNIX_EPOCH - 1
    found = {each.id: WantedRecords(each, [each.number], first, last) for each in people}
    counted: defaultdict[str, list[LoggedPunch]] = defaultdict(list)
    for machine in given.machines:
        for number, punch, state in rows[machine.serial]:
            where = machine.serial, punch.staff, punch.time
            if state != "held" and (wanted := found.get(given.staff.person_at(*where).id)):
                time = placed(punch, machine.zone, "")[0] - _UNIX_EPOCH
                wanted.punched.add(time)
                if punch.original_time:
                    stamped = replace(punch, time=punch.original_time)
                    wanted.punched.add(placed(stamped, machine.zone, "")[0] - _UNIX_EPOCH)
                its = wanted.dismissed if state == "dismissed" else counted[wanted.person.id]
                its.append(LoggedPunch(time, *where, number, state))
    for paired in work_periods(replace(given, is_wanted=lambda person: person.id in found)):
        key = paired.found.person.id
        _fill(found[key], paired, sorted(counted[key]), given)
    return list(found.values())


def _fill(
    wanted: WantedRecords, paired: PersonPeriods, punches: list[LoggedPunch], given: TimesheetInput
) -> None:
    number = without_zeros(wanted.person.number)
    spellings = {each.staff for each in punches} - {wanted.person.number}
    wanted.badges += sorted(each for each in spellings if without_zeros(each) == number)
    first, last = wanted.first, wanted.last
    for chain in paired.found.chains:
        begins, ends = _unix_time(chain[0]), _unix_time(chain[-1])
        if begins <= last and ends >= first:
            wanted.first = max(min(wanted.first, begins), first - _REACH)
            wanted.last = min(max(wanted.last, ends), last + _REACH)

    is_paired = bool(given.rules and given.rules.hours == "paired")
    periods = _with_breaks_joined(paired.periods)
    times = [each for period in periods for each in _times_of(period, is_paired)]
    wanted.expires = _unix_time(periods[-1].punches[0]) + paired.period_max
    may_be_at_work = periods[-1].lacks != "entry" and given.now.timestamp() < wanted.expires
    if may_be_at_work and times[-1].check_in == times[-1].check_out:
        times[-1] = Times(times[-1].check_in, None)
    records, check_ins = [WantedRecord(each, []) for each in times], [t.check_in for t in times]
    # The timesheet may have had no need of the earliest and the latest punches that were fetched.
    paired_times = set(map(_unix_time, paired.found.punches))
    for punch in punches:
        if punch.time in paired_times:
            records[bisect_right(check_ins, punch.time) - 1].punches.append(punch)
    wanted.records = [r for r in records if wanted.first <= r.times.check_in <= wanted.last]


def _with_breaks_joined(periods: list[Period]) -> list[Period]:
    by_day = defaultdict(list)
    for period in periods:
        by_day[period.day].append(period)
    found = (period for its in by_day.values() for period in joined(its))
    return sorted(found, key=lambda period: period.punches[0].instant)


def _times_of(period: Period, is_paired: bool) -> Iterator[Times]:
    times = list(map(_unix_time, period.punches))
    if period.lacks:
        yield Times(times[0], times[0])
    elif is_paired:
        # An odd punch at the end is paired with itself.
        yield from map(Times, times[::2], [*times[1::2], times[-1]])
    else:
        yield Times(times[0], times[-1])


def _unix_time(punch: TimedPunch) -> int:
    return punch.instant - _UNIX_EPOCH
