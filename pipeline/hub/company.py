"""One company on the hub: its logs, the uploads that fill them, and its delivery queue.

A company has a data folder like a PC's and delivers with the same sender, but its punches arrive by
upload. Two terms are particular to it:

- Kept punches are those that no destination has had. They are logged as delivered to the hub
  itself, and are queued again once the company gets a destination.
- The listing is the record, in the company's own log, of the order in which punches arrived in the
  machines' logs. The read API pages through it. Comparing it with a machine's log also shows
  whether either has lost lines.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import ClassVar

import anyio
import msgspec

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.disk import save_atomically
from punchlog.events.clock import Now
from punchlog.events.facts import ROWS_MAX, BatchDelivered, Event
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.fleet import Company, MachineRow
from punchlog.events.hub import KeptPunchesQueued, ListingRestarted, PunchesListed, UploadReceived
from punchlog.events.punch import Punch, key_of
from punchlog.events.settings import AnyDestination, Settings
from punchlog.events.spans import size
from punchlog.pipeline.hub.logs import HubJournal, for_each_concurrently
from punchlog.pipeline.reading.inbox import UNDELIVERED_MAX
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import LogSet, MachineSet, World
from punchlog.pipeline.runtime.settings import HUB_MARK
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.delivery.send import unsettled_batch
from punchlog.stages.features.comparison import stamped_day
from punchlog.stages.hub import losses, uploads
from punchlog.stages.hub.machines import as_machine, sync_log_with_row
from punchlog.stages.hub.state import HubState
from punchlog.stages.hub.stays import Stay, returned_at
from punchlog.stages.ingest import configure
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.ingest.recording import recorded_in
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.shared_numbers import PayrollNumbers, SharedNumber
from punchlog.stages.runs import spans_of_runs
from punchlog.stages.state import State

# Queuing of kept punches pauses while more than this many wait, as a queue is held in memory.
KEPT_QUEUED_MAX = 50_000
QUEUE_FULL_WAIT_SECONDS = 0.5


class NoDestination(AnyDestination, frozen=True, tag="none"):
    """The stand-in destination of a company that has none, whose punches stay on the hub."""

    knows_people_by_number: ClassVar[bool] = False

    @property
    def label(self) -> str:
        return uploads.THE_HUB


NOWHERE = NoDestination()


class HubCompany:
    """One company's logs and sender: stores uploads, lists them, and queues them for delivery."""

    undelivered_max = UNDELIVERED_MAX

    def __init__(self, folder: DataFolder, world: World) -> None:
        self.folder = folder
        self.logs = LogSet(folder, world, HubJournal)
        self.system_log = self.logs.system_log
        self.journals = self.logs.journals
        self.log_of = self.logs.log_of
        self.sender = Sender(self.logs, NOWHERE, is_on_hub=True)
        self.machines = MachineSet(self.logs, self.sender.wake)
        # Copied from the company's row. Kept punches from before this day stay on the hub.
        self.first_day = ""
        self._checking_listing = anyio.Lock(fast_acquire=True)

    async def open(self, serials: list[str]) -> None:
        """Opens the company's own log, and finds its machines' logs, which `apply` then opens.

        `serials` gives the correct spelling of the machines' serials.
        """
        disk = self.logs.world.disk
        # On a full disk the company must still exist. Its own log reports the fault.
        with suppress(OSError):
            if not disk.stat(mark := self.folder.root / HUB_MARK):
                await disk.offload(partial(save_atomically, disk, mark, b""))
        await self.system_log.try_open()
        # The listing still names a machine whose log is gone, so that loss is noticed.
        for serial in (*self.folder.serials(disk, serials), *self.system_log.state.feed.listed):
            self.log_of(serial)

    async def apply(
        self,
        destination: AnyDestination,
        rows: list[MachineRow],
        stays: Mapping[str, list[Stay]],
        changed: set[str],
        by: str,
    ) -> None:
        """Brings the company's settings and its machines' logs in line with the fleet's log.

        `rows` are all the company's machines, and `changed` the serials of those to update.
        """
        row_of = {row.serial: row for row in rows}
        predecessors = {row.replaced_by: row.serial for row in rows if row.replaced_by}

        async def update_log(serial: str) -> None:
            # One damaged or unwritable log must not stop the other machines.
            with suppress(StorageError):
                row, predecessor = row_of.get(serial), predecessors.get(serial, "")
                returned = returned_at(stays.get(serial, []))
                sync = partial(sync_log_with_row, row, predecessor, returned, by)
                await self.log_of(serial).decide(sync)

        # File names ignore case on Windows and macOS, so two spellings of a serial would be two
        # writers of one log.
        folded = {serial.casefold() for serial in row_of}
        respelt = {serial for serial in changed - row_of.keys() if serial.casefold() in folded}
        for serial in sorted(respelt):
            await update_log(serial)
            if not self.has_punches_of(serial):
                await self.journals[serial].close()
                del self.journals[serial]
        self.machines.listed = tuple(as_machine(row) for row in rows if row.is_active)
        self.sender.settings = destination
        serials = sorted(changed.union(predecessors.values()) - respelt)
        for serial in serials:
            self.log_of(serial)
        await for_each_concurrently(serials, update_log)
        # The machines are left out here: the fleet's log has them, and there may be thousands.
        await self.system_log.try_decide(partial(configure.pc, Settings(destination)))

    def has_punches_of(self, serial: str) -> bool:
        """Returns whether the machine's log has punches, or may have because it cannot be read."""
        journal = self.journals.get(serial)
        return bool(journal and (journal.state.ledger.next_number > 1 or journal.unsaved))

    def payroll_numbers(self) -> PayrollNumbers:
        return self.logs.payroll_numbers(self.sender.settings)

    def shared_numbers(self) -> list[SharedNumber]:
        return self.payroll_numbers().shared(self.logs.states())

    def kept_count(self) -> int:
        """Returns the number of punches that no destination has had."""
        ledgers = (log.state.ledger for log in self.journals.values())
        return sum(size(uploads.kept_only_on_hub(ledger)) for ledger in ledgers)

    def states(self) -> dict[str, HubState]:
        """Returns each log's state by serial, with the company's own log under the empty key."""
        return {serial: log.state for serial, log in {"": self.system_log, **self.journals}.items()}

    def with_losses(self) -> list[HubJournal]:
        """Returns the machines' logs that are known to have lost punches."""
        return [log for log in self.journals.values() if losses.has_loss(log.state)]

    def agreed_on_losses(self) -> list[tuple[str, bytes]]:
        """Returns (serial, PC's key) for each log with a loss in which that PC misses nothing."""
        return [(j.serial, key) for j in self.with_losses() for key in j.since_loading.agreed()]

    async def receive(self, row: MachineRow, received: UploadReceived, punches: list[Punch]) -> int:
        """Stores an upload, and returns after fsync how many punches were new. Raises `Failure`."""
        journal = self.log_of(row.serial)
        if not journal.state.profile.configured:
            await journal.decide(partial(configure.machine, as_machine(row), ""))
        with suppress(StorageError):
            await self._check_listing(journal)
        orphaned = journal.since_loading.orphaned_keys
        recovered = [punch for punch in punches if key_of(punch) in orphaned] if orphaned else []

        def admission(state: State, days: SeenByDay, now: Now) -> list[Event]:
            """Decides an upload's events. Raises `Failure` if the hub cannot take it now."""
            for punch in recovered:
                if key_of(punch) in orphaned:
                    orphaned.remove(key_of(punch))
                    days[stamped_day(punch)].keys.discard(key_of(punch))
            events = uploads.admit_upload(received, punches, state, days, now)
            if events and state.ledger.queued.count >= self.undelivered_max:
                raise Failure(Kind.STORE_FULL, "Too many of its punches wait for the destination.")
            if (new := recorded_in(events)) and self._keeps_punches(state):
                first = state.ledger.next_number
                events += uploads.keep_on_hub(state, [(first, first + new - 1)], self.logs.new_id())
            elif left_out := losses.left_out(events, self.first_day, state):
                if unsettled_batch(state):
                    raise Failure(Kind.STORE_FULL, "A batch of its punches is under way.")
                events += uploads.keep_on_hub(state, left_out, self.logs.new_id())
            return events

        events = await journal.admit(uploads.days_of(punches), admission)
        if journal.state.ledger.queued.count:
            self.sender.wake()
        return next((event.new for event in events if isinstance(event, UploadReceived)), 0)

    def _keeps_punches(self, state: State) -> bool:
        return self.sender.settings is NOWHERE and not unsettled_batch(state)

    async def keep_queued(self) -> None:
        """Marks queued punches as kept on the hub, if the company has no destination.

        `receive` does this for uploads at once, so these punches were queued in another way.
        """

        def keep(state: State, now: Now) -> list[Event]:
            if self.sender.settings is not NOWHERE:
                return []
            # A batch that the previous destination never answered is kept too, for the next one.
            if batch := unsettled_batch(state):
                return [BatchDelivered(batch.id, batch.spans, uploads.THE_HUB)]
            queued = spans_of_runs(state.ledger.queued)
            return uploads.keep_on_hub(state, queued, self.logs.new_id())

        for journal in list(self.journals.values()):
            if journal.state.ledger.queued.count:
                await journal.try_decide(keep)

    def owes_kept(self, row: Company) -> bool:
        """Returns whether the kept punches have yet to be queued for the current destination."""
        return row.secret not in ("", self.system_log.state.feed.kept_queued_for)

    async def queue_kept(self, row: Company) -> None:
        """Queues the kept punches for the destination, as fast as the destination takes them."""
        is_complete = True
        for journal in list(self.journals.values()):
            try:
                await self._queue_kept_of(journal, row.first_day)
            except StorageError:
                # One unwritable log must not stop the other machines.
                is_complete = False
        if is_complete:
            await self.system_log.commit(KeptPunchesQueued(row.secret))

    async def _queue_kept_of(self, journal: Journal, first_day: str) -> None:
        # Opening takes the log's lock, and so waits for an upload that is being written.
        await journal.open()
        if uploads.kept_only_on_hub(journal.state.ledger):
            async for rows in journal.recorded(Selection(first_day=first_day)):
                punches = {number: punch for number, punch, _ in rows}
                await journal.decide(partial(uploads.forward_kept_punches, punches))
                self.sender.wake()
                while self.logs.queued_count() > KEPT_QUEUED_MAX:
                    await anyio.sleep(QUEUE_FULL_WAIT_SECONDS)

    async def list_arrivals(self) -> None:
        """Adds newly arrived punches to the listing. Raises `StorageError`."""
        waiting: list[HubJournal] = []
        for journal in [each for each in self.journals.values() if each.is_open]:
            # One damaged or unwritable log must not stop the other machines.
            with suppress(StorageError):
                await self._check_listing(journal)
                if journal.state.arrivals.unlisted:
                    waiting.append(journal)
        if losses.has_loss(self.system_log.state) and all(
            self.log_of(serial).since_loading.is_listing_checked for serial in self.journals
        ):
            # The listing is whole again. The rest of the company's own log is rebuilt as needed.
            await self.system_log.change(partial(losses.end_loss, ""))

        def listing(state: HubState, now: Now) -> list[Event]:
            rows = [
                (journal.serial, arrival)
                for journal in waiting
                for arrival in journal.state.arrivals.unlisted
                if arrival.line > state.feed.listed_through.get(journal.serial, 0)
            ]
            return [PunchesListed(rows[at : at + ROWS_MAX]) for at in range(0, len(rows), ROWS_MAX)]

        if waiting:
            await self.system_log.change(listing)
        for journal in waiting:
            listed_through = self.system_log.state.feed.listed_through
            await journal.forget_listed(listed_through.get(journal.serial, 0))

    async def _check_listing(self, journal: HubJournal) -> None:
        """Restarts a machine's listing if either the listing or the machine's log has lost lines.

        This check runs once after each load of the machine's log, before more punches are stored.
        """
        if journal.since_loading.is_listing_checked:
            return
        async with self._checking_listing:
            for log in (self.system_log, journal):
                if not log.is_open:
                    await log.open()
            feed = self.system_log.state.feed
            if not losses.matches_listing(journal.serial, journal.state, feed):
                await self._restart_listing(journal)
            journal.since_loading.is_listing_checked = True

    async def _restart_listing(self, journal: HubJournal) -> None:
        """Logs which listed punches the machine's log has lost, and then restarts its listing."""
        serial = journal.serial
        if journal.state.arrivals.forgotten:
            await journal.in_turn(partial(journal.load, use_cache=False))
            await journal.save_cache()
        marks = [msgspec.json.encode(serial).decode()]
        read = partial(losses.count_listed, serial, journal.state.arrivals.unlisted)
        listed, _ = await self.system_log.search_backwards(marks, read)
        # The loss is logged first, as the listing is the only record of it.
        await journal.change(partial(losses.note_loss, serial, listed, self.system_log.state.feed))
        await self.system_log.commit(ListingRestarted(serial, dict(listed.days)))
