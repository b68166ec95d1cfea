"""The report, the corrections, the staff list and the rules, as the window's forms change them."""

import csv
from datetime import datetime

import pytest

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.pipeline.runtime.requests import Backfill, Sync
from punchlog.pipeline.runtime.settings import load_file
from tests.pipeline.setup.test_wording import mistyped
from tests.support.cli import webhook

APRIL = {"month": "2025-04"}
RULES = {"shift": [{"name": "Night", "start": "22:00", "end": "06:00"}]}


@pytest.fixture
def nights(punchlog, door, payroll, window):
    """7 works three nights, and forgets to punch out after the second."""
    door.users = {"7": "Asha Rao", "8": "Bala Iyer"}
    for day, hour in ((1, 22), (2, 6), (2, 22), (3, 22), (4, 6)):
        door.punch("7", datetime(2025, 4, day, hour))
    punchlog.configure(door.table, destination=webhook(payroll), attendance=RULES)
    window.ask_and_send(Backfill(door.serial, "2025-03-01", ""))


@pytest.fixture
def shared(punchlog, door, window):
    """7 is Asha on the door, and Zubin in the store."""
    door.users, store = {"7": "Asha Rao"}, SimulatedMachine("STORE1", users={"7": "Zubin Mistry"})
    with simulator("zkteco").serve(store) as port:
        punchlog.configure(
            door.table, door.table | {"name": "Store", "serial": "STORE1", "port": port}
        )
        window.ask(Sync())
        yield


def open_day(browser, day):
    page = browser.open("/report", view="days", staff="7", **APRIL)
    return browser.open(page.link(f"&day={day}"))


@pytest.mark.parametrize(
    ("typed", "recorded"), [("06:05", "2025-04-03 06:05"), ("23:30", "2025-04-02 23:30")]
)
def test_a_nights_exit_gets_the_date_that_fits_its_time(nights, browser, typed, recorded):
    page = browser.open("/report", view="exceptions", **APRIL)
    assert page.form("Add").values["time"] == ""
    page = browser.press("Add", time=typed, reason="Forgot")
    assert f"Added a punch of Asha Rao (7) at {recorded}" in page.text
    assert "No exceptions in April 2025" in page.text
    assert "Forgot By desk" in open_day(browser, "2025-04-02").text


def test_a_figure_opens_to_just_the_days_behind_it(nights, browser):
    page = browser.open(browser.open("/report", **APRIL).link("figure=incomplete"))
    assert [href[-10:] for href in page.links if "&day=" in href] == ["2025-04-02"]


def test_voiding_asks_first_and_then_says_what_is_left_to_do(nights, browser, punchlog, window):
    window.ask(Sync())
    [first, *_] = punchlog.punches()
    open_day(browser, "2025-04-01")
    assert "Void this punch?" in browser.press("Void it", id=first["id"], reason="Twice").text
    assert not punchlog.json("report", "--month", "2025-04")["corrections"]
    page = browser.press("Void the punch")
    assert (
        f"Remove there the punch of 7 at 2025-04-01 22:00:00, whose id is {first['id']}"
        in page.text
    )
    assert "Voided the punch of Tue 1 Apr, 22:00 Twice" in page.text


def test_a_download_has_only_what_is_chosen(nights, browser):
    browser.open("/report", view="days")
    days = {"month": "days", "from": "2025-04-02", "to": "2025-04-03"}
    file = browser.download("Save as CSV", staff="asha", **days)
    rows = list(csv.DictReader(file.content.decode("utf-8-sig").splitlines()))
    assert [(row["Name"], row["Day"]) for row in rows] == [
        ("Asha Rao", "2025-04-02"),
        ("Asha Rao", "2025-04-03"),
    ]
    assert "attendance-asha-2025-04-02-2025-04-03-days.csv" in file.headers["content-disposition"]


def test_each_mistake_is_shown_at_its_field_and_what_was_typed_stays(nights, browser):
    day = open_day(browser, "2025-04-02").path
    person = browser.open("/people").link("person=")
    shift = {"name": "Day", "start": "09:00", "end": "17:00"}
    for path, button, field, typed in (
        ("/report", "Show", "to", {"month": "days", "from": "2025-04-02", "to": "2025-04-01"}),
        (day, "Add the punch", "time", {"time": "25:00", "reason": "Forgot"}),
        (day, "Add the punch", "time", {"date": "2025-04-02", "time": "22:00", "reason": "Again"}),
        (day, "Add the punch", "reason", {"time": "06:00"}),
        (day, "Void it", "id", {"reason": "Twice"}),
        (day, "Mark the days", "last_day", {"last_day": "2025-04-01"}),
        (day, "Save the shift", "first_day", {"first_day": ""}),
        (person, "Save", "left", {"joined": "2025-04-02", "left": "2025-04-01"}),
        (person, "Save", "number", {"number": "8"}),
        (person, "Add the number", "numbers", {"first_day": "2025-04-02"}),
        (person, "Merge", "into", {"into": ""}),
        ("/shifts", "Add the shift", "name", shift | {"name": "Night"}),
        ("/shifts", "Add the shift", "end", shift | {"end": ""}),
        ("/shifts", "Add the shift", "break_minutes", shift | {"break_minutes": "600"}),
        ("/shifts", "Add the shift", "grace_minutes", shift | {"grace_minutes": "ten"}),
        ("/shifts", "Save the weekly offs", "weekly_off", {"weekly_off": "6th Sat"}),
        ("/shifts", "Add the holiday", "holiday", {"holiday": "soon"}),
        ("/shifts", "Save the hours", "zone", {"zone": "Kolkata"}),
    ):
        browser.open(path)
        page = browser.press(button, **typed)
        assert (page.status, mistyped(page)) == (400, [field]), (typed, page.text)
        assert "_minutes" not in page.text and "[attendance" not in page.text
        if field != "name":
            assert typed.items() <= page.form(button).values.items()


def test_each_form_of_the_rules_keeps_the_rest(browser, punchlog):
    browser.open("/shifts")
    browser.press("Add the holiday", holiday="2025-04-14")
    split = {"start": "08:00", "end": "20:00", "break_start": "12:00", "break_end": "16:00"}
    browser.press("Add the shift", name="Split", **split)
    browser.press("Save the weekly offs", Sun="on", weekly_off="2nd saturday, 4th Sat")
    browser.press("Save the hours", hours="paired", overtime_before_shift=None)
    browser.press("Save the shift", name="Kitchen", grace_minutes="5")
    saved = load_file(DataFolder(punchlog.root), SystemDisk()).attendance
    assert saved.as_table() == {
        "weekly_off": ["Sun", "2nd Sat", "4th Sat"],
        "holidays": ["2025-04-14"],
        "hours": "paired",
        "overtime_before_shift": False,
        "shift": [{"name": "Kitchen", "grace_minutes": 5, **split}],
    }


@pytest.mark.parametrize(
    ("buttons", "typed", "people"),
    [
        (("Make them one", "Make them one person"), {}, {("7", "Asha Rao", None, None)}),
        (
            ("Give the number",),
            {"number": "70"},
            {("7", "Asha Rao", None, None), ("70", "Zubin Mistry", None, None)},
        ),
        (
            ("Save the last day",),
            {"left": "2025-03-31"},
            {("7", "Asha Rao", None, "2025-03-31"), ("7", "Zubin Mistry", "2025-04-01", None)},
        ),
    ],
)
def test_each_answer_ends_a_shared_number(shared, browser, punchlog, buttons, typed, people):
    home = browser.open("/")
    assert "Say who is who under “People”." in home.text and "`" not in home.text
    assert home.links.count(f"{browser.root}/people") == 2
    assert "1 staff number is used by two people" in browser.open("/report").text
    assert "Who is number 7?" in browser.open("/people").text
    for button in buttons:
        page = browser.press(button, **typed)
    assert "Who is number" not in page.text and "who is who" not in browser.open("/").text
    listed = punchlog.json("people", "list")["people"]
    assert {(e["number"], e["name"], e["joined"], e["left"]) for e in listed} == people


def test_someone_known_only_by_punches_can_be_corrected(browser):
    browser.add_machine(brand="file", serial="USB1")
    browser.import_file(
        "USB1", b"8\t2025-04-03 09:00:00\t1\t0\t1\t0\r\n8\t2025-04-20 09:00:00\t1\t0\t1\t0\r\n"
    )
    browser.open("/report", view="exceptions", **APRIL)
    assert "Added a punch of 8" in browser.press("Add", time="17:00", reason="Forgot").text
    browser.open(browser.open("/report", view="days", **APRIL).link("&day=2025-04-03"))
    assert "Marked 2025-04-03 of 8" in browser.press("Mark the days").text


def test_an_import_asks_its_question_and_saves_nothing_until_agreed(browser, punchlog):
    file = "staff.csv", b"Emp Code,Name,Date of joining\n1,Asha Rao,03/04/2024\n"
    browser.open("/people/import")
    page = browser.press("Check the file", file=file)
    assert "Choose the order of its dates." in page.text
    assert "1 added" in browser.press("Check the file", day_first="yes").text
    assert not punchlog.json("people", "list")["people"]
    assert "Asha Rao 1 2024-04-03" in browser.press("Import").text
