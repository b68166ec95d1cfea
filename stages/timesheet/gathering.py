"""Gathers machines' punches by person, for some days and as many around them as are needed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from punchlog.events.people import Person
from punchlog.events.punch import Punch
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.corrections import Corrections
from punchlog.stages.timesheet.periods import NEIGHBOUR_MAX, PeriodFinder, may_be_long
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
MARGINS = (4, 11, 45)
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
        # By id: those whose punches are still being read. Only the first reading adds any.
        self._people: dict[str, PersonPunches] = {}
        self._takes_newcomers = True

    def gather(self, days: range, finder: PeriodFinder) -> Iterator[PersonPunches]:
        """Yields each wanted person who has punches on or near these days, and forgets them."""
        read = range(0)
        for margin in MARGINS:
            wider = range(days.start - margin, days.stop + margin)
            for machine in self._machines:
                self._read(machine, [day_text(day) for day in wider if day not in read])
            read, self._takes_newcomers = wider, False
            for key in list(self._people):
                each = self._people[key]
                each.chains = finder.chains(each.punches)
                if margin == MARGINS[-1] or not _is_cut_off(each.chains, read, days):
                    yield self._people.pop(key)
            if not self._people:
                return

    def _read(self, machine: MachinePunches, days: list[str]) -> None:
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
                self._file(person, punches)
            else:
                by_day = defaultdict(list)
                for each in punches:
                    by_day[each.punch.time[:10]].append(each)
                for day, its in by_day.items():
                    self._file(self._staff.person_at(serial, staff, day), its)

    def _file(self, person: Person, punches: list[TimedPunch]) -> None:
        if self._takes_newcomers and person.id not in self._people and self._is_wanted(person):
            self._people[person.id] = PersonPunches(person)
        if known := self._people.get(person.id):
            known.punches += punches
            known.serials.add(punches[0].serial)


def _is_cut_off(chains: list[list[TimedPunch]], read: range, days: range) -> bool:
    """Whether a chain that bears on `days` may go on into days that have not been read."""
    first, last = chains[0], chains[-1]
    # A chain that lacks its unread part may seem whole, and be wrongly divided from the next.
    first_ends, last_begins = first[-1], last[0]
    if len(chains) > 1 and may_be_long(first_ends, chains[1][0]):
        first_ends = chains[1][-1]
    if len(chains) > 1 and may_be_long(chains[-2][-1], last_begins):
        last_begins = chains[-2][0]
    # A chain that is only a lone punch's neighbour matters too.
    near = NEIGHBOUR_MAX // DAY
    if first[0].wall // DAY <= read.start and first_ends.wall // DAY >= days.start - near:
        return True
    return last[-1].wall // DAY >= read.stop - 1 and last_begins.wall // DAY < days.stop + near
