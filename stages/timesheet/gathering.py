"""Gathers machines' punches by person, for some days and as many around them as are needed."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct

from punchlog.events.people import Person
from punchlog.events.punch import Punch, without_zeros
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.corrections import Corrections
from punchlog.stages.timesheet.periods import (
    NEIGHBOUR_MAX,
    PeriodFinder,
    may_be_long,
    without_double_taps,
)
from punchlog.stages.timesheet.times import (
    DAY,
    HOUR,
    MINUTES_OF_DAY,
    SECONDS_OF_MINUTE,
    TimedPunch,
    day_number,
    day_text,
    placed,
    steady_offset,
    time_text,
)

# The days that are read on each side: at first, and then for people whose chains reach further.
MARGINS = (4, 11, 45)
# A day worker's exit may be this late too, but is then over `period_max` before the next entry.
_EVENING = 19 * HOUR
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
    # Whether the machine is in the branch that is reported on, and whether it was at some time.
    is_in_branch: bool = True
    was_in_branch: Callable[[datetime], bool] = lambda time: True


class _Packed(NamedTuple):
    """Delivered punches of one machine and UTC offset, each as its wall time * 256 + its status.

    As objects, a large office's month would not fit the processor's cache, and take twice as long.
    """

    serial: str
    offset: int
    values: Sequence[int]

    def unpacked(self) -> list[TimedPunch]:
        serial, offset = self.serial, self.offset
        return [TimedPunch((wall := n >> 8) - offset, wall, n & 255, serial) for n in self.values]


class PersonPunches(Struct):
    """One person's punches, in order, and the chains of those that count."""

    person: Person
    punches: list[TimedPunch] = []
    # More of them, while they are being read.
    packed: list[_Packed] = []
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
        *,
        keeps_punches: bool = False,
    ) -> None:
        self._machines, self._staff, self._shifts_zone = machines, staff, shifts_zone
        self._is_wanted, self._keeps_punches = is_wanted, keeps_punches
        # By id: those whose punches are still being read. Only the first reading adds any.
        self._people: dict[str, PersonPunches] = {}
        self._takes_newcomers = True
        self._unwanted: set[str] = set()
        # By staff number, where several people have had it: its punches, each with its person.
        self._contested: defaultdict[str, list[tuple[TimedPunch, Person]]] = defaultdict(list)

    def gather(self, days: range, finder: PeriodFinder) -> Iterator[PersonPunches]:
        """Yields each wanted person who has punches on or near these days, and forgets them."""
        read = range(0)
        for margin in MARGINS:
            wider = range(days.start - margin, days.stop + margin)
            for machine in self._machines:
                self._read(machine, [day_text(day) for day in wider if day not in read])
            self._file_contested(finder.period_max)
            read, self._takes_newcomers = wider, False
            for key in list(self._people):
                each = self._people[key]
                while each.packed:
                    each.punches += each.packed.pop().unpacked()
                each.chains = finder.chains(each.punches)
                if margin == MARGINS[-1] or not _is_cut_off(each.chains, read, days):
                    yield self._people.pop(key)
            if not self._people:
                return

    def _read(self, machine: MachinePunches, days: list[str]) -> None:
        is_plain = self._shifts_zone in ("", machine.zone) and not self._keeps_punches
        by_offset: dict[int, defaultdict[str, array[int]]] = {}
        for day, rows in machine.read(days):
            offset = steady_offset(day, machine.zone) if is_plain else None
            packed = by_offset.setdefault(offset or 0, defaultdict(partial(array, "q")))
            midnight = day_number(day) * DAY
            for number, punch, state in rows:
                if (
                    state == "delivered"
                    and offset is not None
                    and not punch.offset
                    and punch.status < 256
                ):
                    time = punch.time
                    wall = midnight + MINUTES_OF_DAY[time[11:16]] + SECONDS_OF_MINUTE[time[17:]]
                    packed[punch.staff].append(wall << 8 | punch.status)
                elif state not in _NOT_COUNTED:
                    self._file_one(machine, number, punch, state)
        for offset, packed in by_offset.items():
            for staff, values in packed.items():
                self._file_packed(staff, _Packed(machine.serial, offset, values))

    def _file_one(self, machine: MachinePunches, number: int, punch: Punch, state: str) -> None:
        serial, staff = machine.serial, punch.staff
        person = self._staff.only_person(staff) or self._staff.person_at(serial, staff, punch.time)
        if self._staff.has_several(staff) or self._known(person):
            instant, wall = placed(punch, machine.zone, self._shifts_zone)
            self._file(
                staff, TimedPunch(instant, wall, punch.status, serial, state, number, punch), person
            )

    def _file(self, staff: str, punch: TimedPunch, person: Person) -> None:
        if self._staff.has_several(staff):
            self._contested[without_zeros(staff)].append((punch, person))
        elif known := self._known(person):
            known.punches.append(punch)
            known.serials.add(punch.serial)

    def _file_packed(self, staff: str, packed: _Packed) -> None:
        if person := self._staff.only_person(staff):
            if known := self._known(person):
                known.packed.append(packed)
                known.serials.add(packed.serial)
            return
        for each in packed.unpacked():
            self._file(
                staff, each, self._staff.person_at(packed.serial, staff, time_text(each.wall))
            )

    def _file_contested(self, period_max: int) -> None:
        """Files the punches of numbers that have passed on, keeping a leaver's last night whole."""
        while self._contested:
            pairs = sorted(self._contested.popitem()[1], key=itemgetter(0))
            for punch, person in _with_last_nights(pairs, period_max):
                if known := self._known(person):
                    known.punches.append(punch)
                    known.serials.add(punch.serial)

    def _known(self, person: Person) -> PersonPunches | None:
        """Returns where a person's punches are collected, or None if they are not wanted."""
        if (
            self._takes_newcomers
            and person.id not in self._people
            and person.id not in self._unwanted
        ):
            if self._is_wanted(person):
                self._people[person.id] = PersonPunches(person)
            else:
                self._unwanted.add(person.id)
        return self._people.get(person.id)


def _with_last_nights(
    pairs: list[tuple[TimedPunch, Person]], period_max: int
) -> Iterator[tuple[TimedPunch, Person]]:
    """Gives a leaver the first punch after midnight, if they came that evening and stayed."""
    by_person: defaultdict[str, list[TimedPunch]] = defaultdict(list)
    previous = None
    for punch, person in pairs:
        if previous and previous is not person and previous.left:
            own = without_double_taps(by_person[previous.id])
            stay = [each for each in own if punch.instant - each.instant <= period_max]
            is_next_day = day_text(punch.wall // DAY - 1) == previous.left
            is_evening = bool(stay) and stay[0].wall % DAY >= _EVENING
            if (
                is_next_day
                and is_evening
                and len(stay) % 2
                and stay[0].wall // DAY < punch.wall // DAY
            ):
                person = previous
        by_person[person.id].append(punch)
        previous = person
        yield punch, person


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
