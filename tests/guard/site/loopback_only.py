"""Refuses any socket call that could send a packet, or a DNS query, beyond loopback.

It refuses before the call is made, and notes that in a file, as the caller may swallow the error.
In a network namespace other than the one that the run began in, everything is allowed.
"""

import _socket
import errno
import os
import socket
import sys
from functools import wraps

REPORT = "PUNCHLOG_GUARD_REPORT"
HOME = "PUNCHLOG_GUARD_HOME"
# Loopback addresses and names that count as outside, so that testing the guard risks nothing.
PRETEND = "PUNCHLOG_GUARD_PRETEND"

_LOCAL_FAMILIES = {getattr(socket, name, None) for name in ("AF_UNIX", "AF_NETLINK")}
_JOINS = {
    (socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP),
    (socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP),
}


class Refused(PermissionError):
    pass


def namespace():
    try:
        return os.readlink("/proc/thread-self/ns/net")  # noqa: PTH115
    except OSError:
        return ""


def packed(host):
    """None for a name."""
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            return socket.inet_pton(family, host.partition("%")[0]).removeprefix(
                bytes(10) + b"\xff\xff"
            )
        except (OSError, ValueError):
            continue
    return None


def is_loopback(host):
    if host in os.environ.get(PRETEND, "").split():
        return False
    if (address := packed(host)) is None:
        return host in ("localhost", "")
    # The unspecified address means this computer.
    return not any(address) or (address[0] == 127 if len(address) == 4 else address == _IPV6_OWN)


_IPV6_OWN = bytes(15) + b"\1"


def _text(host):
    return host.decode("latin-1") if isinstance(host, bytes | bytearray) else host or ""


def _is_at_home():
    return namespace() in (os.environ.get(HOME, ""), "")


def _refuse(what):
    if not _is_at_home():
        return
    if report := os.environ.get(REPORT):
        with open(report, "a", encoding="utf-8") as file:  # noqa: PTH123
            file.write(f"{what}, in {' '.join(sys.argv)[-200:]}\n")
    raise Refused(errno.EPERM, f"The guard refused to {what}")


def _check_target(sock, address):
    if sock.family in _LOCAL_FAMILIES:
        return
    is_ip = sock.family in (socket.AF_INET, socket.AF_INET6)
    if not (is_ip and is_loopback(_text(address[0]))):
        _check_name(address[0] if is_ip else "")
        _refuse(f"reach {address!r}")


def _check_name(host):
    host = _text(host)
    if is_loopback(host) or packed(host) or host == "<broadcast>":
        return
    if host.rstrip(".").endswith(".invalid") and _is_at_home():
        # The system's own resolver fails it, and is told to ask nobody.
        _socket.getaddrinfo(host, None, 0, 0, 0, socket.AI_NUMERICHOST)
    _refuse(f"look up {host!r}")


def _check_reverse(host):
    """Servers ask for their own name as they start, and do without an answer."""
    if _text(host) not in ("127.0.0.1", "::1", "localhost") and _is_at_home():
        raise socket.herror(1, "Unknown host")


def _check_connect(sock, address):
    is_outside_udp = (
        sock.family in (socket.AF_INET, socket.AF_INET6)
        and sock.type == socket.SOCK_DGRAM
        and packed(_text(address[0]))
        and not is_loopback(_text(address[0]))
    )
    if is_outside_udp and sys.platform == "linux" and _is_at_home():
        # This only asks for the route. From here on, the kernel fails whatever is sent.
        _socket.socket.connect(sock, address)
        sock.shutdown(socket.SHUT_WR)
    else:
        _check_target(sock, address)


def _check_bind(sock, address):
    if sock.family in (socket.AF_INET, socket.AF_INET6):
        _check_name(address[0])
    else:
        _check_target(sock, address)


def _check_option(sock, level, option, value=None, *_):
    # Joining a group announces it on the adapter, whose address follows the group's.
    if (level, option) in _JOINS and not (level == socket.IPPROTO_IP and value[4] == 127):
        _refuse("join a multicast group")


def _guard(owner, name, check):
    if (real := getattr(owner, name, None)) is None:
        return

    @wraps(real)
    def guarded(*arguments, **options):
        check(*arguments, **options)
        return real(*arguments, **options)

    setattr(owner, name, guarded)


def install():
    # Not audit hooks: by the time that those hear of a `connect`, its name has been looked up.
    if hasattr(socket, "is_guarded"):
        return
    socket.is_guarded = True
    for name, check in {
        "connect": _check_connect,
        "connect_ex": _check_connect,
        "bind": _check_bind,
        "sendto": lambda sock, *rest: _check_target(sock, rest[-1]),
        "sendmsg": lambda sock, *rest: rest[3:] and rest[3] and _check_target(sock, rest[3]),
        "setsockopt": _check_option,
    }.items():
        _guard(socket.socket, name, check)
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        _guard(socket, name, lambda host, *_, **__: _check_name(host))
    _guard(socket, "gethostbyaddr", _check_reverse)
    _guard(
        socket,
        "getnameinfo",
        lambda address, flags: flags & socket.NI_NUMERICHOST or _check_reverse(address[0]),
    )
