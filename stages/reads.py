"""Decides when a machine may be read and what to ask it for, and rewinds its watermark."""

from collections.abc import Mapping

from punchlog.events import facts
from punchlog.events.clock import DAY, Now, seconds_left, wall_text
from punchlog.events.facts import Event
from punchlog.events.failures import Failure, Kind, SignInRefused
from punchlog.events.machines import ReadRequest, User
from punchlog.stages.state import State

# A machine locks after about five failed sign-ins, and forgets them after half an hour.
LOCK_SECONDS = 35 * 60
PASSWORD_TRIES_MAX = 2


def rewind(state: State, to: str, reason: str) -> facts.WatermarkRewound:
    """Returns the event that moves the watermark back to `to`, and never forward.

    This is the one way to move it back. The next read starts from there, and relies on no saved
    position.
    """
    return facts.WatermarkRewound(min(to, state.watermarks.watermark or to), reason)


def plan_read(state: State, now: Now, rewound: facts.WatermarkRewound | None) -> ReadRequest:
    """Returns what to ask the machine for. A read is thorough once a day, and after a rewind."""
    marks, zone = state.watermarks, state.profile.zone
    start = wall_text(marks.start or now.utc, zone)
    since = rewound.to if rewound else marks.watermark or start
    is_daily = marks.thorough_at is None or abs(now.utc - marks.thorough_at) >= DAY
    return ReadRequest(
        cursor=marks.cursor,
        thorough=bool(rewound or marks.rewound or is_daily or not marks.history_noted),
        since=min(since, wall_text(now.utc, zone)),
        older=tuple(marks.older_due),
    )


def pause_left(state: State, now: Now, settings_stamp: int) -> float:
    """Returns the seconds for which the machine must be left alone, so that it does not lock."""
    health = state.health
    if health.failure is None:
        return 0
    seconds: float = health.failure.wait_seconds
    if health.kind == Kind.WRONG_PASSWORD and health.failure.settings_stamp != settings_stamp:
        # Saving the settings earns another try at once, but not one after another.
        lately = [at for at in health.passwords_refused_at if seconds_left(at, LOCK_SECONDS, now)]
        seconds = min(seconds, LOCK_SECONDS) if len(lately) >= PASSWORD_TRIES_MAX else 0
    return seconds_left(health.failed_at, seconds, now)


def excuse_first_refusal(state: State, failure: Failure) -> Failure | None:
    """Returns a failure that asks for no pause, if this is one refusal of a password that worked.

    A machine that is out of connections refuses the right password too.
    """
    health = state.health
    has_worked = health.last_read and not (health.was_refused or health.kind == Kind.WRONG_PASSWORD)
    if not (isinstance(failure, SignInRefused) and has_worked):
        return None
    return Failure(
        Kind.SERVER_ERROR,
        "The machine refused the sign-in, but took the one before, so it may only be busy. If it "
        "refuses the next too, check the password.",
    )


def note_failure(state: State, failure: Failure, settings_stamp: int = 0) -> facts.ReadFailed:
    wait = round(failure.wait_seconds)
    message = "" if str(failure) == state.health.message else str(failure)
    return facts.ReadFailed(failure.kind, message, wait, settings_stamp if wait else 0)


def note_users(state: State, users: list[User], unchanged_at: str = "") -> list[Event]:
    known = state.profile.names
    changed = {user.staff: user.name for user in users if known.get(user.staff) != user.name}
    return [facts.UsersListed(changed, "", unchanged_at)] if changed else []


def note_file_names(state: State, from_day: Mapping[str, dict[str, str]]) -> list[Event]:
    """Returns the events for a file's names, each of which holds from the day that it is under."""
    profile, events, noted = state.profile, list[Event](), dict[str, str]()
    for day, names in sorted(from_day.items()):
        changed = {
            staff: name
            for staff, name in names.items()
            if name != noted.get(staff, profile.name_on(staff, day))
        }
        noted |= changed
        events += [facts.UsersListed(changed, day)] if changed else []
    return events
