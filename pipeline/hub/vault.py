"""The hub's secrets, sealed in one file. The log holds only their names."""

import hmac
from collections.abc import Collection, Mapping
from functools import partial

import msgspec

from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.host.sealed import read_sealed, write_sealed
from punchlog.adapters.store.writer import storage_error
from punchlog.events.ports import Disk

_SEALED_NAME = "vault"
PEPPER = "pepper"


class Vault:
    def __init__(self, folder: DataFolder, disk: Disk) -> None:
        self._folder = folder
        self._disk = disk
        stored = read_sealed(folder, disk, _SEALED_NAME)
        self._secrets = msgspec.json.decode(stored or b"{}", type=dict[str, str])

    def get(self, name: str) -> str:
        return self._secrets.get(name, "")

    def digest(self, text: str) -> str:
        """Stands for a pairing code or a token, and is no help in finding it."""
        return hmac.digest(self._secrets[PEPPER].encode(), text.encode(), "sha256").hex()

    async def add(self, new: Mapping[str, str], in_use: Collection[str]) -> None:
        """Comes before the events that name them. Secrets that were replaced earlier go now."""
        kept = {k: v for k, v in self._secrets.items() if k in in_use or k == PEPPER} | dict(new)
        write = partial(write_sealed, self._folder, self._disk, _SEALED_NAME)
        try:
            await self._disk.offload(partial(write, msgspec.json.encode(kept)))
        except OSError as error:
            raise storage_error(error, self._folder.root) from error
        self._secrets = kept
