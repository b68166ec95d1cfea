"""sql: a backlog goes into a real database, beside a bare batched insert of the same rows.

The bare loop is the driver's own `executemany` and a commit, with rows that are ready, in batches
of the same size, into a table of the same shape. punchlog's side is the destination's `send`: the
rows, the lock, the record of ids and the commit. They take turns, and the median round counts.
"""

import statistics
import time
from datetime import UTC, datetime, timedelta
from itertools import count

import anyio

from punchlog.adapters.destinations.registry import open_destination, parse_destination
from punchlog.adapters.destinations.sql.settings import Sql
from punchlog.adapters.network.system import SystemNetwork
from punchlog.adapters.os.clock import SystemClock
from punchlog.events.delivery import Batch, public_punches
from punchlog.events.punch import Punch
from punchlog.pipeline.runtime.timekeeper import Timekeeper
from tests.bench.measuring import Figure
from tests.support.databases import MariaDb, PostgreSql

PUNCHES, ROUNDS, SIZE = 20_000, 5, Sql.hurried_batch_punches
KEYLESS = "punches (staff VARCHAR(64), time TIMESTAMP NULL, status INT, machine VARCHAR(64))"
MAPPED = [{"name": name, "value": name} for name in ("staff", "time", "status", "machine")]
_minutes = count(step=3)


def batches():
    """Of 480 punches a day, none of which an earlier round has had."""
    for _ in range(PUNCHES // SIZE):
        times = [datetime(2020, 1, 1) + timedelta(minutes=next(_minutes)) for _ in range(SIZE)]
        punches = [Punch(str(n % 250), at.isoformat(), n % 2, 1) for n, at in enumerate(times)]
        public = public_punches("DOOR1", "Asia/Kolkata", punches)
        yield Batch(public[0].id, datetime.now(UTC), "DOOR1", "Door", True, public)


def bare_row(punch, is_own):
    at = datetime.fromisoformat(punch.time[:19])
    if not is_own:
        return punch.staff, at, punch.status, "DOOR1"
    return punch.id, "DOOR1", punch.staff, at, punch.status, punch.verify, None, "+05:30", at


def bare_seconds(server, is_own):
    ready = [[bare_row(punch, is_own) for punch in batch.punches] for batch in batches()]
    statement = f"INSERT INTO bare VALUES ({', '.join(['%s'] * len(ready[0][0]))})"
    with server.connect() as connection, connection.cursor() as cursor:
        began = time.perf_counter()
        for rows in ready:
            cursor.execute("BEGIN")
            cursor.executemany(statement, rows)
            cursor.execute("COMMIT")
        return time.perf_counter() - began


async def rounds(server, is_own):
    settings = parse_destination(server.table(**({} if is_own else {"columns": MAPPED})))
    destination = open_destination(settings, None, None, SystemNetwork(), Timekeeper(SystemClock()))
    await destination.check_access()
    like = "(LIKE punches INCLUDING ALL)" if isinstance(server, PostgreSql) else "LIKE punches"
    server.create(f"bare {like}")
    found = []
    for _ in range(ROUNDS):
        ready, began = list(batches()), time.perf_counter()
        for batch in ready:
            assert await destination.send(batch) is None
        found.append((time.perf_counter() - began, bare_seconds(server, is_own)))
    await destination.close()
    assert server.run("SELECT COUNT(*) FROM punches") == [(PUNCHES * ROUNDS,)]
    return found


def run():
    for name, kind in (("PostgreSQL", PostgreSql), ("MariaDB", MariaDb)):
        with kind.running() as server:
            for table, is_own in (("its own table", True), ("a table with no key", False)):
                server.new_database()
                if not is_own:
                    server.create(KEYLESS)
                found = anyio.run(rounds, server, is_own)
                ours, bare = map(statistics.median, zip(*found, strict=True))
                ratio = statistics.median(each / its_bare for each, its_bare in found)
                yield Figure(f"{PUNCHES:,} punches into {name}, {table}", ours, "s")
                yield Figure("  a bare batched insert", bare, "s")
                yield Figure("  against that", ratio, "times", at_most=2)
