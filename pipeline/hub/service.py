"""The hub's loops and its web application, for the server, the demo and tests alike."""

from contextlib import suppress
from functools import partial

import anyio
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Route

from punchlog.adapters.machines.adms.asgi import AdmsApp
from punchlog.adapters.machines.adms.protocol import Adms
from punchlog.events.failures import StorageError
from punchlog.pipeline.hub import connector_api, legacy, read_api
from punchlog.pipeline.hub.alerts import Alerts
from punchlog.pipeline.hub.company import NOWHERE, CompanyApp
from punchlog.pipeline.hub.direct import DirectInbox
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.pages import site
from punchlog.pipeline.service.loops import Chores, Running, loop
from punchlog.pipeline.service.sending import keep_sending
from punchlog.pipeline.service.service import RETRY_SAVING_SECONDS, SILENCE_CHECK_SECONDS
from punchlog.pipeline.shifts import chores as shifts

ALERTS_SECONDS = 30
LISTING_SECONDS = 10


class HubService:
    def __init__(self, hub: Hub, url: str) -> None:
        """`url` is the hub's address as PCs and people reach it."""
        self._hub = hub
        self.inbox = DirectInbox(hub)
        routes: list[BaseRoute] = [
            *connector_api.routes(hub),
            Route("/iclock/{rest:path}", AdmsApp(Adms(self.inbox))),
            *legacy.routes(hub),
            *read_api.routes(hub),
            *site.routes(hub, url),
        ]
        self.application = Starlette(routes=routes)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        hub, own = self._hub, self._hub.own
        hub.is_serving = True
        running: dict[str, Running] = {}
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(loop(own, "alerts", ALERTS_SECONDS, Alerts(hub).send_news))
            tasks.start_soon(loop(own, "the logs", RETRY_SAVING_SECONDS, self._retry_saving))
            tasks.start_soon(loop(own, "silence", SILENCE_CHECK_SECONDS, self.inbox.note_silence))
            while True:
                changed = hub.changed
                for key, app in hub.companies.items():
                    running.setdefault(key, Running(app)).match(tasks, _chores(app))
                await changed.wait()

    async def _retry_saving(self) -> None:
        for app in (self._hub.own, *self._hub.companies.values()):
            for serial in app.unsaved():
                with suppress(StorageError):
                    await app.journals.get(serial, app.pc).open()


def _chores(app: CompanyApp) -> Chores:
    listing: Chores = {"listing": loop(app, "listing", LISTING_SECONDS, partial(_tidy, app))}
    if app.settings.destination is NOWHERE:
        return listing
    return listing | {"sending": partial(keep_sending, app)} | shifts.chores(app)


async def _tidy(app: CompanyApp) -> None:
    if app.settings.destination is NOWHERE:
        await app.keep_queued()
    with suppress(StorageError):
        await app.list_arrivals()
