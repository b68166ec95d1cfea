"""Machines that push: history or a wrong clock, orders, the backstop, and the relay's time."""

import errno
from datetime import datetime, timedelta
from itertools import pairwise

import anyio
import pytest

from punchlog.adapters.simulators import adms, sintech
from punchlog.pipeline.reading.inbox import LogInbox
from punchlog.pipeline.runtime.requests import Backfill, Sync
from tests.support.virtual import on_a_pc, problems, received, states, watch_reads

HOUR = 3600


async def pushing(pc, device, seconds):
    """The machine calls for this long."""
    end = anyio.current_time() + seconds
    while anyio.current_time() < end:
        if request := device.next_request(anyio.current_time()):
            device.take(await pc.push("adms", request), anyio.current_time())
        await anyio.sleep(0.1 if request else 5)


@on_a_pc
async def test_pushed_history_alarms_no_one_and_backfill_releases_it(pc):
    machine = pc.install("adms")
    for number in range(300):
        machine.punch(f"old{number}", pc.ago(days=30 - number // 100, seconds=number))
    device = adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, 60)
        machine.punch("live")
        await pushing(pc, device, 60)
        assert (received(pc), await problems(pc)) == (["live"], [])
        assert (await pc.status())["machines"][0]["held"] == 300
        day = str(pc.ago(days=29).date())
        await pc.ask(Backfill(machine.serial, day, day))
        await pushing(pc, device, 60)
        assert sorted(received(pc)[1:]) == [f"old{number}" for number in range(100, 200)]


@on_a_pc
async def test_backfill_asks_a_pushing_machine_for_what_it_never_sent(pc):
    machine = pc.install("adms")
    machine.faults = {"no_replay"}
    machine.punch("old", pc.ago(days=30))
    device = adms.AdmsDevice(machine)
    await pc.ask(Backfill(machine.serial, "2027-01-01", ""))
    async with pc.running():
        await pushing(pc, device, 60)
    assert received(pc) == ["old"]


@pytest.mark.parametrize(
    ("after", "stamp"), [(60, datetime(2000, 1, 1)), (HOUR, datetime(2027, 2, 1))]
)
@on_a_pc
async def test_a_live_push_with_a_wrong_clock_is_held_for_its_clock(pc, after, stamp):
    machine = pc.install("adms")
    device = adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, after)
        machine.punch("before")
        await pushing(pc, device, 20)
        machine.punch("wrong", stamp)
        await pushing(pc, device, 20)
        assert (received(pc), await problems(pc)) == (["before"], ["held"])


@on_a_pc
async def test_a_punch_that_comes_by_push_and_by_the_backstop_is_delivered_once(pc, monkeypatch):
    reads, machine = watch_reads(pc, monkeypatch), pc.install("adms", host="10.0.0.1")
    pc.relay_sender = "10.0.0.1"
    machine.punch("old", pc.ago(days=3))
    device = adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, 60)
        machine.punch("both")
        await pushing(pc, device, HOUR)
        device.acknowledged = machine.punch("never pushed").number
        await pushing(pc, device, HOUR)
    assert received(pc) == ["both", "never pushed"]
    assert all(1440 <= later - earlier <= 2161 for (_, earlier), (_, later) in pairwise(reads))


@on_a_pc
async def test_a_machine_that_stops_calling_and_a_stranger_are_reported(pc):
    machine = pc.install("adms")
    device = adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, 600)
        await anyio.sleep(1500)
        assert await problems(pc) == ["silent"]
        await pushing(pc, device, 20)
        assert await problems(pc) == []
        for number in range(100):
            machine.serial = f"STRANGER{number}"
            await pushing(pc, adms.AdmsDevice(machine), 5)
        assert await problems(pc) == ["unknown_machine"] * 20


@on_a_pc
async def test_at_the_ceiling_the_relay_stops_acknowledging_and_nothing_is_lost(pc, monkeypatch):
    monkeypatch.setattr(LogInbox.__init__, "__defaults__", (3, None))
    machine = pc.install("adms")
    device = adms.AdmsDevice(machine)
    pc.payroll.is_up = False
    async with pc.running():
        for staff in "12345":
            machine.punch(staff)
            await pushing(pc, device, 20)
        assert device.acknowledged == 3
        assert "store_full" in await problems(pc)
        pc.payroll.is_up = True
        await pushing(pc, device, 600)
        assert (received(pc), await problems(pc)) == (list("12345"), [])


@pytest.mark.parametrize("settings", [{}, {"host": "10.0.0.1"}])
@pytest.mark.parametrize("days", [-9000, -3, 400])
@on_a_pc
async def test_an_evidently_wrong_pc_does_not_set_a_pushing_machines_clock(pc, days, settings):
    machine = pc.install("adms", **settings)
    pc.relay_sender = "10.0.0.1"
    await pc.ask(Sync())
    device = adms.AdmsDevice(machine)
    async with pc.running():
        machine.punch("1")
        await pushing(pc, device, 120)
        pc.clock.error = timedelta(days=days)
        machine.punch("2")
        await pushing(pc, device, 120)
        assert abs(machine.clock_error) < timedelta(seconds=2)
        pc.clock.error = timedelta()
        await pushing(pc, device, 120)
    assert received(pc) == ["1", "2"]


@pytest.mark.parametrize("settings", [{}, {"host": "10.0.0.1"}])
@on_a_pc
async def test_history_that_is_replayed_late_is_still_history(pc, settings):
    machine = pc.install("adms", **settings)
    pc.relay_sender = "10.0.0.1"
    for days in range(40, 0, -1):
        machine.punch(f"old{days}", pc.ago(days=days))
    machine.faults = {"no_replay"}
    device = adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, HOUR)
        device.acknowledged = 0
        await pushing(pc, device, 60)
        assert (received(pc), await problems(pc)) == ([], [])
        assert (await pc.status())["machines"][0]["held"] == 40


@on_a_pc
async def test_a_backlog_from_a_reset_clock_is_not_taken_for_history(pc):
    machine = pc.install("adms")
    for minute in range(9):
        machine.punch(str(minute), datetime(2000, 1, 1, 0, minute + 1))
    async with pc.running():
        await pushing(pc, adms.AdmsDevice(machine), 60)
        assert await problems(pc) == ["held"]


@on_a_pc
async def test_an_old_backfill_does_not_vouch_for_a_clock_that_falls_back_into_its_days(pc):
    machine = pc.install("adms")
    device = adms.AdmsDevice(machine)
    await pc.ask(Backfill(machine.serial, "2026-01-01", ""))
    async with pc.running():
        await pushing(pc, device, HOUR)
        machine.punch("wrong", datetime(2026, 1, 1, 0, 5))
        await pushing(pc, device, 20)
        assert await states(pc, machine) == {"wrong": "held"}


@on_a_pc
async def test_an_order_that_the_machine_never_heard_outlives_a_restart(pc):
    machine = pc.install("adms")
    machine.faults = {"no_replay"}
    machine.punch("old", pc.ago(days=30))
    await pc.ask(Backfill(machine.serial, "2027-01-01", ""))
    async with pc.running():
        poll = adms.DeviceRequest("GET", f"/iclock/getrequest?SN={machine.serial}")
        assert b"DATA QUERY ATTLOG" in (await pc.push("adms", poll)).body
    async with pc.running() as app:
        await pushing(pc, adms.AdmsDevice(machine), 700)
        assert app.journals[machine.serial].state.watermarks.older_due == []
    assert received(pc) == ["old"]


@pytest.mark.parametrize("days", [-9000, -3, 3])
@on_a_pc
async def test_a_machine_added_under_a_wrong_pc_clock_is_sorted_out_later(pc, days):
    pc.clock.error = timedelta(days=days)
    machine = pc.install("adms")
    machine.faults = {"ignores_date"}
    machine.punch("old", pc.ago(days=1.5))
    device = adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, 60)
        machine.punch("live")
        await pushing(pc, device, HOUR)
        pc.clock.error = timedelta()
        await pushing(pc, device, 120)
        assert await states(pc, machine) == {"old": "held", "live": "delivered"}


@on_a_pc
async def test_a_backfill_leaves_no_standing_excuse_on_a_machine_that_cannot_be_asked(pc):
    machine = pc.install("sintech")
    device = sintech.SintechDevice(machine)
    await pc.ask(Backfill(machine.serial, "2026-01-01", ""))
    async with pc.running():
        for staff, time in (("1", None), ("2", datetime(2026, 1, 1, 0, 5))):
            machine.punch(staff, time)
            now = anyio.current_time()
            device.take(await pc.push("sintech", device.next_request(now)), now)
            await anyio.sleep(HOUR)
        assert await states(pc, machine) == {"1": "delivered", "2": "held"}


@on_a_pc
async def test_a_corrected_punch_that_is_resent_after_a_restart_with_a_full_disk_goes_once(pc):
    def full_disk(step, path):
        if step == "write":
            raise OSError(errno.ENOSPC, "full")

    pc.payroll.tells_time, machine = True, pc.install("adms")
    machine.faults, device = {"ignores_date"}, adms.AdmsDevice(machine)
    async with pc.running():
        await pushing(pc, device, 600)
        machine.clock_error = timedelta(hours=-3)
        for staff in ("1", "2", "3"):
            machine.punch(staff)
            await pushing(pc, device, 600)
    line = f"3\t{machine.records[-1].time}\t0\t1\n".encode()
    again = adms.DeviceRequest("POST", f"/iclock/cdata?SN={machine.serial}&table=ATTLOG", line)
    async with pc.running():
        pc.disk.fault = full_disk
        # Noting the call fails, and a log that cannot be written takes no push.
        await anyio.sleep(60)
        assert (await pc.push("adms", again)).status == 500
        pc.disk.fault = lambda step, path: None
        assert (await pc.push("adms", again)).status == 200
        assert (await pc.status())["machines"][0]["recorded"] == 3


@on_a_pc
async def test_a_machine_that_is_known_to_be_fast_does_not_bear_out_a_source_that_jumps(pc):
    pc.payroll.tells_time, machine = True, pc.install("adms")
    machine.faults, device = {"ignores_date"}, adms.AdmsDevice(machine)
    async with pc.running() as app:
        await pushing(pc, device, 600)
        machine.clock_error = timedelta(minutes=30)
        for staff in ("1", "2", "3"):
            machine.punch(staff)
            await pushing(pc, device, 600)
        pc.payroll.tells_time = False
        app.time.learn(pc.clock.true_utc() + timedelta(minutes=30))
        machine.punch("4")
        await pushing(pc, device, 60)
        assert abs(app.time.now().utc - pc.clock.true_utc()) < timedelta(minutes=1)
