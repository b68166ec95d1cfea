"""What people have entered about the staff: the list, marked days, rosters and the rules."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import people
from punchlog.events.line import Line
from punchlog.events.people import NOT_ROSTERED, DaysMarked, Person

_DAYS_MAX = 31


class Roster(Struct):
    """One month's roster, in the form of `RosterSet`."""

    shifts: dict[str, str] = {}
    rows: dict[str, str] = {}

    def of(self, person_id: str) -> dict[int, str]:
        """Returns a person's shift or `DAY_OFF`, by day of the month."""
        codes = enumerate(self.rows.get(person_id, ""), 1)
        return {day: self.shifts[code] for day, code in codes if code != NOT_ROSTERED}

    def code_of(self, shift: str) -> str:
        """Returns a shift's code, and gives it one if it has none."""
        known = (code for code, name in self.shifts.items() if name == shift)
        code = next(known, chr(ord("a") + len(self.shifts)))
        self.shifts[code] = shift
        return code


class People(Struct):
    """Projects the staff list's events, which are in the system log."""

    # By id.
    saved: dict[str, Person] = {}
    # A person's id -> their marks, of which a later one overrides an earlier.
    marks: dict[str, list[DaysMarked]] = {}
    # By month.
    rosters: dict[str, Roster] = {}
    attendance: dict[str, Any] | None = None
    # Counts the changes of `saved`, so that what is derived from it can be cached.
    edition: int = 0

    def on_people_saved(self, event: people.PeopleSaved, line: Line) -> None:
        self.saved |= {person.id: person for person in event.people}
        self.edition += 1

    def on_people_merged(self, event: people.PeopleMerged, line: Line) -> None:
        self.saved.pop(event.person, None)
        self.edition += 1
        if marks := self.marks.pop(event.person, None):
            moved = [replace(each, person=event.into) for each in marks]
            self.marks[event.into] = moved + self.marks.get(event.into, [])
        for roster in self.rosters.values():
            if row := roster.rows.pop(event.person, None):
                roster.rows.setdefault(event.into, row)

    def on_days_marked(self, event: DaysMarked, line: Line) -> None:
        self.marks.setdefault(event.person, []).append(event)

    def on_roster_set(self, event: people.RosterSet, line: Line) -> None:
        roster = self.rosters.setdefault(event.month, Roster())
        codes = {code: roster.code_of(shift) for code, shift in event.shifts.items()}
        for person_id, row in event.rows.items():
            recoded = (codes.get(code, NOT_ROSTERED) for code in row[:_DAYS_MAX])
            roster.rows[person_id] = "".join(recoded)

    def on_attendance_set(self, event: people.AttendanceSet, line: Line) -> None:
        self.attendance = event.table
