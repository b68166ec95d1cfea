"""One remote service over HTTP: a kept connection, a deadline, and what any answer can mean."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import anyio
import httpx

from punchlog.adapters.host.settings_file import is_loopback
from punchlog.adapters.network.failures import network_failure
from punchlog.events import VERSION
from punchlog.events.clock import EARLIEST
from punchlog.events.delivery import TimeSource
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Network

TIMEOUT_SECONDS = 30
ANSWER_BYTES_MAX = 16 * 1024

_WEB_PAGE = re.compile(rb"<(?:!doctype\s+html|html|head|body|meta|form|script)[\s>]", re.IGNORECASE)


class Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    # Cut a little past the limit that was asked for.
    body: bytes

    @property
    def is_web_page(self) -> bool:
        return bool(_WEB_PAGE.search(self.body)) and self.body.lstrip()[:1] != b"{"


class Exchange:
    def __init__(self, url: str, network: Network, time: TimeSource) -> None:
        self.url = httpx.URL(url)
        self._time = time
        # A bare transport follows no redirect and reads no proxy from the environment.
        self._transport = network.service_transport()
        # The path and query may hold a token, so messages name the host alone.
        self.where = self.url.netloc.decode()
        self.tells_time = self.url.scheme == "https" and not is_loopback(self.url.host)

    async def request(
        self,
        method: str,
        url: httpx.URL,
        headers: dict[str, str],
        body: bytes = b"",
        *,
        seconds: float = TIMEOUT_SECONDS,
        bytes_max: int = ANSWER_BYTES_MAX,
    ) -> Answer:
        """Raises `Failure` when no answer comes."""
        headers = headers | {"user-agent": f"punchlog/{VERSION}", "accept-encoding": "identity"}
        request = httpx.Request(method, url, headers=headers, content=body)
        answer = bytearray()
        try:
            with anyio.fail_after(seconds):
                response = await self._transport.handle_async_request(request)
                assert isinstance(response.stream, httpx.AsyncByteStream)
                try:
                    async for chunk in response.stream:
                        answer += chunk
                        if len(answer) > bytes_max:
                            break
                finally:
                    await response.aclose()
        except (httpx.TransportError, OSError) as error:
            raise network_failure(error, self.where) from error
        date = _http_date(response.headers.get("date", "")) if self.tells_time else None
        if date and date >= EARLIEST:
            self._time.learn(date)
        return Answer(response.status_code, response.headers, bytes(answer))

    def check(self, answer: Answer) -> None:
        """Raises `Failure` for an answer that settles nothing, whichever service it is."""
        status = answer.status
        said = f"{self.where} answered {status}"
        if status < 400 and (status >= 300 or answer.is_web_page):
            what = "with a web page" if status < 300 else "with a redirect"
            raise Failure(
                Kind.HTTP_BLOCKED,
                f"{said} {what}, which is not a receipt. Check the url, and whether this "
                "network wants someone to sign in.",
            )
        if status == 407:
            raise Failure(Kind.PROXY_AUTH, f"{said}: a proxy on the way wants a password.")
        if status >= 500 or status in (408, 429):
            raise self.try_again(answer)

    def try_again(self, answer: Answer) -> Failure:
        message = f"{self.where} answered {answer.status}. It will be tried again."
        return Failure(Kind.SERVER_ERROR, message, wait_seconds=self._retry_after(answer))

    async def close(self) -> None:
        await self._transport.aclose()

    def _retry_after(self, answer: Answer) -> float:
        text = answer.headers.get("retry-after", "")
        if re.fullmatch(r"\d{1,12}(\.\d+)?", text, re.ASCII):
            return float(text)
        date = _http_date(text)
        return max((date - self._time.utc()).total_seconds(), 0) if date else 0


def _http_date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
