"""The simulation passes, repeats itself, and catches the faults that it is there to catch."""

import logging
import re
from contextlib import nullcontext

import pytest

from punchlog.adapters.machines.zkteco import tables
from punchlog.adapters.network import receipts
from punchlog.events import facts
from punchlog.pipeline.hub import receiving
from punchlog.pipeline.sending.sender import Sender
from punchlog.pipeline.sending.turn import Turn
from punchlog.stages.clocks.punch_times import TimeVerdict
from punchlog.stages.ingest import admit, gaps
from tests.simulation import mishaps
from tests.simulation.disk import FakeDisk
from tests.simulation.office import OTHER_KINDS, Office
from tests.simulation.truth import Broken
from tests.support.cli import Punchlog


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL, "punchlog")


@pytest.mark.parametrize(
    ("seed", "is_calm", "has_hub"), [(101, False, False), (102, False, True), (103, True, False)]
)
def test_an_office_loses_nothing(seed, is_calm, has_hub):
    tally = Office(seed, days=1, is_calm=is_calm, has_hub=has_hub).run().tally
    assert tally["punches made"] > 30
    assert tally["batch_delivered"] > 5


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_an_office_with_another_payroll_loses_and_doubles_nothing(kind):
    troubles = (mishaps.power_cut, mishaps.lost_replies, mishaps.pc_restored, mishaps.outage)
    office = Office(101, 0.5, ("zkteco",), has_hub=False, troubles=troubles, kind=kind).run()
    assert len(office.other_payroll.rows()) > 15


def test_a_seed_gives_the_same_logs_every_time():
    def logs():
        disk = Office(105, days=0.3).run().pc.disk
        folders = [folder for folder in disk.folders if folder.parent.name == "logs"]
        return {f / name: disk.read(f / name) for f in folders for name in disk.names(f)}

    first = logs()
    assert len(first) > 3
    assert logs() == first


def no_fsync_before_the_watermark(monkeypatch):
    write = FakeDisk.write

    def planted(disk, path, offset, data, *, sync):
        write(disk, path, offset, data, sync=sync and b'"watermark_moved"' not in data)

    monkeypatch.setattr(FakeDisk, "write", planted)


def two_uploads_at_once(monkeypatch):
    class NoLock(nullcontext):
        def locked(self):
            return False

    start = Sender.__init__

    def planted(sender, *arguments, **options):
        start(sender, *arguments, **options)
        sender._lock = NoLock()

    monkeypatch.setattr(Sender, "__init__", planted)


def skipping_on_an_unchanged_count(monkeypatch):
    read_tail = tables.read_tail

    def planted(table, cursor):
        return (b"", cursor) if table.size == cursor.end else read_tail(table, cursor)

    monkeypatch.setattr(tables, "read_tail", planted)


def an_acknowledgement_before_the_reply(monkeypatch):
    upload = Turn._upload

    async def planted(turn, batch):
        if flight := turn._journal.state.uploads.flight:
            await turn._journal.commit(facts.BatchDelivered(flight.id, flight.spans, flight.to))
        return await upload(turn, batch)

    monkeypatch.setattr(Turn, "_upload", planted)


def a_stamp_that_is_believed_unless_it_is_a_day_out(monkeypatch):
    judge = admit.judge

    def planted(punches, window, timeline, zone):
        verdicts = judge(punches, window, timeline, zone)
        is_odd = any(each.hold and abs(each.hold.shift) > 86400 for each in verdicts)
        return verdicts if is_odd or not punches else [TimeVerdict(punches)]

    monkeypatch.setattr(admit, "judge", planted)


def a_cleared_machine_that_leaves_no_gap(monkeypatch):
    monkeypatch.setattr(gaps, "after_read", lambda *arguments: [])


def a_restored_hub_that_is_never_compared(monkeypatch):
    monkeypatch.setattr(receiving, "ask_to_compare", lambda *arguments: [])


def an_error_in_a_200_that_is_a_receipt(monkeypatch):
    monkeypatch.setattr(receipts, "failure_in", lambda body: "")


def caught(finding, troubles, first_seed=1):
    """The first seed shows the fault soon. The rest are for when the simulation has changed."""
    has_hub = mishaps.hub_restored in troubles
    with pytest.raises(Broken, match=rf"seed \d+, .*{finding}"):
        for seed in range(first_seed, first_seed + 30):
            office = Office(seed, 1, ["zkteco"], is_calm=False, has_hub=has_hub, troubles=troubles)
            office.run()
    return office


@pytest.mark.parametrize(
    ("plant", "troubles", "first_seed", "finding"),
    [
        (
            a_stamp_that_is_believed_unless_it_is_a_day_out,
            [mishaps.machine_clock_jumps],
            1,
            "UTC, and arrived as",
        ),
        (
            a_cleared_machine_that_leaves_no_gap,
            [mishaps.log_cleared, mishaps.machine_away],
            7,
            "lost in silence",
        ),
        (
            a_restored_hub_that_is_never_compared,
            [mishaps.hub_restored, mishaps.outage],
            5,
            "lost in silence",
        ),
        (
            an_error_in_a_200_that_is_a_receipt,
            [mishaps.payroll_lies],
            1,
            "more is called delivered",
        ),
    ],
)
def test_a_fault_of_time_of_completeness_or_of_receipts_is_caught(
    monkeypatch, plant, troubles, first_seed, finding
):
    plant(monkeypatch)
    caught(finding, troubles, first_seed)


@pytest.mark.parametrize(
    ("plant", "troubles", "finding"),
    [
        (
            no_fsync_before_the_watermark,
            [mishaps.power_cut, mishaps.long_power_cut],
            "(had been recorded are gone|taken for damage)",
        ),
        (two_uploads_at_once, [mishaps.sync_now], "(resent, yet it had been ack|two uploads)"),
        (skipping_on_an_unchanged_count, [mishaps.log_cleared], "punches that were missed"),
        (an_acknowledgement_before_the_reply, [mishaps.outage], "more is called delivered"),
    ],
)
def test_a_planted_fault_is_caught_and_leaves_a_folder_that_replays(
    monkeypatch, tmp_path, plant, troubles, finding
):
    plant(monkeypatch)
    office = caught(finding, troubles, first_seed=2)
    office.leave_evidence(tmp_path)
    story = Punchlog(tmp_path)("replay", tmp_path, "--check", "--timeline", status=None).stdout
    assert "Door 1" in story
    # The other three show only at the machine or the receiver, and not in the log.
    assert ("breaks the rule" in story) == (plant is no_fsync_before_the_watermark)
    assert re.search(finding, (tmp_path / "story.txt").read_text())
