"""Actions on companies, their branches and their destinations."""

import re
from collections.abc import Iterable

import anyio
import msgspec
from msgspec.structs import replace

from punchlog.adapters.destinations.files.settings import OWN_FOLDER, Files
from punchlog.adapters.destinations.kind import check_rules_name_machines
from punchlog.adapters.destinations.registry import parse_destination, signing_secret
from punchlog.events.failures import Failure, Kind, UsageError
from punchlog.events.fleet import Branch, BranchSaved, Company, CompanySaved
from punchlog.events.machine_rules import SupportsMachineRules, shifts_of
from punchlog.events.problems import at_field, combine, remedy
from punchlog.events.settings import CsvFile, DestinationConfig
from punchlog.events.settings_values import HOW_TO_MAKE_SECRET, SHORT_SECRET, is_short_secret
from punchlog.events.words import count
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions.typed import checked_zone, hub_worded_errors
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.sending.trial import shift_warnings, try_destination
from punchlog.stages.hub.access import (
    Actor,
    check_not_archived,
    checked_name,
    resolve_branch,
    resolve_company,
)
from punchlog.stages.hub.connectors import check_days
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.machine_rules import by_serial

CHECK_SECONDS = 20


def is_name_taken(row: Company | Branch, others: Iterable[Company | Branch]) -> bool:
    """Whether another row has this one's name. An archived row's name is free."""
    in_use = (other for other in others if other.id != row.id and not other.is_archived)
    return any(other.name.casefold() == row.name.casefold() for other in in_use)


def _check_unused(row: Company | Branch, others: Iterable[Company | Branch]) -> None:
    if is_name_taken(row, others):
        raise UsageError(at_field("name", f"There is one called {row.name} already."))


async def save_company(hub: Hub, actor: Actor, request: requests.SaveCompany) -> Result:
    actor.must_run_the_hub()
    name = checked_name(request.name, "a company")

    def save(fleet: Fleet) -> list[CompanySaved]:
        old = resolve_company(fleet, actor, request.company) if request.company else None
        row = replace(old, name=name) if old else Company(hub.new_id("co"), name)
        _check_unused(row, fleet.companies.values())
        return [CompanySaved(row, "renamed" if old else "added", by=actor.name, company=row.id)]

    [saved] = await hub.change(save)
    return Result([f"{saved.describe('')}."], data={"id": saved.row.id})


async def save_branch(hub: Hub, actor: Actor, request: requests.SaveBranch) -> Result:
    def save(fleet: Fleet) -> list[BranchSaved]:
        old = resolve_branch(fleet, actor, request.branch) if request.branch else None
        company = (
            fleet.companies[old.company] if old else resolve_company(fleet, actor, request.company)
        )
        check_not_archived(fleet, old or company)
        row = Branch(
            old.id if old else hub.new_id("br"),
            company.id,
            checked_name(request.name or (old.name if old else ""), "a branch"),
            checked_zone(request.zone or (old.zone if old else "")),
        )
        _check_unused(row, (b for b in fleet.branches.values() if b.company == row.company))
        return [BranchSaved(row, not request.branch, by=actor.name, company=row.company)]

    [saved] = await hub.change(save)
    return Result([f"{saved.describe('')}."], data={"id": saved.row.id})


async def set_destination(hub: Hub, actor: Actor, request: requests.SetDestination) -> Result:
    # The hub writes to or calls a destination with its own rights, so only its operator sets one.
    actor.must_run_the_hub()
    check_days(request.first_day or "", "")
    old = resolve_company(hub.fleet, actor, request.company)
    secrets: dict[str, str] = {}

    def save(fleet: Fleet) -> list[CompanySaved]:
        row = fleet.companies[old.id]
        if (table := request.table) is not None:
            check_not_archived(fleet, row)
        destination = None if table is None else _checked_destination(hub, actor, row, table)
        if request.first_day is not None:
            row = replace(row, first_day=request.first_day)
        return [destination_event(hub, actor, row, destination, secrets)]

    kept = hub.companies[old.id].kept_count()
    [saved] = await hub.change(save, secrets)
    destination = hub.companies[old.id].sender.settings
    result = Result([f"{saved.describe('')}."])
    result.warnings += [
        f"The shift {shift} waits, as {old.name} has no machine {key!r}."
        for shift, keys in shifts_of(destination).items()
        for key in keys
        if not ((row := hub.fleet.machine(key)) and row.company == old.id)
    ]
    if saved.row.destination and kept:
        some = f"those from {day} on, of " if (day := saved.row.first_day) else ""
        result.lines.append(f"It will get {some}the {count(kept)} that only the hub has had.")
    return result


def destination_event(
    hub: Hub,
    actor: Actor,
    old: Company,
    destination: DestinationConfig | None,
    secrets: dict[str, str],
) -> CompanySaved:
    """Returns the event that sets a company's destination, whose settings it adds to `secrets`."""
    row = replace(old, destination="", secret="")
    if destination:
        row = replace(old, destination=destination.label, secret=hub.new_id("secret"))
        secrets[row.secret] = msgspec.json.encode(destination).decode()
    is_same = destination and row.destination == old.destination
    return CompanySaved(
        row, "settings" if is_same else "destination", by=actor.name, company=row.id
    )


async def check_destination(hub: Hub, actor: Actor, request: requests.CheckDestination) -> Result:
    actor.must_run_the_hub()
    row = resolve_company(hub.fleet, actor, request.company)
    if request.table is not None:
        return await _try_unsaved(hub, row, _checked_destination(hub, actor, row, request.table))
    if not row.secret:
        raise UsageError(f"{row.name} has no destination, so its punches stay on the hub.")
    sender = hub.companies[row.id].sender
    is_short = is_short_secret(signing_secret(sender.settings))
    warnings = [f"Its secret {SHORT_SECRET}. {HOW_TO_MAKE_SECRET}."] if is_short else []
    async with sender.separate_connection() as destination:
        with anyio.move_on_after(CHECK_SECONDS):
            await destination.check_access()
            warnings += await shift_warnings(destination)
            return Result(
                [f"The hub can reach {row.destination}, and is let in."], warnings=warnings
            )
    return Result(problems=[f"{row.destination} gave no answer in {CHECK_SECONDS} s."])


def _checked_destination(
    hub: Hub, actor: Actor, company: Company, table: dict[str, object]
) -> DestinationConfig:
    current = hub.companies[company.id].sender.settings
    with hub_worded_errors():
        destination = parse_destination(table, current_secret=signing_secret(current))
        if isinstance(destination, SupportsMachineRules):
            rows = hub.fleet.machines_in(company.id)
            destination = by_serial(destination, rows)
            check_rules_name_machines(destination, {row.serial: row.name for row in rows})
    if isinstance(destination, CsvFile):
        _check_file(hub, actor, company, destination.path)
    if isinstance(destination, Files):
        _check_folder(hub, actor, company, destination)
    return destination


async def _try_unsaved(hub: Hub, company: Company, chosen: DestinationConfig) -> Result:
    with anyio.move_on_after(CHECK_SECONDS):
        warnings = await try_destination(chosen, hub.companies[company.id].folder, hub.world)
        lines = [] if warnings else ["The hub can reach the destination, and is let in."]
        return Result(lines, warnings=warnings)
    raise Failure(Kind.CONNECT_TIMEOUT, f"The destination gave no answer in {CHECK_SECONDS} s.")


def _check_file(hub: Hub, actor: Actor, company: Company, typed: str) -> None:
    if not (actor.is_local or re.fullmatch(r"\w[\w .-]{0,60}\.csv", typed)):
        raise UsageError(
            at_field(
                "path",
                combine(
                    "From a page, the file can only be a name such as punches.csv, in the "
                    "company's folder on the hub.",
                    remedy("hub_set_destination"),
                ),
            )
        )
    path = hub.companies[company.id].folder.root / typed
    for key, other in hub.companies.items():
        file = other.sender.settings
        is_same_file = isinstance(file, CsvFile) and other.folder.root / file.path == path
        if key != company.id and is_same_file:
            raise UsageError(
                at_field("path", f"{hub.fleet.companies[key].name} writes to that file already.")
            )


def _check_folder(hub: Hub, actor: Actor, company: Company, files: Files) -> None:
    if not (actor.is_local or files.folder == OWN_FOLDER):
        rule = (
            f"From a page, the folder can only be {OWN_FOLDER}, in the company's folder on the hub."
        )
        raise UsageError(at_field("folder", combine(rule, remedy("hub_set_destination"))))
    path = files.path_in(hub.companies[company.id].folder)
    for key, other in hub.companies.items():
        theirs = other.sender.settings
        if key != company.id and isinstance(theirs, Files) and theirs.path_in(other.folder) == path:
            taken = f"{hub.fleet.companies[key].name} writes to that folder already."
            raise UsageError(at_field("folder", taken))
