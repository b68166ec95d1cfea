"""Real PostgreSQL and MariaDB servers, each with a data folder and a loopback port of its own.

They need root, and Debian's packages. The system's own services are never used.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg
import pymysql

from punchlog.pipeline.demo.ports import free_port
from tests.support.cli import until

PASSWORD = "p@ss/w:rd#é"


class RealServer:
    """Its user `punchlog` may do anything in a new database, and `guest` only what is granted."""

    def __init__(self, folder):
        self.folder, self.port, self._numbers = folder, free_port(), count()
        self.database, self._process = self.first_database, None

    @classmethod
    @contextmanager
    def running(cls):
        with TemporaryDirectory() as scratch:
            shutil.chown(scratch, cls.account)
            server = cls(Path(scratch))
            subprocess.run(server.install_command(), **server._as_its_account(), check=True)
            try:
                server.start()
                for user in ("punchlog", "guest"):
                    server.run(cls.create_user.format(user, PASSWORD))
                yield server
            finally:
                server.kill()

    def start(self):
        self._process = subprocess.Popen(self.command(), **self._as_its_account())
        until(self._answers, 60)

    def kill(self):
        """With SIGKILL, so that it has to recover at its next start."""
        if self._process and self._process.poll() is None:
            parent = psutil.Process(self._process.pid)
            parent.suspend()
            family = [*parent.children(recursive=True), parent]
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            self._process.wait()
            until(lambda: all(map(_is_dead, family)))

    def new_database(self):
        name = f"payroll{next(self._numbers)}"
        for statement in self.create_database:
            self.run(statement.format(name))
        self.database = name
        return self

    def table(self, user="punchlog", port=None, **more):
        """The [destination] table."""
        url = f"{self.scheme}://{user}@127.0.0.1:{port or self.port}/{self.database}"
        return {"kind": "sql", "url": url, "password": PASSWORD, **more}

    def run(self, statement):
        """As the administrator. Returns any rows."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def _answers(self):
        with suppress(psycopg.OperationalError, pymysql.OperationalError):
            return self.run("SELECT 1")
        assert self._process.poll() is None, "the server did not start"
        return False

    def _as_its_account(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return {"user": self.account, "group": self.account, "cwd": self.folder, **quiet}


def _is_dead(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class PostgreSql(RealServer):
    scheme, account, first_database = "postgresql", "postgres", "postgres"
    create_user = "CREATE USER {} PASSWORD '{}'"
    create_database = ("CREATE DATABASE {} OWNER punchlog",)

    def _program(self, name):
        return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))

    def install_command(self):
        rights = ["--auth-local=trust", "--auth-host=scram-sha-256"]
        return [self._program("initdb"), "-D", "data", "--no-sync", "-E", "UTF8", *rights]

    def command(self):
        # A killed server leaves its lock files, which name a process that may not be reaped yet.
        for lock in (self.folder / "data/postmaster.pid", *self.folder.glob(".s.PGSQL.*.lock")):
            lock.unlink(missing_ok=True)
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-k", self.folder]
        # It would otherwise fsync each of its files after a kill, which takes seconds.
        return [
            self._program("postgres"),
            "-D",
            "data",
            *where,
            "--recovery-init-sync-method=syncfs",
        ]

    def connect(self):
        return psycopg.connect(
            host=str(self.folder),
            port=self.port,
            user="postgres",
            dbname=self.database,
            autocommit=True,
        )

    def create(self, table):
        """Makes a table that the user `punchlog` may fill."""
        self.run(f"SET ROLE punchlog; CREATE TABLE {table}")


class MariaDb(RealServer):
    scheme, account, first_database = "mysql", "mysql", "mysql"
    create_user = "CREATE USER {} IDENTIFIED BY '{}'"
    create_database = ("CREATE DATABASE {}", "GRANT ALL ON {}.* TO punchlog")

    def _options(self):
        # It is as lax as old servers are, so that punchlog has to ask for strictness.
        lax = ["--sql-mode=", "--innodb-log-file-size=16M", "--skip-name-resolve"]
        return ["--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}", *lax]

    def install_command(self):
        root = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        return ["mariadb-install-db", *self._options(), *root]

    def command(self):
        where = [
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
        ]
        return [shutil.which("mariadbd", path=f"{os.defpath}:/usr/sbin"), *self._options(), *where]

    def connect(self):
        return pymysql.connect(
            host="127.0.0.1", port=self.port, user="root", database=self.database, autocommit=True
        )

    def create(self, table):
        self.run(f"CREATE TABLE {table}")
