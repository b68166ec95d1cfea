"""The published protocol, held against OpenSSL and against what really passes on the wire."""

import json
import re
import subprocess
from base64 import b64decode, b64encode
from datetime import timedelta
from pathlib import Path
from typing import get_args

import anyio
import pytest
import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from punchlog.events.handover import WaitKind
from punchlog.events.protocol import COMMANDS, PEOPLE_COMMANDS, Command, bytes_to_sign
from punchlog.events.punch import Punch, punch_ids
from punchlog.pipeline.hub import requests
from tests.pipeline.hub.support import on_a_hub
from tests.simulation.pc import Pc
from tests.simulation.takeover import MINUTE, TO_THE_END, AgentPc, ToolPc, on_an_old_pc
from tests.support.hub import VirtualHub

DOCS = Path(__file__).parents[3] / "docs"
VECTORS = json.loads((DOCS / "protocol-vectors.json").read_text("utf-8"))
SPEC = yaml.safe_load((DOCS / "openapi.yaml").read_text("utf-8"))
_PRIVATE_KEY_PREFIX = bytes.fromhex("302e020100300506032b657004220420")


def openssl(*arguments, given=b""):
    return subprocess.run(
        ["openssl", *arguments], input=given, capture_output=True, check=True
    ).stdout


@pytest.mark.parametrize("vector", VECTORS["requests"], ids=lambda each: each["about"])
def test_our_signature_and_openssls_match_each_published_vector(vector, tmp_path):
    key, text = tmp_path / "key.der", tmp_path / "canonical"
    key.write_bytes(_PRIVATE_KEY_PREFIX + bytes.fromhex(VECTORS["seed_hex"]))
    parts = [vector[name] for name in ("method", "path", "timestamp", "nonce")]
    body = vector["body"].encode()
    digest = openssl("dgst", "-sha256", "-binary", given=body).hex()
    assert (
        "\n".join([*parts, digest]) == vector["canonical"] == bytes_to_sign(*parts, body).decode()
    )
    text.write_bytes(vector["canonical"].encode())
    signature = openssl("pkeyutl", "-sign", "-rawin", "-keyform", "DER", "-inkey", key, "-in", text)
    assert signature == b64decode(vector["signature"])
    public = openssl("pkey", "-inform", "DER", "-in", key, "-pubout", "-outform", "DER")
    assert b64encode(public[-32:]).decode() == VECTORS["public_key"]


@pytest.mark.parametrize("vector", VECTORS["punch_ids"])
def test_a_punch_gets_the_published_id(vector):
    punch = Punch(vector["staff"], vector["time"], vector["status"], 1)
    assert punch_ids(vector["machine"], [punch]) == [vector["id"]]


def test_the_openapi_file_is_valid_and_has_every_command():
    validate(SPEC)
    assert SPEC["components"]["schemas"]["Command"]["properties"]["kind"]["enum"] == [
        *COMMANDS,
        *PEOPLE_COMMANDS,
    ]


def resolved(node):
    while "$ref" in node:
        _, _, group, name = node["$ref"].split("/")
        node = SPEC["components"][group][name]
    return node


def closed(node):
    """The same schemas, but a field that they do not name is an error."""
    if isinstance(node, list):
        return list(map(closed, node))
    if not isinstance(node, dict):
        return node
    is_object = "properties" in node and "required" in node
    return {key: closed(each) for key, each in node.items()} | (
        {"additionalProperties": False} if is_object else {}
    )


def check(part, body):
    schema = resolved(part)["content"]["application/json"]["schema"]
    Draft202012Validator(closed(schema | {"components": SPEC["components"]})).validate(
        json.loads(body)
    )


def tap(hub):
    """From now on, each different exchange with the hub is added to the set."""
    seen, handle = set(), hub.handle

    async def noted(request, sender):
        response = await handle(request, sender)
        path = re.sub(r"cmd_\w+", "{id}", request.url.path)
        seen.add(
            (request.method.lower(), path, request.content, response.status_code, response.content)
        )
        return response

    hub.handle = noted
    return seen


def check_all(seen):
    for method, path, asked, status, answered in seen:
        operation = SPEC["paths"][path][method]
        if asked:
            check(operation["requestBody"], asked)
        check(
            operation["responses"].get(str(status)) or operation["responses"]["default"], answered
        )


@on_a_hub
async def test_all_that_passes_between_a_pc_and_the_hub_is_as_published(hub, tmp_path):
    pc, seen = Pc(zone="Asia/Kolkata"), tap(hub)
    machine, dead = pc.install(), pc.install()
    pc.host(dead).is_up, machine.users = False, {"1": "Asha"}
    async with hub.running(), pc.running():
        pc_id = await hub.join(pc, confirm=False)
        await anyio.sleep(60)
        await hub.do(requests.Confirm(pc_id))
        await anyio.sleep(60)
        machine.punch("1")
        machine.punch("2", pc.wall() + timedelta(days=9))
        await hub.do(requests.GiveCommand(pc_id, Command("x", "sync")))
        await anyio.sleep(400)
        published = {(m, path) for path, item in SPEC["paths"].items() for m in item}
        routes = [
            route for route in hub.service.application.routes if re.match("/(v1|api)/", route.path)
        ]
        assert {(m.lower(), r.path) for r in routes for m in r.methods - {"HEAD"}} == published
    check_all(seen)
    assert len({each[:2] for each in seen}) == 9


def check_handover(seen):
    """Returns the routes that were called, each with its status."""
    ours = [each for each in seen if "/legacy/" in each[1]]
    check_all(ours)
    return {(path.rpartition("/")[2], status) for _, path, _, status, _ in ours}


@on_an_old_pc(AgentPc)
async def test_a_handover_from_the_installed_agent_is_as_published(pc):
    seen = tap(pc.hub)
    pc.agent.entries[0] |= {"port": 4370, "force_udp": True}
    pc.save_agent()
    async with pc.hub.running():
        await pc.enrol()
        async with pc.both_running():
            await anyio.sleep(3 * MINUTE)
            pc.door.punch("101")
            await anyio.sleep(TO_THE_END)
    routes = {(name, 200) for name in ("import", "retire-check", "retired", "report")}
    assert check_handover(seen) == routes | {("report", 401)}
    assert any(b'"staff":"101"' in each[2] for each in seen if each[1].endswith("report"))


@on_an_old_pc(ToolPc)
async def test_a_question_about_frappes_tool_is_as_published(pc):
    hub, mapping = VirtualHub(), [{"shift_type_name": "Day", "related_device_id": ["door"]}]
    seen = tap(hub)
    pc.tool.devices[0] |= {"latitude": 12.5, "longitude": 77.5}
    pc.configure_tool(shift_type_device_mapping=mapping, device_punch_values_IN=[0, 3])
    async with hub.running():
        await hub.join(pc)
        await pc.tool.make_round()
        await pc.adopt()
    assert check_handover(seen) == {("retire-check", 200)}


def test_every_reason_to_wait_is_published():
    published = SPEC["components"]["schemas"]["Waits"]["items"]["properties"]["kind"]["enum"]
    assert published == list(get_args(WaitKind))
