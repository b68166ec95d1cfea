"""Keeps the relays listening, and records what machines push in the same logs as a read."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile

import anyio
from msgspec.structs import replace

from punchlog.adapters.machines.registry import import_brand_code
from punchlog.events import facts
from punchlog.events.brands import BRANDS, PUSHING_BRANDS
from punchlog.events.clock import Now
from punchlog.events.facts import Event
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.machine_users import UserStore
from punchlog.events.machines import Inbox, MachineRequests, User
from punchlog.events.problems import remedy
from punchlog.events.punch import Punch, RawRecord
from punchlog.events.rate_limiter import RateLimiter
from punchlog.events.settings import Machine
from punchlog.events.words import count
from punchlog.pipeline.reading.doubles import admit_from_machine
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import Logs, MachineSet
from punchlog.pipeline.runtime.tasks import report
from punchlog.stages.features.discovery import at_current_address
from punchlog.stages.ingest import calls, gaps
from punchlog.stages.ingest.calls import POLL_SECONDS_MAX, PushTracker
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.ingest.pushes import Push, admit_push
from punchlog.stages.reads import note_users
from punchlog.stages.state import State

# The limit for each machine. At it the relay stops acknowledging, and punches wait on the machine.
UNDELIVERED_MAX = 500_000
USERS_MAX = 100_000
# Calls that follow one another this closely are one contact.
HEARD_SECONDS = 5
SILENCE_CHECK_SECONDS = 300
ORDER_SECONDS = 600
# A machine has moved once its old address has been silent for this long while we listened.
MOVED_AFTER_SECONDS = 120
# A machine's refusals are logged at most this often, so that they cannot fill the disk.
REFUSAL_LOGGED_SECONDS = 300
# A machine repeats a refused upload within minutes, so one that has not by now has given it up.
REFUSAL_OVER_SECONDS = 900
# An old agent may hold the port for a while yet.
RETRY_SECONDS = 5
log = logging.getLogger(__name__)


@dataclass(eq=False)
class _PendingPush:
    push: Push
    is_saved: bool = False


class _PushQueue:
    """One machine's pushes that are not answered yet, oldest first."""

    def __init__(self) -> None:
        self.waiting: list[_PendingPush] = []
        self.lock = anyio.Lock(fast_acquire=True)

    def together_with(self, first: _PendingPush) -> list[_PendingPush]:
        """Returns the pushes to save in one write, starting with `first`.

        Single punches share a write. A batch goes alone, as it is judged as a whole.
        """
        later = self.waiting[self.waiting.index(first) :]
        return list(takewhile(lambda each: len(each.push.punches) <= 1, later)) or [first]


class LogInbox:
    """The `Inbox` that records what the relays have decoded in each machine's log."""

    def __init__(
        self,
        machines: MachineSet,
        undelivered_max: int = UNDELIVERED_MAX,
        divert: Callable[[Machine, Push], Awaitable[Push]] | None = None,
    ) -> None:
        """`divert` saves the punches of a push that belong in other logs, and returns the rest."""
        self._machines, self._logs = machines, machines.logs
        self._undelivered_max, self._divert = undelivered_max, divert
        self._clock = machines.world.clock
        self._started, self._asleep = self._clock.monotonic(), self._clock.asleep()
        self._pushes: defaultdict[str, _PushQueue] = defaultdict(_PushQueue)
        self._trackers: dict[str, PushTracker] = {}
        self._heard_until: dict[str, float] = {}
        # Serial -> when the address that it is bound to last called.
        self._called_at: dict[str, float] = {}
        self._listening_since = self._started
        # Serial -> the days that it was asked for, how long it has polled since, and its last poll.
        self._orders: dict[str, tuple[list[facts.DayRange], float, float]] = {}
        # Serial -> what was last refused, and when.
        self._refusals: dict[str, tuple[str, float]] = {}
        self._refusal_reports = RateLimiter(1, REFUSAL_LOGGED_SECONDS)

    def machines(self, brand: str) -> list[Machine]:
        listed = (machine for machine in self._machines.listed if machine.brand == brand)
        return [at_current_address(each, self._machines.state_of(each)) for each in listed]

    async def may_speak(self, machine: Machine, sender: str) -> bool:
        journal, now = self._logs.journals[machine.serial], self._clock.monotonic()
        bound = journal.state.watermarks.caller
        silent_for = now - self._called_at.get(machine.serial, self._listening_since)
        if bound not in ("", sender) and silent_for < MOVED_AFTER_SECONDS:
            await journal.try_decide(partial(calls.note_refused_caller, sender))
            return False
        self._called_at[machine.serial] = now
        if bound != sender:
            with suppress(StorageError):
                await (await self._journal_of(machine)).decide(partial(calls.bind_caller, sender))
        return True

    def now(self, machine: Machine) -> datetime | None:
        now, state = self._logs.time.now(), self._logs.journals[machine.serial].state
        is_settled = self._tracker(machine).is_settled
        may_set = machine.set_clock and calls.may_set_clock(state, now, is_settled=is_settled)
        return now.utc if may_set else None

    async def store(
        self,
        machine: Machine,
        punches: list[Punch],
        raws: list[RawRecord],
        *,
        is_access: bool = False,
        is_stored: bool = False,
    ) -> None:
        """Saves a push. Single punches that arrive during a write share the next one's fsync."""
        tracker, pushes = self._tracker(machine), self._pushes[machine.serial]
        pending = _PendingPush(tracker.take(punches, raws, self._uptime(), is_access, is_stored))
        pushes.waiting.append(pending)
        try:
            async with pushes.lock:
                if not pending.is_saved:
                    await self._save(machine, pushes.together_with(pending))
        finally:
            pushes.waiting.remove(pending)
            tracker.answer(pending.push, is_saved=pending.is_saved)

    async def _save(self, machine: Machine, waiting: list[_PendingPush]) -> None:
        push = _merge_pushes([each.push for each in waiting])

        def admission(state: State, days: SeenByDay, now: Now) -> list[Event]:
            events = admit_push(state, days, push, now)
            ledger = state.ledger
            undelivered = ledger.queued.count + ledger.held.count + ledger.parked.count
            if events and undelivered >= self._undelivered_max:
                raise Failure(
                    Kind.STORE_FULL,
                    f"{count(undelivered)} are not delivered, so it has to keep its new ones for "
                    f"now. {remedy('mend_destination_or_see_held')}",
                )
            return events or calls.note_call(False, None, state, now)

        subject = f"receiving from {machine.serial}"
        journal = await self._journal_of(machine)
        if self._divert:
            push = await self._divert(machine, push)
        if push.punches:
            await self._logs.hear_clock(journal, push.punches[-1].time)
        try:
            await admit_from_machine(self._logs, journal, push.punches, push.raws, admission)
        except Failure as failure:
            if failure.kind == Kind.STORE_FULL:
                await report(self._logs, subject, failure)
            raise
        for each in waiting:
            each.is_saved = True
        await report(self._logs, subject, None)
        if journal.state.ledger.queued.count:
            self._machines.on_queued()

    def forget_calls(self, serial: str) -> None:
        """Drops what a machine's calls have shown, so that its next one counts as its first."""
        self._trackers.pop(serial, None)

    async def store_users(self, machine: Machine, users: list[User]) -> None:
        journal = await self._journal_of(machine)
        if len(journal.state.profile.names) < USERS_MAX:
            await journal.decide(lambda state, now: note_users(state, users))

    def user_store(self, machine: Machine) -> UserStore | None:
        return self._machines.user_stores.get(machine.serial)

    def offer_user_store(self, machine: Machine, store: UserStore) -> None:
        self._machines.user_stores[machine.serial] = store

    def withdraw_user_store(self, serial: str) -> None:
        self._machines.user_stores.pop(serial, None)

    def withdraw_user_stores(self) -> None:
        self._machines.user_stores.clear()

    async def called(
        self, machine: Machine, *, is_busy: bool = False, records: int | None = None
    ) -> MachineRequests:
        tracker, journal = self._tracker(machine), self._logs.journals[machine.serial]
        is_first_poll = tracker.polled_at is None
        tracker.poll(self._uptime(), records, is_busy=is_busy)
        await self.heard(machine)
        older = await self._older_to_order(machine, journal)
        now = self._logs.time.now()
        recent = calls.resend_range_at_start(journal.state, now) if is_first_poll else None
        if older or recent:
            tracker.ask(self._uptime())
        return MachineRequests(older, self._are_users_due(machine), recent)

    async def _older_to_order(
        self, machine: Machine, journal: Journal
    ) -> tuple[facts.DayRange, ...]:
        """Returns the days of history to ask the machine for, and logs when an order is complete.

        An order counts as complete only once the relay has had time to repeat it, or report it.
        """
        now, due = self._clock.monotonic(), list(journal.state.watermarks.older_due)
        ordered, polled_for, polled_at = self._orders.pop(machine.serial, ([], 0, now))
        polled_for += min(now - polled_at, POLL_SECONDS_MAX)
        is_done = polled_for > ORDER_SECONDS and self._tracker(machine).empty_polls > 0
        if due and due == ordered and is_done:
            await journal.try_decide(partial(gaps.after_refill, facts.OlderFetched(due)))
        elif due:
            self._orders[machine.serial] = (due, polled_for if due == ordered else 0, now)
        return tuple(days for days in due if days not in ordered)

    async def heard(self, machine: Machine) -> None:
        tracker, now = self._tracker(machine), self._clock.monotonic()
        tracker.hear(self._uptime())
        if now < self._heard_until.get(machine.serial, now):
            return
        self._heard_until[machine.serial] = now + HEARD_SECONDS
        note = partial(calls.note_call, tracker.is_caught_up, tracker.records)
        with suppress(StorageError):
            journal = await self._journal_of(machine)
            if len(await journal.decide(note)) > 1:
                self._machines.on_queued()

    def _tracker(self, machine: Machine) -> PushTracker:
        """Returns the tracker of a machine's calls, which is made on first use."""
        if machine.serial not in self._trackers:
            fill, now = self._logs.journals[machine.serial].state.gaps.fill, self._uptime()
            self._trackers[machine.serial] = PushTracker(now, now, fill.records if fill else None)
        return self._trackers[machine.serial]

    def _uptime(self) -> float:
        """Returns the seconds on the monotonic clock, with the time asleep added."""
        return self._clock.monotonic() + self._clock.asleep()

    async def refused(self, machine: Machine, what: str, reason: str) -> None:
        now = self._clock.monotonic()
        self._refusals[machine.serial] = what, now
        if self._refusal_reports.take(machine.serial, now):
            failure = Failure(Kind.REFUSED, f"{machine.name}'s uploads are refused. {reason}")
            await report(self._logs, f"uploads from {machine.serial}", failure)

    async def accepted(self, machine: Machine, what: str) -> None:
        if machine.serial in self._refusals and self._refusals[machine.serial][0] == what:
            await self._end_refusal(machine.serial)

    async def _end_refusal(self, serial: str) -> None:
        self._refusals.pop(serial, None)
        await report(self._logs, f"uploads from {serial}", None)

    async def notice(self, brand: str, sender: str, serial: str, advice: str = "") -> None:
        caller = facts.CallerNoticed(brand, sender, serial, advice)
        await self._logs.system_log.try_decide(partial(calls.note_caller, caller))

    async def note_absence(self, stopped_at: datetime | None) -> None:
        """Logs the gap in which a Sintech terminal may have lost punches, as nothing listened.

        Call it when listening starts again. `stopped_at` is None if nobody knows when that stopped.
        """
        for machine in self.machines("sintech"):
            with suppress(StorageError):
                journal = await self._journal_of(machine)
                await journal.decide(partial(gaps.after_absence, stopped_at))

    async def note_silence(self) -> None:
        """Logs the pushing machines that have been silent too long while the PC was awake."""
        clock = self._clock
        for serial, (_, refused_at) in list(self._refusals.items()):
            if clock.monotonic() - refused_at > REFUSAL_OVER_SECONDS:
                await self._end_refusal(serial)
        if clock.asleep() - self._asleep > 60:
            self._started, self._asleep = clock.monotonic(), clock.asleep()
        since = self._logs.time.utc() - timedelta(seconds=clock.monotonic() - self._started)
        for machine in self._machines.listed:
            if machine.brand in PUSHING_BRANDS:
                with suppress(StorageError):
                    journal = await self._machines.journal_of(machine)
                    await journal.decide(partial(calls.note_silence, since))

    async def _journal_of(self, machine: Machine) -> Journal:
        """Returns the machine's journal, reopened or configured first if it needs that.

        The machine is looked up in the settings, as a relay's copy may have a newer address.
        """
        journal = self._logs.journals[machine.serial]
        if journal.unsaved or not journal.state.profile.configured:
            await self._machines.journal_of(self._machines.find(machine.serial) or machine)
        return journal

    def _are_users_due(self, machine: Machine) -> bool:
        now, listing = self._clock.monotonic(), self._machines.user_listings[machine.serial]
        is_due = now - listing.at > 86400
        if is_due:
            listing.at = now
        return is_due


def _merge_pushes(pushes: list[Push]) -> Push:
    """Merges pushes into one. A punch that is in two of them was resent, and counts once."""
    if len(pushes) == 1:
        return pushes[0]
    return replace(
        pushes[0],
        punches=list(dict.fromkeys(punch for push in pushes for punch in push.punches)),
        raws=[raw for push in pushes for raw in push.raws],
        may_be_resent=any(push.may_be_resent for push in pushes),
    )


async def keep_listening(logs: Logs, inbox: Inbox, brand: str, bind: str, port: int) -> None:
    """Runs a brand's relay until cancelled, and reports and restarts it whenever it fails."""
    subject = f"the {brand} relay"
    serve = import_brand_code(BRANDS[brand].relay)
    try:
        while True:
            try:
                async with anyio.create_task_group() as tasks:
                    await tasks.start(serve, inbox, bind, port)
                    log.info("The %s relay listens on port %d", brand, port)
                    await report(logs, subject, None)
            except* Failure as group:
                failure = group.exceptions[0]
                assert isinstance(failure, Failure)
                await report(logs, subject, failure)
            except* Exception:
                log.exception("The %s relay met a fault", brand)
                await report(logs, subject, Failure(Kind.INTERNAL, "It was started again."))
            await anyio.sleep(RETRY_SECONDS)
    finally:
        with anyio.CancelScope(shield=True):
            await report(logs, subject, None)
