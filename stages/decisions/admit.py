"""Admission: what becomes of the records that a read, a push or a file brings.

Each record is one of: known already; history, which waits until a person asks for it; new and
queued; new and held; or no punch yet, and kept raw.
"""

from collections.abc import Iterable
from datetime import timedelta

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import DAY, Now, shifted, wall_text
from punchlog.events.facts import Event, Hold
from punchlog.events.punch import Punch, RawRecord, fingerprint, fingerprint_of, own_spellings
from punchlog.events.reading import Reading, ReadRequest
from punchlog.events.spans import spans_of
from punchlog.stages.decisions.doubts import (
    RESET_BEFORE,
    Expectation,
    expect_in_file,
    expect_live,
    expect_older,
    judge,
)
from punchlog.stages.decisions.novelty import Days, sift, to_the_minute
from punchlog.stages.decisions.recording import Recording, by_day
from punchlog.stages.projectors.seen import UNDATED
from punchlog.stages.projectors.watermarks import LIVE_PUSH_PUNCHES_MAX, SETTLING, SILENCE
from punchlog.stages.runs import numbered
from punchlog.stages.state import State

# A first read later than this may find punches that were made since the start.
PROMPT_FIRST_READ = timedelta(minutes=1)
# The punch with which a person tries out a machine that they have only just pointed at us.
PUSH_START_GRACE = timedelta(minutes=15)
PUSHED_RAWS_MAX = 10_000
END_OF_TIME = "9999-12-31T23:59:59"


def days_needed(punches: Iterable[Punch], raws: list[RawRecord]) -> set[str]:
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
        recording.events.append(_note_history(history, reading.raws, left))
    expected = expect_live(state, now, skew=skew, missed_among=fresh if marks.is_refilling else ())
    sound = record_read(recording, days, fresh, expected)
    recording.add_raws(reading.raws, days, _history_before(state, now))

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


def split_history(
    state: State, days: Days, reading: Reading, skew: int | None, now: Now
) -> tuple[list[Punch], list[Punch]]:
    """What the machine held at the first read, and what came after."""
    if state.watermarks.history_noted:
        return _split_by_fingerprint(reading.punches, days)
    return _split_at_start(state, reading.punches, skew or 0, now)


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
    groups = judge(_hold_reused_slots(new, days, recording), expected)
    recording.add(groups, older=older)
    recording.add_twins(twins)
    return [punch for hold, rows in groups if not hold for punch in rows]


def admit_push(
    state: State, days: Days, punches: list[Punch], raws: list[RawRecord], now: Now
) -> list[Event]:
    marks, zone = state.watermarks, state.profile.zone
    start = wall_text(min(marks.start or now.utc, now.utc) - PUSH_START_GRACE, zone)
    new, twins = sift(punches, days, "push")
    old = _pushed_history(state, days, punches, start, now)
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
    recording.add_raws(raws, days, start if old or _is_replaying(state, now) else "", room)

    events = recording.events
    if not events:
        return []
    sound = [punch.time for hold, rows in groups if not hold for punch in rows]
    watermark = min(max(sound, default=""), wall_text(now.utc, zone))
    if watermark > marks.watermark:
        events.append(facts.WatermarkMoved(watermark))
    return [*events, facts.MachineRead(recording.count, "push")]


def _is_replaying(state: State, now: Now) -> bool:
    at = state.watermarks.replaying_at
    return at is None or abs(now.utc - at) <= SETTLING


def _pushed_history(
    state: State, days: Days, punches: list[Punch], start: str, now: Now
) -> set[Punch]:
    """A push does not say whether a date before the start is history's or a wrong clock's.

    A few punches at a time are people at the machine, unless it is in the middle of a replay.
    History comes by the hundred, with its own old resets among the sound dates.
    """
    early = [punch for punch in punches if punch.time < start]
    if not early:
        return set()
    is_bulk = len(punches) > LIVE_PUSH_PUNCHES_MAX
    dated = [punch for punch in early if punch.time >= RESET_BEFORE]
    if is_bulk and dated:
        return set(early)
    if not _is_replaying(state, now):
        due = state.watermarks.older_due
        dated = [p for p in dated if any(first <= p.time[:10] <= last for first, last in due)]
    return {*dated, *_split_by_fingerprint(early, days)[0]}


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
        spelt = own_spellings(state.profile.names)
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


def ask_for_older(state: State, days: facts.Days, by: str) -> list[Event]:
    """History that was pushed is here already, and only has to be released."""
    asked = [n for n, punch in held_history(state) if days[0] <= punch.time[:10] <= days[1]]
    released = [facts.PunchesRequeued(spans_of(asked), "asked_for", by)] if asked else []
    return [facts.OlderAsked(days, by), *released]


def held_history(state: State) -> list[tuple[int, Punch]]:
    return list(numbered(r for r in state.ledger.held if r.hold and r.hold.reason == "history"))


def _split_by_fingerprint(punches: list[Punch], days: Days) -> tuple[list[Punch], list[Punch]]:
    history: list[Punch] = []
    fresh: list[Punch] = []
    for punch in punches:
        noted = days[punch.time[:10]].history
        (history if noted and fingerprint_of(punch) in noted else fresh).append(punch)
    return history, fresh


def _history_before(state: State, now: Now) -> str:
    """The date before which a record that this read is the first to find is history."""
    start, health = state.watermarks.start, state.health
    if state.watermarks.history_noted:
        return ""
    is_late = health.failures or health.last_read or state.watermarks.has_predecessor
    if start and (is_late or now.utc - start > PROMPT_FIRST_READ):
        return wall_text(min(start, now.utc), state.profile.zone)
    return END_OF_TIME


def _split_at_start(
    state: State, punches: list[Punch], skew: int, now: Now
) -> tuple[list[Punch], list[Punch]]:
    """All that a machine holds at the first read is history, unless that read came late.

    It is late when the machine could not be reached at first, or when damage took our note of
    the history. Punches made since the start must then not be lost among the old ones.
    """
    first, last = _history_before(state, now), wall_text(now.utc + DAY, state.profile.zone)
    if first == END_OF_TIME:
        return punches, []
    skewed_first, skewed_last = shifted(first, skew), shifted(last, skew)
    is_recent = [first <= p.time <= last or skewed_first <= p.time <= skewed_last for p in punches]
    # The log is old records and then recent ones, with strays from wrong clocks on both sides.
    # The boundary is where the fewest are on the wrong side.
    boundary, best, balance = 0, 0, 0
    for index, recent in enumerate(is_recent, 1):
        balance += -1 if recent else 1
        if balance > best:
            boundary, best = index, balance
    before = list(zip(punches[:boundary], is_recent, strict=False))
    history = [punch for punch, recent in before if not recent]
    return history, [punch for punch, recent in before if recent] + punches[boundary:]


def split_by_asking(state: State, history: list[Punch]) -> tuple[list[Punch], list[Punch]]:
    wanted: list[Punch] = []
    unwanted: list[Punch] = []
    if not state.watermarks.older_asked:
        return wanted, history
    for day, punches in by_day(history).items():
        is_asked = any(first <= day <= last for first, last in state.watermarks.older_asked)
        (wanted if is_asked else unwanted).extend(punches)
    return wanted, unwanted


def _note_history(history: list[Punch], raws: list[RawRecord], left: int) -> facts.HistoryNoted:
    days = {
        day: b"".join([*map(fingerprint_of, rows), *(_with_person(p) for p in rows if p.origin)])
        for day, rows in by_day(history).items()
    }
    for raw in raws:
        if raw.time:
            days[raw.time[:10]] = days.get(raw.time[:10], b"") + fingerprint(raw.time, raw.data)
    return facts.HistoryNoted(left, days)


def _with_person(punch: Punch) -> bytes:
    return fingerprint(punch.time, f"{punch.origin}\n{punch.staff}")


def _hold_reused_slots(new: list[Punch], days: Days, recording: Recording) -> list[Punch]:
    """A record that names a user slot may be a leaver's, if the slot had another user or none."""
    kept = days[UNDATED].raws if UNDATED in days else {}

    def is_reused(punch: Punch) -> bool:
        if punch.origin in kept:
            return True
        noted = days[punch.time[:10]].history
        names_person = punch.origin.startswith(f"{punch.staff}\n")
        return (
            not names_person and fingerprint_of(punch) in noted and _with_person(punch) not in noted
        )

    reused = [punch for punch in new if punch.origin and is_reused(punch)]
    if not reused:
        return new
    recording.add([(Hold("slot"), reused)])
    if read := [punch.origin for punch in reused if punch.origin in kept]:
        recording.events.append(facts.RawsRead(read))
    held = set(reused)
    return [punch for punch in new if punch not in held]
