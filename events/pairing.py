"""The events of a PC's pairing with a platform, and of the platform's commands."""

from datetime import datetime

from punchlog.events.facts import ActivityEvent, Event
from punchlog.events.privacy import Kept
from punchlog.events.protocol import Outcome, kind_title


class Paired(ActivityEvent, frozen=True, tag="paired"):
    platform: str
    connector: str
    by: str

    def describe(self, name: str) -> str:
        return "Paired with a platform"


class Unpaired(ActivityEvent, frozen=True, tag="unpaired"):
    by: str

    def describe(self, name: str) -> str:
        return "Left its platform, and stands alone"


class StandingChanged(ActivityEvent, frozen=True, tag="standing_changed"):
    """What the platform last said of this PC: unconfirmed, confirmed or revoked."""

    standing: Kept[str]

    def describe(self, name: str) -> str:
        return f"The platform has this PC as {self.standing}"


class StartedAnew(ActivityEvent, frozen=True, tag="started_anew"):
    """The platform gave a machine back to this PC, so the machine's start moves to `to`.

    It goes in the machine's log. What the machine recorded while it was away is history.
    """

    to: Kept[datetime]

    def describe(self, name: str) -> str:
        return f"Started anew with {name}, which the platform has given back"


class CommandBegan(Event, frozen=True, tag="command_began"):
    id: str
    kind: Kept[str]
    by: str = ""

    def describe(self, name: str) -> str:
        return f"Began the platform's command: {kind_title(self.kind)}"


class CommandEnded(ActivityEvent, frozen=True, tag="command_ended"):
    id: str
    kind: Kept[str]
    outcome: Outcome

    def describe(self, name: str) -> str:
        verb = "Carried out" if self.outcome.ok else "Met a problem in"
        return f"{verb} the platform's command: {kind_title(self.kind)}"


class CommandReported(Event, frozen=True, tag="command_reported"):
    id: str

    def describe(self, name: str) -> str:
        return "The platform has a command's result"
