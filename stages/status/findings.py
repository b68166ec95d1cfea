"""Collects the problems and notes of a PC and its machines, from every area."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from punchlog.events.brands import PULLED_BRANDS
from punchlog.events.clock import DAY
from punchlog.events.delivery import MAYBE_SENT
from punchlog.events.problems import advise, remedy, stored_failure
from punchlog.events.spans import size
from punchlog.events.words import count, roughly, spaced
from punchlog.stages.clocks import findings as clocks
from punchlog.stages.features import (
    backup,
    discovery,
    handover,
    machine_users,
    pairing,
    readback,
    shifts,
    updates,
)
from punchlog.stages.ingest import gaps
from punchlog.stages.ingest.doubles import double_findings
from punchlog.stages.ingest.holds import is_overdue
from punchlog.stages.ingest.status_swap import swap_findings
from punchlog.stages.office import UPLOADS, VOIDS, Finding, Office
from punchlog.stages.people import shared_numbers
from punchlog.stages.state import State

# A full read of a large log takes a real machine up to ten minutes.
OVERDUE_AFTER = timedelta(minutes=15)
# Longer than any cool-down that another machine's batch can have caused.
STUCK_AFTER = timedelta(minutes=75)


def findings(office: Office) -> list[Finding]:
    """Returns all that `status` says: of the PC, of each machine, and of each feature."""
    found = list(_pc_findings(office))
    for serial, state in office.shown().items():
        name = office.name(serial)
        found += _log_findings(office, serial, name, state)
        if office.is_active(serial):
            found += _reading_findings(office, serial, name, state)
            found += swap_findings(serial, name, state)
            found += clocks.machine_clock_findings(office, serial, name, state)
        found += _sending_findings(office, serial, name, state)
        found += _waiting_findings(office, serial, name, state)
        found += gaps.gap_findings(serial, name, state, is_active=office.is_active(serial))
    for area in (
        pairing,
        discovery,
        handover,
        shifts,
        updates,
        readback,
        shared_numbers,
        machine_users,
    ):
        found += area.findings(office)
    found += backup.findings(office)
    if any(each.kind == "shared_number" for each in found):
        # That explains why punches wait, and the destination is not at fault.
        return [each for each in found if each.kind != "not_sent"]
    return found


def _pc_findings(office: Office) -> Iterator[Finding]:
    pc = office.pc.pc
    if office.settings_error:
        kept = "The settings have a mistake, so the last good ones are in force"
        yield Finding("settings", kept, office.settings_error)
    yield from clocks.pc_clock_findings(office)
    yield from _log_findings(office, "", "this PC", office.pc)
    if path := office.set_aside_rows:
        moved = "Some rows, repeats or perhaps a crash's remains, were moved out of the CSV file"
        what_to_do = f"They are in {path}. Put back what a person typed, then delete that file."
        yield Finding("rows_set_aside", moved, what_to_do, needs_person=False)
    for subject, (_, trouble) in pc.troubles.items():
        # Every other trouble is the service's own, and ends with it.
        if office.is_running or subject == VOIDS:
            advice = stored_failure("sending", trouble.kind, trouble.message)
            summary = f"Trouble with {subject}"
            yield Finding(trouble.kind, summary, advice, cause=trouble.kind, subject=subject)
    if pc.started_at and not office.is_running:
        stopped = "The service did not stop cleanly, and is not running"
        yield Finding("stopped", stopped, remedy("start_stopped"), needs_person=False)
    ours = {serial.casefold() for serial in office.active()}
    for at, caller in pc.callers:
        is_ours = caller.serial.casefold() in ours
        if caller.advice and abs(office.now - at) < timedelta(hours=2):
            advice = f"{caller.serial or 'The one'} at {caller.sender}: {caller.advice}"
            yield Finding("caller", "A machine that calls this PC is set up wrongly", advice)
        elif not (caller.advice or is_ours) and abs(office.now - at) < DAY:
            summary = "A machine that is not in the settings is calling this PC"
            cause = f"It is {caller.serial}, at {caller.sender}."
            advice = advise(cause, "add_caller", sender=caller.sender, brand=caller.brand)
            yield Finding("unknown_machine", summary, advice)


def _log_findings(office: Office, serial: str, name: str, state: State) -> Iterator[Finding]:
    """Yields the findings about a log that cannot be written, is damaged, or has lost its end."""
    if unsaved := office.unsaved.get(serial):
        summary = f"Nothing can be saved for {name}"
        yield Finding(unsaved.kind, summary, unsaved.message, serial, cause=unsaved.kind)
    unlogged = office.unlogged_gaps.get(serial, [])
    known_end = office.pc.pc.log_ends.get(serial)
    unlogged_end = None if unsaved else gaps.detect_truncation(known_end, state)
    is_open = bool(unlogged or unlogged_end) or not state.health.damage_is_refilled
    is_in_use = serial and office.is_active(serial)
    if is_in_use and office.brand(serial) == "file":
        advice = "Import its files again."
    elif not (is_in_use and state.watermarks.can_be_asked):
        is_open, advice = bool(unlogged_end), "Have the PC's disk checked."
    else:
        advice = "The next read fills the gap." if is_open else "The machine was read again."
    if lost := [*state.health.damage, *unlogged]:
        ranges = (f"{first}-{last}" if last > first else str(first) for first, last in lost[:5])
        lines = ", ".join(ranges)
        summary = f"The log of {name} is damaged at line {lines}; later lines are kept"
        yield Finding("log_damaged", summary, advice, serial, is_open)
    if end := unlogged_end or state.health.shortened:
        summary = f"The log of {name} has lost its end, with {count(end.missing)}"
        yield Finding("log_damaged", summary, advice, serial, is_open)


def _reading_findings(office: Office, serial: str, name: str, state: State) -> Iterator[Finding]:
    health = state.health
    if health.kind and health.failing_since:
        seconds = (office.now - health.failing_since).total_seconds()
        what = f"has not been read for {roughly(seconds)}" if seconds > 90 else "was not read"
        advice = stored_failure("reading", health.kind, health.message)
        yield Finding(health.kind, f"{name} {what}", advice, serial, cause=health.kind)
    elif state.profile.configured and state.profile.brand in PULLED_BRANDS:
        interval = timedelta(seconds=state.profile.configured.settings["read_every"])
        started = office.pc.pc.started_at if office.is_running else None
        last = _latest(health.last_read or state.watermarks.start, started) or office.now
        if office.now - last > 2 * interval + (OVERDUE_AFTER if office.is_running else DAY):
            summary = f"{name} has not been read for {roughly((office.now - last).total_seconds())}"
            advice = "Restart the service." if office.is_running else remedy("run")
            yield Finding("not_read", summary, advice, serial)
    yield from second_caller(serial, name, state, office.now)
    if left := state.watermarks.older_left:
        summary = f"{name} has {count(left, 'older punch')} from before it was added"
        yield Finding("older", summary, remedy("backfill"), serial, needs_person=False)


def second_caller(serial: str, name: str, state: State, now: datetime) -> Iterator[Finding]:
    """Yields a finding if another address has used this machine's serial within the last day."""
    if advice := second_caller_advice(state, now):
        summary = f"Something else has called in the name of {name}"
        yield Finding("second_caller", summary, f"{advice}.", serial)


def second_caller_advice(state: State, now: datetime) -> str:
    """Returns the advice of `second_caller` with no final full stop, or "" if there is none."""
    if not (refused := state.health.refused_caller) or abs(now - refused[0]) >= DAY:
        return ""
    return (
        f"It was {refused[1]}, while the machine was calling from {state.watermarks.caller}. "
        "Find out what is at that address. Nothing that it sent was taken"
    )


def _latest(*times: datetime | None) -> datetime | None:
    """Returns the latest of the times that are not None."""
    return max(filter(None, times), default=None)


def _sending_findings(office: Office, serial: str, name: str, state: State) -> Iterator[Finding]:
    uploads, queued = state.uploads, state.ledger.queued.count
    waiting = f"{count(queued)} from {name} cannot be delivered"
    destination = office.destination_label
    is_held_back = office.pc.handover.holds_back(destination) or serial in office.unlisted
    if queued and uploads.failure:
        kind, summary = uploads.failure.kind, f"{waiting} to the destination"
        advice = stored_failure("sending", kind, uploads.failure.message)
        if uploads.failure.halts:
            advice = advise(advice, "resume_sending")
        yield Finding(kind, summary, advice, serial, cause=kind, subject=UPLOADS)
    elif queued and uploads.pause:
        is_machine = uploads.pause.reason == "machine_refused"
        what = "this machine" if is_machine else "one person after another"
        advice = f"It answered {uploads.pause.status}. Check it; the next try is within 30 min."
        yield Finding("refused", f"{waiting}: the destination refuses {what}", advice, serial)
    elif queued and office.is_running and not is_held_back:
        oldest = next(iter(state.ledger.queued)).since
        since = _latest(oldest, uploads.last_delivery, office.pc.pc.started_at) or oldest
        if (idle := office.now - since) > STUCK_AFTER:
            summary = f"{waiting}: none has gone for {roughly(idle.total_seconds())}"
            yield Finding("not_sent", summary, "Check the destination.", serial)
    if destination and (missing := size(state.ledger.missing_at(destination))):
        summary = f"The destination has not received {count(missing)} from {name}"
        advice = advise("They went to an earlier one.", "resend")
        yield Finding("not_received", summary, advice, serial, needs_person=False)


def _waiting_findings(office: Office, serial: str, name: str, state: State) -> Iterator[Finding]:
    """Yields the findings about parked and held punches, history and unreadable records."""
    ledger = state.ledger
    maybe_sent = sum(run.refusal.code == MAYBE_SENT for run in ledger.parked if run.refusal)
    if maybe_sent:
        summary = f"Payroll may have {count(maybe_sent)} from {name} already, since the restore"
        yield Finding("parked", summary, remedy("see_parked"), serial)
    if refused := ledger.parked.count - maybe_sent:
        summary = f"The destination refused {count(refused)} from {name}"
        yield Finding("parked", summary, remedy("see_parked"), serial)
    history, doubted = ledger.history_count(), ledger.doubted()
    yield from double_findings(office, serial, name, doubted)
    doubted = [run for run in doubted if not (run.hold and run.hold.double_of)]
    if overdue := [run for run in doubted if is_overdue(run, office.now)]:
        stamps = [punch.time for run in overdue for punch in run.punches]
        first, last = (spaced(stamp[:16]) for stamp in (min(stamps), max(stamps)))
        when = f"{first} to {last}" if first != last else first
        summary = f"A person must check {count(len(stamps), 'held punch')} from {name}"
        yield Finding("held", summary, advise(f"Stamped {when}.", "see_held"), serial)
    if waiting := sum(len(run.punches) for run in doubted if not is_overdue(run, office.now)):
        summary = f"{name}'s clock has to be measured before {count(waiting)} can go"
        advice = "Its next two punches do that."
        yield Finding("held", summary, advice, serial, needs_person=False)
    if history:
        verb = "gave" if state.profile.brand in PULLED_BRANDS else "sent"
        summary = f"{name} {verb} {count(history, 'older punch')} from before it was added"
        yield Finding("older", summary, remedy("backfill_held"), serial, needs_person=False)
    if ledger.unreadable:
        summary = f"{name} gave {count(ledger.unreadable, 'record')} that could not be read"
        yield Finding("unreadable", summary, "The log keeps the bytes.", serial, needs_person=False)
