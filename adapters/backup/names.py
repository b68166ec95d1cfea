"""The names in a backup, which must mean the same file on every system, and none outside it."""

import re
from pathlib import PurePosixPath

from punchlog.adapters.data_folder.layout import HUB, WINDOWS_DEVICE, is_transient

# Windows refuses these signs or gives them a meaning, and drops a final dot or space.
_UNPORTABLE = re.compile(r'[\x00-\x1f<>:"\\|?*\udc80-\udcff]|[. ]\Z')


def portable(name: str) -> str:
    """Returns one part of a path, with what Windows cannot store escaped as in a log's name."""
    if WINDOWS_DEVICE.fullmatch(name):
        name = f"%{ord(name[0]):02X}{name[1:]}"
    return _UNPORTABLE.sub(lambda found: f"%{ord(found[0]) & 0xFF:02X}", name)


def is_data_folder(path: PurePosixPath) -> bool:
    """Whether this path is the data folder itself, its hub's, or that of a company of the hub."""
    return path.parts in ((), (HUB,)) or path.parent.parts == (HUB, "companies")


def is_left_out(path: PurePosixPath) -> bool:
    """Whether this is a cache or the like. A folder of such a name elsewhere is kept."""
    return is_transient(path.name) and is_data_folder(path.parent)


def is_allowed(name: str) -> bool:
    """Whether a backup could hold this name. `..` and `.` end in a dot, so they are refused."""
    if not all(part and part == portable(part) for part in name.split("/")):
        return False
    path = PurePosixPath(name.casefold())
    return not any(map(is_left_out, (path, *path.parents)))
