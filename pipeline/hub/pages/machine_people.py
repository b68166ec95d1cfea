"""The hub's side of the people on machines, which it reaches through their PCs."""

import msgspec
from msgspec import Struct

from punchlog.events.fleet import MachineRow
from punchlog.events.protocol import Count, Outcome, PeopleStatus
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions.machine_users import why_not_from_hub
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.hub.pages.wording import outcome_lines
from punchlog.pipeline.machine_users.requests import CountUsers, MachinesRequest
from punchlog.pipeline.pages.screens.machine_source import MachineSource, PeopleMachine, PlanPart
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub.people_commands import group_parts, is_left_waiting
from punchlog.stages.state import State


class CompanyMachines(MachineSource):
    """The machines of one company, which the user may see."""

    takes_secrets = False

    def __init__(self, visit: HubContext, company: str) -> None:
        self._visit, self._company = visit, company

    async def machines(self) -> list[PeopleMachine]:
        fleet = self._visit.hub.fleet
        rows = sorted(fleet.machines_in(self._company), key=lambda r: (not r.is_active, r.name))
        has_branches = len({row.branch for row in rows}) > 1
        return [self._machine(row, has_branches) for row in rows]

    def _machine(self, row: MachineRow, names_branch: bool) -> PeopleMachine:
        hub, view = self._visit.hub, self._visit.view
        pc = view.pcs.get(row.connector)
        health = pc.health_of(row) if pc else None
        return PeopleMachine(
            row.serial,
            f"{row.name}, {hub.fleet.branches[row.branch].name}" if names_branch else row.name,
            row.brand,
            row.is_active,
            why_not_from_hub(hub, row),
            (health.people or PeopleStatus()) if health else None,
            view.state_of(row) or State(),
            row.connector,
        )

    async def do(self, request: MachinesRequest) -> None:
        result = await self._visit.do(requests.ThroughPcs(self._company, request))
        if isinstance(request, CountUsers):
            # The page itself names the machines that cannot be asked.
            result.warnings = []

    async def plan(self, request: MachinesRequest) -> str:
        result = await self._visit.perform(requests.ThroughPcs(self._company, request))
        return str(self._visit.report(result).data["group"])

    async def parts(self, plan: str) -> list[PlanPart]:
        return [
            PlanPart(
                f"On {each.pc_name}",
                _as_result(each.outcome) if each.outcome else None,
                each.command.id if each.can_go_ahead else "",
                is_written=not each.command.dry_run,
                is_expired=each.state == "expired",
            )
            for each in group_parts(self._visit.view_of(self._company), plan)
        ]

    async def go_ahead(self, plan: str, shown: list[str]) -> bool:
        await self._visit.perform(requests.GoAhead(plan, shown))
        return False


class _LineCounts(Struct):
    """How many of an outcome's first lines are problems, and how many of its last are warnings."""

    problems: Count = 0
    warnings: Count = 0


def _as_result(outcome: Outcome) -> Result:
    lines, result = outcome_lines(outcome), Result(data={"is_waiting": is_left_waiting(outcome)})
    try:
        counts = msgspec.convert(outcome.data, _LineCounts)
    except msgspec.ValidationError:
        # A PC may send any JSON, and the lines can be shown without it.
        counts = _LineCounts()
    problems = counts.problems or (0 if outcome.ok else len(lines))
    for at, line in enumerate(lines):
        if at < problems:
            result.add_problem(line)
        elif at >= len(lines) - counts.warnings:
            result.add_warning(line)
        else:
            result.add_line(line)
    return result
