"""What HR's spreadsheets say, once they are read and before they meet the staff list."""

from collections.abc import Sequence

from msgspec import Struct

from punchlog.events.failures import UsageError
from punchlog.events.people import Mark
from punchlog.events.problems import Problem

FILE_BYTES_MAX = 16 * 2**20
MISTAKES_SHOWN = 10


class StaffRow(Struct, frozen=True, gc=False):
    """One person in a staff sheet. A blank cell is an empty string."""

    # As a message names it, such as "row 7 of Active".
    place: str
    number: str
    machine_number: str = ""
    name: str = ""
    department: str = ""
    joined: str = ""
    left: str = ""
    # A status, or the name of the sheet, says so.
    has_left: bool = False


class RosterCell(Struct, frozen=True, gc=False):
    """What a roster's cell means. One with no field set is not understood."""

    text: str
    # A shift's name, or `DAY_OFF`.
    shift: str = ""
    mark: Mark | None = None
    is_holiday: bool = False
    # Why it is not understood, as the end of a sentence.
    mistake: str = ""


class RosterRow(Struct, frozen=True, gc=False):
    """One person's row in a roster."""

    sheet: str
    # From 1.
    line: int
    number: str
    name: str
    # Each has a date, a column from 0, and the cell.
    days: list[tuple[str, int, RosterCell]]


def row_name(sheet: str, line: int) -> str:
    return f"row {line} of {sheet}" if sheet else f"row {line}"


def cell_name(sheet: str, line: int, column: int) -> str:
    """Returns a cell's place as a spreadsheet shows it, such as "cell AB7 of March"."""
    letters, rest = "", column + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"cell {letters}{line} of {sheet}" if sheet else f"cell {letters}{line}"


def check_no_mistakes(name: str, mistakes: Sequence[str]) -> None:
    """Refuses the whole file `name` if it has mistakes, each of which is a sentence."""
    if mistakes:
        shown = [text[0].upper() + text[1:] for text in mistakes[:MISTAKES_SHOWN]]
        more = ["It has more mistakes."] * (len(mistakes) > MISTAKES_SHOWN)
        raise UsageError(Problem((f"Nothing was saved from {name}.", *shown, *more), "wrong_rows"))


def check_size(name: str, size: int) -> None:
    if size > FILE_BYTES_MAX:
        raise UsageError(
            f"{name} is over {FILE_BYTES_MAX >> 20} MiB. Save it without its pictures, or as CSV."
        )
