"""A machine that gives punches which a file has already brought under another machine."""

from datetime import timedelta
from hashlib import sha256

import anyio
import pytest

from punchlog.adapters.simulators import adms, sintech
from punchlog.pipeline.runtime.requests import (
    Backfill,
    ImportFile,
    ResolvePunches,
    Sync,
    UndoImport,
)
from punchlog.stages.ingest.waiting import Selection
from tests.pipeline.test_pushing import pushing
from tests.support.virtual import on_a_pc, problems, received, states


def export_of(records, *, seconds=True):
    rows = (f"  {r.staff}\t{str(r.time)[: 19 if seconds else 16]}\t1\t0\t1\t0\n" for r in records)
    return "".join(rows).encode()


async def import_under(pc, machine, data):
    result = await pc.ask(ImportFile(machine.serial, "a.dat", data, None, False))
    assert result.data["new"]


async def punched(machine, staff, apart=70):
    records = []
    for each in staff:
        await anyio.sleep(apart)
        records.append(machine.punch(each))
    return records


async def messages(pc):
    return [problem["message"] for problem in (await pc.status())["problems"]]


async def dismiss(pc, machine):
    await pc.ask(ResolvePunches("held", Selection(serial=machine.serial), True))


@pytest.mark.parametrize("seconds", [True, False])
@pytest.mark.parametrize("brand", ["zkteco", "hikvision", "dahua"])
@on_a_pc
async def test_a_read_holds_the_copies_and_sends_the_rest(pc, brand, seconds):
    door, store = pc.install(brand), pc.install("file")
    await pc.ask(Sync())
    await import_under(pc, store, export_of(await punched(door, "12345"), seconds=seconds))
    await punched(door, "67")
    await pc.ask(Sync())
    assert sorted(received(pc)) == list("1234567")
    [message] = await messages(pc)
    assert "Door 1 gave 5 punches that had been imported under Door 2" in message
    await dismiss(pc, door)
    await pc.ask(Sync())
    assert (sorted(received(pc)), await problems(pc)) == (list("1234567"), [])


@on_a_pc
async def test_one_shared_second_is_sent_under_both(pc):
    door, store = pc.install(), pc.install("file")
    await pc.ask(Sync())
    own = [*await punched(store, "12"), *await punched(door, "3"), *await punched(store, "4")]
    await import_under(pc, store, export_of(own))
    await pc.ask(Sync())
    assert (sorted(received(pc)), await problems(pc)) == (list("12334"), [])


@on_a_pc
async def test_an_export_that_ends_soon_after_the_machine_was_added_is_still_found(pc):
    door, store = pc.install(), pc.install("file")
    history = await punched(door, "abcdefgh")
    await anyio.sleep(3600)
    await pc.ask(Sync())
    await import_under(pc, store, export_of(history + await punched(door, "12")))
    await punched(door, "3456789")
    await pc.ask(Sync())
    await pc.ask(Backfill(door.serial, "2027-03-01", ""))
    assert sorted(received(pc)) == list("123456789abcdefgh")
    [message] = await messages(pc)
    assert "gave 10 punches" in message


async def push_one(pc, device):
    now = anyio.current_time()
    device.take(await pc.push("sintech", device.next_request(now)), now)
    await anyio.sleep(1)


@pytest.mark.parametrize("apart", [70, 86401], ids=["on one day", "a day apart"])
@on_a_pc
async def test_punches_that_come_singly_are_held_from_the_second_and_the_first_is_named(pc, apart):
    door, store = pc.install("sintech"), pc.install("file")
    await pc.ask(Sync())
    records, device = await punched(door, "123", apart), sintech.SintechDevice(door)
    await import_under(pc, store, export_of(records))
    async with pc.running():
        await push_one(pc, device)
        await push_one(pc, device)
        [message] = [each for each in await messages(pc) if "imported under" in each]
        assert f"remove one of each there: {records[0].time}." in message
        await dismiss(pc, door)
        await push_one(pc, device)
        await anyio.sleep(120)
        assert (await states(pc, door))["3"] == "held"
    assert sorted(received(pc)) == list("1123")


@on_a_pc
async def test_history_that_comes_singly_is_all_held(pc):
    door, store = pc.install("sintech"), pc.install("file")
    records = [door.punch(staff, pc.ago(days=5, seconds=-int(staff))) for staff in "123"]
    await import_under(pc, store, export_of(records))
    device = sintech.SintechDevice(door)
    async with pc.running():
        for _ in records:
            await push_one(pc, device)
        await pc.ask(Backfill(door.serial, "2027-02-01", ""))
        await anyio.sleep(120)
        [message] = [each for each in await messages(pc) if "imported under" in each]
        assert "gave 3 punches" in message and "remove" not in message
    assert sorted(received(pc)) == list("123")


@pytest.mark.parametrize("is_history", [True, False])
@on_a_pc
async def test_pushed_copies_are_held(pc, is_history):
    door, store = pc.install("adms"), pc.install("file")
    await pc.ask(Sync())
    if is_history:
        records = [door.punch(staff, pc.ago(days=5, minutes=-int(staff))) for staff in "123"]
    else:
        records = await punched(door, "123")
    await import_under(pc, store, export_of(records))
    device = adms.AdmsDevice(door)
    async with pc.running():
        await pushing(pc, device, 120)
        await pc.ask(Backfill(door.serial, "2027-02-01", ""))
        await pushing(pc, device, 120)
        assert await problems(pc) == ["imported_elsewhere"]
    assert sorted(received(pc)) == list("123")


@pytest.mark.parametrize("is_dismissed", [True, False])
@pytest.mark.parametrize("is_delivered", [True, False])
@on_a_pc
async def test_undoing_the_import_leaves_payroll_with_each_once(pc, is_dismissed, is_delivered):
    door, store = pc.install(), pc.install("file")
    await pc.ask(Sync())
    data = export_of(await punched(door, "123"))
    await import_under(pc, store, data)
    await pc.ask(Sync(leaves_sending=not is_delivered))
    if is_dismissed:
        await dismiss(pc, door)
    await pc.ask(UndoImport(store.serial, "a.dat", sha256(data).hexdigest()))
    await pc.ask(Sync())
    assert received(pc) == list("123")
    states = {state for _, state in await pc.rows(door.serial)}
    assert (states == {"delivered"}) != is_delivered


@on_a_pc
async def test_a_wrong_clocks_copies_are_held_and_are_not_sent_as_stamped_after_an_undo(pc):
    door, store = pc.install(), pc.install("file")
    await pc.ask(Sync())
    door.set_clock(pc.wall() - timedelta(hours=3))
    data = export_of(await punched(door, "123"))
    await import_under(pc, store, data)
    await pc.ask(Sync(leaves_sending=True))
    assert "imported_elsewhere" in await problems(pc)
    await pc.ask(UndoImport(store.serial, "a.dat", sha256(data).hexdigest()))
    await pc.ask(Sync())
    assert received(pc) == []
    await pc.ask(ResolvePunches("held", Selection(serial=door.serial), False, "suggested"))
    await pc.ask(Sync())
    assert [punch["time"][11:13] for punch in pc.payroll.receiver.punches()] == ["09"] * 3


@on_a_pc
async def test_an_ordinary_read_opens_no_day_of_another_machine(pc, monkeypatch):
    door, store = pc.install(), pc.install("file")
    await import_under(pc, store, export_of([store.punch("1", pc.ago(days=2))]))
    await pc.ask(Sync())
    monkeypatch.setattr("punchlog.pipeline.reading.doubles.days_with_matches", None)
    await punched(door, "2")
    await pc.ask(Sync())
    assert received(pc) == ["1", "2"]
