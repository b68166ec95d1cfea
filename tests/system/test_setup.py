"""The setup window's first start and later jobs, in Chromium. SHOTS may name a folder for shots."""

import os
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from punchlog.adapters.simulators import receiver
from punchlog.events import facts
from punchlog.pipeline.demo.ports import free_port
from tests.simulation.pc import Pc
from tests.simulation.virtual import run_virtually
from tests.support.cli import SECRET, until, webhook
from tests.support.hub import RealHub
from tests.support.namespaces import office as office
from tests.support.virtual import first_read_in_a_leap_after_a_restart
from tests.support.window import a_window
from tests.system.driving import PHONE, check_page, control, on_a_phone, press, sees, tab_to
from tests.system.window import (
    MARKUP,
    TIMEOUT_MS,
    a_file_machine,
    a_machine,
    box,
    choose,
    go,
    key_fill,
    key_press,
    make_trouble,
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


def test_standalone_from_first_start_to_first_punch_by_keyboard_alone(page, punchlog, door):
    keys = page.keyboard
    with opened(page, punchlog) as window:
        sees(page, "Where should the punches go?")
        check_page(page, "start")
        key_press(page, page.get_by_role("link", name="A CSV file"))
        expect(box(page, "Save punches in")).to_have_value(str(window.csv))
        check_page(page, "csv-form")
        keys.press("Enter")

        sees(page, "Add your attendance machines")
        check_page(page, "no-machines")
        key_press(page, "Add by address")
        expect(box(page, "Name")).to_be_focused()
        keys.type("Front door")
        key_fill(page, "Address", door.address)
        key_fill(page, "Password or comm key", "1111\n")
        expect(page.get_by_role("alert")).to_contain_text("comm key")
        check_page(page, "wrong-key")
        keys.press("Control+A")
        keys.type("4321\n")
        expect(control(page, "Continue")).to_be_focused()
        check_page(page, "first-machine")
        keys.press("Enter")

        sees(page, "Now punch on a machine")
        check_page(page, "awaiting-punch")
        door.punch("0042")
        sees(page, "The first punch has arrived")
        expect(row(page, "Staff 42")).to_contain_text("Sent")
        assert ",DOOR0001,0042," in window.csv.read_text()
        sees(page, "Punches are read only while this window is open.")
        check_page(page, "first-punch")
        key_press(page, "Finish")
        sees(page, "Working, for now")

        page.reload()
        sees(page, "Working, for now")
        other = page.context.new_page()
        other.goto(window.address)
        sees(other, "This link has been used")
        check_page(other, "used-link")
        assert page.locator("header img").evaluate("logo => logo.naturalWidth")
        page.close()
        assert window.wait(30) == 0
        assert "Punches are not read from now on" in window.stderr.read()
    assert punchlog.json("status", status=0)["running"] is False


def test_paired_from_first_start_to_first_punch(page, punchlog, door, tmp_path):
    door.office_time = utc_now
    with RealHub(tmp_path / "hub").running() as hub:
        hub("company", "add", "Acme")
        hub("branch", "add", "Main", "--zone", "UTC")
        code = hub.json("code")["codes"][0]["code"].replace(" ", "")
        with opened(page, punchlog, "--url", hub.url, env={"TZ": "UTC"}) as window:
            expect(box(page, "Pairing code")).to_be_focused()
            page.keyboard.type(f"{(int(code) + 1) % 10**6:06}\n")
            sees(page, "does not know that code")
            submit(page, "Connect", {"Pairing code": f"{code[:3]} {code[3:]}"})

            sees(page, "Ask for this PC to be confirmed")
            [pc] = hub.json("pc", "list")["pcs"]
            sees(page, pc["key"][:16])
            check_page(page, "confirm")
            hub("pc", "confirm", pc["id"])

            press(page, "Add by address")
            typed = {"Name": "Front door", "Address": door.address, "Password or comm key": "4321"}
            submit(page, "Add the machine", typed)
            press(page, "Continue")
            door.punch("7")
            expect(row(page, "Staff 7")).to_contain_text("Sent")
            press(page, "Finish")
            sees(page, "Working, for now")
            check_page(page, "paired")

            press(page, "Destination")
            choose(page, "A CSV file")
            sees(page, "Punches will no longer go to")
            press(page, "Save the destination")
            sees(page, "The destination is saved.")
            door.punch("0042")
            press(page, "Read all now")
            until(lambda: window.csv.exists() and ",0042," in window.csv.read_text())
        [machine] = hub.json("machine", "list")["machines"]
        assert (machine["name"], machine["serial"]) == ("Front door", "DOOR0001")
        assert any('"7"' in log.read_text() for log in hub.punchlog.root.rglob("DOOR0001/*.jsonl"))


def test_a_search_finds_machines_to_add(office, browser):
    """The browser must be on the PC's own loopback, so one is started in its namespace."""
    office.plug_in("192.168.7.11/24").run_machine("zkteco", "ZK-OPEN")
    office.plug_in("192.168.7.20/24").run_machine("hikvision", "HIK000000020", password="secret")
    office.add_network("isp", "192.168.29.1/24")
    office.plug_in("192.168.29.201/24", "isp", "192.168.29.1").run_machine("zkteco", "ZK-FAR")
    # Each address that nobody has is refused at once, which keeps the test short.
    office.router.sysctl("neigh/isp/retrans_time_ms", 50)
    office.punchlog.configure(destination={"kind": "csv"})
    chromium = os.environ.get("CHROMIUM", "chromium")
    script = office.punchlog.root.parent / "chromium"
    script.write_text(f'#!/bin/sh\nexec ip netns exec {office.pc.name} "{chromium}" "$@"\n')
    script.chmod(0o700)
    launch = browser.browser_type.launch
    with a_window(office.punchlog) as window, launch(executable_path=script) as inside:
        page = inside.new_page(viewport={"width": 980, "height": 740})
        page.set_default_timeout(TIMEOUT_MS)
        with on_a_phone(page):
            page.goto(window.address)
            press(page, "Search for machines")
            press(page, "Add the machine at 192.168.7.20")
            submit(page, "Add the machine", {"Name": "Gate", "Password or comm key": "secret"})
            sees(page, "Added Gate.")
            sees(page, "192.168.7.11 · ZK-OPEN")
            check_page(page, "search")
            expect(page.get_by_text("ZK-FAR")).to_have_count(0)
            press(page, "Search further")
            sees(page, "192.168.29.201 · ZK-FAR")
            press(page, "Gate")
            press(page, "Find it on the network")
            expect(page.locator(".notice[role]:visible").first).to_contain_text("Gate")
    assert office.punchlog.machine()["serial"] == "HIK000000020"


def test_the_later_jobs_by_keyboard_at_a_phones_width(page, punchlog, door, payroll, tmp_path):
    now, payroll.unknown = datetime.now().replace(microsecond=0), {"7"}
    door.punch("0042", now - timedelta(days=3))
    punchlog.configure(door.table, destination=webhook(payroll))
    punchlog("sync")
    punch_and_sync(punchlog, door, "0042", "9", "7")
    door.set_clock(datetime(2000, 1, 1, 0, 5))
    punch_and_sync(punchlog, door, "0042")
    page.set_viewport_size(PHONE)

    with punchlog.running(), opened(page, punchlog):
        sees(page, re.compile(rf"1 punch parked.* The oldest is from {now.year}"))
        sees(page, MARKUP)
        assert page.locator("main img").count() == 0
        assert "`" not in page.inner_text("main")

        key_press(page, "Set its clock")
        key_press(page, "Set clock")
        sees(page, "Set Front door's clock to")
        assert abs(door.clock_error) < timedelta(minutes=1)

        key_press(page, "Home")
        key_press(page, "Review")
        sees(page, "Held 1 punch from Front door")
        true_time = now - timedelta(hours=2)
        key_fill(page, "True time of the first one", f"{true_time:%m%d%Y\t%I%M%S%p}")
        key_press(page, "Release")
        sees(page, "Nothing is released yet.")
        key_press(page, "Release")
        sees(page, "Sent 1 punch.")
        assert payroll.punches()[-1]["time"].startswith(true_time.isoformat())
        payroll.unknown.clear()
        key_press(page, "Try again")
        sees(page, "No punch waits for a person")
        key_press(page, "Home")
        sees(page, "All is well")

        key_press(page, "Bring in older punches")
        key_fill(page, "From", f"{now - timedelta(days=5):%m%d%Y}")
        key_press(page, "Bring in")
        sees(page, "Front door: 1 new punch.")

        key_press(page, "Import a USB file")
        tab_to(page, box(page, "File"))
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Space")
        chooser.value.set_files(usb_file(tmp_path, ("  7", now - timedelta(days=9))))
        key_press(page, "Check the file")
        key_press(page, "Import")
        sees(page, "1_attlog.dat: 1 new")

        door.punch("9", status=1)
        key_press(page, "Read all now")
        sees(page, "Read 1 new punch.")
        until(lambda: len(payroll.punches()) == 7)

        key_press(page, "Report")
        expect(page.get_by_role("link", name=MARKUP)).to_be_visible()
        with page.expect_download() as saved:
            key_press(page, "Save for Excel")
        assert "xl/workbook.xml" in zipfile.ZipFile(saved.value.path()).namelist()

        key_press(page, "Help")
        key_press(page, "Proxy")
        key_fill(page, "Address", f"127.0.0.1:{(port := free_port())}\tdesk\thunter2\n")
        sees(page, f"The proxy is 127.0.0.1:{port}.")
        assert punchlog.json("proxy")["user"] == "desk"


def test_a_key_and_the_destination_are_changed_by_keyboard(page, punchlog, door, payroll):
    punchlog.configure(door.table)
    punchlog("sync")
    punch_and_sync(punchlog, door, "7")
    door.password = "8765"
    punchlog("sync", status=1)
    page.set_viewport_size(PHONE)
    with opened(page, punchlog):
        sees(page, "Cannot be read")
        key_press(page, "Change")
        key_fill(page, "Password or comm key", "8765\n")
        sees(page, "Saved Front door.")
        key_press(page, "Home")
        sees(page, "Working, for now")

        key_press(page, "Destination")
        key_press(page, page.get_by_role("link", name="A webhook"))
        key_fill(page, "Webhook address", f"{payroll.url}\t{SECRET}\n")
        sees(page, "The destination is saved.")
        assert SECRET not in page.content()
        key_press(page, "Send them here too")
        key_press(page, "Send")
        assert [each["staff"] for each in until(payroll.punches)] == ["7"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_pages_of_an_office_in_trouble_are_accessible(page, punchlog, door, payroll, scheme):
    def check(name):
        assert not re.search("`|--", page.inner_text("main")), name
        check_page(page, f"{name}-{scheme}")

    payroll.unknown = {"9"}
    door.punch("9", datetime.now() - timedelta(days=3))
    punchlog.configure(door.table, a_file_machine("Yard"), destination=webhook(payroll))
    punchlog("sync")
    make_trouble(punchlog, door)
    punch_and_sync(punchlog, door, "0042", "9")
    page.emulate_media(color_scheme=scheme)
    with opened(page, punchlog):
        check("home")
        paths = "punches report machines machines/new waiting gaps older resend import destination"
        for path in (*paths.split(), "pair", "proxy"):
            go(page, f"/{path}")
            check(path.replace("/", "-"))
        for kind in ("webhook", "frappe"):
            go(page, "/destination", kind=kind)
            check(kind)
        go(page, "/machine", serial="NONE")
        check("not-found")
        go(page, "/machine", serial=door.serial)
        check("machine")
        press(page, "Remove")
        sees(page, "Remove Front door (DOOR0001)?")
        check("question")
        press(page, "Help")
        press(page, "Check for problems")
        sees(page, "checks passed")
        check("help")


@pytest.fixture
def after_a_leap_of_the_pcs_clock(punchlog):
    async def live():
        pc = Pc(zone="Asia/Kolkata")
        machine = pc.install()
        machine.punch("7", pc.ago(days=9))
        await first_read_in_a_leap_after_a_restart(pc, machine)
        # The first release left such history held for its clock, with no shift.
        held = facts.HoldRevised([(1, 1)], facts.Hold("clock", episode=1))
        await pc.process(lambda app: app.journals[machine.serial].commit(held))
        pc.disk.dump(pc.folder.root, punchlog.root)
        punchlog.configure({"name": "Door", "brand": "file", "serial": machine.serial})

    # Playwright has an event loop of its own in this thread.
    with ThreadPoolExecutor() as pool:
        pool.submit(run_virtually, live).result()


@pytest.mark.usefixtures("after_a_leap_of_the_pcs_clock")
def test_the_machine_is_not_blamed_for_what_the_pcs_clock_had_held(page, punchlog):
    with opened(page, punchlog):
        press(page, "Review")
        sees(page, re.compile("held while the PC.s clock was wrong"))


@pytest.mark.skipif("SHOTS" not in os.environ, reason="it only makes a picture")
def test_the_picture_for_the_readme(page, punchlog, door):
    with (
        a_machine("STORE002", "Warehouse") as store,
        receiver.serve(receiver.Receiver()) as payroll,
    ):
        punchlog.configure(door.table, store.table, destination=webhook(payroll))
        punchlog("sync")
        for machine, staff in ((door, "0042"), (store, "7"), (door, "7")):
            machine.punch(staff)
        punchlog("sync")
        with punchlog.running(), a_window(punchlog) as window:
            page.set_viewport_size(page.desktop_size)
            page.goto(window.address)
            expect(page.get_by_text("Sent", exact=True)).to_have_count(3)
            sees(page, "All is well")
            page.screenshot(path=Path(os.environ["SHOTS"], "setup.png"), full_page=True)


def test_another_site_can_neither_call_it_nor_frame_it(page, punchlog):
    with a_window(punchlog) as window, receiver.serve(receiver.Receiver()) as site:
        origin, _, ticket = window.address.partition("/#")
        other = page.context.new_page()
        other.route(site.url, lambda route: route.fulfill(body="", content_type="text/html"))
        other.goto(site.url)
        post = "([url, body]) => fetch(url, {method: 'POST', body}).then(() => 'read', () => 'no')"
        assert other.evaluate(post, [f"{origin}/enter", ticket]) == "no"
        other.set_content(f'<iframe src="{window.address}"></iframe>')
        assert not other.frames[1].locator("header").count()
        # Neither used the ticket up.
        page.goto(window.address)
        sees(page, "Where should the punches go?")
