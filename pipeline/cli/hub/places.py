"""The hub's commands for companies, their destinations and their branches."""

import tomllib
from typing import IO

import click

from punchlog.adapters.config.settings_file import SIZE_MAX, decode_settings, parse_settings
from punchlog.events.failures import UsageError
from punchlog.pipeline.cli.common import json_option, parse_day
from punchlog.pipeline.cli.hub import common
from punchlog.pipeline.cli.hub.common import Columns, list_command, run_on_hub, submit_hub_request
from punchlog.pipeline.cli.submitting import print_result
from punchlog.pipeline.hub import requests


@click.group()
def company() -> None:
    """Add companies, and choose where their punches go."""


@company.command("add")
@click.argument("name")
@json_option
def add_company(name: str, as_json: bool) -> None:
    """Add a company."""
    run_on_hub(requests.SaveCompany(name), as_json)


@company.command()
@click.argument("company")
@click.argument("name")
def rename(company: str, name: str) -> None:
    """Give a company another name."""
    run_on_hub(requests.SaveCompany(name, company))


@company.command()
@click.argument("company")
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--none", is_flag=True, help="Keep its punches on the hub only.")
@click.option(
    "--from", "first_day", type=parse_day, metavar="DATE", help="Leave earlier punches on the hub."
)
def destination(company: str, file: IO[bytes] | None, none: bool, first_day: str | None) -> None:
    """Send a company's punches to the [destination] in a TOML file, as in punchlog.toml.

    It gets all the punches that have gone nowhere yet. FILE may be - for standard input.
    """
    if bool(file) == none:
        raise click.UsageError("Give a FILE, or --none.")
    table = None
    if file:
        text = decode_settings(file.read(SIZE_MAX + 1), file.name)
        parse_settings(text, file.name)
        table = tomllib.loads(text).get("destination")
        if table is None:
            raise UsageError(f"{file.name} has no [destination].")
    run_on_hub(requests.SetDestination(company, table, first_day))


@company.command()
@click.argument("company", default="")
def check(company: str) -> None:
    """Try a company's destination and its keys. It sends no punch."""
    run_on_hub(requests.CheckDestination(company))


@company.command()
@click.argument("company", default="")
@click.option("--accept", is_flag=True, help="Keep what was changed at the destination as it is.")
@json_option
def reconcile(company: str, accept: bool, as_json: bool) -> None:
    """Compare a company's destination with the logs now, as the hub does each day.

    Ends with 1 while there are differences.
    """
    result = submit_hub_request(requests.CompareDestination(company, accept))
    if differences := result.data["differences"]:
        result.problems.append(f"Differences: {len(differences):,}. `punchlog hub status` advises.")
    print_result(result, as_json)


_COMPANY_COLUMNS: Columns = {"Company": "name", "Destination": "destination", "Folder": "folder"}
company.add_command(list_command("companies", "List the companies.", _COMPANY_COLUMNS))
company.add_command(
    common.archive_command(
        "company", "Take a company that has left out of the lists. Its punches are kept."
    )
)


@click.group()
def branch() -> None:
    """Add a company's offices."""


@branch.command("add")
@click.argument("name")
@common.company_option
@click.option("--zone", required=True, help="Its time zone, such as Asia/Kolkata.")
@json_option
def add_branch(name: str, company: str, zone: str, as_json: bool) -> None:
    """Add a branch."""
    run_on_hub(requests.SaveBranch(name, zone, company), as_json)


@branch.command("change")
@click.argument("branch")
@click.option("--name", default="", help="Its new name.")
@click.option("--zone", default="", help="For the machines that are added from now on.")
def change_branch(branch: str, name: str, zone: str) -> None:
    """Change a branch."""
    run_on_hub(requests.SaveBranch(name, zone, branch=branch))


_BRANCH_COLUMNS: Columns = {"Company": "company", "Branch": "name", "Zone": "zone", "Id": "id"}
branch.add_command(list_command("branches", "List the branches.", _BRANCH_COLUMNS))
branch.add_command(
    common.archive_command("branch", "Take a closed branch out of the lists. Its punches are kept.")
)

_ARCHIVED_COLUMNS: Columns = {"Kind": "what", "Name": "name", "Of": "place", "Id": "id"}


@click.command()
@common.only_company_option
@json_option
def archived(company: str, as_json: bool) -> None:
    """List the archived companies, branches and machines."""
    common.say_list("archived", common.query_hub("archived", company), _ARCHIVED_COLUMNS, as_json)
