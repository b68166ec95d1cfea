"""Tells a column of people's numbers from one that numbers the rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter

from punchlog.adapters.machines.usb.codes import direction_of
from punchlog.adapters.machines.usb.sample import TableSample
from punchlog.adapters.tables import times
from punchlog.adapters.tables.cells import cell_at, number
from punchlog.adapters.tables.vocabulary import Heading, plain

# Fewer people than this may well punch in the order of their numbers.
_COUNTED_ROWS_MIN = 5
_COUNTED_SHARE_MIN = 0.8


def is_counter(values: Sequence[str]) -> bool:
    """Whether the values number rows: they mostly go up or down by one, or only ever one way."""
    numbers = [each for each in map(number, values) if each is not None]
    steps = [after - before for before, after in pairwise(numbers)]
    is_one_way = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return bool(steps) and (is_one_way or sum(abs(s) == 1 for s in steps) > 0.6 * len(steps))


def has_people(table: TableSample, column: int) -> bool:
    """Whether the values repeat as people's do, each with one name if the table has names."""
    values = table.values(column)
    if len(set(values)) == len(values) or _restarts_daily(table, column):
        return False
    for at in table.headed(Heading.NAME)[:1]:
        pairs = {(cell_at(row, column), plain(cell_at(row, at))) for row in table.rows}
        numbers, names = ({pair[side] for pair in pairs} for side in (0, 1))
        # Several people may share a name, or have none, but few have two numbers.
        return len(pairs) <= len(numbers) * 1.1 and len(names) * 2 > len(numbers)
    return not (is_counter(values) or _counts_each_day(table, column))


def has_many_names(table: TableSample, column: int) -> bool:
    """Whether the numbers mostly stand beside several names each, as no person's does."""
    for at in table.headed(Heading.NAME)[:1]:
        cells = ((cell_at(row, column).strip(), plain(cell_at(row, at))) for row in table.rows)
        pairs = {pair for pair in cells if all(pair)}
        # One change of a name, or of its spelling, is no sign.
        return len(pairs) > len({staff for staff, _ in pairs}) * 1.5 + 1
    return False


def may_number_attlog_rows(table: TableSample, column: int) -> bool:
    """Whether the first column of a table that is shaped like attlog.dat may number its rows."""
    if has_many_names(table, column):
        return True
    # A machine pads its staff numbers with spaces, and a spreadsheet does not pad row numbers.
    if all(cell_at(row, column).startswith(" ") for row in table.rows):
        return False
    values = table.values(column)
    has_names = any(
        table.mostly(at, lambda cell: plain(cell).isalpha() and direction_of(cell) is None)
        for at in table.headed(Heading.NAME, None)
    )
    fewest = 2 if has_names else _COUNTED_ROWS_MIN
    is_counted = len(set(values)) == len(values) >= fewest and is_counter(values)
    if is_counted or has_names:
        return is_counted or _restarts_daily(table, column)
    # Numbers such as 0001 are people's, if no other column has more than 0 and 1 to offer.
    others = (at for at, kind in enumerate(table.kinds) if kind == "other" and at != column)
    has_rival = any(set(table.values(at)) - {"0", "1"} for at in others)
    is_padded = all(re.fullmatch(r"0\d+", value) for value in values)
    return (has_rival or not is_padded) and _counts_each_day(table, column)


def _restarts_daily(table: TableSample, column: int) -> bool:
    """Whether the values run 1, 2, 3 down each day's rows."""
    return any(
        max(map(len, days), default=0) > 1
        and all([n for n, _ in day] == list(range(1, len(day) + 1)) for day in days)
        for days in _by_day(table, column)
    )


def _counts_each_day(table: TableSample, column: int) -> bool:
    """Whether the values count each day's rows, in a table that has no names to tell by.

    The count may start anywhere, run down, or have gaps where rows were deleted. People with one
    punch a day look the same in a table that is sorted by person, but their times are out of order.
    """
    for days in _by_day(table, column):
        pairs = [pair for day in days for pair in pairwise(day)]
        is_once_a_day = all(len({n for n, _ in day}) == len(day) for day in days)
        if len(pairs) < 2 or sum(map(len, days)) < _COUNTED_ROWS_MIN or not is_once_a_day:
            continue
        steps = Counter(after - before for (before, _), (after, _) in pairs)
        later = sum(before <= after for (_, before), (_, after) in pairs)
        earlier = sum(before >= after for (_, before), (_, after) in pairs)
        if min(max(steps[1], steps[-1]), max(later, earlier)) >= _COUNTED_SHARE_MIN * len(pairs):
            return True
    return False


def _by_day(table: TableSample, column: int) -> Iterator[list[list[tuple[int, str]]]]:
    """Yields, for each column of dates, each day's rows as their number and their time of day."""
    clock = next((at for at, kind in enumerate(table.kinds) if kind == "clock"), None)
    for dated in (at for at, kind in enumerate(table.kinds) if kind in ("stamp", "date")):
        rows = []
        for row in table.rows:
            if (found := number(cell_at(row, column))) is not None:
                day, time = times.split_stamp(cell_at(row, dated))
                time = time if table.kinds[dated] == "stamp" else cell_at(row, clock)
                rows.append((day or cell_at(row, dated), found, times.parse_clock(time)))
        yield [[row[1:] for row in of_day] for _, of_day in groupby(rows, itemgetter(0))]
