"""Carries out a request, for the command line and the service alike."""

from collections.abc import Awaitable, Callable
from functools import reduce
from operator import or_
from typing import Any

from punchlog.events.failures import Failure, UsageError
from punchlog.pipeline.actions import (
    importing,
    machine_users,
    machines,
    people,
    reconciling,
    syncing,
)
from punchlog.pipeline.actions import searching as discovery
from punchlog.pipeline.actions.undo_import import undo_import
from punchlog.pipeline.app import App
from punchlog.pipeline.doctor import actions as doctor
from punchlog.pipeline.handover import actions as handover
from punchlog.pipeline.pairing import actions as pairing
from punchlog.pipeline.runtime import requests
from punchlog.pipeline.runtime.requests import ActionRequest, Progress, Result, ignore_progress
from punchlog.pipeline.sending import resolving
from punchlog.pipeline.sending.sender import Sender
from punchlog.pipeline.updates import background_tasks as updates


def _on_sender(action: Callable[[Sender, Any], Awaitable[Result]]) -> requests.Action:
    """Adapts an action that the hub shares, and that therefore takes only a sender."""
    return lambda app, request, progress: action(app.sender, request)


async def _clear_log(app: App, request: requests.ClearLog, progress: Progress) -> Result:
    # This is seldom asked for, so an idle service does not load it.
    from punchlog.pipeline.actions.clearing import clear_log

    return await clear_log(app, request, progress)


_ACTIONS: requests.Actions = {
    requests.Sync: syncing.sync,
    requests.Backfill: syncing.backfill,
    requests.ImportFile: importing.import_file,
    requests.UndoImport: undo_import,
    requests.ReadNewMachine: machines.read_new_machine,
    requests.ApplySettings: machines.apply_settings,
    requests.ListUsers: machines.list_users,
    requests.SetClock: machines.set_clock,
    requests.ClearLog: _clear_log,
    requests.ResolvePunches: _on_sender(resolving.resolve_punches),
    requests.AcceptGaps: _on_sender(resolving.accept_gaps),
    requests.Resend: _on_sender(resolving.resend),
    requests.Reconcile: reconciling.reconcile,
    **people.ACTIONS,
    **machine_users.ACTIONS,
    **pairing.ACTIONS,
    **discovery.ACTIONS,
    **doctor.ACTIONS,
    **handover.ACTIONS,
    **updates.ACTIONS,
}
AnyRequest: Any = reduce(or_, _ACTIONS)


async def perform(app: App, request: ActionRequest, progress: Progress = ignore_progress) -> Result:
    """Runs a request's action, and turns an expected error into its result."""
    try:
        return await _ACTIONS[type(request)](app, request, progress)
    except (UsageError, Failure) as error:
        return Result.of_error(error)
