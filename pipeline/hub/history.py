"""Reads the hub's logs backwards: the audit trail, a PC's activity, and its heads."""

from collections.abc import AsyncIterator
from datetime import datetime

from msgspec import Struct

from punchlog.events.fleet import Change, Connector
from punchlog.events.line import Line
from punchlog.events.protocol import ActivityLine, HeldHead
from punchlog.events.reports import ActivityReceived, LogFlagged, PcReported
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.journal import Journal
from punchlog.stages.hub.access import Actor

_LINES_AT_ONCE = 500


class AuditLine(Struct):
    # Pass the last one as `before` for the next page.
    line: int
    at: datetime
    by: str
    company: str
    text: str


async def _backwards(log: Journal, before: int = 0) -> AsyncIterator[list[Line]]:
    if not log.is_open:
        await log.open()
    end = min(before or log.head[0] + 1, log.head[0] + 1)
    while end > 1:
        first = max(end - _LINES_AT_ONCE, 1)
        yield (await log.lines_from(first, end - first))[::-1]
        end = first


async def audit_trail(
    hub: Hub, actor: Actor, before: int = 0, count_max: int = 100
) -> list[AuditLine]:
    found: list[AuditLine] = []
    async for lines in _backwards(hub.own.pc, before):
        for line in lines:
            if isinstance(event := line.event, Change) and actor.company in ("", event.company):
                company = hub.fleet.companies.get(event.company)
                name = company.name if company else ""
                found.append(AuditLine(line.n, line.at, event.by, name, event.told("")))
        if len(found) >= count_max:
            break
    return found[:count_max]


async def activity_of(hub: Hub, pc: Connector, count_max: int = 100) -> list[ActivityLine]:
    """The latest first."""
    found: list[ActivityLine] = []
    async for lines in _backwards(hub.own.log_of(pc.id)):
        for line in lines:
            if isinstance(line.event, ActivityReceived):
                found += reversed(line.event.lines)
            elif isinstance(line.event, LogFlagged):
                found.append(ActivityLine(line.at, line.event.told(""), line.event.machine or None))
        if len(found) >= count_max:
            break
    return found[:count_max]


async def heads_of(hub: Hub, pc: Connector) -> list[HeldHead]:
    """Every head that is on record, and the latest. Those from before a fork are there too."""
    view = hub.view_of(pc)
    # Read backwards, so each ends with the first time that it was seen.
    seen_at: dict[tuple[str, int, str], datetime] = {}
    if view.beat and view.seen_at:
        seen_at.update(((h.machine, h.line, h.sum), view.seen_at) for h in view.beat.logs)
    async for lines in _backwards(hub.own.log_of(pc.id)):
        for line in lines:
            if isinstance(event := line.event, PcReported):
                seen_at.update(((h.machine, h.line, h.sum), line.at) for h in event.beat.logs)
            elif isinstance(event, LogFlagged):
                seen_at[event.machine, event.held.line, event.held.sum] = line.at
    return [HeldHead(*head, at) for head, at in sorted(seen_at.items()) if head[1]]
