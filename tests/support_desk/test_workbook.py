from io import BytesIO

import openpyxl

from punchlog.adapters.host.workbook import workbook


def test_a_name_that_looks_like_the_workbook_s_own_markup_stays_text():
    name = "<r><t>A</t></r></is></c><c><f>1+1</f></c><c><is><r></r>"
    data = workbook("2027-03", [(name, "0042", "2027-03-01", "09:00:00", "", 1)])
    cells = openpyxl.load_workbook(BytesIO(data)).active[2]
    assert [cell.value.strip() for cell in cells[:2]] == [name, "0042"]
