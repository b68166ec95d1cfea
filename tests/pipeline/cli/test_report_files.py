import csv
from datetime import datetime, timedelta

import pytest

from punchlog.pipeline.demo.people import staffed_machine


def test_report_writes_the_chosen_part_as_csv(punchlog, door, tmp_path):
    for day in (2, 3):
        door.punch("0042", datetime(2026, 3, day, 21, 58))
        door.punch("0042", datetime(2026, 3, day + 1, 6, 2))
    punchlog.configure(door.table)
    punchlog("backfill", "Front door", "--from", "2026-01-01")
    out = tmp_path / "March.CSV"

    def written(*options):
        said = punchlog("report", "--month", "2026-03", "--out", out, *options).stdout
        rows = csv.DictReader(out.read_text("utf-8-sig").splitlines())
        return said.split()[1], [(row["Staff number"], row["Worked"]) for row in rows]

    assert written() == ("2", [("0042", "8:04")] * 2)
    assert written("--part", "totals") == ("1", [("0042", "16:08")])


@pytest.mark.parametrize("out", [(), ("--out", "month.xlsx")])
def test_a_part_needs_a_csv_file(punchlog, tmp_path, out):
    said = punchlog("report", "--part", "totals", *out, status=2, cwd=tmp_path).stderr
    assert "--out FILE.csv" in said


@pytest.mark.parametrize(("people", "punches"), [(20, 200), (1, 5001)])
def test_a_simulated_history_has_as_many_different_past_punches_as_asked(people, punches):
    machine = staffed_machine("zkteco", people=people, punches=punches)
    assert len({(each.staff, each.time) for each in machine.records}) == punches
    assert machine.records[-1].time.date() == machine.clock().date() - timedelta(days=1)


def test_a_simulated_history_has_night_shifts_and_forgotten_exits():
    records = staffed_machine("zkteco", people=20, punches=200).records
    entries, exits = ([r.time.hour for r in records if r.status == status] for status in (0, 1))
    assert {21, 22} & set(entries) and {5, 6} & set(exits)
    assert 2 <= len(entries) - len(exits) <= 6
