"""Writes the daily sheet as a workbook."""

from collections.abc import Iterable
from datetime import date, time
from io import BytesIO

import xlsxwriter

COLUMNS = ("Name", "Staff number", "Day", "First punch", "Last punch", "Punches", "Note")
SINGLE_PUNCH = "Single punch"


def workbook(title: str, rows: Iterable[tuple[str, str, str, str, str, int]]) -> bytes:
    """Text is written as text, so leading zeros stay and nothing becomes a formula."""
    data = BytesIO()
    with xlsxwriter.Workbook(data, {"constant_memory": True}) as book:
        sheet = book.add_worksheet(title)
        text = book.add_format({"num_format": "@"})
        day_format = book.add_format({"num_format": "ddd yyyy-mm-dd", "align": "left"})
        time_format = book.add_format({"num_format": "hh:mm:ss"})
        flagged = book.add_format({"bg_color": "#FFF2CC"})
        sheet.write_row(0, 0, COLUMNS, book.add_format({"bold": True, "bottom": 1}))
        for column, width in enumerate((28, 16, 16, 13, 13, 11, 14)):
            sheet.set_column(column, column, width)
        number = 0
        for number, (name, staff, day, first, last, punches) in enumerate(rows, 1):
            sheet.write_string(number, 0, name, text)
            sheet.write_string(number, 1, staff, text)
            sheet.write_datetime(number, 2, date.fromisoformat(day), day_format)
            sheet.write_datetime(number, 3, time.fromisoformat(first), time_format)
            if last:
                sheet.write_datetime(number, 4, time.fromisoformat(last), time_format)
            else:
                sheet.write_string(number, 6, SINGLE_PUNCH, flagged)
            sheet.write_number(number, 5, punches)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, number, len(COLUMNS) - 1)
        sheet.ignore_errors({"number_stored_as_text": f"B2:B{number + 2}"})
        sheet.repeat_rows(0)
        sheet.fit_to_pages(1, 0)
    return data.getvalue()
