"""A simulated machine with people enrolled on it, and some days of their punches."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count, islice
from random import Random

from punchlog.adapters.simulators.machine import SimulatedMachine

SHIFT_SECONDS = 8 * 3600
# One person in so many works nights, and one shift in so many has no exit punch.
NIGHT_WORKER_EVERY = 5
FORGOTTEN_EVERY = 37
# A punch's time, its staff number and its status.
MadePunch = tuple[datetime, str, int]


def staffed_machine(brand: str, *, people: int, punches: int, seed: int = 0) -> SimulatedMachine:
    """Returns a simulated machine with `people` users, and `punches` punches up to yesterday.

    Each person comes and goes once a day, or more often if the history is long.
    """
    serial = (
        f"02:00:00:00:00:{seed + 1:02X}"
        if brand == "sintech"
        else f"SIM{brand[:3].upper()}{seed + 1:07}"
    )
    users = {str(1001 + number): f"Staff {1001 + number}" for number in range(people)}
    machine = SimulatedMachine(serial, users=users, capacity=max(punches, 100_000))
    # A long history is packed into more rounds a day, so that it stays within a few years.
    rounds = 2 * (1 + punches // (2 * people * 1000))
    history = _latest_days_first(machine, rounds, Random(seed))
    for time, staff, status in sorted(islice(history, punches)):
        machine.punch(staff, time, status)
    return machine


def _latest_days_first(
    machine: SimulatedMachine, rounds: int, random: Random
) -> Iterator[MadePunch]:
    today = machine.clock().replace(hour=0, minute=0, second=0)
    for back in count(1):
        for person, staff in enumerate(machine.users):
            for time, status in shift_punches(person, today, back, random, rounds):
                yield time, staff, status


def works_nights(person: int) -> bool:
    """Says whether the person at that place in a machine's list of users works nights."""
    return person % NIGHT_WORKER_EVERY == NIGHT_WORKER_EVERY - 1


def shift_punches(
    person: int, today: datetime, back: int, random: Random, rounds: int = 2
) -> list[tuple[datetime, int]]:
    """Returns the times and statuses of a person's shift that ended `back` days before `today`.

    The day shift is from 09:00 to 17:00, and the night shift from 22:00 to 06:00.
    """
    start = today + timedelta(days=-back, hours=-2 if works_nights(person) else 9)
    step = SHIFT_SECONDS // (rounds - 1)
    spread = min(step, 1200)
    seconds = [turn * step + random.randrange(spread) - spread // 2 for turn in range(rounds)]
    if (person + 12 * back) % FORGOTTEN_EVERY == 0:
        seconds.pop()
    return [(start + timedelta(seconds=each), turn % 2) for turn, each in enumerate(seconds)]
