"""Export and verify, on 1,000,000 backfilled punches and on a year of minute reads.

No peer does either. Times are CPU time of the whole command, with its start-up.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from tests.bench.long_logs import LongLog
from tests.bench.measuring import Figure, cost_of
from tests.support.cli import Punchlog

MACHINES = 10
PER_MACHINE = 100_000
REPORT_KIB_MAX = 200


def figures(name, root, out, month):
    commands = {
        "export, anonymised": ("export", "--out", out, "--anonymise"),
        "export, a month": ("export", "--out", out, "--from", f"{month}-01", "--to", f"{month}-31"),
        "export": ("export", "--out", out),
        "verify": ("verify", out),
    }
    for what, arguments in commands.items():
        cost = cost_of(Punchlog(root).command(*arguments))
        yield Figure(f"{name}: {what}", cost.cpu_seconds, "s")
        yield Figure(f"{name}: {what}, peak memory", cost.peak_mib, "MiB")
    yield Figure(f"{name}: the zip", out.stat().st_size / 2**20, "MiB")
    with ZipFile(out) as archive:
        size = archive.getinfo("report.html").file_size
    yield Figure(f"{name}: its report", size / 2**10, "KiB", at_most=REPORT_KIB_MAX)


def run():
    with TemporaryDirectory() as scratch:
        backfill, year, out = (Path(scratch) / name for name in ("backfill", "year", "out.zip"))
        for number in range(MACHINES):
            LongLog(backfill, f"DOOR{number}").backfill(PER_MACHINE)
        yield from figures("1,000,000 punches", backfill, out, "2026-01")
        LongLog(year, "DOOR").live(365)
        yield from figures("A year", year, out, "2026-03")
