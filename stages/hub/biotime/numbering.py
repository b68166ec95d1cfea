"""Gives a company's punches the ids 1, 2, 3 that BioTime's clients keep their place by.

The ids follow the listing, but cannot be places in it: after a loss, it lists a machine's punches a
second time. So each punch is logged once more with its id, and is served from that line.

The index of those lines is a list of blocks. A block says which ids a stretch of the log has, and
counts its punches by day and machine, so that a request reads only the stretches that it needs.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, count, groupby, islice

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.clock import seconds_between
from punchlog.events.hub import NumberedRun, PunchesListed, PunchesNumbered
from punchlog.events.line import Line
from punchlog.events.punch import key_of
from punchlog.events.spans import Spans, without

# A block takes a few milliseconds to read. Smaller ones would make the snapshot larger.
BLOCK_PUNCHES = 2000
BLOCK_LINES = 500
EVENT_PUNCHES = 500
# The most that a clock goes back for winter.
_SETBACK_SECONDS = 2 * 3600

# A line of the listing, and a row in it.
ListingRow = tuple[int, int]


class Block(Struct, array_like=True):
    """Sums up the punches `first` to `last`, which are logged in one stretch of lines."""

    first: int
    last: int
    first_line: int
    last_line: int
    earliest_arrival: str
    latest_arrival: str
    # Day -> serial -> how many punches.
    counts: dict[str, dict[str, int]]


class Numbering(Struct):
    """Projects which ids a company's own log has given out, and where their punches are."""

    # In order of id.
    blocks: list[Block] = []
    # The first row of the listing that has yet to be numbered, and the listing's last line.
    next_row: ListingRow = (1, 0)
    listed_to: int = 0
    # The ids whose lines were destroyed, and the row from which to look for their punches.
    lost: Spans = []
    lost_from: ListingRow = (1, 0)
    last_arrival: str = ""

    @property
    def last_id(self) -> int:
        return self.blocks[-1].last if self.blocks else 0

    @property
    def start(self) -> ListingRow:
        """The row of the listing from which punches may lack an id."""
        return self.lost_from if self.lost else self.next_row

    def on_punches_listed(self, event: PunchesListed, line: Line) -> None:
        if self.next_row[0] > self.listed_to:
            self.next_row = line.n, 0
        self.listed_to = line.n

    def on_punches_numbered(self, event: PunchesNumbered, line: Line) -> None:
        if event.first > self.last_id + 1:
            self.lost_from = self.start
            self.lost.append((self.last_id + 1, event.first - 1))
        self.next_row = max(self.next_row, event.next_row)
        if event.runs:
            block = self._block_for(event, line)
            for run in event.runs:
                of_day = block.counts.setdefault(run.day, {})
                of_day[run.serial] = of_day.get(run.serial, 0) + len(run.punches)
                block.last += len(run.punches)
                block.earliest_arrival = min(block.earliest_arrival, run.arrived)
                block.latest_arrival = max(block.latest_arrival, run.arrived)
            block.last_line = line.n
            self.lost = without(self.lost, [(event.first, block.last)])
            self.last_arrival = event.runs[-1].arrived

    def _block_for(self, event: PunchesNumbered, line: Line) -> Block:
        """Returns the block that the event continues, or adds an empty one."""
        at = bisect_left(self.blocks, event.first, key=lambda block: block.first)
        if at and (before := self.blocks[at - 1]).last + 1 == event.first:
            has_room = event.first - before.first < BLOCK_PUNCHES
            if has_room and line.n - before.first_line < BLOCK_LINES:
                return before
        arrived = event.runs[0].arrived
        block = Block(event.first, event.first - 1, line.n, line.n, arrived, arrived, {})
        self.blocks.insert(at, block)
        return block

    def blocks_with(self, wanted: Iterable[NumberedRun]) -> list[Block]:
        """Returns the blocks that have punches of the same machine and day as any of the runs."""
        serials: dict[str, set[str]] = {}
        for run in wanted:
            serials.setdefault(run.day, set()).add(run.serial)
        return [
            block
            for block in self.blocks
            if any(
                not serials[day].isdisjoint(block.counts[day])
                for day in serials.keys() & block.counts
            )
        ]

    def settled_blocks(self) -> list[Block]:
        """Returns the blocks as they are now, which punches that are numbered later leave alone."""
        if not self.blocks:
            return []
        last = self.blocks[-1]
        counts = {day: dict(of_day) for day, of_day in last.counts.items()}
        return [*self.blocks[:-1], replace(last, counts=counts)]


def runs_in(block: Block, lines: Iterable[Line]) -> Iterator[tuple[int, NumberedRun]]:
    """Yields the block's runs from its lines, each with its first id."""
    for line in lines:
        if isinstance(event := line.event, PunchesNumbered):
            first = event.first
            for run in event.runs if block.first <= first <= block.last else ():
                yield first, run
                first += len(run.punches)


def without_repeats(runs: list[NumberedRun], numbered: Iterable[NumberedRun]) -> list[NumberedRun]:
    """Returns the runs without the punches that already have an id."""
    seen = {(run.serial, p.time, key_of(p)) for run in numbered for p in run.punches}
    new = []
    for run in runs:
        punches, directions = [], ""
        for punch, direction in zip(run.punches, run.directions, strict=True):
            if (key := (run.serial, punch.time, key_of(punch))) not in seen:
                seen.add(key)
                punches.append(punch)
                directions += direction
        if punches:
            new.append(replace(run, punches=punches, directions=directions))
    return new


def number(
    runs: list[NumberedRun], start: ListingRow, end: ListingRow, numbering: Numbering
) -> list[PunchesNumbered]:
    """Returns the events that give ids to the runs, which are the listing from `start` to `end`.

    Ids whose lines were destroyed are given first. Their punches are the first in the listing to
    have none, and so get back the ids that they had.
    """
    lost = (range(first, last + 1) for first, last in numbering.lost)
    free_ids = chain(*lost, count(numbering.last_id + 1))
    events: list[PunchesNumbered] = []
    next_id = 0
    for run in _in_order_of_arrival(runs, numbering.last_arrival):
        for first, part in _split(run, list(islice(free_ids, len(run.punches)))):
            if first != next_id or first - events[-1].first >= EVENT_PUNCHES:
                events.append(PunchesNumbered(first, [], start))
            events[-1].runs.append(part)
            next_id = first + len(part.punches)
    last = events.pop() if events else PunchesNumbered(numbering.last_id + 1, [], start)
    return [*events, replace(last, next_row=end)]


def _split(run: NumberedRun, ids: list[int]) -> Iterator[tuple[int, NumberedRun]]:
    """Cuts a run wherever its ids are not consecutive, and yields each part with its first id."""
    for _, group in groupby(range(len(ids)), lambda index: ids[index] - index):
        indexes = list(group)
        part = slice(indexes[0], indexes[-1] + 1)
        yield (
            ids[part.start],
            replace(run, punches=run.punches[part], directions=run.directions[part]),
        )


def _in_order_of_arrival(runs: list[NumberedRun], previous: str) -> Iterator[NumberedRun]:
    """Keeps arrival times from going back for winter, as a client reads back until it meets one.

    A larger step back ends a time in which the hub's clock was wrong, and is let through.
    """
    for run in runs:
        if run.arrived >= previous or seconds_between(run.arrived, previous) > _SETBACK_SECONDS:
            previous = run.arrived
        yield replace(run, arrived=previous)
