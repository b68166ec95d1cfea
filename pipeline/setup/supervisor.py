"""Keeps punches being read while the setup window is open, and knows if they will be afterwards."""

import os
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from punchlog.adapters.data_folder.ipc import running_service
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.handover import agent_file
from punchlog.adapters.os.services import SERVICE_NAME, Services, ServiceState
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.pipeline.installer import control
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.service.process import run_service

RETRY_SECONDS = 10
START_SECONDS = 5
STOP_SECONDS = 30

# Who reads the machines: the system's service, a `punchlog run`, this window, or nobody.
ReadingProcess = Literal["service", "command", "window", "nobody"]


class ServiceSupervisor:
    """Runs the service on a thread while no other process does, and starts the system service."""

    def __init__(self, folder: DataFolder, services: Services) -> None:
        self._folder, self._services = folder, services
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._retry_at = 0.0

    def reader(self) -> ReadingProcess:
        """Returns which process is reading the machines."""
        if not (running := running_service(self._folder)):
            return "nobody"
        if running.pid == os.getpid():
            return "window"
        return "service" if self._is_installed() else "command"

    def can_keep_running(self) -> bool:
        """Returns whether this user can start or install the system service for this folder.

        That takes an administrator, and a service that has another data folder is left alone.
        """
        try:
            control.require_administrator()
        except UsageError:
            return False
        return self._is_installed() or not self._services.installed()

    def command_for_administrator(self) -> str:
        root, sudo = str(self._folder.root), "" if os.name == "nt" else "sudo "
        quoted = f'"{root}"' if os.name == "nt" else shlex.quote(root)
        return f"{sudo}punchlog service install --copy-from {quoted}"

    def keep_running(self) -> Result:
        """Start the system's service on this folder, and install it first if need be."""
        if not self.can_keep_running() or self.reader() == "command":
            raise UsageError(f"An administrator can run: {self.command_for_administrator()}")
        with self._lock:
            self._stop()
            self._retry_at = 0
            if (
                self._is_installed()
                and self._services.state(SERVICE_NAME) is not ServiceState.RUNNING
            ):
                control.start(self._services)
            else:
                control.install(self._services, self._folder.root)
        return Result(["punchlog now runs in the background, and starts with this PC."])

    def stand_in(self) -> None:
        """Runs the service in this process if none runs, as machines that push need a listener."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            is_busy = self._thread and self._thread.is_alive()
            if is_busy or time.monotonic() < self._retry_at or running_service(self._folder):
                return
            self._retry_at = time.monotonic() + RETRY_SECONDS
            # An installed service that is stopped or starting must find its folder unlocked.
            if not self._is_installed() and not self._may_retire_an_old_agent():
                self._start()
        finally:
            self._lock.release()

    @contextmanager
    def paused(self, problems: list[str]) -> Iterator[None]:
        """Stops this window's own reading, and the system's service, for a restore."""
        with self._lock:
            self._stop()
            self._retry_at = 0
            with control.stopped(self._services, self._folder.root, problems):
                yield

    def close(self) -> None:
        with self._lock:
            self._retry_at = float("inf")
            self._stop()

    def _start(self) -> None:
        def run() -> None:
            # An error that stops the service also fails each request, and is reported there.
            with suppress(PunchlogError, OSError):
                run_service(self._folder, self._stopping)

        self._stopping.clear()
        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        deadline = time.monotonic() + START_SECONDS
        while self._thread.is_alive() and self.reader() == "nobody" and time.monotonic() < deadline:
            time.sleep(0.02)

    def _stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(STOP_SECONDS)

    def _is_installed(self) -> bool:
        return self._services.is_installed_for(self._folder.root)

    def _may_retire_an_old_agent(self) -> bool:
        """Returns whether running the service here might turn off an old agent.

        Once the window closed, nothing would then be reading the machines.
        """
        try:
            seen = ReadOnlyStore(self._folder)
            takeovers = seen.replica(None).state.handover.takeovers
            agent = agent_file.agent_file_path(self._folder.root, seen.settings.handover)
        except PunchlogError:
            return True
        is_new = "" not in takeovers and os.path.lexists(agent)
        return is_new or any(not each.finished for each in takeovers.values())
