"""The doctor's checks of outgoing connections: proxy, DNS, TLS, then destination credentials.

The HTTP and TLS libraries are imported late, as a PC that writes only a file does not need them.
"""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from punchlog.adapters.destinations.registry import open_destination
from punchlog.adapters.network.proxy import Proxy, load_proxy
from punchlog.events.delivery import ShiftRisk, SupportsShifts
from punchlog.events.failures import Failure, Kind, UsageError, WrongClock
from punchlog.events.problems import Message, advise, combine, remedy
from punchlog.events.settings import CsvFile
from punchlog.events.settings_values import is_loopback
from punchlog.pipeline.doctor.context import CheckContext, ReportCheck, look_up
from punchlog.stages.status.doctor import Check, failed, note, ok, problem

_TOPICS = {
    Kind.DNS: "dns",
    Kind.PROXY_AUTH: "proxy",
    Kind.TLS_INSPECTED: "tls",
    Kind.TLS_OTHER: "tls",
}
_UNREACHABLE = (Kind.DNS, Kind.CONNECT_TIMEOUT, Kind.CONNECT_REFUSED, Kind.CONNECT_RESET)
_NAMES = {"destination": "The destination", "heartbeat": "The heartbeat's receiver"}


def check_proxy(context: CheckContext, report: ReportCheck) -> None:
    try:
        proxy = load_proxy(context.folder, context.world.disk).proxy
    except UsageError as error:
        report(problem("proxy", Kind.PROXY_AUTH, "Nothing can be sent out", error.problem))
    else:
        detail = f"It is {proxy.address}." if proxy else ""
        report(ok("proxy", "A proxy is set" if proxy else "No proxy is set", detail))


async def check_destination(context: CheckContext, report: ReportCheck, seconds: float) -> None:
    assert context.settings
    settings = context.settings.destination
    if isinstance(settings, CsvFile):
        return report(await _check_csv_file(context, settings))
    if not (url := getattr(settings, "url", "")).lower().startswith("http"):
        return report(await _check_without_http(context, seconds))
    connection = _ConnectionCheck(context, report, "destination", url, seconds)
    try:
        with anyio.fail_after(seconds):
            await connection.connect()
            risks = await _sign_in(context)
    except (Failure, TimeoutError) as error:
        return connection.fail(error)
    for risk in risks:
        report((problem if risk.is_certain else note)("shifts", risk.kind, risk.summary, risk.fix))
    return report(ok("destination", "The destination accepts our credentials"))


async def check_heartbeat(context: CheckContext, report: ReportCheck, seconds: float) -> None:
    """Checks that the heartbeat's receiver can be reached.

    It only connects, as any request might be taken for a heartbeat and hide a stopped service.
    """
    assert context.settings and context.settings.heartbeat
    url = context.settings.heartbeat.url
    connection = _ConnectionCheck(context, report, "heartbeat", url, seconds)
    try:
        with anyio.fail_after(seconds):
            await connection.connect()
    except (Failure, TimeoutError) as error:
        return connection.fail(error)
    return report(ok("heartbeat", "The heartbeat's receiver can be reached"))


async def _sign_in(context: CheckContext) -> list[ShiftRisk]:
    """Checks access to the destination, and returns what would go wrong with its work shifts."""
    assert context.settings
    settings, world = context.settings, context.world
    destination = open_destination(
        settings.destination, context.folder, world.disk, world.network, context.time
    )
    # A receiver may refuse a machine that it does not know.
    ours = (settings.machines[0].serial, settings.machines[0].name) if settings.machines else ()
    try:
        await destination.check_access(*ours)
        if isinstance(destination, SupportsShifts):
            return await destination.shift_risks(settings.machines)
        return []
    finally:
        with anyio.move_on_after(1, shield=True):
            await destination.close()


class _ConnectionCheck:
    """Checks the connection to one remote service step by step: proxy, DNS, then the handshake.

    It stops at the first step that fails, so one cause is reported as one problem.
    """

    def __init__(
        self, context: CheckContext, report: ReportCheck, topic: str, url: str, seconds: float
    ) -> None:
        from punchlog.adapters.network.http_client import HttpClient

        self._context, self._report, self._topic, self._seconds = context, report, topic, seconds
        self._client = HttpClient(url, context.world.network, context.time)
        self._name = _NAMES[topic]
        self._proxy: Proxy | None = None

    async def connect(self) -> None:
        client = self._client
        try:
            self._proxy = client.proxy_for(client.url)
            await self._look_up()
            certificate = await client.handshake()
        finally:
            with anyio.move_on_after(1, shield=True):
                await client.close()
        if certificate:
            from punchlog.adapters.network.tls import read_certificate

            found = read_certificate(certificate)
            issuer = f'It is issued by "{found.issuer}".' if found else ""
            self._report(ok("tls", f"{self._name}'s certificate is trusted", issuer))

    def fail(self, error: Failure | TimeoutError) -> None:
        """Reports a failure under the topic of its cause, such as DNS, TLS or the PC's clock."""
        failure = error if isinstance(error, Failure) else self._client.timed_out()
        host, lead = self._client.url.host, f"{self._name} cannot be used"
        if failure.kind in _UNREACHABLE and not self._proxy and not is_loopback(host):
            failure = Failure(failure.kind, combine(failure.problem, _proxy_hint()))
        if isinstance(failure, WrongClock):
            check = problem("clock", failure.kind, "This PC's clock is wrong", str(failure))
        else:
            check = failed(_TOPICS.get(failure.kind, self._topic), lead, failure)
        self._report(check)
        if check.topic != self._topic:
            self._report(note(self._topic, "unchecked", f"{self._name} was not reached"))

    async def _look_up(self) -> None:
        proxy, client = self._proxy, self._client
        host = proxy.host if proxy else client.url.host
        where = f"the proxy {proxy.address}" if proxy else client.where
        if await look_up(self._context.world.network, host, where, self._seconds):
            whose = "The proxy" if proxy else self._name
            self._report(ok("dns", f"{whose}'s name can be looked up"))


def _proxy_hint() -> Message:
    """Returns advice to use the proxy that this user's other programs use, or "" if none.

    Any password in that proxy's address is left out.
    """
    from urllib.request import getproxies

    address = getproxies().get("https", "")
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.hostname and url.port:
            cause = "Other programs on this PC use a proxy;"
            return advise(cause, "set_same_proxy", address=f"{url.hostname}:{url.port}")
    return ""


async def _check_without_http(context: CheckContext, seconds: float) -> Check:
    lead = "The destination cannot be used"
    with anyio.move_on_after(seconds):
        try:
            await _sign_in(context)
        except Failure as failure:
            return failed("destination", lead, failure)
        return ok("destination", "The destination can be used")
    silence = f"It gave no answer in {seconds:g} s. Check that it is on, and its address."
    return failed("destination", lead, Failure(Kind.CONNECT_TIMEOUT, silence))


async def _check_csv_file(context: CheckContext, settings: CsvFile) -> Check:
    path = context.folder.root / os.path.expanduser(settings.path)  # noqa: PTH111, ASYNC240
    try:
        # The data folder is made when it is first needed.
        if path.parent != context.folder.root or path.parent.exists():
            await _sign_in(context)
            await context.world.network.offload(lambda: _try_writing(path))
    except Failure as failure:
        summary = "The CSV file cannot be written"
        return problem("destination", failure.kind, summary, failure.problem)
    journals = context.machines.logs.journals.values() if context.machines else ()
    if any(each.state.uploads.last_delivery for each in journals) and not path.exists():
        advice = remedy("sync_writes_file", path=path)
        return note("destination", "no_file", "The CSV file is missing", advice)
    return ok("destination", "The CSV file can be written", f"It is {path}.")


def _try_writing(path: Path) -> None:
    try:
        # Only opening the file shows whether Excel has locked it.
        path.open("r+b").close()
    except FileNotFoundError:
        if not os.access(path.parent, os.W_OK):
            refusal = advise(f"Cannot write in {path.parent}.", "allow_writing")
            raise Failure(Kind.FILE_BUSY, refusal) from None
    except OSError as error:
        fix = "If it is open in Excel, close it."
        raise Failure(Kind.FILE_BUSY, f"Cannot write {path}: {error.strerror}. {fix}") from None
