"""The `sql` destination against real PostgreSQL and MariaDB servers."""

import secrets
import socket
import subprocess
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from msgspec.structs import replace

from punchlog.adapters.destinations.registry import open_destination, parse_destination
from punchlog.adapters.destinations.sql import destination as sql_destination
from punchlog.adapters.destinations.sql import servers
from punchlog.adapters.network.system import SystemNetwork
from punchlog.adapters.os.clock import SystemClock
from punchlog.events.delivery import Batch, public_punches
from punchlog.events.failures import Failure, Kind
from punchlog.events.punch import Punch
from punchlog.events.readback import MachineLookup
from punchlog.pipeline.demo.ports import free_port
from punchlog.pipeline.runtime.timekeeper import Timekeeper
from tests.bench.long_logs import LongLog
from tests.support.cli import Punchlog, until
from tests.support.databases import PASSWORD, MariaDb, PostgreSql

pytestmark = pytest.mark.anyio
KEYLESS = "swipes (emp VARCHAR(8), at TIMESTAMP NULL)"
MAPPED = {
    "table": "Swipes",
    "columns": [{"name": "EMP", "value": "staff"}, {"name": "At", "value": "time"}],
}


@pytest.fixture(scope="module", params=[PostgreSql, MariaDb])
def real_server(request):
    with request.param.running() as server:
        yield server


@pytest.fixture
def server(real_server):
    return real_server.new_database()


@asynccontextmanager
async def opened(table):
    time = Timekeeper(SystemClock())
    destination = open_destination(parse_destination(table), None, None, SystemNetwork(), time)
    try:
        yield destination
    finally:
        await destination.close()


def batch_of(*staff, serial="A1", time="2026-03-02T09:01:07", status=0):
    punches = public_punches(serial, "Asia/Kolkata", [Punch(s, time, status, 1) for s in staff])
    return Batch(secrets.token_hex(8), datetime.now(UTC), serial, "Door", False, punches)


async def read_back(destination, batch):
    machine = MachineLookup(batch.serial, batch.name, "UTC", batch.started, batch.punches)
    return await destination.look_up([machine], ("2026-03-02", "2026-03-02"))


async def failure_of(table):
    async with opened(table) as destination:
        with pytest.raises(Failure) as raised:
            await destination.check_access()
    assert PASSWORD not in str(raised.value)
    return raised.value


async def test_its_own_table_keeps_any_text_and_is_read_back(server):
    staff = ["0042", "x'); DROP TABLE punches; --", "%s \\ :a", "रवि 😀", "a", "A"]
    batch = batch_of(*staff)
    async with opened(server.table()) as destination:
        await destination.check_access()
        assert server.run("SELECT * FROM punches") == []
        for each in (batch, batch, replace(batch, id="another")):
            assert await destination.send(each) is None
        rows = server.run("SELECT staff, machine, time, utc_offset, status FROM punches")
        made = datetime(2026, 3, 2, 9, 1, 7)
        assert sorted(rows) == sorted((each, "A1", made, "+05:30", 0) for each in staff)
        server.run("UPDATE punches SET status = 1 WHERE staff = '0042'")
        found = {row.staff: row.status for row in await read_back(destination, batch)}
        assert found == dict.fromkeys(staff, "0") | {"0042": "1"}
        # As after a copy of the table alone to another database.
        server.run("DELETE FROM punchlog_written")
        assert await destination.send(batch_of("0042", "new")) is None
        assert server.run("SELECT COUNT(*) FROM punches") == [(len(staff) + 1,)]


async def test_a_table_with_no_key_gets_a_deleted_row_only_when_it_is_resent(server):
    server.create(KEYLESS)
    batch = batch_of("1", "2")
    async with opened(server.table(**MAPPED)) as destination:
        await destination.send(batch)
        server.run("DELETE FROM swipes WHERE emp = '1'")
        await destination.send(replace(batch, id="after a restored backup"))
        assert [row.staff for row in await read_back(destination, batch)] == ["2"]
        resent = frozenset(punch.id for punch in batch.punches)
        await destination.send(replace(batch, id="asked for", resent=resent))
    assert sorted(server.run("SELECT emp FROM swipes")) == [("1",), ("2",)]


async def test_two_pcs_with_the_same_punches_write_each_once(server):
    server.create(KEYLESS)

    async def pc():
        async with opened(server.table(**MAPPED)) as destination:
            for start in range(0, 200, 10):
                assert await destination.send(batch_of(*map(str, range(start, start + 20)))) is None

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(pc)
    assert server.run("SELECT COUNT(*), COUNT(DISTINCT emp) FROM swipes") == [(210, 210)]


async def test_a_bad_row_refuses_its_batch_whole_and_nothing_is_cut(server):
    server.create("people (emp INT PRIMARY KEY)")
    server.run("INSERT INTO people VALUES (1), (13)")
    server.create(
        "swipes (emp SMALLINT CHECK (emp <> 13), at CHAR(25), who INT, "
        "FOREIGN KEY (who) REFERENCES people (emp))"
    )
    columns = [*MAPPED["columns"], {"name": "who", "value": "staff"}]
    codes = {"13": "rejected", "2": "unknown_staff", "99999": "bad_value", "A7": "not_a_number"}
    async with opened(server.table(**MAPPED | {"columns": columns})) as destination:
        for staff, code in codes.items():
            assert (await destination.send(batch_of("1", staff))).code == code
        assert server.run("SELECT * FROM swipes") == []
        assert await destination.send(batch := batch_of("001")) is None
        assert [row.staff for row in await read_back(destination, batch)] == ["001"]


async def test_columns_of_other_types_are_filled_and_read_back_in_the_repeated_hour(server):
    instant = "TIMESTAMPTZ" if server.scheme == "postgresql" else "DATETIME"
    if server.scheme == "postgresql":
        server.run(f"ALTER DATABASE {server.database} SET timezone = 'Europe/Berlin'")
    server.create(f"swipes (emp DECIMAL(9), at {instant}, day DATE, clock TIME, is_in BOOLEAN)")
    columns = [*MAPPED["columns"], *({"name": n, "value": "time"} for n in ("day", "clock"))]
    columns.append({"name": "is_in", "value": "direction", "in": 1, "out": 0})
    # It is 02:30 in Berlin, for the second time that night.
    batch = batch_of("7", time="2026-10-25T07:00:00")
    async with opened(server.table(table="swipes", columns=columns)) as destination:
        assert await destination.send(batch) is None
        assert [row.time for row in await read_back(destination, batch)] == [batch.punches[0].time]
    [(emp, day, clock, is_in)] = server.run("SELECT emp, day, clock, is_in FROM swipes")
    assert (emp, str(day), str(clock).zfill(8), is_in) == (7, "2026-10-25", "07:00:00", True)


async def test_zohos_download_date_never_repeats_or_goes_back(server, monkeypatch):
    monkeypatch.setattr(sql_destination, "CATCH_UP_SECONDS_MAX", 0)
    quote = '"' if server.scheme == "postgresql" else "`"
    query = 'SELECT "employeeID", "isCheckin", "downloadDate" FROM "Attendance" ORDER BY 3'
    async with opened(server.table(preset="zoho-people")) as destination:
        await destination.send(batch_of("1"))
        await destination.send(batch_of("2", time="2020-01-01T18:00:00", status=1))
        # As if the server's clock had been an hour fast until now.
        ahead = datetime.now().replace(microsecond=0) + timedelta(hours=1)
        server.run(f"UPDATE punchlog_tables SET written = '{ahead.isoformat()}'")
        await destination.send(batch_of("3"))
    first, late, last = server.run(query.replace('"', quote))
    assert [first[:2], late[:2], last[:2]] == [("1", 1), ("2", 0), ("3", 1)]
    assert first[2] < late[2] < ahead < last[2] and not late[2].microsecond


async def test_essls_monthly_tables_are_made_or_filled(server):
    async with opened(server.table(preset="essl", device_id=4)) as destination:
        punches = (
            batch_of("7").punches + batch_of("7", time="2026-11-30T23:00:00", status=255).punches
        )
        assert await destination.send(replace(batch_of(), punches=punches)) is None
    quote = '"' if server.scheme == "postgresql" else "`"
    for month, direction in ((3, "in"), (11, "")):
        [row] = server.run(f"SELECT * FROM {quote}DeviceLogs_{month}_2026{quote}")
        assert (row[0], *row[2:4], row[4].month, row[5]) == (1, 4, "7", month, direction)


async def test_a_user_who_may_not_create_is_told_what_to_have_run(server):
    server.create(KEYLESS)
    server.run("GRANT SELECT ON swipes TO guest")
    table = server.table("guest", table="swipes", columns=MAPPED["columns"])
    for name in ("punchlog_tables", "punchlog_written"):
        statement = str(await failure_of(table)).partition("there: ")[2]
        server.run(statement)
        server.run(f"GRANT SELECT, INSERT, UPDATE ON {name} TO guest")
    assert "does not let the user write" in str(await failure_of(table))
    server.run("GRANT INSERT ON swipes TO guest")
    async with opened(table) as destination:
        await destination.check_access()
        assert await destination.send(batch_of("1")) is None


async def test_a_table_that_cannot_take_punches_safely_is_refused(server):
    server.create("swipes (emp VARCHAR(8), at TIMESTAMP NULL, site INT NOT NULL)")
    assert "needs a value in site" in str(await failure_of(server.table(**MAPPED)))
    assert "has no column id" in str(await failure_of(server.table(table="swipes")))
    if server.scheme == "mysql":
        server.run("ALTER TABLE swipes DROP site, ENGINE=MyISAM")
        assert "ENGINE=InnoDB" in str(await failure_of(server.table(**MAPPED)))


async def test_each_way_of_not_getting_in_is_named(server, monkeypatch):
    table = server.table()
    nowhere = table["url"].replace("127.0.0.1", "db.invalid")
    for change, kind in (
        ({"password": "wrong"}, Kind.DENIED),
        ({"url": table["url"] + "x"}, Kind.REFUSED),
        ({"url": nowhere}, Kind.DNS),
        ({"url": table["url"] + "?sslmode=require"}, Kind.TLS_OTHER),
        (server.table(port=free_port()), Kind.CONNECT_REFUSED),
    ):
        assert (await failure_of(table | change)).kind == kind, change
    # This server has no certificate, so it would not do at a public address.
    monkeypatch.setattr(servers, "is_private", lambda address: False)
    assert (await failure_of(table)).kind == Kind.TLS_OTHER


@contextmanager
def at_second_commit(server, act):
    """Relays connections, and calls `act(pass_it_on)` at the COMMIT of the second batch of rows."""
    commits, sockets = [], []

    def relay(source, target, watches):
        has_inserted = False
        with suppress(OSError):
            while data := source.recv(2**16):
                has_inserted |= watches and b"7f7f7f" in data
                if has_inserted and b"COMMIT" in data:
                    has_inserted = False
                    commits.append(data)
                    if len(commits) == 2:
                        act(lambda data=data: target.sendall(data), source)
                        break
                target.sendall(data)
        for each in (source, target):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                sockets.append(client := listener.accept()[0])
                sockets.append(upstream := socket.create_connection(("127.0.0.1", server.port)))
                for ends in ((client, upstream, True), (upstream, client, False)):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            for each in sockets:
                each.close()
    assert len(commits) > 2


@pytest.mark.parametrize("is_committed", [False, True])
@pytest.mark.parametrize("victim", ["punchlog", "server"])
def test_a_kill_in_mid_commit_loses_and_doubles_nothing(server, tmp_path, victim, is_committed):
    def rows():
        return server.run("SELECT COUNT(*) FROM swipes")[0][0]

    def kill(pass_on, client):
        # Whatever the server does with the commit, punchlog never hears of it.
        client.shutdown(socket.SHUT_WR) if victim == "server" else sync.kill()
        before = rows()
        if is_committed:
            pass_on()
            until(lambda: rows() > before)
        if victim == "server":
            server.kill()
        is_done.set()

    server.create("swipes (emp VARCHAR(8), at TIMESTAMP NULL, mark VARCHAR(8))")
    columns = [*MAPPED["columns"], {"name": "mark", "value": "constant", "constant": "7f7f7f"}]
    pc, is_done = Punchlog(tmp_path / "data"), threading.Event()
    with at_second_commit(server, kill) as port:
        pc.configure(destination=server.table(port=port, table="swipes", columns=columns))
        LongLog(pc.root, "DOOR0").backfill(1000, delivers=False)
        with subprocess.Popen(pc.command("sync"), stdout=subprocess.DEVNULL) as sync:
            assert sync.wait(60) != 0 and is_done.wait(30)
        if victim == "server":
            server.start()
        assert rows() == (800 if is_committed else 400)
        pc("sync", status=None)
    sent = sorted((each["staff"], each["time"][:19]) for each in pc.punches())
    stored = server.run("SELECT emp, at FROM swipes")
    assert sorted((staff, time.isoformat()) for staff, time in stored) == sent
    assert len(sent) == 1000


def test_doctor_checks_the_database_and_shows_no_password(server, tmp_path):
    pc = Punchlog(tmp_path / "data")
    for password, level in ((PASSWORD, "ok"), ("not-the-password", "problem")):
        url = server.table()["url"].replace("punchlog@", f"punchlog:{password}@")
        pc.configure(destination={"kind": "sql", "url": url})
        report = pc.json("doctor")
        assert {c["level"] for c in report["checks"] if c["topic"] == "destination"} == {level}
        assert password not in repr(report)
