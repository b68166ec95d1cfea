"""What the relays need from the application, for machines that call us."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from msgspec import Struct

from punchlog.events.punch import Punch, RawRecord
from punchlog.events.reading import User
from punchlog.events.settings import Machine


class Orders(Struct, frozen=True):
    """What to ask of a machine that has called."""

    # Ranges of days (first, last; both count) whose punches it should send again.
    older: tuple[tuple[str, str], ...] = ()
    users: bool = False


class Inbox(Protocol):
    """It drops repeats, and tells history from a wrong clock. Relays only decode and answer."""

    def machines(self, brand: str) -> Sequence[Machine]:
        """Ours, with `zone` filled in. A Sintech's serial is its MAC, as AA:BB:CC:DD:EE:FF.

        Asked at every request, so it must be quick.
        """

    def now(self) -> datetime | None:
        """Aware UTC, for machines to set their clocks by. None when ours is evidently wrong."""

    async def store(self, machine: Machine, punches: list[Punch], raws: list[RawRecord]) -> None:
        """Returns after fsync, also for repeats. Raises `Failure`: disk full, or the ceiling."""

    async def store_users(self, machine: Machine, users: list[User]) -> None:
        """Some of the machine's users, to be added to those known. Raises `Failure`."""

    async def called(self, machine: Machine) -> Orders:
        """Records contact, and never raises.

        Each order is handed out once, so this is for calls whose answer can pass orders on.
        """

    async def heard(self, machine: Machine) -> None:
        """Records contact at any other call, and never raises."""

    async def notice(self, brand: str, sender: str, serial: str, advice: str = "") -> None:
        """An unknown serial or MAC (no advice), or something that a person should fix.

        `sender` is an IP address; `serial` may be empty. The inbox bounds the list, and never
        raises.
        """


class FacesInternet:
    """Marks an inbox whose machines call from outside any office network, as the hub's do."""
