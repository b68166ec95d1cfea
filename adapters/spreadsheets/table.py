"""A table that is to be written, held by columns, as that is quickest for long tables."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")

# A "code" is a few letters. A "count" and a "duration" (in minutes) are integers. A "day", a
# "time" of day and a "moment" (both together) are ISO text, which may be empty.
Kind = Literal["text", "code", "count", "duration", "day", "time", "moment"]


class Column(Struct, frozen=True):
    heading: str
    kind: Kind
    values: Sequence[Any]
    # What a workbook shows instead of the heading, where the column must be narrow.
    short_heading: str = ""


class Table(Struct, frozen=True, kw_only=True):
    """One sheet of a workbook."""

    name: str
    columns: list[Column]
    # A line above the headings.
    legend: str = ""
    # A code -> the background of its cells, like "#FFC7CE".
    colours: dict[str, str] = {}
    # For each row, the index of the row in the first table that its first cell links to.
    links: Sequence[int] = ()
    # Whether the headings have buttons that sort and filter, which hide a narrow one.
    has_filter: bool = True
    # What is printed if there are no rows.
    if_empty: str = ""

    @property
    def row_count(self) -> int:
        return len(self.columns[0].values)


def converted(values: Sequence[Any], convert: Callable[[Any], T]) -> list[T]:
    """Converts each value. Most values of a column recur, so each is converted only once."""
    results = {value: convert(value) for value in set(values)}
    return list(map(results.__getitem__, values))
