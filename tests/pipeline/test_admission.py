"""What becomes of a machine's records: history, new, held or raw."""

from datetime import datetime, timedelta

import anyio
import pytest

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.adapters.simulators.web import web_state_of
from punchlog.adapters.simulators.zkteco import terminal_of
from punchlog.pipeline.reading import read
from punchlog.pipeline.runtime.requests import (
    Backfill,
    ImportFile,
    ReadNewMachine,
    ResolvePunches,
    Sync,
)
from punchlog.stages.delivery.listing import waiting_rows
from punchlog.stages.ingest.waiting import Selection
from tests.support.cli import Punchlog
from tests.support.virtual import (
    first_read_in_a_leap_after_a_restart,
    on_a_pc,
    problems,
    received,
    states,
)

DAY = 86400


async def started(pc, brand="zkteco", **settings):
    machine = pc.install(brand, **settings)
    await pc.ask(Sync())
    await anyio.sleep(60)
    return machine


async def held(pc, machine):
    async def rows(app):
        return waiting_rows(machine.serial, app.journals[machine.serial].state, "held", Selection())

    return await pc.process(rows)


async def read_everything(pc):
    await anyio.sleep(DAY + 60)
    assert not (await pc.ask(Sync())).problems


@pytest.mark.parametrize("brand", ["zkteco", "hikvision", "dahua"])
@on_a_pc
async def test_history_waits_for_backfill_whatever_its_dates(pc, brand):
    machine = pc.install(brand)
    for staff, days in (("1", 9), ("2", 5), ("3", 4), ("4", 3), ("5", 0.001)):
        machine.punch(staff, pc.ago(days=days).replace(microsecond=0))
    machine.punch("6", pc.ago(days=-5))
    result = await pc.ask(Sync())
    about = "" if brand == "zkteco" else "about "
    assert f"`punchlog backfill` would bring {about}6 older punches" in result.lines[0]
    await anyio.sleep(60)
    machine.punch("7")
    await read_everything(pc)
    assert received(pc) == ["7"]

    first, last = (str(record.time.date()) for record in machine.records[1:3])
    for _ in range(2):
        await pc.ask(Backfill(machine.serial, first, last))
    await read_everything(pc)
    assert received(pc) == ["7", "2", "3"]
    # The other brands are not read whole, so their count is a guess.
    assert brand != "zkteco" or (await pc.status())["machines"][0]["older"] == 4


@on_a_pc
async def test_a_punch_made_before_a_late_first_read_is_not_history(pc):
    machine = pc.install()
    machine.punch("old", pc.ago(days=2))
    pc.host(machine).is_up = False
    await pc.ask(Sync())
    await anyio.sleep(3600)
    machine.punch("since")
    machine.punch("reset", datetime(2000, 1, 1, 0, 3))
    await anyio.sleep(2 * DAY)
    pc.host(machine).is_up = True
    await pc.ask(Sync())
    assert await states(pc, machine) == {"since": "delivered", "reset": "held"}


@on_a_pc
async def test_an_interrupted_backfill_is_finished_by_the_next_sync(pc):
    machine = pc.install()
    machine.punch("old", pc.ago(days=2))
    await pc.ask(Sync())
    pc.host(machine).is_up = False
    assert (await pc.ask(Backfill(machine.serial, "2027-01-01", ""))).problems
    pc.host(machine).is_up = True
    await pc.ask(Sync())
    assert received(pc) == ["old"]


@on_a_pc
async def test_a_backfill_is_sent_in_chunks_and_resumes_after_a_power_cut(pc, monkeypatch):
    def cuts_the_power(call):
        if len(pc.payroll.receiver.calls) == 2:
            pc.cut_power()
        return SimulatedResponse()

    monkeypatch.setattr(read, "CHUNK_PUNCHES", 3)
    machine = pc.install()
    for staff in range(12):
        machine.punch(str(staff), pc.ago(days=20 - staff // 2))
    pc.payroll.receiver.answer = cuts_the_power
    await pc.ask(Backfill(machine.serial, "2027-01-01", ""))
    assert len(await pc.rows(machine.serial)) == 8
    await pc.ask(Sync())
    assert list(map(int, received(pc))) == [*range(8), *range(4, 12)]


@on_a_pc
async def test_a_backfill_does_not_vouch_for_a_later_clock_reset(pc):
    machine = await started(pc)
    await pc.ask(Backfill(machine.serial, "2000-01-01", ""))
    machine.punch("reset", datetime(2000, 1, 1, 0, 3))
    await pc.ask(Sync())
    assert await states(pc, machine) == {"reset": "held"}


@pytest.mark.parametrize("brand", ["zkteco", "hikvision", "dahua"])
@on_a_pc
async def test_today_2000_and_today_gives_two_delivered_and_one_held_with_a_shift(pc, brand):
    machine = await started(pc, brand)
    machine.punch("1")
    await anyio.sleep(600)
    truth = pc.wall()
    machine.punch("2", datetime(2000, 1, 1, 0, 3, 12))
    await anyio.sleep(600)
    machine.punch("3")
    await pc.ask(Sync())
    assert await states(pc, machine) == {"1": "delivered", "2": "held", "3": "delivered"}
    (row,) = await held(pc, machine)
    assert (row["reason"], row["shift_is_measured"]) == ("clock", False)
    assert abs(datetime.fromisoformat(row["suggested_time"]) - truth) <= timedelta(seconds=1)
    assert await problems(pc) == ["held"]


@pytest.mark.parametrize("days", [-9900, -3, 2])
@on_a_pc
async def test_a_release_shifts_by_the_measured_skew_and_the_original_never_returns(pc, days):
    machine = await started(pc)
    machine.clock_error = timedelta(days=days)
    truths = []
    for staff in "12":
        truths.append(pc.wall().isoformat())
        machine.punch(staff)
        await pc.ask(Sync())
        await anyio.sleep(3600)
    rows = await held(pc, machine)
    assert {(row["episode"], row["suggested_shift_seconds"]) for row in rows} == {(1, -days * DAY)}

    await pc.ask(ResolvePunches("held", Selection(), shift="suggested"))
    machine.clock_error = timedelta()
    await read_everything(pc)
    sent = pc.payroll.receiver.punches()
    assert [(p["id"], p["original_time"]) for p in sent] == [(r["id"], r["time"]) for r in rows]
    assert [punch["time"][:19] for punch in sent] == truths
    assert [(p.time, state) for p, state in await pc.rows(machine.serial)] == [
        (truth, "delivered") for truth in truths
    ]


@on_a_pc
async def test_a_clock_two_days_slow_is_caught_although_its_dates_fall_within_an_outage(pc):
    machine = await started(pc)
    await anyio.sleep(5 * DAY)
    machine.clock_error = timedelta(days=-2)
    machine.punch("1")
    await pc.ask(Sync())
    assert await states(pc, machine) == {"1": "held"}


@on_a_pc
async def test_two_episodes_are_released_one_at_a_time(pc):
    machine = await started(pc)
    for staff in "12":
        machine.set_clock(datetime(2000, 1, 1, 0, 3))
        machine.punch(staff)
        await pc.ask(Sync())
        await anyio.sleep(DAY)
    result = await pc.ask(ResolvePunches("held", Selection(), shift="suggested"))
    assert "--episode 1" in result.usage_error
    assert "--episode 2" in result.usage_error
    assert (
        "cannot be right"
        in (await pc.ask(ResolvePunches("held", Selection(episode=2), shift=10**10))).usage_error
    )
    await pc.ask(ResolvePunches("held", Selection(episode=2), shift="suggested"))
    assert await states(pc, machine) == {"1": "held", "2": "queued"}


@on_a_pc
async def test_a_dismissed_punch_stays_on_file_and_can_be_put_back(pc):
    machine = await started(pc)
    machine.punch("1", pc.ago(days=-3))
    await pc.ask(Sync())
    await pc.ask(ResolvePunches("held", Selection(), dismiss=True))
    await read_everything(pc)
    assert (await states(pc, machine), await problems(pc)) == ({"1": "dismissed"}, [])
    await pc.ask(ResolvePunches("dismissed", Selection()))
    assert await states(pc, machine) == {"1": "held"}


@on_a_pc
async def test_a_weekend_backlog_is_delivered_and_marked_historical(pc):
    machine = await started(pc)
    for staff, hours in (("1", 40), ("2", 2), ("3", 19)):
        machine.punch(staff)
        await anyio.sleep(hours * 3600)
    await pc.ask(Sync())
    calls = pc.payroll.receiver.calls
    batches = [([p["staff"] for p in call.punches], call.data["historical"]) for call in calls]
    assert batches == [(["1", "2"], True), (["3"], False)]


@on_a_pc
async def test_the_watermark_never_passes_now(pc):
    machine = await started(pc)
    machine.punch("1", pc.ago(minutes=-4))
    machine.punch("2", pc.ago(days=-400))
    await pc.ask(Sync())
    assert (await pc.status())["machines"][0]["watermark"] == pc.wall().isoformat()
    assert await states(pc, machine) == {"1": "delivered", "2": "held"}


@pytest.mark.parametrize("change", [{"zone": "Europe/Berlin"}, {"swap_status": True}])
@on_a_pc
async def test_a_changed_setting_makes_no_old_record_new(pc, change):
    machine = pc.install()
    machine.punch("old", pc.ago(days=2), status=0, verify=15)
    await pc.ask(Sync())
    machine.punch("new", status=0, verify=15)
    await pc.ask(Sync())
    pc.settings["machine"][0] |= change
    pc.save_settings()
    await read_everything(pc)
    assert received(pc) == ["new"]


@on_a_pc
async def test_a_zone_that_is_left_out_stays_the_one_first_seen(pc):
    machine = await started(pc)
    record = machine.punch("1")
    pc.clock.zone = lambda: "Asia/Dubai"
    await pc.ask(Sync())
    assert pc.payroll.receiver.punches()[0]["time"] == f"{record.time.isoformat()}+05:30"


@on_a_pc
async def test_a_reused_user_slot_makes_no_old_record_new(pc):
    machine = pc.install()
    machine.faults, machine.users = {"record_8b"}, {"11": "A", "12": "B"}
    machine.punch("11", pc.ago(days=2))
    await pc.ask(Sync())
    machine.punch("11")
    await pc.ask(Sync())
    # Both leave, and the second punches first.
    machine.punch("12")
    machine.users = {"13": "C"}
    slots = terminal_of(machine).users.slots
    await pc.ask(Sync())
    assert (await pc.status())["machines"][0]["unreadable"] == 1

    slots |= {"21": slots["11"], "22": slots["12"]}
    machine.users = {"21": "D", "22": "E"}
    await read_everything(pc)
    assert await states(pc, machine) == {"11": "delivered", "22": "held"}
    assert (await pc.status())["machines"][0]["unreadable"] == 0


@pytest.mark.parametrize("brand", ["zkteco", "hikvision", "dahua"])
@on_a_pc
async def test_nothing_is_read_from_another_serial(pc, brand):
    machine = await started(pc, brand)
    serial, machine.serial = machine.serial, "OTHER99999999"
    machine.punch("1")
    assert "wrong_serial" in (await pc.ask(Sync())).problems[0]
    await pc.ask(Sync())
    (shown,) = (await pc.status())["machines"]
    assert (shown["serial"], shown["recorded"], shown["failures"]) == (serial, 0, 2)
    assert shown["error"]["kind"] == "wrong_serial"


@pytest.mark.parametrize("brand", ["hikvision", "dahua"])
@on_a_pc
async def test_a_wrong_password_never_locks_the_machine_even_across_restarts(pc, brand):
    machine = await started(pc, brand)
    right, machine.password = machine.password, "changed"
    for _ in range(90):
        assert (await pc.ask(Sync())).problems
        await anyio.sleep(60)
    assert await problems(pc) == ["wrong_password"]
    machine.password = right
    machine.punch("1")
    pc.save_settings()
    assert not (await pc.ask(Sync())).problems
    assert received(pc) == ["1"]


@on_a_pc
async def test_saving_the_settings_again_and_again_does_not_lock_the_machine(pc):
    machine = await started(pc, "dahua")
    machine.password = "changed"
    for _ in range(40):
        pc.save_settings()
        await pc.ask(Sync())
        await anyio.sleep(120)
    assert web_state_of(machine).times_locked == 0


@on_a_pc
async def test_history_under_a_slot_that_has_changed_hands_is_held(pc):
    machine = pc.install()
    machine.faults, machine.users = {"record_8b"}, {"11": "A", "12": "B"}
    for staff in machine.users:
        machine.punch(staff, pc.ago(days=2))
    await pc.ask(Sync())
    terminal_of(machine).users.slots["21"] = terminal_of(machine).users.slots["11"]
    machine.users = {"21": "C", "12": "B"}
    await pc.ask(Backfill(machine.serial, "2027-01-01", ""))
    assert await states(pc, machine) == {"21": "held", "12": "delivered"}
    # It is an episode of its own, so it can be released while a wrong clock's punches wait.
    machine.punch("12", pc.ago(days=-9))
    await pc.ask(Sync())
    await pc.ask(ResolvePunches("held", Selection(episode=1)))
    held = [punch.staff for punch, state in await pc.rows(machine.serial) if state == "held"]
    assert held == ["12"]


@on_a_pc
async def test_both_forms_of_a_hikvision_serial_are_one_machine(pc):
    machine = await started(pc, "hikvision")
    machine.punch("1")
    pc.settings["machine"][0]["serial"] = machine.serial[-9:]
    pc.save_settings()
    await pc.ask(Sync())
    assert [(p["machine"], p["staff"]) for p in pc.payroll.receiver.punches()] == [
        (machine.serial, "1")
    ]


@on_a_pc
async def test_punches_on_a_replacement_before_anyone_told_us_are_sent(pc):
    old, new = await started(pc), pc.install()
    new.punch("at the factory", pc.ago(hours=1))
    new.punch("at the office")
    await anyio.sleep(3600)
    del pc.settings["machine"][0]
    pc.save_settings()
    await pc.ask(ReadNewMachine(new.serial, replaces=old.serial))
    assert await states(pc, new) == {"at the office": "queued"}


def attlog(*rows):
    text = "".join(f"{staff}\t{time}\t1\t{status}\t1\t0\n" for staff, time, status in rows)
    return lambda machine: ImportFile(machine.serial, "1_attlog.dat", text.encode(), None, False)


@on_a_pc
async def test_an_imported_row_stands_for_one_punch_only(pc):
    machine, time = await started(pc), pc.ago(seconds=7)
    await pc.ask(attlog(("5", time, 0))(machine))
    machine.punch("5", time, 1)
    machine.punch("5", time, 0)
    await pc.ask(Sync())
    await read_everything(pc)
    assert [punch["status"] for punch in pc.payroll.receiver.punches()] == [0, 1]


@on_a_pc
async def test_a_file_gets_the_machines_own_spelling_and_its_known_clock_error(pc):
    machine = pc.install()
    machine.users, machine.clock_error = {"42": "A", "007": "B"}, timedelta(days=-3)
    await pc.ask(Sync())
    rows = (("000000042", pc.ago(days=9), 0), ("7", machine.clock(), 0), ("08", pc.ago(days=9), 0))
    await pc.ask(attlog(*rows)(machine))
    assert await states(pc, machine) == {"42": "queued", "007": "held", "08": "queued"}


@on_a_pc
async def test_a_late_first_read_after_the_pcs_clock_has_leapt_sends_no_history(pc):
    machine = pc.install()
    machine.punch("history", pc.ago(days=40))
    pc.host(machine).is_up = False
    async with pc.running():
        await anyio.sleep(600)
        machine.punch("new")
        pc.clock.error, pc.host(machine).is_up = timedelta(days=400), True
        await anyio.sleep(600)
        pc.clock.error = timedelta()
        await anyio.sleep(600)
        assert received(pc) == ["new"]


@pytest.mark.parametrize("hours_slow", [0, 2, -2])
@pytest.mark.parametrize("leap_days", [3, 400])
@on_a_pc
async def test_nor_does_a_restart_between_that_leap_and_the_first_read(pc, leap_days, hours_slow):
    machine = pc.install()
    machine.set_clock(pc.ago(hours=hours_slow))
    stamped = machine.punch("history", pc.ago(days=2)).time
    await first_read_in_a_leap_after_a_restart(pc, machine, leap_days)
    assert await states(pc, machine) == {"history": "held", "new": "delivered"}
    assert "held" not in await problems(pc)

    await anyio.sleep(4 * DAY)
    await pc.ask(Backfill(machine.serial, "2027-01-01", ""))
    assert pc.payroll.receiver.punches()[-1]["time"].startswith(f"{stamped:%Y-%m-%dT%H:%M}")


@on_a_pc
async def test_of_what_that_leap_held_a_reset_clocks_punch_is_not_taken_for_history(pc):
    machine = pc.install()
    machine.punch("reset", datetime(2000, 1, 1))
    for days in (90, 40):
        machine.punch(str(days), pc.ago(days=days))
    machine.punch("1", pc.ago(days=1))
    await first_read_in_a_leap_after_a_restart(pc, machine)
    reasons = {row["staff"]: row["reason"] for row in await held(pc, machine)}
    assert reasons == {"90": "history", "40": "history", "reset": "clock", "1": "history"}


@pytest.mark.parametrize("days", [1, 90])
@on_a_pc
async def test_support_is_told_once_that_a_held_punch_proved_to_be_history(pc, tmp_path, days):
    machine = pc.install()
    stamped = machine.punch("7", pc.ago(days=days)).time
    await first_read_in_a_leap_after_a_restart(pc, machine)
    await pc.ask(Sync())
    pc.disk.dump(pc.folder.root, tmp_path / "data")
    punchlog = Punchlog(tmp_path / "data")
    told = punchlog("trace", "7", "--date", stamped.date()).stdout
    assert told.count("from before the start") == 1
    assert "It is history" in told and "probably made" not in told
    punchlog("replay", punchlog.root, "--check")
    assert "1 punch of history" in punchlog("held").stdout
