"""What all service managers have in common. Each call blocks, and may raise `ServiceError`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from punchlog.events.failures import PunchlogError

SERVICE_NAME = "punchlog"
DESCRIPTION = "Reads attendance machines, and delivers each punch to payroll"
# A PC that has just booted, with an antivirus reading each file, can be this slow.
START_SECONDS = 180
STOP_SECONDS = 60
RESTART_SECONDS = 5
WATCHDOG_SECONDS = 120


class ServiceError(PunchlogError):
    pass


class State(StrEnum):
    NOT_INSTALLED = "not_installed"
    STOPPED = "stopped"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"


@dataclass(frozen=True)
class Definition:
    """What our own service runs."""

    python: Path
    data: Path

    @property
    def command(self) -> list[str]:
        # -I keeps the environment and the working folder out of what is imported.
        program = [str(self.python), "-I", "-m", "punchlog.pipeline.installer.host"]
        return [*program, "--data", str(self.data)]

    @classmethod
    def of(cls, command: Sequence[str]) -> Self | None:
        if "--data" not in command[:-1]:
            return None
        return cls(Path(command[0]), Path(command[command.index("--data") + 1]))


class Services(ABC):
    poll_seconds = 0.3

    @abstractmethod
    def state(self, name: str) -> State: ...

    @abstractmethod
    def disable(self, name: str) -> None:
        """Keep it from starting at boot. A service that is not installed is left so."""

    @abstractmethod
    def installed(self) -> Definition | None:
        """Our own service. Any user may ask, and it is quick."""

    @abstractmethod
    def install(self, definition: Definition) -> None:
        """Create our own service, or change it for its next start. It starts at boot."""

    @abstractmethod
    def uninstall(self) -> None:
        """Remove our own service, which has stopped."""

    def is_installed_for(self, root: Path) -> bool:
        """Whether our own service runs on that data folder."""
        service = self.installed()
        return service is not None and service.data.resolve() == root

    def start(self, name: str, seconds: float = START_SECONDS) -> None:
        """Returns once it runs."""
        deadline = time.monotonic() + seconds
        state = self._settled(name, deadline)
        if state is State.NOT_INSTALLED:
            raise ServiceError(f"The service {name} is not installed.")
        if state is State.STOPPED:
            self._ask_to_start(name)
            state = self._settled(name, deadline)
        if state is State.STOPPED:
            raise ServiceError(f"The service {name} stopped as soon as it started.")
        if state is not State.RUNNING:
            raise ServiceError(f"The service {name} did not start within {seconds:g} seconds.")

    def stop(self, name: str, seconds: float = STOP_SECONDS) -> State:
        """Returns once it has stopped, with what it was before.

        That is NOT_INSTALLED, or STOPPED if it was not running. Any other means that we stopped it.
        """
        deadline = time.monotonic() + seconds
        before = state = self.state(name)
        while state is not State.NOT_INSTALLED:
            # One that reads as stopped may be about to restart, and asking calls that off.
            self._ask_to_stop(name)
            if (state := self.state(name)) is State.STOPPED:
                break
            if time.monotonic() > deadline:
                raise ServiceError(f"The service {name} did not stop within {seconds:g} seconds.")
            time.sleep(self.poll_seconds)
        return before

    @abstractmethod
    def _ask_to_start(self, name: str) -> None: ...

    @abstractmethod
    def _ask_to_stop(self, name: str) -> None:
        """Harmless to repeat, in any state."""

    def _settled(self, name: str, deadline: float) -> State:
        while (state := self.state(name)) in (State.STARTING, State.STOPPING):
            if time.monotonic() > deadline:
                break
            time.sleep(self.poll_seconds)
        return state
