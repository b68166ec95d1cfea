"""Parses cells that hold whole numbers and staff numbers, however a spreadsheet formatted them."""

import re
from collections.abc import Iterable

from punchlog.adapters.tables.sheet import Row
from punchlog.adapters.tables.times import in_ascii_digits, is_stamp
from punchlog.adapters.tables.vocabulary import MONTHS, TOTALS, plain
from punchlog.events.punch import is_staff_number

# What a spreadsheet's number formats make of a whole number: 1042.00, 1,042, and 1.23457E+11.
_FORMATTED = re.compile(r"(\d+|[1-9]\d{0,2}(?:[,.'\u2019\s]\d{3})+)(?:[.,]00?)?")
_ROUNDED = re.compile(r"\d[.,]\d+E\+?\d+|\dE\+\d+", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#+|#[A-Z/0]+[!?]?")
# What Excel makes of a staff number such as 1-2.
_MADE_A_DATE = re.compile(r"\d\d?-([A-Z][a-z]{2})|([A-Z][a-z]{2})-\d\d")
NOBODY = "staff number 0 is nobody"
TOTAL_ROW = "a row of totals"


def cell_at(row: Row, column: int | None) -> str:
    return row[column] if column is not None and column < len(row) else ""


def without_split_name(row: Row, name: int) -> Row:
    """Drops the extra cell that an unquoted delimiter makes in the name, which is at `name`."""
    is_split = any(map(str.isalpha, cell_at(row, name + 1)))
    return row[: name + 1] + row[name + 2 :] if is_split else row


def number(cell: str) -> int | None:
    """Returns the cell's whole number, however a spreadsheet formatted it, or None."""
    digits = unformatted(cell.strip())
    if re.fullmatch(r"\d(\.\d+)?E\+?0?[0-2]", digits, re.IGNORECASE) and float(digits).is_integer():
        return int(float(digits))
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) <= 10 else None


def staff_number(cell: str, *, is_unicode: bool = True) -> str:
    """Returns the cell's staff number, with any leading zeros, or raises ValueError saying why."""
    # Both ='0042' and ="0042" are ways to make a spreadsheet keep the zeros.
    staff = unformatted(cell.strip(" \t\n\xa0\ufeff").lstrip("='").strip('" '))
    if not staff.isdigit() and not TOTALS.isdisjoint(map(plain, [staff, *staff.split()])):
        raise ValueError(TOTAL_ROW)
    is_garbled = "\ufffd" in staff or not (is_unicode or staff.isascii())
    if not is_staff_number(staff) or is_garbled or _SPREADSHEET_ERROR.fullmatch(staff):
        raise ValueError("damaged staff number" if staff else "no staff number")
    if not any(map(str.isalnum, staff)):
        raise ValueError("no staff number")
    if not staff.strip("0"):
        raise ValueError(NOBODY)
    if _ROUNDED.fullmatch(staff):
        raise ValueError("a spreadsheet rounded the staff number")
    dated = _MADE_A_DATE.fullmatch(staff)
    if (dated and plain(dated[1] or dated[2]) in MONTHS) or (":" in staff and is_stamp(staff)):
        raise ValueError("a spreadsheet made a date of the staff number")
    return staff


def are_same_numbers(cells: Iterable[str], others: Iterable[str]) -> bool:
    """Whether two columns have the same staff numbers, apart from their leading zeros."""
    ours, theirs = ([plain(cell).lstrip("0") for cell in column] for column in (cells, others))
    return ours == theirs


def unformatted(text: str) -> str:
    """Removes the separators and decimals that a spreadsheet added to a whole number."""
    text = in_ascii_digits(text)
    match = _FORMATTED.fullmatch(text)
    return re.sub(r"\D", "", match[1]) if match else text
