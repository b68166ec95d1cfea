"""Finds one page of a company's numbered punches, reading only the blocks that it needs."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime

import anyio

from punchlog.pipeline.hub.biotime.numbering import number_arrivals, read_block
from punchlog.pipeline.hub.biotime.people import emp_codes
from punchlog.pipeline.hub.company import HubCompany
from punchlog.stages.hub.biotime.filters import Filter, Transaction, count_by_day, groups_of_page
from punchlog.stages.hub.biotime.numbering import Block

# Each block, with how many wanted punches it has of each day.
Counted = list[tuple[Block, Mapping[str, int]]]


class Transactions:
    """One company's punches, as BioTime's clients page through them."""

    def __init__(self, company: HubCompany) -> None:
        self._company = company
        self._numbering = anyio.Lock()
        # For the filter that is being paged through: what was counted by reading a block, by the
        # block's first and last id.
        self._paged = Filter()
        self._counts: dict[tuple[int, int], Mapping[str, int]] = {}

    async def catch_up(self, local_time: Callable[[datetime], str]) -> None:
        """Numbers all that has arrived, as a client that asks by time will not ask again."""
        async with self._numbering:
            await number_arrivals(self._company, local_time)

    async def one(self, wanted_id: int) -> Transaction | None:
        for block in self._company.system_log.state.numbering.settled_blocks():
            if block.first <= wanted_id <= block.last:
                return (await self._read(block, Filter()))[wanted_id - block.first]
        return None

    async def page(
        self, wanted: Filter, ordering: str, skip: int, size: int
    ) -> tuple[list[Transaction], int]:
        """Returns a page of the wanted punches, and how many there are in all."""
        counted = await self._count(wanted, is_first_page=not skip)
        total = sum(sum(days.values()) for _, days in counted)
        # Ids follow arrival, so they are the order of `upload_time` too.
        is_reversed = ordering in ("-punch_time", "-upload_time", "-id")
        if is_reversed:
            end = max(total - skip, 0)
            skip, size = max(end - size, 0), min(size, end)
        find = self._by_time if ordering in ("punch_time", "-punch_time") else self._by_id
        rows = await find(wanted, counted, skip, size) if size else []
        return rows[::-1] if is_reversed else rows, total

    async def _count(self, wanted: Filter, *, is_first_page: bool) -> Counted:
        if is_first_page or wanted != self._paged:
            self._paged, self._counts = wanted, {}
        counted: Counted = []
        known = self._counts
        for block in self._company.system_log.state.numbering.settled_blocks():
            if (days := wanted.counted(block)) is None:
                if (ids := (block.first, block.last)) not in known:
                    known[ids] = count_by_day(await self._read(block, wanted))
                days = known[ids]
            if days:
                counted.append((block, days))
        return counted

    async def _by_id(
        self, wanted: Filter, counted: Counted, skip: int, size: int
    ) -> list[Transaction]:
        sizes = ((block, sum(days.values())) for block, days in counted)
        blocks, skip = groups_of_page(sizes, skip, size)
        rows = [row for block in blocks for row in await self._read(block, wanted)]
        return rows[skip : skip + size]

    async def _by_time(
        self, wanted: Filter, counted: Counted, skip: int, size: int
    ) -> list[Transaction]:
        sizes = Counter[str]()
        for _, its_days in counted:
            sizes.update(its_days)
        of_page, skip = groups_of_page(sorted(sizes.items()), skip, size)
        days = set(of_page)
        rows = [
            row
            for block, its_days in counted
            if not days.isdisjoint(its_days)
            for row in await self._read(block, wanted)
            if row.punch.time[:10] in days
        ]
        # The sort is stable, so punches of one second stay in order of id.
        rows.sort(key=lambda row: row.punch.time)
        return rows[skip : skip + size]

    async def _read(self, block: Block, wanted: Filter) -> list[Transaction]:
        runs = await read_block(self._company, block)
        return list(wanted.chosen(runs, emp_codes(self._company)))
