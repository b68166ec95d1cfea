"""Punches as CSV rows that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from punchlog.events.delivery import Batch, PublicPunch, StoredPunch

COLUMNS = ("id", "machine", "staff", "time", "status", "verify", "original_time")
_FORMULA_STARTS = frozenset("=+-@")


def as_text(cell: str) -> str:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    return "'" + cell if cell.lstrip()[:1] in _FORMULA_STARTS else cell


def cells(serial: str, punch: PublicPunch) -> tuple[object, ...]:
    return (
        punch.id,
        as_text(serial),
        as_text(punch.staff),
        punch.time,
        punch.status,
        punch.verify,
        punch.original_time,
    )


def csv_text(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def separator_of(header: bytes) -> str:
    """A spreadsheet may have saved our file again with another one."""
    return chr(max(b",;\t", key=header.count))


def rows_not_in(present: set[str], batch: Batch, separator: str) -> tuple[bytes, int]:
    """The batch's rows that the file lacks, and their count. The rest leave `present`."""
    rows = [cells(batch.serial, punch) for punch in batch.punches if punch.id not in present]
    if present:
        present.difference_update(punch.id for punch in batch.punches)
    return csv_text(rows, separator).encode(), len(rows)


def stored_punches(lines: list[bytes], separator: str) -> list[StoredPunch]:
    rows = csv.reader((line.decode(errors="replace") for line in lines), delimiter=separator)
    return [
        StoredPunch(row[0], _from_text(row[1]), _from_text(row[2]), row[3], row[4])
        for row in rows
        if len(row) >= 5 and row[0]
    ]


def _from_text(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and as_text(cell[1:]) == cell else cell
