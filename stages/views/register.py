"""Recorded punches with their states."""

from collections.abc import Iterable, Iterator

from punchlog.events import facts
from punchlog.events.punch import Punch
from punchlog.events.spans import has
from punchlog.stages.projectors.ledger import STATES, Ledger
from punchlog.stages.runs import spans_of_runs

# A punch's number, the punch, and its state.
Row = tuple[int, Punch, str]


class Register:
    def __init__(self, ledger: Ledger) -> None:
        self._shifted = ledger.shifted
        self._undelivered = {
            state: spans
            for state in STATES
            if state != "delivered" and (spans := spans_of_runs(getattr(ledger, state)))
        }

    def rows(self, entries: Iterable[object]) -> list[Row]:
        """One day's punches, in order of time. A shifted punch is on the day it was moved to."""
        rows = [(number, punch, self._state(number)) for number, punch in self._punches(entries)]
        rows.sort(key=lambda row: row[1].time)
        return rows

    def _punches(self, entries: Iterable[object]) -> Iterator[tuple[int, Punch]]:
        for entry in entries:
            if isinstance(entry, facts.PunchesShifted):
                yield from enumerate(entry.punches, entry.first)
            elif isinstance(entry, facts.PunchesRecorded):
                for number, punch in enumerate(entry.punches, entry.first):
                    if not (entry.hold and has(self._shifted, number)):
                        yield number, punch

    def _state(self, number: int) -> str:
        for state, spans in self._undelivered.items():
            if has(spans, number):
                return state
        return "delivered"
