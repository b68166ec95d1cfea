"""The window in Chromium: what it says about punches is true, and nothing is left out."""

from datetime import date, datetime, timedelta

from playwright.sync_api import expect

from punchlog.adapters.simulators import receiver
from tests.support.cli import SECRET, until, webhook
from tests.system.driving import box, check_page, press, sees
from tests.system.window import (
    CSV,
    a_file_machine,
    a_machine,
    go,
    import_file,
    opened,
    punch_and_sync,
    row,
    submit,
    usb_file,
)
from tests.system.window import door as door
from tests.system.window import page as page
from tests.system.window import payroll as payroll
from tests.system.window import punchlog as punchlog


def test_the_report_marks_unsent_punches_and_filters_and_pages(
    page, punchlog, door, payroll, tmp_path
):
    punchlog.configure(door.table, a_file_machine("Yard"), destination=webhook(payroll))
    punchlog("sync")
    days = [datetime(2025, 4, day, 9) for day in range(1, 19)]
    usb = usb_file(tmp_path, *((staff, day) for staff in range(100, 220) for day in days))
    with opened(page, punchlog):
        go(page, "/import")
        import_file(page, usb, Machine="Yard")
        until(lambda: len(payroll.punches()) == 2160)
        go(page, "/report", month="2025-04", view="days", page=44)
        sees(page, "2,151 to 2,160 of 2,160")
        expect(page.get_by_role("row").last).to_contain_text("219")
        submit(page, "Show", {"Name or staff number": "219"})
        expect(page.locator("tbody tr")).to_have_count(18)

        payroll.unknown, payroll.failing = {"7"}, {"0042"}
        for staff, mark in (("7", "Refused"), ("0042", "Waiting to be sent")):
            door.punch(staff)
            press(page, "Home")
            press(page, "Read all now")
            expect(row(page, f"Staff {int(staff)}")).to_contain_text(mark)
        press(page, "Report")
        press(page, "Days")
        expect(row(page, "Staff 7")).to_contain_text("Refused")
        expect(row(page, "Staff 42")).to_contain_text("Waiting to be sent")


def test_trying_again_says_that_they_were_refused_again(page, punchlog, door, payroll):
    payroll.unknown = {"7"}
    punchlog.configure(door.table, destination=webhook(payroll))
    punchlog("sync")
    punch_and_sync(punchlog, door, "7")
    with opened(page, punchlog):
        press(page, "Review")
        press(page, "Try again")
        expect(page.get_by_role("alert")).to_contain_text("refused 1 punch again")
        expect(page.locator(".notice.good")).to_have_count(0)


def test_counts_and_claims_are_true_of_their_machine_month_and_destination(
    page, punchlog, door, payroll, tmp_path
):
    with a_machine("STORE002", "Store") as store:
        punchlog.configure(door.table, store.table, destination=webhook(payroll))
        punchlog("sync")
        store.punch("9")
        punch_and_sync(punchlog, door, "7")
        with opened(page, punchlog) as window:
            go(page, "/import")
            import_file(page, usb_file(tmp_path, ("7", datetime(2025, 4, 1, 9))), Machine="Store")
            until(lambda: len(payroll.punches()) == 3)
            sees(page, "Last sent")
            go(page, "/destination", kind="csv")
            press(page, "Save the destination")
            sees(page, "Nothing sent yet.")
            note = page.locator("#notes .notice, #problems .notice").filter(has_text="Store")
            press(page, note.get_by_role("link", name="Send them here too"))
            press(page, "Send")
            until(lambda: window.csv.exists() and window.csv.read_text().count("STORE002,") == 2)
            assert "DOOR0001" not in window.csv.read_text()

            go(page, "/destination", kind="webhook")
            submit(page, "Save the destination", {"Webhook address": payroll.url, "Secret": SECRET})
            sees(page, "The destination is saved.")
            payroll.answer = lambda call: receiver.SimulatedResponse(401)
            for machine, staff in ((door, "0042"), (door, "9"), (store, "0042")):
                machine.punch(staff)
            door.punch("7", datetime(2000, 1, 1, 0, 4))
            press(page, "Read all now")
            sees(page, "3 punches cannot be sent")
            go(page, "/report", month="2000-01")
            sees(page, "is held")
            go(page, "/report", month="2000-02")
            expect(page.locator("main")).not_to_contain_text("is held")


def test_import_and_older_explain_no_machine_and_offer_all_of_two(page, punchlog, door):
    punchlog.configure(destination=CSV)
    with opened(page, punchlog):
        press(page, "Do the rest later")
        press(page, "Import a USB file")
        sees(page, "Each punch belongs to a machine.")
        check_page(page, "import-no-machine")
        press(page, "Home")
        press(page, "Bring in older punches")
        sees(page, "No machine can be asked")
    with a_machine("STORE002", "Store") as store:
        for machine in (door, store):
            machine.punch("7", datetime.now() - timedelta(days=3))
        punchlog.configure(door.table, store.table, destination=CSV)
        punchlog("sync")
        with opened(page, punchlog):
            go(page, "/import")
            expect(box(page, "Machine")).to_have_value("")
            go(page, "/older")
            expect(page.locator("option:checked")).to_have_text("All machines")
            submit(page, "Bring in", {"From": date.today() - timedelta(days=5)})
            sees(page, "Front door: 1 new punch.")
            sees(page, "Store: 1 new punch.")
