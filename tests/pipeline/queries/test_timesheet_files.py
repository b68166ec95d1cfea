"""The timesheet's files, read by openpyxl and calamine, which share no code with the writer."""

import csv
from datetime import UTC, date, datetime, time, timedelta
from io import BytesIO, StringIO

import openpyxl
import pytest
from msgspec.structs import replace
from python_calamine import CalamineWorkbook

from punchlog.events.failures import UsageError
from punchlog.events.timesheet import CODES, ListedCorrection, Timesheet, TimesheetDay, totals_of
from punchlog.pipeline.queries.timesheet_files import as_csv, as_workbook

RELEASED_COLUMNS = ("Name", "Staff number", "Day", "First punch", "Last punch", "Punches", "Note")
SHEETS = {"days": "Days", "totals": "Totals", "muster": "Muster roll", "exceptions": "Exceptions"}


def worked(name, staff, first_day, count):
    """Night shifts, of which the second has no exit."""
    days = [
        TimesheetDay(
            *(name, staff, str(date.fromisoformat(first_day) + timedelta(days=n))),
            *("22:07:09", "06:42:00", 2, "Night", "present", 515, 7, 0, 35, "P", staff),
        )
        for n in range(count)
    ]
    lacking = {"last": "", "punches": 1, "worked_minutes": 0, "overtime_minutes": 0}
    flagged = {"status": "incomplete", "code": "MP", "notes": ("missing_exit", "voided")}
    days[1] = replace(days[1], **lacking, **flagged, expected=f"{days[2].day}T06:00:00")
    return days


def timesheet(*people, days=("2026-03-01", "2026-03-31"), text="Sewing"):
    made = datetime(2026, 4, 1, 4, 30, tzinfo=UTC)
    voided = ListedCorrection(
        *("voided", "Asha", "007", "007", "2026-03-02", "2026-03-03T06:00:00"),
        *("p1", "DOOR", text, made, text),
    )
    rows = [day for its in people for day in its]
    return Timesheet(*days, rows, [totals_of(its, text) for its in people], [voided])


MARCH = timesheet(worked("Asha", "007", "2026-03-01", 31), worked("Zoë", "12", "2026-03-10", 5))


def opened(sheet=MARCH, title="Mills", missing=()):
    return openpyxl.load_workbook(BytesIO(as_workbook(sheet, title, list(missing))))


def records(page):
    headings, *rows = page.iter_rows(min_row=page[page.freeze_panes].row - 1, values_only=True)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def linked(book, cell):
    name, _, address = cell.hyperlink.location.partition("!")
    return [each.value for each in book[name][book[name][address].row][:3]]


def test_the_first_sheet_begins_with_the_released_columns():
    book = opened()
    assert book.sheetnames == [*SHEETS.values(), "Corrections"] and book.active.title == "Days"
    headings, first, second, *_ = book.active.values
    assert headings[:7] == RELEASED_COLUMNS
    assert first[:7] == ("Asha", "007", datetime(2026, 3, 1), time(22, 7, 9), time(6, 42), 2, None)
    assert second[4:7] == (None, 1, "No exit punch, Punch voided")


def test_hours_are_durations_that_add_up_past_a_day():
    book = opened()
    days = [each["Worked"] for each in records(book["Days"]) if each["Name"] == "Asha"]
    total = records(book["Totals"])[0]["Worked"]
    assert sum(days, timedelta()) == total == timedelta(minutes=30 * 515)
    assert book["Totals"]["N2"].number_format.startswith("[h]:mm")


def test_the_muster_roll_has_a_legend_and_no_code_outside_employment():
    page = opened()["Muster roll"]
    legend = page["A1"].value.replace("\xa0", " ")
    assert all(f"{code} = {meaning}" in legend for code, meaning in CODES.items())
    zoe = records(page)[1]
    shown = [zoe[day] for day in ("9\nMon", "10\nTue", "11\nWed", "14\nSat", "15\nSun", "Present")]
    assert shown == [None, "P", "MP", "P", None, 4]


def test_a_long_range_has_a_muster_roll_for_each_month():
    people = worked("Asha", "007", "2026-02-20", 45), worked("Zoë", "12", "2026-03-30", 4)
    book = opened(timesheet(*people, days=("2026-02-20", "2026-04-05")))
    pages = [book[f"Muster roll 2026-0{month}"] for month in (2, 3, 4)]
    assert [[row["Present"] for row in records(page)] for page in pages] == [[8], [31, 1], [5, 2]]
    assert linked(book, pages[2]["A4"]) == ["Zoë", "12", datetime(2026, 4, 1)]


@pytest.mark.parametrize("missing", [[], ["Gate was not read."]])
def test_totals_muster_rows_and_exceptions_link_to_their_days(missing):
    book = opened(missing=missing)
    for name, day in (("Totals", 10), ("Muster roll", 10), ("Exceptions", 11)):
        assert linked(book, book[name]["A"][-1]) == ["Zoë", "12", datetime(2026, 3, day)]


def test_exceptions_and_corrections_say_what_who_when_and_why():
    book = opened(timesheet(worked("Asha", "007", "2026-03-01", 3), text="hr"))
    [exception], [correction] = records(book["Exceptions"]), records(book["Corrections"])
    assert exception["Punch expected"] == datetime(2026, 3, 3, 6)
    assert list(correction.values())[3:] == [
        *(datetime(2026, 3, 3, 6), "Voided", "DOOR"),
        *("hr", datetime(2026, 4, 1, 4, 30), "hr"),
    ]


def test_each_sheet_is_set_up_for_a4_with_its_headings_and_the_notice_on_each_page():
    for page in opened(title="2026 R&G", missing=["Gate was not read."]):
        assert page["A1"].value == "This sheet is incomplete.\nGate was not read."
        assert page.print_title_rows == ("$1:$3" if page.title == "Muster roll" else "$1:$2")
        assert (page.page_setup.paperSize, page.page_setup.fitToHeight) == (9, 0)
        assert page.sheet_properties.pageSetUpPr.fitToPage
        assert page.oddHeader.left.text.replace("&B", "") == "2026 R&&G"
        assert page.oddHeader.right.text == "1 March 2026 to 31 March 2026"
        assert page.oddFooter.right.text == "Page &P of &N"


def test_a_row_is_tall_enough_for_a_long_reason():
    page = opened(timesheet(worked("Asha", "7", "2026-03-01", 3), text="word " * 20))["Corrections"]
    assert page["I2"].alignment.wrap_text and page.row_dimensions[2].height >= 60


def test_a_title_that_is_too_long_for_a_header_is_cut():
    assert opened(title="Mills & " * 100).active.oddHeader.left.text.startswith("&BMills &&")


def test_a_workbook_has_every_reason_as_text_and_its_rows_under_them():
    reasons = [f"=Door {number} was not read." for number in range(5)]
    book = opened(missing=reasons)
    assert "and 2 more" in book.active["A1"].value and reasons[2] in book.active["A1"].value
    assert [book.active[cell].value for cell in ("A2", "B3")] == ["Name", "007"]
    assert (book.active.freeze_panes, book.active.auto_filter.ref) == ("C3", "A2:M38")
    listed = [(cell.value, cell.data_type) for cell in book["Missing"]["A"][-5:]]
    assert listed == [(reason, "s") for reason in reasons]


@pytest.mark.parametrize(
    "text", ["=1+1", "@A1", "0042", "1e5", " a ", "</t>&amp;<", "a\x1b\0b", "_x0041_", "आशा 🙂"]
)
def test_users_text_stays_the_same_text(text):
    sheet = timesheet(worked(text, text, "2026-03-01", 3), text=text)
    data = as_workbook(sheet, text, [])
    book = CalamineWorkbook.from_filelike(BytesIO(data))
    last_rows = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()[-1]
        for name in book.sheet_names
    }
    assert [last_rows[name][:2] for name in SHEETS.values()] == [[text, text]] * 4
    assert last_rows["Totals"][2] == last_rows["Corrections"][-1] == text
    pages = openpyxl.load_workbook(BytesIO(data))
    assert "f" not in {cell.data_type for page in pages for row in page for cell in row}


def test_a_month_with_nobody_in_it_has_its_headings():
    empty = Timesheet("2026-03-01", "2026-03-31")
    assert [row[:7] for row in opened(empty).active.values] == [RELEASED_COLUMNS]
    assert [len(as_csv(empty, part).splitlines()) for part in SHEETS] == [1] * 4


def test_a_reader_that_trusts_the_stated_size_gets_every_row_of_a_long_sheet():
    sheet = timesheet(*(worked(f"P{n}", str(n), "2026-03-01", 31) for n in range(70)))
    book = openpyxl.load_workbook(BytesIO(as_workbook(sheet, "", [])), read_only=True)
    assert [row[1] for row in book.active.values][1:] == [day.staff for day in sheet.days]


def test_more_rows_than_excel_holds_are_refused():
    with pytest.raises(UsageError, match="more than Excel holds"):
        as_workbook(replace(MARCH, days=MARCH.days[:1] * 1_048_576), "", [])


def as_typed(value):
    if isinstance(value, timedelta):
        return "{}:{:02}".format(*divmod(round(value.total_seconds() / 60), 60))
    return "" if value is None else str(value).removesuffix(" 00:00:00")


@pytest.mark.parametrize("part", SHEETS)
def test_csv_has_the_same_numbers_as_the_workbook(part):
    data = as_csv(MARCH, part)
    assert data.startswith(b"\xef\xbb\xbfName,Staff number,") and data.endswith(b"\r\n")
    _, *rows = csv.reader(StringIO(data.decode("utf-8-sig")))
    in_book = [list(map(as_typed, each.values())) for each in records(opened()[SHEETS[part]])]
    assert rows == in_book and rows


@pytest.mark.parametrize("part", SHEETS)
def test_csv_has_no_formula(part):
    sheet = timesheet(worked("=cmd()", "+1", "2026-03-01", 3))
    assert as_csv(sheet, part).splitlines()[1].startswith(b"'=cmd(),'+1,")
