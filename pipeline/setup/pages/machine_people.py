"""The window's side of the people on machines."""

from secrets import token_hex

from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.pipeline.machine_users.access import why_not_written
from punchlog.pipeline.machine_users.requests import CountUsers, MachinesRequest
from punchlog.pipeline.pages.screens.machine_source import MachineSource, PeopleMachine, PlanPart
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.setup.context import SetupContext
from punchlog.pipeline.setup.pages.context import ShownPlan, WindowContext
from punchlog.stages.features.people_status import people_status


class PcMachines(MachineSource):
    """This PC's machines. The session keeps one plan, with its request."""

    takes_secrets = True

    def __init__(self, visit: WindowContext, store: ReadOnlyStore) -> None:
        self._visit, self._store = visit, store

    async def machines(self) -> list[PeopleMachine]:
        return await self._visit.run(lambda window: _machines(self._store))

    async def do(self, request: MachinesRequest) -> None:
        result = await self._visit.do(SetupContext.ask, request)
        if isinstance(request, CountUsers):
            # The page itself names the machines that cannot be asked.
            result.warnings = []
            result.lines = [] if result.problems else ["The machines have been read."]
        elif result.data.get("lost"):
            # The page says so too, beside the buttons that mend it.
            result.problems = []

    async def plan(self, request: MachinesRequest) -> str:
        result = await self._visit.run(SetupContext.ask, replace(request, dry_run=True))
        self._visit.session.plan = plan = ShownPlan(token_hex(8), request, result)
        return plan.id

    async def parts(self, plan: str) -> list[PlanPart]:
        if not (kept := self._visit.session.plan) or kept.id != plan:
            return []
        # A plan that refuses some people may still be written for the others.
        can_go_ahead = "machines" in kept.result.data or not kept.result.problems
        return [PlanPart("", kept.result, plan if can_go_ahead else "")]

    async def go_ahead(self, plan: str, shown: list[str]) -> bool:
        session = self._visit.session
        if not (kept := session.plan) or kept.id != plan:
            raise UsageError("That plan has been carried out already, or is out of date.")
        # It is taken first, so that a form which is sent twice writes once.
        session.plan = None
        await self._visit.do(SetupContext.ask, kept.request)
        return True


def _machines(store: ReadOnlyStore) -> list[PeopleMachine]:
    listed, found = {each.serial: each for each in store.settings.machines}, []
    for serial in dict.fromkeys([*listed, *store.serials()]):
        machine, state = listed.get(serial), store.replica(serial).state
        name = machine.name if machine else state.profile.name or serial
        why_not = why_not_written(machine) if machine else f"{name} has been removed."
        brand, status = machine.brand if machine else "", people_status(state.users)
        found.append(PeopleMachine(serial, name, brand, bool(machine), why_not, status, state))
    return found
