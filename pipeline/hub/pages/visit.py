"""A page, and one request for it by someone who is signed in."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from punchlog.events.fleet import Branch, Company
from punchlog.pipeline.actions import requests
from punchlog.pipeline.hub.actions.perform import perform
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.pages.drawing import draw, link
from punchlog.pipeline.hub.pages.forms import Form
from punchlog.pipeline.hub.pages.sessions import Session, Sessions
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.overview import Overview

ASKED_LENGTH_MAX = 200


def is_refresh(request: Request) -> bool:
    """A page that brings itself up to date is no sign that someone is there."""
    return "punchlog-refresh" in request.headers


@dataclass
class Visit:
    hub: Hub
    url: str
    request: Request
    sessions: Sessions
    session: Session
    token: str
    form: Form
    # Why the form was not accepted.
    error: str = ""
    status: int = 200
    renewed_cookie: str = ""

    @cached_property
    def actor(self) -> Actor:
        return Actor.of(self.session.account)

    @cached_property
    def view(self) -> Overview:
        return self.hub.overview(self.actor)

    @cached_property
    def companies(self) -> list[Company]:
        rows = (row for row in self.hub.fleet.companies.values() if row.id in self.hub.companies)
        return sorted((r for r in rows if self.actor.sees(r.id)), key=lambda r: r.name.casefold())

    @cached_property
    def branches(self) -> list[Branch]:
        order = {row.id: place for place, row in enumerate(self.companies)}
        rows = (row for row in self.hub.fleet.branches.values() if row.company in order)
        return sorted(rows, key=lambda row: (order[row.company], row.name.casefold()))

    def branch_choices(self) -> list[tuple[str, str]]:
        return [(row.id, self.place(row.id)) for row in self.branches]

    def company_choices(self) -> list[tuple[str, str]]:
        return [(row.id, row.name) for row in self.companies]

    def place(self, branch: str) -> str:
        """With its company only where there is more than one."""
        fleet = self.hub.fleet
        return fleet.place(branch) if len(self.companies) > 1 else fleet.branches[branch].name

    def unconfirmed(self) -> int:
        rows = self.hub.fleet.connectors.values()
        return sum(self.actor.sees(row.company) for row in rows if row.standing == "unconfirmed")

    def asked(self, key: str) -> str:
        return self.request.query_params.get(key, "")[:ASKED_LENGTH_MAX].strip()

    def here(self, **changes: object) -> str:
        return link(self.request.url.path, **(dict(self.request.query_params) | changes))

    def typed_in(self, action: str, row: str = "") -> Form:
        """What to put back into a form, if it is the one that was not accepted."""
        return self.form if (self.form["do"], self.form["row"]) == (action, row) else Form()

    async def do(self, request: requests.Request) -> requests.Result:
        """The next page shows the result."""
        self.session.result = result = await perform(self.hub, self.actor, request)
        return result

    def show(self, template: str, **values: object) -> Response:
        result = None
        if not is_refresh(self.request):
            result, self.session.result = self.session.result, None
        text = draw(template, v=self, now=self.hub.now(), result=result, **values)
        return HTMLResponse(text, self.status)


@dataclass(frozen=True)
class Page:
    path: str
    show: Callable[[Visit], Awaitable[Response]]
    # By the form's field `do`. Each returns where to go next, or None to stay.
    actions: Mapping[str, Callable[[Visit], Awaitable[str | None]]] = field(default_factory=dict)
    file_bytes_max: int = 0
