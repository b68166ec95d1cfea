"""The hub's background loops and web application, shared by the server, the demo and tests."""

import math
from contextlib import suppress
from functools import partial

import anyio
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import BaseRoute, Route

from punchlog.adapters.machines.adms.asgi import AdmsApp
from punchlog.adapters.machines.adms.protocol import AdmsProtocol
from punchlog.events.failures import StorageError
from punchlog.events.fleet import Company
from punchlog.pipeline.backup.schedule import keep_backing_up
from punchlog.pipeline.hub import comparing, connector_api, health, legacy, read_api
from punchlog.pipeline.hub.alerts import AlertSender
from punchlog.pipeline.hub.biotime.api import BioTimeApi
from punchlog.pipeline.hub.company import NOWHERE, HubCompany
from punchlog.pipeline.hub.direct import DirectInbox
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.metrics import HubMetrics
from punchlog.pipeline.hub.pages import site
from punchlog.pipeline.hub.request_tracking import RequestTracker
from punchlog.pipeline.readback import checking as readback
from punchlog.pipeline.reading.inbox import SILENCE_CHECK_SECONDS
from punchlog.pipeline.runtime.logs import RETRY_SAVING_SECONDS
from punchlog.pipeline.runtime.tasks import RunningTasks, TasksByKey, loop
from punchlog.pipeline.sending.sender import keep_sending, shift_tasks

ALERTS_SECONDS = 30
LISTING_SECONDS = 10
KEPT_SECONDS = 1
# Punch keys are freed this often, so only machines with a recent punch have them in memory.
KEYS_SECONDS = 600


class HubService:
    """Builds the hub's ASGI application, and runs its background loops."""

    def __init__(self, hub: Hub, url: str) -> None:
        """Builds the routes. `url` is the hub's address as PCs and people reach it."""
        self._hub = hub
        self.inbox = DirectInbox(hub)
        metrics = HubMetrics()
        self.requests = RequestTracker(metrics.record_request)
        routes: list[BaseRoute] = [
            *connector_api.routes(hub),
            # These come before ADMS, which takes the rest of /iclock/.
            *BioTimeApi(hub, url).routes(),
            Route("/iclock/{rest:path}", AdmsApp(AdmsProtocol(self.inbox))),
            *legacy.routes(hub),
            *read_api.routes(hub),
            *health.routes(hub),
            metrics.route(hub),
            *site.routes(hub, url),
        ]
        self.application = Starlette(
            routes=routes, middleware=[Middleware(self.requests.middleware)]
        )

    async def run(self) -> None:
        """Runs the hub's loops until cancelled, and adjusts each company's to its settings."""
        hub, logs = self._hub, self._hub.fleet_logs
        hub.is_serving = True
        await self.inbox.note_absence()
        running: dict[str, RunningTasks] = {}
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(loop(logs, "alerts", ALERTS_SECONDS, AlertSender(hub).send_changes))
            tasks.start_soon(loop(logs, "the logs", RETRY_SAVING_SECONDS, self._retry_saving))
            tasks.start_soon(loop(logs, "silence", SILENCE_CHECK_SECONDS, self.inbox.note_silence))
            tasks.start_soon(keep_backing_up, hub.folder.around_hub, hub.world)
            while True:
                changed = hub.changed
                for key, company in hub.companies.items():
                    wanted = _company_tasks(hub, hub.fleet.companies[key])
                    running.setdefault(key, RunningTasks(company.logs)).match(tasks, wanted)
                await changed.wait()

    async def _retry_saving(self) -> None:
        for logs in self._hub.log_sets():
            await logs.retry_unsaved()


def _company_tasks(hub: Hub, row: Company) -> TasksByKey:
    """Returns the background tasks that a company needs with its current destination."""
    company = hub.companies[row.id]
    wanted: TasksByKey = {
        "listing": loop(company.logs, "listing", LISTING_SECONDS, partial(_upkeep, hub, row.id)),
        "keys": loop(company.logs, "keys", KEYS_SECONDS, partial(_forget_days, company)),
    }
    if company.sender.settings is NOWHERE:
        return wanted
    wanted["sending"] = partial(keep_sending, company.sender)
    if row.is_archived:
        return wanted
    wanted |= readback.wanted_tasks(company.sender)
    if not company.owes_kept(row):
        return wanted | shift_tasks(company.sender)
    # Shift updates wait until all kept punches are queued, or a shift would be told too early that
    # its older punches have been delivered.
    queue_kept = partial(_queue_kept, hub, row)
    wanted[row.secret] = loop(company.logs, "older punches", KEPT_SECONDS, queue_kept, math.inf)
    return wanted


async def _queue_kept(hub: Hub, row: Company) -> None:
    company = hub.companies[row.id]
    with suppress(StorageError):
        await company.queue_kept(row)
    if company.owes_kept(row):
        await anyio.sleep(RETRY_SAVING_SECONDS)
    else:
        hub.announce()


async def _forget_days(company: HubCompany) -> None:
    for journal in list(company.journals.values()):
        await journal.forget_days()


async def _upkeep(hub: Hub, company_id: str) -> None:
    """Does a company's upkeep: marks punches as kept, extends the listing and ends losses."""
    company = hub.companies[company_id]
    if company.sender.settings is NOWHERE:
        await company.keep_queued()
    with suppress(StorageError):
        await company.list_arrivals()
    await comparing.end_losses(hub, company_id)
