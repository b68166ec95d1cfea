"""The page that shows what a write to machines will do, and asks whether to go ahead.

The request stays on the server, so that a PIN or a card's number is never sent back.
"""

from starlette.responses import Response

from punchlog.pipeline.machine_users.requests import MachinesRequest
from punchlog.pipeline.pages.screens.staff_source import StaffSource


async def ask_for_plan(source: StaffSource, request: MachinesRequest) -> str:
    """Has a write planned, and returns the URL of its plan."""
    plan, asked = await source.machine_source().plan(request), source.visit.asked
    return source.link("/plan", id=plan, person=asked("person"), serial=asked("serial"))


def _back(source: StaffSource) -> str:
    """Returns the URL of the page on which the write was asked for."""
    asked = source.visit.asked
    if asked("person"):
        return source.link("/person", person=asked("person"))
    if asked("serial"):
        return source.link("/machine/people", serial=asked("serial"))
    return source.link("/people/machines")


async def show_plan(source: StaffSource) -> Response:
    parts = await source.machine_source().parts(source.visit.asked("id"))
    return source.visit.show(
        "plan",
        parts=parts,
        shown=" ".join(each.key for each in parts if each.key),
        is_awaited=any(not (each.result or each.is_expired) for each in parts),
        back=_back(source),
    )


async def go_ahead(source: StaffSource) -> str | None:
    visit = source.visit
    is_over = await source.machine_source().go_ahead(visit.asked("id"), visit.form["shown"].split())
    return _back(source) if is_over else None
