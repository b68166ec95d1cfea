"""The activity outbox: plain sentences about what happened.

They leave the PC with the heartbeat, so they name a failure by its kind and never by its text.
An `ActivityEvent` gives its own sentence. The methods below cover events whose own
sentence is too detailed to leave the PC, or that need a note only when something changes.
"""

from datetime import datetime

from msgspec import Struct

from punchlog.events import facts
from punchlog.events.failures import PHRASES, Kind
from punchlog.events.line import Line
from punchlog.events.spans import size
from punchlog.events.words import count, duration_text, fast_or_slow, roughly

WAITING_MAX = 500
SHOWN_MAX = 10
_UNNAMED = "a machine"

_HOLD_REASONS = {
    "clock": "the clock was wrong",
    "slot": "a user slot has changed hands",
    "moved": "the machine was moving to another company",
    "double": "a file has brought them under another machine",
}
_DISMISSALS = {
    "expired": "they were parked too long",
    "double_tap": "double tap",
    "person": "a person asked",
    "import_undone": "their import was undone",
}


class Note(Struct, frozen=True, array_like=True, gc=False):
    """One sentence of activity, with the number and time of the line that caused it."""

    line: int
    at: datetime
    text: str


class Activity(Struct):
    """Projects events into recent activity notes, and tracks which have been reported."""

    notes: list[Note] = []
    reported_through: int = 0
    name: str = _UNNAMED
    # The current failures. A failure gets a note only when it begins, changes or ends.
    read_failure: Kind | None = None
    send_failure: Kind | None = None

    def waiting(self) -> list[Note]:
        """Returns the notes that no accepted heartbeat has carried yet."""
        return [note for note in self.notes if note.line > self.reported_through]

    def _note(self, line: Line, text: str) -> None:
        """Adds a sentence to the recent activity, and drops the oldest if there are too many."""
        self.notes.append(Note(line.n, line.at, text))
        if len(self.notes) > WAITING_MAX:
            del self.notes[0]

    def on_activity_reported(self, event: facts.ActivityReported, line: Line) -> None:
        self.reported_through = event.through
        del self.notes[: -max(len(self.waiting()), SHOWN_MAX)]

    def on_activity(self, event: facts.Event, line: Line) -> None:
        self._note(line, event.describe(self.name))

    on_service_started = on_service_stopped = on_trouble_ended = on_activity

    def on_machine_configured(self, event: facts.MachineConfigured, line: Line) -> None:
        if self.name == _UNNAMED:
            self._note(line, f"Added {event.name}")
        self.name = event.name

    def on_pc_configured(self, event: facts.PcConfigured, line: Line) -> None:
        self.name = "this PC"

    def on_machine_removed(self, event: facts.MachineRemoved, line: Line) -> None:
        self._note(line, f"{'Replaced' if event.replaced_by else 'Removed'} {self.name}")

    def on_machine_read(self, event: facts.MachineRead, line: Line) -> None:
        if self.read_failure and event.ends(self.read_failure):
            self.read_failure = None
            self._note(line, f"{self.name} is being read again")
        if event.new:
            verb = "Received" if event.path == "push" else "Read"
            self._note(line, f"{verb} {count(event.new)} from {self.name}")

    def on_read_failed(self, event: facts.ReadFailed, line: Line) -> None:
        if event.kind != self.read_failure:
            self.read_failure = event.kind
            self._note(line, f"Could not read {self.name}: {PHRASES[event.kind]}")

    def on_older_fetched(self, event: facts.OlderFetched, line: Line) -> None:
        if event.new:
            self._note(line, f"Brought in {count(event.new, 'older punch')} from {self.name}")

    def on_file_imported(self, event: facts.FileImported, line: Line) -> None:
        self._note(line, f"Imported {count(event.new)} for {self.name} from a file")

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        hold = event.hold
        if hold and not hold.is_proved and (reason := _HOLD_REASONS.get(hold.reason)):
            self._note(line, f"Held {count(len(event.punches))} from {self.name}: {reason}")

    def on_raws_kept(self, event: facts.RawsKept, line: Line) -> None:
        self._note(line, f"Kept {count(len(event.raws), 'unreadable record')} from {self.name}")

    def on_clock_set(self, event: facts.ClockSet, line: Line) -> None:
        self._note(line, f"Set {self.name}'s clock, which was {fast_or_slow(event.skew)}")

    def on_clock_not_set(self, event: facts.ClockNotSet, line: Line) -> None:
        self._note(line, f"Could not set {self.name}'s clock: {PHRASES[event.kind]}")

    def on_batch_failed(self, event: facts.BatchFailed, line: Line) -> None:
        if event.kind != self.send_failure:
            self.send_failure = event.kind
            reason = PHRASES[event.kind]
            self._note(
                line, f"Could not deliver {self.name}'s punches to the destination: {reason}"
            )

    def on_batch_delivered(self, event: facts.BatchDelivered, line: Line) -> None:
        if self.send_failure:
            self.send_failure = None
            self._note(line, f"{self.name}'s punches are being delivered again")

    def on_sending_paused(self, event: facts.SendingPaused, line: Line) -> None:
        wait = roughly(event.seconds)
        self._note(line, f"The destination refuses {self.name}'s punches; waiting {wait}")

    def on_punch_parked(self, event: facts.PunchParked, line: Line) -> None:
        why = f"refused with {event.status}" if event.status else "it may have been sent already"
        self._note(line, f"Parked a punch from {self.name}: {why}")

    def on_punches_requeued(self, event: facts.PunchesRequeued, line: Line) -> None:
        self._note(line, f"Put {count(size(event.spans))} from {self.name} in the queue")

    def on_punches_shifted(self, event: facts.PunchesShifted, line: Line) -> None:
        punches, shift = count(len(event.punches)), duration_text(event.shift)
        if event.by:
            self._note(line, f"Released {punches} from {self.name}, shifted by {shift}")
        else:
            self._note(line, f"Corrected {punches} from {self.name} by {shift}, its clock's error")

    def on_punches_dismissed(self, event: facts.PunchesDismissed, line: Line) -> None:
        why = _DISMISSALS[event.reason]
        self._note(line, f"Dismissed {count(size(event.spans))} from {self.name}: {why}")

    def on_punch_added(self, event: facts.PunchAdded, line: Line) -> None:
        self._note(line, f"Added a punch to those of {self.name}, as a correction")

    def on_punch_voided(self, event: facts.PunchVoided, line: Line) -> None:
        self._note(line, f"Voided a punch from {self.name}, as a correction")

    def on_log_damaged(self, event: facts.LogDamaged, line: Line) -> None:
        lines = count(event.last - event.first + 1, "line")
        self._note(line, f"Found {lines} damaged in the log of {self.name}")

    def on_tail_set_aside(self, event: facts.TailSetAside, line: Line) -> None:
        self._note(line, f"Set aside an unfinished write in the log of {self.name}")

    def on_saving_resumed(self, event: facts.SavingResumed, line: Line) -> None:
        lasted = roughly((line.at - event.since).total_seconds())
        reason = PHRASES[event.kind]
        self._note(line, f"Nothing could be saved for {self.name} for {lasted}: {reason}")

    def on_trouble_began(self, event: facts.TroubleBegan, line: Line) -> None:
        self._note(line, f"Trouble with {event.subject}: {PHRASES[event.kind]}")
