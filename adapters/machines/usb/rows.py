"""Parses a table's rows in one pass. Each is a punch, a heading or blank, or a bad row kept raw."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from punchlog.adapters.machines.usb.codes import labelled_codes, zkteco_codes
from punchlog.adapters.machines.usb.collecting import PEOPLE_MAX, Codes, Collector
from punchlog.adapters.machines.usb.exclusions import REFUSED, exclusion_reason
from punchlog.adapters.machines.usb.layout import ZKTECO, Layout
from punchlog.adapters.machines.usb.result_codes import code_of
from punchlog.adapters.tables import cells, times
from punchlog.adapters.tables.cells import cell_at
from punchlog.adapters.tables.sheet import Row, Sheet
from punchlog.adapters.tables.times import BAD_TIME
from punchlog.adapters.tables.vocabulary import STAFF_HEADINGS, Heading, heading_of, plain
from punchlog.events.failures import UsageError
from punchlog.events.punch import STATUS_NONE, STATUSES, VERIFY_UNKNOWN

# The most NUL bytes that can be a name's padding. Damage that joins the ends of two rows has more.
_NAME_PADDING_MAX = 24
_BREAK_OUT = 2
# A column may have another text in every row, and memory must not grow with the file.
_ACCEPTED_CELLS_MAX = 50_000
_KEY_HEADINGS = (*STAFF_HEADINGS, Heading.DATE, Heading.TIME)
_PLAIN_CLOCK = re.compile(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d", re.ASCII)


class _Seconds(dict[str, int]):
    """Each written time as its second of the day. One that is new is parsed, as there are many."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def __missing__(self, text: str) -> int:
        # Nearly all files write a time just so, and the full parser is several times slower.
        if _PLAIN_CLOCK.fullmatch(text):
            clock = f"T{text}"
        # An offset must be checked with its date, which the fast path does not do.
        elif not (clock := times.parse_clock(text)) or times.offset_of(text) is not None:
            raise KeyError(text)
        second = self[text] = self._collector.second(clock)
        return second


class RowParser:
    """Parses the rows of one sheet into a `Collector`."""

    def __init__(self, sheet: Sheet, layout: Layout, collector: Collector) -> None:
        self._sheet, self._layout, self._collector = sheet, layout, collector
        # What each cell that was met so far adds to a punch's integer.
        self._people: dict[tuple[str, str], int] = {}
        self._codes: dict[tuple[str, str], int] = {}
        self._seconds = _Seconds(collector)
        self._dates: dict[str, str] = {}
        # The cells of each excluding column that were met in a punch.
        self._accepted: dict[int, set[str]] = {
            at: set() for at in (*layout.excluding, *layout.accepted_codes)
        }
        # The number of cells in the last valid row. The fast path takes only rows of that width.
        self._usual_width = -1
        self._has_had_a_punch = False

    def read(self, rows: Iterator[Row], *, has_holes: bool) -> None:
        """Parses all the rows. `has_holes` says that the file has NUL bytes somewhere.

        The loop is a fast path for rows whose every field was seen before, as most were. It runs a
        row behind, because the last row may have been cut short.
        """
        layout, by_date = self._layout, self._collector.by_date
        staff_at, date_at, time_at = layout.staff, layout.date, layout.times[0]
        direction_at, method_at = layout.direction, layout.method
        name_at = layout.person_name
        people, codes, seconds, dates = self._people, self._codes, self._seconds, self._dates
        # A direction or a method is in `codes` only if it was accepted, so it needs no other check.
        watched = [
            each for each in self._accepted.items() if each[0] not in (direction_at, method_at)
        ]

        def needs_full_parse(row: Row) -> bool:
            for column, accepted in watched:
                if column >= len(row) or row[column] not in accepted:
                    return True
            return has_holes and "\0" in "".join(row)

        has_checks = has_holes or bool(watched)
        index, row, last = -1, Row(), next(rows, [])
        for index, following in enumerate(rows):
            row, last = last, following
            if len(row) == self._usual_width and not (has_checks and needs_full_parse(row)):
                if date_at is None:
                    day, _, clock = row[time_at].partition(" ")
                else:
                    day, clock = row[date_at], row[time_at]
                try:
                    direction = "" if direction_at is None else row[direction_at]
                    kind = codes[direction, "" if method_at is None else row[method_at]]
                    person = people[row[staff_at], "" if name_at is None else row[name_at]]
                    by_date[dates[day]].append(person + (kind + seconds[clock]))
                    continue
                except (KeyError, IndexError):
                    pass
            self._read_row(index, row)
        self._read_row(index + 1, last, last_but_one=row)

    def _read_row(self, index: int, row: Row, last_but_one: Row | None = None) -> None:
        """Parses one row in full. `last_but_one` is given only with the file's last row."""
        layout, text = self._layout, self._sheet.delimiter.join(row).rstrip("\x1a")
        if index < layout.first_row or not text.strip(' \t,;|"\x1a\xa0\ufeff'):
            return
        row = [*row[:-1], row[-1].rstrip("\x1a")]
        try:
            if text.count("\0") > (0 if layout.name == ZKTECO else _NAME_PADDING_MAX):
                self._salvage(text)
                raise ValueError("a hole of NUL bytes")
            if last_but_one and self._is_cut(row, last_but_one):
                raise ValueError("the file ends in the middle of this row")
            self._add(row)
        except ValueError as error:
            self._check_not_another_header(index, row)
            if not self._is_decoration(row, text):
                self._collector.set_aside(index, text, layout.name, str(error))

    def _add(self, row: Row) -> None:
        """Collects the row's punches, or raises ValueError with the reason."""
        layout, collector = self._layout, self._collector
        if layout.lists_times or len(layout.times) > 1:
            self._check_is_punch(row)
            return self._add_listed(row) if layout.lists_times else self._add_stamps(row)
        day, clock = self._time(row, layout.times[0])
        if not clock and len(row) > layout.width and layout.person_name is not None:
            row = cells.without_split_name(row, layout.person_name)
            day, clock = self._time(row, layout.times[0])
        if len(row) < layout.width:
            raise ValueError("too few fields")
        if not clock:
            raise ValueError(BAD_TIME)
        if any(map(times.is_stamp, row[max(layout.width, len(layout.labels) - 1) :])) and (
            len(row) > len(layout.header)
        ):
            raise ValueError("two rows run together")
        self._check_is_punch(row)
        written = cell_at(row, layout.direction), cell_at(row, layout.method)
        if written not in self._codes:
            self._codes[written] = collector.codes(self._meaning(*written))
        person = self._person(row)
        collector.by_date[day].append(person | self._codes[written] | collector.second(clock))
        self._has_had_a_punch = True
        if layout.half_of_day is None:
            self._usual_width = len(row)
        return None

    def _check_is_punch(self, row: Row) -> None:
        """Raises ValueError if the row is a refused attempt, or a total."""
        for column, accepted in self._accepted.items():
            if (cell := cell_at(row, column)) not in accepted:
                if codes := self._layout.accepted_codes.get(column):
                    if code_of(cell) not in codes:
                        raise ValueError(REFUSED)
                elif reason := exclusion_reason(cell, self._layout.excluding[column]):
                    raise ValueError(reason)
                if len(accepted) < _ACCEPTED_CELLS_MAX:
                    accepted.add(cell)

    def _add_stamps(self, row: Row) -> None:
        """Collects a row that has a date and a time in each of several columns."""
        collector = self._collector
        filled = [at for at in self._layout.times if re.search(r"\d", cell_at(row, at))]
        found = [self._time(row, at) for at in filled]
        for day, clock in (each for each in found if all(each)):
            punch = self._person(row) | collector.codes(labelled_codes("", ""))
            collector.by_date[day].append(punch | collector.second(clock))
        if not all(clock for _, clock in found):
            raise ValueError(BAD_TIME)

    def _add_listed(self, row: Row) -> None:
        """Collects a row that has all of a person's punches of one day, which may be none."""
        layout = self._layout
        listed = [each for at in layout.times for each in times.clocks_in(cell_at(row, at))]
        # In columns such as In and Out, programs write 00:00 where there was no punch.
        has_zero = len(layout.times) > 1 and any(clock == times.MIDNIGHT for clock, _ in listed)
        if has_zero:
            listed = [each for each in listed if each[0] != times.MIDNIGHT]
        if listed:
            if not self._collector.is_date(day := times.date_part(cell_at(row, layout.date))):
                raise ValueError(BAD_TIME)
            meaning = partial(labelled_codes, verify_cell="")
            self._collector.add_day(day, self._person(row), listed, meaning)
            if has_zero:
                raise ValueError("00:00 was left out, as it may mean that there was no punch")

    def _time(self, row: Row, column: int) -> tuple[str, str]:
        """Returns the date as it is written and the time in `column`, or two empty strings."""
        layout = self._layout
        date_cell, clock_text = cell_at(row, layout.date), cell_at(row, column)
        if layout.has_date_numbers:
            date_cell, clock_text = map(times.from_date_number, (date_cell, clock_text))
        if layout.date is None:
            date_cell, clock_text = times.split_stamp(clock_text)
        if layout.half_of_day is not None:
            clock_text += f" {cell_at(row, layout.half_of_day)}"
        day, clock = times.date_part(date_cell), times.parse_clock(clock_text)
        if not (clock and self._collector.is_date(day)):
            return "", ""
        self._dates[date_cell] = day
        if (offset := times.offset_of(clock_text)) is not None:
            self._collector.note_offset(day, clock, offset)
        return day, clock

    def _person(self, row: Row) -> int:
        layout, cell = self._layout, cell_at(row, self._layout.staff)
        name = cell_at(row, layout.person_name)
        if (person := self._people.get((cell, name))) is None:
            staff = cells.staff_number(cell, is_unicode=self._sheet.is_unicode)
            if layout.name == ZKTECO and not staff.isdigit() and self._is_corrupt(row, staff):
                raise ValueError("damaged staff number")
            person = self._collector.person(staff, name)
            # A column of free text that was taken for names would fill the memory.
            if len(self._people) < 2 * PEOPLE_MAX:
                self._people[cell, name] = person
        return person

    def _is_corrupt(self, row: Row, staff: str) -> bool:
        """Whether a row of attlog.dat with letters for a person is from worn-out memory."""
        status = cells.number(cell_at(row, self._layout.direction))
        work_code = cells.number(row[self._layout.width - 1])
        is_usual = (
            status in (*STATUSES, STATUS_NONE) and work_code is not None and work_code < 10**6
        )
        return not (is_usual and re.fullmatch(r"[\w/ -]+", staff))

    def _meaning(self, direction: str, method: str) -> Codes:
        """Returns the status, verify method and code that these two cells stand for."""
        if self._layout.name == ZKTECO:
            known_method = str(VERIFY_UNKNOWN) if self._layout.method is None else method
            return zkteco_codes(direction, known_method)
        status, verify, code = labelled_codes(direction, method)
        is_break = self._layout.out_is_break and plain(direction) == "out"
        return _BREAK_OUT if is_break else status, verify, code

    def _salvage(self, text: str) -> None:
        """Recovers the whole ZKTeco rows on either side of a run of NUL bytes.

        The row after it must start with padding, as nothing else shows that its staff number lost
        no digit.
        """
        if self._layout.name == ZKTECO:
            before, after = text.partition("\0")[0], text.rpartition("\0")[2]
            for piece in (before, after if after.startswith(" ") else ""):
                with suppress(ValueError):
                    self._add(piece.split(self._sheet.delimiter))

    def _is_cut(self, row: Row, row_before: Row) -> bool:
        """Whether the last row ends in a time with fewer parts than the one above it.

        If it ends in the staff number, nothing can show whether that is whole.
        """
        layout = self._layout
        if len(row) == layout.staff + 1 < len(row_before):
            return True
        above = cell_at(row_before, layout.times[0])
        return (
            len(row) == layout.times[0] + 1
            and not layout.lists_times
            and times.has_time_of_day(above)
            and times.count_parts(row[-1]) < times.count_parts(above)
        )

    def _check_not_another_header(self, index: int, row: Row) -> None:
        """Refuses joined files whose columns differ, as the later rows would be misread."""

        def places(header: Row) -> dict[Heading | None, int]:
            headings = [heading_of(cell) for cell in header if cell.strip()]
            return {each: at for at, each in enumerate(headings) if each in _KEY_HEADINGS}

        theirs, ours = places(row), places(self._layout.header)
        if theirs.keys() & STAFF_HEADINGS and Heading.TIME in theirs and self._has_had_a_punch:
            # A machine's "No" numbers its rows, and joining files often damages that first cell.
            if {Heading.ENROLMENT, Heading.STAFF} & ours.keys():
                theirs.pop(Heading.NUMBER, None)
                ours.pop(Heading.NUMBER, None)
            if theirs != ours:
                raise UsageError(
                    f"Line {index + 1} begins another table, whose columns differ from those "
                    "above. Save each table as a file of its own, and import both."
                )

    def _is_decoration(self, row: Row, text: str) -> bool:
        """Whether a row is a title, or a header repeated on each page or in joined files."""
        layout = self._layout
        is_title = not (layout.header or self._has_had_a_punch or "\0" in text)
        if is_title and not times.has_time_of_day(text):
            return True
        return bool(layout.header) and plain("".join(row)) == plain("".join(layout.header))
