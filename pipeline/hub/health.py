"""The routes that tell a supervisor or a proxy whether the hub lives, and can take punches."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from punchlog.pipeline.hub.hub import Hub

_HEADERS = {"cache-control": "no-store"}


def routes(hub: Hub) -> list[Route]:
    """Returns the two routes. They need no token, so they give no detail."""

    async def health(request: Request) -> Response:
        return PlainTextResponse("alive\n", 200, _HEADERS)

    async def readiness(request: Request) -> Response:
        reason = why_not_ready(hub)
        return PlainTextResponse(f"{reason or 'ready'}\n", 503 if reason else 200, _HEADERS)

    return [Route("/healthz", health), Route("/readyz", readiness)]


def why_not_ready(hub: Hub) -> str:
    """Returns why the hub cannot take punches now, or an empty string if it can."""
    if hub.stopping.is_set():
        return "draining"
    if not hub.is_serving:
        return "starting"
    return "cannot save" if any(logs.unsaved() for logs in hub.log_sets()) else ""
