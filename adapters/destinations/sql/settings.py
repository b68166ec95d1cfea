"""Reads the settings of a database table as a destination. It imports no database library."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple
from urllib.parse import unquote

from punchlog.adapters.destinations import kind
from punchlog.adapters.destinations.columns.settings import (
    DEVICE_ID_FIELD,
    WithColumns,
    read_with_columns,
)
from punchlog.adapters.destinations.columns.time_format import dated_name
from punchlog.adapters.destinations.kind import WHERE, SettingField
from punchlog.adapters.destinations.presets import preset_field
from punchlog.events.delivery import Destination
from punchlog.events.settings import BATCH_PUNCHES, Machine
from punchlog.events.settings_values import is_host, setting_error

# A URL's scheme -> the kind of server.
_SERVERS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
    "mssql": "mssql",
}
# The password runs to the last @, as people paste one with @, / or # in it. A driver's other
# options are not passed on, since they can name files and sockets on this computer.
_URL = re.compile(
    r"(?P<scheme>\w+)://(?P<user>[^:/]+)(?::(?P<password>.*))?@"
    r"(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(?:\\(?P<instance>[\w$-]+))?(?::(?P<port>[0-9]{1,5}))?"
    r"/(?P<database>[^/?#@]+)(?:\?sslmode=(?P<sslmode>require|verify-full))?"
)
# PostgreSQL would cut a longer name short.
_NAME = re.compile(r"[\w$#][\w$# -]*")
_NAME_BYTES_MAX = 63


class Address(NamedTuple):
    """The parts of a database's URL."""

    server: str
    user: str
    password: str
    host: str
    # SQL Server's named instance, such as SQLEXPRESS.
    instance: str
    port: int | None
    database: str
    sslmode: str

    def __repr__(self) -> str:
        return f"<Address {self.where}>"

    @property
    def where(self) -> str:
        """The server and the database, with no user or password."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        instance, port = (
            self.instance and f"\\{self.instance}",
            f":{self.port}" if self.port else "",
        )
        return f"{host}{instance}{port}/{self.database}"


class Sql(WithColumns, frozen=True, tag="sql"):
    """The settings of a database table as a destination."""

    # It is no larger because the halves of a refused batch must suit any later destination.
    hurried_batch_punches: ClassVar[int] = 2 * BATCH_PUNCHES
    advice_on_wrong_rows: ClassVar[str] = (
        "punchlog changes and deletes no row: mend doubled or wrong ones in the database."
    )
    may_consume_rows: ClassVar[bool] = True

    url: str
    # It replaces any password in the URL, and needs no escaping.
    password: str = ""
    table: str = "punches"
    read_back: bool = True

    @property
    def label(self) -> str:
        return f"sql {self.place}"

    @property
    def place(self) -> str:
        return f"{self.address.where}/{self.table}"

    @property
    def address(self) -> Address:
        """The parts of `url`. Raises `UsageError`, which repeats none of it."""
        found = _URL.fullmatch(self.url)
        server = _SERVERS.get(found["scheme"].lower()) if found else None
        host = found["host"].strip("[]").lower() if found else ""
        port = int(found["port"]) if found and found["port"] else None
        if not (found and server and is_host(host)) or (port is not None and not 0 < port < 2**16):
            rule = (
                "must be like postgresql://user@host/database, or begin with mysql:// or mssql://. "
                "Its only option is ?sslmode=require or ?sslmode=verify-full"
            )
            raise setting_error(WHERE, rule, "url")
        password = self.password or unquote(found["password"] or "")
        user, database = unquote(found["user"]), unquote(found["database"])
        instance, sslmode = found["instance"] or "", found["sslmode"] or ""
        return Address(server, user, password, host, instance, port, database, sslmode)


def _parse(table: dict[str, Any], machines: Sequence[Machine]) -> Sql:
    settings = read_with_columns(Sql, table, machines)
    address = settings.address
    if address.server == "mssql" and address.sslmode == "verify-full":
        raise setting_error(WHERE, "cannot have sslmode=verify-full for SQL Server", "url")
    if address.instance and address.server != "mssql":
        raise setting_error(WHERE, "can name an instance only for SQL Server", "url")
    try:
        parts = dated_name(settings.table, datetime(2026, 12, 31, tzinfo=UTC)).split(".")
    except ValueError as error:
        raise setting_error(WHERE, str(error), "table") from None
    if (
        len(parts) > 2
        or not all(map(_is_name, parts))
        or "." in re.sub(r"^[^{]*", "", settings.table)
    ):
        rule = 'must be a name of up to 63 letters, such as "punches" or "hr.punches"'
        raise setting_error(WHERE, rule, "table")
    if not all(_is_name(column.name) for column in settings.columns):
        raise setting_error(WHERE, "must have names of up to 63 letters, digits or _", "columns")
    return settings


def _is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and len(text.encode()) <= _NAME_BYTES_MAX


def _open(settings: Sql, context: kind.DestinationContext) -> Destination:
    from punchlog.adapters.destinations.sql.destination import CheckedSqlDestination, SqlDestination

    return (CheckedSqlDestination if settings.read_back else SqlDestination)(settings, context)


KIND = kind.DestinationKind(
    title="A database table",
    hint="For Zoho People, eSSL, or another payroll that reads PostgreSQL, MySQL or SQL Server.",
    asks=(
        SettingField(
            "url",
            "Database address",
            "It begins with postgresql://, mysql:// or mssql://.",
            example="mysql://punchlog@192.168.1.20/payroll",
        ),
        SettingField("password", "Password", is_secret=True, is_optional=True),
        preset_field("sql"),
        SettingField(
            "table",
            "Table",
            "Left empty, it is the payroll's own, or else punches. It is made if it is missing.",
            is_shown_again=True,
            is_optional=True,
        ),
        DEVICE_ID_FIELD,
    ),
    settings=Sql,
    parse=_parse,
    open=_open,
    more_example=(
        'columns = [\n  { name = "EmpCode", value = "staff" },\n'
        '  { name = "LogTime", value = "time" },\n]'
    ),
)
