"""Reads a roster: a grid of people by days, or a list with a row for each date or range."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache, partial

from punchlog.adapters.staff_sheets import roster_days
from punchlog.adapters.staff_sheets.dates import read_dates
from punchlog.adapters.staff_sheets.roster_cells import meaning_of
from punchlog.adapters.staff_sheets.table import (
    Table,
    check_roles,
    is_header,
    number_in,
    said,
    sheets_of,
    tables_in,
)
from punchlog.adapters.staff_sheets.vocabulary import IGNORED, role_of, words_of
from punchlog.adapters.tables.sheet import Row
from punchlog.events.failures import UsageError
from punchlog.events.settings import WorkShift
from punchlog.events.staff_sheets import RosterCell, RosterRow, cell_name, check_no_mistakes

ROLES = ("number", "name", "date", "from", "to", "shift", "sheet")
RANGE_DAYS_MAX = 366
DAYS_MAX = 3_000_000
_TITLE_ROWS = 30
# A person's row can have a few numbers in order, where shifts are called 1, 2 and 3.
_DAYS_WITHOUT_HEADING_MIN = 6


@dataclass
class RosterOptions:
    """What is known about a roster besides its bytes."""

    name: str
    today: str
    shifts: Sequence[WorkShift]
    month: str = ""
    day_first: bool | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


@dataclass
class RosterSheet:
    rows: list[RosterRow]
    other_sheets: list[str]


def read_roster(data: bytes, options: RosterOptions) -> RosterSheet:
    """Parses a file. Raises `UsageError` if it has a mistake, or could be read in two ways."""
    name = options.name
    check_roles(options.columns, ROLES)
    sheets = dict(sheets_of(data, name, options.columns.get("sheet")))
    grids: list[Table] = []
    lists: list[Table] = []
    for sheet, rows in sheets.items():
        if any(map(_heads_list, rows[:_TITLE_ROWS])) or not any(map(_has_days, rows)):
            lists += filter(partial(_take_list, options), tables_in(name, sheet, rows))
        else:
            grids += tables_in(name, sheet, rows, _has_days)
    cells = [t.header[at] for t in grids for at in roster_days.dated_columns(t.header)]
    cells += (t.cell(row, role) for t in lists for _, row in t.rows for role in ("from", "to"))
    dates = read_dates(cells, options.day_first, name, options.today)
    meaning = cache(partial(meaning_of, shifts=options.shifts))
    mistakes: list[str] = []
    people: list[RosterRow] = []
    months: list[roster_days.Month] = []
    for at, table in enumerate(grids):
        # A title holds for the grids below it, as where each week has its own.
        is_below = at and grids[at - 1].sheet == table.sheet
        months = _named_months(table, options.today) or (months if is_below else [])
        days = _grid_days(table, options, dates, months, len({t.sheet for t in grids}) == 1)
        people += _grid_rows(table, days, meaning, mistakes)
    for table in lists:
        people += _list_rows(table, dates, meaning, mistakes)
    check_no_mistakes(name, mistakes)
    if not people:
        raise UsageError(
            f"{name} has no roster that punchlog can find. It needs a row for each person under "
            "headings that are days, or columns such as Emp Code, Date and Shift."
        )
    read = {table.sheet for table in grids + lists}
    return RosterSheet(people, [s for s, r in sheets.items() if s not in read and any(map(any, r))])


def _heads_list(row: Row) -> bool:
    roles = set(map(role_of, row)) if is_header(row) and not _has_days(row) else set()
    return "shift" in roles and not roles.isdisjoint(("from", "date", "joined"))


def _has_days(row: Row) -> bool:
    """Whether a row is the headings of a grid."""
    if sum(cell[-1:].isdigit() or cell[:1].isdigit() for cell in row) < 2:
        return False
    days = max(len(roster_days.numbered_columns(row)), len(roster_days.dated_columns(row)))
    roles = set(map(role_of, row)) if days > 1 else set()
    is_about_people = not roles.isdisjoint(("number", "machine_number", "any_number", "name"))
    # A title such as "From: 1 March, To: 31 March" has two dates too.
    return days >= _DAYS_WITHOUT_HEADING_MIN or (is_about_people and "to" not in roles)


def _named_months(table: Table, today: str) -> list[roster_days.Month]:
    days = roster_days.numbered_columns(table.header)
    titles = [" ".join(filter(None, row)) for row in table.titles]
    titles += [cell for row in table.titles for cell in row if cell[:1].isdigit()]
    corner = table.header[: min(days, default=0)]
    named = roster_days.months_in([*titles, *corner, table.sheet], today)
    if headed := roster_days.months_in_headings(table.header, days, today) if days else []:
        return [month for month in named if month % 12 == headed[0] % 12] or headed
    return named


def _grid_days(
    table: Table,
    options: RosterOptions,
    dates: Mapping[str, str | None],
    months: list[roster_days.Month],
    is_only_sheet: bool,
) -> dict[int, str]:
    """Returns the date of each of a grid's columns, and finds those that name the person."""
    dated = roster_days.dated_columns(table.header)
    numbered = roster_days.numbered_columns(table.header)
    columns = dated if len(dated) >= len(numbered) else list(numbered)
    beside = [table.header, *table.titles[-1:]]
    # The row below has weekdays or more headings, unless it is a person's.
    if table.rows and all(
        not c or role_of(c) or _is_label(c) for c in table.rows[0][1][: columns[0]]
    ):
        beside.append(table.rows.pop(0)[1])
    for row in beside[1:]:
        for at, cell in enumerate(row[: columns[0]]):
            if role_of(cell) and table.roles[at] in ("", "date"):
                table.roles[at], table.labels[at] = role_of(cell), cell
    table.roles[columns[0] :] = [IGNORED] * (len(table.roles) - columns[0])
    table.take_choices(options.columns)
    if not any(table.roles[: columns[0]]) and len(unheaded := table.headed("")) == 1:
        table.roles[unheaded[0]] = "any_number"
    table.take_person(options.columns, needs_number=False)
    if "number" not in table.columns and not table.has_names and table.headed(""):
        raise table.question("name", table.headed(""))
    if columns is dated:
        return {at: dates[table.header[at]] or "" for at in dated}
    # A month that a person gives overrules a title, unless each sheet has its own.
    if is_given := bool(options.month) and (is_only_sheet or not months):
        months = [roster_days.parse_month(options.month)]
    months = months or roster_days.months_in([table.file.rpartition(".")[0]], options.today)
    where = f"{table.sheet} of {table.file}" if table.sheet else table.file
    return roster_days.choose_dates(where, numbered, _weekdays(beside, columns), months, is_given)


def _is_label(cell: str) -> bool:
    return words_of(cell) in (["day"], ["days"], ["weekday"])


def _weekdays(rows: list[Row], columns: list[int]) -> dict[int, int]:
    """Returns each column's weekday, if one of the rows gives them in English."""
    for row in rows:
        found = {
            at: weekday
            for at in columns
            for word in words_of("".join(row[at : at + 1]))
            if word != "th" or not row[at][0].isdigit()
            if (weekday := roster_days.weekday_of(word)) is not None
        }
        if len(found) * 4 > len(columns) * 3:
            return found
    return {}


def _row(table: Table, line: int, row: Row, mistakes: list[str]) -> RosterRow:
    """Returns a row's person, with no days yet."""
    try:
        number = number_in(table.cell(row, "number"))
    except ValueError as error:
        where, number = cell_name(table.sheet, line, table.columns["number"][0]), ""
        mistakes.append(f"{where} has {table.cell(row, 'number')[:40]!r}: {error}.")
    return RosterRow(table.sheet, line, number, table.name_in(row), [])


def _grid_rows(
    table: Table, days: dict[int, str], meaning: Callable[[str], RosterCell], mistakes: list[str]
) -> Iterator[RosterRow]:
    for line, row in table.rows:
        filled = [at for at in days if said(row[at])]
        if filled and not table.is_total(row):
            found = _row(table, line, row, mistakes)
            for at in filled:
                if days[at]:
                    found.days.append((days[at], at, meaning(row[at])))
                elif not meaning(row[at]).mistake:
                    where = cell_name(table.sheet, line, at)
                    mistakes.append(
                        f"{where} is under {table.labels[at]}, a day that the month lacks."
                    )
            if found.days:
                yield found


def _take_list(options: RosterOptions, table: Table) -> bool:
    """Finds the columns of a list of shifts. Returns whether the table is one."""
    table.take_choices(options.columns)
    table.take("shift")
    table.take("from", "from", "date", "joined")
    table.take("to", "to", "left")
    if not {"shift", "from"} <= table.columns.keys():
        return False
    table.take_person(options.columns, needs_number=False)
    return True


def _list_rows(
    table: Table,
    dates: Mapping[str, str | None],
    meaning: Callable[[str], RosterCell],
    mistakes: list[str],
) -> Iterator[RosterRow]:
    total = 0
    for line, row in table.rows:
        if not (shift := table.cell(row, "shift")) or table.is_total(row):
            continue
        first, last = dates[table.cell(row, "from")], dates[table.cell(row, "to")]
        if not first or last is None:
            role = "to" if first else "from"
            where = cell_name(table.sheet, line, table.columns[role][0])
            mistakes.append(f"{where} has {table.cell(row, role)[:40]!r}, which is no date.")
            continue
        start, end = (date.fromisoformat(day).toordinal() for day in (first, last or first))
        if not 0 <= end - start < RANGE_DAYS_MAX:
            where = cell_name(table.sheet, line, table.columns["to"][0])
            mistakes.append(f"{where} must be within a year after the first day, {first}.")
            continue
        if (total := total + end - start + 1) > DAYS_MAX:
            raise UsageError(f"{table.file} has over {DAYS_MAX:,} days of people. Split it.")
        found, column = _row(table, line, row, mistakes), table.columns["shift"][0]
        days = map(str, map(date.fromordinal, range(start, end + 1)))
        found.days.extend((day, column, meaning(shift)) for day in days)
        yield found
