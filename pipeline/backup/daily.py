"""Turns daily backups on and off, makes the day's, and deletes the oldest.

The passphrase itself is never stored. The key that it gave is, in a sealed file.
"""

import secrets
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from punchlog.adapters.backup.encryption import BackupKey, new_key
from punchlog.adapters.data_folder.daily_backup import load_daily_backup, save_daily_backup
from punchlog.adapters.data_folder.identity import read_sealed, write_sealed
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.backup import KEEP_MAX, DailyBackup
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.problems import advise, at_field
from punchlog.pipeline.backup import making
from punchlog.pipeline.console import exit_with_error, explain_error
from punchlog.pipeline.runtime.requests import Progress, Result, ignore_progress
from punchlog.stages.features.backup import is_due

SEALED_NAME = "daily-backup"


def turn_on(
    folder: DataFolder, into: Path, keep: int, passphrase: str, progress: Progress
) -> Result:
    """Makes a first backup in `into`. If that fails, the earlier plan stays."""
    making.check_has_data(folder)
    if not (into.is_absolute() and _is_folder(into)):
        why = "That folder is not there. Create it or connect its drive, and give its whole path."
        raise UsageError(at_field("folder", why))
    making.check_is_outside(folder, into)
    if not 1 <= keep <= KEEP_MAX:
        raise UsageError(at_field("keep", f"Keep from 1 to {KEEP_MAX} backups."))
    key, disk = new_key(passphrase), SystemDisk()
    with making.only_backup(folder, progress):
        before, stored = load_daily_backup(folder, disk), None
        with suppress(PunchlogError):
            stored = read_sealed(folder, disk, SEALED_NAME)
        series = (before and before.series) or new_series()
        daily = DailyBackup(str(into), keep, series, SystemClock().utc())
        # These are saved first, so that a PC which is restored from this backup goes on with it.
        write_sealed(folder, disk, SEALED_NAME, msgspec.json.encode(key))
        save_daily_backup(folder, disk, daily)
        try:
            result = _make(folder, daily, progress)
        except BaseException:
            if before and stored:
                write_sealed(folder, disk, SEALED_NAME, stored)
                save_daily_backup(folder, disk, before)
            else:
                _forget(folder)
            raise
    plan = f"While punchlog runs, it makes one there each day, and keeps the latest {keep}."
    result.lines += [plan, making.KEEP_PASSPHRASE]
    return result


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False


def turn_off(folder: DataFolder) -> Result:
    with making.only_backup(folder):
        _forget(folder)
    return Result(["Daily backups are off. Those that were made are left where they are."])


def _forget(folder: DataFolder) -> None:
    folder.daily_backup.unlink(missing_ok=True)
    folder.sealed(SEALED_NAME).unlink(missing_ok=True)
    SystemDisk().sync_folder(folder.root)


def new_series() -> str:
    return secrets.token_hex(3)


def make_now(folder: DataFolder, progress: Progress, *, only_if_due: bool = False) -> Result:
    """Makes a backup by the daily plan, and records how that ended."""
    disk = SystemDisk()
    with making.only_backup(folder, progress):
        now, daily = SystemClock().utc(), load_daily_backup(folder, disk)
        # A service and a hub may share a data folder, and the other may just have made it.
        if only_if_due and not (daily and is_due(daily, now.astimezone())):
            return Result()
        if not daily:
            raise UsageError(advise("Daily backups are off.", "turn_backups_on"))
        if not daily.folder:
            raise PunchlogError(daily.error)
        try:
            return _make(folder, daily, progress)
        except Exception as error:
            failed = replace(daily, tried_at=now, error=explain_error(error))
            save_daily_backup(folder, disk, failed)
            raise


def make_if_due(root: str) -> None:
    """Makes the day's backup. It is the entry point of the process that `schedule` starts."""
    try:
        make_now(DataFolder(Path(root)), ignore_progress, only_if_due=True)
    except Exception as error:
        exit_with_error(error)


def _make(folder: DataFolder, daily: DailyBackup, progress: Progress) -> Result:
    disk, now = SystemDisk(), SystemClock().utc()
    if not (stored := read_sealed(folder, disk, SEALED_NAME)):
        raise PunchlogError("The key of the daily backups is missing. Turn them on again.")
    into, prefix = Path(daily.folder), f"punchlog-{daily.series}"
    if not into.is_absolute():
        raise PunchlogError(f"{into} is a folder of another system. Choose one on this computer.")
    out = into / f"{prefix}-{now:%Y-%m-%d-%H%M%S}.backup"
    key = msgspec.json.decode(stored, type=BackupKey)
    result = making.write_backup(folder, out, into / f"{prefix}.part", key, progress)
    # The new one always stays, even if a wrong clock has given it the earliest name.
    earlier = sorted(set(into.glob(f"{prefix}-????-??-??-??????.backup")) - {out}, reverse=True)
    for old in earlier[daily.keep - 1 :]:
        # One that cannot be deleted now is tried again tomorrow.
        with suppress(OSError):
            old.unlink()
    save_daily_backup(folder, disk, replace(daily, made_at=now, tried_at=now, error=""))
    return result
