"""Checks, independently of the projectors, the rules that must hold after every line of a log.

Lines and punches are numbered in order. No punch is recorded twice. Each punch is in exactly one
state, and leaves it only as the `StateTransition` constants below allow. One batch is in flight at
a time, and is answered once. The watermark is never in the future, and goes back only by a rewind
or with a clock. For example, a second delivery of a punch with no resend in between is a breach.

    invariants = Invariants(state)
    for line in lines:
        apply(line)
        invariants.check(line)
    breach = invariants.finish()

Lost lines may have moved any punch that existed then, and the batch in flight, and the watermark.
Those are excused until the log records the damage: from there on the writer knew no more than a
replay does. A gap that the log never records is a breach of its own.

The ledger is checked against a `ShadowLedger`. The ledger moves a punch from whatever state it is
in, so that damage cannot stop it. The shadow moves it only from a state that the event allows.
"""

from array import array
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.catalogue import EVENT_TYPES
from punchlog.events.clock import shifted, wall_text
from punchlog.events.delivery import MAYBE_SENT
from punchlog.events.facts import type_name
from punchlog.events.gaps import LogShortened
from punchlog.events.line import Line
from punchlog.events.punch import key_of
from punchlog.events.settings import BATCH_PUNCHES
from punchlog.events.spans import Spans, size, without
from punchlog.stages.clocks.setting import STEP_SECONDS
from punchlog.stages.projectors.ledger import Ledger
from punchlog.stages.state import State

# A punch that was held when it was dismissed is held again when it is restored.
UNRECORDED, QUEUED, DELIVERED, PARKED, HELD, DISMISSED, DISMISSED_HELD, LOST = range(8)
NAMES = ("never recorded", "queued", "delivered", "parked", "held", "dismissed", "dismissed")
# Far more than a machine makes in its life, and little enough to keep in memory.
NUMBER_MAX = 2**28
_LOSE_ALL = bytes([LOST]) * 256
# The longest that a read is assumed to take, from its plan to its record, where no measure of the
# clock shows when it began.
READ_SECONDS_MAX = 3600


class StateTransition:
    """A table of allowed changes of state. A punch in the `LOST` state passes, and stays `LOST`."""

    def __init__(self, moves: Mapping[int, int]) -> None:
        self.sources = bytes([*moves, LOST])
        self.table = bytes.maketrans(bytes(moves), bytes(moves.values()))


class ShadowLedger:
    """An independent record of each punch's state, at one byte for a punch."""

    def __init__(self, ledger: Ledger) -> None:
        """Copies the ledger's states. A used number that the ledger lacks was lost to damage."""
        self._states = bytearray([UNRECORDED]) + bytes([LOST]) * (ledger.next_number - 1)
        self._counts = [0] * (LOST + 1)
        # Whether lost lines may have recorded punches past the last known number.
        self.is_open_ended = False
        for first, last in ledger.delivered:
            self.put(first, last - first + 1, DELIVERED)
        for state in (QUEUED, PARKED, HELD, DISMISSED):
            for run in getattr(ledger, NAMES[state]):
                was_held = state == DISMISSED and run.hold
                self.put(run.first, len(run.punches), DISMISSED_HELD if was_held else state)

    @property
    def next_number(self) -> int:
        return len(self._states)

    def counts(self) -> dict[str, int]:
        """Returns how many punches are in each state."""
        counts = dict(zip(NAMES[1:DISMISSED_HELD], self._counts[1:], strict=False))
        counts["dismissed"] += self._counts[DISMISSED_HELD]
        return counts

    def mark_all_lost(self) -> None:
        """Marks every punch's state as unknown, after lines of the log were lost."""
        self._states = self._states.translate(_LOSE_ALL)
        self.is_open_ended = True

    def put(self, first: int, size: int, state: int) -> None:
        """Sets the state of `size` punches from number `first`, which must be new or lost."""
        self._states += bytes([LOST]) * (first - len(self._states))
        self._counts[state] += size
        self._states[first : first + size] = bytes([state]) * size

    def are_queued(self, spans: Spans) -> bool:
        return all(
            self._states.count(QUEUED, first, last + 1) == last - first + 1 for first, last in spans
        )

    def move(self, spans: Spans, move: StateTransition) -> tuple[int, str] | None:
        """Applies a change of state. Returns the first punch in a wrong state, and that state."""
        states, counts = self._states, self._counts
        for first, last in spans:
            if last >= len(states) and not self.is_open_ended:
                return max(first, len(states)), NAMES[UNRECORDED]
            before = states[first : last + 1]
            if wrong := before.translate(None, move.sources):
                return first + before.index(wrong[0]), NAMES[wrong[0]]
            for source in move.sources:
                moved = before.count(source)
                counts[source] -= moved
                counts[move.table[source]] += moved
            states[first : first + len(before)] = before.translate(move.table)
        return None


_START = StateTransition({QUEUED: QUEUED})
_DELIVER = StateTransition({QUEUED: DELIVERED})
_PARK = StateTransition({QUEUED: PARKED})
_RETRY = StateTransition({PARKED: QUEUED})
_RELEASE = StateTransition({HELD: QUEUED})
_STAY_HELD = StateTransition({HELD: HELD})
_EXPIRE = StateTransition({PARKED: DISMISSED})
_SUPPRESS = StateTransition({QUEUED: DISMISSED})
_DISMISS = StateTransition({PARKED: DISMISSED, HELD: DISMISSED_HELD})
_UNDO = StateTransition(
    {QUEUED: DISMISSED, PARKED: DISMISSED, HELD: DISMISSED_HELD}
    | {DISMISSED: DISMISSED, DISMISSED_HELD: DISMISSED_HELD}
)
_VOID = StateTransition(
    dict.fromkeys((QUEUED, DELIVERED, PARKED, HELD, DISMISSED, DISMISSED_HELD), DISMISSED)
)
_RESTORE = StateTransition({DISMISSED: QUEUED, DISMISSED_HELD: HELD})
_RESEND = StateTransition({DELIVERED: QUEUED})


class Breach(Struct, frozen=True):
    """A broken invariant, with the line that broke it."""

    line: int
    at: datetime
    invariant: str
    detail: str

    def __str__(self) -> str:
        return f"Line {self.line} breaks the rule that {self.invariant}: {self.detail}."


class _Broken(Exception):
    """Raised when an invariant is broken. Its arguments are the invariant and the detail."""


class Invariants:
    """Checks a log line by line during a replay, and keeps the first breach."""

    def __init__(self, state: State, *, is_partial: bool = False) -> None:
        """Starts from `state`, before any line is applied. A partial log may begin at any line."""
        self.breach: Breach | None = None
        self._state = state
        self._number = None if is_partial else 0
        self._sum = ""
        self._unlogged: list[tuple[int, int, datetime]] = []
        self._shadow = _shadow_of(state.ledger)
        self._flight = state.uploads.flight
        self._refused = state.uploads.refused.spans if state.uploads.refused else []
        self._watermark = state.watermarks.watermark
        self._is_flight_known = True
        # Hashes stand in for batches and keys, so that years of them fit in a few megabytes.
        self._batches: dict[int, int] = {}
        self._keys: dict[str, array[int]] = {}
        self._open_day: tuple[str, set[int]] = ("", set())
        self._checks: dict[type, Callable[[Any, Line], None]] = {
            event_type: check
            for event_type in EVENT_TYPES
            if (check := getattr(self, f"_on_{type_name(event_type)}", None))
        }

    def check(self, line: Line) -> Breach | None:
        """Checks a line that has just been applied. Returns the first breach so far, if any."""
        if self.breach is None:
            try:
                if line.prev != self._sum or line.n - 1 != self._number:
                    self._note_gap(line)
                self._number, self._sum = line.n, line.sum
                if check := self._checks.get(type(line.event)):
                    check(line.event, line)
            except _Broken as broken:
                self.breach = Breach(line.n, line.at, *broken.args)
        return self.breach

    def finish(self) -> Breach | None:
        """Returns the first breach at the end of the log, counting lost lines never recorded."""
        if self.breach is None and self._unlogged:
            first, last, at = self._unlogged[0]
            lines = f"line {first} is" if first == last else f"lines {first} to {last} are"
            detail = f"{lines} missing or changed, and the log does not say so"
            return Breach(first, at, "no line is lost unnoticed", detail)
        return self.breach

    @property
    def _punches(self) -> ShadowLedger:
        if self._shadow is None:
            raise _Broken("punches are numbered in order", "the numbers are impossibly high")
        return self._shadow

    def _note_gap(self, line: Line) -> None:
        """Notes a break in the chain of lines, and forgets what the lost lines may have changed."""
        if self._number is None:
            return
        if line.n <= self._number:
            raise _Broken("lines are numbered in order", f"it follows line {self._number}")
        first = self._number + 1 if line.n > self._number + 1 else self._number
        self._unlogged.append((first, line.n - 1, line.at))
        self._punches.mark_all_lost()
        self._is_flight_known = False
        self._watermark = ""

    def _on_log_damaged(self, event: facts.LogDamaged, line: Line) -> None:
        self._unlogged = [
            gap for gap in self._unlogged if not event.first <= gap[0] <= gap[1] <= event.last
        ]
        if not self._unlogged:
            self._shadow = _shadow_of(self._state.ledger)
            # The answer to a batch that was under way may still name punches that are lost.
            self._punches.is_open_ended = True

    # Punches

    def _on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        shadow = self._punches
        may_skip = shadow.is_open_ended and shadow.next_number < event.first <= NUMBER_MAX
        if event.first != shadow.next_number and not may_skip:
            detail = f"it records number {event.first}, and the next was {shadow.next_number}"
            raise _Broken("punches are numbered in order", detail)
        shadow.put(event.first, len(event.punches), HELD if event.hold else QUEUED)
        shadow.is_open_ended = False
        self._check_keys(event)
        self._check_conservation()

    def _check_keys(self, event: facts.PunchesRecorded) -> None:
        day = event.punches[0].time[:10]
        stored = self._keys.setdefault(day, array("q"))
        if day != self._open_day[0]:
            self._open_day = (day, set(stored))
        seen = self._open_day[1]
        for punch in event.punches:
            key = hash(key_of(punch))
            if key in seen:
                detail = f"{punch.staff} at {punch.time} was recorded before"
                raise _Broken("no punch is recorded twice", detail)
            if not punch.time.startswith(day):
                raise _Broken("a line records one day", f"{punch.time} is not on {day}")
            seen.add(key)
            stored.append(key)

    def _move(self, spans: Spans, move: StateTransition, invariant: str) -> None:
        if wrong := self._punches.move(spans, move):
            raise _Broken(invariant, f"punch {wrong[0]} was {wrong[1]}")
        if move is not _START:
            self._check_conservation()

    def _check_conservation(self) -> None:
        ledger = self._state.ledger
        counts = ledger.counts()
        if ledger.recorded != sum(counts.values()):
            detail = f"{ledger.recorded} are recorded, and the ledger has {_listed(counts)}"
        elif not self._unlogged and counts != (expected := self._punches.counts()):
            detail = f"the events make {_listed(expected)}, and the ledger has {_listed(counts)}"
        else:
            return
        raise _Broken("each recorded punch is in exactly one state", detail)

    def _on_punches_requeued(self, event: facts.PunchesRequeued, line: Line) -> None:
        if event.reason == "retried":
            self._move(event.spans, _RETRY, "only a parked punch is retried")
        else:
            self._move(event.spans, _RELEASE, "only a held punch is released")

    def _on_shift_withdrawn(self, event: facts.ShiftWithdrawn, line: Line) -> None:
        self._move(event.spans, _STAY_HELD, "only a held punch has a shift to withdraw")

    def _on_hold_revised(self, event: facts.HoldRevised, line: Line) -> None:
        self._move(event.spans, _STAY_HELD, "only a held punch has a hold to revise")

    def _on_log_shortened(self, event: LogShortened, line: Line) -> None:
        self._punches.is_open_ended = True

    def _on_punches_shifted(self, event: facts.PunchesShifted, line: Line) -> None:
        self._move(event.spans, _RELEASE, "only a held punch is released")

    def _on_punches_resent(self, event: facts.PunchesResent, line: Line) -> None:
        self._move(event.spans, _RESEND, "only a delivered punch is sent again")

    def _on_punches_dismissed(self, event: facts.PunchesDismissed, line: Line) -> None:
        if event.reason == "expired":
            self._move(event.spans, _EXPIRE, "only a parked punch expires")
        elif event.reason == "import_undone":
            self._move(event.spans, _UNDO, "a delivered punch is not taken back")
        elif event.reason == "double_tap":
            self._move(event.spans, _SUPPRESS, "only a queued punch is a double tap")
        else:
            self._move(event.spans, _DISMISS, "only a parked or held punch is dismissed")

    def _on_punch_voided(self, event: facts.PunchVoided, line: Line) -> None:
        self._move(event.spans, _VOID, "only a recorded punch is voided")

    def _on_import_undone(self, event: facts.ImportUndone, line: Line) -> None:
        runs = self._state.ledger.dismissed.find(event.spans)
        forgotten = {hash(key_of(punch)) for run in runs for punch in run.punches}
        for day in self._keys.keys() & event.days:
            self._keys[day] = array("q", (key for key in self._keys[day] if key not in forgotten))
        self._open_day = ("", set())

    def _on_punches_restored(self, event: facts.PunchesRestored, line: Line) -> None:
        self._move(event.spans, _RESTORE, "only a dismissed punch is restored")

    # Batches

    def _on_batch_started(self, event: facts.BatchStarted, line: Line) -> None:
        contents = hash((*event.spans, event.name, event.zone, event.historical))
        if self._batches.setdefault(hash(event.id), contents) != contents:
            raise _Broken("a batch's id is never used for other contents", f"{event.id} was")
        flight = self._flight if self._is_flight_known else None
        # A large batch that was made for another destination is given up too.
        if flight and flight.to != event.to and size(flight.spans) > BATCH_PUNCHES:
            flight = None
        # Where punches are answered singly, each new try of those that are left is a new batch.
        if flight and event.directions and event.spans == flight.spans:
            flight = None
        # A batch that damage has taken punches from cannot be sent again, so it is given up.
        if flight and flight.id != event.id and self._punches.are_queued(flight.spans):
            raise _Broken("one batch is in flight at a time", f"{flight.id} has no answer yet")
        self._move(event.spans, _START, "a batch holds only queued punches")
        self._flight, self._is_flight_known, self._refused = event, True, []

    def _settle(self, event: facts.BatchDelivered | facts.BatchRefused) -> None:
        flight = self._flight
        if self._is_flight_known and not (
            flight and flight.id == event.id and not without(event.spans, flight.spans)
        ):
            detail = f"{event.id} is not in flight with these punches"
            raise _Broken("only a batch that was started is answered, and only once", detail)
        rest = without(flight.spans, event.spans) if flight and flight.id == event.id else []
        # The rest of a batch whose start was lost may be answered yet.
        self._flight = replace(flight, spans=rest) if flight and rest else None

    def _on_batch_failed(self, event: facts.BatchFailed, line: Line) -> None:
        if event.shrinks_to and self._flight and self._flight.id == event.id:
            self._flight = None

    def _on_sending_paused(self, event: facts.SendingPaused, line: Line) -> None:
        self._flight = None

    def _on_batch_delivered(self, event: facts.BatchDelivered, line: Line) -> None:
        self._settle(event)
        self._move(event.spans, _DELIVER, "no punch is delivered twice without a resend")

    def _on_batch_refused(self, event: facts.BatchRefused, line: Line) -> None:
        self._settle(event)
        self._refused = event.spans

    def _on_punch_parked(self, event: facts.PunchParked, line: Line) -> None:
        alone = event.spans
        invariant = "only a punch that was refused alone is parked"
        if self._is_flight_known and self._refused != alone and event.code != MAYBE_SENT:
            raise _Broken(invariant, f"punch {event.number} was not")
        self._move(alone, _PARK, invariant)

    # The watermark

    def _on_watermark_rewound(self, event: facts.WatermarkRewound, line: Line) -> None:
        self._watermark = event.to

    def _on_watermark_moved(self, event: facts.WatermarkMoved, line: Line) -> None:
        before, self._watermark = self._watermark, event.to
        # Lost lines may have changed the zone.
        if self._unlogged:
            return
        now = wall_text(line.at, self._state.profile.zone)
        if event.to > now:
            raise _Broken("the watermark is never past now", f"it moves to {event.to} at {now}")
        if event.to < before and event.to < self._lowest_excused(before, now, line):
            detail = f"it moves from {before} to {event.to}"
            raise _Broken("the watermark goes back only by a rewind", detail)

    def _lowest_excused(self, before: str, now: str, line: Line) -> str:
        """Returns how far back the watermark may go to follow the PC's or the machine's clock."""
        clocks = self._state.clocks
        if clocks.measure is None:
            return shifted(now, -READ_SECONDS_MAX)
        shown, skew = clocks.measure.face, clocks.measure.skew
        bounds = [before, shifted(now, min(skew, 0))]
        if clocks.measured_at == line.at:
            # This is punchlog's time when the read began, which may have been corrected since.
            bounds.append(shifted(shown, -skew))
        # A smaller step than this is not logged as a new measure.
        return shifted(min(bounds), -STEP_SECONDS - 1)


def _shadow_of(ledger: Ledger) -> ShadowLedger | None:
    return ShadowLedger(ledger) if ledger.next_number <= NUMBER_MAX else None


def _listed(counts: dict[str, int]) -> str:
    """Returns counts as text, such as "3 queued, 1 held"."""
    return ", ".join(f"{number} {state}" for state, number in counts.items() if number) or "none"
