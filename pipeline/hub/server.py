"""The hub as a process: its lock, its ports, and its desk for commands."""

import gc
import logging
import signal
import socket
import ssl
import sys
from asyncio import sslproto
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
import msgspec
import uvicorn
from anyio.abc import TaskGroup

from punchlog.adapters.host.desk import Desk, Ticket
from punchlog.adapters.host.diagnostics import diagnostics
from punchlog.adapters.host.folder import DataFolder, protect
from punchlog.adapters.machines.registry import code_named
from punchlog.adapters.machines.relaying.listening import listen
from punchlog.adapters.network.addresses import is_loopback
from punchlog.events import VERSION
from punchlog.events.brands import BRANDS
from punchlog.events.failures import Failure, PunchlogError, UsageError
from punchlog.pipeline.actions.requests import Result
from punchlog.pipeline.actions.submit import try_lock, writer_lock
from punchlog.pipeline.app import World, real_world
from punchlog.pipeline.hub.actions.perform import AnyRequest, perform, perform_locally
from punchlog.pipeline.hub.hub import Hub, open_hub
from punchlog.pipeline.hub.requests import SaveAccount
from punchlog.pipeline.hub.service import HubService
from punchlog.stages.hub.access import Actor

DESK_SECONDS = 0.03
LOCK_SECONDS = 10
STOP_SECONDS = 5
# A PC calls every 30 s, and a TLS handshake costs many times what its request does.
IDLE_SECONDS = 75
TLS_BUFFER_BYTES = 17 * 1024
FIRST_ACCOUNT = "admin"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    # 0 takes any free one.
    port: int = 8600
    certificate: Path | None = None
    key: Path | None = None
    # The addresses whose X-Forwarded-For is believed.
    proxies: tuple[str, ...] = ()
    # As PCs and people reach it.
    url: str = ""
    adms_port: int | None = None
    sintech_port: int | None = None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are ours: the logs must be closed after the server has stopped."""
        yield


def run_hub(folder: DataFolder, options: Options, say: Callable[[str], None]) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    _check(options)
    if sys.platform == "linux":
        import resource

        # A fleet that comes back from an outage together needs more than the usual 1,024 sockets.
        _, files_max = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files_max, files_max))
    # Room for one record. asyncio would keep 256 KB for each idle PC.
    sslproto.SSLProtocol.max_size = TLS_BUFFER_BYTES
    world = real_world(folder)
    protect(folder, world.disk)
    lock = writer_lock(folder)
    # A command holds the lock only for a moment.
    if not try_lock(lock, LOCK_SECONDS):
        raise PunchlogError(f"A hub is already running on {folder.root}. One is enough.")
    try:
        with diagnostics(folder, world.disk):
            anyio.run(_run, folder, world, options, say)
    finally:
        lock.release()


def _check(options: Options) -> None:
    if options.key and not options.certificate:
        raise UsageError("--key needs --cert.")
    if not (options.certificate or options.proxies or is_loopback(options.host)):
        raise UsageError(
            "Passwords would cross the network unencrypted. Give --cert and --key, or name the "
            "proxy that does HTTPS with --proxy."
        )
    if options.proxies and not options.url:
        raise UsageError("Behind a proxy, give the address that people use with --url.")


async def _run(
    folder: DataFolder, world: World, options: Options, say: Callable[[str], None]
) -> None:
    stop_signals: list[int] = []
    for name in ("SIGTERM", "SIGINT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: stop_signals.append(number))
    desk = Desk(world.disk, folder)
    desk.clear()
    async with open_hub(folder, world) as hub, serving(hub, options) as url:
        # All that was loaded stays, and the collector would stall requests to walk it.
        gc.freeze()
        say(f"The punchlog {VERSION} hub is at {url}, with its data in {folder.root}")
        say(await _how_to_sign_in(hub))
        async with anyio.create_task_group() as tasks:
            while not stop_signals:
                await anyio.sleep(DESK_SECONDS)
                for ticket in desk.waiting():
                    if request := ticket.claim():
                        tasks.start_soon(_answer, hub, ticket, request)


async def _how_to_sign_in(hub: Hub) -> str:
    if names := [account.name for account in hub.fleet.accounts.values()]:
        return (
            f"Sign in as {names[0]}. For a new password: punchlog hub account password {names[0]}"
        )
    made = await perform(hub, Actor("the hub", is_local=True), SaveAccount(FIRST_ACCOUNT))
    password = made.data["password"]
    return f"Sign in as {FIRST_ACCOUNT} with this password, which is not shown again: {password}"


@asynccontextmanager
async def serving(hub: Hub, options: Options) -> AsyncIterator[str]:
    """Runs the hub's loops and its servers, and gives its address."""
    with _listener(options) as listener:
        scheme = "https" if options.certificate else "http"
        host = socket.gethostname() if options.host in ("0.0.0.0", "::") else options.host
        own_url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        service = HubService(hub, url := options.url.rstrip("/") or own_url)
        server = _Server(_config(service, options))
        async with anyio.create_task_group() as loops:
            loops.start_soon(service.run)
            await _start_relays(loops, service, options)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(server.serve, [listener])
                try:
                    yield url
                finally:
                    server.should_exit = True
            loops.cancel_scope.cancel()


def _listener(options: Options) -> socket.socket:
    try:
        listener = listen(options.host, options.port, udp=False)
    except Failure as failure:
        cause = str(failure).partition(". Stop")[0]
        raise Failure(failure.kind, f"{cause}. Choose another with --host and --port.") from None
    # A PC that loses its line in the middle of a request would hold a socket for good.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # Else an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(service: HubService, options: Options) -> uvicorn.Config:
    config = uvicorn.Config(
        service.application,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        # A machine that sends by itself sets its clock by the Date that ADMS gives it.
        date_header=False,
        proxy_headers=bool(options.proxies),
        forwarded_allow_ips=list(options.proxies),
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=STOP_SECONDS,
        ssl_certfile=options.certificate,
        ssl_keyfile=options.key,
        # With none, OpenSSL would ask for it at the terminal.
        ssl_keyfile_password=" " if options.certificate else None,
    )
    try:
        config.load()
    except ssl.SSLError:
        raise UsageError(
            "--cert and --key must be a PEM certificate and its own key, with no password on it."
        ) from None
    return config


async def _start_relays(tasks: TaskGroup, service: HubService, options: Options) -> None:
    """Many machines cannot speak HTTPS, so they get plain ports of their own when asked."""
    for brand, port in (("adms", options.adms_port), ("sintech", options.sintech_port)):
        if port:
            await tasks.start(code_named(BRANDS[brand].relay), service.inbox, options.host, port)


async def _answer(hub: Hub, ticket: Ticket, stored: bytes) -> None:
    try:
        result = await perform_locally(hub, msgspec.msgpack.decode(stored, type=AnyRequest))
    except Exception:
        log.exception("A request met a fault")
        result = Result(problems=["The hub could not do that. If it was upgraded, restart it."])
    await ticket.answer(msgspec.msgpack.encode(result))
