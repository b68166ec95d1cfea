"""A backlog goes many check-ins to a request, with every check that a single one gets."""

import anyio
import pytest

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.pipeline.runtime.requests import Resend, Sync
from punchlog.stages.ingest.waiting import Selection
from tests.support.frappe import (
    assert_sound,
    backlog,
    configure,
    counts,
    once_at,
    parked_codes,
    people,
    posts,
    started,
    use_frappe,
)
from tests.support.virtual import on_a_pc, problems


def sizes(site):
    return [len(request.check_ins) for request in site.requests if request.is_check_in]


@on_a_pc
async def test_it_keeps_the_machines_rules_the_sites_zone_and_the_shift(pc):
    site, door = (
        use_frappe(pc).hire(*(f"b{n}" for n in range(9)), "E-7", shift="Day"),
        await started(pc),
    )
    site.zone, site.place = "Asia/Dubai", (12.97, 77.59)
    rule = {"staff_prefix": "B", "staff_map": {"9": "E-7"}, "direction": "status", "device_id": "d"}
    configure(pc, machines={door.serial: rule | {"latitude": 12.97, "longitude": 77.59}})
    for staff in range(10):
        door.punch(str(staff), pc.ago(minutes=1), staff % 2)
    time = str(pc.ago(minutes=91).replace(microsecond=0))
    await pc.ask(Sync())
    assert sizes(site) == [1, 9]
    assert site.stored()[-2:] == [("b8", time, "IN"), ("E-7", time, "OUT")]
    assert {(c["shift"], c["device_id"], c["latitude"]) for c in site.check_ins} == {
        ("Day", "d", 12.97)
    }


@on_a_pc
async def test_unknown_and_inactive_people_and_duplicates_undo_nobody_elses_request(pc):
    site, door, staff = await backlog(pc, 60)
    site.hire(*staff[10:40], status="Inactive").hire("40", status="Left")
    door.punch("05", door.records[5].time)
    door.punch("7", door.records[7].time, status=1)
    await pc.ask(Sync())
    assert people(site) == staff[:10] + staff[40:]
    assert [size for size in sizes(site) if size > 1] == [29]
    assert await counts(pc) == {"delivered": 31, "parked": 31}
    assert set(await parked_codes(pc, door)) == {"inactive_staff", "unknown_staff"}
    assert_sound(pc, door)


@on_a_pc
async def test_a_row_that_only_the_site_objects_to_is_parked_alone(pc):
    site, door, staff = await backlog(pc, 10)
    name, refusal = site.employees["4"]["name"], SimulatedResponse(417, b'{"exc_type": "OwnError"}')
    site.fault = lambda request: next(
        (
            refusal
            for c in request.check_ins
            if c.get("employee_field_value", c.get("employee")) in ("4", name)
        ),
        None,
    )
    await pc.ask(Sync())
    assert people(site) == staff[:4] + staff[5:]
    assert await parked_codes(pc, door) == ["validation_error"]


@on_a_pc
async def test_a_time_that_was_replaced_is_found_on_reading_back(pc):
    site, _, _ = await backlog(pc, 100)
    once_at(site, "1", lambda: setattr(site, "has_hr_role", False))
    told = (await pc.ask(Sync())).problems[0]
    assert f"50 check-ins from {site.check_ins[1]['name']} to {site.check_ins[50]['name']}" in told
    assert (await counts(pc), await problems(pc)) == (
        {"delivered": 1, "queued": 99},
        ["missing_role"],
    )


@on_a_pc
async def test_requests_shrink_until_a_slow_site_can_finish_them(pc):
    site, _, staff = await backlog(pc, 60)
    site.fault = lambda request: SimulatedResponse(500) if len(request.check_ins) > 20 else None
    async with pc.running():
        await anyio.sleep(600)
    assert people(site) == staff


@pytest.mark.parametrize("punches", [1, 8])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"direction": "status"}),
        ({"direction": "out"}, {"direction": "status"}),
        ({"direction": "in"}, {}),
    ],
)
@pytest.mark.parametrize("converts", [(True, True), (True, False), (False, True)])
@on_a_pc
async def test_a_resend_under_other_settings_puts_back_only_what_is_missing(
    pc, punches, before, after, converts
):
    site, door, staff = await backlog(pc, punches + 1)
    site.zone = "Asia/Dubai"
    configure(pc, machines={door.serial: before}, convert_times=converts[0])
    await pc.ask(Sync())
    site.delete(site.check_ins[-1])
    configure(pc, machines={door.serial: after}, convert_times=converts[1])
    await pc.ask(Resend(Selection()))
    await pc.ask(Sync())
    assert (people(site), len(posts(site))) == (staff, punches + 2)
    assert await counts(pc) == {"delivered": punches + 1}


@on_a_pc
async def test_a_resend_puts_back_one_of_two_punches_that_differ_only_in_direction(pc):
    site, door = use_frappe(pc, "1"), await started(pc)
    configure(pc, machines={door.serial: {"direction": "status"}})
    door.punch("1", door.punch("1").time, status=1)
    await pc.ask(Sync())
    site.delete(site.check_ins[0])
    await pc.ask(Resend(Selection()))
    await pc.ask(Sync())
    assert [direction for _, _, direction in site.stored()] == ["OUT", "IN"]
