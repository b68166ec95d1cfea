"""Keeps the lines that have been accepted and are not yet in a file, in the data folder."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zlib import crc32

import msgspec

from punchlog.adapters.os.disk import save_atomically
from punchlog.events.ports import Disk


class PlannedFile(msgspec.Struct, frozen=True):
    """A file that collects the lines which arrive from `begins` until `ends`."""

    # It may have {number} in it.
    name: str
    begins: datetime
    ends: datetime
    headings: str
    encoding: str

    def is_collecting(self, now: datetime) -> bool:
        return self.begins <= now < self.ends

    def is_like(self, other: "PlannedFile") -> bool:
        return (self.headings, self.encoding) == (other.headings, other.encoding)


class SpooledBatch(msgspec.Struct, frozen=True):
    """One batch's lines, and the file that they are for."""

    file: PlannedFile
    serial: str
    # For each punch: the day of its stamp, the key by which a repeat is known, and its line.
    rows: list[tuple[str, str, str]]


class Spool:
    """A file with a batch on each line. Each method blocks, and raises `OSError`.

    A line that a crash or a full disk cut short fails its CRC. Its batch was never acknowledged.
    """

    def __init__(self, disk: Disk, path: Path) -> None:
        self._disk, self._path = disk, path

    def read(self) -> list[SpooledBatch]:
        with suppress(FileNotFoundError):
            lines = (line.partition(b" ") for line in self._disk.read(self._path).split(b"\n"))
            whole = (data for crc, _, data in lines if data and crc == b"%08x" % crc32(data))
            return [msgspec.json.decode(data, type=SpooledBatch) for data in whole]
        return []

    def add(self, batch: SpooledBatch) -> None:
        append_durably(self._disk, self._path, _lines([batch]))
        self._disk.sync_folder(self._path.parent)

    def keep_only(self, batches: list[SpooledBatch]) -> None:
        save_atomically(self._disk, self._path, _lines(batches))


def append_durably(disk: Disk, path: Path, data: bytes) -> None:
    """Appends on a new line, so that the remains of a failed write cannot spoil the data."""
    found = disk.stat(path)
    disk.write(path, found.size if found else 0, b"\n" + data, sync=True)


def _lines(batches: Iterable[SpooledBatch]) -> bytes:
    return b"".join(b"%08x %b\n" % (crc32(d), d) for d in map(msgspec.json.encode, batches))
