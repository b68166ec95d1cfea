"""The hub's commands that manage machines, one at a time or from a CSV file."""

from collections.abc import Callable
from typing import IO, Any

import click

from punchlog.adapters.config.fleet_file import SIZE_MAX
from punchlog.pipeline.cli import clear_log, machine_backups
from punchlog.pipeline.cli.brand_option import BrandChoice
from punchlog.pipeline.cli.common import F, json_option, option_group
from punchlog.pipeline.cli.hub.common import (
    Columns,
    archive_command,
    list_command,
    run_on_hub,
    submit_hub_request,
)
from punchlog.pipeline.cli.submitting import print_result
from punchlog.pipeline.cli.workplace import for_hub
from punchlog.pipeline.console import local_time
from punchlog.pipeline.hub import requests

_BRAND = BrandChoice()
_branch_option = click.option("--branch", help="A name, or Company/Branch.")


@click.group()
def machine() -> None:
    """Add, change, replace and retire machines."""


def _switch(names: str, text: str) -> Callable[[F], F]:
    return click.option(names, default=None, help=text)


_machine_options = option_group(
    click.option("--name", help="What people call it. A new one's default is its serial."),
    click.option(
        "--path",
        type=click.Choice(["read", "relay", "direct"]),
        help="Read by a PC, through a PC's relay, or sending by itself.",
    ),
    click.option("--pc", help="Needed when the branch has several."),
    click.option("--host", help="Its address in the office."),
    click.option("--port", type=int, help="Default: the brand's."),
    click.option("--zone", help="Default: the branch's."),
    click.option("--username", help="For a brand that has one. Default: admin."),
    click.option("--password", help="For ZKTeco, the comm key. - asks for it."),
    click.option("--read-every", type=float, metavar="SECONDS", help="Default: 60."),
    _switch("--set-clock/--no-set-clock", "Whether a PC may set its clock unasked."),
    _switch("--udp/--no-udp", "ZKTeco: do not try TCP first."),
    _switch("--swap-status/--no-swap-status", "ZKTeco: it swaps status and verify."),
    _switch("--https/--no-https", "For a brand that is read by HTTP."),
    click.option("--mac", help="Its network card's address."),
    click.option("--calls-from", help="If it sends by itself: only from this address."),
    _switch("--shared/--not-shared", "Whether another company's staff use it too."),
    json_option,
)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    """Returns the options that were given, and prompts for the password if it is "-"."""
    if values["password"] == "-":
        values["password"] = click.prompt("Password", hide_input=True, err=True)
    return {key: value for key, value in values.items() if value is not None}


@machine.command("add")
@click.argument("serial")
@click.option("--brand", type=_BRAND, required=True, help="What kind of machine it is.")
@_branch_option
@_machine_options
def add_machine(as_json: bool, **values: Any) -> None:
    """Add a machine. Its PC has it within a minute."""
    run_on_hub(requests.SaveMachine(_given(values)), as_json)


@machine.command("change")
@click.argument("machine")
@_branch_option
@_machine_options
def change_machine(machine: str, as_json: bool, **values: Any) -> None:
    """Change a machine."""
    run_on_hub(requests.SaveMachine(_given(values), machine), as_json)


@machine.command("replace")
@click.argument("machine")
@click.argument("serial")
@click.option("--brand", type=_BRAND, help="If it is not the old one's.")
@_machine_options
def replace_machine(machine: str, as_json: bool, **values: Any) -> None:
    """Retire MACHINE, and put the one with this SERIAL in its place.

    The new one takes its name, its settings, and its Frappe rule and shifts. It starts where the
    old one was last read, so no punch that was made on it meanwhile is missed.
    """
    run_on_hub(requests.ReplaceMachine(machine, _given(values)), as_json)


@machine.command()
@click.argument("machine")
def retire(machine: str) -> None:
    """Stop reading a machine. Its punches are kept."""
    run_on_hub(requests.RetireMachine(machine))


@machine.command("accept-loss")
@click.argument("machine")
def accept_loss(machine: str) -> None:
    """Go on without the punches of a machine that the hub has lost, and cannot get back."""
    run_on_hub(requests.AcceptLoss(machine))


machine.add_command(for_hub(machine_backups.backup))
machine.add_command(for_hub(machine_backups.restore))
machine.add_command(for_hub(machine_backups.cancel_changes))
machine.add_command(for_hub(clear_log.clear_log))

_MACHINE_COLUMNS: Columns = {
    "Company": "company",
    "Branch": "branch",
    "Machine": lambda row: row["name"] + ("" if row["is_active"] else " (retired)"),
    "Serial": "serial",
    "Path": "path",
    "PC": "pc",
    "Last contact": lambda row: local_time(row["last_contact"]) if row["is_active"] else "",
    "Punches": "punches",
    "Error": "error",
}
machine.add_command(list_command("machines", "List the machines.", _MACHINE_COLUMNS))
machine.add_command(
    archive_command("machine", "Take a retired machine out of the lists. Its punches are kept.")
)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--company", default="", help="For a file that has no such column.")
@click.option("--dry-run", is_flag=True, help="Check it, and change nothing.")
@json_option
def import_(file: IO[bytes], company: str, dry_run: bool, as_json: bool) -> None:
    """Add branches and machines from a CSV file: all of it, or none.

    Its columns are company, branch, zone, name, brand, serial, path, host, port, username,
    password, mac, calls_from and read_every. Only branch is always needed.
    """
    result = submit_hub_request(requests.ImportFleet(file.read(SIZE_MAX + 1), company, dry_run))
    result.lines += [f"  New company: {name}" for name in result.data.get("new_companies", ())]
    result.lines += [
        f"  New branch: {owner}, {name} ({zone})"
        for owner, name, zone in result.data.get("new_branches", ())
    ]
    print_result(result, as_json)
