"""What the screen that finds punches needs from a site: where to look."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import date

from punchlog.events.protocol import WaitingPunches
from punchlog.pipeline.pages.context import PageContext, PageMessage
from punchlog.pipeline.queries.finding import SearchedLog
from punchlog.stages.ingest.waiting import Selection

# Each option's value and text.
Choices = list[tuple[str, str]]


@dataclass
class Scope:
    """The logs of the chosen place and machine, and what those days of them lack."""

    logs: list[SearchedLog]
    # Words that name the choice, for a file's name.
    names: list[str]
    missing: list[PageMessage]
    # The id of the company or branch, as the form is to show it.
    place: str = ""
    # The machines to suggest in the form.
    machines: Choices = field(default_factory=list)
    # Punches that a hub knows to wait on a PC: their machine's log, the PC's name, the machine's
    # zone there, and the group.
    on_pcs: list[tuple[SearchedLog, str, str, WaitingPunches]] = field(default_factory=list)


class PunchSource(ABC):
    """Gives one request the punches that its user may see."""

    def __init__(self, visit: PageContext) -> None:
        self.visit = visit

    @abstractmethod
    def today(self) -> date: ...

    @abstractmethod
    async def scope(self, place: str, machine: str, days: Selection) -> Scope:
        """Returns where to look. `machine` is a name or a serial. Raises `UsageError`."""

    def places(self) -> dict[str, Choices]:
        """Returns, by company, the places to choose from. A PC has none."""
        return {}

    def state_of(self, log: SearchedLog, number: int, state: str) -> str:
        """Returns a punch's state, which on a hub may also be "kept"."""
        return state

    async def note_download(self) -> None:  # noqa: B027
        """Records that the last scope was downloaded, where there is an audit trail."""
