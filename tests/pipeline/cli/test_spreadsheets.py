"""`people import` and `people roster` through the command."""

import csv

import pytest

STAFF = "Emp Code,Biometric ID,Name,DOJ,Salary\nE1,12,Asha Rao,03/04/2020,987654\n"
SHIFT = {"name": "Night", "start": "22:00", "end": "06:00"}


@pytest.fixture
def office(punchlog, tmp_path):
    punchlog.configure({"brand": "file", "serial": "A"}, attendance={"shift": [SHIFT]})

    def file(text):
        (path := tmp_path / "sheet.csv").write_text(text)
        return path

    punchlog.file = file
    return punchlog


def test_imported_people_are_delivered_under_their_payroll_numbers(office):
    file = office.file(STAFF)
    assert "--day-first" in office("people", "import", file, status=2).stderr
    preview = office("people", "import", file, "--day-first", "--dry-run").stdout
    assert "Asha Rao: 12 as E1" in preview
    assert office.json("people", "import", file, "--day-first")["added"] == 1
    office("import", office.file("AC-No.,Time\n12,2026-03-21 22:00:00\n"), "--machine", "A")
    office("sync")
    with (office.root / "punches.csv").open(encoding="utf-8-sig") as paid:
        assert [row["staff"] for row in csv.DictReader(paid)] == ["E1"]
    stored = b"".join(path.read_bytes() for path in office.root.rglob("*.jsonl"))
    assert b"Asha Rao" in stored
    assert b",987654" not in stored and b'"987654' not in stored


def test_a_roster_is_saved_whole_or_not_at_all_through_the_service(office):
    office("import", office.file("AC-No.,Time\n12,2026-03-02 22:00:00\n"), "--machine", "A")
    roster = "March 2026\nEmp Code,2,3,4\n12,N,WO,{}\n"
    with office.running():
        refused = office("people", "roster", office.file(roster.format("Q")), status=2)
        assert "Cell D3 has 'Q', which is no shift (Night)" in refused.stderr
        assert office.json("people", "roster", office.file(roster.format("CL")))["changed"] == 3
    days = office.json("report", "--from", "2026-03-03", "--to", "2026-03-04")["days"]
    assert [day["code"] for day in days] == ["WO", "L"]


def test_a_hub_imports_for_a_company(office):
    office("hub", "company", "add", "Acme")
    file = office.file(STAFF)
    assert office.json("hub", "people", "import", file, "--month-first")["added"] == 1
    [person] = office.json("hub", "people", "list")["people"]
    assert (person["number"], person["joined"]) == ("E1", "2020-03-04")
