"""The events of the hub's own log, and the rows that they carry: the fleet, and its audit trail.

A secret is never in a row: `secret` names it in the vault.
"""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from punchlog.events.facts import ActivityEvent, Event
from punchlog.events.privacy import Kept
from punchlog.events.protocol import Command, command_title
from punchlog.events.settings import Brand
from punchlog.events.words import correction_text, count

MachinePath = Literal["read", "relay", "direct"]
PATHS = {"read": "read by a PC", "relay": "through a PC's relay", "direct": "sends by itself"}


class Company(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    # The destination's label, and the name of its settings in the vault. A company with no
    # destination keeps its punches on the hub.
    destination: str = ""
    secret: str = ""
    # Punches from before this day that only the hub has are not sent to the destination.
    first_day: str = ""
    is_archived: bool = False


class Branch(Struct, frozen=True, omit_defaults=True):
    id: str
    company: str
    name: str
    # The time zone for machines that are added to the branch.
    zone: str
    is_archived: bool = False


class MachineRow(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A machine as the hub has it: its owner, its settings, and the PC that serves it."""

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
    # For a retired machine, the serial of the machine that took its place.
    replaced_by: str = ""
    # Another company's staff use the machine too, so only a person may change this row.
    is_shared: bool = False
    mac: str = ""
    host: str = ""
    port: int | None = None
    username: str = ""
    secret: str = ""
    # For a machine that calls the hub directly, the only address from which calls are accepted.
    calls_from: str = ""
    read_every: float = 60
    set_clock: bool = True
    udp: bool = False
    swap_status: bool = False
    https: bool = False
    # When the machine was first assigned to a PC.
    since: datetime | None = None
    # The PCs that had the machine, and when each was told that it no longer does.
    former: dict[str, datetime | None] = msgspec.field(default_factory=dict)
    # Only a retired machine can be archived.
    is_archived: bool = False


class Connector(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """An office PC that has paired with the hub."""

    id: str
    company: str
    branch: str
    name: str
    public_key: bytes
    # The PC's version, system and address as they were when it paired.
    version: str
    system: str
    sender: str
    paired_at: datetime
    standing: Literal["unconfirmed", "confirmed", "revoked"] = "unconfirmed"


class HubAccount(Struct, frozen=True, omit_defaults=True):
    """An account with which a person signs in to the hub."""

    name: str
    secret: str
    # The company that the account is limited to. Empty means all companies.
    company: str = ""
    is_read_only: bool = False


class Token(Struct, frozen=True, omit_defaults=True):
    """An API token of one company or, with no company, for the whole hub's metrics."""

    name: str
    company: str
    secret: str
    # Who made it. The fleet takes this from the event that issued it.
    made_by: str = ""
    # In the BioTime API, a time filter leaves out the older punches that arrived in its span.
    has_strict_times: bool = False
    # The BioTime API gives each punch's status as it was recorded, and works out no direction.
    has_raw_states: bool = False


class Change(ActivityEvent, frozen=True, kw_only=True):
    """The base of the events that make up the hub's audit trail."""

    by: str
    # Empty when it concerns the whole hub.
    company: str = ""


def _archiving(row: Branch | MachineRow) -> str:
    return "Archived" if row.is_archived else "Unarchived"


class CompanySaved(Change, frozen=True, tag="company_saved"):
    row: Company
    what: Kept[Literal["added", "renamed", "destination", "settings", "archived", "unarchived"]]

    def describe(self, name: str) -> str:
        if self.what == "destination":
            return f"Pointed {self.row.name} at {self.row.destination or 'no destination'}"
        if self.what == "settings":
            return f"Changed the settings of {self.row.name}'s destination, {self.row.destination}"
        return f"{self.what.capitalize()} the company {self.row.name}"


class BranchSaved(Change, frozen=True, tag="branch_saved"):
    row: Branch
    is_new: bool
    is_unarchived: bool = False

    def describe(self, name: str) -> str:
        if self.row.is_archived or self.is_unarchived:
            return f"{_archiving(self.row)} the branch {self.row.name}"
        return f"{'Added' if self.is_new else 'Changed'} the branch {self.row.name}"


class MachineSaved(Change, frozen=True, tag="machine_saved"):
    row: MachineRow
    # The names of the fields that changed. Empty for a new machine.
    changed: list[str] = msgspec.field(default_factory=list)

    def describe(self, name: str) -> str:
        machine = f"{self.row.name} ({self.row.serial})"
        if not self.changed:
            return f"Added the machine {machine}, {PATHS[self.row.path]}"
        if "replaced_by" in self.changed and self.row.replaced_by:
            return f"Replaced the machine {machine} with {self.row.replaced_by}"
        if self.changed == ["serial"]:
            return f"The serial of {self.row.name} is now spelt {self.row.serial}"
        if "is_active" in self.changed and not self.row.is_active:
            return f"Retired the machine {machine}"
        if "is_archived" in self.changed and not self.row.is_active:
            return f"{_archiving(self.row)} the machine {machine}"
        if self.changed == ["connector"]:
            return f"The machine {machine} has {'a new PC' if self.row.connector else 'no PC now'}"
        words = {"secret": "password", "connector": "PC", "is_active": "being in use"}
        shown = (words.get(key, key.removeprefix("is_").replace("_", " ")) for key in self.changed)
        return f"Changed the machine {machine}: {', '.join(shown)}"


class CodeIssued(Change, frozen=True, tag="code_issued"):
    """A pairing code was issued for a branch."""

    # A keyed hash of the code, as a plain hash of six digits is quickly reversed by trying them.
    digest: str
    branch: str
    place: str
    expires: datetime

    def describe(self, name: str) -> str:
        return f"Made a pairing code for {self.place}"


class ConnectorPaired(Change, frozen=True, tag="connector_paired"):
    row: Connector
    digest: str

    def describe(self, name: str) -> str:
        return f"The PC {self.row.name} paired, and waits to be confirmed"


class ConnectorConfirmed(Change, frozen=True, tag="connector_confirmed"):
    connector: str
    name: str

    def describe(self, name: str) -> str:
        return f"Confirmed the PC {self.name}"


class ConnectorRevoked(Change, frozen=True, tag="connector_revoked"):
    connector: str
    name: str

    def describe(self, name: str) -> str:
        return f"Revoked the PC {self.name}"


class CommandIssued(Change, frozen=True, tag="command_issued"):
    connector: str
    name: str
    command: Command
    # For a release: the true time of the first punch, if the hub knows it.
    first_time: str = ""

    def describe(self, name: str) -> str:
        about = f" ({self.command.machine})" if self.command.machine else ""
        if self.command.kind == "release_held":
            about += f", {correction_text(self.first_time, self.command.shift)}"
        if person := self.command.person:
            source = self.command.source
            places = (f"{staff} on {s}" for s, staff in person.numbers.items() if s != source)
            about += f" ({', '.join(filter(None, (person.name, *places, person.role)))})"
            about += ", and from every backup" * bool(person.forget)
        about += f", from {self.command.source}" * bool(self.command.source)
        about += ", letting the lost people go" * self.command.forget_lost
        return f"Asked the PC {self.name}: {command_title(self.command)}{about}"


class AccountSaved(Change, frozen=True, tag="account_saved"):
    row: HubAccount
    is_new: bool

    def describe(self, name: str) -> str:
        rights = ", read-only" if self.row.is_read_only else ""
        return f"{'Added' if self.is_new else 'Changed'} the account {self.row.name}{rights}"


class AccountRemoved(Change, frozen=True, tag="account_removed"):
    name: str

    def describe(self, name: str) -> str:
        return f"Removed the account {self.name}"


class TokenIssued(Change, frozen=True, tag="token_issued"):
    row: Token

    def describe(self, name: str) -> str:
        return f"Made the API token {self.row.name}"


class TokenRevoked(Change, frozen=True, tag="token_revoked"):
    name: str

    def describe(self, name: str) -> str:
        return f"Revoked the API token {self.name}"


class AlertsPointed(Change, frozen=True, tag="alerts_pointed"):
    to: str
    secret: str

    def describe(self, name: str) -> str:
        return f"Pointed alerts at {self.to}" if self.to else "Turned alerts off"


class Audited(Change, frozen=True, tag="audited"):
    """Something that a person did, which changed nothing in this log."""

    text: str

    def describe(self, name: str) -> str:
        return self.text


class AlertsSent(ActivityEvent, frozen=True, tag="alerts_sent"):
    # Each new alert's key -> its sentence.
    raised: dict[str, str]
    cleared: list[str]

    def describe(self, name: str) -> str:
        return f"Raised {count(len(self.raised), 'alert')}, and cleared {len(self.cleared)}"


class LossTold(Event, frozen=True, tag="loss_told"):
    """The PC has fetched a machine list that no longer has these machines."""

    connector: str
    serials: list[str]

    def describe(self, name: str) -> str:
        return f"Told a PC that it no longer has {count(len(self.serials), 'machine')}"
