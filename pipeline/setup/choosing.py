"""Tries a destination that a person has typed, and only then saves it."""

import tomllib
from os.path import expanduser
from pathlib import Path
from typing import Any

import anyio

from punchlog.adapters.destinations.registry import open_destination, parse_destination
from punchlog.adapters.destinations.webhook import Webhook
from punchlog.adapters.host import settings_editor
from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.host.folder import DataFolder, protect
from punchlog.adapters.host.settings_file import decode_settings
from punchlog.events.failures import Failure, Kind, UsageError
from punchlog.events.settings import Chosen
from punchlog.pipeline.app import real_world
from punchlog.pipeline.timekeeper import Timekeeper

FILE_NAME = "punches.csv"
# What a person is asked for each kind.
FIELDS = {
    "csv": ("path",),
    "webhook": ("url", "secret"),
    "frappe": ("url", "api_key", "api_secret"),
}


def chosen_table(folder: DataFolder) -> dict[str, Any]:
    """[destination] as it is written. The settings must be known to be sound."""
    text = decode_settings(folder.settings.read_bytes()) if folder.settings.exists() else ""
    return dict(tomllib.loads(text).get("destination", {}))


def choose(folder: DataFolder, kind: str, typed: dict[str, str]) -> list[str]:
    """Returns warnings. Raises `PunchlogError`, and then nothing is saved."""
    table = {"kind": kind} | {key: typed.get(key, "").strip() for key in FIELDS[kind]}
    if kind == "csv":
        table["path"] = _file(table["path"], folder)
    elif table["url"] and "://" not in table["url"]:
        table["url"] = f"https://{table['url']}"
    before = chosen_table(folder)
    # Such as the rules for Frappe's machines and shifts, for which the window has no fields.
    if str(before.get("kind", "csv")).strip().lower() == kind:
        table = before | table
    protect(folder, disk := SystemDisk())
    warnings = anyio.run(_try, folder, parse_destination(table))
    settings_editor.set_section(folder, disk, "destination", table)
    return warnings


def _file(typed: str, folder: DataFolder) -> str:
    # Explorer's "Copy as path" adds quotes. And ~ would be another place for the service.
    path = Path(expanduser(typed.strip('"')))  # noqa: PTH111
    if not path.is_absolute():
        raise UsageError("Give the file's whole path, with its folder.")
    path = path / FILE_NAME if path.is_dir() else path
    if path.suffix.lower() != ".csv":
        raise UsageError("The file's name must end in .csv.")
    if path.is_relative_to(folder.root):
        raise UsageError("That is punchlog's own folder. Choose one of yours, such as Documents.")
    return str(path)


async def _try(folder: DataFolder, chosen: Chosen) -> list[str]:
    world = real_world(folder)
    time = Timekeeper(world.clock)
    destination = open_destination(chosen, folder, world.disk, world.network, time)
    try:
        await destination.check_access()
    except Failure as failure:
        # A receiver may know only its own machines, and there is none yet to name.
        if isinstance(chosen, Webhook) and failure.kind == Kind.REFUSED:
            return [str(failure)]
        message = str(failure).replace("It will be tried again", "Try again")
        raise Failure(failure.kind, message.replace("; punches wait till then", "")) from None
    finally:
        await destination.close()
    return []
