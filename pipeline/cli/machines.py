"""The `machine` group, with its commands `list`, `find`, `users` and `set-clock`."""

from typing import Any

import click

from punchlog.pipeline.cli.common import further_option, json_option, machine_argument
from punchlog.pipeline.cli.groups import LazyCommand, LazyGroup
from punchlog.pipeline.cli.store import read_only_store
from punchlog.pipeline.cli.submitting import print_result, submit_request
from punchlog.pipeline.console import say, say_json, table
from punchlog.pipeline.runtime.requests import Find, ListUsers, SetClock
from punchlog.stages.features.discovery import at_current_address

_ENROLLING_COMMANDS = [
    LazyCommand("enrolling:add", "Connect to a machine, learn its serial, and save it."),
    LazyCommand("enrolling:remove", "Stop reading a machine."),
    LazyCommand(
        "enrolling:replace", "Give a machine's name and settings to the one that took its place."
    ),
    LazyCommand("clear_log:clear_log", "Empty a ZKTeco's own log, after keeping every record."),
    LazyCommand(
        "machine_backups:backup",
        "Back up a machine's people, with their fingers and faces, now and each day.",
    ),
    LazyCommand("machine_backups:restore", "Write a backup's people to a machine."),
    LazyCommand(
        "machine_backups:cancel_changes", "Drop the changes of people that wait for a machine."
    ),
]


@click.group(cls=LazyGroup, commands=_ENROLLING_COMMANDS)
def machine() -> None:
    """Add, list, replace and look after machines. MACHINE is a name or a serial."""


@machine.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the machines in the settings, each at the address where it is read."""
    store = read_only_store()
    rows = []
    for listed in store.settings.machines:
        state = store.replica(listed.serial).state
        machine, first_seen_in = at_current_address(listed, state), state.profile.known_zone
        row = {key: getattr(machine, key) for key in ("name", "serial", "brand", "host", "port")}
        rows.append(row | {"zone": machine.zone or first_seen_in or None})
    if as_json:
        say_json({"machines": rows})
    elif rows:
        say(table(("Name", "Serial", "Brand", "Address", "Zone"), map(_cells, rows)))
    else:
        say("No machines yet. Add one with `punchlog machine add`.")


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    """Returns one machine's cells for the table that lists them."""
    address = f"{row['host']}:{row['port']}" if row["port"] else row["host"]
    return row["name"], row["serial"], row["brand"], address, row["zone"] or ""


@machine.command()
@machine_argument
@further_option
@click.option("--new-card", is_flag=True, help="It has another network card, as Wi-Fi for cable.")
@json_option
def find(machine: str, further: bool, new_card: bool, as_json: bool) -> None:
    """Look for a machine whose address has changed, and read it there from now on."""
    print_result(submit_request(Find(machine, further, new_card)), as_json)


@machine.command()
@machine_argument
@json_option
def users(machine: str, as_json: bool) -> None:
    """List the people who are enrolled on a machine."""
    result = submit_request(ListUsers(machine))
    if rows := [(user["staff"], user["name"]) for user in result.data.get("users", ())]:
        result.lines.append(table(("Staff", "Name"), rows))
    elif not result.problems:
        result.lines.append("It has listed nobody.")
    print_result(result, as_json)


@machine.command("set-clock")
@machine_argument
def set_clock(machine: str) -> None:
    """Read a machine, and then set its clock."""
    print_result(submit_request(SetClock(machine)))
