"""Reads HR's list of people, from every sheet that has one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from punchlog.adapters.staff_sheets.dates import read_dates
from punchlog.adapters.staff_sheets.table import Table, check_roles, number_in, sheets_of, tables_in
from punchlog.adapters.staff_sheets.vocabulary import (
    ACTIVE,
    GENERAL_WORDS,
    LEFT,
    NO,
    role_of,
    words_of,
)
from punchlog.adapters.tables.questions import UnclearColumns
from punchlog.adapters.tables.sheet import Row
from punchlog.adapters.tables.vocabulary import MONTHS, plain
from punchlog.events.failures import UsageError
from punchlog.events.staff_sheets import StaffRow, cell_name, check_no_mistakes, row_name

ROLES = ("number", "machine_number", "name", "department", "joined", "left", "status", "sheet")
_DATED = ("joined", "left")
_NOT_DEPARTMENTS = GENERAL_WORDS | LEFT | ACTIVE | MONTHS.keys()


@dataclass
class StaffSheet:
    """The people in a file, and how they were found."""

    rows: list[StaffRow] = field(default_factory=list)
    # A sheet's name -> a role -> where it was taken from. A text file's one sheet has no name.
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    other_sheets: list[str] = field(default_factory=list)
    # The places of rows that are no person, such as totals.
    other_rows: list[str] = field(default_factory=list)


def read_staff_sheet(
    data: bytes, name: str, today: str, day_first: bool | None, choices: Mapping[str, str]
) -> StaffSheet:
    """Parses a file. Raises `UsageError` if it has a mistake, or could be read in two ways."""
    check_roles(choices, ROLES)
    found = StaffSheet()
    sheets = dict(sheets_of(data, name, choices.get("sheet")))
    tables = _tables(name, sheets, choices)
    cells = (t.cell(row, role) for t in tables for _, row in t.rows for role in _DATED)
    dates = read_dates(cells, day_first, name, today)
    mistakes: list[str] = []
    read = dict.fromkeys(table.sheet for table in tables)
    by_sheet = len(read) > 1 and _are_departments(tables)
    for table in tables:
        found.columns.setdefault(table.sheet, table.described())
        people = _people(table, by_sheet, dates, found, mistakes)
        if "department" in choices and "department" not in table.columns:
            people = iter([replace(each, department="") for each in people])
            found.columns[table.sheet].pop("department", None)
        found.rows += people
    check_no_mistakes(name, mistakes)
    if not found.rows:
        raise UsageError(
            f"{name} has no people that punchlog can find. It needs a row for each, under headings "
            "such as Emp Code and Name. A column that only counts the rows is no staff number."
        )
    found.other_sheets = [s for s, rows in sheets.items() if s not in read and any(map(any, rows))]
    return found


def _tables(name: str, sheets: dict[str, list[Row]], choices: Mapping[str, str]) -> list[Table]:
    """Returns the tables that have staff numbers, with the roles of their columns."""
    tables = [table for sheet, rows in sheets.items() for table in tables_in(name, sheet, rows)]
    if not tables:
        tables = [_without_known_headings(name, sheet, rows) for sheet, rows in sheets.items()][:1]
    unfit: list[UnclearColumns] = []
    for table in tables:
        try:
            table.take_choices(choices)
        except UnclearColumns as error:
            # A column that was named for one sheet need not be on the others.
            unfit.append(error)
            if len(unfit) == len(tables):
                raise unfit[0] from None
        table.take_person(choices, needs_number=True)
        table.take_only("joined")
        table.take_only("left")
        for role, *others in (("department", "section"), ("left", "resigned"), ("status",)):
            if role not in choices:
                table.take(role, role, *others)
        if "number" in table.columns and not table.has_names and "name" not in choices:
            worded = [
                at for at in table.headed("") if not any(map(str.isdigit, table.values(at)[-1]))
            ]
            if worded and len(table.columns) == 1:
                raise table.question("name", worded)
    return [table for table in tables if "number" in table.columns]


def _without_known_headings(name: str, sheet: str, rows: list[Row]) -> Table:
    """Returns a whole sheet as a table. Its first full row is the headings if it has no digit."""
    body = [(line, row) for line, row in enumerate(rows, 1) if any(row)]
    top = next((at for at, (_, row) in enumerate(body) if sum(map(bool, row)) > 1), 0)
    if body and not any(map(str.isdigit, "".join(body[top][1]))):
        return Table(name, sheet, body[top][1], [], body[top + 1 :])
    return Table(name, sheet, [], [], body[top:])


def _are_departments(tables: list[Table]) -> bool:
    """Whether each sheet has other people, as opposed to other facts about the same people."""
    named = [table for table in tables if _may_be_department(table.sheet)]
    numbers = [
        number for table in named for number in set(table.values(table.columns["number"][0]))
    ]
    numbers = [each for each in numbers if any(map(str.isdigit, each))]
    has_column = any("department" in table.columns for table in tables)
    return not has_column and len(set(numbers)) == len(numbers)


def _people(
    table: Table,
    has_sheet_per_department: bool,
    dates: Mapping[str, str | None],
    found: StaffSheet,
    mistakes: list[str],
) -> Iterator[StaffRow]:
    is_of_leavers = sheet_has_left = _says_left(table.sheet)
    department, source = "", ""
    if has_sheet_per_department and _may_be_department(table.sheet):
        department, source = table.sheet, "the sheet's name"
    # A bare word is taken for a department only where the table begins with one.
    has_sections = bool(table.rows) and bool(_lone_text(table.rows[0][1]))
    for title in table.titles[-1:]:
        is_of_leavers |= _says_left(_lone_text(title))
        if named := _named_department(title):
            department, source = named, "the rows above its people"
    for line, row in table.rows:
        place, text = row_name(table.sheet, line), _lone_text(row)
        if named := _named_department(row):
            department, source = named, "the rows above its people"
            continue
        if table.is_total(row):
            continue
        if text and len(table.columns) > 1:
            if _says_left(text) or not ACTIVE.isdisjoint(words_of(text)):
                is_of_leavers = sheet_has_left or _says_left(text)
            elif has_sections and not text.isdigit():
                department, source = text, "the rows above its people"
            elif not (text.isdigit() and not table.cell(row, "number")):
                found.other_rows.append(place)
            continue
        try:
            person = _person(table, line, row, dates, department, is_of_leavers)
        except ValueError as error:
            mistakes.append(str(error))
            continue
        if person is None:
            found.other_rows.append(place)
            continue
        if department and "department" not in table.columns:
            found.columns[table.sheet]["department"] = source
        yield person


def _person(
    table: Table,
    line: int,
    row: Row,
    dates: Mapping[str, str | None],
    department: str,
    is_of_leavers: bool,
) -> StaffRow | None:
    """Returns a row's person, or None if it names nobody. Raises ValueError with a sentence."""

    def mistake(role: str, why: str) -> ValueError:
        where = cell_name(table.sheet, line, table.columns[role][0])
        return ValueError(f"{where} has {table.cell(row, role)[:40]!r}{why}.")

    values = {}
    for role in ("number", "machine_number"):
        try:
            values[role] = number_in(table.cell(row, role))
        except ValueError as error:
            raise mistake(role, f": {error}") from None
    place, name = row_name(table.sheet, line), table.name_in(row)
    if not values["number"]:
        others = (table.cell(row, role) for role in ("machine_number", "department", "joined"))
        is_counted = next(filter(None, row)).isdigit()
        if name and (is_counted or any(others)):
            raise ValueError(f"{place} has {name[:40]}, but no staff number.")
        return None
    is_worded = " " in values["number"] or values["number"].endswith(":")
    if is_worded and not any(map(str.isdigit, values["number"])):
        # A footer, such as "Prepared by", has its words in the column of numbers.
        return None
    for role in _DATED:
        if (day := dates[table.cell(row, role)]) is None:
            raise mistake(role, ", which is no date, or is not in the order of the others")
        values[role] = day
    status = table.cell(row, "status")
    is_asked = "status" in table.columns and "active" in plain(
        table.labels[table.columns["status"][0]]
    )
    says_left = _says_left(status) or (is_asked and plain(status) in NO)
    if plain(status) in ACTIVE and values["left"] < values["joined"]:
        # They came back, and the row still has the day on which they once left.
        values["left"] = ""
    return StaffRow(
        place,
        name=name,
        department=table.cell(row, "department") if "department" in table.columns else department,
        has_left=says_left or (is_of_leavers and plain(status) not in ACTIVE),
        **values,
    )


def _says_left(text: str) -> bool:
    """Whether a status, or the name of a sheet or a section, is that of people who have left."""
    words = set(words_of(text)) - GENERAL_WORDS
    return plain(text) in LEFT or bool(
        words & LEFT and all(w in LEFT or w.isdigit() for w in words)
    )


def _may_be_department(sheet: str) -> bool:
    words = [word for word in words_of(sheet) if not word.isdigit()]
    return bool(words) and _NOT_DEPARTMENTS.isdisjoint(words) and not role_of(sheet)


def _lone_text(row: Row) -> str:
    """Returns a row's cell if it has only one."""
    return "".join(row) if row.count("") == len(row) - 1 else ""


def _named_department(row: Row) -> str:
    """Returns the department that a row such as "Department: Packing" begins."""
    if len(row) - row.count("") > 2:
        return ""
    label, _, name = ":".join(filter(None, row)).partition(":")
    return name.strip(": ") if role_of(label) in ("department", "section") else ""
