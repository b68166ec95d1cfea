"""What to record of the calls that pushing machines make, and of their silence."""

from datetime import datetime, timedelta

from punchlog.events import facts
from punchlog.events.clock import DAY, Now
from punchlog.events.facts import Event
from punchlog.events.failures import Kind
from punchlog.events.words import roughly
from punchlog.stages.decisions.our_clock import lift_holds
from punchlog.stages.projectors.pc import CALLERS_MAX
from punchlog.stages.projectors.watermarks import SILENCE
from punchlog.stages.state import State

# A machine polls every few seconds, and one line a minute says as much.
CALL_NOTED_EVERY = timedelta(minutes=1)
CALLER_NOTED_EVERY = timedelta(hours=1)
# An ADMS machine polls. Others send nothing but punches, so a long weekend is quiet.
QUIET_MAX = 4 * DAY


def note_call(state: State, now: Now) -> list[Event]:
    last = state.watermarks.last_call
    if last and abs(now.utc - last) < CALL_NOTED_EVERY and state.health.kind != Kind.SILENT:
        return []
    return [*lift_holds(state, None, now), facts.MachineRead(path="push")]


def note_silence(listening_since: datetime, state: State, now: Now) -> list[Event]:
    """Only the time in which we were listening counts against the machine."""
    marks = state.watermarks
    since = max(marks.last_call or marks.start or listening_since, listening_since)
    quiet_max = SILENCE if state.profile.brand == "adms" else QUIET_MAX
    if state.health.kind or now.utc - since < quiet_max:
        return []
    quiet = roughly((now.utc - since).total_seconds())
    message = (
        f"Nothing came from it for {quiet}. Check that it is switched on, and that its server "
        "address is this PC's."
    )
    return [facts.ReadFailed(Kind.SILENT, message)]


def note_caller(caller: facts.CallerNoticed, state: State, now: Now) -> list[Event]:
    """Anyone on the network can call, so the lines that they can cause are bounded."""
    lately = [known for at, known in state.pc.callers if abs(now.utc - at) < CALLER_NOTED_EVERY]
    return [] if caller in lately or len(lately) >= CALLERS_MAX else [caller]
