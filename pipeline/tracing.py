"""Feeds a tracer: all the lines of a log from anywhere, or of our own only those that matter."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import orjson

from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.store.skim import Skim
from punchlog.events import facts
from punchlog.events.clock import DAY
from punchlog.events.failures import UsageError
from punchlog.pipeline.replica import Replica
from punchlog.pipeline.sources import LogSource
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.projectors.ledger import Ledger
from punchlog.stages.projectors.seen import Day
from punchlog.stages.runs import Run
from punchlog.stages.state import applier, folder
from punchlog.stages.views.status import Json
from punchlog.stages.views.trace import Traced, trace
from punchlog.stages.views.tracer import Question, Tracer, suggested_time

if TYPE_CHECKING:
    from punchlog.adapters.evidence.manifest import Manifest

_MOVES = [b'"type":"punches_%b"' % name for name in (b"requeued", b"dismissed", b"restored")]


def caveats(question: Question, manifest: "Manifest | None") -> list[str]:
    """What an export cannot tell. Raises `UsageError` where that is all of the question."""
    if manifest is None:
        return []
    found = []
    days = Selection(first_day=manifest.first_day, last_day=manifest.last_day)
    if days != Selection():
        first, last = days.first_day or "the first day", days.last_day or "the day it was made"
        found.append(f"This export covers only {first} to {last}.")
        if question.day and not days.has_day(question.day):
            raise UsageError(f"{found[0]} Ask for one that has {question.day}.")
    if manifest.anonymised:
        found.append("This export is anonymised, so it has no real staff number.")
    return found


def trace_sources(question: Question, sources: list[LogSource]) -> Json:
    """As of the last line of any of them."""
    machines: list[Traced] = []
    now = datetime.fromtimestamp(0, UTC)
    for source in sources:
        state = source.opening()
        tracer, line = Tracer(question, state.ledger), None
        apply = folder(state, tracer)
        for line in (scan := source.scan()):
            apply(line)
        tracer.has_gaps = bool(scan.gaps)
        now = max(now, line.at) if line else now
        if source.serial:
            machines.append((source.serial, state, tracer))
    return trace(question, machines, now)


def trace_own(question: Question, data: DataFolder, replicas: list[Replica], now: datetime) -> Json:
    machines = []
    for replica in replicas:
        tracer = _trace_own(question, Skim(SystemDisk(), data.log_of(replica.serial)), replica)
        tracer.has_gaps = bool(replica.gaps)
        machines.append((replica.serial, replica.state, tracer))
    return trace(question, machines, now)


def _trace_own(question: Question, skim: Skim, replica: Replica) -> Tracer:
    if not question.day:
        return _skim(question, skim, 0)
    day = replica.days([question.day])[question.day]
    start = skim.index_at(question.window()[0])
    tracer = _skim(question, skim, start)
    # A wrong clock can have a punch recorded before its day. The cache says which there must be.
    found = {
        story.number
        for story in tracer.stories()
        if isinstance(story.lines[0].event, facts.PunchesRecorded)
    }
    if start and not found.issuperset(_numbers(question, day, replica.state.ledger)):
        tracer = _skim(question, skim, 0)
    tracer.has_history = bool(day.history)
    return tracer


def _numbers(question: Question, day: Day, ledger: Ledger) -> Iterator[int]:
    entries: list[facts.PunchesRecorded | facts.PunchesShifted] = [*day.recorded, *day.shifted]
    for entry in entries:
        numbered = enumerate(entry.punches, entry.first)
        yield from (number for number, punch in numbered if question.is_about(punch.staff))
    doubted: list[Run] = [*ledger.held, *ledger.dismissed]
    for run in doubted:
        for number, punch in enumerate(run.punches, run.first):
            if (
                question.is_about(punch.staff)
                and suggested_time(punch, run.hold)[:10] == question.day
            ):
                yield number


def _skim(question: Question, skim: Skim, start: int) -> Tracer:
    tracer = Tracer(question, Ledger())
    apply = applier(tracer)
    # The end of the staff number, as zeros may stand before it, and the start of the time.
    row = orjson.dumps([question.staff.lstrip("0"), question.day])[2:-2]
    needles = [row]
    if question.day:
        first = question.window()[0]
        needles += [b'"at":"%b' % str((first + n * DAY).date()).encode() for n in range(3)]
        needles.append(b'"reason":"clock"')
    unread = 0
    for index in range(start, len(skim.segments)):
        states = tracer.states()
        if "queued" not in states:
            data = skim.data(index)
            if not any(each in data for each in needles + _MOVES * bool(states - {"delivered"})):
                continue
        if measure := skim.last_with(b'"type":"clock_measured"', range(unread, index)):
            apply(measure)
        for line in skim.lines(index):
            apply(line)
        unread = index + 1
    return tracer
