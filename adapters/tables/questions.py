"""Asks a person which column of a table is meant, and reads the answer."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from punchlog.adapters.tables.cells import number
from punchlog.adapters.tables.vocabulary import plain
from punchlog.events.failures import UsageError
from punchlog.events.problems import Problem, advise

_ROLE_WORDS = {
    "staff": "staff number",
    "time": "time of a punch",
    "date": "date of a punch",
    "number": "staff number",
    "machine_number": "number on the machines",
    "name": "name",
    "joined": "joining date",
    "left": "leaving date",
}


class UnclearColumns(UsageError):
    """A person must say which columns to read, or has named one that the table lacks."""


def column_question(
    name: str, role: str, columns: Mapping[int, tuple[str, Iterable[str]]], why: str = ""
) -> UnclearColumns:
    """Returns the error that asks which column has a role, given each one's label and values."""
    options = {}
    for at, (label, values) in columns.items():
        samples = islice(dict.fromkeys(values), 3)
        shown = ", ".join("".join(filter(str.isprintable, each[:30])) for each in samples)
        heading = f" ({label})" if label != f"column {at + 1}" else ""
        options[str(at + 1)] = f"Column {at + 1}{heading} has {shown}"
    doubt = "which column has" if len(columns) > 1 else "whether this column has"
    cause = f"In {name}, nothing shows {doubt} the {_ROLE_WORDS[role]}."
    parts = (cause, *(f"{text}." for text in options.values()), *filter(None, [why]))
    problem = Problem(parts, "unclear_column", values={"role": role, **options})
    code = "name_time_columns" if role == "time" and len(columns) > 1 else "name_column"
    return UnclearColumns(advise(problem, code, role=role))


def named_column(name: str, labels: Sequence[str], text: str) -> int:
    """Returns the column of the file `name` that a person gave by heading, or by number from 1."""
    same = [at for at, label in enumerate(labels) if plain(label) == plain(text)]
    if not same and 0 < (number(text) or 0) <= len(labels):
        same = [(number(text) or 0) - 1]
    if len(same) != 1:
        how = "several columns" if same else "no column"
        choices = ", ".join(f"{at + 1} ({label})" for at, label in enumerate(labels))
        raise UnclearColumns(f"{name} has {how} {text!r}. Give one of {choices}.")
    return same[0]
