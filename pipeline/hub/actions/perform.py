"""Checks a person's rights, and dispatches their request to its action."""

from collections.abc import Awaitable, Callable
from functools import reduce
from operator import or_
from typing import Any

import anyio

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.events.failures import Failure, UsageError
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions import (
    accounts,
    archiving,
    companies,
    importing,
    machine_users,
    machines,
    pcs,
    people,
    queues,
    readback,
    showing,
)
from punchlog.pipeline.hub.hub import Hub, open_hub
from punchlog.pipeline.runtime.logs import real_world
from punchlog.pipeline.runtime.requests import ActionRequest, Progress, Result
from punchlog.stages.hub.access import Actor, Forbidden, is_shut_out

_ACTIONS: dict[type[ActionRequest], Callable[[Hub, Actor, Any], Awaitable[Result]]] = {
    requests.SaveCompany: companies.save_company,
    requests.SaveBranch: companies.save_branch,
    requests.SetDestination: companies.set_destination,
    requests.CheckDestination: companies.check_destination,
    requests.CompareDestination: readback.compare_destination,
    requests.AcceptLoss: readback.accept_loss,
    requests.MoveWaiting: queues.move_waiting,
    requests.ResendOrBackfill: queues.resend_or_backfill,
    requests.SaveMachine: machines.save_machine,
    requests.ReplaceMachine: machines.replace_machine,
    requests.RetireMachine: machines.retire_machine,
    requests.Archive: archiving.archive,
    requests.ImportFleet: importing.import_fleet,
    requests.IssueCodes: pcs.issue_codes,
    requests.Confirm: pcs.confirm,
    requests.Revoke: pcs.revoke,
    requests.ClearFlags: pcs.clear_flags,
    requests.GiveCommand: pcs.give_command,
    requests.SaveAccount: accounts.save_account,
    requests.SetPassword: accounts.set_password,
    requests.RemoveAccount: accounts.remove_account,
    requests.IssueToken: accounts.issue_token,
    requests.RevokeToken: accounts.revoke_token,
    requests.SetAlertWebhook: accounts.set_alert_webhook,
    requests.ForCompany: people.for_company,
    requests.ThroughPcs: machine_users.through_pcs,
    requests.GoAhead: machine_users.go_ahead,
    requests.ShowGroup: machine_users.show_group,
    requests.DescribeTimesheet: people.describe_timesheet,
    requests.FindCompany: people.company_folder,
    requests.Show: showing.show,
    requests.ListPunches: showing.list_punches,
    requests.ListMissing: showing.list_missing,
}
AnyRequest: Any = reduce(or_, _ACTIONS)
# Anyone may change their own password, and that action checks whose it is.
_FOR_READERS = (
    requests.Show,
    requests.ShowGroup,
    requests.ListPunches,
    requests.ListMissing,
    requests.DescribeTimesheet,
    requests.FindCompany,
    requests.SetPassword,
)


async def perform(hub: Hub, actor: Actor, request: ActionRequest) -> Result:
    """Carries out a request as `actor`.

    Raises `UsageError` (also as `Forbidden` or `NotFound`) and `Failure`.
    """
    if is_shut_out(hub.fleet, actor.company):
        raise Forbidden("Your company is archived.")
    if not isinstance(request, _FOR_READERS):
        actor.must_be_no_reader()
    return await _ACTIONS[type(request)](hub, actor, request)


async def perform_locally(hub: Hub, request: ActionRequest) -> Result:
    """Carries out a command-line request, and returns any error in the result.

    It has full rights, as the command's user owns the hub's files.
    """
    try:
        return await perform(hub, Actor(f"{request.by} (command line)", is_local=True), request)
    except (UsageError, Failure) as error:
        return Result.of_error(error)


def perform_offline(folder: DataFolder, request: ActionRequest, progress: Progress) -> Result:
    """Opens the hub's folder and carries out one request, for when no hub is running."""

    async def once() -> Result:
        async with open_hub(folder, real_world(folder)) as hub:
            return await perform_locally(hub, request)

    return anyio.run(once)
