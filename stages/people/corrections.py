"""Decides how a forgotten punch is recorded, and what voiding a punch leaves to do.

An added punch goes into the log of a machine that the person uses. It is then delivered like that
machine's own, under its rules, its zone and its branch.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import clock, facts
from punchlog.events.clock import Now
from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.events.punch import STATUS_NONE, VERIFY_ADDED, Punch, key_of
from punchlog.events.words import spaced
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.ingest.waiting import typed_wall_time
from punchlog.stages.people.changes import checked_text
from punchlog.stages.state import State

# The person's punches of this many days before and after show which machine they would have used.
HABIT_DAYS = 31
# A punch at about the same time of day was made with the same key.
_SAME_HABIT = timedelta(hours=3)
# A second punch this close to another would be a double tap.
_TOO_CLOSE_SECONDS = 120
# Somebody may enter a punch as it happens, by a watch that is a little fast.
_AHEAD_MAX = timedelta(minutes=5)


class Place(Struct, frozen=True):
    """A machine, a person's number on it, and the status that their punch would have had."""

    serial: str
    staff: str
    status: int = STATUS_NONE


def checked_reason(reason: str) -> str:
    if not (reason := checked_text(reason, "reason", "A reason")):
        raise UsageError(at_field("reason", "Say why, for whoever checks this later."))
    return reason


def usual_place(time: datetime, punches: Iterable[tuple[str, Punch]]) -> Place | None:
    """Returns where a person punches at this time of day, given their punches with serials."""

    def distance(pair: tuple[str, Punch]) -> tuple[timedelta, timedelta]:
        apart = abs(datetime.fromisoformat(pair[1].time) - time.replace(tzinfo=None))
        in_day = min(apart % clock.DAY, -apart % clock.DAY)
        return max(in_day, _SAME_HABIT), apart

    if not (nearest := min(punches, key=distance, default=None)):
        return None
    serial, punch = nearest
    # A punch of the same few hours is the other end of the period, and not a habit.
    in_day, apart = distance(nearest)
    is_habit = in_day <= _SAME_HABIT < apart
    return Place(serial, punch.staff, punch.status if is_habit else STATUS_NONE)


def new_punch(time: datetime, place: Place, zone: str, now: Now) -> Punch:
    """Returns the punch for a typed time, which may have a UTC offset. Raises `UsageError`."""
    if not 2000 <= time.year <= now.utc.year + 1:
        raise UsageError(at_field("time", f"Check the year, {time.year}."))
    text = typed_wall_time(time, zone)
    instant = time if time.tzinfo else clock.instant_of(text, zone)
    if instant > now.utc + _AHEAD_MAX:
        raise UsageError(at_field("time", f"{spaced(text)} has not come yet."))
    if clock.wall_text(instant, zone) != text:
        raise UsageError(
            at_field("time", f"The clocks skipped {spaced(text)}, as they went forward.")
        )
    offset = instant.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()
    unusual = clock.offset_if_unusual(text, offset, zone)
    return Punch(place.staff, text, place.status, VERIFY_ADDED, offset=unusual)


def check_is_new(punch: Punch, known: Iterable[Punch], who: str) -> None:
    """Refuses a punch that only repeats one of the person's, as when a form is sent twice."""
    for each in known:
        is_same_pass = each.offset == punch.offset
        if is_same_pass and abs(clock.seconds_between(each.time, punch.time)) <= _TOO_CLOSE_SECONDS:
            raise UsageError(at_field("time", f"{who} has a punch at {spaced(each.time)} already."))


def add_punch(
    punch: Punch, reason: str, by: str, state: State, days: SeenByDay, now: Now
) -> list[Event]:
    # A voided punch keeps its key and its id, so one that replaces it needs others.
    while key_of(punch) in days[punch.time[:10]].keys:
        punch = replace(punch, occurrence=punch.occurrence + 1)
    number = state.ledger.next_number
    return [facts.PunchesRecorded(number, [punch], "person"), facts.PunchAdded(number, reason, by)]


def void_punch(
    number: int, punch: Punch, reason: str, by: str, state: State, now: Now
) -> list[Event]:
    if known := state.corrections.voided.get(number):
        raise UsageError(at_field("id", f"{known.by} has voided that punch already."))
    return [facts.PunchVoided(number, [punch], reason, by)]
