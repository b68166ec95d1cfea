"""Stores punches at a Frappe site as check-ins, singly or many in a request, and never twice.

Frappe's own check for duplicates has two holes, which this module covers:

- It does not see a check-in that another request is still storing. So after a request that got no
  answer, nothing is sent until its check-ins show or it can no longer be running.
- It takes a punch with another direction or time zone for a new one. So a punch that may have been
  sent under other settings is looked up first.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import anyio
import httpx

from punchlog.adapters.destinations.frappe import refusals, rights
from punchlog.adapters.destinations.frappe.api import FrappeApi, Message
from punchlog.adapters.destinations.frappe.reading import (
    CHECK_INS,
    Employee,
    EmployeeIndex,
    FrappeCheckIn,
    site_time,
)
from punchlog.adapters.destinations.frappe.refusals import FrappeRefusal, sanitised
from punchlog.adapters.destinations.frappe.settings import Frappe
from punchlog.adapters.destinations.frappe.shift_types import ShiftTypes
from punchlog.adapters.network.http_client import HttpAnswer
from punchlog.events.delivery import Batch, Refusal
from punchlog.events.failures import Failure, Kind

# This outlasts Frappe's own two-minute limit on a request.
REQUEST_SECONDS = 130
POLL_SECONDS = 5
# Fewer punches go quicker singly, without the look-ups before and after.
TOGETHER_MIN = 5
# A request's size follows the site's speed, from the first of these up to Frappe's limit.
FIRST_ROWS, ROWS_MAX = 50, 200
# Other check-ins at the site wait for a request to end, so it should take no longer than this.
AIMED_SECONDS = 10
# How long the key's rights and the list of strict shifts are trusted. A request of many check-ins
# could do more harm with a role that was taken away, so it trusts them for less.
TRUSTED_SECONDS, TRUSTED_TOGETHER_SECONDS = 600, 60

# With these failures, the request never left.
_NOT_SENT = (Kind.DNS, Kind.CONNECT_REFUSED, Kind.PROXY_AUTH, Kind.TLS_INSPECTED)


class NewCheckIn(NamedTuple):
    """What one punch is to become at the site."""

    punch_id: str
    person: str
    time: str
    # The time that it would have if `convert_times` were the other way.
    other_time: str
    log_type: str
    # The fields that are the same for all of a machine's check-ins.
    place: dict[str, object]
    # The Employee's name, once that has been looked up and found.
    employee: str = ""


def new_check_ins(settings: Frappe, batch: Batch, site_zone: str) -> list[NewCheckIn]:
    rule = settings.machine(batch.serial, batch.name)
    place: dict[str, object] = {"device_id": rule.device_id or batch.serial}
    if rule.latitude is not None:
        place |= {"latitude": rule.latitude, "longitude": rule.longitude}
    zone, other_zone = (site_zone, None) if settings.convert_times else (None, site_zone)
    return [
        NewCheckIn(
            punch.id,
            rule.person_of(punch),
            site_time(punch.time, zone),
            site_time(punch.time, other_zone),
            batch.directions.get(punch.status, rule.log_type(punch.status)),
            place,
        )
        for punch in batch.punches
    ]


def already_stored(
    check_ins: Sequence[NewCheckIn], rows: Sequence[FrappeCheckIn], repeats: Collection[str]
) -> set[str]:
    """Returns the ids of the punches that `rows` hold.

    A punch in `repeats` may have been stored under other settings. So it also matches a row with
    another direction, or at its other time, if no other punch has that row.
    """
    unclaimed: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        unclaimed[row.employee, row.second].add(row.log_type or "")
    same = [each for each in check_ins if each.log_type in unclaimed[each.employee, each.time]]
    for each in same:
        unclaimed[each.employee, each.time].discard(each.log_type)
    found = {each.punch_id for each in same}
    for each in check_ins:
        if each.punch_id in repeats and each.punch_id not in found:
            left = unclaimed[each.employee, each.time] or unclaimed[each.employee, each.other_time]
            if left:
                left.remove(each.log_type if each.log_type in left else min(left))
                found.add(each.punch_id)
    # Two punches that would make the same check-in share one.
    held = {_key(each) for each in check_ins if each.punch_id in found}
    return {each.punch_id for each in check_ins if _key(each) in held}


def _key(check_in: NewCheckIn) -> tuple[str, str, str]:
    """Returns the values by which Frappe tells a duplicate."""
    return check_in.employee, check_in.time, check_in.log_type


class CheckInWriter:
    """Writes check-ins to one site. Each method raises `Failure`."""

    def __init__(self, settings: Frappe, api: FrappeApi, shifts: ShiftTypes) -> None:
        self._settings, self._api, self._shifts = settings, api, shifts
        app = "hrms" if settings.version > 13 else "erpnext"
        module = "hr.doctype.employee_checkin.employee_checkin"
        self._add_log = api.method(f"{app}.{module}.{refusals.ADD_LOG}")
        self._checked_at: float | None = None
        self._has_strict_shift = False
        self._rows_at_once = FIRST_ROWS

    def forget(self) -> None:
        """Has the key's rights checked again before the next write."""
        self._checked_at = None

    async def _check_site(self, trusted_seconds: float) -> None:
        now = anyio.current_time()
        if self._checked_at is None or now - self._checked_at > trusted_seconds:
            await rights.check_roles(self._api)
            self._has_strict_shift = bool(await self._shifts.strict_names())
            self._checked_at = now

    async def check_route(self) -> None:
        # Frappe refuses a blank check-in before it looks anything up, once key and route are right.
        blank = {"employee_field_value": "", "timestamp": "", "_lang": "en"}
        answer = await self._api.send("POST", self._add_log, blank)
        if not self._refusal_in(answer):
            self._api.read(answer, Message[FrappeCheckIn], "add check-ins")

    # One at a time

    async def add(self, check_in: NewCheckIn) -> Refusal | None:
        """Stores one check-in, and returns the site's refusal, if any. A duplicate is none."""
        await self._check_site(TRUSTED_SECONDS)
        if await self._lacking_direction([check_in]):
            return Refusal(417, refusals.DIRECTION_REQUIRED)
        values = check_in.place | {
            "employee_field_value": check_in.person,
            "timestamp": check_in.time,
            # Null, as Frappe's sync tool sends it: old versions may tell null from blank.
            "log_type": check_in.log_type or None,
        }
        answer = await self._write(self._add_log, values, [check_in])
        if answer is None:
            return None
        if refusal := self._refusal_in(answer):
            is_there = await self._is_duplicate(check_in, refusal)
            return None if is_there else Refusal(answer.status, refusal.code)
        if answer.status == 403:
            await rights.check_reaches_everyone(self._api)
        stored = self._api.read(answer, Message[FrappeCheckIn], "add check-ins").message
        self._check_times([(check_in, stored)])
        return None

    def _refusal_in(self, answer: HttpAnswer) -> FrappeRefusal | None:
        """Returns why Frappe refused a check-in, if it did. Raises `Failure` for a wrong route."""
        refusal = refusals.parse_refusal(answer.body) if answer.status == 417 else None
        if answer.status == 404 or (refusal and refusal.code == refusals.WRONG_ROUTE):
            fix = (
                "If it runs ERPNext 13 or older, set version = 13"
                if self._settings.version > 13
                else "If it runs version 14 or later, remove the setting version"
            )
            raise Failure(
                Kind.REFUSED,
                f"{self._api.where} has no route for check-ins. Check the address, and that "
                f"Frappe HR is installed there. {fix}.",
            )
        return refusal

    async def _is_duplicate(self, check_in: NewCheckIn, refusal: FrappeRefusal) -> bool:
        # Frappe refuses an inactive person before it looks for a duplicate. A refusal in another
        # language that links to a check-in may be of one.
        if refusal.code == refusals.INACTIVE or (
            refusal.code == refusals.UNEXPLAINED and refusal.check_in
        ):
            return await self._are_stored([check_in])
        return refusal.code == refusals.DUPLICATE

    # Many at a time

    async def add_together(
        self, check_ins: list[NewCheckIn], repeats: Collection[str]
    ) -> AsyncGenerator[set[str]]:
        """Yields the ids of the punches that the site has, and then of those that a request stores.

        One bad row undoes its whole request. So the people whom Frappe would refuse are left out,
        and so is all that remains after a refusal. `add` then gets an answer for each.
        """
        if len(check_ins) < TOGETHER_MIN and not repeats:
            return
        await self._check_site(TRUSTED_TOGETHER_SECONDS)
        check_ins, employees = await self._with_employees(check_ins)
        yield (stored := await self._look_up(check_ins, repeats))
        active = {each.name for each in employees if each.status != "Inactive"}
        left = [c for c in check_ins if c.punch_id not in stored and c.employee in active]
        lacking = await self._lacking_direction(left)
        # Of two punches that make the same check-in, the second goes singly, as a duplicate.
        firsts: dict[tuple[str, str, str], NewCheckIn] = {}
        for each in left:
            if each.punch_id not in lacking:
                firsts.setdefault(_key(each), each)
        left = list(firsts.values()) if len(firsts) >= TOGETHER_MIN else []
        while left:
            part, left = left[: self._rows_at_once], left[self._rows_at_once :]
            if not (stored := await self._insert_many(part)):
                return
            yield stored

    async def _insert_many(self, check_ins: list[NewCheckIn]) -> set[str]:
        """Stores check-ins in one request, and returns the ids of those that were read back."""
        docs = [
            each.place
            | {"doctype": CHECK_INS, "employee": each.employee, "time": each.time}
            | {"log_type": each.log_type or None}
            for each in check_ins
        ]
        api, began = self._api, anyio.current_time()
        # This stands if the request fails, which its size may have caused.
        self._rows_at_once = max(len(docs) // 4, 1)
        answer = await self._write(
            api.method("frappe.client.insert_many"), {"docs": docs}, check_ins
        )
        if answer is None:
            return {each.punch_id for each in check_ins}
        if answer.status != 200:
            return set()
        seconds_each = max(anyio.current_time() - began, 0.001) / len(docs)
        self._rows_at_once = min(max(int(AIMED_SECONDS / seconds_each), 1), ROWS_MAX)
        # The answer has only names, in no fixed order on older versions.
        names = api.read(answer, Message[list[str]], "add check-ins").message
        rows = await api.search(CHECK_INS, FrappeCheckIn, [["name", "in", names]])
        sent = {each.employee: each for each in check_ins}
        sent_times = {(each.employee, each.time) for each in check_ins}
        wrong = (row for row in rows if (row.employee, row.second) not in sent_times)
        self._check_times([(sent.get(row.employee, check_ins[0]), row) for row in wrong])
        return already_stored(check_ins, rows, ())

    # What both ways share

    async def _write(
        self, url: httpx.URL, values: dict[str, object], check_ins: list[NewCheckIn]
    ) -> HttpAnswer | None:
        """Sends a request that stores check-ins. Returns None if they were stored, but unanswered.

        When this raises `Failure`, the request is no longer running at the site.
        """
        ends, answer = anyio.current_time() + REQUEST_SECONDS, None
        try:
            answer = await self._api.request("POST", url, values | {"_lang": "en"}, REQUEST_SECONDS)
            self._api.client.check(answer)
        except Failure as failure:
            # Any other 5xx, or a 408, is from a gateway that gave up on the site behind it.
            may_be_running = (
                answer.status in (408, 502) or answer.status > 503
                if answer
                else failure.kind not in _NOT_SENT
            )
            if may_be_running and await self.wait_for(check_ins, ends - anyio.current_time()):
                return None
            raise
        return answer

    async def wait_for(self, check_ins: list[NewCheckIn], seconds: float) -> bool:
        """Waits until the site has all these check-ins, or for `seconds`. True if it has."""
        with anyio.move_on_after(seconds):
            while True:
                with suppress(Failure):
                    if await self._are_stored(check_ins):
                        return True
                await anyio.sleep(POLL_SECONDS)
        return False

    async def _are_stored(self, check_ins: list[NewCheckIn]) -> bool:
        check_ins, _ = await self._with_employees(check_ins)
        return await self._look_up(check_ins, ()) == {each.punch_id for each in check_ins}

    async def _with_employees(
        self, check_ins: list[NewCheckIn]
    ) -> tuple[list[NewCheckIn], list[Employee]]:
        """Returns the check-ins with their employees' names filled in, and those employees."""
        people = sorted({each.person for each in check_ins})
        found = await self._api.search(
            "Employee", Employee, [["attendance_device_id", "in", people]]
        )
        index = EmployeeIndex(found)
        return [c._replace(employee=index.employee_with(c.person)) for c in check_ins], found

    async def _look_up(self, check_ins: list[NewCheckIn], repeats: Collection[str]) -> set[str]:
        """Returns the ids of the punches that the site has."""
        if not (known := [each for each in check_ins if each.employee]):
            return set()
        times = {each.time for each in known}
        times |= {each.other_time for each in known if each.punch_id in repeats}
        filters = [
            ["employee", "in", sorted({each.employee for each in known})],
            ["time", "in", sorted(times)],
        ]
        rows = await self._api.search(CHECK_INS, FrappeCheckIn, filters)
        return already_stored(known, rows, repeats)

    async def _lacking_direction(self, check_ins: list[NewCheckIn]) -> set[str]:
        """Returns the ids of the punches that have no direction, though their shift needs one."""
        blank = [each for each in check_ins if not each.log_type]
        if not (blank and self._has_strict_shift):
            return set()
        blank, employees = await self._with_employees(blank)
        days = {each.punch_id: (each.employee, each.time[:10]) for each in blank if each.employee}
        strict = await self._shifts.on_strict_shifts(set(days.values()), employees)
        return {punch_id for punch_id, day in days.items() if day in strict}

    def _check_times(self, pairs: list[tuple[NewCheckIn, FrappeCheckIn]]) -> None:
        """Raises the `Failure` that halts the sending, if any was stored with another time."""
        if not (wrong := [(sent, row) for sent, row in pairs if row.second != sent.time]):
            return
        (sent, row), names = wrong[0], sorted(sanitised(row.name) for _, row in wrong)
        which = f"check-in {names[0]}"
        if len(names) > 1:
            which = f"{len(names)} check-ins from {names[0]} to {names[-1]}"
        cause = (
            f"Sending is stopped: {self._api.where} was sent {sent.time}, and stored "
            f"{sanitised(row.second) or 'no time'}. Give the API key's user the role HR User, "
            f"delete the {which}, and then resume the sending."
        )
        raise Failure(Kind.MISSING_ROLE, cause)
