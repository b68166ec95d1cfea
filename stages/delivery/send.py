"""Decides what to send next for one machine, and what each answer means.

A refusal may be about one punch or about the whole request, and an empty upload tells which.
If that is accepted, the batch is halved until the refused punches stand alone, and are parked.

A batch that times out goes again unchanged, as only its answer may have been lost. If it times out
again it is given up, and its punches go in new batches of half the size. The size doubles again
after every few batches that are delivered.

For example, of punches 1 to 4 the destination refuses only 3. The batch 1-4 is refused, the empty
probe is accepted, 1-2 is delivered, 3-4 is refused, 3 is refused and parked, and 4 is delivered.
"""

from collections.abc import Iterable
from datetime import timedelta
from itertools import compress
from math import ceil

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import Now, seconds_left, wall_text
from punchlog.events.delivery import UNKNOWN_STAFF, Batch, Refusal, public_punches
from punchlog.events.facts import Event
from punchlog.events.failures import Failure, Kind
from punchlog.events.settings import BATCH_PUNCHES
from punchlog.events.spans import Spans, has, numbers_in, size, spans_of, spans_overlap
from punchlog.events.words import count
from punchlog.stages.delivery.choosing import NextRuns, next_queued
from punchlog.stages.runs import spans_of_runs
from punchlog.stages.state import State

FIRST_BACKOFF_SECONDS = 5
BACKOFF_SECONDS_MAX = 300
RETRY_AFTER_SECONDS_MAX = 3600
DENIED_SECONDS = 1800
# This ends just before an unconfirmed PC next asks, which is every 30 s give or take a fifth.
UNCONFIRMED_SECONDS = 23
HISTORICAL_AFTER = timedelta(hours=20)
PAUSE_SECONDS = 1800
PEOPLE_REFUSED_MAX = 20
TIMEOUTS_TO_SHRINK = 2
QUICK_BATCHES_TO_GROW = 10
SLOW_BATCHES_TO_GROW = 100
# These failures are on the PC and are retried freely, so a repeat is not logged.
LOCAL_KINDS = (Kind.FILE_BUSY, Kind.DISK_FULL, Kind.DISK_ERROR)


class Backoff:
    """Exponential backoff for one service, shared so that all its callers back off together."""

    def __init__(self) -> None:
        self._until = 0.0
        self._ceiling = 0

    def left(self, now: float) -> float:
        """Returns the seconds until the next attempt is allowed."""
        return max(self._until - now, 0)

    def succeeded(self) -> None:
        """Ends the wait, and makes the next one start short again."""
        self._until = 0
        self._ceiling = 0

    def failed(self, failure: Failure, now: float, chance: float) -> None:
        """Starts the wait after a failure. `chance`, from 0 to 1, is jitter to spread PCs out."""
        self._ceiling = min(2 * self._ceiling or FIRST_BACKOFF_SECONDS, BACKOFF_SECONDS_MAX)
        asked = min(failure.wait_seconds * (1 + chance / 5), RETRY_AFTER_SECONDS_MAX)
        if failure.kind == Kind.UNCONFIRMED:
            seconds: float = UNCONFIRMED_SECONDS
            self._ceiling = 0
        elif failure.kind in (Kind.DENIED, Kind.REVOKED):
            seconds = DENIED_SECONDS * (0.9 + chance / 5)
        else:
            seconds = 0 if asked else self._ceiling * chance
        self._until = now + max(seconds, asked)

    def resume(self, seconds: float, now: float) -> None:
        """Continues what is left of a wait that an earlier process began."""
        self._until = max(self._until, now + seconds)


def is_paused(state: State, to: str, now: Now) -> bool:
    pause, paused_at = state.uploads.pause, state.uploads.paused_at
    return bool(pause and pause.to == to and seconds_left(paused_at, pause.seconds, now))


def retry_after_left(states: Iterable[State], to: str, now: Now) -> float:
    """Returns the seconds left of the wait that the destination last asked for, by the logs."""
    waits = (
        seconds_left(uploads.failed_at, uploads.failure.retry_after, now)
        for uploads in (state.uploads for state in states)
        # The logs cannot tell whether a person has corrected the secret since.
        if uploads.failure and uploads.failure.to == to and uploads.failure.kind != Kind.DENIED
    )
    return max(waits, default=0)


def _batch_size(state: State, to: str, most: int) -> int:
    shrunk = state.uploads.shrunk
    if shrunk is None or shrunk.to != to:
        return most
    doublings = shrunk.quick // QUICK_BATCHES_TO_GROW + shrunk.slow // SLOW_BATCHES_TO_GROW
    return min(shrunk.punches << min(doublings, most.bit_length()), most)


def _are_all_queued(state: State, spans: Spans) -> bool:
    """Whether all these punches are still queued. Only damage to the log can take some."""
    return sum(len(run.punches) for run in state.ledger.queued.find(spans)) == size(spans)


def unsettled_batch(state: State) -> facts.BatchStarted | None:
    """Returns the batch that was started and not answered, if all its punches are still there."""
    flight = state.uploads.flight
    return flight if flight and _are_all_queued(state, flight.spans) else None


def batch_to_retry(state: State, to: str) -> facts.BatchStarted | None:
    """Returns the unsettled batch to send again, unless it is large and for another destination."""
    flight = unsettled_batch(state)
    return flight if flight and (flight.to == to or size(flight.spans) <= BATCH_PUNCHES) else None


def needs_probe(state: State) -> bool:
    """Whether a refused batch awaits the empty upload that tells what the refusal was about."""
    refused = state.uploads.refused
    return refused is not None and _are_all_queued(state, refused.spans)


def start_batch(
    state: State,
    batch_id: str,
    to: str,
    now: Now,
    *,
    after: int = 0,
    most: int = BATCH_PUNCHES,
    next_runs: NextRuns = next_queued,
) -> list[facts.BatchStarted]:
    """Returns the event that starts the next batch, if any, from the punches above `after`."""
    queued, profile, suspects = state.ledger.queued, state.profile, state.uploads.suspects
    is_suspect = bool(suspects) and _are_all_queued(state, suspects[-1])
    most = _batch_size(state, to, most)
    runs = queued.find(suspects[-1]) if is_suspect else next_runs(state, after, most)
    if not runs:
        return []
    cutoff = wall_text(now.utc - HISTORICAL_AFTER, profile.zone)
    is_old = [punch.time < cutoff for run in runs for punch in run.punches]
    historical, spans = any(is_old) if is_suspect else is_old[0], spans_of_runs(runs)
    if not is_suspect and (not historical) in is_old:
        spans = spans_of(compress(numbers_in(spans), [old == historical for old in is_old]))
    name, zone = profile.name, profile.zone
    return [facts.BatchStarted(batch_id, spans, to, name, zone, historical, is_suspect)]


def batch_of(state: State, serial: str, started: facts.BatchStarted) -> Batch:
    """Returns the upload for the batch that is in flight."""
    at = state.uploads.flight_at
    assert at
    rows = state.ledger.rows_of(state.ledger.queued.find(started.spans))
    public, directions = public_punches(serial, started.zone, rows), dict(started.directions)
    punches = state.mapping.applied(numbers_in(started.spans), public)
    name, historical = started.name, started.historical
    batch = Batch(started.id, at, serial, name, historical, punches, directions, started.spans)
    if spans_overlap(received := state.ledger.received.get(started.to, []), started.spans):
        numbered = zip(numbers_in(started.spans), punches, strict=True)
        resent = frozenset(punch.id for number, punch in numbered if has(received, number))
        return replace(batch, resent=resent)
    return batch


def settle(
    state: State, batch: facts.BatchStarted, refusal: Refusal | None, to: str
) -> list[Event]:
    """Returns the events that record the destination's answer to a batch."""
    if refusal is None:
        return [facts.BatchDelivered(batch.id, batch.spans, to)]
    refused = facts.BatchRefused(batch.id, batch.spans, refusal.status, refusal.code)
    return [refused, *_split_or_park(state, refused, to)] if batch.suspect else [refused]


def settle_probe(
    state: State,
    refused: facts.BatchRefused,
    refusal: Refusal | None,
    to: str,
    *,
    is_late: bool = False,
) -> list[Event]:
    """Returns the events for the answer to an empty upload: a pause, a split or a parked punch.

    `is_late` says that the probe did not follow the refusal at once.
    """
    if refusal:
        return [facts.SendingPaused("machine_refused", refusal.status, PAUSE_SECONDS, to)]
    # A receiver that refused everything may have been fixed since, so this is no proof.
    if is_late and size(refused.spans) == 1:
        return [facts.BatchSplit([refused.spans])]
    return _split_or_park(state, refused, to)


def failure_event(batch_id: str, failure: Failure, to: str) -> facts.BatchFailed:
    wait = ceil(min(failure.retry_after, RETRY_AFTER_SECONDS_MAX))
    event = facts.BatchFailed(batch_id, failure.kind, str(failure))
    return replace(event, to=to, retry_after=wait) if wait else event


def note_failure(state: State, batch_id: str, failure: Failure, to: str) -> list[Event]:
    """Records a failed upload, and halves the batch size after repeated timeouts."""
    last, flight = state.uploads.failure, state.uploads.flight
    if last and failure.kind in LOCAL_KINDS and last.message == str(failure):
        return []
    event = failure_event(batch_id, failure, to)
    if failure.is_too_slow and flight and flight.id == batch_id:
        event, punches = replace(event, too_slow=True), size(flight.spans)
        if punches > 1 and state.uploads.timeouts + 1 >= TIMEOUTS_TO_SHRINK:
            half = ceil(punches / 2)
            message = f"{failure} The next batches are smaller, with up to {count(half)}."
            event = replace(event, message=message, to=to, shrinks_to=half)
    return [event]


def _split_or_park(state: State, refused: facts.BatchRefused, to: str) -> list[Event]:
    """Splits a refused batch in two, or parks its punch if it has only one."""
    numbers = list(numbers_in(refused.spans))
    if len(numbers) > 1:
        middle = len(numbers) // 2
        return [facts.BatchSplit([spans_of(numbers[:middle]), spans_of(numbers[middle:])])]
    staff = state.ledger.queued.find(refused.spans)[0].punches[0].staff
    return park(refused, staff, set(state.uploads.refused_in_a_row), to)


def park(refused: facts.BatchRefused, staff: str, in_a_row: set[str], to: str) -> list[Event]:
    """Parks a punch that was refused alone, and pauses the sending if many people's are in a row.

    Adds the person to `in_a_row`, unless the refusal was for an unknown staff number.
    """
    number = refused.spans[0][0]
    events: list[Event] = [facts.PunchParked(number, staff, refused.status, refused.code)]
    if refused.code != UNKNOWN_STAFF:
        in_a_row.add(staff)
        # So many in a row is a broken receiver, which must not park a whole backlog.
        if len(in_a_row) >= PEOPLE_REFUSED_MAX:
            events.append(facts.SendingPaused("many_refused", refused.status, PAUSE_SECONDS, to))
    return events
