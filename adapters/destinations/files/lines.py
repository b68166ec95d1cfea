"""Writes punches as the lines of a delimited or fixed-width file. Pure."""

import csv
from collections.abc import Iterable, Sequence
from datetime import datetime

from punchlog.adapters.destinations.columns.cells import Unfit, as_text, cells, own_columns
from punchlog.adapters.destinations.columns.settings import Column
from punchlog.adapters.destinations.csv_layout import escape_formula
from punchlog.adapters.destinations.files.settings import Files
from punchlog.events.delivery import Batch

# These come from machines and people. The other values are numbers, times, or the settings' own.
_USERS_TEXT = ("staff", "machine", "machine_name", "device")


class _Lines(list[str]):
    """Collects the lines that a `csv.writer` writes, one item each."""

    write = list.append


class LineWriter:
    """Writes the lines of a file as the settings describe it, each with its line end."""

    def __init__(self, settings: Files) -> None:
        self._settings = settings
        self._columns = settings.columns or own_columns("yyyy-MM-ddTHH:mm:sszzz")
        self._line_end = "\r\n" if settings.line_end == "crlf" else "\n"
        names = [column.name for column in self._columns]
        self.headings = self._joined([names])[0] if settings.headings else ""

    def lines(self, batch: Batch, written: datetime) -> list[str]:
        """Returns a line for each punch. Raises `Unfit` rather than cut or replace any text."""
        texts = [self._texts(column, batch, written) for column in self._columns]
        lines, encoding = self._joined(zip(*texts, strict=True)), self._settings.encoding
        whole = "".join(lines)
        # Some encodings write a character that they lack as one that looks like it.
        if whole.encode(encoding, "replace").decode(encoding, "replace") != whole:
            raise Unfit("not_in_encoding")
        return lines

    def _texts(self, column: Column, batch: Batch, written: datetime) -> list[str]:
        texts = list(map(as_text, cells(self._settings, column, batch, written)))
        if column.value not in _USERS_TEXT:
            return texts
        # A line break would begin a new punch for most importers, whatever the quotes say.
        if not "".join(texts).isprintable():
            raise Unfit("control_character")
        if self._settings.fixed_widths:
            return texts
        texts = list(map(escape_formula, texts))
        if column.width and any(len(text) > column.width for text in texts):
            raise Unfit("too_long")
        return texts

    def _joined(self, rows: Iterable[Sequence[str]]) -> list[str]:
        if self._settings.fixed_widths:
            return ["".join(map(_padded, self._columns, row)) + self._line_end for row in rows]
        lines, separator = _Lines(), self._settings.separator
        csv.writer(lines, delimiter=separator, lineterminator=self._line_end).writerows(rows)
        return lines


def _padded(column: Column, text: str) -> str:
    justify = text.rjust if column.align == "right" else text.ljust
    return justify(column.width, column.pad)
