"""Files for an importer: their names, periods and layouts, and the real folder that they go in."""

import errno
from datetime import UTC, datetime

import anyio
import pytest

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations.registry import open_destination, parse_destination
from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.delivery import Batch, public_punches
from punchlog.events.failures import Failure
from punchlog.events.punch import Punch
from punchlog.pipeline.runtime.timekeeper import Timekeeper
from tests.support.delivering import RESEND, delivering
from tests.support.virtual import on_a_pc

HOUR = 3600
STAFF_AND_TIME = [{"name": "staff", "value": "staff"}, {"name": "time", "value": "time"}]


def taken(office):
    office.payroll.take()
    return office.payroll.taken


@on_a_pc
async def test_greythr_gets_a_file_a_day_and_a_late_punch_in_the_next(pc):
    async with delivering(pc, "files", preset="greythr") as office:
        await office.sync("1")
        await office.sync("2", status=1)
        pc.host(office.machine).is_up = False
        await office.sync("late")
        assert taken(office) == []
        await anyio.sleep(15 * HOUR)
        await office.sync()
        pc.host(office.machine).is_up = True
        await office.sync()
        await anyio.sleep(24 * HOUR)
        await office.sync()
        headings = b"EmployeeNo,SwipeTime,Door,InOut\r\n"
        assert taken(office) == [
            (
                "01032027.csv",
                headings + b"1,2027-03-01 09:40:00,SIM0000000001,1\r\n"
                b"2,2027-03-01 09:40:01,SIM0000000001,0\r\n",
            ),
            ("02032027.csv", headings + b"late,2027-03-01 09:40:02,SIM0000000001,1\r\n"),
        ]


@on_a_pc
async def test_a_kill_just_after_the_rename_repeats_nothing_though_the_file_is_gone(pc):
    def kill_once_it_is_there(step, path):
        if taken(office):
            pc.disk.fault = lambda step, path: None
            pc.kill()
            raise OSError(errno.EIO, "the process is dead")

    async with delivering(pc, "files") as office:
        pc.disk.fault = kill_once_it_is_there
        await office.sync("1")
        assert pc.is_killed
        await office.sync("2")
        assert office.people() == ["1", "2"]
        names = [name for name, _ in taken(office)]
        assert names == ["punches-20270301-000001.csv", "punches-20270301-000002.csv"]


@on_a_pc
async def test_a_name_that_is_taken_is_waited_for_and_its_file_is_never_touched(pc):
    async with delivering(pc, "files", name="in.csv") as office:
        await office.sync("1")
        assert not (await office.sync("2")).problems
        await anyio.sleep(2 * HOUR)
        assert "has not been taken away" in str((await office.sync("3")).problems)
        assert office.people() == ["1"]
        await office.sync()
        assert office.people() == list("123")
        assert [name for name, _ in taken(office)] == ["in.csv", "in.csv"]


@on_a_pc
async def test_lines_whose_name_stays_taken_go_in_the_next_days_file(pc):
    async with delivering(pc, "files", name="{dd}.csv", period="day") as office:
        pc.disk.put(office.payroll.folder / "01.csv", b"")
        for staff in "12":
            await office.sync(staff)
            await anyio.sleep(24 * HOUR)
        await office.sync()
        assert (office.people(), taken(office)[-1][0]) == (["1", "2"], "02.csv")


@on_a_pc
async def test_what_does_not_fit_a_width_or_the_encoding_is_parked_and_never_cut(pc):
    columns = [
        {"name": "staff", "value": "staff", "width": 5, "align": "right", "pad": "0"},
        {"name": "time", "value": "time", "format": "ddMMyyHHmm", "width": 11, "pad": " "},
        {"name": "way", "value": "direction", "in": "I", "out": "O", "width": 1},
    ]
    layout = {"fixed_widths": True, "encoding": "cp1252", "line_end": "lf", "columns": columns}
    async with delivering(pc, "files", **layout) as office:
        await office.punch("é7", "123456", "रवि")
        await office.sync("8", status=255)
        assert [data for _, data in taken(office)] == [b"000\xe970103270940 I\n"]
        parked = {"123456": "too_long", "रवि": "not_in_encoding", "8": "no_direction"}
        assert await office.parked() == parked


@on_a_pc
async def test_a_file_with_tabs_in_utf_16_has_one_mark_and_no_formula(pc):
    layout = {"delimiter": "\t", "encoding": "utf-16", "headings": False}
    async with delivering(pc, "files", columns=STAFF_AND_TIME, **layout) as office:
        await office.sync("=2+2", 'a"b')
        [(_, data)] = taken(office)
        text = '\'=2+2\t2027-03-01 09:40:00\r\n"a""b"\t2027-03-01 09:40:01\r\n'
        assert data == text.encode("utf-16")


@on_a_pc
async def test_a_person_can_ask_for_punches_again(pc):
    async with delivering(pc, "files") as office:
        await office.sync("1")
        await pc.ask(RESEND)
        await office.sync()
        assert office.people() == ["1", "1"]


@on_a_pc
async def test_a_days_lines_are_written_out_when_the_destination_changes(pc):
    async with delivering(pc, "files", period="day") as office:
        await office.sync("1")
        async with pc.running():
            await anyio.sleep(20)
            office.configure(kind="csv", folder=None, period=None)
            await anyio.sleep(40)
        assert office.people() == ["1"]


def on_real_disk(root, folder):
    root.mkdir()
    settings = parse_destination({"kind": "files", "folder": str(folder)})
    time = Timekeeper(SystemClock())
    return open_destination(settings, DataFolder(root), SystemDisk(), None, time)


def batch_of(staff):
    punches = public_punches("A1", "UTC", [Punch(staff, "2026-03-02T09:00:00", 0, 1)])
    return Batch(staff, datetime.now(UTC), "A1", "Door", False, punches)


@pytest.mark.anyio
async def test_two_pcs_share_a_real_folder(tmp_path):
    async def deliver(name):
        destination = on_real_disk(tmp_path / name, folder)
        for staff in "123":
            await destination.send(batch_of(staff))
            await destination.publish()

    (folder := tmp_path / "importer").mkdir()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(deliver, "one")
        tasks.start_soon(deliver, "other")
    files = [path.read_text().splitlines() for path in folder.iterdir() if path.is_file()]
    assert sorted(row.split(",")[2] for lines in files for row in lines[1:]) == list("123")


@pytest.mark.anyio
async def test_a_missing_folder_is_not_made_and_a_planted_link_is_not_followed(tmp_path):
    folder, elsewhere = tmp_path / "importer", tmp_path / "elsewhere"
    destination = on_real_disk(tmp_path / "data", folder)
    with pytest.raises(Failure, match="Create the folder"):
        await destination.send(batch_of("1"))
    (folder / ".punchlog").mkdir(parents=True)
    (folder / ".punchlog").chmod(0o777)
    elsewhere.write_text("another's")
    (folder / ".punchlog/draft").hardlink_to(elsewhere)
    await destination.send(batch_of("1"))
    with pytest.raises(Failure, match="Remove the link"):
        await destination.publish()
    assert elsewhere.read_text() == "another's"
