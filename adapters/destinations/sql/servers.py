"""What differs between database servers: how to connect, the clock, and what an error means.

A driver's own message may quote a row or a password, so only its code is ever passed on.
"""

import socket
import ssl
from typing import Any, ClassVar, Literal

import sqlalchemy as sa
from sqlalchemy.dialects import mssql, mysql

from punchlog.adapters.destinations.sql.settings import Address
from punchlog.events.settings_values import is_private

CONNECT_SECONDS = 10
# The limit for one statement. The server also ends a session that is silent for this long in a
# transaction, so that a PC which lost its power does not keep the others waiting.
STATEMENT_SECONDS = 30

# Whether encryption is only preferred, is required, or is required with a trusted certificate.
Encryption = Literal["prefer", "require", "verify-full"]
# The last five are about one row, and are the codes with which its punch is parked.
Cause = Literal[
    "password", "no_database", "no_right", "refused", "timeout", "tls", "cut", "other",
    "duplicate", "too_long", "unknown_staff", "bad_value", "rejected",
]  # fmt: skip
ROW_CAUSES = ("duplicate", "too_long", "unknown_staff", "bad_value", "rejected")


class Server:
    """The base of the kinds of database server."""

    # SQLAlchemy's name for the dialect and its driver.
    driver: ClassVar[str]
    # The local time, which must go on running during a transaction.
    clock: ClassVar[str]
    session_statements: ClassVar[tuple[str, ...]] = ()
    causes: ClassVar[dict[Cause, tuple[int | str, ...]]] = {}
    # A type for times that keeps their microseconds.
    exact_time: ClassVar[sa.types.TypeEngine[Any]] = sa.DateTime()

    def engine(self, address: Address) -> sa.Engine:
        """Returns an engine, which connects when it is first used. Raises `ImportError`."""
        engine = sa.create_engine(
            f"{self.driver}://", paramstyle="format", pool_pre_ping=True, hide_parameters=True
        )

        @sa.event.listens_for(engine, "do_connect")
        def fill_in(
            dialect: object, record: object, words: object, options: dict[str, Any]
        ) -> None:
            options.update(self.connect_options(address, *_route_to(address)))

        @sa.event.listens_for(engine, "connect")
        def set_up_session(connection: Any, record: object) -> None:
            cursor = connection.cursor()
            for statement in self.session_statements:
                cursor.execute(statement)
            cursor.close()
            connection.commit()

        return engine

    def connect_options(self, address: Address, ip: str, encryption: Encryption) -> dict[str, Any]:
        """Returns the arguments of the driver's `connect`."""
        raise NotImplementedError

    def code_of(self, error: BaseException) -> int | str:
        """Returns the server's code for a driver's error, or "" if it has none."""
        first = error.args[0] if error.args else ""
        code = first[0] if isinstance(first, tuple) else first
        return code if isinstance(code, int) else ""

    def cause_of(self, error: BaseException) -> Cause:
        code = self.code_of(error)
        return next((cause for cause, codes in self.causes.items() if code in codes), "other")

    def has_transactions(self, connection: sa.Connection, table: sa.Table) -> bool:
        return True

    def keeps_microseconds(self, column_type: sa.types.TypeEngine[Any]) -> bool:
        digits = getattr(column_type, "precision", None)
        return isinstance(column_type, sa.DateTime) and digits in (None, 6)

    def holds_any_text(self, column_type: sa.types.TypeEngine[Any]) -> bool:
        """Whether a column either stores text as it is, or refuses it."""
        return True


class PostgreSql(Server):
    """PostgreSQL, through psycopg."""

    driver = "postgresql+psycopg"
    clock = "CAST(clock_timestamp() AS timestamp)"
    session_statements = (
        f"SET statement_timeout = '{STATEMENT_SECONDS}s'",
        f"SET idle_in_transaction_session_timeout = '{STATEMENT_SECONDS}s'",
        "SET default_transaction_isolation = 'read committed'",
        # A server may be set to acknowledge a commit before it is on disk.
        "SELECT set_config('synchronous_commit', 'on', false) "
        "WHERE current_setting('synchronous_commit') = 'off'",
    )
    causes: ClassVar = {
        "no_right": ("42501", "25006"),
        "timeout": ("57014", "55P03"),
        "cut": ("57P01", "57P02", "57P03", "25P03"),
        "duplicate": ("23505",),
        "too_long": ("22001",),
        "unknown_staff": ("23503",),
    }
    # A failure to connect has no code, only libpq's words.
    _CONNECT_WORDS: ClassVar[dict[Cause, tuple[str, ...]]] = {
        "password": ("password", "pg_hba", 'role "'),
        "no_database": ('database "',),
        "refused": ("refused",),
        "timeout": ("timeout", "timed out", "unreachable", "No route"),
        "tls": ("certificate", "support SSL"),
    }

    def connect_options(self, address: Address, ip: str, encryption: Encryption) -> dict[str, Any]:
        import certifi

        return {
            "host": address.host,
            "hostaddr": ip,
            "port": address.port or 5432,
            "user": address.user,
            "password": address.password,
            "dbname": address.database,
            "sslmode": encryption,
            "sslrootcert": certifi.where() if encryption == "verify-full" else None,
            "client_encoding": "utf8",
            "application_name": "punchlog",
            "connect_timeout": CONNECT_SECONDS,
            "keepalives_idle": STATEMENT_SECONDS,
        }

    def code_of(self, error: BaseException) -> str:
        return getattr(error, "sqlstate", None) or ""

    def cause_of(self, error: BaseException) -> Cause:
        if isinstance(error, OSError | UnicodeError | sa.exc.SQLAlchemyError):
            return "other"
        if not (code := self.code_of(error)):
            text, words = str(error), self._CONNECT_WORDS
            return next((cause for cause in words if any(w in text for w in words[cause])), "cut")
        by_class: dict[str, Cause] = {"22": "bad_value", "23": "rejected", "P0": "rejected"}
        cause = super().cause_of(error)
        return by_class.get(code[:2], cause) if cause == "other" else cause


class MySql(Server):
    """MySQL or MariaDB, through PyMySQL."""

    driver = "mysql+pymysql"
    clock = "NOW(6)"
    session_statements = (
        # Without strict mode, the server cuts or replaces a value that does not fit.
        "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'",
        f"SET SESSION wait_timeout = {STATEMENT_SECONDS}",
    )
    causes: ClassVar = {
        "password": (1045, 1130, 1698),
        "no_database": (1044, 1049),
        "no_right": (1142, 1143, 1290),
        "timeout": (1205,),
        "tls": (2026, 3159),
        "cut": (1053, 1927, 2006, 2013),
        "duplicate": (1062,),
        "too_long": (1406,),
        "unknown_staff": (1452,),
        "bad_value": (1048, 1264, 1265, 1292, 1366),
        "rejected": (1644, 3819, 4025),
    }
    exact_time = mysql.DATETIME(fsp=6)

    def connect_options(self, address: Address, ip: str, encryption: Encryption) -> dict[str, Any]:
        options: dict[str, Any] = {
            "host": ip,
            "port": address.port or 3306,
            "user": address.user,
            "password": address.password.encode(),
            "database": address.database,
            "charset": "utf8mb4",
            "connect_timeout": CONNECT_SECONDS,
            "read_timeout": STATEMENT_SECONDS,
            "write_timeout": STATEMENT_SECONDS,
        }
        if encryption == "verify-full":
            return options | {"host": address.host, "ssl": ssl.create_default_context()}
        if encryption == "require":
            unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
            return options | {"ssl": unchecked}
        return options

    def has_transactions(self, connection: sa.Connection, table: sa.Table) -> bool:
        query = sa.text(
            "SELECT e.transactions FROM information_schema.tables t "
            "JOIN information_schema.engines e ON e.engine = t.engine "
            "WHERE t.table_schema = COALESCE(:schema, DATABASE()) AND t.table_name = :name"
        )
        return bool(connection.scalar(query, {"schema": table.schema, "name": table.name}) == "YES")

    def keeps_microseconds(self, column_type: sa.types.TypeEngine[Any]) -> bool:
        return getattr(column_type, "fsp", None) == 6


class SqlServer(Server):
    """Microsoft SQL Server, through pymssql. It has not been run against a real one."""

    driver = "mssql+pymssql"
    clock = "SYSDATETIME()"
    # With these, any error undoes the whole transaction, and text that is too long is an error.
    session_statements = ("SET XACT_ABORT ON", "SET ANSI_WARNINGS ON")
    causes: ClassVar = {
        "password": (18456,),
        "no_database": (4060,),
        "no_right": (229, 230, 262, 2760),
        "refused": (20002, 20009),
        "timeout": (20003,),
        "cut": (20004, 20006, 20017, 20047),
        "duplicate": (2601, 2627),
        "too_long": (2628, 8152),
        "bad_value": (220, 241, 242, 245, 248, 515, 8114, 8115),
        "rejected": (547, 3609, 50000),
    }
    exact_time = mssql.DATETIME2(precision=6)  # type: ignore[no-untyped-call]

    def connect_options(self, address: Address, ip: str, encryption: Encryption) -> dict[str, Any]:
        # The driver can encrypt, and cannot be told to check a certificate.
        is_preferred = encryption == "prefer"
        host = ip if is_preferred else address.host
        return {
            "server": f"{host}\\{address.instance}" if address.instance else host,
            "port": str(address.port or 1433),
            "user": address.user,
            "password": address.password,
            "database": address.database,
            "encryption": "request" if is_preferred else "require",
            "login_timeout": CONNECT_SECONDS,
            "timeout": STATEMENT_SECONDS,
        }

    def keeps_microseconds(self, column_type: sa.types.TypeEngine[Any]) -> bool:
        return isinstance(column_type, mssql.DATETIME2) and column_type.precision in (None, 6, 7)

    def holds_any_text(self, column_type: sa.types.TypeEngine[Any]) -> bool:
        # The other types silently store ? for a character that their code page lacks.
        return isinstance(column_type, sa.Unicode | sa.UnicodeText | sa.NCHAR)


SERVERS: dict[str, Server] = {"postgresql": PostgreSql(), "mysql": MySql(), "mssql": SqlServer()}


def _route_to(address: Address) -> tuple[str, Encryption]:
    """Returns the IP address to connect to, and the encryption that it needs. Raises `OSError`.

    Only on a private network may the password and the punches travel without a checked certificate,
    unless the URL says otherwise.
    """
    found = socket.getaddrinfo(address.host, None, type=socket.SOCK_STREAM)
    # An office's server often listens only on IPv4.
    ip = str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])
    if address.sslmode == "require":
        return ip, "require"
    return ip, "prefer" if is_private(ip) and not address.sslmode else "verify-full"
