"""Restores a data folder from a backup, and says what a person must do afterwards."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from filelock import FileLock

from punchlog.adapters.backup.archive import About, OnBytes, unpack
from punchlog.adapters.data_folder.daily_backup import load_daily_backup, save_daily_backup
from punchlog.adapters.data_folder.last_restore import save_last_restore
from punchlog.adapters.data_folder.layout import (
    IMPORTER_RECORD,
    SET_ASIDE_PREFIX,
    DataFolder,
    protect,
)
from punchlog.adapters.data_folder.restoring import NEW, swap_in
from punchlog.adapters.destinations.files.settings import OWN_FOLDER
from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.backup import DailyBackup, LastRestore
from punchlog.events.clock import utc_text
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.problems import advise, at_field
from punchlog.pipeline.actions.submit import try_lock, writer_lock
from punchlog.pipeline.backup.daily import new_series
from punchlog.pipeline.backup.making import only_backup
from punchlog.pipeline.runtime.requests import Progress, Result
from punchlog.pipeline.runtime.settings import load_settings

# A command holds a writer's lock only for a moment.
LOCK_SECONDS = 2


def has_own_data(folder: DataFolder) -> bool:
    """Whether the folder has been set up. A service that has only idled does not count."""
    marks = folder.settings, folder.sealed(""), folder.hub.logs
    return any(path.exists() for path in marks) or bool(folder.serials(SystemDisk()))


def check(file: IO[bytes], passphrase: str, progress: Progress) -> Result:
    """Reads a whole backup, and writes nothing."""
    about = unpack(file, passphrase, None, _showing(progress))
    return Result([f"The backup is whole. It was made {_made(about)}."], data=_data(about))


def restore(
    folder: DataFolder,
    file: IO[bytes],
    passphrase: str,
    progress: Progress,
    *,
    replaces: bool,
    service_stopped: AbstractContextManager[object],
) -> Result:
    """Puts a backup in the place of the folder's contents, which are set aside.

    `service_stopped` is entered only once the whole backup has proved to be sound.
    """
    disk, staging = SystemDisk(), folder.run / "unpacking"
    with only_backup(folder, progress):
        if has_own_data(folder) and not replaces:
            cause = f"{folder.root} has settings or punches of its own, so nothing was restored."
            raise UsageError(at_field("file", advise(cause, "restore_over")))
        try:
            shutil.rmtree(staging, ignore_errors=True)
            new = DataFolder(staging / NEW)
            disk.make_folder(new.root)
            about = unpack(file, passphrase, new.root, _showing(progress))
            _begin_new_series(new)
            with service_stopped, _only_writer(folder):
                has_old_outbox = _prepare_sending(folder, new, about)
                aside = _unused_aside(folder)
                swap_in(folder, staging, aside.name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    result = Result([f"Restored the backup that was made {_made(about)}."], data=_data(about))
    result.data["set_aside"] = str(aside) if aside.exists() else None
    if aside.exists():
        result.add_line(f"What was here is now in {aside}. Delete that when all is well.")
    _advise(result, folder, has_old_outbox=has_old_outbox)
    return result


def _showing(progress: Progress) -> OnBytes:
    return lambda done: progress(f"Reading the backup: {done // 10**6:,} MB", 0, 0)


def _made(about: About) -> str:
    return f"on {about.computer} at {about.made_at.astimezone():%Y-%m-%d %H:%M}"


def _data(about: About) -> dict[str, object]:
    made_at = utc_text(about.made_at)
    return {"made_at": made_at, "computer": about.computer, "version": about.version}


def _begin_new_series(new: DataFolder) -> None:
    """Renames future daily backups, so that this PC and the old one never delete each other's."""
    disk = SystemDisk()
    if (old := load_daily_backup(new, disk)) and old.folder:
        daily = DailyBackup(old.folder, old.keep, new_series(), SystemClock().utc())
        save_daily_backup(new, disk, daily)


@contextmanager
def _only_writer(folder: DataFolder) -> Iterator[None]:
    locks = [FileLock(folder.run / "service.lock"), writer_lock(folder)]
    if folder.hub.root.exists():
        protect(folder.hub, SystemDisk())
        locks.append(writer_lock(folder.hub))
    with ExitStack() as held:
        for lock in locks:
            if not try_lock(lock, LOCK_SECONDS):
                raise PunchlogError(
                    f"punchlog is running on {folder.root}, so nothing was restored. Stop it first."
                )
            held.callback(lock.release)
        yield


def _prepare_sending(folder: DataFolder, new: DataFolder, about: About) -> bool:
    """Records the restore for the PC and each company. Returns whether an old outbox has files."""
    has_files = False
    for owner in (new.root, *new.hub.root.glob("companies/*")):
        outbox = owner / OWN_FOLDER
        is_kept = _keep_present_outbox(folder.root / outbox.relative_to(new.root), outbox)
        has_files |= not is_kept and outbox.exists()
        restored = LastRestore(about.made_at, SystemClock().utc(), has_old_outbox=not is_kept)
        save_last_restore(DataFolder(owner), SystemDisk(), restored)
    return has_files


def _keep_present_outbox(present: Path, restored: Path) -> bool:
    """Copies an outbox over the backup's, and returns False if it is no longer here.

    Only the present one knows which punches the importer has had since the backup.
    """
    if not (present / IMPORTER_RECORD).is_dir():
        return False
    disk = SystemDisk()
    shutil.rmtree(restored, ignore_errors=True)
    for path in present.rglob("*"):
        if path.is_file() and not path.is_symlink():
            copy = restored / path.relative_to(present)
            disk.make_folder(copy.parent)
            disk.write(copy, 0, disk.read(path), sync=True)
            disk.sync_folder(copy.parent)
    return True


def _unused_aside(folder: DataFolder) -> Path:
    name = f"{SET_ASIDE_PREFIX}{SystemClock().utc().astimezone():%Y-%m-%d}"
    return next(path for n in count(1) if not (path := folder.root / f"{name}-{n}").exists())


def _advise(result: Result, folder: DataFolder, *, has_old_outbox: bool) -> None:
    """Adds what the restore brings back by itself, and what it cannot."""
    result.add_line("Punches made since then are fetched again as soon as punchlog runs.")
    result.add_warning(
        "Corrections, and changes to the staff list and the settings, that were made after the "
        "backup are lost. Enter them again, and import again any file that was imported since."
    )
    result.add_warning("If the old computer works again, do not let punchlog run on it.")
    if has_old_outbox:
        result.add_warning(
            "The outbox is as it was at the backup. Its files, and that of the period then under "
            "way, may have been imported since. Check them first. Later punches are parked."
        )
    if folder.hub.logs.exists():
        result.add_warning(
            "On the hub, revoke again each PC, account and token that was revoked since, and pair "
            "again each PC that is newer."
        )
    with suppress(PunchlogError):
        settings = load_settings(folder, SystemDisk())
        if settings.destination.kind == "http":
            result.add_warning(
                "The payroll's API may have the punches since the backup already, so they are "
                "parked until you have checked."
            )
        if settings.destination.kind == "platform":
            result.add_line("The hub may flag that this PC's log went back. Clear the flag there.")
        if any(machine.brand == "sintech" for machine in settings.machines):
            result.add_warning(
                "A Sintech terminal cannot be asked again, so its punches since the backup are "
                "only where they were delivered."
            )
