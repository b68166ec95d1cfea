"""service: 50 quiet ZKTeco machines, read each minute, with much and with little history."""

import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from punchlog.adapters.simulators import receiver, zkteco
from punchlog.pipeline.demo.people import staffed_machine
from tests.bench.measuring import Figure, cost_of
from tests.support.cli import Punchlog, until, webhook

MACHINES = 50
QUIET_SECONDS = 60


def run():
    for delivered in (1_000_000, 100_000):
        with ExitStack() as stack:
            yield from one_office(stack, delivered)


def one_office(stack, delivered):
    punchlog = Punchlog(Path(stack.enter_context(TemporaryDirectory())))
    payroll = stack.enter_context(receiver.serve(receiver.Receiver()))
    machines, tables = [], []
    for seed in range(MACHINES):
        machine = staffed_machine("zkteco", people=40, punches=delivered // MACHINES, seed=seed)
        port = stack.enter_context(zkteco.serve(machine))
        machines.append(machine)
        tables.append(
            {"brand": "zkteco", "serial": machine.serial, "host": "127.0.0.1", "port": port}
        )
    punchlog.configure(*tables, destination=webhook(payroll))
    with punchlog.running():
        for machine in machines:
            punchlog("backfill", machine.serial, "--from", "2000-01-01")
            payroll.calls.clear()
    assert sum(each["delivered"] for each in punchlog.json("status")["machines"]) == delivered

    with punchlog.running() as running:
        # Each machine is read, and delivers a punch, so that all that the service needs is loaded.
        for machine in machines:
            machine.punch("1001")
        until(lambda: len(payroll.punches()) == MACHINES, seconds=90)
        service = psutil.Process(running.pid)
        before = sum(service.cpu_times()[:2])
        time.sleep(QUIET_SECONDS)
        share = 100 * (sum(service.cpu_times()[:2]) - before) / QUIET_SECONDS
        resident = service.memory_info().rss / 2**20
        seconds = median(cost_of(punchlog.command("status")).seconds for _ in range(5))
        # This reads each whole log again, as the service does once a day.
        for machine in machines:
            punchlog("backfill", machine.serial, "--from", "2000-01-01")
        after_full_reads = service.memory_info().rss / 2**20
    yield Figure(f"{delivered:,} delivered: resident memory", resident, "MiB", at_most=70)
    yield Figure("  after a full read of each machine", after_full_reads, "MiB", at_most=70)
    yield Figure("  CPU when quiet, of one core", share, "%", at_most=1)
    yield Figure("  `status` beside it", seconds, "s", at_most=0.5)
