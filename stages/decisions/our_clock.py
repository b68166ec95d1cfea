"""Telling when it was our own clock that was wrong, and lifting the holds that it caused."""

from datetime import datetime, timedelta

from punchlog.events import facts
from punchlog.events.brands import PUSHING_BRANDS
from punchlog.events.clock import DAY, EARLIEST, RESET_BEFORE, Correction, Now, wall_text
from punchlog.events.facts import Event, Hold
from punchlog.events.spans import spans_of
from punchlog.stages.decisions.clocks import STEP_SECONDS
from punchlog.stages.projectors.clocks import OUT_SECONDS
from punchlog.stages.projectors.watermarks import PUSH_START_GRACE
from punchlog.stages.runs import Run, numbered
from punchlog.stages.state import State

_HALF_DAY = DAY / 2
_HOUR = timedelta(hours=1)


def lift_holds(state: State, skew: int | None, now: Now) -> list[Event]:
    """Queue the punches whose times were right all along, now that ours is."""
    zone, lifted = state.profile.zone, []
    latest = now.utc + _HOUR + max(_drift(skew), timedelta())
    # History is lifted only by a correction, and may be long.
    for run in state.ledger.held if now.corrections else state.ledger.doubted():
        if earliest := _earliest_to_lift(state, run, skew, now):
            floor, ceiling = wall_text(earliest, zone), wall_text(latest, zone)
            lifted += [n for n, punch in numbered([run]) if floor <= punch.time <= ceiling]
    return [facts.PunchesRequeued(spans_of(lifted), "our_clock_put_right")] if lifted else []


def _earliest_to_lift(state: State, run: Run, skew: int | None, now: Now) -> datetime | None:
    """None when our own clock is not what these punches are held for."""
    hold = run.hold
    assert hold
    if hold.reason == "history":
        # We were ahead when the machine was added, so live punches seemed to predate it.
        error = _error_at(run.since, now)
        return _true_start(state, now) if error < -_HALF_DAY else None
    if hold.agreed is None or not _were_we_wrong(state, run.since, hold, skew, now):
        return None
    # History was held for its clock along with the rest: if it was pushed while we were behind,
    # or if a late first read found it after we had leapt ahead.
    start = _start_by_its_clock(state, skew, now)
    if state.profile.brand in PUSHING_BRANDS or _had_leapt_since(start, run.since, hold, now):
        return max(hold.agreed - DAY, start)
    return hold.agreed - DAY


def withdraw_shifts(state: State, skew: int | None, now: Now) -> list[Event]:
    """What a leap of ours had us hold from before the start is rightly dated as it is.

    It still waits for a person: it is history, unless we were already ahead at the start.
    """
    if not (doubted := state.ledger.doubted()):
        return []
    start = _start_by_its_clock(state, skew, now)
    reads = {
        run.since
        for run in doubted
        if run.hold
        and run.hold.measured
        and _were_we_wrong(state, run.since, run.hold, skew, now)
        and _had_leapt_since(start, run.since, run.hold, now)
    }
    before = wall_text(start, state.profile.zone)
    misjudged = (run for run in doubted if run.since in reads and run.hold and run.hold.shift)
    early = [n for n, punch in numbered(misjudged) if RESET_BEFORE <= punch.time < before]
    return [facts.ShiftWithdrawn(spans_of(early))] if early else []


def _had_leapt_since(start: datetime, at: datetime, hold: Hold, now: Now) -> bool:
    face_at_hold = at - timedelta(seconds=hold.shift)
    return hold.shift > 0 and start <= min(face_at_hold, now.utc)


def _start_by_its_clock(state: State, skew: int | None, now: Now) -> datetime:
    """A machine that is a little slow dates its first new punches before the start."""
    return _true_start(state, now) + min(_drift(skew), timedelta())


def _drift(skew: int | None) -> timedelta:
    """A machine's error, if it is too small to have its punches held."""
    return timedelta(seconds=skew if skew and abs(skew) <= OUT_SECONDS else 0)


def _error_at(at: datetime, now: Now) -> timedelta:
    return next((c.error for c in now.corrections if c.first <= at <= c.last), timedelta())


def _true_start(state: State, now: Now) -> datetime:
    """When the machine was added, by the time that we have now."""
    marks = state.watermarks
    error = _error_at(marks.added_at or now.utc, now)
    start = marks.added_at + error if marks.added_at and error else marks.start or now.utc
    return start - PUSH_START_GRACE


def last_skew(state: State, skew: int | None, now: Now) -> int:
    """The machine's error at the last read: none, if that error has proved to be ours."""
    last, last_read = state.clocks.measure, state.health.last_read
    if last is None or last_read is None:
        return 0
    as_held = Hold("clock", shift=-last.skew, measured=True, agreed=state.clocks.agreed_at)
    is_ours = not last.trusted and _were_we_wrong(state, last_read, as_held, skew, now)
    return 0 if is_ours else last.skew


def _were_we_wrong(state: State, at: datetime, hold: Hold, skew: int | None, now: Now) -> bool:
    """Whether our time was over half a day out when it read `at`, and is right again."""
    if hold.agreed is None or now.utc < hold.agreed or abs(skew or 0) > OUT_SECONDS:
        return False
    if at < max(hold.agreed - _HALF_DAY, EARLIEST) or at > now.utc + _HALF_DAY:
        return True
    return any(
        each.first <= at <= each.last
        and abs(each.error) > _HALF_DAY
        and abs(each.error + timedelta(seconds=hold.shift)) < (_HALF_DAY if hold.measured else DAY)
        for each in (*now.corrections, *_correction_shown_by_machine(state, skew, now))
    )


def _correction_shown_by_machine(state: State, skew: int | None, now: Now) -> list[Correction]:
    """The clocks agree again, and the machine's has only run on a little: ours is what moved."""
    last, last_read = state.clocks.measure, state.health.last_read
    if skew is None or not (last and last_read) or abs(last.skew) <= OUT_SECONDS:
        return []
    error = timedelta(seconds=last.skew - skew)
    ran_on = now.utc - last_read - error
    is_ours = -timedelta(seconds=STEP_SECONDS) <= ran_on <= _HOUR
    return [Correction(last_read - 365 * DAY, last_read, error)] if is_ours else []
