"""Pushes that come together share a write, and are still judged and answered one by one."""

import errno

import anyio

from punchlog.adapters.simulators import sintech
from punchlog.adapters.simulators.calling import records_after
from tests.support.virtual import on_a_pc, problems, states


async def all_at_once(pc, machine):
    """Sends a frame for each record without waiting. Returns how many were echoed."""
    device, echoes = sintech.Device(machine), []

    async def send(frame):
        echoes.append(await pc.push("sintech", frame) == frame)

    async with anyio.create_task_group() as tasks:
        for record in records_after(machine, 0, 100):
            tasks.start_soon(send, device.frame_of(record))
    return sum(echoes)


@on_a_pc
async def test_a_burst_of_frames_takes_a_few_writes(pc):
    machine = pc.install("sintech")
    async with pc.running():
        await anyio.sleep(60)
        for staff in range(1, 41):
            machine.punch(str(staff))
        pc.disk.seconds, began = 0.02, anyio.current_time()
        assert await all_at_once(pc, machine) == 40
        assert anyio.current_time() - began < 10 * pc.disk.seconds
        pc.cut_power("dropped")
    assert len(await states(pc, machine)) == 40


@on_a_pc
async def test_no_frame_of_a_burst_is_echoed_when_the_shared_write_fails(pc):
    def fails(step, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    machine = pc.install("sintech")
    async with pc.running():
        await anyio.sleep(60)
        for staff in range(1, 11):
            machine.punch(str(staff))
        pc.disk.seconds, pc.disk.fault = 0.02, fails
        assert await all_at_once(pc, machine) == 0
        pc.disk.fault = lambda step, path: None
        assert await all_at_once(pc, machine) == 10
    assert len(await states(pc, machine)) == 10


@on_a_pc
async def test_a_burst_from_a_wrong_clock_does_not_pass_for_history(pc):
    machine = pc.install("sintech")
    async with pc.running():
        await anyio.sleep(60)
        machine.punch("1")
        await all_at_once(pc, machine)
        await anyio.sleep(7200)
        for staff in range(2, 22):
            machine.punch(str(staff), pc.ago(days=90))
        pc.disk.seconds = 0.02
        assert await all_at_once(pc, machine) == 21
        assert await problems(pc) == ["held"]

        async def reasons(app):
            return {run.hold.reason for run in app.journals[machine.serial].state.ledger.held}

        assert await pc.in_service(reasons, pc.app) == {"clock"}
