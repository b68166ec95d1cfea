"""Chooses the queued punches that may be sent now, and logs the numbers that they go under."""

from collections.abc import Callable, Mapping
from datetime import timedelta

from msgspec import Struct

from punchlog.events.clock import Now
from punchlog.events.facts import BatchStarted, Event
from punchlog.events.people import StaffMapped
from punchlog.events.punch import Punch
from punchlog.events.spans import spans_of
from punchlog.stages.people.shared_numbers import PayrollNumbers
from punchlog.stages.runs import Run, numbered
from punchlog.stages.state import State

# A new user's first punch can come before their name, which a PC gives its hub at a heartbeat.
NAME_WAIT = timedelta(minutes=3)
_SCANNED_AT_ONCE = 2000
# Takes a state, the number to begin after, and how many punches are wanted at most.
NextRuns = Callable[[State, int, int], list[Run]]


def next_queued(state: State, after: int, most: int) -> list[Run]:
    return state.ledger.queued.after(after, most)


class Chooser(Struct):
    """Picks one machine's next punches, passing over those that wait to learn whose they are."""

    serial: str
    payroll_numbers: PayrollNumbers
    now: Now
    # Every machine's state, if a punch is to wait briefly for its name.
    machines: Mapping[str, State] = {}

    def next_runs(self, state: State, after: int, most: int) -> list[Run]:
        """Returns the first `most` punches above the number `after` that may be sent."""
        queued = state.ledger.queued
        if not (self.payroll_numbers.has_waiting or len(self.machines) > 1):
            return queued.after(after, most)
        numbers: list[int] = []
        while len(numbers) < most and (runs := queued.after(after, min(most, _SCANNED_AT_ONCE))):
            for run in runs:
                numbers += (n for n, p in numbered([run]) if not self._waits(state, run, p))
            after = runs[-1].last
        return queued.find(spans_of(numbers[:most]))

    def _waits(self, state: State, run: Run, punch: Punch) -> bool:
        if self.payroll_numbers.must_wait(self.serial, punch.staff, punch.time):
            return True
        names = state.profile.names
        # A machine that has sent punches and never a name gives none.
        may_name = bool(names) or not state.ledger.received
        return (
            may_name
            and punch.staff not in names
            and abs(self.now.utc - run.since) < NAME_WAIT
            and any(each.profile.names.get(punch.staff) for each in self.machines.values())
        )

    def with_mapping(self, state: State, events: list[Event]) -> list[Event]:
        """Returns the events that start a batch, after any change of its punches' numbers."""
        started = events[-1] if events else None
        if not isinstance(started, BatchStarted):
            return events
        if not (self.payroll_numbers.watched or state.mapping.is_used):
            return events
        received = state.ledger.received.values()
        latest = max((spans[-1][1] for spans in received if spans), default=0)
        mapped, changed = StaffMapped([], []), dict[str, str]()
        for number, punch in numbered(state.ledger.queued.find(started.spans)):
            staff, is_single = punch.staff, number <= latest or number in state.mapping.single
            wanted = self.payroll_numbers.number_at(self.serial, staff, punch.time)
            known = state.mapping.of(number, staff)
            if is_single and wanted != known:
                mapped.single.append((staff, number, wanted))
            elif not is_single and wanted != changed.get(staff, known):
                mapped.onwards.append((staff, number, wanted))
                changed[staff] = wanted
        return [mapped, *events] if mapped.onwards or mapped.single else events
