"""Waits for punches that a person has just queued to be sent, and says how that ended."""

from collections import Counter
from collections.abc import Mapping
from http import HTTPStatus

import anyio

from punchlog.events.facts import PunchParked
from punchlog.events.problems import Message, combine, stored_failure
from punchlog.events.spans import Spans, size, without
from punchlog.events.words import NAMED_MAX, count, some_of
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.delivery.choosing import Chooser
from punchlog.stages.delivery.send import is_paused

WAIT_SECONDS = 20
POLL_SECONDS = 0.2


async def send_and_report(
    sender: Sender, punches: Mapping[Journal, Spans], *, is_retry: bool
) -> Result:
    """Sends for at most `WAIT_SECONDS`, and returns what has become of these punches."""
    if not punches:
        return Result(["There was no such punch to send."])
    with anyio.move_on_after(WAIT_SECONDS):
        await _send(sender, punches)
    result, states, reasons = Result(), Counter[str](), list[str]()
    for journal, spans in punches.items():
        ledger = journal.state.ledger
        states["sent"] += size(spans) - size(without(spans, ledger.delivered))
        for state in ("queued", "parked", "held", "dismissed"):
            states[state] += sum(len(run.punches) for run in getattr(ledger, state).find(spans))
        reasons += [_reason(run.refusal) for run in ledger.parked.find(spans) if run.refusal]
    if states["sent"]:
        result.add_line(f"Sent {count(states['sent'])}.")
    if states["parked"]:
        reasons = list(dict.fromkeys(reasons))
        result.add_problem(
            f"The destination refused {count(states['parked'])}{' again' if is_retry else ''}: "
            f"{some_of(reasons[:NAMED_MAX], len(reasons))}."
        )
    if waiting := _still_queued(punches):
        lead = f"{count(states['queued'])} still {'waits' if states['queued'] == 1 else 'wait'}."
        result.add_warning(combine(lead, _why_waiting(sender, waiting[0])))
    if states["held"]:
        result.add_warning(
            f"Held again, until a person gives the true time: {count(states['held'])}."
        )
    if states["dismissed"]:
        result.add_warning(f"Left out by the destination's rules: {count(states['dismissed'])}.")
    return result


async def _send(sender: Sender, punches: Mapping[Journal, Spans]) -> None:
    """Returns when the punches have left the queue, or when none of them can be sent for now."""
    while _still_queued(punches):
        # Where a loop runs it does the sending, so that the time limit cuts no upload short.
        if not sender.has_loop:
            await sender.tick(is_new_tick=True)
            if sender.failure:
                return
        await anyio.sleep(POLL_SECONDS)
        if all(_is_blocked(sender, journal) for journal in _still_queued(punches)):
            return


def _still_queued(punches: Mapping[Journal, Spans]) -> list[Journal]:
    return [log for log, spans in punches.items() if log.state.ledger.queued.find(spans)]


def _is_blocked(sender: Sender, journal: Journal) -> bool:
    return (
        bool(sender.remote.seconds_left())
        or sender.is_held_back()
        or journal.serial in sender.unlisted
        or _waits_for_person(sender, journal)
        or is_paused(journal.state, sender.settings.label, sender.logs.time.now())
    )


def _waits_for_person(sender: Sender, journal: Journal) -> bool:
    """Whether all the machine's queue is of people who share their number with another."""
    logs = sender.logs
    chooser = Chooser(journal.serial, logs.numbers_to_send(sender.settings), logs.time.now())
    return chooser.payroll_numbers.has_waiting and not chooser.next_runs(journal.state, 0, 1)


def _why_waiting(sender: Sender, journal: Journal) -> Message:
    state = journal.state
    if sender.is_held_back():
        return "Nothing is sent until the old agent has stopped."
    if journal.serial in sender.unlisted:
        return "The platform does not list this machine yet."
    if _waits_for_person(sender, journal):
        return "Two people have that staff number. Say who is who in the staff list."
    if sender.failure:
        return sender.failure.problem
    if failure := state.uploads.failure:
        return stored_failure("sending", failure.kind, failure.message)
    if pause := state.uploads.pause:
        return f"{pause.describe('')}."
    return "The destination has not taken everything yet, and sending goes on."


def _reason(refusal: PunchParked) -> str:
    """Returns a refusal's code in words. One that only repeats the HTTP status tells nothing."""
    if not refusal.code or refusal.code.upper() in HTTPStatus.__members__:
        return f"it answered {refusal.status}, and gave no reason"
    return refusal.code.replace("_", " ")
