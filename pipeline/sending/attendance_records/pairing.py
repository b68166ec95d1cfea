"""Reads some people's punches from all the open logs, and has the timesheet pair them."""

from collections.abc import Iterator
from functools import partial

from punchlog.events.attendance import parse_attendance
from punchlog.events.people import Person
from punchlog.events.punch import without_zeros
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import Logs
from punchlog.stages.attendance_records.wanted import WantedRecords, wanted_records
from punchlog.stages.delivery.listing import Row
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.timesheet.building import TimesheetInput
from punchlog.stages.timesheet.gathering import MARGINS, MachinePunches
from punchlog.stages.timesheet.times import day_text


async def pair(
    logs: Logs, staff: StaffList, people: list[Person], days: range
) -> list[WantedRecords]:
    """Returns the records that these people should have on these days."""
    numbers = {without_zeros(n) for p in people for n in (p.number, *(e.staff for e in p.numbers))}
    readers = [_Reader(journal, numbers) for journal in logs.journals.values() if journal.is_open]
    saved = logs.system_log.state.people
    given = TimesheetInput(
        first_day=day_text(days[0]),
        last_day=day_text(days[-1]),
        now=logs.time.utc(),
        machines=[reader.machine() for reader in readers],
        staff=staff,
        people=saved,
        rules=logs.attendance if saved.attendance is None else parse_attendance(saved.attendance),
    )
    # The timesheet reads without waiting, so it runs again if it asks for days not yet fetched.
    for margin in MARGINS:
        for reader in readers:
            await reader.fetch(range(days.start - margin, days.stop + margin))
        rows = {reader.serial: reader.rows() for reader in readers}
        found = wanted_records(given, people, rows)
        if not any(reader.lacks_days for reader in readers):
            break
    return found


class _Reader:
    """Holds one machine's punches under some staff numbers, for the days fetched so far."""

    def __init__(self, journal: Journal, numbers: set[str]) -> None:
        self._journal, self._numbers, self.serial = journal, numbers, journal.serial
        self._by_day: dict[str, list[Row]] = {}
        self.lacks_days = False

    def machine(self) -> MachinePunches:
        profile, corrections = self._journal.state.profile, self._journal.state.corrections
        return MachinePunches(self.serial, profile.name, profile.zone, corrections, self._read)

    async def fetch(self, days: range) -> None:
        new = [day for day in map(day_text, days) if day not in self._by_day]
        self._by_day |= await self._journal.in_turn(partial(self._fetch, new))
        self.lacks_days = False

    def _fetch(self, days: list[str]) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {day: [] for day in days}
        for day, rows in self._journal.day_rows(days):
            found[day] = [row for row in rows if without_zeros(row[1].staff) in self._numbers]
        return found

    def _read(self, days: list[str]) -> list[tuple[str, list[Row]]]:
        self.lacks_days |= any(day not in self._by_day for day in days)
        return [(day, rows) for day in days if (rows := self._by_day.get(day))]

    def rows(self) -> Iterator[Row]:
        return (row for rows in self._by_day.values() for row in rows)
