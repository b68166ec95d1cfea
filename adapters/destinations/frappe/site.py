"""Delivers punches to Frappe HR as check-ins, one per request, and interprets its refusals.

Error messages are asked for in English, but may come translated. So where it can, a refusal is
recognised by what no translation changes: the exception's type, a field's name, a link.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote
from zoneinfo import ZoneInfo

import anyio
import msgspec
from msgspec import Struct, field

from punchlog.adapters.destinations.frappe import reading
from punchlog.adapters.destinations.frappe.api import Data, FrappeApi, Message
from punchlog.adapters.destinations.frappe.reading import CHECK_INS, FrappeCheckIn
from punchlog.adapters.destinations.frappe.settings import Frappe
from punchlog.adapters.destinations.kind import DestinationContext
from punchlog.adapters.network.http_client import HttpAnswer
from punchlog.adapters.network.poster import ASK_TIME_SECONDS
from punchlog.events import delivery
from punchlog.events.delivery import Batch, PublicPunch, Refusal, ShiftMark, StoredPunch
from punchlog.events.facts import DayRange
from punchlog.events.failures import Failure, Kind
from punchlog.events.problems import advise
from punchlog.events.readback import MachineLookup

METHOD = "add_log_based_on_employee_field"
DUPLICATE = "duplicate"
WRONG_ROUTE = "wrong_route"
UNEXPLAINED = "validation_error"
# The order matters: the first message quotes a staff number, which could match a later pattern.
_CAUSES = (
    (delivery.UNKNOWN_STAFF, "No Employee found|attendance_device_id"),
    (WRONG_ROUTE, f"{METHOD}|AppNotInstalledError|No module named|is not installed"),
    ("inactive_staff", "InactiveEmployeeStatusError|Inactive Employee"),
    (DUPLICATE, "same timestamp"),
    ("direction_required", "Log Type is required"),
    ("coordinates_required", "Latitude and longitude"),
    ("too_far", "CheckinRadiusExceededError|meters of your shift location"),
)
_LINK = re.compile(r"""href=["'][^"']*employee(?:-| |%20)checkin/([^"'/]{1,140})""", re.IGNORECASE)
# This outlasts Frappe's own two-minute limit on a request, so that a retry cannot race the request.
CHECK_IN_SECONDS = 130
ZONE_KEPT_SECONDS = 600


class _ErrorBody(Struct):
    exc_type: str = ""
    # A JSON list of JSON objects. The traceback beside it is not read, as it names `METHOD`
    # whatever went wrong.
    messages: str = field(default="[]", name="_server_messages")
    exception: str = ""


class _ServerMessage(Struct):
    message: str = ""


class FrappeRefusal(NamedTuple):
    """Why Frappe refused a check-in."""

    code: str
    # The check-in that the message links to.
    check_in: str


def parse_refusal(body: bytes) -> FrappeRefusal | None:
    """Parses an error response's body. Returns None if it is not an error of Frappe's."""
    with suppress(msgspec.DecodeError):
        error = msgspec.json.decode(body, type=_ErrorBody)
        texts = [error.exc_type, error.exception]
        for each in msgspec.json.decode(error.messages, type=list[str]):
            texts.append(msgspec.json.decode(each, type=_ServerMessage).message)
        if text := "\n".join(filter(None, texts)):
            code = next((code for code, words in _CAUSES if re.search(words, text)), UNEXPLAINED)
            link = _LINK.search(text)
            return FrappeRefusal(code, unquote(link[1]) if link else "")
    return None


class _Zone(Struct):
    time_zone: str | None = None


class _Shift(Struct):
    last_sync_of_checkin: str | None = None
    auto_update_last_sync: bool | None = None


class FrappeDestination:
    """Sends check-ins to one Frappe site, reads them back, and sets its shifts' last sync times."""

    def __init__(self, settings: Frappe, context: DestinationContext) -> None:
        self._settings = settings
        self._api = FrappeApi(settings, context.network, context.time)
        app = "hrms" if settings.version > 13 else "erpnext"
        module = "hr.doctype.employee_checkin.employee_checkin"
        self._route = self._api.method(f"{app}.{module}.{METHOD}")
        self._zone_route = self._api.method("frappe.client.get_time_zone")
        self._zone: tuple[str, float] | None = None
        self._disk = context.disk
        self._check_ins: reading.CheckInReader | None = None

    async def send(self, batch: Batch) -> Refusal | None:
        """Sends the batch's one punch as a check-in. A duplicate counts as delivered."""
        try:
            return await self._send(batch, *batch.punches)
        except Failure:
            # Asking for the zone again shows whether the site is back sooner than a check-in would.
            self._zone = None
            raise

    async def _send(self, batch: Batch, punch: PublicPunch) -> Refusal | None:
        """Sends one punch as a check-in, and returns the site's refusal, if any."""
        rule = self._settings.machine(batch.serial, batch.name)
        zone = await self.zone() if self._settings.convert_times else None
        time = reading.site_time(punch.time, zone)
        values: dict[str, object] = {
            "employee_field_value": rule.person_of(punch),
            "timestamp": time,
            "device_id": rule.device_id or batch.serial,
            # Null, as Frappe's sync tool sends it: blank and null may not count as the same.
            "log_type": batch.directions.get(punch.status, rule.log_type(punch.status)) or None,
            "_lang": "en",
        }
        if rule.latitude is not None:
            values |= {"latitude": rule.latitude, "longitude": rule.longitude}
        answer = await self._api.send("POST", self._route, values, CHECK_IN_SECONDS)
        if refusal := self._refusal_in(answer):
            is_duplicate = refusal.code == DUPLICATE or (
                refusal.code == UNEXPLAINED and await self._has_time(refusal.check_in, time)
            )
            return None if is_duplicate else Refusal(answer.status, refusal.code)
        stored = self._api.read(answer, Message[FrappeCheckIn], "add check-ins").message
        if stored.second != time:
            name, wrong = _sanitised(stored.name), _sanitised(stored.second) or "no time"
            cause = (
                f"Sending is stopped: {self._api.where} was sent {time}, and stored {wrong}. "
                "Give the API key's user the role HR User (or HR Manager), delete the wrong "
                f"check-in {name}, and then"
            )
            raise Failure(Kind.MISSING_ROLE, advise(cause, "retry_parked"))
        return None

    def _refusal_in(self, answer: HttpAnswer) -> FrappeRefusal | None:
        """Returns why Frappe refused this punch, if it did. Raises `Failure` for a wrong route."""
        refusal = parse_refusal(answer.body) if answer.status == 417 else None
        if answer.status == 404 or (refusal and refusal.code == WRONG_ROUTE):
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

    async def _has_time(self, check_in: str, time: str) -> bool:
        """Whether the named check-in has exactly this time.

        A refusal in another language that links to such a check-in means a duplicate.
        """
        if not check_in:
            return False
        rows = await self._api.page(CHECK_INS, FrappeCheckIn, [["name", "=", check_in]])
        return any((row.name, row.second) == (check_in, time) for row in rows)

    async def zone(self) -> str:
        """Returns the site's time zone, which is cached for `ZONE_KEPT_SECONDS`."""
        if self._zone is None or anyio.current_time() > self._zone[1]:
            answer = await self._api.send("GET", self._zone_route)
            zone = self._api.read(answer, Message[_Zone], "read its time zone").message.time_zone
            try:
                ZoneInfo(zone or "")
            except (LookupError, ValueError, OSError):
                fix = "Choose one in its System Settings."
                message = f"{self._api.where} has no time zone that punchlog knows. {fix}"
                raise Failure(Kind.BAD_REPLY, message) from None
            self._zone = (str(zone), anyio.current_time() + ZONE_KEPT_SECONDS)
        return self._zone[0]

    async def check_access(self, serial: str = "", name: str = "") -> None:
        await self.zone()
        # Frappe refuses a blank check-in before it looks anything up, once key and route are right.
        blank = {"employee_field_value": "", "timestamp": "", "_lang": "en"}
        answer = await self._api.send("POST", self._route, blank)
        if not self._refusal_in(answer):
            self._api.read(answer, Message[FrappeCheckIn], "add check-ins")
        await self._api.page(CHECK_INS, FrappeCheckIn, [])
        for shift in self._settings.shifts:
            await self.shift_mark(shift)

    async def look_up(self, machines: Sequence[MachineLookup], days: DayRange) -> list[StoredPunch]:
        return await (await self._reader()).look_up(machines, days)

    async def days_changed(self, machines: Sequence[MachineLookup], since: datetime) -> set[str]:
        return await (await self._reader()).days_changed(machines, since)

    async def _reader(self) -> reading.CheckInReader:
        """Returns the reader, made once: each comparison opens a destination of its own."""
        if self._check_ins is None:
            zone = await self.zone()
            self._check_ins = reading.CheckInReader(self._settings, self._api, self._disk, zone)
        return self._check_ins

    async def shift_mark(self, shift: str) -> ShiftMark:
        answer = await self._api.send("GET", self._api.resource("Shift Type", shift))
        if answer.status == 404:
            fix = "Write its name under [destination.shifts] as it is there."
            raise Failure(Kind.REFUSED, f"{self._api.where} has no Shift Type {shift!r}. {fix}")
        found = self._api.read(answer, Data[_Shift], "read Shift Type").data
        through = (found.last_sync_of_checkin or "")[:19].replace(" ", "T")
        return ShiftMark(through, bool(found.auto_update_last_sync))

    async def mark_shift(self, shift: str, through: str) -> None:
        values = {"last_sync_of_checkin": through.replace("T", " ")}
        answer = await self._api.send("PUT", self._api.resource("Shift Type", shift), values)
        self._api.read(answer, dict, "edit Shift Type")

    async def ask_time(self) -> None:
        if self._api.client.tells_time:
            with suppress(Failure):
                await self._api.send("GET", self._zone_route, seconds=ASK_TIME_SECONDS)

    async def close(self) -> None:
        await self._api.client.close()


def _sanitised(text: str) -> str:
    """Shortens and cleans text from an answer, so that only a name or a time can reach the log."""
    return re.sub(r"[^\w .:/-]", "?", text[:60])
