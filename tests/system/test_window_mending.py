"""The window's buttons that show only while something is wrong, in Chromium."""

import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from punchlog.adapters.os.services import SERVICE_NAME, Definition
from punchlog.adapters.os.services.systemd import Systemd
from punchlog.events import facts
from tests.adapters.os.system_root import lay_out_root
from tests.support.cli import Punchlog, until, webhook
from tests.support.hub import RealHub
from tests.system.driving import check_page, control, press, sees
from tests.system.hub_driving import write_to
from tests.system.window import CSV, go, opened, punch_and_sync, submit
from tests.system.window import door as door
from tests.system.window import page as page
from tests.system.window import payroll as payroll
from tests.system.window import punchlog as punchlog

_UNDER_A_ROOT = """
import pathlib, sys
from punchlog.adapters.os import services
from punchlog.adapters.os.services.systemd import Systemd
root = pathlib.Path(sys.argv.pop(1))
services.system_services = lambda: Systemd(root)
import punchlog.pipeline.__main__
"""


class PunchlogUnderARoot(Punchlog):
    """Looks for systemd's files beside its data folder, and not in the system's own folders."""

    def command(self, *arguments):
        root = self.root.parent
        return [sys.executable, "-c", _UNDER_A_ROOT, root, "--data", self.root, *arguments]


@pytest.fixture
def stopped_service(punchlog, tmp_path, monkeypatch):
    """It is installed under a temporary root, where a stand-in for systemctl really runs it."""
    monkeypatch.setenv("PATH", lay_out_root(tmp_path))
    systemd = Systemd(tmp_path)
    systemd.install(Definition(Path(sys.executable), punchlog.root))
    yield
    systemd.stop(SERVICE_NAME)


@pytest.mark.usefixtures("stopped_service")
def test_a_service_that_is_kept_running_reads_after_the_window_has_closed(page, punchlog, door):
    punchlog.configure(door.table | {"read_every": 1}, destination=CSV)
    punchlog("sync")
    with opened(page, PunchlogUnderARoot(punchlog.root)):
        sees(page, "Punches are not being read")
        press(page, "Keep it running")
        sees(page, "punchlog now runs in the background")
        sees(page, "You can close this window.")
    door.punch("7")
    path = punchlog.root / "punches.csv"
    until(lambda: path.exists() and ",7," in path.read_text())


def test_punches_that_were_parked_too_long_are_tried_again(page, punchlog, door, payroll):
    payroll.unknown = {"7"}
    punchlog.configure(door.table, destination=webhook(payroll))
    punchlog("sync")
    punch_and_sync(punchlog, door, "7")
    # This is what the service records once the punch has been parked for 90 days.
    write_to(punchlog.root, door.serial, facts.PunchesDismissed([(1, 1)], "expired"))
    payroll.unknown.clear()
    with opened(page, punchlog):
        go(page, "/gaps")
        check_page(page, "expired")
        press(page, "Try them again")
        sees(page, "Sent 1 punch.")
        go(page, "/gaps")
        expect(control(page, "Try them again")).to_have_count(0)
    assert [each["state"] for each in punchlog.punches()] == ["delivered"]


def test_a_pc_that_was_given_the_wrong_branchs_code_takes_another(page, punchlog, tmp_path):
    with RealHub(tmp_path / "hub").running() as hub:
        hub("company", "add", "Acme")
        codes = {}
        for branch in ("Yard", "Main"):
            hub("branch", "add", branch, "--zone", "UTC")
            codes[branch] = hub.json("code", branch)["codes"][0]["code"]
        with opened(page, punchlog, "--url", hub.url):
            submit(page, "Connect", {"Pairing code": codes["Yard"]})
            press(page, "Enter another code")
            submit(page, "Connect", {"Pairing code": codes["Main"]})
            sees(page, "Ask for this PC to be confirmed")
        assert "Main" in [each["branch"] for each in hub.json("pc", "list")["pcs"]]
