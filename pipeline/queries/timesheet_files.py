"""Turns a timesheet into a workbook that is ready to print, or one of its parts into CSV."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

from punchlog.adapters.destinations.csv_layout import csv_text, escape_formula
from punchlog.adapters.spreadsheets.table import Column, Kind, Table, converted
from punchlog.events.failures import UsageError
from punchlog.events.timesheet import Timesheet, hours_text
from punchlog.events.words import spaced
from punchlog.pipeline.queries import timesheet_tables as tables

PARTS: dict[str, Callable[[Timesheet], Table]] = {
    "days": tables.days_table,
    "totals": tables.totals_table,
    "muster": tables.muster_table,
    "exceptions": tables.exceptions_table,
}
INCOMPLETE = "This sheet is incomplete."
MISSING_SHEET = "Missing"
# The notice stays in view while the rows scroll, so it has to be short.
_NOTICE_LINES_MAX = 3
_CSV_TEXT: dict[Kind, Callable[[Any], str]] = {
    "text": escape_formula,
    "duration": hours_text,
    "moment": spaced,
}


def as_workbook(sheet: Timesheet, title: str, missing: list[str]) -> bytes:
    """Returns the timesheet as an .xlsx file. Raises `UsageError` if Excel could not hold it.

    `title` heads each printed page, beside the days. `missing` says what the days lack.
    """
    # This is imported late, as it loads xlsxwriter, which a sheet on the screen does not need.
    from punchlog.adapters.spreadsheets.workbook import ROWS_MAX, workbook

    if len(sheet.days) > ROWS_MAX:
        raise UsageError(
            f"Those days make {len(sheet.days):,} rows, which is more than Excel holds. "
            "Choose fewer days, or a department."
        )
    parts = [
        tables.days_table(sheet),
        tables.totals_table(sheet),
        *tables.printable_musters(sheet),
        tables.exceptions_table(sheet),
        tables.corrections_table(sheet),
    ]
    if len(missing) > _NOTICE_LINES_MAX:
        parts.append(Table(name=MISSING_SHEET, columns=[Column("Reason", "text", missing)]))
    days = map(date.fromisoformat, (sheet.first_day, sheet.last_day))
    period = " to ".join(f"{day.day} {day:%B %Y}" for day in days)
    return workbook(parts, title, period, _notice(missing))


def as_csv(sheet: Timesheet, part: str) -> bytes:
    """Returns one of `PARTS` as a CSV file, with the byte order mark by which Excel knows UTF-8."""
    columns = PARTS[part](sheet).columns
    headings = [each.heading for each in columns]
    rows = zip(*map(_csv_cells, columns), strict=True)
    return (csv_text([headings]) + csv_text(rows)).encode("utf-8-sig")


def _csv_cells(column: Column) -> Sequence[object]:
    convert = _CSV_TEXT.get(column.kind)
    return converted(column.values, convert) if convert else column.values


def _notice(missing: list[str]) -> str:
    first_line = INCOMPLETE
    if more := len(missing[_NOTICE_LINES_MAX:]):
        first_line += f" The sheet “{MISSING_SHEET}” has these reasons and {more:,} more."
    return "\n".join([first_line, *missing[:_NOTICE_LINES_MAX]]) if missing else ""
