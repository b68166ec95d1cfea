"""Parses a punch's direction and verify method."""

from punchlog.adapters.tables.cells import number, unformatted
from punchlog.adapters.tables.vocabulary import DIRECTIONS, METHODS, plain
from punchlog.events.punch import STATUS_NONE, VERIFY_UNKNOWN


def zkteco_codes(status_cell: str, verify_cell: str) -> tuple[int, int, str]:
    """Returns a ZKTeco row's status, verify method and code, or raises ValueError saying why."""
    status, verify = number(status_cell), number(verify_cell)
    if status is None or status > STATUS_NONE or verify is None:
        raise ValueError("damaged status or verify")
    return status, verify, ""


def direction_of(cell: str) -> int | None:
    """Returns the status that a word stands for. SmartPSS puts a number of its own beside it."""
    return DIRECTIONS.get(plain(cell).strip("0123456789"))


def labelled_codes(status_cell: str, verify_cell: str) -> tuple[int, int, str]:
    """Returns another maker's status, verify method and code, which is the direction's label."""
    code = "" if plain(status_cell) in ("", "none") else unformatted(status_cell.strip())[:32]
    status, verify = direction_of(status_cell), number(verify_cell)
    return (
        STATUS_NONE if status is None else status,
        METHODS.get(plain(verify_cell), VERIFY_UNKNOWN) if verify is None else verify,
        code if code.isprintable() else "",
    )
