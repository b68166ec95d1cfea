"""Keeps the log's word on the proxy in step with the saved setting."""

from contextlib import suppress
from functools import partial

from punchlog.adapters.network.proxy import load_proxy
from punchlog.events.failures import StorageError, UsageError
from punchlog.events.upstream import ProxyChanged
from punchlog.pipeline.app import App
from punchlog.pipeline.service.loops import Chores


def chores(app: App) -> Chores:
    """For a proxy that was saved while nothing could be logged."""
    return {"the proxy": partial(_catch_up, app)}


async def _catch_up(app: App) -> None:
    # Each request reports a proxy that cannot be read, and `status` a log that cannot be written.
    with suppress(UsageError, StorageError):
        await note_proxy(app)


async def note_proxy(app: App) -> None:
    saved = load_proxy(app.folder, app.world.disk)
    changed = ProxyChanged(saved.mode, saved.edition, saved.by)
    await app.pc.decide(
        lambda state, now: [changed] if state.upstream.proxy_edition != saved.edition else []
    )
