"""Admission: what becomes of the records that a read, a push or a file brings.

Each record is one of: known already; history, which waits until a person asks for it; new and
queued; new and held; or no punch yet, and kept raw.
"""

from collections.abc import Collection
from functools import cache

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import Now, shifted, wall_text
from punchlog.events.facts import Event, Hold
from punchlog.events.punch import Punch, RawRecord, own_spellings
from punchlog.events.reading import Reading, ReadRequest
from punchlog.events.spans import spans_of
from punchlog.stages.decisions.doubts import (
    Expectation,
    expect_in_file,
    expect_live,
    expect_older,
    judge,
)
from punchlog.stages.decisions.history import (
    held_history,
    history_before,
    hold_reused_slots,
    is_replaying,
    note_history,
    pushed_history,
    split_by_asking,
    split_history,
)
from punchlog.stages.decisions.novelty import Days, sift, to_the_minute
from punchlog.stages.decisions.recording import Recording
from punchlog.stages.projectors.seen import UNDATED
from punchlog.stages.projectors.watermarks import PUSH_START_GRACE, SILENCE
from punchlog.stages.state import State

PUSHED_RAWS_MAX = 10_000


def days_needed(punches: Collection[Punch], raws: list[RawRecord]) -> set[str]:
    """The days of seen keys that admitting these will look at."""
    names = {punch.time[:10] for punch in punches}
    if raws or any(punch.origin for punch in punches):
        names.add(UNDATED)
    return names


def admit_reading(
    state: State, days: Days, request: ReadRequest, reading: Reading, skew: int | None, now: Now
) -> list[Event]:
    """Records what is new. After this, whatever of the reading is still unseen is history."""
    marks, recording = state.watermarks, Recording(state.ledger, "read")
    history, fresh = split_history(state, days, reading, skew, now)
    if not marks.history_noted:
        unasked = split_by_asking(state, reading.older + history)[1]
        left = len(sift(unasked, days, "read")[0]) + reading.older_unread
        recording.events.append(note_history(history, reading.raws, left))
    expected = expect_live(state, now, skew=skew, missed_among=fresh if marks.is_refilling else ())
    sound = record_read(recording, days, fresh, expected)
    recording.add_raws(reading.raws, days, history_before(state, now))

    events = recording.events
    # Never past now, on our clock or the machine's.
    limit = shifted(wall_text(now.utc, state.profile.zone), min(skew or 0, 0))
    watermark = min(max([request.since, *(punch.time for punch in sound)]), limit)
    if (watermark, reading.cursor) != (marks.watermark, marks.cursor):
        events.append(facts.WatermarkMoved(watermark, reading.cursor))
    return [*events, facts.MachineRead(recording.count, thorough=request.thorough)]


def admit_older(wanted: list[Punch], state: State, days: Days, now: Now) -> list[Event]:
    """History that a person asked for."""
    recording = Recording(state.ledger, "read")
    record_read(recording, days, wanted, expect_older(state, now, floor=""), older=True)
    return recording.events


def record_read(
    recording: Recording,
    days: Days,
    punches: list[Punch],
    expected: Expectation,
    *,
    older: bool = False,
) -> list[Punch]:
    """Records those that are unseen, and returns the ones that are queued."""
    new, twins = sift(punches, days, "read")
    groups = judge(hold_reused_slots(new, days, recording), expected)
    recording.add(groups, older=older)
    recording.add_twins(twins)
    return [punch for hold, rows in groups if not hold for punch in rows]


def admit_push(
    state: State,
    days: Days,
    punches: list[Punch],
    raws: list[RawRecord],
    now: Now,
    *,
    is_bulk: bool,
) -> list[Event]:
    """One bulk push, or any number of live ones."""
    marks, zone = state.watermarks, state.profile.zone
    start = wall_text(min(marks.start or now.utc, now.utc) - PUSH_START_GRACE, zone)
    new, twins = sift(punches, days, "push")
    old = pushed_history(state, days, punches, start, now, is_bulk=is_bulk)
    wanted, history = split_by_asking(state, [punch for punch in new if punch in old])
    live = [punch for punch in new if punch not in old] if old else new

    recording = Recording(state.ledger, "push")
    recording.add([(None, wanted), (Hold("history"), history)], older=True)
    was_silent = marks.last_call is not None and now.utc - marks.last_call > SILENCE
    since = marks.last_call if was_silent else now.utc
    missed_among = punches if marks.is_refilling else ()
    groups = judge(live, expect_live(state, now, since=since, missed_among=missed_among))
    recording.add(groups)
    recording.add_twins(twins)
    room = max(PUSHED_RAWS_MAX - state.ledger.unreadable, 0)
    recording.add_raws(raws, days, start if old or is_replaying(state, now) else "", room)

    events = recording.events
    if not events:
        return []
    sound = [punch.time for hold, rows in groups if not hold for punch in rows]
    watermark = min(max(sound, default=""), wall_text(now.utc, zone))
    if watermark > marks.watermark:
        events.append(facts.WatermarkMoved(watermark))
    return [*events, facts.MachineRead(recording.count, "push")]


def admit_file(
    state: State,
    days: Days,
    punches: list[Punch],
    raws: list[RawRecord],
    whole_minutes: bool,
    now: Now,
) -> list[Event]:
    """Importing a file is asking for all that is in it, history too."""
    if state.profile.names:
        spelt = cache(own_spellings(state.profile.names))
        punches = [
            p if spelt(p.staff) == p.staff else replace(p, staff=spelt(p.staff)) for p in punches
        ]
    new, twins = sift(punches, days, "file", whole_minutes=whole_minutes)
    recording = Recording(state.ledger, "file", whole_minutes=whole_minutes)
    recording.add(judge(new, expect_in_file(state, now)), older=True)
    recording.add_twins(twins)
    recording.add_raws(raws, days)
    if held := held_history(state):
        in_file = set(map(to_the_minute, punches))
        if asked := [number for number, punch in held if to_the_minute(punch) in in_file]:
            recording.events.append(facts.PunchesRequeued(spans_of(asked), "asked_for"))
    return recording.events
