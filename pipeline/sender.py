"""Sends the queues to the destination, one upload at a time."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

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
from punchlog.events.frappe import Frappe
from punchlog.events.settings import AnyDestination
from punchlog.events.spans import has, numbers_in, size
from punchlog.events.words import count
from punchlog.pipeline.journal import Admission, Journal
from punchlog.pipeline.remote import Remote
from punchlog.pipeline.shifts.advancing import advance_shifts
from punchlog.stages.decisions import check_ins, send
from punchlog.stages.decisions.novelty import Days
from punchlog.stages.decisions.waiting import Selection, expire, expired_parked
from punchlog.stages.state import State

if TYPE_CHECKING:
    from punchlog.pipeline.app import App

# A burst of pushes goes in one batch, and does not wait behind the sending of its first punch.
GATHER_SECONDS = 0.1
BATCHES_PER_TURN = 5
PUNCHES_PER_TICK = BATCHES_PER_TURN * send.BATCH_PUNCHES_MAX
# At a request a punch, a batch can take minutes. Answers are saved, and turns change, this often.
TURN_SECONDS = 10
# Well within what the service takes for a stall.
PASS_SECONDS = 300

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
        self._stepped_back_at: dict[str, float] = {}
        # The batch of each machine of which no request can still be under way.
        self._at_rest: dict[str, str] = {}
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
            await self._pass(expires=is_new_tick)

    async def drain(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """As fast as the destination accepts, for a person who is waiting."""
        async with self._lock:
            is_first = True
            while True:
                self._sent_this_tick.clear()
                if not await self._pass(insist=is_first, expires=True):
                    break
                is_first = False
                on_progress()
        if not self.failure:
            await advance_shifts(self._app)

    @asynccontextmanager
    async def borrowed(self) -> AsyncIterator[Destination]:
        """The destination, between uploads."""
        async with self._lock:
            yield await self._open()

    def is_held_back(self) -> bool:
        """Whether an old agent may still be writing to the destination."""
        pc, settings = self._app.pc, self._app.settings.destination
        is_unknown = isinstance(settings, Frappe) and not pc.is_open
        return is_unknown or pc.state.handover.holds_back(settings.label)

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

    async def _pass(self, *, expires: bool, insist: bool = False) -> bool:
        """Gives one turn to each machine that has a queue. Returns whether anything was sent."""
        destination = await self._open()
        if self.remote.seconds_left() or self.is_held_back():
            return False
        assert self._settings
        label, journals = self._settings.label, self._app.journals
        for serial in list(self._answers):
            with suppress(StorageError):
                await self._save_answer(journals[serial])
        busy = [j for j in journals.values() if j.state.ledger.queued.count and j.is_open]
        # A platform would refuse a machine that it does not list yet, and so pause it.
        busy = [journal for journal in busy if journal.serial not in self._app.unlisted]
        # A batch that the destination chokes on must not keep the other machines waiting.
        busy.sort(key=lambda journal: self._stepped_back_at.get(journal.serial, 0))
        self.failure, has_sent = None, False
        ends = anyio.current_time() + PASS_SECONDS
        try:
            for journal in busy:
                check_ins.check_halt(journal.state, self._answers.get(journal.serial, []), label)
            if isinstance(destination, Mendable):
                await self._mend(destination, label)
            for journal in busy:
                with suppress(StorageError):
                    has_sent |= await self._turn(journal, destination, label, insist)
                if anyio.current_time() > ends:
                    self.wake()
                    break
        except Failure as failure:
            self.failure, has_sent = failure, False
        if expires and self._app.expires_parked:
            await self._expire_parked()
        return has_sent

    async def _turn(
        self, journal: Journal, destination: Destination, label: str, insist: bool
    ) -> bool:
        """Returns whether the queue moved."""
        await self._save_answer(journal)
        serial, pause = journal.serial, journal.state.uploads.pause
        # Asking again about a refused machine parks nothing, so a person may cut that wait short.
        waived = pause if insist and pause and pause.reason == "machine_refused" else None
        is_singly, ends = isinstance(self._settings, Frappe), anyio.current_time() + TURN_SECONDS
        has_moved, batches = False, 0
        while journal.state.uploads.pause is waived or not send.is_paused(
            journal.state, label, self._app.time.now()
        ):
            if send.needs_probe(journal.state) and not is_singly:
                await self._probe(journal, destination, label)
                continue
            if not (flight := send.unsettled(journal.state)):
                # A lot that is all double taps moves the queue, and starts no batch.
                if not await self._start(journal, batches, 0):
                    break
                has_moved = True
                continue
            if is_singly:
                may_follow = await self._send_singly(journal, destination, flight, label, ends)
            else:
                refusal = await self._upload(journal, destination, _batch(journal, flight))
                self._answers[serial] = send.settle(journal.state, flight, refusal, label)
                may_follow = not (refusal or flight.suspect)
            has_moved = True
            if is_singly and anyio.current_time() >= ends:
                await self._save_answer(journal)
                self._stepped_back_at[serial] = self._app.world.clock.monotonic()
                self.wake()
                break
            if not flight.suspect:
                batches += 1
                self._sent_this_tick[serial] += size(flight.spans)
            if may_follow:
                # One fsync serves both the end of this batch and the start of the next.
                await self._start(journal, batches, flight.spans[-1][1])
            else:
                await self._save_answer(journal)
        return has_moved

    async def _start(self, journal: Journal, batches: int, after: int) -> Sequence[Event]:
        """Saves any answer, and starts the next batch if the machine's share allows."""
        serial, site = journal.serial, self._settings
        assert site
        is_spent = batches >= BATCHES_PER_TURN or self._sent_this_tick[serial] >= PUNCHES_PER_TICK

        def start(state: State, days: Days, now: Now) -> Sequence[Event]:
            if is_spent and not state.uploads.suspects:
                return []
            batch_id = self._at_rest[serial] = self._app.new_id()
            if isinstance(site, Frappe):
                return check_ins.start_batch(site, serial, batch_id, after, state, days)
            return send.start_batch(state, batch_id, site.label, now, after=after)

        day_names: Collection[str] = ()
        if isinstance(site, Frappe):
            day_names = check_ins.days_needed(site, serial, after, journal.state)
        return await self._save(journal, day_names, start)

    async def _send_singly(
        self,
        journal: Journal,
        destination: Destination,
        flight: facts.BatchStarted,
        label: str,
        ends: float,
    ) -> bool:
        """One punch a request. Returns whether all were answered, and no pause is due."""
        serial = journal.serial
        # The settings know the machine by the name that it has now.
        batch = replace(_batch(journal, flight), name=journal.state.profile.name)
        is_at_rest = self._at_rest.pop(serial, "") == flight.id
        if is_in_doubt := not is_at_rest and check_ins.may_have_arrived(journal.state):
            await anyio.sleep(check_ins.SETTLE_SECONDS)
        answers = check_ins.Answers(journal.state, flight.id, label, is_in_doubt)
        self._answers[serial] = answers.events
        try:
            for number, punch in zip(numbers_in(flight.spans), batch.punches, strict=True):
                alone = replace(batch, punches=[punch])
                refusal = await self.remote.call(partial(destination.send, alone))
                answers.add(number, punch.staff, refusal)
                if answers.is_paused or anyio.current_time() >= ends:
                    self._at_rest[serial] = flight.id
                    return False
        except BaseException as error:
            if isinstance(error, Failure):
                self._stepped_back_at[serial] = self._app.world.clock.monotonic()
                error = answers.fail(error)
            with suppress(StorageError):
                await self._save_answer(journal)
            raise error from None
        return True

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
            self._stepped_back_at[journal.serial] = self._app.world.clock.monotonic()
            await _note(journal, batch.id, failure)
            raise

    async def _save_answer(self, journal: Journal) -> None:
        if journal.serial in self._answers:
            await self._save(journal, (), lambda state, days, now: [])

    async def _save(
        self, journal: Journal, day_names: Collection[str], then: Admission
    ) -> Sequence[Event]:
        answer = self._answers.get(journal.serial, [])
        with anyio.CancelScope(shield=True):
            events = await journal.admit(day_names, lambda *known: [*answer, *then(*known)])
            self._answers.pop(journal.serial, None)
        return events

    async def _mend(self, destination: Mendable, label: str) -> None:
        journals = [journal for journal in self._app.journals.values() if journal.is_open]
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

    async def _expire_parked(self) -> None:
        journals = self._app.journals.values()
        if not any(journal.state.ledger.parked.count for journal in journals):
            return
        states = {journal.serial: journal.state for journal in journals if journal.is_open}
        for serial, spans in expired_parked(states, self._app.time.now()).items():
            with suppress(StorageError):
                await self._app.journals[serial].decide(partial(expire, spans))


def _batch(journal: Journal, flight: facts.BatchStarted) -> Batch:
    assert journal.state.uploads.flight_at
    return send.batch_of(journal.state, journal.serial, flight, journal.state.uploads.flight_at)


async def _note(journal: Journal, batch_id: str, failure: Failure) -> None:
    with suppress(StorageError):
        await journal.decide(lambda state, now: send.note_failure(state, batch_id, failure))
