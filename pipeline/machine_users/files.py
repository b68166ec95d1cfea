"""Keeps machines' backups, and the details of wanted changes, in encrypted files beside the log."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import TypeVar

import msgspec

from punchlog.adapters.data_folder.identity import read_sealed, write_sealed
from punchlog.events.failures import Failure, Kind, PunchlogError
from punchlog.pipeline.runtime.logs import Logs
from punchlog.stages.machine_users.backups import MachineBackup
from punchlog.stages.machine_users.planning import WantedChange

T = TypeVar("T")
_FOLDER = "machine-users"


class UserFiles:
    """The files of one data folder. Each method raises `Failure`."""

    def __init__(self, logs: Logs) -> None:
        self._folder, self._disk = logs.folder, logs.world.disk

    async def backup(self, serial: str) -> MachineBackup | None:
        return await self._read(_backup_name(serial), MachineBackup)

    async def save_backup(self, serial: str, backup: MachineBackup | None) -> None:
        """Replaces a machine's backup. None destroys it."""
        await self._write(_backup_name(serial), backup)

    async def change(self, change_id: str) -> WantedChange | None:
        return await self._read(f"change-{change_id}", WantedChange)

    async def save_change(self, change_id: str, change: WantedChange | None) -> None:
        await self._write(f"change-{change_id}", change)

    async def change_ids(self) -> list[str]:
        names = await self._on_disk(lambda: self._disk.names(self._folder.sealed(_FOLDER)))
        return [name.removeprefix("change-") for name in names if name.startswith("change-")]

    async def _read(self, name: str, kind: type[T]) -> T | None:
        data = await self._on_disk(
            lambda: read_sealed(self._folder, self._disk, f"{_FOLDER}/{name}")
        )
        return msgspec.msgpack.decode(data, type=kind) if data else None

    async def _write(self, name: str, value: object) -> None:
        def write() -> None:
            if value is not None:
                write_sealed(
                    self._folder, self._disk, f"{_FOLDER}/{name}", msgspec.msgpack.encode(value)
                )
                return
            path = self._folder.sealed(f"{_FOLDER}/{name}")
            # A crash may have left a draft of the file too.
            for each in (path.with_suffix(".new"), path):
                with suppress(FileNotFoundError):
                    self._disk.remove(each)
                    self._disk.sync_folder(path.parent)

        await self._on_disk(write)

    async def _on_disk(self, work: Callable[[], T]) -> T:
        try:
            return await self._disk.offload(work)
        except OSError as error:
            raise Failure(
                Kind.DISK_ERROR, f"Cannot use {self._folder.sealed(_FOLDER)}: {error.strerror}."
            ) from error
        except PunchlogError as error:
            raise Failure(Kind.DISK_ERROR, error.problem) from None


def _backup_name(serial: str) -> str:
    # A serial may hold characters that a file's name cannot.
    return "backup-" + sha256(serial.encode()).hexdigest()[:16]
