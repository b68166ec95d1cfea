"""Locks a ZKTeco's keypad and sensor while it is changed, and always tries to unlock them.

The lock has a time limit, so that it ends even if this program is killed. Some machines answer OK
and let people punch all the same, so no caller may rely on it alone.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, Protocol, TypeVar

import anyio

from punchlog.adapters.machines.zkteco.session import REFRESH, ZktecoSession
from punchlog.adapters.machines.zkteco.tables import Download
from punchlog.events.failures import Failure

T = TypeVar("T")

UNLOCK = 1002
LOCK = 1003
LOCK_SECONDS = 60


class _Run(Protocol):
    async def __call__(self, work: Callable[[ZktecoSession], T]) -> T: ...


class _Fetch(Protocol):
    async def __call__(self, work: Callable[[Download, ZktecoSession], T]) -> T: ...


class Visit(NamedTuple):
    """The reader's connection, as it lends it to the code that writes."""

    where: str
    # Runs work once.
    run: _Run
    # Runs the download of a table, and tries again after a passing fault.
    fetch: _Fetch
    # Connects again, and returns whether it is still the same machine.
    reconnect: Callable[[], Awaitable[bool]]


def lock(session: ZktecoSession, seconds: int = LOCK_SECONDS) -> None:
    """Locks the machine, or renews the lock."""
    session.order("to lock its keypad", LOCK, seconds.to_bytes(4, "little"))


def unlock(session: ZktecoSession) -> None:
    session.order("to unlock its keypad", UNLOCK)


def _refresh_and_unlock(session: ZktecoSession) -> None:
    session.ask(REFRESH)
    unlock(session)


async def release(visit: Visit) -> None:
    """Has the machine take in what was changed, and unlocks it, on a new connection if need be."""
    with anyio.CancelScope(shield=True):
        try:
            await visit.run(_refresh_and_unlock)
        except Failure:
            if not await visit.reconnect():
                raise
            await visit.run(_refresh_and_unlock)


@asynccontextmanager
async def locked(visit: Visit) -> AsyncIterator[None]:
    """Holds the lock. If the work fails, that failure is raised and not one from unlocking."""
    try:
        await visit.run(lock)
        yield
    except BaseException:
        with suppress(Failure):
            await release(visit)
        raise
    await release(visit)
