"""The hub's pages in Chromium, with a real hub and real connectors."""

import os
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from tests.support.cli import Punchlog, until
from tests.support.hub import RealHub
from tests.system.driving import box, check_page, control, enter, fill, press, sees, tab_to
from tests.system.hub_driving import (
    PATIENCE_MS,
    as_upload,
    check,
    download,
    key_fill,
    key_go,
    key_press,
    now,
    sign_in,
)
from tests.system.hub_driving import client as client
from tests.system.hub_driving import hub as hub
from tests.system.hub_driving import page as page


def test_from_an_empty_hub_to_the_first_punch_by_keyboard_on_a_phone(page, tmp_path):
    hub, pc = RealHub(tmp_path / "server"), Punchlog(tmp_path / "office")
    machine = SimulatedMachine(password="2468", office_time=now)
    with hub.running(), simulator("zkteco").serve(machine) as port:
        page.goto(hub.url)
        check_page(page, "sign-in")
        sign_in(page, hub.url, hub.password)
        check(page, "empty")
        key_go(page, "Find a punch")
        check(page, "needs-branch")
        key_go(page, "Add a company")
        key_fill(page, {"Name of a new company": "Example Mills"})
        key_go(page, "Add the company")
        key_fill(page, {"Name of a new branch": "Northtown", "Time zone": "UTC"})
        key_go(page, "Add the branch")
        key_go(page, "Pair a PC")
        # A double press sends a form once. The listener stands for an answer that is slow.
        page.evaluate("""addEventListener("submit", event => {
            window.sent = (window.sent ?? 0) + !event.defaultPrevented;
            event.preventDefault();
        })""")
        key_press(page, "Make a code")
        page.keyboard.press("Enter")
        assert page.evaluate("sent") == 1
        page.reload()
        key_go(page, "Make a code")

        line = page.locator(".copyable code").inner_text().split()
        assert line[:3] == ["punchlog", "pair", hub.url]
        tab_to(page, box(page, "It lasts"))
        page.keyboard.press("End")
        key = re.search(r"with the key (\w+)", pc(*line[1:]).stdout)[1]
        # The PC shows with no reload, and what was chosen meanwhile stays.
        expect(page.locator(".key")).to_have_text(key)
        expect(box(page, "It lasts")).to_have_value("259200")
        check(page, "pairing")
        key_go(page, "Confirm")

        key_go(page, "Add a machine")
        expect(page.get_by_label("User name")).to_be_hidden()
        key_fill(page, {"Name": "Front door", "Serial number": machine.serial})
        key_fill(page, {"Address": "127.0.0.1", "Port": port, "Password or comm key": "2468"})
        tab_to(page, page.get_by_text("More settings"))
        page.keyboard.press("Enter")
        key_fill(page, {"Seconds between reads": 1})
        check(page, "machine-new")
        key_go(page, "Add the machine")
        key_go(page, "See its punches")
        sees(page, "No punch found")

        with pc.running():
            until(lambda: any(each["last_read"] for each in pc.json("status")["machines"]))
            made = machine.punch("0042")
            row = page.get_by_role("row").filter(has_text="0042")
            expect(row).to_contain_text(f"{made.time:%Y-%m-%d %H:%M:%S}", timeout=PATIENCE_MS)
            expect(row).to_contain_text("Front door")
            assert page.locator(".chart rect").bounding_box()["height"] > 0
        _, [saved] = download(page, how=key_press)
        assert {machine.serial, "0042"} <= set(saved.values())

        key_go(page, "Machines")
        key_go(page, "Front door")
        key_press(page, "Retire")
        check(page, "retire")
        key_go(page, "Yes, retire")
        sees(page, "Its punches are kept.")


def test_an_import_by_keyboard_on_a_phone(page, client):
    key_go(page, "Machines")
    key_go(page, "Import a spreadsheet")
    lines = "company,branch,zone,name,brand,serial", f"{client.name},Mill,UTC,Gate,adms,K1"
    with page.expect_file_chooser() as chooser:
        tab_to(page, box(page, "File"))
        page.keyboard.press("Space")
    chooser.value.set_files(as_upload(*lines))
    key_go(page, "Check the file")
    sees(page, f"{client.name} · Mill · Gate · K1")
    key_go(page, "Import")
    sees(page, "1 branch and 1 machine")
    expect(control(page, "Gate")).to_be_visible()


def check_each_kind_of_page(page, url):
    links = page.locator("a[href^='/']").evaluate_all("all => all.map(a => a.href)")
    page.goto(f"{url}/companies")
    links.append(url + page.locator("a.name").last.get_attribute("href"))
    page.goto(links[-1])
    links += [url + page.locator("a.name").first.get_attribute("href"), f"{url}/attention"]
    # Of each kind the first is taken, which has the most wrong with it.
    kinds = {re.sub(r"(_|\?|#).*", "", each.removeprefix(url)): each for each in links[::-1]}
    for kind, href in kinds.items():
        assert page.goto(href).ok
        check(page, "demo" + kind.replace("/", "-"))
    page.emulate_media(color_scheme="dark")
    for kind in ("/", "/waiting", "/machine", "/punches"):
        page.goto(kinds[kind])
        check(page, "dark" + kind.replace("/", "-"))
    page.emulate_media(color_scheme="light")
    assert page.goto(f"{url}/nothing").status == 404
    check(page, "not-found")


def mend_as_the_hints_say(page, url, hints):
    page.goto(f"{url}/pairing")
    spare = re.search(r"Confirm (\S+) as replacing it", hints)[1]
    card = page.locator(".newcomer").filter(has_text=spare)
    enter(page, card.get_by_label("Replaces"), "STORE-PC")
    with page.expect_navigation():
        press(page, card.get_by_role("button", name="Confirm"))
    expect(page.locator(".newcomer")).to_contain_text("RECEPTION-2")
    press(page, "Confirm")
    sees(page, "This PC")

    press(page, "Machines")
    press(page, "Main gate")
    fill(page, {"Password or comm key": re.search(r"Main gate to (\d+)", hints)[1]})
    with page.expect_navigation():
        press(page, "Save")

    press(page, "Parked and held")
    sees(page, "Payroll does not know these staff numbers")
    assert "unknown_staff" not in page.inner_text("main")
    with page.expect_navigation():
        press(page, "Try again")
    true_time = re.search(r"really made at (\S+) (\S+)\.", hints).groups()
    fill(page, {"True time of the first one": "T".join(true_time)})
    press(page, "Release")
    sees(page, "Nothing is released yet")
    press(page, "Release")
    sees(page, "Its PC has been asked")


@pytest.mark.timeout(500)
def test_the_demo_is_a_living_fleet_that_its_hints_mend_and_that_leaves_nothing(page, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env = os.environ | {"TMPDIR": str(scratch), "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    command = Punchlog(tmp_path / "unused").command("demo", "--hub")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as demo:
        try:
            said = ""
            while "Ctrl-C" not in said:
                said += next(demo.stdout)
            url, password = re.search(r"is at (\S+)\n.* password (\S+)", said).groups()
            sign_in(page, url, password)
            for trouble in ("Silent PC", "Failing machine", "Held", "Parked", "To confirm"):
                label = page.locator(".attention").get_by_text(trouble, exact=True)
                expect(label.first).to_be_visible(timeout=PATIENCE_MS)
            assert page.locator(".chart rect").count() >= 13
            total = page.get_by_text(re.compile("in 14 days$"))
            expect(total).not_to_have_text(total.inner_text(), timeout=PATIENCE_MS)
            check_each_kind_of_page(page, url)
            mend_as_the_hints_say(page, url, said)
            page.goto(url)
            expect(page.locator("#summary")).to_contain_text("All is well", timeout=2 * PATIENCE_MS)
            demo.send_signal(signal.SIGINT)
            assert demo.wait(30) == 0
        finally:
            demo.kill()
    assert not list(scratch.iterdir()) and not (tmp_path / "unused").exists()
