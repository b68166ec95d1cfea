"""The running hub: the fleet's log, a log for each PC, and each company's logs and sender."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

import anyio
import msgspec

from punchlog.adapters.data_folder.daily_backup import load_daily_backup
from punchlog.adapters.data_folder.layout import DataFolder, finish_any_restore
from punchlog.adapters.destinations.registry import decode_destination
from punchlog.events.clock import EARLIEST
from punchlog.events.facts import Event
from punchlog.events.failures import PunchlogError, StorageError, UsageError
from punchlog.events.fleet import Audited, CompanySaved, Connector, MachineRow, MachineSaved
from punchlog.events.machine_rules import SupportsMachineRules
from punchlog.events.protocol import HeartbeatRequest, HeldStamps
from punchlog.events.settings import AnyDestination
from punchlog.pipeline.hub.company import NOWHERE, HubCompany
from punchlog.pipeline.hub.logs import HubJournal, for_each_concurrently
from punchlog.pipeline.hub.vault import PEPPER, Vault
from punchlog.pipeline.runtime.logs import LogSet, World
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.guards import Nonces, PairingCodeLimiter
from punchlog.stages.hub.machine_rules import with_current_serials
from punchlog.stages.hub.missing import CompanyDays
from punchlog.stages.hub.overview import HubOverview, PcView
from punchlog.stages.ingest.waiting import Selection

E = TypeVar("E", bound=Event)


class PcRuntime:
    """The hub's live state for one paired PC: its log, its used nonces and its last heartbeat."""

    def __init__(self, log: HubJournal, started: datetime) -> None:
        self.log = log
        reports = log.state.reports
        self.nonces = Nonces(started.timestamp(), reports.nonces)
        self.beat: HeartbeatRequest | None = reports.beat
        self.seen_at: datetime | None = reports.reported_at
        self.reporting_since: datetime | None = None
        self.beat_signed_at = 0.0
        self.lock = anyio.Lock(fast_acquire=True)


class Hub:
    """Holds all the hub's open logs and secrets, and is the one place that changes the fleet."""

    def __init__(self, folder: DataFolder, world: World) -> None:
        self.folder = folder
        self.world = world
        # The system log here is the fleet's, and each PC has one of the other logs.
        self.fleet_logs = LogSet(folder, world, HubJournal)
        self.vault = Vault(folder, world.disk)
        self.started = self.now()
        self.is_serving = False
        # Setting this makes the server drain.
        self.stopping = anyio.Event()
        self.companies: dict[str, HubCompany] = {}
        self.pcs: dict[str, PcRuntime] = {}
        # This is set at each change of a company or a machine, and then replaced by a new event.
        self.changed = anyio.Event()
        self._changing = anyio.Lock()
        self.comparison_lock = anyio.Lock(fast_acquire=True)
        self.code_limiter = PairingCodeLimiter()

    @property
    def fleet(self) -> Fleet:
        return self.fleet_logs.system_log.state.fleet

    def now(self) -> datetime:
        return self.world.clock.utc()

    def new_id(self, prefix: str) -> str:
        return f"{prefix}_{self.world.random.getrandbits(48):012x}"

    def log_sets(self) -> list[LogSet[HubJournal]]:
        """Returns the fleet's logs, and each company's."""
        return [self.fleet_logs, *(company.logs for company in self.companies.values())]

    def machine_log(self, row: MachineRow) -> HubJournal:
        """Returns the log that the row's company keeps of this machine."""
        return self.companies[row.company].log_of(row.serial)

    async def pc(self, row: Connector) -> PcRuntime:
        """Returns a PC's live state, opening its log if need be.

        Raises `StorageError` if the log cannot be opened, as a replayed request could then pass.
        """
        if row.id not in self.pcs:
            log = self.fleet_logs.log_of(row.id)
            await log.open()
            self.pcs.setdefault(row.id, PcRuntime(log, self.started))
        return self.pcs[row.id]

    async def change(
        self, decision: Callable[[Fleet], Sequence[E]], secrets: Mapping[str, str] = {}
    ) -> Sequence[E]:
        """Runs `decision` on the fleet, commits its events as one atomic step, and returns them.

        `secrets` are saved in the vault first. `decision` may add those that its events name.
        """
        async with self._changing:
            with anyio.CancelScope(shield=True):
                events = decision(self.fleet)
                _check_readable(events)
                if events and secrets:
                    await self.vault.add(secrets, self.fleet.secrets())
                before = {
                    (old.company, old.serial)
                    for event in events
                    if isinstance(event, MachineSaved)
                    and (old := self.fleet.machine(event.row.serial))
                }
                await self.fleet_logs.system_log.commit(*events)
                await self._propagate(events, before)
        return events

    async def audit(self, by: str, company_id: str, text: str) -> None:
        """Adds an entry to the audit trail, for an act that changes nothing in the fleet."""
        await self.change(lambda fleet: [Audited(text, by=by, company=company_id)])

    def announce(self) -> None:
        """Wakes the tasks that wait for a company or a machine to change."""
        self.changed.set()
        self.changed = anyio.Event()

    def overview(self, actor: Actor) -> HubOverview:
        """Returns the hub's state for the views, with the PCs and logs that `actor` may see."""
        companies = {key: company for key, company in self.companies.items() if actor.sees(key)}
        logs = {key: company.logs for key, company in companies.items()}
        if not actor.company:
            logs[""] = self.fleet_logs
        now = self.now()
        daily_backup = load_daily_backup(self.folder.around_hub, self.world.disk)
        return HubOverview(
            now=now,
            daily_backup=None if actor.company else daily_backup,
            listening_since=self.started if self.is_serving else None,
            has_clock_gone_back=any(
                pc.nonces.is_stuck(now.timestamp()) for pc in self.pcs.values()
            ),
            is_code_being_guessed=self.code_limiter.are_many(self.world.clock.monotonic()),
            fleet=self.fleet,
            pcs={
                row.id: self.view_of(row)
                for row in self.fleet.connectors.values()
                if row.company in companies
            },
            logs={key: company.states() for key, company in companies.items()},
            own=HubJournal.state_type() if actor.company else self.fleet_logs.system_log.state,
            unsaved=[(key, fault) for key in logs for fault in logs[key].unsaved().values()],
            agreed={pair for each in companies.values() for pair in each.agreed_on_losses()},
            shared_numbers={key: each.shared_numbers() for key, each in companies.items()},
        )

    def view_of(self, row: Connector) -> PcView:
        pc, reports = self.pcs.get(row.id), self.fleet_logs.log_of(row.id).state.reports
        live = (pc.beat, pc.seen_at, pc.reporting_since) if pc else (None, None, None)
        return PcView(row, reports, *live)

    def _history_on_pcs(self, company_id: str, serial: str) -> list[tuple[str, str]]:
        days = CompanyDays(self.fleet, self.view_of, company_id, Selection(), self.now())
        return days.older_days(serial)

    def read_to(self, row: MachineRow) -> datetime | None:
        """Returns the time up to which the machine was read before its present PC had it.

        The present PC's own reports are left out, as they could hide a gap from before it came.
        """
        state = self.machine_log(row).state
        report = state.arrivals.vouched
        is_from_present_pc = report and report.connector == row.connector
        watermark = state.arrivals.inherited if is_from_present_pc else state.watermarks.caught_up
        # An earlier PC may have read punches, and failed before it reported any as complete.
        had_earlier_pc = any(pc.company == row.company for pc in self.former_pcs(row))
        return watermark or (row.since if had_earlier_pc else None)

    def former_pcs(self, row: MachineRow) -> list[Connector]:
        return [self.fleet.connectors[key] for key in row.former if key in self.fleet.connectors]

    def held_before(self, row: MachineRow) -> list[HeldStamps]:
        """Returns the stamps that the machine's earlier PCs last reported as held for its clock."""
        beats = [self.view_of(pc).beat for pc in self.former_pcs(row) if pc.id != row.connector]
        return [
            HeldStamps(each.first, each.last, each.shift)
            for beat in filter(None, beats)
            for each in beat.waiting
            if (each.state, each.reason) == ("held", "clock")
            and self.fleet.machine(each.machine) is row
        ]

    async def open(self) -> None:
        if self.started < EARLIEST:
            raise PunchlogError(
                "This computer's date is wrong, and every PC would copy it. Set it."
            )
        await self.fleet_logs.system_log.open()
        if not self.vault.get(PEPPER):
            if self.fleet.secrets() - {""}:
                raise PunchlogError(
                    f"{self.folder.sealed('vault')} is missing, and with it every password. "
                    "Put it back from a backup."
                )
            await self.vault.add({PEPPER: f"{self.world.random.getrandbits(256):064x}"}, ())
        await for_each_concurrently(self.fleet.companies, self._open_company)
        await for_each_concurrently(self.fleet.connectors.values(), self._open_pc)

    async def _open_company(self, company_id: str) -> None:
        await self._update_company(company_id, None, "")
        with suppress(StorageError):
            await self.companies[company_id].list_arrivals()

    async def _open_pc(self, row: Connector) -> None:
        with suppress(StorageError):
            await self.pc(row)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            for company in self.companies.values():
                # An up-to-date listing will show if a machine's log is cut while the hub is down.
                with suppress(StorageError):
                    await company.list_arrivals()
                await company.sender.close()
                await company.logs.close()
            await self.fleet_logs.close()

    async def _propagate(self, events: Sequence[Event], before: set[tuple[str, str]]) -> None:
        """Updates the logs of the companies that the fleet's new events concern.

        `before` has the company and serial that each changed machine had until now. If a crash
        interrupts this, `open` catches those logs up at the next start.
        """
        touched: dict[str, set[str]] = {}
        by = ""
        for company_id, serial in before:
            touched.setdefault(company_id, set()).add(serial)
        for event in events:
            if isinstance(event, CompanySaved | MachineSaved):
                serials, by = touched.setdefault(event.company, set()), event.by
                if isinstance(event, MachineSaved):
                    serials.add(event.row.serial)
        await for_each_concurrently(
            touched, lambda key: self._update_company(key, touched[key], by)
        )
        if touched:
            self.announce()

    async def _update_company(self, company_id: str, serials: set[str] | None, by: str) -> None:
        """Opens a company if need be, and updates these machines (None: all) from the fleet."""
        rows, company = self.fleet.machines_in(company_id), self.companies.get(company_id)
        if company is None:
            folder = DataFolder(self.folder.root / "companies" / company_id)
            company = self.companies[company_id] = HubCompany(folder, self.world)
            company.sender.history_on_pcs = partial(self._history_on_pcs, company_id)
            await company.open([row.serial for row in rows])
        if serials is None:
            serials = {*company.journals, *(row.serial for row in rows)}
        company.first_day = self.fleet.companies[company_id].first_day
        await company.apply(self._destination(company_id), rows, self.fleet.stays, serials, by)

    def _destination(self, company_id: str) -> AnyDestination:
        """Returns a company's destination settings from the vault, or `NOWHERE`."""
        if not (name := self.fleet.companies[company_id].secret):
            return NOWHERE
        if not (stored := self.vault.get(name)):
            raise PunchlogError("The vault is older than the log. Restore both from one backup.")
        destination = decode_destination(stored)
        if isinstance(destination, SupportsMachineRules):
            return with_current_serials(destination, self.fleet)
        return destination


def _check_readable(events: Sequence[Event]) -> None:
    """Raises `UsageError` for an event that could be written but not read back.

    A value past a field's limit would otherwise be logged, and then stop every replay.
    """
    try:
        for event in events:
            msgspec.json.decode(msgspec.json.encode(event), type=type(event))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"A value cannot be stored: {error}.") from None


@asynccontextmanager
async def open_hub(folder: DataFolder, world: World) -> AsyncIterator[Hub]:
    finish_any_restore(folder.around_hub)
    hub = Hub(folder, world)
    try:
        await hub.open()
        yield hub
    finally:
        await hub.close()
