"""The progress of sending one machine's punches, so that a restart resumes at the same step."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.delivery import MAYBE_SENT, UNKNOWN_STAFF
from punchlog.events.line import Line
from punchlog.events.spans import Spans, extend, size, without

# A batch that took longer than this would most likely time out if it were twice as large.
QUICK = timedelta(seconds=15)


class ReducedBatchSize(Struct):
    """The batch size to which timeouts cut one destination, and how batches have fared since."""

    to: str
    punches: int
    # Batches of at least that size that have been delivered since.
    quick: int = 0
    slow: int = 0


class Uploads(Struct):
    """Projects the batch in flight, and the failures, refusals and pauses of sending."""

    # The batch in flight, without those of its punches that have been answered.
    flight: facts.BatchStarted | None = None
    flight_at: datetime | None = None
    timeouts: int = 0
    shrunk: ReducedBatchSize | None = None
    # A refused batch, while it is not yet known whether one of its punches is at fault.
    refused: facts.BatchRefused | None = None
    # Halves of refused batches that are still to be tried. The next to try is last in the list.
    suspects: list[Spans] = []
    refused_in_a_row: list[str] = []
    pause: facts.SendingPaused | None = None
    paused_at: datetime | None = None
    failure: facts.BatchFailed | None = None
    failing_since: datetime | None = None
    failed_at: datetime | None = None
    last_delivery: datetime | None = None
    # A person restored these punches, so they are not dismissed as double taps again.
    restored: Spans = []
    # These were parked after a backup was restored. If one is queued, a person has retried it.
    parked_after_restore: Spans = []

    def on_batch_started(self, event: facts.BatchStarted, line: Line) -> None:
        self.flight = event
        self.flight_at = line.at
        self.timeouts = 0
        self.refused = None
        self.suspects = self.suspects[:-1] if event.suspect else []

    def on_batch_delivered(self, event: facts.BatchDelivered, line: Line) -> None:
        if (shrunk := self.shrunk) and size(event.spans) >= shrunk.punches:
            if self.flight_at and line.at - self.flight_at < QUICK:
                shrunk.quick += 1
            else:
                shrunk.slow += 1
        self._answer(event)
        self.pause = None
        self.refused_in_a_row = []
        self.last_delivery = line.at

    def on_batch_failed(self, event: facts.BatchFailed, line: Line) -> None:
        self.failure = event
        self.failing_since = self.failing_since or line.at
        self.failed_at = line.at
        self.timeouts += event.too_slow
        if event.shrinks_to:
            self.flight, self.suspects = None, []
            self.shrunk = ReducedBatchSize(event.to, event.shrinks_to)

    def on_batch_refused(self, event: facts.BatchRefused, line: Line) -> None:
        self._answer(event)
        self.refused = event

    def _answer(self, event: facts.BatchDelivered | facts.BatchRefused) -> None:
        """Takes the answered punches out of the batch in flight, and clears the last failure."""
        flight = self.flight
        rest = without(flight.spans, event.spans) if flight and flight.id == event.id else []
        self.flight = replace(flight, spans=rest) if flight and rest else None
        self.failure = self.failing_since = None

    def on_sending_resumed(self, event: facts.SendingResumed, line: Line) -> None:
        self.failure = self.failing_since = None

    def on_punches_restored(self, event: facts.PunchesRestored, line: Line) -> None:
        extend(self.restored, event.spans)

    def on_batch_split(self, event: facts.BatchSplit, line: Line) -> None:
        self.refused = self.pause = self.failure = self.failing_since = None
        self.suspects += reversed(event.halves)

    def on_punch_parked(self, event: facts.PunchParked, line: Line) -> None:
        self.refused = self.pause = self.failure = self.failing_since = None
        if event.code == MAYBE_SENT:
            extend(self.parked_after_restore, event.spans)
        elif event.code != UNKNOWN_STAFF and event.staff not in self.refused_in_a_row:
            self.refused_in_a_row.append(event.staff)

    def on_sending_paused(self, event: facts.SendingPaused, line: Line) -> None:
        self.flight = self.refused = self.failure = self.failing_since = None
        self.suspects = []
        self.refused_in_a_row = []
        self.pause = event
        self.paused_at = line.at

    def on_punches_requeued(self, event: facts.PunchesRequeued, line: Line) -> None:
        # A person who retries believes that the destination is fixed, so the pause ends.
        if event.reason == "retried":
            self.pause = None
            self.refused_in_a_row = []
