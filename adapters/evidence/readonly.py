"""The base of the disks that show a log to a `Scan` and cannot change it."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from punchlog.events.ports import FileStat

T = TypeVar("T")


class ReadOnlyDisk(ABC):
    @abstractmethod
    def read(self, path: Path, size: int = -1) -> bytes: ...

    def read_at(self, path: Path, offset: int, size: int) -> bytes:
        return self.read(path, size if size < 0 else offset + size)[offset:]

    def stat(self, path: Path) -> FileStat | None:
        """Only a cache asks, and these logs have none."""
        return None

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise OSError(errno.EROFS, "it is open only for reading")

    write = make_folder = sync_folder = replace = _refuse

    async def offload(self, work: Callable[[], T]) -> T:
        return work()
