"""The hub's page for backups, which only those who run the whole hub may open."""

from starlette.responses import Response

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.pipeline.http_requests import client_address
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.screens import backups


def _folder(visit: HubContext) -> DataFolder:
    """Returns the folder that is backed up, if this person may do that."""
    visit.actor.must_run_the_hub()
    visit.actor.must_be_no_reader()
    return visit.hub.folder.around_hub


async def _folder_after_password(visit: HubContext) -> DataFolder:
    """As `_folder`, with the password again, as someone else may be at a signed-in screen."""
    folder, sender = _folder(visit), client_address(visit.request)
    if not await visit.sessions.account_of(visit.actor.name, visit.form["password"], sender):
        raise UsageError(at_field("password", "That is not your password."))
    return folder


async def _backups(visit: HubContext) -> Response:
    return backups.show(visit, _folder(visit), visit.hub.world.disk, "hub_backups")


async def _download(visit: HubContext) -> str:
    onward = await backups.save(visit, await _folder_after_password(visit))
    await visit.hub.audit(visit.actor.name, "", "Saved a backup of the hub")
    return onward


async def _turn_on(visit: HubContext) -> None:
    await backups.turn_on(visit, await _folder_after_password(visit))
    await visit.hub.audit(visit.actor.name, "", "Set up the daily backups")


async def _make_now(visit: HubContext) -> None:
    await backups.make_now(visit, _folder(visit))


async def _turn_off(visit: HubContext) -> None:
    await backups.turn_off(visit, _folder(visit))
    await visit.hub.audit(visit.actor.name, "", "Turned the daily backups off")


PAGES = (
    Page(
        "/backups",
        _backups,
        {"download": _download, "daily": _turn_on, "now": _make_now, "off": _turn_off},
    ),
)
