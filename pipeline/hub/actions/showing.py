"""Actions that return the hub's lists and reports as data, for the command line."""

from typing import Any

import anyio.lowlevel
import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import to_builtins
from msgspec.structs import replace

from punchlog.adapters.evidence.manifest import key_fingerprint
from punchlog.events.fleet import Connector
from punchlog.events.protocol import HeadsFile
from punchlog.pipeline.hub import audit_trail, punches, requests
from punchlog.pipeline.hub.comparing import unproven_pcs
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub import tables
from punchlog.stages.hub.access import (
    Actor,
    is_orphaned,
    is_shut_out,
    resolve_company,
    resolve_connector,
)
from punchlog.stages.hub.attention import attention, attention_for_pc
from punchlog.stages.hub.places import former_rows
from punchlog.stages.status.missing import as_warning

AUDIT_LINES_OF_LATER_PAGES = 5000


def fingerprint_of(pc: Connector) -> str:
    return key_fingerprint(Ed25519PublicKey.from_public_bytes(pc.public_key))


async def show(hub: Hub, actor: Actor, request: requests.Show) -> Result:
    data: object
    if request.what == "pc":
        data = await _pc(hub, actor, resolve_connector(hub.fleet, actor, request.of))
    elif request.what == "heads":
        # A year of heads is too many for `to_builtins` on the event loop, so they go as JSON.
        heads = await heads_file(hub, resolve_connector(hub.fleet, actor, request.of))
        return Result(data={"file": msgspec.json.encode(heads)})
    else:
        if request.of:
            actor = replace(actor, company=resolve_company(hub.fleet, actor, request.of).id)
        if request.what == "audit":
            lines = AUDIT_LINES_OF_LATER_PAGES if request.before else requests.AUDIT_LINES
            data = await audit_trail.audit_trail(hub, actor, request.before, lines)
        else:
            data = await _list(hub, actor, request.what)
    return Result(data=to_builtins(data))


async def _list(hub: Hub, actor: Actor, what: str) -> dict[str, Any]:
    """Returns the data of the listing named by `what`, as far as the actor may see it."""
    fleet, view = hub.fleet, hub.overview(actor)
    names = {key: row.name for key, row in fleet.companies.items()} | {"": ""}
    pcs_in_use = [pc for pc in view.pcs.values() if not fleet.is_archived(pc.row)]
    rows: list[Any]
    match what:
        case "status":
            places = {"": ""} | {key: fleet.place(key) for key in fleet.branches}
            problems = [
                {**to_builtins(each), "place": places[each.branch] or names[each.company]}
                for each in attention(view)
            ]
            pcs = [tables.pc_line(view, pc) for pc in pcs_in_use]
            state = {"ok": not problems, "running": hub.is_serving, "problems": problems}
            return state | {"pcs": pcs, "unproven": unproven_pcs(hub, view)}
        case "companies":
            rows = [
                {"id": key, "name": names[key], "destination": company.sender.settings.label}
                | {"folder": str(company.folder.root)}
                for key, company in hub.companies.items()
                if actor.sees(key) and not fleet.companies[key].is_archived
            ]
        case "branches":
            branches = (row for row in fleet.branches.values() if actor.sees(row.company))
            rows = [
                replace(row, company=names[row.company])
                for row in branches
                if not fleet.is_archived(row)
            ]
        case "machines":
            rows = tables.machine_lines(view)
        case "pcs":
            rows = []
            for pc in pcs_in_use:
                key = {"key": fingerprint_of(pc.row)[:16]}
                rows.append(to_builtins(tables.pc_line(view, pc)) | key)
                # Computing thousands of fingerprints without a pause would keep the PCs waiting.
                await anyio.lowlevel.checkpoint()
        case "waiting":
            rows = tables.waiting_lines(view)
        case "waiting_punches":
            rows = tables.waiting_punches(view, [*fleet.machines.values(), *former_rows(fleet)])
        case "accounts":
            rows = [
                {"name": row.name, "company": names[row.company], "read_only": row.is_read_only}
                for row in fleet.accounts.values()
                if actor.company in ("", row.company) and not is_shut_out(fleet, row.company)
            ]
        case "tokens":
            tokens = (row for row in fleet.tokens.values() if actor.sees(row.company))
            rows = [
                {"name": row.name, "company": names.get(row.company, ""), "made_by": row.made_by}
                | {"orphaned": is_orphaned(fleet, row)}
                | {"strict_times": row.has_strict_times, "raw_states": row.has_raw_states}
                for row in tokens
                if not is_shut_out(fleet, row.company)
            ]
        case "archived":
            rows = tables.archived_lines(view)
        case _:
            raise ValueError(what)
    return {what: rows}


async def _pc(hub: Hub, actor: Actor, row: Connector) -> dict[str, Any]:
    """Returns all that is shown about one PC."""
    view = hub.overview(actor)
    pc = view.pcs[row.id]
    return {
        **to_builtins(tables.pc_line(view, pc)),
        "fingerprint": fingerprint_of(row),
        "paired_from": row.sender,
        "problems": list(attention_for_pc(view, pc)),
        "machines": [tables.machine_line(view, each) for each in hub.fleet.machines_of(row.id)],
        "commands": tables.command_lines(view, pc),
        "activity": await audit_trail.activity_of(hub, row),
        "exports": str(hub.folder.root / "exports"),
    }


async def heads_file(hub: Hub, pc: Connector) -> HeadsFile:
    return HeadsFile(pc.name, fingerprint_of(pc), await audit_trail.heads_of(hub, pc))


async def audit_download(hub: Hub, actor: Actor, query: punches.PunchQuery) -> None:
    days = f"from {query.days.first_day or 'the start'} to {query.days.last_day or 'now'}"
    await hub.audit(actor.name, query.company, f"Downloaded punches, {days}")


async def list_punches(hub: Hub, actor: Actor, request: requests.ListPunches) -> Result:
    """Returns a description of the CSV file. The command reads the rows itself, however many."""
    query = punches.query_of(
        hub, actor, request.company, request.selection, request.branch, request.staff
    )
    await audit_download(hub, actor, query)
    missing = await punches.missing(hub, query)
    warnings = [as_warning("list", missing)] if missing else []
    return Result(warnings=warnings, data=to_builtins(punches.file_of(hub, query)))


async def list_missing(hub: Hub, actor: Actor, request: requests.ListMissing) -> Result:
    company, chosen = resolve_company(hub.fleet, actor, request.company).id, request.selection
    serials = [each for each in hub.companies[company].journals if each == chosen.serial]
    query = punches.PunchQuery(company, serials if chosen.serial else None, chosen, "")
    return Result(data={"missing": to_builtins(await punches.missing(hub, query))})
