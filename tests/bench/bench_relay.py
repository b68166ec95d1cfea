"""relay: ADMS pushes on a new connection each, beside django-fingerprint-attendance on SQLite."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import count, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from punchlog.adapters.simulators import receiver
from punchlog.adapters.simulators.receiver import Answer
from punchlog.pipeline.demo.office import free_port
from tests.bench.measuring import Figure
from tests.support.cli import Punchlog, until, webhook

SERIAL = "BENCH0001"
PUSHES = 100
PAUSE_SECONDS = 0.03
_staff = count(1)


def call(port, method, target, body, expected):
    """Ends when the answer has been read, which is when a machine moves on."""
    head = f"{method} /iclock/cdata?SN={SERIAL}&{target} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    request = f"{head}Connection: close\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
    answer = b""
    with socket.socket() as connection:
        began = time.perf_counter()
        connection.connect(("127.0.0.1", port))
        connection.sendall(request)
        while expected not in answer.replace(b" ", b""):
            answer += (chunk := connection.recv(65536))
            assert chunk, answer
        return began, time.perf_counter() - began


def greets(port):
    with suppress(OSError):
        return call(port, "GET", "options=all", b"", b"GETOPTIONFROM")
    return False


def push(port, punches):
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
    body = "".join(f"{next(_staff)}\t{now}\t0\t1\t0\t0\t0\n" for _ in range(punches)).encode()
    return call(port, "POST", "table=ATTLOG&Stamp=9999", body, b"OK:%d" % punches)


def milliseconds(ports, punches, pause):
    """The servers take turns, ten pushes each, so that both meet the same noise."""
    times = {port: [] for port in ports}
    for _ in range(PUSHES // 10):
        for port in ports:
            for _ in range(10):
                times[port].append(1000 * push(port, punches)[1])
                time.sleep(pause)
            time.sleep(PAUSE_SECONDS)
    return [median(times[port]) for port in ports]


def run():
    with ExitStack() as stack:
        scratch = stack.enter_context(TemporaryDirectory())
        ours, theirs, arrivals = free_port(), free_port(), []
        script = Path(__file__).with_name("django_peer.py")
        peer = stack.enter_context(subprocess.Popen([sys.executable, script, scratch, str(theirs)]))
        stack.callback(peer.kill)
        payroll = stack.enter_context(receiver.serve(receiver.Receiver()))
        payroll.answer = lambda call: arrivals.append(time.perf_counter()) or Answer()
        punchlog = Punchlog(Path(scratch, "data"))
        punchlog.configure(
            {"brand": "adms", "serial": SERIAL, "zone": "UTC"},
            destination=webhook(payroll),
            relays={"bind": "127.0.0.1", "adms_port": ours},
        )
        stack.enter_context(punchlog.running())
        until(lambda: greets(ours) and greets(theirs))

        delays = []
        for done in range(1, 31):
            began, _ = push(ours, 1)
            until(lambda done=done: len(arrivals) == done)
            delays.append(arrivals[-1] - began)
        for punches, pause in product((1, 128), (0, PAUSE_SECONDS)):
            mine, its = milliseconds((ours, theirs), punches, pause)
            pace = "each to an idle server" if pause else "back to back"
            yield Figure(f"{punches} a push, {pace}: the peer", its, "ms")
            yield Figure("  punchlog's service, with fsync, and delivering too", mine, "ms")
            yield Figure("  faster by", its / mine, "times", at_least=5)
        assert punchlog.machine()["recorded"] == 30 + 2 * PUSHES * 129
    yield Figure("from a push to the webhook: median of 30", median(delays), "s")
    yield Figure("  longest", max(delays), "s", at_most=1)
