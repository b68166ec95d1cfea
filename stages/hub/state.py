"""The state that replaying any of the hub's logs gives, and its projectors of reports and feeds.

The feed is the order in which a company's punches arrived, over all of that company's machines. A
machine's log says what arrived. The company's own log lists that a moment later, and so fixes one
order for good. After a crash between the two, the listing is simply made again. When either log has
lost lines the two no longer count the same punches, and the machine is listed anew.
"""

from datetime import datetime
from hashlib import blake2b

from msgspec import Struct, field

from punchlog.events import facts, hub, protocol
from punchlog.events.hub import Arrival
from punchlog.events.line import Line
from punchlog.events.protocol import WINDOW_SECONDS, ActivityLine
from punchlog.events.spans import Spans, without
from punchlog.stages.hub.biotime.numbering import Numbering
from punchlog.stages.hub.fleet import COMMANDS_KEPT, Fleet
from punchlog.stages.hub.legacy import LegacyAgents
from punchlog.stages.state import State

MARK_BYTES = 8
# Twice what a PC's outbox holds, so that any line that it can send again is recognised.
MARKS_KEPT = 1000
FLAGS_KEPT = 20


class Arrivals(Struct):
    """Projects which of one machine's punches have arrived. A held punch arrives on release."""

    unlisted: list[Arrival] = []
    # How many punches have left `unlisted`.
    forgotten: int = 0
    # Day -> numbers.
    held: dict[str, Spans] = {}
    vouched: hub.MachineVouched | None = None
    vouched_at: datetime | None = None
    # The time that the machine's previous PC had vouched for.
    inherited: datetime | None = None

    def forget_through(self, line: int) -> None:
        """Drops the listed arrivals up to this line, only to save memory.

        A replay brings them back, and the listing skips them again.
        """
        self.forgotten += sum(arrival.punches for arrival in self.unlisted if arrival.line <= line)
        self.unlisted = [arrival for arrival in self.unlisted if arrival.line > line]

    def on_machine_vouched(self, event: hub.MachineVouched, line: Line) -> None:
        if self.vouched and self.vouched.connector != event.connector:
            self.inherited = self.vouched.to
        self.vouched, self.vouched_at = event, line.at

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        day, last = event.punches[0].time[:10], event.first + len(event.punches) - 1
        if event.hold:
            self.held.setdefault(day, []).append((event.first, last))
        else:
            self.unlisted.append(Arrival(line.n, day, event.first, last))

    def on_punches_requeued(self, event: facts.PunchesRequeued, line: Line) -> None:
        for day, released in self._release(event.spans).items():
            self.unlisted += [Arrival(line.n, day, *span) for span in released]

    def on_punches_shifted(self, event: facts.PunchesShifted, line: Line) -> None:
        span = event.first, event.first + len(event.punches) - 1
        self._release([span])
        self.unlisted.append(Arrival(line.n, event.punches[0].time[:10], *span))

    def _release(self, spans: Spans) -> dict[str, Spans]:
        kept = {day: without(held, spans) for day, held in self.held.items()}
        released = {day: without(held, kept[day]) for day, held in self.held.items()}
        self.held = {day: held for day, held in kept.items() if held}
        return released


class Feed(Struct):
    """Projects how much of each machine's log the company's own log has listed."""

    # Serial -> the last line of its log that is listed.
    listed_through: dict[str, int] = {}
    # Serial -> how many of its punches are listed.
    listed: dict[str, int] = {}
    # Serial -> the line of this log before which its rows are void.
    restarted_at: dict[str, int] = {}
    per_day: dict[str, int] = {}
    kept_queued_for: str = ""

    def on_kept_punches_queued(self, event: hub.KeptPunchesQueued, line: Line) -> None:
        self.kept_queued_for = event.secret

    def on_punches_listed(self, event: hub.PunchesListed, line: Line) -> None:
        for serial, each in event.rows:
            self.listed_through[serial] = each.line
            self.listed[serial] = self.listed.get(serial, 0) + each.punches
            self.per_day[each.day] = self.per_day.get(each.day, 0) + each.punches

    def on_listing_restarted(self, event: hub.ListingRestarted, line: Line) -> None:
        self.listed_through[event.serial] = self.listed[event.serial] = 0
        self.restarted_at[event.serial] = line.n
        for day, punches in event.days.items():
            self.per_day[day] = max(self.per_day.get(day, 0) - punches, 0)


def activity_hash(line: ActivityLine) -> bytes:
    """Returns a short hash by which an activity line is recognised if it is sent again."""
    text = f"{line.at.timestamp():.6f} {line.text}"
    return blake2b(text.encode(), digest_size=MARK_BYTES).digest()


class AnsweredCommand(Struct, frozen=True):
    """A command's outcome, and when the PC reported it."""

    at: datetime
    outcome: protocol.Outcome


class Reports(Struct):
    """Projects one PC's log on the hub: its last heartbeat, flags, answers and nonces."""

    beat: protocol.HeartbeatRequest | None = None
    reported_at: datetime | None = None
    # None until the PC has said, which one of an older version never does.
    missing: list[protocol.MissingSpan] | None = None
    activity_marks: bytes = b""
    flags: list[tuple[datetime, hub.LogFlagged]] = []
    cleared_at: datetime | None = None
    answers: dict[str, AnsweredCommand] = {}
    nonces: dict[str, float] = {}

    def on_pc_reported(self, event: hub.PcReported, line: Line) -> None:
        self.beat, self.reported_at = event.beat, line.at
        if event.beat.missing is not None:
            self.missing = event.beat.missing

    def on_activity_received(self, event: hub.ActivityReceived, line: Line) -> None:
        marks = self.activity_marks + b"".join(map(activity_hash, event.lines))
        self.activity_marks = marks[-MARKS_KEPT * MARK_BYTES :]

    def on_log_flagged(self, event: hub.LogFlagged, line: Line) -> None:
        self.flags = [*self.flags[1 - FLAGS_KEPT :], (line.at, event)]

    def on_flags_cleared(self, event: hub.FlagsCleared, line: Line) -> None:
        self.flags, self.cleared_at = [], line.at

    def on_command_answered(self, event: hub.CommandAnswered, line: Line) -> None:
        self.answers[event.id] = AnsweredCommand(line.at, event.outcome)
        if len(self.answers) > 2 * COMMANDS_KEPT:
            del self.answers[next(iter(self.answers))]

    def on_nonce_kept(self, event: hub.NonceKept, line: Line) -> None:
        self.nonces[event.nonce] = event.timestamp
        too_old = line.at.timestamp() - WINDOW_SECONDS
        while self.nonces[oldest := next(iter(self.nonces))] < too_old and oldest != event.nonce:
            del self.nonces[oldest]


class HubState(State):
    """The projectors that a PC has, with the hub's own beside them."""

    # Of the hub's own log.
    fleet: Fleet = field(default_factory=Fleet)
    legacy: LegacyAgents = field(default_factory=LegacyAgents)
    # Of a PC's log.
    reports: Reports = field(default_factory=Reports)
    # Of a company's own log, and of its machines'.
    feed: Feed = field(default_factory=Feed)
    arrivals: Arrivals = field(default_factory=Arrivals)
    numbering: Numbering = field(default_factory=Numbering)
