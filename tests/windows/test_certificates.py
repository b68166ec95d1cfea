"""Windows checks certificates itself, and has codes of its own for what is wrong."""

import pytest
import trustme

from punchlog.adapters.host.clock import SystemClock
from punchlog.adapters.network.exchange import Exchange
from punchlog.adapters.network.system import SystemNetwork
from punchlog.events.failures import Failure, Kind
from punchlog.pipeline.timekeeper import Timekeeper
from tests.support.cli import SECRET, Punchlog
from tests.support.network import REMOTE, Site, TunnelProxy


@pytest.fixture
def inspected():
    box = trustme.CA(organization_name="Acme Firewall")
    with Site(box.issue_cert(REMOTE, "127.0.0.1")).serving() as site:
        yield site


@pytest.mark.anyio
async def test_an_authority_that_is_not_in_the_store_is_named(inspected):
    exchange = Exchange(inspected.url, SystemNetwork(), Timekeeper(SystemClock()))
    with pytest.raises(Failure, match="Acme Firewall") as caught:
        await exchange.request("POST", exchange.url, {})
    await exchange.close()
    assert (caught.value.kind, inspected.requests) == (Kind.TLS_INSPECTED, [])


def test_doctor_goes_through_a_sealed_proxy(inspected, tmp_path):
    punchlog = Punchlog(tmp_path / "data")
    with TunnelProxy(inspected.port, wants="ann:sesame").serving() as tunnel:
        punchlog("proxy", "set", tunnel.address, "--user", "ann", input="sesame\n")
        hook = {"kind": "webhook", "url": f"https://{REMOTE}/", "secret": SECRET}
        punchlog.configure(destination=hook)
        report = punchlog.json("doctor", "--seconds", 60, status=1)
    assert [each["kind"] for each in report["problems"]] == ["tls_inspected"]
