"""What people come to the pages for, through the forms as they are drawn."""

import csv
import html
import re
from datetime import timedelta

import anyio
from msgspec.structs import replace

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.events.facts import Hold
from punchlog.events.punch import Punch
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions.showing import fingerprint_of
from punchlog.pipeline.pages.chart import chart_of
from punchlog.pipeline.runtime.requests import Pair
from punchlog.stages.clocks.punch_times import TimeVerdict
from punchlog.stages.ingest.recording import Recording
from tests.pipeline.hub.pages.browsing import Browser, signed_in
from tests.pipeline.hub.support import Caller, office, on_a_hub, punch
from tests.simulation.pc import Pc
from tests.simulation.virtual import Site
from tests.simulators.frappe import FrappeSite
from tests.support.cli import SECRET


def rows_of(page):
    return list(csv.DictReader(page.html.lstrip("\ufeff").splitlines()))


async def destination_form(browser, hub, kind):
    page = await browser.open(f"/companies/{next(iter(hub.hub.companies))}")
    page = await browser.open(page.link("/destination"))
    return await browser.open(page.link(f"kind={kind}"))


@on_a_hub
async def test_an_empty_hub_leads_step_by_step_to_the_first_punch(hub):
    async def next_step(done):
        page = await browser.open("/")
        assert f"{done} of 5 done" in page.text
        return await browser.open(re.findall(r'"button primary" href="(.*?)"', page.html)[-1])

    pc = Pc(zone="Asia/Kolkata")
    hub.reach_from(pc)
    machine = pc.install()
    table = pc.settings["machine"].pop()
    pc.save_settings()
    async with hub.running(), pc.running():
        browser = await signed_in(hub)
        assert {page.status for page in await browser.crawl()} == {200}
        await next_step(0)
        await browser.press("Add the company", name="Acme")
        await next_step(1)
        await browser.press("Add the branch", name="Main", zone="Asia/Kolkata")
        await next_step(2)
        page = await browser.press("Make a code")
        url, code = re.search(r"punchlog pair (\S+) (\d{6})", page.text).groups()
        paired = await pc.ask(Pair(url, code, "Desk"))
        page = await next_step(3)
        assert paired.data["fingerprint"][:16] in page.text.replace(" ", "")
        assert "From 203.0.113.7" in page.text and code not in page.text
        await browser.press("Confirm")
        await next_step(4)
        assert "Added the machine Door 1" in (await browser.press("Add the machine", **table)).text
        await anyio.sleep(120)
        machine.punch("0042")
        await anyio.sleep(120)
        assert "0042 in Door 1 Main On the hub" in (await browser.open("/punches")).text
        page = await browser.open("/")
        assert "Five steps" not in page.text and "All is well" in page.text
        assert "PCs online 1 of 1" in page.text and "Punches today 1 " in page.text


@on_a_hub
async def test_the_fleet_puts_trouble_first_and_can_be_filtered_and_paged(hub):
    async with hub.running():
        callers = [await office(hub, f"S{n}", branch=f"Office {n:02}") for n in range(53)]
        browser = await signed_in(hub)
        hub.clock.slept += 3600
        for number, caller in enumerate(callers[:-1]):
            health = {"serial": f"S{number}", "last_read": hub.clock.utc().isoformat()}
            await caller.beat(version=f"1.{number}.0", machines=[health])
        page = await browser.open("/")
        assert "Needs attention 1 Silent PC Office 52 desk" in page.text
        shown = re.findall(r'class="name".*?>Office (\d+)', page.html)
        assert shown[:3] == ["52", "00", "01"] and "1 to 50 of 53" in page.text
        last = await browser.open(page.link("page=2"))
        assert re.findall(r'class="name".*?>Office (\d+)', last.html) == ["49", "50", "51"]
        assert "51 to 53 of 53" in (await browser.open("/?page=99")).text
        page = await browser.open("/?q=ONLINE+1.17.")
        assert re.findall(r'class="name".*?>Office (\d+)', page.html) == ["17"]
        assert "Nothing matches" in (await browser.open("/machines?q=nowhere")).text

        seen, page = [], await browser.open("/audit?q=office")
        while True:
            seen += re.findall(r"Added the branch Office (\d+)", page.text)
            if "Older" not in page.text:
                break
            page = await browser.open(page.link("before="))
        assert seen == [f"{n:02}" for n in reversed(range(53))]


@on_a_hub
async def test_a_new_pc_replaces_an_old_one(hub):
    async with hub.running():
        old, new, browser = await office(hub), Caller(hub), await signed_in(hub)
        await new.pair(await hub.code("Main"), "New desk")
        await browser.open("/pairing")
        page = await browser.press("Confirm", replaces=old.id)
        assert page.path == f"/pcs/{new.id}" and "Revoked the PC Main desk" in page.text
        assert hub.hub.fleet.machines["A1"].connector == new.id


@on_a_hub
async def test_a_machine_keeps_its_password_and_what_was_typed_survives_a_mistake(hub):
    def row():
        return hub.hub.fleet.machines["A1"]

    async with hub.running():
        await office(hub, password="246810", port=4371, read_every=90, udp=True, set_clock=False)
        browser, before = await signed_in(hub), row()
        await browser.open("/machine?serial=A1")
        assert "Nothing changed." in (await browser.press("Save")).text and row() == before
        page = await browser.press("Save", name="Gate", zone="Asia/Kolkatta", udp=None)
        assert page.status == 400 and "You may mean Asia/Kolkata" in page.text
        await browser.press("Save", zone="UTC")
        assert (row().name, row().udp, hub.hub.vault.get(row().secret)) == ("Gate", False, "246810")
        await browser.press("Save", no_password="on", port="")
        assert (row().secret, row().port) == ("", None)
        await browser.press("Yes, retire")
        assert not row().is_active
        await browser.press("Put back in use")
        assert row().is_active
        await browser.press("Save", branch=await hub.add_branch("Depot", zone="Asia/Dubai"))
        assert row().zone == "Asia/Dubai"


@on_a_hub
async def test_held_punches_left_on_a_revoked_pc_are_shown_until_someone_clears_them(hub):
    async with hub.running():
        caller, browser = await office(hub), await signed_in(hub)
        times = {"first": "2000-01-01T00:04:00", "last": "2000-01-01T00:09:00"}
        held = {"machine": "A1", "state": "held", "reason": "clock", "count": 3, "episode": 1}
        await caller.beat(waiting=[held | times])
        await browser.open(f"/pcs/{caller.id}")
        await browser.press("Yes, revoke")
        page = await browser.open((await browser.open("/attention")).link("/pcs/"))
        assert "was revoked with 3 held punches" in page.text
        assert "was revoked with" not in (await browser.press("Yes, clear the flags")).text


@on_a_hub
async def test_an_import_is_checked_and_then_gets_its_codes_in_bulk(hub):
    sheet = "company;branch;zone;brand;serial\r\nAcme;=Nörd;UTC;adms;A1\r\nAcme;South;UTC;;\r\n"
    async with hub.running():
        browser = await signed_in(hub)
        await browser.open("/machines/import")
        page = await browser.press("Check the file", file=sheet.replace("adms", "acme").encode())
        assert page.status == 400 and "Line 2:" in page.text
        page = await browser.press("Check the file", file=sheet.encode("utf-16"))
        assert "New companies: 1 Acme New branches: 2" in page.text
        # Another file is previewed in its turn.
        page = await browser.press("Import", file=sheet.encode("utf-8-sig"))
        assert "Nothing is imported yet" in page.text and not hub.hub.fleet.companies
        page = await browser.press("Import")
        assert page.path == "/machines" and "=Nörd" in page.text
        await browser.open("/pairing")
        await browser.press("Make the codes")
        first, second = rows_of(await browser.open("/pairing/codes.csv"))
        assert first["branch"] == "'=Nörd"
        assert second["command"] == f"punchlog pair https://hub.test {second['code']}"
        await anyio.sleep(3600)
        assert (await Caller(hub).pair(first["code"])).is_success
        assert rows_of(await browser.open("/pairing/codes.csv")) == [second]


@on_a_hub
async def test_commands_show_their_answers_and_a_search_offers_what_it_found(hub):
    async def answer(**outcome):
        [command] = (await caller.call("GET", "/v1/commands")).json()["commands"]
        if command["kind"] == "export":
            await caller.call("PUT", f"/v1/commands/{command['id']}/export", "the zip")
        await caller.call("POST", f"/v1/commands/{command['id']}/result", {"ok": True} | outcome)
        return command, await browser.open(f"/pcs/{caller.id}")

    async with hub.running():
        caller, browser = await office(hub), await signed_in(hub)
        await browser.open(f"/pcs/{caller.id}")
        page = await browser.press("Send to the PC", kind="search", further="on")
        assert "Its answer will show here" in page.text
        found = {"brand": "dahua", "serial": "D7", "host": "10.0.0.7", "port": 8080}
        command, page = await answer(data={"found": [found]})
        assert command["further"] and "machine" not in command
        await browser.open(page.link("serial=D7"))
        await browser.press("Add the machine")
        row = hub.hub.fleet.machines["D7"]
        assert (row.brand, row.host, row.port, row.connector) == (
            "dahua",
            "10.0.0.7",
            8080,
            caller.id,
        )

        await browser.open(f"/pcs/{caller.id}")
        await browser.press("Run doctor")
        checks = [{"level": "ok", "message": "Fine."}, {"level": "problem", "message": "Broken."}]
        _, page = await answer(ok=False, data={"checks": checks})
        assert "Found problems Problem Broken. OK Fine." in page.text

        await browser.press("Send to the PC", kind="export", machine="", anonymise="on")
        command, page = await answer()
        assert (await browser.open(page.link("/exports/"))).html == '"the zip"'
        heads = (await browser.open(page.link("/heads"))).response.json()
        assert heads["fingerprint"] == fingerprint_of(hub.hub.fleet.connectors[caller.id])
        assert "chief Downloaded an export of Main desk" in (await browser.open("/audit")).text
        listed = (await browser.open("/commands")).text
        assert re.search("Send an export.*Run doctor.*Search the network", listed)


@on_a_hub
async def test_held_punches_are_released_on_their_pc_and_parked_ones_retried_on_the_hub(hub):
    pc = Pc(zone="Asia/Kolkata")
    machine = pc.install(set_clock=False)
    async with hub.running(), pc.running():
        await hub.join(pc)
        browser = await signed_in(hub)
        await destination_form(browser, hub, "webhook")
        await browser.press("Save the destination", url="https://payroll.test/in", secret=SECRET)
        assert "is let in" in (await browser.press("Try it")).text
        await anyio.sleep(120)
        hub.payroll.receiver.answer = lambda call: SimulatedResponse(422 if call.punches else 200)
        machine.clock_error, true_time = -timedelta(days=9000), pc.wall()
        machine.punch("7")
        await anyio.sleep(240)
        page = await browser.open("/waiting")
        assert "Held 1 punch from Door 1" in page.text
        assert f"would be at {true_time:%Y-%m-%d %H:}" in page.text
        # An emptied box must not send them as they were stamped.
        for typed in ({"shift": "soon"}, {"shift": " ", "first_time": ""}):
            assert (await browser.press("Release", **typed)).status == 400
        await browser.open("/waiting")
        assert "Its PC has been asked" in (await browser.press("Release")).text
        await anyio.sleep(240)
        assert "Parked 1 punch from Door 1" in (await browser.open("/waiting")).text
        assert "refused 1 punch again" in (await browser.press("Try again")).text
        await anyio.sleep(60)
        await browser.open("/waiting")
        assert "No punch waits for a person" in (await browser.press("Yes, dismiss")).text
        hub.payroll.receiver.answer = lambda call: SimulatedResponse()
        await browser.open(f"/machine?serial={machine.serial}")
        assert "Sent 1 punch" in (await browser.press("Put them back")).text
        await anyio.sleep(60)
        [sent] = hub.payroll.receiver.punches()
        assert (sent["staff"], sent["time"][:13]) == ("7", true_time.isoformat()[:13])


@on_a_hub
async def test_the_search_its_chart_and_its_file_agree(hub):
    async with hub.running():
        main, depot = await office(hub), await office(hub, "B1", branch="Depot")
        times = [f"2027-02-{day}T09:{n:02}:00" for day in (26, 28) for n in range(30)]
        await main.upload("A1", *(punch("A1", str(n % 3), at) for n, at in enumerate(times)))
        await depot.upload("B1", punch("B1", "1"), punch("B1", "1", "2026-01-05T09:00:00"))
        browser = await signed_in(hub, is_read_only=True)
        page = await browser.open("/punches")
        assert "61 punches in 14 days" in page.text and "Fri 26 Feb 2027: 30 punches" in page.text
        assert "51 to 61 of 61" in (await browser.open(page.link("page=2"))).text
        page = await browser.press("Search", staff="1", machine="A1", **{"from": "2027-02-27"})
        assert "10 punches in 3 days" in page.text
        rows = rows_of(await browser.download())
        assert [(row["staff"], row["time"][:10]) for row in rows] == [("1", "2027-02-28")] * 10
        assert "Downloaded punches, from 2027-02-27" in (await browser.open("/audit")).text
        page = await browser.open("/punches?from=2027-03-05&to=2027-03-01&staff=77")
        assert "is after the last" in page.text and page.form("Search").values["staff"] == "77"


def test_bars_are_in_proportion_and_a_small_one_still_shows():
    chart = chart_of({"2027-03-01": 0, "2027-03-02": 1, "2027-03-03": 450, "2027-03-04": 900})
    assert (chart.top, [bar.height for bar in chart.bars]) == (1000, [0, 1, 45, 90])


@on_a_hub
async def test_frappes_keys_and_its_rules_are_each_changed_without_the_other(hub):
    frappe = FrappeSite(zone="Asia/Kolkata", now=hub.clock.true_utc)
    frappe.add_shift("Day")
    hub.network.sites["hr.test"] = Site(frappe, seconds=0)
    async with hub.running():
        await office(hub)
        site = frappe.destination()
        rules = {"machines": {"A1": {"staff_prefix": "N-"}}, "shifts": {"Day": ["A1"]}}
        await hub.do(requests.SetDestination("Acme", site | rules | {"api_key": "old"}))
        browser = await signed_in(hub)
        await destination_form(browser, hub, "frappe")
        await browser.press("Save the destination", api_key=site["api_key"])
        now = hub.company().sender.settings
        assert (now.api_key, now.machines["A1"].staff_prefix) == (site["api_key"], "N-")
        assert now.shifts == {"Day": ("A1",)}
        shown = html.unescape(
            re.search(r"<textarea.*?'>(.*)</textarea>", browser.page.html, re.S)[1]
        )
        assert "api_key" not in shown and site["api_secret"] not in shown
        moved = await browser.press("Save the rules", rules="[destination]\nurl='https://x.test'")
        assert "under Destination" in moved.text
        page = await browser.press("Save the rules", rules=shown.replace('["A1"]', '["A1", "B"]'))
        assert "The shift Day waits, as Acme has no machine 'B'" in page.text
        assert hub.company().sender.settings == replace(now, shifts={"Day": ("A1", "B")})


@on_a_hub
async def test_a_password_and_a_token_are_shown_once_and_work(hub):
    async with hub.running():
        await office(hub)
        browser = await signed_in(hub)
        await browser.open("/accounts")
        [company] = hub.hub.companies
        page = await browser.press("Add the account", name="clerk", company=company)
        password = re.search(r"again: (\S+)", page.text)[1]
        assert password not in (await browser.open("/accounts")).html
        assert "clerk Acme, read-only" in (await Browser(hub).sign_in("clerk", password)).text

        await browser.open("/integrations")
        token = re.search(r"plt_\S+", (await browser.press("Make a token", name="Pay")).text)[0]
        bearer = {"authorization": f"Bearer {token}"}
        assert (await browser.client.get("/api/punches", headers=bearer)).status_code == 200
        assert token not in (await browser.press("Yes, revoke")).html
        assert (await browser.client.get("/api/punches", headers=bearer)).status_code == 401

        await browser.press("Send alerts there", url="https://payroll.test/alerts")
        assert hub.hub.fleet.alerts.to == "payroll.test"
        await browser.press("Yes, turn off")
        assert hub.hub.fleet.alerts is None


@on_a_hub
async def test_a_halted_destination_is_resumed_from_the_company_page(hub):
    site = FrappeSite(
        zone="Asia/Kolkata",
        now=hub.clock.true_utc,
    ).hire("1", "2")
    site.has_hr_role = site.tells_roles = False
    hub.network.sites["hr.test"] = Site(site, seconds=0)
    async with hub.running():
        caller, browser = await office(hub), await signed_in(hub)
        await hub.do(requests.SetDestination("Acme", site.destination()))
        await caller.upload("A1", punch("A1", "1"), punch("A1", "2"))
        await anyio.sleep(60)
        page = await browser.open((await browser.open("/")).link("/companies/co_"))
        assert "role HR User" in page.text
        site.has_hr_role = True
        site.delete(*site.check_ins)
        assert "Sending is resumed." in (await browser.press("Resume sending")).text
        await anyio.sleep(60)
        assert [staff for staff, _, _ in site.stored()] == ["1", "2"]
        assert "Resume sending" not in (await browser.open(page.path)).text


@on_a_hub
async def test_a_stored_password_goes_to_no_newly_typed_address(hub):
    async with hub.running():
        await office(hub, password="246810")
        browser, before = await signed_in(hub), hub.hub.fleet.machines["A1"]
        await browser.open("/machine?serial=A1")
        page = await browser.press("Save", host="10.9.9.9")
        assert "Give its password again" in page.text and hub.hub.fleet.machines["A1"] == before
        await browser.press("Save", password="246810")
        assert hub.hub.fleet.machines["A1"].host == "10.9.9.9"


async def hold_a_punch(pc, machine, path, hold, at):
    """Of staff number 5. Returns once the hub has heard of it."""

    def record(state, now):
        recording = Recording(state.ledger, path)
        recording.add([TimeVerdict([Punch("5", at.isoformat()[:19], 0, 1)], hold)])
        return recording.events

    await pc.app.journals[machine.serial].decide(record)
    await anyio.sleep(120)


@on_a_hub
async def test_releasing_punches_of_no_episode_leaves_those_of_a_wrong_clock(hub):
    pc = Pc(zone="Asia/Kolkata")
    machine = pc.install(set_clock=False)
    async with hub.running(), pc.running():
        await hub.join(pc)
        await anyio.sleep(120)
        await hold_a_punch(pc, machine, "raw", Hold("slot"), pc.wall())
        browser, slow = await signed_in(hub), await signed_in(hub, "deputy")
        await slow.open("/waiting")
        machine.clock_error = -timedelta(days=9000)
        machine.punch("7")
        await anyio.sleep(240)
        await browser.open("/waiting")
        # The second is on a page that is out of date by then.
        for each in (browser, slow):
            await each.press("Release", "slot")
            await anyio.sleep(240)
            assert await hub.staff() == ["5"]


@on_a_hub
async def test_a_machines_clock_is_not_blamed_for_punches_whose_shift_was_withdrawn(hub):
    pc = Pc(zone="Asia/Kolkata")
    machine = pc.install()
    async with hub.running(), pc.running():
        await hub.join(pc)
        await anyio.sleep(120)
        await hold_a_punch(pc, machine, "read", Hold("clock"), pc.ago(days=9))
        page = await (await signed_in(hub)).open("/waiting")
        assert "from before the machine was added" in page.text


@on_a_hub
async def test_an_emptied_first_day_sends_all_that_went_nowhere(hub):
    async with hub.running():
        pc = await office(hub)
        await pc.upload("A1", punch("A1", "1", "2027-01-05T09:00:00"))
        browser = await signed_in(hub)
        await destination_form(browser, hub, "csv")
        page = await browser.press("Save the destination", first_day="2027-02-01")
        assert "It will get those from 2027-02-01 on" in page.text
        await destination_form(browser, hub, "csv")
        page = await browser.press("Save the destination", first_day="")
        assert "It will get the 1 punch" in page.text
