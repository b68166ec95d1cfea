"""The daily backup of a data folder: its plan, how its last try ended, and the last restore."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

KEEP_DEFAULT = 7
KEEP_MAX = 365
PASSPHRASE_LENGTH_MIN = 12

_Instant = Annotated[datetime, Meta(tz=True)]


class DailyBackup(Struct, frozen=True):
    """Where daily backups go, and how they stand. It holds no secret.

    It is kept outside the logs, because it covers a PC's and a hub's alike, and is written by a
    process that is the writer of neither.
    """

    folder: str
    keep: int
    # Part of each file's name. Only files with it are deleted, so that PCs can share a folder.
    series: str
    # When it was turned on, or restored.
    since: _Instant
    made_at: _Instant | None = None
    tried_at: _Instant | None = None
    # Why the last try failed. It is empty if that succeeded.
    error: str = ""


class LastRestore(Struct, frozen=True):
    """The latest restore of a PC's or a company's folder. It is written while no log is open."""

    # When the backup was made, and when it was restored.
    made_at: _Instant
    at: _Instant
    # The outbox came from the backup, so it does not know which files were made since.
    has_old_outbox: bool
