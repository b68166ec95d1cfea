"""Fixtures and steps that the setup window's tests in Chromium share."""

import re
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from punchlog.adapters.simulators import receiver
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from tests.support.cli import Punchlog
from tests.support.window import a_window
from tests.system.driving import box, choose_file, control, fill, on_a_phone, press, tab_to

TIMEOUT_MS = 45_000
MARKUP = "<img src=x onerror=a()>"
WINDOW = {"width": 980, "height": 740}
CSV = {"kind": "csv"}

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture
def punchlog(tmp_path):
    return Punchlog(tmp_path / "data")


@contextmanager
def a_machine(serial, name, brand="zkteco", port=0, **more):
    users = {"0042": "Staff 42", "7": "Staff 7", "9": MARKUP}
    machine = SimulatedMachine(serial, **{"users": users} | more)
    with simulator(brand).serve(machine, port) as machine.port:
        machine.address = f"127.0.0.1:{machine.port}"
        machine.table = {"name": name, "brand": brand, "serial": serial}
        machine.table |= {"host": "127.0.0.1", "port": machine.port, "password": machine.password}
        yield machine


def a_file_machine(name, **more):
    return {"name": name, "brand": "file", "serial": name.upper(), **more}


@pytest.fixture
def door():
    with a_machine("DOOR0001", "Front door", password="4321") as machine:
        yield machine


@pytest.fixture
def payroll():
    """A webhook that refuses the staff in its `unknown`, and fails for those in its `failing`."""

    def answer(call):
        staff = {punch["staff"] for punch in call.punches}
        if staff & site.failing:
            return receiver.SimulatedResponse(503)
        if staff & site.unknown:
            return receiver.SimulatedResponse(422, b'{"code":"unknown_staff"}')
        return receiver.SimulatedResponse()

    site = receiver.Receiver(answer)
    site.unknown, site.failing = set(), set()
    with receiver.serve(site):
        yield site


@pytest.fixture
def page(page):
    """It loads nothing from outside, and meets no fault."""
    faults, asked = [], []
    page.set_viewport_size(WINDOW)
    page.set_default_timeout(TIMEOUT_MS)
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: asked.append(request.url))
    with on_a_phone(page):
        yield page
    assert not faults
    assert all(re.match(r"(blob:)?http://127\.0\.0\.1:", url) for url in asked)


@contextmanager
def opened(page, punchlog, *options, **more):
    """Opens the window in `page`, and yields its process."""
    with a_window(punchlog, *options, **more) as window:
        page.goto(window.address)
        page.locator("main#main").wait_for()
        yield window


def go(page, path, /, **query):
    """Goes straight to one of the window's pages."""
    root = page.locator("a.brand").evaluate("link => link.href").removesuffix("/")
    page.goto(f"{root}{path}?{urlencode(query)}")


def submit(page, button, boxes):
    """Fills in boxes by their labels, and presses a button."""
    fill(page, boxes)
    press(page, button)


def choose(page, kind):
    """Opens the form of a kind of destination."""
    press(page, page.get_by_role("link", name=kind))


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def download(page, button):
    with page.expect_download() as saved:
        press(page, button)
    return saved.value


def key_press(page, target):
    """Presses a control, given by its name or its locator, with Tab and Enter alone."""
    page.wait_for_load_state()
    tab_to(page, control(page, target) if isinstance(target, str) else target)
    page.keyboard.press("Enter")


def key_fill(page, label, text):
    """Tabs to a box, which selects what is in it, and types. A tab in `text` is the Tab key."""
    page.wait_for_load_state()
    tab_to(page, box(page, label))
    first, *others = text.split("\t")
    page.keyboard.type(first)
    for part in others:
        page.keyboard.press("Tab")
        page.keyboard.type(part)


def utc_now():
    return datetime.now(UTC).replace(tzinfo=None)


def punch_and_sync(punchlog, machine, *staff):
    for each in staff:
        machine.punch(each)
    punchlog("sync", status=None)


def make_trouble(punchlog, door):
    """A gap, and two punches that are held."""
    door.clear()
    punch_and_sync(punchlog, door, "7")
    for staff, minute in (("0042", 4), ("7", 6)):
        door.punch(staff, datetime(2000, 1, 1, 0, minute))
    punchlog("sync", status=None)


def usb_file(folder, *punches):
    """Writes a machine's USB export. Each punch is a staff number and a time."""
    path = folder / "1_attlog.dat"
    path.write_text("".join(f"{staff}\t{at:%F %T}\t1\t0\t1\t0\r\n" for staff, at in punches))
    return path


def import_file(page, path, **boxes):
    choose_file(page, path)
    submit(page, "Check the file", boxes)
    press(page, "Import")
