"""The sheet that every kind of file is read as, and the choice of an old file's code page."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

Row = list[str]
# Counts the words in some text that the caller expects, such as its headings.
Familiarity = Callable[[str], int]
ShownOrder = Literal["day_first", "month_first"]

# Windows' code pages, the most widespread first.
_CODE_PAGES = [
    *("cp1252", "gb18030", "cp1256", "cp1251", "cp1250", "cp1254", "cp874", "cp1258"),
    *("cp950", "cp932", "cp949", "cp1253", "cp1255", "cp1257"),
]


class Sheet(NamedTuple):
    """One table. A workbook's dates are given as 2026-03-02 09:01:07, and 12.0 as 12."""

    # Empty for a text file.
    name: str
    # Starts again at the first row. Row n is line n of a text file, as an editor counts.
    rows: Callable[[], Iterator[Row]]
    # What divides the cells of a text file.
    delimiter: str = "\t"
    # False if letters outside ASCII were read in a code page that had to be guessed.
    is_unicode: bool = True
    # The columns whose first rows have a workbook's dates, as opposed to text that looks like one.
    date_columns: frozenset[int] = frozenset()
    # The order in which those are shown, if a spreadsheet program may have made them out of text.
    shown_order: ShownOrder | None = None


def code_page_of(sample: bytes, familiarity: Familiarity) -> str:
    """Returns the code page of text that is not Unicode.

    A few short words fit many code pages, so the one in which the caller knows most words wins.
    """
    # This is imported late, as most files are Unicode.
    from charset_normalizer import from_bytes

    matches = list(from_bytes(sample, cp_isolation=_CODE_PAGES))
    tidiest = [each for each in matches if each.chaos <= min(other.chaos for other in matches)]
    fitting = {page for each in tidiest for page in each.could_be_from_charset}
    likeliest = sorted(_CODE_PAGES, key=lambda page: page not in fitting)
    return max(likeliest, key=lambda page: familiarity(sample[:4096].decode(page, "replace")))
