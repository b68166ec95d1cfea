"""Replay and trace, beside the eventsourcing package on SQLite.

All times are CPU time, the best of a few runs. Ours is the whole command, with its start-up. The
peer's is only its replay loop, the quicker of its two ways, scaled up from `PEER_EVENTS` events.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from tests.bench.long_logs import LongLog
from tests.bench.measuring import Figure, cost_of
from tests.support.cli import Punchlog

PUNCHES = 1_000_000
# What a large ZKTeco holds, and so the most that one backfill brings.
PER_MACHINE = 100_000
PEER_EVENTS = 200_000
PEER_PER_AGGREGATE = 10_000
FLAT = 1.25


class Door(Aggregate):
    def __init__(self):
        self.recorded = 0

    @event("Punched")
    def punch(self, staff, time, status, verify):
        self.recorded += 1


def peer_seconds_per_event(root):
    env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(root / "peer.db")}
    application, ids = Application(env), []
    for _ in range(PEER_EVENTS // PEER_PER_AGGREGATE):
        door = Door()
        for number in range(PEER_PER_AGGREGATE):
            door.punch(str(1000 + number % 250), "2026-03-02T09:01:07", 0, 1)
        application.save(door)
        ids.append(door.id)

    def by_aggregate():
        return sum(application.repository.get(each).recorded for each in ids)

    def by_notification():
        doors, start = {}, 1
        while page := application.recorder.select_notifications(start, 1000):
            for each in map(application.mapper.to_domain_event, page):
                doors[each.originator_id] = each.mutate(doors.get(each.originator_id))
            start = page[-1].id + 1
        return sum(door.recorded for door in doors.values())

    seconds = []
    for replay in (by_aggregate, by_notification) * 2:
        began = time.process_time()
        assert replay() == PEER_EVENTS
        seconds.append(time.process_time() - began)
    application.close()
    return min(seconds) / PEER_EVENTS


def best(root, *arguments, runs=3):
    costs = (cost_of(Punchlog(root).command(*arguments)) for _ in range(runs))
    return min(costs, key=lambda cost: cost.cpu_seconds)


def replayed(root, *options, runs=3):
    return best(root, "replay", root, *options, runs=runs)


def backfills(root, peer):
    for number in range(PUNCHES // PER_MACHINE):
        LongLog(root, f"M{number}").backfill(PER_MACHINE)
        if number == 1:
            small = replayed(root)
    large = replayed(root)
    assert sum(m["delivered"] for m in Punchlog(root).json("replay", root)["machines"]) == PUNCHES
    yield Figure("replay 1,000,000 punches, backfilled from 10 machines", large.cpu_seconds, "s")
    yield Figure("  times as fast", peer * PUNCHES / large.cpu_seconds, "x", at_least=20)
    yield Figure("  peak memory", large.peak_mib, "MiB")
    yield Figure("  against 200,000", large.peak_mib / small.peak_mib, "x", at_most=FLAT)
    yield Figure("  with --check", replayed(root, "--check", runs=1).cpu_seconds, "s")


def one_backfill(root, peer):
    """All of them are queued at once, and a replay holds the queue as the PC did."""
    LongLog(root, "M0").backfill(PUNCHES)
    cost = replayed(root)
    yield Figure("replay 1,000,000 punches, all in one backfill", cost.cpu_seconds, "s")
    yield Figure("  times as fast", peer * PUNCHES / cost.cpu_seconds, "x", at_least=20)
    yield Figure("  peak memory", cost.peak_mib, "MiB")


def year(root, peer):
    def traced():
        # The cache is made by the first command that writes.
        Punchlog(root)("parked", "--retry")
        return best(root, "trace", "1042", "--date", log.state.watermarks.watermark[:10])

    log = LongLog(root, "M0").live(days=30)
    month = replayed(root)
    log.live(days=335)
    cost, events = replayed(root), log.writer.end.number
    yield Figure(f"replay a year, {events:,} events", cost.cpu_seconds, "s")
    yield Figure("  times as fast per event", peer * events / cost.cpu_seconds, "x", at_least=4)
    yield Figure("  peak memory", cost.peak_mib, "MiB")
    yield Figure("  against a month", cost.peak_mib / month.peak_mib, "x", at_most=FLAT)
    for option in ("--check", "--timeline"):
        yield Figure(f"  with {option}", replayed(root, option, runs=1).cpu_seconds, "s")
    yield Figure("trace the last day of that year", traced().cpu_seconds, "s")
    first_day = best(root, "trace", "1042", "--date", "2026-03-02")
    yield Figure("trace its first day", first_day.cpu_seconds, "s")


def run():
    with TemporaryDirectory() as root:
        peer = peer_seconds_per_event(Path(root))
    yield Figure("eventsourcing on SQLite, for 1,000,000 events", peer * PUNCHES, "s")
    for part in (backfills, one_backfill, year):
        with TemporaryDirectory() as root:
            yield from part(Path(root), peer)
