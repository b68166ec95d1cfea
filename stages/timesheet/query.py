"""The choice of days and people that a timesheet is asked for."""

from datetime import date

from msgspec import Struct

from punchlog.events.clock import DAY
from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.changes import checked_day

DAYS_MAX = 400


class TimesheetQuery(Struct, frozen=True, kw_only=True):
    """Which days and people a timesheet is to have."""

    first_day: str
    last_day: str
    # A person's id, number or name, or part of one.
    staff: str = ""
    department: str = ""
    # A serial, if only that machine's punches are to count.
    serial: str = ""
    # Whether to give the punches and the rules behind each day.
    explains: bool = False

    def __post_init__(self) -> None:
        first, last = (checked_day(self.first_day, "from"), checked_day(self.last_day, "to"))
        if not (first and last):
            raise UsageError(
                at_field("to" if first else "from", "Give the first and the last day.")
            )
        if not 0 <= (date.fromisoformat(last) - date.fromisoformat(first)).days < DAYS_MAX:
            text = f"The last day must be on or after the first, and within {DAYS_MAX} days of it."
            raise UsageError(at_field("to", text))

    @property
    def days(self) -> Selection:
        return Selection(serial=self.serial, first_day=self.first_day, last_day=self.last_day)

    def days_around(self, margin: int = 2) -> Selection:
        """Returns the days with some on each side, into which a shift may reach."""
        first, last = date.fromisoformat(self.first_day), date.fromisoformat(self.last_day)
        first, last = first - margin * DAY, last + margin * DAY
        return Selection(serial=self.serial, first_day=str(first), last_day=str(last))
