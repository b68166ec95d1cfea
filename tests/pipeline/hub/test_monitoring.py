"""The hub's metrics, health and readiness."""

import errno
import subprocess
import sys

import anyio
import httpx
import pytest

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.events.failures import UsageError
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.service import HubService
from punchlog.stages.hub.access import Actor, Forbidden
from tests.pipeline.hub.support import office, on_a_hub, punch
from tests.support.cli import SECRET
from tests.support.hub import OWNER, URL
from tests.support.metrics import samples_in

AGE = ("punchlog_oldest_queued_punch_age_seconds",)


async def new_token(hub, company=""):
    asked = requests.IssueToken(f"of {company}", company, is_for_metrics=not company)
    return (await hub.do(asked)).data["token"]


async def get(hub, path, token="none"):
    async with hub.client() as client:
        return await client.get(path, headers={"authorization": f"Bearer {token}"})


async def scrape(hub, token):
    return samples_in((await get(hub, "/metrics", token)).raise_for_status().text)


@on_a_hub
async def test_the_metrics_follow_punches_pcs_and_requests(hub):
    async with hub.running():
        pc, token = await office(hub), await new_token(hub)
        await office(hub, "B1", branch="Silent")
        hook = {"kind": "webhook", "url": "https://payroll.test/", "secret": SECRET}
        await hub.do(requests.SetDestination("Acme", hook))
        hub.payroll.receiver.answer = lambda call: SimulatedResponse(503)
        for _ in range(2):
            await pc.upload("A1", *(punch("A1", str(n)) for n in range(300)))
        await anyio.sleep(900)
        await pc.upload("A1", punch("A1", "late"))
        await pc.beat(machines=[{"serial": "A1", "queued": 4, "parked": 2}])
        await pc.call("POST", "/v1/commands/none/result", {"ok": True})
        expected = {
            ("punchlog_punches_received_total",): 301,
            ("punchlog_hub_punches", "queued"): 301,
            ("punchlog_hub_punches", "parked"): 0,
            ("punchlog_pc_punches", "queued"): 4,
            ("punchlog_pc_punches", "parked"): 2,
            ("punchlog_pcs", "online"): 1,
            ("punchlog_pcs", "silent"): 1,
            ("punchlog_attention_items", "not_delivered"): 1,
            ("punchlog_http_requests_total", "/v1/punches", "2xx"): 3,
            ("punchlog_http_requests_total", "/v1/commands/{id}/result", "4xx"): 1,
            ("punchlog_http_request_duration_seconds_count", "/v1/punches", "2xx"): 3,
            AGE: pytest.approx(900, abs=5),
        }
        for _ in ("as it is", "compressed", "compressed, and seen before"):
            found = await scrape(hub, token)
            assert {key: found[key] for key in expected} == expected
            hub.company().log_of("A1").state.ledger.queued.pack()
        hub.payroll.receiver.answer = lambda call: SimulatedResponse(200)
        await anyio.sleep(3600)
        found = await scrape(hub, token)
        assert (found[AGE], found["punchlog_hub_punches", "queued"]) == (0, 0)


@on_a_hub
async def test_each_token_reads_only_what_is_its_own(hub):
    async with hub.running():
        await (await office(hub)).upload("A1", punch("A1", "1"))
        await office(hub, "Z1", "Zebra", "Far")
        whole, zebra = await new_token(hub), await new_token(hub, "Zebra")
        assert (await get(hub, "/metrics")).status_code == 401
        theirs = await scrape(hub, zebra)
        assert theirs["punchlog_punches_received_total",] == 0
        assert theirs["punchlog_pcs", "starting"] == 1
        assert not [key for key in theirs if key[0].startswith(("process", "punchlog_http"))]
        for path in ("/api/punches", "/api/punches.csv", "/iclock/api/transactions/"):
            assert (await get(hub, path, whole)).status_code == 401
        clerk = Actor("clerk", hub.hub.fleet.tokens["of zebra"].company)
        for actor, company, error in ((clerk, "", Forbidden), (OWNER, "Acme", UsageError)):
            with pytest.raises(error):
                await hub.do(requests.IssueToken("x", company, is_for_metrics=True), actor)
        listed = (await hub.do(requests.Show("tokens"))).data["tokens"]
        assert [row["company"] for row in listed] == ["", "Zebra"]
        await hub.do(requests.RevokeToken("of"))
        assert (await get(hub, "/metrics", whole)).status_code == 401


@on_a_hub
async def test_the_hub_is_not_ready_while_it_starts_cannot_save_or_drains(hub):
    def full(step, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    async def readiness():
        assert (await get(hub, "/healthz")).status_code == 200
        answer = await get(hub, "/readyz")
        return answer.status_code, answer.text.strip()

    async with hub.running():
        unstarted = HubService(Hub(hub.folder, hub.hub.world), URL).application
        async with httpx.AsyncClient(transport=httpx.ASGITransport(unstarted)) as client:
            answer = await client.get(f"{URL}/readyz")
        assert (answer.status_code, answer.text) == (503, "starting\n")
        pc, token = await office(hub), await new_token(hub)
        assert await readiness() == (200, "ready")
        hub.disk.fault = full
        assert (await pc.upload("A1", punch("A1", "1"))).status_code == 503
        assert await readiness() == (503, "cannot save")
        found = await scrape(hub, token)
        assert found["punchlog_storage_faults",] > 0 and found["punchlog_ready",] == 0
        hub.disk.fault = lambda step, path: None
        await anyio.sleep(130)
        assert await readiness() == (200, "ready")
        hub.hub.stopping.set()
        assert await readiness() == (503, "draining")


def test_a_pc_and_the_hubs_commands_do_not_import_prometheus_client():
    modules = "service.process", "cli.main", "cli.hub.access", "hub.actions.perform"
    script = "".join(f"import punchlog.pipeline.{name}\n" for name in modules)
    script += "import sys; assert 'prometheus_client' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
