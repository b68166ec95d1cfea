"""Commands that list recorded punches."""

from collections.abc import Iterator
from operator import itemgetter

import click

from punchlog.events.punch import STATUSES
from punchlog.pipeline.cli.common import data_folder, json_option, selection_options
from punchlog.pipeline.cli.store import read_only_store, selection
from punchlog.pipeline.console import say, say_bytes, table, warn
from punchlog.pipeline.hub.missing import missing_in
from punchlog.pipeline.queries import listing
from punchlog.pipeline.runtime.replica import LookupNeeds
from punchlog.stages.status.missing import as_warning


@click.command()
@selection_options
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "jsonl"]),
    default="table",
    help="A table to read, CSV for a spreadsheet, or a line of JSON for each punch.",
)
@json_option
def punches(
    machine: str | None, first_day: str | None, last_day: str | None, form: str, as_json: bool
) -> None:
    """List recorded punches with their state."""
    chosen = selection(read_only_store(), machine, first_day, last_day)
    store = read_only_store(LookupNeeds(chosen))
    replicas, missing = store.replicas(machine), missing_in(store, chosen)
    chunks = listing.punch_chunks(replicas, chosen)
    if as_json:
        say_bytes(listing.as_json_document(chunks, missing))
    elif form == "csv":
        say_bytes(listing.as_csv(chunks))
    elif form == "jsonl":
        say_bytes(listing.as_json_lines(chunks))
    else:
        _say_tables(chunks)
    if missing:
        warn(as_warning("list", missing))
    elif not replicas:
        warn(f"There are no machines in {data_folder().root}. Add one with `punchlog machine add`.")


def _say_tables(chunks: Iterator[listing.PunchChunk]) -> None:
    is_first = True
    for chunk in chunks:
        say(_as_table(chunk) if is_first else f"\n{_as_table(chunk)}")
        is_first = False
    if is_first:
        warn("No punches.")


def _as_table(chunk: listing.PunchChunk) -> str:
    statuses = STATUSES | {255: ""}
    cells = [
        (
            punch.time.replace("T", " "),
            punch.staff,
            profile.name_on(punch.staff, punch.time),
            statuses[punch.status] if punch.status in statuses else str(punch.status),
            profile.name,
            state,
        )
        for profile, rows in ((replica.state.profile, rows) for replica, rows in chunk)
        for _, punch, state in rows
    ]
    cells.sort(key=itemgetter(0))
    return table(("Time", "Staff", "Name", "Status", "Machine", "State"), cells)
