"""The service: a loop for each machine, for sending, and for each chore. None waits on another."""

import logging
import math
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from punchlog.events import facts
from punchlog.events.failures import Failure, StorageError, UsageError
from punchlog.events.pushing import Inbox
from punchlog.events.settings import PUSHING_BRANDS, Machine
from punchlog.pipeline.app import App
from punchlog.pipeline.handover import chores as handover
from punchlog.pipeline.pairing import chores as pairing
from punchlog.pipeline.reading import VISIT_SECONDS_MAX, read_machine
from punchlog.pipeline.service import heartbeat, relays
from punchlog.pipeline.service.inbox import LogInbox
from punchlog.pipeline.service.loops import (
    STALL_SECONDS,
    Chores,
    Task,
    guarded,
    jittered,
    loop,
    report,
)
from punchlog.pipeline.settings import settings_stamp
from punchlog.pipeline.shifts import chores as shifts
from punchlog.pipeline.updates import chores as updates
from punchlog.pipeline.whereabouts import chores as whereabouts

SEND_SECONDS = 15
KEEP_TIME_SECONDS = 60
ASK_TIME_SECONDS = 600
SILENCE_CHECK_SECONDS = 300
RETRY_SAVING_SECONDS = 120
RETRY_SETTINGS_SECONDS = 30

log = logging.getLogger(__name__)

Listen = Callable[[App, Inbox, str, str, int], Coroutine[Any, Any, None]]


class Service:
    def __init__(
        self, app: App, *, settings_seconds: float = 1, listen: Listen = relays.keep_listening
    ) -> None:
        self._app = app
        self._listen = listen
        self._settings_seconds = settings_seconds
        self._settled_stamp = app.settings_stamp
        self._refused = 0, 0.0
        self._asleep = app.world.clock.asleep()
        self._time_asked_at: float | None = None
        self._tasks: TaskGroup | None = None
        self._running: dict[Hashable, anyio.CancelScope] = {}
        self.inbox = LogInbox(app)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        app = self._app
        with suppress(StorageError):
            await app.pc.commit(facts.ServiceStarted())
        try:
            async with anyio.create_task_group() as self._tasks:
                self._tasks.start_soon(guarded, app, "the time", self._keep_time, STALL_SECONDS)
                self._tasks.start_soon(self._send)
                self._chore("the settings", self._settings_seconds, self._watch)
                self._chore("the time", KEEP_TIME_SECONDS, self._keep_time)
                self._chore("the logs", RETRY_SAVING_SECONDS, self._retry_saving)
                self._match_tasks_to_settings()
        finally:
            with anyio.CancelScope(shield=True), suppress(StorageError):
                await app.pc.commit(facts.ServiceStopped())

    async def apply_settings(self, by: str = "") -> None:
        """Raises `UsageError` when the file has a mistake, and keeps the last good settings."""
        app = self._app
        stamp = settings_stamp(app.folder, app.world.disk)
        if stamp == app.settings_stamp and not app.settings_error:
            return
        try:
            await app.load_settings(by=by)
        except UsageError as error:
            if str(error) != app.settings_error:
                log.error("%s The last good settings stay in force.", error)
            app.settings_error = str(error)
            raise
        self._match_tasks_to_settings()
        app.sender.wake()

    async def _watch(self) -> None:
        """Notices an edit to the settings, and the end of a sleep."""
        stamp = settings_stamp(self._app.folder, self._app.world.disk)
        # Half of a file that is being saved may be valid too, so it has to stand still first.
        is_settled, self._settled_stamp = stamp == self._settled_stamp, stamp
        refused, retry_at = self._refused
        if is_settled and (stamp != refused or anyio.current_time() > retry_at):
            try:
                await self.apply_settings()
            except UsageError:
                # It may only have been unreadable for a moment.
                self._refused = stamp, anyio.current_time() + RETRY_SETTINGS_SECONDS
        # Logged at once, or each machine would be reported as overdue after a night's sleep.
        slept = self._app.world.clock.asleep() - self._asleep
        if slept > KEEP_TIME_SECONDS:
            self._asleep += slept
            with suppress(StorageError):
                await self._app.pc.commit(facts.PcWoke(round(slept)))

    async def _keep_time(self) -> None:
        """Asks as soon as trust is lost, and then seldom: not every destination can tell."""
        now, asked_at = self._app.world.clock.monotonic(), self._time_asked_at
        if self._app.time.now().trusted:
            self._time_asked_at = None
        elif asked_at is None or now - asked_at > ASK_TIME_SECONDS:
            self._time_asked_at = now
            await self._app.sender.ask_time()

    async def _retry_saving(self) -> None:
        """A log that is seldom written would otherwise go on reporting a disk that is mended."""
        for serial in self._app.unsaved():
            with suppress(StorageError):
                await self._app.journals.get(serial, self._app.pc).open()

    def _chore(self, subject: str, seconds: float, work: Task) -> None:
        assert self._tasks
        self._tasks.start_soon(loop(self._app, subject, seconds, work))

    def _wanted_tasks(self) -> Chores:
        app, settings = self._app, self._app.settings
        wanted: Chores = {}
        for machine in settings.machines:
            if machine.is_read:
                wanted[machine.serial, machine.read_seconds] = loop(
                    app,
                    f"reading {machine.serial}",
                    machine.read_seconds,
                    partial(self._read, machine.serial),
                    VISIT_SECONDS_MAX + STALL_SECONDS,
                )
            if machine.brand in PUSHING_BRANDS:
                address = relays.address_for(machine.brand, settings.relays)
                wanted[machine.brand, *address] = partial(
                    self._listen, app, self.inbox, machine.brand, *address
                )
                wanted["silence"] = loop(
                    app, "watching for silence", SILENCE_CHECK_SECONDS, self.inbox.note_silence
                )
        if settings.heartbeat:
            wanted[settings.heartbeat] = partial(heartbeat.keep_beating, app, settings.heartbeat)
        for area in (pairing, whereabouts, shifts, handover, updates):
            wanted |= area.chores(app)
        return wanted

    def _match_tasks_to_settings(self) -> None:
        assert self._tasks
        wanted = self._wanted_tasks()
        for key in [key for key in self._running if key not in wanted]:
            self._running.pop(key).cancel()
        for key, task in wanted.items():
            if key not in self._running:
                self._running[key] = anyio.CancelScope()
                self._tasks.start_soon(self._keep_running, self._running[key], task)

    async def _keep_running(self, scope: anyio.CancelScope, task: Task) -> None:
        with scope:
            while True:
                await guarded(self._app, "a loop's start", task, math.inf)
                await anyio.sleep(STALL_SECONDS)

    async def _read(self, serial: str) -> None:
        machine: Machine | None = self._app.settings.machine(serial)
        # A failure is in the machine's own log, or in `unsaved`, by the time that it is raised.
        with suppress(Failure):
            if machine:
                await read_machine(self._app, machine)

    async def _send(self) -> None:
        app, sender = self._app, self._app.sender
        next_tick = anyio.current_time() + app.world.random.uniform(0, SEND_SECONDS)
        while True:
            with anyio.CancelScope(deadline=next_tick) as waiting:
                await sender.wait_until_woken()
            is_new_tick = waiting.cancelled_caught or anyio.current_time() >= next_tick
            await guarded(
                app, "sending", partial(sender.tick, is_new_tick=is_new_tick), STALL_SECONDS
            )
            # With punches waiting, a failure is in their machine's own log.
            is_idle = not any(
                journal.state.ledger.queued.count for journal in app.journals.values()
            )
            await report(app, "the destination", sender.failure if is_idle else None)
            if is_new_tick:
                next_tick = anyio.current_time() + jittered(app, SEND_SECONDS)
