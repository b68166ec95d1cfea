"""Opens a connection to a machine (a visit), and lists its users or sets its clock over one."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from zoneinfo import ZoneInfo

import anyio
from msgspec.structs import replace

from punchlog.adapters.machines.registry import open_reader
from punchlog.events import facts
from punchlog.events.clock import Now, wall_text
from punchlog.events.facts import Event
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.machines import HasClock, Reader, User
from punchlog.events.problems import combine, stored_failure
from punchlog.events.settings import Machine
from punchlog.events.words import roughly
from punchlog.pipeline.discovery.identity import CredentialGuard, note_mac, verify_serial
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.stages import reads
from punchlog.stages.clocks import clock_timeline, setting
from punchlog.stages.features.discovery import at_current_address, sign_in_wait
from punchlog.stages.state import State

# Readers have deadlines of their own. This one is for a reader that fails to keep them.
VISIT_SECONDS_MAX = 3600

log = logging.getLogger(__name__)


@asynccontextmanager
async def visit(machines: MachineSet, machine: Machine) -> AsyncIterator[tuple[Journal, Reader]]:
    """Yields a machine's journal and reader, once the machine has proved its serial.

    A machine has one visit at a time. A `Failure` is logged, and then raised. A clear of its log
    that was interrupted is finished first.
    """
    # The stamp is taken before waiting for the lock, while `machine` still matches the settings.
    stamp = machines.settings_stamp
    async with machines.visits[machine.serial]:
        journal = await machines.journal_of(machine)
        machine, health = at_current_address(machine, journal.state), journal.state.health
        if machine.serial in machines.signed_in:
            machines.signed_in.remove(machine.serial)
        elif left := sign_in_wait(journal.state, machines.time.now(), stamp):
            assert health.kind
            last = stored_failure("reading", health.kind, health.message)
            raise Failure(health.kind, combine(last, f"The next try is in {roughly(left)}."))
        network = CredentialGuard(machines.logs, machine)
        reader = open_reader(machine, network)
        try:
            with anyio.fail_after(VISIT_SECONDS_MAX):
                await network.prepare()
                await verify_serial(machine, reader)
                await note_mac(machines.logs, machine, journal)
                if journal.state.watermarks.is_clearing:
                    # This is seldom needed, so an idle service does not load it.
                    from punchlog.pipeline.reading.finishing_a_clear import finish_clear

                    await finish_clear(journal, reader)
                yield journal, reader
        except StorageError:
            raise
        except Exception as error:
            failure = _as_failure(error, machine)
            network.is_sign_in_unanswered &= not failure.wait_seconds
            excused = reads.excuse_first_refusal(journal.state, failure)
            failed = reads.note_failure(journal.state, excused or failure, stamp)
            await journal.commit(replace(failed, is_first_refusal=bool(excused)))
            raise excused or failure from None
        finally:
            with anyio.CancelScope(shield=True):
                await network.note_unanswered_sign_in()
                await reader.close()


def _as_failure(error: Exception, machine: Machine) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, TimeoutError):
        return Failure(Kind.CONNECT_TIMEOUT, "The read did not end within an hour.")
    log.error("Reading %s met a fault", machine.name, exc_info=error)
    return Failure(Kind.INTERNAL, f"Please report this {type(error).__name__} in punchlog.")


async def list_users(machines: MachineSet, journal: Journal, reader: Reader) -> list[User]:
    listing = machines.user_listings[journal.serial]
    listing.at, listing.is_due = machines.world.clock.monotonic(), False
    asked_at, users = machines.time.utc(), await reader.users()
    before = (
        wall_text(listing.unchanged_at, journal.state.profile.zone) if listing.unchanged_at else ""
    )
    await journal.decide(lambda state, now: reads.note_users(state, users, before))
    listing.unchanged_at = asked_at
    return users


async def set_clock(machines: MachineSet, journal: Journal, reader: Reader, by: str = "") -> int:
    """Sets a clock that has just been measured, and returns how many seconds ahead it was.

    It is measured again at once, so that the timeline knows just when it jumped.
    """
    assert isinstance(reader, HasClock)
    last, before = journal.state.clocks.measure, machines.time.now()
    skew = last.skew if last else 0
    # By setting the clock, a person confirms the configured zone, so no steady offset is kept.
    time = before.utc + timedelta(seconds=0 if by else journal.state.clocks.steady_offset)
    try:
        await reader.set_clock(time.astimezone(ZoneInfo(journal.state.profile.zone)))
    except Failure as failure:
        await journal.commit(facts.ClockNotSet(failure.kind, str(failure)))
        raise
    clock_time = None
    with suppress(Failure):
        clock_time = await reader.clock()

    def note(state: State, now: Now) -> list[Event]:
        if clock_time is None:
            return [facts.ClockSet(skew, by)]
        measured = clock_timeline.measure(state, clock_time, now, unseen_since=before.utc)
        rewound = setting.rewind_if_set_back(state, clock_time, now)
        return [facts.ClockSet(skew, by), measured, *([rewound] if rewound else [])]

    await journal.decide(note)
    return skew
