"""A finished timesheet, as the commands, the pages and the files show it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Status = Literal["present", "half_day", "absent", "off", "holiday", "incomplete", "pending"]
# Each code of the muster roll -> its meaning.
CODES = {
    "P": "Present",
    "HD": "Half day",
    "A": "Absent",
    "WO": "Weekly off",
    "WOP": "Worked on a weekly off",
    "H": "Holiday",
    "HP": "Worked on a holiday",
    "L": "Leave",
    "HL": "Half a day's leave",
    "HLA": "Half leave, half absent",
    "OD": "Duty elsewhere",
    "MP": "Missing punch",
    "?": "Pending",
}
# Each of a day's `notes` -> its words. These make the day an exception, which a person should see.
EXCEPTIONS = {
    "missing_entry": "No entry punch",
    "missing_exit": "No exit punch",
    "missing_punch": "A punch is missing",
    "odd_punches": "Odd number of punches",
    "long_day": "Unusually long day",
    "outside_shift": "Outside the shift",
    "not_employed": "Before joining or after leaving",
    "punched_on_leave": "Punched on a day of leave",
}
NOTES = EXCEPTIONS | {
    "added": "Punch added",
    "voided": "Punch voided",
    "parked": "Refused",
    "queued": "Waiting to be sent",
}


class TimesheetDay(Struct, gc=False):
    """One person's day. `day` is the date on which the shift starts."""

    name: str
    staff: str
    day: str
    # Times of day, like 09:01:07. `last` is empty where there is only an entry or only an exit.
    first: str
    last: str
    # With double taps.
    punches: int
    shift: str
    status: Status
    worked_minutes: int
    late_minutes: int
    early_minutes: int
    overtime_minutes: int
    # A key of `CODES`.
    code: str
    # The person's id on the staff list.
    person: str
    # Keys of `NOTES`.
    notes: tuple[str, ...] = ()
    # For a missing entry or exit: when it is to be expected, like 2026-03-02T18:00:00, if known.
    expected: str = ""

    @property
    def is_exception(self) -> bool:
        return any(note in EXCEPTIONS for note in self.notes)


class PersonTotals(Struct, gc=False):
    """One person's totals. Those from `present` to `pending` count days, and add up to `days`."""

    name: str
    staff: str
    department: str
    person: str
    days: int = 0
    present: int = 0
    half_day: int = 0
    absent: int = 0
    leave: int = 0
    off: int = 0
    holiday: int = 0
    incomplete: int = 0
    pending: int = 0
    # The days among those of which half is leave.
    half_leave: int = 0
    worked_minutes: int = 0
    # The part of `worked_minutes` that is on weekly offs and holidays.
    off_day_minutes: int = 0
    overtime_minutes: int = 0
    late_days: int = 0
    late_minutes: int = 0
    early_days: int = 0
    early_minutes: int = 0


class ListedCorrection(Struct):
    """A punch that a person added or voided."""

    kind: Literal["added", "voided"]
    name: str
    staff: str
    person: str
    # The timesheet's day, and the punch's own time.
    day: str
    time: str
    id: str
    machine: str
    by: str
    at: datetime
    reason: str


class ExplainedPunch(Struct, frozen=True):
    """One of a day's punches."""

    id: str
    time: str
    machine: str
    machine_name: str
    # How it counts: in, out, between, double tap or voided.
    role: str
    # Its state in the ledger.
    state: str
    correction: ListedCorrection | None


class ExplainedDay(Struct, frozen=True):
    """The punches and the rules behind one day's figures."""

    person: str
    day: str
    punches: list[ExplainedPunch]
    # A sentence for each rule that applied.
    steps: list[str]


class Timesheet(Struct):
    """Days in order of name and date, with each person's totals in the same order."""

    first_day: str
    last_day: str
    days: list[TimesheetDay] = []
    people: list[PersonTotals] = []
    corrections: list[ListedCorrection] = []
    # Filled only when asked for.
    explained: list[ExplainedDay] = []


def totals_of(days: list[TimesheetDay], department: str) -> PersonTotals:
    """Adds up one person's days, of which there must be at least one."""
    totals = PersonTotals(days[0].name, days[0].staff, department, days[0].person, len(days))
    statuses = ["leave" if each.code == "L" else each.status for each in days]
    for status in set(statuses):
        setattr(totals, status, statuses.count(status))
    totals.half_leave = sum([each.code in ("HL", "HLA") for each in days])
    late = [each.late_minutes for each in days if each.late_minutes]
    early = [each.early_minutes for each in days if each.early_minutes]
    totals.late_days, totals.late_minutes = len(late), sum(late)
    totals.early_days, totals.early_minutes = len(early), sum(early)
    totals.worked_minutes = sum([each.worked_minutes for each in days])
    totals.overtime_minutes = sum([each.overtime_minutes for each in days])
    totals.off_day_minutes = sum([e.worked_minutes for e in days if e.code in ("WOP", "HP")])
    return totals


def hours_text(minutes: int) -> str:
    """Returns minutes as hours and minutes, like 8:04."""
    return f"{minutes // 60}:{minutes % 60:02}"
