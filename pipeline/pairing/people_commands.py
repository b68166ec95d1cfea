"""Turns a platform's commands on the people on machines into requests, and trims their results."""

from typing import Literal

from msgspec.structs import replace

from punchlog.events.brands import BRANDS, stable_serial
from punchlog.events.failures import UsageError
from punchlog.events.protocol import Command
from punchlog.pipeline.machine_users import requests
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.pipeline.runtime.requests import ActionRequest, ClearLog, Perform, Result

# A plan is shown whole, and has a few lines for each machine.
LINES_MAX = 120
_OF_A_PERSON: dict[str, Literal["add", "change", "remove", "copy"]] = {
    "add_person": "add",
    "change_person": "change",
    "remove_person": "remove",
    "copy_person": "copy",
}


async def carry_out(machines: MachineSet, command: Command, perform: Perform, by: str) -> Result:
    """Carries out one of `PEOPLE_COMMANDS`. Raises `UsageError`."""
    result = await perform(replace(_request(machines, command), by=by))
    if result.usage_error:
        return result
    outcomes = result.data.get("machines")
    # A list of people would not fit in a result. They go with the machine's names.
    result.data = {"problems": len(result.problems), "warnings": len(result.warnings)}
    if outcomes is not None:
        keys = ("machine", "is_waiting")
        result.data["machines"] = [{key: each[key] for key in keys} for each in outcomes]
    return result


def _request(machines: MachineSet, command: Command) -> ActionRequest:
    machine, source = (_own_serial(machines, each) for each in (command.machine, command.source))
    if (kind := _OF_A_PERSON.get(command.kind)) and (person := command.person):
        numbers = {_own_serial(machines, serial): staff for serial, staff in person.numbers.items()}
        person = replace(person, numbers=numbers)
        return requests.ChangeForPlatform(kind, person, source, command.dry_run)
    match command.kind:
        case "count_users":
            return requests.CountUsers((machine,) if machine else ())
        case "restore_machine" if machine:
            return requests.RestoreMachine(machine, source, command.dry_run)
        case "clear_log" if machine:
            return ClearLog(machine, dry_run=command.dry_run)
        case _ if command.dry_run:
            raise UsageError("That command has no plan, so nothing was done.")
        case "back_up_machine" if machine:
            return requests.BackUpMachine(machine, command.forget_lost)
        case "stop_backup" if machine:
            return requests.StopMachineBackup(machine)
        case "cancel_changes" if machine:
            return requests.CancelUserChanges(machine)
    raise UsageError("The command lacks its machine or its person.")


def _own_serial(machines: MachineSet, serial: str) -> str:
    """Returns a platform's serial as this PC spells it, for a machine that is in use or not."""
    if not serial:
        return ""
    if listed := next((each for each in machines.listed if each.has_serial(serial)), None):
        return listed.serial
    if serial in machines.logs.journals:
        return serial
    for ours in machines.logs.journals:
        if any(stable_serial(brand, ours) == stable_serial(brand, serial) for brand in BRANDS):
            return ours
    raise UsageError(f"This PC has no machine {serial}.")
