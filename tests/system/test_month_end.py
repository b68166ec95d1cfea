"""The timesheet and the staff list, on both sites: every form, and a whole month's closing."""

import csv
import os
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial

import openpyxl
from playwright.sync_api import expect

from punchlog.pipeline.pages.rendering import link
from tests.system import hub_driving
from tests.system.driving import box, check_page, choose_file, fill, press, sees, tick
from tests.system.hub_driving import as_upload
from tests.system.hub_driving import client as client
from tests.system.hub_driving import hub as hub
from tests.system.window import MARKUP, a_machine, download, go, opened, row
from tests.system.window import page as page
from tests.system.window import punchlog as punchlog

MONTH = "2025-04"
GATE_USERS = {"1": "Asha Rao", "2": "Bala Iyer", "3": "Chitra Das", "4": "Dev Nair", "9": MARKUP}
STORE_USERS = {"2": "Farid Khan", "3": "Gita Sen", "4": "Hari Menon"}
SHIFTS = {"Day": ("09:00", "17:00"), "Night": ("22:00", "06:00")}


def send(page, button, boxes={}):  # noqa: B006
    fill(page, boxes)
    with page.expect_navigation():
        press(page, button)


def unfold(page, title):
    press(page, page.locator("summary").filter(has_text=title).first)


def add_shifts(page):
    for name, (start, end) in SHIFTS.items():
        if name != "Day":
            unfold(page, "Add a shift")
        boxes = {"Name": name, "Starts": start, "Ends": end, "Grace, in minutes": "10"}
        send(page, "Add the shift", boxes)
    tick(page, "Sun")
    send(page, "Save the weekly offs")


def work_a_few_days(gate, store):
    """Asha works nights, and forgets to punch out after the second."""
    gate.users, store.users = dict(GATE_USERS), dict(STORE_USERS)
    for day in (1, 2, 3):
        start = datetime(2025, 4, day, 9)
        for staff, hours in (("9", 0), ("9", 8), ("1", 13), ("1", 21)):
            if (day, hours) != (2, 21):
                gate.punch(staff, start + timedelta(hours=hours))


def bring_in(pc, *machines):
    for each in machines:
        pc("backfill", each.serial, "--from", "2025-03-01", status=None)


def set_the_rules(page, open_page, check):
    open_page("/shifts")
    add_shifts(page)
    for day in ("2025-04-14", "2025-04-18"):
        fill(page, {"Holiday" if day.endswith("14") else "Another holiday": day})
        send(page, "Add the holiday")
    send(page, "Remove Fri 18 Apr 2025")
    send(page, "Save the hours", {"Half a day under, in minutes": "300"})
    unfold(page, "Night")
    send(page, "Save the shift", {"Unpaid break, in minutes": "30"})
    sees(page, "a break of 30 min")
    check("shifts")


def keep_the_staff_list(page, open_page, check):
    open_page("/people")
    unfold(page, "one gets a new number")
    check("people")
    send(page, "Give the number", {"New number": "22"})
    unfold(page, "One of them has left")
    send(page, "Save the last day", {"Their last day": "2025-03-31"})
    unfold(page, "the same person")
    send(page, "Make them one")
    send(page, "Make them one person")
    expect(page.get_by_text("Who is number")).to_have_count(0)

    send(page, "Add a person")
    send(page, "Add the person", {"Name": "Asha R", "Staff number": "50", "Joined": "2025-01-06"})
    send(page, "Search", {"Name or staff number": "50"})
    send(page, "Asha R")
    unfold(page, "under another number")
    send(page, "Add the number", {"Number on the machine": "51", "From": "2025-02-01"})
    unfold(page, "Also 51")
    check("person")
    send(page, "Remove the number")
    unfold(page, "on the list twice")
    send(page, "Merge", {"Their other entry": "Asha Rao (1)"})
    send(page, "Make them one person")
    send(page, "Save", {"Department": "Packing"})
    expect(row(page, "Asha Rao")).to_contain_text("Packing")


def import_the_lists(page, open_page, check):
    for path, lines in (
        ("people", ("Emp Code,Name,Department", "60,Indu Shah,Stores")),
        ("roster", ("Emp Code,2025-04-07,2025-04-08", "60,Night,Off")),
    ):
        open_page(f"/{path}/import")
        choose_file(page, as_upload(*lines))
        send(page, "Check the file")
        sees(page, "Nothing is imported yet")
        check(f"{path}-import")
        send(page, "Import")
    open_page("/report", month=MONTH, view="days", staff="60")
    expect(row(page, "Tue 8 Apr")).to_contain_text("Weekly off")


def correct_the_days(page, open_page, check):
    open_page("/report", month=MONTH, view="exceptions")
    check("exceptions")
    send(page, "Add", {"Time out": "06:10", "Reason": "Forgot"})
    sees(page, "at 2025-04-03 06:10:00")
    send(page, "Totals")
    check("totals")
    send(page, "Asha Rao")
    check("person-days")
    send(page, "Wed 2 Apr")
    unfold(page, "Void a wrong punch")
    fill(page, {"Punch": box(page, "Punch").locator("option").last.inner_text()})
    send(page, "Void it", {"Reason": "She left sooner"})
    send(page, "Void the punch")
    send(page, "Add the punch", {"Time": "06:00"})
    sees(page, "From 22:00 to 06:00 is 8:00")
    unfold(page, "Mark leave or duty")
    check("day")
    send(page, "Mark the days", {"From": "2025-04-04", "To": "2025-04-05"})
    unfold(page, "Set the shift")
    send(page, "Save the shift", {"Shift": "Night"})
    sees(page, "as the roster says")

    open_page("/report", view="muster")
    fill(page, {"Month": "Other days…"})
    send(page, "Show", {"From": "2025-04-01", "To": "2025-04-06", "Department": "Packing"})
    expect(row(page, "Asha Rao").locator("td + td")).to_have_text(["P", "P", "P", "L", "L", "WO"])
    check("muster")
    assert len(download(page, "Save as CSV").path().read_text("utf-8-sig").splitlines()) == 2
    send(page, "Days")
    check("days")


def send_every_form(page, open_page, check):
    for part in (set_the_rules, keep_the_staff_list, import_the_lists, correct_the_days):
        part(page, open_page, check)
    open_page("/shifts")
    unfold(page, "Night")
    send(page, "Remove the shift")
    send(page, "Remove the shift")
    press(page, "Remove all rules")
    send(page, "Yes, remove all rules")
    sees(page, "Removed the attendance rules.")


def test_every_form_in_the_window(page, punchlog):
    with a_machine("GATE1", "Gate") as gate, a_machine("STORE1", "Store") as store:
        work_a_few_days(gate, store)
        punchlog.configure(gate.table, store.table)
        bring_in(punchlog, gate, store)
        with opened(page, punchlog):
            send_every_form(
                page, partial(go, page), lambda name: hub_driving.check(page, f"window-{name}")
            )


def test_every_form_on_the_hub(page, client):
    def open_page(path, **query):
        client.open(link(path, place=client.id, **query))

    machines = client.add_machine("Gate"), client.add_machine("Store")
    work_a_few_days(*machines)
    pc = client.add_pc()
    pc("sync")
    bring_in(pc, *machines)
    pc("sync")
    send_every_form(page, open_page, lambda name: hub_driving.check(page, f"hub-{name}"))


def work_a_month(machines):
    """Every fourth of 120 people works nights. Returns the punches that were forgotten."""
    firsts = ["Asha", "Bala", "Chitra", "Dev", "Esha", "Farid", "Gita", "Hari", "Indu", "Jai"]
    lasts = [
        "Bose",
        "Das",
        "Iyer",
        "Joshi",
        "Khan",
        "Menon",
        "Nair",
        "Patel",
        "Rao",
        "Sen",
        "Shah",
        "Vyas",
    ]
    forgotten, punches = {}, []
    for n in range(120):
        machine, staff, name = machines[n % 3], str(100 + n), f"{firsts[n // 12]} {lasts[n % 12]}"
        machine.users[staff] = name
        for day in range(1, 31):
            start = datetime(2025, 4, day, 22 if n % 4 == 0 else 9) - timedelta(minutes=n % 7)
            if start.weekday() == 6 or (n + 7 * day) % 89 == 0:
                continue
            times = [start, start + timedelta(hours=8, minutes=8)]
            if n % 17 == 0 and day == 8 + n % 4:
                forgotten[f"{name}, {start:%a} {day} Apr"] = times.pop(n % 3 > 0)
            punches += [(at, n % 3, staff) for at in times]
    for at, number, staff in sorted(punches):
        machines[number].punch(staff, at)
    # A guard on the third machine has the number of someone on the first.
    machines[2].users["100"] = "Zubin Mistry"
    return forgotten, len(punches) + len(forgotten)


def test_a_month_of_120_people_is_closed_in_the_window(page, punchlog, tmp_path):
    with ExitStack() as stack:
        names = ("Gate", "Store", "Yard")
        machines = [stack.enter_context(a_machine(n.upper(), n, users={})) for n in names]
        forgotten, punches = work_a_month(machines)
        punchlog.configure(*(each.table for each in machines))
        bring_in(punchlog, *machines)
        stack.enter_context(opened(page, punchlog))
        assert "`" not in page.inner_text("main")

        send(page, "Report")
        send(page, "Say who is who")
        unfold(page, "one gets a new number")
        send(page, "Give the number", {"Who gets it": "Zubin Mistry, on Yard", "New number": "300"})
        send(page, "Report")
        send(page, "Set shifts")
        add_shifts(page)
        go(page, "/report", month=MONTH)
        send(page, f"Exceptions {len(forgotten)}")
        for position, (title, at) in enumerate(forgotten.items()):
            line = page.locator(".exception").first
            expect(line.locator(".name")).to_have_text(title)
            if position:
                # The next time's box has the focus, and the last reason is there again.
                expect(line.locator("[name=time]")).to_be_focused()
                page.keyboard.type(f"{at:%I%M%p}")
                with page.expect_navigation():
                    page.keyboard.press("Enter")
            else:
                send(page, "Add", {"Time in": f"{at:%H:%M}", "Reason": "Forgot to punch"})
            sees(page, f"at {at:%F %T}")
            if position == 1:
                check_page(page, "month-exceptions")
        sees(page, "No exceptions in April 2025")
        expect(page.get_by_text("This sheet is incomplete")).to_have_count(0)

        if os.environ.get("SHOTS"):
            # axe-core takes too long over these long tables for every run.
            for view in ("Totals", "Muster roll", "Days"):
                send(page, view)
                check_page(page, f"month-{view.split()[0].lower()}")
        send(page, "Days")
        lines = download(page, "Save as CSV").path().read_text("utf-8-sig").splitlines()
        days = list(csv.DictReader(lines))
        download(page, "Save for Excel").save_as(tmp_path / "april.xlsx")
    assert len(days) == 121 * 30 and sum(int(each["Punches"] or 0) for each in days) == punches
    book = openpyxl.load_workbook(tmp_path / "april.xlsx")
    assert [book[name].max_row for name in ("Totals", "Corrections")] == [122, 1 + len(forgotten)]
