"""One log's cache: a snapshot of its state, and lookup files for its history.

A lookup file, called a shelf here, has lines that are each a label, a space and some bytes. It only
grows, and the snapshot says how much of it counts, so a reader never sees the two disagree. Nothing
here is fsynced, and all of it is checked against a CRC when it is read.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec

from punchlog.events import VERSION
from punchlog.events.ports import Disk

# Raise the number when a projector or a shelf changes between releases.
_EDITION = f"{VERSION}/19"
# How many of the latest shelves are checked after a crash. It is more than the last few saves of an
# ordinary day write to.
_LATEST_SHELVES = 12
_HEADING_SIZE = 9


class CacheDamaged(Exception):
    """A cache file is missing, or does not match the snapshot."""


class Snapshot(msgspec.Struct):
    """The encoded state at one position in the log, and the extent of each shelf then."""

    edition: str
    # The event store's bookmark of that position.
    bookmark: str
    # Shelf name -> the size and CRC of its file. The shelf that was written last comes last.
    shelves: dict[str, tuple[int, int]]
    state: msgspec.Raw


def _heading(crc: int) -> bytes:
    """Returns a checksum as the line of hex that heads a cache file."""
    return b"%08x\n" % crc


def write_checked(disk: Disk, path: Path, *parts: bytes) -> None:
    """Replaces a file with the parts, preceded by their CRC. The file is not fsynced."""
    draft, offset, crc = path.with_suffix(".new"), 0, 0
    for part in parts:
        crc = crc32(part, crc)
    # The parts are written one by one, to avoid copying a snapshot with a long queue.
    for part in (_heading(crc), *parts):
        disk.write(draft, offset, part, sync=False)
        offset += len(part)
    disk.replace(draft, path)


def read_checked(disk: Disk, path: Path) -> memoryview | None:
    """Returns the body that `write_checked` wrote, or None if it is missing or damaged."""
    with suppress(OSError):
        # The file is read in one call, as the writer may replace it at any moment.
        data = disk.read(path)
        if data.startswith(_heading(crc32(body := memoryview(data)[_HEADING_SIZE:]))):
            return body
    return None


class CacheFolder(NamedTuple):
    """Where one log's cache is kept."""

    disk: Disk
    path: Path

    def snapshot(self) -> Snapshot | None:
        """Returns the saved snapshot, or None if it is missing, damaged or of another edition."""
        with suppress(msgspec.DecodeError):
            body = read_checked(self.disk, self.path / "snapshot") or b""
            snapshot = msgspec.json.decode(body, type=Snapshot)
            if snapshot.edition == _EDITION:
                return snapshot
        return None


class Cache:
    """Reads and appends to one log's shelves, and saves its snapshot.

    What is added can be read at once. It stays in memory until `flush`.
    """

    def __init__(self, folder: CacheFolder, snapshot: Snapshot | None = None) -> None:
        self._disk, self._folder = folder
        self._saved = snapshot.shelves if snapshot else {}
        self._unsaved: defaultdict[str, bytearray] = defaultdict(bytearray)

    def file_names(self) -> set[str]:
        return {*self._saved, *self._unsaved}

    def add(self, shelf: str, label: str, data: bytes) -> None:
        self._unsaved[shelf] += b"%b %b\n" % (label.encode(), data)

    def read(self, shelf: str, labels: Container[str] | None = None) -> Iterator[tuple[str, bytes]]:
        data, start = self._saved_part(shelf) + self._unsaved.get(shelf, b""), 0
        while start < len(data):
            space, end = data.index(b" ", start), data.index(b"\n", start)
            label = data[start:space].decode()
            if labels is None or label in labels:
                yield label, data[space + 1 : end]
            start = end + 1

    def flush(self) -> None:
        if self._unsaved:
            self._disk.make_folder(self._folder)
        for shelf, data in list(self._unsaved.items()):
            size, crc = self._saved.get(shelf, (0, 0))
            path = self._folder / shelf
            if size and (self._disk.stat(path) or (0,))[0] < size:
                raise CacheDamaged
            self._disk.write(path, size, bytes(data), sync=False)
            self._saved.pop(shelf, None)
            self._saved[shelf] = (size + len(data), crc32(data, crc))
            del self._unsaved[shelf]

    def save(self, bookmark: str, state: bytes) -> None:
        self.flush()
        self._disk.make_folder(self._folder)
        # The state is the last field, so it can follow the others as it is.
        fields = msgspec.json.encode(Snapshot(_EDITION, bookmark, self._saved, msgspec.Raw(b"0")))
        write_checked(
            self._disk, self._folder / "snapshot", fields.removesuffix(b"0}"), state, b"}"
        )

    def check(self, *, after_crash: bool) -> None:
        """Raises `CacheDamaged` if a shelf is missing or, after a crash, a recent one is corrupt.

        That is the damage that a person or a power cut does. Reading every shelf would slow each
        start.
        """
        if not self._saved.keys() <= set(self._disk.names(self._folder)):
            raise CacheDamaged
        for shelf in list(self._saved)[-_LATEST_SHELVES:] if after_crash else ():
            self._saved_part(shelf)

    def _saved_part(self, shelf: str) -> bytes:
        if shelf not in self._saved:
            return b""
        size, crc = self._saved[shelf]
        try:
            data = self._disk.read(self._folder / shelf, size)
        except OSError as error:
            raise CacheDamaged from error
        if crc32(data) != crc:
            raise CacheDamaged
        return data
