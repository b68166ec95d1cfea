"""A version on trial writes no log line that the version before it cannot read, whole.

The judge is that version's own decoder. A write that it turns down fails as on a full disk, so
nothing is acknowledged and no watermark moves, and it succeeds once the update is kept.
"""

from collections.abc import Callable
from pathlib import Path

import msgspec

from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.updates.install import Install, this_install
from punchlog.adapters.updates.modules import import_from
from punchlog.events.failures import Kind, StorageError

HELD_BACK = "This waits until the update is kept, as the version before could not read it."


class TrialDisk(SystemDisk):
    def __init__(self, install: Install, previous: str) -> None:
        self._install = install
        line = import_from(install.versions / previous, "punchlog.events.line")
        self._decode: Callable[[bytes], object] = line.decode_line
        self._is_on_trial = True

    def write(self, path: Path, offset: int, data: bytes, *, sync: bool) -> None:
        if self._is_on_trial and path.suffix == ".jsonl":
            self._is_on_trial = self._install.own_trial() is not None
            if self._is_on_trial and not self._may_write(path, offset, data):
                raise StorageError(Kind.NEWER_FORMAT, HELD_BACK)
        super().write(path, offset, data, sync=sync)

    def _may_write(self, path: Path, offset: int, data: bytes) -> bool:
        if all(map(self._is_understood, data.splitlines())):
            return True
        # A start writes the last lines over themselves, damaged ones too.
        return path.exists() and self.read(path)[offset:] == data

    def _is_understood(self, text: bytes) -> bool:
        try:
            # A field that the decoder passes over would be missing here.
            return msgspec.json.encode(self._decode(text)) == text
        except Exception:
            # The error's class is the other version's too.
            return False


def disk_for_this_version() -> SystemDisk:
    install = this_install()
    if install and (trial := install.own_trial()):
        return TrialDisk(install, trial.previous)
    return SystemDisk()
