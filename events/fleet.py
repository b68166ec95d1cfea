"""The hub's events, and the rows that they carry.

The hub's own log holds the fleet, and is its audit trail. Each PC has a log of its reports, and
each company a data folder like a PC's. A secret is never in a row: `secret` names it in the vault.
"""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from punchlog.events.facts import Told
from punchlog.events.protocol import COMMANDS, ActivityLine, Beat, Command, Link, Outcome
from punchlog.events.settings import Brand
from punchlog.events.words import count

MachinePath = Literal["read", "relay", "direct"]
PATHS = {"read": "read by a PC", "relay": "through a PC's relay", "direct": "sends by itself"}


class Company(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    # The destination's label, and its sealed settings. With none, punches stay on the hub.
    destination: str = ""
    secret: str = ""
    # Punches of earlier days that only the hub has stay there.
    first_day: str = ""


class Branch(Struct, frozen=True):
    id: str
    company: str
    name: str
    # For the machines that are added to it.
    zone: str


class MachineRow(Struct, frozen=True, omit_defaults=True, kw_only=True):
    serial: str
    company: str
    branch: str
    name: str
    brand: Brand
    zone: str
    path: MachinePath
    # False when the path is a default, or came with an import.
    is_path_chosen: bool = False
    connector: str = ""
    is_active: bool = True
    # Another company's staff use it too, so nothing but a person changes it.
    is_shared: bool = False
    mac: str = ""
    host: str = ""
    port: int | None = None
    username: str = ""
    secret: str = ""
    # For one that sends by itself: the only address that may speak for it.
    calls_from: str = ""
    read_every: float = 60
    set_clock: bool = True
    udp: bool = False
    swap_status: bool = False
    https: bool = False
    # When a PC was first given it.
    since: datetime | None = None
    # PCs that had it, and when each was told that it no longer does.
    former: dict[str, datetime | None] = msgspec.field(default_factory=dict)


class Connector(Struct, frozen=True, omit_defaults=True, kw_only=True):
    id: str
    company: str
    branch: str
    name: str
    public_key: bytes
    # As it was when it paired.
    version: str
    system: str
    sender: str
    paired_at: datetime
    standing: Literal["unconfirmed", "confirmed", "revoked"] = "unconfirmed"


class Account(Struct, frozen=True, omit_defaults=True):
    name: str
    secret: str
    # Empty means all of them.
    company: str = ""
    is_read_only: bool = False


class Token(Struct, frozen=True):
    name: str
    company: str
    secret: str


class Change(Told, frozen=True, kw_only=True):
    """A line of the audit trail."""

    by: str
    # Empty when it concerns the whole hub.
    company: str = ""


class CompanySaved(Change, frozen=True):
    row: Company
    what: Literal["added", "renamed", "destination"]
    PLAIN = "what"

    def told(self, name: str) -> str:
        if self.what == "destination":
            return f"Pointed {self.row.name} at {self.row.destination or 'no destination'}"
        return f"{self.what.capitalize()} the company {self.row.name}"


class BranchSaved(Change, frozen=True):
    row: Branch
    is_new: bool

    def told(self, name: str) -> str:
        return f"{'Added' if self.is_new else 'Changed'} the branch {self.row.name}"


class MachineSaved(Change, frozen=True):
    row: MachineRow
    # The names of the fields. Empty for a new machine.
    changed: list[str] = msgspec.field(default_factory=list)

    def told(self, name: str) -> str:
        machine = f"{self.row.name} ({self.row.serial})"
        if not self.changed:
            return f"Added the machine {machine}, {PATHS[self.row.path]}"
        if "is_active" in self.changed and not self.row.is_active:
            return f"Retired the machine {machine}"
        if self.changed == ["connector"]:
            return f"The machine {machine} has {'a new PC' if self.row.connector else 'no PC now'}"
        words = {"secret": "password", "connector": "PC", "is_active": "being in use"}
        shown = (words.get(key, key.removeprefix("is_").replace("_", " ")) for key in self.changed)
        return f"Changed the machine {machine}: {', '.join(shown)}"


class CodeIssued(Change, frozen=True):
    # Keyed, as six digits are soon tried.
    digest: str
    branch: str
    place: str
    expires: datetime

    def told(self, name: str) -> str:
        return f"Made a pairing code for {self.place}"


class ConnectorPaired(Change, frozen=True):
    row: Connector
    digest: str

    def told(self, name: str) -> str:
        return f"The PC {self.row.name} paired, and waits to be confirmed"


class ConnectorConfirmed(Change, frozen=True):
    connector: str
    name: str

    def told(self, name: str) -> str:
        return f"Confirmed the PC {self.name}"


class ConnectorRevoked(Change, frozen=True):
    connector: str
    name: str

    def told(self, name: str) -> str:
        return f"Revoked the PC {self.name}"


class CommandIssued(Change, frozen=True):
    connector: str
    name: str
    command: Command

    def told(self, name: str) -> str:
        about = f" ({self.command.machine})" if self.command.machine else ""
        return f"Asked the PC {self.name}: {COMMANDS[self.command.kind]}{about}"


class AccountSaved(Change, frozen=True):
    row: Account
    is_new: bool

    def told(self, name: str) -> str:
        rights = ", read-only" if self.row.is_read_only else ""
        return f"{'Added' if self.is_new else 'Changed'} the account {self.row.name}{rights}"


class AccountRemoved(Change, frozen=True):
    name: str

    def told(self, name: str) -> str:
        return f"Removed the account {self.name}"


class TokenIssued(Change, frozen=True):
    row: Token

    def told(self, name: str) -> str:
        return f"Made the API token {self.row.name}"


class TokenRevoked(Change, frozen=True):
    name: str

    def told(self, name: str) -> str:
        return f"Revoked the API token {self.name}"


class AlertsPointed(Change, frozen=True):
    to: str
    secret: str

    def told(self, name: str) -> str:
        return f"Pointed alerts at {self.to}" if self.to else "Turned alerts off"


class Audited(Change, frozen=True):
    """Something that a person did, which changed nothing in this log."""

    text: str

    def told(self, name: str) -> str:
        return self.text


class AlertsSent(Told, frozen=True):
    # Key -> its sentence.
    raised: dict[str, str]
    cleared: list[str]

    def told(self, name: str) -> str:
        return f"Raised {count(len(self.raised), 'alert')}, and cleared {len(self.cleared)}"


# A PC's log on the hub


class Unannounced(Told, frozen=True):
    """Too frequent for the activity lines."""

    IS_ACTIVITY = False


class LossTold(Unannounced, frozen=True):
    """In the hub's own log: the PC has fetched a list that these machines are no longer on."""

    connector: str
    serials: list[str]

    def told(self, name: str) -> str:
        return f"Told a PC that it no longer has {count(len(self.serials), 'machine')}"


class PcReported(Unannounced, frozen=True):
    """A heartbeat, less its activity. Its heads are those that the hub has accepted."""

    beat: Beat

    def told(self, name: str) -> str:
        return f"The PC reported, with {count(len(self.beat.problems), 'problem')}"


class ActivityReceived(Unannounced, frozen=True):
    lines: list[ActivityLine]

    def told(self, name: str) -> str:
        return f"The PC sent {count(len(self.lines), 'activity line')}"


class LogFlagged(Told, frozen=True):
    PLAIN = "fault"
    machine: str
    fault: Literal["backwards", "forked"]
    # What the hub held, and what the PC has now.
    held: Link
    found: Link

    def told(self, name: str) -> str:
        log = f"The PC's log of {self.machine}" if self.machine else "The PC's own log"
        if self.fault == "backwards":
            return f"{log} went backwards, from line {self.held.line} to {self.found.line}"
        return f"{log} forked: its line {self.held.line} is not the one that it reported"


class FlagsCleared(Told, frozen=True):
    by: str

    def told(self, name: str) -> str:
        return "A person has looked at the flagged logs"


class CommandAnswered(Unannounced, frozen=True):
    id: str
    outcome: Outcome

    def told(self, name: str) -> str:
        return "The PC answered a command"


class NonceKept(Unannounced, frozen=True):
    """Of a request dated ahead of the hub's clock, which a restart alone would not refuse."""

    nonce: str
    timestamp: float

    def told(self, name: str) -> str:
        return "Kept the nonce of a request that was dated ahead"


# A company's logs


class UploadReceived(Unannounced, frozen=True):
    connector: str
    batch: str
    new: int
    repeats: int

    def told(self, name: str) -> str:
        return f"A PC uploaded {count(self.new, 'new punch')}, and {count(self.repeats, 'repeat')}"


class MachineVouched(Unannounced, frozen=True):
    """Its PC has delivered all that it recorded before `to`."""

    PLAIN = "to"
    to: datetime
    connector: str

    def told(self, name: str) -> str:
        return f"The hub has every punch of {name} up to {self.to:%Y-%m-%d %H:%M} UTC"


class Arrival(Struct, frozen=True, array_like=True, gc=False):
    """Punches `first` to `last` of one day, which line `line` of a machine's log made available."""

    line: int
    day: str
    first: int
    last: int


class PunchesListed(Unannounced, frozen=True):
    """In a company's own log. These lines put its punches in one order, for the read API."""

    # Serial and arrival.
    rows: list[tuple[str, Arrival]]

    def told(self, name: str) -> str:
        return "Listed new punches for the read API"


class KeptPunchesQueued(Unannounced, frozen=True):
    """In a company's own log, once all that only the hub had is queued for this destination."""

    secret: str

    def told(self, name: str) -> str:
        return "Queued the punches that only the hub had, for a new destination"
