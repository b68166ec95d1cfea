"""The `punch` commands, which record a forgotten punch and withdraw a wrong one."""

import click

from punchlog.pipeline.cli.common import json_option, machine_option, parse_day
from punchlog.pipeline.cli.submitting import print_result, remind_to_send
from punchlog.pipeline.cli.workplace import chosen_company, submit_change
from punchlog.pipeline.people.requests import AddPunch, VoidPunch

_STATUSES = {"in": 0, "out": 1}
_reason_option = click.option("--reason", required=True, help="Why. It is kept, with who and when.")


@click.group()
def punch() -> None:
    """Record a forgotten punch, or withdraw a wrong one."""


@punch.command()
@click.argument("staff")
@click.argument("time")
@_reason_option
@machine_option()
@click.option("--direction", type=click.Choice(list(_STATUSES)), help="Default: their usual key.")
@json_option
def add(
    staff: str, time: str, reason: str, machine: str | None, direction: str | None, as_json: bool
) -> None:
    """Record a forgotten punch, at a TIME like "2026-03-02 18:00".

    It is delivered like any other, as from the machine that the person uses at that time of day.
    """
    status = _STATUSES.get(direction or "")
    result = submit_change(AddPunch(staff, time, reason, machine or "", status))
    if chosen_company() is None:
        remind_to_send(result)
    print_result(result, as_json)


@punch.command()
@click.argument("punch_id", metavar="ID")
@_reason_option
@click.option("--date", type=parse_day, metavar="DATE", help="Its date, to find it sooner.")
@json_option
def void(punch_id: str, reason: str, date: str | None, as_json: bool) -> None:
    """Withdraw a punch. `report --staff PERSON --explain` shows each punch's ID."""
    print_result(submit_change(VoidPunch(punch_id, reason, date or "")), as_json)
