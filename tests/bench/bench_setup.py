"""The setup window: how soon it answers, and what it costs while it is open.

No peer has one. The large office has 10 machines with 20,000 delivered punches each.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from punchlog.adapters.host.folder import DataFolder
from punchlog.pipeline.setup.overview import Overview
from tests.bench.long_logs import LongLog
from tests.bench.measuring import Figure
from tests.support.cli import Punchlog
from tests.support.window import a_window, calling

LOOKS = 20


def figures(name, punchlog):
    # It writes the caches, as a service would have.
    punchlog("sync")
    began = time.perf_counter()
    with a_window(punchlog) as window, calling(window.address) as call:
        call.ok("suggestions")
        yield Figure(
            f"{name}: from the command to the first view", time.perf_counter() - began, "s"
        )
    look = Overview(DataFolder(punchlog.root))
    look()
    began = time.process_time()
    for _ in range(LOOKS):
        look()
    spent = (time.process_time() - began) / LOOKS
    yield Figure(f"{name}: CPU time of the look that it takes each second", spent * 1000, "ms")


def run():
    with TemporaryDirectory() as scratch:
        yield from figures("A new PC", Punchlog(Path(scratch, "new")))
        large = Punchlog(Path(scratch, "large"))
        for number in range(10):
            LongLog(large.root, f"DOOR{number}").backfill(20_000)
        yield from figures("A large office", large)
