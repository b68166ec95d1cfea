"""Decides what is sent to a destination that answers for each punch, and records its answers.

A batch is then only the unit of saving. Nothing is probed or halved, and after a failure the
punches that had no answer are tried again. Each try is logged as a new batch, so a batch that has
no failure of its own was cut off by a stop or a crash.

Double taps, queued punches that only repeat one made moments apart, are dismissed first. A punch
is a double tap if the same person has an earlier-recorded punch in the same direction within the
window, and that one is itself neither dismissed nor held. Punches are judged in the order of their
numbers against the whole log, so batches and restarts make no difference.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import Now, seconds_between, seconds_left, shifted
from punchlog.events.delivery import Refusal
from punchlog.events.facts import Event
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_rules import SupportsMachineRules
from punchlog.events.problems import advise
from punchlog.events.punch import Punch
from punchlog.events.settings import BATCH_PUNCHES
from punchlog.events.spans import Spans, extend, has, numbers_in, spans_of
from punchlog.stages.delivery import send
from punchlog.stages.delivery.choosing import NextRuns
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.projectors.seen import effective_punches
from punchlog.stages.runs import numbered
from punchlog.stages.state import State

Numbered = list[tuple[int, Punch]]
# Every request of a batch has ended this long after the batch was logged.
TRY_SECONDS_MAX = 600
_MAY_HAVE_ARRIVED = (Kind.CONNECT_RESET, Kind.CONNECT_TIMEOUT, Kind.SERVER_ERROR)


def days_around(punches: Numbered, seconds: int) -> set[str]:
    """Returns the days that lie within `seconds` of any of the punches."""
    return {shifted(p.time, step)[:10] for _, p in punches for step in (-seconds, seconds)}


def double_taps(
    punches: Numbered, seconds: int, direction: Callable[[int], str], state: State, days: SeenByDay
) -> set[int]:
    """Returns the numbers of the punches that are double taps, for a window of `seconds`."""
    people, ledger = {punch.staff for _, punch in punches}, state.ledger
    similar: defaultdict[tuple[str, str], Numbered] = defaultdict(list)
    entries = (entry for day in days.values() for entry in (*day.shifted, *day.recorded))
    for number, punch in effective_punches(entries, ledger.shifted):
        if punch.staff in people:
            similar[punch.staff, direction(punch.status)].append((number, punch))
    taps: set[int] = set()

    def counts(number: int) -> bool:
        alone = [(number, number)]
        return not (number in taps or ledger.dismissed.find(alone) or ledger.held.find(alone))

    for number, punch in punches:
        if not has(state.uploads.restored, number) and any(
            earlier < number
            and abs(seconds_between(other.time, punch.time)) <= seconds
            and counts(earlier)
            for earlier, other in similar[punch.staff, direction(punch.status)]
        ):
            taps.add(number)
    return taps


def _next_punches(
    site: SupportsMachineRules, after: int, state: State, next_runs: NextRuns
) -> Numbered:
    """Returns the next queued punches above `after`, with their numbers."""
    ledger = state.ledger
    # A batch keeps its directions, so settings that have never worked get a batch of one.
    is_tried = after or site.label in ledger.received or ledger.parked.count
    return list(numbered(next_runs(state, after, BATCH_PUNCHES if is_tried else 1)))


def days_needed(
    site: SupportsMachineRules, serial: str, after: int, state: State, next_runs: NextRuns
) -> set[str]:
    """Returns the days whose seen keys must be loaded to find the next batch's double taps."""
    seconds = site.tap_seconds(serial, state.profile.name)
    return days_around(_next_punches(site, after, state, next_runs), seconds) if seconds else set()


def start_batch(
    site: SupportsMachineRules,
    serial: str,
    batch_id: str,
    after: int,
    state: State,
    days: SeenByDay,
    next_runs: NextRuns,
) -> list[Event]:
    """Dismisses the double taps among the next punches above `after`, and starts the rest."""
    name, punches = state.profile.name, _next_punches(site, after, state, next_runs)
    rule, events = site.machine(serial, name), list[Event]()
    if seconds := site.tap_seconds(serial, name):
        if not days_around(punches, seconds) <= days.keys():
            # More were queued while the days were fetched, and have woken the sender again.
            return []
        received = state.ledger.received.get(site.label, [])
        unsent = [(number, punch) for number, punch in punches if not has(received, number)]
        if taps := double_taps(unsent, seconds, rule.log_type, state, days):
            events.append(facts.PunchesDismissed(spans_of(taps), "double_tap"))
            punches = [(number, punch) for number, punch in punches if number not in taps]
    if punches:
        spans, statuses = spans_of(n for n, _ in punches), {p.status for _, p in punches}
        directions = tuple((status, rule.log_type(status)) for status in sorted(statuses))
        to, zone = site.label, state.profile.zone
        events.append(facts.BatchStarted(batch_id, spans, to, name, zone, directions=directions))
    return events


def next_try(
    site: SupportsMachineRules, serial: str, batch_id: str, flight: facts.BatchStarted, state: State
) -> facts.BatchStarted:
    """Returns the batch that takes over the unanswered punches of `flight`, and its directions."""
    rule = site.machine(serial, state.profile.name)
    statuses = {punch.status for _, punch in numbered(state.ledger.queued.find(flight.spans))}
    directions = flight.directions or tuple((s, rule.log_type(s)) for s in sorted(statuses))
    return replace(flight, id=batch_id, to=site.label, directions=directions)


def may_be_running(state: State, to: str, now: Now) -> bool:
    """Whether a request of the batch in flight may have outlived the process that sent it."""
    uploads = state.uploads
    flight, failure = uploads.flight, uploads.failure
    if not flight or flight.to != to or (failure and failure.id == flight.id):
        return False
    return bool(seconds_left(uploads.flight_at, TRY_SECONDS_MAX, now))


def may_have_arrived(state: State) -> bool:
    """Whether the destination may have some punches of a batch cut off by a failure or crash."""
    flight, failure = state.uploads.flight, state.uploads.failure
    return not (flight and failure and failure.id == flight.id) or failure.kind in _MAY_HAVE_ARRIVED


def sent_before(state: State, spans: Spans, to: str) -> set[int]:
    """Returns the numbers in `spans` that the destination has acknowledged at some time."""
    received = state.ledger.received.get(to, [])
    return {number for number in numbers_in(spans) if has(received, number)}


class CheckInAnswers:
    """Collects the events for the destination's answers to one batch, in the order they came.

    `state` is from before the batch was logged, if it is a new try.
    """

    def __init__(self, state: State, batch_id: str, to: str, is_in_doubt: bool) -> None:
        self.events: list[Event] = []
        uploads = state.uploads
        self._broken_off_since = uploads.flight_at if is_in_doubt else None
        if is_in_doubt and uploads.failing_since:
            self._broken_off_since = uploads.failing_since - timedelta(seconds=TRY_SECONDS_MAX)
        self.batch_id, self._to = batch_id, to
        self._refused_in_a_row = set(uploads.refused_in_a_row)
        self._has_delivered_together = False

    @property
    def is_paused(self) -> bool:
        return bool(self.events) and isinstance(self.events[-1], facts.SendingPaused)

    @property
    def is_halted(self) -> bool:
        return any(isinstance(each, facts.BatchFailed) and each.halts for each in self.events[-1:])

    def add_delivered(self, numbers: Sequence[int]) -> None:
        """Records punches that were delivered together, ahead of the batch's others."""
        if numbers:
            self.events.append(facts.BatchDelivered(self.batch_id, spans_of(numbers), self._to))
            self._has_delivered_together = True

    def add(self, number: int, staff: str, refusal: Refusal | None) -> None:
        alone = [(number, number)]
        if self._has_delivered_together:
            # The refusals come in a row only because they were left until last.
            self._refused_in_a_row.clear()
        if refusal:
            refused = facts.BatchRefused(self.batch_id, alone, refusal.status, refusal.code)
            self.events += [refused, *send.park(refused, staff, self._refused_in_a_row, self._to)]
        elif self.events and isinstance(last := self.events[-1], facts.BatchDelivered):
            extend(last.spans, alone)
        else:
            self.events.append(facts.BatchDelivered(self.batch_id, alone, self._to))
            self._refused_in_a_row.clear()

    def fail(self, failure: Failure) -> Failure:
        """Records a failure, and returns it with any advice that a person needs added."""
        halts = self._to if failure.kind == Kind.MISSING_ROLE else ""
        if halts and self._broken_off_since and not self.events:
            failure = Failure(
                failure.kind,
                f"{failure} An earlier try had no answer, so look for more wrong check-ins of that "
                f"person, made since {self._broken_off_since:%Y-%m-%d %H:%M} UTC.",
            )
        self.events.append(
            replace(send.failure_event(self.batch_id, failure, self._to), halts=halts)
        )
        return _halted(failure.kind, str(failure)) if halts else failure


def _halted(kind: Kind, message: str) -> Failure:
    # The log keeps the message without this advice, which each front end words in its own way.
    return Failure(kind, advise(message, "resume_sending"))


def check_halt(state: State, unsaved: Sequence[Event], to: str) -> None:
    """Raises the `Failure` that halted the sending, as each new try would store a wrong time."""
    last = unsaved[-1] if unsaved else state.uploads.failure
    if isinstance(last, facts.BatchFailed) and last.halts == to:
        raise _halted(last.kind, last.message)


def resume(by: str, state: State) -> list[Event]:
    """Returns the event that ends a halt of the sending, if there is one."""
    failure = state.uploads.failure
    return [facts.SendingResumed(by)] if failure and failure.halts else []
