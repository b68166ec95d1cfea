"""Makes the requests of ISAPI, the HTTP interface of Hikvision terminals."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

import orjson

from punchlog.adapters.machines.digest_http import DigestReply, DigestSession, bad_reply
from punchlog.adapters.machines.hikvision import replies
from punchlog.adapters.machines.hikvision.replies import Fields, IsapiClock, IsapiPage
from punchlog.events.ports import Network
from punchlog.events.settings import Machine

# Every firmware takes pages of this size.
PLAIN_PAGE_ROWS = 10
# Fetches the page of a search's results that starts at a given position.
IsapiSearch = Callable[[int], Awaitable[IsapiPage]]


class Isapi:
    """A client for one Hikvision terminal's ISAPI interface."""

    def __init__(self, machine: Machine, network: Network) -> None:
        self.session = DigestSession(machine, network, replies.check_lockout)
        self._clock: IsapiClock | None = None
        # The machine caches results by search id, so ids must differ from an earlier poll's.
        self._search_ids = count(10_000_000 + secrets.randbelow(80_000_000))

    async def get(self, path: str, root: str) -> Fields:
        async def attempt() -> Fields:
            reply = await self.session.ask("GET", f"/ISAPI/{path}")
            return replies.reply_fields(reply.status, reply.body, root)

        return await self.session.retrying(attempt)

    async def put(self, path: str, xml: str) -> None:
        reply = await self.session.ask("PUT", f"/ISAPI/{path}", xml.encode(), "application/xml")
        replies.reply_fields(reply.status, reply.body, "ResponseStatus")

    async def post(self, path: str, root: str, condition: Fields) -> Fields:
        reply = await self._ask_json("POST", f"AccessControl/{path}", {f"{root}Cond": condition})
        return replies.reply_fields(reply.status, reply.body, root)

    async def send(self, method: str, path: str, document: Fields | None = None) -> Fields:
        """Sends a JSON request once, and returns the whole reply."""
        reply = await self._ask_json(method, path, document)
        if fields := replies.reply_document(reply.status, reply.body):
            return fields
        raise bad_reply("it is empty or damaged")

    async def query(self, path: str, document: Fields) -> Fields:
        """Posts a request that changes nothing, and so is repeated after a passing fault."""
        return await self.session.retrying(partial(self.send, "POST", path, document))

    async def change(self, method: str, path: str, document: Fields) -> None:
        """Sends a change once, and fails unless the machine says OK."""
        reply = await self._ask_json(method, path, document)
        replies.reply_fields(reply.status, reply.body, "ResponseStatus")

    async def _ask_json(self, method: str, path: str, document: Fields | None) -> DigestReply:
        body, media = (orjson.dumps(document), "application/json") if document else (b"", "")
        return await self.session.ask(method, f"/ISAPI/{path}?format=json", body, media)

    def new_search_id(self) -> str:
        return str(next(self._search_ids))

    async def clock(self, *, fresh: bool) -> IsapiClock:
        """Returns the machine's clock. Unless `fresh`, an earlier answer is reused."""
        if fresh or self._clock is None:
            self._clock = replies.decode_clock(await self.get("System/time", "Time"))
        return self._clock

    def search(self, path: str, root: str, key: str, condition: Fields) -> IsapiSearch:
        """Returns a function that fetches the page at a given position of a new search."""
        condition = {"searchID": self.new_search_id()} | condition

        async def attempt(position: int) -> IsapiPage:
            fields = await self.post(path, root, condition | {"searchResultPosition": position})
            return replies.decode_page(fields, key, position)

        return lambda position: self.session.retrying(partial(attempt, position))
