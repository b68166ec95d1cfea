"""The requests that a person can make of the process that writes the logs, and their result."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.problems import Message, Problem, as_problem
from punchlog.stages.ingest.waiting import Selection

# What is being done, how much of it is done, and out of how much (0 when that is not known).
Progress = Callable[[str, int, int], None]
CHECK_SECONDS = 7.0


def ignore_progress(doing: str, done: int, total: int) -> None:
    """Ignores progress reports, for work that nobody watches."""


class ActionRequest(Struct, frozen=True, kw_only=True, tag=True):
    """The base of all requests. A request may be serialised and passed to the running service.

    Its tag is its class's name, unless it states one. During an update, the service may be of
    another version than the command, so a tag must outlast a rename.
    """

    # Who asked.
    by: str = ""


class Sync(ActionRequest, frozen=True):
    """Asks to read every machine and send what is queued."""

    # Whether to leave sending to the service, at its usual pace, because nobody is waiting.
    leaves_sending: bool = False


class Backfill(ActionRequest, frozen=True):
    """Asks to bring in some days of a machine's history."""

    serial: str
    first_day: str
    # Empty means today.
    last_day: str
    leaves_sending: bool = False


class ImportFile(ActionRequest, frozen=True, tag="Import"):
    """Asks to record the punches in a file."""

    serial: str
    name: str
    data: bytes
    day_first: bool | None
    dry_run: bool
    # Whether to skip punches that another machine has. None refuses a file with such punches.
    skips_doubles: bool | None = None
    # A role, such as "staff" -> the heading or the number of its column.
    columns: dict[str, str] = {}
    # In place of `data`: the path of a copy of the file, which may be too large for memory.
    path: str = ""


class UndoImport(ActionRequest, frozen=True):
    """Asks to take back the import of the file with this SHA-256."""

    serial: str
    name: str
    sha256: str
    dry_run: bool = False


class ReadNewMachine(ActionRequest, frozen=True, tag="Welcome"):
    """Asks for the first read of a machine that was added, perhaps in place of another."""

    serial: str
    replaces: str = ""
    # Its settings have just been tried, so a pause after a wrong password no longer applies.
    has_signed_in: bool = False


class ApplySettings(ActionRequest, frozen=True):
    """Asks for changed settings to be put into effect."""


class ListUsers(ActionRequest, frozen=True):
    serial: str


class SetClock(ActionRequest, frozen=True):
    serial: str


class ClearLog(ActionRequest, frozen=True):
    """Asks to empty a ZKTeco's own log, once every record of it is in ours.

    With `dry_run` the result is the plan, and `data` has `records`, `capacity` and `older`.
    Otherwise `data["cleared"]` says whether it was emptied, and is None after a failure.
    """

    serial: str
    dry_run: bool = False


class ResolvePunches(ActionRequest, frozen=True, tag="Move"):
    """Asks to retry, release, restore or dismiss punches that are parked, held or dismissed."""

    state: Literal["parked", "held", "dismissed"]
    selection: Selection
    dismiss: bool = False
    shift: int | Literal["suggested"] = 0
    # In place of a shift: the true time of the first punch, as it was typed.
    first_time: str = ""
    # Release them also with times that the evidence rules out.
    force: bool = False
    # Send them before answering, and say whether the destination took them.
    awaits_sending: bool = False


class AcceptGaps(ActionRequest, frozen=True):
    selection: Selection


class Resend(ActionRequest, frozen=True):
    selection: Selection
    only_missing: bool = False


class Reconcile(ActionRequest, frozen=True):
    selection: Selection
    fix: bool = False
    # Keep the destination's differences as they are.
    accept: bool = False


class SearchNetwork(ActionRequest, frozen=True, tag="Search"):
    """Asks to search the office network for machines.

    `data["found"]` is a list of {brand, model, serial, host, port, known}.

    `model` and `serial` are empty where a machine tells them only after its password.
    """

    # Also look one router away.
    further: bool = False


class Find(ActionRequest, frozen=True):
    """Asks to follow a machine to its new address. `data["found"]` holds it, or is empty."""

    serial: str
    further: bool = False
    # The person knows that it has another network card, as after a change from cable to Wi-Fi.
    new_card: bool = False


class ReachSubnet(ActionRequest, frozen=True, tag="Reach"):
    """Asks for a second address, if a new machine at `host` is on our link in another subnet.

    `data["reached"]` says whether this PC took a second address for it.
    """

    host: str


class Pair(ActionRequest, frozen=True):
    url: str
    code: str
    # The name that the platform shows for this PC. Empty means the computer's own name.
    name: str = ""


class Unpair(ActionRequest, frozen=True):
    """Asks to leave the platform, and keep reading its machines."""


class ContactPlatform(ActionRequest, frozen=True, tag="CheckIn"):
    """Asks the platform now, without waiting for a loop, for the PC's standing and machines."""


class Adopt(ActionRequest, frozen=True):
    """Asks to take over from a Frappe sync tool, or to preview doing so."""

    # The absolute path of local_config.py.
    path: str
    # The file's hash. If it is empty, nothing changes and the result is a preview, whose `data` has
    # the value to put here. That ensures that what is copied is what was shown.
    sha256: str = ""
    logs: str = ""
    service: str = ""
    url: str = ""
    # Labels of machines to leave out.
    without: tuple[str, ...] = ()


class CheckHandover(ActionRequest, frozen=True):
    """Asks to advance each takeover now, as the service does every five minutes."""


class CancelHandover(ActionRequest, frozen=True):
    """Asks to give up an adoption, and keep the tool."""

    # Which one, where there are several: the path that was adopted.
    agent: str = ""


class FinishHandover(ActionRequest, frozen=True):
    """Asks to finish a takeover whose old agent a person has turned off by hand."""

    # Which one, where there are several: its ID, or the path that was adopted.
    agent: str = ""


class Diagnose(ActionRequest, frozen=True):
    """Asks to run the doctor's checks. `data["checks"]` lists them, in the order shown."""

    # Leaves out addresses, paths and errors' own text, for a result that is sent off the PC.
    summaries_only: bool = False
    # How long any one check may take.
    seconds: float = CHECK_SECONDS


class ApplyProxy(ActionRequest, frozen=True):
    """Asks to log that the saved proxy has changed, and to send what was waiting."""


class Update(ActionRequest, frozen=True):
    check_only: bool = False
    # Install the update even if its staged rollout has not reached this office yet.
    early: bool = False


class Result(Struct):
    """What an action tells the person who asked for it.

    Its messages are plain text in the command line's wording, which is all that an older version
    sends or reads during an update. `details` has the data from which a page words them anew.
    """

    lines: list[str] = []
    # Each of these means that work is left.
    problems: list[str] = []
    warnings: list[str] = []
    # Set in place of all the rest when the request itself was wrong.
    usage_error: str = ""
    data: dict[str, Any] = {}
    # A message -> the problem that it was worded from, if there was one.
    details: dict[str, Problem] = {}

    @classmethod
    def of_error(cls, error: PunchlogError) -> "Result":
        """Returns the result of a request that ended in an error."""
        result = cls()
        if isinstance(error, UsageError):
            result.usage_error = result._as_text(error.problem)
        else:
            result.add_problem(error.problem)
        return result

    def add_line(self, message: Message) -> None:
        self.lines.append(self._as_text(message))

    def add_warning(self, message: Message) -> None:
        self.warnings.append(self._as_text(message))

    def add_problem(self, message: Message) -> None:
        self.problems.append(self._as_text(message))

    def add_problems_of(self, other: "Result") -> None:
        for text in other.problems:
            self.add_problem(other.detail(text))

    def detail(self, text: str) -> Problem:
        """Returns one of this result's messages as data."""
        return as_problem(self.details.get(text, text))

    def _as_text(self, message: Message) -> str:
        if isinstance(message, Problem):
            self.details[str(message)] = message
        return str(message)


# Takes the application, its own kind of request, and a `Progress`.
Action = Callable[[Any, Any, Progress], Awaitable[Result]]
Actions = dict[type[ActionRequest], Action]
# Carries out any request. Code below the dispatcher is given one of these.
Perform = Callable[[ActionRequest], Awaitable[Result]]
