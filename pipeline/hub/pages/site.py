"""Assembles the routes of all the pages and their static files."""

from starlette.routing import BaseRoute

from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.pages import (
    accounts,
    audit,
    backups,
    companies,
    fleet,
    machines,
    pairing,
    pcs,
    people,
    punches,
    waiting,
)
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.hub.pages.page_guard import NoSuchPage, PageGuard
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.serving import static_routes

_MODULES = (
    fleet,
    pcs,
    pairing,
    machines,
    waiting,
    punches,
    people,
    companies,
    accounts,
    audit,
    backups,
)
PAGES: list[Page[HubContext]] = [page for module in _MODULES for page in module.PAGES]


def routes(hub: Hub, url: str) -> list[BaseRoute]:
    gate = PageGuard(hub, url)
    return [*static_routes(), *gate.own_routes(), *map(gate.route, PAGES), NoSuchPage()]
