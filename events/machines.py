"""The interfaces to machines: each brand's reader, and the inbox that the relays push into."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from msgspec import Struct

from punchlog.events.failures import Failure
from punchlog.events.punch import Punch, RawRecord
from punchlog.events.settings import Machine

if TYPE_CHECKING:
    from punchlog.events.machine_users import UserStore


class MachineInfo(Struct, frozen=True):
    serial: str
    model: str = ""
    firmware: str = ""


class User(Struct, frozen=True):
    staff: str
    name: str


class LogFill(Struct, frozen=True):
    """How full a machine's own log is."""

    records: int
    # 0 where the machine does not tell.
    capacity: int = 0
    # Whether a setting can make it stop recording when full, rather than drop its oldest.
    may_stop: bool = False


class ReadRequest(Struct, frozen=True, kw_only=True):
    """Tells a reader which records a read must cover."""

    # The last reading's cursor; empty at the first read.
    cursor: str = ""
    # The reader must not rely on the cursor's position. This is set after a rewind, and daily.
    thorough: bool = False
    # The watermark, as the machine's wall clock, for brands that are searched by time.
    since: str
    # Ranges of days (first, last) whose history is wanted too.
    older: tuple[tuple[str, str], ...] = ()
    # ZKTeco: whether to swap the status and the verify method, unless the settings say. None leaves
    # it to what this read's records show.
    swap_status: bool | None = False


class Reading(Struct, frozen=True, kw_only=True):
    """What a read found. It may repeat known records, and must not miss a new one."""

    # In the machine's own order.
    punches: list[Punch]
    raws: list[RawRecord] = []
    # The reader's saved place in the machine's log. It is logged, so it must be short, hold no
    # secret or staff number, and stay the same while the machine's log does.
    cursor: str = ""
    # For readers that do not fetch the whole log at the first read: the records that they know,
    # by the machine's own numbering, to have been there then, and how many they left unread.
    older: list[Punch] = []
    older_unread: int = 0
    # How many of the last `punches` certainly follow the record at which the last read ended.
    certainly_new: int = 0
    # The record at which the last read ended is gone: the log was cleared, or has rolled over.
    lost_place: bool = False
    # How full the log is, where the read learnt that on its way.
    fill: LogFill | None = None
    # ZKTeco: the records show that the machine swaps the status and the verify method.
    shows_swap: bool = False


class InterruptedRead(Failure):
    """A read failed halfway. `reading` has the first new records, and a cursor at their end."""

    def __init__(self, failure: Failure, reading: Reading) -> None:
        super().__init__(failure.kind, failure.problem, wait_seconds=failure.wait_seconds)
        self.failure, self.reading = failure, reading


class Reader(Protocol):
    """Reads one machine during one visit. It connects on first use."""

    async def info(self) -> MachineInfo:
        """Returns the machine's serial, model and firmware."""

    async def punches(self, request: ReadRequest) -> Reading:
        """Reads the part of the machine's log that the request asks for."""

    async def users(self) -> list[User]:
        """Returns the staff who are enrolled on the machine."""

    async def close(self) -> None:
        """Ends the visit. Never raises."""


@runtime_checkable
class SupportsSerial(Protocol):
    """A reader that can fetch the machine's serial alone."""

    async def serial(self) -> str:
        """Returns the machine's serial, more cheaply than `info` does."""


@runtime_checkable
class SupportsLogFill(Protocol):
    """A reader that can ask how full the machine's log is."""

    async def fill(self) -> LogFill | None:
        """Returns how full the log is, if this firmware tells. No read relies on the answer."""


@runtime_checkable
class HasClock(Protocol):
    """A reader that can read and set the machine's clock."""

    async def clock(self) -> datetime:
        """Returns the date and time that the machine shows, with no zone."""

    async def set_clock(self, wall: datetime) -> None:
        """Sets the machine's clock to show `wall`, an aware time in the machine's zone."""


class MachineRequests(Struct, frozen=True):
    """What to ask of a machine that has called."""

    # Ranges of days (first, last; both count) whose punches it should send again.
    older: tuple[tuple[str, str], ...] = ()
    users: bool = False
    # The first and last stamp of punches that it should send again, in case punchlog lost them.
    recent: tuple[str, str] | None = None


class Inbox(Protocol):
    """Receives the calls and punches of pushing machines, on behalf of the relays.

    The inbox drops duplicates, and tells history from a wrong clock. Relays only decode and answer.
    """

    def machines(self, brand: str) -> Sequence[Machine]:
        """Returns the configured machines of a brand, with `zone` filled in.

        A Sintech's serial is its MAC, as AA:BB:CC:DD:EE:FF. This is called at every request, so it
        must be quick.
        """

    async def may_speak(self, machine: Machine, sender: str) -> bool:
        """Whether a machine that has no `host` may call from the address `sender`.

        The inbox reports a refusal. It never raises.
        """

    def now(self, machine: Machine) -> datetime | None:
        """Returns the aware UTC time for the machine's clock, or None if it must not be set."""

    async def store(
        self,
        machine: Machine,
        punches: list[Punch],
        raws: list[RawRecord],
        *,
        is_access: bool = False,
        is_stored: bool = False,
    ) -> None:
        """Saves pushed punches and raw records, and returns after fsync, also for duplicates.

        Raises `Failure` if the disk is full, or too many punches wait to be delivered. `is_access`
        marks an access controller's events, and `is_stored` those of its stored table.
        """

    async def store_users(self, machine: Machine, users: list[User]) -> None:
        """Adds some of the machine's users to those known. Raises `Failure`."""

    def user_store(self, machine: Machine) -> "UserStore | None":
        """Returns the store that was offered for the machine to its present owner, if any."""

    def offer_user_store(self, machine: Machine, store: "UserStore") -> None:
        """Makes the people on a machine that has called available to its owner, and nobody else."""

    def withdraw_user_stores(self) -> None:
        """Forgets all the stores that were offered, as their relay has stopped."""

    async def called(
        self, machine: Machine, *, is_busy: bool = False, records: int | None = None
    ) -> MachineRequests:
        """Records a poll, and returns what to ask of the machine. Never raises.

        Each order is handed out once. `is_busy` says that the machine has yet to send punches that
        it was asked for, or that were refused. `records` is how many it says that it holds.
        """

    async def heard(self, machine: Machine) -> None:
        """Records contact at any other call, and never raises."""

    async def refused(self, machine: Machine, what: str, reason: str) -> None:
        """Reports that something from the machine was refused, and why. Never raises.

        `what` is any short name for it, such as its table. The inbox limits how often it logs.
        """

    async def accepted(self, machine: Machine, what: str) -> None:
        """Ends the report of a refusal with this name, if there is one. Never raises."""

    async def notice(self, brand: str, sender: str, serial: str, advice: str = "") -> None:
        """Reports an unknown serial or MAC or, with `advice`, something that a person should fix.

        `sender` is an IP address; `serial` may be empty. The inbox limits how many notices it
        keeps, and never raises.
        """


class InternetFacing:
    """Marks an inbox whose machines call from outside any office network, as the hub's do."""
