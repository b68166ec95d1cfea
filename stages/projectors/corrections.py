"""The punches of one machine that a person has added or voided, with who, when and why."""

from datetime import datetime

from msgspec import Struct

from punchlog.events import facts
from punchlog.events.line import Line
from punchlog.events.punch import VERIFY_ADDED, Punch


class Correction(Struct, frozen=True):
    """One punch that was added or voided."""

    punch: Punch
    at: datetime
    by: str
    reason: str


class Corrections(Struct):
    """Projects one machine's corrections, by the punches' numbers."""

    added: dict[int, Correction] = {}
    voided: dict[int, Correction] = {}

    def of(self, number: int) -> tuple[str, Correction] | None:
        """Returns "added" or "voided", and the latest correction of a punch, if it has any."""
        if number in self.voided:
            return "voided", self.voided[number]
        return ("added", self.added[number]) if number in self.added else None

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        if event.path in ("person", "upload"):
            for number, punch in enumerate(event.punches, event.first):
                if punch.verify == VERIFY_ADDED:
                    # An upload brings no reason. On the PC itself, the next line gives one.
                    self.added[number] = Correction(punch, line.at, "the office's PC", "")

    def on_punch_added(self, event: facts.PunchAdded, line: Line) -> None:
        if known := self.added.get(event.number):
            self.added[event.number] = Correction(known.punch, line.at, event.by, event.reason)

    def on_punch_voided(self, event: facts.PunchVoided, line: Line) -> None:
        self.voided[event.first] = Correction(event.punches[0], line.at, event.by, event.reason)
