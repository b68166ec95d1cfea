"""The pages that import HR's staff list and a roster, each after a preview."""

from collections.abc import Callable
from functools import partial

from starlette.responses import Response

from punchlog.events.failures import UsageError
from punchlog.pipeline.pages.forms import File
from punchlog.pipeline.pages.screens import importing
from punchlog.pipeline.pages.screens.report_choice import months_around
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.pipeline.people.requests import ImportPeople, ImportRoster, StaffRequest
from punchlog.pipeline.runtime.requests import Result

FILE_BYTES_MAX = 8 * 2**20
# A roster is made before its month.
_MONTHS_AHEAD = 3


async def show_people_import(source: StaffSource, preview: Result | None = None) -> Response:
    question = importing.column_question(source.visit)
    return source.visit.show("people_import", source=source, preview=preview, **question)


async def show_roster_import(source: StaffSource, preview: Result | None = None) -> Response:
    months = months_around(source.today(), _MONTHS_AHEAD)
    values = importing.column_question(source.visit) | {"months": months}
    return source.visit.show("roster_import", source=source, preview=preview, **values)


async def import_people(source: StaffSource) -> Response | str:
    if preview := await _preview_or_import(source, ImportPeople):
        return await show_people_import(source, preview)
    return source.link("/people")


async def import_roster(source: StaffSource) -> Response | str:
    request = partial(ImportRoster, month=source.visit.form["month"])
    if preview := await _preview_or_import(source, request):
        return await show_roster_import(source, preview)
    return source.link("/shifts")


async def _preview_or_import(
    source: StaffSource, request: Callable[..., StaffRequest]
) -> Result | None:
    """`request` takes the fields that `ImportPeople` and `ImportRoster` have in common."""
    form = source.visit.form
    day_first, columns = importing.ANSWERS.get(form["day_first"]), importing.named_columns(form)

    async def run(file: File, is_preview: bool) -> Result:
        asked = request(file.name, file.data, is_preview, day_first=day_first, columns=columns)
        result = await source.perform(asked)
        if is_preview and result.problems:
            raise UsageError(result.detail(result.problems[0]))
        return result

    return await importing.preview_or_import(source.visit, run)
