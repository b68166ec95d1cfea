"""Records what a machine gives, and holds what a file has already brought under another machine."""

from collections.abc import Collection, Sequence
from datetime import date

from punchlog.events.clock import DAY, Now
from punchlog.events.facts import Event
from punchlog.events.punch import Punch, RawRecord
from punchlog.pipeline.runtime.journal import Admission, Journal
from punchlog.pipeline.runtime.logs import Logs
from punchlog.stages.ingest.admit import days_needed
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.ingest.doubles import (
    OtherMachine,
    days_with_matches,
    hold_doubles,
    imported_days,
)
from punchlog.stages.projectors.seen import UNDATED
from punchlog.stages.state import State

# A machine may give one punch at a time, and have few a day, so earlier days are evidence too.
EARLIER_DAYS = 7


async def admit_from_machine(
    logs: Logs, journal: Journal, punches: list[Punch], raws: list[RawRecord], admission: Admission
) -> Sequence[Event]:
    """Runs the decision that records some of these punches and raw records, and returns its events.

    Another log is opened only if one of its imports covers a day of these punches.
    """
    names = days_needed(punches, raws)
    others = await _machines_with_matches(logs, journal, punches, names - {UNDATED})
    if not others:
        return await journal.admit(names, admission)

    def checked(state: State, days: SeenByDay, now: Now) -> Sequence[Event]:
        events = admission(state, {name: days[name] for name in names}, now)
        for other in others:
            events = hold_doubles(events, state, days, other)
        return events

    return await journal.admit(names.union(*(other.days for other in others)), checked)


async def _machines_with_matches(
    logs: Logs, journal: Journal, punches: list[Punch], names: Collection[str]
) -> list[OtherMachine]:
    """Returns each other machine whose imports may have some of the punches, with those days."""
    found = []
    for other in list(logs.journals.values()) if names else ():
        profile = other.state.profile
        if other is journal or not (profile.imports and other.is_open):
            continue
        if not (covered := imported_days(profile, names)):
            continue
        days = await other.days_at_hand(covered)
        if matched := days_with_matches(punches, days):
            first = date.fromisoformat(min(matched))
            before = {str(first - back * DAY) for back in range(1, EARLIER_DAYS + 1)}
            earlier = await other.days_at_hand(imported_days(profile, before - days.keys()))
            found.append(OtherMachine(other.serial, profile, {**earlier, **days}))
    return found
