"""Reads workbooks: .xlsx and .ods through python-calamine, and .xls through xlrd.

calamine builds the whole rectangle of a sheet in memory, and a file of a few hundred bytes can name
billions of cells. So the size of each sheet is worked out first, from the workbook's XML.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from functools import partial, reduce
from io import StringIO
from itertools import islice
from typing import Any, BinaryIO
from zipfile import ZipFile, ZipInfo

import xlrd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from punchlog.adapters.tables.parsed_dates import order_in_xls, order_in_zipped
from punchlog.adapters.tables.sheet import Familiarity, Row, Sheet, ShownOrder, code_page_of
from punchlog.events.failures import UsageError

UNPACKED_BYTES_MAX = 256 * 2**20
XLS_BYTES_MAX = 64 * 2**20
CELLS_MAX = 3_000_000
# calamine copies a shared text into each cell that shows it.
TEXT_BYTES_MAX = 2**30

_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)""")
_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*(\d{1,18})""")
_ODS_PART = re.compile(rb"<table:(?:covered-)?(table|table-row|table-cell)(\s[^>]*|/)?>")
_ODS_REPEATS = re.compile(rb"""-repeated\s*=\s*["'](\d{1,18})""")
_HALF_SECOND = timedelta(milliseconds=500)
_SAMPLE_ROWS = 2000


def zipped_sheets(file: BinaryIO, name: str) -> Iterator[Sheet]:
    with _as_usage_error(name):
        archive = ZipFile(file)
        _check_size(archive, name)
        order = order_in_zipped(archive)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        for each in book.sheets_metadata:
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet:
                yield _zipped_sheet(
                    book.get_sheet_by_name(each.name, load_merged_cells=False), order
                )


def _zipped_sheet(sheet: CalamineSheet, order: ShownOrder | None) -> Sheet:
    head = islice(sheet.iter_rows(), _SAMPLE_ROWS) if sheet.start else ()
    dated = frozenset(at for row in head for at, cell in enumerate(row) if isinstance(cell, date))
    return Sheet(sheet.name, partial(_zipped_rows, sheet), date_columns=dated, shown_order=order)


def _zipped_rows(sheet: CalamineSheet) -> Iterator[Row]:
    # calamine cannot iterate over a sheet with nothing in it.
    for row in sheet.iter_rows() if sheet.start else ():
        yield [cell if type(cell) is str else _text(cell) for cell in row]
    yield []


def xls_sheets(file: BinaryIO, name: str, familiarity: Familiarity) -> Iterator[Sheet]:
    if len(data := file.read(XLS_BYTES_MAX + 1)) > XLS_BYTES_MAX:
        raise _too_large(name)
    # Machines write containers that are slightly wrong, and xlrd would print remarks about them.
    load = partial(xlrd.open_workbook, file_contents=data, logfile=StringIO(), ragged_rows=True)
    load = partial(load, ignore_workbook_corruption=True, on_demand=True)
    with _as_usage_error(name):
        book = load(encoding_override="latin-1")
        # Before Excel 97, text is in a code page, and programs often name a wrong one or none.
        is_unicode = book.biff_version >= 80
        if not is_unicode:
            rows = islice(_xls_rows(book.sheet_by_index(0), 0), _SAMPLE_ROWS)
            sample = "\n".join(map("\t".join, rows)).encode("latin-1")
            book = load(encoding_override=code_page_of(sample, familiarity))
        order = order_in_xls(book, data)
        for index in range(book.nsheets):
            if not (sheet := book.sheet_by_index(index)).visibility:
                rows_of = partial(_xls_rows, sheet, book.datemode)
                dated = _xls_date_columns(sheet)
                yield Sheet(
                    sheet.name,
                    rows_of,
                    is_unicode=is_unicode,
                    date_columns=dated,
                    shown_order=order,
                )
            book.unload_sheet(index)


def _xls_date_columns(sheet: Any) -> frozenset[int]:
    head = map(sheet.row_types, range(min(sheet.nrows, _SAMPLE_ROWS)))
    return frozenset(at for row in head for at, kind in enumerate(row) if kind == xlrd.XL_CELL_DATE)


def _xls_rows(sheet: Any, date_mode: int) -> Iterator[Row]:
    def text(kind: int, value: Any) -> str:
        if kind == xlrd.XL_CELL_DATE and 0 <= value < 1_000_000:
            stamp = xlrd.xldate_as_datetime(value, date_mode)
            return _text(stamp.time() if value < 1 else stamp)
        return "#ERROR" if kind == xlrd.XL_CELL_ERROR else _text(value)

    for index in range(sheet.nrows):
        yield list(map(text, sheet.row_types(index), sheet.row_values(index)))
    yield []


def _text(cell: object) -> str:
    """Returns a cell as text. A time is a fraction of a day, and so is rounded to the second."""
    match cell:
        case float() if cell.is_integer() and abs(cell) < 1e15:
            return str(int(cell))
        case datetime():
            return (min(cell, datetime(9999, 1, 1)) + _HALF_SECOND).isoformat(" ", "seconds")
        case date():
            return f"{cell} 00:00:00"
        case time():
            return _text(datetime.combine(date.min, cell))[11:]
        case timedelta():
            minutes, seconds = divmod(round(cell.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(cell)


@contextmanager
def _as_usage_error(name: str) -> Iterator[None]:
    try:
        yield
    except (UsageError, GeneratorExit, KeyboardInterrupt):
        raise
    # xlrd fails in many ways on a damaged file, and a panic in calamine is no `Exception`.
    except BaseException as error:
        raise UsageError(
            f"{name} cannot be opened as a workbook. It may be damaged, or have a password. "
            "Open it in Excel, and save it as .xlsx or CSV."
        ) from error


def _too_large(name: str) -> UsageError:
    return UsageError(
        f"{name} is too large a workbook: the limits are {CELLS_MAX:,} cells on a sheet, and "
        f"{UNPACKED_BYTES_MAX >> 20} MiB unpacked. Save the sheet as CSV."
    )


def _check_size(archive: ZipFile, name: str) -> None:
    names = archive.namelist()
    if not {"xl/workbook.xml", "content.xml"} & set(names):
        raise UsageError(f"{name} is an archive, and no .xlsx or .ods workbook. Unpack it first.")
    if sum(each.file_size for each in archive.infolist()) > UNPACKED_BYTES_MAX:
        raise _too_large(name)
    cells = longest = 0
    # Every part is read to its end, as that is how a size that was understated shows.
    for part in archive.infolist():
        chunks = partial(_chunks, archive, part)
        measure = _ods_cells if part.filename == "content.xml" else _xlsx_cells
        cells = max(cells, measure(chunks()))
        if part.filename.lower().endswith(("sharedstrings.xml", "content.xml")):
            longest = max(longest, *(max(map(len, each.split(b"<"))) for each in chunks()), 0)
        if cells > CELLS_MAX or cells * longest > TEXT_BYTES_MAX:
            raise _too_large(name)


def _chunks(archive: ZipFile, part: ZipInfo) -> Iterator[bytes]:
    """Yields a part of the archive about a megabyte at a time, with no tag cut in two."""
    with archive.open(part) as opened:
        rest = b""
        while chunk := opened.read(2**20):
            whole, end, rest = (rest + chunk).rpartition(b">")
            yield whole + end


def _xlsx_cells(chunks: Iterator[bytes]) -> int:
    """Returns the area of the rectangle that holds every cell that a sheet's XML names."""
    rows = columns = 0
    for chunk in chunks:
        rows = max(rows, max(map(int, set(_ROW.findall(chunk))), default=0))
        for letters in set(_COLUMN.findall(chunk)):
            number = reduce(lambda total, letter: total * 26 + letter % 32, letters[:8], 0)
            columns = max(columns, number)
    return rows * columns


def _ods_cells(chunks: Iterator[bytes]) -> int:
    """Returns the area that holds every cell with a value, added up over the sheets."""
    row = column = rows = columns = earlier_sheets = 0
    for chunk in chunks:
        for kind, attributes in _ODS_PART.findall(chunk):
            repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
            if kind == b"table":
                earlier_sheets += rows * columns
                row = rows = columns = 0
            elif kind == b"table-row":
                row, column = row + repeats, 0
            else:
                column += repeats
                if b"value" in attributes:
                    rows, columns = max(rows, row), max(columns, column)
    return earlier_sheets + rows * columns
