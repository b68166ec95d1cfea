"""Changes a part of punchlog.toml, and keeps the rest as its owner wrote it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tomlkit
from filelock import FileLock
from tomlkit.items import AoT, Table

from punchlog.adapters.config.settings_file import decode_settings, parse_machine, parse_settings
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.events.failures import UsageError
from punchlog.events.machine_rules import SupportsMachineRules, matching_key
from punchlog.events.ports import Disk
from punchlog.events.settings import Machine, Settings

# An editor leaves an empty file in the middle of saving, so punchlog never writes an empty one.
_HEADING = "# punchlog's settings. Changes apply without a restart.\n"


def add_machine(folder: DataFolder, disk: Disk, *new: dict[str, Any]) -> None:
    """Adds one or more machines to the settings, in one write."""
    with _editing_machines(folder, disk) as (tables, _):
        tables.extend(map(tomlkit.item, new))


def change_machine(folder: DataFolder, disk: Disk, serial: str, changes: dict[str, Any]) -> None:
    with _editing_machines(folder, disk) as (tables, settings):
        table = tables[_index_of(serial, settings)]
        for key, value in changes.items():
            # TOML has no value for "not set".
            if value is None:
                table.pop(key, None)
            else:
                table[key] = value


def remove_machine(folder: DataFolder, disk: Disk, serial: str) -> None:
    with _editing_machines(folder, disk) as (tables, settings):
        tables.pop(_index_of(serial, settings))


def set_machines(folder: DataFolder, disk: Disk, *wanted: dict[str, Any]) -> None:
    """Replaces the list of machines in one write. One that stays keeps its place and comments."""
    new = list(wanted)
    with _editing_machines(folder, disk) as (tables, settings):
        for index, machine in reversed(list(enumerate(settings.machines))):
            if same := next((each for each in new if machine.has_serial(each["serial"])), None):
                new.remove(same)
                tables[index].update(same)
            else:
                tables.pop(index)
        tables.extend(map(tomlkit.item, new))


def set_section(folder: DataFolder, disk: Disk, heading: str, table: dict[str, Any] | None) -> None:
    """Replaces one table of the settings. None removes it."""
    with _editing(folder, disk) as (document, _):
        if table is None:
            document.pop(heading, None)
        else:
            document.update({heading: table})


def _index_of(serial: str, settings: Settings) -> int:
    return [machine.has_serial(serial) for machine in settings.machines].index(True)


@contextmanager
def _editing_machines(folder: DataFolder, disk: Disk) -> Iterator[tuple[AoT, Settings]]:
    """Like `_editing`, but yields the [[machine]] tables, and keeps their rules in step."""
    with _editing(folder, disk) as (document, settings):
        if not settings.machines:
            document.pop("machine", None)
            document.add("machine", tomlkit.aot())
        yield document["machine"], settings
        after = [parse_machine(table.unwrap(), "a machine") for table in document["machine"]]
        _update_rules(document, settings, after)
        # Left as `machine = []`, it would forbid the next [[machine]].
        if not document["machine"]:
            del document["machine"]


@contextmanager
def _editing(folder: DataFolder, disk: Disk) -> Iterator[tuple[tomlkit.TOMLDocument, Settings]]:
    """Yields the document and its settings under a lock, then checks and atomically saves it."""
    with FileLock(folder.run / "settings.lock"):
        before = decode_settings(disk.read(folder.settings)) if disk.stat(folder.settings) else ""
        settings = parse_settings(before)
        text = before.replace("\r\n", "\n").strip() or _HEADING
        document = tomlkit.parse(text.rstrip() + "\n\n")
        yield document, settings
        after = (tomlkit.dumps(document).strip() or _HEADING).rstrip() + "\n"
        parse_settings(after)
        # The draft holds secrets. On Windows a file keeps the rights of the folder that it was
        # made in, and others may be allowed to read the data folder itself.
        draft = folder.run / "punchlog.toml.new"
        draft.touch(0o600)
        newline = "\r\n" if "\r\n" in before else "\n"
        disk.write(draft, 0, after.replace("\n", newline).encode(), sync=True)
        disk.replace(draft, folder.settings)
        disk.sync_folder(folder.root)


def _update_rules(document: Any, before: Settings, after: list[Machine]) -> None:
    """Updates [destination.machines] in `document` after machines were removed or replaced.

    A removed machine's table stays, marked as removed, as its punches may yet be sent. A new
    machine with the same name gets a copy.
    """
    site = before.destination
    if not (isinstance(site, SupportsMachineRules) and (site.machines or site.shifts)):
        return
    new = [each for each in after if not any(m.has_serial(each.serial) for m in before.machines)]
    new_serials = {each.name: each.serial for each in new}
    for machine in before.machines:
        same = next((each for each in after if machine.has_serial(each.serial)), None)
        if same:
            _check_name(site, machine, same.name)
        key = matching_key(machine.serial, machine.name, site.machines)
        # A table matches only one spelling of a serial, so a respelt serial needs a copy too.
        successor = same.serial if same else new_serials.get(machine.name)
        if not key or (successor and matching_key(successor, machine.name, [key])):
            continue
        tables = document["destination"]["machines"]
        table = next(tables[typed] for typed in tables if typed.strip() == key)
        if successor and not matching_key(successor, "", site.machines):
            # Among dotted keys, tomlkit would put a heading in the wrong place.
            has_heading = isinstance(table, Table) and table.display_name
            copy = tomlkit.table() if has_heading else tomlkit.inline_table()
            copy.update(table.unwrap())
            copy.pop("removed", None)
            tables[successor] = copy
        table["removed"] = True


def _check_name(site: SupportsMachineRules, machine: Machine, name: str) -> None:
    """Refuses a new name that would change which rules or shifts apply to the machine.

    Under another rule its punches would go to other people, and a shift would not wait for them.
    """
    serial, refusal = machine.serial, f"{machine.name} cannot be renamed to {name}"
    for keys in (site.machines, *site.shifts.values()):
        key = matching_key(serial, machine.name, keys)
        if key and not matching_key(serial, name, [key]):
            raise UsageError(
                f"{refusal} while the destination's rules or shifts know it by its name. Under "
                f"[destination] in punchlog.toml, first write {serial} in place of {key}."
            )
    has_rules = matching_key(serial, machine.name, site.machines)
    if not has_rules and matching_key("", name, site.machines):
        raise UsageError(
            f"{refusal}, as the destination has another machine's rules under that name. "
            "Choose another name."
        )
