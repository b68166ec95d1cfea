"""A machine's turn at a destination that limits the size or the rate of its requests."""

import anyio

from punchlog.events.facts import BatchStarted
from punchlog.events.settings import BATCH_PUNCHES
from punchlog.pipeline.runtime.logs import Logs
from punchlog.pipeline.sending.turn import TURN_SECONDS, OpenDestination, Outbox, Turn


class PacedTurn(Turn):
    """A turn whose batches each fit in one request. It ends after `TURN_SECONDS`.

    A batch that took several requests could be refused halfway, and its start be sent twice.
    """

    def __init__(
        self, logs: Logs, route: OpenDestination, outbox: Outbox, *, is_hurried: bool
    ) -> None:
        super().__init__(logs, route, outbox, is_hurried=is_hurried)
        self._most = route.settings.request_punches or BATCH_PUNCHES
        self._batches_left = self._quota // self._most
        self._ends = anyio.current_time() + TURN_SECONDS

    async def _send(self, started: BatchStarted) -> bool:
        await super()._send(started)
        if anyio.current_time() < self._ends:
            return True
        self._defer()
        self.is_cut_short = True
        return False
