"""The window in Chromium: releasing by true time, and accepting gaps and differences."""

import re
from datetime import UTC, datetime, timedelta

import openpyxl
from playwright.sync_api import expect

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.store.scan import Scan
from punchlog.adapters.store.writer import Writer
from punchlog.events import facts
from punchlog.events.punch import Punch
from tests.support.cli import until
from tests.system.driving import box, check_page, choose_file, fill, press, sees, tick
from tests.system.window import (
    CSV,
    a_file_machine,
    download,
    import_file,
    make_trouble,
    opened,
    row,
    submit,
    usb_file,
    utc_now,
)
from tests.system.window import door as door
from tests.system.window import page as page
from tests.system.window import payroll as payroll
from tests.system.window import punchlog as punchlog


def test_a_gap_a_far_date_and_a_changed_file_are_each_decided(page, punchlog, door, tmp_path):
    door.office_time = utc_now
    door.punch("9", utc_now() - timedelta(days=40))
    punchlog.configure(door.table | {"zone": "UTC"}, destination=CSV)
    punchlog("sync")
    make_trouble(punchlog, door)
    path = punchlog.root / "punches.csv"
    path.write_bytes(path.read_bytes().replace(b",7,", b",8,"))
    punchlog("sync", status=None)
    with opened(page, punchlog, env={"TZ": "UTC"}):
        press(page, page.get_by_text("Yesterday and today are incomplete"))
        assert not re.search("`|--", page.inner_text("main"))

        press(page, "Report")
        sees(page, "This sheet is incomplete")
        download(page, "Save for Excel").save_as(tmp_path / "month.xlsx")
        assert "are held" in openpyxl.load_workbook(tmp_path / "month.xlsx").active["A1"].value

        press(page, "Review")
        submit(page, "Release", {"True time of the first one": "2000-01-01T01:04"})
        sees(page, "to be sent as 2000-01-01 01:04")
        tick(page, "That date is really right")
        check_page(page, "far-date")
        # Another time takes back the confirmation.
        submit(page, "Release", {"True time of the first one": "2001-01-01T01:04"})
        sees(page, "to be sent as 2001-01-01 01:04")
        expect(box(page, "That date is really right")).not_to_be_checked()
        tick(page, "That date is really right")
        press(page, "Release")
        until(lambda: ",0042,2001-01-01T01:04" in path.read_text())

        press(page, "Home")
        press(page, "See the gaps")
        sees(page, "Accept only when")
        press(page, "Accept 1 gap")
        sees(page, "Accepted 1 gap.")

        press(page, "Home")
        press(page, "See the differences")
        sees(page, "If someone changed these on purpose")
        check_page(page, "differences")
        press(page, "Keep them as they are")
        sees(page, "The destination is kept as it is.")
        sees(page, "Working, for now")


def test_a_file_that_another_machine_has_is_imported_only_after_a_choice(page, punchlog, tmp_path):
    punchlog.configure(a_file_machine("Yard"), a_file_machine("Shed"), destination=CSV)
    usb = usb_file(tmp_path, *(("7", datetime(2025, 4, day, 9, 0, 7)) for day in (1, 2)))
    with opened(page, punchlog):
        press(page, "Import a USB file")
        import_file(page, usb, Machine="Yard")
        sees(page, "2 new")
        press(page, "Import a USB file")
        choose_file(page, usb)
        submit(page, "Check the file", {"Machine": "Shed"})
        sees(page, "reach payroll twice")
        submit(page, "Check the file", {"Punches that the other machine has": "yes"})
        sees(page, "Nothing is imported yet.")
        check_page(page, "import-preview")
        press(page, "Import")
        sees(page, "another machine has 2")


def test_a_long_pairing_code_fits_its_box(page, punchlog):
    with opened(page, punchlog):
        fill(page, {"Pairing code": "8" * 20})
        assert box(page, "Pairing code").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_many_held_punches_are_all_listed(page, punchlog, door):
    punchlog.configure(door.table, destination=CSV)
    punchlog("sync")
    for minute in range(55):
        door.punch("7", datetime(2000, 1, 1, 0, minute))
    punchlog("sync", status=None)
    with opened(page, punchlog):
        press(page, "Parked and held")
        press(page, "See them all")
        press(page, "Next")
        expect(row(page, "Staff 7")).to_have_count(5)
        check_page(page, "held-list")


def test_the_window_asks_about_the_repeated_hour(page, punchlog):
    punchlog.configure(a_file_machine("Gate", zone="Europe/Berlin"))
    punchlog("sync")
    hold = facts.Hold("clock", episode=1, margin=3600, awaits_measure=True)
    held = facts.PunchesRecorded(1, [Punch("7", "2025-10-26T02:30:00", 0, 1)], "push", hold)
    scan = Scan(SystemDisk(), log := DataFolder(punchlog.root).log_of("GATE"))
    list(scan)
    Writer(SystemDisk(), log, scan.end).append([held], datetime.now(UTC))
    with opened(page, punchlog):
        sees(page, "Working, for now")
        press(page, "Review")
        press(page, "Release")
        sees(page, "Nothing is released yet.")
        check_page(page, "repeated-hour")
        submit(page, "Release", {"That time came twice that night": "After the clocks went back"})
        sees(page, "Sent 1 punch.")
    assert punchlog.punches()[0]["time"] == "2025-10-26T02:30:00+01:00"
