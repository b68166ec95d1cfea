"""What is known of a machine's clock."""

from datetime import datetime

from msgspec import Struct

from punchlog.events import facts
from punchlog.events.clock import EARLIEST, is_near
from punchlog.events.line import Line

OUT_SECONDS = 86400


class Clocks(Struct):
    measure: facts.ClockMeasured | None = None
    measured_at: datetime | None = None
    # When the machine's clock and ours were last seen within a day of each other.
    agreed_at: datetime = EARLIEST
    is_agreeing: bool = False
    set_tried_at: datetime | None = None
    set_failure: str = ""
    # The last measure no longer describes the clock.
    was_set: bool = False

    def on_clock_measured(self, event: facts.ClockMeasured, line: Line) -> None:
        self.measure = event
        self.measured_at = line.at
        self.was_set = False
        # A jump of either clock is measured at the next read, before that read is logged.
        self.is_agreeing = abs(event.skew) <= OUT_SECONDS and line.at >= EARLIEST

    def on_machine_read(self, event: facts.MachineRead, line: Line) -> None:
        if self.is_agreeing and event.path == "read":
            self.agreed_at = line.at

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        # A machine that pushes shows its clock only in its punches.
        if event.path == "push" and not event.hold and is_near(event.punches[-1].time, line.at):
            self.agreed_at = max(line.at, EARLIEST)

    def on_clock_set(self, event: facts.ClockSet, line: Line) -> None:
        self.set_tried_at = line.at
        self.set_failure = ""
        self.was_set = True

    def on_clock_not_set(self, event: facts.ClockNotSet, line: Line) -> None:
        self.set_tried_at = line.at
        self.set_failure = event.message
