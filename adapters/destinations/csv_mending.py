"""Makes the CSV file hold each delivered punch once, after a crash or an edit.

The file is read in parts, and only its ids are kept. It is replaced only if it turns out wrong.
"""

import errno
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import msgspec

from punchlog.adapters.destinations.csv_rows import (
    COLUMNS,
    cells,
    csv_text,
    rows_not_in,
    separator_of,
)
from punchlog.events.delivery import Batch, Numbers
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Disk, FileStat
from punchlog.events.spans import without

PART_BYTES = 256 * 1024
# A spreadsheet that saves the file again may add a BOM and quotes, and change the separator.
_OUR_HEADER = re.compile(rb'(?:\xef\xbb\xbf)?"?id"?[,;\t]"?machine[^\r\n]*')
_ROW_ID = re.compile(rb'"?(p[0-9a-f]{32})"?[,;\t]')
_WRECKAGE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class Seal(msgspec.Struct):
    """The file's first `size` bytes hold `delivered` and `surplus`, each once, and are saved."""

    path: str
    stat: FileStat | None
    size: int
    crc: int
    separator: str
    delivered: Numbers
    # Ids that are in the file although the logs do not yet say so.
    surplus: set[str]


def changed_meanwhile() -> OSError:
    return OSError(errno.EBUSY, "another program has just changed it")


def header_of(files: Disk, path: Path) -> bytes:
    """Empty for a blank file. Raises `Failure` for someone else's."""
    start = files.read(path, PART_BYTES)
    if found := _OUR_HEADER.match(start):
        return found[0]
    if start.strip():
        raise Failure(
            Kind.FILE_BUSY,
            f"{path} is not punchlog's file: its first row is not {','.join(COLUMNS)}. "
            "Move it away, and punchlog writes a new one with every punch.",
        )
    return b""


def lines_of(files: Disk, path: Path, offset: int) -> Iterator[tuple[list[bytes], bool]]:
    """Some lines at a time, and whether they have line ends: only the file's last may not."""
    rest = b""
    while part := files.read_at(path, offset, PART_BYTES):
        offset += len(part)
        lines = (rest + part).splitlines()
        rest = b"" if part.endswith((b"\r", b"\n")) else lines.pop()
        yield lines, True
    yield [rest], False


class Mending:
    """Call `read_from`, `put_back` with the punches that it names, and `finish`. Each blocks.

    `unsettled` are the batches of which a crash may have left some rows, whole or not.
    """

    def __init__(self, files: Disk, path: Path, delivered: Numbers, unsettled: list[Batch]) -> None:
        self._files, self._path = files, path
        self._delivered, self._unsettled = delivered, unsettled
        self._draft = path.with_name(path.name + ".new")
        self._has_draft = False
        # Of the file as it should be, so far.
        self._size = self._crc = 0
        self._is_from_a_seal = False
        self._sealed_surplus = set[str]()
        # The ids in the file that no delivered punch has accounted for yet.
        self._surplus = set[str]()
        # Rows with no id. Those that no settled row follows may be an unsettled batch's wreckage.
        self.unexplained: list[bytes] = []
        self.restored = 0

    def read_from(self, seal: Seal | None) -> Numbers:
        """Returns the delivered punches for which the seal, if it still holds, does not vouch."""
        files, path = self._files, self._path
        self._stat = found = files.stat(path)
        header = header_of(files, path) if found else b""
        self._check_unchanged()
        # Finding out now that it cannot be written spares a walk through all history.
        files.write(path, found.size if found else 0, b"", sync=False)
        self._stat, self._separator = found or files.stat(path), separator_of(header)
        self._in_doubt = {
            punch.id: csv_text([cells(batch.serial, punch)], self._separator).encode()
            for batch in self._unsettled
            for punch in batch.punches
        }
        if seal and self._holds(seal):
            self._size, self._crc, self._is_from_a_seal = seal.size, seal.crc, True
            self._sealed_surplus, self._surplus = seal.surplus, set(seal.surplus)
            offset, sealed = seal.size, seal.delivered
        else:
            self._add(header + b"\r\n" if header else csv_text([COLUMNS]).encode())
            offset, sealed = len(header), {}
        for lines, have_ends in lines_of(files, path, offset):
            self._add(b"".join(self._sound(lines, have_ends)))
        return {key: without(spans, sealed.get(key, [])) for key, spans in self._delivered.items()}

    def put_back(self, batch: Batch) -> None:
        missing, count = rows_not_in(self._surplus, batch, self._separator)
        self._add(missing)
        self.restored += count

    def may_repeat_sealed_rows(self) -> bool:
        """Whether a row after the seal is one that neither a delivery nor a crash explains."""
        strangers = self._surplus - self._sealed_surplus if self._is_from_a_seal else set()
        return not strangers <= self._in_doubt.keys()

    def finish(self) -> Seal:
        files, path = self._files, self._path
        # An unfinished batch's rows may be readable and not saved, so they are written anew.
        if self._in_doubt or not self._stat or self._stat.size != self._size:
            self._begin_draft()
        self._check_unchanged()
        files.write(self._draft if self._has_draft else path, self._size, b"", sync=True)
        self._check_unchanged()
        if self._has_draft:
            files.replace(self._draft, path)
            self._has_draft = False
        files.sync_folder(path.parent)
        known = self._separator, self._delivered, self._surplus
        return Seal(str(path), files.stat(path), self._size, self._crc, *known)

    def empty_draft(self) -> None:
        """One that was given up may have filled the disk, on which the logs need room."""
        if self._has_draft:
            with suppress(OSError):
                self._files.write(self._draft, 0, b"", sync=False)

    def _check_unchanged(self) -> None:
        """Even a write of nothing ends the file there, and would cut what was saved since."""
        if self._files.stat(self._path) != self._stat:
            raise changed_meanwhile()

    def _holds(self, seal: Seal) -> bool:
        now = self._delivered
        if seal.path != str(self._path) or any(
            without(spans, now.get(serial, [])) for serial, spans in seal.delivered.items()
        ):
            return False
        crc = 0
        for _, part in self._parts(seal.size):
            crc = crc32(part, crc)
        return crc == seal.crc

    def _sound(self, lines: list[bytes], have_ends: bool) -> Iterator[bytes]:
        """Leaves out repeats, and what a crash left half written."""
        ids, in_doubt, unexplained = self._surplus, self._in_doubt, self.unexplained
        for line in lines:
            row = line + b"\r\n"
            if _WRECKAGE.search(line):
                continue
            if found := _ROW_ID.match(line):
                row_id = found[1].decode()
                # A last row with no line end may have been cut short, and is written again.
                if have_ends and in_doubt.get(row_id, row) == row and row_id not in ids:
                    if unexplained and row_id not in in_doubt:
                        yield from unexplained
                        unexplained.clear()
                    ids.add(row_id)
                    yield row
            elif line.strip() and in_doubt:
                unexplained.append(row)
            elif line.strip():
                yield row

    def _add(self, data: bytes) -> None:
        if not data:
            return
        if self._has_draft or self._files.read_at(self._path, self._size, len(data)) != data:
            self._begin_draft()
            self._files.write(self._draft, self._size, data, sync=False)
        self._size, self._crc = self._size + len(data), crc32(data, self._crc)

    def _begin_draft(self) -> None:
        """Up to here the file was as it should be."""
        if not self._has_draft:
            self._has_draft = True
            for offset, part in self._parts(self._size):
                self._files.write(self._draft, offset, part, sync=False)

    def _parts(self, size: int) -> Iterator[tuple[int, bytes]]:
        for offset in range(0, size, PART_BYTES):
            yield offset, self._files.read_at(self._path, offset, min(PART_BYTES, size - offset))
