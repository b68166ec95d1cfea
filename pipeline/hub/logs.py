"""The hub's logs: the same journals as a PC's, folded into `HubState`, with extra queries."""

import sys
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import anyio

from punchlog.events.clock import Now
from punchlog.events.facts import Event, PunchesRecorded, PunchesShifted
from punchlog.events.line import Line
from punchlog.events.punch import Key, Punch
from punchlog.pipeline.runtime.history_index import HistoryIndex
from punchlog.pipeline.runtime.journal import Journal
from punchlog.stages.hub.state import HubState

T = TypeVar("T")

# Enough for fsyncs to overlap, and few enough to leave most of the disk's threads to the PCs.
LOGS_AT_ONCE = 16
ARRIVALS_WORTH_A_SNAPSHOT = 500


async def for_each_concurrently(
    items: Collection[T], work: Callable[[T], Awaitable[object]]
) -> None:
    """Runs `work` on each item, a few at a time, starting in order. The first error stops it."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    try:
        async with anyio.create_task_group() as tasks:
            for _ in range(min(len(items), LOGS_AT_ONCE)):
                tasks.start_soon(worker)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


@dataclass(slots=True)
class ComparisonState:
    """The state of the comparisons between one machine's log and one PC's deliveries."""

    # When to compare again, in monotonic time. None until a comparison has found nothing missing.
    lasts_until: float | None = None
    # While a comparison that the hub asked for is under way: day -> the punches found missing.
    missing: Counter[str] | None = None
    # How many of the PC's punches were acknowledged since the log was loaded, and how many before.
    acknowledged: int = 0
    delivered_before: int = 0


@dataclass(slots=True)
class SinceLoading:
    """What the hub has learnt about a machine's log since it last loaded the log from disk.

    It is discarded at each load, as the files may have lost lines in between.
    """

    state: HubState
    # Whether the company's listing is known to agree with this log.
    is_listing_checked: bool = False
    # By the PC's public key.
    agreements: defaultdict[bytes, ComparisonState] = field(
        default_factory=lambda: defaultdict(ComparisonState)
    )
    # Keys that are recorded as seen, although damage has destroyed their punches.
    orphaned_keys: set[Key] = field(default_factory=set)
    # The version of the machine's names that its PC is told. None until it is first needed.
    names_version: str | None = None
    # Who has had counts in the parts of a list so far. None unless its first part has come.
    counted: set[str] | None = None

    def agreed(self) -> list[bytes]:
        """Returns the public keys of the PCs whose last comparison found nothing missing."""
        return [key for key, each in self.agreements.items() if each.lasts_until is not None]


class HubJournal(Journal):
    """A journal on the hub, whose state is a `HubState`, and which can be searched backwards."""

    state_type = HubState
    state: HubState
    _since_loading: SinceLoading | None = None

    @property
    def since_loading(self) -> SinceLoading:
        # Each load makes a new state object, so another object means that the log was reloaded.
        if self._since_loading is None or self._since_loading.state is not self.state:
            self._since_loading = SinceLoading(self.state)
        return self._since_loading

    async def change(self, decision: Callable[[HubState, Now], Sequence[Event]]) -> Sequence[Event]:
        """Does the same as `decide`, for a decision that takes a `HubState`."""
        return await self.decide(lambda state, now: decision(self.state, now))

    async def search_backwards(
        self,
        marks: Collection[str],
        read: Callable[[Iterator[Line]], T],
        before: int = 0,
        segments_max: int = sys.maxsize,
    ) -> tuple[T, int]:
        """Calls `read`, off the event loop, with the lines that contain any of `marks`.

        The lines come latest first, starting before line `before`, from at most `segments_max`
        segments. Returns `read`'s result, and the line before which nothing was searched, or 0.
        Raises `StorageError`.
        """
        if not self.is_open:
            await self.open()
        end = min(before or sys.maxsize, self.head[0] + 1)

        def search() -> tuple[T, int]:
            lines, stopped_at = self.store.search(marks, end, segments_max)
            return read(lines), stopped_at

        return await self._off_the_loop(search)

    async def punches_of(self, days: Collection[str]) -> dict[int, Punch]:
        """Returns the punches of these days, by number."""

        def find(history_index: HistoryIndex) -> dict[int, Punch]:
            entries = [entry for of_day in history_index.entries(days).values() for entry in of_day]
            punches: dict[int, Punch] = {}
            # Shifted punches come last, and so replace their originals.
            for kind in (PunchesRecorded, PunchesShifted):
                for entry in entries:
                    if isinstance(entry, kind):
                        punches.update(enumerate(entry.punches, entry.first))
            ledger = self.state.ledger
            if not ledger.earlier_zones:
                return punches
            return {number: ledger.as_dated(number, punch) for number, punch in punches.items()}

        return await self.in_turn(lambda: self.look_up(find))

    async def forget_listed(self, through: int) -> None:
        """Drops the listed arrivals, up to line `through`, from the state.

        A full replay brings back every arrival. If many are dropped, a snapshot is saved so that
        later starts do not load them all.
        """
        arrivals = self.state.arrivals
        count_before = len(arrivals.unlisted)
        arrivals.forget_through(through)
        if count_before - len(arrivals.unlisted) > ARRIVALS_WORTH_A_SNAPSHOT:
            await self.save_cache()

    async def forget_days(self) -> None:
        """Frees the punch keys that are in memory. They reload from the cache when next needed."""
        if self.is_open:
            async with self._lock:
                self._seen.open.clear()
