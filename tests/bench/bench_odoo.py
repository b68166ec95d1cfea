"""odoo: a backlog goes into a real Odoo 19, beside a loop that makes one record a request.

punchlog's side is a whole `punchlog sync` of queued punches, from the process's start: it pairs
them, reads Odoo, writes the records and logs the answers. The loop has its records and employees'
ids ready, and keeps one connection to the same API. They take turns, and the median round counts.
"""

import statistics
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import httpx

from tests.bench.measuring import SEED, Figure
from tests.support.cli import Punchlog
from tests.support.odoo.server import RealOdoo

PEOPLE, DAYS, ROUNDS = 50, 20, 3
DOOR = {"name": "Door", "brand": "file", "serial": "DOOR1", "zone": "UTC"}


def records(badges):
    """Each person's day, a day at a time."""
    random = Random(SEED)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    for day in range(-DAYS - 1, -1):
        for badge in badges:
            ends = (timedelta(day, hour * 3600 + random.randrange(1800)) for hour in (9, 18))
            yield badge, *(str(midnight + each) for each in ends)


def our_seconds(table, badges):
    with TemporaryDirectory() as scratch:
        punchlog, file = Punchlog(Path(scratch, "data")), Path(scratch, "punches.csv")
        punchlog.configure(DOOR, destination=table)
        rows = sorted((each, badge) for badge, *ends in records(badges) for each in ends)
        file.write_text("time,staff\n" + "".join(f"{each},{badge}\n" for each, badge in rows))
        punchlog("import", file, "--machine", "Door")
        began = time.perf_counter()
        punchlog("sync")
        return time.perf_counter() - began


def loop_seconds(table, employees):
    ready = [
        {"vals_list": [{"employee_id": employee, "check_in": check_in, "check_out": check_out}]}
        for employee, check_in, check_out in records(employees)
    ]
    headers = {"authorization": f"bearer {table['api_key']}"}
    with httpx.Client(base_url=table["url"], headers=headers, trust_env=False) as client:
        began = time.perf_counter()
        for body in ready:
            client.post("/json/2/hr.attendance/create", json=body).raise_for_status()
        return time.perf_counter() - began


def figures(odoo):
    table, found = odoo.table(), []
    for turn in range(ROUNDS):
        ours, theirs = ([f"{side}{turn}{n:03}" for n in range(PEOPLE)] for side in "12")
        odoo.hire(*ours)
        found.append((our_seconds(table, ours), loop_seconds(table, odoo.hire(*theirs))))
        for one, other in zip(ours, theirs, strict=True):
            assert [*odoo.attendances(one).values()] == [*odoo.attendances(other).values()]
    seconds, loop = map(statistics.median, zip(*found, strict=True))
    yield Figure(f"{2 * PEOPLE * DAYS:,} punches as {PEOPLE * DAYS:,} attendances", seconds, "s")
    yield Figure("  a loop that makes one record a request", loop, "s")
    ratio = statistics.median(its_loop / each for each, its_loop in found)
    yield Figure("  faster than that by", ratio, "times", at_least=5)


def run():
    with RealOdoo.running() as odoo:
        yield from figures(odoo)
