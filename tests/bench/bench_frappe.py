"""frappe: a backlog of 1,000 check-ins, beside Frappe's sync tool and a bare `insert_many` loop.

A real site spends far longer on a check-in than any client does, so the target holds only there.
These variables name one. Without them the simulator stands in, and shows only punchlog's own cost.

    BENCH_FRAPPE_URL    A scratch site on loopback. The check-ins that are added stay there.
    BENCH_FRAPPE_KEY    An HR User's KEY:SECRET. Its employees need numeric Attendance Device IDs.
    BENCH_FRAPPE_PIDS   Optional: the ids of the site's processes, to report their CPU time.
    BENCH_FRAPPE_TOOL   Optional: a command that runs one round of the sync tool, given the URL, the
                        key, a ZKTeco's port on 127.0.0.1 and a device ID. Without it, a loop
                        makes the tool's requests.
"""

import json
import os
import shlex
import sys
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import httpx

from punchlog.adapters.simulators import zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.events.settings_values import is_loopback
from tests.bench.measuring import SEED, Figure, cost_of
from tests.simulators import frappe
from tests.support.cli import Punchlog

PUNCHES = 1000
RUNS = 3
# It reads no machine and saves nothing. Like the tool, it connects for each request.
BARE = """
import json, sys, urllib.request
way, url, key, rows = sys.argv[1:]
def post(method, values):
    headers = {"authorization": "token " + key, "content-type": "application/json"}
    body = json.dumps(values).encode()
    request = urllib.request.Request(f"{url}/api/method/{method}", body, headers)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
rows = json.load(open(rows))
if way == "tool":
    for staff, _, time, device in rows:
        post(
            "hrms.hr.doctype.employee_checkin.employee_checkin.add_log_based_on_employee_field",
            {"employee_field_value": staff, "timestamp": time, "device_id": device},
        )
else:
    kind = "Employee Checkin"
    docs = [dict(doctype=kind, employee=e, time=t, device_id=d) for _, e, t, d in rows]
    for first in range(0, len(docs), 200):
        post("frappe.client.insert_many", {"docs": docs[first : first + 200]})
"""


class Site:
    """The site that is measured, real or simulated."""

    def __init__(self, url, key):
        self.url, self.key = url, key
        people = self.listed(
            "Employee", ["name", "attendance_device_id"], [["status", "=", "Active"]]
        )
        numbered = (each for each in people if (each["attendance_device_id"] or "").isdecimal())
        ordered = sorted(numbered, key=lambda each: each["name"])[:100]
        self.employees = {each["attendance_device_id"]: each["name"] for each in ordered}

    def listed(self, doctype, fields, filters, **more):
        query = {"fields": json.dumps(fields), "filters": json.dumps(filters)}
        answer = httpx.get(
            f"{self.url}/api/resource/{doctype}",
            params=query | {"limit_page_length": 0} | more,
            headers={"authorization": f"token {self.key}"},
            timeout=60,
            trust_env=False,
        )
        return answer.raise_for_status().json()["data"]

    def new_backlog(self):
        """Returns a machine whose punches are older than any check-in, so that all are new."""
        oldest = self.listed(
            "Employee Checkin", ["time"], [], order_by="time asc", limit_page_length=1
        )
        machine = SimulatedMachine("", users=dict.fromkeys(self.employees, "Staff"))
        last = datetime.fromisoformat(oldest[0]["time"]) if oldest else machine.clock()
        staff, random = list(self.employees), Random(SEED)
        days = PUNCHES // (2 * len(staff)) + 2
        first = last.replace(hour=9, minute=0, second=0, microsecond=0) - timedelta(days=days)
        machine.serial = f"BENCH{first:%Y%m%d}"
        for number in range(PUNCHES):
            day, hours = divmod(number // len(staff), 2)
            time = first + timedelta(days=day, hours=8 * hours, seconds=random.randrange(3600))
            machine.punch(staff[number % len(staff)], time)
        return machine


@contextmanager
def chosen_site():
    if url := os.environ.get("BENCH_FRAPPE_URL", "").rstrip("/"):
        assert is_loopback(urlsplit(url).hostname), "BENCH_FRAPPE_URL must be on loopback"
        yield Site(url, os.environ["BENCH_FRAPPE_KEY"])
        return
    simulated = frappe.FrappeSite().hire(*map(str, range(1, 101)), shift="Day")
    with frappe.serve(simulated):
        yield Site(simulated.url, f"{simulated.api_key}:{simulated.api_secret}")


def site_cpu_seconds():
    pids = os.environ.get("BENCH_FRAPPE_PIDS", "").split()
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def command_for(way, site, machine, port, scratch):
    if way == "punchlog":
        pc, (key, secret) = Punchlog(scratch / "pc"), site.key.split(":")
        table = {"brand": "zkteco", "serial": machine.serial, "host": "127.0.0.1", "port": port}
        keys = {"kind": "frappe", "url": site.url, "api_key": key, "api_secret": secret}
        # The others send the machine's own digits too.
        pc.configure(table, destination=keys | {"convert_times": False})
        return pc.command("backfill", machine.serial, "--from", "2000-01-01")
    if way == "tool" and (tool := os.environ.get("BENCH_FRAPPE_TOOL")):
        return [*shlex.split(tool), site.url, site.key, port, machine.serial]
    rows = [
        (r.staff, site.employees[r.staff], str(r.time), machine.serial) for r in machine.records
    ]
    (scratch / "rows").write_text(json.dumps(rows))
    return [sys.executable, "-c", BARE, way, site.url, site.key, scratch / "rows"]


def measure(way, site):
    """Returns the wall time, the client's CPU time and the site's, for one backlog."""
    machine = site.new_backlog()
    with zkteco.serve(machine) as port, TemporaryDirectory() as scratch:
        command, before = command_for(way, site, machine, port, Path(scratch)), site_cpu_seconds()
        cost = cost_of(command)
        spent = site_cpu_seconds() - before
    stored = site.listed(
        "Employee Checkin", ["time", "shift"], [["device_id", "=", machine.serial]]
    )
    assert sorted(row["time"] for row in stored) == sorted(str(r.time) for r in machine.records)
    assert all(row["shift"] for row in stored), "each employee needs a shift from 9:00 to 18:00"
    return cost.seconds, cost.cpu_seconds, spent


def run():
    is_real, has_pids = (bool(os.environ.get(f"BENCH_FRAPPE_{each}")) for each in ("URL", "PIDS"))
    has_tool = bool(os.environ.get("BENCH_FRAPPE_TOOL"))
    names = {
        "tool": "Frappe's sync tool" if has_tool else "a loop of the sync tool's requests",
        "bare": "a bare insert_many loop",
        "punchlog": "punchlog backfill, whole process",
    }
    runs = {way: [] for way in names}
    with chosen_site() as site:
        # This fills the site's caches.
        measure("bare", site)
        for number in range(RUNS):
            # The site slows as it fills, so each way takes each place in the order.
            for way in [*names, *names][number % len(names) :][: len(names)]:
                runs[way].append(measure(way, site))
    where = "a real site" if is_real else "the SIMULATOR"
    wall, cpu = {}, {}
    for way, name in names.items():
        wall[way], own, sites = map(median, zip(*runs[way], strict=True))
        cpu[way] = own + sites
        yield Figure(f"{name}, to {where}", wall[way], "s")
        yield Figure("  its own CPU time", own, "s")
        if has_pids:
            yield Figure("  the site's CPU time", sites, "s")
    ratio, target = wall["tool"] / wall["punchlog"], 4 if is_real else None
    yield Figure("punchlog, times as fast as the first", ratio, "", at_least=target)
    if has_pids:
        yield Figure("  by the CPU time of both sides", cpu["tool"] / cpu["punchlog"], "")
    yield Figure("the bare loop, times as fast as the first", wall["tool"] / wall["bare"], "")
