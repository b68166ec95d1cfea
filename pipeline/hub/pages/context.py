"""One signed-in request for a page of the hub, with the helpers that handlers and templates use."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from punchlog.events.fleet import Branch, Company
from punchlog.events.problems import Message, as_problem
from punchlog.events.protocol import Outcome
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions.perform import perform
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.pages.sessions import BrowserSession, BrowserSessions
from punchlog.pipeline.hub.pages.wording import WORDING, outcome_lines
from punchlog.pipeline.pages.context import (
    ButtonTarget,
    PageContext,
    PageMessage,
    is_refresh,
    machine_of_people_remedy,
)
from punchlog.pipeline.pages.rendering import link
from punchlog.pipeline.runtime.requests import ActionRequest, Result
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.overview import HubOverview
from punchlog.stages.hub.tables import CommandLine, command_lines

FOLLOWED_COMMANDS_MAX = 3
_MENDED_UNDER_PEOPLE = ("see_people", "add_person")


@dataclass(kw_only=True)
class HubContext(PageContext):
    """Gives a page the hub, as far as the signed-in person may see and change it."""

    package = __package__

    hub: Hub
    # The hub's address, as PCs and people reach it.
    url: str
    sessions: BrowserSessions
    session: BrowserSession
    renewed_cookie: str = ""

    def now(self) -> datetime:
        return self.hub.now()

    def worded(self, message: Message, machine: str = "") -> PageMessage:
        problem = as_problem(message)
        is_of_people = any(each.code in _MENDED_UNDER_PEOPLE for each in problem.remedies)
        buttons, serial = [("people", "People")] * is_of_people, machine_of_people_remedy(problem)
        buttons += [("backup", "People and backup")] * bool(serial)
        return PageMessage(str(problem.reworded(WORDING)), buttons, serial)

    def target_of(self, button: str, machine: str) -> ButtonTarget | None:
        if button == "people":
            return ButtonTarget(link("/people", place=self.asked("place")))
        row = self.hub.fleet.machine(machine)
        if not (row and self.actor.sees(row.company)):
            return None
        if button == "waiting":
            return ButtonTarget(link("/waiting", q=row.serial))
        if button == "backup":
            return ButtonTarget(link("/machine/people", place=row.company, serial=row.serial))
        if button == "sending":
            return ButtonTarget(f"/companies/{row.company}")
        return ButtonTarget(f"{link('/machine', serial=row.serial)}#{button}")

    @property
    def may_change(self) -> bool:
        return not self.actor.is_read_only

    @cached_property
    def actor(self) -> Actor:
        return Actor.of(self.session.account)

    @cached_property
    def view(self) -> HubOverview:
        return self.view_of(self.actor.company)

    def view_of(self, company: str) -> HubOverview:
        """Returns the state of one company, or of all, with advice in the pages' words."""
        return replace(self.hub.overview(replace(self.actor, company=company)), wording=WORDING)

    def lines_of(self, outcome: Outcome | None) -> list[str]:
        """Returns a PC's answer to a command in the pages' words."""
        return [self.worded(line).text for line in outcome_lines(outcome)] if outcome else []

    @cached_property
    def all_companies(self) -> list[Company]:
        """The companies that the user may see, with archived ones last."""
        rows = (row for row in self.hub.fleet.companies.values() if row.id in self.hub.companies)
        visible = (row for row in rows if self.actor.sees(row.id))
        return sorted(visible, key=lambda row: (row.is_archived, row.name.casefold()))

    @cached_property
    def all_branches(self) -> list[Branch]:
        """Those companies' branches, with each one's archived ones last."""
        order = {row.id: place for place, row in enumerate(self.all_companies)}
        rows = (row for row in self.hub.fleet.branches.values() if row.company in order)
        return sorted(rows, key=lambda r: (order[r.company], r.is_archived, r.name.casefold()))

    @cached_property
    def companies(self) -> list[Company]:
        return [row for row in self.all_companies if not row.is_archived]

    @cached_property
    def branches(self) -> list[Branch]:
        in_use = {row.id for row in self.companies}
        return [row for row in self.all_branches if row.company in in_use and not row.is_archived]

    def branch_choices(self) -> list[tuple[str, str]]:
        return [(row.id, self.place(row.id)) for row in self.branches]

    def company_choices(self) -> list[tuple[str, str]]:
        return [(row.id, row.name) for row in self.companies]

    def place(self, branch: str) -> str:
        """Returns a branch's name, with its company's if the user sees more than one company."""
        fleet = self.hub.fleet
        return fleet.place(branch) if len(self.companies) > 1 else fleet.branches[branch].name

    def unconfirmed(self) -> int:
        """Returns how many of the PCs that the user sees wait to be confirmed."""
        rows = self.hub.fleet.connectors.values()
        return sum(self.actor.sees(row.company) for row in rows if row.standing == "unconfirmed")

    async def perform(self, request: ActionRequest) -> Result:
        """Carries out a request as the user."""
        return await perform(self.hub, self.actor, request)

    async def do(self, request: ActionRequest) -> Result:
        """Carries out a request, and has the next page show its result.

        If it gives a PC a command, every page then shows how that stands, until it has ended.
        """
        result = self.report(await self.perform(request))
        if isinstance(request, requests.GiveCommand):
            followed = self.session.commands[1 - FOLLOWED_COMMANDS_MAX :]
            self.session.commands = [*followed, (result.data["pc"], result.data["id"])]
        elif isinstance(request, requests.ThroughPcs):
            given = [(pc, command) for pc, command in result.data["commands"]]
            self.session.commands = [*self.session.commands, *given][-FOLLOWED_COMMANDS_MAX:]
        return result

    def outcomes(self) -> list[CommandLine]:
        """Returns how this session's latest commands stand. An ended one shows on one page."""
        session = self.session
        if not is_refresh(self.request):
            session.commands = [each for each in session.commands if each[1] not in session.ended]
        lines = [
            line
            for pc, command in session.commands
            for line in command_lines(self.view, self.view.pcs[pc])
            if line.command.id == command
        ]
        session.ended = {line.command.id for line in lines if line.state != "waiting"}
        return lines
