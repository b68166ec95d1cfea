"""Adding, changing, copying and removing people on machines."""

import anyio
import pytest

from punchlog.adapters.simulators.zkteco import terminal_of
from punchlog.pipeline.machine_users.requests import BackUpMachine, CancelUserChanges, CopyPerson
from punchlog.pipeline.people.requests import SavePerson
from punchlog.pipeline.runtime.requests import Sync
from punchlog.stages.people.changes import PersonChange
from tests.pipeline.machine_users.support import (
    CARD,
    adding,
    asking,
    backed_up,
    cut_power_at,
    empty,
    people_on,
    staffed,
)
from tests.simulation.pc import Pc
from tests.support.virtual import on_a_pc, problems, received


@on_a_pc
async def test_a_plan_writes_nothing_and_nothing_is_written_unasked(pc):
    machine = await staffed(pc)
    before = people_on(machine)
    plan = await pc.ask(adding("42", "Mira", dry_run=True))
    assert "Door 1: add Mira (42)." in plan.lines
    await pc.ask(asking("remove", "2", dry_run=True))
    async with pc.running():
        await anyio.sleep(600)
    assert people_on(machine) == before


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (asking("remove", "1"), "last administrator"),
        (asking("change", "1", role="user"), "last administrator"),
        (adding("42", "Mira", role="admin"), "needs a PIN"),
        (adding("1", "Anil Rao", pin="1111"), "the machine has Anil as 1"),
        (adding("1", "मीरा", pin="1111"), "the machine has Anil as 1"),
        (adding("42", "Mira", card=CARD), "1 has that card"),
        (adding("42", "Mira", pin="123456789012"), "cannot take"),
    ],
)
@on_a_pc
async def test_a_change_that_could_lock_people_out_is_refused(pc, change, why):
    machine = await staffed(pc)
    before = people_on(machine)
    [problem] = (await pc.ask(change)).problems
    assert why in problem
    assert (people_on(machine), await problems(pc)) == (before, [])


@on_a_pc
async def test_a_new_name_keeps_the_fingers_and_everybody_else(pc):
    machine = await staffed(pc)
    before = people_on(machine)
    await pc.ask(asking("change", "2", change=PersonChange(name="Bela Roy")))
    after = people_on(machine)
    assert (machine.users["2"], after.pop("2")[1]) == ("Bela Roy", before.pop("2")[1])
    assert after == before


@on_a_pc
async def test_a_machine_that_is_off_catches_up_in_order(pc):
    first, second = await staffed(pc), await staffed(pc)
    pc.host(second).is_up = False
    result = await pc.ask(adding("42", "Mira"))
    assert [each["is_waiting"] for each in result.data["machines"]] == [False, True]
    await pc.ask(asking("remove", "2"))
    await pc.ask(asking("remove", "42", second))
    await anyio.sleep(2 * 86400)
    assert "people_not_written" in await problems(pc)
    pc.host(second).is_up = True
    async with pc.running():
        await anyio.sleep(900)
    assert (sorted(first.users), sorted(second.users)) == (["1", "3", "4", "42", "5"], list("1345"))
    assert await problems(pc) == []


@on_a_pc
async def test_a_number_that_was_taken_while_the_change_waited_is_left_alone(pc):
    machine = await staffed(pc)
    pc.host(machine).is_up = False
    await pc.ask(adding("42", "Mira", pin="1111"))
    await pc.ask(asking("remove", "2"))
    terminal_of(machine).enrol("42", "Omar", fingers=1)
    machine.users["2"], pc.host(machine).is_up = "Zoe", True
    before = people_on(machine)
    await pc.ask(Sync())
    assert people_on(machine) == before
    assert "people_refused" in await problems(pc)


@on_a_pc
async def test_a_cancelled_change_is_never_made(pc):
    machine = await staffed(pc)
    pc.host(machine).is_up = False
    await pc.ask(asking("remove", "2"))
    await pc.ask(CancelUserChanges(machine.serial))
    pc.host(machine).is_up = True
    await pc.ask(Sync())
    assert "2" in machine.users


@on_a_pc
async def test_a_copy_has_the_fingers_and_not_the_right_to_open_the_menu(pc):
    source, target = await staffed(pc), empty(pc)
    assert (await pc.ask(CopyPerson("1", source.serial, ()))).problems == []
    assert people_on(target)["1"][1] == people_on(source)["1"][1]
    assert terminal_of(target).users.admin_count() == 0


@pytest.mark.parametrize("brand", ["dahua", "sintech", "file"])
@on_a_pc
async def test_other_brands_are_refused_by_name(pc, brand):
    assert brand in (await pc.ask(adding("42", "Mira", pc.install(brand)))).usage_error.lower()


async def about_to_change(pc, *faults):
    machine = await staffed(pc, "lock_never_ends", *faults)
    await pc.ask(BackUpMachine(machine.serial))
    await anyio.sleep(600)
    machine.punch("3")
    machine.punch("2")
    await anyio.sleep(60)
    return machine, terminal_of(machine)


@pytest.mark.parametrize(
    "change", [adding("42", "Mira", pin="1111", role="admin"), asking("remove", "2")]
)
@on_a_pc
async def test_a_power_cut_at_each_packet_ends_as_if_there_was_none(pc, change):
    machine, terminal = await about_to_change(pc, "delete_erases_punches")
    packets = []
    terminal.before_command = packets.append
    await pc.ask(change)
    expected = people_on(machine), await backed_up(pc, machine)
    assert set(expected[0]) == set(expected[1]) != set("12345")
    for at in range(len(packets)):
        pc = Pc(seed=at)
        machine, terminal = await about_to_change(pc, "delete_erases_punches")
        cut_power_at(pc, terminal, at)
        await pc.ask(change)
        terminal.before_command = terminal.after_command = lambda command: False
        await pc.ask(Sync())
        assert (people_on(machine), await backed_up(pc, machine)) == expected
        assert (received(pc), terminal.is_locked, await problems(pc)) == (["3", "2"], False, [])


@on_a_pc
async def test_a_leaver_who_is_enrolled_twice_is_removed_under_both_numbers(pc):
    machine = await staffed(pc)
    terminal_of(machine).enrol("002", "Bela", fingers=1)
    await pc.ask(Sync())
    for _ in range(2):
        assert (await pc.ask(asking("remove", "2"))).problems == []
        assert sorted(machine.users) == list("1345")


@on_a_pc
async def test_a_joiner_who_left_while_the_machine_was_off_is_not_written(pc):
    machine = await staffed(pc)
    pc.host(machine).is_up = False
    await pc.ask(adding("42", "Mira", pin="1111"))
    await pc.ask(SavePerson(PersonChange(left=f"{pc.wall():%F}"), "42"))
    await anyio.sleep(2 * 86400)
    pc.host(machine).is_up = True
    await pc.ask(Sync())
    assert (sorted(machine.users), await problems(pc)) == (list("12345"), [])


@on_a_pc
async def test_status_tells_of_a_leaver_who_can_still_come_in(pc):
    machine = await staffed(pc)
    await pc.ask(BackUpMachine(machine.serial))
    await pc.ask(SavePerson(PersonChange(left=f"{pc.wall():%F}"), "2"))
    assert await problems(pc) == []
    await anyio.sleep(86400)
    await pc.ask(Sync())
    assert await problems(pc) == ["leavers_on_machine"]
    await pc.ask(asking("remove", "2", machine))
    assert await problems(pc) == []
