"""Numbered punches, kept as runs so that moving a batch costs the same whatever its size."""

import zlib
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain
from operator import attrgetter

import msgspec
from msgspec import Struct

from punchlog.events.facts import Hold, PunchParked
from punchlog.events.punch import Punch
from punchlog.events.spans import Spans, meet, union

PACK_PUNCHES = 128
_FIRST, _LAST = attrgetter("first"), attrgetter("last")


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

    @property
    def is_history(self) -> bool:
        return self.hold is not None and self.hold.reason == "history"

    def part(self, first: int, last: int) -> "Run":
        punches = self.punches[max(first - self.first, 0) : last - self.first + 1]
        first = max(first, self.first)
        return Run(first, punches, self.since, self.hold, self.refusal, self.dismissal)


class Pack(Struct, frozen=True, array_like=True, gc=False):
    """Runs that may lie untouched for years, at a twentieth of their size."""

    first: int
    last: int
    count: int
    data: bytes

    @classmethod
    def of(cls, runs: list[Run]) -> "Pack":
        count = sum(len(run.punches) for run in runs)
        return cls(runs[0].first, runs[-1].last, count, zlib.compress(msgspec.json.encode(runs), 1))

    def runs(self) -> list[Run]:
        return _decode_runs(zlib.decompress(self.data))


_decode_runs = msgspec.json.Decoder(list[Run]).decode


def spans_of_runs(runs: Iterable[Run]) -> Spans:
    return union((run.first, run.last) for run in runs)


def numbered(runs: Iterable[Run]) -> Iterator[tuple[int, Punch]]:
    for run in runs:
        yield from enumerate(run.punches, run.first)


class Runs:
    """Some may be packed away, which changes nothing but memory and time."""

    def __init__(self, runs: Iterable[Run] = (), packs: Iterable[Pack] = ()) -> None:
        # In order. Even a year's outage queues so few that a list is quicker than a tree.
        self._runs: list[Run] = []
        self.packs = list(packs)
        self.count = self._packed_count = sum(pack.count for pack in self.packs)
        for run in runs:
            self.add(run)

    def __iter__(self) -> Iterator[Run]:
        if not self.packs:
            return self.unpacked()
        return iter(sorted(chain(self.unpacked(), *map(Pack.runs, self.packs)), key=_FIRST))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Runs) and list(self) == list(other)

    def unpacked(self) -> Iterator[Run]:
        return iter(self._runs)

    def pack(self, is_at_rest: Callable[[Run], bool]) -> None:
        """Packs such runs away, as far as they fill packs."""
        if self.count - self._packed_count < PACK_PUNCHES:
            return
        kept: list[Run] = []
        lot: list[Run] = []
        count = 0
        for run in self._runs:
            if not is_at_rest(run):
                kept.append(run)
                continue
            lot.append(run)
            if (count := count + len(run.punches)) >= PACK_PUNCHES:
                self.packs.append(Pack.of(lot))
                self._packed_count += count
                lot, count = [], 0
        self._runs = sorted(kept + lot, key=_FIRST)

    def add(self, run: Run) -> None:
        insort(self._runs, run, key=_FIRST)
        self.count += len(run.punches)

    def after(self, number: int, count_max: int) -> list[Run]:
        """The first so many punches whose numbers are higher. For the queue, never packed."""
        found: list[Run] = []
        start = self._touching(number + 1, number + 1).start
        for run in self._runs[start : start + count_max]:
            if count_max <= 0:
                break
            begin = max(run.first, number + 1)
            found.append(run.part(begin, begin + count_max - 1))
            count_max -= len(found[-1].punches)
        return found

    def find(self, spans: Spans) -> list[Run]:
        found = [
            run.part(first, last)
            for first, last in spans
            for run in self._runs[self._touching(first, last)]
        ]
        if packs := self._packs_touching(spans):
            packed = Runs(chain.from_iterable(map(Pack.runs, packs)))
            return sorted(found + packed.find(spans), key=_FIRST)
        return found

    def take(self, spans: Spans) -> list[Run]:
        if self.packs and (packs := self._packs_touching(spans)):
            self._unpack(packs)
        taken, runs = [], self._runs
        for first, last in spans:
            # Nearly every batch of an ordinary day is the oldest run, whole.
            if runs and runs[0].first == first and len(runs[0].punches) == last - first + 1:
                taken.append(runs.pop(0))
                self.count -= last - first + 1
            elif touched := runs[place := self._touching(first, last)]:
                parts = [run.part(first, last) for run in touched]
                before, after = touched[0], touched[-1]
                runs[place] = [
                    *([before.part(before.first, first - 1)] if before.first < first else ()),
                    *([after.part(last + 1, after.last)] if after.last > last else ()),
                ]
                self.count -= sum(len(part.punches) for part in parts)
                taken += parts
        return taken

    def _packs_touching(self, spans: Spans) -> list[Pack]:
        lowest, highest = (spans[0][0], spans[-1][1]) if spans else (1, 0)
        near = (pack for pack in self.packs if pack.first <= highest and pack.last >= lowest)
        return [pack for pack in near if meet(spans, [(pack.first, pack.last)])]

    def _unpack(self, packs: list[Pack]) -> None:
        gone = {pack.first for pack in packs}
        self.packs = [pack for pack in self.packs if pack.first not in gone]
        self._runs = sorted(chain(self._runs, *map(Pack.runs, packs)), key=_FIRST)
        self._packed_count -= sum(pack.count for pack in packs)

    def _touching(self, first: int, last: int) -> slice:
        runs = self._runs
        return slice(bisect_left(runs, first, key=_LAST), bisect_right(runs, last, key=_FIRST))
