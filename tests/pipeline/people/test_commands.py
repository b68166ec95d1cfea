"""A month closed from the command line, on a PC and on a hub."""

import csv
import io
import zipfile

import pytest

from tests.support.cli import Punchlog

MONTH = ("--month", "2026-03")
RULES = """
[attendance]
weekly_off = ["Sun"]
holidays = [2026-03-04]

[[attendance.shift]]
name = "Night"
start = "22:00"
end = 06:00:00
break_minutes = 30
"""


def imported(punchlog, name, *rows):
    path = punchlog.root.parent / f"{name}.csv"
    path.write_text("\n".join(["Staff number,Name,Time", *rows]))
    punchlog("import", path, "--machine", "Gate")


@pytest.fixture
def punchlog(tmp_path):
    punchlog = Punchlog(tmp_path / "data")
    punchlog.configure({"brand": "file", "serial": "A1", "name": "Gate", "zone": "Asia/Kolkata"})
    times = ("02 21:58", "03 06:02", "03 21:58")
    imported(punchlog, "march", *(f"42,Asha Rao,2026-03-{time}:00" for time in times))
    return punchlog


def test_a_month_is_closed_and_its_corrections_are_evidence(punchlog, tmp_path):
    days = punchlog.json("report", *MONTH)["days"]
    assert [(d["day"], d["status"], d["worked_minutes"]) for d in days] == [
        ("2026-03-02", "present", 484),
        ("2026-03-03", "incomplete", 0),
    ]
    with (punchlog.root / "punchlog.toml").open("a") as settings:
        settings.write(RULES)
    punchlog("people", "change", "42", "--joined", "2026-03-02", "--left", "2026-03-08")
    punchlog("people", "mark", "asha", "leave", "--from", "2026-03-05")
    punchlog("people", "shift", "42", "off", "--from", "2026-03-06")
    wrong = punchlog.json("punch", "add", "042", "2026-03-04 05:00", "--reason", "=Forgot")["id"]
    punchlog("sync")
    assert "Remove there" in punchlog("punch", "void", wrong, "--reason", "A typing mistake").stderr
    punchlog("punch", "add", "42", "2026-03-04 06:00", "--reason", "Forgot")
    imported(punchlog, "april", "42,Bilal,2026-04-01 22:00:00")

    report = punchlog.json("report", *MONTH)
    assert " ".join(day["code"] for day in report["days"]) == "P P H L WO A WO"
    [totals] = report["people"]
    assert (totals["name"], totals["days"], totals["worked_minutes"]) == ("Asha Rao", 7, 454 + 452)
    assert [(each["kind"], each["day"]) for each in report["corrections"]] == [
        *[("added", "2026-03-03"), ("voided", "2026-03-03"), ("added", "2026-03-03")]
    ]
    explained = punchlog(
        "report", "--from", "2026-03-03", "--to", "2026-03-03", "--staff", "42", "--explain"
    )
    assert "The unpaid break takes off 0:30." in explained.stdout and wrong in explained.stdout
    traced = punchlog("trace", "42", "--date", "2026-03-04").stdout
    assert traced.startswith("Asha Rao (42)") and "A typing mistake" in traced

    punchlog("export", "--out", tmp_path / "all.zip")
    punchlog("verify", tmp_path / "all.zip")
    punchlog("replay", tmp_path / "all.zip", "--check")
    with zipfile.ZipFile(tmp_path / "all.zip") as export:
        rows = list(csv.DictReader(io.StringIO(export.read("punches.csv").decode("utf-8-sig"))))
        assert "A typing mistake" in export.read("report.html").decode()
    assert [row["correction"].partition(" ")[0] for row in rows] == [
        "",
        "",
        "",
        "voided",
        "added",
        "",
    ]
    punchlog("export", "--out", tmp_path / "support.zip", "--anonymise")
    punchlog("replay", tmp_path / "support.zip", "--check")
    with zipfile.ZipFile(tmp_path / "support.zip") as export:
        text = b"".join(map(export.read, export.namelist()))
    assert not [word for word in (b"Asha", b"Bilal", b"Forgot", b"typing") if word in text]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("punch", "add", "43", "2026-03-04 06:00", "--reason", "x"), "Nobody is called '43'"),
        (("punch", "add", "42", "2026-03-04 06:00", "--reason", " "), "Say why"),
        (("punch", "add", "42", "2099-03-04 06:00", "--reason", "x"), "Check the year"),
        (("punch", "void", "p" + "0" * 32, "--reason", "x"), "No punch has that id"),
        (("report", "--from", "2026-03-04", "--to", "2026-03-01"), "on or after the first"),
    ],
)
def test_a_mistake_is_named(punchlog, arguments, message):
    assert message in punchlog(*arguments, status=2).stderr


def test_undoing_an_import_takes_back_its_names(punchlog):
    imported(punchlog, "wrong", "42,Zed,2026-03-10 09:00:00", "50,Yan,2026-03-10 09:00:00")
    punchlog("import", punchlog.root.parent / "wrong.csv", "--machine", "Gate", "--undo")
    assert [(each["name"], each["left"]) for each in punchlog.json("people", "list")["people"]] == [
        ("Asha Rao", None)
    ]


def test_a_number_that_passes_on_within_one_file_is_two_people(punchlog):
    imported(
        punchlog,
        "both",
        "7,Chen,2026-03-10 09:00:00",
        "7,Dara,2026-03-12 09:00:00",
        "7,Chen,2026-03-11 09:00:00",
    )
    days = punchlog.json("report", *MONTH, "--staff", "7")["days"]
    assert [(each["name"], each["day"][8:]) for each in days] == [
        ("Chen", "10"),
        ("Chen", "11"),
        ("Dara", "12"),
    ]


def test_days_after_a_busy_machines_file_ends_are_pending(punchlog):
    with (punchlog.root / "punchlog.toml").open("a") as settings:
        settings.write("[attendance]")
    times = [f"2026-03-{day} {hour}:00:00" for day in (10, 11, 12) for hour in (10, 17)]
    imported(
        punchlog,
        "busy",
        *(f"{staff},Worker {staff},{time}" for staff in range(1, 8) for time in times),
    )
    days = punchlog.json("report", "--from", "2026-03-12", "--to", "2026-03-13", "--staff", "42")[
        "days"
    ]
    assert [each["status"] for each in days] == ["absent", "pending"]
