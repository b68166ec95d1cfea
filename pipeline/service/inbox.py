"""What the relays push into: the same logs and queues as a read."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile

import anyio

from punchlog.events import facts
from punchlog.events.brands import PUSHING_BRANDS
from punchlog.events.clock import DAY, EARLIEST, Now
from punchlog.events.facts import Event
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.punch import Punch, RawRecord
from punchlog.events.pushing import Orders
from punchlog.events.reading import User
from punchlog.events.settings import Machine
from punchlog.events.words import count
from punchlog.pipeline.app import App
from punchlog.pipeline.journals.journal import Journal
from punchlog.pipeline.service.loops import report
from punchlog.stages.decisions import calls
from punchlog.stages.decisions.admit import admit_push, days_needed
from punchlog.stages.decisions.novelty import Days
from punchlog.stages.decisions.reads import note_users
from punchlog.stages.decisions.whereabouts import located
from punchlog.stages.projectors.watermarks import LIVE_PUSH_PUNCHES_MAX
from punchlog.stages.state import State

# For each machine. At the ceiling the relay stops acknowledging, and punches wait on the machine.
UNDELIVERED_MAX = 500_000
USERS_MAX = 100_000
# Calls that follow one another this closely are one contact.
HEARD_SECONDS = 5
ORDER_SECONDS = 600
POLL_SECONDS_MAX = 300


@dataclass(eq=False)
class _Push:
    punches: list[Punch]
    raws: list[RawRecord]
    is_saved: bool = False

    @property
    def is_bulk(self) -> bool:
        return len(self.punches) > LIVE_PUSH_PUNCHES_MAX


class _Pushes:
    """One machine's pushes that are not answered yet, oldest first."""

    def __init__(self) -> None:
        self.waiting: list[_Push] = []
        self.turn = anyio.Lock(fast_acquire=True)

    def together_with(self, first: _Push) -> list[_Push]:
        """A bulk push goes alone, or a wrong clock's punch beside it would pass for history."""
        if first.is_bulk:
            return [first]
        later = self.waiting[self.waiting.index(first) :]
        return list(takewhile(lambda push: not push.is_bulk, later))


class LogInbox:
    def __init__(self, app: App, undelivered_max: int = UNDELIVERED_MAX) -> None:
        self._app = app
        self._undelivered_max = undelivered_max
        self._started = app.world.clock.monotonic()
        self._asleep = app.world.clock.asleep()
        self._pushes: defaultdict[str, _Pushes] = defaultdict(_Pushes)
        self._heard_until: dict[str, float] = {}
        # Serial -> the days that it was asked for, how long it has polled since, and its last poll.
        self._orders: dict[str, tuple[list[facts.Days], float, float]] = {}

    def machines(self, brand: str) -> list[Machine]:
        journals, listed = self._app.journals, self._app.settings.machines
        return [located(m, journals[m.serial].state) for m in listed if m.brand == brand]

    def now(self) -> datetime | None:
        """A machine sets its clock by this, so a PC that is evidently wrong must keep quiet."""
        now = self._app.time.now()
        if now.trusted:
            return now.utc
        agreed = max(
            (j.state.clocks.agreed_at for j in self._app.journals.values()), default=EARLIEST
        )
        # A leap forward may as well be a clock put right, so it is doubted for a day only.
        first = next((each for each in now.corrections if each.last >= EARLIEST), None)
        has_leapt = first and first.error > DAY and now.utc - (first.last + first.error) < DAY
        return None if now.utc < max(agreed - DAY / 2, EARLIEST) or has_leapt else now.utc

    async def store(self, machine: Machine, punches: list[Punch], raws: list[RawRecord]) -> None:
        """A machine's live pushes that come during one write share the next, and its fsync."""
        pushes, push = self._pushes[machine.serial], _Push(punches, raws)
        pushes.waiting.append(push)
        try:
            async with pushes.turn:
                if not push.is_saved:
                    await self._save(machine, pushes.together_with(push))
        finally:
            pushes.waiting.remove(push)

    async def _save(self, machine: Machine, pushes: list[_Push]) -> None:
        punches = [punch for push in pushes for punch in push.punches]
        raws = [raw for push in pushes for raw in push.raws]

        def admission(state: State, days: Days, now: Now) -> list[Event]:
            events = admit_push(state, days, punches, raws, now, is_bulk=pushes[0].is_bulk)
            ledger = state.ledger
            waiting = ledger.queued.count + ledger.held.count + ledger.parked.count
            if events and waiting >= self._undelivered_max:
                raise Failure(
                    Kind.STORE_FULL,
                    f"{count(waiting)} are not delivered, so it has to keep its new ones for now. "
                    "Mend the destination, or see `punchlog held`.",
                )
            return events or calls.note_call(state, now)

        subject = f"receiving from {machine.serial}"
        journal = await self._journal_of(machine)
        try:
            await journal.admit(days_needed(punches, raws), admission)
        except Failure as failure:
            if failure.kind == Kind.STORE_FULL:
                await report(self._app, subject, failure)
            raise
        for push in pushes:
            push.is_saved = True
        await report(self._app, subject, None)
        if journal.state.ledger.queued.count:
            self._app.sender.wake()

    async def store_users(self, machine: Machine, users: list[User]) -> None:
        journal = await self._journal_of(machine)
        if len(journal.state.profile.names) < USERS_MAX:
            await journal.decide(lambda state, now: note_users(state, users))

    async def called(self, machine: Machine) -> Orders:
        """An order counts as met only once the relay has had time to repeat it, or report it."""
        await self.heard(machine)
        journal, now = self._app.journals[machine.serial], self._app.world.clock.monotonic()
        due = list(journal.state.watermarks.older_due)
        ordered, polled_for, polled_at = self._orders.pop(machine.serial, ([], 0, now))
        polled_for += min(now - polled_at, POLL_SECONDS_MAX)
        if due and due == ordered and polled_for > ORDER_SECONDS:
            with suppress(StorageError):
                await journal.commit(facts.OlderFetched(due))
        elif due:
            self._orders[machine.serial] = (due, polled_for if due == ordered else 0, now)
        older = tuple(days for days in due if days not in ordered)
        return Orders(older, self._are_users_due(machine))

    async def heard(self, machine: Machine) -> None:
        now = self._app.world.clock.monotonic()
        if now < self._heard_until.get(machine.serial, now):
            return
        self._heard_until[machine.serial] = now + HEARD_SECONDS
        with suppress(StorageError):
            await (await self._journal_of(machine)).decide(calls.note_call)

    async def notice(self, brand: str, sender: str, serial: str, advice: str = "") -> None:
        caller = facts.CallerNoticed(brand, sender, serial, advice)
        with suppress(StorageError):
            await self._app.pc.decide(partial(calls.note_caller, caller))

    async def note_silence(self) -> None:
        app, clock = self._app, self._app.world.clock
        if clock.asleep() - self._asleep > 60:
            self._started, self._asleep = clock.monotonic(), clock.asleep()
        since = app.time.utc() - timedelta(seconds=clock.monotonic() - self._started)
        for machine in app.settings.machines:
            if machine.brand in PUSHING_BRANDS:
                with suppress(StorageError):
                    await (await app.journal_of(machine)).decide(partial(calls.note_silence, since))

    async def _journal_of(self, machine: Machine) -> Journal:
        """A relay's machine may be a copy, with the address that it moved to."""
        journal = self._app.journals[machine.serial]
        if journal.unsaved or not journal.state.profile.configured:
            await self._app.journal_of(self._app.settings.machine(machine.serial) or machine)
        return journal

    def _are_users_due(self, machine: Machine) -> bool:
        now, listed_at = self._app.world.clock.monotonic(), self._app.users_listed_at
        is_due = machine.serial not in listed_at or now - listed_at[machine.serial] > 86400
        if is_due:
            listed_at[machine.serial] = now
        return is_due
