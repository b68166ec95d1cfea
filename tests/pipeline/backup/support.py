"""Folders to back up, and the calls that the tests share."""

from contextlib import nullcontext

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.pipeline.backup import making, restoring
from punchlog.pipeline.runtime.requests import ignore_progress

PASSPHRASE = "correct horse café staple"
WITH_PASSPHRASE = {"PUNCHLOG_PASSPHRASE": PASSPHRASE}


def a_folder(root, files):
    root.mkdir(0o700, exist_ok=True)
    for name, data in files.items():
        (root / name).parent.mkdir(0o700, parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return DataFolder(root)


def files_of(root):
    """Each file's contents by its name, but for locks and what a restore adds."""
    found = {p.relative_to(root).as_posix(): p for p in root.rglob("*") if p.is_file()}
    apart = ("run/", "hub/run/", "before-restore-")
    kept = (n for n in found if not (n.startswith(apart) or n.endswith("last-restore.json")))
    return {name: found[name].read_bytes() for name in kept}


def back_up(folder, out, progress=ignore_progress):
    making.back_up(folder, out, PASSPHRASE, progress)
    return out


def restore(root, file, passphrase=PASSPHRASE, replaces=False):
    with file.open("rb") as opened:
        options = {"replaces": replaces, "service_stopped": nullcontext()}
        return restoring.restore(DataFolder(root), opened, passphrase, ignore_progress, **options)
