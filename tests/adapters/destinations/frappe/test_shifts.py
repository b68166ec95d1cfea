"""A shift's `last_sync_of_checkin` never passes what all its machines have delivered."""

from datetime import datetime, timedelta

import anyio
import pytest

from punchlog.events import facts
from punchlog.pipeline.runtime.requests import Backfill, Resend, Sync
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.projectors.handover import HandoverState
from tests.simulators.frappe import STRICT
from tests.support.frappe import RETRY, configure, counts, parked_codes, people, started, use_frappe
from tests.support.virtual import on_a_pc

DAY = 86400


async def office(pc, **settings):
    site, door = use_frappe(pc, "1", **settings), await started(pc)
    site.add_shift("Day / A")
    configure(pc, shifts={"Day / A": [door.serial]})
    return site, door


def mark(site):
    text = site.shifts["Day / A"]["last_sync_of_checkin"]
    return text and datetime.fromisoformat(text)


async def told(pc):
    found = (await pc.status())["problems"]
    return " ".join(each["message"] for each in found if each["kind"] == "shift")


@on_a_pc
async def test_a_shift_that_is_not_mapped_is_left_alone(pc):
    site = use_frappe(pc)
    site.add_shift("Day / A")
    await started(pc)
    async with pc.running():
        await anyio.sleep(900)
    assert mark(site) is None


@pytest.mark.parametrize(("convert", "behind"), [(True, 91), (False, 1)])
@on_a_pc
async def test_sync_advances_a_shifts_last_sync_on_the_clock_of_the_check_ins(pc, convert, behind):
    site, _ = await office(pc, convert_times=convert)
    site.zone = "Asia/Dubai"
    await pc.ask(Sync())
    assert abs(mark(site) - pc.ago(minutes=behind)) <= timedelta(seconds=1)


@on_a_pc
async def test_two_offices_share_a_shift_and_one_is_offline_for_two_days(pc):
    site, door = await office(pc)
    far = pc.install(read_every=3600)
    pc.settings["machine"][0]["read_every"] = 3600
    configure(pc, shifts={"Day / A": [door.serial, "door 2"]})
    await pc.ask(Sync())
    pc.host(far).is_up, left = False, pc.wall()
    for _ in range(4):
        await anyio.sleep(DAY / 2)
        far.punch("1")
        await pc.ask(Sync())
    assert left - timedelta(minutes=2) < mark(site) < left
    assert "Door 2 has punches from over a day ago" in await told(pc)
    pc.host(far).is_up = True
    async with pc.running():
        await anyio.sleep(4800)
    assert (len(people(site)), await told(pc)) == (4, "")
    assert mark(site) > pc.ago(minutes=80)


@on_a_pc
async def test_a_shifts_last_sync_stays_before_a_parked_punch(pc):
    site, door = await office(pc)
    made = door.punch("new").time
    await anyio.sleep(600)
    await pc.ask(Sync())
    assert mark(site) == made - timedelta(seconds=1)
    site.hire("new")
    await pc.ask(RETRY)
    await pc.ask(Sync())
    assert mark(site) > made


@on_a_pc
async def test_a_shifts_last_sync_waits_for_a_pending_backfill(pc):
    site, door = await office(pc)
    pc.host(door).is_up = False
    asked = facts.OlderAsked(("2027-02-01", "2027-02-28"), "hr")
    await pc.process(lambda app: app.journals[door.serial].commit(asked))
    await pc.ask(Sync())
    assert mark(site) is None


@pytest.mark.parametrize(
    ("other", "message"),
    [("Dor 2", "Dor 2 is not a known machine"), ("Door 2", "Door 2 has not been read")],
)
@on_a_pc
async def test_an_unknown_or_unread_machine_blocks_its_shift_and_is_named(pc, other, message):
    site, door = await office(pc)
    pc.host(pc.install()).is_up = False
    configure(pc, shifts={"Day / A": [door.serial, other]})
    await pc.ask(Sync())
    assert mark(site) is None
    assert message in await told(pc)
    configure(pc, shifts={})
    await pc.ask(Sync())
    assert not await told(pc)


@on_a_pc
async def test_a_name_covers_the_machine_that_had_it_before(pc):
    site, old = await office(pc)
    made = old.punch("new").time
    await pc.ask(Sync())
    del pc.settings["machine"][0]
    await started(pc, name="Door 1")
    configure(pc, shifts={"Day / A": "Door 1"})
    await pc.ask(Sync())
    assert mark(site) == made - timedelta(seconds=1)
    site.hire("new")
    await pc.ask(RETRY)
    await pc.ask(Sync())
    assert mark(site) > made


@on_a_pc
async def test_a_shifts_last_sync_is_never_moved_back(pc):
    site, _ = await office(pc)
    site.add_shift("Day / A", last_sync_of_checkin="2030-01-01 00:00:00.000000")
    await pc.ask(Sync())
    assert mark(site).year == 2030


@on_a_pc
async def test_a_pc_clock_that_is_days_ahead_does_not_advance_a_shifts_last_sync(pc):
    site, _ = await office(pc)
    pc.clock.error = timedelta(days=3)
    await pc.ask(Sync())
    assert (mark(site) or pc.ago(days=1)) < pc.wall()


@on_a_pc
async def test_a_read_that_is_dated_ahead_vouches_for_nothing(pc):
    site, door = use_frappe(pc), await started(pc)
    pc.clock.error = door.clock_error = timedelta(hours=20)
    await pc.ask(Sync())
    pc.clock.error, pc.host(door).is_up = timedelta(), False
    await anyio.sleep(3600)
    site.add_shift("Day / A")
    configure(pc, shifts={"Day / A": [door.serial]})
    await pc.ask(Sync())
    assert mark(site) is None


@on_a_pc
async def test_nothing_is_written_while_the_old_agent_still_writes(pc, monkeypatch):
    site, door = await office(pc)
    monkeypatch.setattr(HandoverState, "holds_back", lambda self, label: True)
    door.punch("1")
    await pc.ask(Sync())
    assert (people(site), mark(site)) == ([], None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda site: site.add_shift("Day / A", auto_update_last_sync=1), "by the clock"),
        (
            lambda site: site.add_shift("Day / A", too_long="Allow check-out"),
            "says: Please reduce Allow check-out.",
        ),
        (lambda site: site.shifts.clear(), "has no Shift Type 'Day / A'"),
        (lambda site: setattr(site, "may_write_shifts", False), "may not edit Shift Type"),
    ],
)
@on_a_pc
async def test_trouble_with_a_shift_is_told_and_delays_no_punch(pc, change, message):
    site, door = await office(pc)
    change(site)
    async with pc.running():
        await anyio.sleep(400)
        door.punch("1")
        await anyio.sleep(90)
        assert people(site) == ["1"]
        assert message in await told(pc)


@pytest.mark.parametrize("others", [0, 8])
@on_a_pc
async def test_a_punch_with_no_direction_is_not_stored_on_a_strict_shift(pc, others):
    site, door = await office(pc)
    site.add_shift("Day / A", determine_check_in_and_check_out=STRICT)
    free = ["moved off", *map(str, range(10, 10 + others))]
    site.hire(*free, "moved on").hire("1", "moved off", shift="Day / A")
    for staff, shift in (("moved on", "Day / A"), ("moved off", "Other")):
        name = site.employees[staff]["name"]
        site.assignments.append({"employee": name, "shift_type": shift, "start_date": "2027-01-01"})
    made = [door.punch(staff, pc.ago(minutes=5)).time for staff in (*free, "1", "moved on")]
    await pc.ask(Sync())
    assert (people(site), set(await parked_codes(pc, door))) == (free, {"direction_required"})
    assert mark(site) < made[0]

    configure(pc, machines={door.serial: {"direction": "status"}})
    await pc.ask(RETRY)
    await pc.ask(Sync())
    assert [(staff, way) for staff, _, way in site.stored()[-2:]] == [
        ("1", "IN"),
        ("moved on", "IN"),
    ]
    assert mark(site) > made[0]


@on_a_pc
async def test_a_shift_that_was_made_strict_waits_for_its_check_ins_to_get_directions(pc):
    site, door = await office(pc)
    site.hire("1", shift="Day / A")
    door.punch("1")
    await pc.ask(Sync())
    site.shifts["Day / A"]["determine_check_in_and_check_out"], before = STRICT, mark(site)
    await anyio.sleep(600)
    await pc.ask(Sync())
    assert mark(site) == before and "needs directions" in await told(pc)
    site.edit(site.check_ins[0], log_type="IN")
    await pc.ask(Sync())
    assert mark(site) > before and not await told(pc)


async def office_with_history(pc, marked_days):
    site, door = use_frappe(pc, "1"), pc.install()
    for days in (30, 7, 2):
        door.punch("1", pc.ago(days=days))
    first_day = str(pc.ago(days=marked_days).date())
    site.add_shift("Day / A", process_attendance_after=first_day)
    configure(pc, shifts={"Day / A": [door.serial]})
    await pc.ask(Sync())
    return site, door, first_day


@on_a_pc
async def test_a_shift_does_not_pass_history_until_the_days_that_it_marks_are_brought_in(pc):
    site, door, first_day = await office_with_history(pc, marked_days=10)
    assert mark(site) is None
    assert "Door 1 has older punches" in await told(pc)
    await pc.ask(Backfill(door.serial, first_day, ""))
    await pc.ask(Sync())
    assert (await counts(pc), await told(pc)) == ({"delivered": 2}, "")
    assert mark(site) > pc.ago(minutes=5)


@on_a_pc
async def test_history_from_before_the_first_day_that_is_marked_holds_nothing_up(pc):
    site, _, _ = await office_with_history(pc, marked_days=-1)
    assert mark(site) and not await told(pc)


@on_a_pc
async def test_a_shift_does_not_pass_punches_that_went_to_an_earlier_destination(pc):
    door = await started(pc)
    door.punch("1")
    await pc.ask(Sync())
    site = use_frappe(pc, "1", shifts={"Day / A": [door.serial]})
    site.add_shift("Day / A")
    await pc.ask(Sync())
    assert mark(site) is None and "only to another destination" in await told(pc)
    await pc.ask(Resend(Selection()))
    await pc.ask(Sync())
    assert people(site) == ["1"] and mark(site)
