"""Actions that read a destination back, and that accept the loss of punches on the hub."""

from functools import partial

from punchlog.events.clock import Now
from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.words import count
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.readback.checking import can_be_read_back, check
from punchlog.pipeline.runtime.requests import Reconcile, Result
from punchlog.stages.features.readback import not_accepted
from punchlog.stages.features.reconciliation import difference
from punchlog.stages.hub.access import Actor, resolve_company, resolve_machine
from punchlog.stages.hub.losses import end_loss, gap_of_loss, has_loss
from punchlog.stages.hub.state import HubState
from punchlog.stages.ingest.gaps import accept, open_gaps
from punchlog.stages.ingest.waiting import Selection

DIFFERENCES_SHOWN_MAX = 20


async def compare_destination(
    hub: Hub, actor: Actor, request: requests.CompareDestination
) -> Result:
    row = resolve_company(hub.fleet, actor, request.company)
    company = hub.companies[row.id]
    if not (row.secret and await can_be_read_back(company.sender)):
        raise UsageError(f"{row.name} has no destination that can be read back.")
    fix = not company.sender.settings.may_consume_rows
    asked = Reconcile(Selection(), fix=fix, accept=request.accept, by=actor.name)
    if (comparison := await check(company.sender, asked)) is None:
        return Result(problems=["The destination changed while it was being read. Try again."])
    if request.accept:
        text = f"Accepted how the destination of {row.name} differs from its logs"
        await hub.audit(actor.name, row.id, text)
    differences = [
        difference(each.kind, serial, journal.state.profile.name, each.punch)
        for serial, journal in company.journals.items()
        if (known := journal.state.readback.differences_at(row.destination)).days
        for each in not_accepted((e for e in comparison.differing if e.serial == serial), known)
    ]
    lines = [f"{each['message']}." for each in differences[:DIFFERENCES_SHOWN_MAX]]
    if more := len(differences) - len(lines):
        lines.append(f"And {more:,} more.")
    if comparison.queued:
        lines.append(f"The destination had lost {count(comparison.queued)}, which go again.")
    return Result(lines or ["No differences."], data={"differences": differences})


def _turn_loss_into_gap(by: str, state: HubState, now: Now) -> list[Event]:
    return [*gap_of_loss(state, now), *end_loss(by, state, now)]


async def accept_loss(hub: Hub, actor: Actor, request: requests.AcceptLoss) -> Result:
    """Accepts a machine's lost punches and open gaps.

    This also covers the log that a company keeps of a machine which it no longer has.
    """
    row = resolve_machine(hub.fleet, actor, request.machine)
    text, result = f"Accepted that the hub has lost punches of {row.name}", Result()
    for company_id, company in list(hub.companies.items()):
        log = company.log_of(row.serial) if row.serial in company.journals else None
        if log and actor.sees(company_id) and (has_loss(log.state) or open_gaps(log.state)):
            await hub.audit(actor.name, company_id, text)
            await log.change(partial(_turn_loss_into_gap, actor.name))
            await log.decide(lambda state, now: accept(open_gaps(state), actor.name))
            result.lines = [f"{text}."]
    return result if result.lines else Result([f"The hub lacks no punch of {row.name}."])
