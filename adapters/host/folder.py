"""The data folder: what lies where, and who may write to it."""

import os
import shlex
import stat
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from punchlog.events.failures import UsageError
from punchlog.events.ports import Disk

# The name of the PC's own log. No serial is spelt like this, as `_log_name` escapes it.
PC_LOG = "_pc"


@dataclass(frozen=True)
class DataFolder:
    root: Path

    @property
    def settings(self) -> Path:
        return self.root / "punchlog.toml"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def run(self) -> Path:
        """Locks and requests, which mean nothing once the processes are gone."""
        return self.root / "run"

    def sealed(self, name: str) -> Path:
        return self.root / "sealed" / name

    def log_of(self, serial: str | None) -> Path:
        """None is the PC's own."""
        return self.logs / _log_name(serial)

    def cache_of(self, serial: str | None) -> Path:
        return self.cache / _log_name(serial)

    def serials(self, disk: Disk, known: Iterable[str] = ()) -> list[str]:
        """Where names ignore case, the log of a `known` serial is listed under that spelling."""
        found = [unquote(name) for name in disk.names(self.logs) if _is_log(disk, self.logs / name)]
        same = {
            serial.casefold(): serial
            for serial in known
            if serial not in found and _is_log(disk, self.log_of(serial))
        }
        return [same.get(serial.casefold(), serial) for serial in found]


def _is_log(disk: Disk, folder: Path) -> bool:
    try:
        return folder.name != PC_LOG and any(n.endswith(".jsonl") for n in disk.names(folder))
    except OSError:
        # Opening it will fail too, and be reported for this machine alone.
        return True


def _log_name(serial: str | None) -> str:
    if serial is None:
        return PC_LOG
    name = quote(serial, safe="").replace(".", "%2E")
    return "%5F" + name[1:] if name.startswith("_") else name


def default_root() -> Path:
    import platformdirs

    return platformdirs.user_data_path("punchlog", appauthor=False)


def protect(folder: DataFolder, disk: Disk) -> None:
    """Create the folder if need be. Refuse it if others could plant settings or events in it."""
    disk.make_folder(folder.root)
    if sys.platform != "win32":
        for path in (folder.root, folder.logs, folder.cache, folder.run):
            if path.exists():
                _check_private(path)
        if folder.settings.exists() and folder.settings.stat().st_mode & 0o077:
            folder.settings.chmod(0o600)
    disk.make_folder(folder.run)


if sys.platform != "win32":

    def _check_private(path: Path) -> None:
        found = path.stat()
        if found.st_uid != os.geteuid():
            raise UsageError(f"{path} belongs to another user. Run punchlog as that user.")
        if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise UsageError(
                f"Other users can write to {path}, so what it holds cannot be trusted. "
                f"Check its settings, then run: chmod go-w {shlex.quote(str(path))}"
            )
