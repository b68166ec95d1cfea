"""A USB export's bytes, as punches and the rows that are none. Pure."""

import json
from typing import NamedTuple

from msgspec import Struct

from punchlog.adapters.machines.usb import cells
from punchlog.adapters.machines.usb.layouts import ZKTECO, Layout, find_layout
from punchlog.adapters.machines.usb.times import (
    MonthComesFirst,
    Stamps,
    count_parts,
    has_time_of_day,
    is_stamp,
)
from punchlog.events.failures import UsageError
from punchlog.events.punch import Punch, RawRecord

FILE_BYTES_MAX = 256 * 2**20
LINES_MAX = 5_000_000
BAD_ROWS_MAX = 100_000
RAW_BYTES_MAX = 200

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# NULs that pad a name. A hole that joins the ends of two rows has more.
_NAME_PADDING_MAX = 24
_BAD_TIME = "impossible or unreadable time"
_USE_ORIGINAL = "Import the file as the machine wrote it"
_ORDER_OPTIONS = "Add --day-first or --month-first."


class BadRow(NamedTuple):
    # From 1, as an editor counts.
    line: int
    reason: str
    raw: RawRecord


class Export(Struct, frozen=True):
    # zkteco, fk or hikvision.
    layout: str
    # In the file's order, repeats included.
    punches: list[Punch]
    bad_rows: list[BadRow]
    # The file has no seconds, or they are all :00.
    whole_minutes: bool


def read_export(data: bytes, *, name: str, day_first: bool | None) -> Export:
    """Raises `UsageError` for a file that is no export, or whose dates could be read two ways."""
    lines = _lines(data, name)
    layout = find_layout(lines)
    if layout is None:
        raise UsageError(_why_no_export(data, name))
    try:
        rows = _Rows(
            name, layout, Stamps(day_first=day_first is not False, is_guess=day_first is None)
        )
        rows.read(lines)
    except MonthComesFirst:
        rows = _Rows(name, layout, Stamps(day_first=False, is_guess=False))
        rows.read(lines)
    _check_order(rows.stamps, name, day_first)
    untimed = [row.line for row in rows.bad_rows if row.reason == _BAD_TIME]
    if untimed and not rows.stamps.days:
        raise UsageError(
            f"No row of {name} has a readable date and time, starting with line {untimed[0]}. "
            f"{_USE_ORIGINAL}, or format the column as yyyy-mm-dd hh:mm:ss before saving it."
        )
    whole_minutes = all(punch.time.endswith(":00") for punch in rows.punches)
    return Export(layout.name, rows.punches, rows.bad_rows, whole_minutes)


def _lines(data: bytes, name: str) -> list[str]:
    if len(data) > FILE_BYTES_MAX or data.count(b"\n") > LINES_MAX or data.count(b"\r") > LINES_MAX:
        raise UsageError(
            f"{name} is over {FILE_BYTES_MAX >> 20} MiB or {LINES_MAX:,} lines. "
            "Split it, and import each part."
        )
    if data.startswith(_WORKBOOK_MARKS):
        raise UsageError(
            f"{name} is a workbook or an archive. {_USE_ORIGINAL}, or save the sheet as CSV."
        )
    # A hole of NULs at the start says nothing of the encoding.
    text = data.decode(json.detect_encoding(data.lstrip(b"\0")), errors="replace")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if '"' in text:
        cells.join_broken_cells(lines)
    return lines


def _why_no_export(data: bytes, name: str) -> str:
    if "encrypt" in name.lower():
        return (
            f"{name} is an encrypted export, which only the maker's software can open. Turn "
            "encryption off in the machine's USB settings, or read the machine over the network."
        )
    if not data.strip():
        return f"{name} is empty. Export the attendance records from the machine again."
    return (
        f"{name} is not an attendance export that punchlog knows. It reads ZKTeco's attlog.dat "
        "(staff number, date and time, and four numbers), files with EnNo and DateTime columns, "
        f"and Hikvision's CSV with Person ID and Time. {_USE_ORIGINAL}."
    )


def _check_order(stamps: Stamps, name: str, day_first: bool | None) -> None:
    if day_first is None and stamps.disproof:
        raise UsageError(
            f"{name} has dates in both orders: {stamps.disproof} and {stamps.proof}. "
            f"{_ORDER_OPTIONS} Rows that do not fit are then set aside."
        )
    if day_first is None and stamps.doubt and not stamps.proof:
        raise UsageError(
            f"In {name}, nothing shows whether {stamps.doubt} has the day or the month first. "
            f"{_ORDER_OPTIONS}"
        )
    if stamps.disproof and not stamps.proof:
        given, right = ("day", "month") if day_first else ("month", "day")
        raise UsageError(
            f"{name} has the date {stamps.disproof}, so --{given}-first cannot be right. "
            f"Use --{right}-first."
        )


class _Rows:
    """One pass over the lines."""

    def __init__(self, name: str, layout: Layout, stamps: Stamps) -> None:
        self.stamps = stamps
        self.punches: list[Punch] = []
        self.bad_rows: list[BadRow] = []
        self._name = name
        self._layout = layout
        self._staff: dict[str, str] = {}
        self._meanings: dict[tuple[str, str], tuple[int, int, str]] = {}
        # How many cells the last sound row had, where the short cut can read its like.
        self._usual_width = -1

    def read(self, lines: list[str]) -> None:
        """The loop is a short cut for rows whose every part was met before, as most were."""
        layout, append = self._layout, self.punches.append
        delimiter, staff_at, time_at = layout.delimiter, layout.staff, layout.time
        status_at, verify_at = layout.status, layout.verify
        staffs, meanings = self._staff, self._meanings
        days, clocks = self.stamps.days, self.stamps.clocks
        for index, line in enumerate(lines[:-1]):
            row = cells.split(line, delimiter) if '"' in line else line.split(delimiter)
            if len(row) == self._usual_width and "\0" not in line:
                day, _, clock = row[time_at].partition(" ")
                try:
                    status, verify, code = meanings[
                        "" if status_at is None else row[status_at],
                        "" if verify_at is None else row[verify_at],
                    ]
                    time = days[day] + clocks[clock]
                    append(Punch(staffs[row[staff_at]], time, status, verify, code))
                    continue
                except (KeyError, IndexError):
                    pass
            self._read_line(lines, index)
        self._read_line(lines, len(lines) - 1)

    def _read_line(self, lines: list[str], index: int) -> None:
        line, layout = lines[index].rstrip("\x1a"), self._layout
        row = cells.split(line, layout.delimiter)
        try:
            if line.count("\0") > (0 if layout.name == ZKTECO else _NAME_PADDING_MAX):
                self._salvage(line)
                raise ValueError("a hole of NUL bytes")
            if index == len(lines) - 1 and self._is_cut(row, lines[index - 1]):
                raise ValueError("the file ends in the middle of this row")
            self.punches.append(self._punch(row))
        except ValueError as error:
            if not self._is_decoration(lines, index):
                self._set_aside(index, line, str(error))

    def _punch(self, row: list[str]) -> Punch:
        """Raises ValueError with the reason."""
        layout = self._layout
        time = self._time(row)
        if not time and len(row) > layout.width:
            row = self._without_split_name(row)
            time = self._time(row)
        if len(row) < layout.width:
            raise ValueError("too few fields")
        if not time:
            raise ValueError(_BAD_TIME)
        if any(map(is_stamp, row[layout.width :])):
            raise ValueError("two rows run together")
        staff = row[layout.staff]
        if staff not in self._staff:
            self._staff[staff] = cells.staff_number(staff)
        codes = _cell(row, layout.status), _cell(row, layout.verify)
        if codes not in self._meanings:
            meaning = cells.zkteco_meaning if layout.name == ZKTECO else cells.labelled_meaning
            self._meanings[codes] = meaning(*codes)
        self._usual_width = len(row)
        return Punch(self._staff[staff], time, *self._meanings[codes])

    def _time(self, row: list[str]) -> str:
        column = self._layout.time
        return self.stamps.read(" ".join(row[column : column + 1 + self._layout.is_time_split]))

    def _without_split_name(self, row: list[str]) -> list[str]:
        """A name follows the staff number, and may hold the delimiter with no quotes round it."""
        name = self._layout.staff + 1
        if name < self._layout.time and any(map(str.isalpha, _cell(row, name))):
            return row[:name] + row[name + 1 :]
        return row

    def _salvage(self, line: str) -> None:
        """Whole rows beside a hole. Only padding shows that a staff number lost no digit."""
        if self._layout.name != ZKTECO:
            return
        before, after = line.partition("\0")[0], line.rpartition("\0")[2]
        for piece in (before, after if after.startswith(" ") else ""):
            try:
                self.punches.append(self._punch(cells.split(piece, self._layout.delimiter)))
            except ValueError:
                continue

    def _is_cut(self, row: list[str], line_before: str) -> bool:
        """Whether a file's last cell is a time with less in it than the one above."""
        column = self._layout.time
        above = _cell(cells.split(line_before, self._layout.delimiter), column)
        return (
            len(row) == column + 1 and is_stamp(above) and count_parts(row[-1]) < count_parts(above)
        )

    def _is_decoration(self, lines: list[str], index: int) -> bool:
        """A title, a header, its repeat where files were joined, or an empty row."""
        line, layout = lines[index], self._layout
        if layout.name == ZKTECO:
            is_heading = index < layout.line and not has_time_of_day(line) and "\0" not in line
        else:
            is_heading = index <= layout.line or line.lstrip("\ufeff") == lines[layout.line]
        return is_heading or not line.strip(' \t,;|"\x1a\xa0\ufeff')

    def _set_aside(self, index: int, line: str, reason: str) -> None:
        if len(self.bad_rows) == BAD_ROWS_MAX:
            raise UsageError(
                f"{self._name} has over {BAD_ROWS_MAX:,} unreadable rows, starting with line "
                f"{self.bad_rows[0].line} ({self.bad_rows[0].reason}). {_USE_ORIGINAL}."
            )
        kept = (line.strip("\0") or "\0")[:RAW_BYTES_MAX].encode(errors="replace")[:RAW_BYTES_MAX]
        raw = RawRecord(kept.hex(), f"usb-{self._layout.name}", reason)
        self.bad_rows.append(BadRow(index + 1, reason, raw))


def _cell(row: list[str], column: int | None) -> str:
    return row[column] if column is not None and column < len(row) else ""
