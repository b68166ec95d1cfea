"""Delivers to a database table, with the blocking work on a thread and under a deadline.

SQLAlchemy is imported at the first use, so a PC that has no punch to send does not load it.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

import anyio

from punchlog.adapters.destinations.kind import DestinationContext
from punchlog.adapters.destinations.sql.settings import Sql
from punchlog.events.delivery import Batch, Refusal, StoredPunch
from punchlog.events.facts import DayRange
from punchlog.events.failures import Failure, Kind
from punchlog.events.readback import MachineLookup

if TYPE_CHECKING:
    from punchlog.adapters.destinations.sql.database import Database

T = TypeVar("T")

DEADLINE_SECONDS = 120
# A `written` that is further ahead than this is so because a clock went back.
CATCH_UP_SECONDS_MAX = 2


class SqlDestination:
    """Writes each batch to a table, in one transaction."""

    def __init__(self, settings: Sql, context: DestinationContext) -> None:
        self._settings, self._network, self._time = settings, context.network, context.time
        self._database: Database | None = None
        self._next_write_at = 0.0

    async def send(self, batch: Batch) -> Refusal | None:
        # An empty batch asks whether a refusal was of the whole machine, which it never is.
        if not batch.punches:
            return None
        # Where each batch takes a new second as its `written`, a backlog must not outrun the clock.
        await anyio.sleep_until(self._next_write_at)
        refusal = await self._run(lambda database: database.write(batch))
        if self._database and not refusal:
            ahead = min(self._database.seconds_ahead, CATCH_UP_SECONDS_MAX)
            self._next_write_at = anyio.current_time() + ahead
        return refusal

    async def check_access(self, serial: str = "", name: str = "") -> None:
        await self._run(lambda database: database.check(self._time.utc()))

    async def close(self) -> None:
        if self._database:
            await self._network.offload(self._database.close)

    async def _run(self, work: Callable[["Database"], T]) -> T:
        """Runs work on a thread. One that is abandoned does no harm, as it holds the lock."""
        with anyio.move_on_after(DEADLINE_SECONDS):
            return await self._network.offload(lambda: work(self._opened()))
        silence = f"{self._settings.address.where} gave no answer in {DEADLINE_SECONDS} s."
        raise Failure(Kind.CONNECT_TIMEOUT, f"{silence} Check that it is on and connected.")

    def _opened(self) -> "Database":
        if self._database is None:
            try:
                from punchlog.adapters.destinations.sql.database import Database

                self._database = Database(self._settings)
            except ImportError:
                raise Failure(
                    Kind.REFUSED,
                    "The database drivers are not installed. In punchlog's source folder, run: "
                    'pip install ".[sql]"',
                ) from None
        return self._database


class CheckedSqlDestination(SqlDestination):
    """A table that is also read back. Rows that match no punch are others', and are left alone."""

    async def look_up(self, machines: Sequence[MachineLookup], days: DayRange) -> list[StoredPunch]:
        now = self._time.utc()
        asked = [Batch("", now, m.serial, m.name, True, m.punches) for m in machines if m.punches]
        if not asked:
            return []
        return await self._run(lambda database: database.copies(asked))

    async def days_changed(self, machines: Sequence[MachineLookup], since: datetime) -> set[str]:
        """Returns no days, as a table does not say when a row was edited."""
        return set()
