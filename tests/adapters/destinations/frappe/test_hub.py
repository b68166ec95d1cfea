"""A company on the hub that delivers to Frappe, from more than one office."""

from datetime import datetime, timedelta

import anyio

from punchlog.pipeline.hub import requests
from punchlog.pipeline.runtime.requests import Backfill, Sync
from punchlog.stages.ingest.waiting import Selection
from tests.pipeline.hub.support import office, on_a_hub, punch
from tests.simulation.pc import Pc
from tests.simulation.virtual import Site
from tests.simulators.frappe import FrappeSite
from tests.support.frappe import people

ZONE = "Asia/Kolkata"


async def use_frappe(hub, *staff, **settings):
    site = FrappeSite(zone=ZONE, now=hub.clock.true_utc).hire(*staff)
    hub.network.sites["hr.test"] = Site(site)
    await hub.do(requests.SetDestination("Acme", site.destination(**settings)))
    return site


async def paired(hub, name):
    pc, branch = Pc(len(name), ZONE), await hub.add_branch(name)
    machine = pc.install(serial=name, name=name)
    machine.serial, table = name, pc.settings["machine"].pop()
    pc.save_settings()
    await hub.join(pc, branch, name=name)
    await hub.do(requests.SaveMachine(table | {"branch": branch}))
    return pc, machine


@on_a_hub
async def test_two_offices_share_a_shift_and_one_is_offline_for_two_days(hub):
    async with hub.running():
        (near, door), (far, gate) = await paired(hub, "Near"), await paired(hub, "Faraway")
        site = await use_frappe(hub, "1", "2", shifts={"Day": ["Near", "Faraway"]})
        shift = site.add_shift("Day")

        async def both_run():
            async with near.running(), far.running():
                await anyio.sleep(1500)
            return datetime.fromisoformat(shift["last_sync_of_checkin"])

        assert await both_run() > near.ago(minutes=25)
        far.is_online, left = False, near.wall()
        door.punch("1")
        gate.punch("2")
        await far.ask(Sync())
    await anyio.sleep(2 * 86400)
    async with hub.running():
        assert await both_run() < left
        assert people(site) == ["1"]
        assert "not_delivered" in hub.attention()

        far.is_online = True
        marked_before_the_punch = []
        site.fault = lambda request: (
            marked_before_the_punch.append(shift["last_sync_of_checkin"])
            if request.is_check_in
            else None
        )
        assert await both_run() > near.wall() - timedelta(minutes=25)
        assert people(site) == ["1", "2"]
        assert max(marked_before_the_punch) < str(left)


@on_a_hub
async def test_a_wrong_stored_time_halts_the_company_over_a_restart_until_a_retry(hub):
    async with hub.running():
        first, second = await office(hub), await office(hub, "B2", branch="Other")
        site = await use_frappe(hub, "1", "2")
        site.has_hr_role = site.tells_roles = False
        await first.upload("A1", punch("A1", "1"))
        await second.upload("B2", punch("B2", "2"))
        await anyio.sleep(60)
    async with hub.running():
        await anyio.sleep(600)
        (wrong,) = site.check_ins
        site.delete(wrong)
        site.has_hr_role = True
        await hub.do(requests.MoveWaiting("Acme", "parked", Selection()))
        await anyio.sleep(60)
    assert sorted(people(site)) == ["1", "2"]


@on_a_hub
async def test_a_shift_does_not_pass_history_that_only_a_pc_knows_of(hub):
    async with hub.running():
        pc, door = await paired(hub, "Near")
        door.punch("1", pc.ago(days=3))
        site = await use_frappe(hub, "1", shifts={"Day": ["Near"]})
        shift = site.add_shift("Day", process_attendance_after=str(pc.ago(days=5).date()))
        async with pc.running():
            await anyio.sleep(1500)
        assert shift["last_sync_of_checkin"] is None
        await pc.ask(Backfill(door.serial, shift["process_attendance_after"], ""))
        async with pc.running():
            await anyio.sleep(1500)
        assert people(site) == ["1"] and shift["last_sync_of_checkin"]
