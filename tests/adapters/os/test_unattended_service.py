"""What the service asks of the operating system, so that it keeps running unattended."""

import plistlib
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

from punchlog.adapters.os.services import Definition, launchd
from punchlog.adapters.os.services.systemd import unit_text

ROOT = Path(__file__).parents[3]
CRYPTPROTECT_LOCAL_MACHINE = 4


def test_systemd_and_launchd_are_asked_to_restart_the_service_whenever_it_ends(
    tmp_path, monkeypatch
):
    definition = Definition(Path(sys.executable), tmp_path)
    assert {"Restart=always", "StartLimitIntervalSec=0"} <= set(unit_text(definition).split())

    monkeypatch.setattr(launchd, "control", lambda *words: None)
    (daemons := tmp_path / "Library/LaunchDaemons").mkdir(parents=True)
    launchd.Launchd(tmp_path).install(definition)
    assert plistlib.loads((daemons / "punchlog.plist").read_bytes())["KeepAlive"] is True


def as_on_windows(monkeypatch, module):
    """Loads a copy of a module on stand-ins that note what it asks of Windows.

    A restart after a crash, and a second user's access to the key, need a real Windows to be seen.
    """
    api = MagicMock()
    for name in ("win32service", "win32crypt", "pywintypes"):
        monkeypatch.setitem(sys.modules, name, api)
    with monkeypatch.context() as platform:
        platform.setattr(sys, "platform", "win32")
        return api, runpy.run_path(ROOT / "adapters" / module)


def test_windows_is_asked_to_restart_the_service(tmp_path, monkeypatch):
    api, module = as_on_windows(monkeypatch, "os/services/windows.py")
    module["WindowsServices"]().install(Definition(Path(sys.executable), tmp_path))
    asked = dict(call.args[1:] for call in api.ChangeServiceConfig2.call_args_list)
    actions = asked[api.SERVICE_CONFIG_FAILURE_ACTIONS]["Actions"]
    assert {action for action, _ in actions} == {api.SC_ACTION_RESTART}


def test_windows_is_asked_to_seal_the_key_for_the_machine_and_not_for_one_user(monkeypatch):
    import_module("punchlog.adapters.data_folder.identity")
    api, module = as_on_windows(monkeypatch, "data_folder/identity.py")
    module["_seal"](b"key")
    assert api.CryptProtectData.call_args.args[-1] & CRYPTPROTECT_LOCAL_MACHINE


def test_the_windows_installer_asks_for_an_administrator():
    [script] = (ROOT / "tools").rglob("*.nsi")
    assert "RequestExecutionLevel admin" in script.read_text("utf-8").splitlines()


def test_no_program_is_started_where_an_antivirus_could_hold_it():
    starts = re.compile(r"subprocess\.\w+\(|\bos\.(system|popen|spawn)|(open|run)_process\(")
    sources = [path for top in ("adapters", "pipeline") for path in (ROOT / top).rglob("*.py")]
    starting = [path for path in sources if starts.search(path.read_text("utf-8"))]
    # The first two never do so on Windows, the daily backup does it in a thread that nothing else
    # waits for, and the demos never run in an office.
    assert {path.name for path in starting if "demo" not in path.parts} == {
        "desktop.py",
        "base.py",
        "schedule.py",
    }
