"""Parked and held punches, across all offices."""

from typing import Literal

from msgspec.structs import astuple
from starlette.responses import Response

from punchlog.events.clock import shifted
from punchlog.events.failures import UsageError
from punchlog.events.protocol import Command, Waiting
from punchlog.events.words import parse_duration
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.pages.downloads import csv_file
from punchlog.pipeline.hub.pages.forms import whole_number
from punchlog.pipeline.hub.pages.lists import listing
from punchlog.pipeline.hub.pages.visit import Page, Visit
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.hub.access import machine_meant
from punchlog.stages.hub.connectors import open_commands
from punchlog.stages.hub.tables import WaitingLine, WaitingPunch, waiting_lines, waiting_punches

_KINDS = {"parked": "retry_parked", "held": "release_held"}


async def _waiting(visit: Visit) -> Response:
    view = visit.view

    def is_asked(line: WaitingLine) -> bool:
        if not (pc := view.pcs.get(line.connector)):
            return False
        wanted = _KINDS.get(line.group.state), line.group.machine, line.group.episode
        waiting = open_commands(view.fleet, line.connector, pc.reports, view.now)
        return any(
            (c.command.kind, c.command.machine, c.command.episode) == wanted for c in waiting
        )

    shown = listing(visit, waiting_lines(view), _text_of)
    return visit.show("waiting", shown=shown, is_asked=is_asked, corrected=_corrected)


def _corrected(group: Waiting) -> str:
    try:
        return shifted(group.first, group.shift) if group.shift else ""
    except (ValueError, OverflowError):
        # A PC may report any text as a time.
        return ""


def _text_of(line: WaitingLine) -> str:
    group = line.group
    place = f"{line.company} {line.branch} {line.where} {line.machine_name}"
    return f"{place} {group.machine} {group.state} {group.reason}"


async def _move(visit: Visit) -> None:
    form = visit.form
    state: Literal["parked", "held"] = "held" if form["state"] == "held" else "parked"
    episode, shift = whole_number(form["episode"]), 0
    if state == "held" and "dismiss" not in form:
        if not form["shift"].strip():
            raise UsageError("Say how far to move their times, or 0 to keep them as stamped.")
        shift = parse_duration(form["shift"])
    if form["pc"]:
        command = Command("new", _KINDS[state], "", form["machine"], episode=episode, shift=shift)
        await visit.do(requests.GiveCommand(form["pc"], command))
    else:
        chosen = Selection(serial=form["machine"], episode=episode)
        await visit.do(requests.MoveWaiting("", state, chosen, "dismiss" in form, shift))


async def _file(visit: Visit) -> Response:
    row = machine_meant(visit.hub.fleet, visit.actor, visit.asked("machine"))
    rows = map(astuple, waiting_punches(visit.view, [row]))
    return csv_file("parked-and-held.csv", WaitingPunch.__struct_fields__, rows)


PAGES = (Page("/waiting", _waiting, {"move": _move}), Page("/waiting.csv", _file))
