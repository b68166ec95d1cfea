"""The audit trail."""

from starlette.responses import Response

from punchlog.pipeline.hub.history import audit_trail
from punchlog.pipeline.hub.pages.forms import whole_number
from punchlog.pipeline.hub.pages.lists import PAGE_ROWS, filtered
from punchlog.pipeline.hub.pages.visit import Page, Visit

# The trail has no end, so a filter looks through this many lines and then offers to go on.
SEARCHED_LINES = 5000


async def _audit(visit: Visit) -> Response:
    wanted = SEARCHED_LINES if visit.asked("q") else PAGE_ROWS + 1
    read = await audit_trail(visit.hub, visit.actor, whole_number(visit.asked("before")), wanted)
    lines = filtered(visit, read, lambda line: f"{line.by} {line.company} {line.text}")
    older = read[-1].line if len(read) == wanted else 0
    if len(lines) > PAGE_ROWS:
        older = lines[PAGE_ROWS - 1].line
    return visit.show("audit", lines=lines[:PAGE_ROWS], older=older)


PAGES = (Page("/audit", _audit),)
