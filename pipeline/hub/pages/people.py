"""The hub's side of the timesheet and the staff list."""

from collections.abc import Callable
from datetime import date
from typing import Any, TypeVar

import anyio
from msgspec.structs import replace

from punchlog.pipeline.hub import punches
from punchlog.pipeline.hub.actions.people import timesheet_source
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.hub.pages.machine_people import CompanyMachines
from punchlog.pipeline.hub.pages.punches import CompanyPunches, missing_message
from punchlog.pipeline.hub.requests import ForCompany
from punchlog.pipeline.pages.context import PageMessage
from punchlog.pipeline.pages.screens.machine_source import MachineSource
from punchlog.pipeline.pages.screens.search import Choices
from punchlog.pipeline.pages.screens.staff_pages import Handler, staff_pages
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.pipeline.people.requests import StaffRequest
from punchlog.pipeline.queries.timesheets import TimesheetSource
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.shared_numbers import SharedNumber
from punchlog.stages.status.missing import MissingReason
from punchlog.stages.timesheet.query import TimesheetQuery

T = TypeVar("T")


class CompanyStaff(StaffSource):
    """The people of the company, or of the branch's company, that the URL's `place` names."""

    visit: HubContext

    def __init__(self, visit: HubContext) -> None:
        """Raises `NotFound` for a place that the user may not see."""
        hub, place = visit.hub, visit.asked("place") or visit.all_companies[0].id
        company, branch = ("", place) if place.startswith("br_") else (place, "")
        self._chosen = chosen = punches.query_of(hub, visit.actor, company, Selection(), branch, "")
        self._company = hub.companies[chosen.company]
        names = [hub.fleet.companies[chosen.company].name]
        names += [hub.fleet.branches[chosen.branch].name] if chosen.branch else []
        super().__init__(visit, self._company.folder, chosen.branch or chosen.company, tuple(names))

    def today(self) -> date:
        return CompanyPunches(self.visit).today()

    def places(self) -> dict[str, Choices]:
        return CompanyPunches(self.visit).places()

    def companies(self) -> tuple[Choices, str]:
        return [(row.id, row.name) for row in self.visit.all_companies], self._chosen.company

    async def run(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work)

    async def timesheet_source(
        self, query: TimesheetQuery, *, of_all_branches: bool = False
    ) -> TimesheetSource:
        place = replace(self._chosen, days=query.days)
        if of_all_branches:
            place = replace(place, serials=None, branch="")
        return await timesheet_source(self.visit.hub, place, query)

    async def shared_numbers(self) -> list[SharedNumber]:
        return self._company.shared_numbers()

    def missing_message(self, reason: MissingReason) -> PageMessage:
        return missing_message(self.visit.hub.fleet, self._chosen.company, reason)

    def machine_source(self) -> MachineSource:
        return CompanyMachines(self.visit, self._chosen.company)

    async def perform(self, request: StaffRequest) -> Result:
        return await self.visit.perform(ForCompany(self._chosen.company, request))

    async def note_download(self, query: TimesheetQuery) -> None:
        text = f"Downloaded the timesheet of {query.first_day} to {query.last_day}"
        await self.visit.hub.audit(self.visit.actor.name, self._chosen.company, text)


async def _call(handler: Handler, visit: HubContext) -> Any:
    if not visit.all_companies:
        return visit.show("needs_branch")
    if visit.request.method == "POST" and not visit.error:
        # Some forms ask a question before they act, and a reader must not be asked it.
        visit.actor.must_be_no_reader()
    return await handler(CompanyStaff(visit))


PAGES = staff_pages(_call)
