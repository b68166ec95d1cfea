"""How far a machine has been read, and what the next read owes."""

from datetime import datetime, timedelta

from msgspec import Struct

from punchlog.events import facts
from punchlog.events.brands import BRANDS
from punchlog.events.clock import DAY, EARLIEST, is_near
from punchlog.events.company import MachineVouched
from punchlog.events.handover import WatermarkCarried
from punchlog.events.line import Line
from punchlog.events.pairing import StartedAnew

# A machine that pushes has sent its backlog once it has called this long with nothing to add.
SETTLING = timedelta(minutes=30)
SILENCE = timedelta(minutes=15)
LIVE_PUSH_PUNCHES_MAX = 5
# The punch with which a person tries out a machine that they have only just pointed at us.
PUSH_START_GRACE = timedelta(minutes=15)


class Watermarks(Struct):
    # Our own time when we first saw the machine; and that, as far as it can be believed.
    added_at: datetime | None = None
    start: datetime | None = None
    # The machine's clock has borne our time out, so no later jump of ours moves the start.
    is_start_sure: bool = False
    has_predecessor: bool = False
    watermark: str = ""
    cursor: str = ""
    # The latest undoubted punch, on the machine's clock.
    newest: str = ""
    # When we last had all that the machine held.
    caught_up: datetime | None = None
    last_call: datetime | None = None
    unsettled_at: datetime | None = None
    # When it last pushed history or, before that, first called.
    replaying_at: datetime | None = None
    thorough_at: datetime | None = None
    rewound: bool = False
    # Damage took punches that the machine has yet to give again.
    is_refilling: bool = False
    history_noted: bool = False
    older_left: int = 0
    older_asked: list[facts.Days] = []
    older_due: list[facts.Days] = []
    carried: list[WatermarkCarried] = []
    # Nothing is ever due from a machine that cannot be asked to give a punch again.
    can_be_asked: bool = True

    def on_machine_configured(self, event: facts.MachineConfigured, line: Line) -> None:
        self.can_be_asked = event.brand not in BRANDS or bool(BRANDS[event.brand].reader)
        self._note_start(line)

    def on_read_failed(self, event: facts.ReadFailed, line: Line) -> None:
        self._note_start(line)

    def _note_start(self, line: Line) -> None:
        self.added_at = self.added_at or line.at
        # A start taken from a wrong PC clock gives way once that is put right.
        if not self.is_start_sure and line.at >= EARLIEST:
            self.start = min(self.start or line.at, line.at)

    def on_start_moved(self, event: facts.StartMoved, line: Line) -> None:
        self.start = event.to
        self.has_predecessor = True

    def on_started_anew(self, event: StartedAnew, line: Line) -> None:
        self.start, self.has_predecessor, self.history_noted = event.to, True, False
        self.cursor, self.older_asked, self.older_due, self.carried = "", [], [], []

    def on_clock_measured(self, event: facts.ClockMeasured, line: Line) -> None:
        self._note_start(line)
        self.is_start_sure |= bool(self.start) and abs(event.skew) < DAY.total_seconds()

    def on_machine_read(self, event: facts.MachineRead, line: Line) -> None:
        if not self.is_start_sure:
            self._note_start(line)
        if event.path == "push":
            self._on_call(event, line.at)
            return
        self.caught_up = line.at
        if event.thorough:
            self.thorough_at = line.at
            self.rewound = False

    def on_machine_vouched(self, event: MachineVouched, line: Line) -> None:
        self.caught_up = event.to

    def _on_call(self, event: facts.MachineRead, at: datetime) -> None:
        was_silent = self.last_call is None or abs(at - self.last_call) > SILENCE
        if was_silent or event.new > LIVE_PUSH_PUNCHES_MAX or self.unsettled_at is None:
            self.unsettled_at = at
        elif abs(at - self.unsettled_at) > SETTLING:
            self.caught_up = at
        self.last_call = at
        self.replaying_at = self.replaying_at or at

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        if event.older and event.path == "push":
            # History may trickle in for hours, a punch at a time.
            self.replaying_at = line.at
        elif not event.hold and not event.older:
            self.newest = max(self.newest, event.punches[-1].time)
            # A machine that pushes shows its clock only in its punches.
            if not self.is_start_sure and self.start:
                self.is_start_sure = is_near(self.newest, line.at)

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
        self._owe(event.days)

    def on_watermark_carried(self, event: WatermarkCarried, line: Line) -> None:
        self.carried.append(event)
        for days in event.days:
            self._owe(days)

    def _owe(self, days: facts.Days) -> None:
        if self.can_be_asked and days not in self.older_due:
            self.older_due.append(days)

    def on_older_fetched(self, event: facts.OlderFetched, line: Line) -> None:
        self.older_due = [days for days in self.older_due if days not in event.ranges]
        self.is_refilling &= bool(self.older_due)
        if event.left is not None:
            self.older_left = event.left

    def on_log_damaged(self, event: facts.Event, line: Line) -> None:
        self.is_refilling = self.can_be_asked
        self.on_tail_set_aside(event, line)

    def on_tail_set_aside(self, event: facts.Event, line: Line) -> None:
        """What the lost lines held is unknown, so all that we ever took is owed again."""
        start = self.start or line.at
        ours = (str((start - DAY).date()), str((line.at + DAY).date()))
        carried = [days for each in self.carried for days in each.days]
        self.older_due = [*self.older_asked, *carried, ours] if self.can_be_asked else []
