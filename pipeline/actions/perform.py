"""Carries out a request, for the command line and the service alike."""

from collections.abc import Awaitable, Callable
from typing import Any

from punchlog.events.failures import Failure, UsageError
from punchlog.pipeline.actions import importing, machines, moving, reconciling, requests, syncing
from punchlog.pipeline.actions.requests import Progress, Request, Result
from punchlog.pipeline.app import App

_ACTIONS: dict[type[Request], Callable[[App, Any, Progress], Awaitable[Result]]] = {
    requests.Sync: syncing.sync,
    requests.Backfill: syncing.backfill,
    requests.Import: importing.import_file,
    requests.Welcome: machines.welcome,
    requests.ApplySettings: machines.apply_settings,
    requests.ListUsers: machines.list_users,
    requests.SetClock: machines.set_clock,
    requests.Move: moving.move,
    requests.Resend: moving.resend,
    requests.Reconcile: reconciling.reconcile,
}


async def perform(
    app: App, request: Request, progress: Progress = lambda doing, done, total: None
) -> Result:
    try:
        return await _ACTIONS[type(request)](app, request, progress)
    except UsageError as error:
        return Result(usage_error=str(error))
    except Failure as failure:
        return Result(problems=[str(failure)])
