"""The installer's Python has the database drivers, and they run."""

import socket

import pytest

from punchlog.adapters.destinations.registry import parse_destination
from punchlog.adapters.destinations.sql.database import Database
from punchlog.events.failures import Failure


@pytest.mark.parametrize("scheme", ["postgresql", "mysql", "mssql"])
def test_each_driver_reports_a_closed_port(scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"{scheme}://user:password@127.0.0.1:{closed.getsockname()[1]}/payroll"
        database = Database(parse_destination({"kind": "sql", "url": url}))
        with pytest.raises(Failure, match="Cannot reach"):
            database.copies([])
