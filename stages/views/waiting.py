"""Parked, held and dismissed punches, each with why it waits."""

from typing import Any

from msgspec import to_builtins

from punchlog.events.clock import shifted, utc_text
from punchlog.events.delivery import public_punches
from punchlog.events.words import duration_text
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.runs import Run
from punchlog.stages.state import State


def waiting_rows(serial: str, state: State, name: str, chosen: Selection) -> list[dict[str, Any]]:
    """`name` is the ledger's state: parked, held or dismissed."""
    return [
        {
            **to_builtins(punch),
            "machine": serial,
            "state": name,
            "since": utc_text(run.since),
            **_why(run, punch.time[:19]),
        }
        for run in chosen.of(getattr(state.ledger, name))
        for punch in public_punches(serial, state.profile.zone, run.punches)
    ]


def _why(run: Run, time: str) -> dict[str, Any]:
    if run.dismissal:
        return {"reason": run.dismissal}
    if run.refusal:
        return {"reason": "refused", "http_status": run.refusal.status, "code": run.refusal.code}
    assert run.hold
    if run.hold.reason != "clock":
        return {"reason": run.hold.reason}
    return {
        "reason": "clock",
        "episode": run.hold.episode,
        "suggested_shift": duration_text(run.hold.shift),
        "suggested_shift_seconds": run.hold.shift,
        "suggested_time": shifted(time, run.hold.shift),
        "shift_is_measured": run.hold.measured,
    }
