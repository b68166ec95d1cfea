"""Receives punches from machines that push straight to the hub, with no PC in between."""

from datetime import datetime
from functools import partial

from msgspec.structs import replace

from punchlog.events.machine_users import UserStore
from punchlog.events.machines import InternetFacing, MachineRequests, User
from punchlog.events.punch import Punch, RawRecord
from punchlog.events.settings import Machine
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.reading.inbox import LogInbox
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.stages.hub import backlog
from punchlog.stages.hub.machines import as_machine, protocol_brand
from punchlog.stages.hub.stays import returned_at
from punchlog.stages.ingest.admit import days_needed
from punchlog.stages.ingest.pushes import Push, unseen_in


class DirectInbox(InternetFacing):
    """The relays' inbox on the hub, which passes each call to the machine's company's inbox."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._inboxes: dict[str, LogInbox] = {}
        self._unknown_machines = LogInbox(MachineSet(hub.fleet_logs, lambda: None))
        self._machines: dict[str, list[Machine]] = {}
        # By serial: when the machine came back from another company, once its inbox knows.
        self._returns: dict[str, datetime] = {}
        # The `Hub.changed` event that was current when `_machines` was built.
        self._cached_for: object = None

    def machines(self, brand: str) -> list[Machine]:
        """Returns the active direct machines of one protocol, cached until the fleet changes."""
        if self._cached_for is not self._hub.changed:
            self._cached_for, self._machines = self._hub.changed, {}
            for row in self._hub.fleet.machines.values():
                if row.is_active and row.path == "direct" and row.company in self._hub.companies:
                    machine = replace(as_machine(row), host=row.calls_from)
                    self._machines.setdefault(protocol_brand(row), []).append(machine)
        return self._machines.get(brand, [])

    async def may_speak(self, machine: Machine, sender: str) -> bool:
        return await self._inbox_of(machine).may_speak(machine, sender)

    def now(self, machine: Machine) -> datetime | None:
        return self._inbox_of(machine).now(machine)

    async def store(
        self,
        machine: Machine,
        punches: list[Punch],
        raws: list[RawRecord],
        *,
        is_access: bool = False,
        is_stored: bool = False,
    ) -> None:
        inbox = self._inbox_of(machine)
        await inbox.store(machine, punches, raws, is_access=is_access, is_stored=is_stored)

    async def store_users(self, machine: Machine, users: list[User]) -> None:
        await self._inbox_of(machine).store_users(machine, users)

    def user_store(self, machine: Machine) -> UserStore | None:
        return self._inbox_of(machine).user_store(machine)

    def offer_user_store(self, machine: Machine, store: UserStore) -> None:
        # The machine may have moved from another company.
        for inbox in self._inboxes.values():
            inbox.withdraw_user_store(machine.serial)
        self._inbox_of(machine).offer_user_store(machine, store)

    def withdraw_user_stores(self) -> None:
        for inbox in self._inboxes.values():
            inbox.withdraw_user_stores()

    async def called(
        self, machine: Machine, *, is_busy: bool = False, records: int | None = None
    ) -> MachineRequests:
        return await self._inbox_of(machine).called(machine, is_busy=is_busy, records=records)

    async def heard(self, machine: Machine) -> None:
        await self._inbox_of(machine).heard(machine)

    async def refused(self, machine: Machine, what: str, reason: str) -> None:
        await self._inbox_of(machine).refused(machine, what, reason)

    async def accepted(self, machine: Machine, what: str) -> None:
        await self._inbox_of(machine).accepted(machine, what)

    async def notice(self, brand: str, sender: str, serial: str, advice: str = "") -> None:
        await self._unknown_machines.notice(brand, sender, serial, advice)

    async def note_absence(self) -> None:
        for company_id in list(self._hub.companies):
            await self._inbox(company_id).note_absence(None)

    async def note_silence(self) -> None:
        for company_id in list(self._hub.companies):
            await self._inbox(company_id).note_silence()

    def _inbox_of(self, machine: Machine) -> LogInbox:
        fleet, serial = self._hub.fleet, machine.serial
        inbox, returned = (
            self._inbox(fleet.machines[serial].company),
            returned_at(fleet.stays[serial]),
        )
        if returned and self._returns.get(serial) != returned:
            # Its earlier calls would make the other company's backlog pass for new punches.
            self._returns[serial] = returned
            inbox.forget_calls(serial)
        return inbox

    def _inbox(self, company_id: str) -> LogInbox:
        """Returns the inbox for a company's pushed punches, which is made on first use."""
        if company_id not in self._inboxes:
            divert = partial(self._divert_backlog, company_id)
            machines = self._hub.companies[company_id].machines
            self._inboxes[company_id] = LogInbox(machines, divert=divert)
        return self._inboxes[company_id]

    async def _divert_backlog(self, company_id: str, machine: Machine, push: Push) -> Push:
        """Saves the punches that were made before a move where they belong, and returns the rest.

        Raises `StorageError`, after which the machine sends the whole push again.
        """
        hub, serial = self._hub, machine.serial
        moves = [
            move
            for move in backlog.moves_in(hub.fleet.stays[serial])
            if backlog.may_precede(move, push)
            and serial in hub.companies[move.old.company].journals
        ]
        if not moves:
            return push
        is_shared, names = hub.fleet.machines[serial].is_shared, days_needed(push.punches, [])
        keys = {company_id, *(move.old.company for move in moves)}
        logs = {key: hub.companies[key].log_of(serial) for key in keys}
        for log in logs.values():
            await log.open()

        unseen = rest = unseen_in(push, await logs[company_id].days_at_hand(names))
        for key in sorted(keys - {company_id}):
            days = await logs[key].days_at_hand(names)
            rest = backlog.unknown_to(days, replace(push, punches=rest), is_shared=is_shared)
        taken = set(unseen).difference(rest)
        # Punches that another company has show that the machine is sending its log again.
        idle_at = None if taken else backlog.last_idle(push, logs[company_id].state, hub.now())
        for move in moves:
            log = logs[move.old.company]
            claimed = backlog.claims(rest, move, log.state, idle_at, hub.now(), is_shared=is_shared)
            if claimed:
                await log.admit(names, partial(backlog.admit_backlog, push, claimed, move.old.zone))
                hub.companies[move.old.company].sender.wake()
                taken.update(claimed)
                rest = [punch for punch in rest if punch not in claimed]
        return replace(push, punches=[punch for punch in push.punches if punch not in taken])
