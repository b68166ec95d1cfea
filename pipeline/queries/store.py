"""Reads a data folder without its lock, so it works beside the service."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property

from punchlog.adapters.data_folder.daily_backup import load_daily_backup
from punchlog.adapters.data_folder.ipc import running_service
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.platform.pairing_record import load_pairing_record
from punchlog.adapters.store.writer import storage_error
from punchlog.events.failures import StorageError, StorageOutage, UsageError
from punchlog.events.problems import remedy
from punchlog.events.settings import Platform, Settings
from punchlog.pipeline.runtime.replica import (
    NO_CACHE,
    SEGMENTS_WORTH_TELLING,
    LookupNeeds,
    Replica,
    log_in,
)
from punchlog.pipeline.runtime.settings import HUB_MARK, find_serial, load_settings
from punchlog.stages.features.pairing import unlisted
from punchlog.stages.office import Office
from punchlog.stages.people.shared_numbers import PayrollNumbers
from punchlog.stages.state import State


class ReadOnlyStore:
    """Read-only access to a data folder's settings and logs, each loaded when first needed."""

    def __init__(
        self,
        folder: DataFolder,
        needs: LookupNeeds | None = None,
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.folder = folder
        self._disk = SystemDisk()
        self._needs = needs or LookupNeeds()
        self._warn = warn
        self._segments_replayed = 0
        self._replicas: dict[str | None, Replica] = {}

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.folder, self._disk)

    def replica(self, serial: str | None) -> Replica:
        """Returns a machine's log, or the system log for None, loaded on first use."""
        if serial not in self._replicas:
            log = log_in(self.folder, self._disk, serial)
            replica = Replica(log, self._needs, self._note_no_cache)
            try:
                replica.load()
            except OSError as error:
                raise storage_error(error, self.folder.log_of(serial)) from error
            self._replicas[serial] = replica
        return self._replicas[serial]

    def _note_no_cache(self, segments: int) -> None:
        before = self._segments_replayed
        self._segments_replayed += segments
        if before < SEGMENTS_WORTH_TELLING <= self._segments_replayed:
            self._warn(
                f"{NO_CACHE} The answer is the same, but slower. "
                f"{remedy('remake_cache', cache=self.folder.cache)}"
            )

    def replicas(self, typed: str | None) -> list[Replica]:
        """Returns the log of the machine that a person named, or else every machine's log."""
        serials = [self.serial_of(typed)] if typed else self.serials()
        return [self.replica(serial) for serial in serials]

    def serials(self) -> list[str]:
        """Returns the serials of the machines that have a log."""
        return self.folder.serials(self._disk)

    def payroll_numbers(self) -> PayrollNumbers:
        """Returns the numbers that the staff list maps, or that several people have had."""
        profiles = {each.serial: each.state.profile for each in self.replicas(None)}
        return PayrollNumbers(self.replica(None).state.people.saved, profiles, None)

    def now(self) -> datetime:
        """Returns the running service's time, which may be trusted time, or else the PC's."""
        service = running_service(self.folder)
        return SystemClock().utc() + timedelta(seconds=service.ahead_seconds if service else 0)

    def serial_of(self, typed: str) -> str:
        """Returns the serial for a typed name or serial, even of a removed machine with a log."""
        try:
            return find_serial(typed, {m.serial: m.name for m in self.settings.machines})
        except UsageError:
            names = {each.serial: each.state.profile.name for each in self.replicas(None)}
            return find_serial(typed, {m.serial: m.name for m in self.settings.machines} | names)

    def office(self) -> Office:
        """Returns the data folder's present state in the form that views take."""
        service = running_service(self.folder)
        office = Office(now=self.now(), pc=State(), machines={})
        office.is_running = service is not None
        office.unsaved = service.unsaved if service else {}
        if self._disk.stat(self.folder.set_aside_rows):
            office.set_aside_rows = str(self.folder.set_aside_rows)
        office.daily_backup = load_daily_backup(self.folder, self._disk)
        is_paired = False
        try:
            settings = load_settings(self.folder, self._disk, bool(service and service.machines))
            # A hub's company has no settings file, and its logs say what it has.
            if not self._disk.stat(self.folder.root / HUB_MARK):
                office.listed, office.destination = settings.machines, settings.destination.label
                office.destination_settings = settings.destination
                is_paired = isinstance(settings.destination, Platform)
        except UsageError as error:
            if not service:
                raise
            office.settings_error = str(error)
        listed = [machine.serial for machine in office.listed or ()]
        for serial in dict.fromkeys([*listed, *self.folder.serials(self._disk, listed), ""]):
            try:
                replica = self.replica(serial or None)
                state, office.unlogged_gaps[serial] = replica.state, replica.gaps
            except StorageError as error:
                state = State()
                office.unsaved[serial] = StorageOutage(error.kind, str(error), office.now)
            if serial:
                office.machines[serial] = state
            else:
                office.pc = state
        if is_paired and (pairing_record := load_pairing_record(self.folder, self._disk)):
            office.unlisted = unlisted(pairing_record.listing, office.machines)
        return office
