"""Backups under the installer's Windows Python, and a key that goes from there to Linux."""

import pytest

from punchlog.adapters.data_folder.identity import read_sealed
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from tests.pipeline.backup.support import restore
from tests.support.wine import windows_pc  # noqa: F401

pytestmark = pytest.mark.timeout(600)

# It seals a secret, turns daily backups on, and has the service's own loop start a second one.
_ON_WINDOWS = r"""
import sys
from pathlib import Path
import anyio
from msgspec.structs import replace
from punchlog.adapters.data_folder.daily_backup import load_daily_backup, save_daily_backup
from punchlog.adapters.data_folder.identity import write_sealed
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import SystemDisk
from punchlog.pipeline.backup import daily, schedule

folder, disk = DataFolder(Path(r"C:\data")), SystemDisk()
write_sealed(folder, disk, "note", b"sealed on Windows")
assert b"BEGIN" not in (folder.root / "identity.key").read_bytes()
daily.turn_on(folder, Path(sys.argv[1]), 1, "a passphrase from Windows", print)
save_daily_backup(folder, disk, replace(load_daily_backup(folder, disk), made_at=None))
assert anyio.run(schedule._run_backup, folder) == ""
assert load_daily_backup(folder, disk).made_at
"""


def test_a_key_that_windows_protects_opens_on_linux(windows_pc, tmp_path):  # noqa: F811
    (usb := windows_pc.path(r"C:\usb")).mkdir()
    windows_pc.python("-c", _ON_WINDOWS, r"C:\usb")
    [file] = usb.iterdir()
    restore(tmp_path / "new", file, "a passphrase from Windows")
    assert read_sealed(DataFolder(tmp_path / "new"), SystemDisk(), "note") == b"sealed on Windows"


def test_the_file_and_its_restore(windows_pc):  # noqa: F811
    assert " passed" in windows_pc.pytest("tests/pipeline/backup/test_file.py").stdout
