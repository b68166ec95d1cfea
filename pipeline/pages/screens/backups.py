"""The screen that saves a backup and sets up the daily ones, in the window and on the hub.

The work's modules are imported when a form is sent, as most runs of either site never need them.
"""

from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from punchlog.adapters.data_folder.daily_backup import load_daily_backup
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.events import backup
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.ports import Disk
from punchlog.events.problems import at_field
from punchlog.pipeline.console import explain_error
from punchlog.pipeline.pages.context import PageContext
from punchlog.pipeline.pages.forms import Form, whole_number
from punchlog.pipeline.pages.rendering import download_headers
from punchlog.pipeline.runtime.requests import Result, ignore_progress
from punchlog.stages.hub.access import NotFound


def show(visit: PageContext, folder: DataFolder, disk: Disk, template: str) -> Response:
    """Shows the screen, or sends the backup that this session has just made."""
    made = visit.session.backup_file
    if visit.asked("file"):
        if not (made and made.exists()):
            raise NotFound("That backup has been sent already. Save another.")
        return FileResponse(
            made,
            headers=download_headers(f"punchlog-{visit.now():%Y-%m-%d}.backup"),
            media_type="application/octet-stream",
            background=BackgroundTask(made.unlink, missing_ok=True),
        )
    if visit.asked("download") and made:
        visit.download = visit.here(file=1)
    return visit.show(template, daily=load_daily_backup(folder, disk), limits=backup)


async def save(visit: PageContext, folder: DataFolder) -> str:
    from punchlog.pipeline.backup.making import back_up_for_download

    work = partial(back_up_for_download, folder, _new_passphrase(visit.form), ignore_progress)
    visit.session.backup_file = Path((await _do(visit, work)).data["file"])
    return visit.here(download=1)


async def turn_on(visit: PageContext, folder: DataFolder) -> None:
    from punchlog.pipeline.backup import daily

    form = visit.form
    # Windows' "Copy as path" puts quotes around it.
    into, keep = Path(form["folder"].strip().strip('"')), whole_number(form["keep"].strip())
    passphrase = _new_passphrase(form)
    await _do(visit, partial(daily.turn_on, folder, into, keep, passphrase, ignore_progress))


async def make_now(visit: PageContext, folder: DataFolder) -> None:
    from punchlog.pipeline.backup import daily

    await _do(visit, partial(daily.make_now, folder, ignore_progress))


async def turn_off(visit: PageContext, folder: DataFolder) -> None:
    from punchlog.pipeline.backup import daily

    await _do(visit, partial(daily.turn_off, folder))


def _new_passphrase(form: Form) -> str:
    if form["passphrase"] != form["again"]:
        raise UsageError(at_field("again", "Type the same passphrase in both boxes."))
    return form["passphrase"]


async def _do(visit: PageContext, work: "partial[Result]") -> Result:
    try:
        return visit.report(await run_sync(work, abandon_on_cancel=True))
    except OSError as error:
        raise PunchlogError(explain_error(error)) from error
