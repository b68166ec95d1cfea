"""The `people` commands, which keep the staff list."""

import re
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any, Literal

import click
from msgspec import to_builtins

from punchlog.events.people import MachineNumber, Mark, Person
from punchlog.events.staff_sheets import check_size
from punchlog.pipeline.cli.common import (
    EXISTING_FILE,
    day_options,
    json_option,
    option_group,
    parse_columns,
    parse_day,
)
from punchlog.pipeline.cli.planned import plan_options, run_planned
from punchlog.pipeline.cli.submitting import print_result, submit_request
from punchlog.pipeline.cli.workplace import PcOption, submit_change, workplace_store
from punchlog.pipeline.console import say, say_json, table, warn
from punchlog.pipeline.machine_users.requests import ChangeOnMachines, CopyPerson, CountUsers
from punchlog.pipeline.people import requests
from punchlog.pipeline.queries.timesheets import read_staff
from punchlog.stages.people.changes import PersonChange
from punchlog.stages.people.finding import ListedPerson, list_people, person_filter

_MARKS: dict[str, Mark | None] = {
    "leave": "leave",
    "leave-first-half": "leave_first_half",
    "leave-second-half": "leave_second_half",
    "duty": "duty",
    "none": None,
}
_MACHINE_NUMBER = re.compile(r"(?:([^=]+)=)?(.+?)(?:,([\d/-]*)\.\.([\d/-]*))?")


def _day_or_none(text: str) -> str:
    return text.strip() and parse_day(text)


def _machine_number(text: str) -> MachineNumber | None:
    if not (found := _MACHINE_NUMBER.fullmatch(text.strip())):
        return None
    machine, staff, first, last = found.groups("")
    return MachineNumber(staff, machine, _day_or_none(first), _day_or_none(last))


_person_options = option_group(
    click.option("--name", help="As the timesheet is to show it."),
    click.option("--department", help="A report can be made of one department."),
    click.option(
        "--joined", type=_day_or_none, metavar="DATE", help='The first day. "" clears it.'
    ),
    click.option("--left", type=_day_or_none, metavar="DATE", help='The last day. "" clears it.'),
    click.option(
        "--machine-number",
        "numbers",
        type=_machine_number,
        multiple=True,
        metavar="[MACHINE=]NUMBER[,FROM..TO]",
        help='Another number that machines have for them. Give each one, or "" for none.',
    ),
    click.option(
        "--not-staff/--staff",
        "is_not_staff",
        default=None,
        help="Someone who is not staff, such as an installer, is never absent.",
    ),
    json_option,
)


def _pc_option(*names: str, **attributes: Any) -> Callable[[Any], Any]:
    return click.option(*names, cls=PcOption, **attributes)


def _machine_options(option: Callable[..., Any]) -> Callable[[Any], Any]:
    return option_group(
        option(
            "--machine", "machines", multiple=True, metavar="MACHINE", help="On this machine too."
        ),
        option("--all-machines", is_flag=True, help="On every machine too."),
    )


_write_options = option_group(
    _machine_options(click.option),
    click.option(
        "--dry-run", is_flag=True, help="Show the plan for the machines, and change nothing."
    ),
    click.option("--yes", "-y", is_flag=True, help="Do not ask before writing to machines."),
)
_credential_options = option_group(
    _pc_option("--card", help='Their card\'s number on the machines. "" takes it away.'),
    _pc_option(
        "--pin", envvar="PUNCHLOG_PIN", show_envvar=True, help='Their PIN. "" takes it away.'
    ),
    click.option(
        "--role", type=click.Choice(["user", "admin"]), help="An admin can open the menu."
    ),
)


def _save(
    kind: Literal["add", "change", "remove"],
    person: str,
    as_json: bool,
    machines: tuple[str, ...] = (),
    all_machines: bool = False,
    machines_only: bool = False,
    dry_run: bool = False,
    yes: bool = False,
    **values: Any,
) -> None:
    """Changes a person in the staff list, and on machines if any were chosen."""
    credentials = {key: values.pop(key, None) for key in ("card", "pin", "role")}
    change = _change(**values)
    if not (machines or all_machines):
        if dry_run or machines_only or any(each is not None for each in credentials.values()):
            raise click.UsageError("That option needs --machine or --all-machines.")
        print_result(submit_change(requests.SavePerson(change, person)), as_json)
        return
    is_list_changed = not machines_only and change != PersonChange()
    request = ChangeOnMachines(
        kind=kind,
        person=person,
        machines=() if all_machines else machines,
        change=change if is_list_changed else None,
        **credentials,
    )
    run_planned(request, dry_run=dry_run, yes=yes, as_json=as_json)


def _change(numbers: tuple[MachineNumber | None, ...] = (), **values: Any) -> PersonChange:
    return PersonChange(numbers=tuple(filter(None, numbers)) if numbers else None, **values)


@click.group()
def people() -> None:
    """Keep the staff list.

    A PERSON is a staff number, a name, or an id from `people list`.
    """


@people.command("list")
@click.argument("search", default="")
@click.option("--department", default="", help="Only this one's people.")
@_machine_options(_pc_option)
@json_option
def list_(
    search: str,
    department: str,
    as_json: bool,
    machines: tuple[str, ...] = (),
    all_machines: bool = False,
) -> None:
    """List the people, or those whose number or name is SEARCH.

    With machines, it asks them who they have, and with how many fingers, faces and cards.
    """
    if machines or all_machines:
        _list_on_machines(() if all_machines else machines, search, as_json)
        return
    store = workplace_store()
    found = list_people(read_staff(store), search, department)
    names = {each.serial: each.state.profile.name for each in store.replicas(None)}
    if as_json:
        say_json({"people": list(map(_as_json, found))})
    elif found:
        headings = ("Number", "Name", "Department", "Joined", "Left", "On machines", "Id")
        say(table(headings, (_as_cells(each, names) for each in found)))
    else:
        warn("There is nobody.")


def _list_on_machines(machines: tuple[str, ...], search: str, as_json: bool) -> None:
    result, fits = submit_request(CountUsers(machines)), person_filter(search)
    users = [e for e in result.data.get("users", ()) if fits(Person("", e["staff"], e["name"]))]
    names = {each.serial: each.name for each in workplace_store().settings.machines}
    keys = ("staff", "name", "role", "fingers", "faces", "cards")
    rows = (
        (names[e["machine"]], *("?" if e[k] is None else str(e[k]) for k in keys)) for e in users
    )
    result.lines.append(table(("Machine", *map(str.title, keys)), rows))
    result.data["users"] = users
    print_result(result, as_json)


def _as_json(listed: ListedPerson) -> dict[str, Any]:
    person = listed.person
    return {
        "id": person.id,
        "number": person.number,
        "name": person.name,
        "department": person.department,
        "joined": person.joined or None,
        "left": person.left or None,
        "is_staff": not person.is_not_staff,
        "is_saved": listed.is_saved,
        "numbers": to_builtins(person.numbers),
        "machines": [
            {"machine": each.serial, "staff": each.staff, "name": each.name}
            | {"from": each.first_day or None, "until": each.replaced_on or None}
            for each in listed.enrolments
        ],
    }


def _as_cells(listed: ListedPerson, machines: dict[str, str]) -> tuple[str, ...]:
    person = listed.person
    places = ", ".join(
        machines[each.serial] + ("" if each.staff == person.number else f" ({each.staff})")
        for each in listed.enrolments
        if each.is_on_machine
    )
    name = person.name + " (not staff)" * person.is_not_staff
    return person.number, name, person.department, person.joined, person.left, places, person.id


def _spreadsheet_options(roles: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return option_group(
        click.argument("file", type=EXISTING_FILE),
        click.option("--dry-run", is_flag=True, help="Show what would change, and save nothing."),
        click.option("--day-first/--month-first", default=None, help="How to read 03/04/2026."),
        click.option(
            "--columns",
            callback=parse_columns,
            metavar="ROLE=NAME,...",
            help="Name the columns where the file leaves doubt, by heading or by number from 1, or "
            f"as none. The roles are {roles} and sheet.",
        ),
        json_option,
    )


def _name_and_data(file: Path) -> tuple[str, bytes]:
    name = click.format_filename(file.name)
    check_size(name, file.stat().st_size)
    return name, file.read_bytes()


@people.command("import")
@_spreadsheet_options("number, machine_number, name, department, joined, left, status")
def import_(file: Path, as_json: bool, **how: Any) -> None:
    """Add and change people from HR's spreadsheet. Nobody is removed."""
    print_result(submit_change(requests.ImportPeople(*_name_and_data(file), **how)), as_json)


@people.command()
@_spreadsheet_options("number, name, date, from, to, shift")
@click.option("--month", default="", metavar="YYYY-MM", help="The month of the first day.")
def roster(file: Path, as_json: bool, **how: Any) -> None:
    """Set shifts, days off and leave from a spreadsheet of people by days."""
    print_result(submit_change(requests.ImportRoster(*_name_and_data(file), **how)), as_json)


@people.command()
@click.argument("number")
@_person_options
@_write_options
@_credential_options
def add(**values: Any) -> None:
    """Add a person, under the NUMBER by which payroll knows them."""
    _save("add", "", **values)


@people.command()
@click.argument("person")
@click.option("--number", help="A new number in payroll. Their punches then go under it.")
@_person_options
@_write_options
@_credential_options
def change(**values: Any) -> None:
    """Change a person. What is not given stays as it is."""
    _save("change", **values)


@people.command()
@click.argument("person")
@click.option(
    "--left",
    type=parse_day,
    metavar="DATE",
    help="Their last day. Default: today, or any earlier one that is saved.",
)
@_write_options
@click.option(
    "--machines-only", is_flag=True, help="They stay employed, and only leave the machines."
)
@json_option
def remove(left: str | None, **values: Any) -> None:
    """Record that a person has left. Their past days stay."""
    _save("remove", left=left, left_by=None if left else str(date.today()), **values)


@people.command()
@click.argument("person")
@click.option("--from", "source", required=True, metavar="MACHINE", help="A machine that has them.")
@click.option(
    "--machine", "machines", multiple=True, metavar="MACHINE", help="Default: all others."
)
@plan_options
def copy(person: str, source: str, machines: tuple[str, ...], **how: bool) -> None:
    """Copy a person, with their fingers, face, card and PIN, to other machines."""
    run_planned(CopyPerson(person, source, machines), **how)


@people.command()
@click.argument("person")
@click.argument("into")
@json_option
def merge(person: str, into: str, as_json: bool) -> None:
    """Say that two entries are one person, who keeps the number and name of INTO."""
    print_result(submit_change(requests.MergePeople(person, into)), as_json)


@people.command()
@click.argument("person")
@click.argument("kind", type=click.Choice(list(_MARKS)))
@day_options(required=True)
@click.option("--reason", default="", help="Kept with the mark.")
@json_option
def mark(
    person: str, kind: str, first_day: str, last_day: str | None, reason: str, as_json: bool
) -> None:
    """Mark a person's days as leave, or as duty elsewhere."""
    request = requests.MarkDays(person, first_day, last_day or "", _MARKS[kind], reason)
    print_result(submit_change(request), as_json)


@people.command()
@click.argument("person")
@click.argument("shift")
@day_options(required=True)
@json_option
def shift(person: str, shift: str, first_day: str, last_day: str | None, as_json: bool) -> None:
    """Put a person on a SHIFT in the roster. Off is a day off, and "" clears the days."""
    request = requests.SetRoster(person, first_day, last_day or "", shift)
    print_result(submit_change(request), as_json)
