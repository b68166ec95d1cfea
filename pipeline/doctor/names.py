"""Looks a name up on its own, since a silent name server would pass for a silent host."""

import socket
from contextlib import suppress
from ipaddress import ip_address

import anyio

from punchlog.adapters.network.failures import network_failure
from punchlog.events.ports import Network

# Of a check's time.
SHARE = 0.8


async def look_up(network: Network, host: str, where: str, seconds: float) -> bool:
    """False for an address, which needs no look-up. Raises `Failure`."""
    with suppress(ValueError):
        ip_address(host)
        return False
    try:
        with anyio.fail_after(seconds * SHARE):
            await network.offload(lambda: socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        raise network_failure(socket.gaierror(), where) from None
    return True
