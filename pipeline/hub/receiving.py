"""Stores what a PC sends: its heartbeats, and its punches under the serial as it spells it.

A punch's id is a hash that includes the serial, so another spelling would give it another id.
"""

from contextlib import suppress
from functools import partial
from itertools import pairwise

from msgspec.structs import replace

from punchlog.adapters.config.settings_file import parse_machine
from punchlog.events.clock import wall_text
from punchlog.events.failures import StorageError, UsageError
from punchlog.events.fleet import Connector, MachineRow, MachineSaved
from punchlog.events.hub import UploadReceived
from punchlog.events.protocol import HeartbeatAnswer, HeartbeatRequest, MachineHealth
from punchlog.events.punch import Punch
from punchlog.pipeline.hub.comparing import ask_to_compare, is_proven
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.names import own_machine, versions_held
from punchlog.stages.hub import heartbeats
from punchlog.stages.hub.machines import list_version, note_replaced, save_machine_row
from punchlog.stages.hub.overview import SILENT_AFTER


async def store_upload(
    hub: Hub, pc: Connector, row: MachineRow, spelling: str, batch: str, punches: list[Punch]
) -> int:
    """Stores an upload, and returns after fsync how many punches were new. Raises `Failure`."""
    company, received = hub.companies[pc.company], UploadReceived(pc.id, batch, 0, 0)
    if company.has_punches_of(row.serial):
        return await company.receive(row, received, punches)
    # The PC's other requests must not write to the log while its serial can still be respelt.
    async with (await hub.pc(pc)).lock:
        if spelling != row.serial and row.connector == pc.id:
            with suppress(UsageError):
                await hub.change(lambda fleet: respell_serial(hub, spelling, f"the PC {pc.name}"))
        row = hub.fleet.machine(row.serial) or row
        return await company.receive(row, received, punches)


def stays_elsewhere(hub: Hub, row: MachineRow) -> list[tuple[str, str]]:
    """Returns the first and last stamp of each past stay in another company that really used it.

    A company that has none of its punches may have been given the machine by mistake. The first
    stay also has all that is from before it, as a retired machine's has all until the next.
    """
    return [
        (wall_text(stay.since, stay.zone) if index else "", wall_text(following.since, stay.zone))
        for index, (stay, following) in enumerate(pairwise(hub.fleet.stays.get(row.serial, ())))
        if stay.company != row.company
        and (company := hub.companies.get(stay.company))
        and company.has_punches_of(row.serial)
    ]


def respell_serial(hub: Hub, spelling: str, by: str) -> list[MachineSaved]:
    """Returns the events that change how a machine's serial is spelt.

    Raises `UsageError` if punch ids were made from the old spelling, or an earlier PC may yet
    upload such punches.
    """
    old = hub.fleet.machine(spelling)
    assert old
    serial = parse_machine({"brand": old.brand, "serial": spelling, "host": "any"}, "it").serial
    former_pcs = (pc for pc in hub.former_pcs(old) if pc.id != old.connector)
    may_get_punches = any(pc.standing == "confirmed" for pc in former_pcs)
    if may_get_punches or any(each.has_punches_of(old.serial) for each in hub.companies.values()):
        raise UsageError(
            f"That is the serial of {old.name} itself. It stays spelt {old.serial}, as the ids of "
            "its punches are made from that."
        )
    return save_machine_row(old, replace(old, serial=serial), by, hub.now())


async def handle_heartbeat(
    hub: Hub, row: Connector, sent: HeartbeatRequest, signed_at: float
) -> HeartbeatAnswer:
    """Records a heartbeat, and returns the answer to it. Raises `StorageError`."""
    pc = await hub.pc(row)
    async with pc.lock:
        known_heads = pc.beat.logs if pc.beat else []
        # A heartbeat that arrives out of order would make a log seem to have gone backwards.
        if is_latest := signed_at >= min(pc.beat_signed_at, hub.now().timestamp()):
            heads, flags = heartbeats.follow_heads(known_heads, sent.logs)
            machines = [_with_true_older(hub, row, health) for health in sent.machines]
            # These may be another company's punches, so only their number is shown to this one.
            waiting = [
                replace(group, punches=[]) if group.reason == "machine_moved" else group
                for group in sent.waiting
            ]
            beat = replace(sent, machines=machines, waiting=waiting, activity=[], logs=heads)
        else:
            beat, heads, flags = pc.beat or sent, known_heads, []
        await pc.log.change(
            lambda state, now: heartbeats.heartbeat_events(
                state.reports, beat, sent.activity, flags, now.utc
            )
        )
        if not (pc.reporting_since and pc.seen_at) or hub.now() - pc.seen_at > SILENT_AFTER:
            pc.reporting_since = hub.now()
        pc.beat, pc.seen_at = beat, hub.now()
        asked = ask_to_compare(hub, row, beat) if is_latest else []
        if is_latest:
            pc.beat_signed_at = signed_at
            await _record_completeness(hub, row, beat)
    return HeartbeatAnswer(
        list_version(hub.fleet, row), heads, asked, versions_held(hub, row, sent)
    )


def _with_true_older(hub: Hub, pc: Connector, health: MachineHealth) -> MachineHealth:
    """Takes what earlier PCs delivered off a PC's count of a machine's older punches.

    To a new PC all that the machine held at its start is older, and only the hub knows better. This
    is done as the heartbeat arrives, when the PC's counts and the hub's are of the same moment.
    """
    row = own_machine(hub, pc, health.serial) if health.older else None
    if not (row and any(each.company == pc.company for each in hub.former_pcs(row))):
        return health
    ledger = hub.machine_log(row).state.ledger
    on_hub = ledger.recorded - ledger.held.count - ledger.dismissed.count
    from_earlier_pcs = max(on_hub - health.delivered, 0)
    # A machine drops its oldest records first. If it has dropped delivered ones, none is older.
    return replace(health, older=max(health.older - from_earlier_pcs, 0))


async def _record_completeness(hub: Hub, pc: Connector, beat: HeartbeatRequest) -> None:
    """Logs how far each machine is completely delivered, and which replaced ones are finished."""
    view = hub.view_of(pc)
    for row in hub.fleet.machines_of(pc.id):
        if (health := view.health_of(row)) and health.complete_to:
            log = hub.machine_log(row)
            with suppress(StorageError):
                if is_proven(log, pc, beat):
                    note = partial(heartbeats.note_delivered_through, health.complete_to, pc.id)
                    await log.change(note)
    for row in heartbeats.drained_replaced_machines(hub.fleet, pc.id, beat):
        log = hub.machine_log(row)
        # A machine that never had a punch is left out of the heartbeat, and is not compared.
        is_reported = any(hub.fleet.machine(each.serial) is row for each in beat.machines)
        with suppress(StorageError):
            if is_proven(log, pc, beat) or not is_reported:
                await log.decide(partial(note_replaced, row, ""))
