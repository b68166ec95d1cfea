"""The index that finds one person's or one day's punches without reading the whole log.

A day leads to the numbers of a person's punches, and a number to the lines that mention it. Like
the seen keys, the index grows with history, so the pipeline moves its entries to the cache.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import groupby

from msgspec import Struct

from punchlog.events import facts
from punchlog.events.clock import shifted
from punchlog.events.failures import Kind
from punchlog.events.line import Line

# Midnight falls on a quarter of an hour in every zone, so no `ReadAttempts` lies across two days.
_QUARTER = timedelta(minutes=15)
_EPOCH = datetime.fromtimestamp(0, UTC)

# The number of a first punch, and the staff numbers of it and of those that follow.
StaffIndexEntry = tuple[int, list[str]]
# A line, and the lowest and highest number of the punches that it names.
LineIndexEntry = tuple[int, int, int]


class ReadAttempts(Struct, array_like=True, gc=False):
    """Consecutive attempts to read a machine that had the same outcome."""

    first: datetime
    last: datetime
    # 0 stands for a period in which no read was tried.
    attempts: int = 0
    failure: Kind | None = None


class ReadTimes:
    """Groups attempts to read a machine by quarter of an hour and by outcome."""

    def __init__(self) -> None:
        self.reads: list[ReadAttempts] = []
        self._quarter_end = _EPOCH

    def add(self, at: datetime, failure: Kind | None) -> None:
        latest = self.reads[-1] if self.reads else None
        if latest and latest.last <= at < self._quarter_end and latest.failure == failure:
            latest.last = at
            latest.attempts += 1
        else:
            self.reads.append(ReadAttempts(at, at, 1, failure))
            self._quarter_end = at - (at - _EPOCH) % _QUARTER + _QUARTER


class Index:
    """Collects the index entries of new lines, until the pipeline saves and clears them."""

    def __init__(self, measure: facts.ClockMeasured | None) -> None:
        """Starts an empty index. `measure` is the last clock measure before its first line."""
        self._skew = measure.skew if measure else 0
        self.clear()

    def clear(self) -> None:
        # By each day that the punches may belong to: as stamped, as suspected and as corrected.
        self.leads: defaultdict[str, list[StaffIndexEntry]] = defaultdict(list)
        self.mentions: list[LineIndexEntry] = []
        self.times = ReadTimes()
        # Lines that affect punches without naming them: clock measures, and failures or pauses in
        # sending.
        self.measures: list[int] = []
        self.setbacks: list[int] = []
        self.history_days: list[str] = []

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        days = {event.punches[0].time[:10]}
        if shift := event.probable_shift(self._skew):
            times = [punch.time for punch in event.punches]
            with suppress(OverflowError):
                days |= {shifted(min(times), shift)[:10], shifted(max(times), shift)[:10]}
        entry = (event.first, [punch.staff for punch in event.punches])
        for day in days:
            self.leads[day].append(entry)
        self.on_batch_started(event, line)

    def on_punches_resent(self, event: facts.WithRows, line: Line) -> None:
        first = event.first
        for days, same in groupby(event.punches, lambda p: {p.time[:10], p.original_time[:10]}):
            staff = [punch.staff for punch in same]
            for day in days - {""}:
                self.leads[day].append((first, staff))
            first += len(staff)
        self.on_batch_started(event, line)

    on_punches_shifted = on_punches_resent

    def on_batch_started(self, event: facts.NamesPunches, line: Line) -> None:
        if spans := event.spans:
            self.mentions.append((line.n, spans[0][0], spans[-1][1]))

    on_batch_delivered = on_batch_refused = on_punch_parked = on_shift_withdrawn = on_batch_started
    on_hold_revised = on_punch_added = on_punch_voided = on_batch_started
    on_punches_requeued = on_punches_dismissed = on_punches_restored = on_batch_started

    def on_batch_failed(self, event: facts.Event, line: Line) -> None:
        self.setbacks.append(line.n)

    on_sending_paused = on_batch_failed

    def on_clock_measured(self, event: facts.ClockMeasured, line: Line) -> None:
        self._skew = event.skew
        self.measures.append(line.n)

    def on_history_noted(self, event: facts.HistoryNoted, line: Line) -> None:
        self.history_days += event.days

    def on_machine_read(self, event: facts.MachineRead, line: Line) -> None:
        self.times.add(line.at, None)

    def on_read_failed(self, event: facts.ReadFailed, line: Line) -> None:
        self.times.add(line.at, event.kind)
