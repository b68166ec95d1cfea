"""One log's cache: a snapshot of its state, and its seen keys in a file for each month.

Nothing here is synced, and all of it is checked when it is read. A month's file only grows, and
the snapshot says how much of it counts, so a reader never sees the two disagree.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import msgspec

from punchlog.adapters.store.scan import Position
from punchlog.events import VERSION
from punchlog.events.ports import Disk

# Raise the number when a projector changes between releases.
_EDITION = f"{VERSION}/2"


class CacheDamaged(Exception):
    pass


class _Snapshot(msgspec.Struct):
    edition: str
    position: Position
    # Month -> the size and CRC of its file.
    months: dict[str, tuple[int, int]]
    state: msgspec.Raw


def write_checked(disk: Disk, path: Path, body: bytes) -> None:
    draft = path.with_suffix(".new")
    disk.write(draft, 0, b"%08x\n%b" % (crc32(body), body), sync=False)
    disk.replace(draft, path)


def read_checked(disk: Disk, path: Path) -> bytes | None:
    with suppress(OSError):
        crc, _, body = disk.read(path).partition(b"\n")
        if crc == b"%08x" % crc32(body):
            return body
    return None


class Cache:
    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._folder = folder
        self.months: dict[str, tuple[int, int]] = {}

    def load(self) -> tuple[Position, bytes] | None:
        body = read_checked(self._disk, self._folder / "snapshot")
        with suppress(msgspec.DecodeError):
            snapshot = msgspec.json.decode(body or b"", type=_Snapshot)
            if snapshot.edition == _EDITION:
                self.months = snapshot.months
                return snapshot.position, bytes(snapshot.state)
        return None

    def save(self, position: Position, state: bytes) -> None:
        self._disk.make_folder(self._folder)
        snapshot = _Snapshot(_EDITION, position, self.months, msgspec.Raw(state))
        write_checked(self._disk, self._folder / "snapshot", msgspec.json.encode(snapshot))

    def add(self, days: Mapping[str, bytes]) -> None:
        """Adds all of these, or none."""
        self._disk.make_folder(self._folder)
        additions: dict[str, list[bytes]] = {}
        for day, entries in days.items():
            additions.setdefault(day[:7], []).append(b"%b %b\n" % (day.encode(), entries))
        months = dict(self.months)
        for month, lines in additions.items():
            size, crc = months.get(month, (0, 0))
            stat = self._disk.stat(self._folder / month)
            if (stat.size if stat else 0) < size:
                raise CacheDamaged
            data = b"".join(lines)
            self._disk.write(self._folder / month, size, data, sync=False)
            months[month] = (size + len(data), crc32(data, crc))
        self.months = months

    def read(self, month: str, days: Collection[str] | None = None) -> Iterator[tuple[str, bytes]]:
        if month not in self.months:
            return
        size, crc = self.months[month]
        try:
            data = self._disk.read(self._folder / month, size)
        except OSError as error:
            raise CacheDamaged from error
        if crc32(data) != crc:
            raise CacheDamaged
        for line in data.split(b"\n")[:-1]:
            day = line[: line.index(b" ")].decode()
            if days is None or day in days:
                yield day, line[len(day) + 1 :]
