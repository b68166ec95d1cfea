"""The columns of a timesheet's tables, which the workbook, the CSV files and `report` share."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, timedelta
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any

from punchlog.adapters.spreadsheets.table import Column, Kind, Table, converted
from punchlog.events.settings import WEEKDAYS
from punchlog.events.timesheet import CODES, NOTES, PersonTotals, Timesheet, TimesheetDay, totals_of

# As many days as fit across a sheet of A4.
MUSTER_DAYS_MAX = 31
_GREY, _BLUE, _AMBER = "#E7E6E6", "#DDEBF7", "#FFE699"
_COLOURS = {"A": "#FFC7CE", "MP": _AMBER, "?": _AMBER, "WO": _GREY, "H": _GREY}
_COLOURS |= {"L": _BLUE, "HL": _BLUE, "HLA": _BLUE, "OD": _BLUE}

# A column's heading, its kind, and the field that it shows.
_Definition = tuple[str, Kind, str]
_PERSON: tuple[_Definition, ...] = (("Name", "text", "name"), ("Staff number", "text", "staff"))
# Users' programs read the columns up to the note by their names and their places.
_DAYS: tuple[_Definition, ...] = (
    *_PERSON,
    ("Day", "day", "day"),
    ("First punch", "time", "first"),
    ("Last punch", "time", "last"),
    ("Punches", "count", "punches"),
    ("Note", "text", "notes"),
    ("Shift", "text", "shift"),
    ("Status", "text", "code"),
    ("Worked", "duration", "worked_minutes"),
    ("Late", "duration", "late_minutes"),
    ("Early", "duration", "early_minutes"),
    ("Overtime", "duration", "overtime_minutes"),
)
_EXCEPTIONS: tuple[_Definition, ...] = (*_DAYS[:10], ("Punch expected", "moment", "expected"))
_TOTALS: tuple[_Definition, ...] = (
    *_PERSON,
    ("Department", "text", "department"),
    ("Days", "count", "days"),
    ("Present", "count", "present"),
    ("Half days", "count", "half_day"),
    ("Absent", "count", "absent"),
    ("Leave", "count", "leave"),
    ("Half leave", "count", "half_leave"),
    ("Weekly offs", "count", "off"),
    ("Holidays", "count", "holiday"),
    ("Missing punch", "count", "incomplete"),
    ("Pending", "count", "pending"),
    ("Worked", "duration", "worked_minutes"),
    ("On days off", "duration", "off_day_minutes"),
    ("Overtime", "duration", "overtime_minutes"),
    ("Days late", "count", "late_days"),
    ("Late", "duration", "late_minutes"),
    ("Days early", "count", "early_days"),
    ("Early", "duration", "early_minutes"),
)
_MUSTER_TOTALS = tuple(
    each for each in _TOTALS if each[0] in ("Present", "Half days", "Absent", "Leave", "Worked")
)
_CORRECTIONS: tuple[_Definition, ...] = (
    *_PERSON,
    ("Day", "day", "day"),
    ("Punch", "moment", "time"),
    ("Correction", "text", "kind"),
    ("Machine", "text", "machine"),
    ("By", "text", "by"),
    ("When (UTC)", "moment", "at"),
    ("Reason", "text", "reason"),
)
# A field -> what makes its column's value, where the two differ.
_SHOWN: dict[str, Callable[[Any], str]] = {
    "notes": lambda notes: ", ".join(NOTES[note] for note in notes),
    "code": CODES.__getitem__,
    "kind": str.capitalize,
    "at": lambda at: f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%S}",
}


def day_columns(days: list[TimesheetDay]) -> list[Column]:
    return _columns(_DAYS, days)


def days_table(sheet: Timesheet) -> Table:
    return Table(name="Days", columns=day_columns(sheet.days))


def totals_table(sheet: Timesheet) -> Table:
    return Table(name="Totals", columns=_columns(_TOTALS, sheet.people), links=_first_rows(sheet))


def exceptions_table(sheet: Timesheet) -> Table:
    rows = [row for row, day in enumerate(sheet.days) if day.notes and day.is_exception]
    columns = _columns(_EXCEPTIONS, [sheet.days[row] for row in rows])
    return Table(name="Exceptions", columns=columns, links=rows, if_empty="There are none.")


def corrections_table(sheet: Timesheet) -> Table:
    columns = _columns(_CORRECTIONS, sheet.corrections)
    return Table(name="Corrections", columns=columns, if_empty="No punch was added or voided.")


def muster_table(sheet: Timesheet) -> Table:
    """Returns the muster roll of all the days, with people down and days across."""
    return _muster(sheet, _dates(sheet), "Muster roll")


def printable_musters(sheet: Timesheet) -> Iterator[Table]:
    """Yields the muster roll, or one for each month if the days do not fit across a page."""
    dates = _dates(sheet)
    if len(dates) <= MUSTER_DAYS_MAX:
        yield muster_table(sheet)
        return
    for month, its_dates in groupby(dates, lambda each: f"{each:%Y-%m}"):
        yield _muster(sheet, list(its_dates), f"Muster roll {month}")


def _muster(sheet: Timesheet, dates: list[date], name: str) -> Table:
    days = [each.isoformat() for each in dates]
    is_whole = (days[0], days[-1]) == (sheet.first_day, sheet.last_day)
    people: list[PersonTotals] = []
    links, codes = [], []
    for person, row in zip(sheet.people, _first_rows(sheet), strict=True):
        its = sheet.days[row : row + person.days]
        if not is_whole:
            row += sum(each.day < days[0] for each in its)
            its = [each for each in its if days[0] <= each.day <= days[-1]]
        if its:
            people.append(person if is_whole else totals_of(its, person.department))
            links.append(row)
            codes.append({each.day: each.code for each in its})
    across = [
        Column(day, "code", [its.get(day, "") for its in codes], _day_heading(each))
        for day, each in zip(days, dates, strict=True)
    ]
    # Spaces that do not break keep each code on one line with its meaning.
    legend = "    ".join(f"{c} = {meaning}".replace(" ", "\xa0") for c, meaning in CODES.items())
    columns = [*_columns(_PERSON, people), *across, *_columns(_MUSTER_TOTALS, people)]
    return Table(
        name=name, columns=columns, legend=legend, colours=_COLOURS, links=links, has_filter=False
    )


def _day_heading(day: date) -> str:
    return f"{day.day}\n{WEEKDAYS[day.weekday()][:3]}"


def _dates(sheet: Timesheet) -> list[date]:
    first, last = date.fromisoformat(sheet.first_day), date.fromisoformat(sheet.last_day)
    return [first + timedelta(days=number) for number in range((last - first).days + 1)]


def _first_rows(sheet: Timesheet) -> list[int]:
    """Returns the index of each person's first day."""
    return list(accumulate((each.days for each in sheet.people), initial=0))[:-1]


def _columns(definitions: Sequence[_Definition], rows: Sequence[object]) -> list[Column]:
    columns = []
    for heading, kind, field in definitions:
        values = list(map(attrgetter(field), rows))
        shown = converted(values, _SHOWN[field]) if field in _SHOWN else values
        columns.append(Column(heading, kind, shown))
    return columns
