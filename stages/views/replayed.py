"""`replay --json`: the status as it was, and all that was waiting then."""

from collections.abc import Iterator

from msgspec import to_builtins

from punchlog.events.clock import utc_text
from punchlog.events.delivery import public_punches
from punchlog.events.spans import has
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.state import State
from punchlog.stages.views.office import Office
from punchlog.stages.views.status import Json, heartbeat, outbox, status
from punchlog.stages.views.waiting import waiting_rows


def replayed(office: Office, rows_max: int | None = None) -> Json:
    """`rows_max` bounds each machine's queue, for a person who will not read a million rows."""
    payload = heartbeat(office)
    if configured := office.pc.pc.configured:
        payload["data"]["version"] = configured.version
    machines = office.machines.items()
    waiting = {
        name: [row for each in machines for row in waiting_rows(*each, name, Selection())]
        for name in ("parked", "held", "dismissed")
    }
    return {
        "as_of": utc_text(office.now),
        **status(office),
        "queue": [row for each in machines for row in _queue(*each, rows_max)],
        **waiting,
        "heartbeat": payload,
        "outbox": outbox(office),
    }


def _queue(serial: str, state: State, rows_max: int | None) -> Iterator[Json]:
    flight, rows = state.uploads.flight, 0
    for run in state.ledger.queued:
        punches = public_punches(serial, state.profile.zone, run.punches)
        about = {"machine": serial, "state": "queued", "since": utc_text(run.since)}
        for number, punch in enumerate(punches, run.first):
            if rows == rows_max:
                return
            rows += 1
            batch = flight.id if flight and has(flight.spans, number) else None
            yield {**to_builtins(punch), **about, "batch": batch}
