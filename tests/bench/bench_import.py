"""import: a ZKTeco USB export, as a whole process with fsync on."""

from pathlib import Path
from tempfile import TemporaryDirectory

from punchlog.pipeline.demo.people import staffed_machine
from tests.bench.measuring import Figure, cost_of
from tests.support.cli import Punchlog


def run():
    records = staffed_machine("zkteco", people=700, punches=1_000_000).records
    rows = [f"{r.staff:>9}\t{r.time}\t1\t{r.status}\t{r.verify}\t0\r\n" for r in records]
    seconds = {}
    for count in (1000, 250_000, 1_000_000):
        with TemporaryDirectory() as scratch:
            stick, punchlog = Path(scratch, "1_attlog.dat"), Punchlog(Path(scratch, "data"))
            stick.write_bytes("".join(rows[:count]).encode())
            punchlog.configure({"brand": "file", "serial": "STICK"})
            command = punchlog.command("import", stick, "--machine", "STICK")
            cost, again = cost_of(command), cost_of(command)
            assert punchlog.machine()["recorded"] == count
        seconds[count] = cost.seconds
        yield Figure(f"{count:,} rows", cost.seconds, "s", at_most=10 if count == 10**6 else None)
    yield Figure("  peak memory", cost.peak_mib, "MiB")
    yield Figure("  again, when all are known", again.seconds, "s")
    growth = seconds[1_000_000] / seconds[250_000] / 4
    yield Figure("time a row at 1,000,000, against 250,000", growth, "times", at_most=1.2)
