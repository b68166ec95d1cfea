"""Learns which machine is at an address, before it is in the settings."""

from typing import Any

import anyio
from msgspec.structs import replace

from punchlog.adapters.host.settings_file import parse_machine
from punchlog.adapters.machines.registry import open_reader
from punchlog.events.failures import UsageError
from punchlog.events.reading import MachineInfo
from punchlog.events.settings import Machine
from punchlog.pipeline.app import World
from punchlog.pipeline.look import Look


def checked(table: dict[str, Any]) -> Machine:
    """What was typed, held to the same rules as the file, before anything is tried with it."""
    try:
        return parse_machine({"serial": "02:00:00:00:00:00"} | table, "the new machine")
    except UsageError as error:
        raise UsageError(str(error).removeprefix("punchlog.toml: ")) from None


def identify(machine: Machine) -> MachineInfo:
    async def ask() -> MachineInfo:
        world = World()
        reader = open_reader(
            replace(machine, zone=machine.zone or world.clock.zone()), world.network
        )
        try:
            return await reader.info()
        finally:
            await reader.close()

    return anyio.run(ask)


def serial_of_caller(seen: Look, brand: str, host: str) -> str:
    """A machine that pushes cannot be asked, but a relay may have heard it call."""
    ours = {machine.serial for machine in seen.settings.machines}
    callers = {
        caller.serial: caller.sender
        for _, caller in seen.replica(None).state.pc.callers
        if caller.brand == brand and caller.serial and caller.serial not in ours
    }
    found = [serial for serial, sender in callers.items() if sender == host]
    if len(found) == 1:
        return found[0]
    heard = ", ".join(f"{serial} at {sender}" for serial, sender in callers.items())
    label = "its MAC" if brand == "sintech" else "the serial number on its label"
    raise UsageError(
        f"Give {label} with --serial." + (f" These have called this PC: {heard}." if heard else "")
    )
