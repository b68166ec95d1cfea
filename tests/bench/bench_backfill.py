"""backfill: 100,000 ZKTeco punches to a loopback webhook, beside stock pyzk only reading them.

Medians of three, each into a new data folder, with the simulator in this process and not counted.
Then machines of 250,000 and 1,000,000 records are backfilled to a CSV file, and the larger again,
when all is known. The daily full read costs a little less than that.
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from punchlog.adapters.simulators import receiver, zkteco
from tests.bench.busy_machines import busy_machine
from tests.bench.measuring import Figure, cost_of
from tests.support.cli import Punchlog, webhook

PUNCHES = 100_000
RUNS = 3
PYZK = """
import sys, time
from zk import ZK
machine = ZK("127.0.0.1", int(sys.argv[1]), ommit_ping=True).connect()
began = time.process_time()
assert len(machine.get_attendance()) == int(sys.argv[2])
open(sys.argv[3], "w").write(str(time.process_time() - began))
"""


def settings_of(machine, port):
    return {"brand": "zkteco", "serial": machine.serial, "host": "127.0.0.1", "port": port}


def beside_pyzk():
    machine = busy_machine(PUNCHES, people=1000)
    terminal = zkteco.terminal_of(machine)
    ours, to_file, theirs = [], [], []
    with zkteco.serve(machine) as port, TemporaryDirectory() as scratch:
        table = settings_of(machine, port)
        backfill = ("backfill", machine.serial, "--from", "2000-01-01")
        for number in range(RUNS):
            cost_of([sys.executable, "-c", PYZK, port, PUNCHES, Path(scratch, "pyzk")])
            theirs.append(float(Path(scratch, "pyzk").read_text()))
            with receiver.serve(receiver.Receiver()) as payroll:
                punchlog = Punchlog(Path(scratch, f"webhook{number}"))
                punchlog.configure(table, destination=webhook(payroll))
                ours.append(cost_of(punchlog.command(*backfill)))
                assert len({punch["id"] for punch in payroll.punches()}) == PUNCHES
            punchlog = Punchlog(Path(scratch, f"csv{number}"))
            punchlog.configure(table)
            to_file.append(cost_of(punchlog.command(*backfill)))
        before = terminal.bytes_moved
        quiet = cost_of(punchlog.command("sync"))
        moved = terminal.bytes_moved - before
    cpu = median(cost.cpu_seconds for cost in ours)
    yield Figure("pyzk get_attendance(), that call alone: CPU", median(theirs), "s")
    yield Figure("punchlog backfill, whole process, fsync on: CPU", cpu, "s")
    yield Figure("  wall time", median(cost.seconds for cost in ours), "s")
    yield Figure("  peak memory", median(cost.peak_mib for cost in ours), "MiB")
    yield Figure("  as a share of pyzk's CPU", cpu / median(theirs), "", at_most=0.25)
    yield Figure("the same to a CSV file: CPU", median(c.cpu_seconds for c in to_file), "s")
    yield Figure("a quiet poll of that machine moves", moved / 1000, "KB", at_most=8)
    yield Figure("  as a whole `sync`: wall time", quiet.seconds, "s")


def backfills(machine, times):
    with zkteco.serve(machine) as port, TemporaryDirectory() as scratch:
        punchlog = Punchlog(Path(scratch))
        punchlog.configure(settings_of(machine, port))
        command = punchlog.command("backfill", machine.serial, "--from", "2000-01-01")
        costs = [cost_of(command) for _ in range(times)]
        counts = punchlog.machine()
        assert counts["recorded"] == counts["delivered"] == len(machine.records)
    return costs


def a_million():
    (quarter,) = backfills(busy_machine(250_000), 1)
    whole, again = backfills(busy_machine(1_000_000), 2)
    yield Figure("a machine of 1,000,000 records, to a CSV file: CPU", whole.cpu_seconds, "s")
    yield Figure("  peak memory", whole.peak_mib, "MiB")
    growth = whole.cpu_seconds / quarter.cpu_seconds / 4
    yield Figure("  CPU for a record, against 250,000", growth, "times", at_most=1.2)
    yield Figure("  again, when all are known: CPU", again.cpu_seconds, "s")
    yield Figure("    peak memory", again.peak_mib, "MiB")


def run():
    yield from beside_pyzk()
    yield from a_million()
