"""`machine add`, `list`, `remove`, `replace`, `users` and `set-clock`."""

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


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value}
    host, colon, port = given.get("host", "").partition(":")
    return given | {"host": host, "port": int(port)} if colon and port.isdecimal() else given


def _with_serial(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings with the machine's serial: from itself, where it can be asked."""
    from punchlog.events.failures import PunchlogError, UsageError
    from punchlog.events.settings import PULLED_BRANDS
    from punchlog.pipeline.actions import enrolling

    machine, seen = enrolling.checked(settings), look()
    caller = enrolling.serial_of_caller(seen, machine.brand, machine.host)
    is_named = "serial" in settings
    if machine.brand in PULLED_BRANDS or (machine.is_read and not (is_named or caller)):
        info = enrolling.identify(machine, data_folder())
        if is_named and not machine.has_serial(info.serial):
            raise PunchlogError(f"The machine at {machine.host} has the serial {info.serial}.")
        serial = info.serial
    elif is_named:
        serial = machine.serial
    elif not caller:
        raise enrolling.serial_needed(seen, machine.brand)
    else:
        serial = caller
        # It was only a way to point the machine out, and an address that DHCP gave may change.
        settings = {key: value for key, value in settings.items() if key != "host"}
    for known in seen.settings.machines:
        if known.has_serial(serial):
            raise UsageError(f"{serial} is in the settings already, as {known.name!r}.")
    return settings | {"serial": serial}


def _edit(change: Callable[..., None], *arguments: object) -> None:
    from punchlog.adapters.host.disk import SystemDisk
    from punchlog.adapters.host.folder import protect

    folder, disk = data_folder(), SystemDisk()
    protect(folder, disk)
    change(folder, disk, *arguments)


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
    from punchlog.adapters.host.settings_editor import add_machine
    from punchlog.pipeline.actions.requests import Welcome

    settings = _with_serial(_given(options))
    serial = settings["serial"]
    ordered = {"name": serial, "brand": "", "serial": serial} | settings
    _edit(add_machine, ordered)
    say(f"Added {ordered['name']}, with the serial {serial}.")
    tell(ask(Welcome(serial)))


@machine_group.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the machines in the settings."""
    seen = look()
    rows = []
    for machine in seen.settings.machines:
        first_seen_in = seen.replica(machine.serial).state.profile.known_zone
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
    from punchlog.adapters.host.settings_editor import remove_machine
    from punchlog.pipeline.actions.requests import ApplySettings
    from punchlog.pipeline.settings import find_machine

    found = find_machine(machine, look().settings)
    _edit(remove_machine, found.serial)
    say(f"Removed {found.name}. Its log stays.")
    tell(ask(ApplySettings()))


@machine_group.command()
@machine_argument
@click.argument("host", required=False)
@connection_options
def replace(machine: str, **options: Any) -> None:
    """Give a machine's name and settings to the one that took its place.

    HOST and the options are needed only where the new machine differs. It gets a log of its own.
    """
    from msgspec import to_builtins

    from punchlog.adapters.host.settings_editor import change_machine
    from punchlog.pipeline.actions.requests import Welcome
    from punchlog.pipeline.settings import find_machine

    seen = look()
    old, changes = find_machine(machine, seen.settings), _given(options)
    first_seen_in = seen.replica(old.serial).state.profile.known_zone
    if first_seen_in and not old.zone:
        changes["zone"] = first_seen_in
    inherited = {key: value for key, value in to_builtins(old).items() if value and key != "serial"}
    serial = _with_serial(inherited | changes)["serial"]
    _edit(change_machine, old.serial, changes | {"name": old.name, "serial": serial})
    say(f"{old.name} is now the machine with the serial {serial}. The log of {old.serial} stays.")
    tell(ask(Welcome(serial, replaces=old.serial)))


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
