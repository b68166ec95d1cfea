"""Lists a data folder's files in an order that makes their copy consistent while it is written to.

No writer is stopped. Each file is copied after those that rely on it, so it is at least as new:

- A system log says where the machines' logs end, so it comes before them.
- A log says that punches were delivered, so it comes before the CSV file and the spool.
- Lines leave the spool for the outbox, so the spool comes before that.
- A hub's companies follow the fleet's log, so they come before it. It names the vault's secrets.
- A sealed file comes before the key that it is encrypted under.

What is then newer is what a kill between two writes leaves, and each start mends that. So the list
is lazy: the caller must copy each file before it asks for the next.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from punchlog.adapters.backup.names import is_data_folder, is_left_out, portable
from punchlog.adapters.data_folder.identity import KEY_FILE
from punchlog.adapters.data_folder.layout import HUB, IMPORTER_RECORD, PC_LOG
from punchlog.adapters.os.disk import SystemDisk

_FIRST = ("logs", "sealed", KEY_FILE, "files-spool.txt")


class Listed(NamedTuple):
    """A file to copy, and its name in the backup."""

    path: Path
    name: PurePosixPath
    # How much of it to copy, where that is not all.
    size: int | None = None


class ChangedMeanwhile(Exception):
    """A file changed in a way that the order does not cover, so the backup must start again."""


def files_in(folder: Path, name: PurePosixPath = PurePosixPath()) -> Iterator[Listed]:  # noqa: B008
    """Yields the files under `folder`, whose own name in the backup is `name`."""
    disk = SystemDisk()
    if (folder / IMPORTER_RECORD / "lock").exists():
        yield from _outbox(disk, folder, name)
        return
    first: tuple[str, ...] = _FIRST if is_data_folder(name) else (PC_LOG,)
    if name.parts == (HUB,):
        yield from _files_at(folder / "companies", name / "companies")
        yield from _fleet_and_vault(disk, folder, name)
        yield from _files_at(folder / KEY_FILE, name / KEY_FILE)
        first = ("companies", "logs", "sealed", KEY_FILE)
    else:
        for child in first:
            yield from _files_at(folder / child, name / child)
    for child in disk.names(folder):
        if child not in first and not is_left_out(name / child):
            yield from _files_at(folder / child, name / portable(child))


def _files_at(path: Path, name: PurePosixPath) -> Iterator[Listed]:
    # Links are followed, as only the folder's owner can make one, such as to logs on another disk.
    if path.is_dir():
        yield from files_in(path, name)
    elif path.is_file():
        yield Listed(path, name)


def _fleet_and_vault(disk: SystemDisk, hub: Path, name: PurePosixPath) -> Iterator[Listed]:
    """Yields a hub's own logs, with the fleet's last, and then its sealed files."""
    for child in disk.names(hub / "logs"):
        if child != PC_LOG:
            yield from _files_at(hub / "logs" / child, name / "logs" / portable(child))
    vault_before = disk.stat(hub / "sealed" / "vault")
    yield from _files_at(hub / "logs" / PC_LOG, name / "logs" / PC_LOG)
    yield from _files_at(hub / "sealed", name / "sealed")
    # A newer vault may have dropped a secret that the copied log still names.
    if disk.stat(hub / "sealed" / "vault") != vault_before:
        raise ChangedMeanwhile


def _outbox(disk: SystemDisk, folder: Path, name: PurePosixPath) -> list[Listed]:
    """Lists an importer's files and the record of them at one moment, between two new files.

    The record only grows and a file never changes, so they can be copied later up to these sizes.
    """
    listed = []
    with disk.locked(folder / IMPORTER_RECORD / "lock"):
        for path in folder.rglob("*"):
            # The importer may write here, so a link is not followed.
            if path.is_file() and not path.is_symlink() and (found := disk.stat(path)):
                parts = map(portable, path.relative_to(folder).parts)
                listed.append(Listed(path, name.joinpath(*parts), found.size))
    return listed
