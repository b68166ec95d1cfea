"""Staff sheets as HR keeps them."""

from datetime import date

import pytest

from punchlog.adapters.staff_sheets.staff import read_staff_sheet
from punchlog.events.failures import UsageError
from tests.support.workbooks import workbook


def read(data, day_first=None, **columns):
    data = data.encode() if isinstance(data, str) else data
    return read_staff_sheet(data, "staff", "2026-04-10", day_first, columns)


def fields(sheet, *names):
    return [tuple(getattr(row, name) for name in names) for row in sheet.rows]


def refusal(*arguments, **options):
    with pytest.raises(UsageError) as caught:
        read(*arguments, **options)
    return caught.value.problem


def test_titles_totals_and_private_columns_are_left_out():
    sheet = read(
        "Acme Mills,,\nEmployee master,,\n\n"
        "Sr. No.,Emp Code,Enroll No,First Name,Last Name,Father Name,Dept,DOB,DOJ,DOL,Salary\n"
        "1,E1,12.0,Asha,Rao,Mohan,Total Quality,31/12/1980,25/03/2019,-,18000\n"
        ",,,,\n"
        "2,0042,,Ravi,,Gopal,Store,12/31/1981,03/04/98,N/A,21000\n"
        "3,,,,\n"
        "Total,2,,,,,,,,,39000\n"
    )
    assert fields(sheet, "number", "machine_number", "name", "department", "joined", "left") == [
        ("E1", "12", "Asha Rao", "Total Quality", "2019-03-25", ""),
        ("0042", "", "Ravi", "Store", "1998-04-03", ""),
    ]
    assert sheet.other_rows == []
    assert not any(private in repr(sheet) for private in ("18000", "1980", "Mohan"))


@pytest.mark.parametrize(
    ("headings", "name"),
    [
        ("Legajo;Nombre;Apellido;Fecha de ingreso", "Ana Ruiz"),
        ("Matricule;Prénom;Nom;Date d'embauche", "Ana Ruiz"),
        ("Pers.-Nr.;Vorname;Name;Eintritt", "Ana Ruiz"),
        ("工号;姓名;性别;入职日期", "Ana"),
        ("Employee #;Employee;Grade;Hire Date (DD/MM/YYYY)", "Ana"),
    ],
)
def test_headings_in_other_words(headings, name):
    sheet = read(f"{headings}\n7;Ana;Ruiz;25.03.2019\n")
    assert fields(sheet, "number", "name", "joined") == [("7", name, "2019-03-25")]


@pytest.mark.parametrize(
    "written",
    [
        *("25-Mar-97", "25th March 1997", "March 25, 1997", "Tuesday, 25 March 1997", "35514"),
        *("19970325", "25MAR1997", "3/25/1997 12:00:00 AM", "25 de marzo de 1997", "1997/3/25"),
    ],
)
def test_a_date_in_any_usual_form(written):
    assert read(f"Emp ID;Name;DOJ\n7;Ana;{written}\n").rows[0].joined == "1997-03-25"


def test_the_order_of_day_and_month_is_asked_and_never_guessed():
    text = "Emp ID,Name,DOJ\n7,Ana,03/04/05\n8,Ben,03/05/20\n"
    assert [each.code for each in refusal(text).remedies] == ["give_date_order"]
    assert read(text, day_first=False).rows[0].joined == "2005-03-04"
    mixed = text + "9,Cy,25/03/2020\n10,Di,26/03/2020\n11,Ed,03/27/2020\n"
    assert "Cell C6 has '03/27/2020'" in str(refusal(mixed))


def test_dates_that_excel_swapped_are_refused():
    made = [[n, "Ana", date(2020, n, n + 2)] for n in (1, 2, 3)]
    data = workbook(Staff=[["Emp ID", "Name", "DOJ"], *made, [4, "Ben", "25/03/2020"]])
    assert "swapped" in str(refusal(data))


def test_sheets_give_departments_and_leavers():
    headings = ["Emp Code", "Name", "Relieving date"]
    sheet = read(
        workbook(
            Packing=[headings, [1, "Ana"]],
            Sheet2=[headings, [2, "Ben"]],
            Left=[headings, [3, "Cy", date(2026, 1, 31)], [4, "Di"]],
            Notes=[["Ask about uniforms"]],
        )
    )
    assert fields(sheet, "number", "department", "left", "has_left") == [
        ("1", "Packing", "", False),
        ("2", "", "", False),
        ("3", "", "2026-01-31", True),
        ("4", "", "", True),
    ]
    assert sheet.other_sheets == ["Notes"]


@pytest.mark.parametrize(
    "text",
    [
        "Emp Code,Name\nPacking,\n7,Ana\nLine 2,\n8,Ben\n",
        "Department: Packing\nEmp Code,Name\n7,Ana\n\nDepartment:,Line 2\nName,Emp Code\nBen,8\n",
        "Dept,Emp Code,Name\nPacking,7,Ana\nLine 2,8,Ben\nDept,Emp Code,Name\n",
    ],
)
def test_sections_give_departments(text):
    assert fields(read(text), "number", "department") == [("7", "Packing"), ("8", "Line 2")]


def test_a_person_whose_cells_look_like_headings_is_read():
    sheet = read("Name,Category,Paid by,Emp Code\nAna,Staff,Bank,E7\nBen,Worker,Cash,E8\n")
    assert fields(sheet, "number") == [("E7",), ("E8",)]


def test_a_footer_is_no_person_and_a_second_sheet_of_them_no_department():
    rows = [["Emp Code", "Name"], [7, "Ana"], ["Prepared by", "HR"]]
    sheet = read(workbook(Pune=rows, Uniforms=rows[:2]))
    assert fields(sheet, "number", "department") == [("7", ""), ("7", "")]
    assert sheet.other_rows == ["row 3 of Pune"]


def test_a_row_number_is_never_taken_for_a_person():
    assert "no people" in str(refusal("Sr. No.,Name,Mobile\n1,Ana,98450\n2,Ben,98451\n"))
    text = "No.,Name,Ref,Salary\n1,Ana,501,900\n2,Ben,507,900\n"
    asked = refusal(text)
    assert (asked.code, list(asked.values)) == ("unclear_column", ["role", "1", "3"])
    assert fields(read(text, number="3"), "number") == [("501",), ("507",)]


def test_a_file_without_headings_asks_for_its_columns():
    text = "501,Ana\n507,Ben\n"
    assert refusal(text).values["role"] == "number"
    assert refusal(text, number="1").values["role"] == "name"
    assert read(text, number="1", name="2").rows[1].name == "Ben"


def test_every_mistake_names_its_place():
    text = "Emp ID,Name,DOJ\n1.23457E+11,Ana,\n,Ben,2020-01-01\n9,Cy,31/02/2020\n"
    said = str(refusal(text))
    assert "Cell A2 has '1.23457E+11': a spreadsheet rounded" in said
    assert "Row 3 has Ben, but no staff number" in said
    assert "Cell C4 has '31/02/2020'" in said
