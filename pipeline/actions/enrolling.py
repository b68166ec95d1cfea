"""Adds, replaces and removes machines in the settings. Every function here blocks."""

from collections.abc import Callable
from typing import Any

import anyio
from msgspec import to_builtins
from msgspec.structs import replace

from punchlog.adapters.host import settings_editor
from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.host.folder import DataFolder, protect
from punchlog.adapters.host.settings_file import parse_machine
from punchlog.adapters.machines.registry import open_reader
from punchlog.adapters.platform.bond import load_bond
from punchlog.events.brands import PULLED_BRANDS
from punchlog.events.failures import Failure, Kind, PunchlogError, UsageError
from punchlog.events.lan import is_private
from punchlog.events.reading import MachineInfo
from punchlog.events.settings import Machine
from punchlog.events.words import roughly
from punchlog.pipeline.actions.requests import ApplySettings, Request, Result, Welcome
from punchlog.pipeline.app import World
from punchlog.pipeline.handover.installed import swaps_status
from punchlog.pipeline.look import Look
from punchlog.pipeline.settings import find_machine
from punchlog.pipeline.whereabouts.requests import Reach
from punchlog.stages.decisions.pairing import is_named
from punchlog.stages.decisions.reads import LOCK_SECONDS, PASSWORD_TRIES_MAX
from punchlog.stages.decisions.whereabouts import located

# Gets a request carried out by whoever holds the folder's lock, as `submit` does.
Ask = Callable[[Request], Result]
# Keys of a [[machine]] table, as typed. Empty values are left out, and a host may end in a port.
Typed = dict[str, Any]


def add(folder: DataFolder, typed: Typed, ask: Ask) -> Result:
    """Connect, learn the serial, save the machine and read it. Raises `PunchlogError`.

    `data` has its `name` and `serial`. With `problems`, it is saved but its first read failed.
    """
    table = _with_serial(folder, _given(typed), ask)
    serial = table["serial"]
    table = {"name": serial, "brand": "", "serial": serial} | table
    if swaps_status(folder, Look(folder).settings, serial):
        table["swap_status"] = True
    _edit(folder, settings_editor.add_machine, table)
    result = ask(Welcome(serial))
    result.lines.insert(0, f"Added {table['name']}, with the serial {serial}.")
    result.data |= {"name": table["name"], "serial": serial}
    return result


def remove(folder: DataFolder, name: str, ask: Ask) -> Result:
    machine = _ours_to_change(folder, find_machine(name, Look(folder).settings), "Remove")
    _edit(folder, settings_editor.remove_machine, machine.serial)
    result = ask(ApplySettings())
    result.lines.insert(0, f"Removed {machine.name}. Its log stays.")
    return result


def succeed(folder: DataFolder, name: str, typed: Typed, ask: Ask) -> Result:
    """Give a machine's name and settings to the one that took its place."""
    seen, changes = Look(folder), _given(typed)
    old = _ours_to_change(folder, find_machine(name, seen.settings), "Replace")
    state = seen.replica(old.serial).state
    if state.profile.known_zone and not old.zone:
        changes["zone"] = state.profile.known_zone
    if (host := located(old, state).host) != old.host:
        changes.setdefault("host", host)
    inherited = {key: value for key, value in to_builtins(old).items() if value and key != "serial"}
    serial = _with_serial(folder, inherited | changes, ask)["serial"]
    changes |= {"name": old.name, "serial": serial}
    _edit(folder, settings_editor.change_machine, old.serial, changes)
    result = ask(Welcome(serial, replaces=old.serial))
    result.lines.insert(
        0, f"{old.name} is now the machine with the serial {serial}. The log of {old.serial} stays."
    )
    return result


def _given(typed: Typed) -> Typed:
    given = {key: value for key, value in typed.items() if value}
    host, colon, port = given.get("host", "").partition(":")
    return given | {"host": host, "port": int(port)} if colon and port.isdecimal() else given


def _edit(folder: DataFolder, change: Callable[..., None], *arguments: object) -> None:
    disk = SystemDisk()
    protect(folder, disk)
    change(folder, disk, *arguments)


def _ours_to_change(folder: DataFolder, machine: Machine, verb: str) -> Machine:
    """Where both list it, an edit here would only take away a password that the platform lacks."""
    bond = load_bond(folder, SystemDisk())
    if bond and any(is_named(machine, each.serial) for each in bond.listing.machines):
        raise UsageError(
            f"{machine.name} is listed by the platform that this PC is paired with. "
            f"{verb} it there."
        )
    return machine


def _with_serial(folder: DataFolder, table: Typed, ask: Ask) -> Typed:
    """The table with the machine's serial: from itself, where it can be asked."""
    machine, seen = checked(table), Look(folder)
    caller = _serial_of_caller(seen, machine.brand, machine.host)
    has_serial = "serial" in table
    if machine.brand in PULLED_BRANDS or (machine.is_read and not (has_serial or caller)):
        serial = _identify_in_any_range(machine, folder, ask).serial
        if has_serial and not machine.has_serial(serial):
            raise PunchlogError(f"The machine at {machine.host} has the serial {serial}.")
    elif has_serial:
        serial = machine.serial
    elif not caller:
        raise _serial_needed(seen, machine.brand)
    else:
        serial = caller
        # It was only a way to point the machine out, and an address that DHCP gave may change.
        table = {key: value for key, value in table.items() if key != "host"}
    for known in seen.settings.machines:
        if known.has_serial(serial):
            raise UsageError(f"{serial} is in the settings already, as {known.name!r}.")
    return table | {"serial": serial}


def _identify_in_any_range(machine: Machine, folder: DataFolder, ask: Ask) -> MachineInfo:
    try:
        return identify(machine, folder)
    except Failure as failure:
        if failure.kind != Kind.CONNECT_TIMEOUT or not is_private(machine.host):
            raise
        reach = ask(Reach(machine.host))
        if not reach.data.get("reached"):
            raise Failure(failure.kind, " ".join(reach.problems) or str(failure)) from None
    try:
        return identify(machine, folder)
    except Failure:
        # Gives the second address back.
        ask(ApplySettings())
        raise


def checked(table: dict[str, Any]) -> Machine:
    """What was typed, held to the same rules as the file, before anything is tried with it."""
    try:
        return parse_machine({"serial": "02:00:00:00:00:00"} | table, "the new machine")
    except UsageError as error:
        raise UsageError(str(error).removeprefix("punchlog.toml: ")) from None


def identify(machine: Machine, folder: DataFolder) -> MachineInfo:
    """Wrong passwords are counted across commands, so that trying again cannot lock the machine."""
    world, tally = World(), folder.run / f"refused by {machine.host} {machine.port or ''}"
    stat, now = world.disk.stat(tally), world.clock.utc().timestamp()
    age = abs(now - stat.modified_ns / 1e9) if stat else LOCK_SECONDS
    refusals = stat.size if stat and age < LOCK_SECONDS else 0
    if refusals >= PASSWORD_TRIES_MAX:
        raise Failure(
            Kind.WRONG_PASSWORD,
            f"{machine.host} has refused {refusals} passwords, and more could lock it. "
            f"Check the password, and try again in {roughly(LOCK_SECONDS - age)}.",
        )
    try:
        return anyio.run(_info, replace(machine, zone=machine.zone or world.clock.zone()), world)
    except Failure as failure:
        if failure.wait_seconds:
            world.disk.make_folder(folder.run)
            world.disk.write(tally, refusals, b"x", sync=False)
        if machine.brand == "adms":
            advice = "If it only pushes, leave its address out, and give --serial from its label."
            raise Failure(failure.kind, f"{failure} {advice}") from None
        raise


async def _info(machine: Machine, world: World) -> MachineInfo:
    reader = open_reader(machine, world.network)
    try:
        return await reader.info()
    finally:
        await reader.close()


def _strangers(seen: Look, brand: str) -> dict[str, str]:
    """Serial -> address, of the machines that have called a relay and are not ours."""
    return {
        caller.serial: caller.sender
        for _, caller in seen.replica(None).state.pc.callers
        if caller.brand == brand and caller.serial and not seen.settings.machine(caller.serial)
    }


def _serial_of_caller(seen: Look, brand: str, host: str) -> str | None:
    found = [serial for serial, sender in _strangers(seen, brand).items() if sender == host]
    return found[0] if len(found) == 1 else None


def _serial_needed(seen: Look, brand: str) -> UsageError:
    heard = ", ".join(f"{serial} at {at}" for serial, at in _strangers(seen, brand).items())
    label = "its MAC" if brand == "sintech" else "the serial number on its label"
    return UsageError(
        f"Give {label} with --serial." + (f" These have called this PC: {heard}." if heard else "")
    )
