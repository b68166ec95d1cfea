"""A database table through a whole PC. tests/system/test_sql.py has the real servers."""

import sys

import anyio
import pytest
import sqlalchemy as sa

from punchlog.adapters.destinations.registry import parse_destination
from punchlog.adapters.destinations.sql.schema import OWN_COLUMNS, table_to_make
from punchlog.adapters.destinations.sql.servers import SERVERS
from tests.support.delivering import RESEND, delivering
from tests.support.virtual import on_a_pc, problems

DAY = 86400


@pytest.mark.parametrize("read_back", [True, False])
@on_a_pc
async def test_rows_that_payroll_has_taken_out_come_again_only_if_a_person_asks(pc, read_back):
    async with delivering(pc, "sql", read_back=read_back) as office:
        await office.sync("1")
        office.payroll.delete("1")
        await anyio.sleep(DAY)
        await office.sync()
        await office.sync()
        assert office.people() == []
        assert await problems(pc) == (["destination_differs"] if read_back else [])
        await pc.ask(RESEND)
        await office.sync()
        assert office.people() == ["1"]


@on_a_pc
async def test_zohos_plugin_misses_no_row_by_its_cursor_and_a_backlog_keeps_to_the_clock(pc):
    def fetch():
        query = "SELECT employeeID, downloadDate FROM Attendance WHERE downloadDate > ?"
        fetched.extend(office.payroll.server.run(query, fetched[-1][1] if fetched else ""))
        return False

    async with delivering(pc, "sql", preset="zoho-people", table=None, columns=None) as office:
        await office.sync("first")
        fetched, office.payroll.loses_answer = [], fetch
        for number in range(1700):
            office.machine.punch(str(number))
        await office.sync()
        assert len(fetched) == len(dict(fetched)) == 1701
        assert fetched[-1][1] <= f"{pc.ago(seconds=-2)}"


@on_a_pc
async def test_a_machine_may_have_a_fixed_direction_and_an_id_of_its_own(pc):
    settings = {"preset": "essl", "table": "logs", "columns": None, "device_id": 1}
    async with delivering(pc, "sql", **settings) as office:
        await office.sync("1", status=255)
        office.configure(default_direction="in")
        await office.sync("2", status=255)
        office.configure(directions={"sim0000000001": "out"}, device_ids={"SIM0000000001": 9})
        await office.sync("3")
        rows = office.payroll.server.run("SELECT UserId, Direction, DeviceId FROM logs")
        assert rows == [("1", "", 1), ("2", "in", 1), ("3", "out", 9)]


@on_a_pc
async def test_without_the_drivers_punches_wait_and_the_fix_is_named(pc, monkeypatch):
    monkeypatch.setitem(sys.modules, "punchlog.adapters.destinations.sql.database", None)
    async with delivering(pc, "sql") as office:
        assert 'pip install ".[sql]"' in str((await office.sync("1")).problems[0])
        assert await office.states() == {"1": "queued"}


def test_sql_servers_driver_loads_and_its_table_holds_any_text():
    address = parse_destination({"kind": "sql", "url": "mssql://sa@db.invalid/pay"}).address
    engine = (server := SERVERS["mssql"]).engine(address)
    table = table_to_make("punches", OWN_COLUMNS, server)
    statement = str(sa.schema.CreateTable(table).compile(engine))
    assert "staff NVARCHAR(64)" in statement and "written DATETIME2(6)" in statement
    assert str(table.insert().compile(engine)).count("%s") == len(OWN_COLUMNS)
