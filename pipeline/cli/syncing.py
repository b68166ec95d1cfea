"""Commands that bring punches in, send them, and reconcile them."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from punchlog.adapters.data_folder.layout import protect
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.store.writer import storage_error
from punchlog.events.clock import DAY
from punchlog.events.failures import UsageError
from punchlog.events.settings import IMPORT_BYTES_MAX
from punchlog.pipeline.cli.common import (
    EXISTING_FILE,
    data_folder,
    day_options,
    json_option,
    machine_argument,
    machine_option,
    parse_columns,
)
from punchlog.pipeline.cli.store import read_only_store, selection
from punchlog.pipeline.cli.submitting import print_result, remind_to_send, submit_request
from punchlog.pipeline.console import table
from punchlog.pipeline.runtime.requests import Backfill, ImportFile, Reconcile, Sync, UndoImport

DIFFERENCES_SHOWN_MAX = 200


@click.command()
@json_option
def sync(as_json: bool) -> None:
    """Read every machine once, and send all that is queued.

    Ends with 1 if a read failed, or punches stay queued.
    """
    print_result(submit_request(Sync()), as_json)


@click.command()
@machine_argument
@day_options(required=True)
@json_option
def backfill(machine: str, first_day: str, last_day: str | None, as_json: bool) -> None:
    """Bring in older punches, and send them.

    MACHINE is a name or a serial, as `punchlog machine list` shows. Both days count, and --to is
    today unless given. It is safe to interrupt and to repeat.
    """
    print_result(submit_request(Backfill(machine, first_day, last_day or "")), as_json)


@contextmanager
def _private_copy(file: Path) -> Iterator[Path]:
    """Copies a file into the data folder, as the service may not see the person's drives."""
    if file.stat().st_size > IMPORT_BYTES_MAX:
        raise UsageError(f"{file.name} is over {IMPORT_BYTES_MAX >> 20:,} MiB. Split it.")
    folder = data_folder()
    try:
        protect(folder, SystemDisk())
        for left in folder.run.glob("import-*"):
            # A command that was killed has left its copy.
            if time.time() - left.stat().st_mtime > DAY.total_seconds():
                shutil.rmtree(left, ignore_errors=True)
        scratch = TemporaryDirectory(prefix="import-", dir=folder.run, ignore_cleanup_errors=True)
    except OSError as error:
        raise storage_error(error, folder.root) from error
    with scratch, file.open("rb") as original:
        with (copy := Path(scratch.name, "file").absolute()).open("wb") as written:
            shutil.copyfileobj(original, written, 2**20)
        yield copy


@click.command("import")
@click.argument("file", type=EXISTING_FILE)
@machine_option(required=True)
@click.option("--dry-run", is_flag=True, help="Show what would be recorded, and record nothing.")
@click.option("--day-first/--month-first", default=None, help="How to read 03/04/2026.")
@click.option(
    "--skip-doubles/--keep-doubles",
    default=None,
    help="Leave out the punches that another machine already has, or record them again.",
)
@click.option(
    "--columns",
    callback=parse_columns,
    metavar="ROLE=NAME,...",
    help="Name the columns where the file leaves doubt, by heading or by number from 1. The roles "
    "are staff, time, date, direction, name and sheet. With accepted=NAME:VALUE, only rows with "
    "that result are punches. They are remembered for this machine.",
)
@click.option("--undo", is_flag=True, help="Take back this file's import.")
@json_option
def import_(
    file: Path,
    machine: str,
    dry_run: bool,
    day_first: bool | None,
    skip_doubles: bool | None,
    columns: dict[str, str],
    undo: bool,
    as_json: bool,
) -> None:
    """Record the punches in a file from a machine or its software.

    FILE is text, CSV or a workbook. With --undo, it ends with 1 if some were delivered already.
    """
    name = click.format_filename(file.name)
    if undo:
        with file.open("rb") as opened:
            digest = file_digest(opened, "sha256").hexdigest()
        print_result(submit_request(UndoImport(machine, name, digest, dry_run)), as_json)
        return
    with _private_copy(file) as copy:
        how = day_first, dry_run, skip_doubles, columns
        result = submit_request(ImportFile(machine, name, b"", *how, path=str(copy)))
    if result.data.get("new") and not dry_run:
        remind_to_send(result)
    print_result(result, as_json)


@click.command()
@machine_option()
@day_options()
@click.option("--fix", is_flag=True, help="Bring in and send what is missing.")
@click.option("--accept", is_flag=True, help="Keep what was changed at the destination as it is.")
@json_option
def reconcile(
    machine: str | None,
    first_day: str | None,
    last_day: str | None,
    fix: bool,
    accept: bool,
    as_json: bool,
) -> None:
    """Compare the machines, the log and the destination, day by day.

    Ends with 1 while there are differences. History that nobody asked for is not one.
    """
    result = submit_request(
        Reconcile(selection(read_only_store(), machine, first_day, last_day), fix, accept)
    )
    if result.data:
        result.lines = [*_comparison(result.data), *result.lines]
    if not result.problems:
        result.lines.append("No differences.")
    print_result(result, as_json)


def _comparison(data: dict[str, Any]) -> Iterator[str]:
    """Yields the text of a reconciliation: each machine's days, and then the differences."""
    for machine in data["machines"]:
        days = machine["days"]
        if not days:
            yield f"{machine['name']}: no punches.\n"
            continue
        columns = [column for column, value in days[0].items() if value is not None]
        rows = ([each[column] for column in columns] for each in days)
        yield f"{machine['name']}\n{table([column.title() for column in columns], rows)}\n"
    differences = data["differences"]
    yield from (f"{each['message']}." for each in differences[:DIFFERENCES_SHOWN_MAX])
    if len(differences) > DIFFERENCES_SHOWN_MAX:
        yield f"And {len(differences) - DIFFERENCES_SHOWN_MAX:,} more; --json lists them all."
