"""Records the history that a person asked for, in lots, so that the queue stays small."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from punchlog.events import facts
from punchlog.events.clock import Now
from punchlog.events.facts import Event
from punchlog.events.punch import Punch
from punchlog.events.reading import Reading, ReadRequest
from punchlog.pipeline.app import App
from punchlog.pipeline.journal import Journal
from punchlog.stages.decisions.admit import admit_older, days_needed
from punchlog.stages.decisions.history import split_by_asking
from punchlog.stages.decisions.novelty import Days, sift
from punchlog.stages.decisions.recording import by_day, recorded_in
from punchlog.stages.state import State

LOT_PUNCHES = 10_000

# Takes how many punches are still to be looked at.
Between = Callable[[int], Awaitable[None]]


async def record_older(
    app: App, journal: Journal, request: ReadRequest, reading: Reading, between: Between | None
) -> int:
    """Until its last event is logged the asking stands, so the next read takes up the rest."""
    wanted, unasked = split_by_asking(journal.state, reading.older + reading.punches)
    recorded, to_come = 0, len(wanted)
    for lot in lots(wanted):
        recorded += recorded_in(
            await journal.admit(days_needed(lot, []), partial(admit_older, lot))
        )
        to_come -= len(lot)
        app.sender.wake()
        if between and to_come:
            await between(to_come)

    def finish(state: State, days: Days, now: Now) -> list[Event]:
        left = len(sift(unasked, days, "read")[0]) + reading.older_unread
        return [facts.OlderFetched(list(request.older), left, recorded)]

    await journal.admit(days_needed(unasked, []), finish)
    return recorded


def lots(punches: list[Punch]) -> Iterator[list[Punch]]:
    """Whole days, oldest first."""
    lot: list[Punch] = []
    for _, day in sorted(by_day(punches).items()):
        lot += day
        if len(lot) >= LOT_PUNCHES:
            yield lot
            lot = []
    if lot:
        yield lot
