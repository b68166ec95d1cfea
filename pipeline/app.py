"""An office PC's application: its logs, machines and sender, put together from its settings.

The service, the commands and the tests all start it with `open_app`.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from msgspec.structs import replace

from punchlog.adapters.data_folder.daily_backup import load_daily_backup
from punchlog.adapters.data_folder.layout import DataFolder, finish_any_restore
from punchlog.adapters.platform.pairing_record import PairingRecord, load_pairing_record
from punchlog.events.clock import Now
from punchlog.events.facts import Event
from punchlog.events.failures import StorageError, UsageError
from punchlog.events.problems import advise
from punchlog.events.settings import Machine, Settings
from punchlog.pipeline.reading.read import retry_undecoded
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import LogSet, MachineSet, World
from punchlog.pipeline.runtime.settings import HUB_MARK, settings_stamp, settings_with
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.features.pairing import continue_from_previous_pc, unlisted
from punchlog.stages.ingest import configure, gaps
from punchlog.stages.office import Office
from punchlog.stages.state import State


class App:
    """The running application of an office PC. The caller holds the data folder's lock.

    Code that needs only `logs`, `machines` or `sender` takes that part, and the hub can use it too.
    """

    def __init__(self, folder: DataFolder, world: World) -> None:
        self.folder = folder
        self.world = world
        self.logs = LogSet(folder, world, Journal)
        self.time, self.system_log = self.logs.time, self.logs.system_log
        self.journals = self.logs.journals
        self.settings = Settings()
        self.settings_error = ""
        self.sender = Sender(self.logs, self.settings.destination)
        self.machines = MachineSet(self.logs, self.sender.wake, self._configure)
        self.pairing_record: PairingRecord | None = None
        self.platform_lock = anyio.Lock()
        self.handover_lock = anyio.Lock()
        self._settings_lock = anyio.Lock()

    async def load_settings(self, *, by: str = "") -> None:
        """Reads the settings, opens each machine's log, and records what has changed.

        Raises `UsageError`, and then the last good settings stay in force.
        """
        disk = self.world.disk
        async with self._settings_lock:
            stamp = settings_stamp(self.folder, disk)
            await self.system_log.try_open()
            recorded = self.system_log.state.pc.configured
            had_any = bool(self.settings.machines or (recorded and recorded.settings["machines"]))
            pairing_record = await disk.offload(lambda: load_pairing_record(self.folder, disk))
            load = partial(settings_with, pairing_record, self.folder, disk, had_any)
            settings = await disk.offload(load)
            listed = [machine.serial for machine in settings.machines]
            _check_spelling(listed, self.journals)
            await self._open_logs([*self.folder.serials(disk, [*listed, *self.journals]), *listed])
            machines = tuple(map(self._with_zone, settings.machines))
            self.settings, self.settings_error = replace(settings, machines=machines), ""
            self.pairing_record = pairing_record
            self.machines.listed, self.machines.settings_stamp = machines, stamp
            self.sender.settings, self.logs.attendance = settings.destination, settings.attendance
            self.sender.unlisted = (
                unlisted(pairing_record.listing, self.journals) if pairing_record else frozenset()
            )
            await self.system_log.try_decide(partial(configure.pc, self.settings))
            for serial, journal in self.journals.items():
                await journal.try_decide(partial(self._configure, self.machines.find(serial), by))
            await self.note_log_ends()

    async def note_log_ends(self) -> None:
        """Records in the PC's log where each machine's log ends, so that truncation is noticed."""
        ends = {
            serial: gaps.end_of(journal.state, journal.head[0])
            for serial, journal in self.journals.items()
            if journal.is_open and not journal.unsaved
        }
        if gaps.note_ends(ends, self.system_log.state):
            await self.system_log.try_decide(lambda state, now: gaps.note_ends(ends, state))

    def office(self, *, is_running: bool) -> Office:
        """Returns the PC's present state in the form that views take."""
        return Office(
            now=self.time.utc(),
            pc=self.system_log.state,
            machines=self.logs.states(),
            is_running=is_running,
            unsaved=self.logs.unsaved(),
            listed=self.settings.machines,
            destination=self.settings.destination.label,
            destination_settings=self.settings.destination,
            settings_error=self.settings_error,
            unlisted=self.sender.unlisted,
            daily_backup=load_daily_backup(self.folder, self.world.disk),
        )

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.sender.close()
            await self.note_log_ends()
            await self.logs.close()

    def _with_zone(self, machine: Machine) -> Machine:
        """Fills in a missing time zone with the one that the PC had when the machine was added."""
        if machine.zone:
            return machine
        recorded = self.journals[machine.serial].state.profile.known_zone
        return replace(machine, zone=recorded or self.world.clock.zone())

    async def _open_logs(self, serials: Iterable[str]) -> None:
        for serial in serials:
            if serial not in self.journals:
                self.logs.log_of(serial).noted_end = self.system_log.state.pc.log_ends.get(serial)
            # One damaged or unwritable log must not stop the other machines.
            await self.journals[serial].try_open()

    def _configure(self, machine: Machine | None, by: str, state: State, now: Now) -> list[Event]:
        """Returns the events that record a machine's settings, or its removal.

        They go in one write, so that no crash leaves a platform's machine without its start.
        """
        events = configure.machine(machine, by, state, now)
        # A platform that takes a machine away gives it to another PC, which reads on from here.
        if events and not machine and not self.pairing_record:
            return [*events, *gaps.on_removal(state, now)]
        if machine and self.pairing_record:
            for listed in self.pairing_record.listing.machines:
                if machine.has_serial(listed.serial):
                    return events + continue_from_previous_pc(listed, machine.zone, state, now)
        return events


def _check_spelling(listed: list[str], journals: dict[str, Journal]) -> None:
    """Refuses a serial that differs only in case from one whose log is open.

    On Windows and macOS, the two spellings would be two writers of one log.
    """
    open_as = {serial.casefold(): serial for serial in journals}
    for serial in listed:
        if serial not in journals and (other := open_as.get(serial.casefold())):
            raise UsageError(f"The serial {other} has become {serial}. Restart punchlog for that.")


@asynccontextmanager
async def open_app(folder: DataFolder, world: World, *, by: str = "") -> AsyncIterator[App]:
    if world.disk.stat(folder.root / HUB_MARK):
        raise UsageError(advise(f"{folder.root} is a hub's.", "use_hub_commands"))
    finish_any_restore(folder)
    app = App(folder, world)
    await app.load_settings(by=by)
    try:
        for journal in app.journals.values():
            with suppress(StorageError):
                await retry_undecoded(app.logs, journal)
        yield app
    finally:
        await app.close()
