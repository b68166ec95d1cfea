"""Windows checks certificates itself, and has codes of its own for what is wrong."""

import pytest
import trustme

from tests.support.cli import SECRET, Punchlog
from tests.support.network import REMOTE, Site, TunnelProxy


@pytest.fixture
def inspected():
    box = trustme.CA(organization_name="Acme Firewall")
    leaf = box.issue_cert(REMOTE)
    # Wine refuses an untrusted root that it is shown, but overlooks a chain that ends nowhere.
    shown = [leaf.cert_chain_pems[0].bytes(), box.cert_pem.bytes()]
    with Site(
        trustme.LeafCert(leaf.private_key_pem.bytes(), shown[0], shown[1:])
    ).serving() as site:
        yield site


def test_inspection_behind_a_sealed_proxy_is_named(inspected, tmp_path):
    punchlog = Punchlog(tmp_path / "data")
    with TunnelProxy(inspected.port, wants="ann:sesame").serving() as tunnel:
        punchlog("proxy", "set", tunnel.address, "--user", "ann", input="sesame\n")
        hook = {"kind": "webhook", "url": f"https://{REMOTE}/", "secret": SECRET}
        punchlog.configure(destination=hook)
        report = punchlog.json("doctor", "--seconds", 60, status=1)
    assert [each["kind"] for each in report["problems"]] == ["tls_inspected"]
    assert "Acme Firewall" in report["problems"][0]["message"] and inspected.requests == []
