"""`doctor` on real folders, sockets and processes."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import pytest
import trustme

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.discovery.lan import SystemLan
from punchlog.adapters.network.proxy import parse_proxy, save_proxy
from punchlog.adapters.network.system import SystemNetwork
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.os.services import ServiceState
from punchlog.adapters.simulators import web
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.events.discovery import Adapter
from punchlog.pipeline.actions.diagnosing import run_doctor
from punchlog.pipeline.actions.submit import submit, writer_lock
from punchlog.pipeline.demo.ports import free_port
from punchlog.pipeline.doctor import pc
from punchlog.pipeline.doctor.examination import result_of
from punchlog.pipeline.runtime.requests import Diagnose, Sync, ignore_progress
from tests.simulators import frappe
from tests.support.cli import SECRET, until, webhook
from tests.support.network import BLOCK_PAGE, REMOTE, Site, closed_port, silent_port

BRANDS = ("zkteco", "hikvision", "dahua")
REMOTE_HOOK = {"kind": "webhook", "url": f"https://{REMOTE}/TOKEN", "secret": SECRET}


@pytest.fixture
def enter():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def hang(enter):
    """Puts a simulated machine on the wall, and returns it with `table` for its settings."""

    def hung(brand, *faults, name="Gate", **traits):
        traits = {"password": "1234", "office_time": _utc_wall} | traits
        machine = SimulatedMachine(f"SN-{name}", faults=set(faults), **traits)
        machine.table = {"brand": brand, "name": name, "serial": machine.serial, "zone": "UTC"}
        machine.table |= {"host": "127.0.0.1", "port": enter(simulator(brand).serve(machine))}
        machine.table |= {"password": "1234"}
        return machine

    return hung


def _utc_wall():
    return datetime.now(UTC).replace(tzinfo=None)


@pytest.fixture(autouse=True)
def unvouched_clock(monkeypatch):
    monkeypatch.setattr("punchlog.adapters.os.clock.SystemClock.is_synchronised", lambda _: False)


def examine(punchlog, begin_seconds=60, **request):
    request = Diagnose(**{"seconds": 20} | request)
    return run_doctor(DataFolder(punchlog.root), request, begin_seconds)


def problems(result):
    checks = result.data["checks"]
    return [(each["topic"], each["kind"]) for each in checks if each["level"] == "problem"]


def said(result):
    return "\n".join([*result.lines, *result.problems])


def test_a_sound_office(punchlog, hang, site, tunnel, payroll, worded, snapshot):
    machines = [hang(brand, name=brand.title(), capacity=10) for brand in BRANDS]
    for machine in machines:
        machine.punch("7")
    tables = [machine.table for machine in machines]
    punchlog.configure(*tables, destination=REMOTE_HOOK, heartbeat={"url": payroll.url})
    save_proxy(DataFolder(punchlog.root), SystemDisk(), parse_proxy(f"localhost:{tunnel.port}"))
    done = punchlog("doctor", "--seconds", 60)
    assert worded(done.stdout.replace(str(tunnel.port), "PORT")) == snapshot
    # One signed batch without punches, and nothing that could pass for a heartbeat.
    ((_, _, headers, body),) = site.requests
    assert json.loads(body)["data"]["punches"] == [] and "webhook-signature" in headers
    assert json.loads(body)["data"]["machine"]["serial"] == "SN-Zkteco"
    assert payroll.calls == []
    assert punchlog.machine()["recorded"] == 0


def test_an_office_in_trouble(punchlog, hang, enter, authority, worded, snapshot):
    box = trustme.CA(organization_name="Acme Firewall", organization_unit_name="Inspection")
    inspected = enter(Site(box.issue_cert("127.0.0.1")).serving())
    full = hang("zkteco", name="Full", capacity=10)
    for staff in range(10):
        full.punch(str(staff))
    locked = hang("hikvision", name="Locked")
    web.web_state_of(locked).locked_until = _utc_wall() + timedelta(minutes=20)
    held = enter(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    punchlog.configure(
        hang("dahua", name="Off").table | {"port": enter(closed_port())},
        hang("zkteco", name="Key", password="9").table,
        locked.table,
        hang("dahua", name="Swapped").table | {"serial": "OLD"},
        hang("zkteco", "encrypted_handshake", name="New").table,
        hang("dahua", name="Late", clock_error=timedelta(minutes=-20)).table,
        hang("hikvision", name="Abroad", clock_error=timedelta(hours=5.5)).table,
        full.table,
        {"brand": "adms", "serial": "PUSH", "name": "Pusher"},
        destination={"kind": "webhook", "url": inspected.url, "secret": SECRET},
        relays={"bind": "127.0.0.1", "adms_port": held},
    )
    text = punchlog("doctor", "--seconds", 60, status=1).stdout
    assert worded(text[text.index("Problem 1") :]) == snapshot
    report = punchlog.json("doctor", "--seconds", 60, status=1)
    assert report["ok"] is False
    assert [(each["machine"], each["kind"]) for each in report["problems"]] == [
        (None, "stopped"),
        (None, "tls_inspected"),
        (None, "port_in_use"),
        ("SN-Off", "connect_refused"),
        ("SN-Key", "wrong_password"),
        ("SN-Locked", "locked_out"),
        ("OLD", "wrong_serial"),
        ("SN-New", "unsupported_firmware"),
        ("SN-Late", "wrong_clock"),
        ("SN-Abroad", "wrong_zone"),
        ("SN-Full", "log_full"),
    ]
    leaving = examine(punchlog, summaries_only=True)
    assert len(leaving.problems) == 11
    for private in ("127.0.0.1", str(punchlog.root)):
        assert private not in said(leaving) + json.dumps(leaving.data)


@pytest.mark.parametrize("brand", ["hikvision", "dahua"])
@pytest.mark.parametrize("state", ["sound", "refused", "busy", "disk full"])
def test_asking_again_and_again_locks_no_machine(brand, state, punchlog, hang, enter, monkeypatch):
    machine = hang(brand, password="other")
    punchlog.configure(machine.table)
    if state == "refused":
        punchlog.root.chmod(0o777)
    elif state == "busy":
        enter(writer_lock(DataFolder(punchlog.root)))
    elif state == "disk full":
        monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=0))
    for _ in range(6):
        result = examine(punchlog)
    tries = len(web.web_state_of(machine).failures)
    if state == "sound":
        assert problems(result) == [("machine", "wrong_password")] and 0 < tries <= 2
        punchlog.configure(machine.table | {"password": "other"})
        assert problems(examine(punchlog)) == []
    else:
        expected = {"refused": [("folder", "folder")], "disk full": [("space", "disk_full")]}
        assert (problems(result), tries) == (expected.get(state, []), 0)
        assert "Gate answers; its password, serial and clock cannot be checked" in said(result)


def test_all_is_down_and_the_checks_run_side_by_side(punchlog, hang, enter):
    silent = enter(silent_port())
    tables = [
        {"brand": brand, "serial": f"{brand}{n}", "host": "127.0.0.1", "port": silent}
        for brand in BRANDS
        for n in range(7)
    ]
    url = f"http://127.0.0.1:{silent}/"
    destination = {"kind": "webhook", "url": url, "secret": SECRET}
    punchlog.configure(*tables, destination=destination, heartbeat={"url": url})
    examine(punchlog, seconds=0.01)
    # One after another, they would overrun the deadline of the whole, and none would be told.
    result = examine(punchlog, seconds=0.5, begin_seconds=5)
    assert problems(result).count(("machine", "connect_timeout")) == 22
    assert ("destination", "connect_timeout") in problems(result)
    assert "None of the 21 machines answers" in said(result)


def test_a_name_server_that_never_answers_does_not_keep_the_command(punchlog):
    table = {"brand": "dahua", "serial": "A", "host": "gate.invalid"}
    punchlog.configure(table, destination=REMOTE_HOOK)
    program = (
        "import socket, threading; from punchlog.pipeline.cli.main import main\n"
        "socket.getaddrinfo = lambda *_, **__: threading.Event().wait(); main()"
    )
    command = [sys.executable, "-c", program, "--data", punchlog.root, "doctor", "--json"]
    done = subprocess.run([*command, "--seconds", "1"], capture_output=True, timeout=60)
    found = [(each["topic"], each["kind"]) for each in json.loads(done.stdout)["problems"]]
    assert (done.returncode, found) == (1, [("dns", "dns"), ("machine", "dns")])


@pytest.mark.parametrize(("start_up", "most"), [(0, 7), (6, 4), (60, 2.5)])
def test_the_waits_shrink_by_what_a_slow_start_used_up(start_up, most, punchlog, monkeypatch):
    given = []

    async def only_note(context, request, *rest):
        given.append(request.seconds)
        return result_of([], request)

    monkeypatch.setattr("punchlog.pipeline.actions.diagnosing.examine", only_note)
    monkeypatch.setattr("time.time", lambda: 1000.0)
    run_doctor(DataFolder(punchlog.root), Diagnose(), started=1000.0 - start_up)
    assert given == [pytest.approx(most, abs=0.1)]


def test_broken_settings_are_one_problem_and_the_rest_is_still_checked(punchlog, door):
    punchlog.configure(door.table)
    punchlog("sync")
    (punchlog.root / "punchlog.toml").write_text("[[machine]\n")
    result = examine(punchlog)
    assert problems(result) == [("settings", "settings")]
    assert "line 1" in result.problems[0]
    topics = {each["topic"] for each in result.data["checks"] if each["level"] == "ok"}
    assert topics >= {"folder", "space", "logs", "proxy"}


def test_it_makes_no_folder(punchlog):
    assert problems(examine(punchlog)) == []
    assert not punchlog.root.exists()


def test_a_damaged_log_is_found(punchlog, door):
    punchlog.configure(door.table)
    for staff in "123":
        door.punch(staff)
        punchlog("sync")
    (log,) = (punchlog.root / "logs" / door.serial).glob("*.jsonl")
    log.write_bytes(log.read_bytes().replace(b'"machine_read"', b'"machine_raed"', 1))
    assert ("logs", "log_damaged") in problems(examine(punchlog))


def test_with_the_service_running_busy_and_frozen(punchlog, hang, payroll):
    slow, gate = hang("zkteco", "silent", name="Slow"), hang("dahua")
    relays = {"bind": "127.0.0.1", "adms_port": free_port()}
    tables = slow.table | {"read_every": 1}, gate.table, {"brand": "adms", "serial": "PUSH"}
    punchlog.configure(*tables, destination=webhook(payroll), relays=relays)

    def is_all_told(text):
        told = ("service is running", "relay listens", "Gate answers, lets", "Slow was busy with")
        return all(words in text for words in told)

    with punchlog.running() as service:
        until(lambda: is_all_told(said(examine(punchlog, seconds=0.5))))
        service.send_signal(signal.SIGSTOP)
        frozen = examine(punchlog, begin_seconds=0.1, seconds=5)
        service.send_signal(signal.SIGCONT)
    assert problems(frozen) == [("service", "stuck")]
    assert "destination accepts our credentials" in said(frozen)


@pytest.mark.parametrize(
    ("state", "expected"),
    [(ServiceState.STOPPED, [("service", "stopped")]), (ServiceState.NOT_INSTALLED, [])],
)
def test_an_installed_service_that_is_stopped_is_a_problem(state, expected, punchlog, monkeypatch):
    punchlog.configure()
    services = SimpleNamespace(is_installed_for=punchlog.root.samefile, state=lambda name: state)
    monkeypatch.setattr(pc, "system_services", lambda: services)
    assert problems(examine(punchlog)) == expected


def test_a_firewall_that_keeps_pushing_machines_out_is_a_problem(punchlog, monkeypatch):
    relays = {"bind": "127.0.0.1", "sintech_port": free_port()}
    punchlog.configure({"brand": "sintech", "serial": "00:11:22:33:44:55"}, relays=relays)
    assert "is free for the sintech relay" in said(examine(punchlog))
    monkeypatch.setattr(pc.firewall, "obstacle", lambda brand: "Allow it.")
    assert problems(examine(punchlog)) == [("service", "stopped"), ("relay", "firewall")]


def test_a_vpn_that_captures_a_machine_which_does_not_answer_is_named(punchlog, monkeypatch):
    """The adapters and the dropped packets are stood in for; `search` has the real ones."""
    office = Adapter("Ethernet", ("192.168.1.10/24",))
    vpn = Adapter("WorkVPN", ("10.8.0.2/24",), is_vpn=True)
    monkeypatch.setattr(SystemLan, "adapters", lambda lan: [office, vpn])
    monkeypatch.setattr(SystemLan, "source_for", lambda lan, host: "10.8.0.2")

    def dropped(*_, **__):
        raise TimeoutError

    monkeypatch.setattr(SystemNetwork, "dial", dropped)
    punchlog.configure({"brand": "zkteco", "serial": "A", "host": "192.168.1.201"})
    result = examine(punchlog)
    assert problems(result) == [("machine", "connect_timeout"), ("machine", "vpn")]
    assert "WorkVPN" in result.problems[1]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (SimulatedResponse(401), "denied"),
        (SimulatedResponse(400), "refused"),
        (SimulatedResponse(403, BLOCK_PAGE), "http_blocked"),
        (SimulatedResponse(500), "server_error"),
    ],
)
def test_a_webhooks_answer_is_one_problem_and_over_once_mended(
    answer, kind, punchlog, door, payroll
):
    punchlog.configure(door.table, destination=webhook(payroll))
    payroll.answer = lambda call: answer
    assert problems(examine(punchlog)) == [("destination", kind)]
    if kind == "denied":
        punchlog("sync")
        door.punch("7")
        punchlog("sync", status=1)
        assert problems(examine(punchlog)) == [("destination", kind)]
        payroll.answer = lambda call: SimulatedResponse()
        mended = examine(punchlog)
        assert problems(mended) == [] and "1 punch will be sent at the next try" in said(mended)
        assert payroll.punches() == []


def test_a_csv_file_that_is_free_again_is_no_problem_and_a_missing_one_is_told(
    punchlog, door, tmp_path
):
    (place := tmp_path / "out").mkdir()
    punchlog.configure(door.table, destination={"kind": "csv", "path": f"{place}/a.csv"})
    sync = partial(submit, DataFolder(punchlog.root), Sync(), ignore_progress)
    sync()
    door.punch("7")
    assert "missing" not in said(examine(punchlog)) and not sync().problems
    place.rename(tmp_path / "away")
    door.punch("8")
    assert sync().problems
    assert problems(examine(punchlog)) == [("destination", "file_busy")]
    place.mkdir()
    mended = examine(punchlog)
    assert problems(mended) == []
    assert "file is missing" in said(mended) and "will be sent at the next try" in said(mended)
    assert not sync().problems and len((place / "a.csv").read_text().splitlines()) == 3


def test_frappes_keys_are_tried_and_nothing_is_written(punchlog):
    with frappe.serve(frappe.FrappeSite()) as hr:
        keys = {"kind": "frappe", "url": hr.url, "api_key": hr.api_key, "api_secret": hr.api_secret}
        punchlog.configure(destination=keys)
        assert problems(examine(punchlog)) == []
        punchlog.configure(destination=keys | {"api_secret": "other"})
        assert problems(examine(punchlog)) == [("destination", "denied")]
    assert hr.requests and hr.check_ins == []


@pytest.mark.parametrize(
    ("switches", "cause"),
    [
        ({"has_hr_role": False}, "may not set a check-in's time"),
        ({"limited_to": ("1",)}, "User Permission"),
    ],
)
def test_a_frappe_key_with_too_few_rights_is_found(punchlog, switches, cause):
    with frappe.serve(frappe.FrappeSite(**switches).hire("1")) as hr:
        punchlog.configure(destination=hr.destination())
        found = examine(punchlog)
    assert problems(found) == [("destination", "refused")]
    assert cause in said(found) and hr.check_ins == []


def test_each_frappe_shift_that_would_mark_people_absent_is_named(punchlog):
    with frappe.serve(frappe.FrappeSite(may_write_shifts=False)) as hr:
        hr.add_shift("Day")
        hr.add_shift("Night", determine_check_in_and_check_out=frappe.STRICT)
        hr.add_shift("Late", auto_update_last_sync=1)
        hr.add_shift("Unused", auto_update_last_sync=1, enable_auto_attendance=0)
        punchlog.configure(destination=hr.destination(shifts={"Day": ["Door"]}))
        found = examine(punchlog)
    assert problems(found) == [("shifts", "no_direction"), ("shifts", "not_editable")]
    named = [name for name in hr.shifts if f"shift {name} would mark people absent" in said(found)]
    assert named == ["Night", "Late"]


@pytest.mark.parametrize("path", ["missing/punches.csv", "folder.csv", "punchlog.toml"])
def test_a_csv_file_that_cannot_be_written(path, punchlog):
    punchlog.configure(destination={"kind": "csv", "path": "a.csv"})
    assert problems(examine(punchlog)) == []
    assert not (punchlog.root / "a.csv").exists()
    (punchlog.root / "folder.csv").mkdir()
    punchlog.configure(destination={"kind": "csv", "path": path})
    assert problems(examine(punchlog)) == [("destination", "file_busy")]


def test_a_wrong_pc_clock_is_blamed_and_the_machines_are_not(punchlog, hang, site, tunnel):
    hour = timedelta(minutes=47)
    machines = [hang(brand, name=brand, clock_error=hour) for brand in BRANDS]
    punchlog.configure(*(machine.table for machine in machines))
    (alone,) = examine(punchlog).problems
    assert alone.startswith("This PC's clock is 47 min slow by all the machines")
    site.ahead_seconds = hour.total_seconds()
    punchlog.configure(*(machine.table for machine in machines), destination=REMOTE_HOOK)
    save_proxy(DataFolder(punchlog.root), SystemDisk(), parse_proxy(tunnel.address))
    result = examine(punchlog)
    assert [each.split(".")[0] for each in result.problems] == ["This PC's clock is 47 min slow"]
    assert said(result).count("its clock and zone are right") == 3


@pytest.mark.parametrize(
    "destination",
    [{"kind": "webhook", "secret": SECRET}, {"kind": "frappe", "api_key": "a", "api_secret": "b"}],
)
def test_a_certificate_from_the_future_is_the_clocks_problem(
    destination, punchlog, hang, authority
):
    then = timedelta(days=2000)
    certificate = authority.issue_cert("127.0.0.1", not_before=datetime.now(UTC) + then)
    with Site(certificate, ahead_seconds=None).serving() as later:
        url = f"https://127.0.0.1:{later.port}"
        machine = hang("zkteco", clock_error=then)
        punchlog.configure(machine.table, destination=destination | {"url": url})
        assert problems(examine(punchlog)) == [("clock", "tls_other")]


def test_the_proxy_of_other_programs_is_suggested_without_its_password(punchlog, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://ann:hunter2@proxy.office:8080")
    punchlog.configure(destination=REMOTE_HOOK)
    (problem,) = examine(punchlog).problems
    assert "`punchlog proxy set proxy.office:8080`" in problem and "hunter2" not in problem


def test_a_damaged_proxy_is_one_problem(punchlog):
    punchlog.configure(destination=REMOTE_HOOK, heartbeat={"url": f"https://{REMOTE}/"})
    folder = DataFolder(punchlog.root)
    save_proxy(folder, SystemDisk(), None)
    folder.sealed("proxy").write_bytes(b"junk")
    assert problems(examine(punchlog)) == [("proxy", "proxy_auth")]


@pytest.mark.parametrize(
    ("brand", "fault", "words"),
    [
        ("zkteco", "short_counter", "zone are right."),
        ("zkteco", "refuse_optional", "zone are right."),
        ("hikvision", "old_firmware", "its log holds 2 records."),
        ("dahua", "no_size", "zone are right."),
    ],
)
def test_firmware_that_hides_how_full_it_is(brand, fault, words, punchlog, hang):
    machine = hang(brand, fault)
    machine.punch("7")
    punchlog.configure(machine.table)
    result = submit(DataFolder(punchlog.root), Diagnose(seconds=20), lambda *news: None)
    assert result.problems == [] and result.lines[-1].endswith(words)
