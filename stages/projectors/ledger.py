"""The ledger: which of the five states each recorded punch is in.

    Event               Moves punches to
    PunchesRecorded     queued, or held if the event has a hold
    BatchDelivered      delivered
    PunchParked         parked
    PunchesDismissed    dismissed
    PunchesRestored     queued, or held if they had a hold
    PunchesRequeued     queued, as do PunchesShifted and PunchesResent

For example, if punches 1-10 are recorded, 1-6 are delivered and 7 is parked, then 8-10 are queued.

Delivered punches are only numbers here, so the ledger does not grow with delivered history.
Dismissed punches and held history may stay for good, so they are compressed. The queue is
compressed only for a snapshot, as a replay would soon have to decompress it.

An event may name punches that were lost with a damaged line, or that are not in the state that it
expects. The ledger moves those that it has, from whichever state they are in.
"""

from collections.abc import Iterable
from itertools import starmap

from msgspec import Struct, field
from msgspec.structs import replace

from punchlog.events import facts, spans
from punchlog.events.clock import with_offsets
from punchlog.events.gaps import LogShortened
from punchlog.events.line import Line
from punchlog.events.punch import Punch
from punchlog.events.spans import Spans
from punchlog.stages.runs import Run, Runs, numbered

STATES = ("queued", "delivered", "parked", "held", "dismissed")
# The states in which the ledger keeps the punches themselves.
UNDELIVERED = ("queued", "parked", "held", "dismissed")


class Ledger(Struct):
    """Projects the state of each of one machine's punches."""

    next_number: int = 1
    # Counted apart from the states, so that their counts can be checked to add up to it.
    recorded: int = 0
    unreadable: int = 0
    queued: Runs = field(default_factory=Runs)
    parked: Runs = field(default_factory=Runs)
    held: Runs = field(default_factory=Runs)
    dismissed: Runs = field(default_factory=Runs)
    delivered: Spans = []
    shifted: Spans = []
    # Destination -> what it has ever acknowledged.
    received: dict[str, Spans] = {}
    # The size of `delivered`, which is kept because that list grows by a span for each hole that
    # undelivered punches leave in it.
    delivered_count: int = 0
    # The machine's zone, and each earlier one with the number of the first punch after it.
    zone: str = ""
    earlier_zones: list[tuple[int, str]] = []

    def __post_init__(self) -> None:
        self.delivered_count = spans.size(self.delivered)
        for destination, received in self.received.items():
            # The two are nearly always equal. Sharing their spans then halves the memory.
            if received == self.delivered:
                self.received[destination] = self.delivered.copy()

    def counts(self) -> dict[str, int]:
        """Returns how many punches are in each state."""
        return {
            "queued": self.queued.count,
            "delivered": self.delivered_count,
            "parked": self.parked.count,
            "held": self.held.count,
            "dismissed": self.dismissed.count,
        }

    def doubted(self) -> list[Run]:
        """Returns the held punches that are in doubt, as opposed to those held as history."""
        return [run for run in self.held.unpacked() if not run.is_history]

    def history_count(self) -> int:
        return self.held.count - sum(len(run.punches) for run in self.doubted())

    def missing_at(self, destination: str) -> Spans:
        """Returns the delivered punches that went only to other destinations."""
        return spans.without(self.delivered, self.received.get(destination, []))

    def delivered_to(self, destination: str) -> Spans:
        missing = self.missing_at(destination)
        return spans.without(self.delivered, missing) if missing else self.delivered.copy()

    def as_dated(self, number: int, punch: Punch) -> Punch:
        """Returns the punch with the UTC offset it was recorded under, if the zone has changed."""
        zone = next((zone for end, zone in self.earlier_zones if number < end), self.zone)
        if zone == self.zone or punch.offset:
            return punch
        return replace(punch, offset=with_offsets([punch.time], zone)[0][19:])

    def rows_of(self, runs: Iterable[Run]) -> list[Punch]:
        """Returns the punches of these runs, each passed through `as_dated`."""
        if not self.earlier_zones:
            return [punch for run in runs for punch in run.punches]
        return list(starmap(self.as_dated, numbered(runs)))

    def on_machine_configured(self, event: facts.MachineConfigured, line: Line) -> None:
        if self.zone not in ("", event.zone) and self.next_number > 1:
            self.earlier_zones.append((self.next_number, self.zone))
        self.zone = event.zone

    def on_log_shortened(self, event: LogShortened, line: Line) -> None:
        # The number of a punch that was lost must not be given to another.
        self.next_number = max(self.next_number, event.noted.punches + 1)

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        run = Run(event.first, event.punches, line.at, event.hold)
        (self.held if event.hold else self.queued).add(run)
        if event.hold and run.is_history:
            self._pack_history()
        self.recorded += len(event.punches)
        self.next_number = event.first + len(event.punches)

    def on_raws_kept(self, event: facts.RawsKept, line: Line) -> None:
        self.unreadable += len(event.raws)

    def on_raws_read(self, event: facts.RawsRead, line: Line) -> None:
        self.unreadable = max(self.unreadable - len(event.data), 0)

    def on_batch_started(self, event: facts.BatchStarted, line: Line) -> None:
        # The number of a punch lost to damage must not be given to another.
        self.next_number = max(self.next_number, event.spans[-1][1] + 1)

    def on_batch_delivered(self, event: facts.BatchDelivered, line: Line) -> None:
        received = self.received.setdefault(event.to, [])
        for run in self._take(event.spans):
            count = len(run.punches)
            taken = [(run.first, run.first + count - 1)]
            spans.extend(self.delivered, taken)
            spans.extend(received, taken)
            self.delivered_count += count

    def on_punch_parked(self, event: facts.PunchParked, line: Line) -> None:
        for run in self._take(event.spans):
            self.parked.add(Run(run.first, run.punches, line.at, refusal=event))

    def on_punches_requeued(self, event: facts.PunchesRequeued, line: Line) -> None:
        for run in self._take(event.spans):
            self.queued.add(Run(run.first, run.punches, line.at))
        # History that a backfill did not ask for was unpacked with the rest, so it is packed again.
        self._pack_history()

    def on_shift_withdrawn(self, event: facts.ShiftWithdrawn, line: Line) -> None:
        for run in self.held.take(event.spans):
            self.held.add(replace(run, hold=run.hold and run.hold.withdrawn()))

    def on_hold_revised(self, event: facts.HoldRevised, line: Line) -> None:
        for run in self.held.take(event.spans):
            self.held.add(replace(run, hold=event.hold))
        self._pack_history()

    def on_punches_dismissed(self, event: facts.PunchesDismissed, line: Line) -> None:
        for run in self._take(event.spans):
            self.dismissed.add(replace(run, since=line.at, dismissal=event.reason))
        self.dismissed.pack()

    def on_punch_voided(self, event: facts.PunchVoided, line: Line) -> None:
        found = spans.discard(self.delivered, event.spans)
        self.delivered_count -= found
        found += len(self._take(event.spans))
        self.dismissed.add(Run(event.first, event.punches, line.at, dismissal="voided"))
        self.recorded += 1 - found

    def on_punches_restored(self, event: facts.PunchesRestored, line: Line) -> None:
        for run in self._take(event.spans):
            restored = Run(run.first, run.punches, line.at, run.hold)
            (self.held if run.hold else self.queued).add(restored)

    def on_punches_resent(self, event: facts.WithRows, line: Line) -> None:
        run, named = Run(event.first, event.punches, line.at), event.spans
        found = spans.discard(self.delivered, named)
        self.delivered_count -= found
        found += sum(len(old.punches) for old in self._take(named))
        self.queued.add(run)
        # These events carry their punches, so they restore any that were lost with damaged lines.
        self.recorded += len(run.punches) - found
        self.next_number = max(self.next_number, run.last + 1)

    def on_punches_shifted(self, event: facts.PunchesShifted, line: Line) -> None:
        spans.extend(self.shifted, event.spans)
        self.on_punches_resent(event, line)

    def _pack_history(self) -> None:
        self.held.pack(lambda run: run.is_history)

    def _take(self, named: Spans) -> list[Run]:
        """Removes and returns the named punches, from whichever undelivered states they are in."""
        taken = self.queued.take(named)
        # Nearly always the punches are one queued run, and the other states need no search.
        if not (taken and len(taken[0].punches) == named[-1][1] - named[0][0] + 1):
            for state in (self.held, self.parked, self.dismissed):
                if state.count:
                    taken += state.take(named)
        return taken
