"""Works out whom a typed name or staff number means, and what each person is called."""

import unicodedata
from collections.abc import Iterable, Mapping

from punchlog.events.names import plain
from punchlog.events.punch import without_zeros


def names_by_number(names: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Joins machines' lists of names, by staff number without leading zeros. A later list wins."""
    return {without_zeros(staff): name for each in names for staff, name in each.items() if name}


def numbers_meant(typed: str, names: Mapping[str, str]) -> set[str]:
    """Returns the staff numbers, without leading zeros, that a search for `typed` is to find.

    `names` is from `names_by_number`. A name matches if it has every typed word, in any order, case
    or accents. Digits alone are only ever a number, so that 42 does not find "Guard 421".
    """
    number = without_zeros(typed.strip())
    if typed.strip().isdecimal():
        return {number, without_zeros("".join(str(unicodedata.decimal(each)) for each in number))}
    words = plain(typed).split()
    named = {staff for staff, name in names.items() if all(map(plain(name).__contains__, words))}
    return named | {number, number.upper()}
