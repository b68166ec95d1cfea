"""Where a command leaves its request for the service, and finds the answer.

These are files in the protected data folder, so only its owner can ask for anything.
"""

import secrets
from contextlib import suppress
from pathlib import Path

from punchlog.adapters.host.folder import DataFolder
from punchlog.events.ports import Disk


class Ticket:
    def __init__(self, disk: Disk, folder: Path, name: str) -> None:
        self._disk = disk
        self._folder = folder
        self._name = name

    def put(self, part: str, data: bytes) -> None:
        draft = self._path(f"{part}-draft")
        self._disk.write(draft, 0, data, sync=False)
        self._disk.replace(draft, self._path(part))

    def take(self, part: str) -> bytes | None:
        with suppress(OSError):
            data = self._path(part).read_bytes()
            self._path(part).unlink()
            return data
        return None

    def claim(self) -> bytes | None:
        """The request, unless it has just been withdrawn."""
        with suppress(OSError):
            self._disk.replace(self._path("request"), self._path("claimed"))
            return self._disk.read(self._path("claimed"))
        # If it was claimed and could not be read, the command puts it again.
        self.discard()
        return None

    async def answer(self, result: bytes) -> None:
        """The command waits for this, so a full disk only delays it."""
        import anyio

        while self.is_known():
            with suppress(OSError):
                self.put("result", result)
                return
            await anyio.sleep(1)

    def is_known(self) -> bool:
        return self._path("request").exists() or self._path("claimed").exists()

    def discard(self) -> None:
        for path in self._folder.glob(f"{self._name}.*"):
            with suppress(OSError):
                path.unlink()

    def _path(self, part: str) -> Path:
        return self._folder / f"{self._name}.{part}"


class Desk:
    def __init__(self, disk: Disk, folder: DataFolder) -> None:
        self._disk = disk
        self._folder = folder.run / "requests"

    def new_ticket(self) -> Ticket:
        self._disk.make_folder(self._folder)
        return Ticket(self._disk, self._folder, secrets.token_hex(8))

    def waiting(self) -> list[Ticket]:
        try:
            names = [name.partition(".") for name in self._disk.names(self._folder)]
        except OSError:
            return []
        return [Ticket(self._disk, self._folder, n) for n, _, part in names if part == "request"]

    def clear(self) -> None:
        """A request from before a crash or a backup must not be carried out now."""
        Ticket(self._disk, self._folder, "*").discard()
