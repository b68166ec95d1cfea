"""Punches as CSV rows that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from punchlog.events.delivery import PublicPunch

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


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
