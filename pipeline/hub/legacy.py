"""The hub's side of a handover."""

from starlette.routing import Route

from punchlog.pipeline.hub.hub import Hub


def routes(hub: Hub) -> list[Route]:
    return []
