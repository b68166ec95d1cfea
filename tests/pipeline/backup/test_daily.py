"""Daily backups: when they are made, which are kept, and what `status` says."""

import shutil
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from punchlog.adapters.data_folder.daily_backup import load_daily_backup, save_daily_backup
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.backup import DailyBackup
from punchlog.events.failures import PunchlogError
from punchlog.pipeline.backup import daily
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.requests import ignore_progress
from punchlog.stages.features.backup import is_due, trouble
from punchlog.stages.status.summary import heartbeat, status
from tests.pipeline.backup.support import PASSPHRASE, a_folder, files_of, restore
from tests.support.cli import Punchlog, until

NOON = datetime(2027, 3, 1, 12, tzinfo=UTC)
MADE_AT_NOON = DailyBackup("/b", 7, "s", NOON, made_at=NOON, tried_at=NOON)
HOUR = timedelta(hours=1)


@pytest.fixture
def pc(tmp_path):
    (tmp_path / "usb").mkdir()
    return a_folder(tmp_path / "pc", {"punchlog.toml": b"[destination]\n"})


def turn_on(pc, into, keep=3):
    return daily.turn_on(pc, into, keep, PASSPHRASE, ignore_progress)


def plan_of(pc):
    return load_daily_backup(pc, SystemDisk())


def problems(pc):
    return [each["kind"] for each in status(ReadOnlyStore(pc).office())["problems"]]


def test_one_is_due_on_each_local_date_and_hourly_after_a_failure():
    assert not is_due(MADE_AT_NOON, NOON + 11 * HOUR)
    assert is_due(MADE_AT_NOON, (NOON + 11 * HOUR).astimezone(ZoneInfo("Asia/Kolkata")))
    assert is_due(MADE_AT_NOON, NOON - 500 * HOUR)
    failed = replace(MADE_AT_NOON, error="Full.")
    assert not is_due(failed, NOON + HOUR / 2) and is_due(failed, NOON + HOUR)


def test_it_is_overdue_after_two_days_but_not_just_after_a_weekend():
    monday = NOON + 68 * HOUR
    assert trouble(MADE_AT_NOON, NOON + 47 * HOUR, None) is None
    assert trouble(MADE_AT_NOON, monday, monday) is None
    for running_since in (None, monday - 2 * HOUR):
        assert trouble(MADE_AT_NOON, monday, running_since).kind == "backup_overdue"


def test_only_the_latest_of_its_own_are_kept_and_a_restored_pc_has_its_own(
    pc, tmp_path, quick_keys
):
    usb = tmp_path / "usb"
    turn_on(pc, usb)
    [first] = usb.iterdir()
    restore(tmp_path / "new", first)
    series = plan_of(pc).series
    older = [f"punchlog-{series}-2020-01-0{day}-000000.backup" for day in (1, 2, 3)]
    others = ["punchlog-abcdef-2019-01-01-000000.backup", "notes.txt"]
    a_folder(usb, dict.fromkeys(older + others, b""))
    first.unlink()
    made = daily.make_now(pc, ignore_progress).data["file"]
    assert set(usb.iterdir()) == {usb / name for name in (*older[1:], *others, made)}
    before = set(usb.iterdir())
    daily.make_now(DataFolder(tmp_path / "new"), ignore_progress)
    [added] = set(usb.iterdir()) - before
    assert before < set(usb.iterdir()) and restore(tmp_path / "newer", added)


def test_a_failure_is_a_problem_until_one_is_made_and_its_path_stays_on_the_pc(
    pc, tmp_path, quick_keys
):
    turn_on(pc, tmp_path / "usb")
    assert problems(pc) == []
    shutil.rmtree(tmp_path / "usb")
    with pytest.raises(PunchlogError, match="Cannot write in"):
        daily.make_now(pc, ignore_progress)
    assert problems(pc) == ["backup_failed"] and not (tmp_path / "usb").exists()
    beat = str(heartbeat(ReadOnlyStore(pc).office()))
    assert "backup_failed" in beat and "usb" not in beat
    (tmp_path / "usb").mkdir()
    daily.make_now(pc, ignore_progress)
    assert problems(pc) == []
    assert not [data for data in files_of(pc.root).values() if b"horse" in data]
    pc.daily_backup.write_text("{")
    assert problems(pc) == ["backup_failed"]
    daily.turn_off(pc)
    assert problems(pc) == [] and not pc.sealed(daily.SEALED_NAME).exists()


def test_a_change_that_fails_leaves_the_earlier_plan(pc, tmp_path, quick_keys, monkeypatch):
    turn_on(pc, tmp_path / "usb")
    before = plan_of(pc)
    with monkeypatch.context() as patched, pytest.raises(PunchlogError):
        patched.setattr(daily.making, "TRIES", 0)
        daily.turn_on(pc, tmp_path, 1, "a different passphrase", ignore_progress)
    assert plan_of(pc) == before
    assert restore(tmp_path / "new", tmp_path / daily.make_now(pc, ignore_progress).data["file"])


def test_the_service_makes_the_days_backup_without_loading_its_libraries(pc, tmp_path):
    turn_on(pc, tmp_path / "usb")
    next((tmp_path / "usb").iterdir()).unlink()
    save_daily_backup(pc, SystemDisk(), replace(plan_of(pc), made_at=NOON.replace(year=2020)))
    assert problems(pc) == ["backup_overdue"]
    with Punchlog(pc.root).running() as service:
        until(lambda: plan_of(pc).made_at.year > 2020)
        assert "cryptography" not in (tmp_path / f"/proc/{service.pid}/maps").read_text()
    assert problems(pc) == []
    [made] = (tmp_path / "usb").iterdir()
    restore(tmp_path / "new", made)
    assert (tmp_path / "new/punchlog.toml").read_bytes() == b"[destination]\n"
