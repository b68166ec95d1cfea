"""A machine that takes another's place, and a serial that is spelt in two ways."""

from datetime import datetime, timedelta

import anyio
import pytest

from punchlog.events.failures import UsageError
from punchlog.pipeline.hub import requests
from tests.frappe.test_hub import paired, use_frappe
from tests.hub.support import office, on_a_hub, punch
from tests.simulation.pc import WEBHOOK
from tests.support.frappe import people

LONG = "DS-K1T341AMF20210101V030200ENJ12345678"


@on_a_hub
async def test_a_replacement_has_the_rule_the_shift_and_the_punches_made_meanwhile(hub):
    rules = {"machines": {"Near": {"staff_prefix": "N"}}, "shifts": {"Day": ["Near"]}}
    async with hub.running():
        pc, door = await paired(hub, "Near")
        site = await use_frappe(hub, "N1", "N2", **rules)
        shift = site.add_shift("Day")
        async with pc.running():
            await anyio.sleep(100)
            door.punch("1")
            await anyio.sleep(100)
            door.serial = "Spare"
            door.clear()
            door.punch("9", pc.ago(hours=5))
            door.punch("2")
            await anyio.sleep(200)
            await hub.do(requests.ReplaceMachine("Near", {"serial": "Spare"}))
            hub.kill()
    async with hub.running(), pc.running():
        await anyio.sleep(1000)
        assert people(site) == ["N1", "N2"]
        assert datetime.fromisoformat(shift["last_sync_of_checkin"]) > pc.ago(minutes=16)
        assert hub.attention() == []
        # The same file still does, and leaves the old machine its rule.
        await hub.do(requests.SetDestination("Acme", site.destination(**rules)))
        assert hub.company().settings.destination.machines.keys() == {"Near", "Spare"}


@on_a_hub
async def test_a_replacement_is_not_vouched_for_while_its_pc_has_the_old_ones_punches(hub):
    async with hub.running():
        pc = await office(hub, password="123")
        with pytest.raises(UsageError, match="password again"):
            await hub.do(requests.ReplaceMachine("A1", {"serial": "A2", "host": "10.0.0.9"}))
        await hub.do(requests.ReplaceMachine("A1", {"serial": "A2"}))
        [listed] = (await pc.call("GET", "/v1/machines")).json()["machines"]
        assert (listed["serial"], listed["name"], listed["password"]) == ("A2", "A1", "123")
        new = {"serial": "A2", "complete_to": (hub.clock.utc() - timedelta(minutes=1)).isoformat()}
        for queued in (3, 0):
            await pc.beat(machines=[{"serial": "A1", "active": False, "queued": queued}, new])
            assert bool(hub.company().journals["A2"].state.watermarks.caught_up) == (not queued)
        await hub.do(requests.SaveMachine({"serial": "A3", "brand": "adms", "name": "Spare"}))
        await hub.do(requests.ReplaceMachine("A2", {"serial": "A3"}))
        assert hub.company().journals["A2"].state.profile.removed.replaced_by == "A3"
        assert [(row.name, row.brand) for row in hub.hub.fleet.machines_of(pc.id)] == [
            ("Spare", "adms")
        ]


@pytest.mark.parametrize(
    ("brand", "typed", "true"), [("zkteco", "ab1", "AB1"), ("hikvision", LONG[-9:], LONG)]
)
@on_a_hub
async def test_the_hub_takes_the_pcs_spelling_so_that_ids_are_the_same(hub, brand, typed, true):
    async with hub.running():
        pc = await office(hub, typed, brand=brand, password="123")
        await hub.do(requests.SetDestination("Acme", WEBHOOK))
        await pc.upload(true, punch(true, "1"))
        hub.kill()
    async with hub.running():
        # From here on ids have been given out, so the spelling stays.
        again = await pc.upload(typed, punch(typed, "1"), punch(typed, "2"))
        assert again.json() == {"new": 1, "repeats": 1}
        with pytest.raises(UsageError, match="stays spelt"):
            await hub.do(requests.ReplaceMachine(true, {"serial": typed}))
        await anyio.sleep(30)
        sent = {each["id"] for each in hub.payroll.receiver.punches()}
        assert sent == {punch(true, staff)["id"] for staff in "12"}
        listed = (await pc.call("GET", "/v1/machines")).json()
        assert ([each["serial"] for each in listed["machines"]], listed["dropped"]) == ([true], [])
