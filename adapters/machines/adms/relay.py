"""The ADMS relay's server: uvicorn's HTTP, with limits on connections.

It uses uvicorn's h11 parser, which bounds a request's head and keeps the spelling of our headers.
`uvicorn.Server` is left out, as it takes over the signals and the log. Each connection carries one
request, which is how machines call.
"""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import Callable
from http import HTTPStatus

import anyio
import uvicorn
from anyio.abc import TaskGroup, TaskStatus
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from punchlog.adapters.machines.adms.asgi import AdmsApp, Message, Receive, Send
from punchlog.adapters.machines.adms.protocol import Adms
from punchlog.adapters.machines.relaying.listening import listen
from punchlog.events.pushing import Inbox

# With the log's files, within the 256 descriptors that macOS gives a process.
CONNECTIONS_MAX = 160
HEAD_BYTES_MAX = 16 * 2**10
SILENCE_SECONDS = 10
REQUEST_SECONDS = 60

_TLS_ADVICE = "It calls with HTTPS. Turn HTTPS off in the machine's cloud server settings."
_BROKEN_ADVICE = "It sent a request that is not valid HTTP, or not as long as it said."

_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


async def serve(
    inbox: Inbox,
    bind: str,
    port: int,
    *,
    task_status: TaskStatus[int] = anyio.TASK_STATUS_IGNORED,
    silence_seconds: float = SILENCE_SECONDS,
    request_seconds: float = REQUEST_SECONDS,
) -> None:
    with listen(bind, port, udp=False) as listener:
        async with anyio.create_task_group() as tasks:
            server = _Server(Adms(inbox), tasks, silence_seconds, request_seconds)
            task_status.started(listener.getsockname()[1])
            try:
                while True:
                    await server.accept(listener)
            finally:
                with anyio.CancelScope(shield=True):
                    await server.stop()


class _Server:
    def __init__(
        self, adms: Adms, tasks: TaskGroup, silence_seconds: float, request_seconds: float
    ) -> None:
        self.adms = adms
        self.silence_seconds = silence_seconds
        self.request_seconds = request_seconds
        self.config = uvicorn.Config(
            self._run_request,
            http=H11Protocol,
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
            h11_max_incomplete_event_size=HEAD_BYTES_MAX,
        )
        self.state = ServerState()
        self.state.default_headers = [(b"Connection", b"close")]
        # Oldest first, each with its sender.
        self.connections: dict[_Connection, str] = {}
        self._app = AdmsApp(adms)
        self._tasks = tasks
        self._requests: set[anyio.CancelScope] = set()
        self._is_stopping = False

    async def accept(self, listener: socket.socket) -> None:
        """Not `create_server`, which on Windows stops listening when one caller hangs up early."""
        loop = asyncio.get_running_loop()
        try:
            accepted, address = await loop.sock_accept(listener)
        except OSError:
            await anyio.sleep(0.01)
            return
        try:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await loop.connect_accepted_socket(lambda: _Connection(self, address[0]), accepted)
        except OSError:
            accepted.close()
        if len(self.connections) > CONNECTIONS_MAX:
            self._make_room()

    def notice(self, sender: str, advice: str) -> None:
        if not self._is_stopping:
            self._tasks.start_soon(self.adms.gate.notice, sender, "", advice)

    async def stop(self) -> None:
        self._is_stopping = True
        for connection in list(self.connections):
            connection.transport.abort()
        # Through anyio's scopes, so that a write which has shielded itself runs to its end.
        for scope in self._requests:
            scope.cancel()
        await asyncio.gather(*self.state.tasks, anyio.sleep(0))

    def _make_room(self) -> None:
        """A flood pushes out its own oldest connections, never a newcomer."""
        held = Counter(self.connections.values())
        victim = max(self.connections, key=lambda c: (not c.is_received, held[c.sender]))
        del self.connections[victim]
        victim.transport.abort()

    async def _run_request(self, scope: Message, receive: Receive, send: Send) -> None:
        if self._is_stopping or len(self._requests) > 2 * CONNECTIONS_MAX:
            # Callers that hung up while the disk stalls leave their requests behind.
            receive = _hung_up
        with anyio.CancelScope() as request:
            self._requests.add(request)
            try:
                await self._app(scope, receive, send)
            finally:
                self._requests.discard(request)


async def _hung_up() -> Message:
    return {"type": "http.disconnect"}


class _Connection(H11Protocol):
    def __init__(self, server: _Server, sender: str) -> None:
        super().__init__(server.config, server.state, {})
        self.sender = sender
        self.logger = _SILENT
        self.access_log = False
        self._relay = server
        self._opening = b""
        self._received_by = self.loop.time() + server.request_seconds
        self._cancel_timer: Callable[[], None] = lambda: None

    @property
    def is_received(self) -> bool:
        return self.cycle is not None and not self.cycle.more_body

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._relay.connections[self] = self.sender
        self._set_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timer()
        self._relay.connections.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._opening = self._opening or data[:32]
        if self._opening[0] == 0x16:
            self._relay.notice(self.sender, _TLS_ADVICE)
            self.transport.close()
            return
        if not self.is_received:
            super().data_received(data)
            data = self.conn.trailing_data[0] if self.is_received else b""
        if data.strip(b"\r\n\0"):
            # More than its Content-Length: an OK would cover punches that we never read.
            self._refuse()
        self._set_timer()

    def eof_received(self) -> bool:  # type: ignore[override]
        if not self.is_received:
            self._refuse()
        return True

    def send_400_response(self, msg: str) -> None:
        self._refuse()

    def _set_timer(self) -> None:
        self._cancel_timer()
        if not self.is_received:
            when = min(self._received_by, self.loop.time() + self._relay.silence_seconds)
            self._cancel_timer = self.loop.call_at(when, self._refuse).cancel

    def _refuse(self) -> None:
        """For a request that the application will never get whole."""
        if self.transport.is_closing():
            return
        if b"/iclock/" in self._opening:
            self._relay.notice(self.sender, _BROKEN_ADVICE)
        if self.cycle is not None:
            self.cycle.disconnected = True
        reply = self._relay.adms.refusal()
        lines = [f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}".encode()]
        lines += map(b": ".join, self.server_state.default_headers + reply.headers())
        self.transport.write(b"\r\n".join([*lines, b"", reply.body]))
        self.transport.close()
