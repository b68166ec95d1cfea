"""A real hub for tests in Chromium, and the companies, PCs and machines that they put on it."""

import csv
import re
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest
from playwright.sync_api import expect

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.adapters.store.scan import Scan
from punchlog.adapters.store.writer import Writer
from tests.support.cli import Punchlog
from tests.support.hub import RealHub
from tests.system.driving import (
    box,
    check_page,
    choose_file,
    control,
    fill,
    on_a_phone,
    press,
    sees,
    tab_to,
)

# A PC looks for commands every 30 s, and reports every minute.
PATIENCE_MS = 100_000
STEP_MS = 15_000
_numbers = count(1)
_ASKING_OFTEN = """
from punchlog.pipeline.pairing import loops
loops.COMMANDS_SECONDS = 0.3
import punchlog.pipeline.__main__
"""


def now():
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def watch(page):
    """Yields the page, and fails on a script's error, a breach of policy or an outside request."""
    urls, complaints = [], []
    page.set_default_timeout(STEP_MS)
    expect.set_options(timeout=STEP_MS)
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", complaints.append)
    page.on("console", lambda said: "Policy" in said.text and complaints.append(said.text))
    page.on("response", lambda it: it.status >= 500 and complaints.append(it.url))
    with on_a_phone(page):
        yield page
    assert not complaints
    assert all(re.match(r"data:|https?://127\.0\.0\.1:", url) for url in urls)


@pytest.fixture
def page(page):
    yield from watch(page)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with RealHub(tmp_path_factory.mktemp("hub") / "data").running() as hub:
        yield hub


@pytest.fixture
def client(page, hub, tmp_path):
    sign_in(page, hub.url, hub.password)
    with ExitStack() as simulators:
        yield Client(page, hub, tmp_path, simulators)


def sign_in(page, url, password, name="admin"):
    """By the keyboard alone."""
    page.goto(url)
    expect(page.get_by_label("Name")).to_be_focused()
    for text, key in ((name, "Tab"), (password, "Enter")):
        page.keyboard.type(text)
        page.keyboard.press(key)
    page.wait_for_url(f"{url}/")


def key_press(page, name):
    tab_to(page, control(page, name))
    page.keyboard.press("Enter")


def key_go(page, name):
    """Presses a control that leads to another page, by the keyboard alone."""
    with page.expect_navigation():
        key_press(page, name)


def key_fill(page, values):
    for label, value in values.items():
        tab_to(page, box(page, label))
        page.keyboard.press("Control+A")
        page.keyboard.type(str(value))


def check(page, name):
    """Checks a page, which must also name no command or option in place of a button."""
    check_page(page, name)
    text = page.inner_text("main")
    named = re.findall(
        r".*(?:`|\s--(?!replace)[a-z]|punchlog (?!pair|restore|verify|writes|\d)).*", text
    )
    assert not named, named


def download(page, name="Download CSV", how=press):
    """Returns the name and the rows of the CSV file that a control saves."""
    with page.expect_download() as saved:
        how(page, name)
    lines = saved.value.path().read_text("utf-8-sig").splitlines()
    return saved.value.suggested_filename, list(csv.DictReader(lines))


def as_upload(*lines):
    return {"name": "fleet.csv", "mimeType": "text/csv", "buffer": "\n".join(lines).encode()}


def write_to(root, serial, *events):
    """Appends to a machine's log, which nothing else may be writing."""
    disk, folder = SystemDisk(), DataFolder(Path(root))
    scan = Scan(disk, folder.log_of(serial))
    list(scan)
    Writer(disk, folder.log_of(serial), scan.end).append(list(events), datetime.now(UTC))


class _PunchlogAskingOften(Punchlog):
    def command(self, *arguments):
        return [sys.executable, "-c", _ASKING_OFTEN, "--data", self.root, *arguments]


def taking_commands(pc):
    """Runs a PC's service, which looks for commands three times a second, and not every 30 s."""
    return _PunchlogAskingOften(pc.root).running()


class Client:
    """A new company with the branch Main. It is set up by posting the hub's forms, for speed."""

    def __init__(self, page, hub, folder, simulators):
        self.page, self.hub, self._folder, self._simulators = page, hub, folder, simulators
        self.name = f"Client {next(_numbers):02}"
        self.path = self.post("/companies", "add", name=self.name).url.removeprefix(hub.url)
        self.id = self.path.rpartition("/")[2]
        self.main = self.add_branch("Main")

    def another(self):
        return Client(self.page, self.hub, self._folder, self._simulators)

    def open(self, path):
        assert self.page.goto(self.hub.url + path).ok

    def post(self, path, action, /, **fields):
        token = self.page.locator("[name=csrf]").first.input_value()
        form = {"csrf": token, "do": action, **fields}
        answer = self.page.request.post(self.hub.url + path, form=form)
        assert answer.ok, re.findall(r'role="alert">(.*)', answer.text())
        return answer

    def add_branch(self, name, zone="UTC"):
        html = self.post(self.path, "branch", name=name, zone=zone).text()
        return re.search(rf'/branches/(\w+)">{name}<', html)[1]

    def simulate(self, brand="zkteco", password="4321"):
        users = {"0042": "Staff Fortytwo", "7": "Staff Seven"}
        serial = f"SIM{next(_numbers):010}"
        machine = SimulatedMachine(serial, password=password, users=users, office_time=now)
        machine.port = self._simulators.enter_context(simulator(brand).serve(machine))
        machine.path = f"/machine?serial={serial}"
        return machine

    def add_machine(self, name="Front door", branch=None):
        machine = self.simulate()
        values = {"serial": machine.serial, "host": "127.0.0.1", "port": machine.port}
        values |= {"name": name, "brand": "zkteco", "password": machine.password}
        self.post("/machines/new", "save", branch=branch or self.main, **values)
        return machine

    def add_pc(self, branch=None, confirm=True):
        branch, name = branch or self.main, f"PC-{next(_numbers):02}"
        html = self.post("/pairing", "code", branch=branch, lasts=900).text()
        pc = Punchlog(self._folder / name)
        pc("pair", self.hub.url, re.search(r'class="code">(\d+)', html)[1], "--name", name)
        html = self.page.request.get(f"{self.hub.url}/pairing").text()
        pc.name, pc.id = name, re.search(rf'/pcs/(\w+)">{name}<', html)[1]
        if confirm:
            self.post("/pairing", "confirm", row=pc.id)
        return pc

    def office(self):
        """Returns a machine that has had its first read, and its PC."""
        machine, pc = self.add_machine(), self.add_pc()
        pc("sync")
        return machine, pc

    def search(self, values={}, place=None):  # noqa: B006
        self.open(f"/punches?place={place or self.id}")
        fill(self.page, values)
        with self.page.expect_navigation():
            press(self.page, "Search")

    def check_file(self, *lines):
        self.open("/machines/import")
        choose_file(self.page, as_upload(*lines))
        press(self.page, "Check the file")
        sees(self.page, re.compile("Nothing (is|was) imported"))
