"""machines: the commands that add, change and release, in the small office and the huge one.

Each runs once, as a whole process, on a copy whose machines are simulated. The new machine has
2,000 people and 100,000 records, and its replacement has 1,000 records. `machine find` is timed
with `search`. Last come the two commands that need no office.
"""

import subprocess
import time
from tempfile import TemporaryDirectory

from punchlog.adapters.simulators import zkteco
from tests.bench.busy_machines import busy_machine
from tests.bench.measuring import Figure, cost_of
from tests.bench.offices import HUGE, SMALL
from tests.bench.served import a_served_copy
from tests.support.cli import Punchlog

RECORDS = 100_000


def in_an_office(punchlog, first_port, second_port):
    held = punchlog.json("held")["held"]
    episode = ("--machine", held[0]["machine"], "--episode", held[0]["episode"])
    commands = {
        "machine add": ("127.0.0.1", "--port", first_port, "--brand", "zkteco", "--name", "New"),
        "machine users": ("New",),
        "machine set-clock": ("New",),
        "machine replace": ("New", "127.0.0.1", "--port", second_port),
        "machine remove": ("New",),
        "held --release": (*episode, "--shift", "suggested"),
    }
    for name, arguments in commands.items():
        yield name, cost_of(punchlog.command(*name.split(), *arguments)).seconds
    assert len(punchlog.json("held")["held"]) < len(held)
    assert all((punchlog.root / "logs" / serial).is_dir() for serial in ("FIRST", "SECOND"))


def with_no_office():
    with TemporaryDirectory() as scratch:
        punchlog, began = Punchlog(scratch), time.perf_counter()
        command = punchlog.command("simulate", "zkteco")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as machine:
            is_up, seconds = machine.stdout.readline(), time.perf_counter() - began
            machine.kill()
        assert b"127.0.0.1" in is_up, is_up
        yield Figure("simulate, until it listens", seconds, "s")
        yield Figure("demo", cost_of(punchlog.command("demo")).seconds, "s")


def run():
    first, second = busy_machine(RECORDS), busy_machine(1000)
    first.serial, second.serial = "FIRST", "SECOND"
    with zkteco.serve(first) as first_port, zkteco.serve(second) as second_port:
        for each in (SMALL, HUGE):
            with a_served_copy(each) as (office, _):
                for name, seconds in in_an_office(office.punchlog, first_port, second_port):
                    yield Figure(f"{each.name}: {name}", seconds, "s")
    yield from with_no_office()
