"""Sends the queues to the destination, one upload at a time."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio

from punchlog.adapters.destinations.registry import open_destination
from punchlog.events import facts
from punchlog.events.clock import Now
from punchlog.events.delivery import (
    Batch,
    Destination,
    Mendable,
    Refusal,
    TellsTime,
    public_punches,
)
from punchlog.events.facts import Event
from punchlog.events.failures import Failure, StorageError
from punchlog.events.settings import AnyDestination
from punchlog.events.spans import has, size
from punchlog.events.words import count
from punchlog.pipeline.journal import Journal
from punchlog.pipeline.remote import Remote
from punchlog.stages.decisions import send
from punchlog.stages.decisions.waiting import Selection, expire, expired_parked
from punchlog.stages.state import State

if TYPE_CHECKING:
    from punchlog.pipeline.app import App

# A burst of pushes goes in one batch, and does not wait behind the sending of its first punch.
GATHER_SECONDS = 0.1
BATCHES_PER_TURN = 5
PUNCHES_PER_TICK = BATCHES_PER_TURN * send.BATCH_PUNCHES_MAX

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, app: App) -> None:
        self._app = app
        self._lock = anyio.Lock()
        self._settings: AnyDestination | None = None
        self._destination: Destination | None = None
        self.remote = Remote(app.world.clock, app.world.random)
        self._woken = anyio.Event()
        # Why the last pass could not go on.
        self.failure: Failure | None = None
        self._failed_at: dict[str, float] = {}
        self._sent_this_tick: Counter[str] = Counter()
        # Answers that a full disk kept out of the log. Saving them later spares a second sending.
        self._answers: dict[str, list[Event]] = {}

    def wake(self) -> None:
        self._woken.set()

    async def wait_until_woken(self) -> None:
        await self._woken.wait()
        await anyio.sleep(GATHER_SECONDS)
        # An upload that was under way may have passed this machine already.
        async with self._lock:
            self._woken = anyio.Event()

    async def tick(self, *, is_new_tick: bool) -> None:
        """The service's gentle pace. A second caller returns at once."""
        if self._lock.locked():
            return
        async with self._lock:
            if is_new_tick:
                self._sent_this_tick.clear()
            await self._pass()

    async def drain(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """As fast as the destination accepts, for a person who is waiting."""
        async with self._lock:
            is_first = True
            while True:
                self._sent_this_tick.clear()
                if not await self._pass(insist=is_first):
                    return
                is_first = False
                on_progress()

    async def ask_time(self) -> None:
        if not self._app.time.now().trusted and not self._lock.locked():
            async with self._lock:
                destination = await self._open()
                if isinstance(destination, TellsTime) and not self.remote.seconds_left():
                    await destination.ask_time()

    async def close(self) -> None:
        if self._destination:
            await self._destination.close()

    async def _open(self) -> Destination:
        app, settings = self._app, self._app.settings.destination
        if self._destination is None or settings != self._settings:
            await self.close()
            world = app.world
            self._destination = open_destination(
                settings, app.folder, world.disk, world.network, app.time
            )
            # A new address or secret deserves a fresh try.
            self._settings, self.remote = settings, Remote(world.clock, world.random)
        return self._destination

    async def _pass(self, *, insist: bool = False) -> bool:
        """Gives each machine one turn. Returns whether anything was sent."""
        destination = await self._open()
        if self.remote.seconds_left():
            return False
        assert self._settings
        label = self._settings.label
        if self._app.pc.state.handover.holds_back(label):
            return False
        journals = [journal for journal in self._app.journals.values() if journal.is_open]
        # A batch that the destination chokes on must not keep the other machines waiting.
        journals.sort(key=lambda journal: self._failed_at.get(journal.serial, 0))
        self.failure, has_sent = None, False
        try:
            for journal in journals:
                with suppress(StorageError):
                    await self._save_answer(journal)
            if isinstance(destination, Mendable):
                await self._mend(destination, journals, label)
            for journal in journals:
                if journal.state.ledger.queued.count:
                    with suppress(StorageError):
                        has_sent |= await self._turn(journal, destination, label, insist)
        except Failure as failure:
            self.failure, has_sent = failure, False
        await self._expire_parked(journals)
        return has_sent

    async def _turn(
        self, journal: Journal, destination: Destination, label: str, insist: bool
    ) -> bool:
        """Returns whether a batch was answered."""
        await self._save_answer(journal)
        pause = journal.state.uploads.pause
        # Asking again about a refused machine parks nothing, so a person may cut that wait short.
        waived = pause if insist and pause and pause.reason == "machine_refused" else None
        answered = batches = 0
        while journal.state.uploads.pause is waived or not send.is_paused(
            journal.state, label, self._app.time.now()
        ):
            if send.needs_probe(journal.state):
                await self._probe(journal, destination, label)
                continue
            if not send.unsettled(journal.state):
                await journal.decide(partial(self._start, journal.serial, label, batches, 0))
            if not (flight := send.unsettled(journal.state)):
                break
            refusal = await self._upload(journal, destination, _batch(journal, flight))
            self._answers[journal.serial] = send.settle(journal.state, flight, refusal, label)
            answered += 1
            if not flight.suspect:
                batches += 1
                self._sent_this_tick[journal.serial] += size(flight.spans)
            # One fsync serves both the end of this batch and the start of the next.
            following = partial(self._start, journal.serial, label, batches, flight.spans[-1][1])
            await self._save_answer(journal, None if refusal or flight.suspect else following)
        return answered > 0

    def _start(
        self, serial: str, label: str, batches: int, after: int, state: State, now: Now
    ) -> list[facts.BatchStarted]:
        is_spent = batches >= BATCHES_PER_TURN or self._sent_this_tick[serial] >= PUNCHES_PER_TICK
        if is_spent and not state.uploads.suspects:
            return []
        return send.start_batch(state, self._app.new_id(), label, now, after=after)

    async def _probe(self, journal: Journal, destination: Destination, label: str) -> None:
        refused, name = journal.state.uploads.refused, journal.state.profile.name
        assert refused
        empty = Batch(self._app.new_id(), self._app.time.utc(), journal.serial, name, False, [])
        refusal = await self._upload(journal, destination, empty)
        await journal.decide(lambda state, now: send.settle_probe(state, refused, refusal, label))

    async def _upload(
        self, journal: Journal, destination: Destination, batch: Batch
    ) -> Refusal | None:
        try:
            return await self.remote.call(partial(destination.send, batch))
        except Failure as failure:
            self._failed_at[journal.serial] = self._app.world.clock.monotonic()
            await _note(journal, batch.id, failure)
            raise

    async def _save_answer(
        self, journal: Journal, then: Callable[[State, Now], list[facts.BatchStarted]] | None = None
    ) -> None:
        if answer := self._answers.get(journal.serial):
            with anyio.CancelScope(shield=True):
                await journal.decide(lambda s, now: [*answer, *(then(s, now) if then else [])])
                del self._answers[journal.serial]

    async def _mend(self, destination: Mendable, journals: list[Journal], label: str) -> None:
        held_by = {j.serial: j.state.ledger.delivered_to(label) for j in journals}
        totals = {serial: size(spans) for serial, spans in held_by.items() if spans}

        async def delivered() -> AsyncGenerator[Batch]:
            for journal in journals:
                serial, profile = journal.serial, journal.state.profile
                async for rows in journal.recorded(Selection()):
                    punches = [punch for number, punch, _ in rows if has(held_by[serial], number)]
                    public = public_punches(serial, profile.zone, punches)
                    yield Batch("", self._app.time.utc(), serial, profile.name, True, public)

        try:
            if not await destination.is_whole(totals):
                flights = [(j, send.unsettled(j.state)) for j in journals]
                unsettled = [_batch(journal, flight) for journal, flight in flights if flight]
                async with aclosing(delivered()) as batches:
                    if restored := await destination.mend(totals, batches, unsettled):
                        log.info("Put %s back in the file", count(restored))
        except Failure as failure:
            for journal in journals:
                if journal.state.ledger.queued.count:
                    await _note(journal, "", failure)
            raise

    async def _expire_parked(self, journals: list[Journal]) -> None:
        if not any(journal.state.ledger.parked.count for journal in journals):
            return
        states = {journal.serial: journal.state for journal in journals}
        for serial, spans in expired_parked(states, self._app.time.now()).items():
            with suppress(StorageError):
                await self._app.journals[serial].decide(partial(expire, spans))


def _batch(journal: Journal, flight: facts.BatchStarted) -> Batch:
    assert journal.state.uploads.flight_at
    return send.batch_of(journal.state, journal.serial, flight, journal.state.uploads.flight_at)


async def _note(journal: Journal, batch_id: str, failure: Failure) -> None:
    with suppress(StorageError):
        await journal.decide(lambda state, now: send.note_failure(state, batch_id, failure))
