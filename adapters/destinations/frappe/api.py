"""A client for Frappe's REST API: authenticated requests, typed answers and paged lists."""

from collections.abc import AsyncIterator
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct

from punchlog.adapters.destinations.frappe.settings import Frappe
from punchlog.adapters.network.http_client import TIMEOUT_SECONDS, HttpAnswer, HttpClient
from punchlog.events.delivery import TimeSource
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Network

T = TypeVar("T")

PAGE_ROWS = 1000
# An error may come with a long traceback.
ANSWER_BYTES_MAX = 1024 * 1024


class Message(Struct, Generic[T]):
    message: T


class Data(Struct, Generic[T]):
    data: T


class FrappeApi:
    """Calls one Frappe site with its API key."""

    def __init__(self, settings: Frappe, network: Network, time: TimeSource) -> None:
        self.client = HttpClient(settings.url, network, time)
        self.where = self.client.where
        self._root = settings.url.rstrip("/")
        self._headers = {
            "authorization": f"token {settings.api_key}:{settings.api_secret}",
            "accept": "application/json",
            "content-type": "application/json",
            "accept-language": "en",
        }

    def method(self, name: str) -> httpx.URL:
        """Returns the URL that calls a method of the site."""
        return httpx.URL(f"{self._root}/api/method/{name}")

    def resource(self, *names: str) -> httpx.URL:
        """Returns the URL of a document type, or of one document."""
        return httpx.URL("/".join([self._root, "api/resource", *(quote(n, "") for n in names)]))

    async def request(
        self, verb: str, url: httpx.URL, values: object = None, seconds: float = TIMEOUT_SECONDS
    ) -> HttpAnswer:
        """Sends `values` as JSON, and returns any answer. Raises `Failure` if none comes."""
        body = b"" if values is None else msgspec.json.encode(values)
        return await self.client.request(
            verb, url, self._headers, body, seconds=seconds, bytes_max=ANSWER_BYTES_MAX
        )

    async def send(
        self, verb: str, url: httpx.URL, values: object = None, seconds: float = TIMEOUT_SECONDS
    ) -> HttpAnswer:
        """As `request`, but also raises `Failure` for an answer that settles nothing."""
        answer = await self.request(verb, url, values, seconds)
        self.client.check(answer)
        return answer

    async def ask(self, method: str, kind: type[T], **values: str) -> T | None:
        """Calls a method that changes nothing. Returns None if this site does not offer it."""
        answer = await self.send("GET", self.method(method).copy_merge_params(values))
        if answer.status in (403, 404, 417):
            return None
        return self.read(answer, kind, "read its own rights")

    async def search(self, doctype: str, row: type[T], filters: list[Any], **more: Any) -> list[T]:
        """Returns all the records that match, or none if the user may not read that type.

        The filters go in the request's body, so they may be longer than a URL.
        """
        values = {"doctype": doctype, "fields": row.__struct_fields__, "filters": filters}  # type: ignore[attr-defined]
        url = self.method("frappe.client.get_list")
        answer = await self.send("POST", url, values | {"limit_page_length": 0} | more)
        if answer.status == 403:
            return []
        return self.read(answer, Message[list[row]], f"read {doctype}").message  # type: ignore[valid-type]

    def read(self, answer: HttpAnswer, kind: type[T], action: str) -> T:
        """Decodes a successful answer as `kind`, or raises `Failure`.

        `action` is for the message, and completes "the user may", as in "read employees".
        """
        summary = f"{self.where} answered {answer.status}"
        with self.client.adding_retry_details(answer):
            if answer.status == 401:
                raise Failure(Kind.DENIED, f"{summary}. Check the API key and secret.")
            if answer.status == 403:
                fix = "Check the API key, and give its user the role HR User."
                raise Failure(Kind.DENIED, f"{summary}: the key's user may not {action}. {fix}")
            if answer.status >= 300:
                fix = "Check the address, and that Frappe HR is installed there."
                raise Failure(Kind.REFUSED, f"{summary} when asked to {action}. {fix}")
            try:
                return msgspec.json.decode(answer.body, type=kind, strict=False)
            except msgspec.DecodeError:
                message = f"{summary}, but not as Frappe does. Check the address."
                raise Failure(Kind.BAD_REPLY, message) from None

    async def page(self, doctype: str, row: type[T], filters: list[Any], rows: int = 1) -> list[T]:
        """Returns the first `rows` records that match, by name, with the fields that `row` has."""
        query = {
            "fields": msgspec.json.encode(row.__struct_fields__).decode(),  # type: ignore[attr-defined]
            "filters": msgspec.json.encode(filters).decode(),
            "order_by": "name asc",
            "limit_page_length": str(rows),
        }
        answer = await self.send("GET", self.resource(doctype).copy_merge_params(query))
        found = self.read(answer, Data[list[row]], f"read {doctype}")  # type: ignore[valid-type]
        return found.data

    async def pages(self, doctype: str, row: type[T], filters: list[Any]) -> AsyncIterator[list[T]]:
        """Yields all records that match, a page at a time.

        Each page starts after the last name seen. An offset would skip a row if another is deleted.
        """
        after: list[Any] = []
        while True:
            yield (page := await self.page(doctype, row, filters + after, PAGE_ROWS))
            if len(page) < PAGE_ROWS:
                return
            after = [["name", ">", page[-1].name]]  # type: ignore[attr-defined]

    async def all_rows(self, doctype: str, row: type[T], filters: list[Any]) -> list[T]:
        return [each async for page in self.pages(doctype, row, filters) for each in page]
