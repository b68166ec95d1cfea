"""Delivers to a CSV file that holds each punch exactly once.

Appending is safe while the file and the logs are as we last left them, which a seal in the cache
records. After anything else (a crash, a restored backup, a deleted or edited file) the file is
read, and compared with what the logs say was delivered to it.
"""

import errno
import re
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from contextlib import suppress
from os.path import expanduser
from typing import Any, TypeVar

import msgspec

from punchlog.adapters.destinations.csv_rows import (
    COLUMNS,
    cells,
    csv_text,
    separator_of,
    stored_punches,
)
from punchlog.adapters.destinations.kind import WHERE, Ask, DestinationKind, Surroundings
from punchlog.adapters.host.outside import disk_for
from punchlog.adapters.host.settings_values import mistake, read_section
from punchlog.adapters.store.cache import read_checked, write_checked
from punchlog.events.delivery import Batch, StoredPunch
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import FileStat
from punchlog.events.settings import CsvFile, Machine

T = TypeVar("T")

_HEADER = csv_text([COLUMNS]).encode()
# A spreadsheet that saves the file again may add a BOM and quotes, and change the separator.
_OUR_HEADER = re.compile(rb'(?:\xef\xbb\xbf)?"?id"?[,;\t]"?machine')
_ROW_ID = re.compile(rb'"?(p[0-9a-f]{32})"?[,;\t]')
_LINE_END = re.compile(rb"\r\n?|\n")
_WRECKAGE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class _Seal(msgspec.Struct):
    path: str
    stat: FileStat | None
    totals: dict[str, int]
    # Ids that are in the file although the logs do not yet say so.
    surplus: set[str]
    separator: str


class CsvDestination:
    def __init__(self, settings: CsvFile, around: Surroundings) -> None:
        folder, disk = around.folder, around.disk
        self._disk = disk
        self._path = folder.root / expanduser(settings.path)  # noqa: PTH111
        self._files = disk_for(self._path, folder, disk)
        self._seal_path = folder.cache / "csv.seal"
        self._seal: _Seal | None = None
        self._is_seal_saved = True
        self._has_just_appended = False

    async def send(self, batch: Batch) -> None:
        await self._on_disk(lambda: self._append(batch))

    async def is_whole(self, totals: Mapping[str, int]) -> bool:
        return await self._on_disk(lambda: self._is_whole(totals))

    async def mend(
        self, totals: Mapping[str, int], delivered: AsyncIterable[Batch], unsettled: list[Batch]
    ) -> int:
        self._seal = None
        found, rows, surplus = await self._on_disk(lambda: self._sound_rows(unsettled))
        restored, separator = 0, separator_of(rows[0].decode(errors="replace"))
        async for batch in delivered:
            missing, added = _rows_not_in(surplus, batch, separator)
            rows.append(missing)
            restored += added
        stat = await self._on_disk(
            lambda: self._rewrite(b"".join(rows), None if unsettled else found)
        )
        self._seal = _Seal(str(self._path), stat, dict(totals), surplus, separator)
        self._is_seal_saved = False
        return restored

    async def read_back(self) -> list[StoredPunch]:
        return await self._on_disk(
            lambda: stored_punches(
                self._files.read(self._path) if self._files.stat(self._path) else b""
            )
        )

    async def check_access(self, serial: str = "", name: str = "") -> None:
        """Raises `Failure` for a missing folder, a link or someone else's file. Writes nothing."""

        def check() -> None:
            if self._files.stat(self._path):
                self._check_is_ours(self._files.read(self._path, 1024))
            else:
                self._path.parent.stat()

        await self._on_disk(check)

    async def close(self) -> None:
        await self._disk.offload(self._save_seal)

    def _is_whole(self, totals: Mapping[str, int]) -> bool:
        if self._seal is None:
            with suppress(msgspec.DecodeError):
                stored = read_checked(self._disk, self._seal_path) or b""
                self._seal = msgspec.json.decode(stored, type=_Seal)
        # A seal may hold many ids, so it is not saved again and again in the middle of a backlog.
        if not self._has_just_appended:
            self._save_seal()
        self._has_just_appended, seal = False, self._seal
        found = (str(self._path), self._files.stat(self._path), totals)
        return seal is not None and (seal.path, seal.stat, seal.totals) == found

    def _save_seal(self) -> None:
        # Without it, the next start only takes longer.
        if self._seal and not self._is_seal_saved:
            with suppress(OSError):
                self._disk.make_folder(self._seal_path.parent)
                write_checked(self._disk, self._seal_path, msgspec.json.encode(self._seal))
                self._is_seal_saved = True

    def _append(self, batch: Batch) -> None:
        seal, self._seal = self._seal, None
        if seal is None or seal.stat is None or self._files.stat(self._path) != seal.stat:
            raise OSError(errno.EBUSY, "another program has just changed it")
        data, _ = _rows_not_in(seal.surplus, batch, seal.separator)
        try:
            self._files.write(self._path, seal.stat.size, data, sync=True)
        except OSError:
            # Rows whose fsync failed can still be read, and would be taken for saved.
            with suppress(OSError):
                self._files.write(self._path, seal.stat.size, b"", sync=True)
            raise
        seal.stat = self._files.stat(self._path)
        if batch.punches:
            seal.totals[batch.serial] = seal.totals.get(batch.serial, 0) + len(batch.punches)
        self._seal, self._is_seal_saved, self._has_just_appended = seal, False, True

    def _sound_rows(self, unsettled: list[Batch]) -> tuple[bytes, list[bytes], set[str]]:
        """The file as it is; its rows, less what a crash left half written; and their ids."""
        data = self._files.read(self._path) if self._files.stat(self._path) else b""
        self._check_is_ours(data)
        # Finding out now that it cannot be written spares a walk through all history.
        self._files.write(self._path, len(data), b"", sync=False)
        header, *lines = _LINE_END.split(data if data.strip() else _HEADER)
        separator = separator_of(header.decode(errors="replace"))
        in_doubt = {
            punch.id: csv_text([cells(batch.serial, punch)], separator).encode()
            for batch in unsettled
            for punch in batch.punches
        }
        ids: set[str] = set()
        kept = [header + b"\r\n"]
        for line in lines:
            if found := _ROW_ID.match(line):
                row_id, row = found[1].decode(), line + b"\r\n"
                is_sound = in_doubt.get(row_id, row) == row and not _WRECKAGE.search(line)
                # A last row with no line end may have been cut short, and is written again.
                if is_sound and row_id not in ids and line is not lines[-1]:
                    ids.add(row_id)
                    kept.append(row)
            elif line and not in_doubt and not _WRECKAGE.search(line):
                kept.append(line + b"\r\n")
        return data, kept, ids

    def _check_is_ours(self, data: bytes) -> None:
        if data.strip() and not _OUR_HEADER.match(data):
            raise Failure(
                Kind.FILE_BUSY,
                f"{self._path} is not punchlog's file: its first row is not {','.join(COLUMNS)}. "
                "Move it away, and punchlog writes a new one with every punch.",
            )

    def _rewrite(self, wanted: bytes, saved: bytes | None) -> FileStat | None:
        """`saved` is None after an unfinished batch, whose rows may be readable and not saved."""
        if saved == wanted:
            self._files.write(self._path, len(wanted), b"", sync=True)
        else:
            draft = self._path.with_name(self._path.name + ".new")
            self._files.write(draft, 0, wanted, sync=True)
            self._files.replace(draft, self._path)
        self._files.sync_folder(self._path.parent)
        return self._files.stat(self._path)

    async def _on_disk(self, work: Callable[[], T]) -> T:
        try:
            return await self._disk.offload(work)
        except OSError as error:
            kind = Kind.DISK_FULL if error.errno == errno.ENOSPC else Kind.FILE_BUSY
            fix = {
                errno.ENOSPC: "Free some space",
                errno.ELOOP: "Remove the link, or choose a folder by its real path",
                errno.ENOENT: "Create its folder, or change the path in punchlog.toml",
            }.get(error.errno or 0, "If it is open in Excel, close it")
            message = f"Cannot write {self._path}: {error.strerror}. {fix}; punches wait till then."
            raise Failure(kind, message) from error


def _rows_not_in(present: set[str], batch: Batch, separator: str) -> tuple[bytes, int]:
    """The batch's rows that the file lacks. Those that it has are now accounted for."""
    rows = [cells(batch.serial, punch) for punch in batch.punches if punch.id not in present]
    if present:
        present.difference_update(punch.id for punch in batch.punches)
    return csv_text(rows, separator).encode(), len(rows)


def _parse(table: dict[str, Any], machines: Sequence[Machine]) -> CsvFile:
    settings = read_section(CsvFile, table, WHERE)
    if not settings.path:
        raise mistake(f"path in {WHERE}", 'must name a file, such as "punches.csv"')
    return settings


KIND = DestinationKind(
    title="A CSV file",
    hint="Opens in Excel. Choose this if you are not sure.",
    asks=(Ask("path", "Save punches in", default=CsvFile().path, is_shown_again=True),),
    settings=CsvFile,
    parse=_parse,
    open=CsvDestination,
)
