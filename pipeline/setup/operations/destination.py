"""Setup operations that pair with a platform, or try a destination and then save it."""

import tomllib
from collections.abc import Mapping
from os.path import expanduser
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from punchlog.adapters.config import settings_editor
from punchlog.adapters.config.settings_file import decode_settings
from punchlog.adapters.data_folder.layout import DataFolder, protect
from punchlog.adapters.destinations.registry import parse_destination
from punchlog.adapters.os import desktop
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.platform.pairing_record import load_pairing_record
from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.events.settings import CsvFile
from punchlog.pipeline.installer.invitation import remembered_platform
from punchlog.pipeline.pages.screens.destination import typed_table
from punchlog.pipeline.runtime.logs import real_world
from punchlog.pipeline.runtime.requests import ApplySettings, ContactPlatform, Pair, Result, Unpair
from punchlog.pipeline.runtime.settings import load_file
from punchlog.pipeline.sending.trial import try_destination
from punchlog.pipeline.setup.context import Save, SetupContext

_FILE_NAME = CsvFile().path


def suggestions(window: SetupContext) -> Result:
    """Returns the platform address and the CSV path with which to fill in the form."""
    pairing_record = load_pairing_record(window.folder, SystemDisk())
    url = window.url or (
        pairing_record.url if pairing_record else remembered_platform(window.folder)
    )
    return Result(data={"url": url, "path": str(desktop.documents() / _FILE_NAME)})


def pair(window: SetupContext, url: str, code: str) -> Result:
    return window.ask(Pair(url, code))


def check_in(window: SetupContext) -> Result:
    return window.ask(ContactPlatform())


def try_choice(window: SetupContext, kind: str, typed: Mapping[str, str]) -> Save:
    """Tries the typed destination. A paired PC is unpaired only once that is saved."""
    folder, disk = window.folder, SystemDisk()
    machines = load_file(folder, disk).machines
    table = typed_table(kind, typed, chosen_table(folder))
    if kind == "csv":
        table["path"] = _file(table.get("path", ""), folder)
    if kind == "files":
        table["folder"] = _importer_folder(table["folder"], folder)
    protect(folder, disk)
    chosen = parse_destination(table, machines)
    warnings = anyio.run(try_destination, chosen, folder, real_world(folder), machines)

    def save() -> Result:
        settings_editor.set_section(folder, disk, "destination", table)
        result = window.ask(Unpair() if window.is_paired else ApplySettings())
        saved = ["The destination is saved."]
        return replace(result, lines=saved, warnings=warnings + result.warnings, data={})

    return save


def chosen_table(folder: DataFolder) -> dict[str, Any]:
    """Returns the [destination] table as it is written. The settings must be known to be valid."""
    text = decode_settings(folder.settings.read_bytes()) if folder.settings.exists() else ""
    table = dict(tomllib.loads(text).get("destination", {}))
    return table and table | {"kind": str(table.get("kind", "csv")).strip().lower()}


def _file(typed: str, folder: DataFolder) -> str:
    """Returns the absolute path of the CSV file that was typed, or raises `UsageError`."""
    # Explorer's "Copy as path" adds quotes. ~ is expanded now, as the service has another home.
    path = Path(expanduser(typed.strip('"')))  # noqa: PTH111
    if not path.is_absolute():
        example = desktop.documents() / _FILE_NAME
        raise UsageError(
            at_field("path", f"Give the file's whole path, with its folder, such as {example}.")
        )
    path = path / _FILE_NAME if path.is_dir() else path
    if path.suffix.lower() != ".csv":
        raise UsageError(
            at_field("path", "The file's name must end in .csv. Excel opens such a file.")
        )
    if path.is_relative_to(folder.root):
        raise UsageError(
            at_field(
                "path", "That is punchlog's own folder. Choose one of yours, such as Documents."
            )
        )
    return str(path)


def _importer_folder(typed: str, folder: DataFolder) -> str:
    """Returns the folder that was typed, with no quotes and no ~, or raises `UsageError`."""
    path = Path(expanduser(typed.strip('"')))  # noqa: PTH111
    if path.is_relative_to(folder.root):
        raise UsageError(
            at_field("folder", "That is punchlog's own folder. Choose the importer's.")
        )
    return str(path)
