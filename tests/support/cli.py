"""Runs the real `punchlog` command on a data folder, as a user would."""

import json
import os
import signal
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import tomlkit

SECRET = "whsec_" + b64encode(b"not a real secret, only a test's").decode()


def until(condition, seconds=30):
    """Waits for another process. The limit is there to end a failing test, not to time one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def webhook(receiver):
    return {"kind": "webhook", "url": receiver.url, "secret": SECRET}


@dataclass
class Punchlog:
    root: Path

    def command(self, *arguments):
        return [
            sys.executable,
            "-m",
            "punchlog.pipeline",
            "--data",
            *map(str, (self.root, *arguments)),
        ]

    def __call__(self, *arguments, status=0, env=None, **options):
        """Pass status=None to accept any exit status."""
        done = subprocess.run(
            self.command(*arguments),
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            env=os.environ | {"PUNCHLOG_DEBUG": "1"} | (env or {}),
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    def json(self, *arguments, status=None):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def machine(self, index=0):
        return self.json("status")["machines"][index]

    def punches(self, *arguments):
        return self.json("punches", *arguments, status=0)["punches"]

    def configure(self, *machines, **sections):
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        text = tomlkit.dumps(sections | ({"machine": list(machines)} if machines else {}))
        (self.root / "punchlog.toml").write_text(text, "utf-8")

    def start(self):
        return subprocess.Popen(self.command("run"), stderr=subprocess.DEVNULL)

    @contextmanager
    def running(self):
        """The service, which must stop cleanly at the end."""
        with self.start() as service:
            try:
                until(lambda: (self.root / "run" / "service.json").exists())
                yield service
                service.send_signal(signal.SIGTERM)
                assert service.wait(30) == 0
            finally:
                service.kill()
