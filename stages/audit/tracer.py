"""Follows one person's punches through a log. It may be fed only the lines that concern them."""

from collections.abc import Container, Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct
from sortedcontainers import SortedDict

from punchlog.events import facts
from punchlog.events.clock import shifted
from punchlog.events.facts import Hold
from punchlog.events.line import Line
from punchlog.events.punch import Punch, without_zeros
from punchlog.events.spans import Spans
from punchlog.stages.projectors.index import ReadTimes
from punchlog.stages.projectors.ledger import UNDELIVERED
from punchlog.stages.state import State


class TraceQuery(Struct, frozen=True):
    """The person, and optionally the day, that a trace is about."""

    staff: str
    # Empty means any.
    day: str = ""

    def is_about(self, staff: str) -> bool:
        return without_zeros(staff) == without_zeros(self.staff)

    def window(self) -> tuple[datetime, datetime]:
        """Returns a period in UTC that contains the day in every time zone."""
        midnight = datetime.fromisoformat(self.day).replace(tzinfo=UTC)
        return midnight - timedelta(hours=14), midnight + timedelta(hours=36)


class TraceLimits(Struct, frozen=True):
    """The limits of a trace: what the lines that were traced cannot show."""

    lost_lines: bool = False
    # An export of some days names only those who punched on them.
    names: bool = False
    # What the lines end at. It is empty for this PC's own log, which is up to date.
    since: Literal["", "the copy", "the days chosen"] = ""


class PunchHistory(Struct):
    """One punch's present state, and the log lines that concern it."""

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
        hold = self.hold
        return shifted(self.punch.time, hold.shift) if hold and hold.reason == "clock" else ""

    def is_on(self, day: str) -> bool:
        times = (self.punch.time, self.punch.original_time, self.probable_time)
        return any(time.startswith(day) for time in times)


class Tracer:
    """A projector that collects the history of each punch that a `TraceQuery` is about."""

    def __init__(self, query: TraceQuery, opening: State) -> None:
        self.query = query
        self.times = ReadTimes()
        # Whether the machine held records of the day at the first read.
        self.has_history = False
        self.limits = TraceLimits()
        self._window = query.window() if query.day else None
        self._clock = opening.clocks.measure
        self._histories: SortedDict[int, PunchHistory] = SortedDict()
        self._queued: dict[int, PunchHistory] = {}
        self._batch_id = ""
        self._in_batch: list[PunchHistory] = []
        self._seen_waiting: set[int] = set()
        for state in UNDELIVERED:
            for run in getattr(opening.ledger, state):
                shift = run.hold.shift if run.hold else 0
                self._begin(run.first, run.punches, state, run.hold, shift)

    def histories(self) -> list[PunchHistory]:
        """Returns the histories of the punches on the day in question, by time."""
        found = [history for history in self._histories.values() if history.is_on(self.query.day)]
        return sorted(found, key=lambda history: history.suggested_time() or history.punch.time)

    def forget_all_but(self, numbers: Container[int]) -> None:
        """Drops other punches, which are only partly known if just the lines of these were fed."""
        self._histories = SortedDict({n: s for n, s in self._histories.items() if n in numbers})

    def _begin(
        self, first: int, punches: list[Punch], state: str, hold: Hold | None, shift: int = 0
    ) -> None:
        for number, punch in enumerate(punches, first):
            if not self.query.is_about(punch.staff):
                continue
            probable = shifted(punch.time, shift) if shift else ""
            history = PunchHistory(number, punch, state, hold, self._clock, [], probable)
            # A doubted punch may yet be moved to the day in question.
            is_wanted = hold or history.is_on(self.query.day)
            if is_wanted and self._histories.setdefault(number, history).state == "queued":
                self._queued[number] = self._histories[number]

    def _histories_in(self, spans: Spans) -> Iterator[PunchHistory]:
        for first, last in spans if self._histories else ():
            yield from map(self._histories.__getitem__, self._histories.irange(first, last))

    def _move(self, spans: Spans, line: Line, state: str) -> None:
        for history in self._histories_in(spans):
            history.lines.append(line)
            history.state = "held" if state == "restored" and history.hold else state
            self._queued.pop(history.number, None)
            if history.state in ("queued", "restored"):
                history.state, history.hold = "queued", None
                self._queued[history.number] = history
            else:
                self._seen_waiting.discard(history.number)

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        state = "held" if event.hold else "queued"
        shift = event.probable_shift(self._clock.skew if self._clock else 0)
        self._begin(event.first, event.punches, state, event.hold, shift)
        self._move(event.spans, line, state)

    def on_punches_resent(self, event: facts.WithRows, line: Line) -> None:
        self._begin(event.first, event.punches, "queued", None)
        for history in self._histories_in(event.spans):
            history.punch = event.punches[history.number - event.first]
            history.probable_time = "" if history.punch.original_time else history.probable_time
        self._move(event.spans, line, "queued")

    on_punches_shifted = on_punches_resent

    def on_punches_requeued(self, event: facts.PunchesRequeued, line: Line) -> None:
        if event.reason in ("our_clock_put_right", "time_proved"):
            for history in self._histories_in(event.spans):
                history.probable_time = ""
        self._move(event.spans, line, "queued")

    def on_shift_withdrawn(self, event: facts.ShiftWithdrawn, line: Line) -> None:
        for history in self._histories_in(event.spans):
            history.hold, history.probable_time = history.hold and history.hold.withdrawn(), ""
        self._move(event.spans, line, "held")

    def on_hold_revised(self, event: facts.HoldRevised, line: Line) -> None:
        for history in self._histories_in(event.spans):
            history.hold = event.hold
            history.probable_time = history.suggested_time() if event.hold.shift else ""
        self._move(event.spans, line, "held")

    def on_punches_dismissed(self, event: facts.PunchesDismissed, line: Line) -> None:
        self._move(event.spans, line, "dismissed")

    def on_punch_added(self, event: facts.PunchAdded, line: Line) -> None:
        self._move(event.spans, line, "queued")

    def on_punch_voided(self, event: facts.PunchVoided, line: Line) -> None:
        self._begin(event.first, event.punches, "dismissed", None)
        self._move(event.spans, line, "dismissed")

    def on_punches_restored(self, event: facts.PunchesRestored, line: Line) -> None:
        self._move(event.spans, line, "restored")

    def on_punch_parked(self, event: facts.PunchParked, line: Line) -> None:
        self._move(event.spans, line, "parked")

    def on_batch_started(self, event: facts.BatchStarted, line: Line) -> None:
        self._batch_id, self._in_batch = event.id, list(self._histories_in(event.spans))
        self._move(event.spans, line, "queued")

    def on_batch_delivered(self, event: facts.BatchDelivered, line: Line) -> None:
        self._move(event.spans, line, "delivered")

    def on_batch_refused(self, event: facts.BatchRefused, line: Line) -> None:
        self._move(event.spans, line, "queued")

    def on_batch_failed(self, event: facts.BatchFailed | facts.SendingPaused, line: Line) -> None:
        """Adds a failed attempt to the history of the queued punches.

        A punch gets every failure of its own batch, but only the first of those that it waits
        behind.
        """
        is_ours = isinstance(event, facts.BatchFailed) and event.id == self._batch_id
        tried = {history.number for history in self._in_batch} if is_ours else set()
        for number in self._queued.keys() - (self._seen_waiting - tried):
            self._queued[number].lines.append(line)
        self._seen_waiting = set(self._queued)

    on_sending_paused = on_batch_failed

    def on_clock_measured(self, event: facts.ClockMeasured, line: Line) -> None:
        self._clock = event

    def on_history_noted(self, event: facts.HistoryNoted, line: Line) -> None:
        self.has_history |= self.query.day in event.days

    def on_machine_read(self, event: facts.MachineRead | facts.ReadFailed, line: Line) -> None:
        if self._window and self._window[0] <= line.at <= self._window[1]:
            self.times.add(line.at, getattr(event, "kind", None))

    on_read_failed = on_machine_read
