"""The open logs of one data folder, and the outside world in which they run."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from random import Random, SystemRandom
from typing import Generic, TypeVar

import anyio

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.discovery.lan import Lan, SystemLan
from punchlog.adapters.network.system import SystemNetwork
from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.updates.guard import disk_for_this_version
from punchlog.events.clock import Now
from punchlog.events.facts import Event, TimeDisputed
from punchlog.events.failures import StorageOutage
from punchlog.events.machine_users import UserStore
from punchlog.events.ports import Clock, Disk, Network
from punchlog.events.settings import AnyDestination, Attendance, Machine
from punchlog.pipeline.runtime.journal import Journal, JournalLimits
from punchlog.pipeline.runtime.replica import log_in
from punchlog.pipeline.runtime.timekeeper import CLOSE, Timekeeper
from punchlog.stages.clocks import clock_timeline
from punchlog.stages.ingest import configure
from punchlog.stages.people.shared_numbers import UNMAPPED, PayrollNumbers
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.profile import Profile
from punchlog.stages.state import State

RETRY_SAVING_SECONDS = 120

J = TypeVar("J", bound=Journal, covariant=True)


@dataclass(frozen=True)
class World:
    """The application's access to the outside, which tests replace with simulated parts."""

    clock: Clock = field(default_factory=SystemClock)
    disk: Disk = field(default_factory=SystemDisk)
    network: Network = field(default_factory=SystemNetwork)
    random: Random = field(default_factory=SystemRandom)
    limits: JournalLimits = field(default_factory=JournalLimits)
    # The default does nothing. Only a world from `real_world` may search a network.
    lan: Lan = field(default_factory=Lan)


def real_world(folder: DataFolder) -> World:
    return World(disk=disk_for_this_version(), network=SystemNetwork(folder), lan=SystemLan())


class LogSet(Generic[J]):
    """A data folder's journals: its system log, and one for each machine.

    A PC has one set. The hub has one for each company, and one for its fleet and PCs. The caller
    holds the folder's lock.
    """

    def __init__(self, folder: DataFolder, world: World, journal_type: type[J]) -> None:
        self.folder = folder
        self.world = world
        self.time = Timekeeper(world.clock)
        self._journal_type = journal_type
        self.system_log = self._new_journal(None)
        # Every machine that has a log: a removed machine's queue is still sent.
        self.journals: dict[str, J] = {}
        # A PC's [attendance]. A company's rules are in its system log.
        self.attendance: Attendance | None = None
        # What the payroll numbers were last worked out from, and the result.
        self._payroll_numbers: tuple[object, PayrollNumbers] = (None, UNMAPPED)

    def log_of(self, serial: str) -> J:
        """Returns a machine's journal, which is opened, or made on disk, at its first use."""
        if serial not in self.journals:
            self.journals[serial] = self._new_journal(serial)
        return self.journals[serial]

    def selected(self, serial: str) -> list[J]:
        """Returns the journal with this serial, or all the machines' if it is empty."""
        return [journal for its, journal in self.journals.items() if serial in ("", its)]

    def states(self) -> dict[str, State]:
        """Returns the state of each machine's log, by serial."""
        return {serial: journal.state for serial, journal in self.journals.items()}

    def staff_list(self) -> StaffList:
        return StaffList(self.system_log.state.people.saved, self._profiles())

    def payroll_numbers(self, destination: AnyDestination) -> PayrollNumbers:
        """Returns the mapped and shared numbers, which are kept until a name or person changes."""
        people, profiles = self.system_log.state.people, self._profiles()
        editions = [(s, p.names_edition, p.name, p.removed) for s, p in profiles.items()]
        if (key := (destination, people.edition, editions)) != self._payroll_numbers[0]:
            self._payroll_numbers = key, PayrollNumbers(people.saved, profiles, destination)
        return self._payroll_numbers[1]

    def numbers_to_send(self, destination: AnyDestination) -> PayrollNumbers:
        """Like `payroll_numbers`, but skips the work where it cannot change what is sent."""
        matters = destination.knows_people_by_number or self.system_log.state.people.saved
        return self.payroll_numbers(destination) if matters else UNMAPPED

    def _profiles(self) -> dict[str, Profile]:
        return {serial: journal.state.profile for serial, journal in self.journals.items()}

    def queued_count(self) -> int:
        return sum(journal.state.ledger.queued.count for journal in self.journals.values())

    def unsaved(self) -> dict[str, StorageOutage]:
        """Returns the failure of each log that cannot be written, by serial."""
        journals = (self.system_log, *self.journals.values())
        return {journal.serial: journal.unsaved for journal in journals if journal.unsaved}

    async def retry_unsaved(self) -> None:
        """Reopens logs whose last write failed, or an idle log's disk error would never clear."""
        for serial in self.unsaved():
            await self.journals.get(serial, self.system_log).try_open()

    async def hear_clock(self, journal: Journal, clock_time: str) -> None:
        """Uses the time on a machine's clock to confirm or dispute a source of trusted time."""
        if self.time.is_in_doubt():
            last = journal.state.clocks.measure
            pc_ahead = last.pc_ahead if last and last.trusted else None
            instants = clock_timeline.possible_instants(journal.state, clock_time)
            self.time.hear_machine(instants, pc_ahead)
        await self.note_time_dispute()

    async def note_time_dispute(self) -> None:
        """Records that a dispute about trusted time has begun, changed or ended."""
        known = self.system_log.state.pc.disputed_seconds
        if known or self.time.is_in_doubt():
            seconds = self.time.dispute()
            if seconds is not None and abs(seconds - known) > CLOSE.total_seconds() / 2:
                await self.system_log.try_commit(TimeDisputed(seconds))

    def new_id(self) -> str:
        return f"msg_{self.world.random.getrandbits(96):024x}"

    async def close(self) -> None:
        for journal in (self.system_log, *self.journals.values()):
            await journal.close()

    def _new_journal(self, serial: str | None) -> J:
        disk, limits = self.world.disk, self.world.limits
        stored = log_in(self.folder, disk, serial, limits.segment_bytes)
        return self._journal_type(stored, disk, self.time, limits)


Logs = LogSet[Journal]
# Returns the events that record a machine's settings. It also takes who changed them.
Configure = Callable[[Machine, str, State, Now], list[Event]]


@dataclass
class UserListing:
    """When a machine was last asked for its users, and whether to ask again."""

    # On the monotonic clock.
    at: float = -math.inf
    # The last moment at which the known names certainly held.
    unchanged_at: datetime | None = None
    # Someone has punched since.
    is_due: bool = False
    # The numbers that were not in its list when they punched. Each is asked about only once.
    sought: set[str] = field(default_factory=set)


class MachineSet:
    """The machines that a PC or a hub's company takes punches from, and who is talking to each."""

    def __init__(
        self, logs: Logs, on_queued: Callable[[], None], record: Configure = configure.machine
    ) -> None:
        self.logs = logs
        self.world, self.time, self.system_log = logs.world, logs.time, logs.system_log
        # Called when punches have been queued, to wake the sender.
        self.on_queued = on_queued
        self._record = record
        # The machines' settings that are in force, and a number that changes when they are saved.
        self.listed: tuple[Machine, ...] = ()
        self.settings_stamp = 0
        # The serials of machines whose next visit may skip a pause, as their password is proved.
        self.signed_in: set[str] = set()
        # One reader at a time for each machine; a second waits its turn.
        self.visits: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        # One search or change of address at a time. It is taken before a machine's lock.
        self.lan_lock = anyio.Lock()
        # By serial: the way to the people on a machine that calls a relay, while that relay runs.
        self.user_stores: dict[str, UserStore] = {}
        # One reader or writer of each machine's people at a time. It is taken before `visits`.
        self.user_visits: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        # Held while the file of a wanted change has yet to be named in a log.
        self.user_files_lock = anyio.Lock()
        self.fetching_older: set[str] = set()
        self.user_listings: defaultdict[str, UserListing] = defaultdict(UserListing)

    def find(self, serial: str) -> Machine | None:
        """Returns the listed machine with exactly this serial, or None."""
        return next((machine for machine in self.listed if machine.serial == serial), None)

    def state_of(self, machine: Machine) -> State:
        return self.logs.journals[machine.serial].state

    async def journal_of(self, machine: Machine) -> Journal:
        """Returns the machine's journal, first recording its settings if that failed earlier."""
        journal = self.logs.journals[machine.serial]
        is_ready = not journal.unsaved and configure.is_recorded(machine, journal.state)
        if not is_ready and self.find(machine.serial) is machine:
            await journal.decide(partial(self._record, machine, ""))
        return journal
