"""One simulated office, from one seed: people punch, things go wrong, and then all is checked."""

import errno
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random
from unittest.mock import patch

import anyio

from punchlog.adapters.simulators import adms, sintech
from punchlog.adapters.simulators.receiver import Answer
from punchlog.adapters.store.scan import Scan
from punchlog.events import facts
from punchlog.events.failures import UsageError
from punchlog.pipeline.journals.journal import Journal
from punchlog.pipeline.journals.replica import Replica
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.state import State, folder
from punchlog.stages.views.invariants import Invariants
from tests.simulation import mishaps
from tests.simulation.model import Broken, Model, csv_rows, key_of_punch, key_of_record, require
from tests.simulation.pc import Pc
from tests.simulation.virtual import run_virtually

HOUR, DAY = 3600, 86400
BRANDS = ("zkteco", "zkteco", "zkteco", "hikvision", "dahua", "adms", "sintech")
ZONES = ("Asia/Kolkata", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "UTC")
# Each is a few days before a daylight-saving change somewhere.
EPOCHS = ((2027, 3, 10), (2027, 3, 25), (2027, 4, 1), (2027, 10, 28), (2027, 11, 4))
STAFF = [str(number) for number in range(101, 131)]
# Longer than a lock-out, a pause after a 401 and a stalled read, one after another.
SETTLING_SECONDS = 4 * HOUR


class Office:
    def __init__(self, seed, days, brands=BRANDS):
        self.seed, self.days, self._brands = seed, days, brands
        self.random = random = Random(seed)
        self.pc = Pc(seed, random.choice(ZONES))
        self.pc.clock.epoch = datetime(*random.choice(EPOCHS), tzinfo=UTC)
        self.pc.clock.synchronised = random.random() < 0.2
        self.pc.payroll.tells_time = random.random() < 0.6
        self.pc.payroll.receiver.answer = self._answer
        self.has_webhook = random.random() < 0.8
        if not self.has_webhook:
            del self.pc.settings["destination"]
        self.model = Model(self.pc.clock)
        self.machines = []
        self.story = []
        self.tally = Counter()
        self.broken = None
        # What is wrong at the moment.
        self.off_until = 0
        self.payroll_answer = None
        self.lost_replies = 0
        self.unknown_staff = set()
        self.disk_error = None
        self.steps_to_power_cut = None
        self.clocks_that_went_wrong = set()
        self._devices = {}
        self._loaded = set()

    def run(self):
        """Raises `Broken`, whose message begins with the seed."""
        append, load = Journal._append, Journal.load

        def watched_load(journal, **options):
            scan = load(journal, **options)
            if journal.serial and journal.serial not in self._loaded:
                self._loaded.add(journal.serial)
                self._check(self._replayed, journal)
            return scan

        async def watched(journal, events, *arguments, **options):
            await append(journal, events, *arguments, **options)
            if journal.serial and not self.pc.is_killed:
                self._check(self._logged, journal, events)

        with patch.multiple(Journal, _append=watched, load=watched_load):
            run_virtually(self._live)
        if self.broken:
            raise Broken(f"seed {self.seed}, {self.days} days: {self.broken}")
        return self

    def tell(self, what):
        self.story.append(f"{self.pc.clock.true_utc():%m-%d %H:%M:%S} {what}")

    def _check(self, check, *arguments):
        """The application survives any exception, so a broken rule has to end the run from here."""
        try:
            check(*arguments)
        except Broken as broken:
            self.broken = self.broken or str(broken)
            self.tell(f"BROKEN: {broken}")
            self.pc.kill()
            self._scope.cancel()

    def _logged(self, journal, events):
        machine = next(each for each in self.machines if each.serial == journal.serial)
        is_pushing = self.pc.host(machine).brand in ("adms", "sintech")
        if journal.state.watermarks.history_noted or is_pushing:
            self.model.started.add(journal.serial)
        self.tally.update(facts.type_name(type(event)) for event in events)
        require(self.pc.payroll.uploading_most <= 1, "two uploads ran at once")
        self.model.logged(machine, journal.state, events, self.has_webhook)

    def _replayed(self, journal):
        """A write that a crash interrupted may have been saved, so the model looks afresh."""
        replica = Replica(self.pc.disk, self.pc.folder, journal.serial)
        replica.load(use_cache=False)
        require(replica.state == journal.state, "the snapshot and its tail differ from a replay")
        months = replica.months(Selection())
        rows = [row for month in months for row in replica.month_rows(month, Selection())]
        self.model.process_began(journal.serial, [(punch, state) for _, punch, state in rows])

    def leave_evidence(self, target):
        self.pc.disk.dump(self.pc.folder.root, target)
        (target / "story.txt").write_text("\n".join([*self.story, ""]))

    async def _live(self):
        self.pc.disk.fault = self._disk_fault
        self.pc.disk.seconds = 0.005
        with anyio.CancelScope() as self._scope:
            async with anyio.create_task_group() as self.tasks:
                for _ in range(self.random.randint(1, 3)):
                    self.install(self.random.choice(self._brands))
                self.tasks.start_soon(self._keep_service_running)
                async with anyio.create_task_group() as day_to_day:
                    day_to_day.start_soon(self._people)
                    day_to_day.start_soon(mishaps.keep_happening, self, day_to_day)
                    await anyio.sleep(self.days * DAY)
                    day_to_day.cancel_scope.cancel()
                self.tell("the faults stop")
                await anyio.sleep(SETTLING_SECONDS)
                rows = {each.serial: await self.pc.rows(each.serial) for each in self.machines}
                self._check(self._settled, rows, await self.pc.status())
                self._scope.cancel()

    def install(self, brand, **settings):
        random = self.random
        is_small = brand not in ("adms", "sintech") and random.random() < 0.5
        every = random.choice((60, 600, 1800) if brand == "zkteco" else (1800, 3600))
        machine = self.pc.install(
            brand, capacity=40 if is_small else 100_000, read_every=every, **settings
        )
        machine.users = {staff: f"Staff {staff}" for staff in STAFF}
        if brand == "zkteco":
            machine.faults = {random.choice(("record_16", "record_49", "zero_counter", "udp_only"))}
        self.machines.append(machine)
        for hours in range(random.choice((0, 7, 50)), 0, -1):
            record = machine.punch(random.choice(STAFF), self.pc.ago(days=40, hours=hours))
            self.model.punched(machine, record)
            self.model.history[machine.serial].add(key_of_record(record))
        if simulator := {"adms": adms, "sintech": sintech}.get(brand):
            self._devices[machine.serial] = simulator.Device(machine, 20)
            self.tasks.start_soon(self._keep_pushing, brand, machine)
        self.tell(f"installed {machine.serial}, {brand} {machine.faults or ''}")
        return machine

    def in_use(self):
        listed = {table["serial"] for table in self.pc.settings["machine"]}
        return [machine for machine in self.machines if machine.serial in listed]

    def punch(self):
        machine, staff = self.random.choice(self.in_use()), self.random.choice(STAFF)
        if (staff, machine.clock().isoformat()) not in self.model.made[machine.serial]:
            self.model.punched(machine, machine.punch(staff, status=self.random.randrange(2)))
            self.tally["punches made"] += 1

    async def _people(self):
        while True:
            await anyio.sleep(self.random.expovariate(1 / HOUR))
            for _ in range(self.random.choice((1, 1, 2, 12))):
                self.punch()
                await anyio.sleep(self.random.uniform(1, 20))

    async def _keep_service_running(self):
        while True:
            while anyio.current_time() < self.off_until:
                await anyio.sleep(min(self.off_until - anyio.current_time(), HOUR))
            self._loaded.clear()
            # A service does not start on broken settings.
            with suppress(UsageError):
                await self.pc.process(partial(self.pc.serve, settings_seconds=600))
            self.model.process_ended(self.pc.payroll.seconds + 1)
            await anyio.sleep(60)

    async def _keep_pushing(self, brand, machine):
        device, host = self._devices[machine.serial], self.pc.host(machine)
        while machine in self.in_use():
            request = device.next_request(anyio.current_time()) if host.is_up else None
            if request is None:
                await anyio.sleep(100)
                continue
            reply = await self.pc.in_service(self.pc.push, brand, request)
            is_lost = self.random.random() < self.lost_replies
            error = machine.clock_error
            device.take(None if is_lost else reply, anyio.current_time())
            if abs(machine.clock_error - error) > timedelta(hours=2):
                self.clocks_that_went_wrong.add(machine.serial)
            await anyio.sleep(0.1)

    def _answer(self, call):
        if self.payroll_answer:
            answer = self.payroll_answer
        elif any(punch["staff"] in self.unknown_staff for punch in call.punches):
            answer = Answer(422, b'{"code": "unknown_staff"}')
        else:
            answer = Answer(is_lost=self.random.random() < self.lost_replies)
        self._check(self.model.called, call, answer)
        return answer

    def _disk_fault(self, step, path):
        if self.steps_to_power_cut is not None:
            self.steps_to_power_cut -= 1
            if self.steps_to_power_cut < 0:
                self.steps_to_power_cut = None
                self.tell(f"the power fails at the {step} of {path.name}")
                self.pc.cut_power()
                raise OSError(errno.EIO, "the power is off")
        is_full = self.disk_error == errno.ENOSPC and step in ("write", "make_folder")
        if is_full or (self.disk_error == errno.EIO and self.random.random() < 0.4):
            self.model.disk_failed_at = anyio.current_time()
            raise OSError(self.disk_error, "a simulated fault")

    def _first_breach(self, serial):
        state = State()
        apply, invariants = folder(state), Invariants(state)
        for line in Scan(self.pc.disk, self.pc.folder.log_of(serial)):
            apply(line)
            invariants.check(line)
        return invariants.finish()

    def _settled(self, rows, status):
        path = self.pc.folder.root / "punches.csv"
        in_file = None if self.has_webhook else csv_rows(self.pc.disk.read(path))
        for machine in self.machines:
            serial = machine.serial
            if machine in self.in_use():
                self.model.check_nothing_owed(machine, anyio.current_time())
            self.model.check_settled(serial, rows[serial], in_file)
            breach = self._first_breach(serial)
            require(breach is None, f"replay --check of {serial} finds {breach}")
            held = {key_of_punch(punch) for punch, state in rows[serial] if state == "held"}
            needless = held & self.model.since_start[serial]
            is_explained = (
                serial in self.clocks_that_went_wrong or None in self.clocks_that_went_wrong
            )
            require(is_explained or not needless, f"{sorted(needless)[:3]} are held for no reason")
        kinds = {problem["kind"] for problem in status["problems"]}
        lasting = kinds - {"held", "parked", "unknown_machine", "wrong_clock", "wrong_zone"}
        require(not lasting, f"status still reports {status['problems']}")
        require(not self.tally["log_damaged"], "a power cut was taken for damage")
