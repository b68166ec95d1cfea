"""Serves a simulated machine's web interface on loopback, with Digest sign-in and locking."""

import hashlib
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Literal, NamedTuple
from urllib.request import parse_http_list

from punchlog.adapters.simulators.machine import SimulatedMachine, one_per_machine

FAILURES_TO_LOCK = 5
LOCK = timedelta(minutes=30)
NONCES_KEPT = 64
FAULTS = {
    "https_only": "speaks only TLS 1.2 with AES256-GCM-SHA384, and signs its own certificate",
    "sha256": "signs in with SHA-256 in place of MD5",
    "single_use_nonce": "refuses a nonce's second use, with a 401 that has no new challenge",
    "forbids_used_nonce": "refuses a nonce's second use with a 403",
    "empty_replies": "answers one search in 50 with an empty body",
    "error_in_200": "answers searches with an error document and HTTP 200",
    "busy": "answers searches with HTTP 503",
    "door_events": "logs door events and refused people between the punches",
    "sorted_by_time": "lists records by their time, not as they were made",
}
REQUEST_BYTES_MAX = 2**16


class FirmwareRequest(NamedTuple):
    method: str
    target: str
    authorization: str
    body: bytes


class FirmwareResponse(NamedTuple):
    """A simulated machine's HTTP response. `challenge` is its WWW-Authenticate header."""

    status: int
    body: str
    media: str = "text/plain"
    challenge: str = ""

    def headers(self) -> dict[str, str]:
        offer = {"WWW-Authenticate": self.challenge} if self.challenge else {}
        return {"Content-Type": self.media, **offer}


Firmware = Callable[[SimulatedMachine, FirmwareRequest], FirmwareResponse]


@dataclass
class WebState:
    """What a machine remembers between connections."""

    requests: int = 0
    searches_answered: int = 0
    # Wrong passwords of the last 30 minutes.
    failures: list[datetime] = field(default_factory=list)
    locked_until: datetime = datetime.min
    times_locked: int = 0
    # Nonce -> how often it was used.
    nonces: dict[str, int] = field(default_factory=dict)
    # Search id -> its results.
    searches: dict[str, Any] = field(default_factory=dict)


web_state_of = one_per_machine(WebState)


def sign_in(
    machine: SimulatedMachine, request: FirmwareRequest
) -> Literal["accepted", "unsigned", "spent", "wrong", "locked"]:
    """Checks a request's Digest authorization, and locks after too many wrong passwords."""
    state, now = web_state_of(machine), machine.office_time()
    state.requests += 1
    state.failures = [at for at in state.failures if now - at < LOCK]
    scheme, _, rest = request.authorization.partition(" ")
    if scheme != "Digest":
        return "unsigned"
    if now < state.locked_until:
        return "locked"
    pairs = (item.partition("=") for item in parse_http_list(rest))
    given = {key: value.strip('"') for key, _, value in pairs}
    nonce = given.get("nonce", "")
    if nonce not in state.nonces:
        return "unsigned"
    if state.nonces[nonce] and machine.faults & {"single_use_nonce", "forbids_used_nonce"}:
        return "spent"
    state.nonces[nonce] += 1
    if given.get("response") == _signature(machine, request, given):
        state.failures.clear()
        return "accepted"
    state.failures.append(now)
    if len(state.failures) < FAILURES_TO_LOCK:
        return "wrong"
    state.locked_until = now + LOCK
    state.times_locked += 1
    return "locked"


def is_empty_reply_due(machine: SimulatedMachine) -> bool:
    """Counts a search, and returns whether the `empty_replies` fault strikes it."""
    state = web_state_of(machine)
    state.searches_answered += 1
    return "empty_replies" in machine.faults and state.searches_answered % 50 == 0


def challenge(machine: SimulatedMachine) -> str:
    """Returns a WWW-Authenticate header with a new nonce."""
    state = web_state_of(machine)
    nonce = f"{state.requests:032x}"
    keep_newest(state.nonces, nonce, 0, NONCES_KEPT)
    algorithm = ", algorithm=SHA-256" if "sha256" in machine.faults else ""
    return f'Digest qop="auth", realm="simulated", nonce="{nonce}", opaque=""{algorithm}'


def keep_newest(table: dict[str, Any], key: str, value: object, size: int) -> None:
    """Stores a value, and drops the oldest entry if the table then has more than `size`."""
    table[key] = value
    if len(table) > size:
        del table[next(iter(table))]


def _signature(machine: SimulatedMachine, request: FirmwareRequest, given: dict[str, str]) -> str:
    """Returns the Digest response that a request with the right password would carry."""

    def digest(*parts: str) -> str:
        name = "sha256" if "sha256" in machine.faults else "md5"
        return hashlib.new(name, ":".join(parts).encode()).hexdigest()

    secret = digest(machine.username, "simulated", machine.password)
    counted = (given.get(name, "") for name in ("nonce", "nc", "cnonce", "qop"))
    return digest(secret, *counted, digest(request.method, request.target))


@contextmanager
def serve_on(firmware: Firmware, machine: SimulatedMachine, port: int) -> Iterator[int]:
    with _Server(firmware, machine, port) as server:
        thread = threading.Thread(target=server.accept_all, daemon=True)
        thread.start()
        try:
            yield server.server_address[1]
        finally:
            server.is_stopping = True
            # Wakes the thread that waits for a connection.
            socket.create_connection(("127.0.0.1", server.server_address[1])).close()
            thread.join()
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingTCPServer):
    """Serves one simulated machine over HTTP or HTTPS, with a thread for each connection."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, firmware: Firmware, machine: SimulatedMachine, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.firmware, self.machine = firmware, machine
        self.one_at_a_time = threading.Lock()
        self.connections: set[socket.socket] = set()
        self.is_stopping = False

    def accept_all(self) -> None:
        while not self.is_stopping:
            self.handle_request()

    def finish_request(self, request: object, client_address: tuple[str, int]) -> None:
        assert isinstance(request, socket.socket)
        if self.is_stopping:
            return
        connection = request
        if "https_only" in self.machine.faults:
            connection = _tls().wrap_socket(request, True, do_handshake_on_connect=False)
        self.connections.add(connection)
        with connection, suppress(OSError, ValueError):
            _Handler(connection, client_address, self)
        self.connections.discard(connection)


class _Handler(BaseHTTPRequestHandler):
    """Passes each HTTP request to the simulated firmware."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        if not 0 <= size <= REQUEST_BYTES_MAX:
            self.send_error(413)
            return
        signature = self.headers.get("Authorization", "")
        request = FirmwareRequest(self.command, self.path, signature, self.rfile.read(size))
        with self.server.one_at_a_time:
            response = self.server.firmware(self.server.machine, request)
        body = response.body.encode()
        self.send_response_only(response.status)
        for name, value in (response.headers() | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


@cache
def _tls() -> ssl.SSLContext:
    """Returns a TLS 1.2 context with one cipher and a self-signed certificate."""
    # These are slow to import, and only the `https_only` fault needs them.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string("CN=simulated machine")
    years = datetime(2020, 1, 1), datetime(2050, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *years)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    pem += key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AES256-GCM-SHA384")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "machine.pem")
        path.write_bytes(pem)
        context.load_cert_chain(path)
    return context
