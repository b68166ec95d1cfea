"""The hub's commands for accounts, API tokens and alerts."""

import click

from punchlog.pipeline.cli.common import json_option
from punchlog.pipeline.cli.hub.common import Columns, company_option, list_command, run_on_hub
from punchlog.pipeline.hub import requests

_ask_option = click.option("--ask", "is_asked", is_flag=True, help="Type it. Default: make one up.")


def _ask_secret(is_asked: bool, what: str = "Password") -> str:
    return str(click.prompt(what, hide_input=True, err=True)) if is_asked else ""


@click.group()
def account() -> None:
    """Say who may sign in."""


@account.command("add")
@click.argument("name")
@click.option("--company", default="", help="Limit it to this one.")
@click.option("--read-only", is_flag=True, help="It may look, and change nothing.")
@_ask_option
@json_option
def add_account(name: str, company: str, read_only: bool, is_asked: bool, as_json: bool) -> None:
    """Add an account, and show its password."""
    run_on_hub(requests.SaveAccount(name, _ask_secret(is_asked), company, read_only), as_json)


@account.command()
@click.argument("name")
@_ask_option
@json_option
def password(name: str, is_asked: bool, as_json: bool) -> None:
    """Give an account a new password, which signs it out everywhere."""
    run_on_hub(requests.SetPassword(name, _ask_secret(is_asked)), as_json)


@account.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove an account."""
    run_on_hub(requests.RemoveAccount(name))


_ACCOUNT_COLUMNS: Columns = {
    "Account": "name",
    "Company": lambda row: row["company"] or "all",
    "May": lambda row: "read" if row["read_only"] else "read and change",
}
account.add_command(list_command("accounts", "List the accounts.", _ACCOUNT_COLUMNS))


@click.group()
def token() -> None:
    """Let a program read one company's punches."""


@token.command("add")
@click.argument("name")
@company_option
@click.option(
    "--strict-times", is_flag=True, help="BioTime API: filter by punch time only, not by arrival."
)
@click.option(
    "--raw-states", is_flag=True, help="BioTime API: give in and out as the machines recorded them."
)
@click.option("--metrics", is_flag=True, help="Read the whole hub's /metrics, and no punches.")
@json_option
def add_token(
    name: str, company: str, strict_times: bool, raw_states: bool, metrics: bool, as_json: bool
) -> None:
    """Make a token, and show it once."""
    run_on_hub(requests.IssueToken(name, company, strict_times, raw_states, metrics), as_json)


@token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Refuse a token from now on."""
    run_on_hub(requests.RevokeToken(name))


_TOKEN_COLUMNS: Columns = {
    "Token": "name",
    "Company": lambda row: row["company"] or "(metrics only)",
    "Made by": lambda row: row["made_by"] + (" (account removed)" if row["orphaned"] else ""),
}
token.add_command(list_command("tokens", "List the tokens.", _TOKEN_COLUMNS))


@click.command()
@click.argument("url", required=False)
@click.option("--off", is_flag=True, help="Send none.")
@click.option("--sign", is_flag=True, help="Ask for a whsec_ secret, and sign them with it.")
def alerts(url: str | None, off: bool, sign: bool) -> None:
    """Post to a webhook when something needs attention, and when it is over."""
    if bool(url) == off:
        raise click.UsageError("Give a URL, or --off.")
    run_on_hub(requests.SetAlertWebhook(url or "", _ask_secret(sign, "Secret")))
