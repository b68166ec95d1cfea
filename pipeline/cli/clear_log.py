"""The `machine clear-log` command."""

import click

from punchlog.pipeline.cli.common import machine_argument
from punchlog.pipeline.cli.planned import plan_options, run_planned
from punchlog.pipeline.runtime.requests import ClearLog


@click.command("clear-log")
@machine_argument
@plan_options
def clear_log(machine: str, **how: bool) -> None:
    """Empty a ZKTeco's own log, after keeping every record.

    Do it out of hours. Older punches are kept and not sent. It ends with 1 if the log stays.
    """
    run_planned(ClearLog(machine), **how)
