"""Builds the rows of the hub's tables, for its pages and its commands alike."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from punchlog.events.fleet import Connector, MachineRow
from punchlog.events.protocol import Command, Outcome, WaitingPunches, command_title
from punchlog.stages.features.pairing import waiting_groups
from punchlog.stages.hub.connectors import lifetime
from punchlog.stages.hub.losses import has_loss
from punchlog.stages.hub.overview import HubOverview, PcView
from punchlog.stages.hub.places import former_rows


class PcLine(Struct):
    """A row in the table of PCs."""

    id: str
    name: str
    company: str
    branch: str
    # Unconfirmed, revoked, silent, starting (confirmed, and yet to report) or online.
    state: str
    version: str
    last_seen: datetime | None
    machines: int
    queued: int
    parked: int
    held: int


class MachineLine(Struct):
    """A row in the table of machines."""

    serial: str
    name: str
    brand: str
    company: str
    branch: str
    path: str
    connector: str
    pc: str
    is_active: bool
    # When its PC last read it or heard from it, or it last called the hub.
    last_contact: datetime | None
    error: str
    # On the hub.
    punches: int
    undelivered: int
    read_to: datetime | None


class WaitingLine(Struct):
    """A row for one group of parked or held punches."""

    company: str
    branch: str
    # Empty for punches that wait on the hub itself.
    connector: str
    where: str
    machine_name: str
    group: WaitingPunches
    # The company's id, if the punches wait on the hub and the machine is now another company's.
    former_company: str = ""


class WaitingPunch(Struct):
    """A punch that is parked or held on the hub itself."""

    company: str
    branch: str
    machine: str
    machine_name: str
    staff: str
    time: str
    state: str
    reason: str


class CommandLine(Struct):
    """A row in the table of the commands that a PC was given."""

    at: datetime
    title: str
    command: Command
    # Waiting, expired, done or failed.
    state: str
    answered_at: datetime | None
    outcome: Outcome | None


class ArchivedLine(Struct):
    """A row in the table of what is archived."""

    # Company, branch or machine.
    what: str
    # An id, or a machine's serial.
    id: str
    name: str
    # The company or the branch that it belongs to.
    place: str


def archived_lines(view: HubOverview) -> list[ArchivedLine]:
    fleet = view.fleet
    return [
        *(
            ArchivedLine("company", row.id, row.name, "")
            for row in fleet.companies.values()
            if row.is_archived and row.id in view.logs
        ),
        *(
            ArchivedLine("branch", row.id, row.name, fleet.companies[row.company].name)
            for row in fleet.branches.values()
            if row.is_archived and row.company in view.logs
        ),
        *(
            ArchivedLine("machine", row.serial, row.name, fleet.place(row.branch))
            for row in fleet.machines.values()
            if row.is_archived and row.company in view.logs
        ),
    ]


def pc_line(view: HubOverview, pc: PcView) -> PcLine:
    row, fleet, beat = pc.row, view.fleet, pc.beat
    state: str = row.standing
    if state == "confirmed":
        state = "silent" if view.silent_for(pc) else "online" if pc.seen_at else "starting"
    return PcLine(
        row.id,
        row.name,
        *_place_names(view, row),
        state,
        pc.version,
        pc.seen_at,
        len(fleet.machines_of(row.id)),
        sum(each.queued for each in beat.machines) if beat else 0,
        sum(each.parked for each in beat.machines) if beat else 0,
        sum(each.count for each in beat.waiting if each.state == "held") if beat else 0,
    )


def machine_line(view: HubOverview, row: MachineRow) -> MachineLine:
    pc, state = view.pcs.get(row.connector), view.state_of(row)
    health = pc.health_of(row) if pc else None
    contact = health.last_read if health else None
    error = health.error.kind if health and health.error else None
    if row.path == "direct" and state:
        contact, error = state.watermarks.last_call, state.health.kind
    return MachineLine(
        row.serial,
        row.name,
        row.brand,
        *_place_names(view, row),
        row.path,
        row.connector,
        pc.row.name if pc else "",
        row.is_active,
        contact,
        error or "",
        state.ledger.recorded if state else 0,
        state.ledger.queued.count if state else 0,
        state.watermarks.caught_up if state and not has_loss(state) else None,
    )


def machine_lines(view: HubOverview) -> list[MachineLine]:
    """Returns a row for each machine that is not archived."""
    rows = (row for row in view.fleet.machines.values() if row.company in view.logs)
    return [machine_line(view, row) for row in rows if not view.fleet.is_archived(row)]


def waiting_lines(view: HubOverview) -> list[WaitingLine]:
    """Returns the groups of parked and held punches, on every PC and on the hub."""
    fleet, lines = view.fleet, []
    for pc in view.pcs.values():
        if pc.beat and pc.row.standing == "confirmed":
            place = _place_names(view, pc.row)
            for group in pc.beat.waiting:
                name = next((m.name for m in pc.beat.machines if m.serial == group.machine), "")
                lines.append(WaitingLine(*place, pc.row.id, pc.row.name, name, group))
    for row in (*fleet.machines.values(), *former_rows(fleet)):
        if (state := view.state_of(row)) and (state.ledger.parked.count or state.ledger.held.count):
            place = _place_names(view, row)
            former = "" if row is fleet.machines[row.serial] else row.company
            for group in waiting_groups(row.serial, state, view.now):
                lines.append(WaitingLine(*place, "", "the hub", row.name, group, former))
    return lines


def waiting_punches(view: HubOverview, rows: Iterable[MachineRow]) -> list[WaitingPunch]:
    """Returns each punch that is parked or held on the hub itself, except for history."""
    found = []
    for row in rows:
        if state := view.state_of(row):
            names = _place_names(view, row)
            runs = [(r, "parked", r.refusal.code if r.refusal else "") for r in state.ledger.parked]
            runs += [(r, "held", r.hold.reason) for r in state.ledger.doubted() if r.hold]
            found += [
                WaitingPunch(*names, row.serial, row.name, punch.staff, punch.time, its, reason)
                for run, its, reason in runs
                for punch in run.punches
            ]
    return found


def command_lines(view: HubOverview, pc: PcView) -> list[CommandLine]:
    """Returns the commands that a PC was given, the latest first."""
    lines = []
    for each in reversed(view.fleet.commands.get(pc.row.id, [])):
        state = "waiting" if view.now - each.at < lifetime(each.command) else "expired"
        if answered := pc.reports.answers.get(each.command.id):
            state = "done" if answered.outcome.ok else "failed"
        answer = (answered.at, answered.outcome) if answered else (None, None)
        title = command_title(each.command)
        lines.append(CommandLine(each.at, title, each.command, state, *answer))
    return lines


def _place_names(view: HubOverview, row: Connector | MachineRow) -> tuple[str, str]:
    """Returns the names of the company and the branch of a PC or a machine."""
    return view.fleet.companies[row.company].name, view.fleet.branches[row.branch].name
