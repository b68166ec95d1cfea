"""Moves punches that are on the hub into a company's queue, or out of it."""

from msgspec.structs import replace

from punchlog.events.clock import wall_text
from punchlog.events.failures import UsageError
from punchlog.events.fleet import Company
from punchlog.events.problems import at_field
from punchlog.events.words import count
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.runtime.requests import Resend, ResolvePunches, Result
from punchlog.pipeline.sending import resolving
from punchlog.stages.hub.access import Actor, NotFound, resolve_company, resolve_machine
from punchlog.stages.hub.connectors import check_days
from punchlog.stages.hub.places import machines_called
from punchlog.stages.ingest.history import ask_for_older
from punchlog.stages.ingest.waiting import Selection


def _selected(hub: Hub, actor: Actor, typed: str, chosen: Selection) -> tuple[Company, Selection]:
    """Resolves the company and the machine that a request names, within the actor's rights."""
    check_days(chosen.first_day, chosen.last_day)
    if not chosen.serial:
        return resolve_company(hub.fleet, actor, typed), chosen
    if typed or actor.company:
        # A company's punches stay in its log when their machine goes to another.
        company = resolve_company(hub.fleet, actor, typed)
        serials = machines_called(hub.fleet, chosen.serial, company.id)
        if len(serials) == 1:
            return company, replace(chosen, serial=serials[0])
    row = resolve_machine(hub.fleet, actor, chosen.serial)
    if typed and resolve_company(hub.fleet, actor, typed).id != row.company:
        raise NotFound(at_field("machine", f"{row.name} is not that company's."))
    return hub.fleet.companies[row.company], replace(chosen, serial=row.serial)


async def _audit(hub: Hub, actor: Actor, company: Company, text: str) -> None:
    """Records in the audit trail something that was done to a company's queue."""
    await hub.audit(actor.name, company.id, f"On the hub, for {company.name}: {text}")


async def move_waiting(hub: Hub, actor: Actor, request: requests.MoveWaiting) -> Result:
    company, chosen = _selected(hub, actor, request.company, request.selection)
    how = request.dismiss, request.shift, request.first_time, request.force
    # A company with no destination has nothing to wait for, as its punches stay on the hub.
    awaits_sending = request.awaits_sending and bool(company.secret)
    move = ResolvePunches(request.state, chosen, *how, awaits_sending, by=actor.name)
    sender = hub.companies[company.id].sender
    moved = await resolving.move_punches(sender, move)
    text = resolving.describe_move(move, moved.count)
    await _audit(hub, actor, company, f"{text}, {moved.correction}" if moved.correction else text)
    result = await resolving.report_move(sender, move, moved)
    if request.awaits_sending and not (awaits_sending or request.dismiss):
        result.lines = [
            f"Kept {count(moved.count)} on the hub, as {company.name} has no destination."
        ]
    return result


async def resend_or_backfill(hub: Hub, actor: Actor, request: requests.ResendOrBackfill) -> Result:
    company, chosen = _selected(hub, actor, request.company, request.selection)
    sender = hub.companies[company.id].sender
    if not chosen.first_day:
        raise UsageError(at_field("first_day", "Say from which day."))
    if request.what == "resend":
        resend = Resend(chosen, by=actor.name)
        result = await resolving.resend(sender, resend)
        await _audit(hub, actor, company, resolving.describe_move(resend, result.data["punches"]))
        return result
    row = hub.fleet.machines.get(chosen.serial)
    if row is None or row.path != "direct" or row.company != company.id:
        raise UsageError(
            at_field(
                "machine", "Name a machine that sends by itself. Any other is asked through its PC."
            )
        )
    days = chosen.first_day, chosen.last_day or wall_text(hub.now(), row.zone)[:10]
    log = hub.machine_log(row)
    await log.decide(lambda state, now: ask_for_older(state, days, actor.name, now))
    sender.wake()
    text = f"Asked {row.serial} for its punches from {days[0]} to {days[1]}"
    await _audit(hub, actor, company, text)
    return Result([f"{text}."])
