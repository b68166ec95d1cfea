"""Packs a data folder into a backup, and unpacks one, each as a stream.

Under its encryption, a backup is a gzipped tar of plain files. The first says when it was made. A
key is stored as PEM, and protected again for the PC that unpacks it.
"""

import gzip
import io
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import IO, cast

import msgspec

from punchlog.adapters.backup.encryption import (
    DAMAGED,
    PIECE_BYTES,
    BackupKey,
    DecryptingReader,
    EncryptingWriter,
)
from punchlog.adapters.backup.listing import ChangedMeanwhile, Listed, files_in
from punchlog.adapters.backup.names import is_allowed, is_data_folder
from punchlog.adapters.data_folder.identity import KEY_FILE, key_for_any_pc, key_for_this_pc
from punchlog.adapters.os.disk import SystemDisk, retry_while_busy, sync_descriptor
from punchlog.events.failures import PunchlogError

# No data folder's own file can have this name in a backup, as `run` is left out.
_ABOUT = "run/about.json"
_SMALL_FILE_BYTES_MAX = 64 * 1024
# A log's segment is smaller than this, and is read in one go.
_READ_WHOLE_BYTES_MAX = 4 * 1024 * 1024

# Is told how many bytes of files have been done.
OnBytes = Callable[[int], None]


class About(msgspec.Struct, frozen=True):
    """When and where a backup was made, and by which version."""

    made_at: datetime
    computer: str
    version: str


class Packed(msgspec.Struct):
    """What went into a backup."""

    files: int = 0
    size: int = 0
    unreadable_keys: list[Path] = []


def pack(
    root: Path, about: About, key: BackupKey, output: Callable[[bytes], None], on_bytes: OnBytes
) -> Packed:
    """Gives `output` the backup of `root`, piece by piece. Raises `ChangedMeanwhile`."""
    packed, encrypting = Packed(), EncryptingWriter(key, output)
    # Compressing is most of the work, so the quickest level is used.
    with (
        gzip.GzipFile("", "wb", 1, encrypting, mtime=0) as zipped,
        tarfile.TarFile(mode="w", fileobj=zipped, copybufsize=PIECE_BYTES) as tar,
    ):
        _add_bytes(tar, _ABOUT, msgspec.json.encode(about))
        for listed in files_in(root):
            try:
                file = retry_while_busy(lambda: listed.path.open("rb"))  # noqa: B023
            except FileNotFoundError:
                # It was a draft, or an importer has taken it.
                continue
            with file:
                packed.size += _add_file(tar, listed, file, packed)
            packed.files += 1
            _forget_members(tar)
            on_bytes(packed.size)
    encrypting.finish()
    return packed


def _add_file(tar: tarfile.TarFile, listed: Listed, file: IO[bytes], packed: Packed) -> int:
    """Adds a file, as long as it is now, and returns its size."""
    member = tarfile.TarInfo(str(listed.name))
    member.size = os.fstat(file.fileno()).st_size if listed.size is None else listed.size
    if member.size > _READ_WHOLE_BYTES_MAX:
        try:
            tar.addfile(member, file)
        except OSError as error:
            # An error with no number is tarfile's own, for a file that ended early.
            if error.errno is None:
                raise ChangedMeanwhile from error
            raise
        return member.size
    # An empty file is not read, as on Windows a lock's file refuses that.
    data = file.read(member.size) if member.size else b""
    if _is_key(listed.name):
        try:
            data = key_for_any_pc(data)
        except ValueError:
            packed.unreadable_keys.append(listed.path)
    _add_bytes(tar, member.name, data)
    return len(data)


def _add_bytes(tar: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))


def _is_key(name: PurePosixPath) -> bool:
    return name.name == KEY_FILE and is_data_folder(name.parent)


def _forget_members(tar: tarfile.TarFile) -> None:
    """Keeps memory flat, as tarfile would remember every file."""
    tar.members.clear()  # type: ignore[attr-defined]


def unpack(file: IO[bytes], passphrase: str, target: Path | None, on_bytes: OnBytes) -> About:
    """Unpacks a backup durably into the new folder `target`, or with None only checks it.

    Raises `PunchlogError` unless all of it is sound. The caller then discards `target`.
    """
    plain = io.BufferedReader(DecryptingReader(file, passphrase), PIECE_BYTES)
    try:
        with gzip.GzipFile(fileobj=plain) as zipped, tarfile.TarFile(fileobj=zipped) as tar:
            members, size = _members(tar), 0
            first, content = next(members)
            if first.name != _ABOUT:
                raise PunchlogError(DAMAGED)
            about = msgspec.json.decode(content.read(_SMALL_FILE_BYTES_MAX), type=About)
            for member, content in members:
                if not is_allowed(member.name):
                    raise _refused(member)
                if target:
                    _write(target, member, content)
                on_bytes(size := size + member.size)
            # Only the very end of the encryption shows that nothing was cut off.
            while zipped.read(PIECE_BYTES):
                pass
    except (
        EOFError,
        StopIteration,
        gzip.BadGzipFile,
        msgspec.DecodeError,
        tarfile.TarError,
        zlib.error,
    ):
        raise PunchlogError(DAMAGED) from None
    for folder, _, _ in os.walk(target) if target else ():
        SystemDisk().sync_folder(Path(folder))
    return about


def _members(tar: tarfile.TarFile) -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
    """Yields each file with its content. A link, a device or a sparse file is refused."""
    while member := tar.next():
        if member.type != tarfile.REGTYPE or member.issparse() or member.size < 0:
            raise _refused(member)
        yield member, cast(IO[bytes], tar.extractfile(member))
        _forget_members(tar)


def _write(target: Path, member: tarfile.TarInfo, content: IO[bytes]) -> None:
    name, folder = PurePosixPath(member.name), target
    try:
        for part in name.parent.parts:
            (folder := folder / part).mkdir(0o700, exist_ok=True)
        with open(folder / name.name, "xb", opener=_open_private) as file:
            if _is_key(name):
                file.write(key_for_this_pc(content.read(_SMALL_FILE_BYTES_MAX)))
            else:
                copyfileobj(content, file, PIECE_BYTES)
            file.flush()
            sync_descriptor(file.fileno())
    except FileExistsError:
        raise _refused(member) from None


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _refused(member: tarfile.TarInfo) -> PunchlogError:
    return PunchlogError(
        f"That backup holds {member.name[:200]!a}, which has no place in a data folder, so it is "
        "refused. Use a backup that punchlog made."
    )
