"""Link-safe file access on Windows.

It uses the native NT calls, as only they can open a name within a folder that is already open.

Holding the folders open is not enough: an empty one can be turned into a junction meanwhile.
A new file inherits its folder's access list, so whoever has the folder can open it.
"""

import ctypes
import msvcrt
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import wintypes
from pathlib import Path

from punchlog.adapters.link_safe import link_refused
from punchlog.adapters.os import windows_security
from punchlog.adapters.os.disk import SystemDisk, retry_while_busy
from punchlog.adapters.os.trust import LINKS_MAX, distrust, is_administrator
from punchlog.events.ports import FileStat

assert sys.platform == "win32"

_nt, _kernel = ctypes.WinDLL("ntdll"), ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = wintypes.HANDLE

_READ_ATTRIBUTES, _TRAVERSE, _DELETE, _READ, _WRITE = 0x100080, 0x20, 0x10000, 0x120089, 0x120116
# Without FILE_SHARE_DELETE, a hard link cannot be removed while it is open.
_SHARE_READ_WRITE = 3
_OPEN, _OPEN_OR_CREATE, _OPEN_EXISTING = 1, 3, 3
_CREATE, _ONLY_FOLDER = 2, 1
_BLOCKING, _NO_FOLDER, _LINK_ITSELF, _ANY_FOLDER = 0x20, 0x40, 0x200000, 0x2000000
_IGNORE_CASE, _NORMAL_FILE, _RENAME, _TAG, _REMOTE_DRIVE = 0x40, 0x80, 10, 9, 4
# Junctions and symbolic links have this bit in their tag. OneDrive's files do not.
_REPARSE_POINT, _NAME_SURROGATE = 0x400, 0x20000000


class _UnicodeString(ctypes.Structure):
    """The NT API's UNICODE_STRING."""

    _fields_ = (("size", wintypes.USHORT), ("room", wintypes.USHORT), ("text", wintypes.LPCWSTR))


class _ObjectAttributes(ctypes.Structure):
    """The NT API's OBJECT_ATTRIBUTES."""

    _fields_ = (
        ("size", wintypes.ULONG),
        ("folder", wintypes.HANDLE),
        ("name", ctypes.POINTER(_UnicodeString)),
        ("attributes", wintypes.ULONG),
        ("security", wintypes.LPVOID * 2),
    )


class _Rename(ctypes.Structure):
    """The NT API's FILE_RENAME_INFORMATION."""

    _fields_ = (
        ("replaces", wintypes.BOOLEAN),
        ("folder", wintypes.HANDLE),
        ("size", wintypes.ULONG),
        ("name", wintypes.WCHAR * 260),
    )


def is_at_risk(path: Path) -> bool:
    """Whether links on the way to `path` need checking: for an administrator, on a local drive.

    A link gives an ordinary user no access that they lack, and a share is guarded by its server.
    """
    is_remote = _kernel.GetDriveTypeW(path.absolute().anchor) == _REMOTE_DRIVE
    return is_administrator() and not is_remote


class WindowsLinkSafeDisk(SystemDisk):
    """A disk that refuses any link or junction that another user could have planted."""

    def stat(self, path: Path) -> FileStat | None:
        with suppress(FileNotFoundError), _find(path) as folder:
            descriptor = _open_file(folder, path, _READ_ATTRIBUTES, _OPEN)
            try:
                found = os.fstat(descriptor)
            finally:
                os.close(descriptor)
            return FileStat(found.st_size, found.st_mtime_ns)
        return None

    def replace(self, source: Path, target: Path) -> None:
        retry_while_busy(lambda: _rename(source, target))

    def _open(self, path: Path | str, flags: int) -> int:
        how = (_WRITE, _OPEN_OR_CREATE) if flags & os.O_WRONLY else (_READ, _OPEN)
        with _find(Path(path)) as folder:
            return _open_file(folder, Path(path), *how)

    def _make_shared_folder(self, folder: Path) -> None:
        with _find(folder) as parent:
            made = _open_in(parent, folder.name, _READ_ATTRIBUTES, _CREATE, _ONLY_FOLDER)
            _kernel.CloseHandle(wintypes.HANDLE(made))


def _rename(source: Path, target: Path) -> None:
    with _find(source) as folder, _find(target) as target_folder:
        descriptor = _open_file(folder, source, _DELETE, _OPEN)
        try:
            new = _Rename(True, target_folder, _size(target.name), target.name)
            handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
            arguments = ctypes.byref(new), ctypes.sizeof(new), _RENAME
            _check(_nt.NtSetInformationFile(handle, _io_status_block(), *arguments))
        finally:
            os.close(descriptor)


def _open_file(folder: int, path: Path, access: int, disposition: int) -> int:
    handle = _open_in(folder, path.name, access, disposition, _NO_FOLDER)
    descriptor = msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
    with ExitStack() as undo:
        undo.callback(os.close, descriptor)
        if _is_link(handle) or (os.fstat(descriptor).st_nlink > 1 and _is_exposed(path.parent)):
            raise link_refused(path)
        undo.pop_all()
    return descriptor


@contextmanager
def _find(path: Path, links_left: int = LINKS_MAX) -> Iterator[int]:
    """Yields a handle to the folder that holds `path`, following only safe links."""
    anchor, *names, last = Path(os.path.abspath(path)).parts  # noqa: PTH100
    with ExitStack() as handles:
        here, access = Path(anchor), _READ_ATTRIBUTES | _TRAVERSE
        folder = _kernel.CreateFileW(
            anchor, access, _SHARE_READ_WRITE, None, _OPEN_EXISTING, _ANY_FOLDER, None
        )
        if folder == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        handles.callback(_kernel.CloseHandle, wintypes.HANDLE(folder))
        while names:
            here /= names.pop(0)
            folder = _open_in(folder, here.name, access, _OPEN)
            handles.callback(_kernel.CloseHandle, wintypes.HANDLE(folder))
            if _is_link(folder):
                if not links_left or _is_exposed(here.parent):
                    raise link_refused(here)
                target = here.parent.joinpath(here.readlink(), *names, last)
                folder = handles.enter_context(_find(target, links_left - 1))
                break
        yield folder


def _is_exposed(folder: Path) -> bool:
    """Whether an untrusted user could have put a link in the folder.

    An administrator's own links are followed for that administrator, and not for SYSTEM.
    """
    return bool(distrust(folder, trusts_own_account=windows_security.own_account() != "SY"))


def _open_in(folder: int, name: str, access: int, disposition: int, options: int = 0) -> int:
    text, handle = _UnicodeString(_size(name), _size(name), name), wintypes.HANDLE()
    wanted = _ObjectAttributes(
        ctypes.sizeof(_ObjectAttributes), folder, ctypes.pointer(text), _IGNORE_CASE
    )
    what = (
        ctypes.byref(handle),
        access | _READ_ATTRIBUTES,
        ctypes.byref(wanted),
        _io_status_block(),
        None,
    )
    how = _NORMAL_FILE, _SHARE_READ_WRITE, disposition, options | _BLOCKING | _LINK_ITSELF
    _check(_nt.NtCreateFile(*what, *how, None, 0))
    assert handle.value
    return handle.value


def _is_link(handle: int) -> bool:
    found = (wintypes.DWORD * 2)()
    if not _kernel.GetFileInformationByHandleEx(wintypes.HANDLE(handle), _TAG, found, 8):
        # FAT has no links, and does not support this query.
        if (error := ctypes.get_last_error()) in (1, 50, 87):
            return False
        raise ctypes.WinError(error)
    return bool(found[0] & _REPARSE_POINT and found[1] & _NAME_SURROGATE)


def _size(name: str) -> int:
    """Returns a name's length in bytes as Windows stores it, in UTF-16."""
    return len(name.encode("utf-16-le", "surrogatepass"))


def _io_status_block() -> object:
    """Returns a buffer for the IO_STATUS_BLOCK that an NT call fills in."""
    return (ctypes.c_void_p * 2)()


def _check(status: int) -> None:
    if status < 0:
        raise ctypes.WinError(_nt.RtlNtStatusToDosError(status))
