"""Samples a table: finds its header, its rows of punches, and which columns hold dates or times."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import islice
from statistics import median_low
from typing import Literal

from punchlog.adapters.machines.usb.layout import shape_of
from punchlog.adapters.tables import times
from punchlog.adapters.tables.cells import cell_at, without_split_name
from punchlog.adapters.tables.questions import UnclearColumns
from punchlog.adapters.tables.sheet import Row
from punchlog.adapters.tables.vocabulary import Heading, heading_of, plain

_SAMPLE_ROWS = 300
_COLUMNS_MAX = 100

# What a cell holds. A stamp is a date with a time, and a clock is a time of day alone.
Kind = Literal["stamp", "date", "clock", "other"]


def _kind_of(cell: str) -> Kind:
    if not (4 <= len(cell) <= 200 and re.search(r"\d", cell)):
        return "other"
    if times.is_stamp(cell):
        return "stamp"
    return "date" if times.is_date(cell) else "clock" if times.parse_clock(cell) else "other"


def is_listing(cell: str) -> bool:
    """Whether a cell has one or more times, perhaps with words between them."""
    try:
        return bool(times.clocks_in(cell))
    except ValueError:
        return False


def _date_columns(row: Row) -> tuple[int, ...]:
    """Returns the columns in which a row has a date, if it also has a time."""
    kinds = [_kind_of(cell) for cell in row[:_COLUMNS_MAX]]
    dated = tuple(at for at, kind in enumerate(kinds) if kind in ("stamp", "date"))
    has_time = "stamp" in kinds or "clock" in kinds or any(map(is_listing, row[:_COLUMNS_MAX]))
    return dated if has_time else ()


class TableSample:
    """A sample of a table's rows of punches, and its header if it has one."""

    def __init__(self, head: list[Row], name: str) -> None:
        self.name = name
        indexes, self.has_date_numbers = self._rows_of_punches(head), False
        if not indexes and (converted := self._with_date_numbers(head)):
            indexes, self.has_date_numbers, head = self._rows_of_punches(converted), True, converted
        self.rows = [head[index] for index in indexes]
        if not self.rows:
            return
        # Damage may have run two rows together, so the width is the one that most rows reach.
        self.width = min(median_low(map(len, self.rows)), _COLUMNS_MAX)
        self.kinds = [self._column_kind(at) for at in range(self.width)]
        if len(indexes) > _SAMPLE_ROWS // 2:
            # A file that is sorted by person has few people in its first rows.
            later = head[indexes[-1] + 1 :]
            self.rows += [
                r for r in later if len(r) == self.width and times.has_time_of_day("".join(r))
            ]
        header_at = self._header_above(head[: indexes[0]])
        self.header = [] if header_at is None else head[header_at]
        if len(self.header) > self.width:
            self.width = min(max(map(len, self.rows)), len(self.header), _COLUMNS_MAX)
            self.kinds = [self._column_kind(at) for at in range(self.width)]
        self.first_row = 0 if header_at is None else header_at + 1
        self._drop_split_names()
        texts = [cell.strip(" \ufeff") for cell in self._aligned(self.header)]
        texts = [cell_at(texts, at) for at in range(self.width)]
        self.headings = list(map(heading_of, texts))
        self.labels = [text[:40] or f"column {at + 1}" for at, text in enumerate(texts)]
        likeness = [*map(plain, texts)] if self.header else self.kinds
        self.shape = shape_of(likeness)

    @staticmethod
    def _rows_of_punches(head: list[Row]) -> list[int]:
        """Returns the rows that have a date where most do. A title may have one elsewhere."""
        found = ((index, dated) for index, row in enumerate(head) if (dated := _date_columns(row)))
        timed = list(islice(found, _SAMPLE_ROWS))
        common = Counter(at for _, dated in timed for at in dated).most_common(1)
        rows = [index for index, dated in timed if common[0][0] in dated]
        filled = {index: sum(bool(cell.strip()) for cell in head[index]) for index in rows}
        return [index for index in rows if filled[index] >= min(max(filled.values()), 3)]

    def _with_date_numbers(self, head: list[Row]) -> list[Row]:
        """Returns the rows with dates in place of a spreadsheet's numbers for them, if it has any.

        Such a number could be anything, so it needs a heading, or a fraction in most rows.
        """
        columns = {
            at
            for row in head[:50]
            for at, cell in enumerate(row[:_COLUMNS_MAX])
            if heading_of(cell) in (Heading.DATE, Heading.TIME)
            or (times.is_date_number(cell) and len(cell.strip()) > 9)
        }
        cells = [cell_at(row, at).strip() for row in head for at in columns]
        if times.are_rounded(cells):
            raise UnclearColumns(
                f"{self.name} has its times as numbers with too few decimals to be right. Format "
                "the column as yyyy-mm-dd hh:mm:ss, and save it again."
            )
        return [
            [times.from_date_number(c) if at in columns else c for at, c in enumerate(row)]
            for row in (head if any(map(times.is_date_number, cells)) else ())
        ]

    def _column_kind(self, column: int) -> Kind:
        cells = set(self.values(column))
        kinds = Counter(map(_kind_of, cells))
        if kinds["stamp"] and not any(times.date_part(cell) == cell for cell in cells):
            # Only a workbook's column of dates has midnight in every row.
            return "date"
        del kinds["other"]
        return kinds.most_common(1)[0][0] if kinds.total() * 2 > len(cells) else "other"

    def _header_above(self, above: list[Row]) -> int | None:
        """Returns the row with most known headings, or else the last that is full of words."""

        def rank(index: int) -> tuple[int, int]:
            cells = [cell for cell in above[index][:_COLUMNS_MAX] if cell.strip()]
            known = sum(heading_of(cell) is not None for cell in cells)
            is_full = len(cells) >= max(self.width / 2, 2)
            is_words = not any(
                re.search(r"\d[:/-]-?\d|\0", c) or c.strip().isdigit() for c in cells
            )
            return (known if known > 1 else int(is_full and is_words)), index

        best = max(map(rank, range(len(above))), default=(0, 0))
        return best[1] if best[0] else None

    def _drop_split_names(self) -> None:
        """Takes out of the sample the extra cell that an unquoted comma in a name makes."""
        name = next((at for at, c in enumerate(self.header) if heading_of(c) is Heading.NAME), None)
        if name is not None and any(
            len(row) == len(self.header) + 1 and row[-1] for row in self.rows
        ):
            width = self.width = min(len(self.header), _COLUMNS_MAX)
            self.rows = [without_split_name(r, name) if len(r) > width else r for r in self.rows]
            self.kinds = [self._column_kind(at) for at in range(width)]

    def _aligned(self, header: Row) -> Row:
        """Returns the header, without its empty cells if they put it out of line with the rows.

        Machines pad the header with empty cells that the rows lack. An empty column that a person
        added is in both.
        """

        def timed(cells: Row) -> list[int]:
            return [
                at for at, c in enumerate(cells) if heading_of(c) in (Heading.DATE, Heading.TIME)
            ]

        def fits(cells: Row) -> bool:
            return any(at < self.width and self.kinds[at] != "other" for at in timed(cells))

        if fits(header) or not timed(header):
            return header
        margin = next(at for at, cell in enumerate(header) if cell.strip())
        closed_up = header[:margin] + [cell for cell in header if cell.strip()]
        # Headings that do not stand over their columns would name the wrong one as the person.
        return closed_up if fits(closed_up) else []

    def values(self, column: int | None) -> list[str]:
        return [cell for row in self.rows if (cell := cell_at(row, column).strip())]

    def mostly(self, column: int, test: Callable[[str], object]) -> bool:
        values = self.values(column)
        return bool(values) and sum(map(bool, map(test, values))) >= 0.8 * len(values)

    def headed(self, *headings: Heading | None) -> list[int]:
        return [at for at, heading in enumerate(self.headings) if heading in headings]
