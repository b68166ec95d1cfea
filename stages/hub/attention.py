"""Lists what needs a person across the fleet, the most urgent first."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from msgspec import Struct

from punchlog.events.brands import PULLED_BRANDS
from punchlog.events.failures import PHRASES, Kind
from punchlog.events.fleet import Connector, MachineRow
from punchlog.events.problems import remedy
from punchlog.events.protocol import MachineHealth, WaitingPunches
from punchlog.events.words import count, roughly
from punchlog.stages.clocks import findings
from punchlog.stages.features import backup, readback, shifts
from punchlog.stages.features.machine_users import leavers_on
from punchlog.stages.features.pairing import waiting_groups
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.losses import loss_text
from punchlog.stages.hub.overview import HubOverview, PcView
from punchlog.stages.hub.places import former_rows
from punchlog.stages.hub.state import HubState
from punchlog.stages.ingest import gaps
from punchlog.stages.office import Office
from punchlog.stages.people.shared_numbers import headline
from punchlog.stages.state import State
from punchlog.stages.status.findings import OVERDUE_AFTER, second_caller, second_caller_advice

BACKLOG_PUNCHES = 1000
# The detail of a branch that has never had a PC, which is worth no alert.
NOT_SET_UP = "not set up"
# The order in which they are shown. Those up to "not_delivered" are losing time or evidence now.
KINDS = (
    "hub_trouble",
    "lost_punches",
    "log_flagged",
    "silent_pc",
    "failing_machine",
    "not_reading",
    "not_delivered",
    "gap",
    "differs",
    "backlog",
    "parked",
    "held",
    "shared_number",
    "leavers_on_machine",
    "guessing",
    "unconfirmed",
    "unplaced",
    "machine_problem",
    "pc_problem",
)
# These are shown for archived rows too, as a punch that waits must never be out of sight.
_NEVER_ARCHIVED = ("hub_trouble", "not_delivered", "parked", "held")
# Kinds of a PC's own problems that are left out, as this module reports them already.
_REPORTED_HERE = ("parked", "held", "not_read")
_IF_REPLACED = ". If that is a new one, replace the machine on the hub; a search shows its serial"
# The usual phrases of these failures speak of a PC.
_HUB_PHRASES = PHRASES | {
    Kind.DISK_FULL: "its disk is full",
    Kind.DISK_ERROR: "its disk failed to save",
}
# For a machine that calls the hub itself, in place of advice that speaks of a PC.
_ADVICE = {
    "pc_clock": "The hub's time has jumped, and {name}'s has not. Check the hub's clock",
    "wrong_zone": "{summary}. That looks like another time zone. Correct the machine's zone here",
    "wrong_clock": "{summary}. If the hub's clock is right, set the time in the machine's menu",
    "second_caller": "{summary}. {advice}",
}


class AttentionItem(Struct, frozen=True):
    """One thing that needs a person, and the company, branch, PC or machine that it is about."""

    kind: str
    text: str
    company: str = ""
    branch: str = ""
    connector: str = ""
    machine: str = ""
    # Tells apart two of one kind about one thing.
    detail: str = ""

    @property
    def key(self) -> str:
        """An identity that stays the same while the trouble lasts, though its text changes."""
        return " ".join((self.kind, self.company, self.connector, self.machine, self.detail))

    @property
    def is_urgent(self) -> bool:
        return KINDS.index(self.kind) <= KINDS.index("not_delivered")


def attention(view: HubOverview) -> list[AttentionItem]:
    """Returns all that needs a person, the most urgent first."""
    found = list(_hub_items(view))
    for pc in view.pcs.values():
        found += attention_for_pc(view, pc)
    for row in view.fleet.machines.values():
        if row.company in view.logs:
            found += attention_for_machine(view, row)
    # A company can do nothing about a machine that has left it, but for the punches that wait.
    for row in former_rows(view.fleet):
        found += (e for e in attention_for_machine(view, row) if e.kind in ("parked", "held"))
    found += _machines_without_pc(view)
    for company, logs in view.logs.items():
        found += _loss_items(view, company, logs)
        found += _destination_items(view, company, logs)
        found += _leaver_items(view, company, logs)
        if shared := view.shared_numbers.get(company):
            text = f"{headline(shared)}. Say who is who in its staff list"
            found.append(AttentionItem("shared_number", text, company))
    shown = (e for e in found if e.kind in _NEVER_ARCHIVED or not _is_archived(view.fleet, e))
    return sorted(shown, key=lambda each: KINDS.index(each.kind))


def _leaver_items(
    view: HubOverview, company: str, logs: Mapping[str, HubState]
) -> Iterator[AttentionItem]:
    if "" not in logs or not (saved := logs[""].people.saved):
        return
    states = {serial: state for serial, state in logs.items() if serial}
    rows = {row.serial: row for row in view.fleet.machines_in(company) if row.is_active}
    for serial, leavers in leavers_on(rows.keys() & states.keys(), saved, states, view.now):
        row = rows[serial]
        text = f"{row.name} still has {count(len(leavers), 'leaver')}, who can come in. Remove them"
        yield AttentionItem("leavers_on_machine", text, company, row.branch, machine=serial)


def _is_archived(fleet: Fleet, item: AttentionItem) -> bool:
    machine = fleet.machines.get(item.machine)
    if machine and machine.company == item.company and machine.is_archived:
        return True
    place = fleet.branches.get(item.branch) or fleet.companies.get(item.company)
    return bool(place and fleet.is_archived(place))


def _hub_items(view: HubOverview) -> Iterator[AttentionItem]:
    if view.has_clock_gone_back:
        text = (
            "The hub's clock was set back, so it refuses PCs. If it is right now, restart the hub"
        )
        yield AttentionItem("hub_trouble", text, detail="clock")
    if view.is_code_being_guessed:
        text = (
            "Someone is guessing pairing codes, so a code of six digits may be refused. To pair a "
            "PC, make a new code: it will be a long one, which works meanwhile"
        )
        yield AttentionItem("guessing", text)
    if failing := backup.trouble(view.daily_backup, view.now, view.listening_since):
        yield _quoting("hub_trouble", view.worded(failing.problem), "", "backup")
    if callers := _refused_callers(view):
        text = f"Calls from {', '.join(callers[:3])} are refused or go wrong. See the Machines page"
        yield AttentionItem("machine_problem", text, detail="callers")
    for company, unsaved in dict(view.unsaved).items():
        text = f"The hub cannot save: {_HUB_PHRASES[unsaved.kind]}. Punches wait on the PCs"
        yield AttentionItem("hub_trouble", text, company)
    own_logs = {"": view.own} | {company: logs[""] for company, logs in view.logs.items()}
    for company, state in own_logs.items():
        for subject, (_, trouble) in state.pc.troubles.items():
            text = f"Trouble with {subject}. {trouble.message}"
            yield _quoting("hub_trouble", text, company, subject)
        for each in shifts.findings(Office(now=view.now, pc=state, machines={})):
            yield _quoting("not_delivered", each.message, company, each.summary)
        if not state.health.damage_is_refilled:
            text = "A log of the hub is damaged. Check its disk, and restore a backup"
            yield AttentionItem("hub_trouble", text, company, detail="damage")
    for company, logs in view.logs.items():
        stuck = [s for s in logs.values() if s.ledger.queued.count and _refusal(s)]
        if stuck:
            waiting = count(sum(state.ledger.queued.count for state in stuck))
            text = f"{waiting} cannot be delivered to the destination. {_refusal(stuck[0])}"
            yield _quoting("not_delivered", text, company)


def _refused_callers(view: HubOverview) -> list[str]:
    """Returns the unknown or wrongly set up machines that lately called, by serial or address."""
    direct = {
        row.serial.casefold()
        for row in view.fleet.machines.values()
        if row.is_active and row.path == "direct"
    }
    return sorted(
        {
            caller.serial or caller.sender
            for at, caller in view.own.pc.callers
            if abs(view.now - at) < timedelta(hours=2)
            and (caller.advice or caller.serial.casefold() not in direct)
        }
    )


def _loss_items(
    view: HubOverview, company: str, logs: Mapping[str, HubState]
) -> Iterator[AttentionItem]:
    for serial, state in logs.items():
        if serial and (text := loss_text(view, company, serial, state)):
            row = view.fleet.machines.get(serial)
            branch = row.branch if row and row.company == company else ""
            kind = "lost_punches" if state.health.damage_is_refilled else "hub_trouble"
            yield AttentionItem(kind, text, company, branch, machine=serial)


def _destination_items(
    view: HubOverview, company: str, logs: Mapping[str, HubState]
) -> Iterator[AttentionItem]:
    machines: dict[str, State] = {serial: state for serial, state in logs.items() if serial}
    office = Office(now=view.now, pc=logs[""], machines=machines)
    for each in readback.findings(office, is_hub=True):
        if each.needs_person:
            yield _quoting("differs", view.worded(each.problem), company, each.serial)


def _quoting(kind: str, text: str, company: str, detail: str = "") -> AttentionItem:
    """Returns an item whose text may end with a failure's message, quoted from a log.

    A log keeps that message only as finished text, and an item's text has no final full stop.
    """
    return AttentionItem(kind, text.rstrip("."), company, detail=detail)


def _refusal(state: HubState) -> str:
    """Returns why the destination is not taking a machine's punches, or an empty string."""
    failure, pause = state.uploads.failure, state.uploads.pause
    return failure.message if failure else f"It answered {pause.status}" if pause else ""


def attention_for_pc(view: HubOverview, pc: PcView) -> Iterator[AttentionItem]:
    """Yields what needs a person about one PC, by its standing and its reports."""
    row = pc.row

    def item(kind: str, text: str, machine: str = "", detail: str = "") -> AttentionItem:
        return AttentionItem(kind, text, row.company, row.branch, row.id, machine, detail)

    if row.standing == "unconfirmed":
        yield item("unconfirmed", f"{row.name} has paired, and waits to be confirmed")
    if row.standing == "revoked":
        for left in held_on_revoked_pc(pc):
            yield item("held", _revoked_pc_message(row, left), left.machine, str(left.episode))
    if row.standing != "confirmed":
        return
    for flag in {flag.machine: flag for _, flag in pc.reports.flags}.values():
        yield item("log_flagged", flag.describe(""), flag.machine)
    if silence := view.silent_for(pc):
        verb = "has not reported for" if pc.seen_at else "has never reported in"
        yield item("silent_pc", f"{row.name} {verb} {roughly(silence.total_seconds())}")
    if not (pc.beat and pc.seen_at):
        return
    for machine in view.fleet.machines_of(row.id) if not silence else ():
        if found := _reading_fault(machine, pc.health_of(machine), pc.seen_at, pc.reporting_since):
            yield item(*found, machine.serial)
    if (queued := sum(each.queued for each in pc.beat.machines)) >= BACKLOG_PUNCHES:
        yield item("backlog", f"{row.name} has {count(queued)} still to send")
    for each in pc.beat.machines:
        held = _held_count([w for w in pc.beat.waiting if w.machine == each.serial])
        for state, number in (("parked", each.parked), ("held", held)):
            if number:
                text = f"{row.name} has {count(number, f'{state} punch')} from {each.name}"
                yield item(state, text, each.serial)
    failing = {(each.serial, each.error.kind) for each in pc.beat.machines if each.error}
    for problem in pc.beat.problems if not silence else ():
        if problem.kind not in _REPORTED_HERE and (problem.machine, problem.kind) not in failing:
            yield item("pc_problem", problem.message, problem.machine or "", problem.kind)


def _held_count(groups: list[WaitingPunches]) -> int:
    return sum(each.count for each in groups if each.state == "held" and not each.awaits_measure)


def held_on_revoked_pc(pc: PcView) -> list[WaitingPunches]:
    """Returns the groups that a revoked PC still held, until a person clears its flags.

    Another PC takes these punches for history, and holds them once a person has brought them in.
    """
    is_cleared = pc.reports.cleared_at and pc.seen_at and pc.reports.cleared_at > pc.seen_at
    return [w for w in pc.beat.waiting if w.state == "held"] if pc.beat and not is_cleared else []


def _revoked_pc_message(pc: Connector, held: WaitingPunches) -> str:
    return (
        f"{pc.name} was revoked with {count(held.count, 'held punch')} of {held.machine}. Bring in "
        f"older punches from {held.first[:10]} to {held.last[:10]}, which its new PC will hold in "
        "the same way. Then release them there, and clear the old PC's flags"
    )


def _reading_fault(
    row: MachineRow, health: MachineHealth | None, seen_at: datetime, awake_since: datetime | None
) -> tuple[str, str] | None:
    """Returns the kind and text of the problem, if a PC is failing to read this machine."""
    if health and (error := health.error):
        lasted = (seen_at - error.since).total_seconds() if error.since else 0
        lead = f"has failed for {roughly(lasted)}" if lasted > 90 else "failed"
        text = f"Reading {row.name} {lead}: {error.message or error.kind}"
        return "failing_machine", text + _IF_REPLACED if error.kind == Kind.WRONG_SERIAL else text
    if row.path != "read" or row.brand not in PULLED_BRANDS:
        return None
    if health is None and not row.host:
        return "unplaced", f"{row.name} has no address. Search from its PC, or type it in"
    last = (health and health.last_read) or row.since or seen_at
    idle, allowed = seen_at - last, timedelta(seconds=2 * row.read_every) + OVERDUE_AFTER
    # After a night switched off, its first heartbeat may come before its first read.
    if min(idle, seen_at - (awake_since or seen_at)) > allowed:
        text = f"Its PC reports, but has not read {row.name} for {roughly(idle.total_seconds())}"
        return "not_reading", text
    return None


def _machines_without_pc(view: HubOverview) -> Iterator[AttentionItem]:
    by_branch: dict[str, list[MachineRow]] = {}
    for row in view.fleet.machines.values():
        needs_pc = row.is_active and row.path != "direct" and not row.connector
        if needs_pc and row.company in view.logs:
            by_branch.setdefault(row.branch, []).append(row)
    for branch, rows in by_branch.items():
        text = f"{rows[0].name} has" if len(rows) == 1 else f"{len(rows):,} machines have"
        detail = branch if any(row.since for row in rows) else NOT_SET_UP
        yield AttentionItem("unplaced", f"{text} no PC", rows[0].company, branch, detail=detail)


def attention_for_machine(view: HubOverview, row: MachineRow) -> Iterator[AttentionItem]:
    """Yields what needs a person about one machine, by the hub's own log of it."""

    def item(kind: str, text: str, detail: str = "") -> AttentionItem:
        return AttentionItem(kind, text, row.company, row.branch, machine=row.serial, detail=detail)

    if (state := view.state_of(row)) is None:
        return
    if row.is_active and row.path == "direct" and state.health.kind == Kind.SILENT:
        yield item("failing_machine", f"{row.name} has stopped calling the hub")
    if parked := state.ledger.parked.count:
        yield item("parked", f"The destination refused {count(parked)} from {row.name}")
    groups = waiting_groups(row.serial, state, view.now) if state.ledger.held.count else []
    if held := _held_count(groups):
        yield item("held", f"The hub has {count(held, 'held punch')} from {row.name}")
    for gap in gaps.open_gaps(state):
        accept = view.worded(remedy("hub_accept_gaps"))
        text = f"{gaps.describe_gap(row.name, gap, row.zone)}. {accept}"
        yield item("gap", text, str(gap.line))
    if row.is_active and row.path == "direct":
        office = Office(now=view.now, pc=view.logs[row.company][""], machines={})
        found = [
            *findings.machine_clock_findings(office, row.serial, row.name, state),
            *second_caller(row.serial, row.name, state, view.now),
        ]
        advice = second_caller_advice(state, view.now)
        for each in (each for each in found if each.needs_person):
            words = {"name": row.name, "summary": each.summary, "advice": advice}
            yield item("machine_problem", _ADVICE[each.kind].format(**words), each.kind)
