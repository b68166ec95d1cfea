"""The interfaces to the clock, the disk and the network. The simulation supplies virtual ones."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from pathlib import Path

    import httpx

T = TypeVar("T")


class Clock(Protocol):
    """The PC's clocks, and what the OS knows about them."""

    def utc(self) -> datetime:
        """Returns the time by the PC's own clock, which may be wrong and may jump."""

    def monotonic(self) -> float:
        """Returns the seconds that the PC has been awake."""

    def asleep(self) -> float:
        """Returns the seconds that the PC has slept."""

    def boot_id(self) -> str:
        """Returns an id that is the same for every process, until the PC is restarted."""

    def is_synchronised(self) -> bool:
        """Whether the OS reports that its clock is synchronised."""

    def vouches_across_boots(self) -> bool:
        """Whether `is_synchronised` may rest on a sync from before the PC last started."""

    def zone(self) -> str:
        """Returns the PC's IANA time zone."""


class FileStat(NamedTuple):
    size: int
    modified_ns: int


class Disk(Protocol):
    """The file operations that punchlog uses.

    Every method blocks and raises OSError. Async code calls them through `offload`.
    """

    def names(self, folder: Path) -> list[str]:
        """Returns the names in a folder, sorted, or none if the folder is missing."""

    def stat(self, path: Path) -> FileStat | None: ...

    def read(self, path: Path, size: int = -1) -> bytes: ...

    def read_at(self, path: Path, offset: int, size: int) -> bytes: ...

    def write(self, path: Path, offset: int, data: bytes, *, sync: bool) -> None:
        """Makes the file its first `offset` bytes followed by `data`, creating it if need be."""

    def make_folder(self, folder: Path) -> None:
        """Creates a folder and its parents, durably."""

    def make_shared_folder(self, folder: Path) -> None:
        """Creates a folder in an existing one, durably, for use by whoever may use that one."""

    def locked(self, path: Path) -> AbstractContextManager[None]:
        """Holds a file's lock against all processes. Raises OSError if another has it."""

    def sync_folder(self, folder: Path) -> None: ...

    def replace(self, source: Path, target: Path) -> None: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """Runs blocking work to its end, even when the caller is cancelled."""


class BlockingSocket(Protocol):
    """The part of a connected socket that blocking readers use."""

    def settimeout(self, seconds: float | None, /) -> None: ...

    def sendall(self, data: bytes, /) -> None: ...

    def recv(self, size: int, /) -> bytes: ...

    def close(self) -> None: ...


class Network(Protocol):
    """Opens connections to machines and to remote services."""

    def dial(self, host: str, port: int, *, udp: bool, timeout: float) -> BlockingSocket:
        """Connects to a host. It blocks, and raises OSError."""

    async def offload(self, work: Callable[[], T]) -> T:
        """Runs blocking work on a thread that nothing else waits for.

        A cancelled caller leaves the thread running, so the work must have a deadline of its own.
        """

    def machine_transport(self) -> httpx.AsyncBaseTransport:
        """Returns a transport for machines: no proxy, and self-signed certificates pass."""

    def service_transport(self) -> httpx.AsyncBaseTransport:
        """Returns a transport for remote services, which checks the system's certificate store."""
