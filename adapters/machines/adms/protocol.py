"""ADMS with no socket: a request in, a reply out, over an inbox.

A machine moves past its punches when it hears `OK`, and sends them again after a 500. So `OK`
follows the fsync, and every refusal is the same 500, whose body holds no `OK`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from email.utils import format_datetime
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

import anyio
from msgspec import Struct

from punchlog.adapters.machines.adms import options, records
from punchlog.adapters.machines.adms.commands import Commands, Wish
from punchlog.adapters.machines.relaying.allowance import Allowance
from punchlog.adapters.machines.relaying.gate import Gate
from punchlog.events.failures import Failure
from punchlog.events.pushing import Inbox
from punchlog.events.settings import Machine

BODY_BYTES_MAX = 4 * 2**20
# Photos and templates are read to their end and dropped: refused, they could block the punches.
DISCARDED_BYTES_MAX = 64 * 2**20
BODY_LINES_MAX = 150_000
REQUESTS_A_MINUTE_MAX = 30_000
RAWS_A_MINUTE_MAX = 1000

_PAGES = {"cdata", "getrequest", "devicecmd", "ping", "fdata"}
_ACCESS_PAGES = {"registry", "push", "querydata", "rtdata"}
_ACCESS_TABLES = {"rtlog", "rtstate", "tabledata"}
_PUNCH_TABLES: dict[str, Callable[[bytes], records.Decoded]] = {
    "attlog": records.decode_attlog,
    "rtlog": records.decode_event,
    "transaction": records.decode_event,
}
_CHINESE = "83"

_UNREAD_ADVICE = (
    f"It sent an upload of no stated length, or over {BODY_BYTES_MAX >> 20} MiB or "
    f"{BODY_LINES_MAX:,} lines, which was refused. Import its USB export."
)
_UNMET_ADVICE: dict[Wish, str] = {
    "handshake": "Its zone's offset has changed, and it has not taken the new one. Restart it.",
    "users": "It did not answer a request for its users.",
    "older": "It did not answer a request for older punches. Import its USB export.",
}


class Request(Struct, frozen=True):
    method: str
    # The path and the query: /iclock/cdata?SN=...
    target: str
    # An IP address.
    sender: str
    # None when it could not be read whole.
    body: bytes | None = b""


class Reply(Struct, frozen=True):
    status: int
    body: bytes
    # The `Date` header, by which the machine sets its clock. Empty: send none.
    date: str

    def headers(self) -> list[tuple[bytes, bytes]]:
        """Spelt as the vendor spells them, since firmware may search for the exact text."""
        headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(self.body))]
        return [(b"Date", self.date.encode()), *headers] if self.date else headers


class _Call:
    """What a request's target says."""

    def __init__(self, request: Request) -> None:
        path, _, query = request.target.partition("?")
        self.sender = request.sender
        self.page = path.lower().partition("/iclock/")[2].rstrip("/").removesuffix(".aspx")
        self.query = {key.lower(): value for key, value in parse_qsl(query)}
        self.serial = self.query.get("sn", "").strip()
        self.table = (self.query.get("tablename") or self.query.get("table", "")).lower()
        self.is_upload = request.method == "POST" and self.page in ("cdata", "querydata")
        self.is_access = (
            self.page in _ACCESS_PAGES
            or self.query.get("table", "").lower() in _ACCESS_TABLES
            or self.query.get("devicetype", "").lower() == "acc"
        )


@dataclass
class _Session:
    """What we know of a machine since the relay started."""

    commands: Commands
    encoding: str = "utf-8"
    # Minutes east of UTC: what it was last told, and what we last asked it to come and fetch.
    offset_told: int | None = None
    offset_offered: int | None = None


class _Refused(Exception):
    pass


class Adms:
    def __init__(self, inbox: Inbox) -> None:
        self.gate = Gate(inbox, "adms")
        self._inbox = inbox
        self._sessions: dict[str, _Session] = {}
        self._requests = Allowance(REQUESTS_A_MINUTE_MAX, 60)
        self._raws = Allowance(RAWS_A_MINUTE_MAX, 60)

    async def answer(self, request: Request) -> Reply:
        call = _Call(request)
        if call.page not in _PAGES and call.page not in _ACCESS_PAGES:
            return self._reply(404, "No such page.")
        machine = await self.gate.admit(call.sender, call.serial)
        if machine is None or not self._requests.take((call.sender, call.serial)):
            return self.refusal()
        try:
            return self._reply(200, await self._serve(machine, call, request.body))
        except (_Refused, Failure):
            return self.refusal()

    async def body_bytes_max(self, request: Request) -> int:
        """How much is worth reading, asked before a large body is: nothing, of a stranger's."""
        call = _Call(request)
        if await self.gate.admit(call.sender, call.serial) is None:
            return 0
        return BODY_BYTES_MAX if call.table in _PUNCH_TABLES else DISCARDED_BYTES_MAX

    def refusal(self) -> Reply:
        return self._reply(500, "Not accepted. Try again later.")

    def _reply(self, status: int, text: str) -> Reply:
        now = self._inbox.now()
        return Reply(status, text.encode(), format_datetime(now, usegmt=True) if now else "")

    async def _serve(self, machine: Machine, call: _Call, body: bytes | None) -> str:
        session = self._session(machine)
        session.commands.is_access |= call.is_access
        if call.page == "getrequest":
            return await self._poll(machine, call, session)
        await self._inbox.heard(machine)
        if call.is_upload:
            return await self._upload(machine, call, session, body)
        if call.page == "rtdata" or call.query.get("type") == "time":
            return self._time(machine, call, session)
        match call.page:
            case "cdata" if "table" not in call.query:
                return self._handshake(machine, call, session)
            case "registry":
                return f"RegistryCode={options.registry_code(machine.serial)}"
            case "push":
                return options.access_options(machine.serial)
            case "devicecmd":
                await self._report(call, session, session.commands.take_results(body or b""))
            case "cdata" | "querydata" if call.table in _PUNCH_TABLES:
                raise _Refused  # Punches that came by another method than POST were not read.
        return "OK"

    def _session(self, machine: Machine) -> _Session:
        if machine.serial not in self._sessions:
            # Ids differ from the last run's, whose results may still arrive.
            now = self._inbox.now()
            last_id = int(now.timestamp()) % 10**8 if now else 0
            self._sessions[machine.serial] = _Session(Commands(last_id))
        return self._sessions[machine.serial]

    def _handshake(self, machine: Machine, call: _Call, session: _Session) -> str:
        session.encoding = "gb18030" if call.query.get("language") == _CHINESE else "utf-8"
        session.commands.is_access = call.is_access
        session.commands.handshake_done()
        if call.is_access:
            return "OK"
        offset = options.offset_minutes(machine.zone, self._inbox.now())
        session.offset_told = session.offset_offered = offset
        return options.attendance_options(machine.serial, offset)

    def _time(self, machine: Machine, call: _Call, session: _Session) -> str:
        now = self._inbox.now()
        if now is None:
            raise _Refused
        wall: datetime = now.astimezone(ZoneInfo(machine.zone))
        if call.page != "rtdata":
            return f"Time={wall.isoformat(timespec='seconds')}"
        session.offset_told = session.offset_offered = options.offset_minutes(machine.zone, now)
        return f"DateTime={records.pack_time(now)},ServerTZ={wall:%z}"

    async def _poll(self, machine: Machine, call: _Call, session: _Session) -> str:
        # Also at the first poll after a restart: clocks change at weekends, while the PC is off.
        now = self._inbox.now()
        offset = options.offset_minutes(machine.zone, now) if now else session.offset_offered
        if offset != session.offset_offered:
            session.offset_offered = offset
            session.commands.add("handshake")
        session.commands.order(await self._inbox.called(machine))
        lines, given_up = session.commands.due(anyio.current_time())
        await self._report(call, session, given_up)
        return lines or "OK"

    async def _report(self, call: _Call, session: _Session, unmet: list[Wish]) -> None:
        for wish in unmet:
            if wish != "handshake" or session.offset_told not in (None, session.offset_offered):
                await self.gate.notice(call.sender, call.serial, _UNMET_ADVICE[wish])

    async def _upload(
        self, machine: Machine, call: _Call, session: _Session, body: bytes | None
    ) -> str:
        if body is None or max(body.count(b"\n"), body.count(b"\r")) > BODY_LINES_MAX:
            await self.gate.notice(call.sender, call.serial, _UNREAD_ADVICE)
            raise _Refused
        lines = records.split_lines(body)
        if decode := _PUNCH_TABLES.get(call.table):
            punches, raws = records.decode_lines(lines, decode)
            if raws and not self._raws.take(machine.serial, len(raws)):
                raise _Refused
            if punches or raws:
                await self._inbox.store(machine, punches, raws)
        elif call.table in ("operlog", "userinfo", "user"):
            if users := records.decode_users(lines, session.encoding):
                await self._inbox.store_users(machine, users)
        elif not call.table and lines:
            raise _Refused  # It may hold punches.
        if "tablename" in call.query and call.table.isidentifier():
            return f"{call.query['tablename']}={len(lines)}"
        return f"OK:{len(lines)}" if call.table in ("attlog", "operlog") else "OK"
