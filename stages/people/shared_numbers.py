"""Finds numbers that two people have at once, which payroll would take for one person."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from msgspec import Struct

from punchlog.events.delivery import PublicPunch
from punchlog.events.machine_rules import SupportsMachineRules
from punchlog.events.names import are_alike, is_name
from punchlog.events.people import Person
from punchlog.events.problems import advise
from punchlog.events.punch import without_zeros
from punchlog.events.settings import AnyDestination, Platform
from punchlog.events.words import count
from punchlog.stages.office import Finding, Office
from punchlog.stages.people.staff_list import Enrolment, StaffList, overlap
from punchlog.stages.projectors.mapping import as_mapped
from punchlog.stages.projectors.profile import Profile
from punchlog.stages.runs import numbered
from punchlog.stages.state import State

SHOWN_MAX = 5


class SharedNumber(Struct, frozen=True):
    """Two people who have one number in payroll. `first` was on a machine before `later`."""

    first: Person
    later: Person
    # Where each is known: a machine's name, or the staff list.
    first_place: str
    later_place: str
    # Whether the later one's punches wait.
    waits: bool
    # The later one is no longer on a machine under the number, so only their queued punches matter.
    is_past: bool = False

    @property
    def text(self) -> str:
        """What is wrong, with names, so it is not for a heartbeat."""
        first, later = (each.name or "someone with no name" for each in (self.first, self.later))
        text = f"{self.first.number} is {first} on {self.first_place}, and {later} on "
        return f"{text}{self.later_place}." + (f" The punches of {later} wait." * self.waits)


def numbers_to_watch(saved: Mapping[str, Person], machines: Mapping[str, Profile]) -> set[str]:
    """Returns the numbers, without zeros, that may be mapped or shared. The rest are plain."""
    found: set[str] = set()
    names: dict[str, str] = {}
    for person in saved.values():
        bare = without_zeros(person.number)
        found.update(without_zeros(each.staff) for each in person.numbers)
        if person.numbers or bare in names:
            found.add(bare)
        names[bare] = person.name
    spellings: dict[str, str] = {}
    for profile in machines.values():
        found.update(map(without_zeros, profile.name_history))
        for staff, name in profile.names.items():
            known = names.setdefault(bare := without_zeros(staff), name)
            if spellings.setdefault(bare, staff) != staff:
                found.add(bare)
            if known != name and bare not in found and is_name(name):
                # Two names that are both like a third need not be like each other.
                if not is_name(known) or len(name) > len(known):
                    names[bare] = name
                if not are_alike(known, name):
                    found.add(bare)
    return found


class PayrollNumbers:
    """Says under which number each punch goes to one destination, and which punches must wait."""

    def __init__(
        self,
        saved: Mapping[str, Person],
        machines: Mapping[str, Profile],
        destination: AnyDestination | None,
    ) -> None:
        self._machines, self._destination = machines, destination
        # A platform has its own staff list, and checks each id against the machine's number.
        is_ours = not isinstance(destination, Platform)
        self.watched = numbers_to_watch(saved, machines) if is_ours else set()
        self._staff = (
            StaffList(saved, machines, self.watched) if self.watched else StaffList({}, {})
        )
        self._found = [each for bare in sorted(self.watched) for each in self._shared(bare)]
        self._waiting = {each.later.id for each in self._found if each.waits}

    def shared(self, states: Mapping[str, State]) -> list[SharedNumber]:
        """Returns the numbers that a person has to settle, given the machines' queues."""
        queued = set()
        if any(each.is_past and each.waits for each in self._found):
            for serial, state in states.items():
                for _, punch in numbered(state.ledger.queued):
                    if person := self.person_at(serial, punch.staff, punch.time):
                        queued.add(person.id)
        return [each for each in self._found if not each.is_past or each.later.id in queued]

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def number_at(self, serial: str, staff: str, time: str) -> str:
        """Returns the person's number if the staff list maps the machine's to it, or else ""."""
        is_watched = without_zeros(staff) in self.watched
        if not is_watched:
            return ""
        return self._staff.number_at(serial, staff, time) or self._one_spelling(serial, staff, time)

    def _one_spelling(self, serial: str, staff: str, time: str) -> str:
        """Returns 202 for 0202 if those are one person, whom the destination would take for two."""
        site, person = self._destination, self._staff.person_at(serial, staff, time)
        if person.number == staff or not (site and site.knows_people_by_number):
            return ""
        enrolments = self._staff.enrolments_of(person)
        if isinstance(site, SupportsMachineRules) and any(
            site.machine(e.serial, self._machines[e.serial].name).person(e.staff) != e.staff
            for e in enrolments
        ):
            return ""
        spellings = {(e.serial == serial, e.staff) for e in enrolments if is_name(e.name)}
        return person.number if {(True, staff), (False, person.number)} <= spellings else ""

    def person_at(self, serial: str, staff: str, time: str) -> Person | None:
        """Returns who made a punch if its number is watched. Any other has only one person."""
        is_watched = without_zeros(staff) in self.watched
        return self._staff.person_at(serial, staff, time) if is_watched else None

    def holders(self) -> Iterator[tuple[str, Person]]:
        """Yields each watched number with each person who has had it."""
        return ((bare, each.person) for bare in self.watched for each in self._staff.holders(bare))

    def applied(self, serial: str, punches: list[PublicPunch]) -> list[PublicPunch]:
        """Returns a machine's punches under the numbers that the staff list gives them now."""
        if not self.watched:
            return punches
        return [as_mapped(p, self.number_at(serial, p.staff, p.time)) for p in punches]

    def must_wait(self, serial: str, staff: str, time: str) -> bool:
        person = self.person_at(serial, staff, time) if self.has_waiting else None
        return person is not None and person.id in self._waiting

    def _shared(self, bare: str) -> Iterator[SharedNumber]:
        people = self._staff.with_number(bare)
        if len(people) < 2:
            return
        ever = {person.id: self._staff.enrolments_of(person) for person in people}
        current = {key: [each for each in its if each.is_current] for key, its in ever.items()}
        # The order must not change when someone is saved, or another's punches would be let go.
        people.sort(
            key=lambda p: min(((e.since, e.serial) for e in ever[p.id]), default=("9999", ""))
        )
        by_number = bool(self._destination and self._destination.knows_people_by_number)
        reported = set()
        for first, later in combinations(people, 2):
            ours, theirs = current[first.id], current[later.id]
            # Someone who is only on a machine that is out of use has no new punches.
            if later.id in reported or not (ours or first.id in self._staff.saved):
                continue
            is_past = not theirs and bool(ever[later.id])
            theirs = ever[later.id] if is_past else theirs
            if self._are_confused(first, later, ours, theirs):
                reported.add(later.id)
                places = self._place(ours), self._place(theirs)
                yield SharedNumber(
                    first, later, *places, by_number and bool(ours and theirs), is_past
                )

    def _are_confused(
        self, one: Person, other: Person, its: list[Enrolment], others: list[Enrolment]
    ) -> bool:
        """Whether the destination would take two people for one."""
        # A name that a machine had for a single day leaves before it joins.
        if not overlap(
            one.joined, one.left, other.joined, other.left and max(other.left, other.joined)
        ):
            return False
        # A person, or one machine, has told 42 and 0042 apart.
        are_saved = one.id in self._staff.saved and other.id in self._staff.saved
        are_on_one = {each.serial for each in its} & {each.serial for each in others}
        if one.number != other.number and (are_saved or are_on_one):
            return False
        return not (its and others) or bool(self._ids(one, its) & self._ids(other, others))

    def _ids(self, person: Person, enrolments: list[Enrolment]) -> set[str]:
        """Returns the ids, without zeros, under which the destination gets a person's punches."""
        site, found = self._destination, set()
        for each in enrolments:
            number = person.number
            if isinstance(site, SupportsMachineRules):
                rule = site.machine(each.serial, self._machines[each.serial].name)
                is_mapped = person.numbers and each.staff not in rule.staff_map
                number = person.number if is_mapped else rule.person(each.staff)
            found.add(without_zeros(number))
        return found

    def _place(self, enrolments: list[Enrolment]) -> str:
        if not enrolments:
            return "the staff list"
        return self._machines[enrolments[0].serial].name or enrolments[0].serial


UNMAPPED = PayrollNumbers({}, {}, None)


def headline(shared: list[SharedNumber]) -> str:
    """Says how many numbers are shared, and names nobody."""
    numbers = len({without_zeros(each.first.number) for each in shared})
    text = f"{count(numbers, 'staff number')} {'is' if numbers == 1 else 'are'} used by two people"
    return text + (", so some punches wait" if any(each.waits for each in shared) else "")


def findings(office: Office) -> list[Finding]:
    """Returns the problem of shared numbers, for `status`."""
    is_paired = isinstance(office.destination_settings, Platform)
    if is_paired and any(each.numbers for each in office.pc.people.saved.values()):
        summary = "This PC's staff list maps numbers, and the platform gets the machines' own"
        fix = "Give the platform's staff list the same numbers."
        return [Finding("staff_list_unused", summary, fix, needs_person=False)]
    profiles = {serial: state.profile for serial, state in office.machines.items()}
    shared = PayrollNumbers(office.pc.people.saved, profiles, office.destination_settings).shared(
        office.machines
    )
    if not shared:
        return []
    texts = [each.text for each in shared[:SHOWN_MAX]]
    texts += [f"And {len(shared) - SHOWN_MAX:,} more."] if shared[SHOWN_MAX:] else []
    one, other = shared[0].first.id, shared[0].later.id
    advice = advise(" ".join(texts), "see_people", one=one, other=other)
    return [Finding("shared_number", headline(shared), advice)]
