"""Posts each batch as one request in the payroll's own shape, and judges the answer."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import anyio
import orjson

from punchlog.adapters.destinations.columns.cells import Unfit, as_text, cells, own_columns
from punchlog.adapters.destinations.http.settings import Http
from punchlog.adapters.destinations.kind import DestinationContext
from punchlog.adapters.network.http_client import HttpAnswer, HttpClient
from punchlog.adapters.network.poster import short_code
from punchlog.adapters.network.receipts import OUT_OF_TIME, RECEIPT_BYTES_MAX, crash_in, failure_in
from punchlog.events.delivery import Batch, Refusal
from punchlog.events.failures import Failure, Kind

_CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}
# These are about the address or the form of a request, and no punch is to blame for them.
_WRONG_REQUEST = (404, 405, 406, 410, 415)


class HttpDestination:
    """Sends requests no faster than the rate limit, with the described fields and headers."""

    def __init__(self, settings: Http, context: DestinationContext) -> None:
        self._settings, self._time = settings, context.time
        self._columns = settings.columns or own_columns("yyyy-MM-ddTHH:mm:sszzz")
        self._client = HttpClient(settings.url, context.network, context.time)
        self._headers = {"content-type": _CONTENT_TYPES[settings.body]} | settings.headers
        if settings.api_key:
            self._headers[settings.api_key_header.lower()] = settings.api_key
        self._next_request_at = 0.0

    async def send(self, batch: Batch) -> Refusal | None:
        # An empty batch asks whether a refusal was of the whole machine. A payroll may refuse any
        # empty request, so its answer would tell nothing.
        if not batch.punches:
            return None
        # A batch that was begun under other settings may be too large, and is then halved.
        if len(batch.punches) > self._settings.request_punches:
            return Refusal(413, "too_many")
        try:
            records = self._records(batch)
        except Unfit as unfit:
            return unfit.refusal
        answer = await self._request(self._settings.method.upper(), self._body(records))
        with self._client.adding_retry_details(answer):
            return self._judge(answer, len(records))

    async def check_access(self, serial: str = "", name: str = "") -> None:
        """Sends an empty list or, where a request is one punch, asks only for the headers."""
        if self._settings.shape == "list":
            answer = await self._request(self._settings.method.upper(), self._body([]))
            self._check_is_usable(answer)
        elif (answer := await self._request("HEAD", b"")).status in (401, 403):
            self._check_is_usable(answer)

    async def close(self) -> None:
        await self._client.close()

    def _records(self, batch: Batch) -> list[dict[str, Any]]:
        names = [column.name for column in self._columns]
        # A batch that is sent again has the same body, so that a receiver can tell it is a repeat.
        found = [cells(self._settings, column, batch, batch.started) for column in self._columns]
        return [dict(zip(names, row, strict=True)) for row in zip(*found, strict=True)]

    def _body(self, records: list[dict[str, Any]]) -> bytes:
        settings = self._settings
        content: Any = records[0] if settings.shape == "single" else records
        if settings.punches_field:
            nested = orjson.dumps(content).decode() if settings.body == "form" else content
            content = {settings.punches_field: nested}
        if settings.fields:
            content = settings.fields | content
        if settings.body == "json":
            return orjson.dumps(content)
        return urlencode({name: as_text(value) for name, value in content.items()}).encode()

    async def _request(self, method: str, body: bytes) -> HttpAnswer:
        client = self._client
        await anyio.sleep_until(self._next_request_at)
        try:
            return await client.request(
                method, client.url, self._headers, body, bytes_max=RECEIPT_BYTES_MAX
            )
        finally:
            # The wait runs from the answer, as the request may have arrived at any time till then.
            if rate := self._settings.requests_per_minute:
                self._next_request_at = anyio.current_time() + 60 / rate

    def _check_is_usable(self, answer: HttpAnswer) -> None:
        """Raises `Failure` for an answer that says nothing about the punches."""
        self._client.check(answer)
        summary = f"{self._client.where} answered {answer.status}"
        if answer.status in (401, 403):
            raise Failure(Kind.DENIED, f"{summary}. Check the API key, and its header's name.")
        if answer.status in _WRONG_REQUEST:
            raise Failure(Kind.REFUSED, f"{summary}. Check the address, the method and the body.")

    def _judge(self, answer: HttpAnswer, sent: int) -> Refusal | None:
        """Returns None if the punches were taken, or else the refusal. Raises `Failure`."""
        settings, status = self._settings, answer.status
        if status >= 300 and status in settings.success_statuses:
            return None
        self._check_is_usable(answer)
        if status >= 400:
            return Refusal(status, short_code(status, answer.body))
        if settings.success_statuses and status not in settings.success_statuses:
            raise self._no_receipt(answer, "a status that success_statuses does not list")
        has_rule = settings.success or settings.success_text or settings.accepted_count
        if error := (crash_in if has_rule else failure_in)(answer.body):
            raise self._no_receipt(answer, error)
        if settings.success_text and answer.body.strip() != settings.success_text.encode():
            raise self._no_receipt(answer, "other words than success_text")
        counted = {settings.accepted_count: sent} if settings.accepted_count else {}
        for path, wanted in (settings.success | counted).items():
            if (found := _value_at(path, answer.body)) is None:
                raise self._no_receipt(answer, f"no {path} in JSON")
            if as_text(found) != as_text(wanted):
                return Refusal(status, "not_accepted")
        return None

    def _no_receipt(self, answer: HttpAnswer, what: str) -> Failure:
        failure = Failure(
            Kind.SERVER_ERROR,
            f"{self._client.where} answered {answer.status} with {what}, which is not a receipt. "
            "It will be tried again. Check the rule for success, and the payroll's own log.",
        )
        failure.is_too_slow = what == OUT_OF_TIME
        return failure


def _value_at(path: str, body: bytes) -> object:
    """Returns what a JSON body has at a path such as data.accepted or 0.ok, or else None."""
    with suppress(ValueError, LookupError, TypeError):
        found = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
        for key in path.split("."):
            found = found[int(key) if isinstance(found, list) else key]
        return found
    return None
