"""Parks the punches that may have been sent between a backup and its restore.

That is needed only where the destination would keep them twice, and cannot be asked what it has.
"""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from punchlog.events.backup import LastRestore
from punchlog.events.clock import wall_text
from punchlog.events.delivery import MAYBE_SENT
from punchlog.events.facts import PunchParked
from punchlog.events.spans import has
from punchlog.stages.runs import Run, numbered
from punchlog.stages.state import State

# A machine may have been unread for this long at the backup, or stay so after the restore.
UNREAD_MAX = timedelta(days=31)


def maybe_sent(state: State, runs: Iterable[Run], restore: LastRestore) -> Iterator[PunchParked]:
    """Yields the events that park these queued punches, but for any retried or resent."""
    zone = state.profile.zone
    asked_for = (state.uploads.parked_after_restore, *state.ledger.received.values())
    first, last = wall_text(restore.made_at - UNREAD_MAX, zone), wall_text(restore.at, zone)
    for run in runs:
        was_queued = run.since <= restore.made_at
        if was_queued or run.since <= restore.at + UNREAD_MAX:
            for number, punch in numbered([run]):
                is_doubtful = was_queued or first <= punch.time <= last
                if is_doubtful and not any(has(spans, number) for spans in asked_for):
                    yield PunchParked(number, punch.staff, 0, MAYBE_SENT)
