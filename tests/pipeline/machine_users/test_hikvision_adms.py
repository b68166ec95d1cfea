"""People are added to Hikvision and ADMS machines, and restored across brands, by the service."""

import logging
from base64 import b64encode
from contextlib import asynccontextmanager

import anyio
import pytest

from punchlog.adapters.simulators import adms, hikvision
from punchlog.events.failures import Failure
from punchlog.pipeline.hub import requests as hub_requests
from punchlog.pipeline.machine_users.requests import BackUpMachine, ChangeOnMachines, RestoreMachine
from punchlog.stages.people.changes import PersonChange
from tests.pipeline.hub.support import office, on_a_hub
from tests.pipeline.test_pushing import pushing
from tests.support.hub import give_key
from tests.support.virtual import on_a_pc, received

SIMULATORS = {"hikvision": hikvision, "adms": adms}
PIN, CARD, FINGER = "73915046", "123456789", b"the finger of Ann"


@asynccontextmanager
async def running(pc, *machines):
    give_key(pc.disk, pc.folder)
    async with pc.running(), anyio.create_task_group() as tasks:
        for machine in machines:
            if pc.host(machine).brand == "adms":
                tasks.start_soon(pushing, pc, adms.AdmsDevice(machine), 86400)
        await anyio.sleep(120)
        yield
        tasks.cancel_scope.cancel()


def staffed(pc, brand):
    machine = pc.install(brand)
    SIMULATORS[brand].enrol(machine, "7", "Ann", role="admin", pin=PIN, card=CARD, fingers=[FINGER])
    return machine


def credentials(brand, machine, staff):
    """Whether they may open the menu, their PIN, their cards and their fingers."""
    people = SIMULATORS[brand].people_of(machine)
    details, fingers = people.details[staff], people.fingers.get(staff, {})
    fingers = [data for data, _ in fingers.values()]
    if brand == "adms":
        return details["Pri"] == "14", details["Passwd"], [details["Card"]], fingers
    cards = [card for card, info in people.cards.items() if info["employeeNo"] == staff]
    return details["localUIRight"], details["password"], cards, fingers


def adding(machine, number, name, **more):
    change = PersonChange(number=number, name=name)
    return ChangeOnMachines(
        kind="add", person="", machines=(machine.serial,), change=change, **more
    )


@pytest.mark.parametrize("brand", SIMULATORS)
@on_a_pc
async def test_a_person_is_added_and_removed_and_no_secret_is_kept_in_clear(pc, brand, caplog):
    caplog.set_level(logging.DEBUG)
    machine = staffed(pc, brand)
    async with running(pc, machine):
        await pc.ask(BackUpMachine(machine.serial))
        added = await pc.ask(adding(machine, "42", "Mira", pin="24681357", card="987654321"))
        assert credentials(brand, machine, "42") == (False, "24681357", ["987654321"], [])
        machine.punch("42")
        await anyio.sleep(120)
        removal = ChangeOnMachines(kind="remove", person="42", machines=(machine.serial,))
        assert (added.problems, (await pc.ask(removal)).problems) == ([], [])
        await anyio.sleep(60)
    assert (machine.users, received(pc)) == ({"7": "Ann"}, ["42"])
    assert credentials(brand, machine, "7") == (True, PIN, [CARD], [FINGER])
    files = [file for names in pc.disk.folders.values() for file in names.values() if file]
    kept = b"".join(file.data for file in files) + caplog.text.encode()
    assert b"Mira" in kept
    for secret in (PIN.encode(), CARD.encode(), b"24681357", FINGER, b64encode(FINGER)):
        assert secret not in kept


@pytest.mark.parametrize("new_brand", SIMULATORS)
@pytest.mark.parametrize("old_brand", SIMULATORS)
@on_a_pc
async def test_a_backup_is_restored_to_either_brand(pc, old_brand, new_brand):
    old, new = staffed(pc, old_brand), pc.install(new_brand)
    async with running(pc, old, new):
        await pc.ask(BackUpMachine(old.serial))
        result = await pc.ask(RestoreMachine(new.serial, old.serial))
    fingers = [FINGER] if old_brand == new_brand else []
    assert (new.users, result.problems) == ({"7": "Ann"}, [])
    assert credentials(new_brand, new, "7") == (True, PIN, [CARD], fingers)
    assert ("another algorithm" in repr(result)) == (not fingers)


@pytest.mark.parametrize("brand", SIMULATORS)
@on_a_pc
async def test_a_write_that_a_full_machine_refuses_holds_up_no_later_change(pc, brand):
    machine = staffed(pc, brand)
    SIMULATORS[brand].enrol(machine, "8", "Bo")
    SIMULATORS[brand].people_of(machine).users_max = 2
    async with running(pc, machine):
        assert "did not store 42" in repr(await pc.ask(adding(machine, "42", "Mira")))
        await pc.ask(ChangeOnMachines(kind="remove", person="8", machines=(machine.serial,)))
    assert machine.users == {"7": "Ann"}


@on_a_hub
async def test_a_machine_that_moves_to_another_company_gets_no_command_of_the_last(hub):
    async def poll():
        async with hub.client("203.0.113.50") as client:
            return (await client.get("/iclock/getrequest?SN=D1")).text

    def stores():
        found = (company.machines.user_stores.get("D1") for company in hub.hub.companies.values())
        return [store for store in found if store]

    async def read(store):
        with pytest.raises(Failure, match="no longer"):
            await store.read_users(None)

    async with hub.running():
        await office(hub)
        await hub.do(hub_requests.SaveMachine({"serial": "D1", "brand": "adms", "path": "direct"}))
        await poll()
        [old] = stores()
        branch = await hub.add_branch("Far", "Other", "Asia/Kolkata")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read, old)
            await hub.do(hub_requests.RetireMachine("D1"))
            moved = {"serial": "D1", "brand": "adms", "path": "direct", "branch": branch}
            await hub.do(hub_requests.SaveMachine(moved))
            assert "INFO\n" not in (await poll()).replace("USERINFO", "")
        [new] = stores()
        assert new is not old
