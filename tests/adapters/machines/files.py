"""Reads files of punches for tests, and writes workbooks with other people's libraries."""

from io import BytesIO
from types import SimpleNamespace
from xml.sax.saxutils import escape
from zipfile import ZipFile

import openpyxl
import xlwt

from punchlog.adapters.machines.usb.export import ImportOptions, read_export


def read(text, day_first=None, name="export.txt", zone="UTC", remembered=None, **columns):
    data = text.encode() if isinstance(text, str) else text
    options = ImportOptions(name, "2027-03-01", day_first, columns, remembered or {}, zone)
    export = read_export(BytesIO(data), options)
    contents = export.contents
    punches = [each for day in sorted(contents.by_date) for each in contents.punches_on(day)]
    return SimpleNamespace(
        punches=punches,
        found=[(each.staff, each.time.replace("T", " ")) for each in punches],
        statuses=[each.status for each in punches],
        bad_rows=contents.bad_rows,
        names=contents.names,
        whole_minutes=not contents.has_seconds,
        export=export,
    )


def xlsx(**sheets):
    book, file = openpyxl.Workbook(), BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def resaved_xlsx(rows, date_format="m/d/yy h:mm", *, is_signed=False):
    """As Excel saves a CSV file: by default, its dates have the regional format, number 22."""
    book, file = openpyxl.load_workbook(BytesIO(xlsx(Log=rows))), BytesIO()
    for cell in (cell for row in book.active for cell in row if cell.is_date):
        cell.number_format = date_format
    book.save(file)
    mark = b'<fileVersion appName="xl"/>' if is_signed else b""
    with ZipFile(file) as saved, ZipFile(signed := BytesIO(), "w") as archive:
        for name in saved.namelist():
            archive.writestr(name, saved.read(name).replace(b"<workbookPr", mark + b"<workbookPr"))
    return signed.getvalue()


def resaved_xls(rows, region=1):
    return xls("M/D/YY h:mm", region, Log=rows)


def xls(date_format="yyyy-mm-dd hh:mm:ss", region=0, /, **sheets):
    book, file = xlwt.Workbook(), BytesIO()
    book.country_code = region
    as_date = xlwt.easyxf(num_format_str=date_format)
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for down, row in enumerate(rows):
            for across, cell in enumerate(row):
                sheet.write(down, across, cell, *([as_date] if hasattr(cell, "isoformat") else []))
    book.save(file)
    return file.getvalue()


def biff2(rows, encoding):
    """The bare stream of Excel 2, with text cells and no code page, as ZKTime writes it."""

    def record(kind, body):
        return kind.to_bytes(2, "little") + len(body).to_bytes(2, "little") + body

    cells = (
        record(4, bytes([down, 0, across, 0, 0, 0, 0, len(text)]) + text)
        for down, row in enumerate(rows)
        for across, text in enumerate(cell.encode(encoding) for cell in row)
    )
    return record(9, b"\x02\x00\x10\x00") + b"".join(cells) + record(10, b"")


def ods_of(rows_xml):
    spaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"'
        for each in ("office", "table", "text")
    )
    with ZipFile(file := BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Log">{rows_xml}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def ods(Log):
    def cell(value):
        if hasattr(value, "year"):
            typed = f'office:value-type="date" office:date-value="{value.isoformat()}"'
        elif isinstance(value, int):
            typed = f'office:value-type="float" office:value="{value}"'
        else:
            typed = 'office:value-type="string"'
        return f"<table:table-cell {typed}><text:p>{escape(str(value))}</text:p></table:table-cell>"

    # LibreOffice ends each row and each sheet with a run of empty cells.
    rest = '<table:table-cell table:number-columns-repeated="16000"/></table:table-row>'
    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}{rest}" for row in Log)
    return ods_of(f'{rows}<table:table-row table:number-rows-repeated="1048000">{rest}')
