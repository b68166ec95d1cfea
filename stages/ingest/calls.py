"""Decides what a pushing machine's calls show, what to record of them, and what to answer.

`PushTracker` works out from the calls whether the machine has punches waiting to be sent. A
machine sends each punch as it is made, and its backlog as soon as it connects. So one that keeps
polling and sends nothing has nothing waiting. One that never polls shows that only by its silence.

A machine is *settled* once it has had nothing waiting since it connected, and *idle* once it has
sent nothing for `IDLE_SECONDS` too. For example, one that pushes at 0 and then polls every 30 is
settled at 60, its second empty poll, and idle at 120. The poll at 300 sets `idle_at` to 180, so a
punch that it pushes at 310 has waited for at most 130. Times are seconds of uptime.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import DAY, Now, wall_text
from punchlog.events.facts import Event
from punchlog.events.failures import Kind
from punchlog.events.punch import Punch, RawRecord
from punchlog.events.words import roughly
from punchlog.stages.clocks import clock_timeline
from punchlog.stages.clocks.punch_times import PRECISION, SLACK
from punchlog.stages.ingest import gaps
from punchlog.stages.ingest.holds import after_measure, review
from punchlog.stages.ingest.pushes import Push
from punchlog.stages.projectors.pc import CALLERS_MAX
from punchlog.stages.projectors.watermarks import SILENCE
from punchlog.stages.state import State

# A machine polls every few seconds, but one line a minute is enough to show that it is there.
CALL_NOTED_EVERY = timedelta(minutes=1)
CALLER_NOTED_EVERY = timedelta(hours=1)
# Only ADMS machines poll. Others send nothing but punches, so may be silent for a long weekend.
QUIET_MAX = 4 * DAY
# At each start, a machine is asked again from this long before the log's end.
ASKED_BACK = timedelta(hours=1)
# Longer than a machine waits before it tries a failed upload again.
IDLE_SECONDS = 120
# A machine polls at least this often while it is connected, and tries again within this time.
POLL_SECONDS_MAX = 300
# A record that a machine has counted and not sent within this time is taken to be no punch.
OWED_SECONDS_MAX = 1800
# A machine may take one command at each poll, and so answer a request for punches this late.
ANSWER_SECONDS_MAX = 900
PUSHED_KEPT = 1000


def note_call(is_caught_up: bool, records: int | None, state: State, now: Now) -> list[Event]:
    """Returns the events that record a machine's call, which is logged about once a minute.

    `records` is how many the machine says that it holds, if it has said.
    """
    last = state.watermarks.last_call
    if last and abs(now.utc - last) < CALL_NOTED_EVERY and state.health.kind != Kind.SILENT:
        return []
    return [
        *_after_pc_clock_jump(state, now),
        *([] if records is None else gaps.after_poll(state, records, now)),
        facts.MachineRead(path="push", is_behind=not is_caught_up),
    ]


def _after_pc_clock_jump(state: State, now: Now) -> list[Event]:
    """Judges held punches again if the PC's time has jumped since the last push."""
    sighting, last = state.clocks.sighting, state.clocks.measure
    then = sighting.taken if sighting else last and last.taken
    real_seconds = now.moment.uptime_since(then) if then else None
    if not then or real_seconds is None:
        return []
    moved = now.utc - timedelta(seconds=real_seconds) - then.utc
    if abs(moved) <= PRECISION:
        return []
    if sighting is None:
        assert last
        shown = datetime.fromisoformat(last.face) + timedelta(seconds=real_seconds)
        inferred = clock_timeline.measure(state, shown, now, is_pushed=True)
        return after_measure(state, replace(inferred, is_inferred=True), now)
    taken = replace(sighting.taken, utc=sighting.taken.utc + moved)
    timeline = clock_timeline.unmeasured_timeline(state, now)
    until = clock_timeline.corrected_pc_time(state, now.utc)
    return [
        replace(sighting, taken=taken, since=sighting.since + moved),
        *review(state, timeline, until, now, is_measured=False),
    ]


def may_set_clock(state: State, now: Now, *, is_settled: bool) -> bool:
    """Whether an answer may tell the machine the time, which sets its clock.

    Setting the clock hides how wrong it was, so that waits while punches may depend on knowing.
    """
    clocks, marks = state.clocks, state.watermarks
    is_in_doubt = clocks.measure and clocks.measure.ours_behind
    if not clock_timeline.is_trusted_here(state, now) or is_in_doubt or clocks.needs_measure:
        return False
    # A machine that calls for the first time may have any backlog, however lately it was added.
    return is_settled or bool(marks.pushed_to and abs(now.utc - marks.pushed_to) <= SLACK)


def resend_range_at_start(state: State, now: Now) -> tuple[str, str]:
    """Returns the first and last stamp of the punches to ask a machine for again at each start.

    The log may have lost punches that were acknowledged.
    """
    marks, zone = state.watermarks, state.profile.zone
    start = min(marks.start or now.utc, now.utc)
    since = min(max(start, (marks.pushed_to or start) - ASKED_BACK), now.utc)
    return wall_text(since, zone), wall_text(now.utc + DAY, zone)


def bind_caller(address: str, state: State, now: Now) -> list[Event]:
    """Records the address from which the machine calls, if it has changed."""
    return [] if state.watermarks.caller == address else [facts.CallerBound(address)]


def note_refused_caller(address: str, state: State, now: Now) -> list[Event]:
    """Records a refused caller, at most once an hour, as anyone on the network can call."""
    refused = state.health.refused_caller
    is_noted = refused and abs(now.utc - refused[0]) < CALLER_NOTED_EVERY
    return [] if is_noted else [facts.CallerRefused(address)]


def note_silence(listening_since: datetime, state: State, now: Now) -> list[Event]:
    """Records a failure if the machine has been silent too long while the relay listened."""
    marks = state.watermarks
    since = max(marks.last_call or marks.start or listening_since, listening_since)
    quiet_max = SILENCE if state.profile.brand == "adms" else QUIET_MAX
    if state.health.kind or now.utc - since < quiet_max:
        return []
    quiet = roughly((now.utc - since).total_seconds())
    message = (
        f"Nothing came from it for {quiet}. Check that it is switched on, and that its server "
        "address is this PC's."
    )
    return [facts.ReadFailed(Kind.SILENT, message)]


def note_caller(caller: facts.CallerNoticed, state: State, now: Now) -> list[Event]:
    """Records an unknown or wrongly set up caller, within a limit, as anyone can call."""
    lately = [known for at, known in state.pc.callers if abs(now.utc - at) < CALLER_NOTED_EVERY]
    return [] if caller in lately or len(lately) >= CALLERS_MAX else [caller]


@dataclass
class PushTracker:
    """Tracks one pushing machine's calls since the relay started."""

    heard_at: float
    # Since when it has sent nothing, and owed no answer.
    quiet_since: float
    # How many records it last said that it holds, and since when it has had more than it sent.
    records: int | None = None
    owes_since: float | None = None
    pushed_since_poll: int = 0
    polled_at: float | None = None
    empty_polls: int = 0
    # It has had nothing waiting at some time since it connected.
    is_settled: bool = False
    # When it last had nothing waiting for long enough to be sure.
    idle_at: float | None = None
    idle_before_push: float | None = None
    # When we asked it for punches that may be yet to come.
    asked_at: float | None = None
    # What it has pushed since its last long pause, which it sends again if it missed our answer.
    # None until its first push.
    pushed: set[Punch] | None = None
    # We refused its last push, so it has that one to try again.
    is_refused: bool = False
    # Until a push is saved, it may be repeating what it sent before the relay started.
    has_saved_push: bool = False

    def hear(self, now: float) -> None:
        """Notes any call. A polling machine that was silent for too long has connected anew."""
        if self.polled_at is not None and now - self.heard_at > POLL_SECONDS_MAX:
            self.quiet_since, self.empty_polls, self.is_settled = now, 0, False
        self.heard_at = now

    def poll(self, now: float, records: int | None, *, is_busy: bool) -> None:
        """Notes a poll, in which the machine may say how many `records` it holds.

        `is_busy` says that it owes the result of a command, or has an upload to try again.
        """
        self.hear(now)
        if records is not None:
            if self.records is not None and records > self.records + self.pushed_since_poll:
                self.owes_since = now
            self.records = records
        self.pushed_since_poll = 0
        # A machine that misses our answers may go on polling, and never get to its upload.
        owes = self.owes_since is not None and now - self.owes_since < OWED_SECONDS_MAX
        if is_busy or owes or self.is_refused:
            self.quiet_since, self.empty_polls = now, 0
        else:
            self.empty_polls += 1
        # It had a turn to send between the last two polls.
        self.is_settled |= self.empty_polls > 1
        if self.polled_at is not None and self._is_idle(now):
            # A later punch may be waiting for the machine's next try.
            self.idle_at = min(self.polled_at, now - IDLE_SECONDS)
            self._forget_pushed(now)
            if self.asked_at is not None and now - self.asked_at > ANSWER_SECONDS_MAX:
                self.asked_at = None
        self.polled_at = now

    def ask(self, now: float) -> None:
        """Notes that the machine was asked to send punches again."""
        self.asked_at, self.quiet_since, self.empty_polls = now, now, 0

    @property
    def is_caught_up(self) -> bool:
        return self.polled_at is not None and self._is_idle(self.heard_at)

    def take(
        self,
        punches: list[Punch],
        undecoded: list[RawRecord],
        now: float,
        is_access: bool,
        is_stored: bool,
    ) -> Push:
        """Notes a push, and returns it with all that is known of what came before."""
        self.hear(now)
        # What comes after a refusal has waited, and so does not show the machine's clock.
        self.is_settled &= not self.is_refused
        follows_idle = self._is_idle(now)
        if follows_idle and self.polled_at is None:
            self.idle_at, self.is_settled = self.quiet_since, True
        if follows_idle:
            self._forget_pushed(now)
        self.pushed = self.pushed or set()
        follows_long_pause = not self.pushed
        resent = frozenset(self.pushed.intersection(punches))
        if resent and self.polled_at is not None:
            # It missed our answer, so it was waiting to try again, and not idle.
            follows_idle, self.idle_at = False, self.idle_before_push
        self.idle_before_push = self.idle_at
        # One that never polls cannot be asked, so it only ever sends its last push again.
        if self.polled_at is None or len(self.pushed) > PUSHED_KEPT:
            self.pushed.clear()
        self.pushed.update(punches[-PUSHED_KEPT:])
        self.quiet_since, self.empty_polls = now, 0
        if new := len(punches) + len(undecoded) - len(resent):
            self.owes_since, self.pushed_since_poll = None, self.pushed_since_poll + new
        return Push(
            punches,
            undecoded,
            is_access,
            is_stored,
            self.is_settled,
            waited=None if self.idle_at is None else now - self.idle_at,
            follows_idle=follows_idle,
            follows_long_pause=follows_long_pause,
            resent=resent,
            may_be_resent=not self.has_saved_push or self.asked_at is not None or is_stored,
        )

    def answer(self, push: Push, *, is_saved: bool) -> None:
        """Notes whether a push was saved. A refused one will come again, and then counts as new."""
        self.is_refused = not is_saved
        self.has_saved_push |= is_saved
        if self.pushed and not is_saved:
            self.pushed -= set(push.punches) - push.resent

    def _forget_pushed(self, now: float) -> None:
        if self.pushed and now - self.quiet_since > POLL_SECONDS_MAX:
            self.pushed.clear()

    def _is_idle(self, now: float) -> bool:
        has_shown = self.pushed is not None if self.polled_at is None else self.empty_polls > 1
        return has_shown and not self.is_refused and now - self.quiet_since >= IDLE_SECONDS
