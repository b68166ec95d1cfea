"""The doctor's check of one machine. It reads no punch, and changes nothing on the machine."""

import os
from contextlib import suppress
from functools import partial

import anyio

from punchlog.adapters.network.failures import network_failure
from punchlog.events.discovery import HTTP_PORT, HTTPS_PORT
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.machines import HasClock, SupportsLogFill
from punchlog.events.ports import Network
from punchlog.events.problems import advise
from punchlog.events.settings import Machine
from punchlog.pipeline.doctor.context import CheckContext, look_up
from punchlog.pipeline.doctor.pc import free_bytes
from punchlog.pipeline.reading.connecting import visit
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.stages.features import discovery
from punchlog.stages.features.discovery import at_current_address, port_of, sign_in_wait
from punchlog.stages.state import State
from punchlog.stages.status.doctor import MachineCheckup

PROBE_SECONDS = 5
ROOM_TO_RECORD_BYTES = 10**6
_TOO_SLOW = "It was too slow to say whether its password is right, and more tries could lock it."


async def check_machine(
    context: CheckContext, machine: Machine, state: State, seconds: float
) -> MachineCheckup:
    """Checks a machine within `seconds`: by signing in if that is safe, else by connecting."""
    machines, located = context.machines, at_current_address(machine, state)
    seen = MachineCheckup(serial=machine.serial, name=machine.name, brand=machine.brand)
    try:
        with anyio.fail_after(seconds):
            await look_up(context.world.network, located.host, located.host, seconds)
            # Some machines take one connection at a time.
            if machines and not await _wait_until_idle(machines, machine):
                seen.left_out = "was busy with a read, so it is judged by its last one"
            elif machines and _can_record(machines, machine):
                await _sign_in(machines, machine, seen)
            elif machine.udp:
                seen.left_out = "cannot be signed in to just now, so it is judged by its last read"
            else:
                await _probe_ports(context.world.network, located)
                seen.left_out = "answers; its password, serial and clock cannot be checked just now"
    except StorageError:
        seen.left_out = "was not checked, as its log cannot be written"
    except Failure as failure:
        seen.failure = failure
    except TimeoutError as error:
        seen.failure = network_failure(error, f"{located.host}:{_ports(located)[0]}")
    return seen


async def _wait_until_idle(machines: MachineSet, machine: Machine) -> bool:
    """Waits for any read of the machine to end, and returns whether there is time to sign in.

    A read that ends too late for that is still worth waiting for, as its result is up to date.
    """
    began, lock = anyio.current_time(), machines.visits[machine.serial]
    seconds = anyio.current_effective_deadline() - began
    with anyio.move_on_after(seconds * 0.9):
        while lock.locked():
            await anyio.sleep(0.02)
    return anyio.current_time() - began <= seconds / 2 and not lock.locked()


def _can_record(machines: MachineSet, machine: Machine) -> bool:
    """Returns whether the machine's log can be written, which signing in requires.

    Only the log remembers a wrong password, and a few unrecorded tries would lock the machine.
    """
    folder = machines.logs.folder.log_of(machine.serial)
    with suppress(OSError):
        newest = sorted(folder.glob("*.jsonl"))[-1:]
        return (
            not machines.logs.journals[machine.serial].unsaved
            and all(os.access(path, os.W_OK) for path in (folder, *newest))
            and free_bytes(folder) > ROOM_TO_RECORD_BYTES
        )
    return False


async def _sign_in(machines: MachineSet, machine: Machine, seen: MachineCheckup) -> None:
    """Signs in to the machine, and notes its clock and how full it is in `seen`."""
    state, now = machines.logs.journals[machine.serial].state, machines.time.now()
    is_backing_off = sign_in_wait(state, now, machines.settings_stamp)
    if discovery.unanswered_sign_in_wait(state, now) and not is_backing_off:
        raise Failure(Kind.CONNECT_TIMEOUT, advise(_TOO_SLOW, "sync_waits_longer"))
    async with visit(machines, machine) as (_, reader):
        try:
            if isinstance(reader, HasClock):
                seen.clock_reading = await reader.clock(), machines.world.clock.utc()
        except Failure as failure:
            _raise_if_fatal(failure)
        try:
            seen.fill = await reader.fill() if isinstance(reader, SupportsLogFill) else None
        except Failure as failure:
            _raise_if_fatal(failure)


def _raise_if_fatal(failure: Failure) -> None:
    """Re-raises a timeout, a wrong password or a demand to wait, and ignores other failures.

    A machine that will not report its clock or its record count can still give its punches.
    """
    if failure.wait_seconds or failure.kind in (Kind.CONNECT_TIMEOUT, Kind.WRONG_PASSWORD):
        raise failure


async def _probe_ports(network: Network, machine: Machine) -> None:
    """Raises `Failure` unless one of the machine's TCP ports connects. It sends no password."""
    failures = []
    for port in _ports(machine):
        dial = partial(network.dial, machine.host, port, udp=False, timeout=PROBE_SECONDS)
        try:
            return (await network.offload(dial)).close()
        except OSError as error:
            failures.append(network_failure(error, f"{machine.host}:{port}"))
    raise failures[0]


def _ports(machine: Machine) -> tuple[int, ...]:
    """Returns the ports to try. The default HTTP port adds HTTPS, as the reader tries that too."""
    port = port_of(machine)
    return (port, HTTPS_PORT) if port == HTTP_PORT and not machine.port else (port,)
