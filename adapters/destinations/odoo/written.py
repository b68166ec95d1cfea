"""Keeps what punchlog has written to one Odoo, in a file for each day, in the data folder.

Odoo cannot say who changed a record: it also saves a record when it works out a week's overtime.
So an edit or a deletion is known by comparing with these files. They grow with history, and are
therefore not part of a log's state, which is all in memory.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from punchlog.adapters.os.disk import save_atomically
from punchlog.adapters.store.writer import storage_error
from punchlog.events.attendance_records import Outstanding, WrittenRecord
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Disk

T = TypeVar("T")

_DAY = 86400


class WrittenFiles:
    """Implements `WrittenRecords`."""

    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk, self._folder = disk, folder
        self._outstanding: Outstanding | None = None

    async def load(self, first: int, last: int) -> list[WrittenRecord]:
        def read() -> list[WrittenRecord]:
            files = (self._read(self._path(day), list[WrittenRecord]) for day in _days(first, last))
            return [record for its in files for record in its or ()]

        return await self._offload(read)

    async def save(self, records: Iterable[WrittenRecord], first: int, last: int) -> None:
        by_day = defaultdict(list)
        for record in records:
            by_day[record.times.check_in // _DAY].append(record)
        assert by_day.keys() <= set(_days(first, last))

        def write() -> None:
            for day in _days(first, last):
                if by_day[day] or self._disk.stat(self._path(day)):
                    self._write(self._path(day), by_day[day])

        await self._offload(write)

    async def outstanding(self) -> Outstanding:
        if self._outstanding is None:
            read = partial(self._read, self._folder / "outstanding.json", Outstanding)
            self._outstanding = await self._offload(read) or Outstanding()
        return self._outstanding

    async def save_outstanding(self) -> None:
        path = self._folder / "outstanding.json"
        await self._offload(partial(self._write, path, await self.outstanding()))

    def _path(self, day: int) -> Path:
        return self._folder / f"{datetime.fromtimestamp(day * _DAY, UTC).date()}.json"

    def _read(self, path: Path, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self._disk.read(path), type=kind)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            raise Failure(
                Kind.DISK_ERROR,
                f"{path} is damaged. Restore it from a backup, or delete it. Without it, an "
                "attendance of that day that was deleted in Odoo may be written again.",
            ) from None

    def _write(self, path: Path, value: object) -> None:
        data = msgspec.json.encode(value)
        if not (self._disk.stat(path) and self._disk.read(path) == data):
            save_atomically(self._disk, path, data)

    async def _offload(self, work: Callable[[], T]) -> T:
        try:
            return await self._disk.offload(work)
        except OSError as error:
            failure = storage_error(error, self._folder)
            raise Failure(failure.kind, failure.problem) from error


def _days(first: int, last: int) -> range:
    return range(max(first, 0) // _DAY, last // _DAY + 1)
