"""One log's state, from its snapshot and the lines after it. It blocks, and writes nothing."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.store.cache import Cache, CacheDamaged
from punchlog.adapters.store.scan import Position, Scan, is_unchanged
from punchlog.events.ports import Disk
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.projectors.seen import UNDATED, Day, Entry, SeenKeys
from punchlog.stages.state import State, decode_state, folder
from punchlog.stages.views.register import Register, Row

_decode_entries = msgspec.json.Decoder(list[Entry]).decode


class Replica:
    # The hub folds the same lines into a state with more projectors.
    state_type = State

    def __init__(
        self, disk: Disk, data: DataFolder, serial: str | None, *, keeps_days: bool = True
    ) -> None:
        """`serial` is None for the PC's own log. Counts need no days, and so little memory."""
        self.serial = serial or ""
        self._disk = disk
        self._folder = data.log_of(serial)
        self._cache_folder = data.cache_of(serial)
        self._keeps_days = keeps_days
        self.state = self.state_type()
        # Stretches of lost lines that the log does not yet mention.
        self.gaps: list[tuple[int, int]] = []

    def load(self, *, use_cache: bool = True) -> Scan:
        cache, seen = Cache(self._disk, self._cache_folder), SeenKeys()
        state, position = (use_cache and self._snapshot(cache)) or (self.state_type(), None)
        if position is None:
            cache.months = {}
        apply = folder(state, seen) if self._keeps_days else folder(state)
        scan = Scan(self._disk, self._folder, position)
        for line in scan:
            apply(line)
            if not line.n % 64:
                self._while_loading(cache, seen)
        self.state, self._seen, self._cache, self._apply = state, seen, cache, apply
        self.gaps = [gap for gap in scan.gaps if gap not in state.health.damage]
        return scan

    def _snapshot(self, cache: Cache) -> tuple[State, Position] | None:
        if (found := cache.load()) and is_unchanged(self._disk, self._folder, found[0]):
            with suppress(msgspec.DecodeError):
                return decode_state(found[1], self.state_type), found[0]
        return None

    def _while_loading(self, cache: Cache, seen: SeenKeys) -> None:
        pass

    def days(self, names: Collection[str]) -> dict[str, Day]:
        days = {name: self._seen.open[name] for name in names if name in self._seen.open}
        by_month: dict[str, set[str]] = {}
        for name in names:
            if name not in days:
                by_month.setdefault(name[:7], set()).add(name)
        seen = self._seen
        for month, wanted in by_month.items():
            entries = self._entries(month, wanted)
            days.update((name, Day(entries.get(name, ()))) for name in wanted)
        # A damaged cache was rebuilt on the way, so the days found before it are not the log's.
        return days if seen is self._seen else self.days(names)

    def months(self, selection: Selection) -> list[str]:
        months = {*self._cache.months, *(day[:7] for day in self._seen.uncached)} - {UNDATED}
        first, last = selection.first_day[:7], selection.last_day[:7] or "9999"
        return sorted(month for month in months if first <= month <= last)

    def month_rows(self, month: str, selection: Selection) -> list[Row]:
        days = {name for n in range(1, 32) if selection.has_day(name := f"{month}-{n:02}")}
        entries = self._entries(month, days)
        register = Register(self.state.ledger)
        return [row for day in sorted(entries) for row in register.rows(entries[day])]

    def _entries(self, month: str, days: set[str]) -> dict[str, list[Entry]]:
        entries: dict[str, list[Entry]] = {}
        try:
            for day, stored in self._cache.read(month, days):
                entries.setdefault(day, []).extend(_decode_entries(stored))
        except CacheDamaged:
            self.load(use_cache=False)
            return self._entries(month, days)
        for day in days & self._seen.uncached.keys():
            entries.setdefault(day, []).extend(self._seen.uncached[day])
        return entries
