"""Link-safe file access on Linux and macOS.

A link is followed only if nobody but root or this process's user could have put it there.
"""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from punchlog.adapters.link_safe import link_refused
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.os.security_descriptor import Access
from punchlog.adapters.os.trust import LINKS_MAX, distrust_mode
from punchlog.events.ports import FileStat

assert sys.platform != "win32"

# O_PATH can pass through a folder that this user may not list.
_FOLDER_FLAGS = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", os.O_RDONLY)


class _FolderEntry(NamedTuple):
    """A name within an open folder, which is given by its file descriptor."""

    folder: int
    name: str
    # Whether another user could have put something there.
    is_exposed: bool

    def stat(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)


class PosixLinkSafeDisk(SystemDisk):
    """A disk that refuses any link that another user could have planted."""

    def stat(self, path: Path) -> FileStat | None:
        with suppress(FileNotFoundError), _find(path) as entry:
            found = entry.stat()
            _check_file(path, found, entry)
            return FileStat(found.st_size, found.st_mtime_ns)
        return None

    def replace(self, source: Path, target: Path) -> None:
        """Renames a file. A rename follows no link at either name."""
        with (
            _find(source, follows_last=False) as origin,
            _find(target, follows_last=False) as (folder, name, _),
        ):
            # The new file takes the old one's permissions, which someone may have restricted.
            with suppress(OSError), os.fdopen(self._open(source, os.O_RDONLY), "rb") as draft:
                old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if stat.S_ISREG(old.st_mode):
                    os.fchmod(draft.fileno(), old.st_mode & 0o666)
            os.replace(origin.name, name, src_dir_fd=origin.folder, dst_dir_fd=folder)

    def _open(self, path: Path | str, flags: int) -> int:
        # O_NONBLOCK keeps a named pipe in the file's place from blocking the open.
        creates, flags = flags & os.O_CREAT, flags & ~os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        with _find(Path(path)) as entry, ExitStack() as undo:
            try:
                descriptor = os.open(entry.name, flags, dir_fd=entry.folder)
            except FileNotFoundError:
                if not creates:
                    raise
                return _create(entry, flags)
            undo.callback(os.close, descriptor)
            # A hard link that is removed just after the open leaves a link count of one, so the
            # name is checked as well as the descriptor.
            opened, named = os.fstat(descriptor), entry.stat()
            for found in (opened, named, os.fstat(descriptor)):
                _check_file(Path(path), found, entry)
            if not os.path.samestat(opened, named):
                raise OSError(errno.EBUSY, "another program has just changed it")
            undo.pop_all()
            return descriptor

    def _make_shared_folder(self, folder: Path) -> None:
        with _find(folder, follows_last=False) as entry:
            os.mkdir(entry.name, dir_fd=entry.folder)
            # Another folder that was swapped in meanwhile must not be given away.
            made = os.open(entry.name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=entry.folder)
            try:
                if not os.listdir(made):  # noqa: PTH208
                    _give_to_folder_owner(made, entry)
            finally:
                os.close(made)

    def _open_folder(self, folder: Path) -> int:
        with _find(folder / "any", follows_last=False) as entry:
            return os.open(".", os.O_RDONLY, dir_fd=entry.folder)


def _create(entry: _FolderEntry, flags: int) -> int:
    """Creates a new file and returns its descriptor.

    If root creates it in a user's folder, that user gets it. No existing file changes owner.
    """
    descriptor = os.open(entry.name, flags | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=entry.folder)
    _give_to_folder_owner(descriptor, entry)
    return descriptor


def _give_to_folder_owner(descriptor: int, entry: _FolderEntry) -> None:
    # A memory stick or a network share may not support owners.
    with suppress(OSError):
        folder = os.fstat(entry.folder)
        if os.geteuid() == 0 and folder.st_uid:
            os.fchown(descriptor, folder.st_uid, folder.st_gid)


def _check_file(path: Path, found: os.stat_result, entry: _FolderEntry) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "it is not a file", str(path))
    if found.st_nlink > 1 and entry.is_exposed:
        raise link_refused(path)


@contextmanager
def _find(path: Path, *, follows_last: bool = True) -> Iterator[_FolderEntry]:
    """Walks `path` a folder at a time, following only safe links, and yields where it ends."""
    names, links, is_exposed, here = list(path.absolute().parts), 0, False, Path()
    folder = os.open("/", _FOLDER_FLAGS)
    try:
        while True:
            name = names.pop(0)
            is_exposed = is_exposed or _is_open_to_others(folder, Access.REPLACE)
            if (names or follows_last) and (link := _link_at(folder, name)):
                links += 1
                target = os.readlink(name, dir_fd=folder)
                # The target was read by name, so check that the link was not swapped meanwhile.
                now = os.stat(name, dir_fd=folder, follow_symlinks=False)
                is_same = os.path.samestat(now, link) and now.st_ctime_ns == link.st_ctime_ns
                if links > LINKS_MAX or not (is_same and _may_follow(link, is_exposed)):
                    raise link_refused(here / name)
                names[:0] = Path(target).parts or ["."]
            elif names:
                folder, parent = os.open(name, _FOLDER_FLAGS, dir_fd=folder), folder
                os.close(parent)
                here /= name
            else:
                is_exposed = is_exposed or _is_open_to_others(folder, Access.WRITE)
                yield _FolderEntry(folder, name, is_exposed)
                return
    finally:
        os.close(folder)


def _link_at(folder: int, name: str) -> os.stat_result | None:
    with suppress(FileNotFoundError):
        found = os.stat(name, dir_fd=folder, follow_symlinks=False)
        return found if stat.S_ISLNK(found.st_mode) else None
    return None


def _may_follow(link: os.stat_result, is_exposed: bool) -> bool:
    if own_uid := os.geteuid():
        return link.st_uid in (0, own_uid)
    # In their own folder, a user can move one of root's links into place.
    return link.st_uid == 0 and link.st_nlink == 1 and not is_exposed


def _is_open_to_others(folder: int, access: Access) -> bool:
    found = os.fstat(folder)
    # Many systems give each user a group of their own, and let it write.
    mode = found.st_mode & ~stat.S_IWGRP if found.st_gid == os.getegid() else found.st_mode
    return bool(distrust_mode(found.st_uid, found.st_gid, mode, access, [os.geteuid()]))
