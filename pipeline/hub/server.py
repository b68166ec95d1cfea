"""Runs the hub as a process: takes its lock, opens its ports, and answers the command line."""

import gc
import socket
import ssl
import sys
import threading
from asyncio import sslproto
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
import uvicorn
from anyio.abc import TaskGroup

from punchlog.adapters.data_folder.diagnostics import diagnostics
from punchlog.adapters.data_folder.ipc import RequestSpool
from punchlog.adapters.data_folder.layout import DataFolder, protect
from punchlog.adapters.machines.registry import import_brand_code
from punchlog.adapters.network.listening import listen
from punchlog.events import VERSION
from punchlog.events.brands import BRANDS
from punchlog.events.failures import Failure, PunchlogError, UsageError
from punchlog.events.problems import advise, remedy
from punchlog.events.settings_values import is_loopback
from punchlog.pipeline.actions.submit import try_lock, writer_lock
from punchlog.pipeline.hub.actions.perform import AnyRequest, perform, perform_locally
from punchlog.pipeline.hub.hub import Hub, open_hub
from punchlog.pipeline.hub.requests import SaveAccount
from punchlog.pipeline.hub.service import HubService
from punchlog.pipeline.runtime.logs import World, real_world
from punchlog.pipeline.runtime.process import RequestServer, stop_on_signals
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub.access import Actor

# At a shutdown, requests get this long to finish, and their connections a little longer to close.
DRAIN_SECONDS = 5
STOP_SECONDS = DRAIN_SECONDS + 2
# A PC calls every 30 s, and a TLS handshake costs many times what its request does.
IDLE_SECONDS = 75
SPOOL_POLL_SECONDS = 0.03
LOCK_SECONDS = 10
TLS_BUFFER_BYTES = 17 * 1024
FIRST_ACCOUNT = "admin"


@dataclass(frozen=True)
class ListenOptions:
    """Where and how the hub listens."""

    host: str = "127.0.0.1"
    # 0 means any free port.
    port: int = 8600
    certificate: Path | None = None
    key: Path | None = None
    # The addresses whose X-Forwarded-For is believed.
    proxies: tuple[str, ...] = ()
    # The hub's address as PCs and people reach it.
    url: str = ""
    adms_port: int | None = None
    sintech_port: int | None = None


class _Server(uvicorn.Server):
    """A uvicorn server that installs no signal handlers."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the hub, which must close its logs after the server has stopped."""
        yield


def run_hub(folder: DataFolder, options: ListenOptions, say: Callable[[str], None]) -> None:
    """Runs the hub until SIGTERM or Ctrl-C."""
    _check_options(options)
    if sys.platform == "linux":
        import resource  # Windows lacks this module.

        # A fleet that comes back from an outage together needs more than the usual 1,024 sockets.
        _, files_max = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files_max, files_max))
    # Each connection gets room for one TLS record, in place of 256 KB for each idle PC. asyncio has
    # no public setting for this.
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


async def _run(
    folder: DataFolder, world: World, options: ListenOptions, say: Callable[[str], None]
) -> None:
    stop_on_signals(stopping := threading.Event())
    spool = RequestSpool(world.disk, folder)
    spool.clear()
    async with open_hub(folder, world) as hub, serving(hub, options) as url:
        # The loaded state is long-lived, and the garbage collector would stall requests to scan it.
        gc.freeze()
        say(f"The punchlog {VERSION} hub is at {url}, with its data in {folder.root}")
        say(await _how_to_sign_in(hub))
        fault_message = "The hub could not do that. If it was upgraded, restart it."
        requests = RequestServer(
            spool, AnyRequest, lambda request, _: _perform_command(hub, request), fault_message
        )
        async with anyio.create_task_group() as tasks:
            while not stopping.is_set():
                await anyio.sleep(SPOOL_POLL_SECONDS)
                requests.start_waiting(tasks)
            hub.stopping.set()


async def _perform_command(hub: Hub, request: AnyRequest) -> Result:
    """Performs a command's request, or says that a drain cut it short.

    A command that got no answer would perform its request again, and might repeat a part of it.
    """

    async def cut_short() -> None:
        await hub.stopping.wait()
        tasks.cancel_scope.deadline = anyio.current_time() + DRAIN_SECONDS

    result = Result(problems=["The hub was stopped before this ended. Check how much was done."])
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cut_short)
        result = await perform_locally(hub, request)
        tasks.cancel_scope.cancel()
    return result


async def _how_to_sign_in(hub: Hub) -> str:
    """Returns a line that says how to sign in, creating the first account if there is none."""
    if names := [account.name for account in hub.fleet.accounts.values()]:
        return f"Sign in as {names[0]}. {remedy('hub_new_password', name=names[0])}"
    made = await perform(hub, Actor("the hub", is_local=True), SaveAccount(FIRST_ACCOUNT))
    password = made.data["password"]
    return f"Sign in as {FIRST_ACCOUNT} with this password, which is not shown again: {password}"


def _check_options(options: ListenOptions) -> None:
    if options.key and not options.certificate:
        raise UsageError(remedy("hub_give_certificate"))
    if not (options.certificate or options.proxies or is_loopback(options.host)):
        raise UsageError(advise("Passwords would cross the network unencrypted.", "hub_use_https"))
    if options.proxies and not options.url:
        raise UsageError(remedy("hub_give_address"))


@asynccontextmanager
async def serving(hub: Hub, options: ListenOptions) -> AsyncIterator[str]:
    """Runs the hub's loops and servers while the context is open, and yields the hub's URL."""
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
                tasks.start_soon(_drain_when_stopping, hub, service, server)
                try:
                    yield url
                finally:
                    hub.stopping.set()
            loops.cancel_scope.cancel()


async def _drain_when_stopping(hub: Hub, service: HubService, server: _Server) -> None:
    """Waits for the hub to be stopped, and then has the server finish what is under way."""
    try:
        await hub.stopping.wait()
    finally:
        service.requests.end_within(DRAIN_SECONDS)
        server.should_exit = True


def _listener(options: ListenOptions) -> socket.socket:
    """Opens the hub's listening socket. Raises `Failure`, with advice, if it cannot."""
    try:
        listener = listen(options.host, options.port, udp=False)
    except Failure as failure:
        problem = failure.problem.reworded({"free_relay_port": ""})
        raise Failure(failure.kind, advise(problem, "hub_choose_port")) from None
    # Without keep-alive, a PC that loses its connection mid-request would hold a socket for ever.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # Without TCP_NODELAY, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(service: HubService, options: ListenOptions) -> uvicorn.Config:
    """Returns uvicorn's configuration, loaded now so that a bad certificate is reported."""
    config = uvicorn.Config(
        service.application,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        # A machine that pushes sets its clock by the Date header, so ADMS writes its own.
        date_header=False,
        proxy_headers=bool(options.proxies),
        forwarded_allow_ips=list(options.proxies),
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=STOP_SECONDS,
        ssl_certfile=options.certificate,
        ssl_keyfile=options.key,
        # Without a password, OpenSSL would prompt at the terminal for an encrypted key's.
        ssl_keyfile_password=" " if options.certificate else None,
    )
    try:
        config.load()
    except ssl.SSLError:
        raise UsageError(remedy("hub_check_certificate")) from None
    return config


async def _start_relays(tasks: TaskGroup, service: HubService, options: ListenOptions) -> None:
    """Starts the unencrypted relays that were given a port, as many machines cannot use HTTPS."""
    for brand, port in (("adms", options.adms_port), ("sintech", options.sintech_port)):
        if port:
            relay = import_brand_code(BRANDS[brand].relay)
            await tasks.start(relay, service.inbox, options.host, port)
