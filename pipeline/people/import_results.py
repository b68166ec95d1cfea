"""Words what an import of people or of a roster does. The same lines are a page's preview."""

from collections.abc import Callable, Sequence

from punchlog.adapters.staff_sheets.roster import RosterSheet
from punchlog.adapters.staff_sheets.staff import StaffSheet
from punchlog.events.people import DAY_OFF, MARKS, Person
from punchlog.events.problems import Message, remedy
from punchlog.events.staff_sheets import RosterCell
from punchlog.events.words import count, some_of
from punchlog.pipeline.people.requests import ImportPeople, ImportRoster
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.people.importing import OtherName, PeopleImport
from punchlog.stages.people.rostering import RosterImport

_LISTED_MAX = 30
_NAMED_MAX = 8
_ROLE_WORDS = {
    "number": "staff number",
    "machine_number": "number on the machines",
    "joined": "joining date",
    "left": "leaving date",
}


def describe_people(
    result: Result, request: ImportPeople, sheet: StaffSheet, plan: PeopleImport
) -> Result:
    added, changed = len(plan.added), len(plan.changed)
    result.add_line(
        f"{request.name} has {_people(added + changed + plan.unchanged)}: {added:,} added, "
        f"{changed:,} changed, {plan.unchanged:,} unchanged."
    )
    _add_list(
        result.add_line,
        f"From now on, the punches of {_people(len(plan.renumbered))} are delivered under another "
        "number. Those that were delivered stay as they were sent.",
        [f"{p.name or p.number}: {', '.join(_numbers(p))} as {p.number}" for p in plan.renumbered],
    )
    sheets_by_columns: dict[str, list[str]] = {}
    for name, columns in sheet.columns.items():
        taken = (
            f"{_ROLE_WORDS.get(role, role.replace('_', ' '))} from {label}"
            for role, label in columns.items()
        )
        sheets_by_columns.setdefault(", ".join(taken), []).append(name)
    for text, names in sheets_by_columns.items():
        result.add_line(f"Taken{f' in {_some(names)}' if any(names) else ''}: {text}.")
    result.add_line("No other column is kept.")
    _add_list(
        result.add_warning,
        "These names differ plainly. Merge any two entries that are one person.",
        list(map(_other_name_text, plan.other_names)),
    )
    _add_list(
        result.add_warning,
        "These people have left, but have no leaving date. None of them is added, and one who is "
        "on the list counts as employed until given a date.",
        [f"{row.name} ({row.number}), in {row.place}".strip() for row in plan.undated_leavers],
    )
    _finish(result, sheet.other_sheets, sheet.other_rows, request.dry_run)
    result.data |= {
        "added": added,
        "changed": changed,
        "unchanged": plan.unchanged,
        "columns": sheet.columns,
        "renumbered": [
            {"id": each.id, "name": each.name, "from": _numbers(each), "to": each.number}
            for each in plan.renumbered
        ],
        "other_names": [
            {"id": each.person.id, "name": each.person.name, "number": each.number}
            | {"other_name": each.name, "machine": each.machine or None, "is_same": each.is_same}
            for each in plan.other_names
        ],
        "undated_leavers": [
            {"number": row.number, "name": row.name, "row": row.place}
            for row in plan.undated_leavers
        ],
    }
    return result


def describe_roster(
    result: Result, request: ImportRoster, sheet: RosterSheet, plan: RosterImport
) -> Result:
    days = sum(plan.cells.values())
    result.add_line(
        f"{request.name} has {count(days, 'day')} of {_people(plan.people)}, from {plan.first_day} "
        f"to {plan.last_day}: {plan.changed_days:,} changed, "
        f"{days - plan.changed_days:,} unchanged."
    )
    _add_list(
        result.add_line,
        "Its cells are read like this:",
        [f"{c.text}: {_meaning(c)}, on {count(n, 'day')}" for c, n in plan.cells.items()],
    )
    if plan.other_holidays:
        result.add_warning(
            f"The attendance rules have no holiday on {_some(sorted(plan.other_holidays))}. Those "
            "who have one in the roster get a day off."
        )
    _finish(result, sheet.other_sheets, plan.other_rows, request.dry_run)
    result.data |= {
        "people": plan.people,
        "from": plan.first_day,
        "to": plan.last_day,
        "changed": plan.changed_days,
        "unchanged": days - plan.changed_days,
        "cells": {cell.text: _meaning(cell) for cell in plan.cells},
        "other_holidays": sorted(plan.other_holidays),
    }
    return result


def _finish(result: Result, other_sheets: list[str], other_rows: list[str], dry_run: bool) -> None:
    if other_sheets:
        result.add_line(f"Sheets that are left out: {_some(other_sheets)}.")
    if other_rows:
        result.add_line(f"Left out, as no person was found there: {_some(other_rows)}.")
    if dry_run:
        result.add_line("Nothing has been saved yet.")
    result.data = {"dry_run": dry_run, "other_sheets": other_sheets, "other_rows": other_rows}


def _add_list(add: Callable[[Message], None], heading: str, items: Sequence[str]) -> None:
    if items:
        add(heading)
    for item in items[:_LISTED_MAX]:
        add(f"  {item}")
    if len(items) > _LISTED_MAX:
        add(remedy("list_all_rows", number=f"{len(items) - _LISTED_MAX:,}"))


def _some(items: Sequence[str]) -> str:
    return some_of(list(items[:_NAMED_MAX]), len(items))


def _people(number: int) -> str:
    return "1 person" if number == 1 else f"{number:,} people"


def _numbers(person: Person) -> list[str]:
    return list(dict.fromkeys(each.staff for each in person.numbers))


def _other_name_text(other: OtherName) -> str:
    where = other.machine or "the staff list"
    outcome = "They count as one person." if other.is_same else "They count as two people."
    return f"{other.person.title}: {where} has {other.number} as {other.name}. {outcome}"


def _meaning(cell: RosterCell) -> str:
    if cell.mark:
        return MARKS[cell.mark].lower()
    return "a holiday" if cell.is_holiday else "a day off" if cell.shift == DAY_OFF else cell.shift
