"""Actions that retry, release, dismiss, restore or resend punches, and that accept gaps."""

from dataclasses import dataclass, field
from functools import partial

from punchlog.events import facts
from punchlog.events.clock import Now, shifted
from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.problems import remedy
from punchlog.events.punch import Punch
from punchlog.events.spans import Spans, has, size, without
from punchlog.events.words import correction_text, count, parse_time
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.requests import AcceptGaps, Resend, ResolvePunches, Result
from punchlog.pipeline.sending.outcome import send_and_report
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.delivery.single_punches import resume
from punchlog.stages.ingest import gaps
from punchlog.stages.ingest.gaps import describe_gap, overlaps_days
from punchlog.stages.ingest.waiting import check_shift, release, resend_events, shift_to
from punchlog.stages.runs import Run, spans_of_runs
from punchlog.stages.state import State


def _chosen(request: ResolvePunches, state: State) -> list[Run]:
    """Returns the runs of waiting punches that a request applies to."""
    runs = request.selection.of(getattr(state.ledger, request.state))
    if request.state == "parked" and not request.dismiss:
        # A punch that expired while parked is retried too, until a person accepts its gap.
        return runs + request.selection.of(state.ledger.dismissed.find(state.gaps.expired))
    if request.state == "held" and not request.dismiss:
        # History is released by `backfill`, and must not go out along with a few doubted punches.
        return [run for run in runs if run.hold and run.hold.reason != "history"]
    # The punches of an import that was undone may since have been recorded again, and a voided
    # punch comes back only as another correction, with its reason.
    return [run for run in runs if run.dismissal not in ("import_undone", "voided")]


@dataclass
class Moved:
    """What a retry, release, restore or dismissal changed in the logs."""

    spans: dict[Journal, Spans] = field(default_factory=dict)
    # For a release: how the punches were dated, in words.
    correction: str = ""
    has_resumed: bool = False

    @property
    def count(self) -> int:
        return sum(map(size, self.spans.values()))


async def resolve_punches(sender: Sender, request: ResolvePunches) -> Result:
    """Retries parked punches, releases held ones, restores dismissed ones, or dismisses some."""
    return await report_move(sender, request, await move_punches(sender, request))


async def move_punches(sender: Sender, request: ResolvePunches) -> Moved:
    """Logs the change of state that a request asks for, and wakes the sender."""
    journals, moved = sender.logs.selected(request.selection.serial), Moved()
    is_release = request.state == "held" and not request.dismiss
    if is_release:
        _check_one_episode(request, journals)

    def decide(journal: Journal, state: State, now: Now) -> list[Event]:
        if not (runs := _chosen(request, state)):
            return []
        events = _moving_events(request, state, runs, now)
        moved.spans[journal] = spans_of_runs(runs)
        if is_release:
            shift = _shift(request, state, runs)
            moved.correction = correction_text(shifted(runs[0].punches[0].time, shift), shift)
        return events

    for journal in journals:
        await journal.decide(partial(decide, journal))
    if request.state == "parked" and not request.dismiss:
        # One machine's punch halts sending for all, so all are resumed, whichever was chosen.
        for journal in list(sender.logs.journals.values()):
            if resume(request.by, journal.state) and await journal.decide(
                lambda state, now: resume(request.by, state)
            ):
                moved.has_resumed = True
    sender.wake()
    return moved


async def report_move(sender: Sender, request: ResolvePunches, moved: Moved) -> Result:
    """Says what was moved or, if the request awaits sending, what then became of the punches."""
    if request.awaits_sending and not request.dismiss:
        result = await send_and_report(sender, moved.spans, is_retry=request.state == "parked")
    else:
        result = Result([f"{describe_move(request, moved.count)}."])
    if moved.has_resumed:
        result.lines.append("Sending is resumed.")
    result.data = {"punches": moved.count}
    return result


def describe_move(request: ResolvePunches | Resend, moved: int) -> str:
    """Returns what a request did, such as "Released 3 punches", for a result or an audit trail."""
    if isinstance(request, Resend):
        return f"Queued {count(moved)} again"
    verb = {"parked": "Put back", "held": "Released", "dismissed": "Restored"}[request.state]
    return f"{'Dismissed' if request.dismiss else verb} {count(moved)}"


def _moving_events(request: ResolvePunches, state: State, runs: list[Run], now: Now) -> list[Event]:
    spans = spans_of_runs(runs)
    if request.dismiss:
        return [facts.PunchesDismissed(spans, "person", request.by)]
    if request.state == "parked":
        expired = spans_of_runs(run for run in runs if run.dismissal)
        parked = without(spans, expired)
        return [
            *([facts.PunchesRestored(expired, request.by)] if expired else []),
            *([facts.PunchesRequeued(parked, "retried", request.by)] if parked else []),
        ]
    if request.state == "dismissed":
        return [facts.PunchesRestored(spans, request.by)]
    shift = _shift(request, state, runs)
    offset = parse_time(request.first_time).utcoffset() if request.first_time else None
    events = release(state, runs, shift, request.by, now, offset)
    if not request.force:
        check_shift(runs, shift)
    return events


def _shift(request: ResolvePunches, state: State, runs: list[Run]) -> int:
    """Returns the seconds by which a release moves these held punches."""
    if request.first_time:
        return shift_to(parse_time(request.first_time), runs, state.profile.zone)
    assert runs[0].hold
    return runs[0].hold.shift if request.shift == "suggested" else request.shift


def _check_one_episode(request: ResolvePunches, journals: list[Journal]) -> None:
    """Refuses to release punches of several clock episodes, since each needs its own shift."""
    episodes = {
        (journal.serial, run.hold.episode)
        for journal in journals
        for run in _chosen(request, journal.state)
        if run.hold
    }
    if len(episodes) > 1:
        choices = "; ".join(
            str(remedy("choose_episode", serial=s, episode=n)) for s, n in sorted(episodes)[:5]
        )
        raise UsageError(
            f"These punches are from {len(episodes)} episodes, and each needs a shift of its own. "
            f"Release one at a time: {choices}. {remedy('list_episodes')}"
        )


async def resend(sender: Sender, request: Resend) -> Result:
    label, moved = sender.settings.label, 0

    def decide(punches: dict[int, Punch], state: State, now: Now) -> list[Event]:
        nonlocal moved
        ledger = state.ledger
        wanted = ledger.missing_at(label) if request.only_missing else ledger.delivered
        moved += sum(has(wanted, number) for number in punches)
        return resend_events(punches, wanted, request.by)

    for journal in sender.logs.selected(request.selection.serial):
        async for rows in journal.recorded(request.selection):
            await journal.decide(partial(decide, {number: punch for number, punch, _ in rows}))
    sender.wake()
    return Result([f"{describe_move(request, moved)}."], data={"punches": moved})


async def accept_gaps(sender: Sender, request: AcceptGaps) -> Result:
    result, selection = Result(), request.selection

    def decide(serial: str, state: State, now: Now) -> list[Event]:
        chosen = [gap for gap in gaps.open_gaps(state) if overlaps_days(gap, state, selection)]
        name, zone = state.profile.name or serial, state.profile.zone
        result.lines += [f"  {describe_gap(name, gap, zone)}." for gap in chosen]
        return gaps.accept(chosen, request.by)

    for journal in sender.logs.selected(request.selection.serial):
        await journal.decide(partial(decide, journal.serial))
    result.data = {"gaps": len(result.lines)}
    result.lines.insert(0, f"Accepted {count(len(result.lines), 'gap')}.")
    return result
