"""Reads and writes the records of Odoo's Attendances app, whose times are in UTC."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, TypeVar

import anyio
from msgspec import Struct

from punchlog.adapters.destinations.kind import DestinationContext
from punchlog.adapters.destinations.odoo.api import NEEDED_RIGHTS, OdooApi, Refused
from punchlog.adapters.destinations.odoo.reading import look_up
from punchlog.adapters.destinations.odoo.settings import Odoo
from punchlog.adapters.destinations.odoo.written import WrittenFiles
from punchlog.adapters.network.http_client import TIMEOUT_SECONDS
from punchlog.events.attendance_records import StoredRecord, Times, WrittenRecord
from punchlog.events.delivery import Batch, Refusal, StoredPunch
from punchlog.events.facts import DayRange
from punchlog.events.failures import Failure, Kind
from punchlog.events.readback import MachineLookup

ATTENDANCE, EMPLOYEE = "hr.attendance", "hr.employee"
PAGE_ROWS = 2000
CREATED_AT_ONCE = 200
# Odoo stops a request after 120 seconds, unless its `limit_time_real` has been raised.
REQUEST_SECONDS_MAX = 130
POLL_SECONDS = 5
# After any other failure, the request is known to have ended or never to have begun.
_MAY_STILL_RUN = (Kind.CONNECT_RESET, Kind.CONNECT_TIMEOUT, Kind.SERVER_ERROR)
# A new record needs no message that says that it was made, and that message is slow to write.
_QUIETLY = {"tracking_disable": True}
# A linked record's id and name. Odoo gives False for any field that is empty.
_Link = tuple[int, Any] | bool


class _Row(Struct):
    id: int


class _Employee(_Row):
    barcode: str


class _Attendance(_Row):
    employee_id: tuple[int, Any]
    check_in: datetime
    check_out: datetime | bool
    create_uid: _Link
    write_uid: _Link


T = TypeVar("T")
R = TypeVar("R", bound=_Row)


class OdooDestination:
    """Implements `SupportsAttendanceRecords` and `SupportsLookup`."""

    def __init__(self, settings: Odoo, context: DestinationContext) -> None:
        self._api, self._time = OdooApi(settings, context.network, context.time), context.time
        name = blake2b(settings.label.encode(), digest_size=8).hexdigest()
        self.written = WrittenFiles(context.disk, context.folder.written_records / name)
        self._is_checked = False

    async def send(self, batch: Batch) -> Refusal | None:
        raise TypeError("Odoo takes attendance records, and not punches.")

    async def check_access(self, serial: str = "", name: str = "") -> None:
        """Proves the key's rights. Records that it could not see would seem to be deleted."""
        api = self._api
        await api.sign_in()
        for model, field in ((ATTENDANCE, "check_in"), (EMPLOYEE, "barcode")):
            await api.call(model, "search_read", list[_Row], domain=[], fields=[field], limit=1)
        if api.has_json2:
            group = {"ids": [api.user_id], "group_ext_id": "hr_attendance.group_hr_attendance_user"}
            may_write = await api.call("res.users", "has_group", bool, TIMEOUT_SECONDS, **group)
        else:
            may_write = await api.call(
                ATTENDANCE, "check_access_rights", bool, operation="unlink", raise_exception=False
            )
        if not may_write:
            cause = f"The key's user may not manage all attendances at {api.where}."
            raise Failure(Kind.DENIED, f"{cause} {NEEDED_RIGHTS}")
        self._is_checked = True

    async def close(self) -> None:
        await self._api.close()

    async def employees(self, badges: Collection[str]) -> dict[str, int]:
        found = await self._rows(EMPLOYEE, _Employee, [["barcode", "in", sorted(badges)]])
        return {each.barcode: each.id for each in found}

    async def records(
        self, employees: Collection[int], first: int, last: int, ids: Collection[int]
    ) -> list[StoredRecord]:
        is_between = ["&", ["check_in", "<=", _text(last)], ["check_out", ">=", _text(first)]]
        theirs = [["employee_id", "in", sorted(employees)], "|", ["check_out", "=", False]]
        rows = await self._rows(ATTENDANCE, _Attendance, theirs + is_between)
        if others := set(ids) - {row.id for row in rows}:
            rows += await self._rows(ATTENDANCE, _Attendance, [["id", "in", sorted(others)]])
        return [self._stored(row) for row in rows]

    def _stored(self, row: _Attendance) -> StoredRecord:
        check_out = None if isinstance(row.check_out, bool) else _seconds(row.check_out)
        times, links = Times(_seconds(row.check_in), check_out), (row.create_uid, row.write_uid)
        users = {None if isinstance(link, bool) else link[0] for link in links}
        return StoredRecord(row.id, row.employee_id[0], times, users == {self._api.user_id})

    async def create(self, records: Sequence[tuple[int, Times]]) -> list[int | None]:
        ids: list[int | None] = []
        for at in range(0, len(records), CREATED_AT_ONCE):
            ids += await self._create_or_halve(records[at : at + CREATED_AT_ONCE])
        return ids

    async def _create_or_halve(self, records: Sequence[tuple[int, Times]]) -> list[int | None]:
        try:
            return [*await self._create_together(records)]
        except Refused:
            if not (middle := len(records) // 2):
                return [None]
        first_half = await self._create_or_halve(records[:middle])
        return first_half + await self._create_or_halve(records[middle:])

    async def _create_together(self, records: Sequence[tuple[int, Times]]) -> list[int]:
        values = [{"employee_id": employee, **_values(times)} for employee, times in records]
        outstanding, (employee, times) = await self.written.outstanding(), records[0]
        outstanding.unanswered = self._now(), employee, times.check_in
        await self.written.save_outstanding()
        try:
            ids = await self._call(
                ATTENDANCE, "create", list[int], vals_list=values, context=_QUIETLY
            )
        except Failure as failure:
            if failure.kind not in _MAY_STILL_RUN:
                await self._note_answered()
            raise
        await self._note_answered()
        return ids

    async def wait_for_unanswered(self) -> None:
        """Odoo's check for overlaps does not see what a request that is still running has made."""
        if not (unanswered := (await self.written.outstanding()).unanswered):
            return
        sent, employee, check_in = unanswered
        first_record = [["employee_id", "=", employee], ["check_in", "=", _text(check_in)]]
        # The clock may have been set back since.
        ends = anyio.current_time() + REQUEST_SECONDS_MAX - max(self._now() - sent, 0)
        while anyio.current_time() < ends and not await self._rows(ATTENDANCE, _Row, first_record):
            await anyio.sleep(POLL_SECONDS)
        await self._note_answered()

    async def _note_answered(self) -> None:
        (await self.written.outstanding()).unanswered = None
        await self.written.save_outstanding()

    async def change(self, record: WrittenRecord, times: Times | None) -> bool:
        # Odoo has no conditional write, so the record is read again just before.
        as_written = {"id": record.id, "employee_id": record.employee, **_values(record.times)}
        if not await self._rows(ATTENDANCE, _Row, [[k, "=", v] for k, v in as_written.items()]):
            return False
        try:
            if times:
                await self._call(ATTENDANCE, "write", bool, ids=[record.id], vals=_values(times))
            else:
                await self._call(ATTENDANCE, "unlink", bool, ids=[record.id])
        except Refused:
            return False
        return True

    async def look_up(self, machines: Sequence[MachineLookup], days: DayRange) -> list[StoredPunch]:
        return await look_up(self, machines)

    async def days_changed(self, machines: Sequence[MachineLookup], since: datetime) -> set[str]:
        """Returns no day, as HR edits records all the time. Recent days are read in any case."""
        return set()

    async def _rows(self, model: str, row: type[R], domain: list[Any]) -> list[R]:
        """Returns all records that match, with the fields that `row` has."""
        found: list[R] = []
        while True:
            page: list[R] = await self._call(
                model,
                "search_read",
                list[row],  # type: ignore[valid-type]
                domain=[["id", ">", found[-1].id if found else 0], *domain],
                fields=row.__struct_fields__,
                order="id",
                limit=PAGE_ROWS,
            )
            found += page
            if len(page) < PAGE_ROWS:
                return found

    async def _call(self, model: str, method: str, kind: type[T], **named: Any) -> T:
        if not self._is_checked:
            await self.check_access()
        seconds = TIMEOUT_SECONDS if method == "search_read" else REQUEST_SECONDS_MAX
        try:
            return await self._api.call(model, method, kind, seconds, **named)
        except Failure as failure:
            # Odoo may have been upgraded, or the user changed.
            self._is_checked = isinstance(failure, Refused)
            raise

    def _now(self) -> int:
        return int(self._time.utc().timestamp())


def _values(times: Times) -> dict[str, str | bool]:
    check_out = False if times.check_out is None else _text(times.check_out)
    return {"check_in": _text(times.check_in), "check_out": check_out}


def _text(seconds: int) -> str:
    return f"{datetime.fromtimestamp(max(seconds, 0), UTC):%Y-%m-%d %H:%M:%S}"


def _seconds(time: datetime) -> int:
    return int(time.replace(tzinfo=UTC).timestamp())
