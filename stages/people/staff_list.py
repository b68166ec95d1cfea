"""Works out who the people are, and which of them made a punch.

The list joins the people that someone has saved with the names that machines have listed. Leading
zeros are ignored. A name on a machine belongs to the first of these that fits:

1. a saved person who was given that number on that very machine;
2. a saved person with that number and a like name;
3. a person from another machine, or from earlier on this one, with that number and like names;
4. a saved person who was given that number, and whose own name no machine has under it;
5. a new person, who is on the list without being saved.

For example, if Gate has 202 as "Ramesh Kumar" and Store has 0202 as "Ramesh K", they are one
person. If Gate later has 202 as "Asha", that is a second person, whose punches begin on that day.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from functools import cached_property
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.clock import DAY
from punchlog.events.names import are_alike, is_name, plain
from punchlog.events.people import MachineNumber, Person
from punchlog.events.punch import without_zeros
from punchlog.stages.projectors.profile import PastName, Profile

# Sorts after every day.
_NEVER = "9999"


class Enrolment(Struct, frozen=True, gc=False):
    """A name that one machine has, or had, under a staff number."""

    serial: str
    staff: str
    name: str
    # When it was first seen there, on the machine's clock.
    since: str
    # The day on which another name took its place, if one did.
    replaced_on: str = ""
    # The machine had listed its users without it, so the person is new there.
    is_new: bool = False
    # The machine is no longer in use.
    is_retired: bool = False
    # The day or time from which the number's punches are under this name, and not an earlier one.
    begins: str = ""
    # The machine has since been found without the number.
    is_gone: bool = False

    @property
    def first_day(self) -> str:
        return self.since[:10] if self.is_new else ""

    @property
    def is_current(self) -> bool:
        return not (self.replaced_on or self.is_retired)

    @property
    def is_on_machine(self) -> bool:
        return self.is_current and not self.is_gone


class Holder(Struct, gc=False):
    """A person who has a certain staff number, and their enrolments under it."""

    person: Person
    enrolments: list[Enrolment]

    @property
    def since(self) -> str:
        return min((each.since for each in self.enrolments), default=_NEVER)


def person_id(number: str, name: str, taken: Collection[str] = ()) -> str:
    """Returns an id for a new person. One from a machine keeps it when saved."""
    text = f"{without_zeros(number)}\n{plain(name)}"
    while (found := "s" + blake2b(text.encode(), digest_size=5).hexdigest()) in taken:
        text += "\n"
    return found


def day_before(day: str) -> str:
    try:
        return str(date.fromisoformat(day) - DAY)
    except (ValueError, OverflowError):
        # A wrong clock can date a punch on the calendar's first day.
        return day


def overlap(first: str, last: str, other_first: str, other_last: str) -> bool:
    """Whether two ranges of days share one. An empty day leaves that end open."""
    return max(first, other_first) <= min(last or _NEVER, other_last or _NEVER)


class StaffList:
    """The people of an office or a company. It works out each number when that is first needed."""

    def __init__(
        self,
        saved: Mapping[str, Person],
        machines: Mapping[str, Profile],
        only: Collection[str] | None = None,
    ) -> None:
        """`only` has the numbers, without zeros, that will be asked about, which saves memory."""
        self.saved, self._machines = saved, machines
        self._nameless: dict[str, Person] = {}
        self._holders: dict[str, list[Holder]] = {}
        self._enrolments: defaultdict[str, list[Enrolment]] = defaultdict(list)
        self._saved_under: defaultdict[str, list[Person]] = defaultdict(list)
        for serial, profile in sorted(machines.items()):
            for bare, each in _enrolments_on(serial, profile, only):
                self._enrolments[bare].append(each)
        for person in saved.values():
            numbers = (person.number, *(each.staff for each in person.numbers))
            for bare in dict.fromkeys(map(without_zeros, numbers)):
                self._saved_under[bare].append(person)

    @cached_property
    def everyone(self) -> dict[str, Person]:
        """Every person by id, saved or not."""
        found = (each.person for bare in self._enrolments for each in self.holders(bare))
        return {**{person.id: person for person in found}, **self.saved}

    def has_users_on(self, serial: str) -> bool:
        return serial in self._machines and bool(self._machines[serial].names)

    def enrolments_of(self, person: Person) -> list[Enrolment]:
        """Returns the names that machines have had for a person, under any of their numbers."""
        numbers = (person.number, *(each.staff for each in person.numbers))
        return [
            enrolment
            for bare in dict.fromkeys(map(without_zeros, numbers))
            for holder in self.holders(bare)
            if holder.person.id == person.id
            for enrolment in holder.enrolments
        ]

    def with_number(self, number: str) -> list[Person]:
        """Returns the people, past and present, whom payroll knows by this number."""
        bare = without_zeros(number)
        people = (each.person for each in self.holders(bare))
        return [person for person in people if without_zeros(person.number) == bare]

    def only_person(self, staff: str) -> Person | None:
        """Returns whose a number's punches are, if that is so on every machine and every day."""
        holders = self.holders(without_zeros(staff))
        if len(holders) != 1:
            return None if holders else self._unnamed(staff)
        person = holders[0].person
        is_limited = any(each.serial or each.first_day or each.last_day for each in person.numbers)
        return None if is_limited or (person.numbers and person.left) else person

    def has_several(self, staff: str) -> bool:
        return len(self.holders(without_zeros(staff))) > 1

    def person_at(self, serial: str, staff: str, time: str) -> Person:
        """Returns who punched under a staff number, on a machine and at a time or a day's start."""
        bare, day = without_zeros(staff), time[:10]
        holders = self.holders(bare)
        for holder in holders:
            if any(n.serial == serial and n.covers(day) for n in _given(holder.person, bare)):
                return holder.person
        here = [(e, each.person) for each in holders for e in each.enrolments if e.serial == serial]
        # One machine may have both 42 and 0042, as two users.
        here = [pair for pair in here if pair[0].staff == staff] or here
        here.sort(key=lambda pair: pair[0].since)
        people = [person for _, person in here]
        able = [each for each in holders if _may_have(each.person, bare, day)]
        if here:
            at = max((n for n, (e, _) in enumerate(here) if e.begins <= time), default=0)
            if found := self._by_name(people[:at], people[at], people[at + 1 :], able, day):
                return found
            able = [each for each in able if each.person.id in self.saved]
        return self._by_dates(able, bare, day) or self._unnamed(staff)

    def person_named(self, serial: str, staff: str, name: str) -> Person | None:
        """Returns whom a machine has had under a number and a name, if it has listed them."""
        for holder in reversed(self.holders(without_zeros(staff))):
            if any(
                (e.serial, e.staff) == (serial, staff) and are_alike(e.name, name)
                for e in holder.enrolments
            ):
                return holder.person
        return None

    def number_at(self, serial: str, staff: str, time: str) -> str:
        """Returns the number that payroll is to get for a punch, or "" if it is the machine's."""
        bare = without_zeros(staff)
        if not any(_given(person, bare) for person in self._saved_under.get(bare, ())):
            return ""
        person = self.person_at(serial, staff, time)
        return person.number if _given(person, bare) and person.number != staff else ""

    def holders(self, bare: str) -> list[Holder]:
        """Returns the people who have had a number, which is given without its zeros."""
        if bare not in self._holders:
            self._holders[bare] = self._sort_into_people(bare)
        return self._holders[bare]

    def _sort_into_people(self, bare: str) -> list[Holder]:
        """Gives each name under a number to a person, by the rules at the top of this module."""
        saved = [Holder(person, []) for person in self._saved_under.get(bare, ())]
        enrolments = sorted(self._enrolments.get(bare, ()), key=lambda each: each.since)
        named = {each.name for each in enrolments if is_name(each.name)}
        groups: list[list[Enrolment]] = []
        for each in enrolments:
            if holder := _given_on_machine(saved, bare, each):
                holder.enrolments.append(each)
            elif each.name not in named:
                # A blank name says nothing of who it is, unless no machine knows better.
                if not (named or saved):
                    groups = [[*groups[0], each]] if groups else [[each]]
            elif holder := _saved_with_name(saved, bare, each):
                holder.enrolments.append(each)
            elif group := next((g for g in groups if _is_like_all(each.name, g)), None):
                group.append(each)
            else:
                groups.append([each])
        found = []
        for group in groups:
            person = self._from_machines(group)
            if holder := _given_and_unmatched(saved, bare, person):
                holder.enrolments += group
            else:
                found.append(Holder(person, group))
        return saved + found

    def _from_machines(self, group: list[Enrolment]) -> Person:
        first, name = group[0], max((each.name for each in group), key=len)
        joined = min(each.first_day for each in group)
        replaced = [each.replaced_on for each in group if each.replaced_on]
        has_left = replaced and not any(each.is_current for each in group)
        return Person(
            person_id(first.staff, first.name, self.saved),
            first.staff,
            name,
            joined=joined,
            left=day_before(max(replaced)) if has_left else "",
        )

    def _unnamed(self, staff: str) -> Person:
        if staff not in self._nameless:
            self._nameless[staff] = Person(person_id(staff, "", self.saved), staff)
        return self._nameless[staff]

    def _by_name(
        self,
        earlier: list[Person],
        named: Person,
        later: list[Person],
        able: list[Holder],
        day: str,
    ) -> Person | None:
        """Returns the person whose name the machine had, unless saved dates show another.

        A machine is told of a joiner late, and punchlog learns it later still.
        """
        employed = [
            h.person for h in able if h.person.id in self.saved and h.person.is_employed(day)
        ]
        is_able = any(each.person is named for each in able)
        if not (is_able and named.id in self.saved and named.is_employed(day) and named.left):
            for person in employed:
                has_come = person.joined and person in later
                is_still_here = person.left and person in earlier
                if has_come or is_still_here or not named.is_employed(day):
                    return person
        return named if is_able else None

    def _by_dates(self, holders: list[Holder], bare: str, day: str) -> Person | None:
        """Returns the likeliest holder of a number, on a machine that has no name for it."""

        def rank(holder: Holder) -> tuple[bool, bool, bool, str]:
            person = holder.person
            return (
                not person.is_employed(day),
                not _given(person, bare),
                person.joined > day,
                holder.since,
            )

        for holder in sorted(holders, key=rank):
            person = holder.person
            # Payroll must not get a joiner's punches under a leaver's number. The day after
            # leaving can still end a night shift.
            is_near = not person.left or day_before(day) <= person.left
            if is_near or without_zeros(person.number) == bare:
                return person
        return None


def _enrolments_on(
    serial: str, profile: Profile, only: Collection[str] | None
) -> Iterator[tuple[str, Enrolment]]:
    """Yields each name that a machine has had, with its number without zeros."""
    first_day = min((since for _, since in profile.names_grew), default="")[:10]
    is_retired, gone = profile.removed is not None, set(profile.gone)
    for staff, listed in profile.first_listed():
        bare = without_zeros(staff)
        if only is None or bare in only:
            history = profile.name_history.get(staff) or [
                PastName(listed, "", profile.names[staff])
            ]
            for at, each in enumerate(history, 1):
                replaced_on = history[at].since[:10] if at < len(history) else ""
                is_new = at > 1 or each.since[:10] > first_day
                state = replaced_on, is_new, is_retired, each.begins, staff in gone
                yield bare, Enrolment(serial, staff, each.name, each.since, *state)


def _given(person: Person, bare: str) -> list[MachineNumber]:
    """Returns the entries by which a person was given a number on machines."""
    return [each for each in person.numbers if without_zeros(each.staff) == bare]


def _may_have(person: Person, bare: str, day: str) -> bool:
    """Whether a number can be a person's on any machine, on a day."""
    if everywhere := [each for each in _given(person, bare) if not each.serial]:
        return any(each.covers(day) for each in everywhere)
    return without_zeros(person.number) == bare


def _has_everywhere(person: Person, bare: str) -> bool:
    is_own = without_zeros(person.number) == bare
    return is_own or any(not each.serial for each in _given(person, bare))


def _is_like_all(name: str, enrolments: Iterable[Enrolment]) -> bool:
    # "Ramesh" is like both "Ramesh Kumar" and "Ramesh Singh", and must not join them.
    return all(are_alike(name, each.name) for each in enrolments)


def _given_on_machine(saved: list[Holder], bare: str, enrolment: Enrolment) -> Holder | None:
    """Returns the person who was given the number on this machine for all the name's time."""
    until = day_before(enrolment.replaced_on) if enrolment.replaced_on else _NEVER
    for holder in saved:
        for each in _given(holder.person, bare):
            is_from_start = each.first_day <= enrolment.since[:10]
            if each.serial == enrolment.serial and is_from_start and each.covers(until):
                return holder
    return None


def _saved_with_name(saved: list[Holder], bare: str, enrolment: Enrolment) -> Holder | None:
    name, able = enrolment.name, [each for each in saved if _has_everywhere(each.person, bare)]
    fitting = [each for each in able if name in (each.person.name, *each.person.other_names)] or [
        each
        for each in able
        if are_alike(name, each.person.name) and _is_like_all(name, each.enrolments)
    ]
    # A person whose machine number is this one goes before one who only has it in payroll.
    return min(fitting, key=lambda each: not _given(each.person, bare), default=None)


def _given_and_unmatched(saved: list[Holder], bare: str, found: Person) -> Holder | None:
    """Returns a person who was given the number, and whom a machine may know by a nickname."""
    for holder in saved:
        person = holder.person
        entries = (each for each in _given(person, bare) if not each.serial)
        is_given = any(overlap(n.first_day, n.last_day, found.joined, found.left) for n in entries)
        is_then = overlap(person.joined, person.left, found.joined, found.left)
        if is_given and is_then and not holder.enrolments:
            return holder
    return None


def as_saved(person: Person, staff: StaffList) -> Person:
    """Returns a person in the form to save, which keeps them tied to their names on machines."""
    names = (each.name for each in staff.enrolments_of(person) if is_name(each.name))
    others = dict.fromkeys((*person.other_names, *names))
    return replace(person, other_names=tuple(others))
