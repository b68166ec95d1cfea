"""Brings a machine's punches into the log before something is done that could erase them."""

from functools import partial

from punchlog.events.gaps import HistoryKept
from punchlog.events.machines import Reader, Reading
from punchlog.events.settings import Machine
from punchlog.pipeline.reading.connecting import visit
from punchlog.pipeline.reading.doubles import admit_from_machine
from punchlog.pipeline.reading.read import day_chunks, read_in_visit, read_machine, record_older
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.stages.ingest.admit import admit_history
from punchlog.stages.ingest.recording import recorded_in


async def collect_punches(machines: MachineSet, machine: Machine) -> None:
    """Reads a machine, so that removing a person from it loses no punch. Raises `Failure`."""
    # An ordinary read comes first, as it follows a machine that has moved.
    await read_machine(machines, machine)
    # A ZKTeco may erase a deleted user's punches, however old they are.
    if machine.brand == "zkteco":
        async with visit(machines, machine) as (journal, reader):
            await keep_every_record(machines, machine, journal, reader)


async def keep_every_record(
    machines: MachineSet, machine: Machine, journal: Journal, reader: Reader
) -> Reading:
    """Reads a ZKTeco's whole log, and returns the reading once all of it is saved in ours.

    History that nobody has asked for is held, and not sent.
    """
    request, reading, _ = await read_in_visit(machines, machine, journal, reader, whole=True)
    if request.older:
        await record_older(machines, journal, request, reading, None)
    kept = 0
    for chunk in day_chunks(reading.punches):
        admission = partial(admit_history, chunk)
        kept += recorded_in(await admit_from_machine(machines.logs, journal, chunk, [], admission))
    if kept or journal.state.watermarks.older_left:
        await journal.commit(HistoryKept(kept))
        machines.on_queued()
    return reading
