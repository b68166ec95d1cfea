"""A punch stays with the company and the branch where it was made."""

import csv

import anyio
import pytest
from msgspec import convert

from punchlog.events.clock import wall_text
from punchlog.events.failures import UsageError
from punchlog.pipeline.hub import punches, requests
from punchlog.pipeline.hub.punch_file import PunchFile
from punchlog.stages.hub import tables
from punchlog.stages.hub.access import Actor
from punchlog.stages.ingest.waiting import Selection
from tests.pipeline.hub.pages.browsing import signed_in
from tests.pipeline.hub.support import office, on_a_hub, punch, refusal
from tests.pipeline.hub.test_receiving import push
from tests.support.hub import OWNER

HOUR, DAY = 3600, 86400


def now(hub):
    return wall_text(hub.clock.utc(), "Asia/Kolkata")[:19]


def query(hub, company="", branch="", machine="", actor=OWNER, **days):
    return punches.query_of(hub.hub, actor, company, Selection(serial=machine, **days), branch, "")


async def rows(hub, *place, **more):
    data = b"".join([part async for part in punches.as_csv(hub.hub, query(hub, *place, **more))])
    found = csv.DictReader(data.decode("utf-8-sig").splitlines())
    return [(row["staff"], row["branch"], row["machine_name"]) for row in found]


async def made_an_hour_apart(hub, staff):
    await anyio.sleep(HOUR)
    made = punch("A1", staff, now(hub))
    await anyio.sleep(HOUR)
    return made


async def give_to(hub, branch, serial="A1", **values):
    await hub.do(requests.RetireMachine(serial))
    await hub.do(
        requests.SaveMachine({"serial": serial, "brand": "adms", "branch": branch} | values)
    )


@on_a_hub
async def test_a_machine_that_changes_branch_leaves_its_punches_behind(hub):
    async with hub.running():
        main, far = await office(hub, name="Door"), await office(hub, "A2", branch="Far")
        late = await made_an_hour_apart(hub, "late")
        await hub.do(requests.SaveMachine({"branch": "Far"}, "A1"))
        history = punch("A1", "history", "2026-01-01T09:00:00")
        await far.upload("A1", history, await made_an_hour_apart(hub, "far"))
        await main.upload("A1", late)
        await hub.do(requests.SaveMachine({"branch": "Main"}, "A1"))
        await main.upload("A1", await made_an_hour_apart(hub, "back"))
    async with hub.running():
        in_main = [(staff, "Main", "Door") for staff in ("history", "late", "back")]
        assert await rows(hub, "", "Main") == in_main
        assert await rows(hub, "", "Far", "Door") == [("far", "Far", "Door")]
        assert [row[1] for row in await rows(hub, "Acme")] == ["Main", "Main", "Far", "Main"]
        described = await hub.do(
            requests.ListPunches(company="", branch="Far", staff="", selection=Selection())
        )
        assert convert(described.data, PunchFile) == punches.file_of(hub.hub, query(hub, "", "Far"))


@on_a_hub
async def test_a_branch_lacks_only_what_is_missing_from_its_own_time(hub):
    async def gaps(branch):
        found = await punches.missing(hub.hub, query(hub, "", branch))
        return [each.machine for each in found if each.kind == "gap"]

    async with hub.running():
        main = await office(hub)
        await office(hub, "A2", branch="Far")
        gap = {"machine": "A1", "cause": "machine_log", "first": now(hub), "last": now(hub)}
        await main.beat(missing=[gap])
        await anyio.sleep(2 * DAY)
        await hub.do(requests.SaveMachine({"branch": "Far"}, "A1"))
        assert (await gaps("Main"), await gaps("Far")) == (["A1"], [])


@on_a_hub
async def test_a_company_keeps_its_punches_of_a_machine_that_left_and_the_next_gets_none(hub):
    async with hub.running():
        ours, theirs = await office(hub, name="Door"), await office(hub, "B1", "Other", "Far")
        await ours.upload("A1", await made_an_hour_apart(hub, "1"))
        late = await made_an_hour_apart(hub, "2")
        await give_to(hub, "Far", name="Their gate")
        assert refusal(await theirs.upload("A1", late)) == (422, "machine_moved")
        await ours.upload("A1", late)
        await theirs.upload("A1", await made_an_hour_apart(hub, "3"))
        acme = Actor("hr", query(hub, "Acme").company)
        for machine in ("door", "A1"):
            found = await rows(hub, "", "", machine, actor=acme)
            assert found == [("1", "Main", "Door"), ("2", "Main", "Door")]
        with pytest.raises(UsageError, match="No machine is called"):
            query(hub, "", "", "Their gate", acme)
        assert await rows(hub, "Other") == [("3", "Far", "Their gate")]
        await hub.do(requests.SaveMachine({"shared": True}, "A1"))
        assert (await theirs.upload("A1", late)).is_success


@on_a_hub
async def test_a_machine_that_was_given_to_the_wrong_company_brings_its_punches_of_then(hub):
    async with hub.running():
        await office(hub)
        right = await office(hub, "B1", "Other", "Far")
        made = await made_an_hour_apart(hub, "1")
        await give_to(hub, "Far")
        assert (await right.upload("A1", made)).is_success


@on_a_hub
async def test_what_a_machine_pushes_from_its_time_with_another_company_goes_to_that_one(hub):
    async def line(staff):
        await anyio.sleep(HOUR)
        return f"{staff}\t{now(hub).replace('T', ' ')}\t0\t1\n"

    async with hub.running():
        main, far = await hub.add_branch(), await hub.add_branch("Far", "Other")
        table = {"serial": "D1", "brand": "adms", "path": "direct", "branch": main}
        await hub.do(requests.SaveMachine(table))
        await push(hub, await line("1"), serial="D1")
        for branch, unsent, fresh in ((far, "2", "3"), (main, "4", "5")):
            stored = await line(unsent)
            await anyio.sleep(HOUR)
            await give_to(hub, branch, "D1", path="direct")
            assert (await push(hub, stored + await line(fresh))).is_success
        assert [row[0] for row in await rows(hub, "Acme")] == ["1", "2", "5"]
        assert [row[0] for row in await rows(hub, "Other")] == ["3", "4"]
        assert (await hub.staff(), await hub.staff("Other")) == (["1", "2", "5"], ["3", "4"])


@on_a_hub
async def test_a_pc_cannot_give_its_company_a_punch_from_just_before_it_had_the_machine(hub):
    async with hub.running():
        ours, theirs = await office(hub), await office(hub, "B1", "Other", "Far")
        await ours.upload("A1", await made_an_hour_apart(hub, "1"))
        last = punch("A1", "last", now(hub))
        await anyio.sleep(60)
        await hub.do(requests.RetireMachine("A1"))
        await anyio.sleep(60)
        between = punch("A1", "between", now(hub))
        await anyio.sleep(60)
        await give_to(hub, "Far")
        for each in (punch("A1", "history", "2026-01-01T09:00:00"), last, between):
            assert refusal(await theirs.upload("A1", each)) == (422, "machine_moved")
        await anyio.sleep(1)
        assert (await theirs.upload("A1", punch("A1", "first", now(hub)))).is_success
        group = {"machine": "A1", "state": "parked", "reason": "machine_moved", "count": 1}
        times = {"first": now(hub), "last": now(hub), "punches": [["last", now(hub)]]}
        await theirs.beat(waiting=[group | times])
        [shown] = tables.waiting_lines(hub.hub.overview(OWNER))
        assert (shown.group.count, shown.group.punches) == (1, [])


@on_a_hub
async def test_after_a_move_west_the_hours_that_both_clocks_showed_are_told_apart(hub):
    async with hub.running():
        main = await office(hub, name="Door")
        far = await office(hub, "A2", branch="Far", branch_zone="Asia/Dubai")
        await anyio.sleep(DAY)
        await main.upload("A1", punch("A1", "east", now(hub)))
        late = punch("A1", "late", now(hub))
        await anyio.sleep(600)
        await hub.do(requests.SaveMachine({"branch": "Far"}, "A1"))
        await anyio.sleep(600)
        stamp = wall_text(hub.clock.utc(), "Asia/Dubai")
        await far.upload("A1", punch("A1", "west", stamp) | {"time": f"{stamp}+04:00"})
        await main.upload("A1", late)
        group = {"machine": "A1", "state": "parked", "reason": "bad_punch", "count": 1}
        at = late["time"][:19]
        await main.beat(waiting=[group | {"first": at, "last": at, "punches": [["on-pc", at]]}])
        browser = await signed_in(hub)
        for branch, staff in (("Main", ["east", "late"]), ("Far", ["west"])):
            assert await rows(hub, "", branch) == [(each, branch, "Door") for each in staff]
            search = f"?place={query(hub, '', branch).branch}&from={at[:10]}&to={at[:10]}"
            file = await browser.open(f"/punches.csv{search}")
            assert [row["staff"] for row in csv.DictReader(file.html.splitlines())] == staff
            page = await browser.open(f"/punches{search}")
            assert ("on-pc" in page.html) == (branch == "Main")


@on_a_hub
async def test_a_machines_name_is_looked_up_in_the_chosen_place(hub):
    async with hub.running():
        for place in (("A1", "Acme", "Main"), ("A2", "Acme", "Far"), ("B1", "Other", "Main")):
            await office(hub, *place, name="Front door")
        assert query(hub, "", "Far", "front door").serials == ["A2"]
        assert query(hub, "Acme", "Main", "Front door").serials == ["A1"]
        assert query(hub, "Other", "", "Front door").serials == ["B1"]
        assert query(hub, "", "Far", "A1").serials == []
        with pytest.raises(UsageError, match=r"Give its serial: A1, A2\.$"):
            query(hub, "Acme", "", "Front door")
        with pytest.raises(UsageError, match="do not belong together"):
            query(hub, "Acme", "", "B1")
