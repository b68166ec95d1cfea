"""Names a network error by its cause."""

import errno
import socket
import ssl

from punchlog.events.failures import PHRASES, Failure, Kind

_FIXES = {
    Kind.DNS: "Check the address, and that this PC is online.",
    Kind.CONNECT_TIMEOUT: "Check that it is on and connected, and that the address is right.",
    Kind.CONNECT_REFUSED: "Check the address and the port.",
    Kind.CONNECT_RESET: "If this goes on, check the cable, and that no other program is using it.",
    Kind.TLS_OTHER: "Check this PC's date, and that the address is one for HTTPS.",
}


def network_failure(error: BaseException, where: str) -> Failure:
    """`where` is the other side as a person knows it, such as "192.168.1.201:4370"."""
    kind = _kind_of(error)
    return Failure(kind, f"Cannot reach {where}: {PHRASES[kind]}. {_FIXES[kind]}")


def _kind_of(error: BaseException | None) -> Kind:
    # Libraries wrap the OS's error in their own, so the answer is down the chain of causes.
    while error is not None:
        if isinstance(error, socket.gaierror):
            return Kind.DNS
        if isinstance(error, ConnectionRefusedError):
            return Kind.CONNECT_REFUSED
        if isinstance(error, TimeoutError) or type(error).__name__.endswith("Timeout"):
            return Kind.CONNECT_TIMEOUT
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLWantReadError):
            return Kind.TLS_OTHER
        if isinstance(error, OSError) and error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
            return Kind.CONNECT_TIMEOUT
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
    return Kind.CONNECT_RESET
