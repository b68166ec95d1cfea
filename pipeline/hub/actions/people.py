"""Runs the actions on people and punches for one company, and describes its timesheet."""

from functools import partial

from msgspec import to_builtins
from msgspec.structs import replace

from punchlog.events.attendance import parse_attendance
from punchlog.events.people import AttendanceSet
from punchlog.events.settings import Attendance
from punchlog.pipeline.hub import punches, requests
from punchlog.pipeline.hub.company import NOWHERE, HubCompany
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.people.actions import ACTIONS
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.queries.timesheets import TimesheetSource
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub.access import Actor, resolve_company
from punchlog.stages.hub.stays import branch_history
from punchlog.stages.timesheet.query import TimesheetQuery


async def for_company(hub: Hub, actor: Actor, request: requests.ForCompany) -> Result:
    row = resolve_company(hub.fleet, actor, request.company)
    company, asked = hub.companies[row.id], replace(request.request, by=actor.name)
    result = await ACTIONS[type(asked)](workplace_of(company), asked)
    await company.keep_queued()
    if result.lines and not getattr(asked, "dry_run", False):
        await hub.audit(actor.name, row.id, f"For {row.name}: {result.lines[0]}")
    return result


def workplace_of(company: HubCompany) -> Workplace:
    table = company.system_log.state.people.attendance
    rules = None if table is None else parse_attendance(table)
    has_destination = company.sender.settings is not NOWHERE
    return Workplace(company.sender, rules, partial(_save_rules, company), has_destination)


async def _save_rules(company: HubCompany, rules: Attendance | None, by: str) -> None:
    await company.system_log.commit(AttendanceSet(rules.as_table() if rules else None, by))


async def timesheet_source(
    hub: Hub, place: punches.PunchQuery, query: TimesheetQuery
) -> TimesheetSource:
    """Returns what a company's or a branch's timesheet is read from."""
    company, stays = hub.companies[place.company], hub.fleet.stays
    # A person may have punched in another branch, so any machine can leave a day pending.
    around = punches.PunchQuery(place.company, None, replace(query.days_around(), serial=""), "")
    return TimesheetSource(
        query=query,
        folder=str(company.folder.root),
        now=hub.now(),
        missing=await punches.missing(hub, place),
        missing_around=await punches.missing(hub, around),
        branch=place.branch,
        histories={
            serial: branch_history(stays.get(serial, []), place.company)
            for serial in (company.journals if place.branch else ())
        },
    )


async def describe_timesheet(hub: Hub, actor: Actor, request: requests.DescribeTimesheet) -> Result:
    """Returns a `TimesheetSource`. The command reads the punches itself, however many."""
    query = request.query
    place = punches.query_of(hub, actor, request.company, query.days, request.branch, "")
    serial = place.serials[0] if query.serial and place.serials else ""
    source = await timesheet_source(hub, place, replace(query, serial=serial))
    await hub.audit(
        actor.name, place.company, f"Made the timesheet of {query.first_day} to {query.last_day}"
    )
    return Result(data=to_builtins(source))


async def company_folder(hub: Hub, actor: Actor, request: requests.FindCompany) -> Result:
    company = hub.companies[resolve_company(hub.fleet, actor, request.company).id]
    return Result(data={"folder": str(company.folder.root)})
