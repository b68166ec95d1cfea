"""A new version's trial, in real processes, with the test for a service manager."""

import shutil
import subprocess
import sys

import pytest

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.events import VERSION
from punchlog.pipeline.updates.background_tasks import RESTART_SECONDS
from tests.pipeline.updates.installed import HANG, LATER, NEXT
from tests.support.cli import until, webhook
from tests.support.hub import RealHub

pytestmark = pytest.mark.slow

PROCESS = "pipeline/service/process.py"
# A version whose log has a new kind of event, which it writes with each read that finds a punch.
NEW_EVENT = {
    "events/updates.py": """
from punchlog.events.facts import Event
class Novelty(Event, frozen=True, tag="novelty"):
    def describe(self, name): return "Something new"
""",
    "pipeline/runtime/journal.py": """
from punchlog.events.updates import Novelty
_append = Journal._append
async def _with_novelty(self, events, now, **options):
    is_new = any(getattr(p, "staff", "") == "7" for e in events for p in getattr(e, "punches", ()))
    await _append(self, [*events, *[Novelty()] * is_new], now, **options)
Journal._append = _with_novelty
""",
}


def cut_short(pc, service):
    """Does what the watchdog would at the end of a trial that is too long to wait for."""
    pc.install.crash_log.write_text("Timeout")
    service.kill()


def with_heartbeat(pc, receiver, *machines, **sections):
    heartbeat = {"url": f"{receiver.url}/beat", "every": 3600}
    pc.configure(*machines, updates={"enabled": True}, heartbeat=heartbeat, **sections)


def test_the_service_updates_itself_twice_and_no_punch_is_lost(pc, door, payroll):
    pc.lay_out(check_seconds=0.3)
    with_heartbeat(pc, payroll, door.table | {"read_every": 1}, destination=webhook(payroll))
    pc.sync()
    door.punch("0042")
    # Before the start, or its first look might find no manifest.
    pc.release(NEXT)
    releases = [LATER]

    def has_kept_both():
        kept = pc.steps().count("kept")
        if releases and kept == 2 - len(releases):
            pc.release(releases.pop(0))
        return kept == 2

    assert pc.run_until(has_kept_both) == [75, 75]
    assert [step for step in pc.steps() if step != "checked"] == [
        *("installed", "trial_began", "kept") * 2
    ]
    assert {call.data.get("version") for call in payroll.calls} >= {NEXT, LATER}
    assert {path.name for path in pc.install.versions.iterdir() if path.is_dir()} == {NEXT, LATER}
    pc.sync()
    assert [punch["staff"] for punch in payroll.punches()] == ["0042"]


def test_with_no_heartbeat_running_soundly_is_enough_and_calls_off_the_watchdog(pc):
    pc.lay_out()
    spy = """
import faulthandler as handler, pathlib
cancel = handler.cancel_dump_traceback_later
handler.cancel_dump_traceback_later = lambda: (cancel(), pathlib.Path({!r}).touch())
"""
    called_off = pc.root.parent / "called-off"
    pc.release(additions={PROCESS: spy.format(str(called_off))})
    with pc.started() as service:
        until(lambda: pc.events("service_started"))
        assert f"Installed version {NEXT}" in pc("update").stdout
        assert service.wait(30) == 75
    assert pc.events("service_stopped")
    assert pc.version() == VERSION
    with pc.started():
        until(called_off.exists)
        until(lambda: "kept" in pc.steps())
    assert pc.version() == NEXT


@pytest.mark.parametrize(
    ("code", "seconds", "fault", "statuses"),
    [
        ("import a_library_that_was_left_out", 120, "crashed", [75]),
        ("def run_installed(*_): pass", 120, "crashed", [75]),
        ("import os; os._exit(3)", 120, "crashed", [3, 3]),
        (HANG, 1, "hung", [1]),
    ],
    ids=["cannot import", "ends unasked", "dies", "hangs"],
)
def test_a_version_that_cannot_run_is_rolled_back(pc, code, seconds, fault, statuses):
    pc.lay_out()
    pc.put_on_trial({PROCESS: code}, seconds)
    assert pc.run_until(lambda: "rolled_back" in pc.steps()) == statuses
    rollback = {"type": "update_rolled_back", "version": NEXT, "to": VERSION, "fault": fault}
    assert pc.events()[-1] == rollback


def test_one_that_never_reports_in_is_rolled_back_shown_and_not_tried_again(pc, payroll, site):
    pc.lay_out()
    with_heartbeat(pc, payroll)
    payroll.answer = lambda call: SimulatedResponse(400 if call.data["version"] == NEXT else 200)
    pc.put_on_trial(seconds=2.5)
    site.publish(b"Never fetched", NEXT)

    def was_told():
        return any(call.is_accepted and b"rolled back" in call.body for call in payroll.calls[:])

    assert pc.run_until(was_told) == [1]
    assert f"Version {NEXT} was rolled back to {VERSION}" in pc("status").stdout
    assert pc.json("update", "--early", status=0)["verdict"] == "barred"


def test_a_paired_pc_keeps_a_version_once_the_platform_has_heard_it(pc, tmp_path):
    pc.lay_out()
    hub = RealHub(tmp_path / "server")
    (tmp_path / "fleet.csv").write_text("company,branch,zone\nAcme,Main,UTC\n")
    hub("import", tmp_path / "fleet.csv")
    with hub.running():
        pc("pair", hub.url, hub.json("code")["codes"][0]["code"], "--name", "Desk")
        hub("pc", "confirm", "Desk")
        # Its heartbeats wait for the test's word.
        gate = f"""
import os
_beat, HEARTBEAT_SECONDS = _PlatformLoops.beat, 0.2
async def _gated(self):
    if os.path.exists({str(tmp_path / "go")!r}): await _beat(self)
_PlatformLoops.beat = _gated
"""
        pc.put_on_trial({"pipeline/pairing/loops.py": gate})
        with pc.started():
            until(lambda: pc.install.attempt().fault == "unheard")
            (tmp_path / "go").touch()
            until(lambda: "kept" in pc.steps())


def test_an_outage_is_not_held_against_a_version(pc, payroll):
    pc.lay_out(trial_seconds=0.5)
    with_heartbeat(pc, payroll)
    payroll.answer = lambda call: SimulatedResponse(is_lost=True)
    pc.put_on_trial()
    pc.site.publish(b"Never fetched", NEXT)
    with pc.started() as service:
        until(lambda: pc.install.trial().fault == "unheard")
        cut_short(pc, service)
    pc.run_until(lambda: "excused" in pc.steps())
    assert pc.json("update", "--check")["verdict"] == "barred"

    payroll.answer = lambda call: SimulatedResponse()
    heartbeat = {"url": payroll.url, "every": 1}
    pc.configure(updates={"enabled": True}, heartbeat=heartbeat)
    pc.run_until(lambda: pc.events("activity_reported"))
    assert pc.json("update", "--check")["verdict"] == "wanted"


def test_shutting_down_costs_a_trial_nothing_and_a_second_power_cut_ends_it(pc):
    pc.lay_out(settle_seconds=100)
    pc.put_on_trial()
    pc.run_until(lambda: "trial_began" in pc.steps())
    for starts in (2, 3):
        with pc.started():
            until(lambda: pc.steps().count("trial_began") == starts)  # noqa: B023
    pc.run_until(lambda: "rolled_back" in pc.steps())
    assert pc.steps().count("trial_began") == 3


@pytest.mark.parametrize("outcome", ["rolled_back", "kept"])
def test_a_line_that_the_old_version_could_not_read_waits_for_the_trials_end(
    pc, door, payroll, outcome
):
    pc.lay_out()
    beats = {"url": f"{payroll.url}/beat", "every": 1}
    sections = {"destination": webhook(payroll), "updates": {"enabled": True}}
    pc.configure(door.table | {"read_every": 1}, heartbeat=beats, **sections)
    pc.sync()
    payroll.answer = lambda call: SimulatedResponse(400 if call.path.endswith("beat") else 200)
    pc.put_on_trial(NEW_EVENT)
    door.punch("0042")
    diagnostics = pc.root / "diagnostics/punchlog.log"
    with pc.started() as service:
        until(lambda: pc.events("batch_delivered", door.serial))
        door.punch("7")
        until(lambda: "waits until the update is kept" in diagnostics.read_text())
        assert pc.events("novelty", door.serial) == []
        if outcome == "kept":
            # A saved setting starts the heartbeat afresh, with no cool-down.
            payroll.answer = lambda call: SimulatedResponse()
            pc.configure(door.table | {"read_every": 1}, **sections)
            until(lambda: pc.events("novelty", door.serial))
        else:
            cut_short(pc, service)
    pc.run_until(lambda: outcome in pc.steps() and len(pc.events("service_started")) == 2)
    pc("sync")
    assert {punch["staff"] for punch in payroll.punches()} == {"0042", "7"}
    assert sum(len(each["punches"]) for each in pc.events("punches_rec", door.serial)) == 2


@pytest.mark.parametrize("harm", ["writable", "edited before the trial"])
def test_rollback_files_that_cannot_be_trusted_are_not_run(pc, harm):
    pc.lay_out()
    pc.put_on_trial()
    old, ran = pc.install.versions / VERSION / "punchlog/events/line.py", pc.root.parent / "ran"
    if harm == "writable":
        old.chmod(0o666)
        pc.install.crash_log.write_text("Timeout")
    else:
        old.write_text(f"{old.read_text()}open({str(ran)!r}, 'w').close()\n")
    pc.run_until(lambda: "stranded" in pc.steps() or ran.exists())
    assert not ran.exists()
    assert pc.events("pc_configured")[-1]["version"] == NEXT
    assert "cannot be trusted" in pc("status", status=1).stdout


def test_a_state_file_that_others_could_write_chooses_nothing(pc):
    pc.lay_out()
    pc.put_on_trial()
    pc.install.state.chmod(0o666)
    with pc.started() as service:
        assert service.wait(30) == 1
    assert "state.json can be changed by other users" in (pc.root.parent / "stderr").read_text()


def test_an_installer_may_replace_an_update_that_waits(pc):
    pc.lay_out(settle_seconds=100)
    pc.put_on_trial()
    pc.run_until(lambda: "trial_began" in pc.steps())
    pc.install.state.unlink()
    shutil.rmtree(pc.install.versions / NEXT)
    with pc.running() as service, pytest.raises(subprocess.TimeoutExpired):
        service.wait(2 * RESTART_SECONDS)


def test_the_launcher_needs_no_library(template):
    check = "import punchlog.pipeline.installer.host, punchlog.pipeline.updates.launcher"
    subprocess.run(
        [sys.executable, "-I", "-S", "-c", f"import sys; sys.path += ['.']; {check}"],
        cwd=template,
        check=True,
    )
