"""The routes of the pages."""

from starlette.routing import BaseRoute

from punchlog.pipeline.hub.hub import Hub


def routes(hub: Hub, url: str) -> list[BaseRoute]:
    return []
