"""The report: the timesheet's totals, muster roll, days and exceptions, and their files."""

from collections import defaultdict
from datetime import date
from functools import partial

from starlette.responses import Response

from punchlog.events.failures import UsageError
from punchlog.events.timesheet import PersonTotals, Timesheet, TimesheetDay
from punchlog.pipeline.pages.forms import form_error, whole_number
from punchlog.pipeline.pages.lists import page_of
from punchlog.pipeline.pages.rendering import attachment, file_name
from punchlog.pipeline.pages.screens import figures
from punchlog.pipeline.pages.screens.day import add_typed_punch
from punchlog.pipeline.pages.screens.report_choice import (
    OTHER_DAYS,
    VIEWS,
    asked_of,
    days_title,
    month_choices,
    query_of,
)
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.stages.people.shared_numbers import headline

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# The exceptions that one more punch mends.
_LACKING = {"missing_entry", "missing_exit", "missing_punch", "odd_punches"}


async def show_report(source: StaffSource) -> Response:
    visit, asked, records = source.visit, asked_of(source), await source.records()
    departments = dict.fromkeys(filter(None, (*records.departments, asked["department"])))
    show = partial(
        visit.show,
        "report",
        source=source,
        records=records,
        asked=asked,
        months=month_choices(source.today(), asked["month"]),
        departments=[(name, name) for name in departments],
    )
    try:
        query = query_of(asked)
        found = await source.timesheet_source(query)
        sheet = await source.run(found.read)
    except UsageError as error:
        visit.error, visit.status = form_error(error.problem), 400
        return show(sheet=None)
    if kind := visit.asked("download"):
        visit.download = visit.link("/report.csv" if kind == "csv" else "/report.xlsx", **asked)
    exceptions = [day for day in sheet.days if day.notes and day.is_exception]
    shared = await source.shared_numbers()
    return show(
        sheet=sheet,
        shared=headline(shared) if shared else "",
        days_title=days_title(query),
        views=VIEWS,
        exceptions=len(exceptions),
        missing=[source.missing_message(each) for each in found.missing],
        **figures.WORDING,
        **_view(source, asked["view"], sheet, exceptions),
    )


def _view(
    source: StaffSource, view: str, sheet: Timesheet, exceptions: list[TimesheetDay]
) -> dict[str, object]:
    """Returns what one view's template needs, with the requested page of its rows."""
    visit = source.visit
    if view == "days":
        return {"shown": page_of(visit, sheet.days, len(sheet.days))}
    if view == "exceptions":
        shown = page_of(visit, exceptions, len(exceptions))
        # After a punch was added, `at` is where its row was, counted from 1.
        at = 0 if visit.form else min(whole_number(visit.asked("at")), len(shown.rows))
        return {"shown": shown, "lacking": _LACKING, "at": at, "shows_result_in_place": bool(at)}
    people = page_of(visit, sheet.people, len(sheet.people))
    if view == "totals":
        return {"shown": people, "figures": figures.figures_of(sheet.people)}
    return {"shown": people, **_muster(sheet, people.rows)}


def _muster(sheet: Timesheet, people: list[PersonTotals]) -> dict[str, object]:
    codes: defaultdict[str, dict[str, str]] = defaultdict(dict)
    wanted = {each.person for each in people}
    for day in sheet.days:
        if day.person in wanted:
            codes[day.person][day.day] = day.code
    first, last = (date.fromisoformat(day).toordinal() for day in (sheet.first_day, sheet.last_day))
    return {
        "dates": [date.fromordinal(day) for day in range(first, last + 1)],
        "codes": codes,
        "used_codes": {code for its in codes.values() for code in its.values()},
    }


async def mend(source: StaffSource) -> str:
    """Adds the punch that an exception lacks, and leads back to that place in the list."""
    visit = source.visit
    await add_typed_punch(source, visit.form["person"])
    return visit.here(at=whole_number(visit.form["at"]))


async def download_workbook(source: StaffSource) -> Response:
    return await _download(source, "xlsx")


async def download_csv(source: StaffSource) -> Response:
    return await _download(source, "csv")


async def _download(source: StaffSource, extension: str) -> Response:
    # This is imported late, as a report on the screen needs no library for workbooks.
    from punchlog.pipeline.queries.timesheet_files import as_csv, as_workbook

    asked = asked_of(source)
    query = query_of(asked)
    found = await source.timesheet_source(query)
    sheet = await source.run(found.read)
    await source.note_download(query)
    chosen = [each for each in (*source.names, query.department, query.staff) if each]
    days = [query.first_day, query.last_day] if asked["month"] == OTHER_DAYS else [asked["month"]]
    words = ["attendance", *(each[:40] for each in chosen), *days]
    if extension == "csv":
        data = await source.run(partial(as_csv, sheet, asked["view"]))
        # A CSV file has no place for a warning, so its name has one.
        words += [asked["view"], "incomplete" if found.missing else ""]
        return attachment(data, file_name(*words, extension=extension), "text/csv")
    title = ", ".join(chosen) or "Attendance"
    missing = [source.missing_message(each).text for each in found.missing]
    data = await source.run(partial(as_workbook, sheet, title, missing))
    return attachment(data, file_name(*words, extension=extension), _XLSX)
