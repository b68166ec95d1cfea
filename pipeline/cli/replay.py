"""The `replay` command, which rebuilds state from a data folder, its logs or an export."""

import gc
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any

import click
import orjson

from punchlog.events.catalogue import EVENT_TYPES
from punchlog.events.clock import utc_text
from punchlog.events.facts import type_name
from punchlog.events.words import count, spaced
from punchlog.pipeline.cli.common import json_option, machine_option
from punchlog.pipeline.cli.status import status_text
from punchlog.pipeline.console import progress_bar, replace_controls, say, say_json, table, warn
from punchlog.pipeline.queries import replaying
from punchlog.pipeline.queries.sources import open_logs
from punchlog.stages.audit.timeline import TimelineEntry, TimelineFilter
from punchlog.stages.office import Json

ROWS_SHOWN_MAX = 20


def _parse_instant(text: str, of_day: time) -> datetime:
    """Parses a typed time, in UTC unless it has an offset. A bare date gets the time `of_day`."""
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
    """Returns the event types whose names contain any of the typed, comma-separated words."""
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
    type=lambda text: _parse_instant(text, time.max),
    metavar="TIME",
    help="Stop there. UTC unless it has an offset; a date means its end.",
)
@machine_option()
@click.option("--check", is_flag=True, help="Test the invariants after each event.")
@click.option("--timeline", is_flag=True, help="Tell what happened, an event to a line.")
@click.option(
    "--since",
    "--from",
    type=lambda text: _parse_instant(text, time.min),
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
    if not timeline and (since or types or unfolded):
        raise click.UsageError("--since, --type and --all go with --timeline.")
    if since and until and since > until:
        raise click.UsageError("--since is after --until.")
    timeline_json = {}
    # A replay makes millions of objects and no cycles, so looking for cycles is time lost.
    gc.disable()
    with open_logs(path) as sources:
        sources = replaying.only_machine(sources, machine) if machine else sources
        logs = [replaying.LogReplay(source, until, check=check) for source in sources]
        if timeline:
            shown = [log for log in logs if log.serial or not machine]
            entries = replaying.timeline(shown, TimelineFilter(since, types, not unfolded))
            if as_json:
                timeline_json = {"timeline": [entry.as_json() for entry in entries]}
            else:
                lines = _timeline_lines(entries)
                sys.stdout.writelines(replace_controls(line) + "\n" for line in lines)
        else:
            with progress_bar() as progress:
                for done, log in enumerate(logs):
                    progress("Replaying the logs", done, len(logs))
                    log.run()
        view = replaying.outcome(logs, until, None if as_json else ROWS_SHOWN_MAX)
    if as_json:
        say_json(view | timeline_json)
    else:
        if not timeline:
            say(_replay_text(view))
        if check:
            verdict = [each["message"] for each in view["broken"]] or ["Every invariant holds."]
            say("\n".join(["", *verdict]))
    for fault in _log_faults(view):
        warn(fault)
    if view["broken"] or any(log["damaged"] for log in view["logs"]):
        sys.exit(1)


def _replay_text(view: Json) -> str:
    machines = view["machines"]
    marks = [(each["name"], spaced(each["watermark"] or "none")) for each in machines]
    beat = view["heartbeat"]["data"]
    outbox = [f"{_time(note['at'])}  {note['text']}" for note in view["outbox"][-ROWS_SHOWN_MAX:]]
    parts = [
        f"As of {_time(view['as_of'])} UTC. Punches and watermarks are in office time; all else is "
        "in UTC.",
        status_text(view | {"activity": []}, UTC),
        table(("Machine", "Watermark"), marks) if marks else "",
        *(_punches_section(view, key) for key in ("queue", "parked", "held", "dismissed")),
        _undecoded_section(view["raws"]),
        "Heartbeat, which also carries the outbox\n  "
        + orjson.dumps({key: beat[key] for key in beat if key != "activity"}).decode(),
        _section("Activity outbox", outbox, len(view["outbox"])),
    ]
    return "\n\n".join(filter(None, parts))


def _time(text: str) -> str:
    """Returns an ISO time as people read it, without its offset."""
    return spaced(text[:19])


def _section(title: str, lines: list[str], total: int) -> str:
    """Returns a titled list for the report, or "" if it has no rows."""
    more = ["--json lists them all."] if total > ROWS_SHOWN_MAX else []
    return "\n  ".join([f"{title}: {total:,}", *lines, *more]) if total else ""


def _punches_section(view: Json, key: str) -> str:
    total = sum(each["queued" if key == "queue" else key] for each in view["machines"])
    names = {each["serial"]: each["name"] for each in view["machines"]}
    rows = (
        (_time(row["time"]), row["staff"], names[row["machine"]], _time(row["since"]), _why(row))
        for row in view[key][:ROWS_SHOWN_MAX]
    )
    lines = table(("Time", "Staff", "Machine", "Since", "Why"), rows).split("\n")
    return _section(key.title(), lines, total)


def _why(row: Json) -> str:
    """Returns in a few words why a punch has not been delivered."""
    if row["state"] == "queued":
        return f"in batch {row['batch']}" if row["batch"] else "waits its turn"
    if row["reason"] == "refused":
        status, code = row["http_status"], str(row["code"])
        return f"refused with {status} {code}" if status else code
    if row["reason"] == "clock":
        if not row["suggested_shift_seconds"]:
            return "from before it was added"
        return f"wrong clock; perhaps {_time(row['suggested_time'])}"
    return str(row["reason"])


def _undecoded_section(undecoded: list[Json]) -> str:
    """Formats the records that could not be decoded, and whether this version now decodes them."""

    def outcome(punch: Json | None) -> str:
        return f"now reads as {punch['staff']} at {_time(punch['time'])}" if punch else "unchanged"

    shown = sorted(undecoded, key=lambda raw: not raw["punch"])[:ROWS_SHOWN_MAX]
    lines = [f"{r['machine']} ({r['form']}): {r['reason']}; {outcome(r['punch'])}" for r in shown]
    if readable := sum(bool(raw["punch"]) for raw in undecoded):
        lines.append(f"This version of punchlog reads {readable:,} of them. Upgrade that PC to it.")
    return _section("Unreadable records", lines, len(undecoded))


def _timeline_lines(entries: Iterable[TimelineEntry]) -> Iterator[str]:
    def shown(value: Any) -> str:
        return f"{value:,}" if isinstance(value, int) else spaced(value or "none")

    for entry in entries:
        changes = [f"{key} {shown(a)} -> {shown(b)}" for key, (a, b) in entry.changes().items()]
        text = f"{entry.name}:{entry.line.n}  {entry.text()}"
        text += f"  [{', '.join(changes)}]" if changes else ""
        # A name must not be able to forge a line of the timeline with a newline.
        yield f"{spaced(utc_text(entry.line.at))}  {text}".replace("\n", " ")


def _log_faults(view: Json) -> Iterator[str]:
    """Yields a warning for each damaged range of lines, and each unfinished write."""
    for log in view["logs"]:
        for first, last in log["damaged"][:ROWS_SHOWN_MAX]:
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            yield f"The log of {log['name']} is damaged at {lines}. The rest is replayed."
        if size := log["unfinished_bytes"]:
            yield (
                f"The log of {log['name']} ends with {count(size, 'byte')} of a write that was "
                "cut short, or was under way. They are not replayed."
            )
