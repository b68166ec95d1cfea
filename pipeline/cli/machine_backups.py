"""The `machine` commands that back up and restore a machine's people."""

import click

from punchlog.pipeline.cli.common import json_option, machine_argument
from punchlog.pipeline.cli.planned import (
    confirm,
    plan_options,
    run_planned,
    run_unplanned,
    yes_option,
)
from punchlog.pipeline.machine_users import requests


@click.command()
@machine_argument
@click.option("--off", is_flag=True, help="Turn it off, and destroy the backup.")
@click.option("--forget-lost", is_flag=True, help="Let go of the people whom the machine has lost.")
@yes_option
@json_option
def backup(machine: str, off: bool, forget_lost: bool, yes: bool, as_json: bool) -> None:
    """Back up a machine's people, with their fingers and faces, now and each day.

    Those are biometric data. They are kept encrypted on the office's PC, and never in an export.
    """
    if off:
        confirm(f"Destroy the backup of {machine}?", yes)
        run_unplanned(requests.StopMachineBackup(machine), as_json)
        return
    if forget_lost:
        confirm(f"Destroy what the backup has of those whom {machine} has lost?", yes)
    run_unplanned(requests.BackUpMachine(machine, forget_lost), as_json)


@click.command()
@machine_argument
@click.option("--from", "source", default="", metavar="MACHINE", help="Another machine's backup.")
@plan_options
def restore(machine: str, source: str, **how: bool) -> None:
    """Write a backup's people to a machine.

    The backup is that of the machine which it replaced, or its own. Nobody is written over.
    """
    run_planned(requests.RestoreMachine(machine, source), **how)


@click.command("cancel-changes")
@machine_argument
def cancel_changes(machine: str) -> None:
    """Drop the changes of people that wait for a machine."""
    run_unplanned(requests.CancelUserChanges(machine))
