"""The window in Chromium, when adding or changing a machine or a destination goes wrong."""

import re
import time
from datetime import date, datetime, timedelta

import pytest
from playwright.sync_api import expect

from punchlog.adapters.simulators import adms, hikvision, web
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.pipeline.demo.ports import free_port
from tests.simulators import frappe
from tests.support.cli import until
from tests.system.driving import box, check_page, control, press, sees
from tests.system.window import (
    CSV,
    a_file_machine,
    a_machine,
    download,
    go,
    opened,
    punch_and_sync,
    row,
    submit,
)
from tests.system.window import door as door
from tests.system.window import page as page
from tests.system.window import payroll as payroll
from tests.system.window import punchlog as punchlog

PASSWORD = "Password or comm key"


def settings_of(punchlog):
    return (punchlog.root / "punchlog.toml").read_text()


def test_hikvision_and_dahua_are_added_with_the_usual_connection(page, punchlog):
    punchlog.configure(destination=CSV)
    with opened(page, punchlog):
        for brand in ("hikvision", "dahua"):
            with a_machine(f"{brand.upper()}0001", brand, brand, password="secret") as machine:
                press(page, "Add by address")
                typed = {"Name": brand, "Brand": brand, "Address": machine.address}
                submit(page, "Add the machine", typed | {PASSWORD: "secret"})
                sees(page, f"Added {brand}.")
                expect(row(page, machine.serial)).to_contain_text("Working")


def test_a_change_that_fails_and_is_cancelled_changes_nothing(page, punchlog, door):
    punchlog.configure(door.table, destination=CSV)
    punchlog("sync")
    before = settings_of(punchlog)
    with opened(page, punchlog):
        for label, wrong in (("Port", free_port()), (PASSWORD, "1111")):
            press(page, "Front door")
            submit(page, "Save", {label: wrong})
            expect(page.get_by_role("alert")).to_be_visible()
            expect(box(page, label)).to_have_value(str(wrong))
            press(page, "Cancel")
        assert settings_of(punchlog) == before
        door.punch("7")
        press(page, "Home")
        press(page, "Read all now")
        expect(row(page, "Staff 7")).to_contain_text("Sent")


def test_older_punches_of_a_machine_that_is_off_are_not_sent_later(page, punchlog):
    with a_machine("DOOR0001", "Front door") as door:
        door.punch("9", datetime.now() - timedelta(days=3))
        punchlog.configure(door.table, destination=CSV)
        punchlog("sync")
    with opened(page, punchlog):
        go(page, "/older")
        submit(page, "Bring in", {"From": date.today() - timedelta(days=5)})
        sees(page, "Nothing was brought in.")
        press(page, "Cancel")
        with simulator("zkteco").serve(door, door.port):
            door.punch("7")
            press(page, "Read all now")
            expect(row(page, "Staff 7")).to_contain_text("Sent")
    assert ",9," not in (punchlog.root / "punches.csv").read_text()


def test_cancel_while_connecting_adds_no_machine(page, punchlog):
    answered = []

    def slowly(machine, request):
        time.sleep(0 if answered else 3)
        answered.append(response := hikvision.answer(machine, request))
        return response

    punchlog.configure(destination=CSV)
    machine = SimulatedMachine("HIK000000020", password="secret")
    with web.serve_on(slowly, machine, 0) as port, opened(page, punchlog):
        press(page, "Add by address")
        page.wait_for_load_state()
        # Playwright cannot reach a page whose form is being answered, so the page itself clicks.
        # The tests' pages wait a fifth as long as they are told, so this is well before the answer.
        control(page, "Cancel").evaluate(
            "link => addEventListener('submit', () => setTimeout(() => link.click(), 3000))"
        )
        typed = {"Brand": "hikvision", "Address": f"127.0.0.1:{port}", PASSWORD: "secret"}
        submit(page, "Add the machine", typed)
        sees(page, "No machine yet")
        until(lambda: any(each.status == 200 for each in answered))
        # This is how long a wrong save is given to happen.
        time.sleep(2)
        page.reload()
        sees(page, "No machine yet")
    assert machine.serial not in settings_of(punchlog)


def test_a_new_password_that_was_mistyped_once_is_tried_again(page, punchlog):
    with a_machine("HIK000000020", "Gate", "hikvision", password="old") as gate:
        punchlog.configure(gate.table, destination=CSV)
        punchlog("sync")
        gate.password = "new"
        # One refusal of a password that has worked is not yet held against it.
        punchlog("sync", status=1)
        punchlog("sync", status=1)
        with opened(page, punchlog):
            press(page, "Change")
            submit(page, "Save", {PASSWORD: "nwe"})
            expect(page.get_by_role("alert")).to_contain_text(re.compile(r"Tries left: \d"))
            submit(page, "Save", {PASSWORD: "new"})
            sees(page, "Saved Gate.")
            gate.punch("7")
            press(page, "Home")
            press(page, "Read all now")
            expect(row(page, "Staff 7")).to_contain_text("Sent")


def test_a_pushing_machine_that_is_off_says_when_it_last_called(page, punchlog):
    port, machine = free_port(), SimulatedMachine("PUSH0001")
    relays = {"bind": "127.0.0.1", "adms_port": port}
    table = {"name": "Gate", "brand": "adms", "serial": machine.serial}
    punchlog.configure(table, destination=CSV, relays=relays)
    with opened(page, punchlog):
        with adms.serve(machine, port):
            expect(row(page, "PUSH0001")).to_contain_text("Last called")
        press(page, "Read all now")
        sees(page, re.compile("Gate sends by itself, and last called .* ago"))
        expect(row(page, "PUSH0001")).not_to_contain_text("Working")
        press(page, "Help")
        press(page, "Check for problems")
        sees(page, re.compile("Gate.*last called"))


@pytest.mark.parametrize("has_only_files", [False, True])
def test_opening_again_before_a_first_punch_shows_home(page, punchlog, door, has_only_files):
    punchlog.configure(a_file_machine("Yard") if has_only_files else door.table, destination=CSV)
    with opened(page, punchlog):
        sees(page, "Working, for now")
        press(page, "Import a USB file")
        expect(box(page, "File")).to_be_visible()


def test_a_change_shows_the_present_values_and_every_field(page, punchlog):
    def labels():
        page.wait_for_load_state()
        return set(page.locator("form label:visible").all_inner_texts())

    with (
        a_machine("HIK000000020", "Gate", "hikvision", username="desk", password="pw") as gate,
        frappe.serve(frappe.FrappeSite()) as site,
    ):
        table = gate.table | {"username": "desk"}
        punchlog.configure(table, destination=site.destination(version=14))
        with opened(page, punchlog):
            go(page, "/machines/new", brand="hikvision")
            when_adding = labels()
            go(page, "/machine", serial=gate.serial)
            assert labels() == when_adding >= {"Port", "User name"}
            present = {"Name": "Gate", "Address": "127.0.0.1", "Port": gate.port}
            for label, value in (present | {"User name": "desk", PASSWORD: ""}).items():
                expect(box(page, label)).to_have_value(str(value))
            with hikvision.serve(gate) as port:
                submit(page, "Save", {"Address": f"127.0.0.1:{port}", PASSWORD: "pw"})
                sees(page, "Saved Gate.")
            assert f"port = {port}" in settings_of(punchlog)

            go(page, "/destination", kind="frappe")
            expect(box(page, "Site's address")).to_have_value(site.url)
            expect(box(page, "Its major version")).to_have_value("14")
            assert site.api_secret not in page.content()


def test_a_file_for_support_is_offered_before_any_machine(page, punchlog):
    with opened(page, punchlog):
        press(page, "Help, and a file for support")
        saved = download(page, "Save a file for support")
        assert "It arrived whole" in punchlog("verify", saved.path()).stdout
        press(page, "Back to the steps")
        sees(page, "Where should the punches go?")


def test_a_replaced_or_removed_machine_leaves_a_tidy_list(page, punchlog, door):
    punchlog.configure(door.table, a_file_machine("Yard"), destination=CSV)
    punchlog("sync")
    punch_and_sync(punchlog, door, "7")
    door.serial = "DOOR0002"
    door.clear()
    door.punch("9", datetime.now() - timedelta(days=3))
    punchlog("sync", status=1)
    with opened(page, punchlog):
        press(page, "Front door")
        press(page, "Another machine took its place")
        sees(page, "Was Front door replaced?")
        press(page, "Cancel")
        press(page, "Home")
        press(page, "Use the new machine")
        sees(page, "Was Front door replaced?")
        press(page, "Use the new machine")
        expect(row(page, "Front door")).to_have_text([re.compile("DOOR0002")])
        press(page, "Yard")
        press(page, "Remove")
        sees(page, "Remove Yard (YARD)?")
        press(page, "Remove")
        sees(page, "Removed Yard.")
        expect(row(page, "Yard")).to_have_count(0)
        press(page, page.get_by_role("link", name="removed machine"))
        expect(row(page, "DOOR0001")).to_contain_text("Removed")

        press(page, "Home")
        notes = page.locator("#notes .notice")
        notes.first.wait_for()
        for left in reversed(range(notes.count())):
            press(page, "Dismiss")
            expect(notes).to_have_count(left)
        check_page(page, "tidy-home")


def test_messages_use_the_forms_words_and_a_double_click_acts_once(page, punchlog, door):
    def says_plainly():
        text = page.get_by_role("alert").inner_text()
        assert len(text.split()) > 3, text
        assert not re.search(r"--\w|api_key|api_secret|\[destination]|`", text), text

    punchlog.configure(door.table, destination=CSV)
    with frappe.serve(frappe.FrappeSite()) as site, opened(page, punchlog):
        go(page, "/older")
        submit(page, "Bring in", {"From": "2025-02-02", "To": "2025-02-01"})
        says_plainly()
        for url, key in ((site.url, ""), (site.url, "x"), (f"http://127.0.0.1:{free_port()}", "x")):
            go(page, "/destination", kind="frappe")
            typed = {"Site's address": url, "API key": key, "API secret": "wrong"}
            submit(page, "Save the destination", typed)
            says_plainly()

        go(page, "/machine", serial=door.serial)
        expect(page.locator("#zones option[value='Asia/Kolkata']")).to_have_count(1)
        posts = []
        page.on("request", lambda request: request.method == "POST" and posts.append(request))
        control(page, "Set its clock").dblclick()
        sees(page, "Set the clock of Front door?")
        assert len(posts) == 1
