"""What the screens of the people on machines need from a site: its machines, and how to ask."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from punchlog.events.protocol import PeopleStatus
from punchlog.events.user_changes import Credentials
from punchlog.pipeline.machine_users.requests import MachinesRequest
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.state import State


@dataclass
class PeopleMachine:
    """A machine, with the people who are known to be on it."""

    serial: str
    name: str
    brand: str
    is_active: bool
    # Why its people cannot be read or written from this site, or "".
    why_not: str
    # None if its PC has not said.
    status: PeopleStatus | None
    state: State
    # On a hub: the id of its PC. Only the machines of one PC can share what is enrolled.
    pc: str = ""

    @property
    def users(self) -> dict[str, Credentials | None]:
        """By staff number. Until the people have been counted, only their names are known."""
        known = self.state.users
        return (
            {**known.credentials} if known.counted_at else dict.fromkeys(self.state.profile.names)
        )


@dataclass
class PlanPart:
    """What one PC says that it will do, or on a hub, has done."""

    # The PC's name, on a hub.
    heading: str
    # None until the PC has answered.
    result: Result | None
    # What the form sends back, to say that this plan was shown. Empty if it cannot be written.
    key: str = ""
    is_written: bool = False
    is_expired: bool = False


class MachineSource(ABC):
    """Gives one request the machines of an office or a company. Methods raise `PunchlogError`."""

    # Whether a PIN or a card's number may be typed on this site.
    takes_secrets: ClassVar[bool]

    @abstractmethod
    async def machines(self) -> list[PeopleMachine]:
        """Returns the machines, with those that are out of use."""

    @abstractmethod
    async def do(self, request: MachinesRequest) -> None:
        """Carries out a request that has no plan, and has the next page show how that stands."""

    @abstractmethod
    async def plan(self, request: MachinesRequest) -> str:
        """Asks for a write's plan, and returns the plan's id."""

    @abstractmethod
    async def parts(self, plan: str) -> list[PlanPart]:
        """Returns a plan, or nothing if it is no longer kept."""

    @abstractmethod
    async def go_ahead(self, plan: str, shown: list[str]) -> bool:
        """Writes the parts with these keys, and returns whether the outcome is known already."""
