"""Reads and advances a Frappe site's Shift Types, and finds those that would mark people absent.

A strict shift counts hours only between an IN and an OUT. Frappe means to refuse a check-in that
has no direction there, but stores it, and then marks a full day as absent.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from punchlog.adapters.destinations.frappe import rights
from punchlog.adapters.destinations.frappe.api import Data, FrappeApi
from punchlog.adapters.destinations.frappe.reading import CHECK_INS, Employee, FrappeCheckIn
from punchlog.adapters.destinations.frappe.refusals import parse_refusal, sanitised
from punchlog.adapters.destinations.frappe.settings import Frappe
from punchlog.events.delivery import ShiftMark, ShiftRisk
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_rules import MachineRule, matching_key
from punchlog.events.settings import Machine

SHIFT_TYPES = "Shift Type"


class ShiftType(Struct):
    name: str
    enable_auto_attendance: bool | None = None
    determine_check_in_and_check_out: str | None = None
    process_attendance_after: str | None = None
    last_sync_of_checkin: str | None = None
    auto_update_last_sync: bool | None = None

    @property
    def is_strict(self) -> bool:
        return (self.determine_check_in_and_check_out or "").startswith("Strictly")


class _Assignment(Struct):
    employee: str
    shift_type: str
    start_date: str
    end_date: str | None = None


class ShiftTypes:
    """One site's Shift Types. Each method raises `Failure`."""

    def __init__(self, settings: Frappe, api: FrappeApi) -> None:
        self._settings, self._api = settings, api

    async def mark(self, shift: str) -> ShiftMark:
        api = self._api
        answer = await api.send("GET", api.resource(SHIFT_TYPES, shift))
        if answer.status == 404:
            fix = "Write its name under [destination.shifts] as it is there."
            raise Failure(Kind.REFUSED, f"{api.where} has no Shift Type {shift!r}. {fix}")
        found = api.read(answer, Data[ShiftType], "read Shift Type").data
        return ShiftMark(
            (found.last_sync_of_checkin or "")[:19].replace(" ", "T"),
            bool(found.auto_update_last_sync),
            (found.process_attendance_after or "")[:10],
            found.is_strict and await self._has_check_in_without_direction(found),
        )

    async def _has_check_in_without_direction(self, shift: ShiftType) -> bool:
        """Whether such a check-in is still to be turned into attendance."""
        filters: list[Any] = [
            ["shift", "=", shift.name],
            ["log_type", "is", "not set"],
            ["attendance", "is", "not set"],
            ["skip_auto_attendance", "=", 0],
        ]
        if shift.process_attendance_after:
            filters.append(["time", ">=", shift.process_attendance_after])
        return bool(await self._api.page(CHECK_INS, FrappeCheckIn, filters))

    async def advance(self, shift: str, through: str) -> None:
        api, values = self._api, {"last_sync_of_checkin": through.replace("T", " "), "_lang": "en"}
        answer = await api.send("PUT", api.resource(SHIFT_TYPES, shift), values)
        if answer.status == 417 and (refusal := parse_refusal(answer.body)):
            raise Failure(
                Kind.REFUSED,
                f"{api.where} will not save the Shift Type {shift!r}, and says: "
                f"{refusal.reason.rstrip('.')}. Correct it in Frappe.",
            )
        api.read(answer, dict, "edit Shift Type")

    async def _marking_attendance(self) -> list[ShiftType]:
        # Every field is asked for, as naming one that an older version lacks is an error.
        filters = [["enable_auto_attendance", "=", 1]]
        return await self._api.search(SHIFT_TYPES, ShiftType, filters, fields=["*"])

    async def strict_names(self) -> set[str]:
        """Returns the shifts that mark attendance, and need directions for it."""
        return {each.name for each in await self._marking_attendance() if each.is_strict}

    async def on_strict_shifts(
        self, worked: set[tuple[str, str]], employees: Sequence[Employee]
    ) -> set[tuple[str, str]]:
        """Returns those pairs of an employee's name and a day that have a strict shift."""
        if not worked or not (strict := await self.strict_names()):
            return set()
        names, days = zip(*worked, strict=True)
        assignments = await self._assignments(sorted(set(names)), min(days), max(days))
        defaults = {each.name: each.default_shift for each in employees}

        def shifts(name: str, day: str) -> set[str | None]:
            return {
                each.shift_type
                for each in assignments
                if each.employee == name and each.start_date <= day <= (each.end_date or day)
            } or {defaults[name]}

        return {each for each in worked if shifts(*each) & strict}

    async def _assignments(self, employees: list[str], first: str, last: str) -> list[_Assignment]:
        # An assignment has had a first and a last day only since version 13.
        if self._settings.version < 13:
            return []
        filters = [
            ["employee", "in", employees],
            ["docstatus", "=", 1],
            ["status", "=", "Active"],
            ["start_date", "<=", last],
        ]
        ends = [["end_date", ">=", first], ["end_date", "is", "not set"]]
        return await self._api.search("Shift Assignment", _Assignment, filters, or_filters=ends)

    async def risks(self, machines: Sequence[Machine]) -> list[ShiftRisk]:
        """Returns what would go wrong with attendance if these machines' punches were sent."""
        found = [
            risk
            for shift in await self._marking_attendance()
            for risk in self._risks_of(shift, machines)
        ]
        for shift in self._settings.shifts:
            if not await rights.may_edit(self._api, SHIFT_TYPES, shift):
                summary = f"The API key's user may not advance the shift {shift}"
                found.append(ShiftRisk("not_editable", summary, "Give it the role HR User."))
        return found

    def _risks_of(self, shift: ShiftType, machines: Sequence[Machine]) -> Iterator[ShiftRisk]:
        name, site = sanitised(shift.name), self._settings
        if listed := site.shifts.get(matching_key(shift.name, "", site.shifts) or ""):
            machines = [each for each in machines if matching_key(each.serial, each.name, listed)]
        rules = [site.machine(each.serial, each.name) for each in machines]
        rules = rules or [rule for rule in site.machines.values() if not rule.removed]
        if shift.is_strict and any(each.direction == "none" for each in rules or [MachineRule()]):
            yield ShiftRisk(
                "no_direction",
                f"The shift {name} would mark people absent, as it needs a direction that their "
                "punches lack",
                "Such punches are parked. Set `direction` for each of its machines, or have that "
                "Shift Type take alternating entries as IN and OUT.",
            )
        if shift.auto_update_last_sync:
            yield ShiftRisk(
                "automatic",
                f"The shift {name} would mark people absent whenever their punches come late, as "
                "Frappe advances it by the clock",
                "Untick the automatic update of Last Sync of Checkin in that Shift Type, and list "
                "the shift under [destination.shifts].",
                is_certain=False,
            )
