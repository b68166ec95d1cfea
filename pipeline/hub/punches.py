"""Finds a company's punches, for the search page and for a CSV file."""

from collections.abc import AsyncIterator

import anyio.lowlevel
from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.fleet import Branch
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.logs import HubJournal
from punchlog.pipeline.hub.punch_file import HEADINGS, PunchFile, PunchFileMachine
from punchlog.pipeline.queries.finding import SearchedLog
from punchlog.stages.hub import access, places
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.connectors import check_days
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.missing import CompanyDays
from punchlog.stages.hub.stays import BranchHistory, branch_history
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.status.missing import MissingReason

# This many machines take a few milliseconds, after which the hub serves the PCs' requests.
MACHINES_AT_ONCE = 50
_NOT_TOGETHER = "That company, branch and machine do not belong together."


class PunchQuery(Struct, frozen=True):
    """Which of a company's punches are wanted."""

    company: str
    # None means all its machines, also those that it no longer has.
    serials: list[str] | None
    days: Selection
    staff: str
    # The id of the branch in which the punches were made. Empty means any.
    branch: str = ""


def query_of(
    hub: Hub, actor: Actor, company: str, days: Selection, branch: str, staff: str
) -> PunchQuery:
    """Builds a query from typed names, within what `actor` may see. Raises `UsageError`.

    `days.serial` may be the name or the serial of a machine that the chosen place has or once had.
    """
    fleet, serials, owner, branch_id = hub.fleet, None, actor.company, ""
    check_days(days.first_day, days.last_day)
    if company or not (branch or days.serial):
        owner = access.resolve_company(fleet, actor, company).id
    if branch:
        place = _resolve_branch(fleet, actor, branch, owner)
        owner, branch_id = place.company, place.id
        serials = places.serials_ever_in(fleet, owner, branch_id)
    if days.serial and owner:
        serials = _resolve_machine(fleet, actor, days.serial, owner, branch_id)
    elif days.serial:
        row = access.resolve_machine(fleet, actor, days.serial)
        serials, owner = [row.serial], row.company
    return PunchQuery(owner, serials, replace(days, serial=""), staff.strip(), branch_id)


def _resolve_branch(fleet: Fleet, actor: Actor, typed: str, company: str) -> Branch:
    """Returns the branch with this id or name, within the company if one is chosen."""
    row = fleet.branches.get(typed)
    if row and company not in ("", row.company) and actor.sees(row.company):
        raise access.NotFound(_NOT_TOGETHER)
    return access.resolve_branch(fleet, replace(actor, company=company), typed)


def _resolve_machine(
    fleet: Fleet, actor: Actor, typed: str, company: str, branch: str
) -> list[str]:
    """Returns the typed machine's serial, or none if it has only been in other branches."""
    serials = places.machines_called(fleet, typed, company, branch)
    places.check_only_one(serials, typed)
    if serials or places.machines_called(fleet, typed, company):
        return serials
    if (row := fleet.machine(typed.strip())) and actor.sees(row.company):
        raise access.NotFound(_NOT_TOGETHER)
    raise access.NotFound(f"No machine is called {typed!r}.")


def _logs(hub: Hub, query: PunchQuery) -> list[HubJournal]:
    """Returns the logs of the machines that a query covers."""
    company = hub.companies[query.company]
    serials = sorted(company.journals) if query.serials is None else query.serials
    return [company.log_of(serial) for serial in serials]


def _history(hub: Hub, query: PunchQuery, log: HubJournal) -> BranchHistory:
    return branch_history(hub.fleet.stays.get(log.serial, []), query.company)


def _machine_name(hub: Hub, query: PunchQuery, log: HubJournal) -> str:
    """Returns what the searched place last called the machine."""
    stay = places.last_stay(hub.fleet, log.serial, query.company, query.branch)
    return stay.name if stay else log.state.profile.name


def _branch_names(hub: Hub, query: PunchQuery) -> dict[str, str]:
    return {row.id: row.name for row in hub.fleet.branches.values() if row.company == query.company}


def searched_logs(hub: Hub, query: PunchQuery) -> list[SearchedLog]:
    """Returns the query's logs for a `PunchSearch`, which is given the days and the person."""
    names, company = _branch_names(hub, query), hub.companies[query.company]
    saved, numbers = company.system_log.state.people.saved, company.payroll_numbers()

    def searched(log: HubJournal) -> SearchedLog:
        history = _history(hub, query, log)
        wanted = {key: names.get(key, "") for key in history.branches if query.branch in ("", key)}
        return SearchedLog(
            replica=log,
            machine_name=_machine_name(hub, query, log),
            run=log.in_turn,
            saved=saved,
            numbers=numbers,
            branch_at=lambda time, offset: wanted.get(history.branch_at(time, offset)),
            is_whole=wanted.keys() >= set(history.branches),
        )

    return [searched(log) for log in _logs(hub, query)]


async def missing(hub: Hub, query: PunchQuery) -> list[MissingReason]:
    """Returns the ways in which the query's days may be incomplete, ignoring its staff filter."""
    found: list[MissingReason] = []
    for number, log in enumerate(_logs(hub, query), 1):
        history = _history(hub, query, log)
        for days in history.days_in(query.branch, query.days) if query.branch else [query.days]:
            company = CompanyDays(hub.fleet, hub.view_of, query.company, days, hub.now())
            found += company.missing(log.serial, log.state)
        if number % MACHINES_AT_ONCE == 0:
            await anyio.lowlevel.checkpoint()
    # A machine that was in the branch twice may give one reason twice.
    return list(dict.fromkeys(found))


def file_of(hub: Hub, query: PunchQuery) -> PunchFile:
    sources = [
        PunchFileMachine(log.serial, _machine_name(hub, query, log), _history(hub, query, log))
        for log in _logs(hub, query)
    ]
    folder, names = str(hub.companies[query.company].folder.root), _branch_names(hub, query)
    has_staff = bool(hub.companies[query.company].system_log.state.people.saved)
    return PunchFile(folder, sources, query.days, query.staff, query.branch, names, has_staff)


async def as_csv(hub: Hub, query: PunchQuery) -> AsyncIterator[bytes]:
    file, company = file_of(hub, query), hub.companies[query.company]
    numbers = company.logs.numbers_to_send(company.sender.settings)
    yield HEADINGS
    for source in file.sources:
        log = company.log_of(source.serial)
        async for rows in log.recorded(query.days, query.staff):
            for part in file.parts(source, log.state.profile.zone, rows, numbers):
                yield part
                await anyio.lowlevel.checkpoint()
