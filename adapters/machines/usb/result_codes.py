"""Asks which rows are punches, where a door's result is a code such as 0 or 1.

One maker writes 1 for a person who was let in, and another 0 for no error, so a person must say.
The answer names a column and its values, as in "Result:1" or "4:38+75", or is "all".
"""

import re
from collections import Counter
from itertools import combinations

from punchlog.adapters.machines.usb.codes import direction_of
from punchlog.adapters.machines.usb.layout import ACCEPTED
from punchlog.adapters.machines.usb.sample import TableSample
from punchlog.adapters.tables.cells import number
from punchlog.adapters.tables.questions import UnclearColumns
from punchlog.adapters.tables.vocabulary import DOORS, RESULT_WORDS, STATUS_HEADINGS, Heading, plain
from punchlog.events.problems import Problem, advise

ALL_ROWS = "all"
_CODE = re.compile(r"-?\d{1,5}|[ynft]")
_CODES_SHOWN_MAX = 12
# With no more codes than this, each set of them is offered as an answer.
_CODES_COMBINED_MAX = 4


def code_of(cell: str) -> str:
    """Returns a cell as it is compared with an answer, however a spreadsheet formatted it."""
    return cell.strip().casefold() if (found := number(cell)) is None else str(found)


def check_no_result_codes(table: TableSample) -> None:
    """Raises the question, if a column may say in codes that the machine refused an attempt."""
    columns = [at for at in range(table.width) if _has_result_codes(table, at)]
    if not columns:
        return
    parts = [f"In {table.name}, nothing shows which rows are attempts that the machine refused."]
    options = {}
    for at in columns:
        counts = Counter(map(code_of, table.values(at))).most_common(_CODES_SHOWN_MAX)
        codes = [code for code, _ in counts if _is_code(code)]
        parts.append(f"Column {at + 1} ({table.labels[at]}) has {', '.join(codes)}.")
        for size in range(1, max(len(codes), 2) if len(codes) <= _CODES_COMBINED_MAX else 2):
            for some in combinations(codes, size):
                wording = f"Those with {' or '.join(some)} under {table.labels[at]}"
                options[f"{at + 1}:{'+'.join(some)}"] = wording
    values = {"role": ACCEPTED, **options, ALL_ROWS: "All of them"}
    problem = Problem(tuple(parts), "unclear_column", values=values)
    raise UnclearColumns(advise(problem, "name_accepted_codes", column=str(columns[0] + 1)))


def _is_code(code: str) -> bool:
    return bool(_CODE.fullmatch(code)) or code in ("yes", "no", "true", "false")


def _has_result_codes(table: TableSample, column: int) -> bool:
    heading, label = table.headings[column], plain(table.labels[column])
    if heading is Heading.OUTCOME:
        # Under such a heading, No and False are understood.
        return table.mostly(column, lambda cell: _CODE.fullmatch(code_of(cell)))
    if heading is None:
        is_result = any(word in label for word in RESULT_WORDS)
    else:
        is_result = label in STATUS_HEADINGS and _is_of_a_door(table)
    return is_result and table.mostly(column, lambda cell: _is_code(code_of(cell)))


def _is_of_a_door(table: TableSample) -> bool:
    """Whether "Status" may be a result. It is the direction, unless a door or that has a column."""
    return any(
        plain(label) in DOORS or table.mostly(at, lambda cell: direction_of(cell) is not None)
        for at, label in enumerate(table.labels)
    )
