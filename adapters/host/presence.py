"""A note by which the service tells reading commands that it runs, and what it could not log."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from punchlog.adapters.host.folder import DataFolder
from punchlog.events.failures import Unsaved

# The note is written over in place at one size, which still works when the disk is full.
_SIZE = 64 * 1024


class Presence(msgspec.Struct):
    pid: int
    born: float
    root: str
    machines: int
    # How far the service's time is ahead of the PC's clock.
    ahead_seconds: float
    unsaved: dict[str, Unsaved]


def _path(folder: DataFolder) -> Path:
    return folder.run / "service.json"


def _born(pid: int) -> float | None:
    """Seconds from boot to the process's start, which no change of the clock moves."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
    return None


def announce(
    folder: DataFolder, machines: int, ahead_seconds: float, unsaved: dict[str, Unsaved]
) -> None:
    pid = os.getpid()
    presence = Presence(pid, _born(pid) or 0, str(folder.root), machines, ahead_seconds, unsaved)
    with suppress(OSError):
        _path(folder).touch()
        with _path(folder).open("r+b") as file:
            file.write(msgspec.json.encode(presence).ljust(_SIZE))


def withdraw(folder: DataFolder) -> None:
    with suppress(OSError):
        _path(folder).unlink()


def running_service(folder: DataFolder) -> Presence | None:
    """A note left by a crash, or copied with the folder, names no live service."""
    with suppress(OSError, msgspec.DecodeError):
        presence = msgspec.json.decode(_path(folder).read_bytes(), type=Presence)
        born = _born(presence.pid)
        if presence.root == str(folder.root) and born is not None and abs(born - presence.born) < 2:
            return presence
    return None
