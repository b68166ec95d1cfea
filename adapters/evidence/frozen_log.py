"""Gives a fixed view of a log as it stood at one moment, whatever the service writes next.

Only the last segment can change, so that one is read at once and kept in memory. Unfinished writes,
which a crash or a failing disk leaves, are left out. Any other damage stays as it is.
"""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from punchlog.adapters.evidence.manifest import ChainPosition
from punchlog.adapters.store.scan import Position, Scan, segment_path, segments_in
from punchlog.events.failures import StorageError
from punchlog.events.line import decode_line, number_mark
from punchlog.events.ports import Disk, FileStat
from punchlog.events.words import count

T = TypeVar("T")
# The number of its first line, and its bytes.
Segment = tuple[int, bytes]


class ReadOnlyDisk(ABC):
    """A `Disk` on which every write raises `OSError`."""

    @abstractmethod
    def read(self, path: Path, size: int = -1) -> bytes: ...

    def read_at(self, path: Path, offset: int, size: int) -> bytes:
        return self.read(path, size if size < 0 else offset + size)[offset:]

    def stat(self, path: Path) -> FileStat | None:
        """Returns None: only a cache calls this, and these logs have no cache."""
        return None

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise OSError(errno.EROFS, "it is open only for reading")

    write = make_folder = make_shared_folder = locked = sync_folder = replace = remove = _refuse

    async def offload(self, work: Callable[[], T]) -> T:
        return work()


class FrozenLog(ReadOnlyDisk):
    """A read-only disk that shows one log as it was when this object was created."""

    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._folder = folder
        self._segments: list[int] = []
        self._last = b""
        # Segment -> a description of the bytes that were left out of it.
        self.left_out: dict[int, str] = {}
        # A segment that begins while the last is read may supersede some of what was read.
        while (segments := segments_in(disk, folder)) != self._segments:
            self._segments = segments
            self._last = disk.read(segment_path(folder, segments[-1])) if segments else b""
        # A newer format is reported later, when the log is scanned or verified.
        with suppress(StorageError):
            self._leave_out_tail()

    def names(self, folder: Path) -> list[str]:
        return [segment_path(folder, segment).name for segment in self._segments]

    def read(self, path: Path, size: int = -1) -> bytes:
        segment = int(path.stem)
        if segment == self._segments[-1]:
            return self._last
        data = self._disk.read(path)
        with suppress(StorageError):
            following = self._segments[self._segments.index(segment) + 1]
            return self._without_superseded(segment, data, following)
        return data

    def scan(self) -> Scan:
        return Scan(self, self._folder)

    def segments(
        self, after: ChainPosition | None = None, last: ChainPosition | None = None
    ) -> Iterator[Segment]:
        """Yields the stored bytes after line `after`, up to and including line `last`.

        Both must be valid lines. None means that end of the log.
        """
        first = after.line + 1 if after else 1
        for index, segment in enumerate(self._segments, 1):
            if last and segment > last.line:
                return
            following = self._segments[index] if index < len(self._segments) else None
            if following and following <= first:
                continue
            data = self.read(segment_path(self._folder, segment))
            if last and (following is None or following > last.line):
                data = data[: _end_of(data, b',"sum":"%b"' % last.sum.encode())]
            if after and after.line >= segment:
                data = data[_end_of(data, b',"sum":"%b"' % after.sum.encode()) :]
            if data:
                yield max(segment, first), data

    def _without_superseded(self, segment: int, data: bytes, following: int) -> bytes:
        """Drops the end of a segment that the next one replaced after a failed fsync."""
        end = _end_of(data, number_mark(following - 1))
        rest = data[end:]
        if not rest or any(x.n < following for x in map(decode_line, rest.split(b"\n")) if x):
            return data
        self.left_out[segment] = f"{count(len(rest), 'byte')} that the disk failed to save"
        return data[:end]

    def _leave_out_tail(self) -> None:
        """Drops an unfinished write from the end of the last segment."""
        data = self._last
        if not data or (b"\0" not in data and _ends_a_write(data)):
            return
        segment = self._segments[-1]
        scan = Scan(self, self._folder, Position(segment, number=segment - 1))
        for _ in scan:
            pass
        if scan.tail and _is_unfinished(scan.tail, scan.end.number + 1):
            self._last = data[: -len(scan.tail)]
            self.left_out[segment] = f"an unfinished write of {count(len(scan.tail), 'byte')}"


def _end_of(data: bytes, mark: bytes) -> int:
    """Returns where the first line that holds `mark` ends, or the data's length if none does."""
    found = data.find(mark)
    return (found >= 0 and data.find(b"\n", found) + 1) or len(data)


def _ends_a_write(data: bytes) -> bool:
    line = data.endswith(b"\n") and decode_line(data[data.rfind(b"\n", 0, -1) + 1 : -1])
    return bool(line and line.ends_a_write)


def _is_unfinished(tail: bytes, first: int) -> bool:
    """Whether `tail` looks like an interrupted write, whose first line would be number `first`.

    A power cut shortens a write, or zeroes part of it. It does not edit a line.
    """
    lines = map(decode_line, tail.split(b"\n")[:-1])
    return b"\0" in tail or all(line and line.n == n for n, line in enumerate(lines, first))
