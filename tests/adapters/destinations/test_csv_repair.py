"""Mending the CSV file from an old seal gives what reading all of it would, with less work."""

import errno
from random import Random

import anyio
import pytest

from punchlog.adapters.destinations import csv_repair
from punchlog.pipeline.runtime.requests import Backfill, Resend, Sync
from punchlog.pipeline.sending import file_repair, sender
from punchlog.stages.ingest.waiting import Selection
from tests.adapters.destinations.test_csv import delivering, held_open, staff_in
from tests.pipeline.test_slow_receivers import first_breach
from tests.simulation.pc import WEBHOOK
from tests.support.virtual import on_a_pc, received


def spoilt(data, random):
    lines = data.splitlines(keepends=True)
    row = random.randrange(1, len(lines))
    return random.choice(
        [
            data,
            data[: -random.randrange(1, 40)],
            data + bytes(300),
            data + lines[row],
            b"".join(lines[:row]),
            b"".join(lines[:row] + lines[row + 1 :]),
            b"".join(lines[:-1]) + lines[row],
            data.replace(b"\r\n", b"\n"),
        ]
    )


@pytest.mark.parametrize("seed", range(6))
@on_a_pc
async def test_any_old_checkpoint_and_any_edit_leave_each_punch_once(pc, seed, monkeypatch):
    random, seals = Random(seed), []
    monkeypatch.setattr(csv_repair, "PART_BYTES", random.randrange(60, 400))
    machine, path = await delivering(pc, "0")
    seal = pc.folder.cache / "csv.seal"
    for staff in range(1, 25):
        seals.append(pc.disk.read(seal))
        if random.random() < 0.1:
            await pc.ask(Resend(Selection()))
        pc.disk.put(seal, random.choice(seals))
        pc.disk.put(path, spoilt(pc.disk.read(path), random))
        machine.punch(str(staff))
        await pc.ask(Sync())
        assert sorted(map(int, staff_in(pc, path))) == list(range(staff + 1))


async def with_history(pc, punches):
    del pc.settings["destination"]
    machine = pc.install()
    for number in range(punches):
        machine.punch(str(number), pc.ago(days=100 + number % 200))
    return machine, Backfill(machine.serial, "2000-01-01", ""), pc.folder.root / "punches.csv"


@on_a_pc
async def test_after_a_crash_only_rows_after_the_checkpoint_are_compared(pc, monkeypatch):
    machine, backfill, path = await with_history(pc, 300)
    await pc.ask(backfill)
    seal = pc.folder.cache / "csv.seal"
    before = pc.disk.read(seal)
    machine.punch("late")
    await pc.ask(Sync())
    whole, recalled, public = pc.disk.read(path), [], file_repair.as_sent
    monkeypatch.setattr(file_repair, "as_sent", lambda *a: recalled.append(a[2]) or public(*a))
    pc.disk.put(seal, before)
    pc.disk.put(path, whole[:-20])
    await pc.ask(Sync())
    assert pc.disk.read(path) == whole
    assert [[punch.staff for _, punch, _ in month] for month in recalled] == [["late"]]


@on_a_pc
async def test_a_large_batch_for_the_file_is_cut_to_size_for_the_next_destination(pc):
    machine, backfill, path = await with_history(pc, 450)

    def full(step, target):
        if target == path and pc.app.journals[backfill.serial].state.uploads.flight:
            raise OSError(errno.ENOSPC, "No space left on device")

    pc.disk.fault = full
    assert (await pc.ask(backfill)).data["queued"] == 450
    pc.settings["destination"] = dict(WEBHOOK)
    pc.save_settings()
    await pc.ask(Sync())
    assert [len(call.punches) for call in pc.payroll.receiver.calls] == [200, 200, 50]
    assert len(set(received(pc))) == 450
    assert first_breach(pc, machine) is None


@on_a_pc
async def test_a_resend_in_the_middle_of_a_pass_doubles_nothing(pc, monkeypatch):
    machine, path = await delivering(pc, "1", "2")

    async def then_resend(*arguments):
        monkeypatch.undo()
        await file_repair.keep_whole(*arguments)
        await pc.ask(Resend(Selection()))

    async with pc.running() as app:
        machine.punch("3")
        while not app.journals[machine.serial].state.ledger.queued.count:
            await anyio.sleep(0.05)
        monkeypatch.setattr(sender, "keep_whole", then_resend)
        await anyio.sleep(60)
    assert staff_in(pc, path) == ["1", "2", "3"]


@on_a_pc
async def test_what_is_saved_while_the_file_is_compared_is_not_cut_off(pc, monkeypatch):
    _, path = await delivering(pc, "1", "2")
    saved, public = pc.disk.read(path) + b"checked by HR,,,\r\n", file_repair.as_sent
    monkeypatch.setattr(file_repair, "as_sent", lambda *a: pc.disk.put(path, saved) or public(*a))
    pc.disk.remove(pc.folder.cache / "csv.seal")
    await pc.ask(Sync())
    assert pc.disk.read(path) == saved


@on_a_pc
async def test_a_row_typed_in_excel_is_kept_when_a_punch_had_to_wait_for_it(pc):
    machine, path = await delivering(pc, "1")

    async with pc.running():
        pc.disk.fault = held_open(path)
        machine.punch("3")
        await anyio.sleep(120)
        pc.disk.put(path, pc.disk.read(path) + b",,2,forgot to punch,,,\r\n")
        pc.disk.fault = lambda step, target: None
        await anyio.sleep(20)
    assert staff_in(pc, path) == ["1", "2", "3"]


@pytest.mark.parametrize("ending", ["shut down", "power cut"])
@on_a_pc
async def test_a_typed_row_is_kept_when_the_pc_goes_off_while_a_punch_waits(pc, ending):
    machine, path = await delivering(pc, "1")
    pc.disk.fault = held_open(path)
    machine.punch("3")
    await pc.ask(Sync())
    if ending == "power cut":
        pc.cut_power("dropped")
    pc.disk.put(path, pc.disk.read(path) + b",,2,forgot to punch,,,\r\n")
    pc.disk.fault = lambda step, target: None
    await pc.ask(Sync())
    assert staff_in(pc, path) == ["1", "2", "3"]


async def crash_while_writing(pc, path, wreckage):
    """A `sync` that dies as it appends to the file, and leaves `wreckage` there."""
    before = pc.disk.read(path)

    def die(step, target):
        if (step, target) == ("sync", path) and len(pc.disk.read(path)) > len(before):
            pc.cut_power("dropped")

    pc.disk.fault = die
    await pc.ask(Sync())
    pc.disk.fault = lambda step, target: None
    assert pc.disk.read(path) == before
    pc.disk.put(path, before + wreckage)


@on_a_pc
async def test_a_batch_that_waited_and_then_crashed_leaves_no_partial_rows(pc):
    machine, path = await delivering(pc, "1")
    pc.disk.fault = held_open(path)
    machine.punch("2")
    await pc.ask(Sync())
    await crash_while_writing(pc, path, b"x9,DOOR,2,2027-03\r\n")
    await pc.ask(Sync())
    assert staff_in(pc, path) == ["1", "2"]


@on_a_pc
async def test_a_crash_spares_the_rows_that_were_typed_before_a_delivered_one(pc):
    machine, path = await delivering(pc, "1")
    pc.disk.put(path, pc.disk.read(path) + b",,2,forgot to punch,,,\r\n")
    machine.punch("3")
    await pc.ask(Sync())
    machine.punch("4")
    await crash_while_writing(pc, path, b"x9,DOOR,4,2027-03\r\n")
    pc.disk.remove(pc.folder.cache / "csv.seal")
    await pc.ask(Sync())
    assert staff_in(pc, path) == ["1", "2", "3", "4"]


async def crash_after_typing(pc, machine, path, row):
    async with pc.running():
        pc.disk.put(path, pc.disk.read(path) + row)
        await anyio.sleep(20)
    machine.punch("9")
    await crash_while_writing(pc, path, b"")


@on_a_pc
async def test_last_rows_that_a_crash_may_have_left_are_set_aside(pc):
    machine, path = await delivering(pc, "1")
    typed = [b",,2,forgot to punch,,,\r\n", b",,3,on leave,,,\r\n"]
    for row in typed:
        await crash_after_typing(pc, machine, path, row)
        await pc.ask(Sync())
        pc.cut_power("dropped")
    assert pc.disk.read(pc.folder.root / "csv-set-aside.txt") == b"".join(typed)
    assert len(staff_in(pc, path)) == 3


@on_a_pc
async def test_doubtful_rows_stay_in_the_file_until_they_can_be_set_aside(pc):
    machine, path = await delivering(pc, "1")
    await crash_after_typing(pc, machine, path, row := b",,2,forgot to punch,,,\r\n")

    def full(step, target):
        if (step, target.name) == ("write", "csv-set-aside.txt"):
            raise OSError(errno.ENOSPC, "No space left on device")

    pc.disk.fault = full
    assert "Free some space" in (await pc.ask(Sync())).problems[0]
    assert row in pc.disk.read(path)


@on_a_pc
async def test_doubtful_rows_are_set_aside_once_however_often_the_file_cannot_be_replaced(pc):
    machine, path = await delivering(pc, "1")
    await crash_after_typing(pc, machine, path, row := b",,2,forgot to punch,,,\r\n")

    def busy(step, target):
        if (step, target) == ("rename", path):
            raise PermissionError(errno.EACCES, "Permission denied")

    pc.disk.fault = busy
    for _ in range(3):
        assert "close it" in (await pc.ask(Sync())).problems[0]
    pc.disk.fault = lambda step, target: None
    await pc.ask(Sync())
    assert pc.disk.read(pc.folder.root / "csv-set-aside.txt") == row
    assert staff_in(pc, path) == ["1", "9"]


@on_a_pc
async def test_a_copy_that_fills_the_disk_gives_the_room_back_to_the_logs(pc):
    _, path = await delivering(pc, "1", "2")
    draft = path.with_name("punches.csv.new")

    def full(step, target):
        if (step, target) == ("write", draft):
            raise OSError(errno.ENOSPC, "No space left on device")

    pc.disk.put(path, pc.disk.read(path)[:-20])
    pc.disk.fault = full
    assert "Free some space" in (await pc.ask(Sync())).problems[0]
    assert pc.disk.read(draft) == b""
