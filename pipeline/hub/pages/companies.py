"""The pages for companies, their branches and their destinations."""

import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit
from msgspec import to_builtins
from starlette.responses import Response

from punchlog.adapters.config.fleet_file import SIZE_MAX
from punchlog.adapters.destinations.files.settings import OWN_FOLDER
from punchlog.adapters.destinations.registry import kind_named
from punchlog.events.failures import UsageError
from punchlog.events.fleet import Branch, Company
from punchlog.events.machine_rules import SupportsMachineRules
from punchlog.events.problems import at_field
from punchlog.events.settings import AnyDestination, CsvFile
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.pages.archiving import archiving
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.lists import filtered_page
from punchlog.pipeline.pages.rendering import attachment, file_name
from punchlog.pipeline.pages.screens.destination import (
    DestinationName,
    show_destination,
    typed_table,
)
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub.access import NotFound, resolve_branch, resolve_company
from punchlog.stages.hub.attention import attention
from punchlog.stages.ingest.waiting import Selection


def rules_of(destination: AnyDestination) -> str | None:
    """Returns as TOML the Frappe settings that have no form field, or None if it is not Frappe."""
    if not isinstance(destination, SupportsMachineRules):
        return None
    table = to_builtins(destination)
    rules = {key: value for key, value in table.items() if key not in _form_field_keys(destination)}
    return "".join(_toml_lines(["destination"], rules)).lstrip() if rules else ""


def _toml_lines(path: list[str], table: dict[str, Any]) -> Iterator[str]:
    """Yields a table as TOML.

    It dumps one value at a time, as tomlkit takes seconds over some thousand staff numbers.
    """
    inner = {key: value for key, value in table.items() if isinstance(value, dict)}
    if not inner or len(inner) < len(table):
        yield f"\n[{tomlkit.key(path).as_string()}]\n"
    yield from (tomlkit.dumps({key: value}) for key, value in table.items() if key not in inner)
    for key, value in inner.items():
        yield from _toml_lines([*path, key], value)


def with_rules(destination: AnyDestination, typed: str) -> dict[str, Any]:
    """Returns Frappe's [destination] table, with its rules replaced by the typed TOML."""
    if not isinstance(destination, SupportsMachineRules):
        raise UsageError("Only Frappe has rules and shifts.")
    try:
        document = tomllib.loads(typed)
    except RecursionError:
        raise UsageError(at_field("rules", "The rules are nested too deeply.")) from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(at_field("rules", f"The rules cannot be read: {error}.")) from None
    rules, boxed = document.pop("destination", {}), _form_field_keys(destination)
    if document or not isinstance(rules, dict):
        raise UsageError("Each heading must begin with [destination, as in the example.")
    # Otherwise, a url among the rules could send the stored API keys to another address.
    if misplaced := sorted(rules.keys() & boxed):
        raise UsageError(f"Change {misplaced[0]} under Destination, not among the rules.")
    return {key: value for key, value in to_builtins(destination).items() if key in boxed} | rules


def _form_field_keys(destination: AnyDestination) -> set[str]:
    """Returns the keys of the settings that have a form field of their own."""
    return {"kind", *(ask.key for ask in kind_named(destination.kind).asks)}


def _tallies(visit: HubContext, by: str) -> dict[str, Counter[str]]:
    """Counts the confirmed PCs and the active machines of each company, or of each branch."""
    fleet = visit.hub.fleet
    pcs = (row for row in fleet.connectors.values() if row.standing == "confirmed")
    machines = (row for row in fleet.machines.values() if row.is_active)
    return {
        "pcs": Counter(getattr(row, by) for row in pcs),
        "machines": Counter(getattr(row, by) for row in machines),
    }


async def _companies(visit: HubContext) -> Response:
    archived = [row for row in visit.all_companies if row.is_archived]
    return visit.show(
        "companies",
        shown=filtered_page(
            visit,
            archived if visit.asked("gone") else visit.companies,
            lambda row: f"{row.name} {row.destination}",
        ),
        gone=len(archived),
        destination_of=lambda row: DestinationName.of(visit.hub.companies[row.id].sender.settings),
        branches=Counter(row.company for row in visit.branches),
        **_tallies(visit, "company"),
    )


async def _add(visit: HubContext) -> str:
    result = await visit.do(requests.SaveCompany(visit.form["name"]))
    return f"/companies/{result.data['id']}"


def _company_row(visit: HubContext) -> Company:
    return resolve_company(visit.hub.fleet, visit.actor, visit.request.path_params["company"])


async def _company(visit: HubContext) -> Response:
    row = _company_row(visit)
    app = visit.hub.companies[row.id]
    branches = [each for each in visit.all_branches if each.company == row.id]
    found = attention(visit.view_of(row.id))
    failures = (journal.state.uploads.failure for journal in app.journals.values())
    return visit.show(
        "company",
        troubles=[item.text for item in found if not item.branch],
        differs=any(item.kind == "differs" and item.detail for item in found),
        is_halted=any(failure and failure.halts for failure in failures),
        row=row,
        shown=filtered_page(visit, branches, lambda each: f"{each.name} {each.zone}"),
        zone=branches[-1].zone if branches else "",
        destination=DestinationName.of(app.sender.settings),
        has_file=_csv_path(visit, row) is not None,
        rules=rules_of(app.sender.settings),
        undelivered=app.logs.queued_count(),
        owes_kept=app.owes_kept(row) and app.kept_count(),
        **_tallies(visit, "branch"),
    )


async def _destination(visit: HubContext) -> Response:
    visit.actor.must_be_no_reader()
    visit.actor.must_run_the_hub()
    row = _company_row(visit)
    settings = visit.hub.companies[row.id].sender.settings
    name = DestinationName.of(settings) if row.destination else None
    stored, suggested = to_builtins(settings), {"folder": OWN_FOLDER}
    return show_destination(visit, "company_destination", name, stored, suggested, row=row)


async def _set_destination(visit: HubContext) -> str:
    visit.actor.must_be_no_reader()
    visit.actor.must_run_the_hub()
    row = _company_row(visit)
    stored = to_builtins(visit.hub.companies[row.id].sender.settings)
    table = typed_table(visit.asked("kind"), visit.form, stored)

    async def save(tried: Result) -> Result:
        if tried.problems:
            raise UsageError(tried.detail(tried.problems[0]))
        request = requests.SetDestination(row.id, table, visit.form["first_day"])
        result = await _save_destination(visit, request)
        result.warnings += tried.warnings
        return result

    await visit.try_then_save(visit.perform(requests.CheckDestination(row.id, table)), save)
    return f"/companies/{row.id}"


async def _stop_sending(visit: HubContext) -> str:
    row = _company_row(visit)
    await _save_destination(visit, requests.SetDestination(row.id, None))
    return f"/companies/{row.id}"


async def _save_destination(visit: HubContext, request: requests.SetDestination) -> Result:
    result = await visit.do(request)
    # The first line is the audit trail's, which names the destination by its label in the logs.
    result.lines[0] = "The destination is saved."
    return result


def _csv_path(visit: HubContext, row: Company) -> Path | None:
    """Returns the company's CSV file, if its destination is one in its own folder on the hub."""
    company = visit.hub.companies[row.id]
    file = company.sender.settings
    is_own = isinstance(file, CsvFile) and Path(file.path).name == file.path
    return company.folder.root / file.path if isinstance(file, CsvFile) and is_own else None


async def _file(visit: HubContext) -> Response:
    row, disk = _company_row(visit), visit.hub.world.disk
    if not ((path := _csv_path(visit, row)) and disk.stat(path)):
        raise NotFound(f"{row.name} has no file yet. It is made with the first punch.")
    await visit.hub.audit(visit.actor.name, row.id, f"Downloaded {path.name}")
    content = await disk.offload(lambda: disk.read(path))
    return attachment(content, file_name(row.name, path.stem, extension="csv"), "text/csv")


async def _set_rules(visit: HubContext) -> None:
    visit.actor.must_be_no_reader()
    visit.actor.must_run_the_hub()
    row = _company_row(visit)
    table = with_rules(visit.hub.companies[row.id].sender.settings, visit.form["rules"])
    await _save_destination(visit, requests.SetDestination(row.id, table))


async def _check(visit: HubContext) -> None:
    result = await visit.do(requests.CheckDestination(_company_row(visit).id))
    result.lines = ["The hub can reach it, and is let in."] if result.lines else []


async def _reconcile(visit: HubContext) -> None:
    await visit.do(requests.CompareDestination(_company_row(visit).id))


async def _accept(visit: HubContext) -> None:
    await visit.do(requests.CompareDestination(_company_row(visit).id, accept=True))


async def _rename(visit: HubContext) -> None:
    await visit.do(requests.SaveCompany(visit.form["name"], _company_row(visit).id))


async def _resend(visit: HubContext) -> None:
    days = Selection(first_day=visit.form["first_day"], last_day=visit.form["last_day"])
    await visit.do(requests.ResendOrBackfill(_company_row(visit).id, "resend", days))


async def _resume(visit: HubContext) -> None:
    await visit.do(requests.MoveWaiting(_company_row(visit).id, "parked", Selection()))


async def _add_branch(visit: HubContext) -> None:
    form = visit.form
    await visit.do(requests.SaveBranch(form["name"], form["zone"], _company_row(visit).id))


def _branch_row(visit: HubContext) -> Branch:
    return resolve_branch(visit.hub.fleet, visit.actor, visit.request.path_params["branch"])


async def _branch(visit: HubContext) -> Response:
    return visit.show("branch", row=_branch_row(visit))


async def _change_branch(visit: HubContext) -> str:
    row = _branch_row(visit)
    await visit.do(requests.SaveBranch(visit.form["name"], visit.form["zone"], branch=row.id))
    return f"/companies/{row.company}"


PAGES = (
    Page("/companies", _companies, {"add": _add}),
    Page(
        "/companies/{company}",
        _company,
        {
            "branch": _add_branch,
            "rules": _set_rules,
            "check": _check,
            "reconcile": _reconcile,
            "accept": _accept,
            "rename": _rename,
            "resend": _resend,
            "resume": _resume,
            **archiving("company", lambda visit: _company_row(visit).id),
        },
        # A rule may map thousands of staff numbers.
        file_bytes_max=SIZE_MAX,
    ),
    Page(
        "/companies/{company}/destination",
        _destination,
        {"destination": _set_destination, "nowhere": _stop_sending},
    ),
    Page("/companies/{company}/file", _file),
    Page(
        "/branches/{branch}",
        _branch,
        {"save": _change_branch, **archiving("branch", lambda visit: _branch_row(visit).id)},
    ),
)
