"""Reads check-ins back from Frappe, to compare them with the log.

A site may serve many offices, so it is asked only for the check-ins with these machines' device
IDs, and then for those of the people whose punches were not among them.

Check-ins have no punch id, so they are paired with their punches by two rules:

1. A check-in matches a punch of the same employee and second, unless its direction (IN or OUT) is
   that of another such punch.
2. A punch that is left over matches a leftover check-in of the same device and second.

So if staff number 7 punched at 09:00:00 and was later given to another employee, rule 1 finds
nothing, and rule 2 finds the check-in under the first employee.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from punchlog.adapters.destinations.frappe.api import FrappeApi
from punchlog.adapters.destinations.frappe.settings import Frappe
from punchlog.events.clock import wall_text, with_offsets
from punchlog.events.delivery import PublicPunch, StoredPunch
from punchlog.events.facts import DayRange, covers
from punchlog.events.machine_rules import MachineRule
from punchlog.events.ports import Disk
from punchlog.events.readback import MachineLookup

CHECK_INS = "Employee Checkin"
# The names go in the URL, which Frappe's server limits to 4 KB.
NAMES_AT_ONCE = 40
# This allows for a difference between punchlog's clock and the site's.
_CLOCKS_APART = timedelta(minutes=10)


class Employee(Struct, gc=False):
    name: str
    attendance_device_id: str | None = None
    status: str | None = None
    default_shift: str | None = None


class FrappeCheckIn(Struct, gc=False):
    """An Employee Checkin record, as Frappe returns it."""

    name: str
    employee: str = ""
    time: str | None = None
    log_type: str | None = None
    device_id: str | None = None
    creation: str | None = None

    @property
    def second(self) -> str:
        """The time to the second, as "YYYY-MM-DD HH:MM:SS"."""
        return (self.time or "")[:19].replace("T", " ")


class ExpectedCheckIn(NamedTuple):
    """A punch, and what its check-in would say."""

    serial: str
    punch: PublicPunch
    person: str
    time: str
    log_type: str
    device_id: str

    def stored(self, staff: str = "") -> StoredPunch:
        """Returns the punch in the form that read-back compares, under `staff` if given."""
        punch, staff = self.punch, staff or self.punch.staff
        return StoredPunch(punch.id, self.serial, staff, punch.time, str(punch.status))


class EmployeeIndex:
    """Maps a site's employees to and from their Attendance Device IDs, ignoring the IDs' case.

    Frappe's database ignores case too.
    """

    def __init__(self, employees: Iterable[Employee]) -> None:
        self._ids = {each.name: each.attendance_device_id or "" for each in employees}
        self._names = {person.casefold(): name for name, person in self._ids.items() if person}

    def id_of(self, employee: str) -> str:
        """Returns the employee's Attendance Device ID, or ""."""
        return self._ids.get(employee, "")

    def employee_with(self, person: str) -> str:
        """Returns the employee who has this Attendance Device ID, or ""."""
        return self._names.get(person.casefold(), "")


class Matches(NamedTuple):
    """The punches that were found, those that were not, and the check-ins that match no punch."""

    stored: list[StoredPunch]
    missing: list[ExpectedCheckIn]
    unmatched: list[FrappeCheckIn]


def match_check_ins(
    expected: list[ExpectedCheckIn], check_ins: Iterable[FrappeCheckIn], people: EmployeeIndex
) -> Matches:
    """Pairs the punches with the check-ins, by the module's two rules."""
    found: defaultdict[tuple[str, str], list[FrappeCheckIn]] = defaultdict(list)
    for row in {row.name: row for row in check_ins}.values():
        found[row.employee, row.second].append(row)
    wanted: defaultdict[tuple[str, str], list[ExpectedCheckIn]] = defaultdict(list)
    for each in expected:
        wanted[people.employee_with(each.person), each.time].append(each)
    matches = Matches([], [], [row for key in found.keys() - wanted.keys() for row in found[key]])
    for key, punches in wanted.items():
        directions = {each.log_type for each in punches}
        for each in punches:
            # A direction that no punch has now was sent under an earlier rule.
            others = directions - {each.log_type}
            rows = [row for row in found.get(key, ()) if (row.log_type or "") not in others]
            if rows:
                matches.stored.extend([each.stored()] * len(rows))
            else:
                matches.missing.append(each)
    return _match_leftovers(matches, people)


def _match_leftovers(matches: Matches, people: EmployeeIndex) -> Matches:
    """Pairs leftover punches and check-ins by device and second, whichever employee they name."""
    unclaimed = defaultdict(list)
    for row in sorted(matches.unmatched, key=lambda row: row.name):
        unclaimed[row.device_id, row.second].append(row)
    missing = []
    for each in matches.missing:
        if not (rows := unclaimed[each.device_id, each.time]):
            missing.append(each)
            continue
        # If no employee has the punch's number now, its owner has left or been renumbered. The
        # check-in was not edited then, so it is reported with the punch's own staff number.
        other = people.id_of(rows.pop().employee)
        matches.stored.append(each.stored(other if people.employee_with(each.person) else ""))
    return Matches(matches.stored, missing, [row for rows in unclaimed.values() for row in rows])


def staff_of(person: str, rule: MachineRule) -> str:
    """Returns the staff number that `rule` would send as this Attendance Device ID."""
    mapped = (staff for staff, mapped_to in rule.staff_map.items() if mapped_to == person)
    return next(mapped, person.removeprefix(rule.staff_prefix))


def site_time(time: str, site_zone: str | None) -> str:
    """Converts an ISO time with an offset to the site's local time, in Frappe's format.

    With no `site_zone`, the machine's own local time is kept.
    """
    digits = wall_text(datetime.fromisoformat(time), site_zone) if site_zone else time[:19]
    return digits.replace("T", " ")


class CheckInReader:
    """Looks up a site's check-ins for one read-back. Each method raises `Failure`."""

    def __init__(self, settings: Frappe, api: FrappeApi, disk: Disk, zone: str) -> None:
        self._settings, self._api, self._offload = settings, api, disk.offload
        self._zone = zone
        self._converted_to = zone if settings.convert_times else None
        self._people: EmployeeIndex | None = None

    async def look_up(self, machines: Sequence[MachineLookup], days: DayRange) -> list[StoredPunch]:
        """Returns the punches that the site has for these days, and its unexplained check-ins."""
        if not (labels := self._by_label(machines)):
            return []
        if self._people is None:
            self._people = EmployeeIndex(await self._api.all_rows("Employee", Employee, []))
        people, bounds = self._people, (f"{days[0]}T00:00:00", f"{days[1]}T23:59:59")
        times = [
            site_time(time, self._converted_to)
            for zone in {machine.zone for machine in machines}
            for time in with_offsets(bounds, zone)
        ]
        span = [["time", ">=", min(times)], ["time", "<=", max(times)]]
        rows = await self._check_ins("device_id", list(labels), span)
        expected = await self._offload(partial(self._expected, machines))
        matches = await self._offload(partial(match_check_ins, expected, rows, people))
        # Frappe takes a punch for a repeat of any check-in of that second, whatever its device.
        if employees := {people.employee_with(each.person) for each in matches.missing} - {""}:
            rows += await self._check_ins("employee", sorted(employees), span)
            matches = await self._offload(partial(match_check_ins, expected, rows, people))
        unmatched = (
            self._as_stored_punch(row, machine, people)
            for row in matches.unmatched
            if (machine := labels.get(row.device_id or ""))
            and self._was_created_since(row, machine.since)
        )
        return matches.stored + [row for row in unmatched if covers([days], row.time[:10])]

    async def days_changed(self, machines: Sequence[MachineLookup], since: datetime) -> set[str]:
        """Returns the days of the machines' check-ins that were added or edited since then."""
        labels, days = self._by_label(machines), set()
        modified = [["modified", ">=", site_time(since.isoformat(), self._zone)]]
        for filters in _filters("device_id", list(labels), modified):
            async for page in self._api.pages(CHECK_INS, FrappeCheckIn, filters):
                days |= {
                    self._machine_time(row, machine)[:10]
                    for row in page
                    if row.time and (machine := labels.get(row.device_id or ""))
                }
        return days

    def _by_label(self, machines: Sequence[MachineLookup]) -> dict[str, MachineLookup]:
        """Returns the machines by the device ID that their check-ins carry."""
        rule = self._settings.machine
        return {rule(m.serial, m.name).device_id or m.serial: m for m in machines}

    async def _check_ins(
        self, field: str, values: list[str], span: list[Any]
    ) -> list[FrappeCheckIn]:
        rows = []
        for filters in _filters(field, values, span):
            rows += await self._api.all_rows(CHECK_INS, FrappeCheckIn, filters)
        return rows

    def _expected(self, machines: Sequence[MachineLookup]) -> list[ExpectedCheckIn]:
        """Returns the check-in that the site should hold for each of the machines' punches."""
        return [
            ExpectedCheckIn(
                machine.serial,
                punch,
                rule.person_of(punch),
                site_time(punch.time, self._converted_to),
                rule.log_type(punch.status),
                rule.device_id or machine.serial,
            )
            for machine in machines
            for rule in [self._settings.machine(machine.serial, machine.name)]
            for punch in machine.punches
        ]

    def _was_created_since(self, row: FrappeCheckIn, since: datetime) -> bool:
        earliest = site_time((since - _CLOCKS_APART).isoformat(), self._zone)
        return row.creation is None or row.creation >= earliest

    def _as_stored_punch(
        self, row: FrappeCheckIn, machine: MachineLookup, people: EmployeeIndex
    ) -> StoredPunch:
        """Describes a check-in that matches no punch as a stored punch."""
        rule = self._settings.machine(machine.serial, machine.name)
        staff = staff_of(people.id_of(row.employee), rule) or row.employee
        return StoredPunch(row.name, machine.serial, staff, self._machine_time(row, machine), "")

    def _machine_time(self, row: FrappeCheckIn, machine: MachineLookup) -> str:
        if not self._converted_to:
            return row.second.replace(" ", "T")
        moment = datetime.fromisoformat(row.second).replace(tzinfo=ZoneInfo(self._zone))
        return wall_text(moment, machine.zone)


def _filters(field: str, values: list[str], others: list[Any]) -> list[list[Any]]:
    """Returns the filters for several requests, each with as many `values` as fit in a URL."""
    starts = range(0, len(values), NAMES_AT_ONCE)
    return [[[field, "in", values[at : at + NAMES_AT_ONCE]], *others] for at in starts]
