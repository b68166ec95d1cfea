"""Companies and branches, and what becomes of a company's punches."""

import re
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from punchlog.adapters.destinations.frappe_settings import check_rules_name_machines
from punchlog.adapters.destinations.registry import parse_destination
from punchlog.events.clock import wall_text
from punchlog.events.failures import UsageError
from punchlog.events.fleet import Audited, Branch, BranchSaved, Company, CompanySaved, MachineRow
from punchlog.events.frappe import Frappe, key_for
from punchlog.events.settings import Chosen, CsvFile
from punchlog.events.words import count
from punchlog.pipeline.actions import moving
from punchlog.pipeline.actions.requests import Move, Resend, Result
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions.typed import as_settings, checked_zone
from punchlog.pipeline.hub.hub import Hub
from punchlog.stages.decisions.history import ask_for_older
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.hub.access import (
    Actor,
    NotFound,
    branch_meant,
    checked_name,
    company_meant,
    machine_meant,
)
from punchlog.stages.hub.connectors import check_days
from punchlog.stages.hub.fleet import Fleet


def _check_unused(row: Company | Branch, others: Iterable[Company | Branch]) -> None:
    if any(other.id != row.id and other.name.casefold() == row.name.casefold() for other in others):
        raise UsageError(f"There is one called {row.name} already.")


async def save_company(hub: Hub, actor: Actor, request: requests.SaveCompany) -> Result:
    actor.must_run_the_hub()
    name = checked_name(request.name, "a company")

    def save(fleet: Fleet) -> list[CompanySaved]:
        old = company_meant(fleet, actor, request.company) if request.company else None
        row = replace(old, name=name) if old else Company(hub.new_id("co"), name)
        _check_unused(row, fleet.companies.values())
        return [CompanySaved(row, "renamed" if old else "added", by=actor.name, company=row.id)]

    [saved] = await hub.change(save)
    return Result([f"{saved.told('')}."], data={"id": saved.row.id})


async def save_branch(hub: Hub, actor: Actor, request: requests.SaveBranch) -> Result:
    def save(fleet: Fleet) -> list[BranchSaved]:
        old = branch_meant(fleet, actor, request.branch) if request.branch else None
        row = Branch(
            old.id if old else hub.new_id("br"),
            old.company if old else company_meant(fleet, actor, request.company).id,
            checked_name(request.name or (old.name if old else ""), "a branch"),
            checked_zone(request.zone or (old.zone if old else "")),
        )
        _check_unused(row, (b for b in fleet.branches.values() if b.company == row.company))
        return [BranchSaved(row, not request.branch, by=actor.name, company=row.company)]

    [saved] = await hub.change(save)
    return Result([f"{saved.told('')}."], data={"id": saved.row.id})


async def set_destination(hub: Hub, actor: Actor, request: requests.SetDestination) -> Result:
    # A destination is a place that the hub writes to or calls, with the hub's own rights.
    actor.must_run_the_hub()
    check_days(request.first_day, "")
    old = company_meant(hub.fleet, actor, request.company)
    destination = None if request.table is None else _checked(hub, actor, old, request.table)
    name = hub.new_id("secret") if destination else ""

    def save(fleet: Fleet) -> list[CompanySaved]:
        label = destination.label if destination else ""
        row = replace(fleet.companies[old.id], destination=label, secret=name)
        row = replace(row, first_day=request.first_day or row.first_day)
        return [CompanySaved(row, "destination", by=actor.name, company=row.id)]

    secrets = {name: msgspec.json.encode(destination).decode()} if destination else {}
    [saved] = await hub.change(save, secrets)
    result = Result([f"{saved.told('')}."])
    if queued := await hub.companies[old.id].send_kept(saved.row, actor.name):
        result.lines.append(f"It will get the {count(queued)} that only the hub has had.")
    return result


def _checked(hub: Hub, actor: Actor, company: Company, table: dict[str, object]) -> Chosen:
    with as_settings():
        destination = parse_destination(table)
        if isinstance(destination, Frappe):
            rows = [row for row in hub.fleet.machines.values() if row.company == company.id]
            check_rules_name_machines(destination, {row.serial: row.name for row in rows})
            destination = _by_serial(destination, rows)
    if isinstance(destination, CsvFile):
        if not (actor.is_local or re.fullmatch(r"\w[\w .-]{0,60}\.csv", destination.path)):
            raise UsageError(
                "From a page, the file can only be a name such as punches.csv, in the company's "
                "folder on the hub. For another place, use `punchlog hub company destination`."
            )
        path = hub.companies[company.id].folder.root / destination.path
        for key, app in hub.companies.items():
            other = app.settings.destination
            if (
                key != company.id
                and isinstance(other, CsvFile)
                and app.folder.root / other.path == path
            ):
                raise UsageError(f"{hub.fleet.companies[key].name} writes to that file already.")
    return destination


def _by_serial(site: Frappe, rows: list[MachineRow]) -> Frappe:
    """On the hub a name may be changed, or be given to a machine in another branch too."""

    def serial(key: str) -> str:
        named = [row for row in rows if key_for(row.serial, row.name, [key])]
        named = [row for row in named if row.is_active] or named
        if len(named) > 1:
            raise UsageError(f"Several machines are called {key!r}. Give its serial.")
        return named[0].serial if named else key

    machines = {serial(key): rule for key, rule in site.machines.items()}
    shifts = {shift: tuple(map(serial, keys)) for shift, keys in site.shifts.items()}
    return replace(site, machines=machines, shifts=shifts)


def _selected(hub: Hub, actor: Actor, typed: str, chosen: Selection) -> tuple[Company, Selection]:
    check_days(chosen.first_day, chosen.last_day)
    if not chosen.serial:
        return company_meant(hub.fleet, actor, typed), chosen
    row = machine_meant(hub.fleet, actor, chosen.serial)
    if typed and company_meant(hub.fleet, actor, typed).id != row.company:
        raise NotFound(f"{row.name} is not that company's.")
    return hub.fleet.companies[row.company], replace(chosen, serial=row.serial)


async def _audited(hub: Hub, actor: Actor, company: Company, result: Result) -> Result:
    text = f"On the hub, for {company.name}: {result.lines[0].rstrip('.')}"
    await hub.change(lambda fleet: [Audited(text, by=actor.name, company=company.id)])
    return result


def _no_progress(doing: str, done: int, total: int) -> None:
    pass


async def move_waiting(hub: Hub, actor: Actor, request: requests.MoveWaiting) -> Result:
    company, chosen = _selected(hub, actor, request.company, request.selection)
    move = Move(request.state, chosen, request.dismiss, request.shift, by=actor.name)
    result = await moving.move(hub.companies[company.id], move, _no_progress)
    return await _audited(hub, actor, company, result)


async def send_on(hub: Hub, actor: Actor, request: requests.SendOn) -> Result:
    company, chosen = _selected(hub, actor, request.company, request.selection)
    app = hub.companies[company.id]
    if not chosen.first_day:
        raise UsageError("Say from which day.")
    if request.what == "resend":
        result = await moving.resend(app, Resend(chosen, by=actor.name), _no_progress)
        return await _audited(hub, actor, company, result)
    if not chosen.serial or hub.fleet.machines[chosen.serial].path != "direct":
        raise UsageError("Name a machine that sends by itself. Any other is asked through its PC.")
    today = wall_text(hub.now(), hub.fleet.machines[chosen.serial].zone)[:10]
    days = chosen.first_day, chosen.last_day or today
    await app.log_of(chosen.serial).decide(
        lambda state, now: ask_for_older(state, days, actor.name)
    )
    app.sender.wake()
    result = Result([f"Asked {chosen.serial} for its punches from {days[0]} to {days[1]}."])
    return await _audited(hub, actor, company, result)
