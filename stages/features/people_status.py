"""Sums up a machine's backup and waiting changes, for its page and for a platform."""

from punchlog.events.protocol import CHANGES_LISTED_MAX, BackupCounts, PeopleStatus, WaitingChange
from punchlog.stages.projectors.machine_users import MachineUsers


def people_status(users: MachineUsers) -> PeopleStatus:
    made = users.backup
    counts = BackupCounts(made.people, made.fingers, made.faces, made.lost) if made else None
    return PeopleStatus(
        is_backup_on=bool(users.backup_on_at),
        backed_up_at=users.full_backup_at,
        backup=counts,
        waiting=len(users.wanted),
        changes=[
            WaitingChange(at, each.kind, len(each.staff), "".join(each.staff[:1]))
            for at, each in users.wanted[:CHANGES_LISTED_MAX]
        ],
        failure=str(users.failure.kind) if users.failure else "",
    )
