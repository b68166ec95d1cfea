"""Each command that works on a data folder, in a small office and a huge one.

The offices are those of `offices.py`: 2 machines for a month, and 50 machines for a year with
10,000,000 punches. Each command is a whole process on a copy, whose machines and webhook are
simulated, with the files in the system's memory. Each log has 40 KB of lines after its snapshot,
which is nearly the most that a running service leaves. Times are wall time: the median of three
for a quick command, and one run otherwise.

The commands that go through the whole history also run on a twentieth of the huge office. Their
CPU time per punch, less that of starting, must not grow from there, and their memory hardly.
"""

import shutil
import subprocess
import time
from datetime import datetime
from itertools import islice
from zipfile import ZipFile

import psutil

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events import facts
from punchlog.pipeline.runtime.replica import LookupNeeds, Replica, log_in
from tests.bench.measuring import SEED, Figure, cost_of
from tests.bench.offices import HUGE, SMALL, WRITES_NOTHING, Office
from tests.bench.served import a_served_copy

MIDDLING = Office("middling", machines=10, days=91, people=1370)
QUICK = 0.5
TAIL_LINES = 200
GROWTH_MAX = 1.5
PEAK_MIB_MAX = 150
REPORT_KIB_MAX = 20


def run():
    helps = [cost_of(SMALL.made().punchlog.command("--help")).seconds for _ in range(5)]
    yield Figure("--help", sorted(helps)[2], "s", at_most=0.2)
    with a_served_copy(MIDDLING) as (office, _):
        per_punch = {name: rate for name, _, rate in whole_history(office)}
    for each in (SMALL, HUGE):
        with a_served_copy(each) as (office, machines):
            add_tails(office)
            check_answers(office)
            figures = [
                reading(office),
                by_the_month(office),
                all_of_it(office, per_punch if each is HUGE else None),
                writing(office, machines),
                service(office),
                without_a_cache(office),
            ]
            for part in figures:
                for figure in part:
                    figure.name = f"{office.name}: {figure.name}"
                    yield figure


def add_tails(office):
    disk, folder = SystemDisk(), DataFolder(office.root)
    for serial in office.serials:
        replica = Replica(log_in(folder, disk, serial), LookupNeeds())
        replica.load()
        tail, store = [facts.MachineRead()] * TAIL_LINES, replica.store
        store.append(tail, replica.state.health.last_read, store.head[0] + 1)


def person(office):
    """One whose number is text. The first few are the ones whom payroll refuses."""
    return office.staff(7 * (office.machines + SEED % 5) + 2)


def one_day(office, index):
    return "--from", office.day(index), "--to", office.day(index)


def check_answers(office):
    punchlog, staff, day = office.punchlog, person(office), office.day(0)
    assert sum(each["recorded"] for each in punchlog.json("status")["machines"]) == office.punches
    listed = punchlog.punches(*one_day(office, 0))
    assert len(listed) == office.punches // office.days
    traced = punchlog.json("trace", staff, "--date", day)["punches"]
    assert [each["id"] for each in traced] == [p["id"] for p in listed if p["staff"] == staff]
    assert len(punchlog.json("trace", staff)["punches"]) >= 4 * min(office.days, 31) - 1


def timed(office, name, *arguments, runs=1, at_most=None):
    # Some punches are held, so `status` finds that a person is needed.
    statuses = (0, 1) if arguments == ("status",) else (0,)
    costs = [cost_of(office.punchlog.command(*arguments), statuses) for _ in range(runs)]
    cost = sorted(costs, key=lambda cost: cost.seconds)[runs // 2]
    return Figure(f"{name} ({cost.peak_mib:.0f} MiB)", cost.seconds, "s", at_most)


def reading(office):
    staff, day = person(office), one_day(office, office.days // 2)
    quick = {
        "status": ("status",),
        "trace": ("trace", staff),
        "trace, the first day": ("trace", staff, "--date", office.day(0)),
        "trace, the last day": ("trace", staff, "--date", office.day(-1)),
        "trace, a stranger": ("trace", "nobody"),
        "punches, a day": ("punches", *day),
        "punches, a day, csv": ("punches", *day, "--format", "csv"),
        "punches, a day, jsonl": ("punches", *day, "--format", "jsonl"),
        "punches, a day, --json": ("punches", *day, "--json"),
    }
    for name, arguments in quick.items():
        yield timed(office, name, *arguments, runs=3, at_most=QUICK)
    for command in ("parked", "held", "dismissed", "machine list"):
        yield timed(office, command, *command.split(), runs=3)
    yield timed(office, "trace --all", "trace", staff, "--all")


def by_the_month(office):
    month, out = office.day(office.days // 2)[:7], office.root.parent
    days = ("--from", f"{month}-01", "--to", f"{month}-28")
    for form in ("table", "csv", "jsonl"):
        yield timed(office, f"punches, four weeks, {form}", "punches", *days, "--format", form)
    day = one_day(office, office.days // 2)
    yield timed(office, "export, a day", "export", "--out", out / "day.zip", *day)
    yield timed(office, "export, four weeks", "export", "--out", out / "weeks.zip", *days)
    yield timed(office, "verify that export", "verify", out / "weeks.zip")
    yield timed(
        office, "trace in that export", "trace", person(office), "--path", out / "weeks.zip"
    )


def whole_history(office):
    """Yields each command's name, its cost, and its CPU time per punch."""
    export = office.root.parent / "all.zip"
    start = cost_of(office.punchlog.command("status"), (0, 1)).cpu_seconds
    commands = {
        "replay": ("replay", office.root),
        "replay --check": ("replay", office.root, "--check"),
        "verify": ("verify", office.root),
        "punches, all, jsonl": ("punches", "--format", "jsonl"),
        "export, all": ("export", "--out", export),
    }
    for name, arguments in commands.items():
        cost = cost_of(office.punchlog.command(*arguments))
        yield name, cost, (cost.cpu_seconds - start) / office.punches


def all_of_it(office, per_punch):
    for name, cost, rate in whole_history(office):
        yield Figure(name, cost.seconds, "s")
        if per_punch:
            growth = rate / per_punch[name]
            yield Figure("  per punch, against a twentieth", growth, "x", at_most=GROWTH_MAX)
            # It keeps a hash of each key and batch, to see one that comes twice.
            limit = None if name == "replay --check" else PEAK_MIB_MAX
            yield Figure("  peak memory", cost.peak_mib, "MiB", at_most=limit)
    export = office.root.parent / "all.zip"
    yield Figure("  the zip", export.stat().st_size / 2**20, "MiB")
    with ZipFile(export) as archive:
        size = archive.getinfo("report.html").file_size / 2**10 / office.machines
    yield Figure("  its report, for each machine", size, "KiB", at_most=REPORT_KIB_MAX)
    export.unlink()


def writing(office, machines):
    punchlog, last_day = office.punchlog, one_day(office, -1)
    by_serial = {machine.serial: machine for machine in machines}
    for punch in punchlog.punches(*last_day):
        made = datetime.fromisoformat(punch["time"][:19])
        by_serial[punch["machine"]].punch(punch["staff"], made, punch["status"])
    # The first one finds new ports, and reads each machine in full.
    punchlog("sync")
    yield timed(office, "sync, with nothing new", "sync", runs=3)
    yield timed(office, "resend, a day", "resend", *last_day)
    assert sum(m["queued"] for m in punchlog.json("status")["machines"]) >= office.people
    yield timed(office, "sync, sending that day", "sync")
    assert sum(m["queued"] for m in punchlog.json("status")["machines"]) == 0
    yield timed(office, "parked --retry", "parked", "--retry")
    yield timed(office, "reconcile, a day", "reconcile", *last_day)
    yield timed(office, "reconcile, all", "reconcile")
    assert punchlog.json("reconcile", *last_day)["differences"] == []


def service(office):
    began = time.perf_counter()
    with office.punchlog.running() as running:
        yield Figure("the service starts", time.perf_counter() - began, "s")
        office.punchlog("sync")
        resident = psutil.Process(running.pid).memory_info().rss / 2**20
        yield Figure("  its memory, once each machine is read", resident, "MiB", at_most=70)
        yield timed(office, "  status beside it", "status", runs=3, at_most=QUICK)
        began = time.perf_counter()
    yield Figure("  it stops", time.perf_counter() - began, "s")


def without_a_cache(office):
    before = office.punchlog.json("trace", person(office))["punches"]
    shutil.rmtree(office.root / "cache")
    began = time.perf_counter()
    if office.punches > MIDDLING.punches:
        command = office.punchlog.command("status")
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as status:
            assert "cache is missing" in "".join(islice(status.stderr, 1))
            status.kill()
        yield Figure("no cache: status says so", time.perf_counter() - began, "s", at_most=QUICK)
    yield timed(office, "no cache: status", "status")
    yield timed(office, "no cache: trace", "trace", person(office))
    yield timed(office, "no cache: a command that makes it again", *WRITES_NOTHING)
    assert office.punchlog.json("trace", person(office))["punches"] == before
