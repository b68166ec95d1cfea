"""`import` through the command: previews, named columns, large files, and taking an import back."""

import csv
import json
import re
import shutil
from datetime import datetime

import pytest

from tests.adapters.machines.files import resaved_xlsx
from tests.support.cli import Punchlog

pytestmark = pytest.mark.slow

TWO_IDS = "User ID,Employee Code,Name,Time,Status\n" + "".join(
    f"{staff},E{staff},Test {staff},2026-04-{day} 08:0{staff}:00,Check In\n"
    for day in (21, 22)
    for staff in (1, 2, 3)
)


@pytest.fixture
def office(tmp_path):
    punchlog = Punchlog(tmp_path / "data")
    punchlog.configure(*({"brand": "file", "serial": serial} for serial in ("A", "B")))

    def run(text, *options, machine="A", name="log.csv", status=0):
        (tmp_path / name).write_text(text)
        return punchlog("import", tmp_path / name, "--machine", machine, *options, status=status)

    punchlog.import_ = run
    return punchlog


def paid(office):
    office("sync")
    with (office.root / "punches.csv").open(encoding="utf-8-sig") as file:
        return [(row["machine"], row["staff"]) for row in csv.DictReader(file)]


def test_an_unclear_file_asks_once_and_the_machine_remembers_the_answer(office):
    asked = office.import_(TWO_IDS, status=2).stderr
    assert "Column 1 (User ID) has 1, 2, 3. Column 2 (Employee Code) has E1, E2, E3" in asked
    office.import_(TWO_IDS, "--columns", "staff=Employee Code")
    office.import_(TWO_IDS.replace("2026-04", "2026-05"))
    assert sorted(paid(office)) == sorted([("A", f"E{n}") for n in (1, 2, 3)] * 4)
    office.import_(TWO_IDS.replace("2026-04", "2026-06"), machine="B", status=2)


def test_a_preview_shows_the_columns_the_first_punches_the_days_and_the_people(office):
    shown = office.import_(TWO_IDS, "--columns", "staff=1", "--dry-run").stdout
    assert shown.splitlines()[:3] == [
        "Columns: staff = User ID, time = Time, direction = Status, name = Name.",
        "3 people, from 2026-04-21 to 2026-04-22. The first punches:",
        "  1  Test 1  2026-04-21 08:01:00  in",
    ]
    assert office.punches() == []
    office.import_(TWO_IDS, status=2)
    assert list((office.root / "run").glob("import-*")) == []


def test_a_files_names_reach_the_report(office):
    office.import_(TWO_IDS, "--columns", "staff=1")
    assert "Test 2" in office("report", "--month", "2026-04", status=None).stdout


def test_an_import_that_is_undone_is_not_sent_and_can_be_made_again_rightly(office):
    office.import_(TWO_IDS, "--columns", "staff=1")
    assert "Would take back 6 punches" in office.import_(TWO_IDS, "--undo", "--dry-run").stdout
    assert "Took back 6 punches" in office.import_(TWO_IDS, "--undo").stdout
    traced = office("trace", "1").stdout
    assert "Importing the file again brings it back" in traced and "--restore" not in traced
    assert "taken back already" in office.import_(TWO_IDS, "--undo", status=2).stderr
    assert "which column" in office.import_(TWO_IDS, status=2).stderr
    office.import_(TWO_IDS, "--columns", "staff=1", machine="B")
    office("dismissed", "--restore")
    office("export", "--out", office.root.parent / "evidence.zip")
    office("verify", office.root.parent / "evidence.zip")
    assert {machine for machine, _ in paid(office)} == {"B"}
    office("replay", office.root, "--check")


def test_punches_that_were_undone_are_new_again_and_are_sent_once(office):
    for options in (["--columns", "staff=1"], ["--undo"], ["--columns", "staff=1"], []):
        office.import_(TWO_IDS, *options)
    assert len(paid(office)) == 6
    assert office.json("reconcile")["differences"] == []
    office("replay", office.root, "--check")
    shutil.rmtree(office.root / "cache")
    assert "0 new, 6 already known" in office.import_(TWO_IDS).stdout


def test_undoing_lists_what_payroll_has_and_that_stays_known(office):
    office.import_(TWO_IDS, "--columns", "staff=1")
    office("sync")
    undone = json.loads(office.import_(TWO_IDS, "--undo", "--json", status=1).stdout)
    assert [each["id"] for each in undone["delivered"]] == [p["id"] for p in office.punches()]
    assert (undone["taken_back"], undone["delivered_count"]) == (0, 6)
    office.import_(TWO_IDS, "--columns", "staff=1")
    office.import_(TWO_IDS, "--columns", "staff=1", machine="B", status=2)
    assert len(paid(office)) == 6


def test_an_import_is_not_undone_from_under_a_later_file_with_the_same_days(office):
    later = TWO_IDS + "4,E4,Test 4,2026-04-22 09:00:00,Check In\n"
    office.import_(TWO_IDS, "--columns", "staff=1")
    office.import_(later, name="later.csv")
    assert "later.csv" in office.import_(TWO_IDS, "--undo", status=2).stderr
    office.import_(later, "--undo")
    assert "Took back 6 punches" in office.import_(TWO_IDS, "--undo").stdout


def test_a_large_file_goes_through_the_service_in_parts_and_is_undone_whole(office):
    rows = "".join(
        f"{staff}\t2026-04-{day:02} 08:00:{staff % 60:02}\t1\t0\t1\t0\n"
        for staff in range(1, 5001)
        for day in range(1, 10)
    )
    office.configure({"brand": "file", "serial": "A"}, destination={"path": "missing/punches.csv"})
    with office.running():
        assert "45,000 new" in office.import_(rows).stdout
        undone = json.loads(office.import_(rows, "--undo", "--json", status=None).stdout)
    assert (undone["taken_back"], office.machine()["queued"]) == (45_000, 0)
    office("replay", office.root, "--check")


def test_a_utc_offset_is_checked_against_the_machines_zone(office):
    office.configure({"brand": "file", "serial": "A", "zone": "Asia/Kolkata"})
    text = "Person ID,Time\n7,2026-10-01T09:00:00{}\n"
    assert "Asia/Kolkata" in office.import_(text.format("Z"), status=2).stderr
    office.import_(text.format("+05:30"))
    assert [punch["time"] for punch in office.punches()] == ["2026-10-01T09:00:00+05:30"]


def test_the_answer_for_a_grid_is_remembered_until_its_import_is_undone(office):
    def grid(month, days):
        numbers = ",".join(map(str, range(1, days + 1)))
        span = f"2026-{month}-01 ~ 2026-{month}-{days}"
        return f"{span}\nNo.,Name,{numbers}\n1,Test A,08:02 17:31\n2,Test B,08:05 17:40\n"

    office.import_(grid("04", 30), status=2)
    office.import_(grid("04", 30), "--columns", "staff=1")
    assert "4 new" in office.import_(grid("05", 31)).stdout
    office.import_(grid("07", 31), machine="B", status=2)
    office.import_(grid("05", 31), "--undo")
    office.import_(grid("05", 31), status=2)


def test_a_workbook_of_one_day_asks_for_the_order_and_says_what_it_made_of_it(office, tmp_path):
    (tmp_path / "a.xlsx").write_bytes(
        resaved_xlsx([["User ID", "Time"], [7, datetime(2025, 3, 4, 9)]])
    )
    command = "import", tmp_path / "a.xlsx", "--machine", "A"
    assert "Add --day-first or --month-first" in office(*command, status=2).stderr
    assert "it has punches of 3 April 2025" in office(*command, "--day-first").stderr
    assert [punch["time"][:10] for punch in office.punches()] == ["2025-04-03"]


def test_a_result_of_0_or_1_asks_once_and_refused_attempts_are_not_paid(office):
    text = "Person ID,Time,Result\n7,2026-04-21 08:00:00,1\n8,2026-04-21 08:01:00,0\n"
    assert "--columns accepted=3:VALUE" in office.import_(text, status=2).stderr
    assert "line 3: the machine refused" in office.import_(text, "--columns", "accepted=3:1").stdout
    office.import_(text.replace("2026-04", "2026-05"))
    assert paid(office) == [("A", "7")] * 2


def test_a_counter_that_restarts_each_day_is_not_paid_as_people(office):
    text = "".join(
        f"{n}\t2026-04-{day} 08:0{n}:00\t31\t0\t1\t0\n" for day in (21, 22) for n in (1, 2, 3)
    )
    assert "which column has the staff number" in office.import_(text, status=2).stderr
    office.import_(text, "--columns", "staff=3")
    assert paid(office) == [("A", "31")] * 6


def fk_log(title, staff, *days):
    rows = (f"00000{day}\t1\t{staff}\tTest\t2026/04/2{day}  08:14:00\n" for day in days)
    return f"{title}No\tMchn\tEnNo\tName\tDateTime\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("written", "sent"), [("000000011", "11"), ("00000011", "11"), ("00011", "00011")]
)
def test_a_udisklogs_padding_is_dropped(office, written, sent):
    office.import_(fk_log("UDISKLOG\tversion=2\n", written, 1))
    office.import_(fk_log("UDISKLOG\tversion=2\n", written, 1, 2))
    assert paid(office) == [("A", sent)] * 2


def test_a_machine_that_has_padded_numbers_keeps_them(office):
    # With no title the zeros are recorded, as an earlier release recorded a UDISKLOG file's.
    office.import_(fk_log("", "000000011", 1))
    later = fk_log("UDISKLOG\tversion=2\n", "000000011", 1, 2)
    assert "1 new, 1 already known" in office.import_(later).stdout
    office.import_(fk_log("UDISKLOG\tversion=2\n", "000000012", 3))
    assert paid(office) == [("A", "000000011"), ("A", "000000011"), ("A", "000000012")]


def test_a_machine_that_is_read_after_its_file_went_under_another_is_paid_once(
    office, door, days_ago
):
    office.configure(door.table, {"brand": "file", "serial": "A", "name": "Store"})
    records = [door.punch("7", days_ago(2, hours=hours)) for hours in (0, 4, 8)]
    office.import_("".join(f"7\t{record.time}\t1\t0\t1\t0\n" for record in records))
    office("backfill", door.serial, "--from", str(days_ago(3).date()), status=None)
    [problem] = office.json("status", status=1)["problems"]
    assert "Front door gave 3 punches that had been imported under Store" in problem["message"]
    step = re.search(r"`punchlog (.*)`", problem["message"])[1]
    assert step in office("held").stdout
    assert "imported under A" in office("trace", "7").stdout
    assert "Dismissed 3 punches" in office(*step.split()).stdout
    assert paid(office) == [("A", "7")] * 3
    office("status")
    office("replay", office.root, "--check")
