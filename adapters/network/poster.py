"""Posts JSON to a remote service, signed as a Standard Webhook, and says what the answer means."""

import hmac
import re
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import anyio
import httpx
import orjson

from punchlog.adapters.host.settings_file import is_loopback, secret_key
from punchlog.adapters.network.failures import network_failure
from punchlog.events import VERSION
from punchlog.events.clock import EARLIEST
from punchlog.events.delivery import Refusal, TimeSource
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Network

TIMEOUT_SECONDS = 30
ASK_TIME_SECONDS = 5
ANSWER_BYTES_MAX = 16 * 1024
# A receiver may refuse a signature whose time is this far out, which is no punch's fault.
STALE_SIGNATURE_SECONDS = 60

_WEB_PAGE = re.compile(rb"<(?:!doctype\s+html|html|head|body|meta|form|script)[\s>]", re.IGNORECASE)
_CODE = re.compile(r"[A-Za-z0-9_.-]{1,40}")


def sign(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + b64encode(digest).decode()


class Poster:
    def __init__(self, url: str, secret: str, network: Network, time: TimeSource) -> None:
        self._url = httpx.URL(url)
        self._key = secret_key(secret)
        self._time = time
        # A bare transport follows no redirect and reads no proxy from the environment.
        self._transport = network.service_transport()
        # The path and query may hold a token, so messages name the host alone.
        self.where = self._url.netloc.decode()
        self._tells_time = self._url.scheme == "https" and not is_loopback(self._url.host)

    async def post(self, message_id: str, body: bytes) -> Refusal | None:
        signed_at = self._time.utc()
        headers = {"content-type": "application/json", "webhook-id": message_id}
        if self._key:
            timestamp = int(signed_at.timestamp())
            headers["webhook-timestamp"] = str(timestamp)
            headers["webhook-signature"] = sign(self._key, message_id, timestamp, body)
        response, answer = await self._request("POST", headers, body, TIMEOUT_SECONDS)
        status = response.status_code
        is_stale = abs((self._time.utc() - signed_at).total_seconds()) > STALE_SIGNATURE_SECONDS
        if response.is_success and not (_WEB_PAGE.search(answer) and answer.lstrip()[:1] != b"{"):
            return None
        said = f"{self.where} answered {status}"
        if status < 400:
            what = "with a web page" if response.is_success else "with a redirect"
            raise Failure(
                Kind.HTTP_BLOCKED,
                f"{said} {what}, which is not a receipt. Check the url, and whether this "
                "network wants someone to sign in.",
            )
        if status == 407:
            raise Failure(Kind.PROXY_AUTH, f"{said}: a proxy on the way wants a password.")
        if status >= 500 or status in (408, 429) or is_stale:
            message = f"{said}. It will be tried again."
            raise Failure(Kind.SERVER_ERROR, message, wait_seconds=self._retry_after(response))
        if status in (401, 403):
            raise Failure(Kind.DENIED, f"{said}. Check the secret, and this PC's clock.")
        return Refusal(status, _short_code(status, answer))

    async def ask_time(self) -> None:
        if self._tells_time:
            with suppress(Failure):
                await self._request("HEAD", {}, b"", ASK_TIME_SECONDS)

    async def close(self) -> None:
        await self._transport.aclose()

    async def _request(
        self, method: str, headers: dict[str, str], body: bytes, seconds: float
    ) -> tuple[httpx.Response, bytes]:
        headers |= {"user-agent": f"punchlog/{VERSION}", "accept-encoding": "identity"}
        request = httpx.Request(method, self._url, headers=headers, content=body)
        answer = b""
        try:
            with anyio.fail_after(seconds):
                response = await self._transport.handle_async_request(request)
                assert isinstance(response.stream, httpx.AsyncByteStream)
                try:
                    async for chunk in response.stream:
                        answer += chunk
                        if len(answer) > ANSWER_BYTES_MAX:
                            break
                finally:
                    await response.aclose()
        except (httpx.TransportError, OSError) as error:
            raise network_failure(error, self.where) from error
        date = _http_date(response.headers.get("date", "")) if self._tells_time else None
        if date and date >= EARLIEST:
            self._time.learn(date)
        return response, answer

    def _retry_after(self, response: httpx.Response) -> float:
        text = response.headers.get("retry-after", "")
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


def _short_code(status: int, answer: bytes) -> str:
    """The receiver's own `code`, if it gave one. Nothing else of a body is kept."""
    with suppress(orjson.JSONDecodeError, TypeError, KeyError):
        if _CODE.fullmatch(code := orjson.loads(answer)["code"]):
            return str(code)
    return httpx.codes.get_reason_phrase(status).lower().replace(" ", "_") or "refused"
