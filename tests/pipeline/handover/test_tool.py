"""Taking over from Frappe's sync tool, on a standalone PC."""

import json
import tomllib
from datetime import timedelta

import anyio
import pytest

from punchlog.adapters.handover.tool_config import SERVICE
from punchlog.adapters.os.services import ServiceState
from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.pipeline.runtime.requests import (
    Adopt,
    Backfill,
    CancelHandover,
    CheckHandover,
    FinishHandover,
    Sync,
)
from tests.simulation.takeover import CONFIG, HOUR, MINUTE, TO_THE_END, TOOL, ToolPc, on_an_old_pc
from tests.support.virtual import problems, states

with_the_tool = on_an_old_pc(ToolPc)
STOPPED_AND_DISABLED = [("stop", SERVICE, 30), ("disable", SERVICE)]


def settings(pc):
    return tomllib.loads(pc.disk.read(pc.folder.settings).decode())


async def adopted(pc, **options):
    await pc.tool.make_round()
    assert not (await pc.adopt(**options)).problems


async def run_for(pc, seconds):
    async with pc.both_running():
        await anyio.sleep(seconds)


@with_the_tool
async def test_it_is_never_taken_unasked(pc):
    await run_for(pc, 15 * MINUTE)
    assert (pc.steps(), pc.services.calls) == ([], [])


@with_the_tool
async def test_a_preview_shows_what_would_be_copied_and_changes_nothing(pc):
    pc.door.punch("101", pc.ago(hours=3))
    pc.door.punch("999", pc.ago(hours=2))
    await pc.tool.make_round()
    shown = "\n".join((await pc.ask(Adopt(CONFIG))).lines)
    assert "door at 10.0.0.1, serial SIM0000000001; IN for [0, 4], OUT for [1, 5]" in shown
    assert "sent up to 2027-03-01 06:30:00; 1 punch to recover" in shown
    assert "https://hr.test" in shown and pc.site.api_secret not in shown
    assert pc.steps() == [] and pc.disk.stat(pc.folder.settings) is None


@with_the_tool
async def test_a_file_that_changed_after_it_was_shown_is_not_copied(pc):
    await pc.tool.make_round()
    shown = (await pc.ask(Adopt(CONFIG))).data["sha256"]
    pc.configure_tool(ERPNEXT_URL="https://elsewhere.test")
    assert "has changed" in (await pc.ask(Adopt(CONFIG, shown))).usage_error
    assert pc.steps() == []


@with_the_tool
async def test_nor_is_one_that_changed_during_a_crash_in_the_adoption(pc):
    await pc.tool.make_round()
    pc.disk.fault = lambda step, path: path.name == "punchlog.toml.new" and pc.kill()
    await pc.adopt()
    pc.disk.fault = lambda step, path: None
    pc.configure_tool(ERPNEXT_API_KEY="planted")
    await pc.ask(CheckHandover())
    assert await pc.waits() == ["not_adopted"] and pc.disk.stat(pc.folder.settings) is None


@with_the_tool
async def test_adopting_keeps_its_rules_its_times_and_its_shifts(pc):
    pc.site.version = 13
    pc.tool.devices[0] |= {"latitude": 12.5, "longitude": 77.5}
    pc.tool.devices[1] |= {"latitude": 0.0, "longitude": 0.0}
    shifts = [
        {"shift_type_name": ["Day", "Night"], "related_device_id": ["door", "gate"]},
        {"shift_type_name": "From the template", "related_device_id": ["test_1"]},
    ]
    pc.configure_tool(device_punch_values_IN=[0, 3], shift_type_device_mapping=shifts)
    await adopted(pc)
    both = [pc.door.serial, pc.gate.serial]
    door = {"direction": "status", "in_statuses": [0, 3], "latitude": 12.5, "longitude": 77.5}
    assert settings(pc)["destination"] == pc.site.destination(
        version=13,
        convert_times=False,
        machines={
            pc.door.serial: door | {"device_id": "door", "out_statuses": [1, 5]},
            pc.gate.serial: {"direction": "in", "device_id": "gate"},
        },
        shifts={"Day": both, "Night": both},
    )
    assert [(m["name"], m["serial"], m["host"]) for m in settings(pc)["machine"]] == [
        ("door", pc.door.serial, "10.0.0.1"),
        ("gate", pc.gate.serial, "10.0.0.2"),
    ]
    assert f"({CONFIG})" in await pc.words()
    assert pc.site.api_secret not in repr(pc.logged())


@with_the_tool
async def test_we_record_at_once_and_send_only_after_it_has_stopped(pc):
    await adopted(pc)
    async with pc.both_running():
        await anyio.sleep(5 * MINUTE)
        pc.door.punch("101", status=1)
        await anyio.sleep(20 * MINUTE)
        assert await states(pc, pc.door) == {"101": "queued"}
        assert pc.sent_by_us() == pc.services.calls == []
        status = json.dumps(await pc.status())
        assert "recorded, but not sent until Frappe's sync tool has stopped" in status
        assert "This PC has not read door for 30 minutes yet. That takes" in await pc.words()
        await anyio.sleep(15 * MINUTE)
        assert pc.services.calls == STOPPED_AND_DISABLED
        assert pc.site.stored() == [("101", "2027-03-01 09:35:00", "OUT")]
    assert pc.steps() == [
        "tool_adopted",
        "old_settings_copied",
        "retirement_allowed",
        "old_agent_told_to_stop",
        "old_agent_stopped",
        "old_agent_disabled",
        "handover_finished",
    ]


@with_the_tool
async def test_a_long_hold_is_not_reported_as_sending_that_is_stuck(pc):
    pc.services.now, pc.runs_outside_service = ServiceState.NOT_INSTALLED, True
    await adopted(pc)
    pc.door.punch("101")
    async with pc.both_running():
        await anyio.sleep(2 * HOUR)
        assert [each["kind"] for each in (await pc.status())["problems"]] == ["handover"]


@with_the_tool
async def test_the_shifts_are_advanced_by_us_once_it_has_stopped(pc):
    shift = pc.site.add_shift("Day")
    mapping = [{"shift_type_name": "Day", "related_device_id": ["door"]}]
    pc.configure_tool(shift_type_device_mapping=mapping)
    await adopted(pc)
    async with pc.both_running():
        await anyio.sleep(25 * MINUTE)
        assert shift["last_sync_of_checkin"] is None
        await anyio.sleep(HOUR)
        assert shift["last_sync_of_checkin"]


@with_the_tool
async def test_its_position_brings_what_it_had_not_read_and_no_older_history(pc):
    pc.door.punch("101", pc.ago(hours=3))
    pc.door.punch("102", pc.ago(hours=2))
    await pc.tool.make_round()
    pc.door.punch("103", pc.ago(hours=2))
    # The clock was set back: it follows the position in the log, and not in time.
    pc.door.punch("104", pc.ago(hours=5))
    await pc.adopt()
    await run_for(pc, TO_THE_END)
    assert pc.at_site() == ["101", "102", "103", "104"]
    assert "101" not in pc.sent_by_us()


@with_the_tool
async def test_it_recovers_what_was_skipped_and_never_retried(pc):
    pc.door.punch("77", pc.ago(days=20))
    pc.door.punch("78", pc.ago(days=20))
    pc.door.punch("101", pc.ago(days=19))
    await adopted(pc)
    pc.site.hire("77")
    await run_for(pc, TO_THE_END)
    assert pc.at_site() == ["101", "77"]
    assert await states(pc, pc.door) == {"77": "delivered", "78": "parked"}


@with_the_tool
async def test_it_recovers_the_punch_that_a_start_date_made_it_pass_over(pc):
    for staff, days in (("101", 40), ("102", 20), ("103", 19), ("104", 18)):
        pc.door.punch(staff, pc.ago(days=days))
    pc.configure_tool(IMPORT_START_DATE=f"{pc.ago(days=21):%Y%m%d}")
    await adopted(pc)
    assert pc.at_site() == ["103", "104"]
    await run_for(pc, TO_THE_END)
    assert pc.at_site() == ["102", "103", "104"]
    assert pc.sent_by_us() == ["102"]


@pytest.mark.parametrize("is_the_only_copy", [True, False])
@with_the_tool
async def test_a_dump_that_it_is_stuck_on_is_recovered_once(pc, is_the_only_copy):
    pc.door.punch("101", pc.ago(days=3))
    pc.door.punch("102", pc.ago(days=2))
    await pc.tool.make_round()
    pc.door.punch("103", pc.ago(days=1), status=1)
    pc.door.punch("104", pc.ago(hours=1))
    pc.site.fault = lambda request: (
        SimulatedResponse(500) if request.is_check_in and "_lang" not in request.values else None
    )
    await pc.tool.make_round()
    if is_the_only_copy:
        pc.door.clear()
    await pc.adopt()
    await run_for(pc, TO_THE_END)
    assert pc.at_site() == ["101", "102", "103", "104"]
    assert ("103", "2027-02-28 09:30:01", "OUT") in pc.site.stored()
    recorded = [punch.staff for punch, _ in await pc.rows(pc.door.serial)]
    assert recorded == ["103", "104"] if is_the_only_copy else recorded == ["102", "103", "104"]


@with_the_tool
async def test_what_it_is_refused_after_the_adoption_is_recovered_too(pc):
    await adopted(pc)
    pc.network.hosts["10.0.0.1"].is_up = False
    pc.door.punch("77")
    await pc.tool.make_round()
    pc.door.clear()
    pc.site.hire("77")
    pc.network.hosts["10.0.0.1"].is_up = True
    await run_for(pc, TO_THE_END)
    assert pc.at_site() == ["77"]


@with_the_tool
async def test_punches_that_went_to_our_csv_file_before_go_to_the_site_too(pc):
    await pc.tool.make_round()
    pc.settings = {"machine": [{"brand": "zkteco", "serial": pc.door.serial, "host": "10.0.0.1"}]}
    pc.save_settings()
    await pc.ask(Sync())
    await anyio.sleep(MINUTE)
    pc.door.punch("101")
    assert (await pc.ask(Sync())).data["delivered"] == 1
    await pc.adopt()
    await run_for(pc, TO_THE_END)
    assert pc.at_site() == ["101"] and len(settings(pc)["machine"]) == 2


@with_the_tool
async def test_another_destination_is_not_overwritten(pc):
    await pc.tool.make_round()
    pc.settings = {"destination": pc.site.destination(url="https://other.test")}
    pc.save_settings()
    assert "remove [destination]" in (await pc.ask(Adopt(CONFIG))).usage_error


@with_the_tool
async def test_the_same_site_keeps_its_other_machines_rules_and_their_times(pc):
    await pc.tool.make_round()
    rules = {"Depot": {"staff_prefix": "D"}}
    depot = {"name": "Depot", "brand": "file", "serial": "USB1"}
    pc.settings = {"destination": pc.site.destination(machines=rules), "machine": [depot]}
    pc.save_settings()
    assert "convert_times = false" in (await pc.ask(Adopt(CONFIG))).usage_error
    pc.settings["destination"]["convert_times"] = False
    pc.save_settings()
    await pc.adopt()
    assert list(settings(pc)["destination"]["machines"]) == [
        "Depot",
        pc.door.serial,
        pc.gate.serial,
    ]


@with_the_tool
async def test_it_refuses_to_run_beside_a_tool_that_clears_and_says_what_to_change(pc):
    await pc.tool.make_round()
    pc.tool.devices[1]["clear_from_device_on_fetch"] = True
    pc.tool.save_config()
    refusal = (await pc.ask(Adopt(CONFIG))).usage_error
    assert "clears gate" in refusal and "'clear_from_device_on_fetch': False" in refusal
    assert pc.steps() == []


@with_the_tool
async def test_a_plain_http_site_needs_its_secure_address(pc):
    await pc.tool.make_round()
    pc.configure_tool(ERPNEXT_URL="http://192.168.1.5:8000")
    assert "--url" in (await pc.ask(Adopt(CONFIG))).usage_error
    await pc.adopt(url="https://hr.test")
    assert settings(pc)["destination"]["url"] == "https://hr.test"


@with_the_tool
async def test_logs_that_are_not_found_are_asked_for(pc):
    await pc.tool.make_round()
    pc.configure_tool(LOGS_DIRECTORY="elsewhere")
    assert "--logs" in (await pc.ask(Adopt(CONFIG))).usage_error
    assert not (await pc.adopt(logs=str(TOOL / "logs"))).problems


@with_the_tool
async def test_a_dead_machine_stops_the_adoption_until_it_is_left_out(pc):
    await pc.tool.make_round()
    pc.network.hosts["10.0.0.2"].is_up = False
    assert '--without "gate"' in (await pc.ask(Adopt(CONFIG))).problems[0]
    await pc.adopt(without=("gate",))
    await run_for(pc, TO_THE_END)
    assert await pc.stage() == "finished" and len(settings(pc)["machine"]) == 1


@with_the_tool
async def test_our_own_service_cannot_be_named_as_the_tools(pc):
    assert "not punchlog's own" in (await pc.ask(Adopt(CONFIG, service="Punchlog"))).usage_error


def set_to_clear(pc):
    pc.tool.devices[0]["clear_from_device_on_fetch"] = True


def change_direction(pc):
    pc.tool.devices[0]["punch_direction"] = "OUT"


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (set_to_clear, "clears", "It clears the log of door"),
        (change_direction, "differs", "Our setting direction for door"),
        (lambda pc: pc.add("yard", None), "not_adopted", "adopt` again"),
        (lambda pc: pc.configure_tool(STAFF_OFFSET=100), "unsupported", "setting STAFF_OFFSET"),
        (lambda pc: pc.configure_tool(devices="none"), "unreadable", "devices must be a list"),
    ],
)
@with_the_tool
async def test_a_later_change_to_its_file_keeps_it_on_and_is_not_copied(pc, change, kind, words):
    await adopted(pc)
    before = settings(pc)
    change(pc)
    pc.tool.save_config()
    await run_for(pc, TO_THE_END)
    assert (await pc.waits(), pc.services.calls, settings(pc)) == ([kind], [], before)
    assert words in await pc.words()
    assert [each["kind"] for each in (await pc.status())["problems"]].count("handover") == 1
    assert len([each for each in pc.logged() if hasattr(each, "waits")]) == 2


@with_the_tool
async def test_a_machine_that_only_we_fail_to_read_keeps_it_on(pc):
    await adopted(pc)
    async with pc.both_running():
        await anyio.sleep(10 * MINUTE)
        pc.network.hosts["10.0.0.2"].is_up = False
        await anyio.sleep(TO_THE_END)
        assert await pc.waits() == ["failing"]
        del pc.tool.machines["gate"]
        await anyio.sleep(20 * MINUTE)
        assert await pc.stage() == "finished"


@with_the_tool
async def test_an_upload_under_way_is_pending(pc):
    await adopted(pc)
    async with pc.both_running(), anyio.create_task_group() as tasks:
        await anyio.sleep(25 * MINUTE)
        pc.site.commit_seconds = 20 * MINUTE
        pc.door.punch("101")
        tasks.start_soon(pc.tool.make_round)
        await anyio.sleep(19 * MINUTE)
        assert (await pc.waits(), pc.services.calls) == (["pending"], [])


@with_the_tool
async def test_a_service_that_is_slow_to_stop_is_not_disabled_or_sent_beside(pc):
    await adopted(pc)
    pc.door.punch("101")
    pc.services.is_busy = lambda: True
    async with pc.both_running():
        await anyio.sleep(50 * MINUTE)
        assert await pc.waits() == ["stopping"]
        assert not pc.services.is_disabled and pc.sent_by_us() == []
        pc.services.is_busy = lambda: False
        await anyio.sleep(7 * MINUTE)
        assert pc.services.is_disabled and pc.at_site() == ["101"]
    assert pc.steps().count("old_agent_told_to_stop") == 1


@pytest.mark.parametrize("refusal", ["stop", "disable"])
@with_the_tool
async def test_a_refusal_of_the_service_manager_is_told_once_and_tried_again(pc, refusal):
    await adopted(pc)
    pc.door.punch("101")
    pc.services.refusal = refusal
    async with pc.both_running():
        await anyio.sleep(45 * MINUTE)
        lines = len(pc.logged())
        await anyio.sleep(15 * MINUTE)
        assert "Access is denied" in await pc.words()
        assert len(pc.logged()) == lines and pc.sent_by_us() == []
        pc.services.refusal = None
        await anyio.sleep(7 * MINUTE)
        assert await pc.stage() == "finished"


@with_the_tool
async def test_a_service_that_we_could_not_stop_is_not_taken_for_stopped_by_us(pc):
    await adopted(pc)
    pc.services.refusal = "stop"
    async with pc.both_running():
        await anyio.sleep(45 * MINUTE)
        pc.services.refusal, pc.services.now, pc.runs_outside_service = (
            None,
            ServiceState.STOPPED,
            True,
        )
        await anyio.sleep(15 * MINUTE)
        assert await pc.waits() == ["no_service"]


@pytest.mark.parametrize("state", [ServiceState.NOT_INSTALLED, ServiceState.STOPPED])
@with_the_tool
async def test_no_service_counts_only_once_its_rounds_have_ended(pc, state):
    pc.services.now, pc.runs_outside_service = state, True
    pc.configure_tool(PULL_FREQUENCY=10)
    await adopted(pc)
    pc.door.punch("101")
    async with pc.both_running():
        await anyio.sleep(HOUR)
        assert (await pc.waits(), pc.sent_by_us()) == (["no_service"], [])
        pc.runs_outside_service = False
        await anyio.sleep(TO_THE_END)
        assert await pc.stage() == "finished"
    assert pc.services.is_disabled == (state is ServiceState.STOPPED)


@with_the_tool
async def test_a_night_with_the_pc_off_is_no_sign_that_it_has_stopped(pc):
    pc.services.now = ServiceState.NOT_INSTALLED
    await adopted(pc)
    await run_for(pc, 10 * MINUTE)
    await anyio.sleep(14 * HOUR)
    await run_for(pc, TO_THE_END)
    assert await pc.waits() == ["no_service"]


@with_the_tool
async def test_a_person_can_say_that_it_is_off_but_not_while_its_service_runs(pc):
    await adopted(pc)
    pc.door.punch("101")
    assert "still running" in (await pc.ask(FinishHandover())).problems[0]
    pc.services.now = ServiceState.STOPPED
    pc.disk.remove(TOOL)
    assert not (await pc.ask(FinishHandover(by="hr"))).problems
    await pc.ask(Sync())
    assert pc.at_site() == ["101"] and pc.services.is_disabled
    assert "No handover" in (await pc.ask(FinishHandover())).usage_error


@with_the_tool
async def test_a_person_who_turns_it_back_on_is_told_and_never_fought(pc):
    await adopted(pc)
    async with pc.both_running():
        await anyio.sleep(TO_THE_END)
        assert (await pc.status())["problems"] == []
        pc.services.now, pc.services.is_disabled = ServiceState.RUNNING, False
        await anyio.sleep(30 * MINUTE)
        assert "is running again" in json.dumps(await pc.status())
    await run_for(pc, 10 * MINUTE)
    await pc.ask(CheckHandover())
    assert pc.services.calls == STOPPED_AND_DISABLED
    pc.settings = settings(pc) | {"destination": {"kind": "csv"}}
    pc.save_settings()
    assert "is running again" not in json.dumps((await pc.status())["problems"])


@with_the_tool
async def test_a_tool_that_was_stuck_for_over_a_week_holds_the_shift_until_the_backfill(pc):
    shift, mapping = (
        pc.site.add_shift("Day"),
        {"shift_type_name": "Day", "related_device_id": ["door"]},
    )
    pc.configure_tool(shift_type_device_mapping=[mapping])
    pc.door.punch("101", pc.ago(days=30))
    pc.tool.now = lambda: pc.ago(days=30)
    await pc.tool.make_round()
    pc.tool.now = pc.wall
    del pc.tool.machines["door"]
    pc.door.punch("102", pc.wall() - timedelta(days=7, hours=1))
    pc.door.punch("103", pc.wall() - timedelta(days=6, hours=23))
    await pc.adopt()
    await run_for(pc, TO_THE_END)
    assert pc.at_site() == ["101", "103"]
    assert f"backfill {pc.door.serial} --from 2027-01-30 --to 2027-02-22" in await pc.words()
    assert "handover" in await problems(pc) and shift["last_sync_of_checkin"] < "2027-01-31"

    await pc.ask(Backfill(pc.door.serial, "2027-01-01", ""))
    assert (pc.at_site(), await problems(pc)) == (["101", "102", "103"], [])
    assert shift["last_sync_of_checkin"] > "2027-03-01"


@with_the_tool
async def test_finishing_by_hand_names_the_days_that_were_passed_over(pc):
    pc.door.punch("101", pc.ago(days=30))
    pc.tool.now = lambda: pc.ago(days=30)
    await pc.tool.make_round()
    pc.services.now = ServiceState.NOT_INSTALLED
    await pc.adopt()
    [warning] = (await pc.ask(FinishHandover(""))).warnings
    assert f"backfill {pc.door.serial} --from 2027-01-30 --to 2027-02-22" in warning


@with_the_tool
async def test_a_machine_that_it_reads_and_nobody_uses_is_not_taken_for_left_behind(pc):
    pc.door.punch("101", pc.ago(days=30))
    await adopted(pc)
    await pc.ask(Sync())
    assert "backfill" not in await pc.words() and await problems(pc) == []


@with_the_tool
async def test_the_preview_says_so_if_it_will_have_to_be_turned_off_by_hand(pc):
    await pc.tool.make_round()
    assert (await pc.ask(Adopt(CONFIG))).lines[-1] == f"Service to stop and disable: {SERVICE}"
    pc.services.now = ServiceState.NOT_INSTALLED
    assert "turn the tool off by hand" in (await pc.ask(Adopt(CONFIG))).lines[-1]


@pytest.mark.parametrize(
    ("settings", "url", "said"),
    [
        ({"ERPNEXT_API_KEY": ""}, "", "The tool's ERPNEXT_API_KEY must"),
        ({"ERPNEXT_URL": "hr.test"}, "", "The tool's ERPNEXT_URL must"),
        ({}, "http://hr.test", "--url must begin with https://"),
    ],
)
@with_the_tool
async def test_a_mistake_is_named_as_the_person_knows_it(pc, settings, url, said):
    pc.configure_tool(**settings)
    assert (await pc.ask(Adopt(CONFIG, url=url))).usage_error.startswith(said)


@with_the_tool
async def test_sync_alone_finishes_it_but_not_just_after_a_boot(pc):
    pc.services.now = ServiceState.NOT_INSTALLED
    await adopted(pc)
    await pc.ask(Sync())
    pc.door.punch("101")
    pc.clock.epoch += timedelta(hours=14)
    await pc.ask(Sync())
    assert (await pc.waits(), pc.at_site()) == (["no_service"], [])
    await anyio.sleep(3 * HOUR)
    await pc.ask(Sync())
    assert pc.at_site() == ["101"]


@with_the_tool
async def test_a_service_that_is_back_before_it_is_disabled_needs_a_new_verdict(pc):
    await adopted(pc)
    await pc.ask(Sync())
    await anyio.sleep(31 * MINUTE)
    pc.services.at = lambda step: step == "before disable" and pc.services.boot()
    await pc.ask(CheckHandover())
    assert await pc.waits() == ["stopping"]
    pc.services.at = lambda step: None
    pc.configure_tool(STAFF_OFFSET=100)
    await pc.ask(CheckHandover())
    assert pc.services.now is ServiceState.RUNNING and "old_agent_disabled" not in pc.steps()


@with_the_tool
async def test_a_person_who_changes_their_mind_gets_the_csv_file_back_and_can_adopt_again(pc):
    pc.settings = {"destination": {"kind": "csv", "path": "mine.csv"}}
    pc.save_settings()
    pc.door.punch("77", pc.ago(days=20))
    pc.door.punch("101", pc.ago(days=1))
    await adopted(pc)
    await pc.adopt()
    assert "handover cancel" in await pc.words()
    assert "mine.csv again" in (await pc.ask(CancelHandover())).lines[0]
    assert settings(pc)["destination"] == {"kind": "csv", "path": "mine.csv"}
    await run_for(pc, TO_THE_END)
    assert await states(pc, pc.door) == {"77": "delivered", "101": "delivered"}
    assert pc.services.calls == pc.sent_by_us() == (await pc.status())["problems"] == []
    pc.site.hire("77")
    await pc.adopt()
    await pc.ask(CheckHandover())
    await pc.ask(Sync())
    assert pc.at_site() == ["101", "77"]


@with_the_tool
async def test_it_is_not_cancelled_while_both_would_send_the_same_machines(pc):
    pc.settings = {"destination": pc.site.destination(convert_times=False)}
    pc.save_settings()
    await adopted(pc)
    assert "punches of door, gate" in (await pc.ask(CancelHandover())).usage_error
    depot = {"name": "Depot", "brand": "file", "serial": "USB1"}
    pc.settings["machine"] = [depot]
    pc.save_settings()
    assert (await pc.ask(CancelHandover())).lines
    assert pc.steps()[-1] == "handover_cancelled" and await pc.words() == ""


@with_the_tool
async def test_a_person_can_finish_though_we_may_not_disable_its_service(pc):
    await adopted(pc)
    pc.services.now, pc.services.refusal = ServiceState.STOPPED, "disable"
    assert "Access is denied" in (await pc.ask(FinishHandover())).warnings[0]
    assert await pc.stage() == "finished"


@with_the_tool
async def test_a_tool_that_hangs_as_it_stops_needs_a_person_after_an_hour(pc):
    await adopted(pc)
    pc.services.is_busy = lambda: True
    async with pc.both_running():
        await anyio.sleep(HOUR)
        assert (await pc.status())["problems"] == []
        await anyio.sleep(TO_THE_END)
        assert "has not stopped yet" in (await pc.status())["problems"][0]["message"]
        assert "end its process" in await pc.words()
