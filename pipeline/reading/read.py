"""Reads a machine: measures its clock, records what is new or asked for, and wakes the sender."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from punchlog.adapters.machines.registry import decode_records, records_of_no_punch
from punchlog.events import facts
from punchlog.events.clock import Now
from punchlog.events.facts import Event, PunchSource
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.machines import HasClock, InterruptedRead, Reader, Reading, ReadRequest
from punchlog.events.punch import Punch, RawRecord
from punchlog.events.settings import Machine
from punchlog.pipeline.discovery import following, routes
from punchlog.pipeline.reading.connecting import list_users, set_clock, visit
from punchlog.pipeline.reading.doubles import admit_from_machine
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import Logs, MachineSet
from punchlog.stages import reads
from punchlog.stages.clocks import clock_timeline, setting
from punchlog.stages.ingest import admit
from punchlog.stages.ingest.admit import admit_decoded, admit_older, admit_reading, days_needed
from punchlog.stages.ingest.deduplication import SeenByDay, by_day, deduplicate, is_all_known
from punchlog.stages.ingest.gaps import after_refill
from punchlog.stages.ingest.history import split_by_backfill
from punchlog.stages.ingest.recording import recorded_in
from punchlog.stages.ingest.status_swap import note_swap, swap_for_read
from punchlog.stages.projectors.seen import UNDATED
from punchlog.stages.state import State

CHUNK_PUNCHES = 10_000
# A callback that runs between chunks. It takes the number of punches that are still to come.
BetweenChunks = Callable[[int], Awaitable[None]]
USERS_AGAIN_SECONDS = 3600


async def read_machine(
    machines: MachineSet, machine: Machine, between: BetweenChunks | None = None
) -> int:
    """Reads a machine, and returns how many punches were recorded. Raises `Failure`.

    Older punches are recorded in chunks, and `between` may send each chunk. A machine that keeps
    failing is searched for, and read at once if it is found.
    """
    if routes.second_addresses(machines):
        await routes.refresh_networks(machines)
    try:
        return await _read_at_current_address(machines, machine, between)
    except StorageError:
        raise
    except Failure:
        if not await following.search_after_failure(machines, machine):
            raise
    return await _read_at_current_address(machines, machine, between)


async def _read_at_current_address(
    machines: MachineSet, machine: Machine, between: BetweenChunks | None
) -> int:
    async with visit(machines, machine) as (journal, reader):
        request, reading, recorded = await read_in_visit(machines, machine, journal, reader)
        if not request.older:
            return recorded
        # Live reads go on while the older punches are sent, and must not fetch them too.
        machines.fetching_older.add(machine.serial)
    try:
        return recorded + await record_older(machines, journal, request, reading, between)
    finally:
        machines.fetching_older.discard(machine.serial)


async def read_in_visit(
    machines: MachineSet, machine: Machine, journal: Journal, reader: Reader, whole: bool = False
) -> tuple[ReadRequest, Reading, int]:
    """Records a machine's new punches, and returns the request, the reading and their number.

    With `whole`, the read is thorough even if none is due.
    """
    began, listing = machines.world.clock.monotonic(), machines.user_listings[machine.serial]
    # An earlier command listed the users after each read that brought a punch.
    listing.unchanged_at = listing.unchanged_at or journal.state.health.last_read
    rewound, seen_at = None, machines.time.now()
    if clock_time := await _read_clock(reader):
        await machines.logs.hear_clock(journal, clock_time.isoformat())
        seen_at = machines.time.now()
        rewound = setting.rewind_if_set_back(journal.state, clock_time, seen_at)
    request = reads.plan_read(journal.state, machines.time.now(), rewound)
    request = replace(request, swap_status=swap_for_read(journal.state, machines.system_log.state))
    request = replace(request, thorough=request.thorough or whole)
    if machine.serial in machines.fetching_older:
        request = replace(request, older=())

    interruption = None
    try:
        reading = await reader.punches(request)
    except InterruptedRead as error:
        reading, interruption = error.reading, error.failure
    trimmed = await trim_reading(journal, reading)

    def admission(state: State, days: SeenByDay, now: Now) -> list[Event]:
        # A push may have measured the clock, or moved the watermark, while the read was under way.
        measured = clock_timeline.measure(state, clock_time, seen_at) if clock_time else None
        planned = replace(request, since=reads.plan_read(state, now, rewound).since)
        seconds = int(machines.world.clock.monotonic() - began)
        is_interrupted = interruption is not None
        admitted = admit_reading(
            state, days, planned, trimmed, measured, now, seconds, is_interrupted
        )
        admitted = [*note_swap(state, request, reading), *admitted]
        return [rewound, *admitted] if rewound else admitted

    punches = trimmed.older + trimmed.punches
    events = await admit_from_machine(machines.logs, journal, punches, trimmed.raws, admission)
    # A read that finds nothing new logs just one event, and need not wake the sender.
    if journal.state.ledger.queued.count and len(events) > 1:
        machines.on_queued()
    if interruption:
        raise interruption

    if request.thorough or _are_users_due(machines, journal, events):
        # Names are optional, so failing to get them must not fail a read that is already saved.
        with suppress(Failure):
            await list_users(machines, journal, reader)
    if machine.set_clock and clock_time and setting.should_set(journal.state, machines.time.now()):
        with suppress(Failure):
            await set_clock(machines, journal, reader)
    return request, reading, recorded_in(events)


async def _read_clock(reader: Reader) -> datetime | None:
    """Returns the time that the machine's clock shows, or None if it cannot be read."""
    if not isinstance(reader, HasClock):
        return None
    try:
        return await reader.clock()
    except Failure as failure:
        # A machine that will not tell the time can still give its punches.
        if failure.kind in (Kind.BAD_REPLY, Kind.UNSUPPORTED_FIRMWARE):
            return None
        raise


def _are_users_due(machines: MachineSet, journal: Journal, events: Sequence[Event]) -> bool:
    """Whether to list the users: at once for a new number, and else within an hour of any punch.

    A known number is no proof that the list is current, as it may have passed to a joiner.
    """
    recorded = (event for event in events if isinstance(event, facts.PunchesRecorded))
    staff = {punch.staff for event in recorded for punch in event.punches}
    listing = machines.user_listings[journal.serial]
    unknown = {each for each in staff if each not in journal.state.profile.names} - listing.sought
    listing.sought |= unknown
    listing.is_due |= bool(staff)
    is_old = machines.world.clock.monotonic() - listing.at >= USERS_AGAIN_SECONDS
    return bool(unknown) or (listing.is_due and is_old)


def day_chunks(punches: list[Punch]) -> Iterator[list[Punch]]:
    """Splits punches into chunks of whole days, oldest first."""
    chunk: list[Punch] = []
    for _, day in sorted(by_day(punches).items()):
        chunk += day
        if len(chunk) >= CHUNK_PUNCHES:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


async def without_known_days(
    journal: Journal, punches: list[Punch], path: PunchSource
) -> list[Punch]:
    """Returns the punches, without the days on which every punch is already known."""
    known: set[str] = set()
    for chunk in map(by_day, day_chunks(punches)):
        days = await journal.days_at_hand(chunk.keys())
        known.update(name for name, rows in chunk.items() if is_all_known(rows, days[name], path))
    return [punch for punch in punches if punch.time[:10] not in known] if known else punches


async def trim_reading(journal: Journal, reading: Reading) -> Reading:
    """Returns the reading without the days that `admit_reading` would find nothing new in."""
    marks = journal.state.watermarks
    # Three cases need the whole reading: the first read notes everything as history, a refill
    # judges each punch by its neighbours, and a read that lost its cursor is searched for overlap.
    if not marks.history_noted or marks.is_refilling or reading.lost_place:
        return reading
    cut = len(reading.punches) - admit.certainly_new(journal.state, reading)
    punches = await without_known_days(journal, reading.punches[:cut], "read")
    return replace(reading, punches=punches + reading.punches[cut:], older=[])


async def record_older(
    machines: MachineSet,
    journal: Journal,
    request: ReadRequest,
    reading: Reading,
    between: BetweenChunks | None,
) -> int:
    """Records the requested history in a reading, and returns how many punches that was.

    The request stands until the last event is logged, so the next read resumes an interrupted one.
    """
    wanted, unasked = split_by_backfill(journal.state, reading.older + reading.punches)
    recorded, to_come = 0, len(wanted)
    for chunk in day_chunks(wanted):
        events = await admit_from_machine(
            machines.logs, journal, chunk, [], partial(admit_older, chunk)
        )
        recorded += recorded_in(events)
        to_come -= len(chunk)
        machines.on_queued()
        if between and to_come:
            await between(to_come)
    left = reading.older_unread
    for chunk in day_chunks(unasked):
        days = await journal.days_at_hand(days_needed(chunk, []))
        left += len(deduplicate(chunk, days, "read")[0])
    fetched = facts.OlderFetched(list(request.older), left, recorded)
    await journal.decide(partial(after_refill, fetched))
    return recorded


async def retry_undecoded(logs: Logs, journal: Journal) -> None:
    """Decodes and admits those of a log's undecoded records that can now be decoded.

    This must precede any read, which would mistake history that now decodes for new punches.
    """
    configured = journal.state.profile.configured
    if not (configured and journal.state.ledger.unreadable):
        return
    raws: list[RawRecord] = []

    def collect(state: State, days: SeenByDay, now: Now) -> list[Event]:
        raws.extend(admit.undecoded_records(days[UNDATED]))
        return []

    await journal.admit([UNDATED], collect)
    if decoded := decode_records(raws, journal.state.profile.swaps_status):
        admission = partial(admit_decoded, decoded)
        await admit_from_machine(logs, journal, list(decoded.values()), raws, admission)
    if (no_punches := records_of_no_punch(raws)) or decoded:
        await journal.decide(partial(admit.drop_undecoded, no_punches))
