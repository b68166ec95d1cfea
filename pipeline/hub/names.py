"""Records the names that PCs send, and tells each PC which version of them the hub holds.

The version is kept only until the machine's log is next loaded. It is then worked out from the
names in the log, so a hub that was restored or has lost lines gets the list again.
"""

from punchlog.events.facts import Event
from punchlog.events.fleet import Connector, MachineRow
from punchlog.events.machines import User
from punchlog.events.protocol import HeartbeatRequest, NameList
from punchlog.events.user_changes import Credentials, UsersCounted
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.reading.inbox import USERS_MAX
from punchlog.stages.features.names import counts_of, version_of, within_limits
from punchlog.stages.reads import note_users
from punchlog.stages.state import State


def own_machine(hub: Hub, pc: Connector, serial: str) -> MachineRow | None:
    """Returns the machine's row if this PC has it now. One that only had it may name nobody."""
    row = hub.fleet.machine(serial)
    return row if row and row.connector == pc.id else None


def versions_held(hub: Hub, pc: Connector, beat: HeartbeatRequest) -> dict[str, str]:
    """Returns the version of the names of each of the PC's machines, as the PC spells it."""
    held = {}
    for health in beat.machines:
        row = own_machine(hub, pc, health.serial)
        # A failed request makes the PC's uploads wait too, so a failing log asks for nothing.
        if row and (log := hub.machine_log(row)).is_open and not log.unsaved:
            if log.since_loading.names_version is None:
                names = log.state.profile.names
                log.since_loading.names_version = version_of(
                    names, counts_of(log.state.users, names)
                )
            held[health.serial] = log.since_loading.names_version
    return held


async def store_names(hub: Hub, row: MachineRow, part: NameList) -> None:
    """Records the new and changed names of one part of a list. Raises `StorageError`."""
    log, names = hub.machine_log(row), within_limits(part.names)
    known = log.state.profile.names
    users = [User(*each) for each in names.items() if len(known) < USERS_MAX or each[0] in known]
    await log.decide(lambda state, now: note_users(state, users))
    since = log.since_loading
    if part.counts is not None:
        since.counted = set() if part.is_first else since.counted
        if since.counted is not None:
            since.counted.update(part.counts.keys() & log.state.profile.names.keys())
        everyone = since.counted if part.version else None
        await log.decide(lambda state, now: _note_counts(state, part, everyone))
    if part.version:
        since.counted = None
    since.names_version = part.version


def _note_counts(state: State, part: NameList, everyone: set[str] | None) -> list[Event]:
    """Returns the event for a part's counts. `everyone` is all who are there, if that is known."""
    known, names = state.users.credentials, state.profile.names
    sent = {s: Credentials(*each) for s, each in (part.counts or {}).items() if s in names}
    changed = {staff: each for staff, each in sent.items() if known.get(staff) != each}
    if everyone is None:
        gone = [staff for staff in part.names if staff in known and staff not in sent]
    else:
        gone = [staff for staff in known if staff not in everyone]
    return [UsersCounted(changed, gone)] if changed or gone or not state.users.counted_at else []
