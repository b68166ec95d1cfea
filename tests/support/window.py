"""`punchlog setup` as a real process, and a caller that does what its page does."""

import os
import subprocess
from contextlib import contextmanager

import httpx


@contextmanager
def a_window(punchlog, *options, env=None):
    """Yields the process, with the `address` that opens it once."""
    home = punchlog.root.parent / "home"
    (home / "Documents").mkdir(parents=True, exist_ok=True)
    ours = {name: text for name, text in os.environ.items() if not name.startswith(("SUDO", "XDG"))}
    with subprocess.Popen(
        punchlog.command("setup", "--link", *options),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=ours | {"HOME": str(home), "PUNCHLOG_DEBUG": "1"} | (env or {}),
    ) as process:
        try:
            process.address = process.stdout.readline().strip()
            assert process.address, process.stderr.read()
            process.csv = home / "Documents" / "punches.csv"
            yield process
        finally:
            process.kill()
        assert "Traceback" not in (said := process.stderr.read()), said


class Caller:
    def __init__(self, client):
        self.client = client
        # Every byte that the page would have been sent.
        self.heard = ""

    def __call__(self, operation, /, **values):
        response = self.client.post(f"/api/{operation}", json=values).raise_for_status()
        self.heard += response.text
        return response.json()

    def ok(self, operation, /, **values):
        result = self(operation, **values)
        assert not result["problems"], result["problems"]
        return result

    def problem(self, operation, /, **values):
        [problem] = self(operation, **values)["problems"]
        return problem["text"]


@contextmanager
def calling(address):
    origin, _, ticket = address.partition("/#")
    with httpx.Client(base_url=origin, trust_env=False, timeout=60) as client:
        key = client.post("/enter", content=ticket).raise_for_status().text
        client.headers["authorization"] = f"Bearer {key}"
        with client.stream("GET", "/api/watch"):
            yield Caller(client)
