"""What the staff list and corrections do to delivery, on a PC and on the hub."""

import anyio
import pytest

from punchlog.events.people import MachineNumber
from punchlog.pipeline.hub import requests as hub_requests
from punchlog.pipeline.people.requests import AddPunch, MergePeople, SavePerson, VoidPunch
from punchlog.pipeline.runtime.requests import Reconcile, Resend, ResolvePunches, Sync
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.changes import PersonChange
from punchlog.stages.people.staff_list import person_id
from tests.pipeline.hub.support import new_pc, on_a_hub
from tests.simulation.virtual import Site
from tests.simulators.frappe import FrappeSite
from tests.support.frappe import assert_sound, counts, people, use_frappe
from tests.support.virtual import on_a_pc, problems, received


async def two_machines(pc, first="Ramesh Kumar", later="Suresh"):
    machines = []
    for name in (first, later):
        machines.append(pc.install())
        machines[-1].users = {"202": name, "7": "Asha"}
        await pc.ask(Sync())
        await anyio.sleep(600)
    return machines


async def punch(machine, *staff):
    for each in staff:
        machine.punch(each)
        await anyio.sleep(200)


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        (SavePerson(PersonChange(number="902"), "Suresh"), "902"),
        (MergePeople("Suresh", "Ramesh"), "202"),
    ],
)
@on_a_pc
async def test_the_later_person_waits_until_someone_says_who_it_is(pc, answer, number):
    site = use_frappe(pc, "202", "902", "7")
    gate, store = await two_machines(pc)
    await punch(gate, "202")
    await punch(store, "202", "7")
    assert (await pc.ask(Sync())).problems
    assert (people(site), await problems(pc)) == (["202", "7"], ["shared_number"])
    assert not (await pc.ask(answer)).usage_error
    await pc.ask(Sync())
    assert (people(site), await problems(pc)) == (["202", "7", number], [])
    assert not (await pc.ask(Reconcile(Selection()))).problems
    assert_sound(pc, store)


@on_a_pc
async def test_a_newcomers_first_punch_waits_for_their_name(pc):
    site = use_frappe(pc, "9")
    gate, store = await two_machines(pc, later="Ramesh")
    gate.users["9"] = "Chen"
    async with pc.running():
        await punch(gate, "9")
        await punch(store, "7")
        store.users["9"] = "Dara"
        await punch(store, "9")
        await anyio.sleep(7200)
    assert (people(site), "shared_number" in await problems(pc)) == (["9"], True)


@on_a_pc
async def test_a_destination_that_gets_the_machine_too_is_not_held_up(pc):
    _, store = await two_machines(pc)
    await punch(store, "202")
    await pc.ask(Sync())
    assert (received(pc), await problems(pc)) == (["202"], ["shared_number"])
    await pc.ask(SavePerson(PersonChange(number="902"), "Suresh"))
    await punch(store, "202")
    await pc.ask(Sync())
    assert (received(pc), pc.payroll.receiver.punches()[1]["machine_staff"]) == (
        ["202", "902"],
        "202",
    )


@pytest.mark.parametrize("rule", [{"staff_prefix": "S"}, {"staff_map": {"202": "S202"}}])
@on_a_pc
async def test_frappes_own_rules_tell_two_people_apart_and_apply_to_an_added_punch(pc, rule):
    site = use_frappe(pc, "202", "S202")
    gate, store = await two_machines(pc)
    pc.settings["destination"]["machines"] = {store.serial: rule}
    pc.save_settings()
    await punch(gate, "202")
    await punch(store, "202")
    await pc.ask(AddPunch("Suresh", f"{pc.wall():%Y-%m-%d %H:%M}", "Forgot"))
    await pc.ask(Sync())
    assert (sorted(people(site)), await problems(pc)) == (["202", "S202", "S202"], [])


@on_a_pc
async def test_what_was_sent_is_remembered_when_a_mapping_changes(pc):
    site = use_frappe(pc, "7", "E1", "E2")
    gate, _ = await two_machines(pc, later="Ramesh")
    for number in ("7", "E1", "E2"):
        await pc.ask(SavePerson(PersonChange(number=number), "Asha"))
        await punch(gate, "7")
        await pc.ask(Sync())
    assert not (await pc.ask(Reconcile(Selection()))).problems
    assert people(site) == ["7", "E1", "E2"]
    # A resend is how punches that went to the wrong person reach the right one.
    await pc.ask(Resend(Selection()))
    await pc.ask(Sync())
    assert people(site)[3:] == ["E2", "E2"]


@on_a_pc
async def test_a_batch_whose_answer_was_lost_goes_again_under_the_same_numbers(pc):
    gate, _ = await two_machines(pc, later="Ramesh")
    await punch(gate, "7")
    pc.network.sites["payroll.test"].is_up = False
    await pc.ask(Sync())
    await pc.ask(SavePerson(PersonChange(number="E1"), "Asha"))
    pc.network.sites["payroll.test"].is_up = True
    await punch(gate, "7")
    await pc.ask(Sync())
    assert received(pc) == ["7", "E1"]


@on_a_pc
async def test_an_added_punch_takes_the_persons_usual_machine_and_key(pc):
    entrance, way_out = await two_machines(pc, later="Ramesh")
    for exits in (True, False):
        entrance.punch("7")
        await anyio.sleep(8 * 3600)
        left = way_out.punch("7", status=1).time if exits else pc.wall()
        await pc.ask(Sync())
        await anyio.sleep(16 * 3600)
    request = AddPunch("7", f"{left:%Y-%m-%d %H:%M}", "Forgot", by="hr")
    assert (await pc.ask(request)).data["machine"] == way_out.serial
    assert "already" in (await pc.ask(request)).usage_error
    await pc.ask(Sync())
    last = pc.payroll.receiver.punches()[-1]
    assert (last["status"], last["verify"], len(received(pc))) == (1, 254, 4)
    assert not (await pc.ask(Reconcile(Selection()))).problems


@on_a_pc
async def test_a_voided_punch_never_goes_again_and_can_be_added_anew(pc):
    site = use_frappe(pc, "7")
    gate, _ = await two_machines(pc, later="Ramesh")
    await anyio.sleep(3600)
    time = f"{pc.wall():%Y-%m-%d %H:%M}"
    unsent = (await pc.ask(AddPunch("7", time, "Forgot"))).data["id"]
    assert not (await pc.ask(VoidPunch(unsent, "Mistake"))).warnings
    sent = (await pc.ask(AddPunch("7", time, "Forgot after all"))).data["id"]
    await pc.ask(Sync())
    [to_do] = (await pc.ask(VoidPunch(sent, "Mistake"))).warnings
    assert (sent != unsent, "Remove there the punch of 7" in to_do, people(site)) == (
        True,
        True,
        ["7"],
    )
    assert "already" in (await pc.ask(VoidPunch(sent, "Again"))).usage_error
    site.check_ins.clear()
    for request in (
        Resend(Selection()),
        ResolvePunches("dismissed", Selection()),
        Reconcile(Selection(), fix=True),
        Sync(),
    ):
        assert not (await pc.ask(request)).problems
    assert (people(site), await counts(pc), await problems(pc)) == ([], {"dismissed": 2}, [])
    assert_sound(pc, gate)


@on_a_hub
async def test_the_hub_holds_back_a_shared_number_and_maps_for_every_reader(hub):
    pcs, machines = [new_pc(0), new_pc(1)], []
    pcs[1].install("file")
    pcs[1].settings["machine"].clear()
    site = FrappeSite(zone="Asia/Kolkata", now=pcs[0].clock.true_utc).hire("202", "902")
    hub.network.sites["hr.test"] = Site(site, seconds=0)
    for pc, name in zip(pcs, ("Ramesh", "Suresh"), strict=True):
        machines.append(pc.install())
        machines[-1].users = {"202": name}
    async with hub.running(), pcs[0].running(), pcs[1].running():
        for n, pc in enumerate(pcs):
            await hub.join(pc, await hub.add_branch(f"Branch {n}"), name=f"Desk {n}")
            if not n:
                await hub.do(hub_requests.SetDestination("Acme", site.destination()))
            await anyio.sleep(120)
            await punch(machines[n], "202")
        await anyio.sleep(600)
        assert (people(site), hub.attention()) == (["202"], ["shared_number"])
        assert await problems(pcs[1]) == []
        change = PersonChange(number="902", numbers=(MachineNumber("202", machines[1].serial),))
        await hub.do(hub_requests.ForCompany("Acme", SavePerson(change, "Suresh")))
        await anyio.sleep(60)
        assert (people(site), hub.attention()) == (["202", "902"], [])
        token = (await hub.do(hub_requests.IssueToken("reader", "Acme"))).data["token"]
        async with hub.client(headers={"Authorization": f"Bearer {token}"}) as client:
            listed = (await client.get("/api/punches")).json()["punches"]
            assert [each["staff"] for each in listed] == ["202", "902"]
            assert ",902," in (await client.get("/api/punches.csv?from=2026-01-01")).text
            rows = (await client.get("/iclock/api/transactions/", auth=("reader", token))).json()
            assert [(r["emp_code"], r["first_name"]) for r in rows["data"]] == [
                ("202", "Ramesh"),
                ("902", "Suresh"),
            ]
            await hub.do(hub_requests.ForCompany("Acme", VoidPunch(listed[0]["id"], "Wrong")))
            assert (await client.get("/api/punches")).json()["punches"] == listed[1:]
        await hub.do(
            hub_requests.ForCompany(
                "Acme", AddPunch("902", f"{pcs[1].wall():%Y-%m-%d %H:%M}", "Forgot")
            )
        )
        await anyio.sleep(1200)
        assert (people(site), hub.attention()) == (["202", "902", "902"], [])


@pytest.mark.parametrize("is_removed", [False, True])
@on_a_pc
async def test_a_waiting_punch_still_waits_when_its_person_is_no_longer_on_the_machine(
    pc, is_removed
):
    site = use_frappe(pc, "202", "902", "7")
    _, store = await two_machines(pc)
    await punch(store, "202")
    await pc.ask(Sync())
    if is_removed:
        pc.settings["machine"].pop()
        pc.save_settings()
    else:
        store.users |= {"202": "Ramesh", "902": "Suresh"}
        await punch(store, "7")
    await pc.ask(Sync())
    assert "202" not in people(site) and "shared_number" in await problems(pc)
    await pc.ask(
        SavePerson(PersonChange(number="902"), "Suresh")
        if is_removed
        else MergePeople(person_id("202", "Suresh"), "902")
    )
    await pc.ask(Sync())
    assert people(site)[-1] == "902" and "shared_number" not in await problems(pc)


@on_a_pc
async def test_one_persons_two_spellings_reach_one_employee(pc):
    site = use_frappe(pc, "202")
    gate, store = await two_machines(pc, later="Ramesh K")
    store.users = {"0303": "Chen K"}
    gate.users["303"] = "Chen Kai"
    site.hire("303")
    for machine, staff in ((gate, "303"), (store, "0303")):
        await punch(machine, staff)
        await pc.ask(Sync())
    assert people(site) == ["303", "303"]
