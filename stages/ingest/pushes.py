"""Decides how a push is recorded: its new punches, its history, and what it shows of the clock.

1. A punch that is recorded already is dropped, unless it may be a new one with an old stamp (see
   `deduplication`). Where that cannot be told, a gap is recorded.
2. The last punch's stamp is evidence about the machine's clock (see `clock_timeline`).
3. A punch that was made before the machine's start is history, and is held until it is asked for.
4. The rest are sent, corrected or held as `punch_times` decides.

For example, a machine that was added on Monday first calls on Tuesday, and pushes its whole log.
Last month's punches are held as history, and those since it was added are queued. If it misses the
answer and pushes them again, nothing more is recorded.
"""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import clock, facts
from punchlog.events.clock import DAY, RESET_BEFORE, Now, instant_of, is_repeated, wall_text
from punchlog.events.facts import ArrivalWindow, ClockEpisode, ClockMeasured, Event, Hold
from punchlog.events.gaps import GapFound
from punchlog.events.punch import STATUS_NONE, Punch, RawRecord, key_of
from punchlog.stages.clocks import clock_timeline
from punchlog.stages.clocks.clock_timeline import timeline_with, unmeasured_timeline
from punchlog.stages.clocks.punch_times import SLACK, TimeVerdict, judge, judge_each
from punchlog.stages.ingest import history, holds
from punchlog.stages.ingest.deduplication import SeenByDay, deduplicate, recorded_as, with_repeats
from punchlog.stages.ingest.gaps import note_backlog, note_unreadable, open_gaps
from punchlog.stages.ingest.recording import Recording
from punchlog.stages.projectors.clocks import CLOSE_SECONDS
from punchlog.stages.projectors.watermarks import PUSH_START_GRACE
from punchlog.stages.state import State

PUSHED_RAWS_MAX = 10_000
# The delay of a push varies by about this much, so a smaller change of skew is not logged.
PUSH_STEP_SECONDS = 15


class Push(Struct, frozen=True):
    """The records of one push, with what the relay knows of the machine's queue."""

    punches: list[Punch]
    raws: list[RawRecord] = []
    # From an access controller, which gives one event a different direction live and stored.
    is_access: bool = False
    # From its stored table, which it sends whole when it is asked.
    is_stored: bool = False
    # The machine has had nothing waiting at some time since it connected.
    is_settled: bool = False
    # Seconds since it was last known to have nothing waiting.
    waited: float | None = None
    # It had sent nothing for some minutes before this.
    follows_idle: bool = False
    # It is the first push since a pause too long for a retry, or for the rest of a resent log.
    follows_long_pause: bool = False
    # The punches that the machine has only just sent before, as when it missed our answer.
    resent: frozenset[Punch] = frozenset()
    # Any of them may have come before: we have asked for punches, or have just started.
    may_be_resent: bool = True


def admit_push(state: State, days: SeenByDay, push: Push, now: Now) -> list[Event]:
    """Returns the events that record a push, or none if it brings nothing new."""
    marks, zone = state.watermarks, state.profile.zone
    start = min(marks.start or now.utc, now.utc) - PUSH_START_GRACE
    punches = _without_other_directions(push.punches, days) if push.is_access else push.punches
    unseen, matches = deduplicate(punches, days, "push")
    known = set(punches).difference(unseen) if len(unseen) < len(punches) else set[Punch]()
    if resent := known & push.resent:
        punches = [punch for punch in punches if punch not in resent]
    may_repeat = not push.may_be_resent and _may_be_new(known - resent, state, days, push)
    surely_new = len(punches) if may_repeat else 0
    since = _waiting_since(state, push, start, now)
    observed = _observe_clock(state, replace(push, punches=punches), unseen, surely_new, since, now)
    measured = observed if isinstance(observed, ClockMeasured) else None
    window = holds.arrival_window(state, since, now, measured)
    timeline = timeline_with(state, measured) if measured else unmeasured_timeline(state, now)
    new = with_repeats(
        punches, unseen, days, surely_new, lambda p: judge([p], window, timeline, zone)[0]
    )
    old = _history_among(new, state, days, push, window, timeline, start, now)
    wanted, unasked = history.split_by_backfill(state, [punch for punch in new if punch in old])
    live = [punch for punch in new if punch not in old] if old else new

    clock_events = _clock_events(state, observed, now)
    recording = Recording(state.ledger, "push", revisions=clock_events)
    recording.add(history.judge_old(wanted, state, now, is_in_order=True), older=True)
    # Until the clock is known, these may yet prove to be a slow clock's new punches.
    as_history = Hold("history", window=None if state.clocks.measure or measured else window)
    recording.add(holds.open_to_review([TimeVerdict(unasked, as_history)], state, now), older=True)
    verdicts = _judge_live(live, window, timeline, zone, measured)
    verdicts = history.with_inherited_holds(verdicts, state, window)
    verdicts = holds.open_to_review(verdicts, state, now)
    recording.add(verdicts)
    recording.add_matches(matches)
    room = max(PUSHED_RAWS_MAX - state.ledger.unreadable, 0)
    is_replay = old or _is_in_history(state, push)
    history_before = wall_text(start, zone) if is_replay else ""
    undecoded = recording.add_undecoded(push.raws, days, history_before, room)
    if not (is_replay or push.is_stored or marks.older_due):
        recording.events += note_unreadable(state, undecoded, window)
    if dropped := resent if surely_new else known:
        recording.events += _gap_for_dropped_repeats(state, days, push, dropped, window)
    if not recording.events:
        return []
    recording.events += _gap_for_stopped_clock(state, measured, window)

    events = [*clock_events, *recording.events]
    sound = [punch.time for each in verdicts if not each.hold for punch in each.punches]
    events += note_backlog(state, sound, now)
    watermark = min(max(sound, default=""), wall_text(now.utc, zone))
    if watermark > marks.watermark:
        events.append(facts.WatermarkMoved(watermark))
    # A punch that came as it was made had nothing waiting behind it.
    is_behind = not _shows_liveness(measured) or push.waited is None
    return [*events, facts.MachineRead(recording.count, "push", is_behind=is_behind)]


def unseen_in(push: Push, days: SeenByDay) -> list[Punch]:
    """Returns the punches of a push that are not recorded on these days."""
    punches = _without_other_directions(push.punches, days) if push.is_access else push.punches
    return deduplicate(punches, days, "push")[0]


def _without_other_directions(punches: list[Punch], days: SeenByDay) -> list[Punch]:
    """Drops an access controller's punches that were recorded with another direction.

    Nobody passes a door twice in one second, so the two are one event.
    """
    return [
        punch
        for punch in punches
        if not any(
            key_of(replace(punch, status=status)) in days[punch.time[:10]].keys
            for status in (0, 1, STATUS_NONE)
            if status != punch.status
        )
    ]


def _waiting_since(state: State, push: Push, start: datetime, now: Now) -> datetime:
    """Returns the earliest time at which a punch of this push can have been made.

    Punches that the machine was asked for may be older than the rest.
    """
    marks = state.watermarks
    if push.is_stored or marks.is_refilling:
        return start
    since = marks.pushed_to or start
    if push.waited is not None:
        since = now.utc - timedelta(seconds=push.waited)
    began = wall_text(start, state.profile.zone)[:10]
    for first, last in marks.older_due:
        if last >= began:
            since = min(since, max(start, instant_of(max(first, began), state.profile.zone)))
    return since


def _may_be_new(known: set[Punch], state: State, days: SeenByDay, push: Push) -> bool:
    """Whether these recorded keys can be new punches with old stamps.

    A key that a right clock stamped shows that the machine is sending its log again.
    """
    return bool(known) and all(
        _may_have_stopped_at(punch.time, state, push)
        or is_repeated(punch.time, state.profile.zone)
        or _was_wrongly_stamped(punch, state, days)
        for punch in known
    )


def _may_have_stopped_at(stamp: str, state: State, push: Push) -> bool:
    """Whether the clock may be standing still at this stamp, as the last that it was seen to show.

    A right clock's stamp also comes again as one batch of a log that is being resent.
    """
    sighting, latest = state.clocks.sighting, state.clocks.sighting or state.clocks.measure
    if not latest or latest.face != stamp:
        return False
    is_off = sighting is not None and sighting.is_off
    return is_off or (push.follows_long_pause and stamp >= state.watermarks.newest)


def _was_wrongly_stamped(punch: Punch, state: State, days: SeenByDay) -> bool:
    return any(punch.time == episode.stopped_at for episode in state.clocks.timeline) or any(
        event.hold and event.hold.reason == "clock"
        for event, _ in recorded_as(punch, days[punch.time[:10]])
    )


def _gap_for_dropped_repeats(
    state: State, days: SeenByDay, push: Push, dropped: set[Punch], window: ArrivalWindow
) -> list[Event]:
    """Records a gap if punches that were dropped as known may be new ones from a wrong clock."""
    stamps = {episode.stopped_at for episode in state.clocks.timeline[-1:]}
    newest = state.watermarks.newest
    is_unprompted = push.follows_long_pause and not push.may_be_resent
    if is_unprompted and all(punch.time == newest for punch in dropped):
        # The clock may have stopped at its last right stamp, and no later punch need ever show it.
        stamps.add(newest)
    if not (push.is_stored or state.watermarks.older_due):
        # What we ask for at each start is dated near our own time, unlike a reset clock's stamps.
        near = wall_text(window.since - DAY, state.profile.zone)
        recorded = (event for name, day in days.items() if name < near for event in day.recorded)
        held = (event for event in recorded if event.hold and event.hold.reason == "clock")
        resent = {punch.time for punch in push.resent}
        stamps |= {punch.time for event in held for punch in event.punches} - resent
    is_known = any(
        gap.cause == "same_stamp" and gap.first <= window.since and gap.last >= window.until - SLACK
        for gap in open_gaps(state)
    )
    if is_known or not any(punch.time in stamps for punch in dropped):
        return []
    return [GapFound("same_stamp", window.since, window.until)]


def _gap_for_stopped_clock(
    state: State, measured: ClockMeasured | None, window: ArrivalWindow
) -> list[Event]:
    """Records a gap when the clock first proves to have stopped.

    Until now, a second punch by a person who had that stamp could pass for a resent record. The
    log keeps no trace of those, so the gap is recorded whether or not one came.
    """
    episode, known = measured and measured.episodes[-1], state.clocks.timeline[-1:]
    if not (episode and episode.earliest and episode.stopped_at):
        return []
    is_new_stop = not any(each.number == episode.number for each in known)
    return [GapFound("same_stamp", episode.earliest, window.until)] if is_new_stop else []


def _observe_clock(
    state: State, push: Push, unseen: list[Punch], surely_new: int, since: datetime, now: Now
) -> ClockMeasured | facts.ClockSighted | None:
    """Returns what the push shows of the clock, which is nothing unless its last punch is new."""
    if not push.punches:
        return None
    last = push.punches[-1]
    is_stopped = last.time == state.clocks.stopped_at
    is_new = bool(unseen) and unseen[-1].time == last.time
    if not (is_new or surely_new):
        return None
    earliest = clock_timeline.corrected_pc_time(state, min(since, now.utc))
    follows_idle = push.follows_idle or is_stopped
    return clock_timeline.observe_push(
        state, last.time, earliest, now, is_settled=push.is_settled, follows_idle=follows_idle
    )


def _clock_events(
    state: State, observed: ClockMeasured | facts.ClockSighted | None, now: Now
) -> list[Event]:
    if not isinstance(observed, ClockMeasured):
        return [observed] if observed else []
    sighting = state.clocks.sighting
    if sighting or clock_timeline.is_worth_logging(state, observed, PUSH_STEP_SECONDS):
        return holds.after_measure(
            state, observed, now, sighting if _shows_liveness(observed) else None
        )
    return []


def _shows_liveness(measured: ClockMeasured | None) -> bool:
    """Whether the push's last punch came as it was made, which only a running clock can show."""
    return measured is not None and not measured.episodes[-1].stopped_at


def _judge_live(
    punches: list[Punch],
    window: ArrivalWindow,
    timeline: list[ClockEpisode],
    zone: str,
    measured: ClockMeasured | None,
) -> list[TimeVerdict]:
    """Judges pushed punches that are not history, and marks holds that a measure may settle."""
    verdicts = judge(punches, window, timeline, zone)
    if not any(each.hold for each in verdicts):
        return verdicts
    if _shows_liveness(measured):
        # The last of them is what measured the clock, so it was made just now.
        windows = [*[window] * (len(punches) - 1), replace(window, since=window.until)]
        return judge_each(punches, windows, timeline, zone)
    return [
        each._replace(hold=replace(each.hold, awaits_measure=True))
        if each.hold and each.is_explained and not measured
        else each
        for each in verdicts
    ]


def _is_in_history(state: State, push: Push) -> bool:
    """Whether the machine is still sending its history, which comes first and without a pause."""
    marks = state.watermarks
    is_first_contact = not (marks.newest or marks.pushed_to or push.is_settled)
    return is_first_contact or (marks.is_replaying and not push.follows_idle)


def _history_among(
    new: list[Punch],
    state: State,
    days: SeenByDay,
    push: Push,
    window: ArrivalWindow,
    timeline: list[ClockEpisode],
    start: datetime,
    now: Now,
) -> set[Punch]:
    """Returns the punches that are stamped before the start, and were made before it too.

    The rest are new, and from a clock that is behind.
    """
    marks, zone = state.watermarks, state.profile.zone
    began = wall_text(start, zone)
    early = [punch for punch in new if punch.time < began]
    if any(episode.error < -CLOSE_SECONDS for episode in timeline):
        verdicts = judge(early, window, timeline, zone)
        early = [punch for each in verdicts if not each.is_explained for punch in each.punches]
    for held in state.clocks.inherited:
        early = [punch for punch in early if not held.first <= punch.time <= held.last]
    if not early:
        return set()
    dated = [punch.time for punch in early if punch.time >= RESET_BEFORE]
    # One running clock cannot have stamped a longer span than has passed since the start.
    spans = clock.seconds_between(min(dated), max(dated)) if dated else 0
    is_too_long = dated == sorted(dated) and spans > (now.utc - start + SLACK).total_seconds()
    is_replay = push.is_stored or is_too_long or _is_in_history(state, push)
    # Stamps of a reset clock are history if sound dates come with them. Alone, they are likely new.
    if is_replay and dated:
        return set(early)
    asked = (punch for punch in early if facts.covers(marks.older_due, punch.time[:10]))
    return {*asked, *history.split_by_fingerprint(early, days)[0]}
