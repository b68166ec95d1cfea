"""Runs punchlog with 20 ms added to each fsync, as on an old office disk.

`slowed(command, notes)` is the same punchlog command on such a disk. Each fsync that held up a
running event loop is noted, with its callers, in the file `notes`.
"""

import os
import runpy
import sys
import time
import traceback
from pathlib import Path

ADDED_SECONDS = 0.02
_PUNCHLOG = ["-m", "punchlog.pipeline"]


def slowed(command, notes=os.devnull):
    python, *arguments = map(str, command)
    assert arguments[:2] == _PUNCHLOG, command
    return [python, "-P", __file__, str(notes), *arguments[2:]]


def fsyncs_on_the_loop(notes):
    return Path(notes).read_text().splitlines() if Path(notes).exists() else []


def _is_on_the_loop():
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None


if __name__ == "__main__":
    notes, real_fsync = Path(sys.argv.pop(1)), os.fsync

    def fsync(descriptor):
        if _is_on_the_loop():
            with notes.open("a") as file:
                print(*(frame.name for frame in traceback.extract_stack()[-9:-1]), file=file)
        time.sleep(ADDED_SECONDS)
        real_fsync(descriptor)

    os.fsync = fsync
    runpy.run_module(_PUNCHLOG[1], run_name="__main__")
