"""Writes a company's punches as CSV. The command line loads this too, so it imports little."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations.csv_layout import COLUMNS, cells, csv_text, escape_formula
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.delivery import public_punches
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.replica import LookupNeeds, Replica, log_in
from punchlog.stages.delivery.listing import Row
from punchlog.stages.hub.stays import BranchHistory
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.shared_numbers import UNMAPPED, PayrollNumbers

HEADINGS = csv_text([(*COLUMNS, "branch", "machine_name")]).encode()
# This many rows take a few milliseconds, after which the hub serves the PCs' requests.
ROWS_AT_ONCE = 500


class PunchFileMachine(Struct, frozen=True):
    """A machine whose punches go into the file."""

    serial: str
    name: str
    history: BranchHistory


class PunchFile(Struct, frozen=True):
    """Describes a CSV file of punches, so that the hub or a command can produce its rows."""

    # The company's data folder.
    folder: str
    sources: list[PunchFileMachine]
    days: Selection
    staff: str
    # The id of the only branch whose punches are wanted, if any, and each branch's name by id.
    branch: str
    branch_names: dict[str, str]
    # Whether anybody is saved in the staff list, which may then map numbers.
    has_staff_list: bool

    def parts(
        self, source: PunchFileMachine, zone: str, rows: list[Row], numbers: PayrollNumbers
    ) -> Iterator[bytes]:
        """Yields CSV in chunks, without held and dismissed punches, which are not for payroll."""
        branch_at, name = source.history.branch_at, escape_formula(source.name)
        tails = {
            branch: (escape_formula(self.branch_names.get(branch, "")), name)
            for branch in source.history.branches
        }
        for start in range(0, len(rows), ROWS_AT_ONCE):
            punches = [
                punch
                for _, punch, state in rows[start : start + ROWS_AT_ONCE]
                if state not in ("held", "dismissed")
                and self.staff in ("", punch.staff)
                and (not self.branch or branch_at(punch.time, punch.offset) == self.branch)
            ]
            public = numbers.applied(source.serial, public_punches(source.serial, zone, punches))
            yield csv_text(
                (*cells(source.serial, each), *tails[branch_at(punch.time, punch.offset)])
                for punch, each in zip(punches, public, strict=True)
            ).encode()

    def read(self) -> Iterator[bytes]:
        """Yields the whole file, read straight from the logs, even while a hub is running."""
        yield HEADINGS
        needs = LookupNeeds(self.days, index=bool(self.staff))
        folder = DataFolder(Path(self.folder))
        numbers = ReadOnlyStore(folder).payroll_numbers() if self.has_staff_list else UNMAPPED
        for source in self.sources:
            log = Replica(log_in(folder, SystemDisk(), source.serial), needs)
            log.load()
            for month in log.months(self.days, self.staff):
                rows = log.month_rows(month, self.days, self.staff)
                yield from self.parts(source, log.state.profile.zone, rows, numbers)
