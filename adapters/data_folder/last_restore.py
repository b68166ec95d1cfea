"""Stores when a data folder was last restored, which decides what may have been sent already."""

import msgspec

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import save_atomically
from punchlog.events.backup import LastRestore
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Disk


def load_last_restore(folder: DataFolder, disk: Disk) -> LastRestore | None:
    """Returns None if the folder has never been restored. Raises `Failure`."""
    try:
        return msgspec.json.decode(disk.read(folder.last_restore), type=LastRestore)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError):
        text = (
            f"{folder.last_restore} cannot be read, so it is not known which punches were sent "
            "before the restore. Delete it to send them all."
        )
        raise Failure(Kind.DISK_ERROR, text) from None


def save_last_restore(folder: DataFolder, disk: Disk, restore: LastRestore) -> None:
    save_atomically(disk, folder.last_restore, msgspec.json.encode(restore))
