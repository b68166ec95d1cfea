"""The reader for Hikvision terminals: their details, punches, users and clock."""

from contextlib import suppress
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING

from punchlog.adapters.machines.digest_http import UnsupportedRequest
from punchlog.adapters.machines.hikvision import replies
from punchlog.adapters.machines.hikvision.isapi import PLAIN_PAGE_ROWS, Isapi
from punchlog.adapters.machines.hikvision.log import read_log
from punchlog.adapters.machines.numbered.paging import ResultPage, page_through
from punchlog.adapters.machines.numbered.rows import (
    is_readable_staff,
    machine_info,
    require_clock_set,
    whole_number,
)
from punchlog.events.machines import LogFill, MachineInfo, Reading, ReadRequest, User
from punchlog.events.ports import Network
from punchlog.events.settings import Machine

if TYPE_CHECKING:
    from punchlog.events.machine_users import UserStore


class HikvisionReader:
    """Reads a Hikvision terminal's punches, users and clock during one visit."""

    def __init__(self, machine: Machine, network: Network) -> None:
        self._isapi = Isapi(machine, network)

    async def info(self) -> MachineInfo:
        fields = await self._isapi.get("System/deviceInfo", "DeviceInfo")
        serial, model, firmware = (
            replies.text_of(fields, name) for name in ("serialNumber", "model", "firmwareVersion")
        )
        return machine_info(serial, model, firmware)

    async def serial(self) -> str:
        return (await self.info()).serial

    async def punches(self, request: ReadRequest) -> Reading:
        return await read_log(self._isapi, request)

    async def users(self) -> list[User]:
        condition = {"maxResults": PLAIN_PAGE_ROWS}
        search = self._isapi.search("UserInfo/Search", "UserInfoSearch", "UserInfo", condition)

        async def fetch(position: int) -> ResultPage[User]:
            listing = await search(position)
            return ResultPage(
                [replies.decode_user(entry) for entry in listing.entries], listing.has_more
            )

        users = await page_through(fetch, await fetch(0))
        return [user for user in users if is_readable_staff(user.staff)]

    def user_store(self) -> "UserStore":
        # This is imported here, as a service that only reads punches never needs it.
        from punchlog.adapters.machines.hikvision.user_store import HikvisionUserStore

        return HikvisionUserStore(self._isapi)

    async def fill(self) -> LogFill | None:
        records, capacity = None, 0
        with suppress(UnsupportedRequest):
            every_kind = {"major": 0, "minor": 0}
            total = await self._isapi.post("AcsEventTotalNum", "AcsEventTotalNum", every_kind)
            records = whole_number(total.get("totalNum"))
            path = "AccessControl/AcsEventTotalNum/capabilities?format=json"
            limits = replies.section(await self._isapi.get(path, "AcsEvent"), "totalNum")
            capacity = whole_number(limits.get("@max")) or 0
        if records is None:
            return None
        # A capacity that is smaller than the count is wrong, and is reported as unknown.
        return LogFill(records, capacity if capacity >= records else 0)

    async def clock(self) -> datetime:
        return (await self._isapi.clock(fresh=True)).wall

    async def set_clock(self, wall: datetime) -> None:
        # The machine's own offset and zone are sent back, as any other would shift the time shown.
        before = await self._isapi.clock(fresh=True)
        await self._isapi.put(
            "System/time",
            '<Time version="2.0" xmlns="http://www.isapi.org/ver20/XMLSchema">'
            "<timeMode>manual</timeMode>"
            f"<localTime>{wall:%Y-%m-%dT%H:%M:%S}{before.offset}</localTime>"
            f"<timeZone>{escape(before.zone)}</timeZone></Time>",
        )
        require_clock_set(wall, await self.clock())

    async def close(self) -> None:
        await self._isapi.session.close()
