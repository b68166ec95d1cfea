"""What the actions on people and punches work with: a PC, or one company of a hub."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from punchlog.events.clock import wall_text
from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.people import Person
from punchlog.events.problems import at_field
from punchlog.events.punch import is_staff_number
from punchlog.events.settings import Attendance, Platform
from punchlog.pipeline.runtime.logs import Logs
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.runtime.settings import find_serial
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.finding import find_people, find_person
from punchlog.stages.people.staff_list import StaffList


@dataclass
class Workplace:
    """The logs, the sender and the attendance rules of an office or a company."""

    sender: Sender
    rules: Attendance | None
    # Saves new rules, in the name of a person.
    save_rules: Callable[[Attendance | None, str], Awaitable[None]]
    # False for a hub's company that has no destination.
    has_destination: bool = True

    @property
    def logs(self) -> Logs:
        return self.sender.logs

    @property
    def is_paired(self) -> bool:
        return isinstance(self.sender.settings, Platform)

    def today(self) -> str:
        zones = (journal.state.profile.zone for journal in self.logs.journals.values())
        return wall_text(self.logs.time.utc(), next(zones, self.logs.world.clock.zone()))[:10]

    def serial_of(self, typed: str, field: str = "machine") -> str:
        """Returns the serial of a machine, in use or not, that was named. Raises `UsageError`."""
        profiles = [(serial, state.profile) for serial, state in self.logs.states().items()]
        profiles.sort(key=lambda each: each[1].removed is not None)
        try:
            return find_serial(typed, {serial: profile.name for serial, profile in profiles})
        except UsageError as error:
            raise UsageError(at_field(field, error.problem)) from None

    async def find(self, typed: str, day: str = "", field: str = "staff") -> Person:
        """Returns the person who was typed, even one known only by punches. Raises `UsageError`."""
        staff, typed = self.logs.staff_list(), typed.strip()
        if not find_people(staff, typed) and is_staff_number(typed):
            for journal in list(self.logs.journals.values()):
                if await journal.in_turn(partial(journal.months, Selection(), typed)):
                    return staff.person_at("", typed, day or self.today())
        return find_person(staff, typed, day, field)

    async def change(self, decision: Callable[[StaffList], Sequence[Event]]) -> Sequence[Event]:
        """Runs a decision on the staff list as it is under the log's lock, and saves its events."""
        events = await self.logs.system_log.decide(
            lambda state, now: decision(self.logs.staff_list())
        )
        # Punches may have been waiting to learn whose they are.
        self.sender.wake()
        return events

    def result(self, *lines: str) -> Result:
        """Returns the result of a change to the staff list."""
        result = Result(list(lines))
        if self.is_paired:
            result.add_warning(
                "This changes only this PC's own timesheet. The platform has its own staff list."
            )
        return result
