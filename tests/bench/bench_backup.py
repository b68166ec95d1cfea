"""backup and restore: the small office and the huge one, as whole processes.

The peer is `tar` through `gzip -1`, which neither encrypts nor syncs.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from tests.bench.measuring import Figure, cost_of
from tests.bench.offices import HUGE, KEPT_IN, SMALL
from tests.support.cli import Punchlog

# Deriving the key takes 64 MiB of this, whatever the folder's size.
PEAK_MIB_MAX = 128


def run():
    for office in (SMALL, HUGE):
        yield from figures(office.made())


def figures(office):
    with (
        TemporaryDirectory(dir=KEPT_IN) as scratch,
        mock.patch.dict(os.environ, PUNCHLOG_PASSPHRASE="a passphrase to measure"),
    ):
        file, tar, new = (Path(scratch, name) for name in ("a.backup", "a.tgz", "new"))
        backup = cost_of(office.punchlog.command("backup", "--out", file))
        packing = cost_of(["tar", "-C", office.root, "-I", "gzip -1", "-cf", tar, "logs"])
        restore = cost_of(Punchlog(new).command("restore", file))
        unpacking = cost_of(["tar", "-C", scratch, "-xzf", tar])
        size = bytes_of_logs(office.root)
        assert bytes_of_logs(new) == size
        yield Figure(f"the logs of {office.punches:,} punches", size / 1e6, "MB")
        yield Figure("  their backup", file.stat().st_size / 1e6, "MB")
        for name, ours, peer in (("backup", backup, packing), ("restore", restore, unpacking)):
            yield Figure(f"  {name}", ours.seconds, "s")
            yield Figure("    its CPU", ours.cpu_seconds, "s")
            yield Figure("    tar and gzip's CPU", peer.cpu_seconds, "s")
            yield Figure("    its peak memory", ours.peak_mib, "MiB", at_most=PEAK_MIB_MAX)


def bytes_of_logs(root):
    return sum(path.stat().st_size for path in root.glob("logs/*/*"))
