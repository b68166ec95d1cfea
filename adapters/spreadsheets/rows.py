"""Writes a table's rows into the XML of a worksheet that has only its headings.

xlsxwriter takes several microseconds for a cell, and a large company's month has three million.
Here a cell has no address, which the format allows, so equal values share one piece of XML.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from html import escape
from itertools import islice
from typing import Any

from xlsxwriter.utility import xl_rowcol_to_cell

from punchlog.adapters.spreadsheets.table import Kind, Table, converted

# These are Excel's limits.
_CELL_CHARACTERS_MAX = 32_767
_LINKS_MAX = 65_530
_DAY_ZERO = datetime(1899, 12, 30)
_ROWS_AT_ONCE = 2000
# What XML cannot hold is written like _x001B_, and so is an underscore that would be read so.
_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_COLUMNS = re.compile(r'<col min="(\d+)" max="(\d+)"[^>]* style="(\d+)"')
_NUMBERS: dict[Kind, Callable[[Any], float]] = {
    "count": int,
    "duration": lambda minutes: minutes / 1440,
    "day": lambda day: date.fromisoformat(day).toordinal() - _DAY_ZERO.toordinal(),
    "time": lambda time: (int(time[:2]) * 3600 + int(time[3:5]) * 60 + int(time[6:])) / 86400,
    "moment": lambda moment: (datetime.fromisoformat(moment) - _DAY_ZERO) / timedelta(days=1),
}


def with_rows(
    worksheet: str,
    table: Table,
    first_row: int,
    link_targets: Sequence[str],
    heights: dict[int, int],
) -> Iterator[str]:
    """Yields the worksheet's XML in pieces, with the table's rows from `first_row` (1 is the top).

    Each cell takes its column's format. `link_targets` has a cell's address for each row.
    `heights` has the points of each row that is taller than usual, by its index.
    """
    before, end_tag, after = worksheet.partition("</sheetData>")
    last_cell = xl_rowcol_to_cell(first_row + table.row_count - 2, len(table.columns) - 1)
    yield re.sub('<dimension ref="[^"]*"', f'<dimension ref="A1:{last_cell}"', before, count=1)
    starts = [f'<row r="{number}">' for number in range(first_row, first_row + table.row_count)]
    for row, points in heights.items():
        starts[row] = f'<row r="{first_row + row}" ht="{points}" customHeight="1">'
    cells = [
        converted(column.values, partial(_cell, column.kind, style))
        for column, style in zip(table.columns, _column_styles(before), strict=True)
    ]
    rows = map("".join, zip(starts, *cells, strict=True))
    while some := "</row>".join(islice(rows, _ROWS_AT_ONCE)):
        yield some + "</row>"
    # The format fixes the order of a worksheet's parts, and the links come just before this one.
    yield end_tag + after.replace(
        "<printOptions", _links(first_row, link_targets) + "<printOptions"
    )


def _column_styles(worksheet: str) -> Iterator[str]:
    """Yields the number of each column's format."""
    for first, last, style in _COLUMNS.findall(worksheet):
        yield from [style] * (int(last) - int(first) + 1)


def _cell(kind: Kind, style: str, value: Any) -> str:
    if value == "":
        return f'<c s="{style}"/>'
    if kind in _NUMBERS:
        return f'<c s="{style}"><v>{_NUMBERS[kind](value)}</v></c>'
    text = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value[:_CELL_CHARACTERS_MAX])
    spaces = "" if text == text.strip() else ' xml:space="preserve"'
    return f'<c s="{style}" t="inlineStr"><is><t{spaces}>{escape(text, quote=False)}</t></is></c>'


def _links(first_row: int, targets: Sequence[str]) -> str:
    links = "".join(
        f'<hyperlink ref="A{number}" location="{escape(target)}"/>'
        for number, target in enumerate(targets[:_LINKS_MAX], first_row)
    )
    return links and f"<hyperlinks>{links}</hyperlinks>"
