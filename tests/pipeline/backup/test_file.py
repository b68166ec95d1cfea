"""What a backup holds, and what a restore refuses. These also run under Wine."""

import gzip
import io
import sys
import tarfile
import unicodedata
from pathlib import Path
from random import Random

import pytest

from punchlog.adapters.backup import archive, encryption
from punchlog.adapters.data_folder.identity import pc_key, read_sealed, write_sealed
from punchlog.adapters.data_folder.layout import DataFolder, finish_any_restore
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.pipeline.actions.submit import writer_lock
from punchlog.pipeline.backup import restoring
from tests.pipeline.backup.support import PASSPHRASE, a_folder, back_up, files_of, restore

FIXTURE = Path(__file__).parents[3] / "fixtures/format-1.backup"
KEPT = {
    "punchlog.toml": b"# a secret of the settings",
    "logs/_pc/000000000001.jsonl": b"pc",
    "logs/DOOR1/000000000001.jsonl": b"door",
    "files-spool.txt": b"spool",
    "empty": b"",
    "machine-backups/cache/Zoë.bin": b"a folder that the backup does not know",
    "hub/logs/_pc/000000000001.jsonl": b"fleet",
    "hub/companies/co_1/logs/GATE/000000000001.jsonl": b"gate",
}
LEFT_OUT = ["cache/a", "diagnostics/a", "hub/cache/a", "hub/companies/co_1/cache/a", "run/a"]
PRESENT = {"punchlog.toml": b"# newer", "logs/OTHER/1.jsonl": b"x", "hub/logs/_pc/1.jsonl": b"y"}


@pytest.fixture
def backup(tmp_path, quick_keys):
    folder = a_folder(tmp_path / "old", KEPT | dict.fromkeys(LEFT_OUT, b"left out"))
    return back_up(folder, tmp_path / "a.backup")


def test_it_holds_all_but_the_caches_and_shows_none_of_it(backup, tmp_path):
    typed_elsewhere = unicodedata.normalize("NFD", PASSPHRASE) + " "
    result = restore(tmp_path / "new", backup, typed_elsewhere)
    assert files_of(tmp_path / "new") == KEPT
    assert result.data["set_aside"] is None and "are lost" in result.warnings[0]
    assert b"secret" not in backup.read_bytes() and b"logs" not in backup.read_bytes()


def test_a_backup_of_format_1_opens_with_its_key(tmp_path):
    """It was made on Linux, and is never made again."""
    restore(tmp_path / "new", FIXTURE)
    folder = DataFolder(tmp_path / "new")
    assert read_sealed(folder, SystemDisk(), "note") == b"sealed on Linux"
    is_plain = (folder.root / "identity.key").read_bytes().startswith(b"-----BEGIN")
    assert is_plain == (sys.platform != "win32")


def test_the_keys_of_a_pc_and_its_hub_come_along_and_a_damaged_one_stops_nothing(
    tmp_path, quick_keys
):
    old, new = a_folder(tmp_path / "old", {}), DataFolder(tmp_path / "new")
    write_sealed(old.hub, SystemDisk(), "vault", b"passwords")
    key = pc_key(old).private_bytes_raw()
    restore(new.root, back_up(old, tmp_path / "a"))
    assert pc_key(new).private_bytes_raw() == key
    assert read_sealed(new.hub, SystemDisk(), "vault") == b"passwords"
    (old.root / "identity.key").write_bytes(b"damaged")
    restore(new.root, back_up(old, tmp_path / "a"), replaces=True)
    assert (new.root / "identity.key").read_bytes() == b"damaged"


def test_a_changed_cut_or_lengthened_file_restores_nothing(tmp_path, quick_keys):
    folder = a_folder(tmp_path / "old", {"logs/A/1.jsonl": Random(1).randbytes(40_000)})
    whole = back_up(folder, tmp_path / "a").read_bytes()
    header = len(encryption.MAGIC) + encryption.SALT_BYTES + 56
    first, second = (header + chunks * (16 * 1024 + 16) for chunks in (1, 2))
    places = [0, 16, 20, 40, 70, header, first, second, second + 1, len(whole) - 1]
    spoilt = [whole[:at] for at in places] + [whole + b"\0"]
    spoilt += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    spoilt.append(whole[:header] + whole[first:second] + whole[header:first] + whole[second:])
    new = a_folder(tmp_path / "new", PRESENT)
    for data in spoilt:
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(PunchlogError):
            restore(new.root, tmp_path / "bad", replaces=True)
        assert files_of(new.root) == PRESENT and not (new.run / "unpacking").exists()


def test_a_wrong_or_short_passphrase_is_named(backup, tmp_path):
    with pytest.raises(UsageError, match="not this backup's passphrase"):
        restore(tmp_path / "new", backup, "another passphrase")
    with pytest.raises(UsageError, match="at least 12"):
        encryption.new_key("short        ")


def test_a_backup_replaces_no_other_file_and_is_of_something(backup, tmp_path):
    (tmp_path / "salaries.xlsx").write_bytes(b"PK")
    old = DataFolder(tmp_path / "old")
    for folder, out, why in (
        (old, tmp_path / "salaries.xlsx", "is not a backup"),
        (old, old.root / "a.backup", "inside the data folder"),
        (old, tmp_path / "unplugged/a.backup", "Cannot write in"),
        (DataFolder(tmp_path / "mistyped"), backup, "nothing to back up"),
    ):
        with pytest.raises(PunchlogError, match=why):
            back_up(folder, out)
    assert (tmp_path / "salaries.xlsx").read_bytes() == b"PK"


def forged(path, *members):
    """Writes a backup that is encrypted properly, and holds these names and types."""
    about = b'{"made_at": "2026-01-01T00:00:00Z", "computer": "", "version": ""}'
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for name, kind in (("run/about.json", tarfile.REGTYPE), *members):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "../../../outside"
            member.size = len(about) if kind == tarfile.REGTYPE else 0
            tar.addfile(member, io.BytesIO(about))
    with path.open("wb") as file:
        writer = encryption.EncryptingWriter(encryption.new_key(PASSPHRASE), file.write)
        writer.write(gzip.compress(plain.getvalue()))
        writer.finish()
    return path


def test_a_hostile_archive_is_refused_whole(tmp_path, quick_keys):
    file = tarfile.REGTYPE
    names = ["../outside", "logs/../../outside", str(tmp_path / "outside"), "..\\outside", "C:a"]
    names += ["a:stream", "logs/NUL.txt", "a./b", "a//b", ".", "run/writer.lock", "Restoring/new/a"]
    names += ["hub/run/requests/a.request", "cache/_pc/snapshot", "good", "good/inside"]
    kinds = tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE, tarfile.DIRTYPE
    for member in (*((name, file) for name in names), *(("logs", kind) for kind in kinds)):
        with pytest.raises(PunchlogError, match="has no place in a data folder"):
            restore(tmp_path / "new", forged(tmp_path / "bad", ("good", file), member))
        assert files_of(tmp_path / "new") == {}, member
    assert not list(tmp_path.rglob("outside"))
    restore(tmp_path / "new", forged(tmp_path / "fine", ("good", file)))
    assert list(files_of(tmp_path / "new")) == ["good"]


def test_present_data_is_replaced_only_when_asked_and_is_then_set_aside(
    backup, tmp_path, monkeypatch
):
    monkeypatch.setattr(restoring, "LOCK_SECONDS", 0)
    new = a_folder(tmp_path / "new", PRESENT | {"cache/stale": b"", "hub/run/a": b""})
    with pytest.raises(UsageError, match="--replace"):
        restore(new.root, backup)
    with writer_lock(new.hub), pytest.raises(PunchlogError, match="Stop it first"):
        restore(new.root, backup, replaces=True)
    assert files_of(new.root) == PRESENT | {"cache/stale": b""}
    aside = restore(new.root, backup, replaces=True).data["set_aside"]
    assert files_of(new.root) == KEPT and files_of(Path(aside)) == PRESENT


def test_an_outbox_that_is_still_there_is_kept_as_it_knows_what_the_importer_took(
    tmp_path, quick_keys
):
    lock, record = "outbox/.punchlog/lock", "outbox/.punchlog/written-1"
    folder = a_folder(tmp_path / "pc", {lock: b"", record: b"p1", "outbox/1.csv": b"p1"})
    file = back_up(folder, tmp_path / "a")
    (folder.root / "outbox/1.csv").unlink()
    (folder.root / record).write_bytes(b"p1 p2")
    assert "outbox" not in str(restore(folder.root, file, replaces=True).warnings)
    assert files_of(folder.root) == {lock: b"", record: b"p1 p2"}
    assert "outbox" in str(restore(tmp_path / "new", file).warnings)


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_leaves_the_old_folder_or_the_new(backup, tmp_path, monkeypatch):
    """After the kill no further change reaches the disk, so nothing is tidied up either."""
    outcomes, steps_left = [], 0

    def counted(change):
        def step(*arguments, **options):
            nonlocal steps_left
            if (steps_left := steps_left - 1) < 0:
                raise Killed
            return change(*arguments, **options)

        return step

    while "not killed" not in outcomes:
        new, steps_left = a_folder(tmp_path / str(len(outcomes)), PRESENT), len(outcomes)
        with monkeypatch.context() as patched:
            for name in ("replace", "rmdir"):
                patched.setattr(archive.os, name, counted(getattr(archive.os, name)))
            patched.setattr(archive, "sync_descriptor", counted(lambda descriptor: None))
            try:
                restore(new.root, backup, replaces=True)
                outcomes.append("not killed")
                continue
            except Killed:
                pass
        finish_any_restore(new)
        outcomes.append("old" if files_of(new.root) == PRESENT else "new")
        if outcomes[-1] == "old":
            restore(new.root, backup, replaces=True)
        [aside] = new.root.glob("before-restore-*")
        assert files_of(new.root) == KEPT and files_of(aside) == PRESENT
    assert outcomes.count("old") > 5 and outcomes.count("new") > 10


def test_each_file_is_at_least_as_new_as_those_that_rely_on_it(tmp_path, quick_keys):
    """Every file changes after each one that is copied, so its contents say when it was read."""
    company = "hub/companies/co_1"
    orders = [
        ["logs/_pc/1", "logs/A/1", "files-spool.txt", "a.csv"],
        [f"{company}/logs/_pc/1", f"{company}/logs/A/1", f"{company}/a.csv", "hub/logs/_pc/1"],
    ]
    names, ticks = [name for order in orders for name in order], iter(range(1, 99))

    def change_all(*progress):
        a_folder(tmp_path / "old", dict.fromkeys(names, b"%02d" % next(ticks)))

    change_all()
    restore(tmp_path / "new", back_up(DataFolder(tmp_path / "old"), tmp_path / "a", change_all))
    for order in orders:
        read_at = [files_of(tmp_path / "new")[name] for name in order]
        assert read_at == sorted(set(read_at))


def test_it_starts_again_if_the_vault_changes_after_the_fleets_log_was_read(tmp_path, quick_keys):
    names = "hub/logs/_pc/1", "hub/sealed/vault"
    folder = a_folder(tmp_path / "old", dict.fromkeys(names, b"old"))
    changes = [dict.fromkeys(names, b"newer")]

    def change_once(*progress):
        a_folder(folder.root, changes.pop() if changes else {})

    restore(tmp_path / "new", back_up(folder, tmp_path / "a", change_once))
    assert files_of(tmp_path / "new") == dict.fromkeys(names, b"newer")
