"""BioTime's clients: the real pybiotime, and a model of each other way of keeping one's place."""

from datetime import timedelta

import httpx
from pybiotime import AsyncBioTimeClient, TokenAuth

from punchlog.events.clock import wall
from punchlog.events.punch import Punch, punch_ids
from punchlog.pipeline.hub import requests
from tests.support.hub import URL

TRANSACTIONS = "/iclock/api/transactions/"


def local_now(hub):
    return wall(hub.clock.utc(), "Asia/Kolkata")


def punch(staff, time, status=0, serial="A1"):
    time = str(time).replace(" ", "T")
    [punch_id] = punch_ids(serial, [Punch(staff, time, status, 1)])
    return {"id": punch_id, "staff": staff, "time": f"{time}+05:30", "status": status, "verify": 1}


async def new_token(hub, name="payroll", company="Acme", **options):
    return (await hub.do(requests.IssueToken(name, company, **options))).data["token"]


def real_client(hub, auth, **options):
    return AsyncBioTimeClient(URL, auth=auth, transport=httpx.MockTransport(hub.handle), **options)


class Client:
    """Keeps in `taken` the staff number and time of each punch that it would write to payroll."""

    def __init__(self, hub, token):
        self.hub, self.token, self.taken, self.ids = hub, token, [], set()

    async def get(self, path=TRANSACTIONS, sender="203.0.113.7", **parameters):
        async with self.hub.client(
            sender, headers={"authorization": f"Token {self.token}"}
        ) as http:
            return await http.get(path, params=parameters or None)

    async def all(self, path=TRANSACTIONS, **parameters):
        """Follows `next` as it is given."""
        page = (await self.get(path, **parameters)).json()
        rows = page["data"]
        while page["next"]:
            page = (await self.get(page["next"])).json()
            rows += page["data"]
        assert len(rows) == page["count"]
        return rows

    def take_by_id(self, rows):
        self.taken += [(r["emp_code"], r["punch_time"]) for r in rows if r["id"] not in self.ids]
        self.ids.update(row["id"] for row in rows)


class RealReader(Client):
    """pybiotime's own `read_new`, with no further check for repeats."""

    state = None

    async def poll(self):
        async with real_client(self.hub, TokenAuth("payroll", self.token), page_size=7) as client:
            result = await client.transactions.read_new(self.state)
        self.state = result.state
        self.taken += [(each.emp_code, str(each.punch_time)) for each in result.transactions]


class SinceLastSync(Client):
    """Asks from the end of its last poll to now, and drops repeats by id."""

    def __init__(self, hub, token):
        super().__init__(hub, token)
        self.since = local_now(hub)

    async def poll(self):
        self.take_by_id(await self.all(start_time=self.since, end_time=local_now(self.hub)))
        self.since = local_now(self.hub)


class SinceLastFound(SinceLastSync):
    """Moves on only after a poll that had punches, and takes nothing but Check In and Check Out."""

    async def poll(self):
        rows = await self.all(start_time=self.since, end_time=(now := local_now(self.hub)))
        self.since = now if rows else self.since
        for row in rows:
            key = row["emp_code"], row["punch_time"], row["punch_state_display"]
            if key[2] in ("Check In", "Check Out") and key not in self.ids:
                self.ids.add(key)
                self.taken.append(key[:2])


class OverlappingWindows(SinceLastSync):
    """Asks for at most 30 days at a time, each window beginning 5 seconds before the last ended."""

    async def poll(self):
        end = min(self.since + timedelta(days=30), local_now(self.hub))
        self.take_by_id(await self.all(start_time=self.since - timedelta(seconds=5), end_time=end))
        self.since = end


class FromFixedStart(SinceLastSync):
    async def poll(self):
        self.take_by_id(await self.all(start_time=self.since, page_size=50))


class WholeDays(Client):
    """Fetches today and yesterday again."""

    async def poll(self):
        today = local_now(self.hub).date()
        days = {"start_time": f"{today - timedelta(1)} 00:00:00", "end_time": f"{today} 23:59:59"}
        self.take_by_id(await self.all(page_size=500, **days))


class PageFromId(Client):
    """Works out its page from its last id, in pages of the default size."""

    async def poll(self):
        page = max(self.ids, default=0) // 10 + 1
        while (answer := await self.get(page=page)).is_success:
            self.take_by_id(answer.json()["data"])
            page += 1


class SavedPage(Client):
    """Goes on from the page on which it stopped, for each terminal, after the last id there."""

    def __init__(self, hub, token):
        super().__init__(hub, token)
        self.places = {}

    async def poll(self):
        for alias in [each["alias"] for each in await self.all("/iclock/api/terminals/")]:
            page, last = self.places.get(alias, (1, 0))
            while (
                answer := await self.get(page=page, page_size=5, terminal_alias=alias)
            ).is_success:
                for row in answer.json()["data"]:
                    if row["id"] > last:
                        self.taken.append((row["emp_code"], row["punch_time"]))
                        self.places[alias] = page, (last := row["id"])
                page += 1


CLIENTS = (
    *(RealReader, SinceLastSync, SinceLastFound, OverlappingWindows),
    *(FromFixedStart, WholeDays, PageFromId, SavedPage),
)
