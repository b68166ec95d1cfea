"""Numbered punches, kept as runs so that moving a batch costs the same whatever its size."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec import Struct
from sortedcontainers import SortedDict

from punchlog.events.facts import Hold, PunchParked
from punchlog.events.punch import Punch
from punchlog.events.spans import Spans, union


class Run(Struct, omit_defaults=True, gc=False):
    """Punches with consecutive numbers and one story."""

    first: int
    punches: list[Punch]
    # When they entered their present state.
    since: datetime
    hold: Hold | None = None
    refusal: PunchParked | None = None
    dismissal: str = ""

    @property
    def last(self) -> int:
        return self.first + len(self.punches) - 1

    def part(self, first: int, last: int) -> "Run":
        punches = self.punches[max(first - self.first, 0) : last - self.first + 1]
        first = max(first, self.first)
        return Run(first, punches, self.since, self.hold, self.refusal, self.dismissal)


def spans_of_runs(runs: Iterable[Run]) -> Spans:
    return union((run.first, run.last) for run in runs)


def numbered(runs: Iterable[Run]) -> Iterator[tuple[int, Punch]]:
    for run in runs:
        yield from enumerate(run.punches, run.first)


class Runs:
    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._by_first: SortedDict[int, Run] = SortedDict()
        self.count = 0
        for run in runs:
            self.add(run)

    def __iter__(self) -> Iterator[Run]:
        return map(self._by_first.__getitem__, self._by_first)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Runs) and list(self) == list(other)

    def add(self, run: Run) -> None:
        self._by_first[run.first] = run
        self.count += len(run.punches)

    def after(self, number: int, count_max: int) -> list[Run]:
        """The first so many punches whose numbers are higher."""
        found: list[Run] = []
        start = next(self._by_first.irange(maximum=number, reverse=True), number)
        for first in self._by_first.irange(start):
            if count_max <= 0:
                break
            begin = max(first, number + 1)
            if (part := self._by_first[first].part(begin, begin + count_max - 1)).punches:
                found.append(part)
                count_max -= len(part.punches)
        return found

    def find(self, spans: Spans) -> list[Run]:
        return [
            run.part(first, last) for first, last in spans for run in self._touching(first, last)
        ]

    def take(self, spans: Spans) -> list[Run]:
        taken = []
        for first, last in spans:
            # Nearly every batch of an ordinary day is one whole run.
            whole = self._by_first.get(first)
            if whole and len(whole.punches) == last - first + 1:
                del self._by_first[first]
                self.count -= len(whole.punches)
                taken.append(whole)
                continue
            for run in self._touching(first, last):
                del self._by_first[run.first]
                self.count -= len(run.punches)
                if run.first < first:
                    self.add(run.part(run.first, first - 1))
                if run.last > last:
                    self.add(run.part(last + 1, run.last))
                taken.append(run.part(first, last))
        return taken

    def _touching(self, first: int, last: int) -> list[Run]:
        runs = self._by_first
        if first in runs and runs[first].last >= last:
            return [runs[first]]
        start = next(runs.irange(maximum=first, reverse=True), first)
        return [runs[key] for key in runs.irange(start, last) if runs[key].last >= first]
