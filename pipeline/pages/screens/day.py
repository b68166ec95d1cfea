"""What is behind a figure: a person's days, and one day's punches, rules and corrections."""

from datetime import date, datetime, time

from msgspec.structs import replace
from starlette.responses import Response

from punchlog.events.clock import DAY
from punchlog.events.failures import UsageError
from punchlog.events.people import DAY_OFF, MARKS, Person
from punchlog.events.problems import at_field
from punchlog.events.punch import is_staff_number
from punchlog.events.timesheet import ExplainedPunch, Timesheet
from punchlog.events.words import parse_time, spaced
from punchlog.pipeline.pages.forms import Form
from punchlog.pipeline.pages.screens import figures
from punchlog.pipeline.pages.screens.report_choice import asked_of, days_title, query_of
from punchlog.pipeline.pages.screens.staff_source import StaffRecords, StaffSource
from punchlog.pipeline.people.requests import AddPunch, MarkDays, SetRoster, VoidPunch
from punchlog.stages.people.changes import checked_day
from punchlog.stages.people.corrections import checked_reason
from punchlog.stages.timesheet.query import TimesheetQuery

# The choice that clears a mark or a shift. It cannot be a shift's name, as those are trimmed.
_NONE = " "


def _person(source: StaffSource, records: StaffRecords, day: str) -> Person:
    """Returns the person whom the URL names. Raises `NotFound`."""
    if is_staff_number(number := source.visit.asked("number")):
        return records.staff.person_at("", number, day)
    return records.person(source.visit.asked("person"))


async def show_days(source: StaffSource) -> Response:
    visit, asked, records = source.visit, asked_of(source), await source.records()
    query = query_of(asked)
    person = _person(source, records, query.first_day)
    found = await source.timesheet_source(replace(query, staff=person.id, department=""))
    sheet = await source.run(found.read)
    figure = next((each for each in figures.FIGURES if each.key == visit.asked("figure")), None)
    return visit.show(
        "person_days",
        source=source,
        records=records,
        asked=asked,
        person=person,
        sheet=sheet,
        days_title=days_title(query),
        figure=figure,
        figures=figures.figures_of(sheet.people),
        days=list(filter(figure.counts, sheet.days)) if figure else sheet.days,
        missing=[source.missing_message(each) for each in found.missing],
        **figures.WORDING,
    )


async def _chosen(source: StaffSource) -> tuple[StaffRecords, Person, str]:
    """Returns the person and the day of the day's page. Raises `UsageError`."""
    day = checked_day(source.visit.asked("day"), "day") or str(source.today())
    records = await source.records()
    return records, _person(source, records, day), day


async def _explained(source: StaffSource, person: Person, day: str) -> Timesheet:
    query = TimesheetQuery(first_day=day, last_day=day, staff=person.id, explains=True)
    return await source.run((await source.timesheet_source(query, of_all_branches=True)).read)


def _punches(sheet: Timesheet) -> list[ExplainedPunch]:
    return [punch for day in sheet.explained for punch in day.punches]


async def show_day(source: StaffSource) -> Response:
    records, person, day = await _chosen(source)
    sheet = await _explained(source, person, day)
    shifts = [each.name for each in records.rules.shift] if records.rules else []
    return source.visit.show(
        "day",
        source=source,
        records=records,
        asked=asked_of(source),
        person=person,
        day=day,
        neighbours=[date.fromisoformat(day) + step for step in (-DAY, DAY)],
        row=next(iter(sheet.days), None),
        punches=_punches(sheet),
        voidable=[
            (each.id, f"{spaced(each.time)}, {each.machine_name}")
            for each in _punches(sheet)
            if each.role != "voided"
        ],
        steps=[step for each in sheet.explained for step in each.steps],
        corrections=sheet.corrections,
        marks=[*MARKS.items(), (_NONE, "No mark")],
        shifts=[
            *((name, name) for name in shifts),
            (DAY_OFF, "A day off"),
            (_NONE, "Whichever fits the punches"),
        ],
        **figures.WORDING,
    )


async def _name_for_request(source: StaffSource) -> str:
    records, person, _ = await _chosen(source)
    return records.name_for_request(person.id, person.number)


async def add_punch(source: StaffSource) -> None:
    await add_typed_punch(source, await _name_for_request(source))


async def add_typed_punch(source: StaffSource, person: str) -> None:
    """Adds the punch whose time and reason are in the form."""
    visit = source.visit
    await source.do(AddPunch(person, _typed_time(visit.form).isoformat(), visit.form["reason"]))
    visit.session.reason = visit.form["reason"]


def _typed_time(form: Form) -> datetime:
    """Returns the form's time, on its date, or else on the date that is nearest to `expected`.

    So a night's exit that was expected at 06:00 is on that morning, or if it is typed as 23:30, on
    the evening before.
    """
    try:
        clock = time.fromisoformat(form["time"].strip()).replace(tzinfo=None)
    except ValueError:
        raise UsageError(at_field("time", "Enter the time of the punch, such as 18:05.")) from None
    if day := checked_day(form["date"] or form["expected"][:10], "date"):
        typed = datetime.combine(date.fromisoformat(day), clock)
    else:
        raise UsageError(at_field("date", "Enter the date of the punch."))
    if form["date"]:
        return typed
    expected = parse_time(form["expected"]).replace(tzinfo=None)
    return min((typed, typed - DAY, typed + DAY), key=lambda each: abs(each - expected))


async def void_punch(source: StaffSource) -> None:
    form, (records, person, day) = source.visit.form, await _chosen(source)
    punches = _punches(await _explained(source, person, day))
    punch = next((e for e in punches if e.id == form["id"] and e.role != "voided"), None)
    if punch is None:
        raise UsageError(at_field("id", "Choose one of this day's punches."))
    reason = checked_reason(form["reason"])
    source.visit.confirm(
        "Void this punch?",
        f"The punch of {person.title} at {spaced(punch.time)}, on {punch.machine_name}, will no "
        "longer count. It stays on record, with your name and your reason. If the destination has "
        "it already, the next page says what to remove there.",
        "Void the punch",
    )
    # In the rules' own zone, the time that is shown may be on another date than the machine's.
    own_date = "" if records.rules and records.rules.zone else punch.time[:10]
    await source.do(VoidPunch(punch.id, reason, own_date))


async def mark_days(source: StaffSource) -> None:
    form, person = source.visit.form, await _name_for_request(source)
    mark = next((each for each in MARKS if each == form["mark"]), None)
    if not mark and form["mark"] != _NONE:
        raise UsageError(at_field("mark", "Choose how to mark the days."))
    await source.do(MarkDays(person, form["first_day"], form["last_day"], mark, form["reason"]))


async def set_shift(source: StaffSource) -> None:
    form, person = source.visit.form, await _name_for_request(source)
    if not form["shift"]:
        raise UsageError(at_field("shift", "Choose a shift."))
    await source.do(SetRoster(person, form["first_day"], form["last_day"], form["shift"]))
