"""Commands for the punches that wait for a person, and for sending delivered ones again."""

from collections.abc import Callable
from itertools import groupby
from typing import Any, Literal

import click

from punchlog.events.delivery import REFUSAL_FIXES
from punchlog.events.problems import remedy
from punchlog.events.words import count, parse_duration, parse_time, roughly, spaced
from punchlog.pipeline.cli.common import day_options, json_option, machine_option, selection_options
from punchlog.pipeline.cli.store import read_only_store, selection
from punchlog.pipeline.cli.submitting import print_result, remind_to_send, submit_request
from punchlog.pipeline.console import say, say_json, table
from punchlog.pipeline.runtime.requests import AcceptGaps, Resend, ResolvePunches
from punchlog.stages.delivery.listing import by_person, waiting_rows
from punchlog.stages.ingest.gaps import gap_rows

Rows = list[dict[str, Any]]

dismiss_option = click.option("--dismiss", is_flag=True, help="Give them up. The log keeps them.")


def _list_or_resolve(
    state: Literal["parked", "held", "dismissed"],
    show: Callable[[Rows], None],
    *,
    put_back: bool,
    machine: str | None,
    first_day: str | None,
    last_day: str | None,
    as_json: bool,
    dismiss: bool = False,
    episode: int = 0,
    shift: int | Literal["suggested"] = 0,
    first_time: str | None = None,
    force: bool = False,
) -> None:
    """Lists the chosen punches that are in `state`, or else puts them back or dismisses them."""
    if put_back and dismiss:
        raise click.UsageError("--dismiss cannot go with putting them back. Choose one.")
    store = read_only_store()
    chosen = selection(store, machine, first_day, last_day, episode)
    if put_back or dismiss:
        request = ResolvePunches(state, chosen, dismiss, shift, first_time or "", force)
        result = submit_request(request)
        if put_back and result.data.get("punches"):
            remind_to_send(result)
        print_result(result, as_json)
        return
    rows = [
        row | {"machine_name": replica.state.profile.name}
        for replica in store.replicas(machine)
        for row in waiting_rows(replica.serial, replica.state, state, chosen)
    ]
    if as_json:
        say_json({state: rows} | ({"people": by_person(rows)} if state == "parked" else {}))
    elif rows:
        show(rows)
    else:
        say(f"No {state} punches.")


def _table(rows: Rows, **more: Callable[[dict[str, Any]], str]) -> str:
    """Returns punches as a table. Each keyword adds a column, filled by its function."""
    cells = (
        (_time(row["time"]), row["staff"], row["machine_name"], *(f(row) for f in more.values()))
        for row in rows
    )
    return table(("Time", "Staff", "Machine", *more), cells)


def _time(text: str) -> str:
    """Returns an ISO time as people read it, without its offset."""
    return spaced(text[:19])


@click.command()
@click.option("--retry", is_flag=True, help="Put them back in the queue, and end a halt.")
@click.option("--each", is_flag=True, help="List each punch, and not each person.")
@dismiss_option
@selection_options
@json_option
def parked(retry: bool, each: bool, **options: Any) -> None:
    """List the people whose punches the destination refused."""

    def show(rows: Rows) -> None:
        say(_parked_punches(rows) if each else _parked_people(rows))
        for code in sorted({row["code"] for row in rows} & REFUSAL_FIXES.keys()):
            say(f"\n{code}: {REFUSAL_FIXES[code]}.")
        say("\nOnce the cause is mended, `punchlog parked --retry` sends them again.")

    _list_or_resolve("parked", show, put_back=retry, **options)


def _parked_punches(rows: Rows) -> str:
    return _table(
        rows,
        Refused=lambda row: f"{_time(row['since'])} UTC",
        Answer=lambda row: f"{row['http_status']} {row['code']}",
    )


def _parked_people(rows: Rows) -> str:
    cells = (
        (
            *(person[key] for key in ("staff", "name", "machine_name", "punches")),
            _time(person["first"]),
            _time(person["last"]),
            ", ".join(person["answers"]),
        )
        for person in by_person(rows)
    )
    return table(("Staff", "Name", "Machine", "Punches", "First", "Last", "Answer"), cells)


@click.command()
@click.option("--release", is_flag=True, help="Put one episode in the queue.")
@click.option(
    "--shift",
    metavar="DURATION",
    help="Correct their times by 2h30m, -1d and so on, or: suggested.",
)
@click.option(
    "--first-time",
    metavar="TIME",
    help='In place of --shift: the true time of the first, such as "2026-03-02 09:05".',
)
@click.option("--force", is_flag=True, help="Even if the evidence rules those times out.")
@click.option("--episode", type=click.IntRange(0), default=0, metavar="N", help="As listed.")
@dismiss_option
@selection_options
@json_option
def held(release: bool, shift: str | None, **options: Any) -> None:
    """List the punches that are in doubt, such as those stamped by a wrong clock."""
    if shift and options["first_time"]:
        raise click.UsageError("--first-time takes the place of --shift. Give one of them.")
    if not release and (shift or options["first_time"]):
        raise click.UsageError(f"{'--shift' if shift else '--first-time'} goes with --release.")
    # An empty value, as from an unset variable in a script, must not send the punches as stamped.
    if options["first_time"] is not None:
        parse_time(options["first_time"])
    shift = "0" if shift is None else shift
    options["shift"] = shift if shift == "suggested" else parse_duration(shift)
    _list_or_resolve("held", _show_held, put_back=release, **options)


def _show_held(rows: Rows) -> None:
    """Prints held punches by machine, reason and episode, with the command to send each group."""

    def group_key(row: dict[str, Any]) -> tuple[str, str, int]:
        return row["machine"], row["reason"], row.get("episode", 0)

    parts = []
    for (serial, reason, episode), grouped in groupby(sorted(rows, key=group_key), group_key):
        group = list(grouped)
        first = group[0]
        title = f"{first['machine_name']}: {count(len(group))}"
        release = f"punchlog held --release --machine {serial} --episode {episode}"
        if reason == "history":
            days = sorted(row["time"][:10] for row in group)
            parts.append(
                f"{title} of history, from {days[0]} to {days[-1]}.\n"
                f"To send them: punchlog backfill {serial} --from {days[0]}"
            )
        elif reason == "double":
            parts.append(
                f"{title} that a file has brought under {first['imported_under']} already.\n"
                f"{_table(group)}\n{remedy('dismiss_doubles', serial=serial, episode=episode)}\n"
                f"If they were really made on both machines: {release}"
            )
        elif reason == "slot":
            parts.append(
                f"{title} made under a user slot that has changed hands since.\n{_table(group)}\n"
                f"If these are the right people: {release}"
            )
        elif not first["suggested_shift_seconds"] and first["margin_seconds"]:
            parts.append(
                f"{title} whose stamps can stand for more than one time, as in the hour that the "
                f"end of summer time repeats (episode {episode}).\n{_table(group)}\n"
                f"Give the first one's true time, with its UTC offset: {release} "
                f'--first-time "{spaced(first["time"])}"'
            )
        elif not first["suggested_shift_seconds"]:
            parts.append(
                f"{title} from before it was added, held while this PC's clock was wrong.\n"
                f"{_table(group)}\nIf payroll needs them: {release}"
            )
        else:
            shift = first["suggested_shift"]
            source = "measured" if first["shift_is_measured"] else "only an estimate"
            if (margin := max(row["margin_seconds"] for row in group)) > 60:
                source += f", and may be out by {roughly(margin)}"
            parts.append(
                f"{title} stamped by a wrong clock (episode {episode}). "
                f"Suggested shift: {shift}, which is {source}.\n"
                f"{_table(group, Shifted=lambda row: _time(row['suggested_time']))}\n"
                f"If you know when the first was made: {release} "
                f'--first-time "{_time(first["suggested_time"])}"\n'
                f"If those times are right: {release} --shift={shift}"
            )
    say("\n\n".join(parts))


@click.command()
@click.option("--restore", is_flag=True, help="Put them back: held if they were, else queued.")
@selection_options
@json_option
def dismissed(restore: bool, **options: Any) -> None:
    """List the punches that were given up."""

    def show(rows: Rows) -> None:
        say(_table(rows, Reason=lambda row: row["reason"]))

    _list_or_resolve("dismissed", show, put_back=restore, **options)


@click.command()
@day_options(required=True)
@machine_option()
@click.option("--missing", is_flag=True, help="Only those that this destination has never had.")
@json_option
def resend(
    first_day: str, last_day: str | None, machine: str | None, missing: bool, as_json: bool
) -> None:
    """Queue delivered punches again, as for a new destination."""
    chosen = selection(read_only_store(), machine, first_day, last_day)
    result = submit_request(Resend(chosen, missing))
    if result.data.get("punches"):
        remind_to_send(result)
    print_result(result, as_json)


@click.command()
@click.option("--accept", is_flag=True, help="Say that nothing more can be done about them.")
@selection_options
@json_option
def gaps(
    accept: bool, machine: str | None, first_day: str | None, last_day: str | None, as_json: bool
) -> None:
    """List the spans whose punches may be lost for good."""
    store = read_only_store()
    chosen = selection(store, machine, first_day, last_day)
    if accept:
        print_result(submit_request(AcceptGaps(chosen)), as_json)
        return
    rows = [
        row for each in store.replicas(machine) for row in gap_rows(each.serial, each.state, chosen)
    ]
    is_open = not all(row["accepted"] for row in rows)
    if as_json:
        say_json({"gaps": rows})
    else:
        lines = [
            f"{row['message']} "
            + (f"Accepted by {row['accepted_by']}." if row["accepted"] else row["remedy"])
            for row in rows
        ]
        advice = ["When nothing more can be done: punchlog gaps --accept"] if is_open else []
        say("\n\n".join(lines + advice) or "No gaps.")
    click.get_current_context().exit(1 if is_open else 0)
