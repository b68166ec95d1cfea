"""Commands that list recorded punches."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from punchlog.pipeline.cli.common import day_options, json_option, look, machine_option, selection
from punchlog.pipeline.cli.output import say, say_json, table, warn

if TYPE_CHECKING:
    from punchlog.events.delivery import PublicPunch
    from punchlog.pipeline.replica import Replica
    from punchlog.stages.decisions.waiting import Selection

    Listed = list[tuple[Replica, PublicPunch, str]]

STATUSES = {0: "in", 1: "out", 2: "break out", 3: "break in", 4: "overtime in", 5: "overtime out"}


@click.command()
@machine_option()
@day_options()
@click.option("--format", "form", type=click.Choice(["table", "csv", "jsonl"]), default="table")
@json_option
def punches(
    machine: str | None, first_day: str | None, last_day: str | None, form: str, as_json: bool
) -> None:
    """List recorded punches with their state."""
    from punchlog.pipeline.replica import Keeps

    chosen = selection(look(), machine, first_day, last_day)
    months = _months(look(Keeps(chosen)).replicas(machine), chosen)
    if as_json:
        say_json({"punches": [row for month in months for row in _json_rows(month)]})
    else:
        {"table": _as_table, "csv": _as_csv, "jsonl": _as_jsonl}[form](months)


def _months(replicas: list[Replica], chosen: Selection) -> Iterator[Listed]:
    """All machines' punches in order of time, a month at a time so that memory stays small."""
    from punchlog.events.delivery import public_punches

    for month in sorted({month for replica in replicas for month in replica.months(chosen)}):
        listed: Listed = []
        for replica in replicas:
            rows = replica.month_rows(month, chosen)
            public = public_punches(
                replica.serial, replica.state.profile.zone, [r[1] for r in rows]
            )
            listed += [(replica, punch, row[2]) for punch, row in zip(public, rows, strict=True)]
        listed.sort(key=lambda each: each[1].time)
        if listed:
            yield listed


def _json_rows(month: Listed) -> Iterator[dict[str, object]]:
    from msgspec import to_builtins

    for replica, punch, state in month:
        yield {**to_builtins(punch), "machine": replica.serial, "state": state}


def _as_jsonl(months: Iterator[Listed]) -> None:
    import orjson

    for month in months:
        text = bytearray()
        for row in _json_rows(month):
            text += orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
        sys.stdout.buffer.write(text)


def _as_csv(months: Iterator[Listed]) -> None:
    from punchlog.adapters.destinations.csv_rows import COLUMNS, cells, csv_text

    sys.stdout.buffer.write(csv_text([(*COLUMNS, "state")]).encode())
    for month in months:
        rows = ((*cells(replica.serial, punch), state) for replica, punch, state in month)
        sys.stdout.buffer.write(csv_text(rows).encode())


def _as_table(months: Iterator[Listed]) -> None:
    is_empty = True
    for month in months:
        rows = (
            (
                punch.time[:19].replace("T", " "),
                punch.staff,
                replica.state.profile.names.get(punch.staff, ""),
                STATUSES.get(punch.status, "" if punch.status == 255 else str(punch.status)),
                replica.state.profile.name,
                state,
            )
            for replica, punch, state in month
        )
        text = table(("Time", "Staff", "Name", "Status", "Machine", "State"), rows)
        say(text if is_empty else "\n" + text)
        is_empty = False
    if is_empty:
        warn("No punches.")


def _month(text: str) -> str:
    from punchlog.pipeline.sheets import month_meant

    return month_meant(text)


@click.command()
@click.option("--month", type=_month, metavar="YYYY-MM", help="Default: this month.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.xlsx",
    help="A workbook.",
)
@machine_option()
@json_option
def report(month: str | None, out: Path | None, machine: str | None, as_json: bool) -> None:
    """Show each person's first and last punch of each day."""
    from msgspec import structs

    from punchlog.events.words import count
    from punchlog.pipeline.replica import ALL_DAYS
    from punchlog.pipeline.sheets import as_workbook, month_sheet

    if out and out.suffix.lower() != ".xlsx":
        raise click.BadParameter("the name must end in .xlsx.", param_hint="--out")
    month = month or _month("")
    replicas = look(ALL_DAYS).replicas(machine)
    sheet = month_sheet(replicas, month)
    if out:
        out.write_bytes(as_workbook(month, sheet))
    if as_json:
        say_json({"month": month, "days": [structs.asdict(row) for row in sheet]})
    elif out:
        say(f"Wrote {count(len(sheet), 'row')} for {month} to {out}.")
    elif sheet:
        rows = ((*structs.astuple(row), "" if row.last else "single punch") for row in sheet)
        say(table(("Name", "Staff", "Day", "First", "Last", "Punches", "Note"), rows))
    else:
        warn(f"No punches in {month}.")
    if held := sum(replica.state.ledger.held.count for replica in replicas):
        warn(f"This leaves out {count(held, 'held punch')}. See `punchlog held`.")


COMMANDS = (punches, report)
