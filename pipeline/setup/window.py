"""What each operation is given, and the list of those that the page may call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.platform.bond import load_bond
from punchlog.events.failures import UsageError
from punchlog.pipeline.actions.requests import Progress, Request, Result, Sync, unwatched
from punchlog.pipeline.actions.submit import submit
from punchlog.pipeline.setup.keeper import Keeper

F = TypeVar("F", bound=Callable[..., Result])

# The page can call these and no others. Their annotations check what it sends.
OFFERED: dict[str, Callable[..., Result]] = {}


def offered(operation: F) -> F:
    OFFERED[operation.__name__] = operation
    return operation


@dataclass
class Window:
    folder: DataFolder
    keeper: Keeper
    by: str
    # The platform's, if the command was given it.
    url: str = ""
    progress: Progress = unwatched

    @property
    def is_paired(self) -> bool:
        return load_bond(self.folder, SystemDisk()) is not None

    def ask(self, request: Request) -> Result:
        result = submit(self.folder, replace(request, by=self.by), self.progress)
        if result.usage_error:
            raise UsageError(result.usage_error)
        return result

    def ask_and_send(self, request: Request) -> Result:
        """For a request that queues punches, which with no service nobody else would send."""
        result = self.ask(request)
        if self.keeper.reader() == "nobody":
            result.problems += self.ask(Sync()).problems
        return result


def to_save(name: str, data: bytes) -> dict[str, object]:
    """The page saves it, so that nothing is written to a user's folder with our rights."""
    return {"file": {"name": name, "data": data}}
