"""The setup window: how soon it answers, and what it costs while it is open.

No peer has one. `punchlog setup` runs on a copy of each office, whose machines are simulated, and
stands in for the service. Each page and form is used once over HTTP, and a form's time includes the
page that follows it. It fails if a page or form is left untimed, but for those in `CANNOT_RUN`. The
look is timed apart, in this process.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.simulators import zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.pipeline.setup.overview import SetupOverview
from tests.bench.measuring import Figure
from tests.bench.offices import HUGE, NAMES, SMALL
from tests.bench.served import a_served_copy
from tests.bench.window_staff_tour import StaffTour
from tests.bench.window_stopwatch import WindowStopwatch, pages_and_forms
from tests.support.cli import Punchlog, until
from tests.support.hub import RealHub
from tests.support.window import a_window, browsing

LOOKS = 20
PASSPHRASE = "a long passphrase for a benchmark"
CANNOT_RUN = {
    # These send packets to the office's network, and a benchmark may reach only loopback.
    ("/machines", "search"),
    ("/machines", "search_further"),
    ("/machine", "find"),
    # This installs the service on the computer that runs the benchmark.
    ("/", "keep_running"),
}


def run():
    untimed = pages_and_forms() - CANNOT_RUN
    yield from of_a_new_pc(untimed)
    for office in (SMALL, HUGE):
        with a_served_copy(office) as (copy, machines):
            yield from of_an_office(copy, machines, set(untimed))


def of_a_new_pc(untimed):
    """Its first steps, and the forms that need a file as the destination, or a hub."""
    with TemporaryDirectory() as scratch:
        began = time.perf_counter()
        with (
            a_window(Punchlog(Path(scratch, "new"))) as window,
            browsing(window.address) as browser,
        ):
            assert "Where should the punches go?" in browser.page.text
            figures = [Figure("a new PC: to the first view", time.perf_counter() - began, "s")]
            watch = WindowStopwatch(browser, figures, untimed)
            watch.page("finding its first step", "/open", "Where should the punches go?")
            with zkteco.serve(machine := SimulatedMachine()) as port:
                _first_punch_and_a_difference(watch, machine, port, window.csv)
                with RealHub(Path(scratch, "hub")).running() as hub:
                    _pair(watch, hub)
    return figures


def _first_punch_and_a_difference(watch, machine, port, file):
    browser = watch.browser
    browser.choose("csv", path=str(file))
    browser.open("/machines/new")
    address = {"brand": "zkteco", "host": "127.0.0.1", "port": str(port)}
    watch.form("add a machine that is read", "Add the machine", "Added", **address)
    watch.post("look for the first punch", "/first-punch", "poll", status=204)
    machine.punch("7")
    browser.open("/")
    browser.press("Read all now")
    until(lambda: file.exists() and b",7," in file.read_bytes())
    file.write_bytes(file.read_bytes().replace(b",7,", b",8,"))
    browser.press("Read all now")
    browser.open("/differences", serial=machine.serial)
    watch.form("accept a changed row of its file", "Keep them as they are", "is kept as it is")


def _pair(watch, hub):
    hub("company", "add", "Apex")
    hub("branch", "add", "Depot", "--zone", "UTC", "--company", "Apex")
    for label, path in (("pair with a hub", "/destination"), ("  with another code", "/pair")):
        code = hub.json("code", "Depot")["codes"][0]["code"]
        page = watch.post(label, path, "pair", url=hub.url, code=code)
        assert page.path.endswith("/confirm")
    assert watch.page("  waiting to be confirmed", "/confirm").path.endswith("/confirm")
    watch.post("  ask whether it is", "/confirm", "poll", status=204)


class WindowTour(WindowStopwatch):
    """Uses the pages and forms for punches, machines, the destination and backups."""

    def __init__(self, browser, office, figures, untimed):
        super().__init__(browser, figures, untimed)
        self.office = office

    def read(self, machine):
        self.browser.press("Read all now")
        machine.punch("1000")
        self.form("read all now", "Read all now", "Read 1 new punch")
        self.page("the home page", "/", NAMES[0])
        self.page("the first punch", "/first-punch")

    def look_up(self):
        page, month = self.page, self.office.day(-15)[:7]
        days = {"from": self.office.day(-15), "to": self.office.day(-2)}
        page("two weeks' punches", "/punches", "<table", **days)
        page("  as CSV", "/punches.csv", "Sent", **days)
        page("find a punch by name", "/punches", NAMES[0], staff=NAMES[0].lower(), **days)
        page("find a punch by number", "/punches", "<table", staff="1000", **days)
        page("a month's report", "/report", "<table", month=month)
        assert page("  for Excel", "/report.xlsx", month=month).html.startswith("PK")
        page("machines", "/machines", self.office.serials[0])
        page("gaps", "/gaps")
        page("differences", "/differences", serial=self.office.serials[0])
        page("the form for pairing", "/pair")
        page("help", "/help")
        self.form("check for problems", "Check for problems", "passed")
        self.form("the file for support", "Save a file for support", "download has begun")
        size = len(page("  saving it", "/support.zip").response.content)
        self.figures.append(Figure("    its size", size / 1e6, "MB"))

    def change(self):
        page, form, serial = self.page, self.form, self.office.serials[0]
        day = dict.fromkeys(("first_day", "last_day"), self.office.day(-2))
        page("a machine", "/machine", serial=serial)
        form("rename a machine", "Save", "Saved Gate", name="Gate")
        self.browser.open("/machine", serial=serial)
        self.browser.press("Set its clock")
        form("set its clock", "Set clock")
        page("review held and parked punches", "/waiting", "Release")
        form("  dismiss some", "Yes, dismiss", "Dismissed")
        page("the form for older punches", "/older")
        form("  bring in a machine's day", "Bring in", machine=serial, **day)
        page("the form for sending earlier punches", "/resend")
        form("  send a day", "Send", **day)
        page("the form for a new machine", "/machines/new")
        form("  add one for USB files", "Add the machine", "Added", brand="file", serial="USB1")
        page("the form for importing", "/import", serial="USB1")
        file = "a.dat", f"7\t{day['first_day']} 09:00:00\t1\t0\t1\t0\r\n".encode()
        form("  preview a file of one punch", "Check the file", "Nothing is imported", file=file)
        form("  import it", "Import")
        self.browser.open("/import")
        form("  undo that", "Yes, undo")
        self.browser.open("/machine", serial="USB1")
        self.browser.press("Remove")
        form("remove a machine", "Remove", "Removed")
        page("the form for a destination", "/destination", kind="webhook")
        form("  try and save it", "Save the destination", "is saved")
        page("the form for a proxy", "/proxy")
        form("  save it", "Save", "No proxy is used")

    def put_right(self):
        browser, form, serial = self.browser, self.form, self.office.serials[0]
        labels = (label for each in browser.open("/gaps").forms for label in each.buttons)
        accept = next(label for label in labels if label.startswith("Accept"))
        form("accept a machine's gaps", accept, "Accepted")
        note = browser.open("/").form("Dismiss").values["row"]
        assert note not in form("dismiss a note", "Dismiss").html
        browser.open("/machine", serial=serial)
        form("put a machine's dismissed punches back", "Put them back", "Sent ")
        self.post("retry any parked punches", "/waiting", "retry_all", 'class="notice good')

    def replace_a_machine(self):
        with zkteco.serve(SimulatedMachine("SPARE1")) as port:
            self.browser.open("/machine", serial=self.office.serials[0])
            buttons = "Replace the machine", "Use the new machine"
            self.confirmed("replace a machine", *buttons, "SPARE1", port=str(port))

    def back_up_and_restore(self):
        page, form = self.page, self.form
        twice = dict.fromkeys(("passphrase", "again"), PASSPHRASE)
        page("backups", "/backups", "Every day")
        with TemporaryDirectory(dir=self.office.root.parent) as drive:
            form("  turn daily ones on", "Back up every day", "Backed up", folder=drive, **twice)
            form("  make one now", "Back up now", "Backed up")
            form("  turn them off", "Yes, turn off", "Daily backups are off")
            assert list(Path(drive).glob("*.backup"))
        form("  make one to download", "Save a backup", "The backup is made", **twice)
        file = "saved.backup", page("  saving it", "/backups", file=1).response.content
        self.figures.append(Figure("    its size", len(file[1]) / 1e6, "MB"))
        page("the form for restoring", "/restore", "Replace what this PC has")
        typed = {"file": file, "passphrase": PASSPHRASE, "replace": "on"}
        form("  restore that backup", "Restore", "Restored the backup", **typed)


def of_an_office(office, machines, untimed):
    began = time.perf_counter()
    with a_window(office.punchlog) as window, browsing(window.address) as browser:
        assert browser.page.path == f"{browser.root}/" and browser.page.status == 200
        title = f"{office.machines} machines, {office.punches:,} punches: to the first view"
        figures = [Figure(title, time.perf_counter() - began, "s")]
        browser.client.timeout = None
        tour = WindowTour(browser, office, figures, untimed)
        tour.read(machines[0])
        tour.look_up()
        tour.change()
        tour.put_right()
        StaffTour(tour, office, machines).run()
        tour.back_up_and_restore()
        tour.replace_a_machine()
    assert not untimed, f"Not timed: {untimed}"
    yield from figures
    look = SetupOverview(DataFolder(office.root))
    look()
    began = time.process_time()
    for _ in range(LOOKS):
        look()
    seconds = (time.process_time() - began) / LOOKS
    yield Figure("  CPU time of each second's look", seconds * 1000, "ms")
