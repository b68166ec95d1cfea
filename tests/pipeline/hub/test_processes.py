"""The hub and its PCs as real processes, on real sockets."""

import csv
import hashlib
import json
import os
import shutil
import ssl
import subprocess
import time
from base64 import b64encode
from datetime import datetime, timedelta
from functools import partial
from random import Random

import httpx
import pytest
import trustme
from anyio.lowlevel import checkpoint
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.platform.client import signed_headers
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.pipeline.actions.perform import perform
from punchlog.pipeline.app import open_app
from punchlog.pipeline.pairing.commands import run_commands
from punchlog.pipeline.platform_link import open_link
from punchlog.pipeline.runtime.logs import World
from tests.support.cli import Punchlog, until
from tests.support.hub import RealHub

pytestmark = pytest.mark.slow


@pytest.fixture
def hub(tmp_path):
    hub = RealHub(tmp_path / "server")
    (tmp_path / "fleet.csv").write_text("company,branch,zone\nAcme,Main,UTC\n")
    hub("import", tmp_path / "fleet.csv")
    return hub


@pytest.fixture
def machine():
    machine = SimulatedMachine(office_time=lambda: datetime(*time.gmtime()[:6]))
    with simulator("zkteco").serve(machine, 0) as machine.port:
        yield machine


def paired(hub, root, machine):
    pc = Punchlog(root)
    code = hub.json("code")["codes"][0]["code"]
    said = pc.json("pair", hub.url, code[:3], code[3:], "--name", "Desk", status=0)
    [listed] = hub.json("pc", "list")["pcs"]
    assert said["fingerprint"].startswith(listed["key"]) and listed["state"] == "unconfirmed"
    hub("pc", "confirm", "Desk")
    hub(
        "machine",
        "add",
        machine.serial,
        "--brand",
        "zkteco",
        "--host",
        "127.0.0.1",
        "--port",
        machine.port,
    )
    return pc


def test_a_hub_that_is_put_back_from_a_backup_gets_its_punches_at_the_next_sync(
    hub, machine, tmp_path
):
    def punch_and_sync(staff):
        for each in staff:
            machine.punch(str(each))
        pc("sync")

    (tmp_path / "to.toml").write_text("[destination]\npath = 'payroll.csv'\n")
    hub("company", "destination", "Acme", tmp_path / "to.toml")
    with hub.running():
        pc = paired(hub, tmp_path / "pc", machine)
        pc("sync")
        punch_and_sync(range(2))
    shutil.copytree(hub.punchlog.root, tmp_path / "backup")
    with hub.running():
        punch_and_sync(range(2, 52))
    shutil.rmtree(hub.punchlog.root)
    (tmp_path / "backup").rename(hub.punchlog.root)
    with hub.running():
        assert "The platform had lost 50 punches" in pc("sync").stdout
        [payroll] = hub.punchlog.root.glob("hub/companies/*/payroll.csv")
        until(lambda: payroll.read_bytes().count(b"\n") == 1 + 52)
        assert "Nothing needs attention" in hub("status").stdout
        assert "No differences" in hub("company", "reconcile").stdout


def test_killing_the_hub_in_the_middle_of_uploads_loses_and_doubles_nothing(hub, machine, tmp_path):
    first = machine.clock() - timedelta(days=20)
    for number in range(12_000):
        machine.punch(str(number % 500), first + timedelta(seconds=40 * number))
    (tmp_path / "to.toml").write_text("[destination]\npath = 'payroll.csv'\n")
    hub("company", "destination", "Acme", tmp_path / "to.toml")
    hub.start()
    try:
        pc, random = paired(hub, tmp_path / "pc", machine), Random(6)
        pc("sync")
        [log] = hub.punchlog.root.glob(f"hub/companies/*/logs/{machine.serial}")
        command = pc.command("backfill", machine.serial, "--from", first.date())
        for _ in range(3):
            size = sum(path.stat().st_size for path in log.iterdir()) + random.randrange(
                30_000, 90_000
            )
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as sending:
                while sum(path.stat().st_size for path in log.iterdir()) < size:
                    assert sending.poll() is None
                    time.sleep(0.002)
                hub.kill()
                assert sending.wait() == 1
            hub.start()
        pc("sync")
        token = hub.json("token", "add", "payroll")["token"]
        read, cursor = [], ""
        with httpx.Client(
            base_url=hub.url, headers={"authorization": f"Bearer {token}"}, trust_env=False
        ) as api:
            while (page := api.get("/api/punches", params={"after": cursor, "limit": 7000}).json())[
                "punches"
            ]:
                read, cursor = read + [each["id"] for each in page["punches"]], page["next"]
        sent = sorted(each["id"] for each in pc.punches())
        assert sorted(read) == sent and len(set(sent)) == 12_000
    finally:
        hub.kill()
    company = Punchlog(log.parents[1])
    company("replay", company.root, "--check")
    with (company.root / "payroll.csv").open(encoding="utf-8-sig") as file:
        forwarded = [row["id"] for row in csv.DictReader(file)]
    assert 0 < len(forwarded) == len(set(forwarded))
    assert company.json("status")["destination"]["name"] == "csv payroll.csv"
    assert "is a hub's" in company("sync", status=2).stderr


def test_an_export_is_checked_against_the_heads_that_the_hub_holds(hub, machine, tmp_path):
    heads, export = tmp_path / "heads.json", tmp_path / "export.zip"
    with hub.running():
        pc = paired(hub, tmp_path / "pc", machine)
        pc("sync")
        hub("pc", "heads", "Desk", "--out", heads)
    pc("export", "--out", export)
    assert "matches 1 head of the hub" in pc("verify", export, "--heads", heads).stdout
    held = json.loads(heads.read_text())
    [head] = (each for each in held["heads"] if each["machine"])
    for change, kind in (
        ({"heads": [head | {"sum": "another"}]}, "forked"),
        ({"heads": [head | {"line": 999, "at": "2026-01-01T00:00:00Z"}]}, "cut_short"),
        ({"heads": []}, "no_heads"),
        ({"fingerprint": "0" * 64}, "wrong_key"),
    ):
        heads.write_text(json.dumps(held | change))
        [problem] = pc.json("verify", export, "--heads", heads, status=1)["problems"]
        assert problem["kind"] == kind


@pytest.mark.anyio
async def test_doctor_and_an_export_are_sent_to_the_hub_and_unpairing_keeps_the_machines(
    hub, machine, tmp_path
):

    with hub.running():
        pc = paired(hub, tmp_path / "pc", machine)
        pc("sync")
        ids = [hub.json("pc", "command", "Desk", kind)["id"] for kind in ("doctor", "export")]
        async with open_app(DataFolder(pc.root), World()) as app, open_link(app) as link:
            await run_commands(link, partial(perform, link.app), checkpoint)
        export, doctor = hub.json("pc", "show", "Desk")["commands"]
        assert export["state"] == "done" and doctor["outcome"]["lines"]
        assert "127.0.0.1" not in str(doctor)
    pc("verify", hub.punchlog.root / "hub" / "exports" / f"{ids[1]}.zip")
    assert "csv punches.csv" in pc("unpair").stdout
    machine.punch("7")
    pc("sync")
    assert ",7," in (pc.root / "punches.csv").read_text()


def test_a_connector_made_of_openssl_pairs_over_https(hub, tmp_path):
    authority, key, text = trustme.CA(), tmp_path / "key.pem", tmp_path / "canonical"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "hub.pem"
    )
    authority.configure_trust(context := ssl.create_default_context())
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    public = subprocess.check_output(["openssl", "pkey", "-in", key, "-pubout", "-outform", "DER"])

    def call(connector, method, path, body=b""):
        told = datetime.fromisoformat(client.get("/v1/time").headers["punchlog-time"])
        timestamp, nonce = str(int(told.timestamp()) + 1), os.urandom(16).hex()
        text.write_text(
            "\n".join([method, path, timestamp, nonce, hashlib.sha256(body).hexdigest()])
        )
        signature = subprocess.check_output(
            ["openssl", "pkeyutl", "-sign", "-rawin", "-inkey", key, "-in", text]
        )
        signed = {
            "Connector": connector,
            "Timestamp": timestamp,
            "Nonce": nonce,
            "Signature": b64encode(signature),
        }
        headers = {f"Punchlog-{name}": value for name, value in signed.items()}
        return client.request(method, path, headers=headers, content=body).json()

    with (
        hub.running("--cert", tmp_path / "hub.pem"),
        httpx.Client(base_url=hub.url, verify=context, trust_env=False) as client,
    ):
        assert hub.url.startswith("https://") and hub.password
        asking = {
            "code": hub.json("code")["codes"][0]["code"],
            "public_key": b64encode(public[-32:]).decode(),
        }
        connector = call("new", "POST", "/v1/pair", json.dumps(asking).encode())["connector"]
        hub("pc", "confirm", connector)
        assert call(connector, "GET", "/v1/commands") == {"commands": []}


def test_the_hub_will_not_serve_a_network_without_https(hub):
    assert "unencrypted" in hub("serve", "--host", "192.0.2.1", status=2).stderr


@pytest.mark.parametrize(
    ("options", "sender"),
    [((), "127.0.0.1"), (("--proxy", "127.0.0.1", "--url", "https://hub.test"), "198.51.100.9")],
)
def test_only_a_named_proxy_is_believed_about_the_sender(hub, options, sender):
    process = subprocess.Popen(
        hub.punchlog.command("hub", "serve", "--port", hub.port, *options),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    with process:
        try:
            process.stdout.readline()
            key = Ed25519PrivateKey.generate()
            public = b64encode(key.public_key().public_bytes_raw()).decode()
            body = json.dumps(
                {"code": hub.json("code")["codes"][0]["code"], "public_key": public}
            ).encode()
            headers = signed_headers(key, "new", "POST", "/v1/pair", time.time(), body) | {
                "x-forwarded-for": "198.51.100.9"
            }
            url = f"http://127.0.0.1:{hub.port}/v1/pair"
            connector = httpx.post(url, content=body, headers=headers, trust_env=False).json()[
                "connector"
            ]
            assert hub.json("pc", "show", connector)["paired_from"] == sender
        finally:
            process.kill()


def test_each_command_works_with_the_hub_stopped(hub):
    def said(line, status=0):
        done = hub(*line.split(), status=status)
        return done.stdout + done.stderr

    said("company rename Acme Apex")
    said("branch add Far --zone Asia/Dubai")
    assert "Asia/Kolkata" in said("branch change Far --zone Asia/Kolkatta", status=2)
    said("machine add D1 --brand adms --path direct --branch Far --name Door")
    said("machine change Door --calls-from 203.0.113.9")
    assert "direct" in said("machine list") and "Apex" in said("branch list")
    assert "Restored 0 punches" in said("queue restore")
    assert "Asked D1" in said("queue backfill --machine Door --from 2026-01-01")
    assert len(said("code --all --csv").splitlines()) == 3
    assert "not shown again" in said("account add guest --company Apex --read-only")
    assert "Apex" in said("account list")
    said("alerts https://alerts.test/x")
    said("machine retire Door")
    assert said("punches").startswith("id,machine,staff")
    assert "Nothing needs attention" in said("status") and "none" in said("waiting")
    assert "Retired the machine Door (D1)" in said("audit")
