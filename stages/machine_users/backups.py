"""Decides what a machine's backup holds, each time that the machine's people have been read.

A backup follows its machine, so a person who is deleted there is destroyed in it too. But a
machine that has been reset must not empty its backup. So if many people are gone at once, or their
templates are, the backup keeps them as *lost*, until they are restored or a person lets them go.
"""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from punchlog.events.facts import Event
from punchlog.events.machine_users import MachineUser, Private, UserTable
from punchlog.events.names import are_alike, is_name
from punchlog.events.user_changes import Credentials, MachineBackedUp, UsersCounted
from punchlog.stages.projectors.machine_users import MachineUsers

# More than this share of the people, gone between two backups, is a loss and not a tidying up.
_LOST_SHARE = 0.25


class MachineBackup(Private, frozen=True):
    users: list[MachineUser]
    lost: list[str] = []  # noqa: RUF012
    # What the machine has and does not give, such as "faces".
    not_given: tuple[str, ...] = ()

    def summary(self, *, is_full: bool) -> MachineBackedUp:
        kinds = [template.kind for user in self.users for template in user.templates]
        counts = len(self.users), kinds.count("finger"), kinds.count("face"), len(self.lost)
        return MachineBackedUp(*counts, is_full)

    def without(self, is_gone: Callable[[MachineUser], bool]) -> "MachineBackup":
        users = [user for user in self.users if not is_gone(user)]
        kept = {user.staff for user in users}
        return replace(self, users=users, lost=[each for each in self.lost if each in kept])


def updated(
    backup: MachineBackup,
    table: UserTable,
    templates_of: Collection[str] | None,
    *,
    keeps_templates: bool,
    is_after_write: bool = False,
) -> MachineBackup:
    """Returns the backup after a read that fetched the templates of `templates_of`, or of all.

    Straight after a write of ours, anybody who is gone is lost.
    """
    old, read = {user.staff: user for user in backup.users}, {u.staff: u for u in table.users}
    was_fetched = (lambda staff: True) if templates_of is None else set(templates_of).__contains__
    users, missing = {}, []
    for staff, user in read.items():
        before = old.get(staff)
        # After a reset, the first to enrol are given the numbers of those who were lost. A name
        # that changes with a write of ours is still the same person's.
        is_renamed_by_us = is_after_write and staff not in backup.lost
        is_taken = before and not is_renamed_by_us and _is_somebody_else(user, before)
        if not keeps_templates:
            user = replace(user, templates=())
        if is_taken:
            missing.append(staff)
        elif keeps_templates and before and before.templates:
            if was_fetched(staff) and not user.templates:
                missing.append(staff)
            elif not was_fetched(staff):
                user = replace(user, templates=before.templates)
                missing += [staff] if staff in backup.lost else []
        users[staff] = user
    if not table.is_whole:
        kept = {staff: old[staff] for staff in missing if staff in backup.lost}
        return replace(backup, users=list((old | users | kept).values()))
    missing += [staff for staff in old if staff not in read]
    new = set(missing).difference(backup.lost)
    is_loss = is_after_write or not read or len(new) > max(_LOST_SHARE * len(old), 1)
    lost = [staff for staff in missing if is_loss or staff not in new]
    users |= {staff: old[staff] for staff in lost}
    return MachineBackup(list(users.values()), lost, table.not_given)


def _is_somebody_else(user: MachineUser, before: MachineUser) -> bool:
    return is_name(before.name) and not (is_name(user.name) and are_alike(before.name, user.name))


def note_credentials(
    table: UserTable, removed: Collection[str], known: MachineUsers
) -> list[Event]:
    """Returns the event that records who has what on the machine, if that has changed."""
    now = {u.staff: Credentials(u.role, u.fingers, u.faces, len(u.cards)) for u in table.users}
    changed = {staff: each for staff, each in now.items() if known.credentials.get(staff) != each}
    gone = [s for s in known.credentials if s not in now and (table.is_whole or s in removed)]
    return [UsersCounted(changed, gone)] if changed or gone or not known.counted_at else []
