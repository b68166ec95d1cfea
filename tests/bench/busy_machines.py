"""Simulated machines with the log of a busy workplace, drawn from the seed."""

from datetime import timedelta
from random import Random

from punchlog.adapters.simulators.machine import SimulatedMachine
from tests.bench.measuring import SEED

# Each person's day: a status, the hours into the shift, and the chance that they punch it.
_ROUND = ((0, 0, 1), (2, 4, 0.4), (3, 4.7, 0.4), (1, 8.5, 0.97), (4, 9, 0.1), (5, 11, 0.1))
_SHIFT_HOURS = (6, 8, 9, 9, 9, 10, 14, 22)
_VERIFY = (1, 1, 1, 15, 15, 2, 0)


def busy_machine(punches, people=2000):
    """Shifts round the clock, with absences, breaks and overtime, up to a few days ago.

    Staff numbers are scattered, with up to six digits. A small log has fewer people.
    """
    random = Random(SEED)
    numbers = random.sample(range(1, 10**6), min(punches // 20, people))
    shifts = {str(staff): random.choice(_SHIFT_HOURS) for staff in numbers}
    users = {staff: f"Staff {staff}" for staff in shifts}
    machine = SimulatedMachine("BENCH0001", users=users, capacity=2 * punches)
    midnight = machine.clock().replace(hour=0, minute=0, second=0) - timedelta(days=4)
    made = {}
    while len(made) < punches:
        for staff, begins in shifts.items():
            is_present = random.random() < (0.9 if midnight.weekday() < 5 else 0.3)
            for status, hours, chance in _ROUND * is_present:
                if random.random() < chance:
                    seconds = round(random.gauss(begins + hours, 0.25) * 3600)
                    made[midnight + timedelta(seconds=seconds), staff] = status
        midnight -= timedelta(days=1)
    for (time, staff), status in sorted(made.items())[-punches:]:
        keyed = 255 if random.random() < 0.02 else status
        machine.punch(staff, time, keyed, random.choice(_VERIFY))
    return machine
