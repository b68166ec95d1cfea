"""Works out which of a company's punches the hub lacks, from its own logs and its PCs' reports."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.clock import EARLIEST, wall_text
from punchlog.events.fleet import Connector, MachineRow
from punchlog.events.protocol import MachineHealth, MissingSpan, WaitingPunches
from punchlog.events.words import count
from punchlog.stages.features.completeness import wait_between_reads
from punchlog.stages.features.pairing import GROUPS_MAX
from punchlog.stages.hub.attention import held_on_revoked_pc
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.losses import has_loss, lost_days, source_pcs
from punchlog.stages.hub.overview import PcView
from punchlog.stages.hub.state import HubState
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.status.missing import MissingPunches, MissingReason, read_to

# These say how a PC stands with a machine, and so end when it no longer has that machine.
_WHILE_IT_READS = ("due", "behind", "not_imported")


class _Report(Struct):
    """What one PC last said of one machine."""

    pc: PcView
    health: MachineHealth | None
    waiting: list[WaitingPunches]
    spans: list[MissingSpan]


class CompanyDays(Struct):
    """Finds the punches that may be missing from some days of one company."""

    fleet: Fleet
    view_of: Callable[[Connector], PcView]
    company: str
    days: Selection
    now: datetime

    def missing(self, serial: str, state: HubState) -> list[MissingReason]:
        """Returns each span in which this machine's punches may be missing, with its cause."""
        row, profile = self.fleet.machines.get(serial), state.profile
        is_ours = row is not None and row.company == self.company
        name, zone = (row.name, row.zone) if row and is_ours else (profile.name, profile.zone)
        missing = MissingPunches(serial, name, zone, self.days, self.now)
        reports = self._reports(row) if row else []
        if row and is_ours:
            self._add_unread(missing, row, state, reports)
        elif not (row or profile.removed):
            # The company's folder is away from its hub, and has only what its PCs vouched for.
            cause = "its PC had vouched for no later ones"
            missing.add_unread(read_to(state), wait_between_reads(0), cause)
        if has_loss(state):
            message = f"The hub has lost punches of {name or serial}, which have not all come back."
            missing.add("lost", *(lost_days(state) or ("", "")), message)
        missing.add_log(state)
        if row and reports:
            for report in reports:
                _add_report(missing, row, name or serial, report)
            missing.add_spans(reduce(_overlaps, (_older_spans(row, each) for each in reports)))
        # A remedy is a command to run on a PC, so it is of no use on the hub.
        return [replace(each, remedy="") for each in missing.found]

    def older_days(self, serial: str) -> list[tuple[str, str]]:
        """Returns the days of a machine's history that none of its PCs has brought in."""
        row = self.fleet.machines.get(serial)
        if not (row and (reports := self._reports(row))):
            return []
        spans = reduce(_overlaps, (_older_spans(row, each) for each in reports))
        return [(each.first[:10], each.last[:10] or "9999") for each in spans]

    def _reports(self, row: MachineRow) -> list[_Report]:
        """Returns what each PC that serves the machine last reported about it."""

        def is_its(serial: str) -> bool:
            return serial == row.serial or self.fleet.machine(serial) is row

        reports = []
        for connector in source_pcs(self.fleet, self.company, row):
            pc = self.view_of(connector)
            if not pc.beat:
                continue
            health = next((each for each in pc.beat.machines if is_its(each.serial)), None)
            waiting = held_on_revoked_pc(pc) if connector.standing == "revoked" else pc.beat.waiting
            spans = [each for each in pc.reports.missing or () if is_its(each.machine)]
            if spans or (health and (health.last_read or health.recorded)):
                groups = [each for each in waiting if is_its(each.machine)]
                reports.append(_Report(pc, health, groups, spans))
        return reports

    def _add_unread(
        self, missing: MissingPunches, row: MachineRow, state: HubState, reports: list[_Report]
    ) -> None:
        own = next((each for each in reports if each.pc.row.id == row.connector), None)
        health, wait = own.health if own else None, wait_between_reads(row.read_every)
        # A retired machine's PC reports a gap, once it has heard that the machine is retired.
        if row.brand == "file" or not (row.is_active or (health and health.active)):
            return
        last_read = health.last_read if health else None
        last = max(filter(None, (read_to(state), last_read)), default=None)
        cause, error = "", health.error if health else None
        if row.path == "direct":
            cause, error = "it last called the hub then", None
        elif not row.connector:
            cause = "it has no PC"
        elif own and own.pc.seen_at and self.now - own.pc.seen_at > wait_between_reads(0):
            cause = f"its PC, {own.pc.row.name}, is silent"
        missing.add_unread(last and max(last, EARLIEST), timedelta() if error else wait, cause)


def _add_report(missing: MissingPunches, row: MachineRow, name: str, report: _Report) -> None:
    pc, health = report.pc, report.health
    missing.add_spans(_lasting_spans(row, report))
    missing.add_waiting(report.waiting, f" on {pc.row.name}")
    # The PC that follows a revoked one reads its queue again from the machine.
    if not (health and pc.beat and pc.row.standing == "confirmed"):
        return
    since = _safe_wall_text(health.complete_to, row.zone)
    if health.queued:
        message = f"{pc.row.name} has {count(health.queued)} of {name} still to send."
        missing.add("queued", since, "", message)
    if len(pc.beat.waiting) >= GROUPS_MAX and (health.held or health.parked):
        message = f"{pc.row.name} has more held or parked punches of {name} than it can list."
        missing.add("held", since, "", message)


def _lasting_spans(row: MachineRow, report: _Report) -> Iterator[MissingSpan]:
    """Yields a PC's reported spans that still apply, except for those of older punches."""
    pc = report.pc.row
    for span in report.spans:
        if span.cause == "not_sent":
            # From its pairing on, all that it read went to the hub.
            yield replace(span, last=_safe_wall_text(pc.paired_at, row.zone))
        elif span.cause != "older" and (
            span.cause not in _WHILE_IT_READS or (row.is_active and pc.id == row.connector)
        ):
            yield span


def _older_spans(row: MachineRow, report: _Report) -> list[MissingSpan]:
    """Returns the days whose older punches this PC has not brought in."""
    if report.pc.reports.missing is not None:
        return [span for span in report.spans if span.cause == "older"]
    # An older version gives only their number.
    health, held = report.health, sum(g.count for g in report.waiting if g.state == "held")
    if health and (health.older or health.held > held):
        return [MissingSpan(row.serial, "older", "", _safe_wall_text(row.since, row.zone)[:10])]
    return []


def _overlaps(ones: list[MissingSpan], others: list[MissingSpan]) -> list[MissingSpan]:
    """Returns the overlaps of two PCs' spans of older punches.

    A new PC takes for older punches all those that the PCs before it have delivered.
    """
    both = (
        replace(one, first=max(one.first, other.first), last=min(one.last, other.last))
        for one in ones
        for other in others
    )
    return [span for span in both if span.first <= span.last]


def _safe_wall_text(moment: datetime | None, zone: str) -> str:
    """Returns a time as wall-clock text, or "" if it is unknown or absurd, as a PC's may be."""
    return wall_text(moment, zone) if moment and 1 < moment.year < 9999 else ""
