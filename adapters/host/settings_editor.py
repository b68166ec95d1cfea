"""Changes the machines in punchlog.toml, and keeps the rest as its owner wrote it."""

from collections.abc import Callable
from typing import Any

import tomlkit
from filelock import FileLock
from tomlkit.items import AoT

from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.host.settings_file import decode_settings, parse_settings
from punchlog.events.ports import Disk

# An empty file is what an editor leaves in the middle of saving, so ours never is.
_HEADING = "# punchlog's settings. Changes apply without a restart.\n"


def add_machine(folder: DataFolder, disk: Disk, table: dict[str, Any]) -> None:
    def add(machines: AoT, serials: list[str]) -> None:
        machines.append(tomlkit.item(table))

    _edit(folder, disk, add)


def change_machine(folder: DataFolder, disk: Disk, serial: str, changes: dict[str, Any]) -> None:
    _edit(folder, disk, lambda machines, serials: machines[serials.index(serial)].update(changes))


def remove_machine(folder: DataFolder, disk: Disk, serial: str) -> None:
    _edit(folder, disk, lambda machines, serials: machines.pop(serials.index(serial)))


def _edit(folder: DataFolder, disk: Disk, change: Callable[[AoT, list[str]], object]) -> None:
    with FileLock(folder.run / "settings.lock"):
        before = decode_settings(disk.read(folder.settings)) if disk.stat(folder.settings) else ""
        serials = [machine.serial for machine in parse_settings(before).machines]
        document = tomlkit.parse(
            before.replace("\r\n", "\n").rstrip() + "\n\n" if before else _HEADING + "\n"
        )
        change(document.setdefault("machine", tomlkit.aot()), serials)
        after = (tomlkit.dumps(document).strip() or _HEADING).rstrip() + "\n"
        parse_settings(after)
        # The draft holds secrets, so it is made in a folder that only we can read.
        draft = folder.run / "punchlog.toml.new"
        draft.touch(0o600)
        newline = "\r\n" if "\r\n" in before else "\n"
        disk.write(draft, 0, after.replace("\n", newline).encode(), sync=True)
        disk.replace(draft, folder.settings)
        disk.sync_folder(folder.root)
