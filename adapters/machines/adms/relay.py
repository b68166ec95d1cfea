"""The ADMS relay's TCP port: a task for each connection, and a limit on how many there are.

It reads one HTTP request from each connection. Machines open a connection for each request. h11
parses the request, and limits the size of its head. A web server would hide two things that matter:
bytes beyond the stated length, and a machine that calls with HTTPS.
"""

import asyncio
import socket
from collections import Counter
from contextlib import closing, suppress
from http import HTTPStatus

import anyio
import h11
from anyio.abc import TaskStatus

from punchlog.adapters.machines.adms.messages import AdmsReply, AdmsRequest
from punchlog.adapters.machines.adms.protocol import AdmsProtocol, BodyReader, Headers
from punchlog.adapters.network.listening import listen
from punchlog.events.machines import Inbox

HEAD_BYTES_MAX = 16 * 2**10
_READ_BYTES = 64 * 2**10
_TLS_HELLO = b"\x16"
# With the log's files, within the 256 descriptors that macOS gives a process.
CONNECTIONS_MAX = 160
SILENCE_SECONDS = 10
REQUEST_SECONDS = 60
_TLS_ADVICE = "It calls with HTTPS. Turn HTTPS off in the machine's cloud server settings."
_BROKEN_ADVICE = "It sent a request that is not valid HTTP, or not as long as it said."


class AdmsConnection:
    """One accepted TCP connection, with time limits on its request.

    Reading raises `ConnectionAbortedError` when the request is broken, cut short or late.
    """

    def __init__(
        self, accepted: socket.socket, sender: str, silence_seconds: float, request_seconds: float
    ) -> None:
        self.sender = sender
        self.is_broken = False
        self._socket = accepted
        self._loop = asyncio.get_running_loop()
        self._silence_seconds = silence_seconds
        self._received_by = self._loop.time() + request_seconds
        self._parser = h11.Connection(h11.SERVER, HEAD_BYTES_MAX)
        self._opening = b""

    @property
    def is_received(self) -> bool:
        return self._parser.their_state in (h11.DONE, h11.MUST_CLOSE)

    @property
    def is_tls(self) -> bool:
        return self._opening.startswith(_TLS_HELLO)

    @property
    def is_from_a_machine(self) -> bool:
        return b"/iclock/" in self._opening

    async def head(self) -> tuple[AdmsRequest, Headers]:
        head = await self._next_event()
        if not isinstance(head, h11.Request):
            raise self._broken()
        return AdmsRequest(head.method.decode(), head.target.decode(), self.sender), dict(
            head.headers
        )

    async def next_piece(self) -> tuple[bytes, bool]:
        """Returns the next piece of the body, and whether more may follow."""
        if isinstance(event := await self._next_event(), h11.Data):
            return event.data, True
        if _is_more_than_padding(self._parser.trailing_data[0]):
            raise self._broken()
        return b"", False

    def has_overrun(self) -> bool:
        """Returns whether bytes came past the stated length, which may be unread punches."""
        late = self._parser.trailing_data[0]
        with suppress(OSError):
            late += self._socket.recv(_READ_BYTES)
        return self.is_received and _is_more_than_padding(late)

    async def send(self, reply: AdmsReply) -> None:
        status = f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}".encode()
        lines = [status, b"Connection: close", *map(b": ".join, reply.headers()), b"", reply.body]
        with suppress(OSError):
            await self._loop.sock_sendall(self._socket, b"\r\n".join(lines))

    async def _next_event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(await self._receive())
        except (h11.RemoteProtocolError, OSError):
            raise self._broken() from None
        return event

    async def _receive(self) -> bytes:
        if self._parser.they_are_waiting_for_100_continue:
            go_on = h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue")
            await self._loop.sock_sendall(self._socket, self._parser.send(go_on))
        if self._opening:
            # Yield to other tasks, as a read that finds bytes ready does not, and in a long upload
            # some are always ready.
            await asyncio.sleep(0)
        async with asyncio.timeout_at(
            min(self._received_by, self._loop.time() + self._silence_seconds)
        ):
            data = await self._loop.sock_recv(self._socket, _READ_BYTES)
        self._opening = self._opening or data[:32]
        return data

    def _broken(self) -> ConnectionAbortedError:
        """Marks the connection as broken, and returns the error to raise."""
        self.is_broken = True
        return ConnectionAbortedError()


def _is_more_than_padding(data: bytes) -> bool:
    return bool(data.strip(b"\r\n\0"))


async def serve(
    inbox: Inbox,
    bind: str,
    port: int,
    *,
    task_status: TaskStatus[int] = anyio.TASK_STATUS_IGNORED,
    silence_seconds: float = SILENCE_SECONDS,
    request_seconds: float = REQUEST_SECONDS,
) -> None:
    """Accepts and answers connections until it is cancelled. `task_status` gets the bound port."""
    with closing(AdmsProtocol(inbox)) as adms, listen(bind, port, udp=False) as listener:
        relay = _Relay(adms, silence_seconds, request_seconds)
        async with anyio.create_task_group() as tasks:
            task_status.started(listener.getsockname()[1])
            while True:
                await tasks.start(relay.attend_next, listener)


class _Relay:
    """Serves the relay's connections, and keeps their number within `CONNECTIONS_MAX`."""

    def __init__(self, adms: AdmsProtocol, silence_seconds: float, request_seconds: float) -> None:
        self._adms = adms
        self._bodies = BodyReader(adms)
        self._time_limits = silence_seconds, request_seconds
        # Oldest first.
        self._open: dict[AdmsConnection, anyio.CancelScope] = {}

    async def attend_next(self, listener: socket.socket, task_status: TaskStatus[None]) -> None:
        """Accepts and serves one connection. The task starts first, to shorten the wait."""
        accepted, sender = await _accept(listener)
        task_status.started()
        if len(self._open) >= CONNECTIONS_MAX:
            self._make_room()
        connection = AdmsConnection(accepted, sender, *self._time_limits)
        try:
            with accepted, anyio.CancelScope() as self._open[connection]:
                advice = await self._answer(connection)
                accepted.close()
                if advice:
                    await self._adms.senders.notice(sender, "", advice)
        finally:
            self._open.pop(connection, None)

    async def _answer(self, connection: AdmsConnection) -> str:
        """Answers the connection's request, and returns advice if a person should fix something."""
        try:
            head, headers = await connection.head()
        except ConnectionAbortedError:
            if connection.is_tls:
                return _TLS_ADVICE
            is_faulty = True
        else:
            reply = await self._bodies.answer(head, headers, connection.next_piece)
            # If the body was broken, the protocol has refused the request and reported it.
            is_faulty = not connection.is_broken and connection.has_overrun()
        await connection.send(self._adms.refusal() if is_faulty else reply)
        return _BROKEN_ADVICE if is_faulty and connection.is_from_a_machine else ""

    def _make_room(self) -> None:
        """Drops the busiest sender's oldest connection, preferring those still being received.

        A flood therefore pushes out its own connections, and never a new one.
        """
        held = Counter(connection.sender for connection in self._open)
        victim = max(self._open, key=lambda each: (not each.is_received, held[each.sender]))
        self._open.pop(victim).cancel()


async def _accept(listener: socket.socket) -> tuple[socket.socket, str]:
    """Returns the next connection and its sender's address.

    asyncio's `create_server` is not used, as on Windows it stops listening when one client hangs up
    early.
    """
    while True:
        try:
            accepted, address = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:
            await anyio.sleep(0.01)
        else:
            return accepted, address[0]
