"""What the checks have to go on."""

from collections.abc import Callable
from dataclasses import dataclass

from punchlog.adapters.host.folder import DataFolder
from punchlog.events.settings import Settings
from punchlog.pipeline.app import App, World
from punchlog.pipeline.timekeeper import Timekeeper
from punchlog.stages.views.doctor import Check

# Checks are handed in one by one, so those that came before a deadline stand.
Report = Callable[[Check], None]


@dataclass(frozen=True)
class Patient:
    folder: DataFolder
    world: World
    time: Timekeeper
    is_running: bool
    # None when they cannot be read.
    settings: Settings | None
    settings_error: str
    # None when we are not the folder's writer.
    app: App | None
