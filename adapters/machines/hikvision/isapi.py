"""The ISAPI requests that punchlog makes."""

import secrets
from collections.abc import Awaitable, Callable
from itertools import count

import orjson

from punchlog.adapters.machines.digest_http import DigestSession
from punchlog.adapters.machines.hikvision import replies
from punchlog.adapters.machines.hikvision.replies import Clock, Fields, Listing
from punchlog.events.ports import Network
from punchlog.events.settings import Machine

# Every firmware takes pages of this size.
PLAIN_PAGE_ROWS = 10

Search = Callable[[int], Awaitable[Listing]]


class Isapi:
    def __init__(self, machine: Machine, network: Network) -> None:
        self.session = DigestSession(
            machine, network, sign_ins_max=1, heed_warning=replies.heed_lock
        )
        self._clock: Clock | None = None
        # The machine keeps results under their id, so an earlier poll's must not come back.
        self._search_ids = count(10_000_000 + secrets.randbelow(80_000_000))

    async def get(self, path: str, root: str) -> Fields:
        reply = await self.session.ask("GET", f"/ISAPI/{path}")
        return replies.answer(reply.status, reply.body, root)

    async def put(self, path: str, xml: str) -> None:
        reply = await self.session.ask("PUT", f"/ISAPI/{path}", xml.encode(), "application/xml")
        replies.answer(reply.status, reply.body, "ResponseStatus")

    async def post(self, path: str, root: str, condition: Fields) -> Fields:
        body = orjson.dumps({f"{root}Cond": condition})
        target = f"/ISAPI/AccessControl/{path}?format=json"
        reply = await self.session.ask("POST", target, body, "application/json")
        return replies.answer(reply.status, reply.body, root)

    async def clock(self, *, fresh: bool) -> Clock:
        if fresh or self._clock is None:
            self._clock = replies.clock(await self.get("System/time", "Time"))
        return self._clock

    def search(self, path: str, root: str, key: str, condition: Fields) -> Search:
        """A new search, as a function from a position to the page there."""
        condition = {"searchID": str(next(self._search_ids))} | condition

        async def fetch(position: int) -> Listing:
            fields = await self.post(path, root, condition | {"searchResultPosition": position})
            return replies.listing(fields, key, position)

        return fetch
