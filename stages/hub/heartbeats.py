"""Decides what the hub records of a PC's heartbeat."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from punchlog.events.clock import Now
from punchlog.events.facts import Event
from punchlog.events.fleet import MachineRow
from punchlog.events.hub import ActivityReceived, LogFlagged, MachineVouched, PcReported
from punchlog.events.protocol import ActivityLine, HeartbeatRequest, LineRef, LogHead
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.state import MARK_BYTES, HubState, Reports, activity_hash

# A heartbeat that says nothing new is logged this often. The latest is in memory all the same.
LOGGED_EVERY = timedelta(minutes=15)
VOUCHED_EVERY = timedelta(minutes=10)
HEADS_MAX = 2000


def follow_heads(
    held: list[LogHead], sent: list[LogHead]
) -> tuple[list[LogHead], list[LogFlagged]]:
    """Returns the new heads of a PC's logs, and a flag for each log that went back or forked.

    A head moves on only once the PC has shown the line that the hub holds.
    """
    heads, flags = {head.machine: head for head in held}, []
    for head in sent:
        old = heads.get(head.machine)
        shown = LineRef(head.line, head.sum) if old and head.line <= old.line else head.known
        if old and old.line:
            if shown is None or (shown.line != old.line and head.line > old.line):
                continue
            if shown != (was := LineRef(old.line, old.sum)):
                is_back = head.line < old.line
                flag = LogFlagged(head.machine, "backwards" if is_back else "forked", was, shown)
                flags.append(flag)
        if old or len(heads) < HEADS_MAX:
            heads[head.machine] = LogHead(head.machine, head.line, head.sum)
    return list(heads.values()), flags


def unseen_activity(reports: Reports, lines: list[ActivityLine]) -> list[ActivityLine]:
    """Returns the activity lines that are new, as a PC whose answer was lost sends them again."""
    if not lines:
        return []
    marks = reports.activity_marks
    seen = {marks[at : at + MARK_BYTES] for at in range(0, len(marks), MARK_BYTES)}
    return [line for mark, line in {activity_hash(e): e for e in lines}.items() if mark not in seen]


def heartbeat_events(
    reports: Reports,
    beat: HeartbeatRequest,
    activity: list[ActivityLine],
    flags: list[LogFlagged],
    now: datetime,
) -> list[Event]:
    """Returns the events for a heartbeat: flags, new activity and, if due, the beat itself."""
    events: list[Event] = [*flags]
    if unseen := unseen_activity(reports, activity):
        events.append(ActivityReceived(unseen))
    last, at = reports.beat, reports.reported_at
    is_due = at is None or abs(now - at) >= LOGGED_EVERY
    has_changed = last is None or _significant_fields(beat) != _significant_fields(last)
    if flags or is_due or has_changed or beat.missing not in (None, reports.missing):
        events.append(PcReported(beat))
    return events


def _significant_fields(beat: HeartbeatRequest) -> object:
    """Returns the parts of a heartbeat in which a change is logged at once.

    Counts and times are left out, as they change at every beat.
    """
    return (
        beat.version,
        beat.can_compare,
        beat.can_write_people,
        [each.people for each in beat.machines],
        [(each.serial, each.error and each.error.kind) for each in beat.machines],
        [(each.kind, each.machine) for each in beat.problems],
        [replace(each, punches=[]) for each in beat.waiting],
        [each.machine for each in beat.logs],
    )


def note_delivered_through(
    through: datetime, connector: str, state: HubState, moment: Now
) -> list[Event]:
    """Records the time up to which a PC says that it has delivered all of a machine's punches.

    A small advance is logged only now and then. A step back is logged at once, as a shift may be
    waiting on it.
    """
    now = moment.utc
    to, known, at = min(through, now), state.watermarks.caught_up, state.arrivals.vouched_at
    is_due = known is None or at is None or to < known or abs(now - at) >= VOUCHED_EVERY
    is_large_step = known is not None and to - known > 2 * VOUCHED_EVERY
    return [MachineVouched(to, connector)] if to != known and (is_due or is_large_step) else []


def drained_replaced_machines(fleet: Fleet, pc: str, beat: HeartbeatRequest) -> list[MachineRow]:
    """Returns the PC's replaced machines that it no longer reads and has no punches of."""
    rows = fleet.machines_ever_of(pc)
    if not (replaced := [row for row in rows if row.replaced_by and row.connector == pc]):
        return []
    in_use = [m.serial for m in beat.machines if m.active or m.queued]
    unfinished = list(map(fleet.machine, (*in_use, *(group.machine for group in beat.waiting))))
    return [row for row in replaced if row not in unfinished]
