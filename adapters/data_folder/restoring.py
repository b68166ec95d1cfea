"""Puts an unpacked backup in the place of a data folder's contents, safely against a kill.

The data folder itself is never renamed, as it may be a mount point, and holds the locks. The steps:

1. The backup is unpacked in `run/`. A kill up to here has changed nothing.
2. That folder is renamed to `restoring/`. From here on, whatever next opens the data folder
   finishes the restore first.
3. The present contents move into `restoring/before-restore-TIME/`.
4. That is renamed into the data folder, which marks step 3 as done.
5. The backup's contents move out of `restoring/new/`, and `restoring/` is removed.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from punchlog.adapters.data_folder.layout import HUB, SET_ASIDE_PREFIX, DataFolder, is_transient
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.failures import PunchlogError, UsageError

NEW = "new"


def swap_in(folder: DataFolder, staging: Path, aside_name: str) -> None:
    """Replaces the folder's contents with `staging`'s `NEW`. The caller holds the writers' locks.

    What was there is kept under `aside_name`, unless there was nothing.
    """
    disk = SystemDisk()
    _check_one_disk(folder)
    disk.make_folder(staging / aside_name)
    disk.replace(staging, folder.restoring)
    disk.sync_folder(folder.root)
    finish_restore(folder)


def finish_restore(folder: DataFolder) -> None:
    """Does what is left of steps 3 to 5. It is safe to repeat, and waits for another process."""
    disk = SystemDisk()
    disk.make_folder(folder.run)
    with FileLock(folder.run / "restoring.lock"):
        try:
            if folder.restoring.exists():
                _finish(disk, folder)
        except OSError as error:
            raise PunchlogError(
                f"The restore cannot move {error.filename}: {error.strerror}. Nothing is lost. "
                "Close any program that has it open, and the next start finishes the restore."
            ) from error


def _finish(disk: SystemDisk, folder: DataFolder) -> None:
    for aside in list(folder.restoring.glob(f"{SET_ASIDE_PREFIX}*")):
        for cache in (folder.cache, folder.hub.cache):
            if cache.is_symlink():
                cache.unlink()
            elif cache.exists():
                shutil.rmtree(cache)
        _move_contents(disk, folder.root, aside)
        if any(aside.iterdir()):
            disk.replace(aside, folder.root / aside.name)
        else:
            aside.rmdir()
        disk.sync_folder(folder.root)
        disk.sync_folder(folder.restoring)
    _move_contents(disk, folder.restoring / NEW, folder.root)
    shutil.rmtree(folder.restoring)
    disk.sync_folder(folder.root)


def _check_one_disk(folder: DataFolder) -> None:
    """Refuses a folder with a part on another disk, as no rename could move that part."""
    device = folder.root.stat().st_dev
    for path in (folder.cache, folder.hub.cache, *contents(folder.root), folder.hub.root):
        # A link is itself what is moved, except for the hub's, whose contents are.
        follows = path == folder.hub.root
        if path.exists() and path.stat(follow_symlinks=follows).st_dev != device:
            raise UsageError(f"{path} is on another disk. Restore into a folder that is on one.")


def contents(root: Path) -> Iterator[Path]:
    """Yields the files and folders that a restore moves. A hub's are listed one by one."""
    disk = SystemDisk()
    for parent in (root, root / HUB):
        paths = (parent / name for name in disk.names(parent) if not is_transient(name))
        yield from (path for path in paths if path != root / HUB)


def _move_contents(disk: SystemDisk, source: Path, target: Path) -> None:
    for path in contents(source):
        moved = target / path.relative_to(source)
        disk.make_folder(moved.parent)
        disk.replace(path, moved)
    for changed in (target / HUB, target, source / HUB, source):
        if changed.is_dir():
            disk.sync_folder(changed)
