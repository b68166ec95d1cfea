"""Commands for support: `replay`, `trace` and `reconcile`."""

import gc
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any

import click

from punchlog.pipeline.cli.common import (
    ask,
    day,
    day_options,
    json_option,
    look,
    machine_option,
    selection,
    tell,
)
from punchlog.pipeline.cli.output import safe, say, say_json, table, warn

DIFFERENCES_SHOWN_MAX = 200


def _moment(text: str, of_day: time) -> datetime:
    typed = text.strip().upper().replace("/", "-").removesuffix("UTC").strip()
    try:
        moment = datetime.fromisoformat(typed)
        if len(typed) <= len("2026-03-02"):
            moment = datetime.combine(moment, of_day)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time. Write it like 2026-03-02T09:00Z or 2026-03-02T14:30+05:30."
        ) from None


def _event_types(typed: tuple[str, ...]) -> frozenset[Any]:
    """A name stands for all the types that have it in theirs."""
    from punchlog.events.catalogue import EVENT_TYPES
    from punchlog.events.facts import type_name

    chosen = set()
    for name in (each.strip().lower() for text in typed for each in text.split(",")):
        matching = {each for each in EVENT_TYPES if name in type_name(each)}
        if not matching:
            known = ", ".join(sorted(map(type_name, EVENT_TYPES)))
            raise click.BadParameter(f"no event is called {name!r}. There are: {known}.")
        chosen |= matching
    return frozenset(chosen)


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--until",
    "--to",
    type=lambda text: _moment(text, time.max),
    metavar="TIME",
    help="Stop there. UTC unless it has an offset; a date means its end.",
)
@machine_option()
@click.option("--check", is_flag=True, help="Test the invariants after each event.")
@click.option("--timeline", is_flag=True, help="Tell what happened, an event to a line.")
@click.option(
    "--since",
    "--from",
    type=lambda text: _moment(text, time.min),
    metavar="TIME",
    help="Begin the timeline there.",
)
@click.option(
    "--type",
    "types",
    multiple=True,
    callback=lambda context, option, typed: _event_types(typed),
    metavar="TYPE",
    help="Only such events, by all or part of the type's name: batch, clock, read_failed.",
)
@click.option("--all", "unfolded", is_flag=True, help="Do not fold quiet reads and repeats.")
@json_option
def replay(
    path: Path,
    until: datetime | None,
    machine: str | None,
    check: bool,
    timeline: bool,
    since: datetime | None,
    types: frozenset[Any],
    unfolded: bool,
    as_json: bool,
) -> None:
    """Rebuild all state from a data folder, its logs or an export.

    It needs no settings or network, and writes nothing. Ends with 1 if a log is damaged or an
    invariant is broken.
    """
    from punchlog.pipeline import replaying
    from punchlog.pipeline.cli import replay_text as text
    from punchlog.pipeline.sources import open_logs
    from punchlog.stages.views.timeline import Filter

    if not timeline and (since or types or unfolded):
        raise click.UsageError("--since, --type and --all go with --timeline.")
    if since and until and since > until:
        raise click.UsageError("--since is after --until.")
    story = {}
    # A replay makes millions of objects and no cycles, so looking for cycles is time lost.
    gc.disable()
    with open_logs(path) as sources:
        sources = replaying.only_machine(sources, machine) if machine else sources
        logs = [replaying.LogReplay(source, until, check=check) for source in sources]
        if timeline:
            told = [log for log in logs if log.serial or not machine]
            entries = replaying.timeline(told, Filter(since, types, not unfolded))
            if as_json:
                story = {"timeline": [entry.as_json() for entry in entries]}
            else:
                sys.stdout.writelines(safe(line) + "\n" for line in text.timeline_lines(entries))
        view = replaying.outcome(logs, until, None if as_json else text.ROWS_SHOWN_MAX)
    if as_json:
        say_json(view | story)
    else:
        if not timeline:
            say(text.replay_text(view))
        if check:
            verdict = [each["message"] for each in view["broken"]] or ["Every invariant holds."]
            say("\n".join(["", *verdict]))
    for fault in text.log_faults(view):
        warn(fault)
    if view["broken"] or any(log["damaged"] for log in view["logs"]):
        sys.exit(1)


@click.command()
@click.argument("staff")
@click.option("--date", type=day, metavar="DATE", help="Only that day, in the office's time.")
@click.option("--all", "every_day", is_flag=True, help="Every day, and not only the latest 31.")
@machine_option()
@click.option(
    "--path",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Another PC's data folder, its logs or an export.",
)
@json_option
def trace(
    staff: str,
    date: str | None,
    every_day: bool,
    machine: str | None,
    path: Path | None,
    as_json: bool,
) -> None:
    """Follow one person's punches from the machine to the destination.

    Where there is none, it says whether the machines were being read.
    """
    from punchlog.events.punch import is_staff_number
    from punchlog.pipeline import tracing
    from punchlog.pipeline.replica import Keeps
    from punchlog.stages.views.tracer import Question

    if not is_staff_number(staff.strip()):
        raise click.BadParameter("give a staff number, as on the machine.", param_hint="STAFF")
    if date and not "1900" < date < "9999":
        raise click.BadParameter(f"no machine stamps the year {date[:4]}.", param_hint="--date")
    question = Question(staff.strip(), date or "")
    if path:
        from punchlog.pipeline.replaying import only_machine
        from punchlog.pipeline.sources import manifest_of, open_logs

        for caveat in tracing.caveats(question, manifest_of(path)):
            warn(caveat)
        with open_logs(path) as sources:
            chosen = only_machine(sources, machine) if machine else sources
            view = tracing.trace_sources(question, chosen)
    else:
        replicas = look(Keeps(index=True)).replicas(machine)
        days_max = None if every_day else tracing.DAYS_SHOWN_MAX
        view = tracing.trace_own(question, replicas, datetime.now(UTC), days_max)
    if as_json:
        say_json(view)
    else:
        from punchlog.pipeline.cli.trace_text import trace_text

        say(trace_text(view))


@click.command()
@machine_option()
@day_options()
@click.option("--fix", is_flag=True, help="Bring in and send what is missing.")
@json_option
def reconcile(
    machine: str | None, first_day: str | None, last_day: str | None, fix: bool, as_json: bool
) -> None:
    """Compare the machines, the log and the destination, day by day.

    Ends with 1 while there are differences. History that nobody asked for is not one.
    """
    from punchlog.pipeline.actions.requests import Reconcile

    result = ask(Reconcile(selection(look(), machine, first_day, last_day), fix))
    if result.data:
        result.lines = [*_comparison(result.data), *result.lines]
    if not result.problems:
        result.lines.append("No differences.")
    tell(result, as_json)


def _comparison(data: dict[str, Any]) -> Iterator[str]:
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


COMMANDS = (replay, trace, reconcile)
