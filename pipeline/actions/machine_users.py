"""Runs the actions on the people on a PC's machines. Their code is loaded at the first use."""

from pkgutil import resolve_name

from punchlog.pipeline.actions.people import workplace_of
from punchlog.pipeline.app import App
from punchlog.pipeline.machine_users import requests
from punchlog.pipeline.runtime.requests import ActionRequest, Actions, Progress, Result

# Each request's function in `pipeline/machine_users/`.
_FUNCTIONS: dict[type[ActionRequest], str] = {
    requests.ChangeOnMachines: "changing:change_on_machines",
    requests.CopyPerson: "changing:copy_person",
    requests.ChangeForPlatform: "for_platform:change_person",
    requests.CountUsers: "changing:count_users",
    requests.CancelUserChanges: "changing:cancel_changes",
    requests.BackUpMachine: "restoring:back_up",
    requests.StopMachineBackup: "restoring:stop_backup",
    requests.RestoreMachine: "restoring:restore",
}


async def _perform(app: App, request: ActionRequest, progress: Progress) -> Result:
    action = resolve_name(f"{requests.__package__}.{_FUNCTIONS[type(request)]}")
    progress("Asking the machines", 0, 0)
    result: Result = await action(workplace_of(app), app.machines, request)
    return result


ACTIONS: Actions = dict.fromkeys(_FUNCTIONS, _perform)
