"""Describes where a table keeps each field of a punch."""

from collections.abc import Iterable, Mapping
from hashlib import sha256

from msgspec import Struct

from punchlog.adapters.tables.sheet import Row
from punchlog.adapters.tables.vocabulary import Heading

ZKTECO = "zkteco"
ACCEPTED = "accepted"
# What a person can name with --columns.
ROLES = ("staff", "time", "date", "direction", "name", "sheet", ACCEPTED)

# A role -> the column that a person named for it, by its heading or by its number from 1.
Choices = Mapping[str, str]


def shape_of(columns: Iterable[str]) -> str:
    """Returns the key under which a person's choices are remembered for such columns."""
    return sha256(" ".join(columns).strip().encode()).hexdigest()[:16]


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
