"""Starts the daily backup when it is due, for the service and the hub.

It runs in a process of its own, so that it neither slows them nor leaves its libraries in their
memory.
"""

import logging
import subprocess
import sys
from contextlib import suppress

import anyio
from msgspec.structs import replace

from punchlog.adapters.data_folder.daily_backup import load_daily_backup, save_daily_backup
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.events.words import roughly
from punchlog.pipeline.runtime.logs import World
from punchlog.stages.features.backup import RETRY_AFTER, is_due

LOOK_SECONDS = 60
# A network folder that has stopped answering must not hold up every later backup.
STALL_SECONDS = 4 * 3600
# After an update the code is not where Python would look, so the child is given this search path.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from punchlog.pipeline.backup.daily import make_if_due; make_if_due(sys.argv[1])"
)

log = logging.getLogger(__name__)


async def keep_backing_up(folder: DataFolder, world: World) -> None:
    """Runs until it is cancelled."""
    while True:
        daily = load_daily_backup(folder, world.disk)
        if daily and daily.folder and is_due(daily, world.clock.utc().astimezone()):
            error = await _run_backup(folder)
            log.info("The daily backup %s", "failed" if error else "is made")
            # The process records its own outcome, unless it was killed or could not start.
            if error and load_daily_backup(folder, world.disk) == daily:
                with suppress(OSError):
                    failed = replace(daily, tried_at=world.clock.utc(), error=error)
                    save_daily_backup(folder, world.disk, failed)
            # A full disk may have kept the failure from being recorded, so it is remembered here.
            await anyio.sleep(RETRY_AFTER.total_seconds() if error else 0)
        await anyio.sleep(LOOK_SECONDS)


async def _run_backup(folder: DataFolder) -> str:
    """Runs the backup's process. Returns how it failed, or an empty string."""
    try:
        process = subprocess.Popen(  # noqa: ASYNC220 (it returns as soon as the process exists)
            [sys.executable, "-P", "-c", _PROGRAM, str(folder.root), *sys.path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        return f"Its process could not be started: {error.strerror}."
    try:
        with anyio.move_on_after(STALL_SECONDS):
            while (status := process.poll()) is None:
                await anyio.sleep(0.2)
            return f"Its process ended with status {status}." if status else ""
        return f"It had not ended after {roughly(STALL_SECONDS)}."
    finally:
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
