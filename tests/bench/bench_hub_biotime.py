"""The BioTime API of a company with 1,000,000 punches, beside the hub's own read API.

A real `hub serve` is called over loopback by one client, while a PC polls. Each figure is the
median of five, except those that can happen only once.
"""

from datetime import UTC, datetime, timedelta

import psutil

from tests.bench.bench_hub_paths import PC_WAIT_MS_MAX, copy_of
from tests.bench.hub_history import COMPANY, History
from tests.bench.hub_stopwatch import ENDPOINT_MS, PAGE_MS, RUNS, Stopwatch
from tests.bench.measuring import Figure

MILLION = History(pc_count=5, machines_each=2, days=365, punches=1_000_000, rounds_a_day=10)
TRANSACTIONS = "/iclock/api/transactions/"


def _log_bytes(root):
    return sum(path.stat().st_size for path in root.glob("hub/companies/*/logs/_pc/*.jsonl"))


def run():
    with copy_of(MILLION) as hub:
        token = hub.json("token", "add", "bench", "--company", COMPANY)
        headers = {"authorization": f"Bearer {token['token']}"}
        pc, day = MILLION.pcs()[0], MILLION.last_day - timedelta(days=100)
        window = {"start_time": f"{day} 10:00:00", "end_time": f"{day + timedelta(1)} 09:59:59"}
        cpu_ms, watch = {}, Stopwatch(hub, pc)

        def get(name, at_most, path=TRANSACTIONS, runs=RUNS, **query):
            def call():
                return client.get(path, params=query).raise_for_status()

            process = psutil.Process(hub.process.pid)
            before = sum(process.cpu_times()[:2])
            answer = watch.time(name, at_most, call, runs)
            cpu_ms[name] = 1000 * (sum(process.cpu_times()[:2]) - before) / runs
            return answer.json()

        with hub.running(), watch.client(headers=headers) as client, watch.probing():
            first = get("the very first request, which numbers them all", None, runs=1)
            assert first["count"] == MILLION.punches
        with hub.running(), watch.client(headers=headers) as client, watch.probing():
            get("the first request after a restart", PAGE_MS, runs=1)
            get("100 from /api/punches", None, "/api/punches", limit=100)
            for name, at_most, query in (
                ("the first page of 100", ENDPOINT_MS, {}),
                ("the last page", ENDPOINT_MS, {"page": MILLION.punches // 100}),
                ("the newest arrivals", ENDPOINT_MS, {"ordering": "-upload_time"}),
                ("a page of a one-day window", ENDPOINT_MS, window),
                ("the same by punch time", PAGE_MS, window | {"ordering": "punch_time"}),
                (
                    "a late page of a terminal",
                    ENDPOINT_MS,
                    {"terminal_sn": pc.serials[0], "page": 900},
                ),
                ("a person's whole history", None, {"emp_code": first["data"][0]["emp_code"]}),
            ):
                assert len(get(name, at_most, page_size=100, **query)["data"]) == 100
            whole = get("a one-day window, whole", PAGE_MS, page_size=10_000, **window)
            assert 2500 < len(whole["data"]) == whole["count"] < 3500
            body = pc.upload([datetime.now(UTC).isoformat()[:19]] * 3)
            signed = pc.headers("POST", "/v1/punches", body)
            client.post("/v1/punches", content=body, headers=signed).raise_for_status()
            newest = get("a poll that finds new punches", PAGE_MS, runs=1, ordering="-id")
            assert newest["data"][0]["id"] == MILLION.punches + 3
        growth = (_log_bytes(hub.punchlog.root) - _log_bytes(MILLION.root)) / MILLION.punches
    for name, timing in watch.timings.items():
        yield Figure(name, timing.ms, "ms", timing.at_most)
        yield Figure("  the hub's CPU time", cpu_ms[name], "ms")
    yield Figure("what the logs grew by, for each punch", growth, "bytes")
    longest = max(timing.pc_wait_ms for timing in watch.timings.values())
    yield Figure("a PC's longest wait", longest, "ms", PC_WAIT_MS_MAX)
