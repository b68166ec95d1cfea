"""Finds rows that have a person and a time, and yet are no punch: refused attempts, and totals."""

from collections.abc import Iterable

from punchlog.adapters.machines.usb.sample import TableSample
from punchlog.adapters.tables.cells import TOTAL_ROW
from punchlog.adapters.tables.vocabulary import (
    ADMISSIONS,
    BARE_FAILURES,
    FAILURES,
    REFUSALS,
    TOTALS,
    Heading,
    plain,
)

REFUSED = "the machine refused this attempt"
_ABOUT_THE_ATTEMPT = (Heading.OUTCOME, Heading.DIRECTION, Heading.METHOD)


def exclusion_reason(cell: str, heading: Heading | None) -> str:
    """Returns why a row with this cell under this heading is no punch, or "" if it may be one."""
    text = plain(cell)
    if heading is Heading.NAME:
        return TOTAL_ROW if text in TOTALS else ""
    is_refused = (
        _has_any(text, REFUSALS)
        or (heading in _ABOUT_THE_ATTEMPT and _has_any(text, FAILURES))
        or (heading is Heading.OUTCOME and text in BARE_FAILURES)
    )
    return REFUSED if is_refused else ""


def excluding_columns(table: TableSample, *, lists_times: bool) -> dict[int, Heading | None]:
    """Returns the columns that can show that a row is no punch, with their headings.

    Each is checked in every row, so a name or an unknown column counts only if the sample gives
    cause. A row that lists a day's times is no single attempt, whatever its status says.
    """

    def gives_cause(column: int) -> bool:
        heading = table.headings[column]
        return table.kinds[column] == "other" and any(
            exclusion_reason(cell, heading)
            or (heading is None and _has_any(plain(cell), ADMISSIONS))
            for cell in set(table.values(column))
        )

    found = list(filter(gives_cause, table.headed(Heading.NAME)))
    if not lists_times:
        found += [*table.headed(*_ABOUT_THE_ATTEMPT), *filter(gives_cause, table.headed(None))]
    return {at: table.headings[at] for at in found}


def _has_any(text: str, words: Iterable[str]) -> bool:
    return any(word in text for word in words)
