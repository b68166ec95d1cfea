"""The hub's rules for the commands on people: who can take them, and when a plan may be written.

The commands of one request share a group. Each PC is first given a plan. Its write is a copy of
that command, so nothing can be written but what a person was shown.
"""

from collections.abc import Collection
from datetime import timedelta

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.fleet import MachineRow
from punchlog.events.protocol import Command, Outcome
from punchlog.stages.hub.access import NotFound
from punchlog.stages.hub.overview import HubOverview, PcView
from punchlog.stages.hub.tables import command_lines

PLAN_LASTS = timedelta(days=1)


class GroupPart(Struct):
    """How the latest command of a group stands on one PC."""

    pc: str
    pc_name: str
    command: Command
    # Waiting, expired, done or failed.
    state: str
    outcome: Outcome | None
    can_go_ahead: bool


def why_not_through_pc(row: MachineRow, pc: PcView | None) -> str:
    """Returns why the hub cannot have a machine's people read or written, or "" if it can."""
    if not row.is_active:
        return f"{row.name} is retired."
    if row.path == "direct":
        return (
            f"{row.name} sends straight to the hub, which keeps no PINs, cards or fingers, so its "
            "people cannot be changed from here. Use its own menu, or have it send to a PC."
        )
    if pc is None or pc.row.standing != "confirmed":
        return f"{row.name} has no PC."
    return why_not_by_pc(pc, row.name)


def why_not_by_pc(pc: PcView, machine: str) -> str:
    if pc.beat is None:
        return f"{pc.row.name}, the PC of {machine}, has yet to report."
    if not pc.beat.can_write_people:
        return (
            f"{pc.row.name}, the PC of {machine}, runs punchlog {pc.version}, which is too old to "
            "manage people. Update it."
        )
    return ""


def group_parts(view: HubOverview, group: str) -> list[GroupPart]:
    """Returns a part for each PC in the view that has a command of the group."""
    parts = []
    for pc in view.pcs.values():
        if group and any(e.command.group == group for e in view.fleet.commands.get(pc.row.id, ())):
            line = next(each for each in command_lines(view, pc) if each.command.group == group)
            outcome, at = line.outcome, line.answered_at
            # A plan that refuses some people may still be written for the others.
            is_plan = (
                line.command.dry_run and outcome and (outcome.ok or "machines" in outcome.data)
            )
            can_go_ahead = bool(is_plan and at and view.now - at < PLAN_LASTS)
            parts.append(
                GroupPart(pc.row.id, pc.row.name, line.command, line.state, outcome, can_go_ahead)
            )
    return parts


def resolve_group(view: HubOverview, group: str) -> list[GroupPart]:
    """Returns a group's parts. Raises `NotFound`, also for another company's."""
    if not (parts := group_parts(view, group)):
        raise NotFound("The hub has no such plan, or no longer keeps it.")
    return parts


def writes(view: HubOverview, group: str, shown: Collection[str]) -> dict[str, Command]:
    """Returns, by PC, the writes of the plans with the ids `shown`. Raises `UsageError`."""
    parts = [each for each in resolve_group(view, group) if each.command.id in shown]
    if not (found := {e.pc: replace(e.command, dry_run=False) for e in parts if e.can_go_ahead}):
        raise UsageError("That plan has been carried out already, or is out of date.")
    return found


def is_left_waiting(outcome: Outcome) -> bool:
    """Whether a PC says that one of its machines could not be reached. It may send any JSON."""
    machines = outcome.data.get("machines")
    listed = machines if isinstance(machines, list) else []
    return any(isinstance(each, dict) and each.get("is_waiting") for each in listed)
