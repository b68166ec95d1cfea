"""Gathers all the state that the hub's views are drawn from."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec import Struct

from punchlog.events.backup import DailyBackup
from punchlog.events.failures import StorageOutage
from punchlog.events.fleet import Connector, MachineRow
from punchlog.events.problems import Problem
from punchlog.events.protocol import HeartbeatRequest, MachineHealth
from punchlog.stages.hub.fleet import Fleet, machine_key
from punchlog.stages.hub.heartbeats import LOGGED_EVERY
from punchlog.stages.hub.state import HubState, Reports
from punchlog.stages.people.shared_numbers import SharedNumber

SILENT_AFTER = timedelta(minutes=10)


class PcView(Struct):
    """What the hub knows of one PC: its row, its reports and its latest heartbeat."""

    row: Connector
    reports: Reports
    # Its last heartbeat and when that came, which may be later than its log has.
    beat: HeartbeatRequest | None
    seen_at: datetime | None
    # Since when it has reported without a break.
    reporting_since: datetime | None

    @property
    def version(self) -> str:
        return self.beat.version if self.beat else self.row.version

    def health_of(self, row: MachineRow) -> MachineHealth | None:
        key = machine_key(row.brand, row.serial)
        machines = (each for each in self.beat.machines if each.active) if self.beat else ()
        return next((m for m in machines if machine_key(row.brand, m.serial) == key), None)

    def compares(self, row: MachineRow) -> bool:
        """Whether this PC has the machine now, and can be asked what the hub lacks of it."""
        is_its_pc = self.row.id == row.connector and self.row.standing == "confirmed"
        return bool(is_its_pc and self.beat and self.beat.can_compare and self.health_of(row))


class HubOverview(Struct, kw_only=True):
    """The whole hub's state at one moment, as the input to its views."""

    now: datetime
    # None when the hub is not running.
    listening_since: datetime | None
    has_clock_gone_back: bool
    is_code_being_guessed: bool
    fleet: Fleet
    pcs: Mapping[str, PcView]
    # By company: its own log under "", and its machines' by serial.
    logs: Mapping[str, Mapping[str, HubState]]
    own: HubState
    daily_backup: DailyBackup | None = None
    # Company ("" for the hub's own logs) and what could not be saved there.
    unsaved: list[tuple[str, StorageOutage]]
    # Serial and public key, where the hub has a loss and that PC has nothing more to give it.
    agreed: set[tuple[str, bytes]]
    # By company: the numbers that two of its people have.
    shared_numbers: Mapping[str, list[SharedNumber]] = {}
    # A front end's own wording of remedies, by their codes.
    wording: Mapping[str, str] = {}

    def worded(self, problem: Problem) -> str:
        return str(problem.reworded(self.wording))

    def state_of(self, row: MachineRow) -> HubState | None:
        return self.logs.get(row.company, {}).get(row.serial)

    @property
    def is_settled(self) -> bool:
        """Whether every live PC has had time to report since the hub started."""
        return bool(self.listening_since and self.now - self.listening_since > SILENT_AFTER)

    def silent_for(self, pc: PcView) -> timedelta | None:
        """Returns how long a PC has not reported, or None if that is too short to count."""
        silence = self.now - (pc.seen_at or pc.row.paired_at)
        # Soon after a start, only the heartbeats that were logged are known.
        allowed = SILENT_AFTER if self.is_settled else SILENT_AFTER + LOGGED_EVERY
        return silence if silence > allowed else None
