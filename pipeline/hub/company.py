"""One company: a data folder like a PC's, whose source is uploads, and the PC's own sender."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from punchlog.events.clock import Now
from punchlog.events.company import KeptPunchesQueued, PunchesListed, UploadReceived
from punchlog.events.facts import ROWS_MAX, BatchDelivered, Event, PunchesResent
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.fleet import Company, MachineRow
from punchlog.events.punch import Punch
from punchlog.events.settings import AnyDestination, Machine, Platform, Settings
from punchlog.pipeline.hub.logs import HubJournal, HubLogs
from punchlog.pipeline.service.inbox import UNDELIVERED_MAX
from punchlog.pipeline.settings import HUB_MARK
from punchlog.stages.decisions import configure
from punchlog.stages.decisions.novelty import Days
from punchlog.stages.decisions.recording import recorded_in
from punchlog.stages.decisions.send import unsettled
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.hub.machines import spoken_brand
from punchlog.stages.hub.state import HubState
from punchlog.stages.hub.uploads import (
    THE_HUB,
    admit_upload,
    days_of,
    kept_here,
    only_here,
    send_on,
)
from punchlog.stages.runs import spans_of_runs
from punchlog.stages.state import State


class Nowhere(Platform, frozen=True):
    """No destination has been chosen."""

    @property
    def label(self) -> str:
        return THE_HUB


NOWHERE = Nowhere("", "")


class CompanyApp(HubLogs):
    undelivered_max = UNDELIVERED_MAX
    # The hub gives up no punch for its age.
    expires_parked = False

    async def open(self) -> None:
        disk, self.settings = self.world.disk, Settings(NOWHERE)
        # On a full disk the company must still exist. Its own log reports the fault.
        with suppress(OSError):
            if not disk.stat(self.folder.root / HUB_MARK):
                disk.make_folder(self.folder.root)
                disk.write(self.folder.root / HUB_MARK, 0, b"", sync=True)
        with suppress(StorageError):
            await self.pc.open()
        await self._open_logs(self.folder.serials(disk))

    async def apply(
        self, destination: AnyDestination, rows: list[MachineRow], changed: Iterable[str], by: str
    ) -> None:
        """`rows` are all its machines, and `changed` the serials of those to look at again."""
        serials = list(changed)
        await self._open_logs(serials)
        machines = tuple(_as_machine(row) for row in rows if row.is_active)
        self.settings = Settings(destination, machines=machines)
        # The fleet's log lists the machines, of which there may be thousands.
        with suppress(StorageError):
            await self.pc.decide(partial(configure.pc, replace(self.settings, machines=())))
        await self._record_machines(serials, by)

    def states(self) -> dict[str, HubState]:
        return {"": self.pc.state} | {serial: self.log_of(serial).state for serial in self.journals}

    async def receive(self, row: MachineRow, received: UploadReceived, punches: list[Punch]) -> int:
        """Returns how many were new, after fsync. Raises `Failure`."""
        journal = self.log_of(row.serial)
        if not journal.state.profile.configured:
            await journal.decide(partial(configure.machine, _as_machine(row), ""))

        def admission(state: State, days: Days, now: Now) -> list[Event]:
            events = admit_upload(received, punches, state, days, now)
            if events and state.ledger.queued.count >= self.undelivered_max:
                raise Failure(Kind.STORE_FULL, "Too many of its punches wait for the destination.")
            if events and self._keeps_punches(state):
                first, new = state.ledger.next_number, recorded_in(events)
                events += kept_here(state, [(first, first + new - 1)], self.new_id())
            return events

        events = await journal.admit(days_of(punches), admission)
        if journal.state.ledger.queued.count:
            self.sender.wake()
        return next((event.new for event in events if isinstance(event, UploadReceived)), 0)

    def _keeps_punches(self, state: State) -> bool:
        return self.settings.destination is NOWHERE and not unsettled(state)

    async def keep_queued(self) -> None:
        """With no destination: settles what did not come by upload."""

        def keep(state: State, now: Now) -> list[Event]:
            if self.settings.destination is not NOWHERE:
                return []
            # What the last destination never answered for is kept too, and goes to the next.
            if flight := unsettled(state):
                return [BatchDelivered(flight.id, flight.spans, THE_HUB)]
            return kept_here(state, spans_of_runs(state.ledger.queued), self.new_id())

        for journal in list(self.journals.values()):
            if journal.state.ledger.queued.count:
                with suppress(StorageError):
                    await journal.decide(keep)

    async def send_kept(self, row: Company, by: str) -> int:
        """Queues the punches that no destination has had, and returns how many."""
        queued = 0
        if row.secret in ("", self.pc.state.feed.kept_queued_for):
            return queued
        for journal in list(self.journals.values()):
            # Waits for an upload that is being written.
            await journal.open()
            if only_here(journal.state.ledger):
                async for rows in journal.recorded(Selection(first_day=row.first_day)):
                    punches = {number: punch for number, punch, _ in rows}
                    events = await journal.decide(partial(send_on, punches, by))
                    queued += sum(len(e.punches) for e in events if isinstance(e, PunchesResent))
        await self.pc.commit(KeptPunchesQueued(row.secret))
        self.sender.wake()
        return queued

    async def list_arrivals(self) -> None:
        """Raises `StorageError`."""
        waiting: list[HubJournal] = [
            journal
            for serial in self.journals
            if (journal := self.log_of(serial)).state.arrivals.unlisted
        ]

        def listing(state: HubState, now: Now) -> list[Event]:
            rows = [
                (journal.serial, arrival)
                for journal in waiting
                for arrival in journal.state.arrivals.unlisted
                if arrival.line > state.feed.listed_through.get(journal.serial, 0)
            ]
            return [PunchesListed(rows[at : at + ROWS_MAX]) for at in range(0, len(rows), ROWS_MAX)]

        if waiting:
            await self.pc.change(listing)
        for journal in waiting:
            through = self.pc.state.feed.listed_through.get(journal.serial, 0)
            journal.state.arrivals.forget_through(through)


def _as_machine(row: MachineRow) -> Machine:
    """The hub cannot ask a PC's machine for anything, so to the hub it is as a file."""
    brand = spoken_brand(row) if row.path == "direct" else "file"
    return Machine(brand, row.serial, row.name, zone=row.zone)
