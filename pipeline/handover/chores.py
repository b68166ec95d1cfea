"""The service's loop for a takeover."""

from contextlib import suppress
from functools import partial

import anyio

from punchlog.events.failures import StorageError
from punchlog.pipeline.app import App
from punchlog.pipeline.handover.installed import is_import_due
from punchlog.pipeline.handover.steps import advance
from punchlog.pipeline.service.loops import STALL_SECONDS, Chores, guarded, jittered

CHECK_SECONDS = 300
CONFIRMATION_SECONDS = 1


def chores(app: App) -> Chores:
    connector = app.bond.connector if app.bond else ""
    return {(app.settings.handover, connector): partial(_keep_checking, app)}


async def _keep_checking(app: App) -> None:
    """It begins at once: the import may hold the passwords that the first reads need."""

    async def check() -> None:
        with suppress(StorageError):
            await advance(app)

    while True:
        while is_import_due(app) and app.pc.state.pairing.standing == "unconfirmed":
            await anyio.sleep(CONFIRMATION_SECONDS)
        await guarded(app, "the handover", check, STALL_SECONDS)
        has_any = bool(app.pc.state.handover.takeovers)
        await anyio.sleep(jittered(app, CHECK_SECONDS) if has_any else CHECK_SECONDS)
