"""Empties a machine's own log, once every record of it is safe in ours.

    Logged          Then                                    After a kill here, the next read
    ClearBegun      Lock, read everything, and save it      Unlocks
    ClearOrdered    Check the count and the tail, erase     Sees whether it was erased, and unlocks
    ClearEnded                                              Is an ordinary one

Only a person's request ever erases, and each request does so at most once.
"""

from contextlib import suppress
from typing import Literal, NamedTuple

import anyio

from punchlog.events.failures import Failure
from punchlog.events.gaps import ClearBegun, ClearOrdered, GapFound
from punchlog.events.log_erasing import SupportsErasing
from punchlog.events.machines import Reader
from punchlog.events.settings import Machine
from punchlog.pipeline.reading.collecting import keep_every_record
from punchlog.pipeline.reading.connecting import visit
from punchlog.pipeline.reading.finishing_a_clear import finish_clear
from punchlog.pipeline.reading.read import read_machine
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import MachineSet


class ClearOutcome(NamedTuple):
    # The log was `empty` already, `changed` while it was locked, or the order was `ignored`.
    kind: Literal["cleared", "empty", "changed", "ignored"]
    records: int = 0
    # Someone punched although it was locked, just after it was erased.
    is_lock_ignored: bool = False


async def clear_machine_log(machines: MachineSet, machine: Machine, by: str) -> ClearOutcome:
    """Clears a ZKTeco's log. After a `Failure`, the machine's state tells how far it got."""
    # An ordinary read comes first, as it follows a machine that has moved.
    await read_machine(machines, machine)
    async with visit(machines, machine) as (journal, reader):
        await journal.commit(ClearBegun(by))
        try:
            return await _clear(machines, machine, journal, reader)
        except BaseException:
            if journal.state.watermarks.is_clearing:
                with anyio.CancelScope(shield=True), suppress(Failure):
                    await finish_clear(journal, reader)
            raise


async def _clear(
    machines: MachineSet, machine: Machine, journal: Journal, reader: Reader
) -> ClearOutcome:
    assert isinstance(reader, SupportsErasing)
    eraser = reader.log_eraser()
    await eraser.lock()
    reading = await keep_every_record(machines, machine, journal, reader)
    records = len(reading.punches) + len(reading.raws)
    if not records:
        await finish_clear(journal, reader)
        return ClearOutcome("empty")
    await journal.commit(ClearOrdered())
    checked_at = machines.time.utc()
    try:
        is_ordered = await eraser.erase_if_unchanged(reading)
    except Failure:
        # The order may have been obeyed, with only its answer lost.
        if not await eraser.if_erased(reading.cursor):
            raise
        is_ordered = True
    if not is_ordered:
        await finish_clear(journal, reader, may_be_erased=False)
        return ClearOutcome("changed", records)
    erased = await eraser.if_erased(reading.cursor)
    is_lock_ignored = bool(erased and erased.has_records)
    if is_lock_ignored:
        # People are punching at this very moment, so one of them may have come just too early.
        await journal.commit(GapFound("machine_log", checked_at, machines.time.utc()))
    if not await finish_clear(journal, reader):
        return ClearOutcome("ignored", records)
    return ClearOutcome("cleared", records, is_lock_ignored)
