"""The window's side of the timesheet and the staff list."""

from collections.abc import Callable
from datetime import date
from typing import Any, TypeVar

from punchlog.events.problems import combine
from punchlog.pipeline.hub.missing import folder_timesheet
from punchlog.pipeline.pages.context import PageMessage
from punchlog.pipeline.pages.screens.machine_source import MachineSource
from punchlog.pipeline.pages.screens.staff_pages import Handler, staff_pages
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.pipeline.people.requests import AddPunch, StaffRequest
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.queries.timesheets import TimesheetSource
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.setup.context import SetupContext
from punchlog.pipeline.setup.pages.context import WindowContext
from punchlog.pipeline.setup.pages.machine_people import PcMachines
from punchlog.stages.people.shared_numbers import PayrollNumbers, SharedNumber
from punchlog.stages.status.missing import MissingReason
from punchlog.stages.timesheet.query import TimesheetQuery

T = TypeVar("T")


class PcStaff(StaffSource):
    """The people of this PC's machines."""

    visit: WindowContext

    def today(self) -> date:
        return self.visit.now().astimezone().date()

    async def run(self, work: Callable[[], T]) -> T:
        return await self.visit.run(lambda window: work())

    async def timesheet_source(
        self, query: TimesheetQuery, *, of_all_branches: bool = False
    ) -> TimesheetSource:
        return await self.run(lambda: folder_timesheet(self.store, query))

    async def shared_numbers(self) -> list[SharedNumber]:
        return await self.run(lambda: _shared_numbers(self.store))

    def missing_message(self, reason: MissingReason) -> PageMessage:
        return self.visit.worded(combine(reason.message, reason.remedy), reason.machine)

    def machine_source(self) -> MachineSource:
        return PcMachines(self.visit, self.store)

    async def perform(self, request: StaffRequest) -> Result:
        ask = SetupContext.ask_and_send if isinstance(request, AddPunch) else SetupContext.ask
        return await self.visit.run(ask, request)


def _shared_numbers(store: ReadOnlyStore) -> list[SharedNumber]:
    office = store.office()
    profiles = {serial: state.profile for serial, state in office.machines.items()}
    return PayrollNumbers(office.pc.people.saved, profiles, office.destination_settings).shared(
        office.machines
    )


async def _call(handler: Handler, visit: WindowContext) -> Any:
    return await handler(PcStaff(visit, visit.window.folder))


PAGES = staff_pages(_call)
