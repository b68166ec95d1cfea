"""The guard, tried on a loopback listener that it is told to take for the outside."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guard.site import loopback_only
from tests.guard.site.loopback_only import PRETEND, REPORT, Refused, is_loopback

ROOT = Path(__file__).parents[2]
OWN = "127.0.0.1"


@pytest.fixture
def outside(monkeypatch, tmp_path):
    """Its own port, for TCP and UDP, at which nothing may arrive."""
    with socket.create_server((OWN, 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(tcp.getsockname())
        with monkeypatch.context() as patch:
            patch.setenv(PRETEND, f"{OWN} localhost")
            patch.setenv(REPORT, str(tmp_path / "refused"))
            yield tcp.getsockname()
        tcp.setblocking(False)
        udp.setblocking(False)
        for arrival in (tcp.accept, lambda: udp.recv(1)):
            with pytest.raises(BlockingIOError):
                arrival()


def test_what_counts_as_loopback():
    inside = ["127.0.0.1", "127.8.9.1", "::1", "::ffff:127.0.0.1", "localhost", "0.0.0.0", ""]
    beyond = ["192.168.1.201", "255.255.255.255", "239.255.255.250", "::ffff:10.0.0.1", "7f00::1"]
    beyond += ["fe80::1%eth0", "<broadcast>", "example.com", "127.0.0.1.example.com"]
    assert [host for host in inside + beyond if is_loopback(host)] == inside


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (socket.SOCK_STREAM, lambda sock, to: sock.connect(to)),
        (socket.SOCK_STREAM, lambda sock, to: sock.connect_ex(to)),
        (socket.SOCK_STREAM, lambda sock, to: sock.connect(("localhost", to[1]))),
        (socket.SOCK_STREAM, lambda sock, to: sock.bind(("localhost", 0))),
        (socket.SOCK_DGRAM, lambda sock, to: sock.sendto(b"x", to)),
        (socket.SOCK_DGRAM, lambda sock, to: sock.sendto(b"x", 0, to)),
        (socket.SOCK_DGRAM, lambda sock, to: sock.sendmsg([b"x"], [], 0, to)),
        (socket.SOCK_DGRAM, lambda sock, to: socket.getaddrinfo("localhost", 80)),
        (socket.SOCK_DGRAM, lambda sock, to: socket.gethostbyname("localhost")),
    ],
)
def test_a_call_is_refused_before_it_is_made(kind, call, outside, tmp_path):
    with socket.socket(type=kind) as sock, pytest.raises(PermissionError, match="guard refused"):
        call(sock, outside)
    assert len((tmp_path / "refused").read_text().splitlines()) == 1


def test_a_socket_that_asked_for_a_route_cannot_send(outside):
    with socket.socket(type=socket.SOCK_DGRAM) as sock, pytest.raises((BrokenPipeError, Refused)):
        sock.connect(outside)
        sock.send(b"x")


def test_a_multicast_group_is_joined_only_on_loopback(outside):
    def join(adapter):
        request = socket.inet_aton("239.255.255.250") + socket.inet_aton(adapter)
        loopback_only._check_option(None, socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)

    join(OWN)
    with pytest.raises(Refused):
        join("0.0.0.0")


def swallowing(address):
    return f"import socket\ntry: socket.create_connection({address!r})\nexcept OSError: pass"


def test_a_child_with_an_environment_of_its_own_is_guarded(outside, tmp_path):
    subprocess.run([sys.executable, "-c", swallowing(outside)], env={PRETEND: OWN}, check=True)
    assert f"reach {outside!r}" in (tmp_path / "refused").read_text()


def test_a_command_fails_though_it_swallowed_the_refusal(outside):
    # Without the guard that this test has, so that only the runner's is at work.
    bare = ["env", "-u", "PYTHONPATH", sys.executable, "-m", "tests.guard", sys.executable, "-c"]
    done = subprocess.run([*bare, swallowing(outside)], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and f"reach {outside!r}" in done.stderr
    assert subprocess.run([*bare, "exit(3)"], cwd=ROOT).returncode == 3


def test_a_test_fails_though_it_swallowed_the_refusal(outside, tmp_path):
    (tmp_path / "test_it.py").write_text(f"def test_it():\n    exec({swallowing(outside)!r})")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", tmp_path / "test_it.py"]
    plain = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=ROOT, env=os.environ | plain, capture_output=True, text=True)
    assert done.returncode == 1 and "The guard refused to" in done.stdout
