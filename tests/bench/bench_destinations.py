"""destinations: `backfill` to a CSV file, a webhook and a hub, on this disk and on an old one.

The whole process is timed, reading the machine included. The bare loop reads no machine and keeps
no log: it makes the same ids, and writes or posts them in batches of 200. The old disk adds 20 ms
to each of the PC's fsyncs. Frappe has a benchmark of its own.
"""

import json
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from punchlog.adapters.simulators import receiver, zkteco
from tests.bench.busy_machines import busy_machine
from tests.bench.measuring import Figure, cost_of
from tests.bench.slow_disk import fsyncs_on_the_loop, slowed
from tests.support.cli import Punchlog, webhook
from tests.support.hub import RealHub

SMALL, MIDDLE, LARGE = 1_000, 50_000, 200_000
BARE = """
import hashlib, http.client, json, os, sys
rows, where = json.load(open(sys.argv[1])), sys.argv[2]
out = http.client.HTTPConnection(where.split("/")[2]) if "://" in where else open(where, "w")
for first in range(0, len(rows), 200):
    batch = [
        {"id": hashlib.sha256(repr(row).encode()).hexdigest()[:32], "staff": row[0], "time": row[1]}
        for row in rows[first : first + 200]
    ]
    if "://" in where:
        out.request("POST", "/", json.dumps({"data": {"punches": batch}}))
        out.getresponse().read()
    else:
        out.writelines(",".join(punch.values()) + "\\n" for punch in batch)
        out.flush()
        os.fsync(out.fileno())
"""


class OnAnOldDisk(Punchlog):
    def command(self, *arguments):
        return slowed(super().command(*arguments))


@contextmanager
def to_a_file(pc, table):
    """Each of these sets the PC up, and yields a count of the punches that have arrived."""
    pc.configure(table)
    yield lambda: len(set((pc.root / "punches.csv").read_bytes().splitlines())) - 1


@contextmanager
def to_a_webhook(pc, table):
    with receiver.serve(receiver.Receiver()) as payroll:
        pc.configure(table, destination=webhook(payroll))
        yield lambda: len({punch["id"] for punch in payroll.punches()})


@contextmanager
def to_a_hub(pc, table, server=Punchlog):
    hub, fleet = RealHub(pc.root.with_suffix(".hub")), pc.root.with_suffix(".csv")
    hub.punchlog = server(hub.punchlog.root)
    fleet.write_text("company,branch,zone\nAcme,Main,UTC\n")
    hub("import", fleet)
    with hub.running():
        pc.configure(table)
        pc("pair", hub.url, hub.json("code")["codes"][0]["code"], "--name", "Desk")
        hub("pc", "confirm", "Desk")
        pc("sync")
        [company] = hub.punchlog.root.glob("hub/companies/*")
        yield lambda: Punchlog(company).machine()["recorded"]


def backfill(destination, table, punches, *, is_slow=False):
    with TemporaryDirectory() as scratch:
        pc, notes = Punchlog(Path(scratch, "pc")), Path(scratch, "notes")
        with destination(pc, table) as arrived:
            command = pc.command("backfill", table["serial"], "--from", "2000-01-01")
            cost = cost_of(slowed(command, notes) if is_slow else command)
            assert arrived() == punches
        assert not fsyncs_on_the_loop(notes), fsyncs_on_the_loop(notes)
    return cost


def bare_loops(machine):
    with TemporaryDirectory() as scratch, receiver.serve(receiver.Receiver()) as payroll:
        rows = Path(scratch, "rows")
        rows.write_text(json.dumps([(r.staff, str(r.time), r.status) for r in machine.records]))
        for name, where in (("file", Path(scratch, "out")), ("webhook", payroll.url)):
            cost = cost_of([sys.executable, "-c", BARE, rows, where])
            yield Figure(f"a bare loop, {LARGE:,} to a {name}", cost.seconds, "s")


def run():
    destinations = {"CSV file": to_a_file, "webhook": to_a_webhook, "hub": to_a_hub}
    costs = {}
    for punches in (SMALL, MIDDLE, LARGE):
        machine = busy_machine(punches)
        with zkteco.serve(machine) as port:
            table = {"brand": "zkteco", "serial": machine.serial, "zone": "UTC"}
            table |= {"host": "127.0.0.1", "port": port}
            for name, destination in destinations.items():
                costs[name, punches] = backfill(destination, table, punches)
                if punches == MIDDLE:
                    costs[name, "slow"] = backfill(destination, table, punches, is_slow=True)
            if punches == MIDDLE:
                both = backfill(partial(to_a_hub, server=OnAnOldDisk), table, punches, is_slow=True)
    yield from bare_loops(machine)
    for name in destinations:
        for punches in (SMALL, MIDDLE, LARGE):
            yield Figure(f"{punches:,} to a {name}", costs[name, punches].seconds, "s")
        large, middle = (costs[name, punches].cpu_seconds / punches for punches in (LARGE, MIDDLE))
        yield Figure("  peak memory", costs[name, LARGE].peak_mib, "MiB")
        yield Figure(f"  CPU a punch, against that at {MIDDLE:,}", large / middle, "", at_most=1.2)
        rate = MIDDLE / costs[name, "slow"].seconds
        yield Figure(f"  {MIDDLE:,} on the old disk", rate, "a sec", at_least=5000)
    yield Figure("  with the hub on an old disk too", MIDDLE / both.seconds, "a sec", at_least=5000)
