"""Sends the queues to the destination, one upload at a time, giving the machines turns."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio

from punchlog.adapters.data_folder.last_restore import load_last_restore
from punchlog.adapters.destinations.registry import open_destination
from punchlog.events.delivery import Destination, SupportsPublishing, SupportsRepair, SupportsTime
from punchlog.events.failures import Failure, StorageError
from punchlog.events.machine_rules import shifts_of
from punchlog.events.settings import AnyDestination
from punchlog.pipeline.runtime import tasks
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import Logs
from punchlog.pipeline.runtime.tasks import BackoffGate, TasksByKey, guarded, jittered, loop, report
from punchlog.pipeline.sending.file_repair import keep_whole
from punchlog.pipeline.sending.paced_turn import PacedTurn
from punchlog.pipeline.sending.shifts import HistoryOnPcs, advance_shifts
from punchlog.pipeline.sending.turn import OpenDestination, Outbox, SinglePunchTurn, Turn
from punchlog.stages.delivery.send import retry_after_left
from punchlog.stages.delivery.single_punches import check_halt
from punchlog.stages.ingest.waiting import expire, expired_parked
from punchlog.stages.office import VOIDS

# The delay after a wake-up, so that a burst of pushes goes in one batch.
GATHER_SECONDS = 0.1
# The time limit of a pass, which is well below what the service treats as a stall.
PASS_SECONDS = 300
SEND_SECONDS = 15
SHIFTS_SECONDS = 300


class Sender:
    """Delivers every machine's queue, in passes that give each machine one turn."""

    def __init__(self, logs: Logs, settings: AnyDestination, *, is_on_hub: bool = False) -> None:
        self.logs = logs
        # The destination's settings, which the owner replaces when they change.
        self.settings = settings
        # The machines that a PC's platform does not list. Their punches wait.
        self.unlisted = frozenset[str]()
        # The hub replaces this, as it knows of a machine's history only from its PCs' reports.
        self.history_on_pcs: HistoryOnPcs = lambda serial: []
        # A fleet of PCs must limit what each machine sends in a tick, and the hub need not. Nor
        # does the hub dismiss a parked punch because of its age.
        self._is_paced = self._expires_parked = not is_on_hub
        self._lock = anyio.Lock()
        self._woken = anyio.Event()
        self._route: OpenDestination | None = None
        self._outboxes: dict[Journal, Outbox] = {}
        self.remote = BackoffGate(logs.world.clock, logs.world.random)
        # Why the last pass could not go on.
        self.failure: Failure | None = None
        # Held while the destination or the platform is compared with the logs. Sending goes on.
        self.comparing = anyio.Lock()
        # Held while a person adds a punch.
        self.correcting = anyio.Lock()
        # How many times a file destination was found changed by something else.
        self.repair_count = 0
        # Whether `keep_sending` runs, so that waking the sender is enough to have it send.
        self.has_loop = False

    def wake(self) -> None:
        self._woken.set()

    async def wait_until_woken(self) -> None:
        await self._woken.wait()
        await anyio.sleep(GATHER_SECONDS)
        # An upload that was under way may have passed this machine already.
        async with self._lock:
            self._woken = anyio.Event()

    async def tick(self, *, is_new_tick: bool) -> None:
        """Runs one pass for the service, or returns at once if the sender is busy.

        `is_new_tick` marks the timer's pass, which renews each machine's quota of punches.
        """
        if self._lock.locked():
            return
        is_hurried = not self._is_paced
        async with self._lock:
            if is_new_tick or is_hurried:
                self._renew_quotas()
            if await self._pass(is_hurried=is_hurried) and is_hurried:
                self.wake()
            if is_new_tick:
                await self._expire_parked()

    async def drain(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """Sends until nothing more can be sent, with no quota, for a person who is waiting."""
        async with self._lock:
            is_first = True
            while True:
                self._renew_quotas()
                if not await self._pass(is_hurried=True, ignores_pause=is_first, is_drain=True):
                    break
                is_first = False
                on_progress()
            await self._expire_parked()
        if not self.failure:
            await self.advance_shifts()

    async def _pass(
        self, *, is_hurried: bool, ignores_pause: bool = False, is_drain: bool = False
    ) -> bool:
        """Gives one turn to each machine that has a queue. Returns whether anything was sent."""
        route = await self._open()
        if self.remote.seconds_left() or self.is_held_back():
            return False
        for outbox in self._open_outboxes():
            with suppress(StorageError):
                await outbox.save_answer()
        turn = SinglePunchTurn if route.settings.takes_single_punches else Turn
        if route.settings.request_punches:
            turn = PacedTurn
        waiting, to = self._waiting(), route.settings.label
        self.failure, has_sent = None, False
        ends = anyio.current_time() + PASS_SECONDS
        try:
            for outbox in waiting:
                check_halt(outbox.journal.state, outbox.answer, to)
            await self._repair_file(route, rereads=False)
            if route.settings.takes_attendance_records:
                from punchlog.pipeline.sending.attendance_records import turn as records

                await records.correct_records(self.logs, route, waiting)
                turn = records.RecordTurn
            else:
                await report(self.logs, VOIDS, None)
            for outbox in waiting:
                with suppress(StorageError):
                    its_turn = turn(self.logs, route, outbox, is_hurried=is_hurried)
                    has_sent |= await its_turn.take(
                        ignores_pause=ignores_pause, waits_for_names=not is_drain
                    )
                    if its_turn.is_cut_short:
                        self.wake()
                if anyio.current_time() > ends:
                    self.wake()
                    break
            if isinstance(route.destination, SupportsPublishing):
                await route.destination.publish()
        except Failure as failure:
            self.failure, has_sent = failure, False
        return has_sent

    async def repair_file(self, *, rereads: bool = False) -> None:
        """Repairs a file destination, between two passes. Raises `Failure`."""
        async with self._lock:
            for outbox in self._open_outboxes():
                await outbox.save_answer()
            await self._repair_file(await self._open(), rereads=rereads)

    async def _repair_file(self, route: OpenDestination, *, rereads: bool) -> None:
        if isinstance(file := route.destination, SupportsRepair):
            logs, to, outboxes = self.logs, route.settings.label, self._open_outboxes()
            if await keep_whole(file, to, logs.system_log, outboxes, logs.time.utc(), rereads):
                self.repair_count += 1

    def _open_outboxes(self) -> list[Outbox]:
        # The hub drops a log, and may open it again, when a serial is spelt anew.
        self._outboxes = {
            journal: self._outboxes.get(journal) or Outbox(journal)
            for journal in self.logs.journals.values()
        }
        return [outbox for outbox in self._outboxes.values() if outbox.journal.is_open]

    def _waiting(self) -> list[Outbox]:
        """Returns the outboxes that have punches to send, in the order of their turns."""
        waiting = (
            outbox
            for outbox in self._open_outboxes()
            # A platform would refuse a machine that it does not list yet, and so pause it.
            if outbox.journal.state.ledger.queued.count
            and outbox.journal.serial not in self.unlisted
            # Without the staff list, which is in the system log, a mapping would be dropped.
            and (self.logs.system_log.is_open or not outbox.journal.state.mapping.is_used)
        )
        # A machine whose batch keeps failing goes last, so that it does not hold up the others.
        return sorted(waiting, key=lambda outbox: outbox.deferred_at)

    def _renew_quotas(self) -> None:
        for outbox in self._outboxes.values():
            outbox.sent_this_tick = 0

    async def _expire_parked(self) -> None:
        logs = self.logs
        states = {serial: j.state for serial, j in logs.journals.items() if j.is_open}
        # Parked punches do not expire while sending is blocked, as nobody could have retried them.
        if self.remote.seconds_left() or self.is_held_back() or not self._expires_parked:
            return
        if any(state.ledger.parked.count for state in states.values()):
            for serial, spans in expired_parked(states, logs.time.now()).items():
                await logs.journals[serial].try_decide(partial(expire, spans))

    def is_held_back(self) -> bool:
        """Whether an old agent may still be writing to the destination."""
        pc, settings = self.logs.system_log, self.settings
        is_unknown = settings.may_be_shared_with_old_agent and not pc.is_open
        return is_unknown or pc.state.handover.holds_back(settings.label)

    @asynccontextmanager
    async def borrowed(self) -> AsyncIterator[Destination]:
        """Yields the open destination, and keeps uploads from running meanwhile."""
        async with self._lock:
            yield (await self._open()).destination

    @asynccontextmanager
    async def separate_connection(self) -> AsyncIterator[Destination]:
        """Opens the destination again, for work that must not wait for uploads or delay them."""
        destination = self._connect()
        try:
            yield destination
        finally:
            with anyio.CancelScope(shield=True):
                await destination.close()

    def has_shifts(self) -> bool:
        return bool(self.logs.system_log.state.shifts.hindered or shifts_of(self.settings))

    async def advance_shifts(self) -> None:
        """Tells the destination how far the punches of each work shift have been delivered."""
        if self.has_shifts() and not self.is_held_back():
            settings = self.settings
            async with self.borrowed() as destination:
                # The settings may have changed during the wait for an upload.
                if settings is self.settings:
                    usable = None if self.remote.seconds_left() else destination
                    await advance_shifts(self.logs, settings, usable, self.history_on_pcs)

    async def ask_time(self) -> None:
        """Asks the destination for trusted time, if the PC has none and the sender is idle."""
        if not self.logs.time.now().trusted and not self._lock.locked():
            async with self.borrowed() as destination:
                if isinstance(destination, SupportsTime) and not self.remote.seconds_left():
                    await destination.ask_time()

    async def close(self) -> None:
        if route := self._route:
            is_replaced = route.settings.label != self.settings.label
            if is_replaced and isinstance(route.destination, SupportsPublishing):
                with suppress(Failure):
                    await route.destination.publish(is_last_time=True)
            await route.destination.close()

    async def _open(self) -> OpenDestination:
        """Returns the open destination, and reopens it first if its settings have changed."""
        logs, world, settings = self.logs, self.logs.world, self.settings
        if self._route is None or settings != self._route.settings:
            restore = await world.disk.offload(partial(load_last_restore, logs.folder, world.disk))
            if restore and not settings.may_keep_repeats(has_old_outbox=restore.has_old_outbox):
                restore = None
            await self.close()
            opened = self._connect()
            # A new address or secret may have fixed the failure, so the cool-down starts afresh.
            self.remote = BackoffGate(world.clock, world.random)
            if self._route is None:
                states = logs.states().values()
                self.remote.resume(retry_after_left(states, settings.label, logs.time.now()))
            self._route = OpenDestination(settings, opened, self.remote, restore)
        return self._route

    def _connect(self) -> Destination:
        logs, world = self.logs, self.logs.world
        return open_destination(self.settings, logs.folder, world.disk, world.network, logs.time)


async def keep_sending(sender: Sender) -> None:
    """Runs a pass about every `SEND_SECONDS`, and whenever the sender is woken."""
    sender.has_loop = True
    try:
        await _run_passes(sender)
    finally:
        sender.has_loop = False


async def _run_passes(sender: Sender) -> None:
    logs = sender.logs
    next_tick = anyio.current_time() + logs.world.random.uniform(0, SEND_SECONDS)
    while True:
        with anyio.CancelScope(deadline=next_tick) as waiting:
            await sender.wait_until_woken()
        is_new_tick = waiting.cancelled_caught or anyio.current_time() >= next_tick
        tick = partial(sender.tick, is_new_tick=is_new_tick)
        await guarded(logs, "sending", tick, tasks.STALL_SECONDS)
        # With punches waiting, a failure is in their machine's own log.
        await report(logs, "the destination", None if logs.queued_count() else sender.failure)
        if is_new_tick:
            next_tick = anyio.current_time() + jittered(logs, SEND_SECONDS)


def shift_tasks(sender: Sender) -> TasksByKey:
    if not sender.has_shifts():
        return {}
    return {"shifts": loop(sender.logs, "the shifts", SHIFTS_SECONDS, sender.advance_shifts)}
