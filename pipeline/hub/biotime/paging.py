"""Reads which page of a list a BioTime client wants, and wraps that page in BioTime's envelope."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from starlette.datastructures import URL
from starlette.requests import Request

from punchlog.events.settings_values import is_loopback
from punchlog.pipeline.http_requests import HttpRefusal
from punchlog.stages.hub.biotime.records import Record

PAGE_SIZE = 10
PAGE_SIZE_MAX = 10_000
_NUMBER = re.compile("[0-9]{1,12}")


class Paging(NamedTuple):
    """The number of a page, from 1, and the size of each."""

    page: int
    size: int

    @classmethod
    def of(cls, parameters: Mapping[str, str]) -> "Paging":
        """Raises `HttpRefusal`. A size is never cut down, as clients work out pages from ids."""
        size = parameters.get("page_size") or parameters.get("limit") or str(PAGE_SIZE)
        if not (_NUMBER.fullmatch(size) and 0 < int(size) <= PAGE_SIZE_MAX):
            message = f"page_size is a number from 1 to {PAGE_SIZE_MAX}."
            raise HttpRefusal(400, "bad_request", message)
        page = parameters.get("page") or "1"
        if not (_NUMBER.fullmatch(page) and int(page)):
            raise HttpRefusal(404, "no_page", "page is a number from 1.")
        return cls(int(page), int(size))

    @property
    def skip(self) -> int:
        return (self.page - 1) * self.size

    def envelope(self, records: list[Record], total: int, address: URL) -> Record:
        """Returns the answer that has this page's records. Raises `HttpRefusal` past the end."""
        if self.page > 1 and self.skip >= total:
            raise HttpRefusal(404, "no_page", "That page is past the end of the list.")

        def link(page: int) -> str:
            return str(address.include_query_params(page=page))

        return {
            "count": total,
            "next": link(self.page + 1) if self.skip + self.size < total else None,
            "previous": link(self.page - 1) if self.page > 1 else None,
            "msg": "",
            "code": 0,
            "data": records,
        }


def address_of(request: Request, hub_url: str) -> URL:
    """Returns the request's address as its client must call it, for links to other pages.

    A proxy may hide the scheme, the port and the host, and then the hub's own address has them.
    """
    asked, own = request.url, URL(hub_url)
    is_host_hidden = "x-forwarded-for" in request.headers and is_loopback(asked.hostname or "")
    if is_host_hidden or (asked.hostname == own.hostname and asked.port is None):
        return asked.replace(scheme=own.scheme, netloc=own.netloc)
    return asked
