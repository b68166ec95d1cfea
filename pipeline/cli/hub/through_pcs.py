"""Has the offices' PCs carry out a command on the people on machines, and waits for them."""

import sys
import time

from msgspec import convert, to_builtins

from punchlog.pipeline.cli.hub.common import submit_hub_request
from punchlog.pipeline.cli.planned import confirm
from punchlog.pipeline.console import say, say_json, warn
from punchlog.pipeline.hub import requests
from punchlog.pipeline.machine_users.requests import ChangeOnMachines, MachinesRequest
from punchlog.pipeline.people.requests import SavePerson
from punchlog.stages.hub.people_commands import GroupPart, is_left_waiting

POLL_SECONDS = 0.5
# A PC looks for commands every 30 s, and a large restore takes minutes.
PLAN_SECONDS, WRITE_SECONDS = 180, 900


def run(company: str, request: MachinesRequest, as_json: bool) -> None:
    """Carries out a request that has no plan."""
    _finish(_answers(_ask(company, request)[0]), as_json)


def run_planned(
    company: str, request: MachinesRequest, *, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Shows the PCs' plans, and has those that came written once a person has agreed."""
    group, company = _ask(company, request)
    plans = _answers(group, of_plans=True)
    shown = [each.command.id for each in plans if each.can_go_ahead]
    if dry_run or not shown:
        _finish(plans, as_json)
        return
    warn("\n".join(_lines(plans)))
    saving = None
    if isinstance(request, ChangeOnMachines) and request.change:
        saving = SavePerson(request.change, request.person)
        warn("The staff list is changed too.")
    confirm("Go ahead?", yes)
    submit_hub_request(requests.GoAhead(group, shown))
    if saving:
        saved = submit_hub_request(requests.ForCompany(company, saving))
        (warn if as_json else say)("\n".join(saved.lines))
    _finish(_answers(group), as_json, is_write=True)


def _ask(company: str, request: MachinesRequest) -> tuple[str, str]:
    """Gives the PCs their commands, and returns their group and their company's id."""
    result = submit_hub_request(requests.ThroughPcs(company, request))
    warn("\n".join([*result.warnings, "Waiting for the PC, which looks every 30 s."]))
    return result.data["group"], result.data["company"]


def _answers(group: str, *, of_plans: bool = False) -> list[GroupPart]:
    """Returns a group's parts once each PC has answered, or when the time is up."""
    deadline = time.monotonic() + (PLAN_SECONDS if of_plans else WRITE_SECONDS)
    while True:
        found = submit_hub_request(requests.ShowGroup(group)).data["parts"]
        parts = convert(found, list[GroupPart])
        is_awaited = (e.state == "waiting" and e.command.dry_run == of_plans for e in parts)
        if not any(is_awaited) or time.monotonic() > deadline:
            return parts
        time.sleep(POLL_SECONDS)


def _lines(parts: list[GroupPart]) -> list[str]:
    lines = []
    for part in parts:
        if part.outcome:
            lines += [
                f"{part.pc_name}:",
                *(f"  {line}" for line in part.outcome.lines or ["Done."]),
            ]
        elif part.command.dry_run:
            lines.append(f"{part.pc_name} has sent no plan, so nothing is written there.")
        else:
            lines.append(f"{part.pc_name} has not answered yet. `punchlog hub pc show` will tell.")
    return lines


def _finish(parts: list[GroupPart], as_json: bool, *, is_write: bool = False) -> None:
    """Prints the answers, and exits with 1 if any work is left."""
    if is_write:
        for part in parts:
            # A plan that came after the others were shown was not written.
            if part.command.dry_run and part.can_go_ahead:
                part.outcome = None
    is_ok = all(
        e.outcome and e.outcome.ok and (e.command.dry_run or not is_left_waiting(e.outcome))
        for e in parts
    )
    if as_json:
        say_json({"ok": is_ok, "pcs": to_builtins(parts)})
    else:
        say("\n".join(_lines(parts)))
    if not is_ok:
        sys.exit(1)
