"""The CSV file's disk, on Windows' native calls."""

import os
from contextlib import suppress

import pytest

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.link_safe import disk_for, windows
from punchlog.adapters.os.disk import SystemDisk


@pytest.fixture
def path(tmp_path):
    (tmp_path / "Dokumente ä 𝄞").mkdir()
    return tmp_path / "Dokumente ä 𝄞" / "punches 𝄞.csv"


@pytest.fixture
def disk(path, monkeypatch):
    # Wine keeps no owners, so it cannot say that the folder is a user's.
    monkeypatch.setattr(windows, "distrust", lambda *_, **__: "It belongs to a user.")
    return windows.WindowsLinkSafeDisk()


def test_an_administrator_gets_it_outside_the_data_folder(path, tmp_path):
    assert type(disk_for(path, DataFolder(tmp_path), SystemDisk())) is windows.WindowsLinkSafeDisk


def test_it_writes_cuts_reads_and_replaces(disk, path):
    assert disk.stat(path) is disk.stat(path.parent / "missing" / "a.csv") is None
    disk.write(path, 0, b"one\r\ntwo\n\x1a", sync=True)
    disk.write(path, 5, b"2\n", sync=True)
    assert disk.read(path) == path.read_bytes() == b"one\r\n2\n"
    assert disk.stat(path) == SystemDisk().stat(path)
    draft = path.with_suffix(".new")
    disk.write(draft, 0, b"new", sync=True)
    disk.replace(draft, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"new", [path])
    with pytest.raises(FileNotFoundError):
        disk.write(path.parent / "missing" / "a.csv", 0, b"", sync=False)


def test_it_makes_a_subfolder_locks_in_it_and_renames_out_of_it(disk, path):
    own = path.parent / ".punchlog"
    for _ in range(2):
        disk.make_shared_folder(own)
    with disk.locked(own / "lock"):
        with pytest.raises(OSError, match="another punchlog"), disk.locked(own / "lock"):
            pass
        disk.write(own / "draft", 0, b"new", sync=True)
        disk.replace(own / "draft", path)
    with disk.locked(own / "lock"):
        assert (path.read_bytes(), disk.stat(own / "draft")) == (b"new", None)


def test_a_file_that_is_open_elsewhere_is_seen_and_not_replaced(disk, path):
    disk.write(draft := path.with_suffix(".new"), 0, b"new", sync=False)
    with path.open("wb"), pytest.raises(PermissionError):
        assert disk.stat(path).size == 0
        disk.replace(draft, path)


def test_a_hard_link_is_refused(disk, path, tmp_path):
    (victim := tmp_path / "victim").write_bytes(b"kept")
    os.link(victim, path)
    with pytest.raises(OSError, match="is a link"):
        disk.write(path, 0, b"", sync=False)
    assert victim.read_bytes() == b"kept"


def test_a_junction_is_refused(disk, path, tmp_path):
    import _winapi

    with suppress(OSError):
        _winapi.CreateJunction(str(path.parent), str(tmp_path / "junction"))
    if not (tmp_path / "junction").exists() or not (tmp_path / "junction").lstat().st_reparse_tag:
        pytest.skip("Wine makes no junctions")
    with pytest.raises(OSError, match="is a link"):
        disk.write(tmp_path / "junction" / "a.csv", 0, b"x", sync=False)
    assert not list(path.parent.iterdir())
