"""The hub's side of the screen that finds punches."""

from collections.abc import Awaitable, Callable
from datetime import date
from functools import partial

from msgspec.structs import replace
from starlette.responses import Response

from punchlog.events.fleet import Branch, Company, MachineRow
from punchlog.events.spans import Spans, has
from punchlog.pipeline.hub import punches
from punchlog.pipeline.hub.actions.showing import audit_download
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.hub.pages.machines import recent_days
from punchlog.pipeline.pages.context import Page, PageMessage
from punchlog.pipeline.pages.screens.punches import download_punches, show_punches
from punchlog.pipeline.pages.screens.search import Choices, PunchSource, Scope
from punchlog.pipeline.queries.finding import SearchedLog
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.places import last_stay
from punchlog.stages.hub.tables import waiting_lines
from punchlog.stages.hub.uploads import kept_only_on_hub
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.status.missing import MissingReason

SUGGESTED_MACHINES_MAX = 200


class CompanyPunches(PunchSource):
    """The punches of one of the companies or branches that the user may see."""

    visit: HubContext
    _query: punches.PunchQuery

    def __init__(self, visit: HubContext) -> None:
        super().__init__(visit)
        self._kept: dict[SearchedLog, Spans] = {}

    def today(self) -> date:
        return date.fromisoformat(recent_days(self.visit.now(), self.visit.branches)[-1])

    def places(self) -> dict[str, Choices]:
        companies = self.visit.all_companies
        choices = {row.id: [(row.id, f"{row.name}: all branches")] for row in companies}
        for row in self.visit.all_branches:
            choices[row.company].append((row.id, _label(row)))
        return {_label(row): choices[row.id] for row in companies}

    async def scope(self, place: str, machine: str, days: Selection) -> Scope:
        visit, hub, fleet = self.visit, self.visit.hub, self.visit.hub.fleet
        place = place or ("" if machine else visit.all_companies[0].id)
        company, branch = ("", place) if place.startswith("br_") else (place, "")
        chosen = replace(days, serial=machine)
        query = self._query = punches.query_of(hub, visit.actor, company, chosen, branch, "")
        logs = punches.searched_logs(hub, query)
        by_serial = {log.replica.serial: log for log in logs}
        names = [fleet.companies[query.company].name]
        names += [fleet.branches[query.branch].name] if query.branch else []
        names += [log.machine_name for log in logs] if machine else []
        on_pcs = [
            (by_serial[row.serial], line.where, _zone_on(fleet, row, line.connector), line.group)
            for line in waiting_lines(visit.view_of(query.company))
            if line.connector and (row := fleet.machine(line.group.machine))
            if row.serial in by_serial
        ]
        return Scope(
            logs,
            names,
            [missing_message(fleet, query.company, e) for e in await punches.missing(hub, query)],
            query.branch or query.company,
            [(log.replica.serial, log.machine_name) for log in logs[:SUGGESTED_MACHINES_MAX]],
            on_pcs,
        )

    def state_of(self, log: SearchedLog, number: int, state: str) -> str:
        if log not in self._kept:
            self._kept[log] = kept_only_on_hub(log.replica.state.ledger)
        return "kept" if has(self._kept[log], number) else state

    async def note_download(self) -> None:
        await audit_download(self.visit.hub, self.visit.actor, self._query)


def missing_message(fleet: Fleet, company: str, reason: MissingReason) -> PageMessage:
    """Words what a company lacks, with its branch, and a button to where it can be mended."""
    text = reason.message
    if (row := fleet.machines.get(reason.machine)) and row.company == company:
        text = f"{fleet.branches[row.branch].name}: {text}"
    buttons = {"held": ("waiting", "Review"), "parked": ("waiting", "Review")}
    buttons["older"] = "older", "Bring in"
    button = buttons.get(reason.kind, ("troubles", "See the machine"))
    return PageMessage(text, [button], reason.machine)


def _zone_on(fleet: Fleet, row: MachineRow, pc_id: str) -> str:
    """Returns the zone that the machine last had in this PC's branch."""
    pc = fleet.connectors[pc_id]
    return (last_stay(fleet, row.serial, pc.company, pc.branch) or row).zone


def _label(row: Company | Branch) -> str:
    return f"{row.name} (archived)" if row.is_archived else row.name


async def _show(
    screen: Callable[[PunchSource], Awaitable[Response]], visit: HubContext
) -> Response:
    if not visit.all_companies:
        return visit.show("needs_branch")
    return await screen(CompanyPunches(visit))


PAGES: tuple[Page[HubContext], ...] = (
    Page("/punches", partial(_show, show_punches)),
    Page("/punches.csv", partial(_show, download_punches)),
)
