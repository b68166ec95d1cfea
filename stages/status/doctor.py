"""Turns what `doctor` observed into its report: a line for each check, a fix for each problem."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from punchlog.events.brands import PUSHING_BRANDS
from punchlog.events.clock import EARLIEST, Now
from punchlog.events.facts import ClockMeasured, ReadFailed
from punchlog.events.failures import NETWORK_KINDS, Failure, Kind
from punchlog.events.machines import LogFill
from punchlog.events.problems import Message, advise, remedy
from punchlog.events.words import count, fast_or_slow, roughly
from punchlog.stages.clocks import clock_timeline, setting
from punchlog.stages.clocks.findings import SKEW_TOLERATED_SECONDS
from punchlog.stages.ingest.gaps import FULL_PERCENT, log_full
from punchlog.stages.office import UPLOADS, Finding, Office
from punchlog.stages.state import State
from punchlog.stages.status.findings import findings

PC_SKEW_SECONDS_MAX = 120

# In the order shown.
TOPICS = (
    *("folder", "space", "settings", "logs", "service", "clock", "proxy", "dns", "tls"),
    *("destination", "shifts", "heartbeat", "relay", "machine", "status"),
)
_LOG_KINDS = ("log_damaged", Kind.DISK_FULL, Kind.DISK_ERROR, Kind.NEWER_FORMAT)
# Reaching the destination shows that these failures are over. A server error is left out, because
# the server may still fail when it is sent punches.
_ENDED_BY_ACCESS = {*NETWORK_KINDS, Kind.DENIED, Kind.FILE_BUSY} - {Kind.SERVER_ERROR}
_NOT_ENDED_BY_SIGN_IN = (Kind.SILENT, Kind.BAD_REPLY, Kind.UNSUPPORTED_FIRMWARE, Kind.REFUSED)


class Check(Finding, frozen=True, kw_only=True):
    """One line of the doctor's report: a finding, with the topic that it is listed under."""

    topic: str

    @property
    def level(self) -> Literal["ok", "note", "problem"]:
        return "problem" if self.needs_person else "ok" if self.kind == "ok" else "note"


def ok(topic: str, summary: str, detail: str = "", serial: str = "") -> Check:
    """Returns a check that passed."""
    return Check("ok", summary, detail, serial, False, topic=topic)


def note(topic: str, kind: str, summary: str, advice: Message = "", serial: str = "") -> Check:
    """Returns a check that is worth telling, and needs no person."""
    return Check(kind, summary, advice, serial, False, topic=topic)


def problem(topic: str, kind: str, summary: str, fix: Message, serial: str = "") -> Check:
    """Returns a check that found something for a person to fix."""
    return Check(kind, summary, fix, serial, topic=topic)


def failed(topic: str, lead: str, failure: Failure, serial: str = "") -> Check:
    """Returns the check that reports a `Failure`, with `lead` as its summary."""
    return Check(failure.kind, lead, failure.problem, serial, cause=failure.kind, topic=topic)


class MachineCheckup(Struct, kw_only=True):
    """What `doctor` observed of one machine."""

    serial: str
    name: str
    brand: str = ""
    failure: Failure | None = None
    # Why `doctor` did not sign in to the machine.
    left_out: str = ""
    # The time that the machine's clock showed, and the PC's clock at that moment.
    clock_reading: tuple[datetime, datetime] | None = None
    fill: LogFill | None = None


def build_report(
    checks: Sequence[Check],
    checkups: Sequence[MachineCheckup],
    office: Office | None,
    now: Now,
    pc_ahead: timedelta,
) -> list[Check]:
    """Returns the sorted report: `checks`, plus those of the machines, the clocks and the logs.

    `now` is the latest time that was learnt, and `pc_ahead` is how far the PC's clock is ahead of
    it.
    """
    skews = {
        each.serial: clock_timeline.measure(
            state, each.clock_reading[0], Now(each.clock_reading[1] - pc_ahead, now.trusted)
        )
        for each in checkups
        if each.clock_reading and office and (state := office.machines.get(each.serial))
    }
    found = list(checks)
    if not any(check.topic == "clock" for check in found):
        found.append(_check_pc_clock(now, pc_ahead, [each.skew for each in skews.values()]))
    if not now.trusted and any(each.topic == "clock" and each.needs_person for each in found):
        # Measured against a wrong PC clock, every machine would look wrong.
        skews = {}
    for each in checkups:
        found += _check_machine(each, skews[each.serial].skew if each.serial in skews else None)
    found += _check_all_unreachable(checkups)
    if office:
        machines = office.machines | {
            each.serial: _state_after_checkup(state, each, skews.get(each.serial), now)
            for each in checkups
            if (state := office.machines.get(each.serial))
        }
        found += _checks_from_logs(replace(office, machines=machines, now=now.utc), found)
    order = {serial: place for place, serial in enumerate(office.shown() if office else (), 1)}
    return sorted(found, key=lambda each: (TOPICS.index(each.topic), order.get(each.serial, 0)))


def _check_pc_clock(now: Now, pc_ahead: timedelta, skews: list[int]) -> Check:
    fix = "Set its date, time and time zone, or have it set them itself."
    ahead = pc_ahead.total_seconds()
    if now.trusted and abs(ahead) > PC_SKEW_SECONDS_MAX:
        return problem("clock", "pc_clock", f"This PC's clock is {fast_or_slow(ahead)}", fix)
    if now.trusted:
        return ok("clock", "This PC's clock is right")
    if now.utc < EARLIEST:
        return problem("clock", "pc_clock", f"This PC's date is wrong: {now.utc.date()}", fix)
    agree = len(skews) > 1 and max(skews) - min(skews) <= PC_SKEW_SECONDS_MAX
    if agree and abs(skews[0]) > SKEW_TOLERATED_SECONDS:
        summary = f"This PC's clock is {fast_or_slow(-skews[0])} by all the machines, which agree"
        lead = "Check its time and time zone. If it is right, check the machines' zone, and"
        return problem("clock", "pc_clock", summary, advise(lead, "set_clock"))
    advice = remedy("compare_clock", time=f"{now.utc:%Y-%m-%d %H:%M}")
    return note("clock", "unchecked", "This PC's clock could not be checked", advice)


def _check_machine(checkup: MachineCheckup, skew: int | None) -> Iterator[Check]:
    name, serial, fill = checkup.name, checkup.serial, checkup.fill
    if checkup.failure:
        yield failed("machine", f"{name} cannot be read", checkup.failure, serial)
        return
    if checkup.left_out:
        yield note("machine", "unchecked", f"{name} {checkup.left_out}", serial=serial)
        return
    passed = ["answers, lets us in and has the right serial"]
    if skew is not None and abs(skew) <= setting.SET_OVER_SECONDS:
        passed.append("its clock and zone are right")
    if fill and fill.capacity:
        percent = min(fill.records * 100 // fill.capacity, 100)
        if fill.may_stop and percent >= FULL_PERCENT:
            yield Check(*astuple(log_full(serial, name, checkup.brand, percent)), topic="machine")
        else:
            passed.append(f"its log is {percent}% full")
    elif fill:
        passed.append(f"its log holds {count(fill.records, 'record')}")
    yield ok("machine", f"{name} {'; '.join(passed)}", serial=serial)


def _check_all_unreachable(checkups: Sequence[MachineCheckup]) -> Iterator[Check]:
    kinds = {each.failure and each.failure.kind for each in checkups}
    if len(checkups) > 2 and kinds == {Kind.CONNECT_TIMEOUT}:
        summary = f"None of the {len(checkups)} machines answers"
        fix = "Begin with this PC's cable or Wi-Fi, and the router's power."
        yield problem("machine", Kind.CONNECT_TIMEOUT, summary, fix)


def _state_after_checkup(
    state: State, checkup: MachineCheckup, measure: ClockMeasured | None, now: Now
) -> State:
    """Returns the state as if the checkup had been a read, so that `status`'s rules apply to it."""
    health = state.health
    if checkup.failure and health.kind != Kind.SILENT:
        failure, message = ReadFailed(checkup.failure.kind), str(checkup.failure)
        health = replace(health, failure=failure, message=message, failing_since=now.utc)
    elif not checkup.left_out and health.kind not in _NOT_ENDED_BY_SIGN_IN:
        last_read = (health.last_read if not health.kind else None) or now.utc
        health = replace(health, failure=None, last_read=last_read)
    clocks = state.clocks
    if checkup.clock_reading:
        clocks = replace(clocks, measure=measure, measured_at=now.utc, was_set=False, timeline=[])
    return replace(state, health=health, clocks=clocks)


def _checks_from_logs(office: Office, live: list[Check]) -> list[Check]:
    """Returns the findings of `status`, less those that a live check has repeated or disproved."""
    outcomes = {each.kind for each in live if each.topic == "destination"}
    is_blocked = bool(outcomes - {"ok", "no_file"})
    reported = {str(each.advice) for each in live if each.needs_person}
    found, waiting = [], 0
    for each in findings(office):
        if each.subject == UPLOADS and outcomes and (is_blocked or each.kind in _ENDED_BY_ACCESS):
            waiting += office.machines[each.serial].ledger.queued.count
        elif not (
            str(each.advice) in reported
            or each.kind in ("stopped", "pc_clock", "settings")
            or (each.kind == "not_sent" and is_blocked)
        ):
            topic = "logs" if each.kind in _LOG_KINDS else "machine" if each.serial else "status"
            found.append(Check(*astuple(each), topic=topic))
    if waiting:
        when = "once that is mended" if is_blocked else "at the next try"
        advice = "" if is_blocked else remedy("sync_tries_now")
        summary = f"{count(waiting)} will be sent {when}"
        found.append(note("destination", "waiting", summary, advice))
    if not any(each.topic == "logs" and each.needs_person for each in (*live, *found)):
        found.append(ok("logs", "The logs can be read, and none needs repair"))
    return found + list(_check_pushing_machines(office))


def _check_pushing_machines(office: Office) -> Iterator[Check]:
    for machine in office.listed or ():
        state = office.machines.get(machine.serial)
        if machine.brand not in PUSHING_BRANDS or not state or state.health.kind == Kind.SILENT:
            continue
        if last := state.watermarks.last_call:
            ago = roughly((office.now - last).total_seconds())
            yield ok("machine", f"{machine.name} last called {ago} ago", serial=machine.serial)
        else:
            advice = "In its menu, set the server address to this PC's, and the relay's port."
            summary = f"{machine.name} has not called yet"
            yield note("machine", "unchecked", summary, advice, machine.serial)
