"""A payroll's own API: the shape of a request, the rule for success, and the rate limit."""

import json
from itertools import pairwise
from types import SimpleNamespace
from urllib.parse import parse_qsl

import anyio
import httpx
import pytest

from tests.simulation.virtual import Site
from tests.support.delivering import delivering
from tests.support.payrolls import PASSWORD
from tests.support.virtual import on_a_pc

PLAIN = dict.fromkeys(("punches_field", "punches_per_request", "requests_per_minute", "success"))
COLUMNS = [{"name": "emp", "value": "staff"}, {"name": "at", "value": "time", "format": "HH:mm"}]


def answer_with(pc, answer):
    """Returns the list of requests, each with the time `at` which it came."""
    requests = []

    async def respond(request):
        request.at = anyio.current_time()
        requests.append(request)
        return answer(request)

    pc.network.sites["api.test"] = Site(SimpleNamespace(respond=respond))
    return requests


@on_a_pc
async def test_keka_gets_each_punch_once_and_one_that_it_does_not_count_is_parked(pc):
    def keka(request):
        logs = json.loads(request.content)
        known = sum(log["EmployeeAttendanceNumber"] != "2" for log in logs)
        data = {"logsReceived": len(logs), "logsAccepted": known}
        return httpx.Response(200, json={"succeeded": True, "data": data})

    async with delivering(pc, "http", **PLAIN, preset="keka", device_id="d-1") as office:
        requests = answer_with(pc, keka)
        await office.sync(*"123", status=1)
        assert requests[0].headers["x-api-key"] == PASSWORD
        assert json.loads(requests[0].content) == [
            {
                "DeviceIdentifier": "d-1",
                "EmployeeAttendanceNumber": "1",
                "Timestamp": "2027-03-01T09:40:00",
                "Status": 1,
            }
        ]
        assert (len(requests), await office.parked()) == (3, {"2": "not_accepted"})


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({"shape": "single"}, {"emp": "a&b=c", "at": "09:40"}),
        ({"punches_field": "data"}, {"data": '[{"emp":"a&b=c","at":"09:40"}]'}),
    ],
)
@on_a_pc
async def test_a_form_has_the_fields_and_the_headers(pc, settings, fields):
    more = {"body": "form", "method": "put", "fields": {"site": 4}, "headers": {"X-Org": "acme"}}
    async with delivering(pc, "http", **PLAIN | settings, **more, columns=COLUMNS) as office:
        requests = answer_with(pc, lambda request: httpx.Response(200))
        await office.sync("a&b=c")
        [request] = requests
        assert dict(parse_qsl(request.content.decode())) == {"site": "4"} | fields
        assert (request.method, request.headers["x-org"]) == ("PUT", "acme")


@pytest.mark.parametrize(
    ("rule", "status", "body", "state"),
    [
        ({}, 200, b'{"ok": false}', "queued"),
        ({}, 404, b"", "queued"),
        ({}, 409, b"", "parked"),
        ({"success_statuses": [201, 409]}, 409, b"", "delivered"),
        ({"success_statuses": [201, 409]}, 200, b"", "queued"),
        ({"success_text": "OK"}, 200, b"OK\n", "delivered"),
        ({"success_text": "OK"}, 200, b"NOT OK", "queued"),
        ({"success": {"0.code": 0}}, 200, b'[{"code": "0", "error": "none!"}]', "delivered"),
        ({"success": {"0.code": 0}}, 200, b'[{"code": 7}]', "parked"),
        ({"success": {"0.code": 0}}, 200, b"", "queued"),
    ],
)
@on_a_pc
async def test_an_answer_is_judged_by_the_rule(pc, rule, status, body, state):
    async with delivering(pc, "http", **PLAIN | rule) as office:
        answer_with(pc, lambda request: httpx.Response(status, content=body))
        await office.sync("1")
        assert await office.states() == {"1": state}


@on_a_pc
async def test_the_service_sends_a_backlog_at_the_rate_limit(pc):
    async with delivering(pc, "http", punches_per_request=2, requests_per_minute=10) as office:
        requests = answer_with(pc, lambda request: httpx.Response(200, json={"done": True}))
        await office.punch(*map(str, range(24)))
        async with pc.running():
            await anyio.sleep(140)
        assert [len(json.loads(each.content)["logs"]) for each in requests] == [2] * 12
        assert all(6 <= later.at - each.at < 7 for each, later in pairwise(requests))
