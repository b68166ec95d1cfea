"""Follows each HTTP request from start to end, to time it and to cut it short at a shutdown."""

import math
from collections.abc import Callable
from time import perf_counter

import anyio
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UNMATCHED = "unmatched"


class RequestTracker:
    """Keeps the requests that are under way, and reports each one that ends."""

    def __init__(self, record: Callable[[str, int, float], None]) -> None:
        """`record` takes a request's route template, its status and its duration in seconds."""
        self._record = record
        self._under_way: set[anyio.CancelScope] = set()
        self._deadline = math.inf

    def end_within(self, seconds: float) -> None:
        """Cancels each request that is still under way after this time, and answers it with 503.

        A write to a log is shielded from this, so it finishes and is applied. uvicorn's own time
        limit cancels the asyncio task, which no shield stops.
        """
        self._deadline = anyio.current_time() + seconds
        for request in self._under_way:
            request.deadline = self._deadline

    def middleware(self, app: ASGIApp) -> ASGIApp:
        """Returns `app`, with its requests tracked."""

        async def tracked(scope: Scope, receive: Receive, send: Send) -> None:
            began, status = perf_counter(), 0

            async def send_noting_status(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            self._under_way.add(request := anyio.CancelScope(deadline=self._deadline))
            try:
                with request:
                    await app(scope, receive, send_noting_status)
                if request.cancelled_caught and not status:
                    refusal = PlainTextResponse("The hub is stopping. Try again soon.\n", 503)
                    await refusal(scope, receive, send_noting_status)
            finally:
                self._under_way.remove(request)
                # The path itself would be a label without bounds, and may hold a serial.
                template = getattr(scope.get("route"), "path", UNMATCHED)
                self._record(template, status or 500, perf_counter() - began)

        return tracked
