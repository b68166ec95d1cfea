"""A real hub process that gets SIGTERM with requests under way."""

import signal
import socket
import subprocess
import time
from datetime import UTC, datetime

import httpx
import pytest

from tests.support.cli import SECRET, until
from tests.support.hub import RealHub

pytestmark = pytest.mark.slow


def begin_push(hub, staff):
    """Returns a connection on which the hub awaits a punch, and that punch."""
    body = f"{staff}\t{datetime.now(UTC):%Y-%m-%d %H:%M:%S}\t0\t1\n".encode()
    connection = socket.create_connection(("127.0.0.1", hub.port), timeout=20)
    connection.sendall(
        b"POST /iclock/cdata?SN=D1&table=ATTLOG HTTP/1.1\r\nHost: hub\r\n"
        b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
    )
    assert connection.recv(1000).startswith(b"HTTP/1.1 100")
    return connection, body


def is_ready(hub):
    try:
        return httpx.get(f"{hub.url}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False


def answer_on(connection):
    with connection, connection.makefile("rb") as answer:
        return answer.read()


def test_sigterm_finishes_a_request_refuses_a_stalled_one_and_exits_in_time(tmp_path):
    hub = RealHub(tmp_path / "server")
    (tmp_path / "fleet.csv").write_text("company,branch,zone\nAcme,Main,UTC\n")
    hub("import", tmp_path / "fleet.csv")
    hub("machine", "add", "D1", "--brand", "adms", "--path", "direct")
    with hub.running():
        until(lambda: is_ready(hub))
        (finishing, body), (stalled, _) = begin_push(hub, "finished"), begin_push(hub, "stalled")
        hub.process.send_signal(signal.SIGTERM)
        began = time.monotonic()
        until(lambda: not is_ready(hub))
        finishing.sendall(body)
        assert answer_on(finishing).endswith(b"OK:1")
        assert answer_on(stalled).startswith(b"HTTP/1.1 503")
        assert hub.process.wait(30 - (time.monotonic() - began)) == 0
    saved = hub("punches").stdout
    assert (saved.count("finished"), saved.count("stalled")) == (1, 0)


def test_sigterm_cuts_a_waiting_command_short_and_tells_it_so(tmp_path):
    hub = RealHub(tmp_path / "server")
    hub("company", "add", "Acme")
    with socket.create_server(("127.0.0.1", 0)) as mute_payroll:
        mute_payroll.settimeout(30)
        url = f"http://127.0.0.1:{mute_payroll.getsockname()[1]}/"
        settings = f"[destination]\nkind = 'webhook'\nurl = '{url}'\nsecret = '{SECRET}'\n"
        (tmp_path / "to.toml").write_text(settings)
        hub("company", "destination", "Acme", tmp_path / "to.toml")
        with hub.running():
            command = hub.punchlog.command("hub", "company", "check", "Acme")
            check = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            call, _ = mute_payroll.accept()
        with call:
            assert "The hub was stopped before this ended" in check.communicate(timeout=30)[1]
