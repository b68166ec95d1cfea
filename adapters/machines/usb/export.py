"""Reads a file of punches: chooses its sheets, parses them, and settles the order of its dates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from io import SEEK_END, BytesIO
from itertools import islice
from typing import BinaryIO

from punchlog.adapters.machines.usb import swapped_dates
from punchlog.adapters.machines.usb.collecting import USE_ORIGINAL, Collector
from punchlog.adapters.machines.usb.columns import HEAD_ROWS, find_layout
from punchlog.adapters.machines.usb.layout import ROLES, Choices, Layout
from punchlog.adapters.machines.usb.reports import REPORT, Report
from punchlog.adapters.machines.usb.rows import RowParser
from punchlog.adapters.tables import read_sheets, times
from punchlog.adapters.tables.questions import UnclearColumns
from punchlog.adapters.tables.sheet import Row, Sheet, ShownOrder
from punchlog.adapters.tables.vocabulary import count_headings, plain
from punchlog.events.failures import UsageError
from punchlog.events.punch import without_zeros
from punchlog.events.settings import IMPORT_BYTES_MAX

LINES_MAX = 6_000_000
# Fingerspot's machines hide their log by flipping the same bits of every byte.
_UNSCRAMBLED = bytes(byte ^ 0xD7 for byte in range(256))
_UDISKLOG = "UDISKLOG"
# A file with that title fills each staff number with zeros to one of these widths.
_PADDED_WIDTHS = (8, 9)


@dataclass
class ImportOptions:
    """What is known about a file besides its bytes."""

    name: str
    # An ISO date, after which no punch is likely.
    today: str
    # None leaves the order of day and month to the file.
    day_first: bool | None = None
    columns: Choices = field(default_factory=dict)
    # The columns that were chosen for this machine's earlier files, by their shape.
    remembered: Mapping[str, Choices] = field(default_factory=dict)
    # The machine's time zone, which any UTC offset in the file must agree with.
    zone: str = "UTC"
    # `read_export` sets this. Rows are searched for runs of NUL bytes only if the file has any.
    has_nul_bytes: bool = True


@dataclass
class Export:
    """The parsed contents of a file of punches."""

    contents: Collector
    # None for a monthly report, which is no table of punches.
    layout: Layout | None = None
    # The sheets that were read, and those left out though they seem to have punches too.
    sheets: list[str] = field(default_factory=list)
    other_sheets: list[str] = field(default_factory=list)
    has_only_cards: bool = False
    # The columns that a person named, and the shape of the files that they are remembered for.
    choices: Choices = field(default_factory=dict)
    shape: str = ""
    # The order in which the table shows its dates, if a spreadsheet may have made them out of text.
    shown_order: ShownOrder | None = None
    # What the order that a person gave has made of such dates, if nothing else settled them.
    date_warning: str = ""
    is_udisklog: bool = False
    # The width that the staff numbers had, if their zeros were dropped as the format's padding.
    padded_width: int = 0

    @property
    def layout_name(self) -> str:
        return self.layout.name if self.layout else REPORT


def read_export(file: BinaryIO, options: ImportOptions) -> Export:
    """Parses a file. Raises `UsageError` if it has no punches, or could be read in two ways."""
    name = options.name
    if unknown := sorted(options.columns.keys() - ROLES):
        raise UsageError(f"No column can be the {unknown[0]!r}. Name one of: {', '.join(ROLES)}.")
    options = replace(options, has_nul_bytes=_check_size(file, name))
    if file.read(8).translate(_UNSCRAMBLED) == _UDISKLOG.encode():
        file.seek(0)
        file = BytesIO(file.read().translate(_UNSCRAMBLED))
    export = _read(file, options, None)
    dates = export.contents.by_date.keys()
    if not (dates or export.contents.bad_rows):
        raise UsageError(_why_no_punches(file, name))
    order = times.choose_order(dates, options.day_first, name, options.today)
    if export.layout:
        swapped_dates.check_not_swapped(dates, order, name, is_workbook=bool(export.sheets[0]))
    if not all(getattr(times.date_readings(text), order) for text in dates):
        # Only now is it known which rows have impossible dates, and their lines must be named.
        export = _read(file, options, order)
    if export.shown_order:
        answered = swapped_dates.doubted_dates(
            export.contents.by_date, export.shown_order, options.day_first, name, options.today
        )
        if answered:
            export.contents.redate(answered)
            export.date_warning = swapped_dates.answer_warning(answered)
    export.contents.check_offsets(order, options.zone)
    export.contents.check_not_12_hour(order)
    export.contents.settle_dates(order)
    if export.is_udisklog and (width := export.contents.staff_width()) in _PADDED_WIDTHS:
        export.padded_width = width
        export.contents.respell(without_zeros)
    return export


def _read(file: BinaryIO, options: ImportOptions, order: times.Order | None) -> Export:
    """Reads the sheets that have the fullest record of the punches.

    A machine's workbook shows the same punches in several ways. Its grid has them all, and so wins
    over a table, which wins over time cards.
    """
    grids, tables, cards = (Export(Collector(options.name, order)) for _ in range(3))
    cards.has_only_cards = True
    question: UsageError | None = None
    last_grid: Report | None = None
    chosen_staff = options.columns.get("staff", "")
    # The sheets that seem to have punches and, naming no span of days, are no part of a report.
    separate: list[str] = []
    for sheet, head in _sheets(file, options):
        report = Report(sheet, head, options.name, options.day_first)
        if report.has_span:
            if report.read_grid(grids.contents, last_grid, chosen_staff, options.remembered):
                last_grid = report
                if report.choices:
                    grids.choices, grids.shape = report.choices, report.shape
                grids.sheets.append(sheet.name)
                continue
            if grids.sheets:
                continue
            if not chosen_staff and report.read_cards(cards.contents):
                cards.sheets.append(sheet.name)
                continue
        try:
            has_punches = _read_table(sheet, head, options, tables)
        except UnclearColumns as error:
            # A question about a summary sheet does not stop the import of another's punches.
            question, has_punches = question or error, True
        if has_punches and not report.has_span:
            separate.append(sheet.name)
    found = next((each for each in (grids, tables, cards) if each.sheets), tables)
    if question and not found.sheets:
        raise question
    left_out = dict.fromkeys(found.other_sheets + separate)
    found.other_sheets = [name for name in left_out if name not in found.sheets]
    return found


def _sheets(file: BinaryIO, options: ImportOptions) -> Iterator[tuple[Sheet, list[Row]]]:
    """Yields each sheet, or only the one that a person named, with its first rows."""
    wanted, names = options.columns.get("sheet"), []
    for sheet in read_sheets(file, options.name, count_headings):
        names.append(sheet.name)
        if wanted is None or plain(wanted) == plain(sheet.name):
            yield sheet, list(islice(sheet.rows(), HEAD_ROWS))
    if wanted and plain(wanted) not in map(plain, names):
        has = f" It has: {', '.join(names)}." if any(names) else ""
        raise UsageError(f"{options.name} has no sheet {wanted!r}.{has}")


def _read_table(sheet: Sheet, head: list[Row], options: ImportOptions, export: Export) -> bool:
    """Adds a sheet's punches, if it is the first table or has the same columns as the first.

    Returns whether the sheet seems to have punches, even if they were left out.
    """
    first = export.layout
    # A long table goes on over several sheets, and then its first shows best what the columns are.
    known = {**options.remembered, first.shape: first.as_choices()} if first else options.remembered
    try:
        layout = find_layout(head, options.name, {} if first else options.columns, known)
    except UnclearColumns:
        if first is None:
            raise
        export.other_sheets.append(sheet.name)
        return True
    if layout and first and layout.shape != first.shape:
        export.other_sheets.append(sheet.name)
    elif layout:
        export.layout = first or layout
        export.choices, export.shape = export.layout.choices, export.layout.shape
        export.sheets.append(sheet.name)
        export.shown_order = export.shown_order or _shown_order(sheet, layout)
        export.is_udisklog |= any(_UDISKLOG in "".join(row) for row in head[: layout.first_row])
        RowParser(sheet, layout, export.contents).read(
            sheet.rows(), has_holes=options.has_nul_bytes
        )
    return layout is not None


def _shown_order(sheet: Sheet, layout: Layout) -> ShownOrder | None:
    """Returns how a table shows its dates, if a spreadsheet may have made them out of text."""
    if layout.has_date_numbers:
        return sheet.shown_order or "month_first"
    dated = layout.times if layout.date is None else (layout.date,)
    return None if sheet.date_columns.isdisjoint(dated) else sheet.shown_order


def _check_size(file: BinaryIO, name: str) -> bool:
    """Refuses a file that is too large. Returns whether it has any NUL byte."""
    size, feeds, returns, has_nul = file.seek(0, SEEK_END), 0, 0, False
    file.seek(0)
    for chunk in iter(partial(file.read, 2**20), b"") if size <= IMPORT_BYTES_MAX else ():
        feeds, returns = feeds + chunk.count(b"\n"), returns + chunk.count(b"\r")
        has_nul |= b"\0" in chunk
    file.seek(0)
    if size > IMPORT_BYTES_MAX or max(feeds, returns) > LINES_MAX:
        raise UsageError(
            f"{name} is over {IMPORT_BYTES_MAX >> 20} MiB or {LINES_MAX:,} lines. "
            "Split it, and import each part."
        )
    return has_nul


def _why_no_punches(file: BinaryIO, name: str) -> str:
    if "encrypt" in name.lower():
        return (
            f"{name} is an encrypted export, which only the maker's software can open. Turn "
            "encryption off in the machine's USB settings, or read the machine over the network."
        )
    file.seek(0)
    if not file.read(4096).strip():
        return f"{name} is empty. Export the attendance records from the machine again."
    return (
        f"{name} has no punches that punchlog can find. It needs a row for each punch, with a "
        f"staff number, a date and a time, or a machine's monthly report. {USE_ORIGINAL}, or "
        "format its times as yyyy-mm-dd hh:mm:ss."
    )
