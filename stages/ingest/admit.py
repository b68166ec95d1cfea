"""Decides how the records of a read, a second read or a file are recorded. `pushes` has pushes.

Each record is one of: known already; history, which waits until a person asks for it; new, and
then sent, corrected or held as `punch_times` decides; or no punch yet, and kept raw.
"""

from collections.abc import Collection, Mapping
from functools import cache

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.brands import PULLED_BRANDS
from punchlog.events.clock import Now, shifted, wall_text
from punchlog.events.facts import ROWS_MAX, ArrivalWindow, ClockEpisode, ClockMeasured, Event, Hold
from punchlog.events.gaps import GapClosed
from punchlog.events.machines import Reading, ReadRequest
from punchlog.events.punch import Punch, RawRecord, key_of, staff_number_normaliser
from punchlog.stages.clocks import clock_timeline
from punchlog.stages.clocks.clock_timeline import timeline_with, unmeasured_timeline
from punchlog.stages.clocks.punch_times import TimeVerdict, judge
from punchlog.stages.ingest import gaps, history
from punchlog.stages.ingest.deduplication import SeenByDay, deduplicate, to_the_minute, with_repeats
from punchlog.stages.ingest.holds import after_measure, arrival_window, open_to_review
from punchlog.stages.ingest.recording import Recording, chunks
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.projectors.seen import UNDATED, SeenDay
from punchlog.stages.state import State


def days_needed(punches: Collection[Punch], undecoded: list[RawRecord]) -> set[str]:
    """Returns the days whose seen keys must be loaded before these records are admitted."""
    names = {punch.time[:10] for punch in punches}
    names.update(raw.time[:10] for raw in undecoded if raw.time)
    if undecoded or any(punch.origin for punch in punches):
        names.add(UNDATED)
    return names


def certainly_new(state: State, reading: Reading) -> int:
    """Returns how many of a reading's last punches are new, even if their keys are known."""
    marks = state.watermarks
    # Damage may have taken the cursor, and a machine that pushes may have sent them already.
    is_pulled = state.profile.brand in PULLED_BRANDS
    is_reliable = is_pulled and marks.history_noted and not marks.is_refilling
    return reading.certainly_new if is_reliable else 0


def admit_reading(
    state: State,
    days: SeenByDay,
    request: ReadRequest,
    reading: Reading,
    measured: ClockMeasured | None,
    now: Now,
    seconds: int = 0,
    is_interrupted: bool = False,
) -> list[Event]:
    """Returns the events that record a read: new punches, the clock, the watermark and any gaps.

    Whatever of the reading is still unseen after these events is history.

    `measured` is the machine's clock at this read, which has lasted `seconds`. A read that
    `is_interrupted` moves only the cursor: it does not show that the machine holds nothing more.
    """
    has_changed = measured is not None and clock_timeline.is_worth_logging(state, measured)
    clock_events = after_measure(state, measured, now) if measured and has_changed else []
    marks, recording = state.watermarks, Recording(state.ledger, "read", revisions=clock_events)
    skew, surely_new = measured.skew if measured else None, certainly_new(state, reading)
    cut = len(reading.punches) - surely_new
    old, fresh = history.split_history(state, days, reading.punches[:cut], skew, now)
    fresh += reading.punches[cut:]
    if not marks.history_noted:
        unasked = history.split_by_backfill(state, reading.older + old)[1]
        left = len(deduplicate(unasked, days, "read")[0]) + reading.older_unread
        recording.events.append(history.note_history(old, reading.raws, left))
    is_catching_up = marks.is_refilling or not (marks.history_noted and marks.read_to)
    since = marks.start if is_catching_up else gaps.unread_since(state, reading)
    window = arrival_window(state, since or now.utc, now, measured)
    verdicts = record_new(
        recording,
        state,
        days,
        fresh,
        window,
        measured,
        now,
        surely_new=surely_new,
        are_missed=marks.is_refilling,
    )
    raws = [raw for raw in reading.raws if not (raw.time and days[raw.time[:10]].has_decoded(raw))]
    undecoded = recording.add_undecoded(raws, days, history.history_before(state, now))
    if marks.history_noted and not (request.older or marks.is_refilling):
        recording.events += gaps.note_unreadable(state, undecoded, window)

    events = [*clock_events, *recording.events]
    if is_interrupted:
        return [*events, facts.WatermarkMoved(request.since, reading.cursor)]
    # The watermark never passes the present, by the PC's clock or the machine's.
    limit = shifted(wall_text(now.utc, state.profile.zone), min(skew or 0, 0))
    sound = (punch.time for each in verdicts if not each.hold for punch in each.punches)
    watermark = min(max([request.since, *sound]), limit)
    if (watermark, reading.cursor) != (marks.watermark, marks.cursor):
        events.append(facts.WatermarkMoved(watermark, reading.cursor))
    events += gaps.after_read(state, days, reading, verdicts, now)
    has_lost_place = reading.lost_place and reading.cursor == marks.cursor
    read = facts.MachineRead(recording.count, "read", request.thorough, seconds, has_lost_place)
    return [*events, read]


def record_new(
    recording: Recording,
    state: State,
    days: SeenByDay,
    punches: list[Punch],
    window: ArrivalWindow,
    measured: ClockMeasured | None,
    now: Now,
    *,
    surely_new: int = 0,
    are_missed: bool = False,
) -> list[TimeVerdict]:
    """Judges the times of the unseen punches, adds them to `recording` and returns the verdicts.

    The last `surely_new` are new whatever their keys. `are_missed` says that the unseen ones may
    lie among recorded ones, of any day since the start.
    """
    if not punches:
        return []
    zone = state.profile.zone
    timeline = timeline_with(state, measured) if measured else unmeasured_timeline(state, now)
    unseen, matches = deduplicate(punches, days, "read")
    new = with_repeats(
        punches, unseen, days, surely_new, lambda p: judge([p], window, timeline, zone)[0]
    )
    new = history.hold_reused_slots(new, days, recording)
    if are_missed and new:
        verdicts = _judge_among(new, punches, window, timeline, zone)
    else:
        verdicts = judge(new, window, timeline, zone)
    verdicts = open_to_review(history.with_inherited_holds(verdicts, state, window), state, now)
    recording.add(verdicts)
    recording.add_matches(matches)
    return verdicts


def _judge_among(
    new: list[Punch],
    punches: list[Punch],
    window: ArrivalWindow,
    timeline: list[ClockEpisode],
    zone: str,
) -> list[TimeVerdict]:
    """Returns verdicts on the new punches only, with their recorded neighbours as evidence."""
    wanted = set(map(key_of, new))
    # If a new punch repeats a key, only `new` has its occurrence, so `new` is judged alone.
    by_key = {key_of(punch): punch for punch in punches}
    together = list(by_key.values()) if wanted <= by_key.keys() else new
    verdicts = [
        each._replace(punches=[punch for punch in each.punches if key_of(punch) in wanted])
        for each in judge(together, window, timeline, zone)
    ]
    return [each for each in verdicts if each.punches]


def admit_older(wanted: list[Punch], state: State, days: SeenByDay, now: Now) -> list[Event]:
    """Returns the events that record history that a person asked for."""
    recording = Recording(state.ledger, "read")
    record_older(recording, state, days, wanted, now)
    return recording.events


def admit_history(punches: list[Punch], state: State, days: SeenByDay, now: Now) -> list[Event]:
    """Returns the events that record the unseen punches of a reading that has been admitted.

    Those are history. What nobody has asked for is held, so that a backfill needs no machine.
    """
    recording = Recording(state.ledger, "read")
    unseen, matches = deduplicate(punches, days, "read")
    zone = state.profile.zone
    new = with_repeats(punches, unseen, days, 0, lambda punch: history.judge_repeated(punch, zone))
    wanted, unasked = history.split_by_backfill(
        state, history.hold_reused_slots(new, days, recording)
    )
    recording.add(history.judge_old(wanted, state, now, is_in_order=True), older=True)
    recording.add([TimeVerdict(unasked, Hold("history"))], older=True)
    recording.add_matches(matches)
    return recording.events


def record_older(
    recording: Recording, state: State, days: SeenByDay, wanted: list[Punch], now: Now
) -> None:
    """Judges the unseen punches of history that was asked for, and adds them to `recording`."""
    unseen, matches = deduplicate(wanted, days, "read")
    zone = state.profile.zone
    new = with_repeats(wanted, unseen, days, 0, lambda punch: history.judge_repeated(punch, zone))
    new = history.hold_reused_slots(new, days, recording)
    recording.add(history.judge_old(new, state, now, is_in_order=True), older=True)
    recording.add_matches(matches)


def admit_file(
    state: State,
    days: SeenByDay,
    punches: list[Punch],
    undecoded: list[RawRecord],
    whole_minutes: bool,
    now: Now,
) -> list[Event]:
    """Returns the events that record an imported file.

    Importing a file asks for all that is in it, so matching held history is released too.
    """
    # A machine that is only imported from has its names from files, which may have lost zeros.
    if state.profile.names and state.profile.brand != "file":
        enrolled = cache(staff_number_normaliser(state.profile.names))
        punches = [
            p if enrolled(p.staff) == p.staff else replace(p, staff=enrolled(p.staff))
            for p in punches
        ]
    new, matches = deduplicate(punches, days, "file", whole_minutes=whole_minutes)
    recording = Recording(state.ledger, "file", whole_minutes=whole_minutes)
    # A file may be sorted by person, so its order shows nothing.
    recording.add(history.judge_old(new, state, now, is_in_order=False), older=True)
    recording.add_matches(matches)
    recording.add_undecoded(undecoded, days)
    if held := history.held_history(state):
        in_file = set(map(to_the_minute, punches))
        if asked := [(n, punch) for n, punch in held if to_the_minute(punch) in in_file]:
            recording.events += history.release_history(asked, state, now, "")
    return recording.events


def plan_second_read(state: State, chosen: Selection, now: Now) -> ReadRequest:
    """Returns the request that reads the chosen days again, or all since the start.

    History is fetched where it was asked for, or where the chosen days reach back into it.
    """
    marks, zone = state.watermarks, state.profile.zone
    start = wall_text(marks.start or now.utc, zone)
    since, older = start, marks.older_asked
    if chosen.first_day:
        since = max(start, f"{chosen.first_day}T00:00:00")
        last = min(chosen.last_day or start, start)[:10]
        older = [(chosen.first_day, last)] if chosen.first_day <= last else []
    since = min(since, wall_text(now.utc, zone))
    return ReadRequest(cursor=marks.cursor, thorough=True, since=since, older=tuple(older))


def within(reading: Reading, chosen: Selection) -> Reading:
    """Returns the reading with only the punches of the chosen days."""
    punches, older = (
        [punch for punch in each if chosen.has_day(punch.time[:10])]
        for each in (reading.punches, reading.older)
    )
    return replace(reading, punches=punches, older=older)


def admit_missed(reading: Reading, state: State, days: SeenByDay, now: Now) -> list[Event]:
    """Returns the events that record a second read's unseen punches, except for unasked history.

    The reading may be of some days only, so it moves no watermark and counts as no read.
    """
    skew = state.clocks.measure.skew if state.clocks.measure else None
    old, fresh = history.split_history(state, days, reading.punches, skew, now)
    recording, fresh_keys = Recording(state.ledger, "read"), set(map(key_of, fresh))
    wanted, _ = history.split_by_backfill(state, reading.older + old)
    wanted = [punch for punch in wanted if key_of(punch) not in fresh_keys]
    record_older(recording, state, days, wanted, now)
    window = arrival_window(state, state.watermarks.start or now.utc, now, None)
    record_new(recording, state, days, fresh, window, state.clocks.measure, now, are_missed=True)
    return recording.events


def undecoded_records(undated: SeenDay) -> list[RawRecord]:
    """Returns the kept raw records that have not been decoded yet."""
    return [raw for data, raw in undated.undecoded.items() if data not in undated.decoded_since]


def drop_undecoded(data: list[str], state: State, now: Now) -> list[Event]:
    """Returns the events that stop counting these raw records, which turned out to be no punches.

    Once no record of a machine that is read is left unreadable, their gap is closed too.
    """
    starts = range(0, len(data), ROWS_MAX)
    events: list[Event] = [facts.RawsRead(data[at : at + ROWS_MAX]) for at in starts]
    if state.ledger.unreadable <= len(data) and state.profile.brand in PULLED_BRANDS:
        events += (GapClosed(g.line) for g in gaps.open_gaps(state) if g.cause == "unreadable")
    return events


def admit_decoded(
    decoded: Mapping[str, Punch], state: State, days: SeenByDay, now: Now
) -> list[Event]:
    """Returns the events that record these punches. `decoded` maps a record's data to its punch.

    History is recorded and held, as if it were pushed. It has no fingerprint, so left unrecorded
    it would pass for new at the next full read.
    """
    undated = days[UNDATED]
    waiting = {data: punch for data, punch in decoded.items() if data not in undated.decoded_since}
    early = {p for data, p in waiting.items() if p.time < undated.history_before[data]}
    new, matches = deduplicate(list(waiting.values()), days, "read")
    start = wall_text(state.watermarks.start or now.utc, state.profile.zone)
    wanted, _ = history.split_by_backfill(state, [p for p in new if p in early or p.time < start])
    asked = set(wanted)
    old = [punch for punch in new if punch in early and punch not in asked]
    live = [punch for punch in new if punch not in early and punch not in asked]

    recording = Recording(state.ledger, "raw")
    recording.add(history.judge_old(wanted, state, now, is_in_order=True), older=True)
    recording.add([TimeVerdict(old, Hold("history"))], older=True)
    window = arrival_window(state, state.watermarks.start or now.utc, now, None)
    recording.add(judge(live, window, unmeasured_timeline(state, now), state.profile.zone))
    recording.add_matches(matches)
    return [*recording.events, *map(facts.RawsRead, chunks(list(waiting)))]
