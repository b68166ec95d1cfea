"""Decides what a roster's rows change: whose they are, their shifts, and their days of leave."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from punchlog.events.facts import Event
from punchlog.events.names import are_alike, is_name, plain
from punchlog.events.people import DAY_OFF, DaysMarked, Mark, Person
from punchlog.events.punch import without_zeros
from punchlog.events.staff_sheets import (
    MISTAKES_SHOWN,
    RosterCell,
    RosterRow,
    cell_name,
    check_no_mistakes,
    row_name,
)
from punchlog.stages.people import changes
from punchlog.stages.people.finding import find_people
from punchlog.stages.people.staff_list import StaffList, day_before, overlap
from punchlog.stages.projectors.people import People, Roster

# The reason of the marks that a roster makes, by which a later roster knows that it may undo them.
MARK_REASON = "In the roster"


class RosterImport(Struct):
    """What a roster says, and the events that record what of it is new."""

    events: list[Event] = []
    people: int = 0
    first_day: str = ""
    last_day: str = ""
    # Each different cell, with the number of days that have it.
    cells: dict[RosterCell, int] = {}
    changed_days: int = 0
    # The days that it calls holidays and the rules do not. They become days off.
    other_holidays: set[str] = set()
    # The places of rows with neither a person nor a shift, such as a legend.
    other_rows: list[str] = []


class _Finder:
    """Finds the person of a row. `by_punches` has those whom no list names, by number."""

    def __init__(self, staff: StaffList, by_punches: Mapping[str, Person]) -> None:
        self._staff, self._by_punches = staff, by_punches
        self._found: dict[tuple[str, str], list[Person]] = {}

    @cached_property
    def _by_name(self) -> dict[str, list[Person]]:
        found = defaultdict(list)
        for person in self._staff.everyone.values():
            found[plain(person.name)].append(person)
        return found

    def person(self, row: RosterRow) -> Person | str:
        """Returns the person, or else why there is none, as the end of a sentence."""
        typed = " ".join(filter(None, (row.number, row.name)))[:80]
        if (key := (row.number, row.name)) not in self._found:
            self._found[key] = self._with_number(row) if row.number else self._with_name(row.name)
        found, first, last = self._found[key], row.days[0][0], row.days[-1][0]
        found = [each for each in found if overlap(each.joined, each.left, first, last)] or found
        if len(found) == 1:
            return found[0]
        if found:
            return f"has {typed}, who may be {' or '.join(each.title for each in found[:3])}"
        if others := self._staff.with_number(row.number):
            return f"has {typed}, but on the staff list that number is {others[0].name}'s"
        return f"has {typed}, who is not on the staff list" if typed else "names nobody"

    def _with_number(self, row: RosterRow) -> list[Person]:
        bare = without_zeros(row.number)
        people = [holder.person for holder in self._staff.holders(bare)]
        if not people and row.number in self._by_punches:
            return [self._by_punches[row.number]]
        alike = [
            person
            for person in people
            if any(are_alike(row.name, name) for name in (person.name, *person.other_names))
        ]
        return [each for each in alike if without_zeros(each.number) == bare] or alike

    def _with_name(self, name: str) -> list[Person]:
        if not is_name(name):
            return []
        return self._by_name.get(plain(" ".join(name.split()))) or [
            each for each in find_people(self._staff, name) if are_alike(name, each.name)
        ]


def plan_roster(
    name: str,
    rows: Sequence[RosterRow],
    by: str,
    staff: StaffList,
    known: People,
    holidays: Collection[str],
    by_punches: Mapping[str, Person],
) -> RosterImport:
    """Returns what the rows of the file `name` change. Raises `UsageError`."""
    plan = RosterImport()
    people = _days_by_person(name, rows, _Finder(staff, by_punches), plan)
    shifts: list[tuple[Person, Mapping[str, str]]] = []
    marks: list[Event] = []
    for person, cells in people:
        before = {
            f"{month}-{day:02}": shift
            for month in {day[:7] for day in cells}
            for day, shift in known.rosters.get(month, Roster()).of(person.id).items()
        }
        new_shifts = {}
        for day, cell in cells.items():
            shift = cell.shift
            if cell.is_holiday and day not in holidays:
                plan.other_holidays.add(day)
                shift = DAY_OFF
            elif cell.mark and before.get(day) == DAY_OFF:
                # Leave on a day off would not count as leave.
                new_shifts[day] = ""
            if shift and shift != before.get(day):
                new_shifts[day] = shift
        new_marks = _new_marks(cells, known.marks.get(person.id, []))
        for first, last, mark in _runs(new_marks):
            # `set_roster` saves a person who is not saved yet, so only the mark is needed.
            marks += changes.mark_days(person, (first, last), mark, MARK_REASON, by, staff)[-1:]
        if new_shifts or new_marks:
            shifts.append((person, new_shifts))
            plan.changed_days += len(new_shifts.keys() | new_marks.keys())
    plan.events = changes.set_roster(shifts, by, staff, known) + marks
    plan.people = len(people)
    plan.first_day = min((min(cells) for _, cells in people), default="")
    plan.last_day = max((max(cells) for _, cells in people), default="")
    plan.cells = dict(Counter(cell for _, cells in people for cell in cells.values()))
    return plan


def _days_by_person(
    name: str, rows: Sequence[RosterRow], finder: _Finder, plan: RosterImport
) -> list[tuple[Person, dict[str, RosterCell]]]:
    people: dict[str, tuple[Person, dict[str, RosterCell]]] = {}
    mistakes: list[str] = []
    reported: set[str] = set()
    for row in rows:
        if len(mistakes) > MISTAKES_SHOWN:
            break
        if isinstance(person := finder.person(row), str):
            place = row_name(row.sheet, row.line)
            is_person = any(map(str.isdigit, row.number))
            if not is_person and all(cell.mistake for _, _, cell in row.days):
                plan.other_rows.append(place)
            else:
                mistakes.append(f"{place} {person}.")
            continue
        _, cells = people.setdefault(person.id, (person, {}))
        for day, column, cell in row.days:
            earlier, why = cells.setdefault(day, cell), ""
            if cell.mistake and cell.text not in reported:
                reported.add(cell.text)
                why = f"which {cell.mistake}"
            elif earlier is not cell and (earlier.shift, earlier.mark) != (cell.shift, cell.mark):
                why = f"but an earlier cell gives {person.title} {earlier.text[:40]!r} on {day}"
            if why:
                where = cell_name(row.sheet, row.line, column)
                mistakes.append(f"{where} has {cell.text[:40]!r}, {why}.")
    if not (people or mistakes):
        mistakes.append("No row has both a person on the staff list and a shift.")
    check_no_mistakes(name, mistakes)
    return list(people.values())


def _new_marks(cells: Mapping[str, RosterCell], marked: list[DaysMarked]) -> dict[str, Mark | None]:
    """Returns the days whose marks change. A mark that a person made by hand stays."""
    found = {}
    for day, cell in cells.items():
        if marked or cell.mark:
            last = next((m for m in reversed(marked) if m.days[0] <= day <= m.days[1]), None)
            is_by_hand = last and last.mark and last.reason != MARK_REASON
            if cell.mark != (last.mark if last else None) and not is_by_hand:
                found[day] = cell.mark
    return found


def _runs(marks: Mapping[str, Mark | None]) -> Iterator[tuple[str, str, Mark | None]]:
    """Yields the first and the last day of each run of one mark within a year."""
    first = last = ""
    for day in sorted(marks):
        if last and (day_before(day), marks[day], day[:4]) != (last, marks[last], last[:4]):
            yield first, last, marks[last]
            first = ""
        first, last = first or day, day
    if last:
        yield first, last, marks[last]
