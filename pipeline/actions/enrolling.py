"""Adds, replaces and removes machines in the settings, learning their serials. All here blocks."""

from collections.abc import Callable

import anyio
from msgspec.structs import asdict, replace

from punchlog.adapters.config import settings_editor
from punchlog.adapters.data_folder.layout import DataFolder, protect
from punchlog.adapters.machines.registry import open_reader
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.platform.pairing_record import load_pairing_record
from punchlog.events.brands import BRANDS, PULLED_BRANDS
from punchlog.events.discovery import is_private
from punchlog.events.failures import Failure, Kind, PunchlogError, UsageError
from punchlog.events.machines import MachineInfo
from punchlog.events.problems import advise, combine, remedy
from punchlog.events.settings import Machine
from punchlog.events.words import count, people_count, roughly, some_of
from punchlog.pipeline.actions import machine_input
from punchlog.pipeline.actions.machine_input import MachineFields
from punchlog.pipeline.handover.installed import swaps_status
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime import requests
from punchlog.pipeline.runtime.logs import World
from punchlog.pipeline.runtime.requests import ActionRequest, Result
from punchlog.pipeline.runtime.settings import find_machine
from punchlog.stages.features.discovery import at_current_address
from punchlog.stages.features.machine_users import people_on
from punchlog.stages.reads import LOCK_SECONDS, PASSWORD_TRIES_MAX
from punchlog.stages.state import State

# Gets a request carried out by whoever holds the folder's lock, as `submit` does.
SubmitRequest = Callable[[ActionRequest], Result]
PEOPLE_NAMED_MAX = 200


def with_serial(folder: DataFolder, table: MachineFields, submit: SubmitRequest) -> MachineFields:
    """Returns the table with the machine's serial, which is asked of the machine where possible."""
    machine = machine_input.validate_machine(table, "the new machine", may_lack="serial")
    store = ReadOnlyStore(folder)
    unknown_callers = _unknown_callers(store, machine.brand)
    callers = [serial for serial, sender in unknown_callers.items() if sender == machine.host]
    has_serial, has_called = "serial" in table, len(callers) == 1
    if machine.brand in PULLED_BRANDS or (machine.is_read and not (has_serial or has_called)):
        serial = _identify_in_any_range(machine, folder, submit).serial
        if has_serial and not machine.has_serial(serial):
            raise PunchlogError(f"The machine at {machine.host} has the serial {serial}.")
    elif has_serial:
        serial = machine.serial
    elif has_called:
        serial = callers[0]
        # The host served only to pick the machine out, and an address from DHCP may change.
        table = {key: value for key, value in table.items() if key != "host"}
    else:
        raise _serial_needed(machine.brand, unknown_callers)
    for known in store.settings.machines:
        if known.has_serial(serial):
            raise UsageError(f"{serial} is in the settings already, as {known.name!r}.")
    return table | {"serial": serial}


def _unknown_callers(store: ReadOnlyStore, brand: str) -> dict[str, str]:
    """Returns, by serial, the address of each calling machine that is not in the settings."""
    return {
        caller.serial: caller.sender
        for _, caller in store.replica(None).state.pc.callers
        if caller.brand == brand and caller.serial and not store.settings.machine(caller.serial)
    }


def _serial_needed(brand: str, unknown_callers: dict[str, str]) -> UsageError:
    heard = ", ".join(f"{serial} at {sender}" for serial, sender in unknown_callers.items())
    label = "its MAC" if BRANDS[brand].is_known_by_mac else "the serial number on its label"
    callers = f"These have called this PC: {heard}." if heard else ""
    return UsageError(combine(remedy("give_serial", label=label), callers))


def _identify_in_any_range(
    machine: Machine, folder: DataFolder, submit: SubmitRequest
) -> MachineInfo:
    """Asks the machine for its serial, adding a second address to the PC to reach it if needed."""
    try:
        return identify(machine, folder)
    except Failure as failure:
        if failure.kind != Kind.CONNECT_TIMEOUT or not is_private(machine.host):
            raise
        reach = submit(requests.ReachSubnet(machine.host))
        if not reach.data.get("reached"):
            raise Failure(failure.kind, " ".join(reach.problems) or failure.problem) from None
    try:
        return identify(machine, folder)
    except Failure:
        # Applying the settings removes the second address that was added to the PC.
        submit(requests.ApplySettings())
        raise


def identify(machine: Machine, folder: DataFolder) -> MachineInfo:
    """Connects to the machine and returns its details.

    Wrong passwords are counted across commands, so that trying again cannot lock the machine.
    """
    world, brand = World(), BRANDS[machine.brand]
    counter_file = folder.run / f"refused by {machine.host} {machine.port or brand.port}"
    stat, now = world.disk.stat(counter_file), world.clock.utc().timestamp()
    age = abs(now - stat.modified_ns / 1e9) if stat else LOCK_SECONDS
    refusals = stat.size if stat and age < LOCK_SECONDS else 0
    if refusals >= PASSWORD_TRIES_MAX:
        raise Failure(
            Kind.WRONG_PASSWORD,
            f"{machine.host} has refused {refusals} passwords, and more could lock it. "
            f"Check the password, and try again in {roughly(LOCK_SECONDS - age)}.",
        )
    try:
        info = anyio.run(_info, replace(machine, zone=machine.zone or world.clock.zone()), world)
    except Failure as failure:
        if failure.wait_seconds:
            world.disk.make_folder(folder.run)
            world.disk.write(counter_file, refusals, b"x", sync=False)
            raise Failure(
                failure.kind, combine(failure.problem, _tries_left(refusals + 1))
            ) from None
        if brand.relay:
            advice = advise(failure.problem, "give_serial_not_address")
            raise Failure(failure.kind, advice) from None
        raise
    if stat:
        counter_file.unlink(missing_ok=True)
    return info


def _tries_left(refusals: int) -> str:
    pause = f"so that it does not lock, punchlog waits {roughly(LOCK_SECONDS)}"
    if left := PASSWORD_TRIES_MAX - refusals:
        return f"Tries left: {left}. After that, {pause}."
    return f"That was the last try for now: {pause}."


async def _info(machine: Machine, world: World) -> MachineInfo:
    """Connects to a machine once, to ask for its serial, model and firmware."""
    reader = open_reader(machine, world.network)
    try:
        return await reader.info()
    finally:
        await reader.close()


def add(folder: DataFolder, typed: MachineFields, submit: SubmitRequest) -> Result:
    """Learns a machine's serial, saves it in the settings and reads it. Raises `PunchlogError`.

    `data` has its `name` and `serial`. With `problems`, it is saved but its first read failed.
    """
    return save_new(folder, checked_table(folder, typed, submit), submit)


def checked_table(folder: DataFolder, typed: MachineFields, submit: SubmitRequest) -> MachineFields:
    """Returns a new machine's table for the settings, with its serial. It saves nothing."""
    return with_serial(folder, _clean_input(typed), submit)


def save_new(folder: DataFolder, table: MachineFields, submit: SubmitRequest) -> Result:
    """Saves a table from `checked_table` in the settings, and reads the machine."""
    serial = table["serial"]
    table = {"name": serial, "brand": "", "serial": serial} | table
    if (swaps := swaps_status(folder, ReadOnlyStore(folder).settings, serial)) is not None:
        table.setdefault("swap_status", swaps)
    _edit(folder, settings_editor.add_machine, table)
    result = submit(requests.ReadNewMachine(serial))
    result.lines.insert(0, f"Added {table['name']}, with the serial {serial}.")
    result.data |= {"name": table["name"], "serial": serial}
    return result


def remove(folder: DataFolder, name: str, submit: SubmitRequest) -> Result:
    machine = _require_local(folder, find_machine(name, ReadOnlyStore(folder).settings), "Remove")
    _edit(folder, settings_editor.remove_machine, machine.serial)
    result = submit(requests.ApplySettings())
    result.lines.insert(0, f"Removed {machine.name}. Its log stays.")
    return result


def replace_in_settings(
    folder: DataFolder, name: str, typed: MachineFields, submit: SubmitRequest
) -> Result:
    """Replaces a machine, giving its name and settings to the one that took its place."""
    store, changes = ReadOnlyStore(folder), _clean_input(typed)
    old = _require_local(folder, find_machine(name, store.settings), "Replace")
    state = store.replica(old.serial).state
    if state.profile.known_zone and not old.zone:
        changes["zone"] = state.profile.known_zone
    if (host := at_current_address(old, state).host) != old.host:
        changes.setdefault("host", host)
    inherited = machine_input.inherited_settings(asdict(old), changes)
    serial = with_serial(folder, inherited | changes, submit)["serial"]
    # What does not pass to another brand, such as the port and the password, is taken out.
    changes = dict.fromkeys(asdict(old).keys() - inherited.keys()) | changes
    changes |= {"name": old.name, "serial": serial}
    _edit(folder, settings_editor.change_machine, old.serial, changes)
    result = submit(requests.ReadNewMachine(serial, replaces=old.serial))
    result.lines.insert(
        0, f"{old.name} is now the machine with the serial {serial}. The log of {old.serial} stays."
    )
    _offer_restore(state, serial, changes.get("brand") or old.brand, result)
    return result


def _offer_restore(old: State, serial: str, brand: str, result: Result) -> None:
    """Adds to a replacement's result who was on the old machine, and how to bring them back."""
    names, backup = old.profile.names, old.users.backup
    listed = people_on(old)
    result.data["people"] = [{"staff": each, "name": names.get(each, "")} for each in listed]
    if listed:
        titles = [f"{names.get(each, '')} ({each})".strip() for each in listed]
        named = some_of(titles[:PEOPLE_NAMED_MAX], len(titles))
        text = f"The old one had {people_count(len(titles))}: {named}."
        if backup:
            fingers, faces = count(backup.fingers, "finger"), count(backup.faces, "face")
            text += f" Its backup has {fingers} and {faces}."
        can_restore = BRANDS[brand].takes_users
        result.add_line(advise(text, "restore_machine", serial=serial) if can_restore else text)


def _clean_input(typed: MachineFields) -> MachineFields:
    """Returns the typed values that are not empty, with an address split into its parts."""
    table = machine_input.split_address(typed)
    # Only `set_clock` is on unless it is turned off.
    return {
        key: value for key, value in table.items() if value or (key, value) == ("set_clock", False)
    }


def _edit(folder: DataFolder, change: Callable[..., None], *arguments: object) -> None:
    disk = SystemDisk()
    protect(folder, disk)
    change(folder, disk, *arguments)


def _require_local(folder: DataFolder, machine: Machine, verb: str) -> Machine:
    """Returns the machine, or raises `UsageError` if the platform lists it.

    If the settings list it too, an edit here would only remove a password that the platform lacks.
    """
    pairing_record = load_pairing_record(folder, SystemDisk())
    listed = pairing_record.listing.machines if pairing_record else []
    if any(machine.has_serial(each.serial) for each in listed):
        raise UsageError(
            f"{machine.name} is listed by the platform that this PC is paired with. "
            f"{verb} it there."
        )
    return machine
