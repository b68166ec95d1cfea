"""One request for a page of the setup window, with the helpers that handlers and templates use."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from anyio.to_thread import run_sync

from punchlog.events.failures import PunchlogError
from punchlog.events.problems import Message
from punchlog.pipeline.machine_users.requests import MachinesRequest
from punchlog.pipeline.pages.context import ButtonTarget, PageContext, PageMessage, Session
from punchlog.pipeline.pages.forms import File
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.setup.context import Save, SetupContext
from punchlog.pipeline.setup.wording import page_message
from punchlog.stages.office import Json

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)

# A message's button -> the page that it leads to, and the action that it posts there, if any.
_TARGETS = {
    "add": ("/machines/new", ""),
    "backup": ("/machine/people", ""),
    "backups": ("/backups", ""),
    "change": ("/machine", ""),
    "changes": ("/machine/people", ""),
    "clear-log": ("/machine/people", "clear_log"),
    "destination": ("/destination", ""),
    "differences": ("/differences", ""),
    "doctor": ("/help", "check"),
    "find": ("/machine", "find"),
    "gaps": ("/gaps", ""),
    "import": ("/import", ""),
    "older": ("/older", ""),
    "pair": ("/pair", ""),
    "people": ("/people", ""),
    "proxy": ("/proxy", ""),
    "punches": ("/punches", ""),
    "read-all": ("/", "read"),
    "replace": ("/machine", "replace"),
    "resend": ("/resend", ""),
    "restore": ("/machine", ""),
    "restore-people": ("/machine/people", "restore_people"),
    "retry": ("/waiting", "retry_all"),
    "search-further": ("/machines", "search_further"),
    "sending": ("/", ""),
    "service": ("/", "keep_running"),
    "set-clock": ("/machine", "set_clock"),
    "waiting": ("/waiting", ""),
}


class ShownPlan(NamedTuple):
    """A write to machines that waits for the person to agree to its plan."""

    id: str
    request: MachinesRequest
    result: Result


@dataclass(kw_only=True)
class WindowSession(Session):
    """What the window remembers while it is open."""

    # Whether the person is going through the first steps.
    is_setting_up: bool = False
    # The machines that the last search found, and the last checks of the doctor.
    found: Result | None = None
    checks: Json | None = None
    support_file: File | None = None
    plan: ShownPlan | None = None
    # How often a page has asked for the first punch, or for this PC to be confirmed.
    polls: int = 0


@dataclass(kw_only=True)
class WindowContext(PageContext):
    """Gives a page this PC's status, and runs the setup operations for it."""

    package = __package__

    window: SetupContext
    read_status: Callable[[], Json]
    session: WindowSession
    # Empty until `look` is called.
    view: Json = field(default_factory=dict)

    def now(self) -> datetime:
        return ReadOnlyStore(self.window.folder).now()

    def worded(self, message: Message, machine: str = "") -> PageMessage:
        return page_message(message, machine)

    def target_of(self, button: str, machine: str) -> ButtonTarget | None:
        path, action = _TARGETS[button]
        if button == "service" and not self.view.get("can_keep_running"):
            return None
        is_its_page = path in ("/machine", "/machine/people")
        if is_its_page and not machine:
            return ButtonTarget(self.link("/machines"))
        is_for_one = is_its_page or path in ("/differences", "/import", "/older", "/resend")
        return ButtonTarget(self.link(path, serial=machine if is_for_one else ""), action)

    async def look(self) -> Json:
        """Returns this PC's status, and keeps it for the templates."""
        self.view = await self.run(lambda window: self.read_status())
        return self.view

    async def run(
        self,
        operation: Callable[Concatenate[SetupContext, P], T],
        /,
        *args: P.args,
        **more: P.kwargs,
    ) -> T:
        """Runs an operation on a thread. Whatever goes wrong is raised as a `PunchlogError`."""
        try:
            work = partial(operation, self.window, *args, **more)
            return await run_sync(work, abandon_on_cancel=True)
        except Exception as error:
            raise _explained(error) from None

    async def do(
        self,
        operation: Callable[Concatenate[SetupContext, P], Result],
        /,
        *args: P.args,
        **more: P.kwargs,
    ) -> Result:
        """Runs an operation, and has the next page show its result."""
        return self.report(await self.run(operation, *args, **more))

    async def change(
        self,
        trial: Callable[Concatenate[SetupContext, P], Save],
        /,
        *args: P.args,
        **more: P.kwargs,
    ) -> Result:
        """Runs an operation that tries a change, and then saves it unless the person cancelled."""
        tried = self.run(trial, *args, **more)
        return await self.try_then_save(tried, lambda save: self.run(lambda window: save()))


def _explained(error: BaseException) -> PunchlogError:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, PunchlogError):
        return error
    if isinstance(error, OSError):
        fix = "Check that it exists, that you may use it, and that the disk has room."
        return PunchlogError(f"Cannot use {error.filename or 'a file'}: {error.strerror}. {fix}")
    log.error("The window met a fault", exc_info=error)
    return PunchlogError(f"punchlog met a fault ({type(error).__name__}). Please tell support.")
