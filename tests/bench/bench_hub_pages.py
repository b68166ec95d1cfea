"""The hub's pages with 2,000 PCs and 4,000 machines, and how long each keeps the PCs waiting."""

import asyncio
import re
import time
from datetime import timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import anyio
import httpx
import msgspec

from punchlog.adapters.host.folder import DataFolder
from punchlog.events.company import UploadReceived
from punchlog.events.fleet import CommandIssued
from punchlog.events.protocol import Beat, Command, Waiting
from punchlog.events.punch import Punch
from punchlog.pipeline.app import World
from punchlog.pipeline.hub.actions.perform import perform
from punchlog.pipeline.hub.hub import open_hub
from punchlog.pipeline.hub.requests import SaveAccount
from punchlog.pipeline.hub.service import HubService
from tests.bench.fleet_load import make_fleet
from tests.bench.measuring import Figure
from tests.support.hub import OWNER, URL

PCS, COMPANIES, RUNS = 2000, 20, 5
DAYS, PUNCHES_A_DAY, COMMANDS_EACH = 14, 60, 5
# Half of what a PC's request may take.
STALL_MS_MAX = 50


async def fill(hub, pcs):
    """One PC in ten is silent, and one holds punches. One company has two weeks of punches."""
    now, company = hub.now(), next(iter(hub.companies))
    rows = [hub.fleet.connectors[pc.id] for pc in pcs]
    for number, (pc, row) in enumerate(zip(pcs, rows, strict=True)):
        held = [Waiting(pc.serials[0], "held", "clock", 3, "2000-01-01", "2000-01-02", shift=9)]
        beat, known = msgspec.json.decode(pc.beat(), type=Beat), await hub.pc(row)
        known.beat = msgspec.structs.replace(beat, waiting=held * (number % 10 == 1))
        known.seen_at = now - timedelta(hours=number % 10 == 2)
    await hub.change(
        lambda fleet: [
            CommandIssued(r.id, r.name, Command(f"c{n}", "sync"), by="bench", company=r.company)
            for n in range(COMMANDS_EACH)
            for r in rows
        ]
    )
    punches = [
        Punch(str(1000 + n), f"{(now - timedelta(days=back)).date()}T09:{n:02}:00", 0, 1)
        for back in reversed(range(DAYS))
        for n in range(PUNCHES_A_DAY)
    ]
    for row in hub.fleet.machines.values():
        if row.company == company:
            await hub.companies[company].receive(row, UploadReceived("", "b", 0, 0), punches)
    await hub.companies[company].list_arrivals()
    return company


async def timed(client, path):
    """The page's time, and the most CPU time that it took of the event loop in one piece."""
    stall, began = 0, time.perf_counter()
    answer = asyncio.create_task(client.get(path))
    while not answer.done():
        before = time.thread_time()
        await asyncio.sleep(0.001)
        stall = max(stall, time.thread_time() - before)
    assert answer.result().status_code == 200, path
    return 1000 * (time.perf_counter() - began), 1000 * stall


async def measure(root, pcs):
    async with open_hub(DataFolder(root / "hub"), World()) as hub:
        company, figures = await fill(hub, pcs), []
        password = (await perform(hub, OWNER, SaveAccount("admin"))).data["password"]
        transport = httpx.ASGITransport(HubService(hub, URL).application)
        async with httpx.AsyncClient(transport=transport, base_url=URL) as client:
            token = re.search(r'"csrf" value="(\w+)', (await client.get("/sign-in")).text)[1]
            await client.post(
                "/sign-in", data={"csrf": token, "name": "admin", "password": password}
            )
            pages = {
                "The fleet": "/",
                "The fleet, filtered": "/?q=silent",
                "All that needs attention": "/attention",
                "A PC": f"/pcs/{pcs[0].id}",
                "Machines": "/machines",
                "Machines, filtered": "/machines?q=branch+19",
                "A machine": f"/machine?serial={pcs[0].serials[0]}",
                "Adding a machine": "/machines/new",
                "Parked and held": "/waiting",
                "Commands": "/commands",
                "Pairing": "/pairing",
                "Companies": "/companies",
                "A company": f"/companies/{company}",
                "Accounts": "/accounts",
                "API and alerts": "/integrations",
                "The audit trail": "/audit",
                "The audit trail, filtered": "/audit?q=signed",
                "A machine's punches": f"/punches?machine={pcs[0].serials[0]}",
                "A company's 168,000 punches": f"/punches?place={company}",
                "One person's, among them": f"/punches?place={company}&staff=1007",
            }
            for name, path in pages.items():
                whole, stall = zip(*[await timed(client, path) for _ in range(RUNS)], strict=True)
                figures.append(Figure(name, median(whole), "ms"))
                figures.append(Figure("  its longest stall", median(stall), "ms", STALL_MS_MAX))
        return figures


def run():
    with TemporaryDirectory() as root:
        yield from anyio.run(measure, Path(root), make_fleet(Path(root), PCS, COMPANIES))
