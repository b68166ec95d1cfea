"""What the screens of the timesheet and the staff list need from a site: whose, and how to act."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TypeVar

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.events.people import Person
from punchlog.events.settings import Attendance
from punchlog.pipeline.pages.context import PageContext, PageMessage
from punchlog.pipeline.pages.screens.machine_source import MachineSource
from punchlog.pipeline.pages.screens.search import Choices
from punchlog.pipeline.people.requests import StaffRequest
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.queries.timesheets import TimesheetSource, read_rules, read_staff
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub.access import NotFound
from punchlog.stages.people.shared_numbers import SharedNumber
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.status.missing import MissingReason
from punchlog.stages.timesheet.query import TimesheetQuery

T = TypeVar("T")


@dataclass
class StaffRecords:
    """The staff list and the attendance rules of an office or a company."""

    staff: StaffList
    rules: Attendance | None
    # Each machine's name by its serial.
    machines: dict[str, str]
    departments: list[str]

    def person(self, person_id: str) -> Person:
        """Returns the person with this id. Raises `NotFound`."""
        if found := self.staff.everyone.get(person_id):
            return found
        raise NotFound("That person is not on the staff list. They may have been merged.")

    def query_for(self, person_id: str, number: str) -> dict[str, str]:
        """Returns how a URL names a person. One known only by punches is not listed by id."""
        return {"person": person_id} if person_id in self.staff.everyone else {"number": number}

    def name_for_request(self, person_id: str, number: str) -> str:
        return person_id if person_id in self.staff.everyone else number


class StaffSource(ABC):
    """Gives one request the people of one office or company, which its user may see."""

    def __init__(
        self, visit: PageContext, folder: DataFolder, place: str = "", names: tuple[str, ...] = ()
    ) -> None:
        """On a hub, `place` is the chosen company's or branch's id, and `names` say which it is."""
        self.visit, self.place, self.names = visit, place, names
        # It loads each log once, when first asked, so it does not show what `perform` changes.
        self.store = ReadOnlyStore(folder)

    @abstractmethod
    def today(self) -> date: ...

    @abstractmethod
    async def run(self, work: Callable[[], T]) -> T:
        """Runs blocking work on a thread."""

    @abstractmethod
    async def timesheet_source(
        self, query: TimesheetQuery, *, of_all_branches: bool = False
    ) -> TimesheetSource: ...

    @abstractmethod
    async def shared_numbers(self) -> list[SharedNumber]: ...

    @abstractmethod
    def missing_message(self, reason: MissingReason) -> PageMessage:
        """Words what some days lack, with a button to where that can be mended."""

    @abstractmethod
    async def perform(self, request: StaffRequest) -> Result:
        """Carries out a request as the user. Raises `PunchlogError`."""

    @abstractmethod
    def machine_source(self) -> MachineSource: ...

    def places(self) -> dict[str, Choices]:
        """Returns, by company, the places to choose from. A PC has none."""
        return {}

    def companies(self) -> tuple[Choices, str]:
        """Returns the companies to choose from, and the chosen one's id. A PC has none."""
        return [], ""

    async def note_download(self, query: TimesheetQuery) -> None:  # noqa: B027
        """Records that a timesheet was downloaded, where there is an audit trail."""

    async def do(self, request: StaffRequest) -> Result:
        """Carries out a request, and has the next page show its result."""
        return self.visit.report(await self.perform(request))

    async def records(self) -> StaffRecords:
        return await self.run(partial(_read_records, self.store))

    def link(self, path: str, /, **query: object) -> str:
        """Returns the URL of another page about the same place."""
        return self.visit.link(path, **{"place": self.place} | query)


def _read_records(store: ReadOnlyStore) -> StaffRecords:
    staff = read_staff(store)
    machines = {e.serial: e.state.profile.name or e.serial for e in store.replicas(None)}
    # A filter ignores case, so two spellings of a department are one choice.
    spellings = {each.department.casefold(): each.department for each in staff.everyone.values()}
    departments = [spellings[key] for key in sorted(spellings) if key]
    return StaffRecords(staff, read_rules(store), machines, departments)
