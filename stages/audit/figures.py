"""Collects one machine's figures for an export's report, in little memory, during a replay.

They are its counts, outages and notable events, and a chart of its punches, reads and outages in a
bounded number of columns. The chart's hours are on the machine's wall clock, and counted from the
start of the calendar.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from heapq import nlargest
from itertools import pairwise
from math import ceil
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import facts, handover, spans
from punchlog.events.clock import wall
from punchlog.events.failures import PHRASES, Kind
from punchlog.events.line import Line
from punchlog.events.spans import Spans
from punchlog.events.words import count, duration_text, fast_or_slow
from punchlog.stages.audit.excerpt import numbers_dated
from punchlog.stages.delivery.listing import Row
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.projectors.ledger import STATES
from punchlog.stages.runs import spans_of_runs
from punchlog.stages.state import State

COLUMNS_MAX = 200
TICKS_MAX = 7
# A day this far from the rest was dated by a wrong clock, and would make the chart unreadable.
OUTLIER_DAYS = 366
_STEPS = {1: "hour", 3: "3 hours", 6: "6 hours", 24: "day", 48: "2 days", 168: "week"}
OUTAGES_SHOWN = 10
ENTRIES_SHOWN = 20


class ChartColumns(Struct):
    """The data of a finished chart."""

    # The period of one column, such as "day".
    step: str
    # Lane -> a value for each column.
    lanes: dict[str, list[int]]
    # Each tick's position along the axis, from 0 to 1, and its label.
    ticks: list[tuple[float, str]]
    # Punches that are dated too far from the rest to be drawn.
    outliers: int


class ActivityChart:
    """Counts one machine's punches, reads and outages by the hour, and turns them into columns."""

    def __init__(self, chosen: Selection) -> None:
        self._chosen = chosen
        lanes = ("punches", "undelivered", "reads", "Reading", "Delivery")
        self._lanes: dict[str, Counter[int]] = {lane: Counter() for lane in lanes}
        self.columns: ChartColumns | None = None
        self._hour = 0
        self._hour_start = self._hour_end = datetime.min.replace(tzinfo=UTC)

    def add_read(self, at: datetime, zone: str) -> None:
        if not self._hour_start <= at < self._hour_end:
            local = wall(at, zone)
            self._hour = _hour_of(local)
            self._hour_start = at - timedelta(minutes=local.minute, seconds=local.second)
            self._hour_end = self._hour_start + timedelta(hours=1)
        self._lanes["reads"][self._hour] += 1

    def add_outage(self, lane: str, start: datetime, end: datetime, zone: str) -> None:
        first, last = (_hour_of(wall(at, zone)) for at in (start, end))
        self._lanes[lane].update(range(max(first, last - OUTLIER_DAYS * 24), last + 1))

    def add_rows(self, rows: Iterable[Row]) -> None:
        hours = Counter((punch.time[:13], state) for _, punch, state in rows)
        for (text, state), number in hours.items():
            hour = _hour_of(datetime.fromisoformat(text))
            self._lanes["punches"][hour] += number
            if state != "delivered":
                self._lanes["undelivered"][hour] += number

    def finish(self) -> None:
        """Builds `columns` and frees the hourly counts, which grow with the log."""
        self.columns = self._columns()
        self._lanes.clear()

    def _columns(self) -> ChartColumns | None:
        """Returns the chart's counts grouped into columns of time, or None if it has no days."""
        if not (days := self._days()):
            return None
        start, hours = days.start * 24, len(days) * 24
        steps = (step for step in _STEPS if hours <= step * COLUMNS_MAX)
        step = next(steps, 168 * ceil(hours / 168 / COLUMNS_MAX))
        width = ceil(hours / step)
        lanes = {name: [0] * width for name in self._lanes}
        for name, counted in self._lanes.items():
            for hour, number in counted.items():
                if start <= hour < start + hours:
                    lanes[name][(hour - start) // step] += number
        ticks = [
            ((day - days.start) * 24 / (width * step), date.fromordinal(day).isoformat())
            for day in days[:: ceil(len(days) / TICKS_MAX)]
        ]
        if len(days) == 1:
            ticks += [(hour / 24, f"{hour:02}:00") for hour in range(4, 24, 4)]
        outliers = self._lanes["punches"].total() - sum(lanes["punches"])
        return ChartColumns(_STEPS.get(step, f"{step // 168} weeks"), lanes, ticks, outliers)

    def _days(self) -> range:
        """Returns the range of chosen days with activity, less any far from the largest group."""
        known = {hour // 24 for lane in self._lanes.values() for hour in lane}
        days = sorted(day for day in known if self._chosen.has_day(str(date.fromordinal(day))))
        if not days:
            return range(0)
        groups = [days[:1]]
        for earlier, day in pairwise(days):
            if day - earlier > OUTLIER_DAYS:
                groups.append([])
            groups[-1].append(day)
        most = max(reversed(groups), key=len)
        return range(most[0], most[-1] + 1)


def _hour_of(local: datetime) -> int:
    return local.toordinal() * 24 + local.hour


class Outage(Struct):
    """A period in which reading or delivery kept failing."""

    # "Reading" or "Delivery".
    of: str
    cause: str
    start: datetime
    end: datetime
    is_over: bool = False

    @property
    def seconds(self) -> float:
        return abs((self.end - self.start).total_seconds())


class ReportEntry(Struct):
    """One row in a report's list of clock changes, people's actions or handover steps."""

    line: int
    at: datetime
    # The entry's text, with {} in place of the number of punches.
    what: str
    by: str
    punches: int

    @property
    def text(self) -> str:
        return self.what.format(count(self.punches)) if self.punches else self.what


class ReportEntries:
    """Keeps the latest few entries of a list, and counts them all.

    One action may take many lines of one write, which are joined into one entry.
    """

    def __init__(self) -> None:
        self.latest: deque[ReportEntry] = deque(maxlen=ENTRIES_SHOWN)
        self.total = 0

    def add(self, line: Line, what: str, by: str = "", punches: int = 0) -> None:
        last = self.latest[-1] if self.latest else None
        if last and punches and (last.at, last.what, last.by) == (line.at, what, by):
            last.punches += punches
        else:
            self.latest.append(ReportEntry(line.n, line.at, what, by, punches))
            self.total += 1


class ReportFigures:
    """A projector that collects a machine's counts, outages and notable events for the report.

    `state` starts as the opening state, and each line must be applied to it before this projector.
    `keep` is given each line whose rows belong in the list of punches.
    """

    def __init__(self, state: State, chosen: Selection, keep: Callable[[Line], None]) -> None:
        self._state = state
        self._chosen = chosen
        self._keep = keep
        # The punches of the chosen days.
        self._numbers: Spans = []
        self._recorded_before = state.ledger.recorded
        self._ongoing: dict[str, Outage] = {}
        self.chart = ActivityChart(chosen)
        self.staff: set[str] = set()
        self.reads = self.failed_reads = self.outages = 0
        self.longest_outages: list[Outage] = []
        self.largest_skew: int | None = None
        self.clock = ReportEntries()
        self.changes = ReportEntries()
        self.handover = ReportEntries()

    @property
    def zone(self) -> str:
        return self._state.profile.zone

    def counts(self) -> dict[str, int]:
        """Returns how many punches of the chosen days were recorded, and are in each state.

        `recorded` comes from the lines and the states from the ledger, so they can differ.
        """
        ledger, recorded = self._state.ledger, spans.size(self._numbers)
        counts = {"recorded": recorded}
        for name in STATES:
            punches = getattr(ledger, name)
            found = punches if name == "delivered" else spans_of_runs(punches)
            counts[name] = recorded - spans.size(spans.without(self._numbers, found))
        return counts

    def other_punches(self) -> int:
        """Returns how many punches of other days were recorded in the replayed lines."""
        recorded = self._state.ledger.recorded - self._recorded_before
        return max(recorded - spans.size(self._numbers), 0)

    def begin(self, at: datetime) -> None:
        """Starts tracking the outages that were under way before the first line."""
        self._follow_reading(at)
        self._follow_delivery(at)

    def end(self, at: datetime) -> None:
        """Closes whatever is still going on when the log ends."""
        for lane in list(self._ongoing):
            self._close(lane, at, is_over=False)

    def on_punches_recorded(
        self, event: facts.PunchesRecorded | facts.PunchesShifted, line: Line
    ) -> None:
        if dated := numbers_dated(event, self._chosen):
            spans.extend(self._numbers, dated)
            self.staff.update(punch.staff for punch in event.punches)
            self._keep(line)
        hold = event.hold if isinstance(event, facts.PunchesRecorded) else None
        if hold and hold.reason == "clock" and not hold.is_proved:
            self.clock.add(line, "Held {}: the clock was wrong", "", len(event.punches))

    def on_punches_shifted(self, event: facts.PunchesShifted, line: Line) -> None:
        spans.discard(self._numbers, event.spans)
        self.on_punches_recorded(event, line)
        verb = "Released {}, shifted" if event.by else "Corrected {}"
        what = f"{verb} by {duration_text(event.shift)}"
        self.clock.add(line, what, event.by, len(event.punches))

    def on_punches_resent(self, event: facts.PunchesResent, line: Line) -> None:
        self.changes.add(line, "Queued {} to be sent again", event.by, len(event.punches))
        # Where damage took the line that recorded a punch, this one has its only row.
        for number in spans.numbers_in(numbers_dated(event, self._chosen)):
            if not spans.has(self._numbers, number):
                row = facts.PunchesRecorded(number, [event.punches[number - event.first]])
                self.on_punches_recorded(row, replace(line, event=row))

    def on_machine_read(self, event: facts.MachineRead, line: Line) -> None:
        self.reads += 1
        self.chart.add_read(line.at, self._state.profile.zone)
        if self._ongoing:
            self._follow_reading(line.at)

    def on_read_failed(self, event: facts.ReadFailed, line: Line) -> None:
        self.failed_reads += 1
        self._follow_reading(line.at)

    def on_batch_failed(self, event: facts.Event, line: Line) -> None:
        self._follow_delivery(line.at)

    on_batch_delivered = on_batch_refused = on_batch_split = on_batch_failed
    on_punch_parked = on_sending_paused = on_batch_failed

    def on_clock_measured(self, event: facts.ClockMeasured, line: Line) -> None:
        self.largest_skew = max(event.skew, self.largest_skew or 0, key=abs)

    def on_clock_set(self, event: facts.ClockSet, line: Line) -> None:
        self.clock.add(line, f"Set the clock, which was {fast_or_slow(event.skew)}", event.by)

    def on_clock_not_set(self, event: facts.ClockNotSet, line: Line) -> None:
        self.clock.add(line, f"Could not set the clock: {PHRASES[event.kind]}")

    def on_punches_requeued(self, event: facts.PunchesRequeued, line: Line) -> None:
        entries, what = {
            "retried": (self.changes, "Queued {} again after a refusal"),
            "asked_for": (self.changes, "Queued {} from the machine's history"),
            "released": (self.clock, "Released {}, unchanged"),
            "our_clock_put_right": (self.clock, "Released {}: the PC's clock was put right"),
            "time_proved": (self.clock, "Released {}: the clocks bore their stamps out"),
        }[event.reason]
        entries.add(line, what, event.by, spans.size(event.spans))

    def on_shift_withdrawn(self, event: facts.ShiftWithdrawn, line: Line) -> None:
        what = "Withdrew the suggested shift of {}: the PC's clock was put right"
        self.clock.add(line, what, "", spans.size(event.spans))

    def on_punches_dismissed(self, event: facts.PunchesDismissed, line: Line) -> None:
        why = {"expired": ", parked too long", "double_tap": ", as double taps"}
        what = "Dismissed {}" + why.get(event.reason, "")
        self.changes.add(line, what, event.by, spans.size(event.spans))

    def on_punch_added(self, event: facts.PunchAdded | facts.PunchVoided, line: Line) -> None:
        self.changes.add(line, event.describe(""), event.by)

    on_punch_voided = on_punch_added

    def on_punches_restored(self, event: facts.PunchesRestored, line: Line) -> None:
        self.changes.add(line, "Restored {}", event.by, spans.size(event.spans))

    def on_older_asked(self, event: facts.OlderAsked, line: Line) -> None:
        self.changes.add(line, "Asked for the punches of {} to {}".format(*event.days), event.by)

    def on_file_imported(self, event: facts.FileImported, line: Line) -> None:
        self.changes.add(line, f"Imported {count(event.new)} from {event.name}", event.by)

    def on_machine_removed(self, event: facts.MachineRemoved, line: Line) -> None:
        what = f"Replaced it with {event.replaced_by}" if event.replaced_by else "Removed it"
        self.changes.add(line, what, event.by)

    def on_activity(self, event: facts.Event, line: Line) -> None:
        if type(event).__module__ == handover.__name__:
            what = event.describe(self._state.profile.name)
            self.handover.add(line, what, getattr(event, "by", ""))

    def _follow_reading(self, at: datetime) -> None:
        self._follow("Reading", self._state.health.kind, self._state.health.failing_since, at)

    def _follow_delivery(self, at: datetime) -> None:
        uploads = self._state.uploads
        kind = uploads.failure.kind if uploads.failure else None
        self._follow("Delivery", kind, uploads.failing_since, at)

    def _follow(self, lane: str, kind: Kind | None, since: datetime | None, at: datetime) -> None:
        if kind and since:
            if lane not in self._ongoing:
                self._ongoing[lane] = Outage(lane, PHRASES[kind], since, at)
        elif lane in self._ongoing:
            self._close(lane, at, is_over=True)

    def _close(self, lane: str, at: datetime, *, is_over: bool) -> None:
        outage = self._ongoing.pop(lane)
        outage.end, outage.is_over = at, is_over
        self.outages += 1
        self.chart.add_outage(lane, outage.start, at, self.zone)
        known = [*self.longest_outages, outage]
        self.longest_outages = nlargest(OUTAGES_SHOWN, known, key=attrgetter("seconds"))
