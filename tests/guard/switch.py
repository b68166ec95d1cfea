"""Turns the guard on, for this process and every Python process below it."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.guard.site import loopback_only

SITE = str(Path(loopback_only.__file__).parent)


def _with_guard(environment):
    paths = [SITE, *environment.get("PYTHONPATH", "").split(os.pathsep)]
    ours = {name: os.environ[name] for name in (loopback_only.REPORT, loopback_only.HOME)}
    return {
        **ours,
        **environment,
        "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(paths))),
    }


@contextmanager
def guard():
    """Yields a function that returns what was refused since its last call."""
    start = subprocess.Popen.__init__

    def start_guarded(self, *arguments, env=None, **options):
        # A test may give its child an environment of its own.
        start(self, *arguments, env=None if env is None else _with_guard(env), **options)

    with (
        tempfile.TemporaryDirectory(prefix="punchlog-guard-") as scratch,
        Path(scratch, "refused").open("w+", encoding="utf-8") as report,
        patch.dict(os.environ, {loopback_only.REPORT: report.name}),
        patch.object(subprocess.Popen, "__init__", start_guarded),
    ):
        os.environ.setdefault(loopback_only.HOME, loopback_only.namespace())
        os.environ.update(_with_guard(os.environ))
        loopback_only.install()
        yield report.read
