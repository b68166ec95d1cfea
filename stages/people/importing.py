"""Decides what the rows of HR's spreadsheet change in the staff list.

A row is about the first of these whose days do not rule it out, and whom no other row has taken:

1. a saved person with the row's number and a like name;
2. a person with a like name, whom machines know by the row's number on the machines;
3. anyone else with the row's number and a like name;
4. a saved person with the row's number and joining date, whose name has changed;
5. a new person.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.names import are_alike, is_name
from punchlog.events.people import MachineNumber, Person
from punchlog.events.punch import without_zeros
from punchlog.events.staff_sheets import StaffRow, check_no_mistakes
from punchlog.stages.people import changes
from punchlog.stages.people.staff_list import StaffList, overlap, person_id
from punchlog.stages.projectors.profile import Profile


class OtherName(Struct, frozen=True):
    """A plainly different name under one of an imported person's numbers."""

    person: Person
    name: str
    number: str
    # The name of the machine that has it. Empty means the list.
    machine: str
    # Whether the two count as one person.
    is_same: bool


class PeopleImport(Struct):
    """What a file changes. Each person is as they will be saved."""

    added: list[Person] = []
    changed: list[Person] = []
    unchanged: int = 0
    # Those whose punches will be delivered under another number than before.
    renumbered: list[Person] = []
    other_names: list[OtherName] = []
    # Rows of people who have left on no known day. They are not added, as they would be absent.
    undated_leavers: list[StaffRow] = []


def plan_import(
    name: str, rows: Sequence[StaffRow], staff: StaffList, machines: Mapping[str, Profile]
) -> PeopleImport:
    """Returns what the rows of the file `name` change. Raises `UsageError`."""
    mistakes: list[str] = []
    rows = _without_repeats(rows, mistakes)
    _check_machine_numbers(rows, mistakes)
    check_no_mistakes(name, mistakes)
    plan, matches, taken = PeopleImport(), _match(rows, staff), set(staff.everyone)
    claimed = {without_zeros(row.machine_number) for row in rows if row.machine_number}
    for at, row in enumerate(rows):
        before = matches.get(at)
        if _is_undated_leaver(row) and not (before and before.left):
            plan.undated_leavers.append(row)
            if before is None:
                continue
        try:
            after = changes.changed(before, _change(row, before, claimed, staff), staff)
        except UsageError as error:
            mistakes.append(f"{row.place}: {error}")
            continue
        if before is None:
            after = replace(after, id=person_id(after.number, after.name, taken))
            taken.add(after.id)
        elif replace(after, other_names=before.other_names) == staff.saved.get(after.id):
            plan.unchanged += 1
            continue
        elif not are_alike(before.name, after.name):
            plan.other_names.append(OtherName(after, before.name, before.number, "", True))
        (plan.changed if before else plan.added).append(after)
        if after.numbers and not (before and _deliver_alike(before, after)):
            plan.renumbered.append(after)
    check_no_mistakes(name, mistakes)
    people = plan.added + plan.changed
    future = StaffList({**staff.saved, **{each.id: each for each in people}}, machines)
    plan.other_names += (each for p in people for each in _other_names(p, future, machines))
    return plan


def _deliver_alike(before: Person, after: Person) -> bool:
    return before.number == after.number and set(after.numbers) <= set(before.numbers)


def _is_undated_leaver(row: StaffRow) -> bool:
    return row.has_left and not row.left


def _own_machine_number(row: StaffRow) -> str:
    """Returns a row's number on the machines, unless that is its number in payroll."""
    is_same = without_zeros(row.machine_number) == without_zeros(row.number)
    return "" if is_same else row.machine_number


def _are_at_once(one: StaffRow, other: StaffRow) -> bool:
    if _is_undated_leaver(one) or _is_undated_leaver(other):
        return False
    if not are_alike(one.name, other.name) and any(
        first.left and not (second.joined or second.left)
        for first, second in ((one, other), (other, one))
    ):
        # Nothing says when the second came, so it need not have been before the first left.
        return False
    return overlap(one.joined, one.left, other.joined, other.left)


def _without_repeats(rows: Sequence[StaffRow], mistakes: list[str]) -> list[StaffRow]:
    """Joins the rows that are about one person, who may be on two sheets."""
    by_number: defaultdict[str, list[StaffRow]] = defaultdict(list)
    for row in rows:
        earlier = by_number[without_zeros(row.number)]
        for at, other in enumerate(earlier):
            is_alike = are_alike(row.name, other.name)
            if is_alike and overlap(row.joined, row.left, other.joined, other.left):
                earlier[at] = _joined(other, row, mistakes)
                break
            # A machine can have both 42 and 0042, as two people.
            if row.number == other.number and _are_at_once(row, other):
                mistakes.append(_clash(other, row, f"the number {row.number}"))
                break
        else:
            earlier.append(row)
    return [row for group in by_number.values() for row in group]


def _joined(first: StaffRow, second: StaffRow, mistakes: list[str]) -> StaffRow:
    values = {}
    fields = {
        "machine_number": "numbers on the machines",
        "department": "departments",
        "joined": "joining dates",
        "left": "leaving dates",
    }
    for field, words in fields.items():
        ours, theirs = getattr(first, field), getattr(second, field)
        values[field] = ours or theirs
        if ours and theirs and ours.casefold() != theirs.casefold():
            mistakes.append(
                f"{first.place} and {second.place} give {first.number} different {words}: "
                f"{ours} and {theirs}."
            )
    name = max(first.name, second.name, key=len)
    return replace(first, name=name, has_left=first.has_left or second.has_left, **values)


def _clash(first: StaffRow, second: StaffRow, what: str) -> str:
    return (
        f"{first.place} and {second.place} give {what} to two people at once. If it has passed on, "
        "give the one a leaving date, and the other a later joining date."
    )


def _check_machine_numbers(rows: Sequence[StaffRow], mistakes: list[str]) -> None:
    by_number: defaultdict[str, list[StaffRow]] = defaultdict(list)
    for row in rows:
        if row.machine_number and not _is_undated_leaver(row):
            by_number[without_zeros(row.machine_number)].append(row)
    for number, group in by_number.items():
        for first, second in pairwise(sorted(group, key=lambda row: (row.joined, not row.left))):
            if _are_at_once(first, second):
                mistakes.append(_clash(first, second, f"{number} on the machines"))


def _match(rows: Sequence[StaffRow], staff: StaffList) -> dict[int, Person]:
    """Returns the person that each row is about, by the rules at the top of this module."""
    # Of a leaver and a joiner, a name that is on a machine is likelier to be the joiner's.
    order = sorted(
        range(len(rows)), key=lambda at: (not rows[at].left, rows[at].joined), reverse=True
    )
    fitting = [
        (rank, turn, at, person)
        for turn, at in enumerate(order)
        for rank, person in _candidates(rows[at], staff)
    ]
    matches: dict[int, Person] = {}
    taken: set[str] = set()
    for _, _, at, person in sorted(fitting, key=lambda each: each[:2]):
        if at not in matches and person.id not in taken:
            matches[at] = person
            taken.add(person.id)
    return matches


def _candidates(row: StaffRow, staff: StaffList) -> Iterator[tuple[tuple[int, ...], Person]]:
    """Yields whom a row may be about, each with a rank that is lower for a better fit."""
    bare, on_machines = without_zeros(row.number), without_zeros(row.machine_number or row.number)
    for number in dict.fromkeys((bare, on_machines)):
        for person in (holder.person for holder in staff.holders(number)):
            is_saved, has_number = person.id in staff.saved, without_zeros(person.number) == bare
            if is_saved and not overlap(person.joined, person.left, row.joined, row.left):
                continue
            names = [each for each in (person.name, *person.other_names) if is_name(each)]
            is_named = bool(names) and is_name(row.name)
            given = [without_zeros(each.staff) for each in person.numbers]
            is_on_machines = on_machines in (given or [without_zeros(person.number)])
            if is_named and not any(are_alike(row.name, each) for each in names):
                rule = 4 if is_saved and has_number and "" != row.joined == person.joined else 0
            elif is_saved and has_number and (is_named or is_on_machines or not row.machine_number):
                rule = 1
            elif is_on_machines and (is_named or has_number or not given):
                rule = 2
            else:
                rule = 3 if has_number and (is_saved or is_named) else 0
            if rule:
                dates = (person.joined != row.joined) + (person.left != row.left) if is_saved else 0
                yield (rule, person.name != row.name, person.number != row.number, dates), person


def _change(
    row: StaffRow, before: Person | None, claimed: set[str], staff: StaffList
) -> changes.PersonChange:
    """Returns the change that a row asks for. `claimed` has the file's numbers on the machines."""
    number, on_machines = row.number, _own_machine_number(row)
    numbers = before.numbers if before else ()
    joined, left = row.joined or None, row.left or None
    if before:
        # A spreadsheet drops zeros, and a file may have only the numbers on the machines.
        if without_zeros(before.number) == without_zeros(number) or not on_machines:
            number = before.number
        if before.id not in staff.saved:
            # Such dates only say when a machine had the name, and give way to HR's.
            joined = "" if row.left and before.joined > row.left and not joined else joined
            left = "" if before.left and before.left < row.joined and not left else left
        if row.machine_number:
            numbers = tuple(n for n in numbers if not _is_corrected(n, row, before, claimed, staff))
    if on_machines and all(without_zeros(n.staff) != without_zeros(on_machines) for n in numbers):
        numbers += (MachineNumber(on_machines),)
    return changes.PersonChange(
        number=number,
        name=row.name or None,
        department=row.department or None,
        joined=joined,
        left=left,
        numbers=numbers,
    )


def _is_corrected(
    given: MachineNumber, row: StaffRow, person: Person, claimed: set[str], staff: StaffList
) -> bool:
    """Whether the file gives another person a number that no machine shows to be this one's."""
    bare = without_zeros(given.staff)
    if given != MachineNumber(given.staff) or bare == without_zeros(row.machine_number):
        return False
    return bare in claimed and not any(
        without_zeros(each.staff) == bare and are_alike(each.name, person.name)
        for each in staff.enrolments_of(person)
    )


def _other_names(
    person: Person, future: StaffList, machines: Mapping[str, Profile]
) -> Iterator[OtherName]:
    """Yields the unlike names that a person's numbers have during their employment."""
    numbers = [each.staff for each in person.numbers] or [person.number]
    seen = set()
    for number in dict.fromkeys((*numbers, person.number)):
        for holder in future.holders(without_zeros(number)):
            other, is_same = holder.person, holder.person.id == person.id
            is_rival = number in numbers or (other.id in future.saved and other.number == number)
            if not (is_rival and overlap(person.joined, person.left, other.joined, other.left)):
                continue
            names = [(each.name, machines[each.serial].name) for each in holder.enrolments]
            if not is_same and other.id in future.saved:
                # One's number in payroll may be another's on the machines, which is no clash.
                is_shared = other.number == person.number or (
                    not other.numbers or any(each.staff in numbers for each in other.numbers)
                )
                names = [(other.name, "")] if is_shared else []
            for name, machine in names:
                is_known = is_same and name in person.other_names
                if not (is_known or name in seen or are_alike(name, person.name)):
                    seen.add(name)
                    yield OtherName(person, name, number, machine, is_same)
