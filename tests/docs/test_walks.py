"""Types the commands of the README and of the first walk-through, as they stand on those pages.

Example addresses, dates and codes are swapped for the simulators'. Each command needs a method
here that checks what it did, so a new one fails until it has one.
"""

import csv
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from datetime import date, datetime, timedelta
from pathlib import Path

import anyio
import openpyxl
import pytest
import tomlkit

from punchlog.adapters.os.clock import SystemClock
from punchlog.adapters.simulators import zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.pipeline.demo.ports import free_port
from tests.docs.pages import ROOT, command_name, punchlog_words, typed_lines
from tests.simulators import frappe
from tests.simulators.old_tool import OldTool, saving_in
from tests.support.cli import until

pytestmark = pytest.mark.slow

PUNCHLOG = Path(sys.executable).with_name("punchlog")
# These would make or replace the environment that is under test. What in .ci/run does the same:
INSTALLING = {
    "make test": r"^make test$",
    "py -m venv .venv": r"python -m venv .*/venv",
    "pip install -c requirements.txt .": r'/pip" install -q -c requirements.txt "\$package"',
}
ACTIVATING = (". .venv/bin/activate", r".venv\Scripts\activate")


class Walk:
    """A person at a terminal. Each `punchlog X Y` is typed by the method `x_y`."""

    def __init__(self, stack, home):
        self.stack, self.home = stack, home
        self.swaps = {}
        # With no PATH, nothing can reach this computer's service manager or open its browser.
        self.env = {"PATH": "", "HOME": str(home), "TMPDIR": str(home)}
        self.env["PUNCHLOG_DATA"] = str(home / "data")

    def follow(self, lines):
        for line in lines:
            if line.startswith("export "):
                name, _, value = line.removeprefix("export ").partition("=")
                self.env[name] = value.replace("~", str(self.home))
                continue
            words = [self.swaps.get(word, word) for word in punchlog_words(line)]
            getattr(self, command_name(words).replace(" ", "_"))(words)

    @property
    def data(self):
        return Path(self.env["PUNCHLOG_DATA"])

    def type(self, words, status=0, answers=""):
        done = subprocess.run(
            [PUNCHLOG, *words],
            cwd=self.home,
            env=self.env,
            input=answers,
            text=True,
            capture_output=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def leave_on(self, words, awaited):
        """Starts it in another terminal, and returns the match once it has printed `awaited`."""
        screen = self.home / f"{words[0]}.txt"
        with screen.open("w") as file:
            process = subprocess.Popen(
                [PUNCHLOG, *words], cwd=self.home, env=self.env, stdout=file, stderr=file,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            )  # fmt: skip

        @self.stack.callback
        def press_ctrl_c():
            process.send_signal(signal.SIGINT)
            try:
                assert process.wait(30) == 0, screen.read_text()
            finally:
                process.kill()

        return until(lambda: re.search(awaited, screen.read_text()), 60)

    def rows(self):
        with (self.data / "punches.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def machine_add(self, words):
        said = self.type(words)
        assert "Added Front door" in said
        assert str(self.data) in said
        self.older = int(re.search(r"(\d+) older punch", said)[1])

    def backfill(self, words):
        self.type(words)
        assert len({row["id"] for row in self.rows()}) >= self.older > 0

    def run(self, words):
        self.leave_on(words, "The service started")

    def status(self, words):
        assert re.search(r"Service: running.*\nFront door ", self.type(words), re.DOTALL)

    def report(self, words):
        self.type(words)
        _, *days = openpyxl.load_workbook(self.home / words[-1]).active.values
        in_file = {(row["staff"], row["time"][:19]) for row in self.rows()}
        firsts = {(staff, f"{day:%Y-%m-%d}T{first}") for _, staff, day, first, *_ in days}
        assert firsts <= in_file
        # The morning of the 1st may end a night of the month before.
        since = f"{date.today():%Y-%m}-01T07"
        this_month = sum(time >= since for _, time in in_file)
        assert this_month <= sum(row[5] for row in days) <= len(in_file)


class FirstOffice(Walk):
    def simulate(self, words):
        port = str(free_port())
        self.swaps["127.0.0.1:4370"] = f"127.0.0.1:{port}"
        self.swaps["2026-03-01"] = str(date.today() - timedelta(days=7))
        self.leave_on([port if word == "4370" else word for word in words], "listens on")

    def punches(self, words):
        assert self.type(words).count(" delivered") >= self.older == 200


class Readme(Walk):
    def __init__(self, stack, home):
        super().__init__(stack, home)
        self.site = stack.enter_context(frappe.serve(frappe.FrappeSite().hire("42", "7")))
        (home / "frappe.toml").write_text(tomlkit.dumps({"destination": self.site.destination()}))
        self.door = SimulatedMachine(users={"42": "Staff 42"})
        self.port = stack.enter_context(zkteco.serve(self.door))
        self.missing = self.door.punch("42", self.door.clock() - timedelta(days=2)).time
        self.swaps = {
            "192.168.1.201": f"127.0.0.1:{self.port}",
            "2026-03-01": str(self.missing.date() - timedelta(days=1)),
            "2026-03-02": str(self.missing.date()),
        }

    def demo(self, words):
        if "--hub" in words:
            self.leave_on(words, r"is at http://127.0.0.1:\d+\S*\n.* password")
            return
        said = self.type(words)
        counts = {key: int(n) for key, n in map(str.split, said.splitlines()[-5:])}
        assert counts == {"punched": 550, "added": 1, "delivered": 551, "lost": 0, "doubled": 0}
        assert re.search(r" 2[12]:\d\d:\d\d +0[56]:\d\d:\d\d +2 +Present", said)
        assert re.search(r"Missing punch.*17:00:00 +2 +Present[^\n]*Punch added", said, re.DOTALL)
        assert list(self.home.glob("punchlog-demo-*")) == []
        assert not self.data.exists()

    def run(self, words):
        # Or the first read could be a minute away.
        with (self.data / "punchlog.toml").open("a") as settings:
            settings.write("read_every = 1\n")
        self.door.punch("42")
        super().run(words)
        until(lambda: len(self.rows()) == 2)

    def export(self, words):
        self.swaps["FINGERPRINT"] = re.search(r"\b[0-9a-f]{64}\b", self.type(words))[0]

    def trace(self, words):
        assert re.search(rf"{self.missing}.*DELIVERED", self.type(words))

    def verify(self, words):
        assert "Sound" in self.type(words)
        self.type([*words[:-1], "0" * 64], status=1)

    def hub_serve(self, words):
        found = self.leave_on([*words, "--port", "0"], r"is at (http://[\d.:]+).*\n.* password")
        self.swaps["https://hub.example.com"] = found[1]

    def hub_company_add(self, words):
        assert "Acme" in self.type(words)

    def hub_company_destination(self, words):
        assert "frappe" in self.type(words).lower()

    def hub_branch_add(self, words):
        assert "Pune" in self.type(words)

    def hub_code(self, words):
        self.swaps["123456"] = re.search(r"\b\d{6}\b", self.type(words))[0]

    def pair(self, words):
        assert "for Acme, Pune" in self.type(words)

    def hub_pc_confirm(self, words):
        self.type(words)
        self.door.punch("7")
        # The service would see to it within a minute or two.
        until(lambda: self.has_synced() and self.site.stored())
        assert [staff for staff, _, _ in self.site.stored()] == ["7"]

    def has_synced(self):
        return not subprocess.run([PUNCHLOG, "sync"], env=self.env, capture_output=True).returncode

    def handover_adopt(self, words):
        self.env["PUNCHLOG_DATA"] = str(self.home / "another office")
        tool = OldTool(
            self.site, datetime.now, SystemClock().zone(), saving_in(self.home / words[-1])
        )
        tool.add("door", "127.0.0.1", self.door, port=self.port)
        anyio.run(tool.make_round)
        assert f"serial {self.door.serial}" in self.type(words, answers="y\n")

    def handover(self, words):
        assert "Nothing is sent until it has stopped" in self.type(words, status=1)


def uncommented(line):
    return line.partition("  #")[0].strip()


def readme_lines():
    """With `make demo` as what it runs, and without what only installs."""
    dry_run = ["make", "--no-print-directory", "--dry-run", "--old-file=.venv/ready", "demo"]
    recipe = subprocess.check_output(dry_run, cwd=ROOT, text=True)
    demo = shlex.join(["punchlog", *recipe.partition(".venv/bin/punchlog ")[2].split()])
    lines = (uncommented(line) for line in typed_lines(ROOT / "README.md"))
    kept = (demo if line == "make demo" else line for line in lines)
    return [line for line in dict.fromkeys(kept) if line not in (*INSTALLING, *ACTIVATING)]


def test_the_readmes_commands_do_each_users_job(tmp_path):
    with ExitStack() as stack:
        Readme(stack, tmp_path).follow(readme_lines())


@pytest.mark.parametrize("line", INSTALLING)
def test_ci_runs_what_the_readme_installs_and_tests_with(line):
    assert line in map(uncommented, typed_lines(ROOT / "README.md"))
    assert re.search(INSTALLING[line], (ROOT / ".ci/run").read_text(), re.MULTILINE)


def test_the_readmes_way_to_find_the_command_works():
    script = f"{ACTIVATING[0]} && command -v punchlog"
    found = subprocess.check_output(["sh", "-c", script], cwd=ROOT, text=True)
    # Under `make test-oldest`, the tests themselves run from another environment.
    assert (ROOT / ".venv/bin/punchlog").samefile(found.strip())


def test_the_first_walk_through_ends_with_a_daily_sheet(tmp_path):
    with ExitStack() as stack:
        walk = FirstOffice(stack, tmp_path)
        walk.follow(typed_lines(ROOT / "docs/getting-started/first-office.md"))
    assert walk.data == tmp_path / "punchlog-practice"
    assert (tmp_path / "month.xlsx").exists()
