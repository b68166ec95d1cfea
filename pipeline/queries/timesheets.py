"""Reads the timesheet and the staff list of a data folder: a PC's, or that of a hub's company.

It opens the logs anew and takes no lock, so a command, the window and the hub all use it, on any
thread, while punches go on arriving.
"""

from collections.abc import Iterator
from datetime import date, datetime
from math import inf
from pathlib import Path
from statistics import median

from msgspec import Struct

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.attendance import parse_attendance
from punchlog.events.clock import wall_text
from punchlog.events.failures import UsageError
from punchlog.events.punch import without_zeros
from punchlog.events.settings import Attendance
from punchlog.events.timesheet import Timesheet
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.replica import LookupNeeds, Replica
from punchlog.pipeline.runtime.settings import HUB_MARK, load_file
from punchlog.stages.hub.stays import BranchHistory
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.finding import person_filter
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.status.missing import MissingReason
from punchlog.stages.timesheet import times
from punchlog.stages.timesheet.building import TimesheetInput, make_timesheet
from punchlog.stages.timesheet.days import Unread
from punchlog.stages.timesheet.gathering import MARGINS, MachinePunches
from punchlog.stages.timesheet.query import TimesheetQuery

# A timesheet is built in memory, and this many punches take about 700 MB.
PUNCHES_MAX = 2_000_000
# A machine with this many punches on a usual day has some on every working day.
BUSY_PUNCHES = 10


class TimesheetSource(Struct, frozen=True, kw_only=True):
    """A query, with all that it needs apart from the logs. The hub can hand one to a command."""

    query: TimesheetQuery
    folder: str
    now: datetime
    # What the query's days lack, to show; and what `days_around` lack, to find pending days.
    missing: list[MissingReason]
    missing_around: list[MissingReason]
    # The id of the only branch whose days are wanted, and each machine's branches by serial.
    branch: str = ""
    histories: dict[str, BranchHistory] = {}

    def read(self) -> Timesheet:
        """Builds the timesheet. It blocks. Raises `UsageError` and `StorageError`."""
        query = self.query
        needs = LookupNeeds(query.days_around(MARGINS[-1]))
        store = ReadOnlyStore(DataFolder(Path(self.folder)), needs)
        replicas = [store.replica(query.serial)] if query.serial else store.replicas(None)
        _check_size(replicas, query)
        given = TimesheetInput(
            first_day=query.first_day,
            last_day=query.last_day,
            now=self.now,
            machines=[self._machine(replica) for replica in replicas],
            staff=read_staff(store),
            people=store.replica(None).state.people,
            rules=read_rules(store),
            unread=[
                *(each for reason in self.missing_around for each in _unread(reason)),
                *filter(None, map(_after_last_file, replicas)),
            ],
            records_begin=min(map(_records_begin, replicas), default=""),
            is_wanted=person_filter(query.staff, query.department),
            is_of_branch=bool(self.branch),
            is_partial=bool(query.serial),
            explains=query.explains,
        )
        return make_timesheet(given)

    def _machine(self, replica: Replica) -> MachinePunches:
        state, serial = replica.state, replica.serial
        name, zone = state.profile.name or serial, state.profile.zone
        machine = MachinePunches(serial, name, zone, state.corrections, replica.day_rows)
        if history := self.branch and self.histories.get(serial):
            machine.is_in_branch = history.branches[-1] == self.branch
            machine.was_in_branch = lambda time: history.branch_on(time) == self.branch
        return machine


def read_staff(store: ReadOnlyStore) -> StaffList:
    profiles = {each.serial: each.state.profile for each in store.replicas(None)}
    return StaffList(store.replica(None).state.people.saved, profiles)


def read_rules(store: ReadOnlyStore) -> Attendance | None:
    """Returns the attendance rules of a PC or of a company. Raises `UsageError`."""
    if (store.folder.root / HUB_MARK).exists():
        table = store.replica(None).state.people.attendance
        return None if table is None else parse_attendance(table)
    # The key of another PC must not keep a person from a sheet, so the pairing is not opened.
    return load_file(store.folder, SystemDisk()).attendance


def _check_size(replicas: list[Replica], query: TimesheetQuery) -> None:
    punches = sum(sum(replica.counts(query.days).values()) for replica in replicas)
    if punches > PUNCHES_MAX and not (query.staff or query.department):
        text = f"Those days have over {PUNCHES_MAX:,} punches. Choose fewer days, or a department."
        raise UsageError(text)


def _records_begin(replica: Replica) -> str:
    """Returns the first day on which a lack of punches from a machine means that none were made."""
    profile, marks = replica.state.profile, replica.state.watermarks
    added = wall_text(marks.start, profile.zone)[:10] if marks.start else str(date.max)
    days = [added, *(first for first, _ in marks.older_asked)]
    # A file, or a PC's backfill, does not say which days it covers. Its months are taken as whole.
    if not marks.older_asked or profile.imports:
        counted = replica.counts(Selection(last_day=added))
        days += [f"{day[:7]}-01" for day in counted if day < added][:1]
    return min(days)


def _after_last_file(replica: Replica) -> Unread | None:
    """Returns the time after a busy machine's files end, as a file may be imported weeks late.

    Where few people punch, a day with no punch is no sign that anything is missing.
    """
    profile = replica.state.profile
    ends = [each.file_days[1] for each in profile.imports if each.file_days and not each.is_undone]
    if profile.brand != "file" or profile.removed or not ends:
        return None
    last = times.day_number(max(ends))
    counts = replica.counts(
        Selection(first_day=times.day_text(max(last - 14, 1)), last_day=max(ends))
    )
    if not counts or (usual := median(counts.values())) < BUSY_PUNCHES:
        return None
    # If the last day is whole, only its nights can lack punches, and those end by the next noon.
    is_whole = counts.get(max(ends), 0) >= 0.75 * usual
    begins = (last + 1) * times.DAY + 11 * times.HOUR if is_whole else last * times.DAY
    return Unread(begins, inf, f"The files of {profile.name} end on {max(ends)}.", replica.serial)


def _unread(reason: MissingReason) -> Iterator[Unread]:
    staff = tuple(map(without_zeros, reason.staff))
    for first, last in reason.periods:
        begins, ends = _wall(first, -inf, 0), _wall(last, inf, times.DAY - 1)
        yield Unread(begins, ends, reason.message, reason.machine, staff)


def _wall(text: str, if_open: float, into_day: int) -> float:
    """Returns the wall time of a time, or of a day's start or end."""
    try:
        return times.wall_of(datetime.fromisoformat(text)) + (into_day if len(text) <= 10 else 0)
    except ValueError:
        # It is empty, or a PC has reported nonsense, and then no day can be ruled out.
        return if_open
