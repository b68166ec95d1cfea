"""What a punch becomes in Frappe, and what each answer means."""

import json
from datetime import timedelta

import anyio
import pytest

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.events.failures import Failure
from punchlog.pipeline.runtime.requests import Sync
from tests.support.frappe import (
    RETRY,
    assert_sound,
    configure,
    counts,
    parked_codes,
    people,
    posts,
    started,
    use_frappe,
)
from tests.support.virtual import on_a_pc, problems, states


def refusal(text, **more):
    messages = json.dumps([json.dumps({"message": text})])
    body = {"exc_type": "ValidationError", "_server_messages": messages} | more
    return SimulatedResponse(417, json.dumps(body).encode())


@on_a_pc
async def test_the_three_keys_alone_deliver_with_no_direction_and_no_place(pc):
    site, door = use_frappe(pc, "0042"), await started(pc)
    at = door.punch("0042", status=1).time
    assert not (await pc.ask(Sync())).problems
    assert posts(site) == [
        {"employee_field_value": "0042", "timestamp": str(at), "device_id": door.serial}
        | {"log_type": None, "_lang": "en"}
    ]
    assert site.requests[-1].headers["accept-language"] == "en"
    assert await counts(pc) == {"delivered": 1}


@pytest.mark.parametrize(("convert", "hours"), [(True, -1.5), (False, 0)])
@on_a_pc
async def test_a_time_is_written_in_the_sites_zone_unless_that_is_turned_off(pc, convert, hours):
    site, door = use_frappe(pc, "1", convert_times=convert), await started(pc)
    site.zone = "Asia/Dubai"
    at = door.punch("1").time
    await pc.ask(Sync())
    assert site.stored() == [("1", str(at + timedelta(hours=hours)), "")]


@on_a_pc
async def test_no_time_is_guessed_for_a_site_whose_zone_is_unknown(pc):
    site, door = use_frappe(pc, "1"), await started(pc)
    site.zone = "Mars/Olympus"
    door.punch("1")
    assert "System Settings" in (await pc.ask(Sync())).problems[0]
    assert not posts(site)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"direction": "in"}, ["IN"] * 6),
        ({"direction": "out"}, ["OUT"] * 6),
        ({"direction": "none"}, [""] * 6),
        ({"direction": "status"}, ["IN", "OUT", "", "IN", "OUT", ""]),
        (
            {"direction": "status", "in_statuses": [1, 255], "out_statuses": [2]},
            ["", "IN", "OUT", "", "", "IN"],
        ),
    ],
)
@on_a_pc
async def test_each_direction_rule_gives_its_log_type(pc, rule, expected):
    site, door = use_frappe(pc, *"012345"), await started(pc)
    configure(pc, machines={door.serial: rule})
    for staff, status in enumerate([0, 1, 2, 4, 5, 255]):
        door.punch(str(staff), status=status)
    await pc.ask(Sync())
    assert [direction for _, _, direction in site.stored()] == expected


@on_a_pc
async def test_a_machines_place_and_label_go_with_its_check_ins_alone(pc):
    site, door, gate = use_frappe(pc, "1", "2"), await started(pc), await started(pc)
    site.place = (12.97, 77.59)
    configure(pc, machines={"door 1": {"latitude": 12.97, "longitude": 77.59, "device_id": "d1"}})
    door.punch("1")
    gate.punch("2")
    await pc.ask(Sync())
    assert [(each["device_id"], each["latitude"]) for each in site.check_ins] == [("d1", 12.97)]
    assert await parked_codes(pc, gate) == ["coordinates_required"]


@on_a_pc
async def test_two_machines_each_have_a_user_29_who_are_different_people(pc):
    site = use_frappe(pc, "29", "B29", "E-7", "C30")
    doors = [await started(pc) for _ in range(3)]
    mapped = {"staff_prefix": "C", "staff_map": {"29": "E-7"}}
    configure(pc, machines={doors[1].serial: {"staff_prefix": "B"}, "Door 3": mapped})
    for door in doors:
        door.punch("29")
    doors[2].punch("30")
    await pc.ask(Sync())
    assert people(site) == ["29", "B29", "E-7", "C30"]


@on_a_pc
async def test_version_13_has_its_own_route(pc):
    site, door = use_frappe(pc, "1"), await started(pc)
    site.version = 13
    door.punch("1")
    assert "set version = 13" in (await pc.ask(Sync())).problems[0]
    configure(pc, version=13)
    await pc.ask(Sync())
    assert people(site) == ["1"]


@pytest.mark.parametrize("is_german", [False, True])
@on_a_pc
async def test_a_duplicate_counts_as_delivered(pc, is_german):
    site, door = use_frappe(pc, "1"), await started(pc)
    site.is_german = is_german
    door.punch("1")
    await pc.ask(Sync())
    gate = await started(pc)
    gate.punch("1", door.records[0].time)
    await pc.ask(Sync())
    assert (len(posts(site)), people(site), await counts(pc, 1)) == (2, ["1"], {"delivered": 1})


@on_a_pc
async def test_a_refusal_that_links_to_a_check_in_of_another_time_is_no_duplicate(pc):
    site, door = use_frappe(pc, "1"), await started(pc)
    door.punch("1", pc.ago(minutes=1))
    await pc.ask(Sync())
    too_soon = refusal(f'Zu früh: <a href="/app/employee-checkin/{site.check_ins[0]["name"]}">')
    site.fault = lambda request: too_soon if request.is_check_in else None
    door.punch("1")
    await pc.ask(Sync())
    assert await counts(pc) == {"delivered": 1, "parked": 1}


@on_a_pc
async def test_a_new_hire_is_parked_while_a_colleague_flows_and_arrives_on_retry(pc):
    site, door = use_frappe(pc, "old"), await started(pc)
    door.punch("new")
    door.punch("old")
    await pc.ask(Sync())
    assert await states(pc, door) == {"new": "parked", "old": "delivered"}
    site.hire("new")
    await pc.ask(RETRY)
    await pc.ask(Sync())
    assert (people(site), await counts(pc)) == (["old", "new"], {"delivered": 2})
    assert_sound(pc, door)


@pytest.mark.parametrize("is_german", [False, True])
@on_a_pc
async def test_unknown_and_inactive_people_cost_one_request_each_and_no_probe(pc, is_german):
    site, door = use_frappe(pc, "1", "4").hire("3", status="Inactive"), await started(pc)
    site.is_german = is_german
    for staff in ("1", "same timestamp", "3", "4"):
        door.punch(staff)
    await pc.ask(Sync())
    assert (len(posts(site)), people(site)) == (4, ["1", "4"])
    assert await parked_codes(pc, door) == ["unknown_staff", "inactive_staff"]
    assert_sound(pc, door)


@on_a_pc
async def test_after_a_417_in_german_the_second_punch_is_delivered(pc):
    site, door = use_frappe(pc, "1", "2"), await started(pc)
    # A traceback names our method, which must not be taken for a wrong route.
    german = refusal("Das geht so nicht.", exc='["in add_log_based_on_employee_field"]')
    site.fault = lambda r: german if r.values.get("employee_field_value") == "1" else None
    door.punch("1")
    door.punch("2")
    await pc.ask(Sync())
    assert await states(pc, door) == {"1": "parked", "2": "delivered"}


def answering(answer):
    return {"fault": lambda request: answer if request.is_check_in else None}


@pytest.mark.parametrize(
    ("switches", "kind"),
    [
        ({"api_secret": "changed"}, "denied"),
        ({"version": 13}, "refused"),
        ({"version": 13, "is_german": True}, "refused"),
        (answering(refusal("Die App fehlt", exc_type="AppNotInstalledError")), "refused"),
        (answering(SimulatedResponse(403, b'{"exc_type": "PermissionError"}')), "denied"),
        (answering(SimulatedResponse(404, b"<html>")), "refused"),
        (answering(SimulatedResponse(417, b"Expectation Failed")), "refused"),
        (answering(SimulatedResponse(503, b"<html>")), "server_error"),
        (answering(SimulatedResponse(429, b"Too Many", (("retry-after", "9"),))), "server_error"),
        (answering(SimulatedResponse(200, b"<html>")), "http_blocked"),
        (answering(SimulatedResponse(200, b"{}")), "bad_reply"),
    ],
)
@on_a_pc
async def test_a_wrong_route_or_key_parks_nothing(pc, switches, kind):
    site, door = use_frappe(pc, "1", "2"), await started(pc)
    vars(site).update(switches)
    door.punch("1")
    door.punch("2")
    assert (await pc.ask(Sync())).problems
    assert (await counts(pc), await problems(pc)) == ({"queued": 2}, [kind])
    assert len(posts(site)) <= 1


@on_a_pc
async def test_a_site_that_refuses_everyone_parks_twenty_and_a_mended_rule_applies_at_once(pc):
    staff = [str(number) for number in range(60)]
    site, door = use_frappe(pc, *staff), await started(pc)
    site.place = (12.97, 77.59)
    for each in staff:
        door.punch(each)
    await pc.ask(Sync())
    assert await counts(pc) == {"parked": 20, "queued": 40}
    configure(pc, machines={door.serial: {"latitude": 12.97, "longitude": 77.59}})
    await pc.ask(RETRY)
    await pc.ask(Sync())
    assert await counts(pc) == {"delivered": 60}
    assert_sound(pc, door)


@on_a_pc
async def test_a_200_with_another_time_stops_all_sending_until_a_person_acts(pc):
    site, door, gate = use_frappe(pc, *"123"), await started(pc), await started(pc)
    site.has_hr_role = site.tells_roles = False
    for machine, staff in ((door, "1"), (door, "2"), (gate, "3")):
        machine.punch(staff, pc.ago(minutes=5))
    told = (await pc.ask(Sync())).problems[0]
    (wrong,) = site.check_ins
    assert "role HR User" in told
    assert wrong["name"] in told
    assert told in (await pc.ask(Sync())).problems
    async with pc.running():
        await anyio.sleep(3600)
    assert (len(posts(site)), await counts(pc)) == (1, {"queued": 2})
    assert await problems(pc) == ["missing_role"]

    site.has_hr_role = True
    site.delete(wrong)
    assert "Sending is resumed." in (await pc.ask(RETRY)).lines
    assert not (await pc.ask(Sync())).problems
    assert people(site) == ["1", "2", "3"]
    assert_sound(pc, door)


@pytest.mark.parametrize(
    ("switches", "message"),
    [({}, ""), ({"api_secret": "x"}, "API key and secret"), ({"version": 13}, "version = 13")],
)
@on_a_pc
async def test_checking_access_writes_nothing(pc, switches, message):
    site = use_frappe(pc, "1")
    vars(site).update(switches)

    async def check(app):
        async with app.sender.borrowed() as destination:
            try:
                return await destination.check_access() or ""
            except Failure as failure:
                return str(failure)

    told = await pc.process(check)
    assert message in told
    assert bool(told) == bool(message)
    assert not site.check_ins
