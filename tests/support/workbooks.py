"""Makes small workbooks for the imports of people and rosters."""

from io import BytesIO

import xlsxwriter


def workbook(**sheets):
    """Returns an .xlsx file with these rows on each sheet."""
    with xlsxwriter.Workbook(data := BytesIO(), {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return data.getvalue()
