"""The staff list's records and events.

They are in the system log of a PC or a hub's company, except for `StaffMapped`, which is a
machine's. Only what a person has entered is stored. `stages/people/staff_list.py` joins that with
the names that the machines give.
"""

from typing import Any, Literal

from msgspec import Struct

from punchlog.events import privacy
from punchlog.events.facts import DayRange, Event
from punchlog.events.privacy import Kept
from punchlog.events.words import count

Mark = Literal["leave", "leave_first_half", "leave_second_half", "duty"]
MARKS: dict[Mark, str] = {
    "leave": "Leave",
    "leave_first_half": "Leave in the first half",
    "leave_second_half": "Leave in the second half",
    "duty": "Duty elsewhere",
}
# What a roster has for a day off, in place of a shift's name.
DAY_OFF = "Off"
# In a roster's row of a month, a day that it says nothing of.
NOT_ROSTERED = "."
# A staff number on the machine, a punch's number, and the person's number or "" for none.
MappingRow = tuple[str, int, str]


class MachineNumber(Struct, frozen=True, omit_defaults=True):
    """A staff number under which machines know a person. An empty day leaves that end open."""

    staff: str
    # Empty means every machine on which the number has this person's name, or none.
    serial: str = ""
    first_day: str = ""
    last_day: str = ""

    def covers(self, day: str) -> bool:
        return self.first_day <= day <= (self.last_day or day)


class Person(Struct, frozen=True, omit_defaults=True, gc=False):
    """One person on the staff list."""

    # Permanent, unlike the number, which can change or pass to a joiner.
    id: str
    # The number by which payroll knows the person.
    number: str
    name: str = ""
    department: str = ""
    # The first and the last day of employment. Empty means unknown.
    joined: str = ""
    left: str = ""
    # Punches under these numbers are the person's, and are delivered under `number`.
    numbers: tuple[MachineNumber, ...] = ()
    # Names that the person has on machines, which need not be like `name`.
    other_names: tuple[str, ...] = ()
    # Enrolled on a machine, but never absent, like a visitor or the machine's installer.
    is_not_staff: bool = False

    def is_employed(self, day: str) -> bool:
        return self.joined <= day <= (self.left or day)

    @property
    def title(self) -> str:
        """The person as a message names them, such as "Asha Rao (42)"."""
        return f"{self.name} ({self.number})" if self.name else self.number


class PeopleSaved(Event, frozen=True, tag="people_saved"):
    """These people were added to the staff list, or took the place of those with their ids."""

    people: list[Person]
    by: privacy.User

    def describe(self, name: str) -> str:
        who = self.people[0].title if len(self.people) == 1 else f"{len(self.people):,} people"
        return f"Saved {who} in the staff list"


class PeopleMerged(Event, frozen=True, tag="people_merged"):
    """Two entries of the staff list were one person. The first is gone, and the second stays."""

    person: str
    into: str
    by: privacy.User

    def describe(self, name: str) -> str:
        return "Merged two entries of the staff list that were one person"


class DaysMarked(Event, frozen=True, tag="days_marked"):
    """Some days of a person were marked as leave or duty elsewhere. No mark clears them."""

    person: str
    days: Kept[DayRange]
    mark: Kept[Mark | None]
    reason: privacy.FreeText
    by: privacy.User

    def describe(self, name: str) -> str:
        what = f"Marked as {MARKS[self.mark].lower()}" if self.mark else "Cleared the marks of"
        return f"{what} a person's days from {' to '.join(self.days)}"


class RosterSet(Event, frozen=True, tag="roster_set"):
    """These people's shifts in one month, which replace any that they had in it."""

    month: Kept[str]
    # Each one-letter code in `rows` -> a shift's name, or `DAY_OFF`.
    shifts: dict[str, str]
    # A person's id -> a code or `NOT_ROSTERED` for each day. A year of these stays small.
    rows: dict[str, str]
    by: privacy.User

    def describe(self, name: str) -> str:
        return f"Set {count(len(self.rows), 'row')} of the roster of {self.month}"


class AttendanceSet(Event, frozen=True, tag="attendance_set"):
    """A hub's company has these rules, as under [attendance]. A PC has them in its settings."""

    table: dict[str, Any] | None
    by: privacy.User

    def describe(self, name: str) -> str:
        return "Removed the attendance rules" if self.table is None else "Set the attendance rules"


class StaffMapped(Event, frozen=True, tag="staff_mapped"):
    """The numbers under which the next batch's punches go, where that has changed.

    With these, the log alone says what was sent, whatever the staff list has become since.
    """

    # Each holds for that punch, and for the later ones of its staff number.
    onwards: privacy.Mappings[list[MappingRow]]
    # Each holds for that punch alone, as later ones have been delivered already.
    single: privacy.Mappings[list[MappingRow]]

    def describe(self, name: str) -> str:
        changes = count(len(self.onwards) + len(self.single), "staff number")
        return f"Changed the number that the destination gets for {changes}, by the staff list"
