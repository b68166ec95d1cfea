"""Brings the destination's records into line with the logs, around some punches.

It reads both sides afresh each time, so it may be stopped anywhere and run again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from punchlog.events.attendance_records import (
    REFUSED,
    OpenRecord,
    SupportsAttendanceRecords,
    WrittenRecord,
)
from punchlog.events.delivery import UNKNOWN_STAFF
from punchlog.events.punch import without_zeros
from punchlog.events.spans import has
from punchlog.pipeline.runtime.logs import Logs
from punchlog.pipeline.sending.attendance_records.pairing import pair
from punchlog.stages.attendance_records.planning import PersonPlan
from punchlog.stages.attendance_records.wanted import LoggedPunch, WantedRecords
from punchlog.stages.timesheet.times import DAY, day_number

# A record that a punch bears on begins within this many days of it, in any zone.
MARGIN_DAYS = 2
DAYS_AT_ONCE = 31
# A wrong clock may date a punch in any year.
_FIRST_DAY, _LAST_DAY = "1971", "3000"

# A serial, and a punch's number in that machine's log.
PunchNumber = tuple[str, int]


class Around(NamedTuple):
    """A person and a day, as one of their punches names them."""

    serial: str
    staff: str
    wall_time: str


class RecordWriter:
    """Writes the records for one batch or one correction.

    With `sends_queue`, queued punches on those days make records too. That spares writing a record
    open for one batch, and closing it for the next.
    """

    def __init__(
        self, logs: Logs, destination: SupportsAttendanceRecords, to: str, *, sends_queue: bool
    ) -> None:
        self._logs, self._destination, self._to = logs, destination, to
        self._sends_queue = sends_queue
        # For each punch that was looked at: "" if the destination has it, or else why not.
        self.codes: dict[PunchNumber, str] = {}
        # The dismissed or voided punches that a record still has.
        self.left_in: set[PunchNumber] = set()

    async def write(self, places: Iterable[Around], resent: Collection[PunchNumber] = ()) -> None:
        """Raises `Failure`. A punch in `resent` puts back a record that somebody has deleted."""
        # The staff list and a company's rules are in the system log.
        await self._logs.system_log.open()
        await self._destination.wait_for_unanswered()
        staff, by_day = self._logs.staff_list(), defaultdict(list)
        for each in sorted(set(places)):
            if _FIRST_DAY < (day := each.wall_time[:10]) < _LAST_DAY:
                by_day[day_number(day)].append(staff.person_at(*each))
        for days in _runs_of(sorted(by_day)):
            people = {person.id: person for day in days for person in by_day[day]}
            wider = range(days[0] - MARGIN_DAYS, days[-1] + MARGIN_DAYS + 1)
            await self._write(await pair(self._logs, staff, [*people.values()], wider), resent)

    async def _write(self, people: list[WantedRecords], resent: Collection[PunchNumber]) -> None:
        destination = self._destination
        first = min(each.first for each in people) - MARGIN_DAYS * DAY
        last = max(each.last for each in people) + MARGIN_DAYS * DAY
        written = await destination.written.load(first, last)
        plans = await self._plan(people, written, first, last, resent)
        forgotten = {id(each) for plan in plans for each in plan.forgotten}
        written = [each for each in written if id(each) not in forgotten]
        written += (each for plan in plans for each in plan.adopted)

        for change in (change for plan in plans for change in plan.changes):
            change.record.next_times, change.record.is_being_deleted = (
                change.times,
                not change.times,
            )
        await destination.written.save(written, first, last)
        await self._note_open_records(plans)
        try:
            for plan in plans:
                await self._change(plan, written)
            await self._create(plans, written)
        finally:
            await destination.written.save(written, first, last)
        await destination.written.save_outstanding()

        for plan in plans:
            self._note(plan.wanted, "")
            self.codes |= plan.left_out(_times_of(plan.wanted, resent))
            self.left_in |= plan.left_in()

    async def _plan(
        self,
        people: list[WantedRecords],
        written: list[WrittenRecord],
        first: int,
        last: int,
        resent: Collection[PunchNumber],
    ) -> list[PersonPlan]:
        """Reads the destination, and returns a plan for each person whom it knows."""
        employees = await self._destination.employees({b for each in people for b in each.badges})
        by_badge, by_employee = defaultdict(list), defaultdict(list)
        for record in written:
            by_badge[record.badge].append(record)
            by_employee[record.employee].append(record)
        known = []
        for each in people:
            theirs = [record for badge in each.badges for record in by_badge[badge]]
            if badge := next((badge for badge in each.badges if badge in employees), None):
                employee = employees[badge]
            elif theirs and not self._sends_queue:
                # The records of somebody who has since been archived still follow a void.
                badge, employee = theirs[-1].badge, theirs[-1].employee
            else:
                self._note(each, UNKNOWN_STAFF)
                continue
            theirs += (r for r in by_employee[employee] if r.badge not in each.badges)
            known.append((each, badge, employee, theirs))
        if not known:
            return []
        ids = [record.id for *_, theirs in known for record in theirs]
        stored = await self._destination.records({each[2] for each in known}, first, last, ids)
        by_id, stored_of = {each.id: each for each in stored}, defaultdict(list)
        for found in stored:
            stored_of[found.employee].append(found)
        plans = []
        for each, badge, employee, theirs in known:
            plans.append(plan := PersonPlan(each, badge, employee, stored_of[employee]))
            plan.recognise(theirs, by_id, _times_of(each, resent))
            plan.decide(partial(self._is_for_here, each.person.number))
        return plans

    def _is_for_here(self, number: str, punch: LoggedPunch) -> bool:
        """Whether a punch is on its way, or was delivered here under the person's number."""
        if punch.state == "queued":
            return self._sends_queue
        state, staff = self._logs.journals[punch.serial].state, punch.staff
        sent_as = state.mapping.of(punch.number, staff) or staff
        was_received = has(state.ledger.received.get(self._to, []), punch.number)
        return was_received and without_zeros(sent_as) == without_zeros(number)

    async def _note_open_records(self, plans: list[PersonPlan]) -> None:
        """Saves which records are to be open, so that one is closed if no exit comes."""
        open_records = (await self._destination.written.outstanding()).open_records
        for plan in plans:
            wanted = plan.wanted
            if wanted.ends_open:
                entry = wanted.records[-1].punches[0]
                where = entry.serial, entry.staff, entry.wall_time
                open_records[wanted.person.id] = OpenRecord(*where, wanted.expires)
        await self._destination.written.save_outstanding()

    async def _change(self, plan: PersonPlan, written: list[WrittenRecord]) -> None:
        outstanding = await self._destination.written.outstanding()
        for change in plan.changes:
            record, was_open = change.record, change.record.times.is_open
            change.is_done = await self._destination.change(record, change.times)
            record.next_times, record.is_being_deleted = None, False
            if not change.is_done:
                plan.unwritten += [(change.wanted, REFUSED)] if change.wanted else []
            elif change.times:
                record.times = change.times
            else:
                written.remove(record)
            if change.is_done and was_open and not plan.wanted.ends_open:
                outstanding.open_records.pop(plan.wanted.person.id, None)

    async def _create(self, plans: list[PersonPlan], written: list[WrittenRecord]) -> None:
        new = [(plan, record) for plan in plans for record in plan.new]
        ids = await self._destination.create([(plan.employee, each.times) for plan, each in new])
        for (plan, record), its_id in zip(new, ids, strict=True):
            if its_id is None:
                plan.unwritten.append((record, REFUSED))
            else:
                written.append(WrittenRecord(its_id, plan.badge, plan.employee, record.times))

    def _note(self, wanted: WantedRecords, code: str) -> None:
        self.codes |= {(p.serial, p.number): code for each in wanted.records for p in each.punches}


def _times_of(wanted: WantedRecords, numbers: Collection[PunchNumber]) -> set[int]:
    """Returns the times of those of a person's punches that have these numbers."""
    punches = (punch for record in wanted.records for punch in record.punches)
    return {each.time for each in punches if (each.serial, each.number) in numbers}


def _runs_of(days: Sequence[int]) -> Iterator[list[int]]:
    """Divides days that are in order into runs that are close together, and not too long."""
    run: list[int] = []
    for day in days:
        if run and (day - run[-1] > 2 * MARGIN_DAYS or day - run[0] >= DAYS_AT_ONCE):
            yield run
            run = []
        run.append(day)
    if run:
        yield run
