"""Actions on PCs: issuing pairing codes, confirming, revoking and giving commands."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from punchlog.events.clock import utc_text
from punchlog.events.failures import UsageError
from punchlog.events.fleet import Branch, Change, CodeIssued, CommandIssued
from punchlog.events.hub import FlagsCleared
from punchlog.events.problems import at_field
from punchlog.events.protocol import CODE_DIGITS, COMMANDS, LONG_CODE_DIGITS
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub import access, connectors
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.releasing import checked_release

# Open codes are limited so that a guess stays unlikely to hit any of them.
OPEN_CODES_MAX = 5000


async def issue_codes(hub: Hub, actor: Actor, request: requests.IssueCodes) -> Result:
    lasts = timedelta(seconds=min(request.lasts_seconds, 10**9)) or connectors.CODE_LASTS
    if not timedelta() < lasts <= connectors.CODE_LASTS_MAX:
        raise UsageError("A code can last for 3 days at most.")
    now, codes = hub.now(), []
    is_guessed = hub.code_limiter.are_many(hub.world.clock.monotonic())
    digits = LONG_CODE_DIGITS if is_guessed else CODE_DIGITS

    def issue(fleet: Fleet) -> list[CodeIssued]:
        branches = _branches(fleet, actor, request)
        open_codes = sum(code.expires > now for code in fleet.codes.values())
        if open_codes + len(branches) > OPEN_CODES_MAX:
            raise UsageError(f"At most {OPEN_CODES_MAX:,} codes can be open. Let some expire.")
        events: dict[str, CodeIssued] = {}
        for branch in branches:
            digest = ""
            while not digest or any(digest in t for t in (events, fleet.codes, fleet.used_codes)):
                code = f"{hub.world.random.randrange(10 ** (digits - 1), 10**digits)}"
                digest = hub.vault.digest(code)
            place, company = fleet.place(branch.id), branch.company
            events[digest] = CodeIssued(
                digest, branch.id, place, now + lasts, by=actor.name, company=company
            )
            names = {"company": fleet.companies[company].name, "branch": branch.name}
            codes.append(names | {"code": code, "expires": utc_text(now + lasts)})
        return list(events.values())

    await hub.change(issue)
    warnings = [] if codes else ["Every branch has a PC."]
    if codes and is_guessed:
        warnings.append("Someone is guessing codes, so the hub gives long ones for now.")
    return Result(data={"codes": codes}, warnings=warnings)


def _branches(fleet: Fleet, actor: Actor, request: requests.IssueCodes) -> list[Branch]:
    """Returns the branches to issue codes for: those named, or all with no confirmed PC."""
    if request.company:
        actor = replace(actor, company=access.resolve_company(fleet, actor, request.company).id)
    if request.branches:
        named = [access.resolve_branch(fleet, actor, typed) for typed in request.branches]
        for row in named:
            access.check_not_archived(fleet, row)
        return named
    served = {pc.branch for pc in fleet.connectors.values() if pc.standing == "confirmed"}
    visible = (row for row in fleet.branches.values() if actor.sees(row.company))
    return [row for row in visible if row.id not in served and not fleet.is_archived(row)]


def _result_of(events: Sequence[Change], otherwise: str) -> Result:
    return Result([f"{event.describe('')}." for event in events] or [otherwise])


async def confirm(hub: Hub, actor: Actor, request: requests.Confirm) -> Result:
    def decide(fleet: Fleet) -> list[Change]:
        pc = access.resolve_connector(fleet, actor, request.pc)
        old = access.resolve_connector(fleet, actor, request.replaces) if request.replaces else None
        return connectors.confirm(fleet, pc, old, actor.name, hub.now())

    return _result_of(await hub.change(decide), "It is confirmed already.")


async def revoke(hub: Hub, actor: Actor, request: requests.Revoke) -> Result:
    def decide(fleet: Fleet) -> list[Change]:
        pc = access.resolve_connector(fleet, actor, request.pc)
        return connectors.revoke(fleet, pc, actor.name, hub.now())

    return _result_of(await hub.change(decide), "It is revoked already.")


async def clear_flags(hub: Hub, actor: Actor, request: requests.ClearFlags) -> Result:
    row = access.resolve_connector(hub.fleet, actor, request.pc)
    text = f"Cleared the flags on the logs of {row.name}"
    await hub.audit(actor.name, row.company, text)
    await (await hub.pc(row)).log.commit(FlagsCleared(actor.name))
    return Result([f"{text}."])


async def give_command(hub: Hub, actor: Actor, request: requests.GiveCommand) -> Result:
    notes: list[str] = []

    def decide(fleet: Fleet) -> list[CommandIssued]:
        command, typed = replace(request.command, id=hub.new_id("cmd"), by=actor.name), request.pc
        if command.machine:
            machine = access.resolve_machine(fleet, actor, command.machine)
            command, typed = replace(command, machine=machine.serial), typed or machine.connector
            if not typed:
                raise UsageError(at_field("machine", f"{machine.name} has no PC."))
        pc = access.resolve_connector(fleet, actor, typed)
        # The commands on people are not given here, as most need their plan to be shown first.
        if command.kind not in COMMANDS:
            raise UsageError(f"There is no such command. There are: {', '.join(COMMANDS)}.")
        view = hub.view_of(pc)
        issued = connectors.issue(fleet, pc, view.reports, command, hub.now())
        if command.kind == "release_held":
            checked, first_time, remarks = checked_release(fleet, view, command, hub.now())
            issued = replace(issued, command=checked, first_time=first_time)
            notes.extend(remarks)
        return [issued]

    [issued] = await hub.change(decide)
    lines = [f"{issued.describe('')}. It looks for commands every 30 s.", *notes]
    return Result(lines, data={"id": issued.command.id, "pc": issued.connector})
