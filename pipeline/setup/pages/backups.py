"""The window's pages for backing this PC up, and for restoring it.

They do not need the status, so they work also when the data is damaged.
"""

from typing import IO

from starlette.responses import Response

from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.forms import ANY_SIZE
from punchlog.pipeline.pages.screens import backups
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.setup.context import SetupContext
from punchlog.pipeline.setup.pages.context import WindowContext


async def _backups(visit: WindowContext) -> Response:
    return backups.show(visit, visit.window.folder, SystemDisk(), "pc_backups")


async def _restore_page(visit: WindowContext) -> Response:
    # This is imported late, here and below, as most windows never restore.
    from punchlog.pipeline.backup.restoring import has_own_data

    return visit.show("restore", has_own_data=has_own_data(visit.window.folder))


async def _restore(visit: WindowContext) -> str:
    form = visit.form
    if not form.large_file:
        raise UsageError(at_field("file", "Choose the backup's file."))
    with form.large_file as file:
        await visit.do(_restore_from, file, form["passphrase"], "replace" in form)
    return visit.link("/")


def _restore_from(window: SetupContext, file: IO[bytes], passphrase: str, replaces: bool) -> Result:
    from punchlog.pipeline.backup.restoring import restore

    problems: list[str] = []
    pause = window.supervisor.paused(problems)
    result = restore(
        window.folder, file, passphrase, window.progress, replaces=replaces, service_stopped=pause
    )
    result.problems += problems
    return result


PAGES: tuple[Page[WindowContext], ...] = (
    Page(
        "/backups",
        _backups,
        {
            "download": lambda visit: backups.save(visit, visit.window.folder),
            "daily": lambda visit: backups.turn_on(visit, visit.window.folder),
            "now": lambda visit: backups.make_now(visit, visit.window.folder),
            "off": lambda visit: backups.turn_off(visit, visit.window.folder),
        },
    ),
    Page("/restore", _restore_page, {"restore": _restore}, file_bytes_max=ANY_SIZE),
)
