"""Each form of the window works in Chromium with only the boxes filled that have no default."""

from contextlib import ExitStack
from datetime import datetime

import pytest
from playwright.sync_api import expect

from punchlog.adapters.destinations.registry import all_kinds
from punchlog.adapters.simulators import sintech
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.events.brands import BRANDS, PULLED_BRANDS, PUSHING_BRANDS
from punchlog.pipeline.demo.ports import free_port
from tests.simulators import frappe
from tests.support.cli import SECRET, until
from tests.system.driving import check_page, control, fill, press, sees
from tests.system.other_payrolls import others as others
from tests.system.window import (
    CSV,
    go,
    import_file,
    opened,
    punch_and_sync,
    row,
    submit,
    usb_file,
    utc_now,
)
from tests.system.window import door as door
from tests.system.window import page as page
from tests.system.window import payroll as payroll
from tests.system.window import punchlog as punchlog

SERIALS = {"sintech": sintech.SERIAL}


def succeeds(page, text):
    expect(page.locator(".notice.good").first).to_contain_text(text)
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("brand", BRANDS)
def test_each_brand_is_added_read_saved_and_removed(page, punchlog, brand, tmp_path):
    ports = {f"{each}_port": free_port() for each in PUSHING_BRANDS}
    punchlog.configure(destination=CSV, relays={"bind": "127.0.0.1"} | ports)
    password = "secret" if BRANDS[brand].sign_in == "password" else ""
    machine = SimulatedMachine(SERIALS.get(brand, "SIM000000001"), password=password)
    with ExitStack() as stack, opened(page, punchlog):
        press(page, "Add by address")
        if brand in PULLED_BRANDS:
            port = stack.enter_context(simulator(brand).serve(machine))
            typed = {"Address": f"127.0.0.1:{port}", "Password or comm key": password}
        else:
            typed = {"Serial number": machine.serial}
        if brand in PUSHING_BRANDS:
            fill(page, {"Brand": brand})
            sees(page, f"port {ports[f'{brand}_port']}.")
            check_page(page, f"add-{brand}")
        submit(page, "Add the machine", {"Brand": brand} | typed)
        succeeds(page, "Added")
        press(page, "Continue")
        if brand in PUSHING_BRANDS:
            stack.enter_context(simulator(brand).serve(machine, ports[f"{brand}_port"]))
        if brand == "file":
            import_file(page, usb_file(tmp_path, ("7", datetime.now())))
        else:
            machine.punch("7")
            sees(page, "The first punch has arrived")
            press(page, "Finish")
        expect(row(page, "Staff 7")).to_contain_text("Sent")

        if brand != "file":
            press(page, "Bring in older punches")
            press(page, "Bring in")
            succeeds(page, "")
        before = (punchlog.root / "punchlog.toml").read_text()
        press(page, page.locator("a.name"))
        press(page, "Save")
        succeeds(page, "Saved")
        assert (punchlog.root / "punchlog.toml").read_text() == before
        press(page, page.locator("a.name"))
        press(page, "Remove")
        sees(page, "It will no longer be read.")
        press(page, "Remove")
        succeeds(page, "Removed")


def test_each_destination_is_saved_twice_and_gets_the_punch(page, punchlog, door, payroll, others):
    door.office_time = utc_now
    punchlog.configure(door.table | {"zone": "UTC"})
    punchlog("sync")
    punch_and_sync(punchlog, door, "7")
    with frappe.serve(frappe.FrappeSite().hire("7")) as site, opened(page, punchlog) as window:
        keys = {"API key": site.api_key, "API secret": site.api_secret}
        kinds = {
            "csv": ({}, lambda: window.csv.exists() and ",7," in window.csv.read_text()),
            "webhook": ({"Webhook address": payroll.url, "Secret": SECRET}, payroll.punches),
            "frappe": ({"Site's address": site.url} | keys, site.stored),
        } | others
        assert kinds.keys() == all_kinds().keys()
        for kind, (typed, has_it) in kinds.items():
            for boxes in (typed, {}):
                go(page, "/destination", kind=kind)
                submit(page, "Save the destination", boxes)
                succeeds(page, "The destination is saved.")
            press(page, "Send them here too")
            press(page, "Send")
            succeeds(page, "1 punch")
            until(has_it)


def test_the_other_forms_work_untouched(page, punchlog, door, tmp_path):
    punchlog.configure(door.table, destination=CSV)
    punchlog("sync")
    door.set_clock(datetime(2000, 1, 1, 0, 5))
    punch_and_sync(punchlog, door, "7")
    with opened(page, punchlog):
        press(page, "Review")
        press(page, "Release")
        succeeds(page, "Sent 1 punch.")
        for path, button in (("/punches", "Search"), ("/report", "Show")):
            go(page, path)
            press(page, button)
            expect(row(page, "Staff 7")).to_be_visible()
        go(page, "/proxy")
        press(page, "Save")
        succeeds(page, "No proxy is used.")
        go(page, "/import")
        import_file(page, usb_file(tmp_path, ("7", datetime(2025, 4, 1, 9))))
        succeeds(page, "1 new")
        go(page, "/import")
        press(page, "Undo")
        press(page, "Yes, undo")
        sees(page, "2025-04-01")
        expect(control(page, "Undo")).to_have_count(0)
