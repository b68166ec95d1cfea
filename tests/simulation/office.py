"""One simulated office, from one seed: people punch, things go wrong, and then all is checked."""

import errno
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random
from unittest.mock import patch

import anyio
from msgspec.structs import asdict

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.adapters.store.scan import Scan
from punchlog.events import facts
from punchlog.events.clock import is_repeated
from punchlog.events.failures import UsageError
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.replica import Replica, log_in
from punchlog.stages.audit.invariants import Invariants
from punchlog.stages.delivery.send import batch_of
from punchlog.stages.ingest.gaps import gaps_of
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.state import State, fold_into
from tests.simulation import mishaps
from tests.simulation.model import Model, csv_rows, key_of_punch, key_of_sent
from tests.simulation.pc import Pc
from tests.simulation.provider import Provider, slower_loops
from tests.simulation.pushing import Pusher
from tests.simulation.quartz import Quartz
from tests.simulation.truth import TOLERANCE, Broken, Made, Shown, require
from tests.simulation.virtual import run_virtually
from tests.support.payrolls import PAYROLLS

HOUR, DAY = 3600, 86400
BRANDS = ("zkteco", "zkteco", "zkteco", "hikvision", "dahua", "adms", "adms", "sintech")
ZONES = ("Asia/Kolkata", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "UTC")
# Each is a few days before a daylight-saving change somewhere.
EPOCHS = ((2027, 3, 10), (2027, 3, 25), (2027, 4, 1), (2027, 10, 28), (2027, 11, 4))
OTHER_KINDS = ("sql", "files", "http", "odoo")
STAFF = [str(number) for number in range(101, 131)]
# Longer than a lock-out, a pause after a 401 and a stalled read, one after another.
SETTLING_SECONDS = 4 * HOUR
# What may rightly still be a problem once the faults of an office have stopped.
LASTING = {"held", "parked", "gap", "unknown_machine", "log_full", "wrong_clock", "wrong_zone"}


class Office:
    """A calm one has only outages, kills, ordinary drift and daylight saving."""

    def __init__(
        self, seed, days, brands=BRANDS, *, is_calm=None, has_hub=None, troubles=(), kind=""
    ):
        """`kind` is one of `OTHER_KINDS`, for a payroll that is not the webhook or the CSV file."""
        # The only mishaps that it has, if any are given.
        self.troubles = troubles
        self.seed, self.days, self._brands = seed, days, brands
        self.random = random = Random(seed)
        self.pc = Pc(seed, random.choice(ZONES))
        self.pc.clock.epoch = datetime(*random.choice(EPOCHS), tzinfo=UTC)
        self.pc.clock.synchronised = random.random() < 0.3
        self.pc.clock.is_windows = random.random() < 0.5
        self.is_calm = random.random() < 0.2 if is_calm is None else is_calm
        has_hub = random.random() < 0.25 if has_hub is None else has_hub
        self.provider = Provider(self) if has_hub else None
        self.payroll = self.provider.hub.payroll if has_hub else self.pc.payroll
        self.payroll.tells_time = random.random() < 0.6
        self.payroll.receiver.answer = self._answer
        self.has_webhook = has_hub or random.random() < 0.8
        if has_hub or not self.has_webhook:
            del self.pc.settings["destination"]
        self.model = Model(self.pc.clock)
        self.other_payroll = self._set_up_payroll(kind) if kind else None
        self.machines = []
        self.pushers = {}
        self.story = []
        self.tally = Counter()
        self.broken = None
        # What is wrong at the moment.
        self.off_until = 0
        self.payroll_answer = self.payroll_lie = None
        self.lost_replies = 0
        self.unknown_staff = set()
        self.disk_error = None
        self.steps_to_power_cut = None
        # Serial -> how its clock has gone wrong; and the offset that it came with.
        self.clock_faults = {}
        self.steady = {}
        # Serial -> when punchlog last looked at its clock.
        self.clock_seen_at = {}
        self.released = set()
        self.offsets_reported = set()
        self.retired = set()
        self._loaded = set()
        self._sent = {}

    def _set_up_payroll(self, kind):
        payroll = PAYROLLS[kind](self.provider.hub if self.provider else self.pc)
        payroll.is_up = lambda: self.payroll.is_up and not self.payroll_answer
        payroll.loses_answer = lambda: self.random.random() < self.lost_replies
        payroll.refuses = lambda staff: staff in self.unknown_staff
        payroll.expect(*STAFF)
        self.has_webhook = False
        if not self.provider:
            self.pc.settings["destination"] = payroll.table
        return payroll

    def run(self):
        """Raises `Broken`, whose message begins with the seed."""
        append, load = Journal._append, Journal.load

        def watched_load(journal, **options):
            scan = load(journal, **options)
            if self._is_source(journal) and journal.serial not in self._loaded:
                self._loaded.add(journal.serial)
                self._check(self._replayed, journal)
            return scan

        async def watched(journal, events, *arguments, **options):
            await append(journal, events, *arguments, **options)
            if self.other_payroll:
                self._note_sent(journal, events)
            if self._is_source(journal) and not journal.store._disk.is_pulled:
                self._check(self._logged, journal, events)

        with ExitStack() as patches:
            patches.enter_context(patch.multiple(Journal, _append=watched, load=watched_load))
            slower_loops(patches)
            if self.other_payroll:
                patches.enter_context(self.other_payroll.connected())
            run_virtually(self._live)
        if self.broken:
            raise Broken(f"seed {self.seed}, {self.days} days: {self.broken}")
        return self

    def tell(self, what):
        self.story.append(f"{self.pc.clock.true_utc():%m-%d %H:%M:%S} {what}")

    def leave_evidence(self, target):
        self.pc.disk.dump(self.pc.folder.root, target)
        if self.provider:
            self.provider.hub.disk.dump(self.provider.hub.folder.root, target / "hub")
        (target / "story.txt").write_text("\n".join([*self.story, ""]))

    # The life of the office

    async def _live(self):
        self.pc.disk.fault = self._disk_fault
        self.pc.disk.seconds = 0.005
        with anyio.CancelScope() as self._scope:
            async with anyio.create_task_group() as self.tasks:
                if self.provider:
                    await self.provider.open()
                for _ in range(self.random.randint(1, 3)):
                    await self.list_machine(self.install(self.random.choice(self._brands)))
                self.tasks.start_soon(self._keep_service_running)
                # What is on a machine when it is first read is history, so people wait for that.
                await anyio.sleep(60)
                await mishaps.ask(self, mishaps.requests.Sync())
                async with anyio.create_task_group() as day_to_day:
                    day_to_day.start_soon(self._people)
                    if self.other_payroll:
                        day_to_day.start_soon(self._keep_importing)
                    day_to_day.start_soon(mishaps.keep_happening, self, day_to_day)
                    await anyio.sleep(self.days * DAY)
                    day_to_day.cancel_scope.cancel()
                self.tell("the faults stop")
                await self._settle()
                self._scope.cancel()

    async def _settle(self):
        """People go on punching, which is how a machine that pushes shows its clock."""
        await anyio.sleep(SETTLING_SECONDS)
        for _ in range(3):
            await self.approach()
            for machine in self.in_use():
                self.punch(machine)
            await anyio.sleep(600)
        await anyio.sleep(2 * HOUR)
        rows = {each.serial: await self._rows(each.serial) for each in self.machines}
        problems = (await self.pc.status())["problems"]
        if self.provider:
            problems += self.provider.problems()
            on_hub = await self.provider.waiting()
        self._check(self._settled, rows, problems, on_hub if self.provider else {})

    def install(self, brand, *, is_replacement=False, **settings):
        """Puts a machine on the wall. `list_machine` then tells punchlog of it."""
        random, pushes = self.random, brand in ("adms", "sintech")
        is_small = not (pushes or is_replacement or self.is_calm) and random.random() < 0.3
        every = random.choice((60, 300, 600) if brand == "zkteco" else (600, 1800))
        listed = list(self.pc.settings["machine"])
        machine = self.pc.install(
            brand, capacity=60 if is_small else 100_000, read_every=every, **settings
        )
        self.pc.host(machine).table = self.pc.settings["machine"][-1]
        self.pc.settings["machine"] = listed
        self.pc.save_settings()
        machine.office_time = Quartz(
            self.pc.clock,
            drift=random.uniform(-1e-4, 1e-4),
            knows_daylight_saving=random.random() < 0.5,
        )
        machine.users = {staff: f"Staff {staff}" for staff in STAFF}
        if brand == "zkteco":
            machine.faults = {random.choice(("record_16", "record_49", "zero_counter", "udp_only"))}
        elif brand == "adms":
            machine.faults = {random.choice(("aspx", "repeats", "ignores_date"))}
        is_offset = not (is_replacement or self.is_calm) and random.random() < 0.15
        offset = timedelta(minutes=random.choice((-20, 12, 150)) if is_offset else 0)
        machine.clock_error = self.steady[machine.serial] = offset
        self.machines.append(machine)
        for hours in range(random.choice((7, 50) if is_small else (0, 7, 50)), 0, -1):
            record = machine.punch(random.choice(STAFF), self.pc.ago(days=40, hours=hours))
            made = Made(self.pc.clock.true_utc(), timedelta(), timedelta(), is_history=True)
            self.model.punched(machine, record, made)
        if pushes:
            self.pushers[machine.serial] = Pusher(self, brand, machine)
        self.tell(f"installed {machine.serial}, {brand} {machine.faults or ''} {offset or ''}")
        return machine

    async def list_machine(self, machine):
        host = self.pc.host(machine)
        if self.provider and host.brand == "adms" and self.random.random() < 0.5:
            await self.provider.add_direct(machine)
        else:
            self.pc.settings["machine"].append(host.table)
            self.pc.save_settings()
        if machine.serial in self.pushers:
            self.tasks.start_soon(self.pushers[machine.serial].keep_calling)

    def in_use(self):
        return [machine for machine in self.machines if machine.serial not in self.retired]

    def is_direct(self, serial):
        return self.provider is not None and serial in self.provider.direct

    def error_of(self, machine):
        return machine.clock() - self.pc.wall()

    async def approach(self):
        """To keep the run quick, machines poll at their real pace only while people are near."""
        for _ in range(3 if self.pushers else 0):
            for pusher in self.pushers.values():
                pusher.poll_now()
            await anyio.sleep(10)

    def punch(self, machine=None, staff=None):
        machine = machine or self.random.choice(self.in_use())
        staff = staff or self.random.choice(STAFF)
        now, serial, error = self.pc.clock.true_utc(), machine.serial, self.error_of(machine)
        earlier = self.model.truth.made[serial].get((staff, machine.clock().isoformat()), ())
        # A machine ignores a second tap.
        if any(now - each.at < 2 * TOLERANCE for each in earlier):
            return
        made = Made(now, error, self.steady[serial])
        fault = self.clock_faults.get(serial)
        is_served = self.provider.is_up if self.is_direct(serial) else self.pc.service
        is_watched = self._is_time_told() and is_served and self.pc.host(machine).is_up
        if fault and is_watched and abs(error - made.steady) > TOLERANCE < abs(error):
            made.counts_as = f"{fault} clock, {'pushing' if serial in self.pushers else 'read'}"
        self.model.punched(machine, machine.punch(staff, status=self.random.randrange(2)), made)
        self.tally["punches made"] += 1
        if serial in self.pushers:
            self.pushers[serial].wake()

    def _is_time_told(self):
        """Whether a source of trusted time would answer now, whatever punchlog believes."""
        if self.pc.clock.synchronised:
            return True
        if self.provider:
            return self.provider.is_up
        return self.has_webhook and self.payroll.tells_time and self.payroll.is_up

    async def _people(self):
        while True:
            await anyio.sleep(self.random.expovariate(1 / HOUR))
            await self.approach()
            for _ in range(self.random.choice((1, 1, 2, 12))):
                self.punch()
                await anyio.sleep(self.random.uniform(1, 20))

    async def _keep_importing(self):
        """Payroll takes what has come, which empties a folder of files."""
        while True:
            await anyio.sleep(self.random.expovariate(1 / 600))
            self.other_payroll.take()

    async def _keep_service_running(self):
        while True:
            while anyio.current_time() < self.off_until:
                await anyio.sleep(min(self.off_until - anyio.current_time(), 600))
            self.forget_loaded(is_direct=False)
            # A service does not start on broken settings.
            with suppress(UsageError):
                await self.pc.process(partial(self.pc.serve, settings_seconds=600))
            if not self.provider:
                self.model.process_ended(self.payroll.seconds + 30)
            await anyio.sleep(60)

    def forget_loaded(self, *, is_direct):
        self._loaded = {serial for serial in self._loaded if self.is_direct(serial) != is_direct}

    def _answer(self, call):
        if self.payroll_answer or self.payroll_lie:
            answer = self.payroll_answer or self.payroll_lie
        elif any(punch["staff"] in self.unknown_staff for punch in call.punches):
            answer = SimulatedResponse(422, b'{"code": "unknown_staff"}')
        else:
            answer = SimulatedResponse(is_lost=self.random.random() < self.lost_replies)
        is_too_slow = self.payroll.seconds_per_punch * len(call.punches) > 25
        self._check(partial(self.model.called, is_too_slow=is_too_slow), call, answer)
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

    # Checks

    def _check(self, check, *arguments):
        """The application survives any exception, so a broken rule has to end the run from here."""
        try:
            check(*arguments)
        except Broken as broken:
            self.broken = self.broken or str(broken)
            self.tell(f"BROKEN: {broken}")
            self.pc.kill()
            self._scope.cancel()

    def _is_source(self, journal):
        """Whether this is the log that a machine's punches reach first."""
        is_on_hub = journal.store._disk._real is not self.pc.disk
        is_machine = any(each.serial == journal.serial for each in self.machines)
        return is_machine and is_on_hub == self.is_direct(journal.serial)

    def _home_of(self, serial):
        """The disk and the data folder of that log."""
        return self.provider.home() if self.is_direct(serial) else (self.pc.disk, self.pc.folder)

    def _logged(self, journal, events):
        machine = next(each for each in self.machines if each.serial == journal.serial)
        self.tally.update(facts.type_name(type(event)) for event in events)
        require(self.payroll.uploading_most <= 1, "two uploads ran at once")
        clocks = journal.state.clocks
        reads = (e for e in events if isinstance(e, facts.MachineRead))
        if clocks.measure and not clocks.sighting and any(e.path == "read" or e.new for e in reads):
            self.clock_seen_at[journal.serial] = anyio.current_time()
        sends_to_webhook = self.has_webhook and (
            not self.provider or self.is_direct(machine.serial)
        )
        self.model.logged(machine, journal.state, events, sends_to_webhook)

    def _replayed(self, journal):
        """A write that a crash interrupted may have been saved, so the model looks afresh."""
        disk, folder = self._home_of(journal.serial)
        replica = Replica(log_in(folder, disk, journal.serial))
        replica.load(use_cache=False)
        if not self.is_direct(journal.serial):
            require(
                replica.state == journal.state, "the snapshot and its tail differ from a replay"
            )
        months = replica.months(Selection())
        rows = [row for month in months for row in replica.month_rows(month, Selection())]
        self.model.process_began(journal.serial, [punch for _, punch, _ in rows])

    async def _rows(self, serial):
        return await (self.provider if self.is_direct(serial) else self.pc).rows(serial)

    def _replay(self, serial):
        state, (disk, data) = State(), self._home_of(serial)
        apply, invariants = fold_into(state), Invariants(state)
        for line in Scan(disk, data.log_of(serial)):
            apply(line)
            invariants.check(line)
        breach = invariants.finish()
        require(breach is None, f"replay --check of {serial} finds {breach}")
        return state

    def _note_sent(self, journal, events):
        """Keeps each batch's punches, as a log that is restored may lose some that were sent."""
        for each in events:
            if isinstance(each, facts.BatchStarted) and not each.to.startswith("platform"):
                for punch in batch_of(journal.state, journal.serial, each).punches:
                    self._sent[punch.id, punch.time] = asdict(punch) | {"machine": journal.serial}

    def _settled(self, rows, problems, parked_on_hub):
        if payroll := self.other_payroll:
            self.model.take_rows(payroll.arrivals(sent := list(self._sent.values())))
            has_lost_lines = self.tally["log_loses_its_end"] or self.tally["pc_restored"]
            for row in sent if has_lost_lines and payroll.can_conflict else payroll.refused:
                self.model.refused[row["machine"]].add(key_of_sent(row))
        elif not self.has_webhook:
            self.model.take_rows(csv_rows(self.pc.disk.read(self.pc.folder.root / "punches.csv")))
        repeated_hour, causes = 0, set()
        for machine in self.machines:
            serial, state = machine.serial, self._replay(machine.serial)
            if machine in self.in_use():
                self.model.check_nothing_owed(machine, anyio.current_time())
            self.model.check_settled(serial, rows[serial])
            kinds = {each["kind"] for each in problems if each["machine"] == serial}
            doubted = [punch for run in state.ledger.doubted() for punch in run.punches]
            parked = [punch for punch, fate in rows[serial] if fate == "parked"]
            parked = parked or parked_on_hub.get(serial, [])
            listed = doubted * ("held" in kinds) + parked * ("parked" in kinds)
            gaps = [g for g in gaps_of(state) if "gap" in kinds or g.accepted_by is not None]
            causes |= {gap.cause for gap in gaps}
            # The simulated terminal does keep its punches, so this gap may excuse nothing.
            gaps = [gap for gap in gaps if gap.cause != "not_listening"]
            is_reported = serial in self.offsets_reported or kinds & {"wrong_clock", "wrong_zone"}
            shown = Shown(
                Counter(map(key_of_punch, listed)),
                [(gap.first, gap.last) for gap in gaps],
                bool(is_reported),
                self.released,
            )
            self.model.truth.check(serial, self.model.arrived(serial), shown, self.tally)
            if self.is_calm:
                # Nothing can tell which pass of the repeated hour a lone punch in an outage was of.
                needless = [p for p in doubted if not is_repeated(p.time, state.profile.zone)]
                require(not needless, f"{serial} holds {needless[:3]} for no reason")
                repeated_hour += len(doubted)
        self.tally["calm offices"] += self.is_calm
        self.tally["calm offices with a punch held in the repeated hour"] += bool(repeated_hour)
        allowed = {"held"} if repeated_hour else set() if self.is_calm else LASTING
        if self.is_calm and causes == {"not_listening"}:
            # Nobody punched on a Sintech terminal in an outage, so it is not known to keep punches.
            self.tally["calm offices with a Sintech terminal that is unproven"] += 1
            allowed = allowed | {"gap"}
        if self.tally["log_loses_its_end"] or self.tally["pc_restored"]:
            # The lines that proved a correction may be gone, while the file has its result. And
            # the PC may no longer have what the hub has lost.
            allowed = allowed | {"destination_differs", "lost_punches"}
        lasting = [each for each in problems if each["kind"] not in allowed]
        require(not lasting, f"status still reports {lasting}")
        is_damage_expected = self.tally["log_loses_its_end"]
        require(
            is_damage_expected or not self.tally["log_damaged"], "a power cut was taken for damage"
        )
