"""The ADMS push protocol, with no socket: answers each request, and stores its punches.

A machine moves past its punches when it hears `OK`, and sends them again after a 500. So `OK`
follows the fsync, and every refusal is the same 500, whose body holds no `OK`. The
machine shows nobody that it was refused, so each refusal is reported, until a like upload is taken.

For example, an attendance machine makes these requests under /iclock/, each with its serial:

    Request                                   Reply
    GET cdata, the handshake                  Its options, such as the zone and how often to poll
    POST cdata?table=ATTLOG, with 2 lines     OK:2, once both are on disk
    GET getrequest, a poll                    OK, or commands such as C:7:DATA QUERY USERINFO
    POST devicecmd, with ID=7&Return=0        OK
"""

import secrets
from collections.abc import Awaitable, Callable, Mapping

import anyio

from punchlog.adapters.machines.adms import messages
from punchlog.adapters.machines.adms.messages import AdmsReply, AdmsRequest, ParsedRequest
from punchlog.adapters.machines.adms.session import (
    AdmsSession,
    UnmetCommand,
    access_options,
    registry_code,
)
from punchlog.adapters.machines.adms.user_offer import LazyUserStore
from punchlog.adapters.machines.sender_filter import SenderFilter, is_serial
from punchlog.events.failures import Failure
from punchlog.events.machines import Inbox
from punchlog.events.rate_limiter import RateLimiter
from punchlog.events.settings import Machine

BODY_BYTES_MAX = 4 * 2**20
# Photos and templates are read to their end and dropped: refused, they could block the punches.
DISCARDED_BYTES_MAX = 64 * 2**20
BODY_LINES_MAX = 150_000
REQUESTS_A_MINUTE_MAX = 30_000
UNDECODED_A_MINUTE_MAX = 1000
_PUNCH_TABLES = {
    "attlog": messages.decode_attlog,
    "rtlog": messages.decode_event,
    "transaction": messages.decode_event,
}
# The reasons for a refusal, which `status` shows.
_UNREAD = (
    f"It sends an upload of no stated length, or over {BODY_BYTES_MAX >> 20} MiB or "
    f"{BODY_LINES_MAX:,} lines. Import its USB export."
)
_UNKNOWN_FORM = (
    "It sends an upload in a form that punchlog does not know. Import its USB export, and please "
    "report its model and firmware."
)
_UNREADABLE = (
    f"It sends over {UNDECODED_A_MINUTE_MAX:,} unreadable lines a minute, so they are taken "
    "slowly, and its punches wait behind them."
)
_TOO_FAST = f"It makes over {REQUESTS_A_MINUTE_MAX:,} requests a minute. Restart it."
_CUT_SHORT = "Its upload broke off, or was not as long as it said. Check its cable or Wi-Fi."
_BUSY = "Too many large uploads came at once. It will send this one again."
_NO_SERIAL = "It sends uploads with no serial number that punchlog can read, and they are refused."

# This is enough for a batch of punches. A body up to this size is read from any sender, and does
# not count towards `LARGE_BODIES_MAX`.
SMALL_BODY_BYTES = 64 * 2**10
LARGE_BODIES_MAX = 8
Headers = Mapping[bytes, bytes]
# Returns the next piece of a body, and whether more follow. Raises `ConnectionAbortedError` if the
# body is cut short.
NextPiece = Callable[[], Awaitable[tuple[bytes, bool]]]


class _Refused(Exception):
    """The request is to be answered with a refusal, so that the machine sends it again.

    Its argument is the reason to report, if a person should know.
    """


class AdmsProtocol:
    """Answers the requests of all ADMS machines, and hands their uploads to the inbox."""

    def __init__(self, inbox: Inbox) -> None:
        self.senders = SenderFilter(inbox, "adms")
        self._inbox = inbox
        self._sessions: dict[str, AdmsSession] = {}
        self._user_stores: dict[str, LazyUserStore] = {}
        self._requests = RateLimiter(REQUESTS_A_MINUTE_MAX, 60)
        self._undecoded = RateLimiter(UNDECODED_A_MINUTE_MAX, 60)

    def close(self) -> None:
        """Withdraws the user stores, as no more calls will come."""
        for store in self._user_stores.values():
            store.close()
        self._user_stores.clear()
        self._inbox.withdraw_user_stores()

    async def answer(self, request: AdmsRequest) -> AdmsReply:
        """Handles one request from a machine, and returns the reply."""
        call = ParsedRequest(request)
        if not call.is_known_page:
            if call.page and call.serial and request.method == "POST":
                await self.refuse(request, _UNKNOWN_FORM)
            return AdmsReply(404, b"No such page.", "")
        machine = await self.senders.admit(call.sender, call.serial)
        if machine is None:
            if call.is_upload and not is_serial(call.serial):
                await self.senders.notice(call.sender, "", _NO_SERIAL)
            return self.refusal()
        if not self._requests.take((call.sender, machine.serial), anyio.current_time()):
            await self._inbox.refused(machine, call.subject, _TOO_FAST)
            return self.refusal()
        if machine.serial not in self._sessions:
            # Command ids start at random, as results for the last run's ids may still arrive.
            self._sessions[machine.serial] = AdmsSession(secrets.randbelow(10**8))
        session = self._sessions[machine.serial]
        try:
            text = await self._serve(machine, call, session, request.body)
        except (_Refused, Failure) as error:
            session.owes_upload |= call.table in _PUNCH_TABLES
            # The inbox has reported its own failures, such as a full disk.
            if isinstance(error, _Refused) and error.args:
                await self._inbox.refused(machine, call.subject, str(error))
            return self.refusal()
        await self._inbox.accepted(machine, call.subject)
        session.owes_upload &= call.table not in _PUNCH_TABLES
        body = text if isinstance(text, bytes) else text.encode()
        return AdmsReply(200, body, session.date(machine, self._inbox.now(machine)))

    async def body_bytes_max(self, request: AdmsRequest) -> int:
        """Returns how much of a large body may be read, which is 0 for a refused sender."""
        call = ParsedRequest(request)
        if await self.senders.admit(call.sender, call.serial) is None:
            return 0
        return BODY_BYTES_MAX if call.table in _PUNCH_TABLES else DISCARDED_BYTES_MAX

    async def refuse(self, request: AdmsRequest, reason: str) -> AdmsReply:
        """Reports a request that cannot be served, and returns the refusal."""
        call = ParsedRequest(request)
        if machine := await self.senders.admit(call.sender, call.serial):
            await self._inbox.refused(machine, call.subject, reason)
        return self.refusal()

    def refusal(self) -> AdmsReply:
        """Returns the reply that makes a machine keep its data and try again later."""
        return AdmsReply(500, b"Not accepted. Try again later.", "")

    async def _serve(
        self, machine: Machine, call: ParsedRequest, session: AdmsSession, body: bytes | None
    ) -> str | bytes:
        session.commands.is_access |= call.is_access
        if call.page == "getrequest":
            return await self._poll(machine, call, session)
        await self._inbox.heard(machine)
        if call.is_upload:
            return await self._upload(machine, call, session, body)
        if call.page == "rtdata" or call.query.get("type") == "time":
            if (now := self._inbox.now(machine)) is None:
                raise _Refused
            return session.time(machine, call, now)
        match call.page:
            case "cdata" if "table" not in call.query:
                return session.handshake(machine, call, self._inbox.now(machine))
            case "registry":
                return f"RegistryCode={registry_code(machine.serial)}"
            case "push":
                return access_options(machine.serial)
            case "devicecmd":
                if exchange := self._user_store(machine, session).exchange:
                    exchange.take_results(body or b"")
                await self._report(call, session, session.commands.take_results(body or b""))
            case "cdata" | "querydata" if call.table in _PUNCH_TABLES:
                # Punches that came by another method than POST were not read.
                raise _Refused(_UNKNOWN_FORM)
        return "OK"

    async def _upload(
        self, machine: Machine, call: ParsedRequest, session: AdmsSession, body: bytes | None
    ) -> str:
        """Stores an upload's punches or users, and returns the text that acknowledges it."""
        if body is None or max(body.count(b"\n"), body.count(b"\r")) > BODY_LINES_MAX:
            raise _Refused(_UNREAD)
        lines = messages.split_lines(body)
        if call.table not in _PUNCH_TABLES and (
            exchange := self._user_store(machine, session).exchange
        ):
            exchange.take_upload(lines)
        if decode := _PUNCH_TABLES.get(call.table):
            punches, undecoded = messages.decode_lines(lines, decode)
            now = anyio.current_time()
            if undecoded and not self._undecoded.take(machine.serial, now, len(undecoded)):
                raise _Refused(_UNREADABLE)
            if punches:
                session.last_staff = punches[-1].staff
            if punches or undecoded:
                await self._inbox.store(
                    machine,
                    punches,
                    undecoded,
                    is_access=call.table != "attlog",
                    is_stored=call.table == "transaction",
                )
        elif call.table in ("operlog", "userinfo", "user"):
            if users := messages.decode_users(lines, session.encoding):
                await self._inbox.store_users(machine, users)
        elif not call.table and lines:
            # An upload that does not say what it is may hold punches.
            raise _Refused(_UNKNOWN_FORM)
        if "tablename" in call.query and call.table.isidentifier():
            return f"{call.query['tablename']}={len(lines)}"
        return f"OK:{len(lines)}" if call.table in ("attlog", "operlog") else "OK"

    async def _poll(self, machine: Machine, call: ParsedRequest, session: AdmsSession) -> bytes:
        """Records a poll, and returns the commands that are due, or OK if there are none."""
        is_busy = session.owes_upload or session.commands.awaits("older", "recent")
        orders = await self._inbox.called(machine, is_busy=is_busy, records=call.records_held)
        session.offer_new_offset(machine, self._inbox.now(machine))
        session.commands.order(orders)
        lines, given_up = session.commands.due(anyio.current_time())
        await self._report(call, session, given_up)
        session.finger_version = call.finger_version or session.finger_version
        exchange = self._user_store(machine, session).exchange
        return lines.encode() + (exchange.poll() if exchange else b"") or b"OK"

    def _user_store(self, machine: Machine, session: AdmsSession) -> LazyUserStore:
        """Returns the machine's user store, and first offers one if the inbox has none.

        A machine that has moved to another company gets a new one, and so no command of the old.
        """
        store = self._user_stores.get(machine.serial)
        if store is None or self._inbox.user_store(machine) is not store:
            if store:
                store.close()
            store = self._user_stores[machine.serial] = LazyUserStore(session)
            self._inbox.offer_user_store(machine, store)
        return store

    async def _report(
        self, call: ParsedRequest, session: AdmsSession, unmet: list[UnmetCommand]
    ) -> None:
        """Reports the commands that the machine refused or never answered."""
        for advice in session.advice_on(unmet):
            await self.senders.notice(call.sender, call.serial, advice)


class BodyReader:
    """Reads request bodies within limits on memory, and passes the requests to the protocol."""

    def __init__(self, adms: AdmsProtocol) -> None:
        self._adms = adms
        self._large_bodies = 0

    async def answer(self, head: AdmsRequest, headers: Headers, next_piece: NextPiece) -> AdmsReply:
        """Reads the body and returns the reply. Never raises. Header names are in lower case."""
        try:
            return await self._answer(head, headers, next_piece)
        except ConnectionAbortedError:
            return await self._adms.refuse(head, _CUT_SHORT)
        except Exception as error:
            await self._adms.senders.fault(head.sender, error)
            return self._adms.refusal()

    async def _answer(
        self, head: AdmsRequest, headers: Headers, next_piece: NextPiece
    ) -> AdmsReply:
        """Reads a request's body, within the limits on size, and returns the reply."""
        is_chunked = b"transfer-encoding" in headers
        length = int(headers.get(b"content-length", 0))
        body: bytes | None
        if head.method == "POST" and not is_chunked and b"content-length" not in headers:
            # HTTP takes a POST with no length as empty, and an OK would lose whatever followed.
            body = None
        elif length <= SMALL_BODY_BYTES and not is_chunked:
            body = await _read(next_piece, SMALL_BODY_BYTES)
        elif length > (bytes_max := await self._adms.body_bytes_max(head)):
            body = None
        elif self._large_bodies >= LARGE_BODIES_MAX:
            return await self._adms.refuse(head, _BUSY)
        else:
            self._large_bodies += 1
            try:
                body = await _read(next_piece, bytes_max)
            finally:
                self._large_bodies -= 1
        return await self._adms.answer(AdmsRequest(head.method, head.target, head.sender, body))


async def _read(next_piece: NextPiece, bytes_max: int) -> bytes | None:
    """Returns the body, or None if it is over `bytes_max`.

    Only the first lines of a body over `BODY_BYTES_MAX` are kept. No table of punches is allowed to
    be that long.
    """
    body = bytearray()
    size, has_more = 0, True
    while has_more:
        piece, has_more = await next_piece()
        size += len(piece)
        if size > bytes_max:
            return None
        if size <= BODY_BYTES_MAX:
            body += piece
    return bytes(body if size == len(body) else body.rpartition(b"\n")[0])
