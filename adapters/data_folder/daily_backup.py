"""Stores the plan of the daily backup, which `status` reads. Its key is in a sealed file."""

from datetime import UTC, datetime

import msgspec

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import save_atomically
from punchlog.events.backup import KEEP_DEFAULT, DailyBackup
from punchlog.events.ports import Disk


def load_daily_backup(folder: DataFolder, disk: Disk) -> DailyBackup | None:
    """Returns the plan, or None if daily backups are off. An unreadable one has no folder."""
    try:
        return msgspec.json.decode(disk.read(folder.daily_backup), type=DailyBackup)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError):
        error = f"{folder.daily_backup} cannot be read. Turn daily backups on again."
        return DailyBackup("", KEEP_DEFAULT, "", datetime.fromtimestamp(0, UTC), error=error)


def save_daily_backup(folder: DataFolder, disk: Disk, daily: DailyBackup) -> None:
    save_atomically(disk, folder.daily_backup, msgspec.json.encode(daily))
