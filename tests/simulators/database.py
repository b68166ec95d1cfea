"""A database server for the virtual world, which is SQLite in memory.

tests/system/test_sql.py runs the same code against PostgreSQL and MariaDB.
"""

import sqlite3
from typing import ClassVar
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from punchlog.adapters.destinations.sql.servers import Server


class _Connection(sqlite3.Connection):
    """The one connection, which holds the data and so outlives each process of punchlog's."""

    loses_answer = staticmethod(lambda: False)

    def commit(self):
        has_written = self.in_transaction
        super().commit()
        if has_written and self.loses_answer():
            raise sqlite3.OperationalError("the connection was cut")

    def close(self):
        self.rollback()


class MemoryServer(Server):
    clock = "local_time()"
    causes: ClassVar = {
        "duplicate": ("SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_UNIQUE"),
        "rejected": ("SQLITE_CONSTRAINT_TRIGGER", "SQLITE_CONSTRAINT_CHECK"),
    }

    def __init__(self, clock):
        self.connection = sqlite3.connect(":memory:", factory=_Connection)
        self.is_up = lambda: True
        zone = ZoneInfo(clock.pc_zone)
        self.connection.create_function(
            "local_time", 0, lambda: f"{clock.utc().astimezone(zone):%Y-%m-%d %H:%M:%S.%f}"
        )

    def engine(self, address):
        return sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool)

    def code_of(self, error):
        return getattr(error, "sqlite_errorname", "")

    def run(self, statement, *values):
        """What a person or the payroll does. Returns any rows."""
        rows = self.connection.execute(statement, values).fetchall()
        sqlite3.Connection.commit(self.connection)
        return rows

    def shut_down(self):
        sqlite3.Connection.close(self.connection)

    def _connect(self):
        if not self.is_up():
            raise ConnectionRefusedError
        return self.connection
