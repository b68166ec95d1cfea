"""Works out and reports how far a destination may be told that a work shift's punches are all in.

The destination then marks people absent, and a punch that comes later does not repair the day.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from punchlog.events.clock import DAY, wall_text
from punchlog.events.delivery import ShiftMark
from punchlog.events.facts import DayRange, Event
from punchlog.events.problems import Message, advise
from punchlog.events.shifts import ShiftCleared, ShiftHindered
from punchlog.stages.features.completeness import complete_to
from punchlog.stages.office import Finding, Office
from punchlog.stages.state import State

AHEAD_TOLERATED = timedelta(minutes=5)
_OR_SKIP = "If those days are not to be marked, set a later Process Attendance After in Frappe."
_ADVICE: dict[str, Message] = {
    "unknown": "Correct its serial or name under [destination.shifts].",
    "unread": "The shift moves on once it has.",
    "behind": "The shift moves on once it is read, and nothing of it is queued, parked or held.",
    "automatic": "Untick the automatic update of Last Sync of Checkin in that Shift Type.",
    "history": advise(f"Frappe would mark their days as absent. {_OR_SKIP}", "backfill"),
    "sent_elsewhere": advise(f"Frappe would mark their days as absent. {_OR_SKIP}", "resend"),
    "no_direction": (
        "Frappe would mark their days as absent. Give each its Log Type in Frappe, or have that "
        "Shift Type take alternating entries as IN and OUT."
    ),
}


class ShiftProgress(Struct, frozen=True):
    """How far a shift's punches are delivered, and what holds that back."""

    # How far each of the shift's machines is delivered, and its zone. Empty if one cannot say.
    limits: list[tuple[datetime, str]]
    hindrance: ShiftHindered | None = None

    @property
    def through(self) -> datetime:
        return min(self.limits)[0]

    def wall_time(self, site_zone: str | None) -> str:
        """Returns the time up to which all is delivered, as wall-clock text.

        With no `site_zone`, check-ins bear each machine's own local time, and so must this.
        """
        return min(wall_text(limit, site_zone or zone) for limit, zone in self.limits)


def machines_by_key(machines: Mapping[str, State]) -> dict[str, list[State]]:
    """Maps each serial and name to its machine, with those that it replaced or was replaced by."""
    chains: dict[str, list[State]] = {}
    keys: dict[str, set[str]] = {}
    for serial, state in machines.items():
        latest = _last_replacement(serial, machines)
        chains.setdefault(latest, []).append(state)
        for key in (serial, state.profile.name):
            keys.setdefault(key.casefold(), set()).add(latest)
    return {key: [s for each in sorted(found) for s in chains[each]] for key, found in keys.items()}


def _last_replacement(serial: str, machines: Mapping[str, State]) -> str:
    """Returns the serial of the last machine in this one's chain of replacements."""
    # Bounded, as two machines may each have replaced the other.
    for _ in machines:
        removed = machines[serial].profile.removed
        if not removed or removed.replaced_by not in machines:
            break
        serial = removed.replaced_by
    return serial


def shift_progress(
    shift: str, keys: Iterable[str], machines: Mapping[str, list[State]], now: datetime
) -> ShiftProgress:
    """Returns how far the machines that `keys` name are all delivered."""
    limits: list[tuple[datetime, str, str]] = []
    for key in keys:
        states = machines.get(key.casefold(), [])
        if all(state.profile.removed for state in states):
            return ShiftProgress([], ShiftHindered(shift, "unknown", key))
        for state in states:
            name = state.profile.name or key
            limit = complete_to(state, read_to=now if state.profile.removed else None)
            # A read that is dated ahead was logged under a wrong PC clock, and proves nothing.
            if limit is None or limit > now + AHEAD_TOLERATED:
                return ShiftProgress([], ShiftHindered(shift, "unread", name))
            limits.append((min(limit, now), state.profile.zone, name))
    oldest, _, name = min(limits)
    hindrance = ShiftHindered(shift, "behind", name) if now - oldest > DAY else None
    return ShiftProgress([(limit, zone) for limit, zone, _ in limits], hindrance)


def unmarked_from(mark: ShiftMark, site_zone: str | None, state: State) -> str:
    """Returns the time, on a machine's clock, from which the site has yet to mark attendance.

    It is empty if the site may mark any day. With no `site_zone`, both have the same clock.
    """
    since = max(mark.through, mark.first_day and f"{mark.first_day}T00:00:00")
    if not (since and site_zone):
        return since
    moment = datetime.fromisoformat(since).replace(tzinfo=ZoneInfo(site_zone))
    return wall_text(moment, state.profile.zone)


def has_unmarked_history(state: State, history: Iterable[DayRange], since: str) -> bool:
    """Whether any of these days of history, which nobody has asked for, is still to be marked."""
    marks = state.watermarks
    if marks.start and since >= wall_text(marks.start, state.profile.zone):
        return False
    # An old agent sent what came before its watermark, and `complete_to` covers the rest.
    if marks.carried:
        return False
    return any(last >= since[:10] for _, last in history)


def note_hindrance(shift: str, hindrance: ShiftHindered | None, pc: State) -> list[Event]:
    """Records what holds a shift back, or that nothing does any more, if that has changed."""
    if hindrance == pc.shifts.hindered.get(shift):
        return []
    return [hindrance or ShiftCleared(shift)]


def findings(office: Office) -> list[Finding]:
    """Returns what `status` says about shifts whose attendance is held up."""
    return [_finding(event) for event in office.pc.shifts.hindered.values()]


def _finding(event: ShiftHindered) -> Finding:
    """Returns the finding for one shift that is held up."""
    if event.kind:
        headline = f"Attendance for the shift {event.shift} is held up"
        return Finding("shift", headline, event.message, cause=event.kind)
    return Finding("shift", event.describe(""), event.message or _ADVICE.get(event.obstacle, ""))
