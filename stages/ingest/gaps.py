"""Finds and describes the spans whose punches may be lost, and asks a machine for them again."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events import gaps as gap_events
from punchlog.events.brands import BRANDS
from punchlog.events.clock import Now, instant_of, wall_text
from punchlog.events.facts import ArrivalWindow, Event
from punchlog.events.gaps import CAUSES, Cause, FillMeasured, GapFound, LogEnd, LogShortened
from punchlog.events.machines import LogFill, Reading
from punchlog.events.problems import Message, advise, remedy
from punchlog.events.punch import RawRecord
from punchlog.stages.clocks.clock_timeline import corrected_pc_time
from punchlog.stages.clocks.punch_times import SLACK, TimeVerdict
from punchlog.stages.ingest.deduplication import SeenByDay, is_all_known
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.office import Finding
from punchlog.stages.projectors.clocks import CLOSE_SECONDS
from punchlog.stages.projectors.gaps import Gap
from punchlog.stages.projectors.watermarks import can_be_asked
from punchlog.stages.reads import rewind
from punchlog.stages.state import State

# A machine that was in touch this lately when it was removed was removed on purpose.
IN_TOUCH = timedelta(minutes=15)
FULL_PERCENT = 90
GAP_REMEDIES: dict[Cause, Message] = {
    "machine_log": "Ask who worked then, or import a USB export that has those times.",
    "our_log": "Check that payroll has those times, or import a USB export that has them.",
    "machine_gone": "Import its USB export if it still starts, or ask who worked then.",
    "not_listening": (
        "To learn whether it keeps punches meanwhile, stop punchlog, punch, and start punchlog 10 "
        "minutes later. If that punch comes, this ends for good. If not, keep this computer on, "
        "and import a USB export that has those times."
    ),
    "unreadable": "Look at those times in the machine's own menu, and tell payroll of any punch.",
    "clock": "Check their times in payroll.",
    "same_stamp": "Ask who worked then.",
    "expired": remedy("retry_expired"),
}


def gaps_of(state: State) -> list[Gap]:
    """Returns all of a machine's gaps, accepted or not, the earliest first."""
    gaps, zone = state.gaps.found, state.profile.zone
    expired = state.ledger.dismissed.find(state.gaps.expired)
    if times := [punch.time for run in expired for punch in run.punches]:
        first, last = instant_of(min(times), zone), instant_of(max(times), zone)
        gaps = [*gaps, Gap(0, "expired", first, last)]
    return sorted(gaps, key=lambda gap: gap.first)


def open_gaps(state: State) -> list[Gap]:
    if not (state.gaps.found or state.gaps.expired):
        return []
    return [gap for gap in gaps_of(state) if gap.accepted_by is None]


def accept(gaps: list[Gap], by: str) -> list[Event]:
    """Returns the event by which a person accepts these gaps, if there are any."""
    expired = next(((gap.first, gap.last) for gap in gaps if not gap.line), None)
    lines = [gap.line for gap in gaps if gap.line]
    return [gap_events.GapsAccepted(lines, expired, by)] if gaps else []


# The machine's own log


def unread_since(state: State, reading: Reading) -> datetime | None:
    """Returns when the last read began that is sure to have had all that the machine held."""
    gap = _gap_in_doubt(state)
    return gap.first if gap and not reading.lost_place else state.watermarks.read_to


def _gap_in_doubt(state: State) -> Gap | None:
    """Returns the latest gap in the machine's own log, while the reader has lost its place there.

    A machine that is starting up may show an empty log, and later a whole one again.
    """
    found = (gap for gap in reversed(state.gaps.found) if gap.cause == "machine_log")
    return next(found, None) if state.watermarks.has_lost_place else None


def after_read(
    state: State, days: SeenByDay, reading: Reading, verdicts: list[TimeVerdict], now: Now
) -> list[Event]:
    """Records what a read shows of the machine's log: that it lost records, or is nearly full."""
    marks, events = state.watermarks, _note_fill(state, reading.fill, bool(verdicts))
    if not reading.lost_place:
        gap = _gap_in_doubt(state)
        return [*events, gap_events.GapClosed(gap.line)] if gap else events
    oldest = reading.punches[:1]
    # If its oldest record is one that we have, all that came after it is still there.
    overlaps = oldest and is_all_known(oldest, days[oldest[0].time[:10]], "read")
    if overlaps or marks.has_lost_place or not (marks.caught_up and marks.history_noted):
        return events
    first, last = _no_later_than(state, marks.caught_up), corrected_pc_time(state, now.utc)
    if verdicts and not verdicts[0].hold:
        last = min(last, instant_of(verdicts[0].punches[0].time, state.profile.zone) + SLACK)
    return [*events, GapFound("machine_log", min(first, last), last)]


def note_unreadable(state: State, new: list[RawRecord], window: ArrivalWindow) -> list[Event]:
    """Records a gap for unreadable records that may be punches, unless a gap covers them already.

    `new` came in this window, and are not the machine's history.
    """
    if not any(raw.may_be_punch for raw in new):
        return []
    known = (gap for gap in open_gaps(state) if gap.cause == "unreadable")
    is_known = any(gap.first <= window.since and window.until <= gap.last + SLACK for gap in known)
    return [] if is_known else [GapFound("unreadable", window.since, window.until)]


def _no_later_than(state: State, logged: datetime) -> datetime:
    """Returns a logged time, moved back to the machine's if the PC's clock may have been fast."""
    last = state.clocks.measure
    if not last or last.trusted or last.skew > -CLOSE_SECONDS:
        return corrected_pc_time(state, logged)
    by_machine = max(logged + timedelta(seconds=last.skew), state.clocks.agreed_at)
    return min(corrected_pc_time(state, logged), by_machine)


def _note_fill(state: State, fill: LogFill | None, has_new: bool) -> list[Event]:
    """Records how full the machine's log is, if that has changed enough to matter."""
    if not (fill and fill.capacity):
        return []
    last = state.gaps.fill
    was_full = last is not None and 0 < last.capacity <= last.records
    # A log that was full and still takes punches drops its oldest, and loses nothing that we read.
    is_still_full = was_full and fill.records >= fill.capacity
    rolls_over = last and is_still_full and (has_new or not last.may_stop)
    measured = FillMeasured(fill.records, fill.capacity, fill.may_stop and not rolls_over)
    if last is None:
        return [measured] if percent_full(measured) >= 50 else []
    is_same = percent_full(last) == percent_full(measured) and last.may_stop == measured.may_stop
    return [] if is_same else [measured]


def percent_full(fill: FillMeasured) -> int:
    return min(fill.records * 100 // fill.capacity, 100) if fill.capacity else 0


def after_poll(state: State, records: int, now: Now) -> list[Event]:
    """Records a pushing machine's count of records, and a gap if the count has fallen."""
    last, marks = state.gaps.fill, state.watermarks
    if last and (last.capacity or last.records == records):
        return []
    since = marks.pushed_to or marks.start
    # A full log drops some of its oldest records, which costs nothing while it keeps in touch.
    is_in_touch = since and now.utc - since <= SLACK
    if last and since and records < last.records / (2 if is_in_touch else 1):
        first, until = _no_later_than(state, since), corrected_pc_time(state, now.utc)
        return [FillMeasured(records), GapFound("machine_log", min(first, until), until)]
    return [FillMeasured(records)]


def on_removal(state: State, now: Now) -> list[Event]:
    """Records a gap if a machine is removed while out of touch, as it may hold unread punches."""
    marks, brand = state.watermarks, BRANDS.get(state.profile.brand)
    if not (marks.caught_up and brand and (brand.reader or brand.relay)):
        return []
    is_in_touch = not state.health.kind and now.utc - marks.caught_up < IN_TOUCH
    return [] if is_in_touch else [GapFound("machine_gone", min(marks.caught_up, now.utc), now.utc)]


# A machine that cannot be asked


def after_absence(stopped_at: datetime | None, state: State, now: Now) -> list[Event]:
    """Records a gap for the time that the relay was down, as a Sintech terminal may not resend.

    `stopped_at` is None after a crash, which may have come at any time since its last call.
    """
    last_call = state.watermarks.last_call
    if state.gaps.sends_backlog or last_call is None:
        return []
    since = corrected_pc_time(state, stopped_at or last_call)
    until = corrected_pc_time(state, now.utc)
    return [GapFound("not_listening", since, until)] if until - since > SLACK else []


def note_backlog(state: State, sound: list[str], now: Now) -> list[Event]:
    """Records that the machine keeps a backlog, if it pushed a punch from when the relay was down.

    `sound` is the stamps of the pushed punches that are not held.
    """
    absences = (gap for gap in reversed(state.gaps.found) if gap.cause == "not_listening")
    gap, clock = next(absences, None), state.clocks.measure
    # Later on, an old stamp is as likely to be of a clock that has gone back.
    if not (gap and clock and sound and abs(corrected_pc_time(state, now.utc) - gap.last) <= SLACK):
        return []
    made = instant_of(min(sound), state.profile.zone) - timedelta(seconds=clock.skew)
    return [gap_events.BacklogReceived()] if gap.first <= made <= gap.last - SLACK else []


# Our own log


def end_of(state: State, line: int) -> LogEnd:
    """Returns where a machine's log ends, for the PC's own log to note."""
    punches, start = state.ledger.next_number - 1, state.watermarks.start
    return LogEnd(line, punches, start, state.profile.brand, _latest_wrong_episode(state))


def _latest_wrong_episode(state: State) -> int:
    timeline = state.clocks.timeline
    wrong = (e for e in timeline if abs(e.error - e.steady) > CLOSE_SECONDS or e.stopped_at)
    return max((episode.number for episode in wrong), default=0)


def note_ends(ends: Mapping[str, LogEnd], pc: State) -> list[Event]:
    """Records in the PC's own log where the machines' logs end, so that a lost end is noticed.

    A log that has only gained lines with no punch is not noted again.
    """

    def has_changed(serial: str, end: LogEnd) -> bool:
        noted = pc.pc.log_ends.get(serial)
        if noted is None:
            return bool(end.start)
        return replace(end, line=noted[0].line) != noted[0] or end.line < noted[0].line

    changed = {serial: end for serial, end in ends.items() if has_changed(serial, end)}
    return [gap_events.LogEndsNoted(changed)] if changed else []


def detect_truncation(noted: tuple[LogEnd, datetime] | None, state: State) -> LogShortened | None:
    """Returns an event if a machine's log has less than the PC's own log once noted of it."""
    if noted is None:
        return None
    end, at = noted
    missing = end.punches - (state.ledger.next_number - 1)
    has_lost_start = end.start and not state.watermarks.start
    return LogShortened(end, at, max(missing, 0)) if missing > 0 or has_lost_start else None


def note_damage(state: State, found: list[Event], now: Now) -> list[Event]:
    """Records damage to a log, and rewinds to the machine's start so that it is read again.

    If the machine cannot be read again, the loss is recorded as a gap.
    """
    marks, ledger = state.watermarks, state.ledger
    numbers_lost = ledger.next_number - 1 - ledger.recorded
    events: list[Event] = [
        facts.LogDamaged(e.first, e.last, numbers_lost) if isinstance(e, facts.LogDamaged) else e
        for e in found
    ]
    shortened = next((event for event in found if isinstance(event, LogShortened)), None)
    is_damaged = any(isinstance(event, facts.LogDamaged) for event in found)
    brand = state.profile.brand or (shortened.noted.brand if shortened else "")
    # Files can be imported again, and the hub's copy of a PC's machine is sent again.
    if not can_be_asked(brand) and brand != "file":
        if is_damaged and numbers_lost > marks.numbers_lost:
            events.append(GapFound("our_log", marks.start or now.utc, now.utc))
        elif shortened:
            since = marks.caught_up or marks.start or shortened.noted.start or now.utc
            events.append(GapFound("our_log", since, now.utc))
    if shortened and shortened.missing and shortened.noted.episode > _latest_wrong_episode(state):
        # The measure of the wrong clock was lost too, so the punches will come again as stamped.
        since = marks.caught_up or shortened.noted.start or now.utc
        events.append(GapFound("clock", min(since, shortened.noted_at), shortened.noted_at))
    if not found or not marks.watermark:
        return events
    start = wall_text(marks.start or now.utc, state.profile.zone)
    return [*events, rewind(state, start, "lines of the log were lost")]


def after_refill(fetched: facts.OlderFetched, state: State, now: Now) -> list[Event]:
    """Records that older punches were fetched, and a gap for lost ones that did not come back."""
    marks = state.watermarks
    is_over = all(days in fetched.ranges for days in marks.older_due)
    if (loss := marks.loss) and loss.count > 0 and is_over:
        return [fetched, GapFound("our_log", loss.since, loss.until)]
    return [fetched]


def describe_gap(name: str, gap: Gap, zone: str) -> str:
    first, last = (wall_text(at, zone)[:16].replace("T", " ") for at in (gap.first, gap.last))
    return f"Punches of {name} from {first} to {last} {CAUSES[gap.cause]}"


def overlaps_days(gap: Gap, state: State, chosen: Selection) -> bool:
    """Returns whether any part of the gap lies on the chosen days."""
    return chosen.meets(*(wall_text(at, state.profile.zone) for at in (gap.first, gap.last)))


def gap_rows(serial: str, state: State, chosen: Selection) -> list[dict[str, Any]]:
    name, zone = state.profile.name or serial, state.profile.zone
    return [
        {
            "machine": serial,
            "machine_name": name,
            "cause": gap.cause,
            "from": _local_text(gap.first, zone),
            "to": _local_text(gap.last, zone),
            "accepted": gap.accepted_by is not None,
            "accepted_by": gap.accepted_by,
            "message": f"{describe_gap(name, gap, zone)}.",
            "remedy": str(GAP_REMEDIES[gap.cause]),
        }
        for gap in gaps_of(state)
        if overlaps_days(gap, state, chosen)
    ]


def gap_findings(serial: str, name: str, state: State, *, is_active: bool) -> Iterator[Finding]:
    for gap in open_gaps(state):
        advice = advise(GAP_REMEDIES[gap.cause], "accept_gaps")
        yield Finding("gap", describe_gap(name, gap, state.profile.zone), advice, serial)
    if is_active and state.watermarks.is_clearing:
        summary = f"Clearing the log of {name} has not finished, so its keypad may be locked"
        yield Finding("clearing", summary, remedy("finish_clearing"), serial)
    fill = state.gaps.fill
    if is_active and fill and fill.may_stop and percent_full(fill) >= FULL_PERCENT:
        yield log_full(serial, name, state.profile.brand, percent_full(fill))


def log_full(serial: str, name: str, brand: str, percent: int) -> Finding:
    summary = f"{name}'s own log is {percent}% full, and a full one may stop recording"
    advice = (
        remedy("clear_log", serial=serial) if brand == "zkteco" else remedy("empty_machine_log")
    )
    return Finding("log_full", summary, advice, serial)


def _local_text(moment: datetime, zone: str) -> str:
    return moment.astimezone(ZoneInfo(zone)).isoformat(timespec="seconds")
