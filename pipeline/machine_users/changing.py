"""Actions that add, change, remove and copy a person on machines, and that list who is on them."""

import re
from collections.abc import Iterable

import anyio
from msgspec.structs import asdict, replace

from punchlog.events.failures import Failure, StorageError, UsageError
from punchlog.events.machine_users import MachineUser
from punchlog.events.names import are_alike
from punchlog.events.people import PeopleSaved, Person
from punchlog.events.problems import at_field, combine
from punchlog.events.punch import without_zeros
from punchlog.events.settings import Machine
from punchlog.events.user_changes import UserChangeEnded
from punchlog.events.words import count
from punchlog.pipeline.machine_users import requests, writing
from punchlog.pipeline.machine_users.access import open_machine, why_not_written
from punchlog.pipeline.machine_users.files import UserFiles
from punchlog.pipeline.people.requests import SavePerson
from punchlog.pipeline.people.staff import save_person
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.machine_users.planning import WantedChange, WantedUser
from punchlog.stages.machine_users.wording import refusal_lines, step_lines
from punchlog.stages.people import changes
from punchlog.stages.people.staff_list import StaffList

_PIN, _CARD = re.compile(r"\d{0,16}", re.ASCII), re.compile(r"[0-9A-Za-z]{0,32}")
REMOVAL_NOTE = (
    "Their punches are collected first. Their fingers, face, card and PIN are then gone for good, "
    "from the backup too."
)


def chosen_machines(
    place: Workplace, machines: MachineSet, typed: Iterable[str], result: Result
) -> list[Machine]:
    """Returns the named machines, or else all that can be written to. Raises `UsageError`."""
    found = []
    for name in typed:
        if not (machine := machines.find(place.serial_of(name))):
            raise UsageError(at_field("machine", f"{name} has been removed."))
        if why_not := why_not_written(machine):
            raise UsageError(at_field("machine", why_not))
        found.append(machine)
    if not found:
        result.warnings += filter(None, map(why_not_written, machines.listed))
        found = [each for each in machines.listed if not why_not_written(each)]
    if not found:
        raise UsageError(combine("No machine's people can be written to.", *result.warnings))
    return list(dict.fromkeys(found))


async def carry_out(
    machines: MachineSet,
    wanted: dict[Machine, WantedChange],
    by: str,
    result: Result,
    *,
    dry_run: bool,
) -> Result:
    """Plans or makes a change on each machine, all at once, and adds the outcomes to `result`."""
    parts = {machine: Result() for machine in wanted}
    # Every wish is logged before any machine is tried, so that a crash forgets none.
    ids = {} if dry_run else {m: await writing.want(machines, m, wanted[m], by) for m in wanted}

    async def one(machine: Machine) -> None:
        part = parts[machine]
        try:
            if dry_run:
                steps = await writing.plan_now(machines, machine, wanted[machine])
            else:
                steps = await writing.catch_up(machines, machine, ids[machine])
        except Failure as failure:
            later = "The change waits, and is made when that is over, by the same rules."
            add = part.add_problem if isinstance(failure, StorageError) else part.add_warning
            add(combine(f"{machine.name}:", failure.problem, later))
            part.data = {"is_waiting": True, "steps": []}
            return
        part.lines += step_lines(machine.name, steps, is_done=not dry_run)
        part.lines += [] if steps else [f"{machine.name}: the change has been made."]
        part.problems += refusal_lines(machine.name, steps)
        listed = [{"staff": e.staff, "action": e.action, "notes": list(e.notes)} for e in steps]
        part.data = {"is_waiting": False, "steps": listed}

    async with anyio.create_task_group() as tasks:
        for machine in wanted:
            tasks.start_soon(one, machine)
    for part in parts.values():
        result.lines += part.lines
        result.warnings += part.warnings
        result.problems += part.problems
        result.details |= part.details
    outcomes = [{"machine": machine.serial, **part.data} for machine, part in parts.items()]
    result.data |= {"dry_run": dry_run, "machines": outcomes}
    return result


async def change_on_machines(
    place: Workplace, machines: MachineSet, request: requests.ChangeOnMachines
) -> Result:
    result, sets = Result(), _checked_fields(request)
    chosen = chosen_machines(place, machines, request.machines, result)
    (before, person), staff = await before_and_after(place, request), place.logs.staff_list()
    if request.change and request.change.name and request.kind == "change":
        sets["name"] = person.name
    if request.kind == "change" and not sets:
        raise UsageError("A machine keeps only a name, a role, a PIN and a card. Give one of them.")
    wanted = {}
    for machine in chosen:
        number, is_on_it = number_on(staff, before or person, machine.serial)
        # A machine that has never listed its users may have anybody.
        if (
            request.kind != "change"
            or is_on_it
            or request.machines
            or not staff.has_users_on(machine.serial)
        ):
            user = replace(MachineUser(staff=number, name=person.name), **sets)
            users = [WantedUser(user, names_of(staff, before or person), tuple(sets))]
            if request.kind == "remove":
                others = _numbers_on(staff, before or person, machine.serial)[:-1]
                users += (replace(users[0], user=replace(user, staff=each)) for each in others)
            wanted[machine] = WantedChange(request.kind, users)
    if request.change and request.dry_run:
        leaves = f", with the leaving date {person.left}" if request.kind == "remove" else ""
        result.lines.append(f"The staff list: save {person.title}{leaves}.")
    elif request.change:
        saving = SavePerson(request.change, before.id if before else "", by=request.by)
        result.lines += (await save_person(place, saving)).lines
    if request.kind == "remove" and request.dry_run:
        result.lines.append(REMOVAL_NOTE)
    await carry_out(machines, wanted, request.by, result, dry_run=request.dry_run)
    if request.kind == "remove" and not (request.dry_run or request.machines or result.problems):
        await _forget_everywhere(machines, staff, person)
    return result


async def before_and_after(
    place: Workplace, request: requests.ChangeOnMachines
) -> tuple[Person | None, Person]:
    """Returns a request's person as the staff list has them, if it does, and as it will."""
    before = person = await place.find(request.person) if request.person else None
    if request.change:
        saved = changes.save_person(before, request.change, request.by, place.logs.staff_list())
        person = next((e.people[0] for e in saved if isinstance(e, PeopleSaved)), before)
    number = request.change.number if request.change else None
    return before, person or await place.find(number or "", place.today(), "number")


def _checked_fields(request: requests.ChangeOnMachines) -> dict[str, object]:
    """Returns the fields of a `MachineUser` that a request sets. Raises `UsageError`."""
    sets: dict[str, object] = {"role": request.role} if request.role else {}
    if request.pin is not None:
        if not _PIN.fullmatch(pin := request.pin.strip()):
            raise UsageError(at_field("pin", "A PIN has only digits."))
        sets["pin"] = pin
    if request.card is not None:
        if not _CARD.fullmatch(card := request.card.strip()):
            raise UsageError(at_field("card", "A card's number has only digits and letters."))
        sets["cards"] = (card,) if card else ()
    return sets


def number_on(staff: StaffList, person: Person, serial: str) -> tuple[str, bool]:
    """Returns the number that a person has on a machine, or is to have, and whether it has them."""
    if here := _numbers_on(staff, person, serial):
        return here[-1], True
    given = [each for each in person.numbers if not each.last_day]
    choices = (
        *(each.staff for each in given if each.serial == serial),
        *(each.staff for each in given if not each.serial),
        person.number,
    )
    return choices[0], False


def _numbers_on(staff: StaffList, person: Person, serial: str) -> list[str]:
    """Returns each number under which a machine has listed a person, who may be enrolled twice."""
    return [
        e.staff for e in staff.enrolments_of(person) if e.serial == serial and not e.replaced_on
    ]


def names_of(staff: StaffList, person: Person) -> tuple[str, ...]:
    names = (person.name, *person.other_names, *(e.name for e in staff.enrolments_of(person)))
    return tuple(dict.fromkeys(filter(None, names)))


async def _forget_everywhere(machines: MachineSet, staff: StaffList, person: Person) -> None:
    """Destroys a removed person's entries in the backups of machines that are out of use."""
    for each in staff.enrolments_of(person):
        if each.is_retired and not each.replaced_on:
            async with machines.user_visits[each.serial]:
                await writing.forget(machines, each.serial, [each.staff])


async def copy_person(
    place: Workplace, machines: MachineSet, request: requests.CopyPerson
) -> Result:
    result, person, staff = Result(), await place.find(request.person), place.logs.staff_list()
    [source] = chosen_machines(place, machines, [request.source], result)
    targets = [m for m in chosen_machines(place, machines, request.machines, result) if m != source]
    if not targets:
        raise UsageError(at_field("machine", f"Choose a machine other than {source.name}."))
    numbers = {each: number_on(staff, person, each.serial)[0] for each in (source, *targets)}
    wanted = await copies(machines, source, numbers, names_of(staff, person), person.title, result)
    return await carry_out(machines, wanted, request.by, result, dry_run=request.dry_run)


async def copies(
    machines: MachineSet,
    source: Machine,
    numbers: dict[Machine, str],
    names: tuple[str, ...],
    title: str,
    result: Result,
) -> dict[Machine, WantedChange]:
    """Reads a person from `source`, and returns what adds them to the others of `numbers`."""
    number = numbers[source]
    async with machines.user_visits[source.serial], open_machine(machines, source) as opened:
        table = await opened.read([number], [number])
    user = next((each for each in table.users if each.staff == number), None)
    if not user or not any(are_alike(user.name, name) for name in names or ("",)):
        raise UsageError(at_field("source", f"{title} is not on {source.name}."))
    result.warnings += (f"{source.name} does not give {what}." for what in table.not_given)
    wanted = {}
    for machine, its_number in numbers.items():
        # The right to open one machine's menu is no right to open another's.
        copy = replace(user, role="user")
        if without_zeros(its_number) != without_zeros(number):
            copy = replace(copy, staff=its_number)
        wanted[machine] = WantedChange("add", [WantedUser(copy, names)])
    del wanted[source]
    return wanted


async def count_users(
    place: Workplace, machines: MachineSet, request: requests.CountUsers
) -> Result:
    result = Result()
    chosen = chosen_machines(place, machines, request.machines, result)

    async def read(machine: Machine) -> None:
        try:
            async with (
                machines.user_visits[machine.serial],
                open_machine(machines, machine) as opened,
            ):
                await opened.read((), list(machines.state_of(machine).profile.names))
        except Failure as failure:
            result.add_problem(combine(f"{machine.name} is shown as it last was.", failure.problem))

    async with anyio.create_task_group() as tasks:
        for machine in chosen:
            tasks.start_soon(read, machine)
    result.data["users"] = [
        {
            "machine": machine.serial,
            "staff": staff,
            "name": state.profile.names.get(staff, ""),
            **asdict(its),
        }
        for machine in chosen
        for state in [machines.state_of(machine)]
        for staff, its in state.users.credentials.items()
    ]
    return result


async def cancel_changes(
    place: Workplace, machines: MachineSet, request: requests.CancelUserChanges
) -> Result:
    journal = place.logs.journals[place.serial_of(request.machine)]
    async with machines.user_visits[journal.serial]:
        ids = [each.id for _, each in journal.state.users.wanted]
        await journal.commit(
            *(UserChangeEnded(each, 0, by=request.by or "a person") for each in ids)
        )
    for each in ids:
        await UserFiles(place.logs).save_change(each, None)
    return Result([f"Cancelled {count(len(ids), 'change')} for {journal.state.profile.name}."])
