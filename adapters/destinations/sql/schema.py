"""Finds the tables in the database, makes those that are missing, and checks that they will do."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.schema import CreateTable

from punchlog.adapters.destinations.columns.cells import own_columns
from punchlog.adapters.destinations.columns.settings import TIMES, Column
from punchlog.adapters.destinations.sql.servers import Server
from punchlog.events.failures import Failure, Kind

OWN_COLUMNS = (*own_columns(), Column("utc_offset", "time", "zzz"), Column("written", "written"))
# Of punchlog's own columns, a table that someone else made must have these.
_NEEDED = ("id", "machine", "staff", "time", "status")
_TEXT_LENGTHS = {"id": 33, "staff": 64, "direction": 32, **dict.fromkeys(TIMES, 64)}
_OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4"}


def table_to_make(name: str, columns: Sequence[Column], server: Server) -> sa.Table:
    """Returns the table that is made for these columns, if the database has none of that name."""
    is_numbered = any(column.value == "row_number" for column in columns)
    key = "row_number" if is_numbered else "id"
    made = (
        sa.Column(
            column.name,
            _type_for(column, server),
            primary_key=column.value == key,
            autoincrement=column.value == "row_number",
        )
        for column in columns
    )
    return new_table(name, *made)


def new_table(full_name: str, *columns: sa.Column[Any]) -> sa.Table:
    schema, _, name = full_name.rpartition(".")
    return sa.Table(name, sa.MetaData(), *columns, schema=schema or None, **_OPTIONS)


def _type_for(column: Column, server: Server) -> sa.types.TypeEngine[Any]:
    if column.value in TIMES and not column.format:
        return (
            server.exact_time
            if column in OWN_COLUMNS and column.value == "written"
            else sa.DateTime()
        )
    given = {"direction": (column.in_, column.out), "constant": (column.constant,)}
    types = set(map(type, given.get(column.value, ())))
    if types == {bool}:
        return sa.Boolean()
    if column.number or types == {int} or column.value in ("status", "verify", "row_number"):
        return sa.BigInteger() if column.number else sa.Integer()
    return sa.Unicode(column.width or _TEXT_LENGTHS.get(column.value, 255))


class Schema:
    """The tables that one connection can see. Each method may raise `Failure`."""

    def __init__(self, connection: sa.Connection, server: Server, where: str) -> None:
        self._connection, self._server, self._where = connection, server, where

    def find(self, wanted: sa.Table) -> str | None:
        """Returns the table's name as the database spells it, or None if it is missing."""
        inspector = sa.inspect(self._connection)
        names = inspector.get_table_names(wanted.schema) + inspector.get_view_names(wanted.schema)
        same = (name for name in names if name.casefold() == wanted.name.casefold())
        return wanted.name if wanted.name in names else next(same, None)

    def make_if_missing(self, wanted: sa.Table) -> str:
        """Returns the table's name as the database spells it, after making it if need be."""
        if not (name := self.find(wanted)):
            name = self._make(wanted)
        table = new_table(f"{wanted.schema or ''}.{name}")
        if not self._server.has_transactions(self._connection, table):
            raise Failure(
                Kind.REFUSED,
                f"{name} in {self._where} is a view, or a table with no transactions such as "
                "MyISAM's, so a crash could double or lose punches. Name a real table, or run: "
                f"ALTER TABLE {name} ENGINE=InnoDB",
            )
        return name

    def _make(self, wanted: sa.Table) -> str:
        connection = self._connection
        try:
            wanted.create(connection)
            connection.commit()
        except sa.exc.DBAPIError as error:
            connection.rollback()
            # Another PC may have made it meanwhile.
            if name := self.find(wanted):
                return name
            if self._server.cause_of(error.orig or error) != "no_right":
                raise
            statement = " ".join(str(CreateTable(wanted).compile(connection)).split())
            raise Failure(
                Kind.REFUSED,
                f"The user sees no table {wanted.name} in {self._where}, and may not make it. "
                "Grant it the right to CREATE, or have the database's administrator run this and "
                f"grant it SELECT, INSERT and UPDATE there: {statement}",
            ) from None
        return wanted.name

    def match_columns(
        self, name: str, schema: str | None, columns: Sequence[Column]
    ) -> list[tuple[Column, sa.Column[Any]]]:
        """Pairs each column that punchlog fills with the table's own, whatever its capitals."""
        found = sa.inspect(self._connection).get_columns(name, schema)
        unused = {each["name"].casefold(): each for each in found}
        pairs = []
        for column in columns:
            theirs = unused.pop(column.name.casefold(), None)
            if column.value == "row_number":
                continue
            if theirs:
                pairs.append((column, sa.Column(theirs["name"], theirs["type"])))
            elif columns is not OWN_COLUMNS or column.name in _NEEDED:
                theirs_are = ", ".join(each["name"] for each in found)
                raise self._mismatch(name, f"has no column {column.name}, only {theirs_are}")
        if required := [each["name"] for each in unused.values() if _needs_a_value(each)]:
            raise self._mismatch(name, f"needs a value in {', '.join(required)}")
        return pairs

    def _mismatch(self, table: str, fault: str) -> Failure:
        fix = "Describe its columns in the destination's settings, or choose another table."
        return Failure(Kind.REFUSED, f"The table {table} in {self._where} {fault}. {fix}")


def _needs_a_value(column: ReflectedColumn) -> bool:
    is_filled = column.get("autoincrement") is True or {"computed", "identity"} & column.keys()
    return not (column["nullable"] or column["default"] is not None or is_filled)
