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


def _strangers(seen: Look, brand: str) -> dict[str, str]:
    """Serial -> address, of the machines that have called a relay and are not ours."""
    return {
        caller.serial: caller.sender
        for _, caller in seen.replica(None).state.pc.callers
        if caller.brand == brand and caller.serial and not seen.settings.machine(caller.serial)
    }


def serial_of_caller(seen: Look, brand: str, host: str) -> str | None:
    found = [serial for serial, sender in _strangers(seen, brand).items() if sender == host]
    return found[0] if len(found) == 1 else None


def serial_needed(seen: Look, brand: str) -> UsageError:
    heard = ", ".join(f"{serial} at {at}" for serial, at in _strangers(seen, brand).items())
    label = "its MAC" if brand == "sintech" else "the serial number on its label"
    return UsageError(
        f"Give {label} with --serial." + (f" These have called this PC: {heard}." if heard else "")
    )
