"""The commands that change the list of machines: `machine add`, `remove` and `replace`.

They stand apart from the other `machine` commands, as they import the machines' readers.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from punchlog.adapters.data_folder.ipc import running_service
from punchlog.events.brands import BRANDS, PULLED_BRANDS, PUSHING_BRANDS
from punchlog.events.failures import Failure, Kind, UsageError
from punchlog.pipeline.actions import enrolling
from punchlog.pipeline.cli.brand_option import BrandChoice
from punchlog.pipeline.cli.common import data_folder, machine_argument, option_group
from punchlog.pipeline.cli.store import read_only_store
from punchlog.pipeline.cli.submitting import print_result, submit_request

connection_options = option_group(
    click.option("--port", type=click.IntRange(1, 65535), help="Default: the brand's."),
    click.option("--username", help="For Hikvision and Dahua. Default: admin."),
    click.option(
        "--password",
        envvar="PUNCHLOG_MACHINE_PASSWORD",
        show_envvar=True,
        help="ZKTeco: the comm key, if it has one. Hikvision and Dahua: that of its web page.",
    ),
    click.option("--serial", help="For a machine that cannot be asked. For Sintech, its MAC."),
)


@click.command()
@click.argument("host", required=False)
@click.option(
    "--brand",
    required=True,
    type=BrandChoice(),
    help="Or the name on its label, such as essl. adms is a ZKTeco or eSSL machine that calls this "
    "PC. file is for USB exports only.",
)
@click.option("--name", help='What you call it, such as "Front door". Default: its serial.')
@connection_options
@click.option("--zone", help="Its time zone, such as Asia/Kolkata. Default: this PC's.")
@click.option("--udp", is_flag=True, help="ZKTeco: do not try TCP first.")
@click.option("--swap-status", is_flag=True, help="ZKTeco: it swaps the status and verify fields.")
@click.option("--https", is_flag=True, help="Hikvision and Dahua: use HTTPS.")
def add(**options: Any) -> None:
    """Connect to a machine, learn its serial, and save it.

    HOST is its address, as its network menu shows it. `punchlog search` finds the address and the
    brand. Punches that it holds already are not sent until `punchlog backfill` asks for them.
    """
    brand = options["brand"]
    if brand in PULLED_BRANDS and not options["host"]:
        advice = "Give the machine's address as HOST. `punchlog search` finds it."
        if brand == "zkteco":
            advice += " If it is to call this PC, from its cloud server menu, give --brand adms."
        raise click.UsageError(advice)
    # Such a machine locks after a few wrong tries, so none is spent on a forgotten option.
    if BRANDS[brand].sign_in == "password" and options["password"] is None and sys.stdin.isatty():
        question = "The password of its web page"
        options["password"] = click.prompt(
            question, "", hide_input=True, show_default=False, err=True
        )
    with _worded_for_options(brand):
        result = enrolling.add(data_folder(), options, submit_request)
    result.warnings += _next_steps(brand)
    print_result(result)


def _next_steps(brand: str) -> Iterator[str]:
    folder, settings = data_folder(), read_only_store().settings
    yield f"Its punches go to {settings.destination.label}. The data folder is {folder.root}."
    if brand in PUSHING_BRANDS:
        port = getattr(settings.relays, f"{brand}_port")
        yield f"In its menu, give this PC's address as its server, with the port {port}."
    if brand not in (*PULLED_BRANDS, *PUSHING_BRANDS):
        yield "`punchlog import` records the files that it writes."
    elif not running_service(folder):
        yield "Start `punchlog run`, and leave it on, to take in new punches."


@contextmanager
def _worded_for_options(brand: str = "") -> Iterator[None]:
    """Rewords errors to name the command's options, and adds advice to a failed connection.

    The messages are written for punchlog.toml, which the person has not edited here.
    """
    try:
        yield
    except UsageError as error:
        problem, field = error.problem, error.problem.field
        if field and (problem.code, field.key) == ("taken", "name"):
            taken = f"Another machine is called {problem.values['value']!r}."
            raise UsageError(f"{taken} Give this one another --name.") from None
        if field and field.key and not field.file and problem.code != "missing":
            option = "HOST" if field.key == "host" else f"--{field.key}"
            raise UsageError(problem.with_field_named(option)) from None
        raise
    except Failure as failure:
        unanswered = (Kind.CONNECT_REFUSED, Kind.CONNECT_RESET, Kind.CONNECT_TIMEOUT)
        if failure.kind == Kind.WRONG_PASSWORD:
            advice = "Give the right one with --password."
        elif failure.kind in (*unanswered, Kind.BAD_REPLY) and brand in PULLED_BRANDS:
            advice = f"If it may be another brand than {brand}, `punchlog search` tells."
        else:
            raise
        raise Failure(failure.kind, f"{failure}\nNothing was saved. {advice}") from None


@click.command()
@machine_argument
def remove(machine: str) -> None:
    """Stop reading a machine. Its log stays, and its queue is still sent."""
    print_result(enrolling.remove(data_folder(), machine, submit_request))


@click.command()
@machine_argument
@click.argument("host", required=False)
@click.option("--brand", type=BrandChoice(), help="If the new one is of another brand.")
@connection_options
def replace(machine: str, **options: Any) -> None:
    """Give a machine's name and settings to the one that took its place.

    HOST and the options are needed only where the new machine differs. It gets a log of its own.
    """
    with _worded_for_options():
        result = enrolling.replace_in_settings(data_folder(), machine, options, submit_request)
    print_result(result)
