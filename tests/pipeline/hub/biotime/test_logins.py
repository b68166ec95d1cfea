"""Signing in to the BioTime API."""

import anyio
import pytest
from pybiotime import AuthenticationError, BasicAuth, BioTimeClient, JWTAuth, TokenAuth

from punchlog.pipeline.hub import requests
from tests.pipeline.hub.biotime.clients import TRANSACTIONS, Client, new_token, real_client
from tests.pipeline.hub.pages.browsing import PASSWORD, Browser
from tests.pipeline.hub.support import office, on_a_hub
from tests.support.hub import RealHub


async def post(hub, path, sender="203.0.113.7", **body):
    async with hub.client(sender) as http:
        return await http.post(path, **body)


async def status_with(hub, authorization):
    async with hub.client(headers={"authorization": authorization}) as http:
        return (await http.get(TRANSACTIONS)).status_code


async def audited(hub):
    lines = await hub.hub.fleet_logs.system_log.lines_from(1, 1000)
    return [line.event for line in lines if "BioTime" in line.event.describe("")]


def test_the_real_client_signs_in_to_a_real_hub_in_each_way(tmp_path):
    hub = RealHub(tmp_path)
    hub("company", "add", "Acme")
    token = hub.json("token", "add", "HR: payroll", "--strict-times")["token"]
    with hub.running():
        kinds = TokenAuth, JWTAuth, BasicAuth
        for auth in (*(kind("HR: payroll", token) for kind in kinds), TokenAuth(token=token)):
            with BioTimeClient(hub.url, auth=auth, verify=False) as client:
                assert [each.dept_name for each in client.departments.list()] == ["Acme"]
                assert client.transactions.read_new().transactions == []


@on_a_hub
async def test_a_form_and_the_clouds_body_sign_in_and_wrong_ones_do_not(hub):
    async with hub.running():
        await office(hub)
        token, other = await new_token(hub), await new_token(hub, "other")
        await hub.do(requests.SaveAccount("clerk", PASSWORD))
        for path, prefix in (("/api-token-auth/", "Token"), ("/jwt-api-token-auth/", "JWT")):
            for body in (
                {"data": {"username": " Payroll", "password": token}},
                {"json": {"company": "any", "email": "payroll", "password": token}},
            ):
                given = (await post(hub, path, **body)).json()["token"]
                assert await status_with(hub, f"{prefix} {given}") == 200
        for name, password in (("payroll", other), ("", token), ("clerk", PASSWORD)):
            answer = await post(hub, path, json={"username": name, "password": password})
            assert (answer.status_code, [*answer.json()]) == (400, ["non_field_errors"])
        for content in (b"", b"{", b'{"username": 1}', b"\xff"):
            assert (await post(hub, path, content=content)).status_code == 400
        assert (await post(hub, path, content=b"x" * 5000)).status_code == 413
        for header in ("", "Token", "Basic ?", "Basic a", "JWT a.b.c", f"JWT {given}x", "JWT .."):
            assert await status_with(hub, header) == 401, header
        async with real_client(hub, TokenAuth("payroll", "wrong")) as client:
            with pytest.raises(AuthenticationError):
                await client.terminals.list().count()


@on_a_hub
async def test_a_jwt_outlives_a_restart_but_not_a_week_its_token_or_its_company(hub):
    async with hub.running():
        await hub.do(requests.SaveCompany("Acme"))
        login = {"username": "payroll", "password": await new_token(hub)}
        jwt = (await post(hub, "/jwt-api-token-auth/", json=login)).json()["token"]
    hub.clock.slept += 6 * 86400
    async with hub.running():
        assert await status_with(hub, f"JWT {jwt}") == 200
        renewed = (await post(hub, "/jwt-api-token-refresh/", json={"token": jwt})).json()["token"]
        hub.clock.slept += 2 * 86400
        assert await status_with(hub, f"JWT {jwt}") == 401
        assert (await post(hub, "/jwt-api-token-refresh/", json={"token": jwt})).status_code == 400
        headers = f"JWT {renewed}", f"Token {login['password']}"
        for is_undone, status in ((False, 401), (True, 200)):
            await hub.do(requests.Archive("company", "Acme", is_undone))
            assert [await status_with(hub, each) for each in headers] == [status] * 2
        await hub.do(requests.RevokeToken("payroll"))
        await new_token(hub)
        assert [await status_with(hub, each) for each in headers] == [401] * 2


@on_a_hub
async def test_wrong_passwords_are_throttled_and_audited_and_stop_no_right_one(hub):
    async with hub.running():
        await office(hub)
        token, wrong = await new_token(hub), {"username": "payroll", "password": "mistyped"}
        swapped = {"username": token, "password": "payroll"}
        answers = [await post(hub, "/api-token-auth/", json=x) for x in (swapped, *[wrong] * 11)]
        assert [each.status_code for each in answers] == [400] * 10 + [429] * 2
        assert int(answers[-1].headers["retry-after"]) > 800
        assert await status_with(hub, "Token mistyped") == 429
        for _ in range(3):
            assert (await Client(hub, token).get()).is_success
        for sender in ("203.0.113.8", "203.0.113.9"):
            assert (await post(hub, "/api-token-auth/", sender, json=wrong)).status_code == 400
        events = await audited(hub)
        failed = "Failed to sign in to the BioTime API"
        assert [event.text for event in events] == [
            f"{failed} under an unknown name, from 203.0.113.7",
            *[f"{failed} as payroll, from 203.0.113.7"] * 9,
            "Used the BioTime API from 203.0.113.7",
            f"{failed} as payroll, from 203.0.113.8",
        ]
        assert {event.company for event in events[1:]} == {*hub.hub.companies}
        await anyio.sleep(900)
        assert await status_with(hub, "Token mistyped") == 401


@on_a_hub
async def test_the_page_says_how_to_sign_in_and_makes_a_token_with_options(hub):
    async with hub.running():
        await office(hub)
        await hub.do(requests.SaveAccount("clerk", PASSWORD))
        browser = Browser(hub)
        page = await browser.sign_in("clerk", at="/integrations")
        assert "BioTime" in page.text and "the password is the token" in page.text
        await browser.press("Make a token", name="payroll", raw_states="on")
        [row] = (await hub.do(requests.Show("tokens"))).data["tokens"]
        assert (row["strict_times"], row["raw_states"]) == (False, True)
