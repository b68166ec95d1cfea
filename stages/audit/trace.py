"""Builds the answer of `trace`: what became of a person's punches, and whether any are unread."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from msgspec import Struct, to_builtins

from punchlog.events import facts
from punchlog.events.brands import PUSHING_BRANDS
from punchlog.events.clock import DAY, utc_text, wall_text
from punchlog.events.delivery import public_punches
from punchlog.events.facts import SOURCE_PHRASES, sentence, type_name
from punchlog.events.failures import PHRASES
from punchlog.events.line import Line
from punchlog.events.problems import remedy
from punchlog.events.words import clock_error, count, duration_text, failure_text, spaced
from punchlog.stages.audit.tracer import PunchHistory, TraceQuery, Tracer
from punchlog.stages.features.completeness import longest_wait, read_periods
from punchlog.stages.ingest.gaps import describe_gap, gaps_of, overlaps_days
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.office import Json
from punchlog.stages.projectors.index import ReadAttempts
from punchlog.stages.state import State

NAMESAKES_MAX = 10

# A machine's serial, its state at the end of its log, and the tracer that went through that log.
Traced = tuple[str, State, Tracer]


class LeftOut(Struct):
    """A summary of the person's earlier punches, which the trace of a long history leaves out."""

    before: str
    # How many of them are queued, parked, or held in doubt.
    waiting: dict[str, int]


def trace(
    query: TraceQuery, machines: list[Traced], now: datetime, left_out: LeftOut | None = None
) -> Json:
    """Returns the JSON of `trace`: the person's punches, and notes on each machine."""
    punches = [
        _punch_json(serial, state, history)
        for serial, state, tracer in machines
        for history in tracer.histories()
    ]
    punches.sort(key=lambda punch: punch["suggested_time"] or punch["time"])
    users = [user for _, state, _ in machines for user in state.profile.names.items()]
    names = {staff: name for staff, name in users if query.is_about(staff)}
    for staff in names:
        # A number may have passed to a joiner, or be two people's on two machines.
        made_by = dict.fromkeys(e["name"] for e in punches if e["staff"] == staff and e["name"])
        names[staff] = " or ".join(made_by) or names[staff]
    return {
        "staff": query.staff,
        "date": query.day or None,
        "names": names,
        "namesakes": {} if names or punches else _namesakes(query.staff, users),
        "punches": punches,
        "left_out": to_builtins(left_out),
        "machines": [_machine_json(*each, now) for each in machines],
    }


def _namesakes(typed: str, users: list[tuple[str, str]]) -> dict[str, str]:
    """Returns the people whose names match, in case a name was typed in place of a staff number."""
    found = {staff: name for staff, name in users if typed.casefold() in name.casefold()}
    return {} if typed.isdecimal() else dict(islice(found.items(), NAMESAKES_MAX))


def _punch_json(serial: str, state: State, history: PunchHistory) -> Json:
    zone = state.profile.zone
    events = (line.event for line in history.lines)
    recorded = next((each for each in events if isinstance(each, facts.PunchesRecorded)), None)
    # A measure of the clock now says nothing about the day on which history was stamped.
    is_measured = recorded and recorded.path in ("read", "push") and not recorded.older
    clock = history.clock if is_measured else None
    [punch] = public_punches(serial, zone, [state.ledger.as_dated(history.number, history.punch)])
    return {
        **to_builtins(punch),
        "name": state.profile.name_on(punch.staff, punch.time),
        "machine": serial,
        "machine_name": state.profile.name,
        "number": history.number,
        "state": history.state,
        "why": _state_explanation(serial, state, history) + _wrong_day_note(history),
        "correction": _correction_json(state, history.number),
        "sent_as": state.mapping.of(history.number, punch.staff) or None,
        "path": recorded.path if recorded else None,
        "clock_skew": clock.skew if clock else None,
        "suggested_time": history.suggested_time() or None,
        "steps": [
            {
                "at": utc_text(line.at),
                "office_time": wall_text(line.at, zone),
                "line": line.n,
                "type": type_name(type(line.event)),
                "text": _step_text(line, history, clock),
            }
            for line in history.lines
        ],
    }


def _correction_json(state: State, number: int) -> Json | None:
    if not (found := state.corrections.of(number)):
        return None
    kind, made = found
    return {"kind": kind, "by": made.by, "at": utc_text(made.at), "reason": made.reason}


def _step_text(line: Line, history: PunchHistory, clock: facts.ClockMeasured | None) -> str:
    """Returns the sentence for one line of a punch's history.

    An event that carries rows is described for this punch alone, so as not to name other people.
    """
    match line.event:
        case facts.PunchesRecorded(path=path, hold=hold, older=older):
            as_history = ", as history" if older and path != "file" else ""
            text = f"Recorded: {SOURCE_PHRASES[path]}{as_history}."
            if clock:
                text += f" The machine's clock was {clock_error(clock.skew)} then."
            return text + (f" Held, as {hold.why()}." if hold else "")
        case facts.PunchesShifted(shift=shift, by=by):
            moved = f"from {spaced(history.punch.original_time)} to {spaced(history.punch.time)}"
            if not by:
                return f"Corrected by the clock's measured error, {duration_text(shift)}, {moved}."
            return f"Released by {by}, and shifted by {duration_text(shift)} {moved}."
        case facts.PunchesResent(by=by):
            return f"Queued again by {by}, to be resent."
    return sentence(line.event)


def _state_explanation(serial: str, state: State, history: PunchHistory) -> str:
    """Returns why the punch is in its present state, and what a person can do about it."""
    last = history.lines[-1].event if history.lines else None
    if isinstance(last, facts.BatchDelivered):
        return f"{last.to} accepted it."
    if history.state == "parked":
        answer = f" with {last.status} {last.code}" if isinstance(last, facts.PunchParked) else ""
        return f"The destination refused it{answer}. Mend that, then {remedy('retry_parked')}"
    if isinstance(last, facts.PunchesDismissed) and last.reason == "import_undone":
        return "Its import was undone. Importing the file again brings it back."
    if isinstance(last, facts.PunchVoided):
        return f"It was voided by {last.by}, and does not count."
    if history.state == "dismissed":
        return f"It was given up. {remedy('restore_dismissed')}"
    if history.hold and history.hold.reason == "history":
        day = history.punch.time[:10]
        return f"It is history. {remedy('backfill_punch', serial=serial, day=day)}"
    if history.hold:
        probable = history.suggested_time()
        guess = f" It was probably made at {spaced(probable)}." if history.hold.shift else ""
        return f"It waits for a person, as {history.hold.why()}.{guess} {remedy('see_held')}"
    if trouble := state.uploads.failure or state.uploads.pause:
        return f"It is safe, and will be tried again. {sentence(trouble)}"
    return f"It is safe. {remedy('sync_sends')}"


def _wrong_day_note(history: PunchHistory) -> str:
    if history.hold or history.probable_time[:10] in ("", history.punch.time[:10]):
        return ""
    probable = spaced(history.probable_time)
    return f" It has a wrong clock's date, and was probably made at {probable}."


def _machine_json(serial: str, state: State, tracer: Tracer, now: datetime) -> Json:
    profile, day = state.profile, tracer.query.day
    reading: list[ReadAttempts] = []
    end = now
    if day:
        midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(profile.zone))
        end = midnight + DAY
        if state.watermarks.can_be_asked:
            first = max(midnight, state.watermarks.start or midnight)
            tried = filter(None, (state.health.last_read, state.health.failed_at))
            last = min(end, max(tried, default=first) if profile.removed else now)
            reads = [each for each in tracer.times.reads if each.first < end]
            reading = list(read_periods(reads, first, last, longest_wait(profile)))
    notes = [
        *_history_notes(serial, state, tracer),
        *_completeness_notes(state, tracer, end),
        *_gap_notes(state, day),
    ]
    is_unknown_user = bool(profile.names) and not (
        tracer.limits.names or any(map(tracer.query.is_about, profile.names))
    )
    if is_unknown_user:
        notes.append(f"It has listed no user with the number {tracer.query.staff}.")
    return {
        "serial": serial,
        "name": profile.name,
        # The machine lists its users, and this person has never been one of them.
        "stranger": is_unknown_user,
        "reading": [_read_period_json(each, state) for each in reading],
        "notes": notes,
    }


def _read_period_json(period: ReadAttempts, state: State) -> Json:
    is_pushing = state.profile.brand in PUSHING_BRANDS
    if period.failure:
        kind, text = "failing", f"could not be read: {PHRASES[period.failure]}"
    elif period.attempts:
        times = count(period.attempts, "time")
        kind, text = "read", f"was heard from {times}" if is_pushing else f"was read {times}"
    elif is_pushing:
        kind, text = "unread", "has no call on record, as when it or punchlog is not running"
    else:
        kind = "unread"
        text = "has no read on record, as when the PC is off or punchlog is not running"
    first, last = (wall_text(at, state.profile.zone) for at in (period.first, period.last))
    return {"from": first, "to": last, "state": kind, "text": text}


def _history_notes(serial: str, state: State, tracer: Tracer) -> Iterator[str]:
    marks, day = state.watermarks, tracer.query.day
    if not marks.start or state.profile.brand == "file":
        return
    start = wall_text(marks.start, state.profile.zone)
    is_asked = facts.covers(marks.older_asked, day)
    is_due = facts.covers(marks.older_due, day)
    # A ZKTeco's whole log is noted at the first read, so the days that it has are known.
    is_known = marks.history_noted and state.profile.brand == "zkteco"
    may_have = (
        tracer.has_history or (day <= start[:10] and not is_known) if day else marks.older_left
    )
    if is_due:
        yield "That day is to be fetched from it again, which has not happened yet."
    elif may_have and not is_asked:
        held = " It held punches of that day." if tracer.has_history else ""
        advice = remedy("backfill_day" if day else "backfill_history", serial=serial, day=day)
        first = "Once it is added again, " if state.profile.removed else ""
        yield (
            f"It was added at {spaced(start)}. What it held then is history, which is not sent "
            f"unasked.{held} {first}{advice}"
        )


def _gap_notes(state: State, day: str) -> Iterator[str]:
    chosen = Selection(first_day=day, last_day=day)
    for gap in gaps_of(state):
        if overlaps_days(gap, state, chosen):
            yield f"{describe_gap(state.profile.name, gap, state.profile.zone)}."


def _completeness_notes(state: State, tracer: Tracer, end: datetime) -> Iterator[str]:
    """Yields notes on whether the log has all that the machine recorded before `end`."""
    profile, health, limits = state.profile, state.health, tracer.limits
    last = health.last_read and spaced(wall_text(health.last_read, profile.zone))
    if profile.removed:
        yield "It has been removed from the settings. To read it, add it again."
    if profile.brand == "file":
        yield "Its punches come only from imported files. Import one that covers that time."
    elif not health.last_read:
        yield "It has never been read, so a punch may still be on it."
    elif health.last_read >= end and profile.brand in PUSHING_BRANDS:
        yield f"It has called since (last at {last}), and sends what it kept when it calls."
    elif health.last_read >= end:
        yield f"It has been read since (last at {last}), so no new punch was left on it."
    elif limits.since == "the days chosen":
        yield f"Its last read in this export is at {last}. Later ones brought no punch of its days."
    elif limits.since:
        yield (
            f"It was last read at {last}. A punch made after that was still on it when these logs "
            "were copied."
        )
    else:
        yield f"It was last read at {last}. A punch made after that is still on it."
    if health.kind and not profile.removed and not (health.last_read and health.last_read >= end):
        yield f"It cannot be read. {failure_text(health.kind, health.message)}"
    if unreadable := state.ledger.unreadable:
        yield f"It gave {count(unreadable, 'record')} that could not be read, of any day or person."
    if health.damage or limits.lost_lines:
        yield f"Lines of its log were lost or changed; {remedy('verify_log')}"
