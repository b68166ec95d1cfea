"""The hub's side of the screen for parked and held punches, across all offices."""

from functools import partial

from msgspec.structs import replace
from starlette.responses import Response

from punchlog.events.failures import UsageError
from punchlog.events.protocol import Command
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.screens.waiting import WaitingGroup, decide, show_waiting
from punchlog.pipeline.runtime.requests import ResolvePunches
from punchlog.stages.hub.overview import HubOverview
from punchlog.stages.hub.places import former_rows
from punchlog.stages.hub.tables import CommandLine, WaitingLine, command_lines, waiting_lines

_COMMANDS = {"parked": "retry_parked", "held": "release_held"}


def _groups(visit: HubContext) -> list[WaitingGroup]:
    return [_group(visit, line) for line in waiting_lines(visit.view)]


def _group(visit: HubContext, line: WaitingLine) -> WaitingGroup:
    view = visit.view
    row = view.fleet.machine(line.group.machine)
    if line.former_company:
        rows = (each for each in former_rows(view.fleet) if each.company == line.former_company)
        row = next(each for each in rows if each.serial == line.group.machine)
    state = view.state_of(row) if row else None
    group = WaitingGroup(
        line.group,
        line.machine_name or line.group.machine,
        row.zone if row else "UTC",
        state.profile.names if state else {},
        None if line.connector else state,
        f"{line.company}, {line.branch}",
        line.connector,
        line.where,
        former_company=line.former_company,
    )
    if asked := _last_asked(view, line):
        reported_at, answered_at = view.pcs[line.connector].seen_at, asked.answered_at
        # An older PC reports only later that the group is gone.
        is_outdated = bool(answered_at and reported_at and reported_at < answered_at)
        group.is_asked = asked.state == "waiting" or (asked.state == "done" and is_outdated)
        group.refusal = (
            " ".join(visit.lines_of(asked.outcome)[:3]) if asked.state == "failed" else ""
        )
    return group


def _last_asked(view: HubOverview, line: WaitingLine) -> CommandLine | None:
    """Returns the latest command that told the group's PC to send it."""
    pc, group = view.pcs.get(line.connector), line.group
    wanted = _COMMANDS.get(group.state), view.fleet.machine(group.machine), group.episode
    for each in command_lines(view, pc) if pc else ():
        given = each.command
        if (given.kind, view.fleet.machine(given.machine), given.episode) == wanted:
            return each
    return None


async def _waiting(visit: HubContext) -> Response:
    return show_waiting(visit, _groups(visit))


async def _move(visit: HubContext) -> str:
    visit.actor.must_be_no_reader()
    return await decide(visit, _groups(visit), partial(_carry_out, visit))


async def _carry_out(visit: HubContext, line: WaitingGroup, move: ResolvePunches) -> None:
    """Sends the request: as a command if the punches wait on a PC, or else to the hub itself."""
    if line.pc and move.dismiss:
        raise UsageError("Punches that wait on a PC can be dismissed only there.")
    if line.pc:
        assert isinstance(move.shift, int)
        command = Command("new", _COMMANDS[move.state], machine=line.group.machine)
        how = {"shift": move.shift, "force": move.force, "first_time": move.first_time}
        await visit.do(
            requests.GiveCommand(line.pc, replace(command, episode=line.group.episode, **how))
        )
    else:
        choices = move.dismiss, move.shift, move.first_time, move.force, move.awaits_sending
        await visit.do(
            requests.MoveWaiting(line.former_company, move.state, move.selection, *choices)
        )


PAGES = (Page("/waiting", _waiting, {"move": _move}),)
