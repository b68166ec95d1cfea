"""Shows the plan of a write to machines, and makes it once a person has agreed."""

import sys

import click
from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.pipeline.cli.common import json_option, option_group
from punchlog.pipeline.cli.submitting import print_result, submit_request
from punchlog.pipeline.cli.workplace import chosen_company
from punchlog.pipeline.console import say, warn
from punchlog.pipeline.machine_users.requests import MachinesRequest

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
plan_options = option_group(
    click.option("--dry-run", is_flag=True, help="Show the plan, and write nothing."),
    yes_option,
    json_option,
)


def confirm(question: str, yes: bool) -> None:
    """Returns if the person agrees. Otherwise the command ends."""
    try:
        is_agreed = yes or click.confirm(question, err=True)
    except click.Abort:
        raise UsageError("Nobody answered, so nothing was changed. Add --yes.") from None
    if not is_agreed:
        say("Nothing was changed.")
        sys.exit(1)


def run_unplanned(request: MachinesRequest, as_json: bool = False) -> None:
    """Carries out a request about a machine that has no plan, on a PC or from a hub."""
    if (company := chosen_company()) is None:
        print_result(submit_request(request), as_json)
        return
    # This is imported late, as a PC's command needs nothing of the hub.
    from punchlog.pipeline.cli.hub import through_pcs

    through_pcs.run(company, request, as_json)


def run_planned(request: MachinesRequest, *, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Carries out a request that has `dry_run`, after showing its plan unless `yes` is given."""
    if (company := chosen_company()) is not None:
        from punchlog.pipeline.cli.hub import through_pcs

        through_pcs.run_planned(company, request, dry_run=dry_run, yes=yes, as_json=as_json)
        return
    if dry_run or not yes:
        plan = submit_request(replace(request, dry_run=True))
        if dry_run:
            print_result(plan, as_json)
            return
        for line in (*plan.lines, *plan.warnings, *plan.problems):
            warn(line)
        confirm("Go ahead?", yes=False)
    result = submit_request(request)
    print_result(result, as_json)
    if any(each["is_waiting"] for each in result.data.get("machines", ())):
        sys.exit(1)
