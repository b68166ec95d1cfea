"""`allow_http` reaches a server at a private address, and no other. Only loopback is called."""

import pytest

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations.registry import open_destination, parse_destination
from punchlog.adapters.network import transport
from punchlog.adapters.network.proxy import Proxy, SavedProxy
from punchlog.adapters.network.system import SystemNetwork
from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.simulators import receiver
from punchlog.events.failures import Failure, UsageError
from punchlog.pipeline.runtime.timekeeper import Timekeeper
from tests.support.cli import SECRET

TABLES = [
    {"kind": "webhook", "secret": SECRET},
    {"kind": "frappe", "api_key": "a", "api_secret": "b"},
    {"kind": "http"},
]
each_table = pytest.mark.parametrize("table", TABLES, ids=lambda table: table["kind"])


@each_table
def test_the_settings_take_a_private_address_or_a_name_only_when_it_is_allowed(table):
    for host in ("192.168.1.20:8000", "10.1.2.3", "[fd12::1]", "hr.office"):
        given = table | {"url": f"http://{host}/x"}
        assert parse_destination(given | {"allow_http": True}).url == given["url"]
        with pytest.raises(UsageError, match="turn on allow_http"):
            parse_destination(given)
    for host in ("203.0.113.7", "172.32.0.1", "169.254.1.1", "[2001:db8::1]", "[::ffff:cb00:7107]"):
        with pytest.raises(UsageError, match="at a private address"):
            parse_destination(table | {"url": f"http://{host}/x", "allow_http": True})


@each_table
@pytest.mark.anyio
async def test_nothing_is_sent_to_a_name_that_leads_to_a_public_address(table, monkeypatch):
    asked = []
    monkeypatch.setattr(transport, "is_private", lambda address: asked.append(address))
    with receiver.serve(receiver.Receiver()) as hook:
        url = hook.url.replace("127.0.0.1", "localhost")
        settings = parse_destination(table | {"url": url, "allow_http": True})
        time = Timekeeper(SystemClock())
        destination = open_destination(settings, None, None, SystemNetwork(), time)
        with pytest.raises(Failure, match="not a private address"):
            await destination.check_access()
        await destination.close()
    assert (set(asked), hook.calls) == ({"127.0.0.1"}, [])


def test_plain_http_never_goes_to_the_proxy(tmp_path, monkeypatch):
    proxy = Proxy("proxy.invalid", 8080)
    monkeypatch.setattr(transport, "load_proxy", lambda *_: SavedProxy(proxy))
    proxy_for = transport.ServiceTransport(DataFolder(tmp_path)).proxy_for
    urls = (transport.httpx.URL(f"{scheme}://hr.invalid") for scheme in ("http", "https"))
    assert list(map(proxy_for, urls)) == [None, proxy]
