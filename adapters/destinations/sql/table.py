"""Writes punches as the rows of one table, in its columns' own types, and finds them again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from punchlog.adapters.destinations.columns import cells
from punchlog.adapters.destinations.columns.cells import Unfit
from punchlog.adapters.destinations.columns.settings import TIMES, Column
from punchlog.adapters.destinations.sql.schema import new_table
from punchlog.adapters.destinations.sql.servers import Server
from punchlog.adapters.destinations.sql.settings import Sql
from punchlog.events.delivery import Batch, PublicPunch, StoredPunch

# SQL Server takes at most 2,100 parameters in a statement.
VALUES_PER_QUERY = 1000
ColumnPair = tuple[Column, sa.Column[Any]]
_Row = tuple[Any, ...]


class PunchTable:
    """One table, with the column of the settings that fills each of its own."""

    def __init__(self, name: str, pairs: list[ColumnPair], settings: Sql, server: Server) -> None:
        self._pairs, self._settings, self._server = pairs, settings, server
        self.table = new_table(name, *(theirs for _, theirs in pairs))
        self._insert = ""
        self.has_ids = any(column.value == "id" for column, _ in pairs)
        written = [theirs.type for column, theirs in pairs if column.value == "written"]
        # A payroll whose own columns are described may keep its place in whole seconds.
        self.counts_seconds = any(
            settings.columns or not server.keeps_microseconds(its_type) for its_type in written
        )

    def insert(self, connection: sa.Connection, batch: Batch, written: datetime) -> None:
        """Adds a row for each punch. Raises `Unfit`."""
        dialect, found = connection.dialect, []
        for column, theirs in self._pairs:
            its_cells = self._cells(column, theirs.type, batch, written)
            process = theirs.type.dialect_impl(dialect).bind_processor(dialect)
            found.append(map(process, its_cells) if process else its_cells)
        self._insert = self._insert or str(self.table.insert().compile(connection))
        # SQLAlchemy's own handling of each row's parameters would take longer than the insert.
        connection.exec_driver_sql(self._insert, list(zip(*found, strict=True)))

    def copies(self, connection: sa.Connection, batches: list[Batch]) -> Iterator[StoredPunch]:
        """Yields the table's rows for these punches, each as the punch that it now reads as.

        A row is known by its id or, in a table with none, by its staff number and time. Punches
        that are alike in those then share the rows that have them.
        """
        keys = self._with_values("id") or self._with_values("time") + self._with_values("staff")
        # Other columns follow settings that may have changed since, or are the payroll's to edit.
        compared = self._with_values("staff", "time", "status")
        pairs, width = keys + compared, len(keys)
        wanted = defaultdict(list)
        for batch in batches:
            for punch, row in self._fitting_rows(pairs, batch):
                sent = StoredPunch(
                    punch.id, batch.serial, punch.staff, punch.time, str(punch.status)
                )
                wanted[row[:width]].append((sent, row))
        found = defaultdict(list)
        for row in self._select(connection, pairs, list({key[0] for key in wanted})):
            found[row[:width]].append(row)
        for key, punches in wanted.items():
            for index, row in enumerate(found[key]):
                sent, sent_row = punches[min(index, len(punches) - 1)]
                both = zip(compared, row[width:], sent_row[width:], strict=True)
                changes = {pair[0].value: str(now) for pair, now, was in both if now != was}
                # Rows that are alike in their key cannot be paired with their own punches.
                yield replace(sent, **changes) if len(punches) == 1 else sent

    def _with_values(self, *values: str) -> list[ColumnPair]:
        # The offset follows the zone in the settings.
        return [p for p in self._pairs if p[0].value in values and p[0].format != "zzz"]

    def _select(
        self, connection: sa.Connection, pairs: list[ColumnPair], firsts: list[Any]
    ) -> Iterator[_Row]:
        """Yields the rows that have one of these values in the first of the columns."""
        columns = [theirs for _, theirs in pairs]
        query = sa.select(*(theirs.label(f"c{n}") for n, theirs in enumerate(columns)))
        for start in range(0, len(firsts), VALUES_PER_QUERY):
            some = firsts[start : start + VALUES_PER_QUERY]
            for row in connection.execute(query.where(columns[0].in_(some))):
                yield _comparable(row)

    def _fitting_rows(
        self, pairs: list[ColumnPair], batch: Batch
    ) -> list[tuple[PublicPunch, _Row]]:
        """Returns each punch with its row, leaving out any that the table could not hold."""
        with suppress(Unfit):
            rows = map(_comparable, self._rows(pairs, batch, batch.started))
            return list(zip(batch.punches, rows, strict=True))
        singly = [replace(batch, punches=[each]) for each in batch.punches]
        return [r for one in singly for r in self._fitting_rows(pairs, one)] if singly[1:] else []

    def _rows(self, pairs: list[ColumnPair], batch: Batch, written: datetime) -> Iterator[_Row]:
        found = [self._cells(column, theirs.type, batch, written) for column, theirs in pairs]
        return zip(*found, strict=True)

    def _cells(
        self, column: Column, its_type: sa.types.TypeEngine[Any], batch: Batch, written: datetime
    ) -> list[Any]:
        """Returns a column's cells as its type takes them. A time's format is only for text."""
        held = _python_type(its_type)
        if column.value in TIMES and held in (datetime, date, time):
            times = cells.raw_cells(self._settings, column, batch, written)
            if held is datetime and getattr(its_type, "timezone", False):
                return times
            if held is datetime:
                return [each and datetime.combine(each, each.time()) for each in times]
            return [each and (each.date() if held is date else each.time()) for each in times]
        found = cells.cells(self._settings, column, batch, written)
        if held in (int, float, Decimal):
            return [each if type(each) is int else cells.whole_number(each) for each in found]
        if held is bool:
            return list(map(_truth, found))
        if held is not str:
            return found
        texts = [
            each if each is None or type(each) is str else cells.as_text(each) for each in found
        ]
        # A server drops the spaces at the end of text that is too long, and says nothing.
        length = getattr(its_type, "length", None)
        if length and max(map(len, filter(None, texts)), default=0) > length:
            raise Unfit("too_long")
        if not (self._server.holds_any_text(its_type) or "".join(filter(None, texts)).isascii()):
            raise Unfit("not_in_encoding")
        return texts


def _python_type(its_type: sa.types.TypeEngine[Any]) -> type:
    with suppress(NotImplementedError):
        return its_type.python_type
    return object


def _truth(cell: object) -> bool | None:
    if (number := cells.whole_number(cell)) not in (0, 1, None):
        raise Unfit("bad_value")
    return None if number is None else bool(number)


def _comparable(row: Sequence[Any]) -> _Row:
    """Returns a row in a form that is equal as it was sent and as it is read back."""
    return tuple(map(_comparable_cell, row))


def _comparable_cell(cell: object) -> object:
    # In the repeated hour of autumn, Python finds no two times of different zones equal.
    if isinstance(cell, datetime) and cell.tzinfo:
        return cell.astimezone(UTC)
    # A CHAR column pads its text with spaces.
    return cell.rstrip(" ") if isinstance(cell, str) else cell
