"""Loads one log's state from its snapshot and the lines after it. It blocks, and writes nothing."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple, TypeVar

import msgspec

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.store.cache import Cache, CacheDamaged, CacheFolder, Snapshot
from punchlog.adapters.store.file_store import FileStore
from punchlog.adapters.store.writer import SEGMENT_BYTES
from punchlog.events.line import Line
from punchlog.events.ports import Disk
from punchlog.events.punch import without_zeros
from punchlog.events.store import EventStore
from punchlog.pipeline.runtime.history_index import HistoryIndex
from punchlog.stages.delivery.listing import PunchStates, Row
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.projectors.index import Index
from punchlog.stages.projectors.seen import UNDATED, SeenDay, SeenKeys
from punchlog.stages.state import State, decode_packed, fold_into

T = TypeVar("T")

NO_CACHE = "The cache is missing, outdated or damaged, so the whole log has to be read."
# About a third of a second's replay.
SEGMENTS_WORTH_TELLING = 8


class LookupNeeds(msgspec.Struct, frozen=True):
    """Which look-ups a replica must support. Without a cache, their data has to stay in memory."""

    # The days whose punches will be listed.
    days: Selection | None = None
    index: bool = False


EVERYTHING = LookupNeeds(Selection(), index=True)


class StoredLog(NamedTuple):
    """Where one log's lines and its cache are."""

    # The machine's serial, or "" for the system log.
    serial: str
    store: EventStore
    cache: CacheFolder


def log_in(
    folder: DataFolder, disk: Disk, serial: str | None, segment_bytes: int = SEGMENT_BYTES
) -> StoredLog:
    """Returns a machine's log in a data folder, or the system log if `serial` is None."""
    store = FileStore(disk, folder.log_of(serial), segment_bytes)
    return StoredLog(serial or "", store, CacheFolder(disk, folder.cache_of(serial)))


class Replica:
    """A log that is open for reading: its state, and look-ups in its history."""

    # The hub folds the same lines into a state with more projectors.
    state_type = State

    def __init__(
        self,
        log: StoredLog,
        needs: LookupNeeds = EVERYTHING,
        on_no_cache: Callable[[int], None] = lambda segments: None,
    ) -> None:
        """Prepares to load the log.

        `on_no_cache` is called with the number of segments before the whole log is replayed.
        """
        self.serial, self.store, self._cache = log
        self._needs = needs
        self._on_no_cache = on_no_cache
        self.state = self.state_type()
        # Stretches of lost lines that the log does not yet mention.
        self.gaps: list[tuple[int, int]] = []

    def load(self, *, use_cache: bool = True) -> None:
        try:
            self._load(use_cache=use_cache)
        except CacheDamaged:
            self._load(use_cache=False)

    def _load(self, *, use_cache: bool) -> None:
        state, snapshot = (use_cache and self._snapshot()) or (self.state_type(), None)
        if snapshot is None:
            self._on_no_cache(self.store.segment_count())
        history_index = HistoryIndex(Cache(self._cache, snapshot))
        seen, index = SeenKeys(), Index(state.clocks.measure)
        optional = (seen, self._needs.days), (index, self._needs.index)
        apply = fold_into(state, *(projector for projector, is_needed in optional if is_needed))
        for lines in self.store.replay(snapshot.bookmark if snapshot else ""):
            self._while_loading(history_index, seen, index)
            apply.each(lines)
        self.state, self._apply = state, apply
        self._history_index, self._seen, self._index = history_index, seen, index
        self.gaps = [gap for gap in self.store.lost if gap not in state.health.damage]

    def _snapshot(self) -> tuple[State, Snapshot] | None:
        """Returns the cached snapshot and its state, or None if it does not fit the log."""
        snapshot = self._cache.snapshot()
        if snapshot and self.store.is_intact_to(snapshot.bookmark):
            with suppress(msgspec.DecodeError):
                return decode_packed(snapshot.state, self.state_type), snapshot
        return None

    def _while_loading(self, history_index: HistoryIndex, seen: SeenKeys, index: Index) -> None:
        """Runs between the segments of a replay, to keep its memory small."""
        self._move_to_cache(history_index, seen, index)

    def _move_to_cache(self, history_index: HistoryIndex, seen: SeenKeys, index: Index) -> None:
        """Moves the seen keys and index entries that have been collected into the cache."""
        history_index.put_seen(seen, self._needs.days or Selection())
        history_index.put_index(index)

    def look_up(self, find: Callable[[HistoryIndex], T]) -> T:
        """Runs a query on the cached history.

        If the cache is damaged, the log is replayed first, after which `state` is another object.
        """
        try:
            self._move_to_cache(self._history_index, self._seen, self._index)
            return find(self._history_index)
        except CacheDamaged:
            self.load(use_cache=False)
            self._move_to_cache(self._history_index, self._seen, self._index)
            return find(self._history_index)

    def days(self, names: Collection[str]) -> dict[str, SeenDay]:
        """Returns the punches already seen on each of these days."""
        closed = [name for name in names if name not in self._seen.open]
        seen = self._seen
        entries = self.look_up(lambda index: index.entries(closed)) if closed else {}
        if seen is not self._seen:
            # The look-up replayed the log, which dropped the days that were in memory.
            return self.days(names)
        return {name: seen.open.get(name) or SeenDay(entries.get(name, ())) for name in names}

    def months(self, selection: Selection, staff: str = "") -> list[str]:
        """Returns the chosen months that may have punches, or with `staff`, that person's.

        It blocks only if `staff` is given.
        """
        if staff:
            months = self.look_up(lambda history_index: history_index.months_of(staff))
        else:
            months = {day[:7] for day in [*self._seen.uncached]} | self._history_index.months()
        first, last = selection.first_day[:7], selection.last_day[:7] or "9999"
        return sorted(month for month in months - {UNDATED} if first <= month <= last)

    def month_rows(self, month: str, selection: Selection, staff: str = "") -> list[Row]:
        """Returns a month's chosen punches with their states, in order of time.

        With `staff`, it returns only that person's, ignoring leading zeros in the number.
        """

        def find(history_index: HistoryIndex) -> list[Row]:
            days = history_index.numbers_of(staff, month) if staff else selection.days_of(month)
            entries = list(chain(*history_index.entries(filter(selection.has_day, days)).values()))
            return PunchStates(self.state.ledger, entries).rows(entries)

        rows, bare = self.look_up(find), without_zeros(staff)
        return [row for row in rows if without_zeros(row[1].staff) == bare] if staff else rows

    def day_rows(self, days: list[str]) -> Iterator[tuple[str, Iterator[Row]]]:
        """Yields each of these days that has punches, with its rows in no order of time."""
        for _, same_month in groupby(days, lambda day: day[:7]):
            found = self.look_up(partial(HistoryIndex.entries, days=list(same_month)))
            states = PunchStates(self.state.ledger, list(chain(*found.values())))
            yield from ((day, states.unsorted_rows(entries)) for day, entries in found.items())

    def lines(self, numbers: Iterable[int]) -> Iterator[Line]:
        """Reads the lines with these numbers, which must rise. Damaged lines are left out."""
        return self.store.read(numbers)

    def counts(self, selection: Selection) -> dict[str, int]:
        """Returns how many punches were recorded on each day, by their stamps."""
        months = self.months(selection)
        counts = self.look_up(lambda history_index: history_index.counts(months))
        return {day: counts[day] for day in sorted(counts) if selection.has_day(day)}
