"""What the steps of a takeover need of an old agent, whichever kind it is."""

from collections.abc import Mapping
from typing import Protocol

from punchlog.events.handover_terms import OldMachine, RetireCheck
from punchlog.events.handover_waits import Wait, WaitKind
from punchlog.pipeline.app import App
from punchlog.stages.decisions.handover import coverage


class MustWait(Exception):
    def __init__(self, waits: list[Wait] | WaitKind, detail: object = "") -> None:
        self.waits = [Wait(waits)] if isinstance(waits, str) else waits
        self.detail = str(detail)


class OldAgent(Protocol):
    """One look at its files. Each method may raise `MustWait`."""

    @property
    def service(self) -> str: ...

    async def copy_settings(self) -> None:
        """Does nothing once that is done."""

    async def check(self) -> RetireCheck: ...

    async def carry(self, watermarks: Mapping[str, str]) -> None: ...


def check_of(app: App, agent: str, machines: list[OldMachine], more: list[Wait]) -> RetireCheck:
    states = {serial: journal.state for serial, journal in app.journals.items()}
    covers, objections = coverage(machines, app.settings.machines, states, app.time.utc())
    return RetireCheck(agent, covers, list(dict.fromkeys([*more, *objections])))
