"""Who is on one machine, the changes that wait to be made there, and its backup."""

from datetime import datetime

from msgspec import Struct

from punchlog.events import user_changes as changes
from punchlog.events.line import Line


class MachineUsers(Struct):
    """Projects the events of `events/user_changes.py`."""

    # In the order in which they were asked for, each with when.
    wanted: list[tuple[datetime, changes.UserChangeWanted]] = []
    # The last change that was partly refused while nobody waited for it.
    refusal: tuple[datetime, changes.UserChangeEnded] | None = None
    failure: changes.UserAccessFailed | None = None
    # By staff number, as of `counted_at`.
    credentials: dict[str, changes.Credentials] = {}
    counted_at: datetime | None = None
    # Set while the daily backup is on.
    backup_on_at: datetime | None = None
    backup: changes.MachineBackedUp | None = None
    full_backup_at: datetime | None = None

    def on_user_change_wanted(self, event: changes.UserChangeWanted, line: Line) -> None:
        self.wanted.append((line.at, event))
        self.refusal = None

    def on_user_change_ended(self, event: changes.UserChangeEnded, line: Line) -> None:
        self.wanted = [each for each in self.wanted if each[1].id != event.id]
        self.failure = None
        if event.refused and event.is_late:
            self.refusal = line.at, event

    def on_user_access_failed(self, event: changes.UserAccessFailed, line: Line) -> None:
        self.failure = event

    def on_users_counted(self, event: changes.UsersCounted, line: Line) -> None:
        self.credentials |= event.changed
        for staff in event.gone:
            self.credentials.pop(staff, None)
        self.counted_at = line.at

    def on_machine_backup_set(self, event: changes.MachineBackupSet, line: Line) -> None:
        self.backup_on_at = line.at if event.is_on else None
        if not event.is_on:
            self.backup = self.full_backup_at = self.failure = None

    def on_machine_backed_up(self, event: changes.MachineBackedUp, line: Line) -> None:
        self.backup = event
        if event.is_full:
            self.full_backup_at, self.failure = line.at, None
