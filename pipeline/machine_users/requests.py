"""The requests about the people on a PC's machines. A machine is named by its name or serial.

With `dry_run`, each only returns its plan as the result's lines. Every front end shows that first.
"""

from typing import Literal

from punchlog.events.machine_users import Role
from punchlog.events.protocol import CommandPerson
from punchlog.pipeline.runtime.requests import ActionRequest, ClearLog
from punchlog.stages.people.changes import PersonChange


class ChangeOnMachines(ActionRequest, frozen=True, kw_only=True):
    """Asks to add, change or remove a person on machines, and in the staff list."""

    kind: Literal["add", "change", "remove"]
    # An id, a number or a name. Empty adds a new person, whose number is in `change`.
    person: str
    # Empty means every machine that can be written to.
    machines: tuple[str, ...]
    # What to save in the staff list first. None leaves the list as it is.
    change: PersonChange | None = None
    # None leaves each as it is, and "" clears it.
    role: Role | None = None
    pin: str | None = None
    card: str | None = None
    dry_run: bool = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class CopyPerson(ActionRequest, frozen=True):
    """Asks to copy a person, with their credentials, from one machine to others."""

    person: str
    source: str
    # Empty means every other machine that can be written to.
    machines: tuple[str, ...]
    dry_run: bool = False


class ChangeForPlatform(ActionRequest, frozen=True):
    """Asks to write a person whom a platform's staff list has. This PC's own is left alone."""

    kind: Literal["add", "change", "remove", "copy"]
    person: CommandPerson
    # For a copy: a serial that `person.numbers` has.
    source: str = ""
    dry_run: bool = False


class CountUsers(ActionRequest, frozen=True):
    """Asks to read who is on these machines, or on all, with their fingers, faces and cards.

    `data["users"]` lists {machine, staff, name, role, fingers, faces, cards}.
    """

    machines: tuple[str, ...] = ()


class CancelUserChanges(ActionRequest, frozen=True):
    """Asks to drop the changes that wait for a machine."""

    machine: str


class BackUpMachine(ActionRequest, frozen=True):
    """Asks to back up a machine's people and templates now, and each day from now on."""

    machine: str
    # Let go of those whom the backup keeps as lost.
    forgets_lost: bool = False


class StopMachineBackup(ActionRequest, frozen=True):
    """Asks to turn a machine's backup off, and to destroy it."""

    machine: str


class RestoreMachine(ActionRequest, frozen=True):
    """Asks to write a backup's people to a machine. Nobody on it is removed or written over."""

    machine: str
    # Whose backup. Empty means the machine that this one replaced, or else its own.
    source: str = ""
    dry_run: bool = False


# What a person can ask of machines, on a PC or from a hub.
MachinesRequest = (
    ChangeOnMachines
    | CopyPerson
    | CountUsers
    | CancelUserChanges
    | BackUpMachine
    | StopMachineBackup
    | RestoreMachine
    | ClearLog
)
