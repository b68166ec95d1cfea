"""Files outside the data folder, where another user may plant a link to misdirect the service.

Each call finds its file anew, one folder at a time and each from the open folder before it, and
judges what it has opened and not a name. So a link that is swapped in at any moment gains nothing.
"""

import errno
import sys
from pathlib import Path

from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.host.folder import DataFolder
from punchlog.events.ports import Disk


def disk_for(path: Path, folder: DataFolder, disk: Disk) -> Disk:
    """Only a real disk has links, and nobody else can write to the data folder."""
    if path.parent == folder.root or not isinstance(disk, SystemDisk):
        return disk
    if sys.platform == "win32":
        from punchlog.adapters.host.outside.windows import OutsideDisk, is_at_risk

        return OutsideDisk() if is_at_risk(path) else disk
    else:  # noqa: RET505 (mypy needs the branch)
        from punchlog.adapters.host.outside.posix import OutsideDisk

        return OutsideDisk()


def link_refused(path: Path) -> OSError:
    return OSError(errno.ELOOP, f"{path} is a link that another user could have made", str(path))
