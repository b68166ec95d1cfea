"""Describes where a table keeps each field of a punch."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from itertools import islice

from msgspec import Struct

from punchlog.adapters.machines.usb.vocabulary import Heading
from punchlog.adapters.tables.sheet import Row
from punchlog.events.failures import UsageError
from punchlog.events.problems import Problem, advise

ZKTECO = "zkteco"
ACCEPTED = "accepted"
# What a person can name with --columns.
ROLES = ("staff", "time", "date", "direction", "name", "sheet", ACCEPTED)
_ROLE_WORDS = {"staff": "staff number", "time": "time of a punch", "date": "date of a punch"}

# A role -> the column that a person named for it, by its heading or by its number from 1.
Choices = Mapping[str, str]


class UnclearColumns(UsageError):
    """A person must say which columns to read, or has named one that the table lacks."""


def shape_of(columns: Iterable[str]) -> str:
    """Returns the key under which a person's choices are remembered for such columns."""
    return sha256(" ".join(columns).strip().encode()).hexdigest()[:16]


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


class Layout(Struct, frozen=True, kw_only=True):
    """Where a table keeps each field of a punch. Rows and columns count from 0."""

    name: str
    # The same for tables with the same columns, so that a person's choices can be remembered.
    shape: str
    choices: Choices
    # The header as it is in the file, and the first row after it. All above that are titles.
    header: Row
    first_row: int
    # What to call each column.
    labels: list[str]
    staff: int
    # Set where the date has a column of its own.
    date: int | None
    # A row has a punch in each of these.
    times: tuple[int, ...]
    # Whether a row has its date once, with any number of that day's times.
    lists_times: bool = False
    # A column that has only AM or PM.
    half_of_day: int | None = None
    has_date_numbers: bool = False
    direction: int | None = None
    # ZKTime writes "Out" for a break, beside "C/In" and "C/Out".
    out_is_break: bool = False
    method: int | None = None
    person_name: int | None = None
    # The columns that can show that a row is no punch, with their headings.
    excluding: Mapping[int, Heading | None] = {}
    # A column of results, with those that a person said mean a punch.
    accepted_codes: Mapping[int, frozenset[str]] = {}
    # A row with fewer cells was cut short.
    width: int

    def as_choices(self) -> Choices:
        """Returns the choices that find the same staff number and time in a like table."""
        found = {"staff": str(self.staff + 1), "time": "+".join(str(at + 1) for at in self.times)}
        return {**self.choices, **found} | (
            {} if self.date is None else {"date": str(self.date + 1)}
        )

    def described(self) -> dict[str, str]:
        """Returns the label of the column that has each role."""
        columns = {"staff": self.staff, "date": self.date, "time": self.times[0]}
        columns |= {"direction": self.direction, "name": self.person_name}
        found = {role: self.labels[at] for role, at in columns.items() if at is not None}
        return found | {"time": "+".join(self.labels[at] for at in self.times)}
