"""`machine add`, `list`, `remove`, `replace`, `find`, `users` and `set-clock`."""

from collections.abc import Callable
from typing import Any

import click

from punchlog.pipeline.cli.common import (
    F,
    ask,
    data_folder,
    json_option,
    look,
    machine_argument,
    tell,
)
from punchlog.pipeline.cli.output import say, say_json, table
from punchlog.pipeline.cli.searching import further_option

_BRANDS = ("zkteco", "hikvision", "dahua", "adms", "sintech", "file")


@click.group("machine")
def machine_group() -> None:
    """Add, list, replace and look after machines."""


def connection_options(command: F) -> F:
    options: tuple[Callable[[F], F], ...] = (
        click.option("--port", type=click.IntRange(1, 65535), help="Default: the brand's."),
        click.option("--username", help="For Hikvision and Dahua. Default: admin."),
        click.option(
            "--password",
            envvar="PUNCHLOG_MACHINE_PASSWORD",
            show_envvar=True,
            help="For ZKTeco, the comm key.",
        ),
        click.option("--serial", help="For a machine that cannot be asked. For Sintech, its MAC."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@machine_group.command()
@click.argument("host", required=False)
@click.option("--brand", required=True, type=click.Choice(_BRANDS, case_sensitive=False))
@click.option("--name", help="Default: its serial.")
@connection_options
@click.option("--zone", help="Such as Asia/Kolkata. Default: this PC's.")
@click.option("--udp", is_flag=True, help="ZKTeco: do not try TCP first.")
@click.option("--swap-status", is_flag=True, help="ZKTeco: it swaps the status and verify fields.")
@click.option("--https", is_flag=True, help="Hikvision and Dahua: use HTTPS.")
def add(**options: Any) -> None:
    """Connect to a machine, learn its serial, and save it.

    Punches that it holds already are not sent until `punchlog backfill` asks for them.
    """
    from punchlog.pipeline.actions import enrolling

    tell(enrolling.add(data_folder(), options, ask))


@machine_group.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the machines in the settings, each at the address where it is read."""
    from punchlog.stages.decisions.whereabouts import located

    seen = look()
    rows = []
    for listed in seen.settings.machines:
        state = seen.replica(listed.serial).state
        machine, first_seen_in = located(listed, state), state.profile.known_zone
        row = {key: getattr(machine, key) for key in ("name", "serial", "brand", "host", "port")}
        rows.append(row | {"zone": machine.zone or first_seen_in or None})
    if as_json:
        say_json({"machines": rows})
    elif rows:
        cells = ([str(value or "") for value in row.values()] for row in rows)
        say(table([key.capitalize() for key in rows[0]], cells))
    else:
        say("No machines yet. Add one with `punchlog machine add`.")


@machine_group.command()
@machine_argument
def remove(machine: str) -> None:
    """Stop reading a machine. Its log stays, and its queue is still sent."""
    from punchlog.pipeline.actions import enrolling

    tell(enrolling.remove(data_folder(), machine, ask))


@machine_group.command()
@machine_argument
@click.argument("host", required=False)
@connection_options
def replace(machine: str, **options: Any) -> None:
    """Give a machine's name and settings to the one that took its place.

    HOST and the options are needed only where the new machine differs. It gets a log of its own.
    """
    from punchlog.pipeline.actions import enrolling

    tell(enrolling.succeed(data_folder(), machine, options, ask))


@machine_group.command()
@machine_argument
@further_option
@click.option("--new-card", is_flag=True, help="It has another network card, as Wi-Fi for cable.")
@json_option
def find(machine: str, further: bool, new_card: bool, as_json: bool) -> None:
    """Look for a machine whose address has changed, and read it there from now on."""
    from punchlog.pipeline.whereabouts.requests import Find

    tell(ask(Find(machine, further, new_card)), as_json)


@machine_group.command()
@machine_argument
@json_option
def users(machine: str, as_json: bool) -> None:
    """List the people who are enrolled on a machine."""
    from punchlog.pipeline.actions.requests import ListUsers

    result = ask(ListUsers(machine))
    if not result.problems:
        rows = ((user["staff"], user["name"]) for user in result.data["users"])
        result.lines.append(table(("Staff", "Name"), rows))
    tell(result, as_json)


@machine_group.command("set-clock")
@machine_argument
def set_clock(machine: str) -> None:
    """Read a machine, and then set its clock."""
    from punchlog.pipeline.actions.requests import SetClock

    tell(ask(SetClock(machine)))


COMMANDS = (machine_group,)
