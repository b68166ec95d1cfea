"""The HTTP transport to remote services: direct or by the saved proxy, with certificates checked.

The environment's proxy variables are never read. A service does not see a person's, so a command
that used them would work where the service fails.
"""

import ssl
from contextlib import suppress
from typing import Any, NamedTuple

import httpx
import truststore

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.network.proxy import Proxy, load_proxy
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.failures import Failure, Kind
from punchlog.events.settings_values import is_loopback, is_private

# A paired PC calls every 30 s, and TLS handshakes are a hub's main cost.
IDLE_SECONDS = 45


class ServiceTransport(httpx.AsyncBaseTransport):
    """Sends each request directly or through the proxy, as the saved setting says at the time."""

    def __init__(self, folder: DataFolder | None) -> None:
        self._folder = folder
        self._direct = _transport(None)
        self._proxied: tuple[Proxy, httpx.AsyncHTTPTransport] | None = None

    def proxy_for(self, url: httpx.URL) -> Proxy | None:
        """Returns the proxy for this URL, or None to connect directly. Raises `UsageError`.

        The setting is read each time, so that a change needs no restart.
        """
        # To a proxy, loopback is its own computer. And plain HTTP must stay on the private network,
        # which only a direct connection can show.
        if self._folder is None or is_loopback(url.host) or url.scheme == "http":
            return None
        proxy = load_proxy(self._folder, SystemDisk()).proxy
        return None if proxy is None or proxy.is_bypassed_for(url.host) else proxy

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.scheme == "http":
            _keep_private(request)
        if not (proxy := self.proxy_for(request.url)):
            return await self._direct.handle_async_request(request)
        earlier = current = self._proxied
        if current is None or current[0] != proxy:
            current = self._proxied = proxy, _transport(proxy)
            if earlier:
                await earlier[1].aclose()
        return await current[1].handle_async_request(request)

    async def aclose(self) -> None:
        await self._direct.aclose()
        if self._proxied:
            await self._proxied[1].aclose()


def _keep_private(request: httpx.Request) -> None:
    """Makes a request raise `Failure`, with nothing sent, if it connects to a public address.

    The connection itself is checked, as a name may lead elsewhere each time it is looked up.
    """
    outer_trace = request.extensions.get("trace")

    async def trace(step: str, details: dict[str, Any]) -> None:
        if step.endswith("connect_tcp.complete"):
            stream = details["return_value"]
            if not is_private(address := stream.get_extra_info("server_addr")[0]):
                await stream.aclose()
                raise Failure(
                    Kind.HTTP_BLOCKED,
                    f"{request.url.host} is at {address}, which is not a private address, so "
                    "nothing was sent to it over http://. Check the name, or use https://.",
                )
        if outer_trace:
            await outer_trace(step, details)

    request.extensions = {**request.extensions, "trace": trace}


class _Connected(Exception):
    """Raised to abort a request once it has connected, before anything is sent."""


async def handshake(transport: httpx.AsyncBaseTransport, url: httpx.URL) -> bytes:
    """Connects, and hangs up before any request. Returns the certificate, if there is one."""
    certificate = b""

    async def trace(step: str, details: dict[str, Any]) -> None:
        nonlocal certificate
        if step.endswith("start_tls.complete"):
            certificate = details["return_value"].get_extra_info("ssl_object").getpeercert(True)
        elif step.endswith("headers.started") and details["request"].method != b"CONNECT":
            raise _Connected

    with suppress(_Connected):
        response = await transport.handle_async_request(_bare_head(url, trace=trace))
        await response.aclose()
    return certificate


class UnverifiedServer(NamedTuple):
    """Queries a server whose certificate was rejected, only to explain the failure.

    The connection is unverified, so no path, header or body of the real request is sent.
    """

    url: httpx.URL
    proxy: Proxy | None

    async def certificate(self) -> bytes:
        """Returns the certificate that the server presents."""
        async with self._transport() as transport:
            return await handshake(transport, self.url)

    async def date(self) -> str:
        """Returns the Date header of the server's answer to a HEAD request."""
        async with self._transport() as transport:
            response = await transport.handle_async_request(_bare_head(self.url))
            await response.aclose()
            return str(response.headers.get("date", ""))

    def _transport(self) -> httpx.AsyncHTTPTransport:
        """Returns a transport that does not verify certificates."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return _transport(self.proxy, context)


def _bare_head(url: httpx.URL, **extensions: object) -> httpx.Request:
    origin = httpx.URL(scheme=url.scheme, host=url.host, port=url.port, path="/")
    return httpx.Request("HEAD", origin, extensions=extensions)


def _transport(proxy: Proxy | None, tls: ssl.SSLContext | None = None) -> httpx.AsyncHTTPTransport:
    """Returns a transport. Unless given `tls`, it checks certificates as the system does."""
    context = tls or truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    httpx_proxy = None
    if proxy:
        credentials = (proxy.username, proxy.password) if proxy.username else None
        httpx_proxy = httpx.Proxy(f"http://{proxy.address}", auth=credentials)
    limits = httpx.Limits(keepalive_expiry=IDLE_SECONDS)
    return httpx.AsyncHTTPTransport(verify=context, proxy=httpx_proxy, limits=limits)
