"""Finds which punches a data folder may lack, be it a PC's or that of a company on a hub.

A company's folder on a hub is a special case. The answer depends on the fleet and on the PCs'
heartbeats, which only the hub has. The hub's code is imported inside the functions, so that listing
a PC's punches does not load it.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import convert
from msgspec.structs import replace

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.fleet import Connector
from punchlog.pipeline.queries.listing import missing_on_pc
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.replica import LookupNeeds, Replica, log_in
from punchlog.pipeline.runtime.settings import HUB_MARK
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.status.missing import MissingReason

if TYPE_CHECKING:
    from punchlog.pipeline.queries.timesheets import TimesheetSource
    from punchlog.stages.timesheet.query import TimesheetQuery


def missing_in(store: ReadOnlyStore, chosen: Selection) -> list[MissingReason]:
    """Returns why the chosen punches may be incomplete. `chosen.serial` must not be a name."""
    if not (store.folder.root / HUB_MARK).exists():
        return missing_on_pc(store, chosen)
    return _missing_in_company(store.folder, chosen)


def folder_timesheet(store: ReadOnlyStore, query: "TimesheetQuery") -> "TimesheetSource":
    """Returns what a data folder's timesheet is read from. `query.serial` may be a name."""
    from punchlog.pipeline.queries.timesheets import TimesheetSource

    query = replace(query, serial=query.serial and store.serial_of(query.serial))
    return TimesheetSource(
        query=query,
        folder=str(store.folder.root),
        now=store.now(),
        missing=missing_in(store, query.days),
        missing_around=missing_in(store, query.days_around()),
    )


def _missing_in_company(folder: DataFolder, chosen: Selection) -> list[MissingReason]:
    """Returns the ways in which the company's selected days may be incomplete.

    A running hub is asked directly, as its logs may be up to 15 minutes behind a PC's heartbeat.
    """
    from punchlog.pipeline.actions.submit import submit_to
    from punchlog.pipeline.hub.requests import ListMissing
    from punchlog.pipeline.runtime.requests import Result, ignore_progress

    hub = DataFolder(folder.root.parent.parent)
    if _is_running(hub):
        request = ListMissing(folder.root.name, chosen)
        # If the hub has stopped meanwhile, the result is empty and the logs are read below.
        result = submit_to(hub, request, ignore_progress, lambda *_: Result())
        if "missing" in result.data:
            return convert(result.data["missing"], list[MissingReason])
    return _missing_from_logs(hub, folder, chosen)


def _is_running(hub: DataFolder) -> bool:
    from punchlog.pipeline.actions.submit import try_lock, writer_lock

    lock = writer_lock(hub)
    with suppress(OSError):
        if Path(lock.lock_file).exists():
            if not try_lock(lock):
                return True
            lock.release()
    return False


def _missing_from_logs(
    hub: DataFolder, folder: DataFolder, chosen: Selection
) -> list[MissingReason]:
    from punchlog.stages.hub.missing import CompanyDays
    from punchlog.stages.hub.overview import PcView
    from punchlog.stages.hub.state import HubState

    class HubReplica(Replica):
        state_type = HubState
        state: HubState

    disk = SystemDisk()

    @cache
    def state_of(data: DataFolder, name: str | None) -> HubState:
        replica = HubReplica(log_in(data, disk, name), LookupNeeds())
        replica.load()
        return replica.state

    def view_of(pc: Connector) -> PcView:
        reports = state_of(hub, pc.id).reports
        return PcView(pc, reports, reports.beat, reports.reported_at, None)

    is_in_its_hub = folder.root.parent.name == "companies"
    fleet = (state_of(hub, None) if is_in_its_hub else HubState()).fleet
    days = CompanyDays(fleet, view_of, folder.root.name, chosen, SystemClock().utc())
    serials = [chosen.serial] if chosen.serial else folder.serials(disk)
    return [each for serial in serials for each in days.missing(serial, state_of(folder, serial))]
