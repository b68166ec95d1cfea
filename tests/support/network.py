"""What stands between an office and the internet, as real servers on loopback."""

import select
import socket
import ssl
import struct
import threading
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer

import trustme

# It is never looked up: only the proxy is told of it, and that knows where it is.
REMOTE = "payroll.invalid"
BLOCK_PAGE = b"<!DOCTYPE html><html><h1>Web page blocked: category Business</h1></html>"


def authority_for_wine(**names):
    """Wine takes an ECDSA signature for a forgery if either of its numbers starts with a zero byte,
    as happens in one chain of 64. It reads every RSA one.
    """
    return trustme.CA(key_type=trustme.KeyType.RSA, **names)


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, request, client_address):
        """Clients hang up on bad certificates."""


@contextmanager
def _serving(handler):
    with _Server(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True)
        thread.start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextmanager
def silent_port():
    """Its queue is full, so the kernel drops the next connection's packets, as a firewall would."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        port = full.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            yield port


def resetting_port():
    class Handler(BaseRequestHandler):
        def handle(self):
            self.request.recv(1)
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.request.close()

    return _serving(Handler)


@dataclass
class Site:
    """Gives every request the same answer. With a trustme certificate, over TLS."""

    certificate: object = None
    status: int = 200
    body: bytes = b""
    # None sends no Date.
    ahead_seconds: float | None = 0
    requests: list = field(default_factory=list)
    connections: list = field(default_factory=list)
    port: int = 0

    @property
    def url(self):
        return f"{'https' if self.certificate else 'http'}://127.0.0.1:{self.port}/hooks/TOKEN"

    @contextmanager
    def serving(self):
        site, context = self, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if self.certificate:
            self.certificate.configure_cert(context)

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            wbufsize = -1

            def __init__(self, request, *rest):
                if site.certificate:
                    request = context.wrap_socket(request, server_side=True)
                site.connections.append(request)
                with request:
                    super().__init__(request, *rest)

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                site.requests.append((self.command, self.path, headers, body))
                self.send_response_only(site.status)
                if site.ahead_seconds is not None:
                    self.send_header(
                        "Date", formatdate(time.time() + site.ahead_seconds, usegmt=True)
                    )
                self.send_header("Content-Length", str(len(site.body)))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else site.body)

            do_HEAD = do_GET = do_POST

        with _serving(Handler) as self.port:
            yield self


@dataclass
class TunnelProxy:
    """Whatever it is asked for, it connects to one loopback port."""

    to_port: int = 0
    # "user:password"
    wants: str = ""
    refuses_with: int = 0
    asked: list = field(default_factory=list)
    port: int = 0

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @contextmanager
    def serving(self):
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def do_CONNECT(self):
                proxy.asked.append(self.path)
                wanted = f"Basic {b64encode(proxy.wants.encode()).decode()}"
                is_stranger = proxy.wants and self.headers["Proxy-Authorization"] != wanted
                status = 407 if is_stranger else proxy.refuses_with or 200
                self.send_response_only(status)
                if is_stranger:
                    self.send_header("Proxy-Authenticate", 'Basic realm="office"')
                self.end_headers()
                if status == 200:
                    with socket.create_connection(("127.0.0.1", proxy.to_port)) as far:
                        _relay(self.connection, far)

            def do_GET(self):
                proxy.asked.append(self.path)

            do_POST = do_GET

        with _serving(Handler) as self.port:
            yield self


def _relay(near, far):
    with suppress(OSError):
        while ready := select.select([near, far], [], [], 60)[0]:
            if not (data := ready[0].recv(65536)):
                return
            (far if ready[0] is near else near).sendall(data)
