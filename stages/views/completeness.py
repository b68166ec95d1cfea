"""How far the destination has everything that a machine recorded."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from punchlog.stages.state import State

# A punch may be made while the read that just missed it is still under way.
READ_LASTS = timedelta(minutes=1)


def complete_to(state: State, *, read_to: datetime | None = None) -> datetime | None:
    """No punch dated before this is unread, queued, parked or doubted. None until it is known.

    `read_to` stands in for the last read of a machine that will never be read again.
    """
    ledger, marks = state.ledger, state.watermarks
    caught_up = read_to or marks.caught_up
    # A backfill, a rewind or damage owes punches that are on the machine and not in the log.
    if caught_up is None or (not read_to and (marks.older_due or marks.rewound)):
        return None
    # A slow clock will date its next punch before our time.
    skew = state.clocks.measure.skew if state.clocks.measure and not state.clocks.was_set else 0
    limits = [caught_up - READ_LASTS + timedelta(seconds=min(skew, 0))]
    zone = ZoneInfo(state.profile.zone)
    for runs in (ledger.queued, ledger.parked, ledger.held):
        for run in runs:
            if run.hold and run.hold.reason == "history":
                continue
            oldest = datetime.fromisoformat(min(punch.time for punch in run.punches))
            shift = timedelta(seconds=(run.hold.shift if run.hold else 0) - 1)
            limits.append((oldest + shift).replace(tzinfo=zone).astimezone(UTC))
    return min(limits)
