"""A simulated payroll system: a webhook receiver that remembers what it accepted."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Answer(NamedTuple):
    status: int = 200
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()
    # It does what `status` says, and then the connection drops before the answer.
    is_lost: bool = False


@dataclass
class Call:
    path: str
    headers: dict[str, str]
    body: bytes
    data: dict[str, Any]
    answer: Answer | None = None

    @property
    def punches(self) -> list[dict[str, Any]]:
        return list(self.data.get("punches", ()))

    @property
    def is_accepted(self) -> bool:
        return self.answer is not None and self.answer.status in range(200, 300)


@dataclass
class Receiver:
    answer: Callable[[Call], Answer] = lambda call: Answer()
    calls: list[Call] = field(default_factory=list)
    url: str = ""

    def handle(self, path: str, headers: Mapping[str, str], body: bytes) -> Answer:
        lowered = {name.lower(): value for name, value in headers.items()}
        call = Call(path, lowered, body, json.loads(body)["data"])
        self.calls.append(call)
        call.answer = self.answer(call)
        return call.answer

    def punches(self) -> list[dict[str, Any]]:
        """Each punch, with its machine's serial, as often as it was accepted."""
        return [
            punch | {"machine": call.data["machine"]["serial"]}
            for call in self.calls[:]
            if call.is_accepted
            for punch in call.punches
        ]


@contextmanager
def serve(receiver: Receiver) -> Iterator[Receiver]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        # One packet for each answer, or delayed acknowledgements hold every other one up.
        wbufsize = -1

        def do_POST(self) -> None:
            length = int(self.headers["content-length"])
            if len(body := self.rfile.read(length)) < length:
                return
            answer = receiver.handle(self.path, dict(self.headers), body)
            if answer.is_lost:
                self.close_connection = True
                return
            self.send_response(answer.status)
            for name, value in (*answer.headers, ("content-length", str(len(answer.body)))):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def handle_error(self, request: object, client_address: object) -> None:
            """A sender that is killed in the middle of a request is part of the job."""

    with Server(("127.0.0.1", 0), Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}/punches"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield receiver
        finally:
            server.shutdown()
            thread.join()
