"""The window's side of finding punches, and its pages that bring more of them in."""

from collections.abc import Awaitable, Callable
from datetime import date
from functools import partial
from typing import Any

from msgspec.structs import replace
from starlette.responses import Response

from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field, combine
from punchlog.pipeline.hub.missing import missing_in
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.forms import File
from punchlog.pipeline.pages.lists import page_of
from punchlog.pipeline.pages.screens.importing import (
    ANSWERS,
    column_question,
    named_columns,
    preview_or_import,
)
from punchlog.pipeline.pages.screens.punches import download_punches, show_punches
from punchlog.pipeline.pages.screens.search import Choices, PunchSource, Scope
from punchlog.pipeline.queries.finding import SearchedLog
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.replica import LookupNeeds
from punchlog.pipeline.runtime.requests import ImportFile, Result, UndoImport
from punchlog.pipeline.setup.context import SetupContext
from punchlog.pipeline.setup.operations import punches
from punchlog.pipeline.setup.pages.context import WindowContext
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.projectors.profile import Imported

FILE_BYTES_MAX = 64 * 2**20


class PcPunches(PunchSource):
    """The punches of this PC's machines."""

    visit: WindowContext

    def today(self) -> date:
        return self.visit.now().astimezone().date()

    async def scope(self, place: str, machine: str, days: Selection) -> Scope:
        return await self.visit.run(self._scope, machine, days)

    def _scope(self, window: SetupContext, machine: str, days: Selection) -> Scope:
        store = ReadOnlyStore(window.folder, LookupNeeds(days, index=True))
        saved, numbers = store.replica(None).state.people.saved, store.payroll_numbers()
        logs = [
            SearchedLog(
                each,
                each.state.profile.name or each.serial,
                self._run,
                saved=saved,
                numbers=numbers,
            )
            for each in store.replicas(machine)
        ]
        chosen = replace(days, serial=logs[0].replica.serial) if machine else days
        missing = [
            self.visit.worded(combine(each.message, each.remedy), each.machine)
            for each in missing_in(store, chosen)
        ]
        names = [logs[0].machine_name] if machine else []
        return Scope(
            logs, names, missing, "", [(log.machine_name, log.replica.serial) for log in logs]
        )

    async def _run(self, work: Callable[[], Any]) -> Any:
        return await self.visit.run(lambda window: work())


async def _show(
    screen: Callable[[PunchSource], Awaitable[Response]], visit: WindowContext
) -> Response:
    return await screen(PcPunches(visit))


async def _machine_choices(visit: WindowContext, *, with_files: bool = True) -> Choices:
    active = (each for each in (await visit.look())["machines"] if each["active"])
    return [(e["serial"], e["name"]) for e in active if with_files or e["brand"] != "file"]


def _days(visit: WindowContext, serial: str = "") -> Selection:
    return Selection(
        serial=serial, first_day=visit.form["first_day"], last_day=visit.form["last_day"]
    )


async def _older(visit: WindowContext) -> Response:
    machines = await _machine_choices(visit, with_files=False)
    return visit.show("older", machines=machines, today=visit.now().astimezone().date())


async def _bring_older(visit: WindowContext) -> str:
    await visit.change(punches.try_backfill, visit.form["machine"], _days(visit))
    return visit.link("/")


async def _resend_page(visit: WindowContext) -> Response:
    machines = [(each["serial"], each["name"]) for each in (await visit.look())["machines"]]
    return visit.show("resend", machines=machines)


async def _resend(visit: WindowContext) -> str:
    await visit.do(punches.resend, _days(visit, visit.form["machine"]))
    return visit.link("/")


async def _import_page(visit: WindowContext, preview: Result | None = None) -> Response:
    imports, error = await visit.run(_imports), visit.error
    return visit.show(
        "pc_import",
        machines=await _machine_choices(visit),
        preview=preview,
        asks_about_doubles=visit.form["skips_doubles"]
        or (error and error.code == "duplicate_import"),
        imports=page_of(visit, imports, len(imports)),
        **column_question(visit),
    )


def _imports(window: SetupContext) -> list[tuple[str, str, Imported]]:
    """Returns each import that stands, the latest first, with its machine's serial and name."""
    found = {
        (replica.serial, each.sha256): (replica.serial, replica.state.profile.name, each)
        for replica in ReadOnlyStore(window.folder).replicas(None)
        for each in replica.state.profile.imports
        if each.numbers and not each.is_undone
    }
    return sorted(found.values(), key=lambda each: each[2].at, reverse=True)


async def _import(visit: WindowContext) -> Response | str:
    form = visit.form

    async def run(file: File, is_preview: bool) -> Result:
        if not form["machine"]:
            raise UsageError(at_field("machine", "Choose the machine that the file is from."))
        answers = ANSWERS.get(form["day_first"]), is_preview, ANSWERS.get(form["skips_doubles"])
        request = ImportFile(form["machine"], file.name, file.data, *answers, named_columns(form))
        result = await visit.run(
            SetupContext.ask if is_preview else SetupContext.ask_and_send, request
        )
        if is_preview and result.problems:
            raise UsageError(result.detail(result.problems[0]))
        return result

    if preview := await preview_or_import(visit, run):
        return await _import_page(visit, preview)
    return visit.link("/")


async def _undo(visit: WindowContext) -> None:
    form = visit.form
    await visit.do(SetupContext.ask, UndoImport(form["machine"], form["name"], form["row"]))


PAGES: tuple[Page[WindowContext], ...] = (
    Page("/punches", partial(_show, show_punches)),
    Page("/punches.csv", partial(_show, download_punches)),
    Page("/older", _older, {"older": _bring_older}),
    Page("/resend", _resend_page, {"resend": _resend}),
    Page("/import", _import_page, {"import": _import, "undo": _undo}, FILE_BYTES_MAX),
)
