"""The spans of one machine's punches that may be lost, and whether a person has accepted them."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import facts, gaps, spans
from punchlog.events.gaps import Cause
from punchlog.events.line import Line
from punchlog.events.spans import Spans

# These causes can recur daily for months, so their gaps are merged into one problem.
_RECURRING: tuple[Cause, ...] = ("unreadable", "not_listening")


class Gap(Struct, frozen=True, omit_defaults=True):
    """A span of time whose punches may be lost or misdated."""

    # The line that found it. Expired punches have none until they are accepted.
    line: int
    cause: Cause
    first: datetime
    last: datetime
    accepted_by: str | None = None


class Gaps(Struct):
    """Projects one machine's gaps, and how full its own log is."""

    found: list[Gap] = []
    # Parked punches that expired, and that nobody has accepted or restored since.
    expired: Spans = []
    fill: gaps.FillMeasured | None = None
    # Whether a machine that cannot be read is known to push what it could not deliver earlier.
    sends_backlog: bool = False

    def on_gap_found(self, event: gaps.GapFound, line: Line) -> None:
        gap = Gap(line.n, event.cause, event.first, event.last)
        open_ones = (g for g in self.found if g.accepted_by is None and g.cause in _RECURRING)
        same = next((each for each in open_ones if each.cause == gap.cause), None)
        if same:
            self.found.remove(same)
            gap = replace(same, first=min(same.first, gap.first), last=max(same.last, gap.last))
        self.found.append(gap)

    def on_gap_closed(self, event: gaps.GapClosed, line: Line) -> None:
        self.found = [gap for gap in self.found if gap.line != event.line]

    def on_backlog_received(self, event: gaps.BacklogReceived, line: Line) -> None:
        self.sends_backlog = True
        self.found = [gap for gap in self.found if gap.cause != "not_listening"]

    def on_gaps_accepted(self, event: gaps.GapsAccepted, line: Line) -> None:
        self.found = [
            replace(gap, accepted_by=event.by) if gap.line in event.lines else gap
            for gap in self.found
        ]
        if event.expired:
            self.found.append(Gap(line.n, "expired", *event.expired, event.by))
            self.expired = []

    def on_punches_dismissed(self, event: facts.PunchesDismissed, line: Line) -> None:
        if event.reason == "expired":
            spans.extend(self.expired, event.spans)

    def on_punches_restored(self, event: facts.PunchesRestored, line: Line) -> None:
        spans.discard(self.expired, event.spans)

    def on_fill_measured(self, event: gaps.FillMeasured, line: Line) -> None:
        self.fill = event

    def on_clear_ended(self, event: gaps.ClearEnded, line: Line) -> None:
        if event.is_cleared:
            self.fill = None
