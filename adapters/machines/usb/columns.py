"""Finds the columns of a table of punches, from its headings and from its values.

Where two readings are possible, a person is asked. The rules are:

1. The time is the one column of dates with times, or the one pair of a date and a time. Among
   several, a heading may decide. A time of day under an unknown heading may be a duration, and so
   may 8.50 or a column of 00:00 under any.
2. The staff number is the column with a telling heading, such as "AC-No." or "Employee ID". Two
   such columns must agree. A heading such as "No." counts only where there is none, and only if its
   values repeat, as a person's do.
3. With no headings, it is the only column that can be one, if it has more values than an office has
   machines. ZKTeco's attlog.dat is known by the shape of its rows. A column under an unknown
   heading may hold cards or phone numbers, so it is never taken unasked.
4. The direction is a column of words such as "Check In". Numbers mean nothing outside attlog.dat.
5. Where a door's result is a code, a person says which codes are punches.

For example, `No.` is the staff number under these headings, unless it runs 1, 2, 3:

    Department,Name,No.,Date/Time,Location ID
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from punchlog.adapters.machines.usb.codes import direction_of
from punchlog.adapters.machines.usb.exclusions import excluding_columns
from punchlog.adapters.machines.usb.layout import ACCEPTED, ZKTECO, Choices, Layout
from punchlog.adapters.machines.usb.numbering import (
    has_many_names,
    has_people,
    is_counter,
    may_number_attlog_rows,
)
from punchlog.adapters.machines.usb.result_codes import ALL_ROWS, check_no_result_codes, code_of
from punchlog.adapters.machines.usb.sample import TableSample, is_listing
from punchlog.adapters.tables import times
from punchlog.adapters.tables.cells import are_same_numbers, cell_at, number, staff_number
from punchlog.adapters.tables.questions import UnclearColumns, column_question, named_column
from punchlog.adapters.tables.sheet import Row
from punchlog.adapters.tables.vocabulary import HALVES_OF_DAY, Heading, plain

# The number of rows that `find_layout` looks at.
HEAD_ROWS = 2300
# A column with no more values than this may hold the numbers of machines, or codes.
_FEW_VALUES = 12
_STAFF_LIKE = re.compile(r"(?=.*\d)[A-Za-z0-9_/-]{1,24}")
_LAYOUT_NAMES = {"enno": "fk", "personid": "hikvision"}
# Hours worked, such as 8.50, look like a time of day that is written with a full stop.
_DECIMAL = re.compile(r"\d\d?[.,]\d\d?")


def find_layout(
    head: list[Row], name: str, choices: Choices, remembered: Mapping[str, Choices]
) -> Layout | None:
    """Returns the layout of the table that begins with these rows, or None if it has no punches.

    `remembered` has earlier choices, by shape. Raises `UnclearColumns`.
    """
    table = TableSample(head, name)
    if not table.rows:
        return None
    choices = {**_still_fitting(table, remembered.get(table.shape, {})), **choices}
    choices.pop("sheet", None)
    chosen = {
        role: _named_columns(table, role, text)
        for role, text in choices.items()
        if role != ACCEPTED
    }
    date, clocks = _time_columns(table, chosen.get("date"), chosen.get("time"))
    if not clocks:
        return None
    after_time = max(clocks) + 1
    half_of_day = _half_of_day_column(table, after_time)
    used = {*clocks} if date is None else {date, *clocks}
    after_time += half_of_day == after_time
    attlog_numbers = _count_attlog_numbers(table, min(used), after_time, "staff" in chosen)
    if "staff" in chosen or attlog_numbers:
        staff = chosen.get("staff", [min(used) - 1])[0]
    elif (found := _staff_column(table, used)) is not None:
        staff = found
    else:
        return None
    if staff in used:
        raise UnclearColumns(f"In {name}, the staff number and the time cannot be in one column.")
    direction = chosen["direction"][0] if "direction" in chosen else _direction_column(table)
    lists_times = date is not None and (len(clocks) > 1 or _lists_times(table, clocks[0]))
    if not (lists_times or ACCEPTED in choices):
        check_no_result_codes(table)
    layout = Layout(
        name=_LAYOUT_NAMES.get(plain(table.labels[staff]), "table"),
        shape=table.shape,
        choices=choices,
        header=table.header,
        first_row=table.first_row,
        labels=table.labels,
        staff=staff,
        date=date,
        times=clocks,
        lists_times=lists_times,
        half_of_day=half_of_day,
        has_date_numbers=table.has_date_numbers,
        direction=None if lists_times or len(clocks) > 1 else direction,
        out_is_break=any(plain(cell) in ("cin", "cout") for cell in table.values(direction)),
        method=next(iter(table.headed(Heading.METHOD)), None),
        person_name=next(iter(chosen.get("name") or table.headed(Heading.NAME)), None),
        excluding=excluding_columns(table, lists_times=lists_times),
        accepted_codes=_accepted_codes(table, choices.get(ACCEPTED, ALL_ROWS)),
        width=max(staff, *used) + 1,
    )
    if attlog_numbers and staff == min(used) - 1 and "direction" not in chosen:
        # After the time come the machine, the status, the method and a work code. Some firmware
        # leaves one out, and then only the status is certain.
        method = after_time + 2 if attlog_numbers == 4 else None
        width = after_time + attlog_numbers
        return replace(layout, name=ZKTECO, direction=after_time + 1, method=method, width=width)
    return layout


def _still_fitting(table: TableSample, earlier: Choices) -> Choices:
    """Returns the choices that were made for a table of this shape, unless they no longer fit.

    Tables with no headings can have one shape and yet keep the person in different columns.
    """
    if table.header or not (staff := number(earlier.get("staff", ""))):
        return earlier
    others = [at for at in range(table.width) if at != staff - 1 and table.kinds[at] == "other"]
    values = table.values(staff - 1)
    is_row_or_machine = len(set(values)) in (1, len(values))
    has_rival = any(
        _is_staff_like(table, at) and 1 < len(set(table.values(at))) < len(table.values(at))
        for at in others
    )
    return {} if is_row_or_machine and has_rival else earlier


def _half_of_day_column(table: TableSample, after_time: int) -> int | None:
    """Returns the column that has only AM or PM: it is headed so, or follows the time."""

    def has_halves(column: int) -> bool:
        # Under a heading, A and P alone may stand for absent and present.
        is_headed = bool(plain(cell_at(table.header, column)))
        words = HALVES_OF_DAY.keys() - ({"a", "p"} if is_headed else set())
        return table.mostly(column, lambda cell: plain(cell) in words)

    headed = [at for at, label in enumerate(table.labels) if plain(label) == "ampm"]
    # Under a known heading, such as Shift, AM and PM say nothing about the time.
    beside = [] if any(table.headings[after_time : after_time + 1]) else [after_time]
    return next(filter(has_halves, headed + beside), None)


def _named_columns(table: TableSample, role: str, text: str) -> tuple[int, ...]:
    """Returns the columns that a person means. Only the time may have several, joined by +."""
    parts = text.split("+") if role == "time" else [text]
    return tuple(named_column(table.name, table.labels, part) for part in parts)


def _accepted_codes(table: TableSample, answer: str) -> dict[int, frozenset[str]]:
    """Returns the column and the codes that an answer such as "Result:1" names."""
    if plain(answer) == ALL_ROWS:
        return {}
    label, _, codes = answer.rpartition(":")
    if not (label and codes):
        raise UnclearColumns(
            f"Give the accepted rows as a column and its values, such as Result:1, or {ALL_ROWS}."
        )
    [column] = _named_columns(table, ACCEPTED, label)
    return {column: frozenset(map(code_of, codes.split("+")))}


def _lists_times(table: TableSample, column: int) -> bool:
    """Whether a column's cells list several times each."""
    return any(is_listing(c) and not times.parse_clock(c) for c in table.values(column)) and (
        table.headings[column] is Heading.TIMES or table.mostly(column, is_listing)
    )


def _time_columns(
    table: TableSample, date: tuple[int, ...] | None, chosen: tuple[int, ...] | None
) -> tuple[int | None, tuple[int, ...]]:
    """Returns the column of the date, if it has its own, and those of the time."""
    usable = set(range(table.width)) - set(table.headed(Heading.OTHER))
    stamps = [at for at in sorted(usable) if table.kinds[at] == "stamp"]
    dates = [at for at in sorted(usable) if table.kinds[at] == "date"]
    clocks = [
        at
        for at in sorted(usable - {*stamps, *dates})
        if dates and (table.kinds[at] == "clock" or table.mostly(at, is_listing))
    ]
    if chosen is None:
        chosen = _time_among(table, stamps, dates, clocks)
    if not chosen or (date is None and table.kinds[chosen[0]] == "stamp"):
        return None, chosen
    if date is None and not dates:
        raise UnclearColumns(f"{table.name} has no column of dates to go with that time.")
    # A staff number such as 20200101 looks like a date too.
    likely = _with_heading(table, dates, Heading.DATE) or dates
    return (date[0] if date else _choose(table, "date", likely)), chosen


def _time_among(
    table: TableSample, stamps: list[int], dates: list[int], clocks: list[int]
) -> tuple[int, ...]:
    """Returns the column of the time, given those with dates and times, dates, and times."""
    if not (found := stamps + clocks):
        return ()
    likely = (
        _with_heading(table, clocks, Heading.TIMES)
        or _with_heading(table, found, Heading.TIME)
        or found
    )
    if table.headings[likely[0]] is not Heading.TIMES:
        # Beside "Time", a column such as "Time Out" has punches too.
        directed = [at for at in found if direction_of(table.labels[at]) is not None]
        likely = sorted({*likely, *directed})
    if len(likely) > 1 and likely[0] in stamps and _show_one_time(table, likely):
        return (likely[0],)
    if len(likely) == 1 and likely[0] in clocks and _may_be_hours(table, likely[0]):
        return (_choose(table, "time", sorted(found), is_sure=False),)
    is_durations = table.headings[likely[0]] is None and (
        bool(_with_heading(table, dates, Heading.DATE)) or ":" not in table.values(likely[0])[0]
    )
    return (_choose(table, "time", likely, is_sure=likely[0] in stamps or not is_durations),)


def _may_be_hours(table: TableSample, column: int) -> bool:
    """Whether a column has nothing but 00:00, or mostly decimal numbers such as 8.50."""
    cells = [c for c in table.values(column) if times.parse_clock(c) != times.MIDNIGHT]
    cells = [cell for cell in cells if re.search(r"\d", cell)]
    return sum(bool(_DECIMAL.fullmatch(cell)) for cell in cells) * 2 >= len(cells)


def _show_one_time(table: TableSample, columns: list[int]) -> bool:
    """Whether these columns all give the same minute, as where a time is also split in two."""

    def minute(cell: str) -> str:
        return times.parse_clock(times.split_stamp(cell)[1] or cell)[:6]

    return all(len({minute(cell_at(row, at)) for at in columns}) == 1 for row in table.rows)


def _count_attlog_numbers(table: TableSample, time: int, after: int, is_staff_named: bool) -> int:
    """Returns how many numbers follow the time, if this is ZKTeco's attlog.dat, and else 0.

    No other count than 3 or 4 is accepted: in a saved ADMS upload the status comes first.
    """
    staff, counts = time - 1, Counter[int]()
    for row in table.rows:
        is_number = [number(cell) is not None for cell in row[after:]]
        counts[sum(is_number) if all(is_number[:3]) and not any(is_number[4:]) else 0] += 1
    numbers = counts.most_common(1)[0][0]
    is_first = staff >= 0 and not any(table.values(at) for at in range(staff))
    is_headed_otherwise = set(table.headed(Heading.ENROLMENT, Heading.STAFF)) - {staff} or (
        any(table.headings) and (numbers == 3 or staff in table.headed(Heading.OTHER))
    )
    if numbers < 3 or not is_first or is_headed_otherwise:
        return 0
    # The first column might number rows or machines, with the person after the time.
    people, machines = table.values(staff), set(map(number, table.values(after))) - {None}
    is_odd = len(machines) > 1 and (len(machines) > len(set(people)) or is_counter(people))
    is_odd = is_odd or (not is_staff_named and may_number_attlog_rows(table, staff))
    return 0 if is_odd or not people else numbers


def _staff_column(table: TableSample, used: set[int]) -> int | None:
    """Returns the column of the staff number, or None if no column but those `used` can be it."""
    possible = [
        at
        for at in table.headed(Heading.NUMBER, None)
        if at not in used and table.kinds[at] in ("other", "date") and _is_staff_like(table, at)
    ]
    if found := _headed_as_staff(table, used):
        # A heading such as "Staff" may stand over names, or over the numbers of rows.
        is_names = table.headings[found[0]] is Heading.STAFF and not _has_digits(table, found[0])
        if is_names or has_many_names(table, found[0]):
            return _choose(table, "staff", sorted(found + possible), is_sure=False)
        return _choose(table, "staff", sorted(found))
    if not possible:
        return None
    headed = [at for at in _with_heading(table, possible, Heading.NUMBER) if has_people(table, at)]
    if len(headed) == 1 and table.headed(Heading.NAME):
        return headed[0]
    varied = [at for at in possible if has_people(table, at) and len(set(table.values(at))) > 1]
    is_sure = (
        len(varied) == 1
        and (varied == headed or not table.header)
        and len(set(table.values(varied[0]))) > _FEW_VALUES
    )
    return _choose(table, "staff", varied if is_sure else possible, is_sure=is_sure)


def _headed_as_staff(table: TableSample, used: set[int]) -> list[int]:
    """Returns the columns with a telling heading that differ, the machine's own numbers first."""
    enrolment, staff = (
        [at for at in table.headed(heading) if at not in used and table.values(at)]
        for heading in (Heading.ENROLMENT, Heading.STAFF)
    )
    found: list[int] = []
    for at in enrolment + [at for at in staff if not enrolment or _has_digits(table, at)]:
        if not any(are_same_numbers(table.values(at), table.values(other)) for other in found):
            found.append(at)
    return found


def _has_digits(table: TableSample, column: int) -> bool:
    return any(re.search(r"\d", cell) for cell in table.values(column))


def _is_staff_like(table: TableSample, column: int) -> bool:
    def is_staff(cell: str) -> bool:
        try:
            return bool(_STAFF_LIKE.fullmatch(staff_number(cell)))
        except ValueError:
            return False

    return len(table.values(column)) * 2 > len(table.rows) and table.mostly(column, is_staff)


def _direction_column(table: TableSample) -> int | None:
    """Returns the first column of direction words, or else one that is only headed as such."""

    def is_word(cell: str) -> bool:
        return direction_of(cell) is not None

    def is_place(column: int) -> bool:
        """Whether the one word in a column may be the name of a door, such as Entrada."""
        is_alike = len(set(table.values(column))) == 1
        return is_alike and len(plain(table.labels[column])) > 2 and bool(headed)

    headed = table.headed(Heading.DIRECTION)
    worded = [at for at in headed if any(map(is_word, table.values(at)))]
    others = table.headed(Heading.OUTCOME, None)
    worded += [at for at in others if table.mostly(at, is_word) and not is_place(at)]
    return next(iter(worded + headed), None)


def _with_heading(table: TableSample, columns: Iterable[int], heading: Heading) -> list[int]:
    return [at for at in columns if table.headings[at] is heading]


def _choose(table: TableSample, role: str, columns: list[int], *, is_sure: bool = True) -> int:
    """Returns the one column, or raises the error that asks a person to choose."""
    if len(columns) == 1 and is_sure:
        return columns[0]
    shown = {at: (table.labels[at], table.values(at)) for at in columns}
    raise column_question(table.name, role, shown)
