"""Gathers machines' punches by person, for some days and as many around them as are needed."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

from punchlog.events.people import Person
from punchlog.events.punch import Punch
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.corrections import Corrections
from punchlog.stages.timesheet.periods import NEIGHBOUR_MAX, PeriodFinder, without_double_taps
from punchlog.stages.timesheet.times import (
    DAY,
    ClockSeconds,
    TimedPunch,
    day_number,
    day_text,
    placed,
    steady_offset,
)

# The days that are read on each side: at first, and then for people whose chains reach further.
MARGINS = (3, 10, 45)
_NOT_COUNTED = ("held", "dismissed")

# A punch's number, the punch, and its state.
Rows = Iterable[tuple[int, Punch, str]]


class MachinePunches(Struct):
    """One machine, and a way to get its punches."""

    serial: str
    name: str
    zone: str
    corrections: Corrections
    # Returns the rows of each day in a list.
    read: Callable[[list[str]], Iterable[tuple[str, Rows]]]
    # Whether the machine was in the place that is reported on: ever, and when a punch was made.
    is_in_place: bool = True
    was_in_place: Callable[[Punch], bool] = lambda punch: True


class PersonPunches(Struct):
    """One person's punches, in order, and the chains of those that count."""

    person: Person
    punches: list[TimedPunch] = []
    chains: list[list[TimedPunch]] = []
    # The machines on which they were made.
    serials: set[str] = set()


class Gatherer:
    """Reads punches, and files each under the person who made it."""

    def __init__(
        self,
        machines: list[MachinePunches],
        staff: StaffList,
        shifts_zone: str,
        is_wanted: Callable[[Person], bool],
    ) -> None:
        self._machines, self._staff, self._shifts_zone = machines, staff, shifts_zone
        self._is_wanted = is_wanted
        self._seconds = ClockSeconds()
        self._people: dict[str, PersonPunches] = {}

    def gather(self, days: range, finder: PeriodFinder) -> dict[str, PersonPunches]:
        """Returns, by id, each wanted person who has punches on or near these days."""
        read, unfinished = range(0), None
        for margin in MARGINS:
            wider = range(days.start - margin, days.stop + margin)
            for machine in self._machines:
                self._read(machine, [day_text(day) for day in wider if day not in read], unfinished)
            read = wider
            people = self._people.values() if unfinished is None else unfinished.values()
            for each in people:
                each.punches.sort()
                each.chains = finder.chains(without_double_taps(each.punches))
            unfinished = {e.person.id: e for e in people if _is_cut_off(e.chains, read, days)}
            if not unfinished:
                break
        return self._people

    def _read(
        self, machine: MachinePunches, days: list[str], only: dict[str, PersonPunches] | None
    ) -> None:
        serial, seconds = machine.serial, self._seconds
        is_in_own_zone = self._shifts_zone in ("", machine.zone)
        by_staff: defaultdict[str, list[TimedPunch]] = defaultdict(list)
        for day, rows in machine.read(days):
            midnight = day_number(day) * DAY
            offset = steady_offset(day, machine.zone) if is_in_own_zone else None
            for number, punch, state in rows:
                if state in _NOT_COUNTED:
                    continue
                if offset is None or punch.offset:
                    instant, wall = placed(punch, machine.zone, self._shifts_zone)
                else:
                    wall = midnight + seconds[punch.time[11:]]
                    instant = wall - offset
                timed = TimedPunch(instant, wall, punch.status, serial, number, punch, state)
                by_staff[punch.staff].append(timed)
        for staff, punches in by_staff.items():
            if person := self._staff.only_person(staff):
                self._file(person, punches, only)
            else:
                by_day = defaultdict(list)
                for each in punches:
                    by_day[each.punch.time[:10]].append(each)
                for day, its in by_day.items():
                    self._file(self._staff.person_at(serial, staff, day), its, only)

    def _file(
        self, person: Person, punches: list[TimedPunch], only: dict[str, PersonPunches] | None
    ) -> None:
        if only is None and person.id not in self._people and self._is_wanted(person):
            self._people[person.id] = PersonPunches(person)
        if known := (self._people if only is None else only).get(person.id):
            known.punches += punches
            known.serials.add(punches[0].serial)


def _is_cut_off(chains: list[list[TimedPunch]], read: range, days: range) -> bool:
    """Whether a chain that bears on `days` may go on into days that have not been read."""
    first, last = chains[0], chains[-1]
    # A chain that is only a lone punch's neighbour matters too.
    near = NEIGHBOUR_MAX // DAY
    begins_earlier = (
        first[0].wall // DAY <= read.start and first[-1].wall // DAY >= days.start - near
    )
    goes_on = last[-1].wall // DAY >= read.stop - 1 and last[0].wall // DAY < days.stop + near
    return begins_earlier or goes_on
