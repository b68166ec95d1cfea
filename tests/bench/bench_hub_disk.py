"""The hub with 20 ms added to each fsync: whether PCs wait for one another.

200 light PCs call a real `hub serve` over loopback. `hub_paths` times each path alone on that disk.
"""

import asyncio
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from tests.bench.bench_hub import backlogs
from tests.bench.fleet_load import exchange, make_fleet, on_slow_disk
from tests.bench.measuring import Figure
from tests.bench.slow_disk import ADDED_SECONDS, fsyncs_on_the_loop
from tests.support.hub import RealHub

PCS, COMPANIES, TOGETHER, BUSY, RUNS = 200, 2, 50, 16, 30
FSYNC_MS = 1000 * ADDED_SECONDS


def small_upload(pc):
    return pc.request("POST", "/v1/punches", pc.upload([datetime.now(UTC).isoformat()[:19]] * 3))


async def milliseconds(call):
    waits = []
    for _ in range(RUNS):
        began = time.perf_counter()
        await call()
        waits.append(1000 * (time.perf_counter() - began))
    return median(waits)


async def overlapping(hub, pcs):
    lines = {pc: await asyncio.open_connection("127.0.0.1", hub.port) for pc in pcs}
    *uploaders, other = pcs

    async def upload(some):
        await asyncio.gather(*(exchange(*lines[pc], small_upload(pc)) for pc in some))

    async def keep_uploading(pc):
        while is_busy:
            await upload([pc])

    async def beat():
        other.activity.append({"at": datetime.now(UTC), "text": "News"})
        await exchange(*lines[other], other.request("POST", "/v1/heartbeat", other.beat()))

    async def page():
        assert "Desk" in (await browser.get(f"/pcs/{uploaders[0].id}")).text

    one, all_ = [await milliseconds(lambda s=s: upload(s)) for s in (uploaders[:1], uploaders)]
    figures = [
        Figure("An upload", one, "ms"),
        Figure(f"  {len(uploaders)} PCs' at once, until the last is answered", all_, "ms", 100),
    ]
    async with httpx.AsyncClient(base_url=hub.url, trust_env=False) as browser:
        token = re.search(r'"csrf" value="(\w+)', (await browser.get("/sign-in")).text)[1]
        form = {"csrf": token, "name": "admin", "password": hub.password}
        await browser.post("/sign-in", data=form)
        for name, call in (("A heartbeat with news", beat), ("A PC's page", page)):
            alone, is_busy = await milliseconds(call), True
            async with asyncio.TaskGroup() as tasks:
                for pc in uploaders[:BUSY]:
                    tasks.create_task(keep_uploading(pc))
                beside, is_busy = await milliseconds(call), False
            figures.append(Figure(name, alone, "ms"))
            label = f"  while {BUSY} PCs upload without a pause"
            figures.append(Figure(label, beside, "ms", round(alone + FSYNC_MS)))
    for _, writer in lines.values():
        writer.close()
    return figures


def run():
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        pcs, hub = make_fleet(root, PCS, COMPANIES), RealHub(root)
        rows = (f"Company 0,New {n},UTC,adms,NEW{n}" for n in range(2 * PCS))
        (root / "new.csv").write_text("\n".join(["company,branch,zone,brand,serial", *rows]))
        notes = on_slow_disk(hub)
        hub.start()
        try:
            yield from asyncio.run(overlapping(hub, pcs[: TOGETHER + 1]))
            rate = asyncio.run(backlogs(pcs[-TOGETHER:], hub.port, None, datetime(2026, 1, 1)))
            yield Figure("Backlogs of 50 PCs", rate, "a s", at_least=50_000)
            began = time.perf_counter()
            hub("import", root / "new.csv")
            yield Figure(f"Importing {2 * PCS} machines", time.perf_counter() - began, "s")
        finally:
            hub.kill()
        began = time.perf_counter()
        with hub.running():
            started = time.perf_counter() - began
        yield Figure(f"Start after a kill, with {4 * PCS} machines", started, "s")
        yield Figure("fsyncs on the event loop", len(fsyncs_on_the_loop(notes)), "", at_most=0)
