"""The events that only the hub has, in its logs of companies, PCs and old agents."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from punchlog.events.facts import ActivityEvent, Event
from punchlog.events.fleet import Change
from punchlog.events.handover import OldAgentStatus
from punchlog.events.privacy import Kept
from punchlog.events.protocol import ActivityLine, HeartbeatRequest, LineRef, Outcome
from punchlog.events.punch import Punch
from punchlog.events.words import count


class UploadReceived(Event, frozen=True, tag="upload_received"):
    connector: str
    batch: str
    new: int
    repeats: int

    def describe(self, name: str) -> str:
        return f"A PC uploaded {count(self.new, 'new punch')}, and {count(self.repeats, 'repeat')}"


class MachineVouched(Event, frozen=True, tag="machine_vouched"):
    """The machine's PC has delivered every punch that the machine recorded before `to`."""

    to: Kept[datetime]
    connector: str

    def describe(self, name: str) -> str:
        return f"The hub has every punch of {name} up to {self.to:%Y-%m-%d %H:%M} UTC"


class Arrival(Struct, frozen=True, array_like=True, gc=False):
    """Punches `first` to `last` of one day, which line `line` of a machine's log made available."""

    line: int
    day: str
    first: int
    last: int

    @property
    def punches(self) -> int:
        return self.last - self.first + 1


class PunchesListed(Event, frozen=True, tag="punches_listed"):
    """New punches were given their places in the one order that the read API serves.

    It goes in a company's own log.
    """

    # Each row is a machine's serial and a range of its punches.
    rows: list[tuple[str, Arrival]]

    def describe(self, name: str) -> str:
        return "Listed new punches for the read API"


class ListingRestarted(Event, frozen=True, tag="listing_restarted"):
    """A machine's earlier rows in the listing are void, and its punches are listed again.

    It goes in a company's own log.
    """

    serial: str
    # Day -> how many punches those rows named.
    days: Kept[dict[str, int]]

    def describe(self, name: str) -> str:
        return "Began to list a machine's punches anew, as a log has lost lines"


class NumberedRun(Struct, frozen=True, array_like=True, gc=False):
    """Punches of one machine and one day that arrived together, and have consecutive ids."""

    serial: str
    # When they reached the hub, on the company's wall clock.
    arrived: str
    punches: list[Punch]
    # One character for each punch: 0 if it is served as an entry, and 1 if as an exit.
    directions: str

    @property
    def day(self) -> str:
        return self.punches[0].time[:10]


class PunchesNumbered(Event, frozen=True, tag="punches_numbered"):
    """Listed punches were given their ids in the BioTime API, from `first` on.

    It goes in a company's own log. It repeats the punches, so that an id keeps its meaning even if
    a machine's log loses lines.
    """

    first: int
    runs: list[NumberedRun]
    # The line of the listing, and the row in that line, from which numbering goes on.
    next_row: tuple[int, int]

    def describe(self, name: str) -> str:
        return "Numbered new punches for the BioTime API"


class KeptPunchesQueued(Event, frozen=True, tag="kept_punches_queued"):
    """All the punches that only the hub had are now queued for a new destination.

    It goes in a company's own log.
    """

    secret: str

    def describe(self, name: str) -> str:
        return "Queued the punches that only the hub had, for a new destination"


class PcReported(Event, frozen=True, tag="pc_reported"):
    """A PC's heartbeat, without its activity, and with only the log heads that the hub accepted."""

    beat: HeartbeatRequest

    def describe(self, name: str) -> str:
        return f"The PC reported, with {count(len(self.beat.problems), 'problem')}"


class ActivityReceived(Event, frozen=True, tag="activity_received"):
    lines: list[ActivityLine]

    def describe(self, name: str) -> str:
        return f"The PC sent {count(len(self.lines), 'activity line')}"


class LogFlagged(ActivityEvent, frozen=True, tag="log_flagged"):
    """One of the PC's logs does not continue from the line that the hub held of it."""

    machine: str
    fault: Kept[Literal["backwards", "forked"]]
    # What the hub held, and what the PC has now.
    held: LineRef
    found: LineRef

    def describe(self, name: str) -> str:
        log = f"The PC's log of {self.machine}" if self.machine else "The PC's own log"
        if self.fault == "backwards":
            return f"{log} went backwards, from line {self.held.line} to {self.found.line}"
        return f"{log} forked: its line {self.held.line} is not the one that it reported"


class FlagsCleared(ActivityEvent, frozen=True, tag="flags_cleared"):
    by: str

    def describe(self, name: str) -> str:
        return "A person has looked at the flagged logs"


class CommandAnswered(Event, frozen=True, tag="command_answered"):
    id: str
    outcome: Outcome

    def describe(self, name: str) -> str:
        return "The PC answered a command"


class NonceKept(Event, frozen=True, tag="nonce_kept"):
    """The nonce of a request that was dated ahead of the hub's clock.

    It is logged because that request could otherwise be replayed after the hub restarts.
    """

    nonce: str
    timestamp: float

    def describe(self, name: str) -> str:
        return "Kept the nonce of a request that was dated ahead"


class OldSettingsTaken(Change, frozen=True, tag="old_settings_taken"):
    """The hub imported an old agent's settings from a PC, which each PC does only once.

    It is saved in one write with the rows that it changed.
    """

    connector: str
    name: str
    entries: int
    changed: int

    def describe(self, name: str) -> str:
        return (
            f"Took the old agent's settings from the PC {self.name}: "
            f"{count(self.entries, 'machine')} listed, and {self.changed} changed"
        )


class OldAgentNamed(Change, frozen=True, tag="old_agent_named"):
    """A PC told the hub which old agent it has."""

    connector: str
    name: str
    agent: str
    # A digest of the agent's ID and its token. Empty for an agent that sends no reports.
    digest: str

    def describe(self, name: str) -> str:
        return f"The PC {self.name} has the old agent {self.agent}"


class OldAgentReplaced(Change, frozen=True, tag="old_agent_replaced"):
    connector: str
    name: str
    agent: str

    def describe(self, name: str) -> str:
        return f"The old agent {self.agent} was stopped, and is replaced by the PC {self.name}"


class OldAgentReported(Event, frozen=True, tag="old_agent_reported"):
    """An old agent reported its status. It goes in the hub's log of the agent's PC."""

    agent: str
    report: Kept[OldAgentStatus]

    def describe(self, name: str) -> str:
        return f"The old agent reported, with {count(self.report.pending)} pending"
