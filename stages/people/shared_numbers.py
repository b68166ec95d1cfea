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
    for profile in machines.values():
        found.update(map(without_zeros, profile.name_history))
        for staff, name in profile.names.items():
            known = names.setdefault(bare := without_zeros(staff), name)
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
        self.shared = [each for bare in sorted(self.watched) for each in self._shared(bare)]
        self._waiting = {each.later.id for each in self.shared if each.waits}

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def number_at(self, serial: str, staff: str, day: str) -> str:
        """Returns the person's number if the staff list maps the machine's to it, or else ""."""
        is_watched = without_zeros(staff) in self.watched
        return self._staff.number_at(serial, staff, day) if is_watched else ""

    def person_at(self, serial: str, staff: str, day: str) -> Person | None:
        """Returns who made a punch if its number is watched. Any other has only one person."""
        is_watched = without_zeros(staff) in self.watched
        return self._staff.person_at(serial, staff, day) if is_watched else None

    def holders(self) -> Iterator[tuple[str, Person]]:
        """Yields each watched number with each person who has had it."""
        return ((bare, each.person) for bare in self.watched for each in self._staff.holders(bare))

    def applied(self, serial: str, punches: list[PublicPunch]) -> list[PublicPunch]:
        """Returns a machine's punches under the numbers that the staff list gives them now."""
        if not self.watched:
            return punches
        return [as_mapped(p, self.number_at(serial, p.staff, p.time[:10])) for p in punches]

    def must_wait(self, serial: str, staff: str, day: str) -> bool:
        person = self.person_at(serial, staff, day) if self.has_waiting else None
        return person is not None and person.id in self._waiting

    def _shared(self, bare: str) -> Iterator[SharedNumber]:
        people = self._staff.with_number(bare)
        if len(people) < 2:
            return
        current = {
            person.id: [each for each in self._staff.enrolments_of(person) if each.is_current]
            for person in people
        }
        # Someone who is only on a machine that is out of use has no new punches.
        people = [each for each in people if current[each.id] or each.id in self._staff.saved]
        people.sort(key=lambda each: min((e.since for e in current[each.id]), default="9999"))
        by_number = bool(self._destination and self._destination.knows_people_by_number)
        reported = set()
        for first, later in combinations(people, 2):
            ours, theirs = current[first.id], current[later.id]
            if later.id not in reported and self._are_confused(first, later, ours, theirs):
                reported.add(later.id)
                places = self._place(ours), self._place(theirs)
                yield SharedNumber(first, later, *places, by_number and bool(ours and theirs))

    def _are_confused(
        self, one: Person, other: Person, its: list[Enrolment], others: list[Enrolment]
    ) -> bool:
        """Whether the destination would take two people for one."""
        if not overlap(one.joined, one.left, other.joined, other.left):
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
    shared = PayrollNumbers(office.pc.people.saved, profiles, office.destination_settings).shared
    if not shared:
        return []
    texts = [each.text for each in shared[:SHOWN_MAX]]
    texts += [f"And {len(shared) - SHOWN_MAX:,} more."] if shared[SHOWN_MAX:] else []
    one, other = shared[0].first.id, shared[0].later.id
    advice = advise(" ".join(texts), "see_people", one=one, other=other)
    return [Finding("shared_number", headline(shared), advice)]
