"""The `trace` command, and its text. Every time in that is in the office's time zone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

import click

from punchlog.events.punch import STATUSES, is_staff_number
from punchlog.events.words import count, spaced
from punchlog.pipeline.cli.common import data_folder, json_option, machine_option, parse_day
from punchlog.pipeline.cli.store import read_only_store
from punchlog.pipeline.console import progress_bar, say, say_json, warn
from punchlog.pipeline.queries import tracing
from punchlog.pipeline.runtime.replica import LookupNeeds
from punchlog.stages.audit.tracer import TraceQuery
from punchlog.stages.office import Json

# The most machines to list that do not know the person. More would hide the ones that do.
UNRELATED_MACHINES_MAX = 3


@click.command()
@click.argument("staff")
@click.option("--date", type=parse_day, metavar="DATE", help="Only that day, in the office's time.")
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
    if not is_staff_number(staff.strip()):
        raise click.BadParameter("give a staff number, as on the machine.", param_hint="STAFF")
    if date and not "1900" < date < "9999":
        raise click.BadParameter(f"no machine stamps the year {date[:4]}.", param_hint="--date")
    query = TraceQuery(staff.strip(), date or "")
    if path:
        # These are imported late, as tracing in this PC's own folder needs no replay or zip.
        from punchlog.pipeline.queries.replaying import only_machine
        from punchlog.pipeline.queries.sources import manifest_of, open_logs

        manifest = manifest_of(path)
        for caveat in tracing.caveats(query, manifest):
            warn(caveat)
        with open_logs(path) as sources, progress_bar() as progress:
            progress("Replaying the logs", 0, 0)
            chosen = only_machine(sources, machine) if machine else sources
            view = tracing.trace_sources(query, chosen, manifest)
    else:
        replicas = read_only_store(LookupNeeds(index=True)).replicas(machine)
        if not replicas:
            warn(f"The data folder is {data_folder().root}. To ask an export, add --path FILE.zip.")
        days_max = None if every_day else tracing.DAYS_SHOWN_MAX
        view = tracing.trace_indexed(query, replicas, datetime.now(UTC), days_max)
    if as_json:
        say_json(view)
    else:
        say(trace_text(view))


def trace_text(view: Json) -> str:
    staff, punches = view["staff"], view["punches"]
    who = " or ".join(f"{name} ({number})" for number, name in view["names"].items() if name)
    when = f" on {view['date']}" if view["date"] else ""
    if left_out := view["left_out"]:
        when = f" since {left_out['before']}"
    found = count(len(punches)) if punches else "no punch"
    parts = [f"{who or f'Staff number {staff}'} has {found}{when}."]
    if others := sorted({punch["staff"] for punch in punches} - {staff}):
        parts[0] += (
            f"\nThe machine writes {staff} as {' and '.join(others)}, and that is what is sent. "
            "Check that the destination knows it so."
        )
    if namesakes := view["namesakes"]:
        people = ", ".join(f"{number} ({name})" for number, name in namesakes.items())
        return f"{parts[0]} If that is a name, trace the staff number: {people}."
    parts += ["\n  ".join(_punch(punch)) for punch in punches]
    # With a date, show the machines even if a punch was found, as another may be missing.
    if view["date"] or not punches:
        parts += _machines(view)
    if left_out:
        parts.append(_left_out(staff, left_out))
    if not view["machines"]:
        parts.append("There are no machines yet.")
    return "\n\n".join(parts)


def _left_out(staff: str, left_out: Json) -> str:
    waiting = ", ".join(f"{number:,} {state}" for state, number in left_out["waiting"].items())
    none_waits = "None of them is queued, parked or in doubt"
    summary = f"Some still wait: {waiting}" if waiting else none_waits
    return (
        f"Punches before {left_out['before']} are not shown. {summary}.\n"
        f"`punchlog trace {staff} --date DATE` shows one day, and --all shows every day."
    )


def _punch(punch: Json) -> Iterator[str]:
    """Yields the lines that tell what happened to one punch."""
    status = f" ({STATUSES[punch['status']]})" if punch["status"] in STATUSES else ""
    made = f"{spaced(punch['time'][:19])}{status}, {punch['staff']} at {punch['machine_name']}"
    yield f"{made}: {punch['state'].upper()}. {punch['why']}"
    yield f"Punch #{punch['number']}, id {punch['id']}"
    if punch["sent_as"]:
        yield f"The destination gets it under the number {punch['sent_as']}, by the staff list."
    for text, same in groupby(punch["steps"], lambda step: step["text"]):
        times = [spaced(step["office_time"]) for step in same]
        again = f" ({len(times):,} times, until {times[-1]})" if times[1:] else ""
        yield f"{times[0]}  {text}{again}"


def _machines(view: Json) -> Iterator[str]:
    """Yields a paragraph for each machine, or one for many that do not list this person."""
    used = {punch["machine"] for punch in view["punches"]}
    others = [each for each in view["machines"] if each["stranger"] and each["serial"] not in used]
    if len(others) <= UNRELATED_MACHINES_MAX:
        others = []
    yield from ("\n  ".join(_machine(each)) for each in view["machines"] if each not in others)
    if others:
        yield (
            f"{count(len(others), 'machine')}, such as {others[0]['name']}, have listed no user "
            f"with the number {view['staff']}. Add --machine NAME to see when one was read."
        )


def _machine(machine: Json) -> Iterator[str]:
    """Yields the lines that tell when one machine was read."""
    yield f"{machine['name']} ({machine['serial']})"
    for stretch in machine["reading"]:
        is_midnight = stretch["to"][:10] > stretch["from"][:10]
        last = "24:00" if is_midnight else stretch["to"][11:16]
        yield f"{stretch['from'][11:16]} to {last}  It {stretch['text']}."
    yield from machine["notes"]
