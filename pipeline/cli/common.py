"""What all commands share: the data folder, and the options that several of them take."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import click

from punchlog.adapters.data_folder.layout import DataFolder, default_root, finish_any_restore
from punchlog.events.failures import UsageError

F = TypeVar("F", bound=Callable[..., Any])

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def data_folder() -> DataFolder:
    root = click.get_current_context().find_root().params["data"] or default_root()
    folder = DataFolder(root.expanduser().resolve())
    finish_any_restore(folder)
    return folder


def parse_day(text: str) -> str:
    """Parses a typed date, and returns it as YYYY-MM-DD."""
    try:
        return datetime.strptime(text.strip().replace("/", "-"), "%Y-%m-%d").date().isoformat()
    except ValueError:
        raise ValueError(f"{text!r} is not a date. Write it like 2026-03-02.") from None


def complete_machine(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    # This is imported late, as `sync` and the hub's commands do not otherwise read the folder.
    from punchlog.pipeline.queries.store import ReadOnlyStore

    with suppress(UsageError), context.scope(cleanup=False):
        machines = ReadOnlyStore(data_folder()).settings.machines
        names = [text for m in machines for text in (m.name, m.serial)]
        return [text for text in dict.fromkeys(names) if text.lower().startswith(typed.lower())]
    return []


def option_group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Returns one decorator that adds all these options, in this order."""

    def add_options(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


machine_argument = click.argument("machine", shell_complete=complete_machine)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
further_option = click.option(
    "--further", is_flag=True, help="Also look one router away. It takes up to half a minute."
)


def machine_option(*, required: bool = False) -> Callable[[F], F]:
    return click.option(
        "--machine",
        metavar="MACHINE",
        required=required,
        shell_complete=complete_machine,
        help="A machine's name or serial.",
    )


def day_options(*, required: bool = False) -> Callable[[F], F]:
    first = click.option(
        "--from",
        "first_day",
        type=parse_day,
        metavar="DATE",
        required=required,
        help="The first day, written like 2026-03-02.",
    )
    last = click.option("--to", "last_day", type=parse_day, metavar="DATE", help="The last day.")
    return option_group(first, last)


# The options that choose punches by machine and by day.
selection_options = option_group(machine_option(), day_options())


def parse_columns(context: object, option: object, typed: str | None) -> dict[str, str]:
    # A heading may have a comma in it, so only one before a role divides them.
    pairs = [each.partition("=") for each in re.split(r",(?=\s*\w+\s*=)", typed)] if typed else []
    if not all(role.strip() and column.strip() for role, _, column in pairs):
        raise click.BadParameter("Write it as staff=No.,time=Date/Time, or as staff=3.")
    return {role.strip().lower(): column.strip() for role, _, column in pairs}
