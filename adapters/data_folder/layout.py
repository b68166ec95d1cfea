"""The data folder's layout, its default location, and the checks of who may write to it.

Every command loads this module, so what is slow or only for Windows is imported where it is used.
"""

import os
import re
import shlex
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from punchlog.events.failures import UsageError
from punchlog.events.ports import Disk
from punchlog.events.problems import remedy

# The name of the PC's own log. No serial is spelt like this, as `_log_name` escapes it.
PC_LOG = "_pc"
HUB = "hub"
# The subfolder of an importer's folder that records which punches have been in a file.
IMPORTER_RECORD = ".punchlog"
# Begins the name of the folder in which a restore keeps what it replaced.
SET_ASIDE_PREFIX = "before-restore-"
# Windows takes these for devices, in any folder and whatever their ending.
WINDOWS_DEVICE = re.compile(r"(?i)(CON|PRN|AUX|NUL|(COM|LPT)[0-9¹²³]|CONIN\$|CONOUT\$) *(\..*)?")


@dataclass(frozen=True)
class DataFolder:
    """Gives the path of each file and folder within a data folder."""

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
        """The folder of locks and requests, which mean nothing once the processes are gone."""
        return self.root / "run"

    @property
    def set_aside_rows(self) -> Path:
        """The file for rows that a repair took out of the CSV file."""
        return self.root / "csv-set-aside.txt"

    @property
    def spooled_lines(self) -> Path:
        """The file for the lines that wait to go in an importer's next file."""
        return self.root / "files-spool.txt"

    @property
    def written_records(self) -> Path:
        """The folder that keeps the attendance records that were written to each destination."""
        return self.root / "written-records"

    @property
    def hub(self) -> "DataFolder":
        return DataFolder(self.root / HUB)

    @property
    def around_hub(self) -> "DataFolder":
        """For a hub's folder: the data folder that it is in, which is what a backup holds."""
        return DataFolder(self.root.parent) if self.root.name == HUB else self

    @property
    def daily_backup(self) -> Path:
        return self.root / "daily-backup.json"

    @property
    def last_restore(self) -> Path:
        return self.root / "last-restore.json"

    @property
    def restoring(self) -> Path:
        """The folder that is there only while a restore is under way, or was cut short."""
        return self.root / "restoring"

    def sealed(self, name: str) -> Path:
        """Returns the path of the encrypted file with this name."""
        return self.root / "sealed" / name

    def log_of(self, serial: str | None) -> Path:
        """Returns the folder of a machine's log, or of the PC's own log for None."""
        return self.logs / self._log_name(serial)

    def cache_of(self, serial: str | None) -> Path:
        return self.cache / self._log_name(serial)

    def serials(self, disk: Disk, known: Iterable[str] = ()) -> list[str]:
        """Returns the serials that have a log.

        On a file system that ignores case, a `known` serial is returned in the spelling given.
        """
        found = [unquote(name) for name in disk.names(self.logs) if _is_log(disk, self.logs / name)]
        same = {
            serial.casefold(): serial
            for serial in known
            if serial not in found and _is_log(disk, self.log_of(serial))
        }
        return [same.get(serial.casefold(), serial) for serial in found]

    def _log_name(self, serial: str | None) -> str:
        """Returns a log's folder name, escaped alike on every system so that it is portable."""
        if serial is None:
            return PC_LOG
        name = quote(serial, safe="").replace(".", "%2E")
        # A log that is already under a device's name stays there.
        is_device = WINDOWS_DEVICE.fullmatch(name) and not os.path.isdir(self.logs / name)  # noqa: PTH112
        return f"%{ord(name[0]):02X}{name[1:]}" if is_device or name.startswith("_") else name


def is_transient(name: str) -> bool:
    """Whether this entry of a data folder is left out of a backup. Any other is in it."""
    fixed = "cache", "run", "diagnostics", "restoring", "lost+found"
    return name in fixed or name.startswith(SET_ASIDE_PREFIX)


def finish_any_restore(folder: DataFolder) -> None:
    """Finishes a restore that was cut short. Call it before the folder is read."""
    if os.path.exists(folder.restoring):  # noqa: PTH110 (a folder that is shut to us is no error)
        from punchlog.adapters.data_folder.restoring import finish_restore

        finish_restore(folder)


def _is_log(disk: Disk, folder: Path) -> bool:
    try:
        return folder.name != PC_LOG and any(n.endswith(".jsonl") for n in disk.names(folder))
    except OSError:
        # Opening the log will fail too, and that is then reported for this machine alone.
        return True


def own_root() -> Path:
    """Returns the current user's own data folder."""
    import platformdirs

    return platformdirs.user_data_path("punchlog", appauthor=False)


def default_root() -> Path:
    """Returns the installed service's data folder if there is one, or else the user's own.

    A command then reports on the service that is running.
    """
    from punchlog.adapters.os.services import system_services

    if not (service := system_services().installed()):
        return own_root()
    try:
        os.scandir(service.data).close()
    except PermissionError:
        raise UsageError(
            f"The service keeps its data in {service.data}, which only administrators may open. "
            f"{AS_ADMINISTRATOR} {remedy('name_own_folder')}"
        ) from None
    except FileNotFoundError:
        pass
    return service.data


def protect(folder: DataFolder, disk: Disk) -> None:
    """Creates the data folder if need be, and refuses it if other users could write to it."""
    if sys.platform == "win32":
        _make_private_root(folder.root, disk)
    else:
        disk.make_folder(folder.root)
    for path in (folder.root, folder.logs, folder.cache, folder.run, folder.root / "sealed"):
        if path.exists():
            _check_private(path)
    if folder.settings.exists():
        _guard_settings(folder.settings)
    disk.make_folder(folder.run)


if sys.platform == "win32":
    AS_ADMINISTRATOR = "Open a command prompt with 'Run as administrator', and try there."

    def _make_private_root(root: Path, disk: Disk) -> None:
        from punchlog.adapters.os import windows_security as security

        if not root.exists():
            disk.make_folder(root.parent)
            with suppress(FileExistsError):
                security.make_private(root, security.own_account())

    def _check_private(path: Path) -> None:
        from punchlog.adapters.os.security_descriptor import Access
        from punchlog.adapters.os.trust import distrust_one

        if why := distrust_one(path, Access.WRITE, trusts_own_account=True):
            raise UsageError(
                f"{why} So what it holds cannot be trusted. Check its settings. Then, under "
                "Properties and Security, leave only yourself, SYSTEM and Administrators."
            )

    _guard_settings = _check_private

else:
    AS_ADMINISTRATOR = "Run this with sudo."

    def _guard_settings(path: Path) -> None:
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)

    def _check_private(path: Path) -> None:
        found = path.stat()
        if found.st_uid != os.geteuid():
            raise UsageError(f"{path} belongs to another user. Run punchlog as that user.")
        if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise UsageError(
                f"Other users can write to {path}, so what it holds cannot be trusted. "
                f"Check its settings, then run: chmod go-w {shlex.quote(str(path))}"
            )
