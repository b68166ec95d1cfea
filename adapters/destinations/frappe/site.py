"""Frappe HR as a destination: it joins the writing and reading of check-ins, and the shifts."""

from collections.abc import AsyncGenerator, Collection, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import anyio
from msgspec import Struct

from punchlog.adapters.destinations.frappe import reading, rights, writing
from punchlog.adapters.destinations.frappe.api import FrappeApi, Message
from punchlog.adapters.destinations.frappe.settings import Frappe
from punchlog.adapters.destinations.frappe.shift_types import ShiftTypes
from punchlog.adapters.destinations.kind import DestinationContext
from punchlog.adapters.network.poster import ASK_TIME_SECONDS
from punchlog.events.delivery import Batch, Refusal, ShiftMark, ShiftRisk, StoredPunch
from punchlog.events.facts import DayRange
from punchlog.events.failures import Failure, Kind
from punchlog.events.readback import MachineLookup
from punchlog.events.settings import Machine

ZONE_KEPT_SECONDS = 600


class _Zone(Struct):
    time_zone: str | None = None


class FrappeDestination:
    """Sends check-ins to one Frappe site, reads them back, and sets its shifts' last sync times."""

    def __init__(self, settings: Frappe, context: DestinationContext) -> None:
        self._settings = settings
        self._api = FrappeApi(settings, context.network, context.time)
        self._shifts = ShiftTypes(settings, self._api)
        self._writer = writing.CheckInWriter(settings, self._api, self._shifts)
        self._zone_route = self._api.method("frappe.client.get_time_zone")
        self._zone: tuple[str, float] | None = None
        self._disk = context.disk
        self._check_ins: reading.CheckInReader | None = None

    async def send(self, batch: Batch) -> Refusal | None:
        """Sends the batch's one punch as a check-in. A duplicate counts as delivered."""
        with self._starting_afresh_on_failure():
            return await self._writer.add(*await self._as_check_ins(batch))

    async def send_together(
        self, batch: Batch, repeats: Collection[str]
    ) -> AsyncGenerator[set[str]]:
        with self._starting_afresh_on_failure():
            check_ins = await self._as_check_ins(batch)
            async with aclosing(self._writer.add_together(check_ins, repeats)) as parts:
                async for stored in parts:
                    yield stored

    async def wait_for_earlier_try(self, batch: Batch) -> None:
        ends = anyio.current_time() + writing.REQUEST_SECONDS
        with suppress(Failure):
            await self._writer.wait_for(await self._as_check_ins(batch), writing.REQUEST_SECONDS)
            return
        await anyio.sleep_until(ends)

    async def _as_check_ins(self, batch: Batch) -> list[writing.NewCheckIn]:
        if self._settings.convert_times:
            return writing.new_check_ins(self._settings, batch, await self.zone())
        # The zone then serves only to find punches that went converted, which needs a known one.
        zone = await self._zone_name()
        return writing.new_check_ins(self._settings, batch, zone if _is_zone(zone) else "")

    @contextmanager
    def _starting_afresh_on_failure(self) -> Iterator[None]:
        """Makes the next try begin with questions, which show sooner whether the site is back."""
        try:
            yield
        except Failure:
            self._zone = None
            self._writer.forget()
            raise

    async def zone(self) -> str:
        """Returns the site's time zone."""
        if not _is_zone(zone := await self._zone_name()):
            self._zone = None
            fix = "Choose one in its System Settings."
            message = f"{self._api.where} has no time zone that punchlog knows. {fix}"
            raise Failure(Kind.BAD_REPLY, message)
        return zone

    async def _zone_name(self) -> str:
        if self._zone is None or anyio.current_time() > self._zone[1]:
            answer = await self._api.send("GET", self._zone_route)
            zone = self._api.read(answer, Message[_Zone], "read its time zone").message.time_zone
            self._zone = (zone or "", anyio.current_time() + ZONE_KEPT_SECONDS)
        return self._zone[0]

    async def check_access(self, serial: str = "", name: str = "") -> None:
        await self.zone()
        await self._writer.check_route()
        await rights.check_roles(self._api)
        await rights.check_reaches_everyone(self._api)
        await self._api.page(reading.CHECK_INS, reading.FrappeCheckIn, [])
        await self._api.page("Employee", reading.Employee, [])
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
        return await self._shifts.mark(shift)

    async def mark_shift(self, shift: str, through: str) -> None:
        await self._shifts.advance(shift, through)

    async def shift_risks(self, machines: Sequence[Machine]) -> list[ShiftRisk]:
        return await self._shifts.risks(machines)

    async def ask_time(self) -> None:
        if self._api.client.tells_time:
            with suppress(Failure):
                await self._api.send("GET", self._zone_route, seconds=ASK_TIME_SECONDS)

    async def close(self) -> None:
        await self._api.client.close()


def _is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        return False
    return True
