"""ADMS as an ASGI application, for the relay's server or any other.

The server must add no `Date` of its own, and must not take the sender from a header.
"""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from punchlog.adapters.machines.adms.protocol import BODY_BYTES_MAX, Adms, Reply, Request

# Holds a batch of punches. Up to this, a body is read from anyone and waits for nobody.
SMALL_BODY_BYTES = 64 * 2**10
LARGE_BODIES_MAX = 8

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class AdmsApp:
    def __init__(self, adms: Adms) -> None:
        self._adms = adms
        self._large_bodies = 0

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        target = f"{scope['path']}?{scope['query_string'].decode('latin-1')}"
        head = Request(scope["method"], target, scope["client"][0] if scope["client"] else "")
        try:
            reply = await self._answer(head, dict(scope["headers"]), receive)
        except ConnectionAbortedError:
            reply = self._adms.refusal()
        except Exception as error:
            await self._adms.gate.fault(head.sender, error)
            reply = self._adms.refusal()
        status, headers = reply.status, reply.headers()
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    async def _answer(self, head: Request, headers: dict[bytes, bytes], receive: Receive) -> Reply:
        is_chunked = b"transfer-encoding" in headers
        length = int(headers.get(b"content-length", 0))
        body: bytes | None
        if head.method == "POST" and not is_chunked and b"content-length" not in headers:
            # HTTP reads this as empty, and an OK would lose whatever followed.
            body = None
        elif length <= SMALL_BODY_BYTES and not is_chunked:
            body = await _read(receive, SMALL_BODY_BYTES)
        elif length > (bytes_max := await self._adms.body_bytes_max(head)):
            body = None
        elif self._large_bodies >= LARGE_BODIES_MAX:
            return self._adms.refusal()
        else:
            self._large_bodies += 1
            try:
                body = await _read(receive, bytes_max)
            finally:
                self._large_bodies -= 1
        return await self._adms.answer(Request(head.method, head.target, head.sender, body))


async def _read(receive: Receive, bytes_max: int) -> bytes | None:
    """None past `bytes_max`. Of a body too long to hold, which has no punches, its first lines."""
    body = bytearray()
    size = 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        chunk = message.get("body", b"")
        size += len(chunk)
        if size > bytes_max:
            return None
        if size <= BODY_BYTES_MAX:
            body += chunk
        if not message.get("more_body"):
            return bytes(body if size == len(body) else body.rpartition(b"\n")[0])
