"""Factories for the timesheet's benchmark: offices with shifts, a staff list and one full month.

A fifth of the people work evenings, and a fifth nights. Each punches four times in a shift: in,
around the break, and out. Some are late, stay on, tap twice, are absent, or forget to punch in or
out. Sundays are off, and there is one holiday. The punches reach three days beyond each end of the
month, and a machine is read every two hours.

`python -m tests.bench.factories` makes them all, in build/bench/.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from random import Random
from zoneinfo import ZoneInfo

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations.webhook import Webhook
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.clock import DAY
from punchlog.events.machines import User
from punchlog.events.people import PeopleSaved
from punchlog.events.punch import Punch
from punchlog.events.settings import Machine
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.queries.timesheets import read_staff
from punchlog.pipeline.runtime.replica import LookupNeeds, Replica, log_in
from punchlog.stages.people.changes import PersonChange, save_person
from punchlog.stages.reads import note_users
from tests.bench.long_logs import ZONE, LongLog
from tests.bench.measuring import SEED
from tests.bench.offices import CLOCK_TEXTS, NAMES, WEBHOOK, WRITES_NOTHING, Office
from tests.support.cli import SECRET

MONTH, MONTH_DAYS = "2026-12", 31
FIRST_DAY, HOLIDAY = date(2026, 11, 28), date(2026, 12, 25)
DAYS = 3 + MONTH_DAYS + 3
READ_SECONDS = 7200
SHIFTS = {"Day": 9, "Evening": 14, "Night": 22}
ATTENDANCE = {
    "weekly_off": ["Sun"],
    "holidays": [HOLIDAY],
    "half_day_under_minutes": 300,
    "shift": [
        {"name": name, "start": f"{hour:02}:00", "end": f"{(hour + 8) % 24:02}:00"}
        | {"grace_minutes": 10, "break_minutes": 30}
        for name, hour in SHIFTS.items()
    ],
}
DEPARTMENTS = ["Cutting", "Sewing", "Finishing", "Packing", "Stores", "Maintenance", "Office"]


@dataclass(frozen=True)
class Factory(Office):
    def day(self, index):
        return str(FIRST_DAY + index % self.days * DAY)

    def name_of(self, person):
        return f"{NAMES[person % len(NAMES)]} {person:04}"

    def shift_of(self, person):
        return ("Day", "Day", "Day", "Evening", "Night")[person // 3 % 5]

    def table(self, number):
        return super().table(number) | {"read_every": READ_SECONDS}

    def configure(self):
        tables = map(self.table, range(self.machines))
        self.punchlog.configure(*tables, destination=WEBHOOK, attendance=ATTENDANCE)
        self.punchlog(*WRITES_NOTHING)
        self._write_staff_list()

    def _write_staff_list(self):
        folder = DataFolder(self.root)
        staff, saved = read_staff(ReadOnlyStore(folder)), []
        for n in range(self.people):
            about = {"department": DEPARTMENTS[n % len(DEPARTMENTS)], "joined": "2020-01-15"}
            change = PersonChange(number=self.staff(n), name=self.name_of(n), **about)
            [event] = save_person(None, change, "hr", staff)
            saved += event.people
        replica = Replica(log_in(folder, SystemDisk(), None), LookupNeeds())
        replica.load()
        events = [PeopleSaved(saved[n : n + 500], "hr") for n in range(0, self.people, 500)]
        replica.store.append(events, datetime.now(UTC), replica.store.head[0] + 1)

    def write_logs(self):
        for number in range(self.machines):
            self._write_log(number, range(number, self.people, self.machines))

    def _write_log(self, number, people):
        midnight = datetime.combine(FIRST_DAY, time(), ZoneInfo(ZONE))
        machine, label = Machine(**self.table(number)), Webhook(WEBHOOK["url"], SECRET).label
        log = LongLog(self.root, machine.serial, machine, midnight, label)
        log.read()
        log.write(note_users(log.state, [User(self.staff(n), self.name_of(n)) for n in people]))
        random, by_read = Random(f"{number} {SEED}"), defaultdict(list)
        for person in people:
            staff, hour = self.staff(person), SHIFTS[self.shift_of(person)]
            for index in range(self.days):
                for second, status in one_shift(random, FIRST_DAY + index * DAY, hour):
                    second += index * 86400
                    by_read[second // READ_SECONDS + 1].append((second, staff, status))
        days = [self.day(index) for index in range(self.days)]
        for read in range(1, self.days * 86400 // READ_SECONDS + 1):
            log.move_to(midnight + timedelta(seconds=read * READ_SECONDS))
            log.read(
                Punch(staff, days[second // 86400] + CLOCK_TEXTS[second % 86400], status, 1)
                for second, staff, status in sorted(by_read[read])
            )
            log.deliver()
        assert not (log.state.ledger.held.count or log.state.ledger.queued.count)


def one_shift(random, day, hour):
    """The second since the day's midnight, and the status, of each punch."""
    is_off = day.weekday() == 6 or day == HOLIDAY
    if random.random() < (0.97 if is_off else 0.04):
        return []
    luck = random.random()
    late = random.uniform(11, 50) if 0.1 < luck < 0.18 else random.uniform(-20, 5)
    stays = random.uniform(40, 150) if 0.2 < luck < 0.3 else random.uniform(0, 15)
    minutes = [(late, 0), (random.uniform(220, 228), 2), (random.uniform(250, 258), 3)]
    minutes.append((480 + stays, 1))
    if luck < 0.015:
        del minutes[0 if luck < 0.005 else -1]
    elif luck < 0.025:
        del minutes[2:]
    elif luck < 0.045:
        minutes.append((late + 0.3, 0))
    return [(int(3600 * hour + 60 * minute), status) for minute, status in minutes]


SMALL_FACTORY = Factory("small-factory", machines=3, days=DAYS, people=120)
MIDDLING_FACTORY = Factory("middling-factory", machines=10, days=DAYS, people=1370)
HUGE_FACTORY = Factory("huge-factory", machines=50, days=DAYS, people=6850)

if __name__ == "__main__":
    for each in (SMALL_FACTORY, MIDDLING_FACTORY, HUGE_FACTORY):
        print(each.made().root)
