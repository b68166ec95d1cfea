"""What the hub's commands share: options, submitting a request, and printing lists."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import click
from msgspec import msgpack
from msgspec.structs import replace

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations.csv_layout import csv_text, escape_formula
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.words import parse_duration, parse_time
from punchlog.pipeline.actions.submit import submit_to
from punchlog.pipeline.cli.common import data_folder, json_option, option_group
from punchlog.pipeline.cli.submitting import print_result
from punchlog.pipeline.console import current_user, say, say_bytes, say_json, table, warn
from punchlog.pipeline.hub.requests import Archive, Show
from punchlog.pipeline.runtime.requests import ActionRequest, Progress, Result, ignore_progress

only_company_option = click.option("--company", default="", help="Only this one's.")
company_option = click.option("--company", default="", help="Needed when the hub has several.")

# The options that give held punches their true times.
release_options = option_group(
    click.option(
        "--first-time",
        metavar="TIME",
        help='The true time of the first held punch, such as "2026-03-02 09:05".',
    ),
    click.option(
        "--shift", metavar="DURATION", help="In place of --first-time: move them, as in -45m."
    ),
    click.option("--force", is_flag=True, help="Even if the evidence rules those times out."),
)


def shift_given(shift: str | None, first_time: str | None, *, is_release: bool) -> int:
    """Validates --shift and --first-time, and returns the shift in seconds, or 0 if none."""
    if shift and first_time:
        raise click.UsageError("--first-time takes the place of --shift. Give one of them.")
    if first_time is not None:
        if not is_release:
            raise click.UsageError("--first-time is for releasing held punches.")
        # This refuses an empty --first-time, which would release the punches as they were stamped.
        parse_time(first_time)
    return 0 if shift is None else parse_duration(shift)


def hub_folder() -> DataFolder:
    return data_folder().hub


def submit_hub_request(request: ActionRequest) -> Result:
    """Submits a request to the hub in the user's name. Raises an error if it reports problems."""
    try:
        msgpack.encode(request)
    except (UnicodeError, OverflowError):
        raise UsageError("A name is not text, or a number is far too large.") from None
    result = submit_to(hub_folder(), replace(request, by=current_user()), ignore_progress, _offline)
    if result.usage_error:
        raise UsageError(result.usage_error)
    if result.problems:
        raise PunchlogError(" ".join(result.problems))
    return result


def run_on_hub(request: ActionRequest, as_json: bool = False) -> None:
    """Submits a request to the hub, and prints its result."""
    print_result(submit_hub_request(request), as_json)


def _offline(folder: DataFolder, request: ActionRequest, progress: Progress) -> Result:
    """Performs a request on the hub's folder when the hub is not running."""
    # This is imported late, as it loads the whole hub, which is not needed if one is running.
    from punchlog.pipeline.hub.actions.perform import perform_offline

    return perform_offline(folder, request, progress)


def query_hub(what: str, of: str = "", before: int = 0) -> dict[str, Any]:
    """Returns the data of the hub's view named `what`, such as "status" or "pcs"."""
    if not (folder := hub_folder()).logs.is_dir():
        raise UsageError(
            f"There is no hub in {folder.root}. Check --data, or run `punchlog hub serve`."
        )
    return submit_hub_request(Show(what, of, before)).data


# Heading -> the key of a row, or a function of it.
Columns = dict[str, str | Callable[[dict[str, Any]], object]]


def rows_text(rows: list[dict[str, Any]], columns: Columns) -> str:
    cells = ([row[c] if isinstance(c, str) else c(row) for c in columns.values()] for row in rows)
    return table(tuple(columns), cells)


def say_csv(keys: Sequence[str], rows: list[dict[str, str]]) -> None:
    cells = ([escape_formula(row[key]) for key in keys] for row in rows)
    say_bytes([csv_text([keys, *cells]).encode()])


def say_list(what: str, data: dict[str, Any], columns: Columns, as_json: bool) -> None:
    if as_json:
        say_json(data)
    elif data[what]:
        say(rows_text(data[what], columns))
    else:
        warn("There are none.")


def archive_command(what: Literal["company", "branch", "machine"], summary: str) -> click.Command:
    """Builds the `archive` command of a company, a branch or a machine."""

    @click.command("archive", help=summary)
    @click.argument("name", metavar=what.upper())
    @click.option("--undo", is_flag=True, help="Unarchive it.")
    def command(name: str, undo: bool) -> None:
        run_on_hub(Archive(what, name, undo))

    return command


def list_command(what: str, summary: str, columns: Columns) -> click.Command:
    """Builds a `list` command that prints the hub's view named `what` as a table or as JSON."""

    @click.command("list", help=summary)
    @only_company_option
    @json_option
    def command(company: str, as_json: bool) -> None:
        say_list(what, query_hub(what, company), columns, as_json)

    return command
