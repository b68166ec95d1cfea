"""Companies, branches and machines."""

from collections.abc import Callable
from typing import IO, Any

import click

from punchlog.pipeline.cli.common import day, json_option, tell
from punchlog.pipeline.cli.hub.common import ask, company_option, list_command, local_time


@click.group()
def company() -> None:
    """Add companies, and choose where their punches go."""


@company.command("add")
@click.argument("name")
@json_option
def add_company(name: str, as_json: bool) -> None:
    """Add a company."""
    from punchlog.pipeline.hub.requests import SaveCompany

    tell(ask(SaveCompany(name)), as_json)


@company.command()
@click.argument("company")
@click.argument("name")
def rename(company: str, name: str) -> None:
    """Give a company another name."""
    from punchlog.pipeline.hub.requests import SaveCompany

    tell(ask(SaveCompany(name, company)))


@company.command()
@click.argument("company")
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--none", is_flag=True, help="Keep its punches on the hub only.")
@click.option(
    "--from", "first_day", type=day, metavar="DATE", help="Leave earlier punches on the hub."
)
def destination(company: str, file: IO[bytes] | None, none: bool, first_day: str | None) -> None:
    """Send a company's punches to the [destination] in a TOML file, as in punchlog.toml.

    It gets all the punches that have gone nowhere yet. FILE may be - for standard input.
    """
    import tomllib

    from punchlog.adapters.host.settings_file import SIZE_MAX, decode_settings, parse_settings
    from punchlog.events.failures import UsageError
    from punchlog.pipeline.hub.requests import SetDestination

    if bool(file) == none:
        raise click.UsageError("Give a FILE, or --none.")
    table = None
    if file:
        try:
            text = decode_settings(file.read(SIZE_MAX + 1))
            parse_settings(text)
        except UsageError as error:
            raise UsageError(str(error).replace("punchlog.toml", file.name)) from None
        table = tomllib.loads(text).get("destination")
        if table is None:
            raise UsageError(f"{file.name} has no [destination].")
    tell(ask(SetDestination(company, table, first_day or "")))


company.add_command(
    list_command(
        "companies",
        "List the companies.",
        {"Company": "name", "Destination": "destination", "Folder": "folder"},
    )
)


@click.group()
def branch() -> None:
    """Add a company's offices."""


@branch.command("add")
@click.argument("name")
@company_option
@click.option("--zone", required=True, help="Its time zone, such as Asia/Kolkata.")
@json_option
def add_branch(name: str, company: str, zone: str, as_json: bool) -> None:
    """Add a branch."""
    from punchlog.pipeline.hub.requests import SaveBranch

    tell(ask(SaveBranch(name, zone, company)), as_json)


@branch.command("change")
@click.argument("branch")
@click.option("--name", default="")
@click.option("--zone", default="", help="For the machines that are added from now on.")
def change_branch(branch: str, name: str, zone: str) -> None:
    """Change a branch."""
    from punchlog.pipeline.hub.requests import SaveBranch

    tell(ask(SaveBranch(name, zone, branch=branch)))


branch.add_command(
    list_command(
        "branches",
        "List the branches.",
        {"Company": "company", "Branch": "name", "Zone": "zone", "Id": "id"},
    )
)


@click.group()
def machine() -> None:
    """Add, change and retire machines."""


def _machine_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(
        (
            click.option("--branch", help="A name, or Company/Branch."),
            click.option("--name"),
            click.option(
                "--path",
                type=click.Choice(["read", "relay", "direct"]),
                help="Read by a PC, through a PC's relay, or sending by itself.",
            ),
            click.option("--pc", help="Needed when the branch has several."),
            click.option("--host", help="Its address in the office."),
            click.option("--port", type=int),
            click.option("--zone", help="Default: the branch's."),
            click.option("--username"),
            click.option("--password", help="For ZKTeco, the comm key. - asks for it."),
            click.option("--read-every", type=float, metavar="SECONDS"),
            click.option("--set-clock/--no-set-clock", default=None),
            click.option("--udp/--no-udp", default=None),
            click.option("--swap-status/--no-swap-status", default=None),
            click.option("--https/--no-https", default=None),
            click.option("--mac"),
            click.option("--calls-from", help="If it sends by itself: only from this address."),
            click.option("--shared/--not-shared", default=None, help="With another company."),
            json_option,
        )
    ):
        command = option(command)
    return command


def _save(values: dict[str, Any], machine: str, as_json: bool) -> None:
    from punchlog.pipeline.hub.requests import SaveMachine

    if values["password"] == "-":
        values["password"] = click.prompt("Password", hide_input=True, err=True)
    given = {key: value for key, value in values.items() if value is not None}
    tell(ask(SaveMachine(given, machine)), as_json)


@machine.command("add")
@click.argument("serial")
@click.option("--brand", required=True, help="As in punchlog.toml.")
@_machine_options
def add_machine(as_json: bool, **values: Any) -> None:
    """Add a machine. Its PC has it within a minute."""
    _save(values, "", as_json)


@machine.command("change")
@click.argument("machine")
@_machine_options
def change_machine(machine: str, as_json: bool, **values: Any) -> None:
    """Change a machine."""
    _save(values, machine, as_json)


@machine.command()
@click.argument("machine")
def retire(machine: str) -> None:
    """Stop reading a machine. Its punches are kept."""
    from punchlog.pipeline.hub.requests import RetireMachine

    tell(ask(RetireMachine(machine)))


machine.add_command(
    list_command(
        "machines",
        "List the machines.",
        {
            "Company": "company",
            "Branch": "branch",
            "Machine": lambda row: row["name"] + ("" if row["is_active"] else " (retired)"),
            "Serial": "serial",
            "Path": "path",
            "PC": "pc",
            "Last contact": lambda row: local_time(row["last_contact"]),
            "Punches": "punches",
            "Error": "error",
        },
    )
)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--company", default="", help="For a file that has no such column.")
@click.option("--dry-run", is_flag=True, help="Check it, and change nothing.")
@json_option
def import_fleet(file: IO[bytes], company: str, dry_run: bool, as_json: bool) -> None:
    """Add branches and machines from a CSV file: all of it, or none.

    Its columns are company, branch, zone, name, brand, serial, path, host, port, username,
    password, mac, calls_from and read_every. Only branch is always needed.
    """
    from punchlog.adapters.host.fleet_file import SIZE_MAX
    from punchlog.pipeline.hub.requests import ImportFleet

    tell(ask(ImportFleet(file.read(SIZE_MAX + 1), company, dry_run)), as_json)


COMMANDS = (company, branch, machine, import_fleet)
