"""Learns which machine is at an address, before it is in the settings."""

from typing import Any

import anyio
from msgspec.structs import replace

from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.host.settings_file import parse_machine
from punchlog.adapters.machines.registry import open_reader
from punchlog.events.failures import Failure, Kind, UsageError
from punchlog.events.reading import MachineInfo
from punchlog.events.settings import Machine
from punchlog.events.words import roughly
from punchlog.pipeline.app import World
from punchlog.pipeline.look import Look
from punchlog.stages.decisions.reads import LOCK_SECONDS, PASSWORD_TRIES_MAX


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


def serial_of_caller(seen: Look, brand: str, host: str) -> str | None:
    found = [serial for serial, sender in _strangers(seen, brand).items() if sender == host]
    return found[0] if len(found) == 1 else None


def serial_needed(seen: Look, brand: str) -> UsageError:
    heard = ", ".join(f"{serial} at {at}" for serial, at in _strangers(seen, brand).items())
    label = "its MAC" if brand == "sintech" else "the serial number on its label"
    return UsageError(
        f"Give {label} with --serial." + (f" These have called this PC: {heard}." if heard else "")
    )
