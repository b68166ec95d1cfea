"""Decides the pairing, confirming and revoking of a PC, and the commands that it is given."""

from datetime import date, datetime, timedelta

from punchlog.events.clock import DAY
from punchlog.events.failures import UsageError
from punchlog.events.fleet import (
    Change,
    CommandIssued,
    Connector,
    ConnectorConfirmed,
    ConnectorPaired,
    ConnectorRevoked,
)
from punchlog.events.problems import at_field
from punchlog.events.protocol import Command, PairRequest
from punchlog.stages.hub.access import check_not_archived
from punchlog.stages.hub.fleet import COMMANDS_KEPT, Fleet, IssuedCommand
from punchlog.stages.hub.machines import handed_over, pcs_in
from punchlog.stages.hub.state import Reports

CODE_LASTS = timedelta(minutes=15)
CODE_LASTS_MAX = 3 * DAY
# Later than this, "set the clock" or "release" would surprise whoever asked.
COMMAND_LASTS = 3 * DAY
# A log is cleared while nobody punches, so not when a PC that was off starts the next morning.
CLEARING_LASTS = timedelta(minutes=15)
NEEDS_MACHINE = ("set_clock", "backfill", "find")
NEEDS_FIRST_DAY = ("backfill", "resend")


def already_paired(fleet: Fleet, digest: str, request: PairRequest) -> Connector | None:
    """Returns the PC that used this code, if it is asking again because its answer was lost.

    To any other key, a used code is invalid.
    """
    pc = fleet.connectors.get(fleet.used_codes.get(digest, ""))
    return pc if pc and pc.public_key == request.public_key and pc.standing != "revoked" else None


def pair(
    fleet: Fleet, digest: str, request: PairRequest, new_id: str, sender: str, now: datetime
) -> ConnectorPaired | None:
    """Returns the event that pairs a PC, or None if the code is unknown or no longer valid."""
    code = fleet.codes.get(digest)
    if code is None or not code.expires - CODE_LASTS_MAX <= now <= code.expires:
        return None
    if (branch := fleet.branches.get(code.branch)) and fleet.is_archived(branch):
        return None
    row = Connector(
        id=new_id,
        company=code.company,
        branch=code.branch,
        name=" ".join("".join(filter(str.isprintable, request.name)).split())[:100] or new_id,
        public_key=request.public_key,
        version=request.version,
        system=request.system,
        sender=sender,
        paired_at=now,
    )
    return ConnectorPaired(row, digest, by=code.by, company=code.company)


def confirm(
    fleet: Fleet, pc: Connector, replaces: Connector | None, by: str, now: datetime
) -> list[Change]:
    """Returns the events that confirm a PC, revoke any that it replaces, and give it machines."""
    if pc.standing == "revoked":
        raise UsageError(f"{pc.name} is revoked. Pair it again, with a new code.")
    check_not_archived(fleet, fleet.branches[pc.branch])
    if replaces and (replaces.branch != pc.branch or replaces.id == pc.id):
        raise UsageError(
            at_field("pc", f"{pc.name} can only replace another PC of {fleet.place(pc.branch)}.")
        )
    # A PC that pairs again has forgotten its last id. In another branch it may be a cloned one.
    leaving = [
        other
        for other in fleet.connectors.values()
        if other.id != pc.id
        and other.standing != "revoked"
        and other.branch == pc.branch
        and (other == replaces or other.public_key == pc.public_key)
    ]
    events: list[Change] = [_revoked(other, by) for other in leaving]
    if pc.standing == "unconfirmed":
        events.insert(0, ConnectorConfirmed(pc.id, pc.name, by=by, company=pc.company))
    return [*events, *handed_over(fleet, pc.branch, {o.id for o in leaving}, pc.id, by, now)]


def revoke(fleet: Fleet, pc: Connector, by: str, now: datetime) -> list[Change]:
    """Returns the events that revoke a PC. Its machines go to the branch's other PC, or wait."""
    if pc.standing == "revoked":
        return []
    others = [other for other in pcs_in(fleet, pc.branch) if other != pc.id]
    successor = others[0] if len(others) == 1 else ""
    return [_revoked(pc, by), *handed_over(fleet, pc.branch, {pc.id}, successor, by, now)]


def _revoked(pc: Connector, by: str) -> ConnectorRevoked:
    """Returns the event that revokes a PC."""
    return ConnectorRevoked(pc.id, pc.name, by=by, company=pc.company)


def lifetime(command: Command) -> timedelta:
    """Returns how long a command waits for its PC."""
    return CLEARING_LASTS if command.kind == "clear_log" and not command.dry_run else COMMAND_LASTS


def open_commands(
    fleet: Fleet, connector: str, reports: Reports, now: datetime
) -> list[IssuedCommand]:
    """Returns the PC's commands that are neither answered nor expired."""
    return [
        each
        for each in fleet.commands.get(connector, ())
        if each.command.id not in reports.answers and now - each.at < lifetime(each.command)
    ]


def issue(
    fleet: Fleet, pc: Connector, reports: Reports, command: Command, now: datetime
) -> CommandIssued:
    """Returns the event that gives a PC a command, or raises `UsageError` if it is invalid."""
    if pc.standing != "confirmed":
        raise UsageError(f"{pc.name} is {pc.standing}, so it takes no commands.")
    if command.kind in NEEDS_MACHINE and not command.machine:
        raise UsageError(at_field("machine", "Say which machine."))
    if command.machine and command.machine not in fleet.ever_had.get(pc.id, ()):
        raise UsageError(at_field("machine", f"{command.machine} is not a machine of {pc.name}."))
    if command.kind in NEEDS_FIRST_DAY and not command.first_day:
        raise UsageError(at_field("first_day", "Say from which day."))
    check_days(command.first_day, command.last_day)
    kept = fleet.commands.get(pc.id, [])
    if len(kept) >= COMMANDS_KEPT and kept[0] in open_commands(fleet, pc.id, reports, now):
        raise UsageError(f"{pc.name} has not yet answered {COMMANDS_KEPT} commands. Wait for it.")
    return CommandIssued(pc.id, pc.name, command, by=command.by, company=pc.company)


def check_days(first_day: str, last_day: str) -> None:
    """Raises `UsageError` unless each day is empty or an ISO date, and the two are in order."""
    for key, day in (("first_day", first_day), ("last_day", last_day)):
        try:
            is_date = not day or str(date.fromisoformat(day)) == day
        except ValueError:
            is_date = False
        if not is_date:
            raise UsageError(
                at_field(key, f"{day[:40]!r} is not a date. Write it like 2026-03-02.")
            )
    if last_day and first_day > last_day:
        raise UsageError(
            at_field("last_day", f"The first day, {first_day}, is after the last, {last_day}.")
        )
