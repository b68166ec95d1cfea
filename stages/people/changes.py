"""Decides what a person's change to the staff list records, or why it is refused."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date

from msgspec import Struct
from msgspec.structs import asdict, replace

from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.names import are_alike
from punchlog.events.people import (
    NOT_ROSTERED,
    DaysMarked,
    MachineNumber,
    Mark,
    PeopleMerged,
    PeopleSaved,
    Person,
    RosterSet,
)
from punchlog.events.problems import at_field
from punchlog.events.punch import is_staff_number, without_zeros
from punchlog.stages.people.staff_list import StaffList, as_saved, overlap, person_id
from punchlog.stages.projectors.people import People, Roster

TEXT_LENGTH_MAX = 200
MARKED_DAYS_MAX = 366
# This keeps a line of the log readable.
_ROWS_IN_A_LINE = 500


class PersonChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """New values for a person's fields. None leaves a field as it is, and "" clears it."""

    number: str | None = None
    name: str | None = None
    department: str | None = None
    joined: str | None = None
    left: str | None = None
    # A leaving date for somebody who has no earlier one.
    left_by: str | None = None
    numbers: tuple[MachineNumber, ...] | None = None
    is_not_staff: bool | None = None


def checked_text(text: str, field: str, what: str) -> str:
    """Returns typed text on one line. `what` names it in the error. Raises `UsageError`."""
    if len(text := " ".join(text.split())) > TEXT_LENGTH_MAX:
        raise UsageError(at_field(field, f"{what} may have at most {TEXT_LENGTH_MAX} letters."))
    return text


def checked_day(text: str, field: str) -> str:
    """Returns a day as YYYY-MM-DD, or "" for none. Raises `UsageError`."""
    try:
        day = text and date.fromisoformat(text).isoformat()
    except ValueError:
        day = "?"
    if day and not "1900" < day < "2200":
        raise UsageError(at_field(field, f"{text!r} is not a date. Write it like 2026-03-02."))
    return day


def checked_days(first_day: str, last_day: str) -> tuple[str, str]:
    """Returns a range of up to a year. An empty last day means the first. Raises `UsageError`."""
    first, last = (
        checked_day(first_day, "first_day"),
        checked_day(last_day or first_day, "last_day"),
    )
    if not first:
        raise UsageError(at_field("first_day", "Say which day."))
    if not 0 <= (date.fromisoformat(last) - date.fromisoformat(first)).days < MARKED_DAYS_MAX:
        raise UsageError(
            at_field("last_day", "The last day must be within a year after the first.")
        )
    return first, last


def changed(person: Person | None, change: PersonChange, staff: StaffList) -> Person:
    """Returns a person after a change, in the form to save. None is a new one."""
    values = {key: value for key, value in asdict(change).items() if value is not None}
    if left_by := values.pop("left_by", ""):
        values["left"] = min((person and as_saved(person, staff).left) or left_by, left_by)
    if person is None:
        new_id = person_id(change.number or "", change.name or "", staff.everyone)
        return _checked(replace(Person(new_id, ""), **values))
    before = as_saved(person, staff)
    after = replace(before, **values)
    if after.number.strip() != before.number:
        # Their punches still come under the old number, and must stay theirs.
        is_only_here = person.id in staff.saved and not staff.enrolments_of(person)
        if not (after.numbers or is_only_here):
            spelt = (each.staff for each in staff.enrolments_of(person))
            after = replace(after, numbers=(MachineNumber(next(spelt, before.number)),))
    return _checked(after)


def _checked(person: Person) -> Person:
    number = person.number.strip()
    if not is_staff_number(number):
        raise UsageError(at_field("number", "Give a staff number, of at most 64 characters."))
    joined, left = checked_day(person.joined, "joined"), checked_day(person.left, "left")
    if left and left < joined:
        raise UsageError(
            at_field("left", f"The leaving date is before the joining date, {joined}.")
        )
    return replace(
        person,
        number=number,
        name=checked_text(person.name, "name", "A name"),
        department=checked_text(person.department, "department", "A department"),
        joined=joined,
        left=left,
        numbers=tuple(dict.fromkeys(map(_checked_number, person.numbers))),
    )


def _checked_number(each: MachineNumber) -> MachineNumber:
    first, last = checked_day(each.first_day, "numbers"), checked_day(each.last_day, "numbers")
    if not is_staff_number(each.staff.strip()):
        raise UsageError(at_field("numbers", "Give the number on the machine."))
    if last and last < first:
        raise UsageError(at_field("numbers", f"The days of {each.staff} end before they begin."))
    return MachineNumber(each.staff.strip(), each.serial, first, last)


def save_person(
    person: Person | None, change: PersonChange, by: str, staff: StaffList
) -> list[Event]:
    """Returns the event that changes a person, or adds one. Raises `UsageError`."""
    if person is None and change.number:
        # Adding someone who is on the list or a machine already only completes their entry.
        alike = (
            p for p in staff.with_number(change.number) if are_alike(p.name, change.name or "")
        )
        person = next((each for each in alike if not each.left), None)
        if person and without_zeros(person.number) == without_zeros(change.number):
            change = replace(change, number=None, name=change.name or None)
    after = changed(person, change, staff)
    if person is None or after.number != person.number:
        _check_number_is_free(after, staff)
    check_numbers_on_machines(after, staff.saved)
    return [] if staff.saved.get(after.id) == after else [PeopleSaved([after], by)]


def _check_number_is_free(person: Person, staff: StaffList) -> None:
    for other in staff.with_number(person.number):
        is_same = other.id != person.id and other.number == person.number
        if is_same and overlap(person.joined, person.left, other.joined, other.left):
            text = (
                f"{other.title} has that number. If this is the same person, merge the two. If the "
                "number has passed on, give that one a leaving date, and this one a joining date."
            )
            if other.left and are_alike(other.name, person.name):
                text = (
                    f"{other.title} left on {other.left}. If they are back, clear that date first. "
                    "If this is somebody else, give a joining date."
                )
            raise UsageError(at_field("number", text))


def check_numbers_on_machines(person: Person, others: Mapping[str, Person]) -> None:
    """Refuses to give two people one number on the same machine and days."""
    for ours in (each for each in person.numbers if each.serial):
        for other in others.values():
            for theirs in other.numbers if other.id != person.id else ():
                is_same = without_zeros(theirs.staff) == without_zeros(ours.staff)
                days = ours.first_day, ours.last_day, theirs.first_day, theirs.last_day
                if is_same and theirs.serial == ours.serial and overlap(*days):
                    text = (
                        f"{other.title} has {theirs.staff} on that machine. Give each their days."
                    )
                    raise UsageError(at_field("numbers", text))


def merge_people(person: Person, into: Person, by: str, staff: StaffList) -> list[Event]:
    """Returns the events that make two entries one person, under the number of `into`."""
    if person.id == into.id:
        raise UsageError(at_field("into", "Choose two different people."))
    gone, kept = as_saved(person, staff), as_saved(into, staff)
    numbers = [*kept.numbers, *gone.numbers]
    spellings = {each.staff for each in staff.enrolments_of(person)} - {kept.number}
    if not gone.numbers and (spellings or without_zeros(gone.number) != without_zeros(kept.number)):
        numbers.append(MachineNumber(min(spellings, default=gone.number)))
    # The dates of an unsaved entry only say when a machine had its name.
    dated = [each for each in (kept, gone) if each.id in staff.saved] or [kept, gone]
    merged = replace(
        kept,
        name=kept.name or gone.name,
        department=kept.department or gone.department,
        joined=min(each.joined for each in dated),
        left=max(each.left for each in dated) if all(each.left for each in dated) else "",
        numbers=tuple(dict.fromkeys(numbers)),
        other_names=tuple(
            dict.fromkeys(filter(None, (*kept.other_names, *gone.other_names, gone.name)))
        ),
    )
    return [PeopleSaved([merged], by), PeopleMerged(person.id, into.id, by)]


def saving(people: list[Person], by: str) -> list[Event]:
    """Returns the events that save any number of people."""
    starts = range(0, len(people), _ROWS_IN_A_LINE)
    return [PeopleSaved(people[at : at + _ROWS_IN_A_LINE], by) for at in starts]


def _saving_unsaved(people: list[Person], by: str, staff: StaffList) -> list[Event]:
    """Saves people who are known only from machines, so that their ids last."""
    return saving([as_saved(each, staff) for each in people if each.id not in staff.saved], by)


def mark_days(
    person: Person, days: tuple[str, str], mark: Mark | None, reason: str, by: str, staff: StaffList
) -> list[Event]:
    first, last = checked_days(*days)
    marked = DaysMarked(
        person.id, (first, last), mark, checked_text(reason, "reason", "A reason"), by
    )
    return [*_saving_unsaved([person], by, staff), marked]


def set_roster(
    shifts: Sequence[tuple[Person, Mapping[str, str]]], by: str, staff: StaffList, known: People
) -> list[Event]:
    """Returns the events that give people a shift, `DAY_OFF` or "" for neither, by date.

    Their other days stay as they are.
    """
    months: defaultdict[str, dict[str, dict[int, str]]] = defaultdict(dict)
    for person, by_date in shifts:
        for day, shift in by_date.items():
            rows = months[day[:7]]
            if person.id not in rows:
                rows[person.id] = known.rosters.get(day[:7], Roster()).of(person.id)
            rows[person.id][int(day[8:])] = shift
    events = _saving_unsaved(list({person.id: person for person, _ in shifts}.values()), by, staff)
    for month, rows in sorted(months.items()):
        codes = Roster()
        code_of = {
            shift: codes.code_of(shift)
            for days in rows.values()
            for shift in set(days.values())
            if shift
        }
        coded = [
            (key, "".join(code_of.get(days.get(day, ""), NOT_ROSTERED) for day in range(1, 32)))
            for key, days in rows.items()
        ]
        for at in range(0, len(coded), _ROWS_IN_A_LINE):
            events.append(
                RosterSet(month, codes.shifts, dict(coded[at : at + _ROWS_IN_A_LINE]), by)
            )
    return events
