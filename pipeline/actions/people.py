"""Runs the actions on people and punches for a PC, whose attendance rules are in its settings."""

from functools import partial

from punchlog.events.settings import Attendance
from punchlog.pipeline.app import App
from punchlog.pipeline.people import actions
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.runtime.requests import ActionRequest, Actions, Progress, Result


def workplace_of(app: App) -> Workplace:
    return Workplace(app.sender, app.settings.attendance, partial(_save_rules, app))


async def _perform(app: App, request: ActionRequest, progress: Progress) -> Result:
    return await actions.ACTIONS[type(request)](workplace_of(app), request)


async def _save_rules(app: App, rules: Attendance | None, by: str) -> None:
    # This is imported late, as the service does not otherwise need the editor's library.
    from punchlog.adapters.config.settings_editor import set_section

    disk, table = app.world.disk, rules.as_table() if rules else None
    await disk.offload(partial(set_section, app.folder, disk, "attendance", table))
    await app.load_settings(by=by)


ACTIONS: Actions = dict.fromkeys(actions.ACTIONS, _perform)
