"""Actions that import HR's spreadsheets: the staff list, and a roster.

The readers and their rules are imported late, as an idle service has no memory to spare for them.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from anyio.to_thread import run_sync

from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.people import Person
from punchlog.events.punch import without_zeros
from punchlog.pipeline.people import requests
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.people import changes
from punchlog.stages.people.staff_list import StaffList

Plan = TypeVar("Plan")
# A roster with more unknown numbers than this is refused anyway, and each takes a search.
_UNKNOWN_NUMBERS_MAX = 20


async def import_people(place: Workplace, request: requests.ImportPeople) -> Result:
    from punchlog.adapters.staff_sheets.staff import read_staff_sheet
    from punchlog.pipeline.people.import_results import describe_people
    from punchlog.stages.people.importing import PeopleImport, plan_import

    how = place.today(), request.day_first, request.columns
    sheet = await run_sync(read_staff_sheet, request.data, request.name, *how)

    def decide(staff: StaffList) -> tuple[PeopleImport, list[Event]]:
        machines = {serial: state.profile for serial, state in place.logs.states().items()}
        plan = plan_import(request.name, sheet.rows, staff, machines)
        return plan, changes.saving(plan.added + plan.changed, request.by)

    plan = await _carry_out(place, decide, request.dry_run)
    return describe_people(place.result(), request, sheet, plan)


async def import_roster(place: Workplace, request: requests.ImportRoster) -> Result:
    from punchlog.adapters.staff_sheets.roster import RosterOptions, read_roster
    from punchlog.pipeline.people.import_results import describe_roster
    from punchlog.stages.people.rostering import RosterImport, plan_roster

    rules, name = place.rules, request.name
    if rules is None:
        raise UsageError("A roster needs attendance rules. Set the shifts first.")
    how = request.month, request.day_first, request.columns
    options = RosterOptions(name, place.today(), rules.shift, *how)
    sheet = await run_sync(read_roster, request.data, options)
    by_punches = await _known_by_punches(place, [row.number for row in sheet.rows])
    holidays = set(map(str, rules.holidays))

    def decide(staff: StaffList) -> tuple[RosterImport, list[Event]]:
        known = place.logs.system_log.state.people
        plan = plan_roster(name, sheet.rows, request.by, staff, known, holidays, by_punches)
        return plan, plan.events

    plan = await _carry_out(place, decide, request.dry_run)
    return describe_roster(place.result(), request, sheet, plan)


async def _carry_out(
    place: Workplace, decide: Callable[[StaffList], tuple[Plan, list[Event]]], dry_run: bool
) -> Plan:
    """Returns a decision's plan, and saves its events unless it is a dry run."""
    plans = []

    def decision(staff: StaffList) -> Sequence[Event]:
        plan, events = decide(staff)
        plans.append(plan)
        return [] if dry_run else events

    await place.change(decision)
    return plans[-1]


async def _known_by_punches(place: Workplace, numbers: list[str]) -> dict[str, Person]:
    """Returns the people of the numbers that have punches, and are on no list."""
    staff, unknown = place.logs.staff_list(), 0
    found = {}
    for number in dict.fromkeys(filter(None, numbers)):
        if unknown < _UNKNOWN_NUMBERS_MAX and not staff.holders(without_zeros(number)):
            try:
                person = await place.find(number)
            except UsageError:
                unknown += 1
                continue
            if without_zeros(person.number) == without_zeros(number):
                found[number] = person
    return found
