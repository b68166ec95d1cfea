"""A disk in memory that keeps synced and unsynced bytes and names apart, as a real one does."""

import errno
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from pathlib import Path

import anyio

from punchlog.events.ports import FileStat

FATES = ("kept", "dropped", "cut", "zeroed", "garbled", "holed")
SECTOR = 64


@dataclass
class File:
    data: bytearray = field(default_factory=bytearray)
    saved: bytearray = field(default_factory=bytearray)
    dirty_from: int | None = None
    modified: int = 0

    def flush(self):
        # Bytes whose fsync failed are marked clean, so they are never written.
        start = len(self.data) if self.dirty_from is None else self.dirty_from
        self.saved += bytes(max(start - len(self.saved), 0))
        self.saved[start:] = self.data[start:]
        self.dirty_from = None

    def lose_power(self, fate, random):
        if self.dirty_from is not None and fate != "dropped":
            # Writing the very bytes that are saved already cannot spoil them.
            start = self.dirty_from
            start += sum(takewhile(bool, map(eq, self.saved[start:], self.data[start:])))
            unsynced = self.data[start:]
            self.flush()
            self.saved[start:] = _damaged(unsynced, fate, random)
        self.data, self.dirty_from = bytearray(self.saved), None


def _damaged(data, fate, random):
    if not data or fate == "kept":
        return data
    at = random.randrange(len(data))
    if fate == "cut":
        return data[:at]
    if fate == "zeroed":
        return data[:at] + bytes(len(data) - at)
    size = min(SECTOR if fate == "holed" else random.choice((1, 8, SECTOR)), len(data) - at)
    data[at : at + size] = bytes(size) if fate == "holed" else random.randbytes(size)
    return data


class FakeDisk:
    """`fault(step, path)` is called before each write, sync and rename, and may raise."""

    def __init__(self):
        self.folders: dict[Path, dict[str, File | None]] = {Path("/"): {}}
        self._saved_names: dict[Path, dict[str, File | None]] = {}
        self.fault = lambda step, path: None
        self.seconds = 0
        # A folder within which, as on NTFS or ext4, a power cut leaves no rename half done.
        self.journalled: Path | None = None
        self._changes = 0

    def names(self, folder):
        return sorted(self.folders.get(folder, ()))

    def file(self, path):
        return self.folders.get(path.parent, {}).get(path.name)

    def stat(self, path):
        file = self.file(path)
        # Each change is a second after the last, as nanoseconds.
        return FileStat(len(file.data), file.modified * 10**9) if file else None

    def read(self, path, size=-1):
        if not (file := self.file(path)):
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        return bytes(file.data if size < 0 else file.data[:size])

    def read_at(self, path, offset, size):
        return self.read(path, size if size < 0 else offset + size)[offset:]

    def write(self, path, offset, data, *, sync):
        if path.parent not in self.folders:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        try:
            self.fault("write" if data else "truncate", path)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                rest = self.read(path)[offset + len(data) // 2 :] if self.file(path) else b""
                self._put(path, offset, data[: len(data) // 2] + rest)
            raise
        file = self._put(path, offset, data)
        if sync:
            try:
                self.fault("sync", path)
            except OSError:
                file.dirty_from = None
                raise
            file.flush()

    def _put(self, path, offset, data):
        file = self.folders[path.parent].setdefault(path.name, File())
        if len(file.data) < offset:
            raise OSError(errno.EIO, "the file has shrunk")
        if data or len(file.data) > offset:
            file.data[offset:] = data
            file.dirty_from = offset if file.dirty_from is None else min(file.dirty_from, offset)
            self._changes += 1
            file.modified = self._changes
        return file

    def make_folder(self, folder):
        if folder not in self.folders:
            self.make_folder(folder.parent)
            self.fault("make_folder", folder)
            self.folders[folder] = {}
            self.folders[folder.parent][folder.name] = None

    def make_shared_folder(self, folder):
        if folder.parent not in self.folders:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        self.make_folder(folder)

    def locked(self, path):
        return nullcontext()

    def sync_folder(self, folder):
        self.fault("sync_folder", folder)
        self.save_names(folder)

    def save_names(self, folder):
        together = filter(self._is_journalled, self.folders) if self._is_journalled(folder) else ()
        for each in (folder, *together):
            self._saved_names[each] = dict(self.folders[each])

    def _is_journalled(self, folder):
        return self.journalled is not None and folder.is_relative_to(self.journalled)

    def replace(self, source, target):
        self.fault("rename", target)
        self.folders[target.parent][target.name] = self.folders[source.parent].pop(source.name)

    async def offload(self, work):
        with anyio.CancelScope(shield=True):
            await anyio.sleep(self.seconds)
        return work()

    def put(self, path, data):
        """What a person or another program does, which meets no fault."""
        fault, self.fault = self.fault, lambda step, path: None
        self.make_folder(path.parent)
        self.write(path, 0, data, sync=True)
        self._saved_names.setdefault(path.parent, {})[path.name] = self.file(path)
        self.fault = fault

    def remove(self, path):
        for tree in (self.folders, self._saved_names):
            tree.get(path.parent, {}).pop(path.name, None)
            for folder in [folder for folder in tree if folder.is_relative_to(path)]:
                del tree[folder]

    def lose_power(self, random, fate=None):
        if self.journalled and (fate == "kept" or (fate != "dropped" and random.random() < 0.5)):
            self.save_names(self.journalled)
        for folder, names in self.folders.items():
            saved = self._saved_names.get(folder, {})
            for name in sorted({*names, *saved}):
                if folder / name in self.folders:
                    continue
                is_name_kept = fate == "kept" or (fate != "dropped" and random.random() < 0.5)
                file = (names if is_name_kept and not self._is_journalled(folder) else saved).get(
                    name
                )
                names.pop(name, None)
                if file:
                    # A rename that was half saved leaves two names, which must not share a file.
                    names[name] = File(file.data[:], file.saved[:], file.dirty_from, file.modified)
                    names[name].lose_power(fate or random.choice(FATES), random)
                    names[name].modified += names[name].data != file.data
            self._saved_names[folder] = dict(names)

    def dump(self, root, target):
        """Copy a folder to the real disk."""
        for folder, names in self.folders.items():
            if folder.is_relative_to(root):
                (target / folder.relative_to(root)).mkdir(mode=0o700, parents=True, exist_ok=True)
                for name, file in names.items():
                    if file:
                        (target / folder.relative_to(root) / name).write_bytes(file.data)
