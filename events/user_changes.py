"""The events of a machine's log about the people on it: wanted changes, counts and backups.

None holds a PIN, a card or a template. Those are in encrypted files beside the log.
"""

from typing import Literal

from msgspec import Struct

from punchlog.events import privacy
from punchlog.events.facts import ActivityEvent, Event
from punchlog.events.failures import Kind
from punchlog.events.machine_users import Role
from punchlog.events.privacy import Kept
from punchlog.events.words import failure_text, people_count

ChangeKind = Literal["add", "change", "remove", "restore"]


class UserChangeWanted(ActivityEvent, frozen=True, tag="user_change_wanted"):
    """A person asked for a change on the machine. It is tried until it has been made."""

    id: str
    kind: Kept[ChangeKind]
    staff: list[str]
    by: privacy.User

    def describe(self, name: str) -> str:
        return f"Asked to {self.kind} {people_count(len(self.staff))} on {name}"


class UserChangeEnded(ActivityEvent, frozen=True, tag="user_change_ended"):
    """A wanted change is over: it was made and read back, refused, or cancelled."""

    id: str
    done: Kept[int]
    # A staff number -> why it was left as it was.
    refused: dict[str, str] = {}  # noqa: RUF012
    # Nobody was waiting for the outcome, so `status` has to tell of any refusal.
    is_late: Kept[bool] = False
    # Set if a person cancelled it.
    by: privacy.User = ""

    def describe(self, name: str) -> str:
        if self.by:
            return f"Cancelled a change of the people on {name}"
        left = f", and not for {len(self.refused):,}" if self.refused else ""
        return f"Made the change on {name} for {people_count(self.done)}{left}"


class UserAccessFailed(Event, frozen=True, tag="user_access_failed"):
    """A wanted change or a daily backup failed, and will be tried again."""

    kind: Kept[Kind]
    message: privacy.FreeText

    def describe(self, name: str) -> str:
        return f"Could not read or write its people. {failure_text(self.kind, self.message)}"


class Credentials(Struct, frozen=True, array_like=True, gc=False):
    """What a person has on a machine. None means that the machine does not tell."""

    role: Role
    fingers: int | None
    faces: int | None
    cards: int


class UsersCounted(Event, frozen=True, tag="users_counted"):
    """The machine's people were read. These are new or have changed, and those are gone."""

    changed: dict[str, Credentials]
    gone: list[str]

    def describe(self, name: str) -> str:
        return (
            f"Found {people_count(len(self.changed))} new or changed, and {len(self.gone):,} gone"
        )


class MachineBackupSet(ActivityEvent, frozen=True, tag="machine_backup_set"):
    """A person turned on the daily backup of the machine's people and templates, or off."""

    is_on: Kept[bool]
    by: privacy.User

    def describe(self, name: str) -> str:
        return f"Turned {'on' if self.is_on else 'off'} the backup of the people on {name}"


class MachineBackedUp(Event, frozen=True, tag="machine_backed_up"):
    people: Kept[int]
    fingers: Kept[int]
    faces: Kept[int]
    # How many of those people the machine has lost, or lost the templates of.
    lost: Kept[int] = 0
    # Everybody's templates were read, as they are once a day.
    is_full: Kept[bool] = False

    def describe(self, name: str) -> str:
        return f"Backed up {people_count(self.people)}"
