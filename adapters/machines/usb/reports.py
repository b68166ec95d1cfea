"""Reads the monthly reports that machines write, in which people stand against days.

A report names its span of days, and numbers them. In a *grid* the days run across:

    Att. Time   2026-04-01 ~ 2026-04-03
    1            2            3
    ID:          11           Name:       Ann
    08:0217:31                08:1517:40

A grid may instead give each person one row, beside the days. On *time cards* the days run down, and
several people stand side by side. Cards have only the punches that the machine fitted to a shift.
No report has seconds, and the column that a time stands in is not its direction.
"""

import re
from collections.abc import Mapping
from datetime import date

from punchlog.adapters.machines.usb.collecting import Collector, seconds_of
from punchlog.adapters.machines.usb.layout import Choices, shape_of
from punchlog.adapters.tables import times
from punchlog.adapters.tables.cells import are_same_numbers, cell_at, number, staff_number
from punchlog.adapters.tables.questions import column_question
from punchlog.adapters.tables.sheet import Row, Sheet
from punchlog.adapters.tables.vocabulary import STAFF_HEADINGS, Heading, heading_of, plain
from punchlog.events.clock import DAY
from punchlog.events.failures import UsageError
from punchlog.events.problems import advise
from punchlog.events.punch import STATUS_NONE, VERIFY_UNKNOWN

REPORT = "report"
TITLE_ROWS = 20
DAYS_MAX = 366
_NO_DIRECTION = (STATUS_NONE, VERIFY_UNKNOWN, "")
_DATE = r"\d{1,4}[-/.]\w{1,9}[-/.]\d{1,4}|[^\W\d]{3,9} \d\d?,? \d{4}"
_SPAN = re.compile(rf"({_DATE})\s*(?:[~\uff5e\u2013-]+|to|al?|至)\s*({_DATE}|\d\d[-/]\d\d)", re.I)
# A day of the month, perhaps with its weekday.
_DAY = re.compile(r"\s*(\d\d?)(?:\s+[^\d:]{1,9})?\s*")
# A time that a spreadsheet saved as its fraction of a day.
_DAY_FRACTION = re.compile(r"0[.,]\d{5,}")
# Where a grid has labelled rows, such as Duration, only these are punches.
_ROWS_OF_PUNCHES = ("intime", "outtime")


class Report:
    """One sheet that may be a report. `read_grid` and `read_cards` return whether it was."""

    def __init__(self, sheet: Sheet, head: list[Row], name: str, day_first: bool | None) -> None:
        self._sheet, self._name, self._day_first = sheet, name, day_first
        # The span as it is written, and its days in each order of day and month that is possible.
        self._span = ""
        self._readings: list[list[date]] = []
        for row in head[:TITLE_ROWS]:
            if self._take_span(row):
                break
        self._title = self._span, next((cell for row in head for cell in row if cell.strip()), "")
        # The date of each column of a grid.
        self.days: dict[int, str] = {}
        # The shape of a grid with a row for each person, and the column that was named for it.
        self.shape = ""
        self.choices: Choices = {}

    def _take_span(self, row: Row) -> bool:
        """Returns whether a row names a span of days, which then holds for the rows below it."""
        cells = (times.in_ascii_digits(cell[:200]) for cell in row if len(cell) > 10)
        for span in filter(None, map(_SPAN.search, cells)):
            if readings := _days_of(span[1], span[2], self._day_first):
                self._span, self._readings = span[0], readings
                return True
        return False

    @property
    def has_span(self) -> bool:
        return bool(self._readings)

    def read_grid(
        self,
        collector: Collector,
        before: "Report | None",
        chosen: str,
        remembered: Mapping[str, Choices],
    ) -> bool:
        """Reads a grid, which may go on from the sheet `before` without numbering days again.

        `chosen` is the column of the staff number, if a person named one. `remembered` has earlier
        choices, by shape.
        """
        days = before.days if before and before._title == self._title else {}
        staff_at = name_at = None
        left: Row = []
        people_rows: list[Row] = []
        first_span = self._span, self._readings
        # The staff number's cell, the name, and each day's cells with the row of its first.
        blocks: list[tuple[str, str, dict[str, tuple[int, list[str]]]]] = []
        for index, row in enumerate(self._sheet.rows()):
            # Reports of several months may have been joined, and each numbers its days from 1.
            self._take_span(row)
            if numbered := self._days_across(row):
                days, left = numbered, row[: min(numbered)]
                # The days are no part of the shape, as months differ in length.
                self.shape = shape_of([REPORT, *map(plain, left)])
                named = chosen or remembered.get(self.shape, {}).get("staff", "")
                self.choices = {"staff": named} if named else {}
                staff_at = _named(left, named) if named else _headed(left, *STAFF_HEADINGS)
                name_at = _headed(left, Heading.NAME)
                continue
            if staff_at is not None:
                blocks.append((cell_at(row, staff_at), cell_at(row, name_at), {}))
                people_rows.append(row[: len(left)])
            elif (label := _headed(row, *STAFF_HEADINGS)) is not None:
                # eTimeTrackLite writes the number and the name in one cell.
                staff, _, name = _value_after(row, label).partition(" : ")
                blocks.append((staff, name or _value_after(row, _headed(row, Heading.NAME)), {}))
                continue
            elif plain("".join(row[: min(days, default=0)])) not in ("", *_ROWS_OF_PUNCHES):
                continue
            for column, day in days.items() if blocks else ():
                if _DAY_FRACTION.fullmatch(cell := cell_at(row, column)):
                    cell = _to_minute(times.from_date_number(cell))
                if times.has_time_of_day(times.in_ascii_digits(cell)):
                    blocks[-1][2].setdefault(day, (index, []))[1].append(cell)
        self.days = days
        self._span, self._readings = first_span
        listed = [" ".join(cells) for *_, its_days in blocks for _, cells in its_days.values()]
        if chosen and staff_at is None:
            return False
        # With one time in each cell and no label to say otherwise, they may be hours worked.
        if not listed or (staff_at is not None and all(map(times.parse_clock, listed))):
            return False
        if staff_at is not None and not self.choices:
            self._check_one_staff_column(left, staff_at, people_rows)
            self._check_not_row_numbers(left, staff_at, [staff for staff, *_ in blocks])
        for staff, name, its_days in blocks:
            for day, (index, cells) in its_days.items():
                self._add(collector, index, staff, name, day, " ".join(cells))
        return True

    def _check_one_staff_column(self, header: Row, column: int, rows: list[Row]) -> None:
        """Asks a person if a grid has two columns, such as PIN and Employee ID, that differ."""
        values = {
            at: [cell for row in rows if re.search(r"\d", cell := cell_at(row, at))]
            for at, label in enumerate(header)
            if at == column or heading_of(label) in (Heading.ENROLMENT, Heading.STAFF)
        }
        if any(each and not are_same_numbers(each, values[column]) for each in values.values()):
            shown = {at: (header[at].strip(), each) for at, each in values.items() if each}
            raise column_question(self._name, "staff", shown)

    def _check_not_row_numbers(self, header: Row, column: int, cells: list[str]) -> None:
        """Asks a person if a grid's only numbers for people run 1, 2, 3 under "No." or the like."""
        numbers = [each for each in map(number, cells) if each is not None]
        is_counted = numbers == list(range(1, len(numbers) + 1))
        if numbers and is_counted and heading_of(header[column]) is Heading.NUMBER:
            shown = {column: (header[column].strip(), map(str, numbers))}
            doubt = "It runs 1, 2, 3, so it may be that it only counts the rows."
            raise column_question(self._name, "staff", shown, doubt)

    def read_cards(self, collector: Collector) -> bool:
        """Reads time cards, each of which has one person's days running down."""
        rows = list(self._sheet.rows())
        top = next((i for i, row in enumerate(rows) if self._begins_days(rows, i, row)), None)
        if top is None:
            return False
        starts = [at for at in range(len(rows[top])) if self._days_down(rows, top, at)]
        has_cards = False
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            labels = [row[start:end] for row in rows[:top]]
            staff, name = (
                next(
                    (_value_after(r, at) for r in labels if (at := _headed(r, *h)) is not None), ""
                )
                for h in (STAFF_HEADINGS, (Heading.NAME,))
            )
            has_cards |= bool(staff)
            for index, day in enumerate(self._days_down(rows, top, start) if staff else (), top):
                cells = filter(times.has_time_of_day, rows[index][start + 1 : end])
                self._add(collector, index, staff, name, day, " ".join(map(_to_minute, cells)))
        return has_cards

    def _add(
        self, collector: Collector, index: int, staff: str, name: str, day: str, text: str
    ) -> None:
        try:
            if listed := times.clocks_in(text):
                person = collector.person(
                    staff_number(staff, is_unicode=self._sheet.is_unicode), name
                )
                collector.add_day(day, person, listed, lambda text: _NO_DIRECTION)
        except ValueError as error:
            collector.set_aside(index, f"{staff}\t{day}\t{text}", REPORT, str(error))

    def _days_across(self, row: Row) -> dict[int, str]:
        """Returns the date of each column, if the row numbers the days of the span."""
        numbers = {at: int(m[1]) for at, cell in enumerate(row) if (m := _DAY.fullmatch(cell))}
        # A row that names a person has small numbers too.
        if len(numbers) < 3 and any(
            cell.strip() for at, cell in enumerate(row) if at not in numbers
        ):
            return {}
        return dict(zip(numbers, self._dates_of(list(numbers.values())), strict=False))

    def _begins_days(self, rows: list[Row], index: int, row: Row) -> bool:
        return any(self._days_down(rows, index, at) for at in range(min(len(row), 3)))

    def _days_down(self, rows: list[Row], top: int, column: int) -> list[str]:
        """Returns the date of each row from `top`, if a column numbers the days with weekdays."""
        numbers = []
        for row in rows[top : top + DAYS_MAX]:
            cell = cell_at(row, column)
            if cell.strip().isdigit() or not (match := _DAY.fullmatch(cell)):
                break
            numbers.append(int(match[1]))
        return self._dates_of(numbers)

    def _dates_of(self, numbers: list[int]) -> list[str]:
        """Returns the span's dates, if these are its days of the month.

        Some machines number a whole month, though the span ends sooner.
        """
        fitting = [
            days for days in self._readings if numbers[: len(days)] == [day.day for day in days]
        ]
        exact = [days for days in fitting if len(days) == len(numbers)] or fitting
        if len(exact) > 1:
            cause = (
                f"In {self._name}, nothing shows if {self._span} has the day or the month first."
            )
            raise UsageError(advise(cause, "give_date_order"))
        following = (exact[0][0] + n * DAY for n in range(len(numbers) if exact else 0))
        return [
            str(day) for day, wanted in zip(following, numbers, strict=False) if day.day == wanted
        ]


def _days_of(first: str, last: str, day_first: bool | None) -> list[list[date]]:
    """Returns the days from `first` to `last` in each possible order. `last` may lack its year."""
    orders = {None: (0, 1), True: (0,), False: (1,)}[day_first]
    found = []
    for order in orders:
        if not (start := times.date_readings(first)[order]):
            continue
        end = times.date_readings(last)[order]
        if len(last) == 5:
            ends = (times.date_readings(f"{int(start[:4]) + n}-{last}")[0] for n in (0, 1))
            end = next((each for each in ends if each >= start), "")
        length = (date.fromisoformat(end) - date.fromisoformat(start)).days + 1 if end else 0
        days = [date.fromisoformat(start) + n * DAY for n in range(min(length, DAYS_MAX + 1))]
        if 0 < length <= DAYS_MAX and days not in found:
            found.append(days)
    return found


def _headed(row: Row, *headings: Heading) -> int | None:
    """Returns the column of the first of `headings` that the row has, as that is the surest."""
    found = list(map(heading_of, row))
    return next((found.index(each) for each in headings if each in found), None)


def _named(header: Row, text: str) -> int | None:
    """Returns the column that a person named, by its heading or by its number from 1."""
    names = ((at, (plain(cell), str(at + 1))) for at, cell in enumerate(header))
    return next((at for at, its_names in names if plain(text) in its_names), None)


def _value_after(row: Row, label: int | None) -> str:
    """Returns the first cell after a label that has anything in it, unless that is a label too."""
    value = (
        next((cell for cell in row[label + 1 :] if cell.strip()), "") if label is not None else ""
    )
    return "" if heading_of(value) or value.rstrip().endswith((":", "\uff1a")) else value


def _to_minute(cell: str) -> str:
    """Rounds a time to the minute, as cards keep theirs as inexact fractions of a day."""
    if not (clock := times.parse_clock(cell)):
        return cell
    minutes = min(round(seconds_of(clock) / 60), 24 * 60 - 1)
    return f"{minutes // 60:02}:{minutes % 60:02}"
