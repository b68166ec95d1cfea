"""Makes one backup of a data folder, beside whatever is running on it."""

import platform
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from punchlog.adapters.backup.archive import About, Packed, pack
from punchlog.adapters.backup.encryption import MAGIC_OF_ANY_FORMAT, BackupKey, new_key
from punchlog.adapters.backup.listing import ChangedMeanwhile
from punchlog.adapters.data_folder.layout import DataFolder, protect
from punchlog.adapters.data_folder.restoring import contents, finish_restore
from punchlog.adapters.link_safe import disk_for
from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events import VERSION
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.ports import Disk
from punchlog.events.problems import at_field
from punchlog.events.words import count
from punchlog.pipeline.actions.submit import try_lock
from punchlog.pipeline.runtime.requests import Progress, Result, ignore_progress

TRIES = 5
KEEP_PASSPHRASE = "Keep the passphrase somewhere else. Nobody can open a backup without it."


@contextmanager
def only_backup(folder: DataFolder, progress: Progress = ignore_progress) -> Iterator[None]:
    """Keeps out any other backup or restore of this folder."""
    protect(folder, SystemDisk())
    lock = FileLock(folder.run / "backup.lock")
    if not try_lock(lock):
        progress("Waiting for another backup", 0, 0)
        lock.acquire()
    try:
        finish_restore(folder)
        yield
    finally:
        lock.release()


def back_up(folder: DataFolder, out: Path, passphrase: str, progress: Progress) -> Result:
    """Writes a backup to `out`. That may be an earlier backup, which is replaced, but no other."""
    check_has_data(folder)
    check_is_outside(folder, out)
    with suppress(FileNotFoundError):
        if SystemDisk().read(out, len(MAGIC_OF_ANY_FORMAT)) not in (MAGIC_OF_ANY_FORMAT, b""):
            raise UsageError(f"{out} is there already, and is not a backup. Choose another name.")
    key = new_key(passphrase)
    with only_backup(folder, progress):
        result = write_backup(folder, out, out.with_name(f"{out.name}.part"), key, progress)
    result.lines.append(KEEP_PASSPHRASE)
    return result


def back_up_for_download(folder: DataFolder, passphrase: str, progress: Progress) -> Result:
    """Writes a backup in `run/`, for a page to send and delete. `data["file"]` is its path."""
    key = new_key(passphrase)
    with only_backup(folder, progress):
        for never_fetched in folder.run.glob("download-*"):
            with suppress(OSError):
                never_fetched.unlink()
        out = folder.run / f"download-{secrets.token_hex(8)}"
        result = write_backup(folder, out, out.with_suffix(".part"), key, progress)
    result.lines = [f"The backup is made. {KEEP_PASSPHRASE}"]
    return result


def check_has_data(folder: DataFolder) -> None:
    """Refuses an empty folder, as a mistyped one would give a backup of nothing."""
    if not any(contents(folder.root)):
        raise UsageError(f"There is nothing to back up in {folder.root}.")


def check_is_outside(folder: DataFolder, path: Path) -> None:
    if path.resolve().is_relative_to(folder.root.resolve()):
        why = "A backup inside the data folder would be lost with it. Choose another disk."
        raise UsageError(at_field("folder", why))


def write_backup(
    folder: DataFolder, out: Path, draft: Path, key: BackupKey, progress: Progress
) -> Result:
    """Writes `draft`, and renames it to `out` once it is whole. Call it within `only_backup`."""
    disk = disk_for(out, folder, SystemDisk())
    about = About(SystemClock().utc(), platform.node(), VERSION)
    try:
        packed, size = _write_draft(folder, disk, draft, about, key, progress)
        disk.replace(draft, out)
        disk.sync_folder(out.parent)
    except OSError as error:
        source = Path(error.filename or out)
        is_ours = source.is_relative_to(folder.root) and source.parent != out.parent
        cause, fix = (
            (f"Cannot read {source}", "Check the disk, and who may read that file.")
            if is_ours
            else (f"Cannot write in {out.parent}", "Check that it is connected, and has room.")
        )
        raise PunchlogError(f"{cause}: {error.strerror or error}. {fix}") from error
    finally:
        with suppress(OSError):
            draft.unlink()
    warnings = [
        f"{path} is damaged, or was made on another PC. It is in the backup as it is."
        for path in packed.unreadable_keys
    ]
    line = f"Backed up {count(packed.files, 'file')} to {out} ({max(size / 1e6, 0.1):,.1f} MB)."
    data = {"file": str(out), "files": packed.files, "bytes": size}
    return Result([line], warnings=warnings, data=data)


def _write_draft(
    folder: DataFolder, disk: Disk, draft: Path, about: About, key: BackupKey, progress: Progress
) -> tuple[Packed, int]:
    """Writes the whole backup durably, and returns what it holds and its own size."""
    size = 0

    def output(piece: bytes) -> None:
        nonlocal size
        disk.write(draft, size, piece, sync=False)
        size += len(piece)

    def on_bytes(done: int) -> None:
        progress(f"Backing up: {done // 10**6:,} MB", 0, 0)

    for _ in range(TRIES):
        size = 0
        with suppress(ChangedMeanwhile):
            packed = pack(folder.root, about, key, output, on_bytes)
            disk.write(draft, size, b"", sync=True)
            return packed, size
    raise PunchlogError("Files kept being rewritten during the backup. Try again in a minute.")
