"""Writes each batch to the database in one transaction, so that each punch gets there once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import sqlalchemy as sa
from msgspec.structs import replace

from punchlog.adapters.destinations.columns.cells import Unfit
from punchlog.adapters.destinations.columns.time_format import dated_name
from punchlog.adapters.destinations.sql.record import WrittenRecord
from punchlog.adapters.destinations.sql.schema import OWN_COLUMNS, Schema, new_table, table_to_make
from punchlog.adapters.destinations.sql.servers import ROW_CAUSES, SERVERS, Cause
from punchlog.adapters.destinations.sql.settings import Sql
from punchlog.adapters.destinations.sql.table import PunchTable
from punchlog.adapters.network.failures import causes, kind_of
from punchlog.events.delivery import Batch, Refusal, StoredPunch
from punchlog.events.failures import PHRASES, Failure, Kind
from punchlog.events.problems import combine, remedy

_UNREACHABLE: dict[Cause, Kind] = {
    "refused": Kind.CONNECT_REFUSED,
    "timeout": Kind.CONNECT_TIMEOUT,
    "cut": Kind.CONNECT_RESET,
    "tls": Kind.TLS_OTHER,
}
_TLS_FIX = (
    "Outside a private network, its certificate must be a trusted one. To encrypt without that "
    "check, end the address with ?sslmode=require."
)
_REFUSALS: dict[Cause, tuple[Kind, str]] = {
    "password": (
        Kind.DENIED,
        "did not let the user in. Check the password, and that the user may connect from here.",
    ),
    "no_database": (Kind.REFUSED, "is not a database that the user may open. Check its name."),
    "no_right": (
        Kind.REFUSED,
        "does not let the user write. Grant it SELECT and INSERT on the table and on "
        "punchlog_written, and SELECT, INSERT and UPDATE on punchlog_tables.",
    ),
}


class Database:
    """The destination's database. Each method blocks, and raises `Failure`."""

    def __init__(self, settings: Sql) -> None:
        """Raises `ImportError` if the server's driver is not installed."""
        self._settings, self._where = settings, settings.address.where
        self._server = SERVERS[settings.address.server]
        self._engine = self._server.engine(settings.address)
        self._record = WrittenRecord(settings.table, self._server)
        # The tables that have been checked, by their name in the settings.
        self._tables: dict[str, PunchTable] = {}
        # How far the latest rows' `written` was ahead of the server's clock.
        self.seconds_ahead = 0.0

    def write(self, batch: Batch) -> Refusal | None:
        """Writes the batch's punches that were never written, or none if one is refused."""
        with self._connected() as connection:
            tables = {name: self._table(connection, name) for name in self._by_table(batch)}
            refusal = self._try_writing(connection, batch, tables, batch.resent)
            if refusal and refusal.code == "duplicate" and all(t.has_ids for t in tables.values()):
                # The table has a row that the record lacks, as after a copy to another database.
                return self._try_writing(connection, batch, tables, None)
            return refusal

    def check(self, now: datetime) -> None:
        """Makes any missing table, and proves the user's rights with statements that add no row."""
        with self._connected() as connection:
            self._tables = {}
            table = self._table(connection, dated_name(self._settings.table, now)).table
            self._record.lock(connection)
            for each in (table, self._record.ids_table):
                nothing = sa.select(*each.columns).where(sa.false())
                connection.execute(each.insert().from_select(list(each.columns), nothing))

    def copies(self, batches: list[Batch]) -> list[StoredPunch]:
        """Returns the rows that the database has for these punches."""
        parts = defaultdict(list)
        for batch in batches:
            for name, part in self._by_table(batch).items():
                parts[name].append(part)
        with self._connected() as connection:
            schema, found = Schema(connection, self._server, self._where), list[StoredPunch]()
            for name, its_parts in parts.items():
                # Payroll may drop an old month's table, and reading must not make it again.
                if schema.find(new_table(name)):
                    found += self._table(connection, name).copies(connection, its_parts)
            return found

    def close(self) -> None:
        self._engine.dispose()

    def _try_writing(
        self,
        connection: sa.Connection,
        batch: Batch,
        tables: dict[str, PunchTable],
        looked_for: frozenset[str] | None,
    ) -> Refusal | None:
        """Runs the transaction, and returns any refusal.

        A punch in `looked_for`, or any punch if that is None, is skipped if its row is there.
        """
        try:
            with connection.begin():
                clocks = self._record.lock(connection)
                if not (new := self._unwritten(connection, batch, tables, looked_for)).punches:
                    return None
                counts_seconds = any(table.counts_seconds for table in tables.values())
                written = clocks.next_written(counts_seconds=counts_seconds)
                for name, part in self._by_table(new).items():
                    tables[name].insert(connection, part, written)
                self._record.add(connection, new, written)
        except Unfit as unfit:
            # The table may be altered to take the punch, before it is retried.
            self._tables = {} if len(batch.punches) == 1 else self._tables
            return unfit.refusal
        except sa.exc.DBAPIError as error:
            if (cause := self._server.cause_of(error.orig or error)) not in ROW_CAUSES:
                raise
            return Refusal(422, cause)
        self.seconds_ahead = (written - clocks.now).total_seconds() if counts_seconds else 0
        return None

    def _unwritten(
        self,
        connection: sa.Connection,
        batch: Batch,
        tables: dict[str, PunchTable],
        looked_for: frozenset[str] | None,
    ) -> Batch:
        """Returns the batch with only the punches that are to be written."""
        skipped, batch_ids = self._record.read(connection, batch)
        if batch.id in batch_ids:
            return replace(batch, punches=[])
        skipped -= batch.resent
        sought = [p for p in batch.punches if looked_for is None or p.id in looked_for]
        for name, part in self._by_table(replace(batch, punches=sought)).items():
            skipped.update(row.id for row in tables[name].copies(connection, [part]))
        by_id = {punch.id: punch for punch in batch.punches if punch.id not in skipped}
        return replace(batch, punches=list(by_id.values()))

    def _by_table(self, batch: Batch) -> dict[str, Batch]:
        """Divides a batch among its tables, as a table's name may have the punch's month in it."""
        pattern = self._settings.table
        if "{" not in pattern:
            return {pattern: batch} if batch.punches else {}
        parts = defaultdict(list)
        for punch in batch.punches:
            parts[dated_name(pattern, datetime.fromisoformat(punch.time))].append(punch)
        return {name: replace(batch, punches=punches) for name, punches in parts.items()}

    def _table(self, connection: sa.Connection, name: str) -> PunchTable:
        """Returns a table. At its first use, it and the record are checked, or made."""
        if not (table := self._tables.get(name)):
            schema = Schema(connection, self._server, self._where)
            columns = self._settings.columns or OWN_COLUMNS
            wanted = table_to_make(name, columns, self._server)
            spelt = schema.make_if_missing(wanted)
            pairs = schema.match_columns(spelt, wanted.schema, columns)
            self._record.prepare(connection, schema)
            full_name = f"{wanted.schema or ''}.{spelt}"
            table = self._tables[name] = PunchTable(full_name, pairs, self._settings, self._server)
        return table

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        """Yields a connection, and turns an error into a `Failure` that holds none of its text."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, OSError, UnicodeError) as error:
            # A table may have been dropped or altered.
            self._tables = {}
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> Failure:
        original = getattr(error, "orig", None) or error
        cause, code = self._server.cause_of(original), self._server.code_of(original)
        if cause in _REFUSALS:
            kind, text = _REFUSALS[cause]
            return Failure(kind, f"{self._where} {text}")
        if cause in _UNREACHABLE or any(isinstance(each, OSError) for each in causes(original)):
            kind = _UNREACHABLE.get(cause) or kind_of(original)
            fix = _TLS_FIX if kind == Kind.TLS_OTHER else "Check its address, and that it is on."
            return Failure(kind, f"Cannot reach {self._where}: {PHRASES[kind]}. {fix}")
        summary = f"{self._where} failed with error {code or type(original).__name__}."
        advice = "If this goes on, ask its administrator to look in its log."
        return Failure(Kind.SERVER_ERROR, combine(summary, remedy("tried_again"), advice))
