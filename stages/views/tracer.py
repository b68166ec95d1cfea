"""Follows one person's punches through a log. It may be fed only the lines that concern them."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec import Struct
from sortedcontainers import SortedDict

from punchlog.events import facts
from punchlog.events.clock import shifted
from punchlog.events.facts import Hold
from punchlog.events.line import Line
from punchlog.events.punch import Punch
from punchlog.events.spans import Spans
from punchlog.stages.projectors.ledger import Ledger
from punchlog.stages.views.coverage import Attempt


class Question(Struct, frozen=True):
    staff: str
    # Empty means any.
    day: str = ""

    def is_about(self, staff: str) -> bool:
        """Machines, files and people all differ on whether 42 is written 0042."""
        return staff.lstrip("0") == self.staff.lstrip("0")

    def window(self) -> tuple[datetime, datetime]:
        """Holds the day, in whichever zone it is."""
        midnight = datetime.fromisoformat(self.day).replace(tzinfo=UTC)
        return midnight - timedelta(hours=14), midnight + timedelta(hours=36)


class Story(Struct):
    number: int
    punch: Punch
    state: str
    hold: Hold | None
    # The measure of the machine's clock that was in force when it was recorded.
    clock: facts.ClockMeasured | None
    lines: list[Line]
    # When it was really made, if a wrong clock stamped it and nobody has corrected that.
    probable_time: str = ""

    def suggested_time(self) -> str:
        return suggested_time(self.punch, self.hold)

    def is_on(self, day: str) -> bool:
        times = (self.punch.time, self.punch.original_time, self.probable_time)
        return any(time.startswith(day) for time in times)


def suggested_time(punch: Punch, hold: Hold | None) -> str:
    return shifted(punch.time, hold.shift) if hold and hold.reason == "clock" else ""


class Tracer:
    """A projector, whose methods `state.folder` finds by name."""

    def __init__(self, question: Question, opening: Ledger) -> None:
        self.question = question
        self.attempts: list[Attempt] = []
        # Whether the machine held records of the day at the first read.
        self.has_history = False
        self.has_gaps = False
        self._window = question.window() if question.day else None
        self._clock: facts.ClockMeasured | None = None
        self._stories: SortedDict[int, Story] = SortedDict()
        self._queued: dict[int, Story] = {}
        self._flight: list[Story] = []
        self._told_to_wait: set[int] = set()
        for state in ("queued", "parked", "held", "dismissed"):
            for run in getattr(opening, state):
                self._begin(run.first, run.punches, state, run.hold)

    def stories(self) -> list[Story]:
        found = [story for story in self._stories.values() if story.is_on(self.question.day)]
        return sorted(found, key=lambda story: story.suggested_time() or story.punch.time)

    def states(self) -> set[str]:
        return {story.state for story in self._stories.values()}

    def _begin(
        self, first: int, punches: list[Punch], state: str, hold: Hold | None, skew: int = 0
    ) -> None:
        for number, punch in enumerate(punches, first):
            if not self.question.is_about(punch.staff):
                continue
            probable = suggested_time(punch, hold) or (shifted(punch.time, -skew) if skew else "")
            story = Story(number, punch, state, hold, self._clock, [], probable)
            # A doubted punch may yet be moved to the day in question.
            is_wanted = hold or story.is_on(self.question.day)
            if is_wanted and self._stories.setdefault(number, story).state == "queued":
                self._queued[number] = self._stories[number]

    def _named(self, spans: Spans) -> Iterator[Story]:
        for first, last in spans if self._stories else ():
            yield from map(self._stories.__getitem__, self._stories.irange(first, last))

    def _move(self, spans: Spans, line: Line, state: str) -> None:
        for story in self._named(spans):
            story.lines.append(line)
            story.state = "held" if state == "restored" and story.hold else state
            self._queued.pop(story.number, None)
            if story.state in ("queued", "restored"):
                story.state, story.hold = "queued", None
                self._queued[story.number] = story

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        state = "held" if event.hold else "queued"
        skew = self._clock.skew if self._clock and not event.older else 0
        self._begin(event.first, event.punches, state, event.hold, skew)
        self._move([(event.first, event.first + len(event.punches) - 1)], line, state)

    def on_punches_resent(
        self, event: facts.PunchesResent | facts.PunchesShifted, line: Line
    ) -> None:
        spans = [(event.first, event.first + len(event.punches) - 1)]
        self._begin(event.first, event.punches, "queued", None)
        for story in self._named(spans):
            story.punch = event.punches[story.number - event.first]
            story.probable_time = "" if story.punch.original_time else story.probable_time
        self._move(spans, line, "queued")

    on_punches_shifted = on_punches_resent

    def on_punches_requeued(self, event: facts.PunchesRequeued, line: Line) -> None:
        if event.reason == "our_clock_put_right":
            for story in self._named(event.spans):
                story.probable_time = ""
        self._move(event.spans, line, "queued")

    def on_punches_dismissed(self, event: facts.PunchesDismissed, line: Line) -> None:
        self._move(event.spans, line, "dismissed")

    def on_punches_restored(self, event: facts.PunchesRestored, line: Line) -> None:
        self._move(event.spans, line, "restored")

    def on_punch_parked(self, event: facts.PunchParked, line: Line) -> None:
        self._move([(event.number, event.number)], line, "parked")

    def on_batch_started(self, event: facts.BatchStarted, line: Line) -> None:
        self._flight = list(self._named(event.spans))
        self._move(event.spans, line, "queued")

    def on_batch_delivered(self, event: facts.BatchDelivered, line: Line) -> None:
        self._flight = []
        self._move(event.spans, line, "delivered")

    def on_batch_refused(self, event: facts.BatchRefused, line: Line) -> None:
        self._flight = []
        self._move(event.spans, line, "queued")

    def on_batch_failed(self, event: facts.Event, line: Line) -> None:
        """Each try of its own batch is told. Of the tries that it waits behind, only the first."""
        behind = [self._queued[n] for n in self._queued.keys() - self._told_to_wait]
        for story in {story.number: story for story in self._flight + behind}.values():
            story.lines.append(line)
        self._told_to_wait = set(self._queued)

    on_sending_paused = on_batch_failed

    def on_clock_measured(self, event: facts.ClockMeasured, line: Line) -> None:
        self._clock = event

    def on_history_noted(self, event: facts.HistoryNoted, line: Line) -> None:
        self.has_history = self.question.day in event.days

    def on_machine_read(self, event: facts.MachineRead | facts.ReadFailed, line: Line) -> None:
        if self._window and self._window[0] <= line.at <= self._window[1]:
            self.attempts.append((line.at, getattr(event, "kind", None)))

    on_read_failed = on_machine_read
