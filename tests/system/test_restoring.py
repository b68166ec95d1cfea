"""After a restore nothing is lost or doubled. Every punchlog here is a real process."""

import csv
import json
import os
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.services.systemd import Systemd
from punchlog.adapters.simulators import receiver, zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.events.failures import UsageError
from punchlog.pipeline.backup.restoring import restore
from punchlog.pipeline.installer import control
from punchlog.pipeline.runtime.requests import ignore_progress
from tests.adapters.os.test_installing import root as root
from tests.pipeline.backup.support import PASSPHRASE, WITH_PASSPHRASE
from tests.simulators import frappe
from tests.support.cli import Punchlog, until, webhook
from tests.support.hub import RealHub

EVERYONE = [str(number) for number in range(1, 7)]


@pytest.fixture
def door():
    machine = SimulatedMachine(office_time=lambda: datetime.now(UTC).replace(tzinfo=None))
    with zkteco.serve(machine) as machine.port:
        machine.table = {"brand": "zkteco", "serial": machine.serial, "zone": "UTC"}
        machine.table |= {"host": "127.0.0.1", "port": machine.port, "read_every": 1}
        yield machine


def punch_and_sync(pc, door, *staff):
    for each in staff:
        door.punch(each)
    pc("sync")


def staff_in(*paths):
    lines = (path.read_text("utf-8-sig").splitlines() for path in paths)
    return sorted(row["staff"] for each in lines for row in csv.DictReader(each))


@pytest.mark.parametrize("kind", ["own csv", "shared csv", "files", "webhook", "frappe"])
def test_a_new_pc_catches_up_and_the_old_one_coming_back_doubles_nothing(kind, door, tmp_path):
    old, new, file = Punchlog(tmp_path / "old"), Punchlog(tmp_path / "new"), tmp_path / "a.backup"
    (share := tmp_path / "share").mkdir()
    with ExitStack() as stack:
        hook = stack.enter_context(receiver.serve(receiver.Receiver()))
        site = stack.enter_context(frappe.serve(frappe.FrappeSite().hire(*EVERYONE)))
        destination, delivered = {
            "own csv": ({"kind": "csv"}, lambda: staff_in(new.root / "punches.csv")),
            "shared csv": ({"path": str(share / "a.csv")}, lambda: staff_in(share / "a.csv")),
            "files": (
                {"kind": "files", "folder": str(share)},
                lambda: staff_in(*share.glob("*.csv")),
            ),
            # A receiver keeps one punch for each id.
            "webhook": (
                webhook(hook),
                lambda: sorted({each["id"]: each["staff"] for each in hook.punches()}.values()),
            ),
            "frappe": (site.destination(), lambda: sorted(row[0] for row in site.stored())),
        }[kind]
        old.configure(door.table, destination=destination)
        old("sync")
        with old.running():
            punch_and_sync(old, door, "1", "2")
            old("backup", "--out", file, env=WITH_PASSPHRASE)
            punch_and_sync(old, door, "3")
        door.punch("4")
        assert "are lost" in new("restore", file, env=WITH_PASSPHRASE).stderr
        with new.running():
            until(lambda: new.machine()["delivered"] == 4)
        punch_and_sync(old, door, "5")
        punch_and_sync(new, door, "6")
        assert delivered() == EVERYONE
        new("status")


@pytest.mark.parametrize("kind", ["http", "outbox"])
def test_punches_that_payroll_would_keep_twice_wait_for_a_person(kind, door, tmp_path):
    old, new, file = Punchlog(tmp_path / "old"), Punchlog(tmp_path / "new"), tmp_path / "a.backup"
    with receiver.serve(receiver.Receiver()) as api:
        destination, delivered = {
            "http": (
                {
                    "kind": "http",
                    "punches_field": "data",
                    "url": api.url,
                    "columns": [{"name": "who", "value": "staff"}, {"name": "at", "value": "time"}],
                },
                lambda: sorted(
                    row["who"] for call in api.calls for row in json.loads(call.body)["data"]
                ),
            ),
            "outbox": (
                {"kind": "files", "folder": "outbox"},
                lambda: staff_in(*tmp_path.glob("*/outbox/*.csv")),
            ),
        }[kind]
        old.configure(door.table, destination=destination)
        old("sync")
        old("backup", "--out", file, env=WITH_PASSPHRASE)
        punch_and_sync(old, door, "1")
        new("restore", file, env=WITH_PASSPHRASE)
        door.punch("3", door.office_time().replace(microsecond=0) + timedelta(seconds=2))
        new("sync", status=None)
        assert delivered() == ["1", "3"]
        assert "Payroll may have 1 punch" in new("status", status=1).stdout
        assert "dismiss those, and try the rest again" in new("parked").stdout
        new("parked", "--retry")
        new("sync")
        assert delivered() == ["1", "1", "3"]
        new("replay", new.root, "--check")


def test_a_correction_after_the_backup_is_lost_and_entering_it_again_doubles_nothing(
    door, tmp_path
):
    pc, file = Punchlog(tmp_path / "pc"), tmp_path / "a.backup"
    pc.configure(door.table, destination={"path": str(tmp_path / "a.csv")})
    pc("sync")
    punch_and_sync(pc, door, "1")
    pc("backup", "--out", file, env=WITH_PASSPHRASE)
    forgotten = "punch", "add", "1", f"{door.clock() - timedelta(days=1):%F %R}", "--reason", "x"
    pc(*forgotten)
    pc("sync")
    with pc.running():
        pc("restore", file, "--replace", env=WITH_PASSPHRASE, status=1)
    pc("restore", file, env=WITH_PASSPHRASE, status=2)
    said = pc("restore", file, "--replace", env=WITH_PASSPHRASE)
    [aside] = pc.root.glob("before-restore-*")
    assert str(aside) in said.stdout and len(Punchlog(aside).punches()) == 2
    assert len(pc.punches()) == 1
    pc(*forgotten)
    pc("sync")
    assert staff_in(tmp_path / "a.csv") == ["1", "1"]


def test_a_paired_pc_and_its_hub_are_each_restored_elsewhere(door, tmp_path):
    hub, old, new = RealHub(tmp_path / "hub"), Punchlog(tmp_path / "a"), Punchlog(tmp_path / "b")
    payroll, of_hub, of_pc = (tmp_path / name for name in ("a.csv", "hub.backup", "pc.backup"))
    (tmp_path / "fleet.csv").write_text("company,branch,zone\nAcme,Main,UTC\n")
    (tmp_path / "to.toml").write_text(f"[destination]\npath = '{payroll}'\n")
    hub("import", tmp_path / "fleet.csv")
    hub("company", "destination", "Acme", tmp_path / "to.toml")
    with hub.running():
        old("pair", hub.url, hub.json("code")["codes"][0]["code"], "--name", "Desk")
        hub("pc", "confirm", "Desk")
        place = "--host", "127.0.0.1", "--port", door.port
        hub("machine", "add", door.serial, "--brand", "zkteco", *place)
        old("sync")
        punch_and_sync(old, door, "1")
        old("backup", "--out", of_pc, env=WITH_PASSPHRASE)
        hub.punchlog("backup", "--out", of_hub, env=WITH_PASSPHRASE)
        punch_and_sync(old, door, "2", "3")
        new("restore", of_pc, env=WITH_PASSPHRASE)
        punch_and_sync(new, door, "4")
        punch_and_sync(old, door, "5")
        until(lambda: staff_in(payroll) == EVERYONE[:5])
        assert "log_flagged" in str(hub.json("status", status=None))
        hub.punchlog("restore", of_hub, "--replace", env=WITH_PASSPHRASE, status=1)
    hub.punchlog = Punchlog(tmp_path / "new hub")
    assert "revoke again" in hub.punchlog("restore", of_hub, env=WITH_PASSPHRASE).stderr
    with hub.running():
        punch_and_sync(new, door, "6")
        until(lambda: staff_in(payroll) == EVERYONE)
        rows = csv.DictReader(hub("punches").stdout.lstrip("\ufeff").splitlines())
        assert sorted(row["staff"] for row in rows) == EVERYONE
        assert "No differences" in hub("company", "reconcile").stdout
    assert staff_in(payroll) == EVERYONE


def test_backups_of_a_busy_service_and_killed_restores_of_them_are_sound(door, tmp_path):
    pc, stop = Punchlog(tmp_path / "pc"), threading.Event()
    pc.configure(door.table)
    pc("sync")
    punched = []

    def keep_punching():
        while not stop.wait(0.005):
            punched.append(str(len(punched) + 1))
            door.punch(punched[-1])

    with pc.running():
        (punching := threading.Thread(target=keep_punching)).start()
        try:
            for number in range(3):
                pc("backup", "--out", tmp_path / f"{number}.backup", env=WITH_PASSPHRASE)
        finally:
            stop.set()
            punching.join()
    for number in range(3):
        command = pc.command("restore", tmp_path / f"{number}.backup", "--replace")
        with subprocess.Popen(command, env=os.environ | WITH_PASSPHRASE) as restoring:
            while restoring.poll() is None and not (pc.root / "restoring").exists():
                pass
            restoring.kill()
        pc("sync")
        assert not (pc.root / "restoring").exists()
        assert len(list(pc.root.glob("before-restore-*"))) == number + 1
        assert Counter(staff_in(pc.root / "punches.csv")) == Counter(punched)
        pc("status")
    pc("replay", pc.root, "--check")


def test_an_installed_service_is_stopped_only_for_a_sound_backup_and_then_carries_on(root, door):
    def restore_with(passphrase):
        options = {"replaces": False, "service_stopped": control.stopped(manager, new.root, [])}
        with (root / "a.backup").open("rb") as file:
            restore(DataFolder(new.root), file, passphrase, ignore_progress, **options)

    manager, old, new = Systemd(root), Punchlog(root / "old"), Punchlog(root / "data")
    old.configure(door.table)
    old("sync")
    old("backup", "--out", root / "a.backup", env=WITH_PASSPHRASE)
    door.punch("1")
    control.install(manager, new.root)
    pid = (root / "punchlog.pid").read_text()
    with pytest.raises(UsageError):
        restore_with("not the passphrase")
    assert (root / "punchlog.pid").read_text() == pid
    restore_with(PASSPHRASE)
    until(lambda: new.machine()["delivered"] == 1)
