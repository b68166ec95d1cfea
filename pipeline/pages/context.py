"""What a page's handlers and templates work with, and the rules that every form keeps.

- A change that can be tried goes through `try_then_save`. Nothing is saved if the trial fails, or
  if the person has pressed Cancel meanwhile.
- An action that raises `PunchlogError` gets its form back, with what was typed, and with the error
  beside its field.
- An action that cannot be undone calls `confirm`, which first shows what it will do.
- An action gives its result to `report`, and the next page shows it.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

from msgspec import Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response

from punchlog.events.problems import Message, Problem
from punchlog.pipeline.pages.forms import File, Form, fields_of
from punchlog.pipeline.pages.rendering import link, render_template
from punchlog.pipeline.runtime.requests import Result

ASKED_LENGTH_MAX = 200
# The remedies that are followed on a machine's page "People and backup". Each has its serial.
_PEOPLE_REMEDIES = (
    "cancel_changes",
    "back_up_machine",
    "restore_machine",
    "hub_restore_machine",
    "restore_or_forget",
    "clear_log",
)

T = TypeVar("T")


class PageMessage(Struct, omit_defaults=True):
    """A message as a page shows it, with its buttons, and the machine that it is about."""

    text: str
    # Each button's name and label.
    buttons: list[tuple[str, str]] = []
    machine: str = ""


def machine_of_people_remedy(problem: Problem) -> str:
    """Returns the serial of the machine whose "People and backup" mends a problem, or ""."""
    found = (each for each in problem.remedies if each.code in _PEOPLE_REMEDIES)
    return next((each.values.get("serial", "") for each in found), "")


class ButtonTarget(NamedTuple):
    """Where a message's button leads. With an `action`, it posts a form there."""

    href: str
    action: str = ""


@dataclass
class Question(Exception):
    """Stops an action until the person has agreed to what it will do."""

    title: str
    text: str
    label: str


@dataclass(kw_only=True)
class Session:
    """What is remembered between one browser's requests."""

    # The result of the last action, until a page has shown it.
    result: Result | None = None
    # The file that is being previewed for an import.
    upload: File | None = None
    # Why the last punch was added. The next form offers it again.
    reason: str = ""
    # The backup that was made for this browser to save.
    backup_file: Path | None = None


def is_refresh(request: Request) -> bool:
    """Returns whether this is a page's automatic refresh, which is not activity by the user."""
    return "hx-request" in request.headers


@dataclass(kw_only=True)
class PageContext(ABC):
    """One admitted request for a page. The window and the hub each extend it."""

    # The package that has the site's own templates.
    package: ClassVar[str]

    request: Request
    session: Session
    # The CSRF token that each form must send back.
    token: str
    form: Form
    # What every URL of the site's pages begins with.
    root: str = ""
    # Why the form was not accepted, and whether the page has shown that yet.
    error: Problem | None = None
    is_error_shown: bool = False
    status: int = 200
    # The URL of a file that the browser is to save as soon as the page has loaded.
    download: str = ""
    ids_given: int = 0

    @abstractmethod
    def now(self) -> datetime: ...

    @abstractmethod
    def worded(self, message: Message, machine: str = "") -> PageMessage:
        """Words a message for this site, with buttons in place of commands."""

    @abstractmethod
    def target_of(self, button: str, machine: str) -> ButtonTarget | None:
        """Returns where a message's button leads, or None if it is of no use to this person."""

    @property
    def may_change(self) -> bool:
        """Whether this person may post forms."""
        return True

    def asked(self, key: str) -> str:
        """Returns a query parameter, trimmed and cut to length, or "" if it is absent."""
        return self.request.query_params.get(key, "")[:ASKED_LENGTH_MAX].strip()

    def link(self, path: str, /, **query: object) -> str:
        """Returns the URL of one of this site's pages."""
        return link(self.root + path, **query)

    def here(self, **changes: object) -> str:
        """Returns this page's URL, with `changes` made to its query parameters."""
        # These two are meant for one showing of the page.
        query = dict(self.request.query_params) | {"download": "", "at": ""}
        return link(self.request.url.path, **(query | changes))

    def typed_in(self, action: str, row: str = "") -> Form:
        """Returns the values to refill a form with, if it is the form that was just posted."""
        return self.form if (self.form["do"], self.form["row"]) == (action, row) else Form()

    def new_id(self) -> str:
        """Returns an id for an element, which no other on the page has."""
        self.ids_given += 1
        return f"e{self.ids_given}"

    def take_error(self, field_name: str = "") -> PageMessage | None:
        """Returns the error, once. With `field_name`, only if it is about that field.

        Templates ask for each field, then for the form, and last for the page.
        """
        if not self.error or self.is_error_shown:
            return None
        if field_name and field_name not in fields_of(self.error):
            return None
        self.is_error_shown = True
        return self.worded(self.error, self.asked("serial"))

    async def try_then_save(
        self, trial: Awaitable[T], save: Callable[[T], Awaitable[Result]]
    ) -> Result:
        """Awaits `trial`, and passes what it returns to `save`, unless the person has cancelled.

        Cancel is a link, and a browser that follows a link drops the form's connection.
        """
        tried = await trial
        if await self.request.is_disconnected():
            raise ClientDisconnect
        return self.report(await save(tried))

    def confirm(self, title: str, text: str, label: str) -> None:
        """Returns if the person has agreed to `text`. Otherwise the page asks them."""
        if not self.form["confirmed"]:
            raise Question(title, text, label)

    def report(self, result: Result) -> Result:
        """Keeps an action's result for the next page to show."""
        self.session.result = result
        return result

    def show(self, template: str, **values: object) -> Response:
        """Renders a template, with the last action's result unless this is an automatic refresh."""
        result = None
        if not is_refresh(self.request):
            result, self.session.result = self.session.result, None
        values |= {"v": self, "now": self.now(), "result": result}
        return HTMLResponse(render_template(self.package, template, **values), self.status)


Context = TypeVar("Context", bound=PageContext)


@dataclass(frozen=True)
class Page(Generic[Context]):
    """A page's path, its handler for GET, and the handlers of the forms that are posted to it."""

    path: str
    show: Callable[[Context], Awaitable[Response]]
    # The form's field `do` picks the action. Each returns the URL to go to next, None to stay, or
    # an answer of its own.
    actions: Mapping[str, Callable[[Context], Awaitable[str | Response | None]]] = field(
        default_factory=dict
    )
    file_bytes_max: int = 0

    @property
    def methods(self) -> list[str]:
        return ["GET", "POST"] if self.actions else ["GET"]
