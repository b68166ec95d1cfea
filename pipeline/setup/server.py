"""Serves the window's pages on loopback, on a thread, while the window is open."""

import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial

import anyio
import uvicorn
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from punchlog.pipeline.http_requests import body_of
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.forms import Form, read_form
from punchlog.pipeline.pages.rendering import render_template
from punchlog.pipeline.pages.serving import page_route, serve, static_route, static_routes
from punchlog.pipeline.setup.access_guard import LOOPBACK, AccessGuard
from punchlog.pipeline.setup.context import SetupContext
from punchlog.pipeline.setup.overview import WindowStatus
from punchlog.pipeline.setup.pages import (
    backups,
    destination,
    helping,
    home,
    machines,
    people,
    punches,
    waiting,
)
from punchlog.pipeline.setup.pages.context import WindowContext, WindowSession

LOOK_SECONDS = 1
TICKET_BYTES_MAX = 100

PAGES: list[Page[WindowContext]] = [
    page
    for module in (home, destination, machines, punches, people, waiting, helping, backups)
    for page in module.PAGES
]


class _Site:
    """The web application: the ticket exchange, the pages, and the stream of changes."""

    def __init__(self, window: SetupContext, guard: AccessGuard) -> None:
        self._window, self._guard = window, guard
        self._session, self._status = WindowSession(), WindowStatus(window)
        self._percent_done = ""
        window.progress = self._note_progress
        self.is_closing = False

    def application(self) -> Starlette:
        root = self._guard.root
        pages = [
            page_route(root + page.path, partial(self._serve, page), page.methods, f"{root}/")
            for page in PAGES
        ]
        return Starlette(
            routes=[
                *static_routes(),
                static_route(WindowContext.package, "window.js", "text/javascript"),
                page_route("/", self._ticket_page, ["GET"], ""),
                page_route("/enter", self._enter, ["POST"], ""),
                page_route(f"{root}/changes", self._changes, ["GET"], ""),
                *pages,
            ]
        )

    async def _ticket_page(self, request: Request) -> Response:
        return HTMLResponse(render_template(WindowContext.package, "ticket"))

    async def _enter(self, request: Request) -> Response:
        assert request.client
        return self._guard.trade(await body_of(request, TICKET_BYTES_MAX), request.client.port)

    async def _serve(self, page: Page[WindowContext], request: Request) -> Response:
        is_post = request.method == "POST"
        visit = WindowContext(
            window=self._window,
            read_status=self._status,
            request=request,
            session=self._session,
            token=self._guard.csrf_token,
            form=await read_form(request, page.file_bytes_max) if is_post else Form(),
            root=self._guard.root,
        )
        if is_post:
            self._percent_done = ""
        return await serve(page, visit)

    async def _changes(self, request: Request) -> Response:
        """Streams an event each time that the status changes, or slow work makes progress.

        The open connection also shows that a page is still open. A timer could not, as a browser
        slows timers down in a hidden tab.
        """

        async def events() -> AsyncIterator[str]:
            last_status: object = None
            last_percent = ""
            while not self.is_closing:
                try:
                    status: object = await run_sync(self._status, abandon_on_cancel=True)
                except Exception as error:
                    status = repr(error)
                if status != last_status:
                    yield "event: status\ndata:\n\n"
                if self._percent_done != last_percent:
                    yield f"event: progress\ndata: {self._percent_done}\n\n"
                last_status, last_percent = status, self._percent_done
                await anyio.sleep(LOOK_SECONDS)

        return StreamingResponse(events(), media_type="text/event-stream")

    def _note_progress(self, doing: str, done: int, total: int) -> None:
        self._percent_done = f"{100 * done // total}%" if total > 1 else ""


@contextmanager
def serving(window: SetupContext) -> Iterator[AccessGuard]:
    """Runs the server on a free loopback port for the length of the `with` block."""
    with socket.socket() as listener:
        # Without this, another program on Windows could bind the port and take its connections.
        if exclusive := getattr(socket, "SO_EXCLUSIVEADDRUSE", None):
            listener.setsockopt(socket.SOL_SOCKET, exclusive, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind((LOOPBACK, 0))
        listener.listen()
        guard = AccessGuard(listener.getsockname()[1])
        site = _Site(window, guard)
        settings = uvicorn.Config(
            guard.guarding(site.application()),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield guard
        finally:
            server.should_exit = site.is_closing = True
            thread.join(5)
