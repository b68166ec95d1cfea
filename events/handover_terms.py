"""What a PC, an old agent and the platform say to one another about a takeover."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from punchlog.events.brands import BRANDS
from punchlog.events.frappe import FrappeMachine
from punchlog.events.handover_waits import Wait
from punchlog.events.protocol import Short

ENTRIES_MAX = 256
PUNCHES_MAX = 1000
# A time outside these is garbage, and too near the ends of the calendar to reckon with.
YEARS = range(1000, 9000)

AgentId = Annotated[str, Meta(max_length=1024)]
# A machine's wall clock.
WallTime = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\Z")]


class OldMachine(Struct, frozen=True, omit_defaults=True):
    """One entry of an old agent's settings. It holds a password, so it never enters a log."""

    serial: Short = ""
    mac: Short = ""
    vendor: Short = ""
    host: Short = ""
    port: int | None = None
    username: Short = ""
    # For ZKTeco, the comm key.
    password: Short = ""
    udp: bool = False
    swap_status: bool = False

    @property
    def known_as(self) -> str:
        brand = BRANDS.get(self.vendor)
        return self.mac if brand and brand.is_known_by_mac else self.serial

    def __repr__(self) -> str:
        return f"<OldMachine {self.known_as}>"


class LegacyImport(Struct, frozen=True):
    machines: Annotated[list[OldMachine], Meta(max_length=ENTRIES_MAX)]
    agent: AgentId = ""
    # In hex, of the token with which the old agent reports.
    token_sha256: Short = ""


class Report(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where an old agent stands."""

    # Punches that it has read and not yet delivered.
    pending: Annotated[int, Meta(ge=0)]
    # Serial -> the time of the last punch that it read.
    watermarks: Annotated[dict[Short, WallTime], Meta(max_length=ENTRIES_MAX)] = {}
    failing: Annotated[list[Short], Meta(max_length=ENTRIES_MAX)] = []
    # False in a report that was made from the files of a tool that has gone quiet.
    is_running: bool = True


class OldPunch(Struct, frozen=True):
    machine: Short
    staff: Short
    time: WallTime
    status: Annotated[int, Meta(ge=0, le=255)]
    verify: Annotated[int, Meta(ge=0, le=255)] = 0


class AgentReport(Struct, frozen=True):
    """As the installed agent sends it."""

    agent: AgentId
    report: Report
    punches: Annotated[list[OldPunch], Meta(max_length=PUNCHES_MAX)] = []


class Heard(Struct, frozen=True):
    at: datetime
    report: Report


# "read": for half an hour. "new": for less. "failing": for that long, but the last read failed.
Cover = Literal["read", "relay", "new", "failing", "unread"]


class Habits(Struct, frozen=True):
    """How the Frappe tool writes to its site. Whoever follows it must do the same."""

    # The destination's label.
    site: Short
    # By serial.
    machines: Annotated[dict[Short, FrappeMachine], Meta(max_length=ENTRIES_MAX)]
    shifts: Annotated[dict[Short, list[Short]], Meta(max_length=ENTRIES_MAX)] = {}


class RetireCheck(Struct, frozen=True, omit_defaults=True):
    agent: AgentId
    # Each of the old agent's machines, and how this PC covers it.
    machines: Annotated[dict[Short, Cover], Meta(max_length=ENTRIES_MAX)]
    # What the PC has found in its settings. With any of these, the platform is not asked.
    objections: list[Wait] = []
    token_sha256: Short = ""
    # The Frappe tool sends no reports, so the PC makes one from its files.
    report: Report | None = None
    habits: Habits | None = None


class Verdict(Struct, frozen=True, kw_only=True):
    ready: bool
    waits: list[Wait] = []
    # When in doubt, it is.
    is_live: bool = True
    watermarks: dict[Short, WallTime] = {}


class Retired(Struct, frozen=True):
    agent: AgentId
    # Anything but true is refused.
    stopped: bool
