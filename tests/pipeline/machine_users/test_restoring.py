"""Backing up a machine's people, and restoring them."""

import anyio

from punchlog.adapters.simulators.zkteco import terminal_of
from punchlog.adapters.simulators.zkteco.users import sample_finger
from punchlog.pipeline.machine_users.requests import (
    BackUpMachine,
    RestoreMachine,
    StopMachineBackup,
)
from punchlog.pipeline.people.requests import SavePerson
from punchlog.pipeline.runtime.requests import Sync
from punchlog.stages.people.changes import PersonChange
from tests.pipeline.machine_users.support import (
    CARD,
    PIN,
    adding,
    asking,
    backed_up,
    cut_power_at,
    empty,
    people_on,
    staffed,
)
from tests.simulation.pc import Pc
from tests.support.virtual import on_a_pc, problems

EVERYONE = dict.fromkeys("12345", 2)


async def with_a_backup(pc, *faults):
    machine = await staffed(pc, *faults)
    await pc.ask(BackUpMachine(machine.serial))
    return machine


async def a_day_passes(pc):
    await anyio.sleep(86400)
    await pc.ask(Sync())


@on_a_pc
async def test_templates_are_kept_only_while_the_backup_is_on_and_never_in_clear(pc):
    machine = await staffed(pc)
    await pc.ask(adding("42", "Mira"))
    assert await backed_up(pc, machine) == dict.fromkeys((*EVERYONE, "42"), 0)
    await pc.ask(BackUpMachine(machine.serial))
    assert await backed_up(pc, machine) == EVERYONE | {"42": 0}
    kept = b"".join(f.data for names in pc.disk.folders.values() for f in names.values() if f)
    for secret in (PIN.encode(), CARD.encode(), sample_finger("1", 0)[:32]):
        assert secret not in kept
    await pc.ask(StopMachineBackup(machine.serial))
    await a_day_passes(pc)
    assert await backed_up(pc, machine) is None


@on_a_pc
async def test_the_backup_follows_the_machine_each_day(pc):
    machine = await with_a_backup(pc)
    terminal_of(machine).enrol("6", "Farid", fingers=1)
    del machine.users["2"]
    await a_day_passes(pc)
    assert await backed_up(pc, machine) == {"1": 2, "3": 2, "4": 2, "5": 2, "6": 1}
    assert await problems(pc) == []


@on_a_pc
async def test_a_reset_machine_does_not_empty_its_backup(pc):
    machine = await with_a_backup(pc)
    before = people_on(machine)
    machine.users.clear()
    terminal_of(machine).users.fingers.clear()
    await a_day_passes(pc)
    await a_day_passes(pc)
    assert (await backed_up(pc, machine), await problems(pc)) == (EVERYONE, ["people_lost"])
    await pc.ask(RestoreMachine(machine.serial))
    assert (people_on(machine), await problems(pc)) == (before, [])


@on_a_pc
async def test_a_leaver_is_destroyed_in_the_backup_and_is_not_restored(pc):
    old, new = await with_a_backup(pc), empty(pc)
    await pc.ask(asking("remove", "2", old))
    await pc.ask(SavePerson(PersonChange(left=f"{pc.wall():%F}"), "3"))
    await a_day_passes(pc)
    assert await backed_up(pc, old) == {"1": 2, "4": 2, "5": 2}
    await pc.ask(RestoreMachine(new.serial, old.serial))
    assert sorted(new.users) == ["1", "4", "5"]


@on_a_pc
async def test_a_restore_writes_over_nobody_and_says_what_does_not_carry_over(pc):
    old, new = await with_a_backup(pc), empty(pc, "finger_algorithm_9")
    terminal_of(new).enrol("3", "Omar", fingers=1)
    omar = people_on(new)["3"]
    result = await pc.ask(RestoreMachine(new.serial, old.serial))
    assert "the machine has Omar as 3" in result.problems[0]
    assert "another algorithm" in "".join(result.lines)
    assert (sorted(new.users), people_on(new)["3"]) == (list("12345"), omar)
    assert (terminal_of(new).users.finger_count(), await backed_up(pc, old)) == (1, EVERYONE)


@on_a_pc
async def test_with_no_backup_a_restore_gives_the_names(pc):
    old, new = await staffed(pc), empty(pc)
    result = await pc.ask(RestoreMachine(new.serial, old.serial))
    assert "Only its people's names" in result.warnings[0]
    assert new.users == old.users


@on_a_pc
async def test_a_power_cut_at_each_packet_of_a_restore_loses_nobody(pc):
    old, new, packets = await with_a_backup(pc), empty(pc), []
    terminal_of(new).before_command = packets.append
    await pc.ask(RestoreMachine(new.serial, old.serial))
    assert people_on(new) == people_on(old)
    for at in range(len(packets)):
        pc = Pc(seed=at)
        old, new = await with_a_backup(pc), empty(pc, "lock_never_ends")
        terminal = terminal_of(new)
        cut_power_at(pc, terminal, at)
        await pc.ask(RestoreMachine(new.serial, old.serial))
        # An administrator who cannot sign in would shut everybody out of the menu.
        assert not terminal.users.admin_count() or terminal.users.fingers_of("1")
        terminal.before_command = terminal.after_command = lambda command: False
        await pc.ask(Sync())
        assert (people_on(new), terminal.is_locked) == (people_on(old), False)
        assert (await backed_up(pc, old), await backed_up(pc, new)) == (EVERYONE, EVERYONE)
        assert await problems(pc) == []
