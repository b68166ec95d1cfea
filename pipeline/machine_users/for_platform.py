"""Changes a person on machines for a platform, whose staff list says who they are."""

from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.machine_users import MachineUser
from punchlog.events.names import are_alike
from punchlog.events.protocol import CommandPerson
from punchlog.events.punch import is_staff_number, without_zeros
from punchlog.events.settings import Machine
from punchlog.pipeline.machine_users import changing, requests, writing
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.machine_users.planning import WantedChange, WantedUser


async def change_person(
    place: Workplace, machines: MachineSet, request: requests.ChangeForPlatform
) -> Result:
    result, person, kind = Result(), request.person, request.kind
    numbers: dict[Machine, str] = {}
    for serial, staff in person.numbers.items():
        if not is_staff_number(staff):
            raise UsageError(f"The command has no staff number for {serial}.")
        [machine] = changing.chosen_machines(place, machines, [serial], result)
        numbers[machine] = staff
    names = tuple(filter(None, (person.name, *person.names)))
    if kind == "copy":
        if not (source := next((m for m in numbers if m.serial == request.source), None)):
            raise UsageError("The command does not say which machine to copy from.")
        title = f"{person.name} ({numbers[source]})".strip()
        wanted = await changing.copies(machines, source, numbers, names, title, result)
    else:
        sets = _fields_set(person)
        users = {m: MachineUser(staff=staff, name=person.name) for m, staff in numbers.items()}
        wanted = {
            machine: WantedChange(kind, [WantedUser(replace(user, **sets), names, tuple(sets))])
            for machine, user in users.items()
        }
    if kind == "remove" and request.dry_run:
        result.lines.append(changing.REMOVAL_NOTE)
    await changing.carry_out(machines, wanted, request.by, result, dry_run=request.dry_run)
    if kind == "remove" and person.forget and not request.dry_run:
        await _forget(machines, person.forget, names)
        result.lines.append("No backup on this PC has them now.")
    return result


def _fields_set(person: CommandPerson) -> dict[str, str]:
    if person.role not in ("", "user", "admin"):
        raise UsageError("This version of punchlog does not know that role.")
    sets = {"role": person.role, "name": person.name if person.sets_name else ""}
    return {field: value for field, value in sets.items() if value}


async def _forget(machines: MachineSet, numbers: list[str], names: tuple[str, ...]) -> None:
    """Destroys a leaver's entries in every backup, also of machines that are off or out of use.

    This PC's staff list does not know that they have left, so its own tidying would keep them.
    """
    bare = set(map(without_zeros, numbers))
    for serial, journal in list(machines.logs.journals.items()):
        theirs = [
            staff
            for staff, name in journal.state.profile.names.items()
            if without_zeros(staff) in bare and any(are_alike(name, e) for e in names or ("",))
        ]
        if theirs:
            async with machines.user_visits[serial]:
                await writing.forget(machines, serial, theirs)
