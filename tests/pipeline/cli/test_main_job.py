"""The commands, as whole processes, against machines and receivers on real sockets."""

import csv
import io
import json
import os
import pty
import resource
import shutil
import subprocess
from datetime import datetime, time

import openpyxl
import pytest
from standardwebhooks import Webhook

from punchlog.adapters.simulators import dahua, zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.adapters.simulators.web import web_state_of
from punchlog.events import VERSION
from tests.support.cli import SECRET, webhook


def in_file(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_status_tells_of_rows_that_were_set_aside_until_their_file_is_deleted(punchlog):
    punchlog.configure()
    aside = punchlog.root / "csv-set-aside.txt"
    aside.write_text(",,2,forgot to punch,,,\n")
    (note,) = punchlog.json("status", status=0)["notes"]
    assert note["kind"] == "rows_set_aside"
    assert str(aside) in note["message"]
    assert "moved out of the CSV file" in punchlog("status").stdout
    aside.unlink()
    assert punchlog.json("status", status=0)["notes"] == []


def test_from_nothing_to_a_punch_in_the_csv_file(punchlog, door, days_ago):
    door.password = "4321"
    door.punch("7", days_ago(3))
    add = ("machine", "add", f"127.0.0.1:{door.port}", "--brand", "zkteco", "--name", "Front door")
    assert "Give the right one with --password" in punchlog(*add, status=1).stderr
    assert not punchlog.root.exists()
    added = punchlog(*add, "--password", "4321")
    assert "would bring 1 older punch" in added.stdout
    assert str(punchlog.root) in added.stderr
    assert "Start `punchlog run`" in added.stderr
    assert "already" in punchlog(*add, "--password", "4321", status=2).stderr

    record = door.punch("0042")
    assert "Delivered 1 punch." in punchlog("sync").stdout
    assert "Delivered 0 punches." in punchlog("sync").stdout
    (row,) = in_file(punchlog.root / "punches.csv")
    assert (row["machine"], row["staff"], row["status"]) == ("DOOR0001", "0042", "0")
    assert datetime.fromisoformat(row["time"]) == record.time.astimezone()
    assert json.loads(punchlog("punches", "--format", "jsonl").stdout) == {
        "id": row["id"],
        "staff": "0042",
        "time": row["time"],
        "status": 0,
        "verify": 1,
        "machine": "DOOR0001",
        "state": "delivered",
    }
    (shown,) = punchlog.json("status", status=0)["machines"]
    counts = {"recorded": 1, "queued": 0, "delivered": 1, "parked": 0, "held": 0, "dismissed": 0}
    rest = {"unreadable": 0, "watermark": record.time.isoformat(), "failures": 0, "error": None}
    assert shown.items() >= (counts | rest | {"name": "Front door"}).items()
    assert "Read 1 punch from Front door" in punchlog("status").stdout
    assert "Staff 42" in punchlog("machine", "users", "front door").stdout
    assert "4321" not in punchlog("machine", "list", "--json").stdout
    assert (punchlog.root / "punchlog.toml").stat().st_mode & 0o077 == 0

    punchlog("machine", "remove", "DOOR0001")
    assert punchlog.json("machine", "list") == {"machines": []}
    assert len(punchlog.punches("--machine", "Front door")) == 1
    assert "0 new punches" in punchlog(*add, "--password", "4321").stdout


def test_adding_with_a_wrong_password_again_and_again_does_not_lock_the_machine(punchlog):
    machine = SimulatedMachine(password="right")
    with dahua.serve(machine) as port:
        add = ("machine", "add", "127.0.0.1", "--port", port, "--brand", "dahua", "--password", "x")
        said = [punchlog(*add, status=1).stderr for _ in range(3)]
    assert "more could lock it" in said[-1]
    assert web_state_of(machine).times_locked == 0


def test_backfill_delivers_signed_batches_day_by_day(punchlog, door, payroll, days_ago):
    for day in (5, 4, 3, 2):
        for number in range(150):
            door.punch(str(number), days_ago(day, seconds=number), status=255)
    punchlog.configure(door.table | {"zone": "Asia/Kathmandu"}, destination=webhook(payroll))
    first, last = days_ago(4).date(), days_ago(3).date()
    punchlog("backfill", "Front door", "--from", first, "--to", last)
    bodies = [Webhook(SECRET).verify(call.body, call.headers) for call in payroll.calls]
    assert [len(body["data"]["punches"]) for body in bodies] == [200, 100]
    assert {body["type"] for body in bodies} == {"punches.recorded"}
    assert bodies[0]["data"]["machine"] == {"serial": "DOOR0001", "name": "Front door"}
    assert all(body["data"]["historical"] for body in bodies)
    assert [(p["staff"], p["time"], p["status"]) for p in payroll.punches()] == [
        (record.staff, f"{record.time.isoformat()}+05:45", 255) for record in door.records[150:450]
    ]
    assert len(punchlog.punches("--from", last)) == 150
    listed = list(csv.DictReader(io.StringIO(punchlog("punches", "--format", "csv").stdout)))
    assert [row["id"] for row in listed] == [punch["id"] for punch in payroll.punches()]


def test_backfill_draws_a_progress_bar_on_a_terminal(punchlog, door, days_ago):
    for number in range(3000):
        door.punch(str(number), days_ago(2))
    punchlog.configure(door.table)
    screen, terminal = pty.openpty()
    command = punchlog.command("backfill", "DOOR0001", "--from", "2020-01-01")
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.DEVNULL, env=env):
        os.close(terminal)
        drawn = b""
        with pytest.raises((OSError, EOFError)):
            while chunk := os.read(screen, 65536):
                drawn += chunk
            raise EOFError
    os.close(screen)
    assert b"3,000 of 3,000" in drawn


def test_an_impossible_date_is_kept_raw_and_counted(punchlog, door):
    def record(staff, packed):
        return b"\1\0" + staff.ljust(24, b"\0") + b"\1" + bytes.fromhex(packed) + bytes(9)

    times = ("8cc83333", "80b61e32", "baf23333")
    zkteco.terminal_of(door).raw_records = [record(b"7", packed) for packed in times]
    punchlog.configure(door.table)
    for _ in range(2):
        punchlog("backfill", "DOOR0001", "--from", "2020-01-01")
    assert (punchlog.machine()["delivered"], punchlog.machine()["unreadable"]) == (2, 1)


def test_a_failed_read_and_a_failed_delivery_end_with_1_and_lose_nothing(punchlog, door, payroll):
    punchlog.configure(door.table, destination=webhook(payroll))
    punchlog("sync")
    door.punch("7")
    payroll.answer = lambda call: SimulatedResponse(503)
    assert "answered 503" in punchlog("sync", status=1).stderr
    door.serial = "SOMEONE-ELSES"
    door.punch("0042")
    payroll.answer = lambda call: SimulatedResponse()
    assert "machine replace" in punchlog("sync", status=1).stderr
    (shown,) = punchlog.json("status", status=1)["machines"]
    assert (shown["error"]["kind"], shown["recorded"], shown["delivered"]) == ("wrong_serial", 1, 1)


def test_a_real_full_disk_moves_no_watermark(punchlog, door):
    punchlog.configure(door.table)
    punchlog("sync")
    before = punchlog.machine()
    (segment,) = (punchlog.root / "logs" / "DOOR0001").iterdir()
    limit = segment.stat().st_size + 300
    for number in range(50):
        door.punch(str(number))
    limited = punchlog(
        "sync",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "disk is full" in limited.stderr
    assert punchlog.machine() == before
    punchlog("sync")
    assert len(in_file(punchlog.root / "punches.csv")) == 50


def test_parked_held_and_dismissed_punches_are_listed_and_put_back(punchlog, door, payroll):
    punchlog.configure(door.table, destination=webhook(payroll))
    punchlog("sync")
    door.punch("7")
    door.set_clock(datetime(2000, 1, 1, 0, 3))
    door.punch("0042")
    payroll.answer = lambda call: SimulatedResponse(422 if call.punches else 200)
    punchlog("sync")
    assert "422 unprocessable" in punchlog("parked").stdout
    punchlog("parked", "--dismiss", "--to", "2020-01-01")
    punchlog("parked", "--dismiss")
    assert [row["staff"] for row in punchlog.json("dismissed")["dismissed"]] == ["7"]
    punchlog("dismissed", "--restore")

    assert "not a length of time" in punchlog("held", "--release", "--shift", "9", status=2).stderr
    for option in ("--shift", "--first-time"):
        assert (
            "Write it like" in punchlog("held", "--release", option, "", "--force", status=2).stderr
        )
    offered = punchlog("held").stdout.rpartition("punchlog ")[2].split()
    assert "Released 1 punch" in punchlog(*offered).stdout
    payroll.answer = lambda call: SimulatedResponse()
    punchlog("machine", "set-clock", "DOOR0001")
    punchlog("sync")
    _, shifted = payroll.punches()
    assert shifted["original_time"].startswith("2000-01-01T00:03")
    age = datetime.now().astimezone() - datetime.fromisoformat(shifted["time"])
    assert -2 < age.total_seconds() < 120
    punchlog("status")

    assert "Queued 2 punches again" in punchlog("resend", "--from", "2020-01-01").stdout
    punchlog("sync")
    assert payroll.punches()[2:] == payroll.punches()[:2]


def test_a_replaced_machine_keeps_its_name_and_settings_and_gets_its_own_log(punchlog, door):
    punchlog.configure(door.table | {"read_every": 30})
    settings = punchlog.root / "punchlog.toml"
    settings.write_text("# Ask reception for the key.\n" + settings.read_text())
    punchlog("sync")
    door.punch("7")
    punchlog("sync")
    assert "already" in punchlog("machine", "replace", "Front door", status=2).stderr
    door.serial = "DOOR0002"
    door.clear()
    punchlog("machine", "replace", "Front door")
    door.punch("0042")
    punchlog("sync")
    assert "# Ask reception" in settings.read_text()
    assert "read_every = 30" in settings.read_text()
    machines = punchlog.json("status", status=0)["machines"]
    assert [(m["serial"], m["name"], m["active"], m["delivered"]) for m in machines] == [
        ("DOOR0002", "Front door", True, 1),
        ("DOOR0001", "Front door", False, 1),
    ]


def test_a_folder_restored_from_a_backup_carries_on_with_no_gap_and_no_double(
    punchlog, door, tmp_path
):
    path = tmp_path / "payroll.csv"
    punchlog.configure(door.table, destination={"path": str(path)})
    punchlog("sync")
    for staff in "123":
        if staff == "2":
            shutil.copytree(punchlog.root, tmp_path / "on a new PC")
        door.punch(staff)
        punchlog("sync")
    punchlog.root = tmp_path / "on a new PC"
    door.punch("4")
    punchlog("sync")
    assert [row["staff"] for row in in_file(path)] == list("1234")
    assert punchlog.machine()["delivered"] == 4


def test_the_report_has_each_persons_days_on_screen_and_in_a_workbook(punchlog, door, tmp_path):
    side = SimulatedMachine("SIDE0001", users={"0042": "staff 42", "=1+1": "=cmd()"})
    door.punch("0042", datetime(2026, 3, 2, 9, 1, 7))
    side.punch("0042", datetime(2026, 3, 2, 13, 0))
    door.punch("0042", datetime(2026, 3, 2, 18, 30))
    side.punch("=1+1", datetime(2026, 3, 3, 8, 0))
    door.punch("7", datetime(2026, 4, 1, 8, 0))
    with zkteco.serve(side) as port:
        punchlog.configure(
            door.table, door.table | {"name": "Side", "serial": "SIDE0001", "port": port}
        )
        for name in ("Front door", "Side"):
            punchlog("backfill", name, "--from", "2026-01-01")
    assert "08:00:00" in punchlog("report", "--month", "2026-03").stdout.splitlines()[1]
    punchlog("report", "--month", "2026-03", "--out", tmp_path / "march.xlsx")
    _, single, whole = openpyxl.load_workbook(tmp_path / "march.xlsx").active.iter_rows()
    assert [cell.value for cell in whole[:6]] == [
        "Staff 42", "0042", datetime(2026, 3, 2), time(9, 1, 7), time(18, 30), 3,
    ]  # fmt: skip
    assert [(cell.value, cell.data_type) for cell in single[:2]] == [("=cmd()", "s"), ("=1+1", "s")]
    assert single[8].value == "Missing punch"


def test_import_previews_records_and_does_not_double_what_the_network_brings(
    punchlog, door, tmp_path, days_ago
):
    door.punch("7", days_ago(2, seconds=5), status=1)
    door.punch("0042", days_ago(2, seconds=65))
    rows = [f"{r.staff:>09}\t{r.time:%Y-%m-%d %H:%M}:00\t1\t0\t1\t0\r\n" for r in door.records]
    stick = tmp_path / "1_attlog.dat"
    stick.write_text(rows[0] + "ZZZZZZ\t2047-02-30 10:00:00\t1\t0\t1\t0\r\n" + rows[1])
    punchlog.configure(door.table)
    preview = punchlog("import", stick, "--machine", "Front door", "--dry-run").stdout
    assert "2 new, 0 already known, 1 unreadable" in preview
    assert "line 2:" in preview
    assert punchlog.punches() == []
    digest = punchlog.json("import", stick, "--machine", "Front door", status=0)["sha256"]
    assert digest in next((punchlog.root / "logs" / "DOOR0001").iterdir()).read_text()
    assert "0 new, 2 already known" in punchlog("import", stick, "--machine", "DOOR0001").stdout
    punchlog("backfill", "Front door", "--from", "2020-01-01")
    assert len(in_file(punchlog.root / "punches.csv")) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("backfill", "Back door", "--from", "2026-01-01"), "There are: Front door (DOOR0001)"),
        (("backfill", "Front door", "--from", "01/02/2026"), "Write it like 2026-03-02"),
        (("backfill", "Front door", "--from", "2026-02-02", "--to", "2026-02-01"), "is after"),
        (("machine", "add", "--brand", "adms"), "--serial"),
        (("report", "--month", "March"), "Write it like 2026-03"),
        (("simulate", "zkteco", "--fault", "gremlins"), "--list-faults"),
    ],
)
def test_bad_usage_ends_with_2_and_names_the_fix(punchlog, door, arguments, message):
    punchlog.configure(door.table)
    assert message in punchlog(*arguments, status=2).stderr


def test_a_folder_that_others_can_write_to_is_refused(punchlog, door):
    punchlog.configure(door.table)
    punchlog.root.chmod(0o777)
    for command in ("sync", "run"):
        assert "chmod go-w" in punchlog(command, status=2).stderr
    assert [path.name for path in punchlog.root.iterdir()] == ["punchlog.toml"]


def test_lost_settings_do_not_turn_into_the_defaults(punchlog, door, payroll):
    punchlog.configure(door.table, destination=webhook(payroll))
    punchlog("sync")
    (punchlog.root / "punchlog.toml").unlink()
    assert "missing or empty" in punchlog("sync", status=2).stderr


def test_version_and_completion(punchlog, door):
    punchlog.configure(door.table)
    assert punchlog("--version").stdout == f"punchlog {VERSION}\n"
    assert "_PUNCHLOG_COMPLETE=bash_complete" in punchlog("completion", "bash").stdout
    words = {"COMP_WORDS": f"punchlog --data {punchlog.root} backfill fr", "COMP_CWORD": "4"}
    assert "Front door" in punchlog(env=words | {"_PUNCHLOG_COMPLETE": "bash_complete"}).stdout


def test_a_simulated_machine_can_be_added_as_it_says(punchlog):
    command = punchlog.command("simulate", "zkteco", "--punches", "30", "--fault", "record_49")
    command += ["--password", "4321"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as machine:
        try:
            advice = machine.stderr.readline().rpartition("punchlog ")[2].split()
            assert "30 older punches" in punchlog(*advice).stdout
        finally:
            machine.terminate()
    assert machine.returncode == 0
