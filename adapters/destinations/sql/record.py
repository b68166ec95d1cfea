"""The record of which punches have been written, which is kept in the user's database.

It is changed in the same transaction as the punches' rows, so a table needs no key of its own, and
payroll may delete its rows. It has two tables:

    punchlog_tables    a row for each destination table: its lock, and its last `written`
    punchlog_written   a row for each table, machine, day and batch, with that batch's ids

A row for each punch would double the cost of a backlog.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

import sqlalchemy as sa

from punchlog.adapters.destinations.columns.cells import stamped_day
from punchlog.adapters.destinations.sql.schema import Schema, new_table
from punchlog.adapters.destinations.sql.servers import Server
from punchlog.events.delivery import Batch

_NEVER = datetime(1970, 1, 1).isoformat()


class Clocks(NamedTuple):
    """The server's local time, and the `written` of the table's latest rows."""

    now: datetime
    last_written: datetime

    def next_written(self, *, counts_seconds: bool) -> datetime:
        """Returns a time that is later than every earlier row's, and not before now.

        A payroll asks for the rows after the last time that it saw, or after its last visit. It
        would never get a row with that same second, or one written after a clock went back.
        """
        latest = max(self.now, self.last_written)
        if counts_seconds:
            return latest.replace(microsecond=0) + timedelta(seconds=1)
        return latest + timedelta(microseconds=1)


class WrittenRecord:
    """The record for one destination table, or for all the months of a dated one."""

    def __init__(self, table_setting: str, server: Server) -> None:
        schema, _, name = table_setting.rpartition(".")
        self._name = name.casefold()
        self._tables = tables = new_table(
            f"{schema}.punchlog_tables",
            sa.Column("name", sa.Unicode(128), primary_key=True),
            sa.Column("written", sa.String(26), nullable=False),
        )
        self._written = written = new_table(
            f"{schema}.punchlog_written",
            sa.Column("day_key", sa.String(32), primary_key=True),
            sa.Column("batch", sa.String(64), primary_key=True),
            sa.Column("ids", sa.Text(), nullable=False),
        )
        # The statements are built once, as building one costs more than running it.
        is_ours = tables.c.name == self._name
        clock = sa.literal_column(server.clock, sa.DateTime())
        self._lock = tables.update().where(is_ours).values(written=tables.c.written)
        self._read_clocks = sa.select(clock, tables.c.written).where(is_ours)
        self._set_written = tables.update().where(is_ours)
        on_days = written.c.day_key.in_(sa.bindparam("keys", expanding=True))
        self._read_days = sa.select(written.c.batch, written.c.ids).where(on_days)

    @property
    def ids_table(self) -> sa.Table:
        return self._written

    def prepare(self, connection: sa.Connection, schema: Schema) -> None:
        """Makes the record's tables and this table's row, where they are missing."""
        for table in (self._tables, self._written):
            schema.make_if_missing(table)
        if not connection.execute(self._read_clocks).first():
            # Another PC may add the row at the same moment.
            with suppress(sa.exc.IntegrityError):
                connection.execute(self._tables.insert(), {"name": self._name, "written": _NEVER})
        connection.commit()

    def lock(self, connection: sa.Connection) -> Clocks:
        """Keeps out every other writer until the transaction ends. It must be its first step.

        So it also waits for an earlier commit whose answer was lost, and then sees its result.
        """
        connection.execute(self._lock)
        now, last_written = connection.execute(self._read_clocks).one()
        return Clocks(now, datetime.fromisoformat(last_written))

    def read(self, connection: sa.Connection, batch: Batch) -> tuple[set[str], set[str]]:
        """Returns the ids of the punches and of the batches written for this batch's days."""
        keys = [self._key(batch.serial, day) for day in set(map(stamped_day, batch.punches))]
        rows = connection.execute(self._read_days, {"keys": keys}).all()
        return {each for row in rows for each in row.ids.split()}, {row.batch for row in rows}

    def add(self, connection: sa.Connection, batch: Batch, written: datetime) -> None:
        by_day = defaultdict(list)
        for punch in batch.punches:
            by_day[stamped_day(punch)].append(punch.id)
        rows = (
            {"day_key": self._key(batch.serial, day), "batch": batch.id, "ids": " ".join(ids)}
            for day, ids in by_day.items()
        )
        connection.execute(self._written.insert(), list(rows))
        connection.execute(self._set_written, {"written": written.isoformat()})

    def _key(self, serial: str, day: str) -> str:
        return sha256(f"{self._name}\n{serial}\n{day}".encode()).hexdigest()[:32]
