"""The events of telling a site how far each work shift's punches are complete.

They go in the PC's own log.
"""

from datetime import datetime
from typing import Literal

from punchlog.events.facts import ActivityEvent, Event
from punchlog.events.failures import PHRASES, Kind
from punchlog.events.privacy import Kept

ShiftObstacle = Literal[
    "unknown",
    "unread",
    "behind",
    "automatic",
    "failed",
    "history",
    "sent_elsewhere",
    "no_direction",
]

_OBSTACLES = {
    "unknown": "{} is not a known machine",
    "unread": "{} has not been read in full",
    "behind": "{} has punches from over a day ago that are unread or undelivered",
    "automatic": "Frappe advances it by the clock, whatever has arrived",
    "history": "{} has older punches that were not brought in",
    "sent_elsewhere": "{} has punches that went only to another destination",
    "no_direction": "it needs directions, and has check-ins with none",
}


class ShiftAdvanced(Event, frozen=True, tag="shift_advanced"):
    shift: str
    through: Kept[datetime]
    to: str

    def describe(self, name: str) -> str:
        return f"The shift {self.shift} has every punch up to {self.through:%Y-%m-%d %H:%M} UTC"


class ShiftHindered(ActivityEvent, frozen=True, tag="shift_hindered"):
    shift: str
    obstacle: Kept[ShiftObstacle]
    machine: str = ""
    kind: Kept[Kind | None] = None
    message: str = ""

    def describe(self, name: str) -> str:
        why = PHRASES[self.kind] if self.kind else _OBSTACLES[self.obstacle].format(self.machine)
        what = "may be marked too soon" if self.obstacle == "automatic" else "is held up"
        return f"Attendance for the shift {self.shift} {what}: {why}"


class ShiftCleared(ActivityEvent, frozen=True, tag="shift_cleared"):
    shift: str

    def describe(self, name: str) -> str:
        return f"No more trouble with the shift {self.shift}"
