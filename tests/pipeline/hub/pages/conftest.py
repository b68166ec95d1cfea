import shutil

import anyio.to_thread
import pytest

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations.csv_file import CsvDestination
from punchlog.pipeline.hub import passwords
from punchlog.pipeline.queries.store import ReadOnlyStore
from tests.support.hub import VirtualHub


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    """The virtual loop has no threads."""

    async def at_once(work, *arguments, **options):
        return work(*arguments)

    monkeypatch.setattr(anyio.to_thread, "run_sync", at_once)
    monkeypatch.setattr(passwords, "_COST", "2:1:1")


@pytest.fixture(autouse=True)
def untried_csv_files(monkeypatch):
    """The trial of a new file looks for its folder on the real disk, and this hub's is virtual."""

    async def passes(self, *_):
        pass

    monkeypatch.setattr(CsvDestination, "check_access", passes)


@pytest.fixture(autouse=True)
def timesheets_from_a_copy(monkeypatch, tmp_path):
    """A timesheet is read from the real disk, so a company's virtual folder is copied there."""
    hubs, make_hub, make_store = [], VirtualHub.__init__, ReadOnlyStore.__init__

    def new_hub(self, *arguments):
        make_hub(self, *arguments)
        hubs.append(self)

    def new_store(self, folder, *arguments):
        if hubs and folder.root.is_relative_to(hubs[-1].folder.root):
            shutil.rmtree(copy := tmp_path / "company", ignore_errors=True)
            hubs[-1].disk.dump(folder.root, copy)
            folder = DataFolder(copy)
        make_store(self, folder, *arguments)

    monkeypatch.setattr(VirtualHub, "__init__", new_hub)
    monkeypatch.setattr(ReadOnlyStore, "__init__", new_store)
