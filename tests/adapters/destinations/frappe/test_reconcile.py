"""`reconcile` reads check-ins back."""

from punchlog.adapters.destinations.frappe import api as frappe_api
from punchlog.pipeline.runtime.requests import Reconcile, Resend, Sync
from punchlog.stages.ingest.waiting import Selection
from tests.support.frappe import configure, counts, started, use_frappe
from tests.support.virtual import on_a_pc


async def differences(pc):
    result = await pc.ask(Reconcile(Selection()))
    return sorted((each["kind"], each["staff"]) for each in result.data["differences"])


@on_a_pc
async def test_what_was_delivered_is_found_over_pages_zones_and_rules(pc, monkeypatch):
    monkeypatch.setattr(frappe_api, "PAGE_ROWS", 2)
    site = use_frappe(pc, "B1", "B2", "1", double_tap_seconds=10)
    door, gate = await started(pc), await started(pc)
    site.zone = "America/Lima"
    configure(pc, machines={door.serial: {"staff_prefix": "B", "direction": "status"}})
    for machine in (door, gate):
        for staff, status in (("1", 0), ("1", 1), ("2", 0)):
            machine.punch(staff, pc.ago(minutes=1), status)
    await pc.ask(Sync())
    result = await pc.ask(Reconcile(Selection()))
    assert not result.problems
    assert [each["days"][0]["destination"] for each in result.data["machines"]] == [3, 1]
    assert any('["name",">"' in request.values.get("filters", "") for request in site.requests)


@on_a_pc
async def test_missing_doubled_and_strange_check_ins_are_named(pc):
    site, door = use_frappe(pc, *"1234"), await started(pc)
    for minutes, staff in enumerate("123"):
        door.punch(staff, pc.ago(minutes=5 - minutes))
    await pc.ask(Sync())
    first, second, _ = site.check_ins
    stranger = second | {"employee": site.employees["4"]["name"]}
    site.delete(first)
    site.check_ins += [
        second | {"name": "doubled", "log_type": "IN"},
        stranger | {"name": "ours"},
        stranger | {"name": "from a phone", "device_id": None},
    ]
    found = [("doubled_at_destination", "2"), ("unknown_at_destination", "4")]
    assert await differences(pc) == sorted([*found, ("missing_at_destination", "1")])
    assert "resend" in (await pc.ask(Reconcile(Selection()))).problems[0]
    await pc.ask(Resend(Selection()))
    await pc.ask(Sync())
    assert await differences(pc) == found


@on_a_pc
async def test_a_resend_for_someone_who_is_now_inactive_leaves_no_difference(pc):
    site, door = use_frappe(pc, "1"), await started(pc)
    door.punch("1")
    await pc.ask(Sync())
    site.hire("1", status="Inactive")
    await pc.ask(Resend(Selection()))
    await pc.ask(Sync())
    assert (await counts(pc), await differences(pc)) == ({"delivered": 1}, [])


@on_a_pc
async def test_what_an_old_agent_rightly_sent_is_no_difference(pc):
    site = use_frappe(pc, "1", "2", double_tap_seconds=60)
    door = await started(pc)
    door.punch("1", pc.ago(minutes=2))
    tap, left = door.punch("1", pc.ago(seconds=110)), door.punch("2")
    site.hire("2", status="Inactive")
    await pc.ask(Sync())
    (ours,) = site.check_ins
    site.check_ins += [
        ours | {"name": "before our start", "time": f"{pc.ago(minutes=30):%Y-%m-%d %H:%M:%S}"},
        ours | {"name": "a double tap", "time": str(tap.time)},
        ours | {"name": "parked", "time": str(left.time), "employee": site.employees["2"]["name"]},
    ]
    assert await counts(pc) == {"delivered": 1, "dismissed": 1, "parked": 1}
    assert await differences(pc) == []
