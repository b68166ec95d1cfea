"""Finds punches by person and day in several machines' logs, for a PC's pages and the hub's.

Held and dismissed punches are kept apart from those that count for payroll, so that no file of the
latter can ever hold one.
"""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from heapq import nlargest
from typing import Any

from punchlog.events.clock import shifted
from punchlog.events.people import Person
from punchlog.events.punch import without_zeros
from punchlog.pipeline.runtime.replica import Replica
from punchlog.stages.delivery.listing import Row
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.finding import person_filter
from punchlog.stages.people.search import names_by_number, numbers_meant
from punchlog.stages.people.shared_numbers import UNMAPPED, PayrollNumbers
from punchlog.stages.runs import numbered

LEFT_OUT = ("held", "dismissed")
# For more people than this, reading whole days is quicker than looking each person up.
LOOKED_UP_MAX = 8


@dataclass(eq=False)
class SearchedLog:
    """One machine's log, and which of its punches belong to the place that is searched."""

    replica: Replica
    machine_name: str
    # Runs a function that reads the log, off the event loop and not during a write.
    run: Callable[[Callable[[], Any]], Awaitable[Any]]
    # Gives the branch in which a punch with this time and offset was made, or None to leave it out.
    branch_at: Callable[[str, str], str | None] = lambda time, offset: ""
    # Whether `branch_at` leaves no punch out.
    is_whole: bool = True
    # The saved people, and the numbers that are not simply one person's.
    saved: Mapping[str, Person] = field(default_factory=dict)
    numbers: PayrollNumbers = UNMAPPED
    # By staff number without leading zeros. `PunchSearch` fills these in.
    names: dict[str, str] = field(default_factory=dict)
    # The staff numbers that are wanted, likewise. None means everybody.
    people: set[str] | None = None
    # For a search by name: the ids of the wanted people, among those whom `numbers` knows.
    ids: set[str] | None = None

    def name_of(self, staff: str, time: str) -> str:
        person = self.numbers.person_at(self.replica.serial, staff, time)
        return person.name if person else self.names.get(without_zeros(staff), "")

    def is_wanted(self, staff: str, time: str, offset: str) -> bool:
        is_person = self.people is None or without_zeros(staff) in self.people
        if is_person and self.ids is not None:
            person = self.numbers.person_at(self.replica.serial, staff, time)
            is_person = person is None or person.id in self.ids
        return is_person and (self.is_whole or self.branch_at(time, offset) is not None)


Found = tuple[SearchedLog, Row]


class PunchSearch:
    """One search for a person's punches, or everybody's, on some days."""

    def __init__(self, logs: list[SearchedLog], days: Selection, person: str = "") -> None:
        self.logs, self.days = logs, days
        saved, numbers = (logs[0].saved, logs[0].numbers) if logs else ({}, UNMAPPED)
        saved_names = {without_zeros(p.number): p.name for p in saved.values() if p.name}
        own_names = [names_by_number([log.replica.state.profile.names]) for log in logs]
        all_names = {staff: name for each in own_names for staff, name in each.items()}
        by_all_names, by_saved = (
            numbers_meant(person, each) if person else set() for each in (all_names, saved_names)
        )
        fits = person_filter(person)
        watched = [(bare, each.id) for bare, each in numbers.holders() if person and fits(each)]
        by_saved.update(bare for bare, _ in watched)
        is_number = without_zeros(person) in numbers.watched
        for log, names in zip(logs, own_names, strict=True):
            # A machine that gives no names is taken to have the same people as the others.
            log.names = {**(names or all_names), **saved_names} if saved else names or all_names
            if person:
                log.people = by_saved | (numbers_meant(person, names) if names else by_all_names)
                log.ids = None if is_number else {key for _, key in watched}

    async def counts(self) -> dict[SearchedLog, Counter[str]]:
        """Returns how many punches that count each log has on each day."""
        return {log: await log.run(partial(_counts, log, self.days)) for log in self.logs}

    async def latest(
        self, counts: dict[SearchedLog, Counter[str]], skip: int, count_max: int
    ) -> list[Found]:
        """Returns a page of the punches that count, the latest first. It reads only their days."""
        per_day, days, punches = total_per_day(counts), list[str](), 0
        for day in sorted(per_day, reverse=True):
            if not days and per_day[day] <= skip:
                skip -= per_day[day]
            elif punches < skip + count_max:
                days.append(day)
                punches += per_day[day]
        found: list[Found] = []
        for log in (log for log, its in counts.items() if any(map(its.__contains__, days))):
            window = Selection(first_day=days[-1], last_day=days[0])
            rows = await log.run(partial(_all_rows, log, window))
            found += ((log, row) for row in rows[-skip - count_max :])
            if len(found) > 4 * (skip + count_max):
                found = nlargest(skip + count_max, found, _order)
        return nlargest(skip + count_max, found, _order)[skip:]

    async def by_month(self) -> AsyncIterator[tuple[SearchedLog, list[Row]]]:
        """Yields all the punches that count, a month of one machine at a time."""
        for log in self.logs:
            for month in await log.run(partial(_months, log, self.days)):
                yield log, await log.run(partial(_month_rows, log, month, self.days))

    async def left_out(self) -> list[Found]:
        """Returns the held and dismissed punches, the latest first."""
        found: list[Found] = []
        for log in self.logs:
            ledger = log.replica.state.ledger
            if ledger.held.count or ledger.dismissed.count:
                found += ((log, row) for row in await log.run(partial(_left_out, log, self.days)))
        return sorted(found, key=_order, reverse=True)


def total_per_day(counts: dict[SearchedLog, Counter[str]]) -> Counter[str]:
    total = Counter[str]()
    for each in counts.values():
        total.update(each)
    return total


def _order(found: Found) -> tuple[str, str, int]:
    log, (number, punch, _) = found
    return punch.time, log.replica.serial, number


def _counts(log: SearchedLog, days: Selection) -> Counter[str]:
    # The cached counts are of everybody, and have a corrected punch on the day of its stamp.
    if log.people is None and log.is_whole and not log.replica.state.ledger.shifted:
        left_out = Counter(punch.time[:10] for _, punch, _ in _left_out(log, days))
        return Counter(log.replica.counts(days)) - left_out
    months = (_month_rows(log, month, days) for month in _months(log, days))
    return Counter(punch.time[:10] for rows in months for _, punch, _ in rows)


def _looked_up(log: SearchedLog) -> list[str]:
    """Returns the people to look up one by one, or one empty number to read whole days."""
    # The number 0 is empty without its zeros, and cannot be looked up.
    is_few = log.people and all(log.people) and len(log.people) <= LOOKED_UP_MAX
    return sorted(log.people) if log.people and is_few else [""]


def _months(log: SearchedLog, days: Selection) -> list[str]:
    return sorted({month for staff in _looked_up(log) for month in log.replica.months(days, staff)})


def _all_rows(log: SearchedLog, days: Selection) -> list[Row]:
    return [row for month in _months(log, days) for row in _month_rows(log, month, days)]


def _month_rows(log: SearchedLog, month: str, days: Selection) -> list[Row]:
    """Returns a month's wanted punches that count, in order of time."""
    rows = [
        row
        for staff in _looked_up(log)
        for row in log.replica.month_rows(month, days, staff)
        if row[2] not in LEFT_OUT
    ]
    if log.people is None and log.is_whole:
        return rows
    wanted = (row for row in rows if log.is_wanted(row[1].staff, row[1].time, row[1].offset))
    return sorted(wanted, key=lambda row: (row[1].time, row[0]))


def _left_out(log: SearchedLog, days: Selection) -> list[Row]:
    ledger = log.replica.state.ledger
    return [
        (number, dated, state)
        for state in LEFT_OUT
        for run in getattr(ledger, state)
        for number, punch in numbered([run])
        if is_of_days(days, punch.time, run.hold.shift if run.hold else 0)
        for dated in [ledger.as_dated(number, punch)]
        if log.is_wanted(dated.staff, dated.time, dated.offset)
    ]


def is_of_days(days: Selection, stamp: str, shift: int) -> bool:
    """Returns whether a punch was stamped on these days, or by its `shift` was made on them."""
    if days.has_day(stamp[:10]):
        return True
    try:
        return bool(shift) and days.has_day(shifted(stamp, shift)[:10])
    except (ValueError, OverflowError):
        # A PC may report any text as a time.
        return False
