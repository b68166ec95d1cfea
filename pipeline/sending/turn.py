"""One machine's turn at the destination: log a batch, send it, log the answer, and again."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import anyio
from msgspec.structs import replace

from punchlog.events.backup import LastRestore
from punchlog.events.clock import Now
from punchlog.events.delivery import Batch, Destination, Refusal, SupportsSinglePunches
from punchlog.events.facts import BatchStarted, Event, SendingPaused
from punchlog.events.failures import Failure, StorageError
from punchlog.events.machine_rules import SupportsMachineRules
from punchlog.events.settings import BATCH_PUNCHES, AnyDestination
from punchlog.events.spans import numbers_in, size
from punchlog.pipeline.runtime.journal import Admission, Journal
from punchlog.pipeline.runtime.logs import Logs
from punchlog.pipeline.runtime.tasks import BackoffGate
from punchlog.stages.delivery import send, single_punches
from punchlog.stages.delivery.after_restore import maybe_sent
from punchlog.stages.delivery.choosing import Chooser
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.state import State

T = TypeVar("T")

BATCHES_PER_TURN = 5
# Each change of turn costs fsyncs, which on an old disk are most of a backfill's time.
BATCHES_PER_HURRIED_TURN = 12
# Punch by punch, a batch can take minutes, so the next machine gets its turn this often.
TURN_SECONDS = 10


@dataclass
class Outbox:
    """One machine's journal, with the sending state that is kept only in memory."""

    journal: Journal
    # The events for the destination's last answer, until the next write. If a full disk keeps them
    # out of the log, saving them later avoids sending the batch again.
    answer: list[Event] = field(default_factory=list)
    sent_this_tick: int = 0
    # When this machine's turn last failed or ran out of time. The most recent goes last in a pass.
    deferred_at: float = 0
    # The id of a batch that is known to have no request still in progress.
    idle_batch_id: str = ""

    async def save_answer(self) -> None:
        if self.answer:
            await self.save_answer_and((), lambda state, days, now: [])

    async def save_answer_and(self, day_names: Collection[str], then: Admission) -> Sequence[Event]:
        """Logs the pending answer and the events of `then` with one fsync, and returns them all.

        `then` therefore sees the state from before the answer.
        """
        with anyio.CancelScope(shield=True):
            events = await self.journal.admit(
                day_names, lambda *known: [*self.answer, *then(*known)]
            )
            self.answer = []
        return events

    async def note_failure(self, batch_id: str, failure: Failure, to: str = "") -> None:
        await self.journal.try_decide(
            lambda state, now: send.note_failure(state, batch_id, failure, to)
        )


class OpenDestination(NamedTuple):
    """An open destination, with the settings that it was opened with and its back-off."""

    settings: AnyDestination
    destination: Destination
    gate: BackoffGate
    # Set if punches that were sent before this restore would be kept twice.
    restore: LastRestore | None = None


class Turn:
    """Sends one machine's queue until it is empty or paused, or its quota is used up.

    A hurried turn has a larger quota, and uses the destination's `hurried_batch_punches`.
    """

    def __init__(
        self, logs: Logs, route: OpenDestination, outbox: Outbox, *, is_hurried: bool
    ) -> None:
        self._logs, self._route, self._outbox = logs, route, outbox
        self._journal, self._to = outbox.journal, route.settings.label
        # The most punches in one batch.
        self._most = route.settings.hurried_batch_punches if is_hurried else BATCH_PUNCHES
        self._batches_left = BATCHES_PER_HURRIED_TURN if is_hurried else BATCHES_PER_TURN
        self._quota = self._batches_left * self._most
        self._has_had_an_answer = self._waits_for_names = False
        # Whether the turn ran out of time with more to send.
        self.is_cut_short = False

    async def take(self, *, ignores_pause: bool, waits_for_names: bool) -> bool:
        """Sends batches, and returns whether the queue moved. Raises `Failure`.

        `ignores_pause` applies only to a pause after the destination refused the whole machine.
        """
        journal, self._waits_for_names = self._journal, waits_for_names
        await self._outbox.save_answer()
        if restore := self._route.restore:
            await journal.decide(
                lambda state, now: list(maybe_sent(state, state.ledger.queued, restore))
            )
        # Asking again about a refused machine parks nothing, so a person may cut that wait short.
        pause = journal.state.uploads.pause
        waived = pause if ignores_pause and pause and pause.reason == "machine_refused" else None
        has_moved = False
        while not self._is_paused(waived):
            if self._needs_probe():
                await self._probe()
            elif started := send.batch_to_retry(journal.state, self._to):
                has_moved = True
                if not await self._send(started):
                    break
            elif await self._start(after=0):
                has_moved = True
            else:
                break
        return has_moved

    def _is_paused(self, waived: SendingPaused | None) -> bool:
        state, now = self._journal.state, self._logs.time.now()
        return state.uploads.pause is not waived and send.is_paused(state, self._to, now)

    async def _start(self, after: int) -> bool:
        """Logs any answer, and the next batch if the quota allows. Returns False if neither.

        The answered punches are still queued while the next are chosen, so `after` skips them.
        """
        outbox = self._outbox
        is_spent = self._batches_left <= 0 or outbox.sent_this_tick >= self._quota

        def start(state: State, days: SeenByDay, now: Now) -> Sequence[Event]:
            if is_spent and not state.uploads.suspects:
                return []
            outbox.idle_batch_id = self._logs.new_id()
            chooser = self._chooser()
            # More punches may have been read since the turn began.
            if (restore := self._route.restore) and (
                parked := list(
                    maybe_sent(state, chooser.next_runs(state, after, self._most), restore)
                )
            ):
                return parked
            events = self._next_batch(outbox.idle_batch_id, after, state, days, chooser)
            return chooser.with_mapping(state, list(events))

        return bool(await outbox.save_answer_and(self._days_needed(after), start))

    def _chooser(self) -> Chooser:
        logs, settings, serial = self._logs, self._route.settings, self._journal.serial
        # A command that has just read the machines has their names too.
        waits_for_names = settings.knows_people_by_number and self._waits_for_names
        machines = logs.states() if waits_for_names else {}
        return Chooser(serial, logs.numbers_to_send(settings), logs.time.now(), machines)

    def _days_needed(self, after: int) -> Collection[str]:
        return ()

    def _next_batch(
        self, batch_id: str, after: int, state: State, days: SeenByDay, chooser: Chooser
    ) -> Sequence[Event]:
        return send.start_batch(
            state,
            batch_id,
            self._to,
            chooser.now,
            after=after,
            most=self._most,
            next_runs=chooser.next_runs,
        )

    async def _send(self, started: BatchStarted) -> bool:
        """Sends one logged batch and logs the answer. Returns whether the turn goes on."""
        journal = self._journal
        refusal = await self._upload(send.batch_of(journal.state, journal.serial, started))
        self._has_had_an_answer = True
        self._outbox.answer = send.settle(journal.state, started, refusal, self._to)
        await self._end(started, may_follow=not (refusal or started.suspect))
        return True

    async def _upload(self, batch: Batch) -> Refusal | None:
        """Sends a batch, and returns any refusal. A failure is logged, and then raised."""
        try:
            return await self._call(batch)
        except Failure as failure:
            await self._outbox.note_failure(batch.id, failure, self._to)
            noted = self._journal.state.uploads.failure
            if noted and noted.id == batch.id and noted.shrinks_to:
                raise Failure(noted.kind, noted.message) from failure
            raise

    async def _call(self, batch: Batch) -> Refusal | None:
        return await self._request(partial(self._route.destination.send, batch))

    async def _request(self, call: Callable[[], Awaitable[T]]) -> T:
        try:
            return await self._route.gate.call(call)
        except Failure:
            self._defer()
            raise

    async def _end(self, started: BatchStarted, *, may_follow: bool) -> None:
        """Counts a batch against the quota, and logs its answer, with the next if `may_follow`."""
        if not started.suspect:
            self._batches_left -= 1
            self._outbox.sent_this_tick += size(started.spans)
        if may_follow:
            await self._start(after=started.spans[-1][1])
        else:
            await self._outbox.save_answer()

    def _defer(self) -> None:
        """Moves this machine to the end of the order of turns."""
        self._outbox.deferred_at = self._logs.world.clock.monotonic()

    def _needs_probe(self) -> bool:
        return send.needs_probe(self._journal.state)

    async def _probe(self) -> None:
        """Sends an empty batch, to learn whether a refusal was of a punch or the whole machine."""
        logs, journal = self._logs, self._journal
        refused, name = journal.state.uploads.refused, journal.state.profile.name
        assert refused
        empty = Batch(logs.new_id(), logs.time.utc(), journal.serial, name, False, [])
        refusal, is_late = await self._upload(empty), not self._has_had_an_answer
        await journal.decide(
            lambda state, now: send.settle_probe(state, refused, refusal, self._to, is_late=is_late)
        )


class SinglePunchTurn(Turn):
    """A turn at a destination that answers for each punch. It ends after `TURN_SECONDS`."""

    def __init__(
        self, logs: Logs, route: OpenDestination, outbox: Outbox, *, is_hurried: bool
    ) -> None:
        super().__init__(logs, route, outbox, is_hurried=is_hurried)
        assert isinstance(route.settings, SupportsMachineRules)
        assert isinstance(route.destination, SupportsSinglePunches)
        self._site, self._destination = route.settings, route.destination
        # The last batch that this turn has started.
        self._own_batch_id = ""
        self._ends = anyio.current_time() + TURN_SECONDS

    def _needs_probe(self) -> bool:
        """Returns False, as the destination answers for each punch separately."""
        return False

    def _days_needed(self, after: int) -> Collection[str]:
        journal = self._journal
        return single_punches.days_needed(
            self._site, journal.serial, after, journal.state, self._chooser().next_runs
        )

    def _next_batch(
        self, batch_id: str, after: int, state: State, days: SeenByDay, chooser: Chooser
    ) -> Sequence[Event]:
        serial, self._own_batch_id = self._journal.serial, batch_id
        return single_punches.start_batch(
            self._site, serial, batch_id, after, state, days, chooser.next_runs
        )

    async def _send(self, started: BatchStarted) -> bool:
        """Sends a batch, or tries it again. Returns False if the turn's time ran out."""
        journal, outbox = self._journal, self._outbox
        batch = send.batch_of(journal.state, journal.serial, started)
        # The settings know the machine by the name that it has now.
        batch = replace(batch, name=journal.state.profile.name)
        was_idle = outbox.idle_batch_id == started.id
        is_in_doubt = not was_idle and single_punches.may_have_arrived(journal.state)
        if is_in_doubt and single_punches.may_be_running(
            journal.state, self._to, self._logs.time.now()
        ):
            await self._destination.wait_for_earlier_try(batch)
        is_new_try = started.id != self._own_batch_id
        batch_id = self._logs.new_id() if is_new_try else started.id
        answers = single_punches.CheckInAnswers(journal.state, batch_id, self._to, is_in_doubt)
        if is_new_try:
            args = self._site, journal.serial, batch_id, started, journal.state
            await journal.commit(started := single_punches.next_try(*args))
            self._ends = anyio.current_time() + TURN_SECONDS
        is_finished = await self._send_all(batch, answers, is_in_doubt)
        if not is_finished:
            outbox.idle_batch_id = started.id
        if anyio.current_time() < self._ends:
            await self._end(started, may_follow=is_finished)
            return True
        await outbox.save_answer()
        self._defer()
        self.is_cut_short = True
        return False

    async def _send_all(
        self, batch: Batch, answers: single_punches.CheckInAnswers, is_in_doubt: bool
    ) -> bool:
        """Sends the batch's punches. Returns False if a pause or the time limit stopped it."""
        outbox = self._outbox
        outbox.answer, outbox.idle_batch_id = answers.events, ""
        left = dict(zip(numbers_in(batch.spans), batch.punches, strict=True))
        resent = single_punches.sent_before(self._journal.state, batch.spans, self._to)
        repeats = {punch.id for number, punch in left.items() if is_in_doubt or number in resent}
        try:
            async with aclosing(self._destination.send_together(batch, repeats)) as parts:
                while (ids := await self._request(partial(anext, parts, None))) is not None:
                    answers.add_delivered([n for n, punch in left.items() if punch.id in ids])
                    left = {n: punch for n, punch in left.items() if punch.id not in ids}
                    if ids and anyio.current_time() >= self._ends:
                        return False
            for number, punch in left.items():
                answers.add(number, punch.staff, await self._call(replace(batch, punches=[punch])))
                if answers.is_paused or anyio.current_time() >= self._ends:
                    return False
        except BaseException as error:
            advised = answers.fail(error) if isinstance(error, Failure) else error
            # Resuming clears a halt's failure, after which the batch would look cut off by a crash.
            if answers.is_halted:
                outbox.idle_batch_id = answers.batch_id
            with suppress(StorageError):
                await outbox.save_answer()
            raise advised from None
        return True
