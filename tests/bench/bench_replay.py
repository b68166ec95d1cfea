"""Replay beside the eventsourcing package on SQLite, and the commands on one long log.

All times are CPU time, the best of a few runs. Ours is the whole command, with its start-up. The
peer's is only its replay loop, the quicker of its two ways, scaled up from `PEER_EVENTS` events.
The logs have other shapes than the offices of `bench_commands`: a year with a read each minute,
1,000,000 punches that were backfilled, punches that are never delivered, and a long queue.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from tests.bench.long_logs import LongLog
from tests.bench.measuring import Figure, cost_of
from tests.bench.offices import WRITES_NOTHING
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


def best(root, *arguments, runs=3, statuses=(0,)):
    costs = (cost_of(Punchlog(root).command(*arguments), statuses) for _ in range(runs))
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
    yield from looked_into(root, "2026-02-01", "2021-01-01")
    yield from exported(root)
    # This writes the CSV file, which the log says has every punch.
    Punchlog(root)("sync")
    cost = best(root, "reconcile", runs=1)
    yield Figure("  reconcile with the CSV file", cost.cpu_seconds, "s")
    yield Figure("    peak memory", cost.peak_mib, "MiB", at_most=150)


def looked_into(root, *days):
    Punchlog(root)(*WRITES_NOTHING)
    assert Punchlog(root).json("trace", "1042")["punches"]
    commands = [("status",), ("trace", "1042")]
    for day in days:
        commands += [("trace", "1042", "--date", day), ("punches", "--from", day, "--to", day)]
    for command in commands:
        seconds = best(root, *command, statuses=(0, 1)).cpu_seconds
        yield Figure(f"  {' '.join(command)}", seconds, "s", at_most=0.5)


def exported(root):
    export = root / "all.zip"
    for command in (("export", "--out", export), ("verify", export)):
        cost = best(root, *command, runs=1)
        yield Figure(f"  {command[0]} ({cost.peak_mib:.0f} MiB)", cost.cpu_seconds, "s")


def year(root, peer):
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
    yield from looked_into(root, "2026-03-02", log.state.watermarks.watermark[:10])
    yield from exported(root)


def lingering(root, peer):
    for number in range(10):
        LongLog(root, f"M{number}").linger(days=365)
    cost = replayed(root, runs=1)
    yield Figure("replay 1,000,000 held as history, and 40,000 double taps", cost.cpu_seconds, "s")
    yield Figure("  peak memory", cost.peak_mib, "MiB")
    yield from looked_into(root, "2026-05-01")


def unsent(root, peer):
    """Backfilled while the destination is down."""
    LongLog(root, "M0").backfill(PUNCHES, delivers=False)
    cost = replayed(root, runs=1)
    assert Punchlog(root).json("replay", root)["machines"][0]["queued"] == PUNCHES
    yield Figure("replay 1,000,000 punches that are all still queued", cost.cpu_seconds, "s")
    yield from looked_into(root, "2026-02-01")
    cost = best(root, "status", statuses=(0, 1), runs=1)
    yield Figure("  peak memory of status", cost.peak_mib, "MiB", at_most=70)


def run():
    with TemporaryDirectory() as root:
        peer = peer_seconds_per_event(Path(root))
    yield Figure("eventsourcing on SQLite, for 1,000,000 events", peer * PUNCHES, "s")
    for part in (backfills, one_backfill, year, lingering, unsent):
        with TemporaryDirectory() as root:
            yield from part(Path(root), peer)
