"""Checks and records a PC's upload. The hub does not judge times again, and no punch is too old."""

import re
from datetime import datetime, timedelta

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import Now, wall_text, with_offsets
from punchlog.events.delivery import PublicPunch
from punchlog.events.facts import Event
from punchlog.events.fleet import Connector, MachineRow
from punchlog.events.hub import UploadReceived
from punchlog.events.punch import Key, Punch, is_staff_number, key_of, punch_ids
from punchlog.events.spans import Spans, spans_of, union, without
from punchlog.stages.clocks.punch_times import TimeVerdict
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.ingest.recording import Recording
from punchlog.stages.ingest.waiting import resend_events
from punchlog.stages.projectors.ledger import Ledger
from punchlog.stages.runs import spans_of_runs
from punchlog.stages.state import State

THE_HUB = "the hub"
# A PC that lost a machine has this long to fetch its list again, in case the answer was lost.
MOVING_LASTS = timedelta(minutes=10)
_TIME = re.compile(r"[1-8]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d(?::\d\d)?)", re.ASCII)


class UploadRefusedError(Exception):
    """An upload has a punch that the hub refuses. `code` tells the PC why."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def row_for(fleet: Fleet, pc: Connector, serial: str) -> MachineRow | None:
    """Returns the machine's row if the PC has it, or had it and may still have punches queued."""
    row = fleet.machine(serial)
    if row is None or not (row.connector == pc.id or pc.id in row.former):
        return None
    # The machine may be another company's by now, but what this PC read is its own company's.
    return replace(row, company=pc.company)


def checked_punches(
    row: MachineRow, pc: Connector, serial: str, sent: list[PublicPunch]
) -> list[Punch]:
    """Returns an upload's punches in stored form. Raises `UploadRefusedError`."""
    in_hub_zone = with_offsets([_without_offset(punch.time) for punch in sent], row.zone)
    punches = [
        Punch(
            p.staff,
            p.time[:19],
            p.status,
            p.verify,
            "",
            "",
            p.original_time and _without_offset(p.original_time),
            # The PC's offset stands, also where the hub's zone would give those digits another.
            "" if p.time == usual else p.time[19:].replace("Z", "+00:00"),
            p.occurrence,
        )
        for p, usual in zip(sent, in_hub_zone, strict=True)
    ]
    if not all(is_staff_number(p.staff) and 0 <= p.status < 2**32 > p.verify >= 0 for p in punches):
        raise UploadRefusedError("bad_punch", "A staff number, status or verify cannot be right.")
    if not all(0 < punch.occurrence < 2**32 for punch in punches):
        raise UploadRefusedError("bad_punch", "An occurrence is counted from 1.")
    if punch_ids(serial, punches) != [punch.id for punch in sent]:
        raise UploadRefusedError("bad_id", "A punch's id is not the hash of its machine and key.")
    if row.connector != pc.id and (notified_at := row.former[pc.id]):
        until = wall_text(notified_at + MOVING_LASTS, row.zone)
        if any(punch.time > until for punch in punches):
            message = "The machine was no longer this PC's by then."
            raise UploadRefusedError("machine_moved", message)
    return punches


def check_company(
    row: MachineRow, pc: Connector, punches: list[Punch], elsewhere: list[tuple[str, str]]
) -> None:
    """Refuses punches that are stamped within these spans, in which other companies had it.

    Their staff numbers would be taken for this company's people. The PC parks them, so none is
    lost, and a person can let them in by marking the machine as shared.
    """
    # A PC that has lost the machine read it in its own office, and `checked_punches` limits that.
    if row.connector != pc.id or row.is_shared:
        return
    if any(first < punch.time <= last for first, last in elsewhere for punch in punches):
        message = "Another company may have had the machine when that punch was made."
        raise UploadRefusedError("machine_moved", message)


def _without_offset(time: str) -> str:
    """Returns a time without its UTC offset. Raises `UploadRefusedError` if it is malformed."""
    try:
        if _TIME.fullmatch(time) and datetime.fromisoformat(time):
            return time[:19]
    except ValueError:
        pass
    raise UploadRefusedError("bad_time", "A time must be like 2026-03-02T09:01:07+05:30.")


def days_of(punches: list[Punch]) -> set[str]:
    """Returns the days that the machine stamped on these punches."""
    return {(punch.original_time or punch.time)[:10] for punch in punches}


def admit_upload(
    received: UploadReceived, punches: list[Punch], state: State, days: SeenByDay, now: Now
) -> list[Event]:
    """Returns the events that record an upload's unseen punches.

    An id is the hash of a key, so to drop a known key is to drop a repeated id.
    """
    unseen: dict[Key, Punch] = {}
    for punch in punches:
        if (key := key_of(punch)) not in days[key[1][:10]].keys:
            unseen.setdefault(key, punch)
    asked_for = _history_asked_for(punches, state.ledger, days)
    if not unseen:
        return asked_for
    recording = Recording(state.ledger, "upload")
    recording.add([TimeVerdict(list(unseen.values()))])
    # A shifted punch is filed under the day that it moved to, and its key under the day it left.
    original_keys = [
        (number, replace(punch, time=punch.original_time, original_time=""))
        for event in recording.events
        if isinstance(event, facts.PunchesRecorded)
        for number, punch in enumerate(event.punches, event.first)
        if punch.original_time
    ]
    recording.add_matches(original_keys)
    received = replace(received, new=len(unseen), repeats=len(punches) - len(unseen))
    return [received, *recording.events, *asked_for]


def _history_asked_for(punches: list[Punch], ledger: Ledger, days: SeenByDay) -> list[Event]:
    """Releases history that a machine pushed to the hub, if a PC now uploads it for a backfill."""
    entries = (entry for day in days.values() for entry in day.recorded)
    history = [entry for entry in entries if entry.hold and entry.hold.reason == "history"]
    if not history:
        return []
    keys = set(map(key_of, punches))
    numbers = (n for e in history for n, p in enumerate(e.punches, e.first) if key_of(p) in keys)
    held = spans_of_runs(ledger.held.find(spans_of(numbers)))
    return [facts.PunchesRequeued(held, "asked_for")] if held else []


def keep_on_hub(state: State, spans: Spans, batch_id: str) -> list[Event]:
    """Records punches as delivered to the hub itself, where they are not to go to a destination."""
    name, zone = state.profile.name, state.profile.zone
    started = facts.BatchStarted(batch_id, spans, THE_HUB, name, zone)
    return [started, facts.BatchDelivered(batch_id, spans, THE_HUB)] if spans else []


def kept_only_on_hub(ledger: Ledger) -> Spans:
    """Returns the punches that count as delivered, but have gone no further than the hub."""
    elsewhere = union(s for to, spans in ledger.received.items() if to != THE_HUB for s in spans)
    return without(ledger.delivered, elsewhere)


def forward_kept_punches(punches: dict[int, Punch], state: State, now: Now) -> list[Event]:
    """Queues for the destination those of these punches that were kept only on the hub."""
    return resend_events(punches, kept_only_on_hub(state.ledger), "")
