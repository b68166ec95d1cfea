"""How far a machine has been read, and which days the next read must fetch."""

from datetime import datetime, timedelta

from msgspec import Struct

from punchlog.events import facts
from punchlog.events.brands import BRANDS
from punchlog.events.clock import DAY, EARLIEST, wall_text
from punchlog.events.gaps import (
    ClearBegun,
    ClearEnded,
    ClearOrdered,
    GapFound,
    HistoryKept,
    LogShortened,
)
from punchlog.events.handover import WatermarkCarried
from punchlog.events.hub import MachineVouched
from punchlog.events.line import Line
from punchlog.events.pairing import StartedAnew

SILENCE = timedelta(minutes=15)
# A push this long before the start still counts as new, to allow for the test punch that a person
# makes on a machine that has only just been pointed at the relay.
PUSH_START_GRACE = timedelta(minutes=15)
_STAMP_SLACK = timedelta(minutes=1)


def can_be_asked(brand: str) -> bool:
    """Whether machines of this brand can be read, and so can be asked for a punch again."""
    return brand not in BRANDS or bool(BRANDS[brand].reader)


class Loss(Struct):
    """Punches that were in lost lines of the log, and that the machine has yet to give again."""

    count: int
    # They were recorded between these two moments.
    since: datetime
    until: datetime


class Watermarks(Struct):
    """Projects one machine's start, watermark and cursor, and the days due to be fetched."""

    # When the machine was first seen, as logged; and the start, which corrects that for a PC clock
    # that was wrong.
    added_at: datetime | None = None
    start: datetime | None = None
    # The machine's clock has confirmed punchlog's time, so no later jump of that moves the start.
    is_start_sure: bool = False
    has_predecessor: bool = False
    watermark: str = ""
    cursor: str = ""
    # The stamp of the latest punch that was neither held nor history.
    newest: str = ""
    # When punchlog last had all that the machine held: by any path, by a read, and by its pushes.
    caught_up: datetime | None = None
    read_to: datetime | None = None
    pushed_to: datetime | None = None
    last_call: datetime | None = None
    # The address that a machine which pushes is bound to.
    caller: str = ""
    # The machine has pushed history, and has not since been seen with nothing left to send.
    is_replaying: bool = False
    # The machine's log is empty, though it had records. The machine may only be starting up.
    has_lost_place: bool = False
    # A clear of ours is unfinished: the machine may be locked, and may have been told to erase.
    is_clearing: bool = False
    is_clear_ordered: bool = False
    thorough_at: datetime | None = None
    rewound: bool = False
    # Damage to the log lost punches that the machine has yet to give again.
    is_refilling: bool = False
    loss: Loss | None = None
    # How many punch numbers have gone with lost lines, in all.
    numbers_lost: int = 0
    zone: str = "UTC"
    history_noted: bool = False
    older_left: int = 0
    older_asked: list[facts.DayRange] = []
    older_due: list[facts.DayRange] = []
    carried: list[WatermarkCarried] = []
    # No days are ever due from a machine that cannot be asked to give a punch again.
    can_be_asked: bool = True

    def on_machine_configured(self, event: facts.MachineConfigured, line: Line) -> None:
        self.can_be_asked = can_be_asked(event.brand)
        self.zone = event.zone
        self._note_start(line)

    def on_read_failed(self, event: facts.ReadFailed, line: Line) -> None:
        self._note_start(line)

    def _note_start(self, line: Line) -> None:
        self.added_at = self.added_at or line.at
        # A start taken from a wrong PC clock is replaced once that clock is corrected.
        if not self.is_start_sure and line.at >= EARLIEST:
            self.start = min(self.start or line.at, line.at)

    def on_start_moved(self, event: facts.StartMoved, line: Line) -> None:
        self.start = event.to
        self.has_predecessor = True

    def on_started_anew(self, event: StartedAnew, line: Line) -> None:
        self.start, self.has_predecessor, self.history_noted = event.to, True, False
        self.cursor, self.older_asked, self.older_due, self.carried = "", [], [], []
        self.newest, self.read_to, self.pushed_to = "", None, None

    def on_clock_measured(self, event: facts.ClockMeasured, line: Line) -> None:
        self._note_start(line)
        self.is_start_sure |= bool(self.start) and abs(event.skew) < DAY.total_seconds()

    def on_machine_read(self, event: facts.MachineRead, line: Line) -> None:
        if not self.is_start_sure:
            self._note_start(line)
        if event.path == "push":
            self.last_call = line.at
            if not event.is_behind:
                self.caught_up = self.pushed_to = line.at
                self.is_replaying = False
            return
        self.caught_up = self.read_to = event.began(line.at)
        self.has_lost_place = event.lost_place
        if event.thorough:
            self.thorough_at = line.at
            self.rewound = False

    def on_machine_vouched(self, event: MachineVouched, line: Line) -> None:
        self.caught_up = event.to

    def on_caller_bound(self, event: facts.CallerBound, line: Line) -> None:
        self.caller = event.address

    def on_clock_sighted(self, event: facts.ClockSighted, line: Line) -> None:
        self._note_start(line)
        self.is_start_sure |= bool(self.start) and not event.is_off

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        if event.older and event.path == "push":
            self.is_replaying = True
        elif not event.hold and not event.older:
            self.newest = max(self.newest, event.punches[-1].time)
        if loss := self.loss:
            # A punch with a later stamp is new, and not one of those lost. The stamp is worked out
            # here because a log that was lost whole had no zone when the loss was found.
            last_stamp = wall_text(loss.until + _STAMP_SLACK, self.zone)
            loss.count -= sum(punch.time <= last_stamp for punch in event.punches)

    def on_gap_found(self, event: GapFound, line: Line) -> None:
        # A machine drops its oldest records first, so its history has gone too.
        if event.cause == "machine_log":
            self.older_left = 0

    def on_history_kept(self, event: HistoryKept, line: Line) -> None:
        self.older_left = 0

    def on_clear_begun(self, event: ClearBegun, line: Line) -> None:
        self.is_clearing = True

    def on_clear_ordered(self, event: ClearOrdered, line: Line) -> None:
        self.is_clear_ordered = True

    def on_clear_ended(self, event: ClearEnded, line: Line) -> None:
        self.is_clearing = self.is_clear_ordered = False
        if event.is_cleared:
            self.cursor = event.cursor

    def on_watermark_moved(self, event: facts.WatermarkMoved, line: Line) -> None:
        self.watermark = event.to
        self.cursor = event.cursor or self.cursor

    def on_watermark_rewound(self, event: facts.WatermarkRewound, line: Line) -> None:
        self.watermark = event.to
        self.rewound = True

    def on_history_noted(self, event: facts.HistoryNoted, line: Line) -> None:
        self.history_noted = True
        self.older_left = event.left

    def on_older_asked(self, event: facts.OlderAsked, line: Line) -> None:
        if event.days not in self.older_asked:
            self.older_asked.append(event.days)
        self._mark_due(event.days)

    def on_watermark_carried(self, event: WatermarkCarried, line: Line) -> None:
        self.carried.append(event)
        for days in event.days:
            self._mark_due(days)

    def _mark_due(self, days: facts.DayRange) -> None:
        """Marks a range of days as due to be fetched, if the machine can be asked for them."""
        if self.can_be_asked and days not in self.older_due:
            self.older_due.append(days)

    def on_older_fetched(self, event: facts.OlderFetched, line: Line) -> None:
        self.older_due = [days for days in self.older_due if days not in event.ranges]
        self.is_refilling &= bool(self.older_due)
        if not self.is_refilling:
            self.loss = None
        if event.left is not None:
            self.older_left = event.left

    def on_log_damaged(self, event: facts.LogDamaged, line: Line) -> None:
        self._refill(event.numbers_lost, self.start or line.at, line.at, line)

    def on_log_shortened(self, event: LogShortened, line: Line) -> None:
        if event.noted.start and not self.start:
            self.start, self.is_start_sure, self.has_predecessor = event.noted.start, True, True
            self.added_at = self.start
        self.can_be_asked = can_be_asked(event.noted.brand)
        since = self.caught_up or self.start or line.at
        self._refill(self.numbers_lost + event.missing, since, event.noted_at, line)

    def _refill(self, numbers_lost: int, since: datetime, until: datetime, line: Line) -> None:
        """Notes the punches that were in lost lines, and marks their days as due again."""
        self.is_refilling = self.can_be_asked
        count = numbers_lost - self.numbers_lost
        if count > 0 and self.can_be_asked:
            if earlier := self.loss:
                count += earlier.count
                since, until = min(since, earlier.since), max(until, earlier.until)
            self.loss = Loss(count, since, until)
        self.numbers_lost = max(numbers_lost, self.numbers_lost)
        self.on_tail_set_aside(line.event, line)

    def on_tail_set_aside(self, event: facts.Event, line: Line) -> None:
        """Marks every day ever taken as due again, as what the lost lines held is unknown."""
        start = self.start or line.at
        ours = (str((start - DAY).date()), str((line.at + DAY).date()))
        carried = [days for each in self.carried for days in each.days]
        self.older_due = [*self.older_asked, *carried, ours] if self.can_be_asked else []
