"""Finds the tables of people in a file, and the role of each of their columns."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice

from punchlog.adapters.staff_sheets import vocabulary
from punchlog.adapters.staff_sheets.vocabulary import ANY_NUMBER, IGNORED, NOTHING, role_of
from punchlog.adapters.tables import read_sheets
from punchlog.adapters.tables.cells import are_same_numbers, number, staff_number
from punchlog.adapters.tables.questions import UnclearColumns, column_question, named_column
from punchlog.adapters.tables.sheet import Row
from punchlog.adapters.tables.vocabulary import plain
from punchlog.events.failures import UsageError
from punchlog.events.staff_sheets import check_size

ROWS_MAX = 250_000
COLUMNS_MAX = 500
# A person gives this in place of a column, for a role that none has.
NO_COLUMN = "none"
_NAME_ROLES = ("name", "first_name", "middle_name", "last_name")
_PERSON_ROLES = frozenset({"number", "machine_number", ANY_NUMBER, *_NAME_ROLES})
_DIGIT = re.compile(r"\d")


def sheets_of(data: bytes, name: str, wanted: str | None) -> Iterator[tuple[str, list[Row]]]:
    """Yields the name and the trimmed rows of each sheet, or of the one that is `wanted`."""
    check_size(name, len(data))
    names = []
    for sheet in read_sheets(BytesIO(data), name, vocabulary.count_roles):
        names.append(sheet.name)
        if wanted is None or plain(wanted) == plain(sheet.name):
            rows = [
                [cell.strip() for cell in row[:COLUMNS_MAX]]
                for row in islice(sheet.rows(), ROWS_MAX + 1)
            ]
            if len(rows) > ROWS_MAX:
                raise UsageError(f"{name} has over {ROWS_MAX:,} rows. Split it.")
            yield sheet.name, rows
    if wanted and plain(wanted) not in map(plain, names):
        has = f" It has: {', '.join(names)}." if any(names) else ""
        raise UsageError(f"{name} has no sheet {wanted!r}.{has}")


def check_roles(choices: Mapping[str, str], roles: Collection[str]) -> None:
    if unknown := sorted(choices.keys() - roles):
        raise UsageError(f"No column can be the {unknown[0]!r}. Name one of: {', '.join(roles)}.")


def is_header(row: Row) -> bool:
    """Whether a row has headings, one of which is about who a person is."""
    filled = [cell for cell in row if cell]
    # This spares nearly every person's row the search for headings.
    if any(cell[-1].isdigit() for cell in filled[:2]):
        return False
    roles = {role for cell in filled if not cell.endswith(":") and (role := role_of(cell))}
    # A person's row may well say "Active", "Staff" or "Bank", but it also has a number.
    telling = roles - {"status", "left", "section"}
    has_number = any(_DIGIT.search(cell) and " " not in cell for cell in filled)
    needed = 3 if has_number and not all(map(role_of, filled[:2])) else 2
    return len(telling) >= needed and not roles.isdisjoint(_PERSON_ROLES)


def said(cell: str) -> str:
    """Returns a cell, or "" if it has only a dash or the like."""
    return "" if len(cell) < 5 and plain(cell) in NOTHING else cell


def number_in(cell: str) -> str:
    """Returns a cell's staff number, or "" if it has none. Raises ValueError if it is damaged."""
    if cell.isascii() and cell.isdigit() and len(cell) < 20:
        return cell if cell.strip("0") else ""
    return said(cell) and staff_number(cell)


@dataclass
class Table:
    """The rows under one row of headings."""

    file: str
    sheet: str
    header: Row
    # The rows between the table above and the headings.
    titles: list[Row]
    # Each with its number from 1. None is blank.
    rows: list[tuple[int, Row]]
    # A role -> its columns. Only parts of a name have several.
    columns: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        width = max([len(self.header), *(len(row) for _, row in self.rows)])
        for row in (self.header, *(row for _, row in self.rows)):
            row.extend([""] * (width - len(row)))
        self.labels = [
            " ".join(cell.split())[:40] or f"column {at + 1}" for at, cell in enumerate(self.header)
        ]
        self.roles = list(map(role_of, self.header))

    def values(self, column: int) -> list[str]:
        return [row[column] for _, row in self.rows if row[column]]

    def headed(self, role: str) -> list[int]:
        return [at for at, each in enumerate(self.roles) if each == role and self.values(at)]

    def cell(self, row: Row, role: str) -> str:
        return said(row[self.columns[role][0]]) if role in self.columns else ""

    def take_choices(self, choices: Mapping[str, str]) -> None:
        """Gives columns the roles that a person named, whatever their headings say."""
        for role, text in choices.items():
            if role != "sheet":
                others = _NAME_ROLES if role == "name" else (role,)
                self.roles = ["" if each in others else each for each in self.roles]
                if plain(text) != NO_COLUMN:
                    at = named_column(self.file, self.labels, text)
                    self.columns[role], self.roles[at] = [at], role

    def take(self, role: str, *headings: str) -> None:
        """Gives a role to the first column that has the first of these kinds of heading."""
        for found in filter(None, map(self.headed, headings or (role,))):
            self.columns.setdefault(role, found[:1])

    def take_only(self, role: str) -> None:
        """Like `take`, but asks a person if several columns with such a heading differ."""
        first, *others = self.headed(role) or [0]
        if any(not are_same_numbers(self.values(first), self.values(at)) for at in others):
            raise self.question(role, [first, *others])
        self.take(role)

    def take_person(self, choices: Mapping[str, str], *, needs_number: bool) -> None:
        """Finds the columns that say who a row is about. Raises `UnclearColumns`."""
        for at in self.headed("number") + self.headed(ANY_NUMBER):
            # A heading such as "Employee" may stand over names.
            if [at] not in self.columns.values() and not self._has_numbers(at):
                has_name = any(map(self.headed, _NAME_ROLES))
                self.roles[at] = self.roles[at] if has_name else "name"
        for role in _NAME_ROLES:
            if found := self.headed(role):
                self.columns.setdefault(role, found if role == "last_name" else found[:1])
        self.take_only("number")
        self.take_only("machine_number")
        if "number" in self.columns or "number" in choices:
            return
        headed = self.headed(ANY_NUMBER)
        uncounted = [at for at in headed if not self._counts_rows(at)]
        if len(uncounted) == 1:
            self.columns["number"] = uncounted
        elif uncounted:
            raise self.question("number", uncounted)
        elif "machine_number" in self.columns:
            self.columns["number"] = self.columns.pop("machine_number")
        elif needs_number or not self.has_names:
            # A column under an unknown heading may hold cards or phones, so it is never just taken.
            possible = headed + [at for at in self.headed("") if self._has_numbers(at)]
            if possible:
                raise self.question("number", possible)

    @property
    def has_names(self) -> bool:
        return any(role in self.columns for role in _NAME_ROLES)

    def name_in(self, row: Row) -> str:
        """Returns a row's whole name. Under "Name" there may be all of it, or only one part."""
        if self.columns.keys().isdisjoint(_NAME_ROLES[1:]):
            return self.cell(row, "name")
        whole, first, middle, last = (
            " ".join(said(row[at]) for at in self.columns.get(role, ())).strip()
            for role in _NAME_ROLES
        )
        if whole and first and last:
            return whole
        words = set(whole.casefold().replace(",", " ").split())
        first, middle, last = (
            "" if words.issuperset(part.casefold().split()) else part
            for part in (first, middle, last)
        )
        parts = (first, middle, whole, last) if first else (whole, middle, last)
        return " ".join(filter(None, parts))

    def is_total(self, row: Row) -> bool:
        """Whether a row adds up others. A department may be called Total Quality."""
        first = next(at for at, cell in enumerate(row) if cell)
        looked_at = [self.cell(row, "number"), self.cell(row, "name")]
        if [first] != self.columns.get("department") or not all(looked_at):
            looked_at.append(row[first])
        return any(vocabulary.is_total(cell) for cell in looked_at if not cell.isdigit())

    def question(self, role: str, columns: list[int]) -> UnclearColumns:
        shown = {at: (self.labels[at], self.values(at)) for at in columns}
        return column_question(self.file, role, shown)

    def described(self) -> dict[str, str]:
        """Returns the headings of the columns that have each role."""
        return {
            role: " + ".join(self.labels[at] for at in columns)
            for role, columns in sorted(self.columns.items(), key=lambda each: each[1])
        }

    def _has_numbers(self, column: int) -> bool:
        values = self.values(column)
        is_code = (bool(_DIGIT.search(cell)) and cell.count(" ") < 2 for cell in values)
        return self.roles[column] != IGNORED and sum(is_code) * 2 >= len(values)

    def _counts_rows(self, column: int) -> bool:
        """Whether numbers mostly go up by one, as they still do after a row is deleted."""
        cells = (cell.rstrip(".)") for cell in self.values(column))
        found = [each for each in map(number, cells) if each is not None]
        steps = [
            after in (before + 1, 1) for before, after in zip([0, *found], found, strict=False)
        ]
        is_padded = any(cell.startswith("00") for cell in self.values(column))
        return bool(found) and found[0] < 100 and not is_padded and sum(steps) * 2 >= len(steps)


def tables_in(
    file: str, sheet: str, rows: list[Row], begins_table: Callable[[Row], bool] = is_header
) -> list[Table]:
    """Returns a table for each row of headings in a sheet, as each section may have its own."""
    starts = [at for at, row in enumerate(rows) if any(row) and begins_table(row)]
    tables, top = [], 0
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
        last = end
        # The few words above the next headings are that table's title.
        while end < len(rows) and last > start + 1 and _is_title(rows[last - 1]):
            last -= 1
        body = [(at + 1, rows[at]) for at in range(start + 1, last) if any(rows[at])]
        titles = [row for row in rows[top:start] if any(row)]
        tables.append(Table(file, sheet, rows[start], titles, body))
        top = last
    return tables


def _is_title(row: Row) -> bool:
    """Whether a row has at most one cell, or a label such as "Department:" and its value."""
    filled = [cell for cell in row if cell]
    return len(filled) < 2 or filled[0].endswith(":")
