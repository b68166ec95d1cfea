"""Lays tables out as an Excel workbook, for the screen and for A4 paper.

xlsxwriter makes all but the tables' rows, which `rows.py` then adds.
"""

from collections.abc import Sequence
from io import BytesIO
from itertools import accumulate
from math import ceil
from textwrap import wrap
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from xlsxwriter import Workbook
from xlsxwriter.utility import quote_sheetname, xl_range

from punchlog.adapters.spreadsheets.rows import with_rows
from punchlog.adapters.spreadsheets.table import Column, Kind, Table, converted

# Excel's limit, less the rows above a table.
ROWS_MAX = 1_048_576 - 3
_A4 = 9
_LINE_POINTS = 15
_ROW_POINTS_MAX = 409
# Widths are in characters. Longer text wraps, and a wider table is printed across the paper.
_TEXT_WIDTH_MAX = 30
_UPRIGHT_WIDTH_MAX = 100
_TEXT_MARGIN = 3
# Capitals are wider than the digits in which widths are measured.
_LETTER_WIDTH = 1.1
_WIDTHS = {"code": 4.6, "count": 6, "duration": 8.5, "day": 16, "time": 11, "moment": 17}
# Excel allows 255 characters in a page's header, with its codes.
_HEADER_TITLE_MAX = 180
# In a number's format, _) leaves a space, and the empty third part hides zeros.
_STYLES: dict[Kind, dict[str, Any]] = {
    "text": {"num_format": "@", "align": "left", "indent": 1},
    "code": {"num_format": "@", "align": "center", "font_size": 10},
    "count": {"num_format": "0_);;", "align": "right"},
    "duration": {"num_format": "[h]:mm_);;", "align": "right"},
    "day": {"num_format": "ddd yyyy-mm-dd_)", "align": "right"},
    "time": {"num_format": "hh:mm:ss", "align": "center"},
    "moment": {"num_format": "yyyy-mm-dd hh:mm", "align": "center"},
}
_HEADING = {"bold": True, "bg_color": "#E7E6E6", "bottom": 1, "text_wrap": True, "num_format": "@"}
_NOTICE = {"bg_color": "#FFC7CE", "font_color": "#9C0006"}
_LINK = {"font_color": "#0B4F9E", "underline": 1}


def workbook(tables: Sequence[Table], title: str, period: str, notice: str = "") -> bytes:
    """Returns an .xlsx file with a sheet for each table, which may have up to `ROWS_MAX` rows.

    Text is written as text, so leading zeros stay and nothing becomes a formula. `title` and
    `period` head each printed page, and a `notice` is the first row of each sheet.
    """
    empty, whole = BytesIO(), BytesIO()
    with Workbook(empty, {"in_memory": True}) as book:
        header = f"&L&B{_header_text(title)}&R{_header_text(period)}"
        sheets = [_Sheet(book, table, header, notice) for table in tables]
    filled = {
        f"xl/worksheets/sheet{number}.xml": sheet
        for number, sheet in enumerate(sheets, 1)
        if sheet.table.row_count
    }
    with ZipFile(empty) as source, ZipFile(whole, "w", ZIP_DEFLATED, compresslevel=1) as target:
        for name in source.namelist():
            with target.open(name, "w") as file:
                if sheet := filled.get(name):
                    links = [sheets[0].address_of(row) for row in sheet.table.links]
                    xml, table = source.read(name).decode(), sheet.table
                    for piece in with_rows(xml, table, sheet.first_row, links, sheet.heights):
                        file.write(piece.encode())
                else:
                    file.write(source.read(name))
    return whole.getvalue()


class _Sheet:
    """Adds a table's worksheet to a book, with everything but its rows."""

    def __init__(self, book: Workbook, table: Table, header: str, notice: str) -> None:
        self._book, self._sheet, self.table = book, book.add_worksheet(table.name), table
        self._last_column = len(table.columns) - 1
        # The number of the next row to be written, where 1 is the top.
        self.first_row = 1
        # The index of each row whose text wraps -> its height.
        self.heights: dict[int, int] = {}
        self._widths: list[float] = []
        for column in table.columns:
            self._add_column(column)
        if notice:
            self._add_line(notice, _NOTICE)
        if table.legend:
            self._add_line(table.legend, {})
        self._add_headings()
        self._set_up_printing(header)
        if table.row_count:
            self._set_up_rows()
        elif table.if_empty:
            self._add_line(table.if_empty, {"italic": True})

    def address_of(self, row: int) -> str:
        """Returns the address of the first cell of one of the table's rows."""
        return f"{quote_sheetname(self.table.name)}!A{self.first_row + row}"

    def _add_column(self, column: Column) -> None:
        index, style = len(self._widths), _STYLES[column.kind] | {"valign": "vcenter"}
        if column.kind == "text":
            needed = _LETTER_WIDTH * max(map(len, set(column.values)), default=0) + _TEXT_MARGIN
            width = min(needed, _TEXT_WIDTH_MAX if self._last_column else _UPRIGHT_WIDTH_MAX)
            if needed > width:
                style["text_wrap"] = True
                self._heighten_rows(column, width)
        else:
            width = _WIDTHS[column.kind]
        if column.kind != "code":
            # The indent of a text column's heading takes about as much room as a filter's button.
            is_crowded = self.table.has_filter or column.kind == "text"
            word = max(map(len, column.heading.split()))
            width = max(width, word + (_TEXT_MARGIN if is_crowded else 1))
        if index == 0 and self.table.links:
            style |= _LINK
        self._widths.append(width)
        self._sheet.set_column(index, index, width, self._book.add_format(style))

    def _heighten_rows(self, column: Column, width: float) -> None:
        """Makes room for a column's wrapped text, as LibreOffice would print it over other rows."""
        letters = int((width - _TEXT_MARGIN) / _LETTER_WIDTH)
        for row, lines in enumerate(converted(column.values, lambda t: len(wrap(t, letters)))):
            if lines > 1:
                self.heights[row] = max(self.heights.get(row, 0), _height(lines))

    def _add_line(self, text: str, style: dict[str, Any]) -> None:
        """Adds a row with one cell that is as wide as the table."""
        row = self.first_row - 1
        look = self._book.add_format(_STYLES["text"] | style | {"text_wrap": True, "valign": "top"})
        if self._last_column:
            self._sheet.merge_range(row, 0, row, self._last_column, "", look)
        self._sheet.write_string(row, 0, text, look)
        # A spreadsheet does not fit a row's height to merged cells.
        lines = sum(ceil(len(line) / sum(self._widths)) for line in text.splitlines())
        self._sheet.set_row(row, _height(lines))
        self.first_row += 1

    def _add_headings(self) -> None:
        row = self.first_row - 1
        for index, column in enumerate(self.table.columns):
            style = _STYLES["text"] if column.kind == "text" else {"align": "center"}
            size = {"font_size": 9} if column.kind == "code" else {}
            look = self._book.add_format(style | size | _HEADING | {"valign": "vcenter"})
            self._sheet.write_string(row, index, column.short_heading or column.heading, look)
        self._sheet.set_row(row, _height(2))
        self._sheet.freeze_panes(self.first_row, min(2, self._last_column))
        self.first_row += 1

    def _set_up_printing(self, header: str) -> None:
        sheet = self._sheet
        sheet.set_paper(_A4)
        if sum(self._widths) > _UPRIGHT_WIDTH_MAX:
            sheet.set_landscape()
        sheet.set_margins(left=0.4, right=0.4, top=0.7, bottom=0.65)
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(0, self.first_row - 2)
        # In xlsxwriter, 0 shows the lines both on the screen and on paper.
        sheet.hide_gridlines(0)
        sheet.set_header(header)
        sheet.set_footer("&L&A&RPage &P of &N")

    def _set_up_rows(self) -> None:
        first = self.first_row - 1
        last = first + self.table.row_count - 1
        if self.table.has_filter:
            self._sheet.autofilter(first - 1, 0, last, self._last_column)
        cells = xl_range(first, 0, last, self._last_column)
        self._sheet.ignore_errors({"number_stored_as_text": cells})
        codes = [index for index, each in enumerate(self.table.columns) if each.kind == "code"]
        for code, colour in self.table.colours.items():
            look = self._book.add_format({"bg_color": colour})
            rule = {"type": "cell", "criteria": "==", "value": f'"{code}"', "format": look}
            self._sheet.conditional_format(first, codes[0], last, codes[-1], rule)


def _height(lines: int) -> int:
    return min(_LINE_POINTS * lines + 2, _ROW_POINTS_MAX)


def _header_text(text: str) -> str:
    """Returns text for a page's header, in which & begins a code."""
    # xlsxwriter takes even &&G for a picture, so two codes that cancel out follow each &&.
    pieces = ["&&&B&B" if each == "&" else each for each in text if each.isprintable()]
    fitting = sum(length <= _HEADER_TITLE_MAX for length in accumulate(map(len, pieces)))
    return "".join(pieces[:fitting])
