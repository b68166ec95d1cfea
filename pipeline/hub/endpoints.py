"""Helpers for every HTTP endpoint: JSON bodies, answers and errors."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from punchlog.events import protocol
from punchlog.events.failures import Failure
from punchlog.events.rate_limiter import Throttled
from punchlog.pipeline.http_requests import HttpRefusal
from punchlog.pipeline.hub.hub import Hub

T = TypeVar("T")

RETRY_SECONDS = 60


def decode_body(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HttpRefusal(400, "bad_request", str(error)[:200]) from None


def json_route(
    hub: Hub, method: str, path: str, handler: Callable[[Hub, Request], Awaitable[object]]
) -> Route:
    """Returns a route that needs no signature, and sends `handler`'s result or refusal as JSON.

    Both kinds of JSON answer carry the hub's time in a header.
    """

    async def endpoint(request: Request) -> Response:
        status, headers = 200, {"cache-control": "no-store"}
        try:
            answer = await handler(hub, request)
        except (HttpRefusal, Throttled, Failure, ClientDisconnect) as error:
            refusal = as_refusal(error)
            status, answer = refusal.status, {"code": refusal.code, "message": str(refusal)}
            if refusal.wait_seconds:
                headers["retry-after"] = str(round(refusal.wait_seconds) + 1)
        headers[protocol.TIME_HEADER] = hub.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if isinstance(answer, Response):
            return answer
        return Response(msgspec.json.encode(answer), status, headers, "application/json")

    return Route(path, endpoint, methods=[method])


def as_refusal(error: Exception) -> HttpRefusal:
    """Returns the HTTP error with which to answer an error of a handler."""
    match error:
        case HttpRefusal():
            return error
        case Throttled():
            return HttpRefusal(429, "too_many_tries", str(error), error.seconds)
        case Failure():
            return HttpRefusal(503, error.kind, "The hub cannot store this now.", RETRY_SECONDS)
    return HttpRefusal(400, "bad_request", "The body was cut short.")
