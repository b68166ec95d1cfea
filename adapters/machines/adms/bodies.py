"""Reads a request's body, as far as its sender and its table deserve, and has it answered."""

from collections.abc import Awaitable, Callable, Mapping

from punchlog.adapters.machines.adms.messages import Reply, Request
from punchlog.adapters.machines.adms.protocol import BODY_BYTES_MAX, Adms

# Holds a batch of punches. Up to this, a body is read from anyone and waits for nobody.
SMALL_BODY_BYTES = 64 * 2**10
LARGE_BODIES_MAX = 8

Headers = Mapping[bytes, bytes]
# The next piece of a body, and whether more follow. Raises `ConnectionAbortedError` if it is cut.
NextPiece = Callable[[], Awaitable[tuple[bytes, bool]]]


class Bodies:
    def __init__(self, adms: Adms) -> None:
        self._adms = adms
        self._large_bodies = 0

    async def answer(self, head: Request, headers: Headers, next_piece: NextPiece) -> Reply:
        """Never raises. The names in `headers` are in lower case."""
        try:
            return await self._answer(head, headers, next_piece)
        except ConnectionAbortedError:
            return self._adms.refusal()
        except Exception as error:
            await self._adms.gate.fault(head.sender, error)
            return self._adms.refusal()

    async def _answer(self, head: Request, headers: Headers, next_piece: NextPiece) -> Reply:
        is_chunked = b"transfer-encoding" in headers
        length = int(headers.get(b"content-length", 0))
        body: bytes | None
        if head.method == "POST" and not is_chunked and b"content-length" not in headers:
            # HTTP reads this as empty, and an OK would lose whatever followed.
            body = None
        elif length <= SMALL_BODY_BYTES and not is_chunked:
            body = await _read(next_piece, SMALL_BODY_BYTES)
        elif length > (bytes_max := await self._adms.body_bytes_max(head)):
            body = None
        elif self._large_bodies >= LARGE_BODIES_MAX:
            return self._adms.refusal()
        else:
            self._large_bodies += 1
            try:
                body = await _read(next_piece, bytes_max)
            finally:
                self._large_bodies -= 1
        return await self._adms.answer(Request(head.method, head.target, head.sender, body))


async def _read(next_piece: NextPiece, bytes_max: int) -> bytes | None:
    """None past `bytes_max`. Of a body too long to hold, which has no punches, its first lines."""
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
