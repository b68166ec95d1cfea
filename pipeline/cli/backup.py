"""The `backup` and `restore` commands, for the whole data folder of a PC or a hub."""

import os
import sys
from pathlib import Path

import click
import msgspec

from punchlog.adapters.data_folder.daily_backup import load_daily_backup
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.backup import KEEP_DEFAULT, KEEP_MAX
from punchlog.events.clock import utc_text
from punchlog.events.failures import UsageError
from punchlog.pipeline.backup import daily, making
from punchlog.pipeline.cli.common import EXISTING_FILE, NEW_FILE, data_folder, json_option
from punchlog.pipeline.cli.submitting import print_result
from punchlog.pipeline.console import local_time, progress_bar
from punchlog.pipeline.runtime.requests import Result

PASSPHRASE_VARIABLE = "PUNCHLOG_PASSPHRASE"


@click.command()
@click.option("--out", type=NEW_FILE, metavar="FILE", help="Write one backup to this file.")
@click.option(
    "--daily",
    "into",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Make one in this folder now, and each day while the service or the hub runs.",
)
@click.option(
    "--keep",
    type=click.IntRange(1, KEEP_MAX),
    help=f"With --daily: how many to keep. Default: {KEEP_DEFAULT}.",
)
@click.option("--now", is_flag=True, help="Make one more in the daily folder.")
@click.option("--off", is_flag=True, help="Stop the daily backups.")
@json_option
def backup(
    out: Path | None, into: Path | None, keep: int | None, now: bool, off: bool, as_json: bool
) -> None:
    """Back up the whole data folder in one encrypted file, once or daily.

    The passphrase is asked for, unless it is in PUNCHLOG_PASSPHRASE. With no option, this shows how
    the daily backups stand.
    """
    if sum(map(bool, (out, into, now, off))) > 1:
        raise click.UsageError("Give only one of --out, --daily, --now and --off.")
    if keep and not into:
        raise click.UsageError("--keep goes with --daily.")
    folder, passphrase = data_folder(), _passphrase(is_new=True) if out or into else ""
    with progress_bar() as progress:
        if out:
            result = making.back_up(folder, out.expanduser().absolute(), passphrase, progress)
        elif into:
            place = into.expanduser().absolute()
            result = daily.turn_on(folder, place, keep or KEEP_DEFAULT, passphrase, progress)
        elif now:
            result = daily.make_now(folder, progress)
        else:
            result = daily.turn_off(folder) if off else _standing()
    _print(result, as_json)


def _standing() -> Result:
    if not (plan := load_daily_backup(data_folder(), SystemDisk())):
        line = "Daily backups are off. `punchlog backup --daily FOLDER` turns them on."
        return Result([line, "`punchlog backup --out FILE` makes one."], data={"daily": None})
    last = local_time(utc_text(plan.made_at) if plan.made_at else None)
    line = f"Daily backups go to {plan.folder}, which keeps {plan.keep}. Last made: {last}."
    problems = [f"The last try failed. {plan.error}"] if plan.error else []
    return Result([line], problems, data={"daily": msgspec.to_builtins(plan)})


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--replace", is_flag=True, help="Set aside what the data folder has now.")
@click.option("--check", is_flag=True, help="Only see that it opens, and is whole.")
@json_option
def restore(file: Path, replace: bool, check: bool, as_json: bool) -> None:
    """Put a backup in the data folder, on this PC or another.

    The passphrase is asked for, unless it is in PUNCHLOG_PASSPHRASE. An installed service is
    stopped meanwhile. Stop `punchlog run` or the hub yourself.
    """
    # These are imported late, as `backup` needs neither the settings nor the system's services.
    from punchlog.adapters.os.services import system_services
    from punchlog.pipeline.backup import restoring
    from punchlog.pipeline.installer.control import stopped

    passphrase = _passphrase(is_new=False)
    with file.open("rb") as opened, progress_bar() as progress:
        if check:
            result = restoring.check(opened, passphrase, progress)
        else:
            folder, warnings = data_folder(), list[str]()
            pause = stopped(system_services(), folder.root, warnings)
            result = restoring.restore(
                folder, opened, passphrase, progress, replaces=replace, service_stopped=pause
            )
            result.problems += warnings
    _print(result, as_json)


def _print(result: Result, as_json: bool) -> None:
    result.data["warnings"] = result.warnings
    print_result(result, as_json)


def _passphrase(*, is_new: bool) -> str:
    if given := os.environ.get(PASSPHRASE_VARIABLE):
        return given
    if not sys.stdin.isatty():
        raise UsageError(f"Put the passphrase in {PASSPHRASE_VARIABLE}, or run this in a terminal.")
    return str(click.prompt("Passphrase", hide_input=True, confirmation_prompt=is_new, err=True))
