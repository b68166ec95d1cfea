"""What goes wrong at the simulated office, and what people do there. Each mends when it ends."""

import errno
from contextlib import contextmanager
from datetime import datetime, timedelta

import anyio

from punchlog.adapters.simulators.receiver import Answer
from punchlog.pipeline.actions import requests
from punchlog.stages.decisions.waiting import Selection

MINUTE, HOUR, DAY = 60, 3600, 86400


async def keep_happening(office, tasks):
    random, under_way = office.random, set()
    # Each office has troubles of its own, so that a rare one is not always drowned out.
    its_own = [mishap for mishap in MISHAPS if random.random() < 0.7]

    async def happen(mishap):
        under_way.add(mishap)
        office.tell(mishap.__name__)
        office.tally[mishap.__name__] += 1
        await mishap(office, random)
        office.tell(f"{mishap.__name__} ends")
        under_way.remove(mishap)

    while True:
        await anyio.sleep(random.expovariate(1 / (2 * HOUR)))
        if (mishap := random.choice(its_own)) not in under_way:
            tasks.start_soon(happen, mishap)


def a_while(random):
    return random.choices((MINUTE, 20 * MINUTE, 3 * HOUR, DAY, 7 * DAY), (6, 8, 6, 2, 1))[0]


@contextmanager
def changed(thing, name, value):
    before = getattr(thing, name)
    setattr(thing, name, value)
    try:
        yield
    finally:
        setattr(thing, name, before)


async def _stays_off(office, random):
    with changed(office, "off_until", anyio.current_time() + (seconds := a_while(random))):
        await anyio.sleep(seconds)


async def _make_work(office):
    """A fault that meets an idle service shows nothing."""
    for _ in range(3):
        office.punch()
    office.tasks.start_soon(_ask, office, requests.Sync())


async def _ask(office, request):
    await office.pc.in_service(office.pc.ask, request)


async def power_cut(office, random):
    await _make_work(office)
    with changed(office, "steps_to_power_cut", random.randrange(16)):
        await anyio.sleep(10 * MINUTE)


async def long_power_cut(office, random):
    await _make_work(office)
    await anyio.sleep(random.uniform(0, 1))
    office.pc.cut_power()
    await _stays_off(office, random)


async def kill(office, random):
    await _make_work(office)
    await anyio.sleep(random.uniform(0, 1))
    office.pc.kill()


async def restart(office, random):
    office.pc.stop()


async def full_disk(office, random):
    await _make_work(office)
    await anyio.sleep(random.uniform(0, 0.3))
    office.disk_error = random.choice((errno.ENOSPC, errno.EIO))
    try:
        await anyio.sleep(min(a_while(random), DAY))
    finally:
        office.disk_error = None


async def cache_deleted(office, random):
    office.pc.disk.remove(office.pc.folder.cache)


async def csv_deleted(office, random):
    office.pc.disk.remove(office.pc.folder.root / "punches.csv")


async def outage(office, random):
    with changed(office.pc.payroll, "is_up", False):
        await anyio.sleep(a_while(random))


async def payroll_misbehaves(office, random):
    answer = random.choice(
        (
            Answer(503),
            Answer(429, headers=(("retry-after", "900"),)),
            Answer(401),
            Answer(404),
            Answer(302, headers=(("location", "https://portal.test/"),)),
            Answer(200, b"<!DOCTYPE html><html><body>Sign in</body></html>"),
        )
    )
    with changed(office, "payroll_answer", answer):
        await anyio.sleep(a_while(random))


async def lost_replies(office, random):
    with changed(office, "lost_replies", 0.4):
        await anyio.sleep(a_while(random))


async def refusals(office, random):
    staff = random.sample(sorted(office.machines[0].users), 3)
    with changed(office, "unknown_staff", set(staff)):
        await anyio.sleep(a_while(random))
    await _ask(office, requests.Move("parked", Selection()))


async def machine_away(office, random):
    host = office.pc.host(random.choice(office.in_use()))
    with changed(host, *random.choice((("is_up", False), ("is_hung", True)))):
        await anyio.sleep(a_while(random))


async def log_cleared(office, random):
    """And people punch until the count is what it was."""
    machine = random.choice(office.in_use())
    count = len(machine.records)
    machine.clear()
    while len(machine.records) < min(count, 45):
        office.punch()
        await anyio.sleep(1)


async def machine_replaced(office, random):
    old = random.choice(office.in_use())
    tables = office.pc.settings["machine"]
    table = tables.pop([each["serial"] for each in tables].index(old.serial))
    host = office.pc.host(old)
    new = office.install(host.brand, name=table["name"])
    if "host" in table:
        # The new one answers at the old address, before the settings are read again.
        hosts, new_table = office.pc.network.hosts, tables[-1]
        hosts[table["host"]], hosts[new_table["host"]] = hosts[new_table["host"]], host
        new_table["host"] = table["host"]
        office.pc.save_settings()
    office.tell(f"{new.serial} took the place of {old.serial}")


async def machine_clock_jumps(office, random):
    machine = random.choice(office.in_use())
    minutes = random.choice((-3 * 1440, -60, -7, 4, 60, 2 * 1440, None))
    office.tell(f"{machine.serial} by {minutes} min")
    if minutes is None or abs(minutes) > 60:
        office.clocks_that_went_wrong.add(machine.serial)
    try:
        if minutes is None:
            machine.set_clock(datetime(2000, 1, 1))
        else:
            machine.clock_error = timedelta(minutes=minutes)
        await _make_work(office)
        await anyio.sleep(a_while(random))
    finally:
        machine.clock_error = timedelta()


async def pc_clock_jumps(office, random):
    error = timedelta(hours=random.choice((-24 * 9000, -72, -1, 1, 72, 24 * 400)))
    office.tell(f"by {error}")
    if abs(error) > timedelta(hours=1):
        office.clocks_that_went_wrong.add(None)
    with changed(office.pc.clock, "error", error):
        await _make_work(office)
        await anyio.sleep(min(a_while(random), DAY))


async def laptop_sleeps(office, random):
    for _ in range(10):
        office.pc.clock.slept += random.uniform(MINUTE, HOUR)
        office.punch()


async def sync_now(office, random):
    for _ in range(3):
        await _make_work(office)
        await anyio.sleep(random.uniform(0, 0.2))


async def backfill(office, random):
    machine = random.choice(office.in_use())
    office.model.backfilled.add(machine.serial)
    await _ask(office, requests.Backfill(machine.serial, "2026-01-01", ""))


async def held_released(office, random):
    for serial, journal in list(office.pc.app.journals.items() if office.pc.service else ()):
        holds = [run.hold for run in journal.state.ledger.held if run.hold.reason == "clock"]
        # A person would notice a shift that was worked out from a wrong PC clock.
        if holds and None not in office.clocks_that_went_wrong:
            chosen = Selection(serial=serial, episode=holds[0].episode)
            await _ask(office, requests.Move("held", chosen, shift="suggested"))


async def settings_broken(office, random):
    if office.pc.service:
        try:
            office.pc.disk.put(office.pc.folder.settings, b"[[machine]\n")
            await anyio.sleep(30 * MINUTE)
        finally:
            office.pc.save_settings()


MISHAPS = (
    power_cut,
    long_power_cut,
    kill,
    restart,
    full_disk,
    cache_deleted,
    csv_deleted,
    outage,
    payroll_misbehaves,
    lost_replies,
    refusals,
    machine_away,
    log_cleared,
    machine_replaced,
    machine_clock_jumps,
    pc_clock_jumps,
    laptop_sleeps,
    sync_now,
    backfill,
    held_released,
    settings_broken,
)
