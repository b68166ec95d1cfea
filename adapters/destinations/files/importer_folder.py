"""Puts whole files in the importer's folder, with each punch in exactly one.

The importer may take a file away at any moment, so the folder cannot show what it has had. The
subfolder `.punchlog` does, and so outlives a restored backup of the PC. A file goes in four steps:

1. Its draft is written in that subfolder.
2. A note beside the draft lists its punches.
3. The draft is renamed into the folder.
4. Those punches are added to the record of written ones, which has a file for each machine and day.

After a crash, a note with no draft means that the rename happened, whether or not the file is still
there, so step 4 is done. A note with a draft means that it did not, and both are discarded.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

import msgspec

from punchlog.adapters.data_folder.layout import IMPORTER_RECORD
from punchlog.adapters.destinations.files.settings import NUMBER
from punchlog.adapters.destinations.files.spool import PlannedFile, SpooledBatch, append_durably
from punchlog.events.ports import Disk

SUBFOLDER = IMPORTER_RECORD


class _Note(msgspec.Struct):
    """What the draft holds."""

    number: int
    # The name of a file of the record -> the keys to add to it.
    keys: dict[str, list[str]]


class ImporterFolder:
    """The folder in which an importer finds files. Each method blocks, and raises `OSError`."""

    def __init__(self, disk: Disk, path: Path) -> None:
        self._disk, self._path, self._own = disk, path, path / SUBFOLDER
        self._draft, self._note = self._own / "draft", self._own / "draft-note"
        self._numbers = self._own / "numbers"

    def check(self) -> None:
        """Proves that the folder is there, and can be written to."""
        self._disk.make_shared_folder(self._own)
        self._disk.write(self._own / "check", 0, b"", sync=False)

    def publish(self, file: PlannedFile, batches: list[SpooledBatch]) -> bool:
        """Writes one file, with those of the batches' punches that no file has had.

        Returns False, and writes nothing, while another file has its name.
        """
        disk = self._disk
        with self._exclusively():
            self._finish_last_file()
            lines, keys = self._unwritten(batches)
            if not lines:
                return True
            number, target = self._next_name(file.name)
            if disk.stat(target):
                return False
            disk.write(self._note, 0, b"", sync=True)
            text = file.headings + "".join(lines)
            disk.write(self._draft, 0, text.encode(file.encoding), sync=True)
            # A note that outlived its draft's name would say that the file had been published.
            disk.sync_folder(self._own)
            disk.write(self._note, 0, msgspec.json.encode(_Note(number, keys)), sync=True)
            disk.replace(self._draft, target)
            self._finish_last_file()
            return True

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Keeps out any other PC that writes to the same folder."""
        self._disk.make_shared_folder(self._own)
        with self._disk.locked(self._own / "lock"):
            yield

    def _finish_last_file(self) -> None:
        disk = self._disk
        try:
            note = msgspec.json.decode(disk.read(self._note), type=_Note)
        except (FileNotFoundError, msgspec.DecodeError):
            return
        if disk.stat(self._draft):
            return
        # The record must not be saved before the rename is.
        disk.sync_folder(self._path)
        disk.sync_folder(self._own)
        for name, keys in note.keys.items():
            # The note is in a folder that others can write to, so it must not choose a path.
            append_durably(disk, self._own / f"written-{Path(name).name}", " ".join(keys).encode())
        append_durably(disk, self._numbers, b"%d" % note.number)
        disk.sync_folder(self._own)
        disk.write(self._note, 0, b"", sync=False)

    def _unwritten(self, batches: list[SpooledBatch]) -> tuple[list[str], dict[str, list[str]]]:
        """Returns the lines that no file has had, and their keys by the record's file."""
        lines, keys, known = [], defaultdict(list), dict[str, set[bytes]]()
        for batch in batches:
            machine = sha256(batch.serial.encode()).hexdigest()[:16]
            for day, key, line in batch.rows:
                if (name := f"{day}-{machine}") not in known:
                    known[name] = set(self._words_in(self._own / f"written-{name}"))
                if key.encode() not in known[name]:
                    known[name].add(key.encode())
                    keys[name].append(key)
                    lines.append(line)
        return lines, keys

    def _next_name(self, name: str) -> tuple[int, Path]:
        """Returns the next file's number and its path. A number that a file has is skipped."""
        found = self._disk.stat(self._numbers)
        latest = self._words_in(self._numbers, max(found.size - 200, 0) if found else 0)
        for number in count(1 + max((int(word) for word in latest if word.isdigit()), default=0)):
            path = self._path / name.replace(NUMBER, f"{number:06}")
            if NUMBER not in name or not self._disk.stat(path):
                break
        return number, path

    def _words_in(self, path: Path, offset: int = 0) -> list[bytes]:
        with suppress(FileNotFoundError):
            return self._disk.read_at(path, offset, -1).split()
        return []
