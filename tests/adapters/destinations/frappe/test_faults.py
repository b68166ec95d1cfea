"""Lost answers, crashes, full disks and slow sites: nothing is lost, doubled or needlessly sent."""

import errno
import json
from functools import partial

import anyio
import pytest

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.pipeline.actions.perform import perform
from punchlog.pipeline.reading.read import read_machine
from punchlog.pipeline.runtime.requests import Sync
from tests.support.frappe import (
    assert_sound,
    backlog,
    configure,
    counts,
    once_at,
    people,
    posts,
    started,
    use_frappe,
)
from tests.support.virtual import on_a_pc, problems


def break_log(pc, serial):
    def fault(step, path):
        if pc.folder.log_of(serial) in path.parents:
            raise OSError(errno.ENOSPC, "full")

    pc.disk.fault = fault


@pytest.mark.parametrize("punches", [3, 10])
@pytest.mark.parametrize("answer", [SimulatedResponse(is_lost=True), SimulatedResponse(504)])
@on_a_pc
async def test_after_a_lost_answer_only_what_did_not_arrive_is_sent_again(pc, punches, answer):
    site, door, staff = await backlog(pc, punches)
    site.commit_seconds = 15
    once_at(site, "2", lambda: answer)
    await pc.ask(Sync())
    await pc.ask(Sync())
    assert (people(site), await counts(pc)) == (staff, {"delivered": punches})
    assert (len(posts(site)) == punches) == answer.is_lost
    assert_sound(pc, door)


@pytest.mark.parametrize("punches", [2, 10])
@on_a_pc
async def test_a_request_that_a_gateway_gave_up_on_is_not_raced(pc, punches):
    site, _, staff = await backlog(pc, punches)

    def give_up():
        site.commit_seconds, request = 110, site.requests[-1]
        site.handle("POST", request.path, request.headers, json.dumps(request.values).encode())
        site.seconds_for = lambda path: 0
        return SimulatedResponse(504)

    once_at(site, "1", give_up)
    async with pc.running():
        await anyio.sleep(600)
    assert (people(site), await counts(pc)) == (staff, {"delivered": punches})


@pytest.mark.parametrize("is_lost", [False, True])
@on_a_pc
async def test_a_halt_tells_of_the_wrong_check_in_that_a_lost_answer_hid(pc, is_lost):
    site, _, _ = await backlog(pc, 2)
    site.has_hr_role = site.tells_roles = False
    once_at(site, "0", lambda: SimulatedResponse(is_lost=True) if is_lost else None)
    await pc.ask(Sync())
    told = " ".join((await pc.ask(Sync())).problems)
    assert site.check_ins[-1]["name"] in told
    assert (len(site.check_ins), "more wrong check-ins" in told) == (1 + is_lost, is_lost)


@on_a_pc
async def test_a_punch_in_doubt_keeps_its_direction_when_the_rule_changes(pc):
    site, door, staff = await backlog(pc, 3)
    once_at(site, "1", lambda: SimulatedResponse(is_lost=True))
    await pc.ask(Sync())
    configure(pc, machines={door.serial: {"direction": "in"}})
    await pc.ask(Sync())
    assert people(site) == staff


@on_a_pc
async def test_a_batch_that_outlives_its_machines_name_keeps_its_prefix(pc):
    site, _, _ = await backlog(pc, 3)
    site.hire("B0", "B1", "B2")
    configure(pc, machines={"Door 1": {"staff_prefix": "B"}})
    once_at(site, "B1", lambda: SimulatedResponse(503))
    await pc.ask(Sync())
    pc.settings["machine"][0]["name"] = "Gate"
    configure(pc, machines={"Gate": {"staff_prefix": "B"}})
    await pc.ask(Sync())
    assert people(site) == ["B0", "B1", "B2"]


@on_a_pc
async def test_settings_that_never_worked_bind_one_punch_at_most(pc):
    site, door, _ = await backlog(pc, 4)
    configure(pc, api_secret="mistyped")
    await pc.ask(Sync())
    configure(pc, api_secret=site.api_secret, machines={door.serial: {"direction": "in"}})
    await pc.ask(Sync())
    assert [direction for _, _, direction in site.stored()][1:] == ["IN"] * 3


@pytest.mark.parametrize("mishap", ["stop", "kill", "cut_power"])
@pytest.mark.parametrize(("punches", "at"), [(4, "0"), (4, "1"), (4, "3"), (60, "1"), (60, "59")])
@pytest.mark.parametrize("seconds", [15, 115])
@on_a_pc
async def test_a_crash_in_a_slow_request_doubles_nothing(pc, mishap, punches, at, seconds):
    site, door, staff = await backlog(pc, punches)

    def crash():
        site.commit_seconds = seconds
        getattr(pc, mishap)()

    once_at(site, at, crash)
    assert await pc.ask(Sync()) is None
    await pc.ask(Sync())
    assert (people(site), await counts(pc)) == (staff, {"delivered": punches})
    assert len(posts(site)) == punches
    assert_sound(pc, door)


@on_a_pc
async def test_a_crash_in_a_second_try_is_waited_for_though_the_first_never_arrived(pc):
    site, door, staff = await backlog(pc, 1)
    site.fault = lambda request: SimulatedResponse(401)
    await pc.ask(Sync())
    site.commit_seconds = 60
    once_at(site, "0", pc.kill)
    assert await pc.ask(Sync()) is None
    await pc.ask(Sync())
    assert (people(site), await counts(pc)) == (staff, {"delivered": 1})
    assert_sound(pc, door)


@pytest.mark.parametrize("is_crash", [False, True])
@on_a_pc
async def test_there_is_no_wait_after_a_plain_failure_or_a_crash_long_ago(pc, is_crash):
    site, _, staff = await backlog(pc, 3)
    once_at(site, "1", pc.kill if is_crash else lambda: SimulatedResponse(503))
    await pc.ask(Sync())
    await anyio.sleep(3600 if is_crash else 0)
    began = anyio.current_time()
    await pc.ask(Sync())
    assert (people(site), anyio.current_time() - began < 5) == (staff, True)


@on_a_pc
async def test_a_request_that_takes_frappes_whole_two_minutes_is_not_raced(pc):
    site, _, staff = await backlog(pc, 1)

    def slow(request):
        site.commit_seconds = 119 if request.is_check_in else 0

    site.fault = slow
    async with pc.running():
        await anyio.sleep(600)
    assert (people(site), len(posts(site))) == (staff, 1)


@on_a_pc
async def test_a_backlog_costs_four_requests_and_one_write_a_batch(pc):
    site, _, staff = await backlog(pc, 600)
    steps = []

    def count_from_here():
        pc.disk.fault = lambda step, path: steps.append((step, path.suffix))

    once_at(site, "0", count_from_here)
    await pc.ask(Sync())
    assert (people(site), len(posts(site))) == (staff, 600)
    assert len(site.requests) < 25
    assert 4 <= sum("sync" in step and suffix == ".jsonl" for step, suffix in steps) <= 5


@on_a_pc
async def test_a_slow_sites_backlog_neither_stalls_the_service_nor_keeps_others_waiting(pc):
    site, _, staff = await backlog(pc, 1000)
    gate = pc.install()
    site.hire("late").commit_seconds = 1
    async with pc.running():
        await anyio.sleep(120)
        gate.punch("late")
        await anyio.sleep(120)
        assert "late" in people(site)
        await anyio.sleep(1000)
        assert await problems(pc) == []
    assert len(posts(site)) == len(site.check_ins) == len(staff) + 1


@on_a_pc
async def test_a_halt_that_cannot_be_saved_still_stops_every_machine(pc):
    site, door, gate = use_frappe(pc, "1", "2"), await started(pc), await started(pc)
    site.has_hr_role = site.tells_roles = False
    door.punch("1", pc.ago(minutes=3))
    once_at(site, "1", lambda: break_log(pc, door.serial))
    async with pc.running():
        await anyio.sleep(120)
        gate.punch("2", pc.ago(minutes=3))
        await anyio.sleep(600)
        pc.disk.fault = lambda step, path: None
        await anyio.sleep(300)
    await pc.ask(Sync())
    assert people(site) == ["1"]


@on_a_pc
async def test_nothing_is_sent_while_the_log_that_knows_of_an_old_agent_cannot_be_opened(pc):
    site, _, _ = await backlog(pc, 1)

    async def sync(app):
        app.system_log.is_open = False
        break_log(pc, None)
        app.system_log.load = partial(pc.disk.fault, "read", pc.folder.log_of(None) / "any")
        return await perform(app, Sync())

    assert (await pc.process(sync)).problems
    assert (await counts(pc), posts(site)) == ({"queued": 1}, [])


@on_a_pc
async def test_a_pass_over_many_slow_machines_ends_before_it_looks_stalled(pc):
    site = use_frappe(pc, "1")
    doors = [await started(pc) for _ in range(10)]
    site.commit_seconds = 100
    for minutes, door in enumerate(doors):
        door.punch("1", pc.ago(minutes=minutes))
    async with pc.running() as app:
        for journal in app.journals.values():
            await read_machine(app.machines, app.settings.machine(journal.serial))
        await anyio.sleep(1200)
    assert len(posts(site)) == len(site.check_ins) == 10


@on_a_pc
async def test_a_webhooks_refusal_is_not_probed_at_frappe(pc):
    door = await started(pc)
    pc.payroll.receiver.answer = lambda call: SimulatedResponse(422 if call.punches else 503)
    door.punch("1")
    await pc.ask(Sync())
    site = use_frappe(pc, "1")
    await pc.ask(Sync())
    assert people(site) == ["1"]


@on_a_pc
async def test_a_batch_that_a_webhook_left_unanswered_goes_to_frappe_singly(pc):
    door = await started(pc)
    pc.payroll.is_up = False
    for staff in "123":
        door.punch(staff)
    await pc.ask(Sync())
    site = use_frappe(pc, "1", "3")
    await pc.ask(Sync())
    assert (people(site), await counts(pc)) == (["1", "3"], {"delivered": 2, "parked": 1})
    assert_sound(pc, door)
