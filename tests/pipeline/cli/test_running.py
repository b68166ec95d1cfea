"""The service as a real process, and the commands beside it."""

import json
import logging
import random
import signal
import socket
import subprocess
import time
from collections import Counter

import psutil
import pytest

from punchlog.adapters.data_folder.diagnostics import diagnostics
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.simulators import adms
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.adapters.simulators.zkteco import terminal_of
from punchlog.pipeline.demo.ports import free_port
from tests.support.cli import until, webhook

pytestmark = pytest.mark.slow


def test_commands_work_beside_the_service(punchlog, door, payroll, days_ago):
    door.punch("old", days_ago(3))
    punchlog.configure(destination=webhook(payroll))
    payroll.answer = lambda call: SimulatedResponse(422 if b'"7"' in call.body else 200)
    with punchlog.running():
        assert "already running" in punchlog("run", status=1).stderr
        punchlog("machine", "add", "127.0.0.1", "--port", door.port, "--brand", "zkteco")
        door.punch("7")
        door.punch("0042", days_ago(-3))
        # The service's own first read may come before this one.
        punchlog("sync")
        assert len(punchlog.punches()) == 2
        assert (
            "Delivered 1 punch" in punchlog("backfill", "DOOR0001", "--from", "2020-01-01").stdout
        )
        assert "No machine" in punchlog("backfill", "X", "--from", "2020-01-01", status=2).stderr
        assert punchlog.json("status", status=1)["running"] is True
        payroll.answer = lambda call: SimulatedResponse()
        assert "Put back 1 punch" in punchlog("parked", "--retry").stdout
        assert "Released 1 punch" in punchlog("held", "--release", "--shift", "-3d").stdout
        until(lambda: len(payroll.punches()) == 3)
        until(lambda: {punch["state"] for punch in punchlog.punches()} == {"delivered"})

        settings = punchlog.root / "punchlog.toml"
        good = settings.read_text()
        settings.write_text(good + "read_evry = 1\n")
        assert "You may mean read_every" in punchlog("status", status=1).stdout
        settings.write_text(good + "read_every = 1\n")
        door.punch("8")
        until(lambda: len(payroll.punches()) == 4)
    assert punchlog.json("status", status=0)["running"] is False
    assert "Read 1 punch" in (punchlog.root / "diagnostics" / "punchlog.log").read_text()
    assert list((punchlog.root / "run" / "requests").iterdir()) == []


def test_two_commands_at_once_take_turns(punchlog, door, payroll, days_ago):
    for number in range(1000):
        door.punch(str(number), days_ago(2))
    punchlog.configure(door.table, destination=webhook(payroll))
    command = punchlog.command("backfill", "DOOR0001", "--from", "2020-01-01")
    commands = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [each.wait(60) for each in commands] == [0, 0, 0]
    assert len(payroll.punches()) == 1000


def test_status_watch_follows_the_log_until_ctrl_c(punchlog, door):
    punchlog.configure(door.table)
    punchlog("sync")
    command = punchlog.command("status", "--watch", "--json")
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=restore) as watch:
        views = (json.loads(line)["machines"][0]["delivered"] for line in watch.stdout)
        assert next(views) == 0
        door.punch("7")
        punchlog("sync")
        assert 1 in views
        watch.send_signal(signal.SIGINT)
    assert watch.returncode == 0


def test_kills_at_random_moments_in_a_backlog_lose_nothing(punchlog, door, payroll):
    punchlog.configure(door.table | {"read_every": 1}, destination=webhook(payroll))
    punchlog("sync")
    moments = random.Random(7)

    def slowly(call):
        time.sleep(0.01)
        return SimulatedResponse()

    payroll.answer = slowly
    for round_ in range(8):
        for number in range(700):
            door.punch(f"{round_}-{number}")
        calls, reads = len(payroll.calls), terminal_of(door).sessions
        with punchlog.start() as service:
            # Half of the kills fall around a read, and half among the uploads.
            while (len(payroll.calls), terminal_of(door).sessions)[round_ % 2] == (calls, reads)[
                round_ % 2
            ]:
                assert service.poll() is None
                time.sleep(0.001)
            time.sleep(moments.uniform(0, 0.03))
            service.kill()
    assert len(payroll.punches()) < len(door.records)
    punchlog("sync")
    batches = {}
    for call in payroll.calls:
        assert batches.setdefault(call.headers["webhook-id"], call).body == call.body
    once = Counter(punch["staff"] for call in batches.values() for punch in call.punches)
    assert once == Counter(record.staff for record in door.records)
    assert punchlog.machine()["delivered"] == len(door.records)


def test_a_relay_waits_for_its_port_and_offers_a_stranger_to_machine_add(punchlog, payroll):
    port, machine = free_port(), SimulatedMachine("PUSH0002")
    relays = {"bind": "127.0.0.1", "adms_port": port}
    punchlog.configure(
        {"brand": "adms", "serial": "PUSH0001"}, destination=webhook(payroll), relays=relays
    )
    with socket.create_server(("127.0.0.1", port)) as old_agent, punchlog.running() as service:
        until(lambda: "port_in_use" in punchlog("status", "--json", status=None).stdout)
        old_agent.close()
        with adms.serve(machine, port):
            [log] = (punchlog.root / "logs" / "_pc").glob("*.jsonl")
            until(lambda: b"PUSH0002" in log.read_bytes())
            assert "It is PUSH0002, at 127.0.0.1" in punchlog("status", status=None).stdout
            punchlog("machine", "add", "127.0.0.1", "--brand", "adms")
            machine.punch("acme007")
            until(payroll.punches)
        punchlog("status")
        for serial in ("PUSH0001", "PUSH0002"):
            punchlog("machine", "remove", serial)
        connections = psutil.Process(service.pid).net_connections
        until(lambda: all(each.status != psutil.CONN_LISTEN for each in connections()))
    assert [punch["staff"] for punch in payroll.punches()] == ["acme007"]


def test_the_diagnostics_rotate(tmp_path, capsys):
    with diagnostics(DataFolder(tmp_path), SystemDisk(), file_bytes=1000):
        for number in range(500):
            logging.getLogger("punchlog.test").info("message %d", number)
    files = sorted((tmp_path / "diagnostics").iterdir())
    assert [file.stat().st_size <= 1000 for file in files] == [True] * 5
    assert files[0].read_text().endswith("message 499\n")
    assert capsys.readouterr().err.count("message") == 500
