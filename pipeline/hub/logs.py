"""A folder of the hub's logs: the same journals as a PC's, folded into `HubState`."""

from collections.abc import Callable, Sequence
from typing import cast

from punchlog.events.clock import Now
from punchlog.events.facts import Event
from punchlog.pipeline.app import App
from punchlog.pipeline.journal import Journal
from punchlog.stages.hub.state import HubState


class HubJournal(Journal):
    state_type = HubState
    state: HubState

    async def change(self, decision: Callable[[HubState, Now], Sequence[Event]]) -> Sequence[Event]:
        return await self.decide(lambda state, now: decision(self.state, now))


class HubLogs(App):
    pc: HubJournal

    def log_of(self, name: str) -> HubJournal:
        if name not in self.journals:
            self.journals[name] = self._new_journal(name)
        return cast(HubJournal, self.journals[name])

    def _new_journal(self, serial: str | None) -> HubJournal:
        return HubJournal(self.world.disk, self.folder, serial, self.time, self.world.limits)
