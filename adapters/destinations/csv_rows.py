"""Punches as CSV rows that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from punchlog.events.delivery import PublicPunch, StoredPunch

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


def separator_of(header: str) -> str:
    return max(",;\t", key=header.count)


def stored_punches(data: bytes) -> list[StoredPunch]:
    """The rows of our file, which a spreadsheet may have saved again with another separator."""
    header, *lines = data.decode(errors="replace").replace("\r", "\n").split("\n")
    rows = csv.reader(lines, delimiter=separator_of(header))
    return [
        StoredPunch(row[0], _from_text(row[1]), _from_text(row[2]), row[3], row[4])
        for row in rows
        if len(row) >= 5 and row[0]
    ]


def _from_text(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and as_text(cell[1:]) == cell else cell
