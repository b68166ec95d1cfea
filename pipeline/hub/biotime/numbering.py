"""Numbers the punches that have arrived since a BioTime client last asked.

It runs only at a client's request, so a company that has no such client stores nothing more.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from itertools import groupby
from typing import NamedTuple

from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.hub import Arrival, NumberedRun, PunchesListed
from punchlog.events.punch import Punch
from punchlog.pipeline.hub.biotime.people import emp_codes
from punchlog.pipeline.hub.company import HubCompany
from punchlog.stages.hub.biotime import directions
from punchlog.stages.hub.biotime.numbering import (
    Block,
    ListingRow,
    number,
    runs_in,
    without_repeats,
)

# These bound the memory that a long history takes, and each wait of the PCs' requests.
PUNCHES_AT_ONCE = 10_000
LINES_AT_ONCE = 200

# Serial -> a punch's number in that machine's log -> the punch.
Punches = dict[str, dict[int, Punch]]


class Listed(NamedTuple):
    """One row of the listing, and when it was written."""

    serial: str
    arrival: Arrival
    at: datetime


async def read_block(company: HubCompany, block: Block) -> list[tuple[int, NumberedRun]]:
    """Returns a block's runs, each with its first id. Raises `Failure`."""
    log = company.system_log
    lines = await log.lines_from(block.first_line, block.last_line - block.first_line + 1)
    runs = list(runs_in(block, lines))
    if sum(len(run.punches) for _, run in runs) <= block.last - block.first:
        # A short page would make a client skip punches. A replay finds which ids are lost, and the
        # next request gives them back.
        await log.in_turn(partial(log.load, use_cache=False))
        raise Failure(Kind.DISK_ERROR, "A line of the company's log is damaged.")
    return runs


async def number_arrivals(company: HubCompany, local_time: Callable[[datetime], str]) -> None:
    """Gives an id to each listed punch that has none. Only one call may run. Raises `Failure`."""
    await company.list_arrivals()
    log, finder = company.system_log, _DirectionFinder(company)
    if not log.is_open:
        await log.open()
    start, last_line = log.state.numbering.start, log.state.numbering.listed_to
    async for rows, end in _listing(company, start, last_line):
        punches = await _fetch(company, rows)
        await finder.look_at(punches, is_last=end[0] > last_line)
        runs = [run for row in rows for run in _runs(row, punches, finder, local_time(row.at))]
        numbered = [
            run
            for block in log.state.numbering.blocks_with(runs)
            for _, run in await read_block(company, block)
        ]
        new = await company.logs.world.disk.offload(partial(without_repeats, runs, numbered))
        if new or end > log.state.numbering.next_row:
            await log.commit(*number(new, start, end, log.state.numbering))
        start = end


async def _listing(
    company: HubCompany, start: ListingRow, last_line: int
) -> AsyncIterator[tuple[list[Listed], ListingRow]]:
    """Yields the listing from a row on, in parts, each with the row that follows it."""
    log, punches = company.system_log, 0
    rows: list[Listed] = []
    for first in range(start[0], last_line + 1, LINES_AT_ONCE):
        for line in await log.lines_from(first, min(LINES_AT_ONCE, last_line + 1 - first)):
            listed = line.event.rows if isinstance(line.event, PunchesListed) else []
            for index, (serial, arrival) in enumerate(listed):
                is_void = line.n < log.state.feed.restarted_at.get(serial, 0)
                if is_void or (line.n, index) < start:
                    continue
                if punches >= PUNCHES_AT_ONCE:
                    yield rows, (line.n, index)
                    rows, punches = [], 0
                rows.append(Listed(serial, arrival, line.at))
                punches += arrival.punches
    if start[0] <= last_line:
        yield rows, (last_line + 1, 0)


async def _fetch(company: HubCompany, rows: list[Listed]) -> Punches:
    """Reads the listed punches. Damage to a machine's log may have destroyed some."""
    arrivals = defaultdict(list)
    for row in rows:
        arrivals[row.serial].append(row.arrival)
    found: Punches = {}
    for serial, its in arrivals.items():
        known = await company.log_of(serial).punches_of({each.day for each in its})
        numbers = (n for each in its for n in range(each.first, each.last + 1))
        voided = company.log_of(serial).state.corrections.voided
        found[serial] = {n: known[n] for n in numbers if n in known and n not in voided}
    return found


def _runs(
    row: Listed, punches: Punches, finder: "_DirectionFinder", arrived: str
) -> list[NumberedRun]:
    """Returns a row's punches as runs. There are several only if some were moved to another day."""
    known, runs = punches[row.serial], []
    present = (n for n in range(row.arrival.first, row.arrival.last + 1) if n in known)
    for _, group in groupby(present, lambda n: known[n].time[:10]):
        numbers = list(group)
        its_directions = finder.directions(row.serial, numbers)
        runs.append(NumberedRun(row.serial, arrived, [known[n] for n in numbers], its_directions))
    return runs


class _DirectionFinder:
    """Works out directions from all that the hub has of a person, whichever machine sent it first.

    A history may be listed one machine after another, so it remembers the days that it has done.
    """

    def __init__(self, company: HubCompany) -> None:
        self._company = company
        self._emp_code_of = emp_codes(company)
        self._days_done: set[str] = set()
        # By serial: a 1 at the number of each punch that is an exit.
        self._exits: defaultdict[str, bytearray] = defaultdict(bytearray)

    def directions(self, serial: str, numbers: list[int]) -> str:
        exits = self._exits[serial]
        return "".join("1" if n < len(exits) and exits[n] else "0" for n in numbers)

    async def look_at(self, punches: Punches, *, is_last: bool) -> None:
        """Works out the days of these punches: for everyone, unless no more punches follow."""
        listed = [(serial, punch) for serial, its in punches.items() for punch in its.values()]
        days = sorted({punch.time[:10] for _, punch in listed} - self._days_done)
        people = {self._emp_code_of(s, punch) for s, punch in listed} if is_last else None
        # Ten days at a time share most of the week before them.
        for _, group in groupby(days, lambda day: day[:9]):
            wanted = set(group)
            around = await self._punches_around(wanted)
            await self._company.logs.world.disk.offload(partial(self._mark, around, wanted, people))
        self._days_done.update(days)

    async def _punches_around(self, days: Collection[str]) -> Punches:
        """Returns the punches of these days and of the week before, except those that are held."""
        first, last = (date.fromisoformat(day).toordinal() for day in (min(days), max(days)))
        ordinals = range(max(first - directions.DAYS_BEFORE, 1), last + 1)
        span = [str(date.fromordinal(ordinal)) for ordinal in ordinals]
        found: Punches = {}
        for serial, log in list(self._company.journals.items()):
            # One damaged or unreadable log must not stop the other machines.
            with suppress(StorageError):
                found[serial] = await log.punches_of(span)
                for voided in log.state.corrections.voided:
                    found[serial].pop(voided, None)
                for low, high in (s for day in span for s in log.state.arrivals.held.get(day, ())):
                    for held in range(low, high + 1):
                        found[serial].pop(held, None)
        return found

    def _mark(self, around: Punches, days: set[str], people: set[str] | None) -> None:
        by_person = defaultdict(list)
        for serial, punches in around.items():
            exits = self._exits[serial]
            exits += bytes(max(max(punches, default=0) + 1 - len(exits), 0))
            for n, punch in punches.items():
                person = self._emp_code_of(serial, punch)
                if people is None or person in people:
                    by_person[person].append((punch.time, serial, n, punch))
        for rows in by_person.values():
            rows.sort()
            are_exits = directions.exits([row[3] for row in rows])
            for (time, serial, n, _), is_exit in zip(rows, are_exits, strict=True):
                if time[:10] in days:
                    self._exits[serial][n] = is_exit
