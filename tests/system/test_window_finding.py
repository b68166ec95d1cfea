"""Finding a punch in the window, in Chromium."""

import csv
import re
from datetime import date, datetime, timedelta

from playwright.sync_api import expect

from tests.support.cli import webhook
from tests.system.driving import check_page, fill, press, sees
from tests.system.window import CSV, a_machine, download, opened, punch_and_sync, row, submit
from tests.system.window import door as door
from tests.system.window import page as page
from tests.system.window import payroll as payroll
from tests.system.window import punchlog as punchlog

WHO = "Name or staff number"
NAMES = {"0042": "Asha Rao", "7": "Ben Okafor", "9": "Chen Wei", "420": "Dina Haddad"}


def find(page, who):
    press(page, "Find a punch")
    submit(page, "Search", {WHO: who})
    page.wait_for_url(re.compile("staff="))


def test_a_name_or_a_number_finds_her_punches_and_the_file_has_the_same(page, punchlog, door):
    door.users = NAMES
    punchlog.configure(door.table, destination=CSV)
    punchlog("sync")
    door.punch("0042", datetime.now().replace(microsecond=0) - timedelta(seconds=5))
    punch_and_sync(punchlog, door, *NAMES)
    with opened(page, punchlog):
        for who in ("asha", "Rao", "42", "0042", " 042 "):
            find(page, who)
            expect(page.locator("tbody tr")).to_contain_text(["Asha Rao"] * 2)
            expect(page.locator("tbody tr")).to_have_count(2)
        find(page, "Nobody")
        sees(page, "No punch found")

        # The file is of what is typed now, and not of the search before.
        for who, total in (("Asha", 2), ("", 5)):
            fill(page, {WHO: who})
            saved = download(page, "Download CSV")
            assert who.lower() in saved.suggested_filename.lower()
            filed = csv.DictReader(saved.path().read_text("utf-8-sig").splitlines())
            in_file = [
                f"{each['time'][:10]} {each['time'][11:19]} Front door "
                f"{each['name']} {each['staff']} {each['state']}"
                for each in filed
            ]
            listed = [
                " ".join(" ".join(each.locator("td:not(.wide)").all_inner_texts()).split())
                for each in page.locator("tbody tr").all()
            ]
            assert sorted(in_file) == sorted(listed)
            assert len(listed) == total


def test_each_fate_is_shown_with_the_button_that_mends_it(page, punchlog, door, payroll):
    def mend(who, fate, button):
        find(page, who)
        press(page, row(page, fate).get_by_role("link", name=button))

    def is_sent(who):
        find(page, who)
        expect(page.locator("tbody .pill")).to_have_text(["Sent"])

    door.users, payroll.unknown = NAMES, {"7"}
    door.punch("420", datetime.now() - timedelta(days=3))
    punchlog.configure(door.table, destination=webhook(payroll))
    punchlog("sync")
    punch_and_sync(punchlog, door, "7")
    with opened(page, punchlog):
        find(page, "Dina")
        sees(page, "have not been brought in")
        press(page, "Bring in older punches")
        submit(page, "Bring in", {"From": date.today() - timedelta(days=13)})
        sees(page, "1 new punch")
        is_sent("Dina")

        mend("Ben", "Refused", "Review")
        press(page, "Dismiss")
        press(page, "Yes, dismiss")
        sees(page, "Dismissed 1 punch.")
        payroll.unknown.clear()
        mend("Ben", "Dismissed", "Put back")
        press(page, "Put them back")
        sees(page, "Sent 1 punch.")
        is_sent("Ben")

        # Someone who asks for this punch looks on the day that it was made, not that of its stamp.
        door.set_clock(datetime(2000, 1, 1, 0, 5))
        door.punch("9")
        press(page, "Home")
        press(page, "Read all now")
        sees(page, "1 punch held")
        find(page, "Chen")
        check_page(page, "found-held")
        mend("Chen", "Held", "Review")
        press(page, "Release")
        sees(page, "Sent 1 punch.")
        is_sent("Chen")


def test_a_waiting_punch_a_gap_and_an_unread_machine_lead_to_their_cause(page, punchlog, payroll):
    with a_machine("DOOR0001", "Front door", users=NAMES) as door:
        door.punch("9", datetime.now() - timedelta(days=40))
        punchlog.configure(door.table, destination=webhook(payroll))
        punchlog("sync")
        door.clear()
        payroll.failing = {"7"}
        punch_and_sync(punchlog, door, "7")
    punchlog("sync", status=1)
    with opened(page, punchlog):
        find(page, "Ben")
        check_page(page, "found-waiting")
        press(page, row(page, "Waiting to be sent").get_by_role("link", name="See why"))
        sees(page, "503")
        find(page, "Asha")
        press(page, "See the gaps")
        sees(page, "Accept only when")
        find(page, "Asha")
        sees(page, re.compile("Punches of Front door after .* are missing"))
        press(page, "Check for problems")
        sees(page, "checks passed")
