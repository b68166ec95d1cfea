"""The `Disk` port, implemented with the operating system's files, and atomic saving."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from punchlog.events.ports import Disk, FileStat

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")

# Threads start only as needed. With too few, one log would wait for the slow fsyncs of others.
THREADS_MAX = 128
_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
# On Windows, antivirus and indexers hold a file for a moment. These waits add up to 1.4 s.
_BUSY_WAITS = [0.025 * step for step in range(1, 11)] if sys.platform == "win32" else []


class SystemDisk:
    """Reads, writes and fsyncs real files.

    New folders are private. New files are not, as payroll may have to read the CSV file.
    """

    def names(self, folder: Path) -> list[str]:
        try:
            return sorted(os.listdir(folder))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def stat(self, path: Path) -> FileStat | None:
        try:
            stat = path.stat()
        except FileNotFoundError:
            return None
        return FileStat(stat.st_size, stat.st_mtime_ns)

    def read(self, path: Path, size: int = -1) -> bytes:
        return self.read_at(path, 0, size)

    def read_at(self, path: Path, offset: int, size: int) -> bytes:
        with retry_while_busy(lambda: open(path, "rb", opener=self._open)) as file:
            file.seek(offset)
            return file.read(size)

    def write(self, path: Path, offset: int, data: bytes, *, sync: bool) -> None:
        descriptor = retry_while_busy(lambda: self._open(path, _WRITE_FLAGS))
        try:
            size = os.fstat(descriptor).st_size
            if size < offset:
                raise OSError(errno.EIO, "the file has shrunk", str(path))
            os.lseek(descriptor, offset, os.SEEK_SET)
            # A full disk takes part of a write without an error, and refuses the rest.
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            if size > offset + len(data):
                os.ftruncate(descriptor, offset + len(data))
            if sync:
                sync_descriptor(descriptor)
        finally:
            os.close(descriptor)

    def make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            # On Windows, a drive that is not there is its own parent.
            if folder.parents:
                self.make_folder(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            self.sync_folder(folder.parent)

    def make_shared_folder(self, folder: Path) -> None:
        with suppress(FileExistsError):
            self._make_shared_folder(folder)
            self.sync_folder(folder.parent)

    @contextmanager
    def locked(self, path: Path) -> Iterator[None]:
        # filelock would open the path by itself, and so pass by a subclass's checks of links.
        descriptor = self._open(path, _WRITE_FLAGS)
        try:
            _lock(descriptor)
            yield
        finally:
            os.close(descriptor)

    def sync_folder(self, folder: Path) -> None:
        # Windows has no way to fsync a folder.
        if sys.platform != "win32":
            descriptor = self._open_folder(folder)
            try:
                sync_descriptor(descriptor)
            finally:
                os.close(descriptor)

    def replace(self, source: Path, target: Path) -> None:
        retry_while_busy(lambda: source.replace(target))

    def remove(self, path: Path) -> None:
        retry_while_busy(path.unlink)

    async def offload(self, work: Callable[[], T]) -> T:
        # Imported here so that commands which only read start without them.
        import asyncio

        import anyio

        # anyio's own threads take five more turns of the loop, which a pushing machine waits for.
        with anyio.CancelScope(shield=True):
            result = await asyncio.get_running_loop().run_in_executor(self._threads, work)
        return result  # noqa: RET504

    def _open(self, path: Path | str, flags: int) -> int:
        return os.open(path, flags, 0o644)

    def _make_shared_folder(self, folder: Path) -> None:
        folder.mkdir()

    def _open_folder(self, folder: Path) -> int:
        return os.open(folder, os.O_RDONLY)

    @cached_property
    def _threads(self) -> "Executor":
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(THREADS_MAX, "disk")


def save_atomically(disk: Disk, path: Path, data: bytes, *, is_secret: bool = False) -> None:
    """Replaces a file atomically and durably: a power cut leaves the old file or the new one."""
    draft = path.with_suffix(".new")
    disk.make_folder(path.parent)
    if is_secret:
        # The draft is created afresh, as one that a crash left behind may be readable by others.
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
    disk.write(draft, 0, data, sync=True)
    disk.replace(draft, path)
    disk.sync_folder(path.parent)


def _lock(descriptor: int) -> None:
    """Takes a file's lock, until the file is closed. It waits a second for another holder."""
    for _ in range(20):
        with suppress(BlockingIOError, PermissionError):
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.05)
    raise OSError(errno.EBUSY, "another punchlog is writing there")


def sync_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        try:
            # On macOS, fsync stops at the drive's own cache.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
        else:
            return
    os.fsync(descriptor)


def retry_while_busy(attempt: Callable[[], T]) -> T:
    """Calls `attempt`, and on Windows retries briefly while another program holds the file."""
    for seconds in _BUSY_WAITS:
        try:
            return attempt()
        except PermissionError:
            time.sleep(seconds)
    return attempt()
