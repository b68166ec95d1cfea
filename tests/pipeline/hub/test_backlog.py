"""What a direct machine pushes after a move goes to the company and branch where it was made."""

import re
from datetime import timedelta

import anyio

from punchlog.events.clock import wall_text
from punchlog.pipeline.hub import punches, requests
from punchlog.stages.hub import tables
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.attention import attention
from punchlog.stages.ingest.waiting import Selection
from tests.pipeline.hub.pages.browsing import signed_in
from tests.pipeline.hub.support import on_a_hub
from tests.pipeline.hub.test_receiving import WEBHOOK, push
from tests.pipeline.hub.test_stays import DAY, HOUR, give_to, query, rows


def line(hub, staff, ahead=0, zone="Asia/Kolkata"):
    stamp = wall_text(hub.clock.utc() + timedelta(seconds=ahead), zone)
    return f"{staff}\t{stamp.replace('T', ' ')}\t0\t1\n"


async def in_use(hub, far_company="Other", far_zone="Asia/Kolkata"):
    """Acme has the machine and a destination. Returns the line that it has pushed."""
    main = await hub.add_branch()
    await hub.add_branch("Far", far_company, far_zone)
    table = {"serial": "D1", "brand": "adms", "path": "direct", "branch": main, "name": "Door"}
    await hub.do(requests.SaveMachine(table))
    await hub.do(requests.SetDestination("Acme", WEBHOOK))
    await anyio.sleep(HOUR)
    await push(hub, sent := line(hub, "sent"))
    await anyio.sleep(HOUR)
    return sent


async def move(hub):
    await give_to(hub, "Far", "D1", path="direct", name="Their gate")


async def poll(hub, times):
    async with hub.client("203.0.113.50") as client:
        for _ in range(times):
            commands = await client.get("/iclock/getrequest?SN=D1")
            for number in re.findall(r"^C:(\w+):", commands.text, re.MULTILINE):
                await client.post("/iclock/devicecmd?SN=D1", content=f"ID={number}&Return=0")
            await anyio.sleep(30)


def seen_by(hub, company):
    return hub.hub.overview(Actor("hr", query(hub, company).company))


def waiting(hub, company):
    lines = tables.waiting_lines(seen_by(hub, company))
    return [(e.machine_name, e.group.reason, [p[0] for p in e.group.punches]) for e in lines]


async def delivered(hub):
    await anyio.sleep(60)
    return hub.payroll.receiver.punches()


@on_a_hub
async def test_a_backlog_reaches_the_old_payroll_once_and_the_new_company_sees_none(hub):
    async with hub.running():
        sent = await in_use(hub)
        backlog = line(hub, "early", -1800) + line(hub, "late", -600)
        await move(hub)
        await anyio.sleep(600)
        whole_log = sent + backlog + line(hub, "theirs")
        assert (await push(hub, whole_log)).is_success
        hub.kill()
    hub.disk.lose_power(hub.random, "dropped")
    async with hub.running():
        assert await hub.staff() == ["early", "late", "sent"]
        assert (await push(hub, whole_log)).is_success
        assert [each["staff"] for each in await delivered(hub)] == ["sent", "early", "late"]
        assert await hub.staff("Other") == ["theirs"]
        await anyio.sleep(2 * DAY)
        assert attention(seen_by(hub, "Acme")) == []
        assert await punches.missing(hub.hub, query(hub, "Acme")) == []


@on_a_hub
async def test_an_archived_company_still_gets_its_backlog(hub):
    async with hub.running():
        await in_use(hub)
        backlog = line(hub, "late", -600)
        await move(hub)
        await hub.do(requests.Archive("company", "Acme"))
        await push(hub, backlog)
        assert [each["staff"] for each in await delivered(hub)] == ["sent", "late"]
        assert await hub.staff("Other") == []


@on_a_hub
async def test_a_backlog_that_the_old_company_cannot_save_is_not_acknowledged(hub, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    async with hub.running():
        await in_use(hub)
        backlog = line(hub, "late", -600)
        await move(hub)
        with monkeypatch.context() as patch:
            patch.setattr(hub.company().journals["D1"].store, "append", fail)
            assert not (await push(hub, backlog)).is_success
        assert (await push(hub, backlog)).is_success
        assert (await hub.staff(), await hub.staff("Other")) == (["late", "sent"], [])


@on_a_hub
async def test_a_punch_that_may_be_either_companys_is_held_for_the_old_one_to_release(hub):
    async with hub.running():
        await in_use(hub)
        await move(hub)
        await push(hub, line(hub, "unsure", -120))
        assert await hub.staff("Other") == [] == waiting(hub, "Other")
        assert waiting(hub, "Acme") == [("Door", "moved", ["unsure"])]
        assert [each.kind for each in attention(seen_by(hub, "Acme"))] == ["held"]
        assert [each["staff"] for each in await delivered(hub)] == ["sent"]
        browser = await signed_in(hub, "hr", "Acme")
        assert "has gone to another company" in (await browser.open("/waiting")).html
        assert "Their gate" not in (await browser.open("/")).html
        await browser.open("/waiting")
        await browser.press("Release")
        assert [each["staff"] for each in await delivered(hub)] == ["sent", "unsure"]


@on_a_hub
async def test_marked_as_shared_it_gives_the_new_company_only_the_punches_in_doubt(hub):
    async with hub.running():
        whole_log = await in_use(hub) + line(hub, "late", -600)
        await hub.do(requests.RetireMachine("D1"))
        await anyio.sleep(HOUR)
        whole_log += line(hub, "between", -1800) + line(hub, "slow", -60)
        await move(hub)
        await push(hub, whole_log)
        assert waiting(hub, "Acme") == [("Door", "moved", ["between", "slow"])]
        await hub.do(requests.SaveMachine({"shared": True}, "D1"))
        days = Selection(serial="D1", first_day="2027-01-01")
        await hub.do(requests.ResendOrBackfill("", "backfill", days))
        await push(hub, whole_log)
        assert [row[0] for row in await rows(hub, "Other")] == ["between", "slow"]
        assert await hub.staff("Other") == ["between", "slow"]


@on_a_hub
async def test_once_it_has_had_nothing_waiting_a_wrong_clocks_punches_are_the_new_companys(hub):
    async with hub.running():
        sent = await in_use(hub)
        await move(hub)
        await poll(hub, 10)
        await push(hub, line(hub, "slow", -310))
        await push(hub, line(hub, "years-slow", -900 * DAY))
        await push(hub, sent)
        assert (await hub.staff(), await hub.staff("Other")) == (["sent"], ["slow", "years-slow"])


@on_a_hub
async def test_a_clock_that_was_known_to_be_fast_gives_the_new_company_no_last_punch(hub):
    async with hub.running():
        await in_use(hub)
        for staff in "123":
            await poll(hub, 10)
            await push(hub, line(hub, staff, 180))
        last = line(hub, "last", 170)
        await move(hub)
        await push(hub, last)
        assert await hub.staff("Other") == []
        assert "last" in await hub.staff()


@on_a_hub
async def test_a_company_further_west_gets_none_of_the_hours_that_both_clocks_showed(hub):
    async with hub.running():
        await in_use(hub, far_zone="Asia/Dubai")
        backlog = line(hub, "ours", -1800)
        await move(hub)
        await anyio.sleep(600)
        await push(hub, backlog + line(hub, "unsure", zone="Asia/Dubai"))
        await poll(hub, 10)
        await push(hub, line(hub, "theirs", zone="Asia/Dubai"))
        assert [row[0] for row in await rows(hub, "Acme")] == ["sent", "ours"]
        assert waiting(hub, "Acme") == [("Door", "moved", ["unsure"])]
        assert await hub.staff("Other") == ["theirs"]


@on_a_hub
async def test_a_backlog_keeps_the_branch_and_offset_that_it_was_made_with(hub):
    async with hub.running():
        await in_use(hub, "Acme", "Asia/Dubai")
        backlog = line(hub, "east", -60)
        await hub.do(requests.SaveMachine({"branch": "Far"}, "D1"))
        await anyio.sleep(600)
        await push(hub, backlog + line(hub, "west", zone="Asia/Dubai"))
        offsets = {each["staff"]: each["time"][19:] for each in await delivered(hub)}
        assert offsets == {"sent": "+05:30", "east": "+05:30", "west": "+04:00"}
        branches = {staff: branch for staff, branch, _ in await rows(hub, "Acme")}
        assert branches == {"sent": "Main", "east": "Main", "west": "Far"}
