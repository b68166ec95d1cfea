"""What makes a gap, where it is shown, and accepting it."""

from datetime import datetime, timedelta
from functools import partial

import anyio
import pytest

from punchlog.adapters.machines.sintech.relay import SintechProtocol
from punchlog.adapters.simulators import adms, sintech
from punchlog.pipeline.runtime.requests import AcceptGaps, Sync
from punchlog.stages.audit.trace import trace
from punchlog.stages.audit.tracer import TraceQuery, Tracer
from punchlog.stages.hub.attention import attention
from punchlog.stages.ingest import pushes
from punchlog.stages.ingest.waiting import Selection
from tests.pipeline.hub.support import new_pc, on_a_hub, on_the_hub
from tests.pipeline.test_pushing import pushing
from tests.support.hub import OWNER
from tests.support.virtual import on_a_pc, problems, received


async def complete_to(pc):
    return datetime.fromisoformat((await pc.status())["machines"][0]["complete_to"])


async def upload(pc, machine, line):
    target = f"/iclock/cdata?SN={machine.serial}&table=ATTLOG"
    assert (await pc.push("adms", adms.DeviceRequest("POST", target, line))).status == 200


@on_a_pc
async def test_unreadable_records_are_one_gap_that_holds_complete_to_until_it_is_accepted(pc):
    machine = pc.install("adms")
    device = adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, 600)
        made = pc.clock.true_utc()
        for staff in (b"7", b"8"):
            await upload(pc, machine, staff + b"\t2027-02-30 09:00:00\t0\t1\n")
            await pushing(pc, device, 1800)
        assert await problems(pc) == ["gap"]
        assert await complete_to(pc) <= made
        await pc.ask(AcceptGaps(Selection(), by="hr"))
        assert await problems(pc) == []
        assert await complete_to(pc) > made


@on_a_pc
async def test_a_record_of_nobody_is_no_gap(pc):
    machine = pc.install("adms")
    async with pc.running():
        await pushing(pc, adms.AdmsDevice(machine), 600)
        await upload(pc, machine, f"0\t{pc.wall():%F %T}\t0\t1\n".encode())
        assert (await pc.status())["machines"][0]["unreadable"] == 1
        assert await problems(pc) == []


@on_a_pc
async def test_an_unreadable_record_is_a_gap_also_when_there_is_no_room_to_keep_it(pc, monkeypatch):
    monkeypatch.setattr(pushes, "PUSHED_RAWS_MAX", 0)
    machine = pc.install("adms")
    async with pc.running():
        await pushing(pc, adms.AdmsDevice(machine), 600)
        await upload(pc, machine, b"7\t2027-02-30 09:00:00\t0\t1\n")
        assert (await pc.status())["machines"][0]["unreadable"] == 0
        assert await problems(pc) == ["gap"]


@on_a_pc
async def test_a_machine_in_touch_that_drops_its_oldest_records_has_no_gap_but_a_cleared_one_has(
    pc,
):
    machine = pc.install("adms")
    device = adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, 600)
        for staff in range(1, 11):
            machine.punch(str(staff))
        await pushing(pc, device, 600)
        del machine.records[:2]
        await pushing(pc, device, 600)
        assert (len(received(pc)), await problems(pc)) == (10, [])
        machine.clear()
        await pushing(pc, device, 600)
        assert await problems(pc) == ["gap"]


async def send_all(pc, device):
    while frame := device.next_request(anyio.current_time()):
        device.take(await pc.push("sintech", frame), anyio.current_time())


async def a_working_day(pc, device):
    for staff in ("1", "2", "3"):
        device.machine.punch(staff)
        await send_all(pc, device)
        await anyio.sleep(600)


@pytest.mark.parametrize("how", ["stopped", "killed", "asleep"])
@on_a_pc
async def test_a_sintech_terminal_that_forgets_what_nobody_heard_leaves_a_gap(pc, how):
    device = sintech.SintechDevice(pc.install("sintech"))
    async with pc.running():
        await a_working_day(pc, device)
        left = pc.clock.true_utc()
        if how == "asleep":
            pc.clock.slept += 3600
            await anyio.sleep(10)
            assert await problems(pc) == ["gap"]
        elif how == "killed":
            pc.kill()
    for _ in range(2):
        await anyio.sleep(3600)
        device.machine.punch("unheard")
        device.acknowledged = device.machine.records_made
        await anyio.sleep(3600)
        async with pc.running():
            await a_working_day(pc, device)
            assert await problems(pc) == ["gap"]
            assert await complete_to(pc) <= left


@on_a_pc
async def test_a_sintech_terminal_that_has_sent_a_backlog_once_never_leaves_a_gap(pc):
    device = sintech.SintechDevice(pc.install("sintech"))
    async with pc.running():
        await a_working_day(pc, device)
    await anyio.sleep(3600)
    device.machine.punch("4")
    await anyio.sleep(600)
    async with pc.running():
        assert await problems(pc) == ["gap"]
        await send_all(pc, device)
        assert await problems(pc) == []
    await anyio.sleep(12 * 3600)
    async with pc.running():
        assert await problems(pc) == []


@on_a_pc
async def test_a_quick_restart_leaves_no_gap_for_a_sintech_terminal(pc):
    device = sintech.SintechDevice(pc.install("sintech"))
    async with pc.running():
        await a_working_day(pc, device)
    await anyio.sleep(120)
    async with pc.running():
        assert await problems(pc) == []


@on_a_pc
async def test_a_second_punch_that_a_stopped_clock_made_look_resent_is_in_a_gap(pc):
    machine = pc.install("adms")
    machine.faults, device = {"ignores_date"}, adms.AdmsDevice(machine)
    async with pc.running():
        for staff in ("1", "2", "3"):
            await pushing(pc, device, 600)
            stopped = machine.punch(staff).time
        machine.office_time = lambda: stopped
        await pushing(pc, device, 3600)
        made = pc.clock.true_utc()
        for staff in ("3", "4", "5"):
            machine.punch(staff)
            await pushing(pc, device, 600)
        at_the_punch, at_the_proof = pc.app.journals[machine.serial].state.gaps.found
        for gap in (at_the_punch, at_the_proof):
            assert gap.cause == "same_stamp" and gap.first <= made <= gap.last


async def stop_the_clock_at_a_punch(pc, device):
    """The clock is a little fast, as most are. Number 3 has the stamp that it stops at."""
    machine = device.machine
    machine.faults, machine.clock_error = {"ignores_date"}, timedelta(seconds=11)
    for staff in ("1", "2", "3"):
        await pushing(pc, device, 600)
        stopped = machine.punch(staff).time
    machine.office_time = lambda: stopped - machine.clock_error
    await pushing(pc, device, 900)


def same_stamp_gaps(pc, machine):
    found = pc.app.journals[machine.serial].state.gaps.found
    return [gap for gap in found if gap.cause == "same_stamp"]


@on_a_pc
async def test_a_lone_second_punch_on_a_stopped_clock_is_in_a_gap_at_once(pc):
    device = adms.AdmsDevice(machine := pc.install("adms"))
    async with pc.running():
        await stop_the_clock_at_a_punch(pc, device)
        made = pc.clock.true_utc()
        machine.punch("3")
        await pushing(pc, device, 600)
        [gap] = same_stamp_gaps(pc, machine)
        assert gap.first <= made <= gap.last
        assert received(pc) == ["1", "2", "3"]


@pytest.mark.parametrize("staff", ["3", "4"], ids=["first was sent", "first was held"])
@on_a_pc
async def test_a_second_punch_during_a_restart_is_in_a_gap_once_the_stop_is_proved(pc, staff):
    device = adms.AdmsDevice(machine := pc.install("adms"))
    async with pc.running():
        await stop_the_clock_at_a_punch(pc, device)
        if staff == "4":
            machine.punch("4")
            await pushing(pc, device, 900)
    await anyio.sleep(600)
    made = pc.clock.true_utc()
    machine.punch(staff)
    async with pc.running():
        for other in ("5", "6", "7"):
            await pushing(pc, device, 600)
            machine.punch(other)
        await pushing(pc, device, 600)
        assert any(gap.first <= made <= gap.last for gap in same_stamp_gaps(pc, machine))
        assert received(pc) == ["1", "2", "3"]


@on_a_pc
async def test_a_right_clock_whose_records_come_again_leaves_no_gap_and_no_double(pc):
    device = adms.AdmsDevice(machine := pc.install("adms"))
    machine.faults, lines = {"repeats"}, []
    async with pc.running():
        for staff in ("1", "2", "3"):
            await pushing(pc, device, 600)
            lines.append(f"{staff}\t{machine.punch(staff, status=0).time:%F %T}\t0\t1\n".encode())
        for batches in ([b"".join(lines)], lines):
            await pushing(pc, device, 900)
            for batch in batches:
                await upload(pc, machine, batch)
        await pushing(pc, device, 600)
        assert (received(pc), await problems(pc)) == (["1", "2", "3"], [])
        assert pc.app.journals[machine.serial].state.ledger.recorded == 3


@on_a_pc
async def test_a_machine_whose_first_poll_comes_long_after_its_first_push_is_answered(pc):
    machine = pc.install("adms")
    async with pc.running():
        await upload(pc, machine, f"7\t{pc.wall():%F %T}\t0\t1\n".encode())
        await anyio.sleep(200)
        poll = adms.DeviceRequest("GET", f"/iclock/getrequest?SN={machine.serial}", b"")
        assert (await pc.push("adms", poll)).status == 200


@on_a_pc
async def test_trace_names_a_gap_on_its_day_and_on_no_other(pc):
    machine = pc.install()
    await pc.ask(Sync())
    machine.punch("1")
    await pc.ask(Sync())
    await anyio.sleep(3600)
    machine.punch("2")
    machine.clear()
    await pc.ask(Sync())

    async def notes(day, app):
        state, question = app.journals[machine.serial].state, TraceQuery("2", str(day.date()))
        traced = trace(question, [(machine.serial, state, Tracer(question, state))], app.time.utc())
        return " ".join(traced["machines"][0]["notes"])

    assert "may be lost" in await pc.process(partial(notes, pc.wall()))
    assert "may be lost" not in await pc.process(partial(notes, pc.ago(days=1)))


@on_a_hub
async def test_the_hub_reports_a_gap_for_a_sintech_terminal_that_called_while_it_was_off(hub):
    pc = new_pc()
    async with hub.running():
        await hub.add_branch()
        machine = await on_the_hub(hub, pc, "sintech", path="direct")
        frame = sintech.SintechDevice(machine).frame_of(machine.punch("1"))
        assert await SintechProtocol(hub.service.inbox).answer(frame, "203.0.113.7") == frame
        assert attention(hub.hub.overview(OWNER)) == []
    await anyio.sleep(3600)
    async with hub.running():
        await anyio.sleep(1)
        assert [each.kind for each in attention(hub.hub.overview(OWNER))] == ["gap"]


@on_a_pc
async def test_a_pushing_machine_that_is_removed_while_the_service_is_off_leaves_a_gap(pc):
    machine = pc.install("adms")
    async with pc.running():
        machine.punch("sent")
        await pushing(pc, adms.AdmsDevice(machine), 600)
    machine.punch("never sent")
    await anyio.sleep(3600)
    pc.settings["machine"].clear()
    pc.save_settings()
    await pc.ask(Sync())
    assert await problems(pc) == ["gap"]
