"""Emptying a ZKTeco's own log, and keeping every record before anything may erase one."""

from itertools import count

import anyio
import pytest

from punchlog.adapters.simulators.zkteco import terminal_of
from punchlog.adapters.simulators.zkteco.terminal import COUNTERS, ERASE_PUNCHES, PREPARE
from punchlog.pipeline.reading.collecting import collect_punches
from punchlog.pipeline.reading.connecting import visit
from punchlog.pipeline.runtime.requests import Backfill, ClearLog, Sync
from tests.simulation.pc import Pc
from tests.support.virtual import on_a_pc, problems, received, states

OLD, NEW = [str(n) for n in range(1, 31)], [str(n) for n in range(31, 36)]


async def a_full_machine(pc, *faults, **settings):
    """It has history, punches that were sent, and one that has not been read."""
    machine = pc.install(capacity=38, **settings)
    machine.faults |= set(faults)
    machine.users |= dict.fromkeys((*OLD, *NEW, "77", "78"), "Someone")
    for staff in OLD:
        machine.punch(staff, pc.ago(days=40 - int(staff)))
    await pc.ask(Sync())
    for staff in NEW:
        if staff == NEW[-1]:
            await pc.ask(Sync())
        await anyio.sleep(600)
        machine.punch(staff)
    await anyio.sleep(600)
    return machine, terminal_of(machine)


async def bring_in_history(pc, machine):
    await pc.ask(Backfill(machine.serial, f"{pc.ago(days=60):%F}", ""))


@pytest.mark.parametrize("udp", [False, True])
@pytest.mark.parametrize("faults", [(), ("record_8a",), ("zero_tail",), ("zero_counter",)])
@on_a_pc
async def test_a_clear_keeps_history_unsent_and_is_no_gap(pc, faults, udp):
    machine, terminal = await a_full_machine(pc, *faults, udp=udp)
    result = await pc.ask(ClearLog(machine.serial))
    assert (result.problems, result.data) == ([], {"cleared": True, "records": 35})
    assert (machine.records, terminal.is_locked, terminal.needs_refresh) == ([], False, False)
    assert await problems(pc) == []
    await pc.ask(Sync())
    await anyio.sleep(600)
    machine.punch("77")
    await pc.ask(Sync())
    assert (received(pc), await problems(pc)) == ([*NEW, "77"], [])
    pc.host(machine).is_up = False
    await bring_in_history(pc, machine)
    assert sorted(received(pc), key=int) == [*OLD, *NEW, "77"]


@on_a_pc
async def test_the_plan_changes_nothing_and_a_full_log_points_to_it(pc):
    machine, terminal = await a_full_machine(pc)
    plan = await pc.ask(ClearLog(machine.serial, dry_run=True))
    assert plan.data == {"records": 35, "capacity": 38, "older": 30}
    assert (len(machine.records), terminal.commands[1003]) == (35, 0)
    [warning] = (await pc.ask(Sync())).warnings
    assert f"punchlog machine clear-log {machine.serial}" in warning


@pytest.mark.parametrize("brand", ["hikvision", "dahua", "adms", "sintech", "file"])
@on_a_pc
async def test_other_brands_are_refused_by_name(pc, brand):
    result = await pc.ask(ClearLog(pc.install(brand).serial))
    assert brand in result.usage_error.lower()


@pytest.mark.parametrize("why", ["clear_ignored", "short_table"])
@on_a_pc
async def test_a_log_that_stays_is_reported_and_a_later_loss_is_still_a_gap(pc, why):
    machine, terminal = await a_full_machine(pc, why)
    terminal.counter = 36 if why == "short_table" else None
    result = await pc.ask(ClearLog(machine.serial))
    assert result.problems and not result.data["cleared"]
    assert (len(machine.records), terminal.is_locked) == (35, False)
    assert terminal.commands[ERASE_PUNCHES] == (why == "clear_ignored")
    machine.clear()
    terminal.counter = None
    await pc.ask(Sync())
    assert await problems(pc) == ["gap"]


@pytest.mark.parametrize("udp", [False, True])
@pytest.mark.parametrize("lost", ["before_command", "after_command"])
@on_a_pc
async def test_an_order_that_gets_no_answer_is_never_sent_again(pc, lost, udp):
    machine, terminal = await a_full_machine(pc, udp=udp)
    setattr(terminal, lost, lambda command: command == ERASE_PUNCHES)
    result = await pc.ask(ClearLog(machine.serial))
    assert bool(result.data["cleared"]) == (not machine.records) == (lost == "after_command")
    await pc.ask(Sync())
    assert (terminal.commands[ERASE_PUNCHES], terminal.is_locked) == (1, False)
    assert "gap" not in await problems(pc)


async def packets_of_a_clear(pc, *faults):
    machine, terminal = await a_full_machine(pc, *faults)
    sent = []
    terminal.before_command = sent.append
    await pc.ask(ClearLog(machine.serial))
    return sent


@pytest.mark.parametrize("faults", [(), ("zero_counter",)])
@on_a_pc
async def test_a_punch_through_the_lock_is_never_erased_if_any_packet_could_show_it(pc, faults):
    packets, outcomes = await packets_of_a_clear(pc, *faults), set()
    erase_at = packets.index(ERASE_PUNCHES)
    witness = PREPARE if faults else COUNTERS
    last_look = max(at for at in range(erase_at) if packets[at] == witness)
    assert faults or last_look == erase_at - 1
    for at in [*range(last_look + 1), *range(erase_at + 1, len(packets))]:
        pc = Pc()
        machine, terminal = await a_full_machine(pc, "lock_ignored", *faults)
        sent = count()

        def punch(command, at=at, sent=sent, terminal=terminal):
            if next(sent) == at:
                terminal.try_to_punch("77")

        terminal.before_command = punch
        result = await pc.ask(ClearLog(machine.serial))
        assert result.data["cleared"] == (len(machine.records) < 35)
        await pc.ask(Sync())
        assert (received(pc), terminal.is_locked) == ([*NEW, "77"], False)
        outcomes.add((result.data["cleared"], bool(result.warnings), *await problems(pc)))
    aborted = (False, False) if faults else (False, False, "log_full")
    assert outcomes == {(True, False), aborted, (True, True, "gap")}


@pytest.mark.parametrize("when", ["before_command", "after_command"])
@on_a_pc
async def test_a_power_cut_at_each_packet_loses_nothing_and_the_next_read_unlocks(pc, when):
    were_locked = set()
    for at in range(len(await packets_of_a_clear(pc))):
        pc = Pc(seed=at)
        machine, terminal = await a_full_machine(pc, "lock_never_ends")
        sent = count()

        def cut_power(command, at=at, sent=sent, pc=pc):
            if next(sent) == at:
                pc.cut_power()
            return pc.is_killed

        # A dead PC sends nothing more.
        terminal.before_command = lambda command, pc=pc: pc.is_killed
        setattr(terminal, when, cut_power)
        await pc.ask(ClearLog(machine.serial))
        terminal.before_command = terminal.after_command = lambda command: False
        were_locked.add((terminal.is_locked, bool(machine.records)))
        assert not terminal.is_locked or "clearing" in await problems(pc)
        orders, held = terminal.commands[ERASE_PUNCHES], len(machine.records)
        await anyio.sleep(600)
        machine.punch("77")
        await pc.ask(Sync())
        assert (terminal.is_locked, terminal.commands[ERASE_PUNCHES]) == (False, orders)
        assert (received(pc), await problems(pc)) == ([*NEW, "77"], ["log_full"] if held else [])
        await bring_in_history(pc, machine)
        assert sorted(received(pc), key=int) == [*OLD, *NEW, "77"]
    assert were_locked == {(False, True), (True, True), (True, False), (False, False)}


@on_a_pc
async def test_a_log_that_cannot_be_saved_is_not_erased(pc):
    machine, terminal = await a_full_machine(pc)

    def fill_the_disk(command):
        pc.disk.is_full |= terminal.is_locked

    terminal.after_command = fill_the_disk
    assert (await pc.ask(ClearLog(machine.serial))).problems
    assert (len(machine.records), terminal.is_locked) == (35, False)


@pytest.mark.parametrize("faults", [(), ("record_8a",), ("delete_erases_punches",)])
@on_a_pc
async def test_a_leavers_punches_outlast_their_removal(pc, faults):
    machine, _ = await a_full_machine(pc, *faults)
    machine.capacity = 1000

    async def remove(app):
        [listed] = app.settings.machines
        for staff in (OLD[0], NEW[-1]):
            await collect_punches(app.machines, listed)
            async with visit(app.machines, listed) as (_, reader):
                await reader.user_store().remove_user(staff)

    await pc.process(remove)
    await anyio.sleep(2 * 86400)
    await pc.ask(Sync())
    assert (received(pc), await problems(pc)) == (NEW, [])
    assert len(await states(pc, machine)) == 35
    await bring_in_history(pc, machine)
    assert sorted(received(pc), key=int) == [*OLD, *NEW]
