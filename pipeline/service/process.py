"""The service as a process: its locks, its signals, and its desk for commands."""

import logging
import signal
from contextlib import suppress

import anyio
import msgspec
from filelock import FileLock

from punchlog.adapters.host import presence
from punchlog.adapters.host.desk import Desk, Ticket
from punchlog.adapters.host.diagnostics import diagnostics
from punchlog.adapters.host.folder import DataFolder, protect
from punchlog.events import VERSION
from punchlog.events.failures import PunchlogError, Unsaved, UsageError
from punchlog.events.words import count
from punchlog.pipeline.actions.perform import AnyRequest, perform
from punchlog.pipeline.actions.requests import Result
from punchlog.pipeline.actions.submit import try_lock, writer_lock
from punchlog.pipeline.app import App, World, open_app, real_world
from punchlog.pipeline.service.service import Service

DESK_SECONDS = 0.2

log = logging.getLogger(__name__)


def run_service(folder: DataFolder) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    world = real_world(folder)
    protect(folder, world.disk)
    # A command may hold the writer's lock for a while, so services have one of their own too.
    only_service, writer = FileLock(folder.run / "service.lock"), writer_lock(folder)
    if not try_lock(only_service):
        raise PunchlogError(f"punchlog is already running on {folder.root}. One is enough.")
    try:
        with diagnostics(folder, world.disk):
            if not try_lock(writer):
                log.info("Waiting for another punchlog command to finish")
            with writer:
                anyio.run(_serve, folder, world)
    finally:
        presence.withdraw(folder)
        writer.release(force=True)
        only_service.release()


async def _serve(folder: DataFolder, world: World) -> None:
    stop_signals: list[int] = []
    for name in ("SIGTERM", "SIGINT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: stop_signals.append(number))
    desk = Desk(world.disk, folder)
    desk.clear()
    async with open_app(folder, world) as app, anyio.create_task_group() as tasks:
        service = Service(app)
        tasks.start_soon(service.run)
        log.info(
            "punchlog %s runs on %s with %s",
            VERSION,
            folder.root,
            count(len(app.settings.machines), "machine"),
        )
        announced = None
        while not stop_signals:
            if announced != (news := _news(app)):
                presence.announce(folder, *news)
                announced = news
            await anyio.sleep(DESK_SECONDS)
            for ticket in desk.waiting():
                if request := ticket.claim():
                    tasks.start_soon(_answer, app, service, ticket, request)
        tasks.cancel_scope.cancel()


def _news(app: App) -> tuple[int, int, dict[str, Unsaved]]:
    ahead = (app.time.utc() - app.world.clock.utc()).total_seconds()
    return len(app.settings.machines), round(ahead), app.unsaved()


async def _answer(app: App, service: Service, ticket: Ticket, stored: bytes) -> None:
    def progress(*news: object) -> None:
        with suppress(OSError):
            ticket.put("progress", msgspec.msgpack.encode(news))

    try:
        request = msgspec.msgpack.decode(stored, type=AnyRequest)
        warnings = []
        try:
            await service.apply_settings(request.by)
        except UsageError as error:
            warnings.append(f"{error} The last good settings stay in force.")
        result = await perform(app, request, progress)
        result.warnings += warnings
    except Exception:
        log.exception("A request met a fault")
        result = Result(
            problems=["The service could not do that. If punchlog was upgraded, restart it."]
        )
    # The command waits for this, so a full disk only delays it.
    while ticket.is_known():
        with suppress(OSError):
            ticket.put("result", msgspec.msgpack.encode(result))
            return
        await anyio.sleep(1)
