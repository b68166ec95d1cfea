"""The service: independent loops for reading each machine, sending, and background tasks."""

import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from punchlog.events import facts
from punchlog.events.brands import PUSHING_BRANDS
from punchlog.events.failures import Failure, UsageError
from punchlog.events.machines import Inbox
from punchlog.events.settings import Settings
from punchlog.pipeline import heartbeat
from punchlog.pipeline.actions.perform import perform
from punchlog.pipeline.app import App
from punchlog.pipeline.backup.schedule import keep_backing_up
from punchlog.pipeline.discovery import routes as discovery
from punchlog.pipeline.doctor import actions as doctor
from punchlog.pipeline.handover import steps as handover
from punchlog.pipeline.machine_users import upkeep
from punchlog.pipeline.pairing import actions as pairing
from punchlog.pipeline.readback import checking as readback
from punchlog.pipeline.reading import inbox
from punchlog.pipeline.reading.connecting import VISIT_SECONDS_MAX
from punchlog.pipeline.reading.inbox import SILENCE_CHECK_SECONDS, LogInbox
from punchlog.pipeline.reading.read import read_machine
from punchlog.pipeline.runtime import tasks
from punchlog.pipeline.runtime.logs import RETRY_SAVING_SECONDS, Logs
from punchlog.pipeline.runtime.requests import ActionRequest, Progress, Result
from punchlog.pipeline.runtime.settings import settings_stamp
from punchlog.pipeline.runtime.tasks import STALL_SECONDS, Task, TasksByKey, guarded, loop
from punchlog.pipeline.sending.sender import keep_sending, shift_tasks
from punchlog.pipeline.updates import background_tasks as updates

KEEP_TIME_SECONDS = 60
ASK_TIME_SECONDS = 600
RETRY_SETTINGS_SECONDS = 30
NOTE_ENDS_SECONDS = 60

log = logging.getLogger(__name__)

Listen = Callable[[Logs, Inbox, str, str, int], Coroutine[Any, Any, None]]


class Service:
    """Starts the service's loops, and keeps them in step with the settings."""

    def __init__(
        self, app: App, *, settings_seconds: float = 1, listen: Listen = inbox.keep_listening
    ) -> None:
        self._app = app
        self._listen = listen
        self._settings_seconds = settings_seconds
        self._settled_stamp = app.machines.settings_stamp
        self._refused = 0, 0.0
        self._asleep = app.world.clock.asleep()
        self._time_asked_at: float | None = None
        self._tasks: TaskGroup | None = None
        self._running = tasks.RunningTasks(app.logs)
        self._matched: Settings | None = None
        self.inbox = LogInbox(app.machines)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        app, logs = self._app, self._app.logs
        await self.inbox.note_absence(app.system_log.state.pc.stopped_at)
        await app.system_log.try_commit(facts.ServiceStarted())
        try:
            async with anyio.create_task_group() as self._tasks:
                self._tasks.start_soon(guarded, logs, "the time", self._keep_time, STALL_SECONDS)
                self._tasks.start_soon(keep_sending, app.sender)
                self._tasks.start_soon(keep_backing_up, app.folder, app.world)
                self._start_loop("the settings", self._settings_seconds, self._watch)
                self._start_loop("the time", KEEP_TIME_SECONDS, self._keep_time)
                self._start_loop("the logs", RETRY_SAVING_SECONDS, logs.retry_unsaved)
                self._start_loop("the ends of the logs", NOTE_ENDS_SECONDS, app.note_log_ends)
                self._match_tasks_to_settings()
        finally:
            with anyio.CancelScope(shield=True):
                await app.system_log.try_commit(facts.ServiceStopped())

    async def apply_settings(self, by: str = "") -> None:
        """Reloads the settings if the file has changed, and starts or stops loops to match.

        If the file has a mistake, it raises `UsageError` and keeps the last good settings.
        """
        app = self._app
        stamp = settings_stamp(app.folder, app.world.disk)
        if stamp == app.machines.settings_stamp and not app.settings_error:
            self._match_tasks_to_settings()
            return
        try:
            await app.load_settings(by=by)
        except UsageError as error:
            if str(error) != app.settings_error:
                log.error("%s The last good settings stay in force.", error)
            app.settings_error = str(error)
            raise
        self._match_tasks_to_settings()

    async def perform(self, request: ActionRequest, progress: Progress) -> Result:
        """Carries out a command's request, under the settings as they are now saved."""
        warnings = []
        try:
            await self.apply_settings(request.by)
        except UsageError as error:
            warnings.append(f"{error} The last good settings stay in force.")
        result = await perform(self._app, request, progress)
        result.warnings += warnings
        return result

    async def _watch(self) -> None:
        """Notices an edit to the settings, and the end of a sleep."""
        stamp = settings_stamp(self._app.folder, self._app.world.disk)
        # A half-saved file may be valid too, so the file must be unchanged between two checks.
        is_settled, self._settled_stamp = stamp == self._settled_stamp, stamp
        refused, retry_at = self._refused
        if is_settled and (stamp != refused or anyio.current_time() > retry_at):
            try:
                await self.apply_settings()
            except UsageError:
                # The file is tried again later, as it may have been unreadable only for a moment.
                self._refused = stamp, anyio.current_time() + RETRY_SETTINGS_SECONDS
        # A sleep is logged at once, or each machine would be reported as overdue in the morning.
        slept = self._app.world.clock.asleep() - self._asleep
        if slept > KEEP_TIME_SECONDS:
            self._asleep += slept
            since_last_check = timedelta(seconds=slept + self._settings_seconds)
            await self.inbox.note_absence(self._app.time.utc() - since_last_check)
            await self._app.system_log.try_commit(facts.PcWoke(round(slept)))

    async def _keep_time(self) -> None:
        """Asks the destination for the time while the PC's is untrusted, and logs any dispute.

        It asks when trust is lost and then seldom, as not every destination can tell the time.
        """
        now, asked_at = self._app.world.clock.monotonic(), self._time_asked_at
        if self._app.time.now().trusted:
            self._time_asked_at = None
        elif asked_at is None or now - asked_at > ASK_TIME_SECONDS:
            self._time_asked_at = now
            await self._app.sender.ask_time()
        await self._app.logs.note_time_dispute()

    def _start_loop(self, subject: str, seconds: float, work: Task) -> None:
        assert self._tasks
        self._tasks.start_soon(loop(self._app.logs, subject, seconds, work))

    def _wanted_tasks(self) -> TasksByKey:
        app, logs, settings = self._app, self._app.logs, self._app.settings
        wanted: TasksByKey = {}
        for machine in settings.machines:
            serial, brand, seconds = machine.serial, machine.brand, machine.read_seconds
            if machine.is_read:
                read, stall = partial(self._read, serial), VISIT_SECONDS_MAX + STALL_SECONDS
                wanted[serial, seconds] = loop(logs, f"reading {serial}", seconds, read, stall)
            if brand in PUSHING_BRANDS:
                address, watch = settings.relays.address_of(brand), self.inbox.note_silence
                wanted[brand, *address] = partial(self._listen, logs, self.inbox, brand, *address)
                wanted["silence"] = loop(logs, "watching for silence", SILENCE_CHECK_SECONDS, watch)
        if settings.heartbeat:
            wanted[settings.heartbeat] = partial(heartbeat.send_heartbeats, app, settings.heartbeat)
        wanted |= pairing.wanted_tasks(app, partial(perform, app))
        wanted |= doctor.wanted_tasks(app)
        wanted |= discovery.wanted_tasks(app.machines)
        wanted |= shift_tasks(app.sender)
        wanted |= handover.wanted_tasks(app)
        wanted |= updates.wanted_tasks(app)
        wanted |= upkeep.wanted_tasks(app.machines)
        wanted |= readback.wanted_tasks(app.sender)
        return wanted

    def _match_tasks_to_settings(self) -> None:
        """Starts and stops loops if the settings have changed.

        An action or the platform may have loaded new settings, as well as `apply_settings`.
        """
        assert self._tasks
        if self._matched is not self._app.settings:
            if self._matched:
                self._app.sender.wake()
            self._matched = self._app.settings
            self._running.match(self._tasks, self._wanted_tasks())

    async def _read(self, serial: str) -> None:
        # A failure is in the machine's own log, or in `unsaved`, by the time that it is raised.
        with suppress(Failure):
            if machine := self._app.machines.find(serial):
                await read_machine(self._app.machines, machine)
