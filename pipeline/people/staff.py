"""Actions that change people, their days and the attendance rules."""

from datetime import date
from functools import partial

from msgspec import to_builtins
from msgspec.structs import replace

from punchlog.events.attendance import parse_attendance
from punchlog.events.failures import UsageError
from punchlog.events.people import DAY_OFF, MARKS, PeopleSaved, Person
from punchlog.events.problems import at_field
from punchlog.pipeline.people import requests
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.people import changes
from punchlog.stages.people.staff_list import StaffList


def _current(person: Person, staff: StaffList) -> Person:
    """Returns the person as they are now, as another request may have changed them meanwhile."""
    return staff.saved.get(person.id, person)


async def save_person(place: Workplace, request: requests.SavePerson) -> Result:
    change = request.change
    if change.numbers:
        numbers = (
            replace(each, serial=each.serial and place.serial_of(each.serial, "numbers"))
            for each in change.numbers
        )
        change = replace(change, numbers=tuple(numbers))
    before = await place.find(request.person) if request.person else None
    events = await place.change(
        lambda staff: changes.save_person(
            before and _current(before, staff), change, request.by, staff
        )
    )
    saved = (each.people[0] for each in events if isinstance(each, PeopleSaved))
    person = next(saved, before) or await place.find(change.number or "", place.today())
    result = place.result(f"Saved {person.title}." if events else f"{person.title} is unchanged.")
    if person.numbers and (
        not before or (before.number, before.numbers) != (person.number, person.numbers)
    ):
        result.add_line(_mapping_text(person))
    result.data = {"person": to_builtins(person)}
    return result


def _mapping_text(person: Person) -> str:
    numbers = ", ".join(dict.fromkeys(each.staff for each in person.numbers))
    return (
        f"Their punches under {numbers} now go to the destination as {person.number}. "
        "Those that it has already stay as they were sent."
    )


async def merge_people(place: Workplace, request: requests.MergePeople) -> Result:
    person, into = await place.find(request.person), await place.find(request.into, field="into")
    events = await place.change(
        lambda staff: changes.merge_people(
            _current(person, staff), _current(into, staff), request.by, staff
        )
    )
    [merged] = next(each.people for each in events if isinstance(each, PeopleSaved))
    result = place.result(f"{person.title} and {into.title} are now one person.")
    if merged.numbers != into.numbers:
        result.add_line(_mapping_text(merged))
    result.data = {"person": to_builtins(merged)}
    return result


async def mark_days(place: Workplace, request: requests.MarkDays) -> Result:
    person = await place.find(request.person, request.first_day)
    days, mark = (request.first_day, request.last_day), request.mark
    await place.change(partial(changes.mark_days, person, days, mark, request.reason, request.by))
    when = _days_text(*days)
    text = f"Marked {when} of {person.title}: {MARKS[mark].lower()}." if mark else ""
    result = place.result(text or f"Cleared the marks of {person.title} for {when}.")
    if mark and place.rules is None:
        result.add_warning("A day with no punch shows only once attendance rules have been set.")
    return result


def _days_text(first: str, last: str) -> str:
    return first if last in ("", first) else f"{first} to {last}"


def shift_named(place: Workplace, typed: str) -> str:
    """Returns the name of a shift or `DAY_OFF` as it is spelt. Raises `UsageError`."""
    names = [*(each.name for each in (place.rules.shift if place.rules else ())), DAY_OFF]
    if found := next((name for name in names if name.casefold() == typed.casefold()), ""):
        return found
    raise UsageError(
        at_field("shift", f"No shift is called {typed!r}. Choose from: {', '.join(names)}.")
    )


async def set_roster(place: Workplace, request: requests.SetRoster) -> Result:
    first, last = changes.checked_days(request.first_day, request.last_day)
    person, shift = await place.find(request.person, first), request.shift.strip()
    shift = shift and shift_named(place, shift)
    days = range(date.fromisoformat(first).toordinal(), date.fromisoformat(last).toordinal() + 1)
    shifts = [(person, {str(date.fromordinal(day)): shift for day in days})]
    system_log = place.logs.system_log
    await place.change(
        lambda staff: changes.set_roster(shifts, request.by, staff, system_log.state.people)
    )
    what = f"has {shift}" if shift else "has no set shift"
    return place.result(f"{person.title} {what} on {_days_text(first, last)}.")


async def set_attendance(place: Workplace, request: requests.SetAttendance) -> Result:
    rules = None if request.table is None else parse_attendance(request.table)
    await place.save_rules(rules, request.by)
    result = Result(["Saved the attendance rules." if rules else "Removed the attendance rules."])
    kept = {each.name.casefold() for each in (rules.shift if rules else ())}
    rosters = place.logs.system_log.state.people.rosters.values()
    rostered = {name.casefold() for roster in rosters for name in roster.shifts.values()}
    for shift in place.rules.shift if place.rules else ():
        if shift.name.casefold() in rostered - kept:
            result.add_warning(
                f"The roster has days of {shift.name}, which is no shift now. Each of them takes "
                "the shift that fits its punches."
            )
    return result
