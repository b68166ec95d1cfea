"""Tells whether a spreadsheet program may have made a workbook's dates out of text.

Excel reads 03/04/2026 in a CSV file in the order of its PC's region, and saves only the date that
it made of it. A program that writes its own workbook never had to guess. Such a workbook is known
by two signs together: no spreadsheet program has signed it, and its dates begin with the year.

Each function returns the order in which the workbook shows its dates, or None if it is a program's
own. Excel's regional formats name no order, and count as month first, as the standard writes them.
"""

import re
from collections.abc import Iterable
from typing import Any
from zipfile import ZipFile

from punchlog.adapters.tables.sheet import ShownOrder

# The numbers of Excel's built-in formats for a date, and a date and time, in the PC's region.
_REGIONAL_FORMATS = (14, 22)
# In an .xls file, a region is its telephone code. These are none, and the United States.
_MONTH_FIRST_REGIONS = (0, 1)
# Excel, LibreOffice and WPS add this stream to each .xls file that they save.
_XLS_SIGNATURE = "SummaryInformation".encode("utf-16-le")
# A workbook names its program and its formats near the start of their parts.
_PART_BYTES = 2**20
_DAY_AND_MONTH = re.compile(r"(?:\[[^]]*\])?(?:(d)d?\W+mm?|mm?\W+dd?)\W+y", re.IGNORECASE)


def order_in_zipped(archive: ZipFile) -> ShownOrder | None:
    def part(name: str) -> str:
        if name not in archive.namelist():
            return ""
        with archive.open(name) as opened:
            return opened.read(_PART_BYTES).decode(errors="replace")

    if content := part("content.xml"):
        # No vendor's program is known to write .ods.
        first = re.search(r"<number:(day|month)[ /]", content)
        return "day_first" if first and first[1] == "day" else "month_first"
    styles = part("xl/styles.xml")
    if order := _order_of(re.findall(r'formatCode="([^"]*)"', styles)):
        return order
    numbers = map(int, re.findall(r'numFmtId="(\d{1,4})"', styles))
    is_signed = "fileVersion" in part("xl/workbook.xml")
    return "month_first" if is_signed or any(n in _REGIONAL_FORMATS for n in numbers) else None


def order_in_xls(book: Any, data: bytes) -> ShownOrder | None:
    numbers = dict.fromkeys(style.format_key for style in book.xf_list)
    own = (n for n in numbers if n not in _REGIONAL_FORMATS and n in book.format_map)
    if order := _order_of(book.format_map[n].format_str or "" for n in own):
        return order
    if _XLS_SIGNATURE not in data and numbers.keys().isdisjoint(_REGIONAL_FORMATS):
        return None
    return "month_first" if book.countries[1] in _MONTH_FIRST_REGIONS else "day_first"


def _order_of(formats: Iterable[str]) -> ShownOrder | None:
    """Returns the order of the first number format that begins with the day and the month."""
    match = next(filter(None, map(_DAY_AND_MONTH.match, formats)), None)
    return None if match is None else "day_first" if match[1] else "month_first"
