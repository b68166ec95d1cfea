"""The page that sets [attendance]: shifts, weekly offs, holidays, and how hours are counted.

Each form changes its own part of the rules as they stand, and keeps the rest.
"""

from typing import Any

from starlette.responses import Response

from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.events.settings import WEEKDAYS, Attendance, WorkShift
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.pipeline.people.requests import SetAttendance
from punchlog.stages.people.changes import checked_day

# As the rules spell them.
_WEEKDAYS = [day[:3] for day in WEEKDAYS]
_THRESHOLDS = ("absent_under_minutes", "half_day_under_minutes", "overtime_min_minutes")


async def show_shifts(source: StaffSource) -> Response:
    visit, saved = source.visit, (await source.records()).rules
    rules = saved or Attendance()
    return visit.show(
        "shifts",
        source=source,
        rules=rules,
        has_rules=saved is not None,
        new_shift=WorkShift("", "", ""),
        weekdays=_WEEKDAYS,
    )


async def _table(source: StaffSource) -> dict[str, Any]:
    return ((await source.records()).rules or Attendance()).as_table()


async def _save(source: StaffSource, table: dict[str, Any] | None) -> str:
    await source.do(SetAttendance(table))
    return source.link("/shifts")


async def save_shift(source: StaffSource) -> str:
    """Adds a shift, or changes or removes the one that the form's row names."""
    form, table = source.visit.form, await _table(source)
    shift = {key: form[key] for key in ("name", "start", "end")}
    optional = ("grace_minutes", "break_minutes", "break_start", "break_end")
    shift |= {key: form[key] for key in optional if form[key].strip()}
    shifts = {each["name"]: each for each in table.get("shift", [])} | {form["row"]: shift}
    if "remove" in form:
        text = f"The days of {form['row']}, past ones too, will take another shift that fits."
        source.visit.confirm("Remove this shift?", text, "Remove the shift")
        del shifts[form["row"]]
    return await _save(source, table | {"shift": list(shifts.values())})


async def save_weekly_offs(source: StaffSource) -> str:
    form = source.visit.form
    days = [day for day in _WEEKDAYS if day in form]
    days += [each for each in form["weekly_off"].split(",") if each.strip()]
    return await _save(source, await _table(source) | {"weekly_off": days})


async def add_holiday(source: StaffSource) -> str:
    if not (day := checked_day(source.visit.form["holiday"], "holiday")):
        raise UsageError(at_field("holiday", "Enter the holiday's date."))
    table = await _table(source)
    return await _save(source, table | {"holidays": [*table.get("holidays", []), day]})


async def remove_holiday(source: StaffSource) -> str:
    table = await _table(source)
    kept = [day for day in table.get("holidays", []) if day != source.visit.form["row"]]
    return await _save(source, table | {"holidays": kept})


async def save_hours(source: StaffSource) -> str:
    form, table = source.visit.form, await _table(source)
    table |= {key: form[key].strip() or 0 for key in _THRESHOLDS}
    table |= {key: form[key] for key in ("hours", "zone")}
    return await _save(source, table | {"overtime_before_shift": "overtime_before_shift" in form})


async def remove_rules(source: StaffSource) -> str:
    return await _save(source, None)
