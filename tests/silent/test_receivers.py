"""Receivers, files and clocks that were believed, and so lost or doubled punches in silence.

These use only what the first release had, so that each can be seen to fail there.
"""

import csv
import ctypes
import io
import runpy
import sys
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import Mock

import anyio
import httpx
import pytest

from punchlog.adapters.os import clock
from punchlog.adapters.simulators.receiver import Receiver, SimulatedResponse
from punchlog.pipeline.runtime.requests import Sync
from tests.adapters.destinations.test_csv import delivering
from tests.pipeline.test_sending import with_queue
from tests.support.cli import Punchlog
from tests.support.virtual import on_a_pc, problems, received, states


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"<br />\n<b>Fatal error</b>:  Uncaught PRIVATE in <b>/a.php</b> on line <b>3</b>", "PHP"),
        (b"\nFatal error: Uncaught PDOException: PRIVATE in /a.php:3\nStack trace:\n#0", "PHP"),
        (b'{"ok":false,"why":"PRIVATE"}', "says it failed"),
        (b'{"success": false}', "says it failed"),
        (b'{"status": "error", "message": "PRIVATE"}', "says it failed"),
        (b'{"jsonrpc":"2.0","id":null,"error":{"code":200,"message":"PRIVATE"}}', "an error"),
        (b'Traceback (most recent call last):\n  File "PRIVATE"', "stack trace"),
        (b'{"stored": [{"id": "PRIVATE"}', "cut off"),
    ],
)
@on_a_pc
async def test_r1_an_error_inside_a_200_keeps_the_punches_queued(pc, body, cause):
    machine = await with_queue(pc, 5)
    pc.payroll.receiver.answer = lambda call: SimulatedResponse(200, body)
    await pc.ask(Sync())
    assert set((await states(pc, machine)).values()) == {"queued"}
    (problem,) = (await pc.status())["problems"]
    assert cause in problem["message"]
    stored = b"".join(f.data for names in pc.disk.folders.values() for f in names.values() if f)
    assert b"PRIVATE" not in stored
    pc.payroll.receiver.answer = lambda call: SimulatedResponse(200, b'{"ok": true, "error": null}')
    await pc.ask(Sync())
    assert set((await states(pc, machine)).values()) == {"delivered"}


class SlowReceiver:
    """Stores a batch once it has spent its time on each punch, unless its gateway gives up."""

    def __init__(self, seconds_each, gateway_seconds=1e9, gateway_status=504):
        self.seconds_each, self._gateway = seconds_each, (gateway_seconds, gateway_status)
        self._receiver = Receiver()
        self.calls, self.stored = self._receiver.calls, []

    async def respond(self, request):
        self._receiver.handle(request.url.path, request.headers, request.content)
        punches, (limit, status) = self.calls[-1].punches, self._gateway
        await anyio.sleep(min(needed := self.seconds_each * len(punches), limit))
        if needed > limit:
            return httpx.Response(status) if status else self._hang_up()
        self.stored += [punch["staff"] for punch in punches]
        return httpx.Response(200)

    def _hang_up(self):
        raise httpx.ReadError("reset")


@pytest.mark.parametrize("gateway", [(), (10, 504), (10, 524), (10, 408), (25, 503), (25, None)])
@on_a_pc
async def test_r2_a_slow_receiver_gets_smaller_batches_and_every_punch(pc, gateway):
    await with_queue(pc, 450)
    slow = pc.payroll.receiver = SlowReceiver(0.2, *gateway)
    async with pc.running():
        await anyio.sleep(900)
        assert slow.stored == [str(staff) for staff in range(450)]
        assert await problems(pc) == []
    bodies = {}
    for call in slow.calls:
        assert bodies.setdefault(call.headers["webhook-id"], call.body) == call.body


@on_a_pc
async def test_r2_one_shot_syncs_get_there_too_and_blame_the_receiver_not_the_network(pc):
    await with_queue(pc, 200)
    slow = pc.payroll.receiver = SlowReceiver(0.2)
    first, second, third = [await pc.ask(Sync()) for _ in range(3)]
    assert "took more than 30 s to answer" in first.problems[0]
    assert "online" not in first.problems[0]
    assert "smaller, with up to 100 punches" in second.problems[0]
    assert (third.problems, len(slow.stored)) == ([], 200)
    assert [len(call.punches) for call in slow.calls] == [200, 200, 100, 100]


@pytest.mark.parametrize(
    "answer",
    [
        SimulatedResponse(307),
        SimulatedResponse(200, b"<html>Sign in"),
        SimulatedResponse(200, b'{"ok":false}'),
        SimulatedResponse(511),
    ],
)
@on_a_pc
async def test_r3_retry_after_is_honoured_on_any_answer_that_settles_nothing(pc, answer):
    await with_queue(pc, 1)
    pc.payroll.receiver.answer = lambda call: answer._replace(headers=(("retry-after", "30"),))
    async with pc.running():
        await anyio.sleep(600)
    waits = [later - earlier for earlier, later in pairwise(pc.payroll.uploads)]
    assert len(waits) > 5
    assert 30 <= min(waits) <= max(waits) <= 36 + 18.5


@on_a_pc
async def test_r3_retry_after_outlasts_a_one_shot_sync(pc):
    await with_queue(pc, 1)
    pc.payroll.receiver.answer = lambda call: SimulatedResponse(
        429, headers=(("retry-after", "30"),)
    )
    await pc.ask(Sync())
    pc.payroll.receiver.answer = lambda call: SimulatedResponse()
    await anyio.sleep(17)
    early = await pc.ask(Sync())
    assert received(pc) == []
    assert "left alone for 13 s" in early.problems[0]
    await anyio.sleep(14)
    await pc.ask(Sync())
    assert received(pc) == ["0"]


def table_in(data, separator=","):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=separator))


def saved(table, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(table)
    return text.getvalue().encode()


NOTE = 'late, "bus"\n\nsee HR'


def with_notes(table, at):
    notes = ["Note", NOTE, *[""] * len(table)]
    return [[*row[:at], note, *row[at:]] for row, note in zip(table, notes, strict=False)]


EDITS = {
    "inserted before time": lambda table: with_notes(table, 3),
    "inserted before id": lambda table: with_notes(table, 0),
    "added at the end": lambda table: with_notes(table, 7),
    "reordered": lambda table: [row[::-1] for row in table],
    "verify removed": lambda table: [row[:5] + row[6:] for row in table],
    "retyped": lambda table: [[h.replace("_", " ").title() for h in table[0]], *table[1:]],
}


@pytest.mark.parametrize("edit", EDITS)
@on_a_pc
async def test_r4_new_rows_go_under_the_headings_as_a_person_left_them(pc, edit):
    machine, path = await delivering(pc, "1", "2")
    edited = saved(EDITS[edit](table_in(pc.disk.read(path))))
    pc.disk.put(path, edited)
    record = machine.punch("3", status=1)
    await pc.ask(Sync())
    assert pc.disk.read(path).startswith(edited)
    headings, *rows = table_in(pc.disk.read(path))
    assert [len(row) for row in rows] == [len(headings)] * 3
    new = dict(zip(map(str.lower, headings), rows[-1], strict=True))
    assert (new["staff"], new["status"], new.get("note", "")) == ("3", "1", "")
    assert new["time"] == f"{record.time.isoformat()}+05:30"


@on_a_pc
async def test_r4_a_file_without_its_time_column_is_refused_and_nothing_is_lost(pc):
    machine, path = await delivering(pc, "1")
    edited = saved([row[:3] + row[4:] for row in table_in(pc.disk.read(path))])
    pc.disk.put(path, edited)
    machine.punch("2")
    await pc.ask(Sync())
    assert pc.disk.read(path) == edited
    assert 'no column headed "time"' in (await pc.status())["problems"][0]["message"]
    pc.disk.remove(path)
    await pc.ask(Sync())
    assert [row[2] for row in table_in(pc.disk.read(path))] == ["staff", "1", "2"]


@on_a_pc
async def test_r6_no_separator_makes_a_formula_of_a_staff_number(pc):
    _, path = await delivering(pc, "1;=1+1;", '2;"=1+1";', "3,+A1,", "4|@A1", "5; -A1")
    for separator in ",;\t|":
        cells = [cell for row in table_in(pc.disk.read(path), separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip('" ').startswith(tuple("=+-@"))]


def attlog(days, time_format="%Y-%m-%d %H:%M:%S"):
    start = datetime.now().replace(hour=9, minute=0, second=7) - timedelta(days=20)
    # People who came as 1, 2, 3 each day could not be told from row numbers.
    staff = 1, 3, 5, 7, 8, 9
    times = ((n, start + timedelta(days=d, seconds=61 * n + d)) for d in days for n in staff)
    return "".join(f"{n:04}\t{time:{time_format}}\t1\t0\t1\t0\r\n" for n, time in times)


@pytest.mark.parametrize(
    "again",
    [
        lambda: attlog(range(3)),
        lambda: attlog(range(3), "%Y/%m/%d %H:%M").replace("\t", ";").replace("000", ""),
        lambda: attlog(range(15)),
    ],
    ids=["the same file", "saved again", "a later export"],
)
def test_s4_a_file_that_another_machine_has_is_refused_naming_the_first_import(tmp_path, again):
    punchlog = Punchlog(tmp_path / "data")
    punchlog.configure(
        {"brand": "file", "serial": "GATE1", "name": "Gate"},
        {"brand": "file", "serial": "STORE1", "name": "Store"},
    )
    (first := tmp_path / "1_attlog.dat").write_text(attlog(range(3)))
    (second := tmp_path / "again.dat").write_text(again())
    punchlog("import", first, "--machine", "Gate")
    for preview in (["--dry-run"], []):
        told = punchlog("import", second, "--machine", "Store", *preview, status=2).stderr
        assert f"Gate (GATE1) from 1_attlog.dat, imported on {datetime.now():%Y-}" in told
    assert [each["recorded"] for each in punchlog.json("status")["machines"]] == [18, 0]


def windows_says_its_clock_is_right(monkeypatch, system_log):
    """Runs the clock's Windows code on stand-ins for the event log and kernel32."""
    events = Mock(EvtQueryChannelPath=1, EvtQueryReverseDirection=0x200)
    events.EvtNext.side_effect = [system_log, ()]
    events.EvtRender = lambda event, form: event
    kernel = Mock(**{"GetTickCount64.return_value": 60_000})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "win32evtlog", events)
        patch.setitem(sys.modules, "winreg", Mock())
        patch.setitem(sys.modules, "pywintypes", SimpleNamespace(error=OSError))
        patch.setattr(ctypes, "WinDLL", lambda name: kernel, raising=False)
        patch.setattr(sys, "platform", "win32")
        return runpy.run_path(clock.__file__)["SystemClock"]().is_synchronised()


@on_a_pc
async def test_c10_a_windows_pc_that_synced_this_week_sets_a_machine_that_says_2000(
    pc, monkeypatch
):
    synced = f"""<Event xmlns='http://schemas.microsoft.com/win/2004/08/events/event'><System>
        <Provider Name='Microsoft-Windows-Time-Service'/><EventID>35</EventID>
        <TimeCreated SystemTime='{datetime.now(UTC) - timedelta(days=3):%Y-%m-%dT%H:%M:%S.%f}0Z'/>
        </System><EventData><Data Name='TimeSource'>time.example,0x9 (ntp.m|0x9|0.0.0.0:123)</Data>
        </EventData></Event>"""
    pc.clock.synchronised = windows_says_its_clock_is_right(monkeypatch, [synced])
    machine, _ = await delivering(pc)
    machine.clock_error = datetime(2000, 1, 1) - pc.wall()
    await pc.ask(Sync())
    assert abs(machine.clock_error) < timedelta(seconds=5)
