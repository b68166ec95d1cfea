"""Calls a running hub in every way that people, PCs, machines and programs do, and times each."""

import csv
import re
import socket
import threading
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from itertools import count
from operator import itemgetter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import orjson

from punchlog.adapters.simulators import sintech
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.events.protocol import NAMES_MAX
from tests.bench.fleet_load import LightPc
from tests.bench.hub_history import COMPANY, PEOPLE_A_BRANCH, QUIET_COMPANY
from tests.bench.hub_stopwatch import ENDPOINT_MS, PAGE_MS, RUNS, Stopwatch
from tests.bench.measuring import SEED
from tests.simulators import frappe
from tests.support.cli import SECRET, until
from tests.support.pages import Shown

# For what takes as long as its output is, or is slow on purpose, as a password's hash is.
NO_TARGET = None
NAME = "Asha Rao"
MAC = "02:00:00:00:00:01"


def _ok(answer, expected="", status=200):
    assert answer.status_code == status, (answer.url, answer.status_code, answer.text[-1500:])
    assert expected.encode() in answer.content, (answer.url, expected, answer.text[-1500:])
    return answer


class Tour:
    """Reads first, while the hub is as its history left it, and then changes things."""

    def __init__(self, hub, history, pcs, payroll, ports):
        self.watch = Stopwatch(hub, pcs[-1])
        self.hub, self.history, self.pcs, self.payroll = hub, history, pcs, payroll
        self.adms_port, self.sintech_port = ports
        self.pc, self.serial = pcs[0], pcs[0].serials[0]
        self.staff = str(1000 + Random(SEED).randrange(PEOPLE_A_BRANCH))
        last = history.last_day
        self.all_days = {"from": str(last - timedelta(history.days - 1)), "to": str(last)}
        self.month = {"from": str(last - timedelta(min(history.days, 30) - 1)), "to": str(last)}
        self.today = str(datetime.now(UTC).date())
        self.company = hub.json("company", "list", "--company", COMPANY)["companies"][0]["id"]
        self.branch = hub.json("branch", "list", "--company", COMPANY)["branches"][0]["id"]
        self._numbers = count(1)

    def run(self):
        watch = self.watch
        with watch.client() as self.browser, watch.client() as self.program, watch.probing():
            self._report_in()
            self._sign_in()
            self._pages()
            self._searches()
            self._read_api()
            self._lists()
            self._protocol()
            self._handover()
            self._machines_that_send()
            self._forms()
            self._staff_commands()
            self._changes()

    # PCs

    def _signed(self, pc, method, path, message=b"", expected=""):
        body = message if isinstance(message, bytes) else orjson.dumps(message)
        headers = pc.headers(method, path, body)
        return _ok(self.program.request(method, path, headers=headers, content=body), expected)

    def _report_in(self):
        """One PC in ten stays silent, and one holds punches."""
        held = {"state": "held", "reason": "clock", "count": 3, "episode": 1}
        stamp = datetime(2000, 1, 1)
        held |= dict.fromkeys(("first", "last"), stamp.isoformat())
        held["shift"] = (datetime.fromisoformat(self.month["to"]) - stamp).days * 86400
        for number, pc in enumerate(self.pcs):
            if number % 10 != 2:
                waiting = [held | {"machine": pc.serials[0]}] * (number % 10 == 1)
                self._signed(pc, "POST", "/v1/heartbeat", pc.beat(waiting=waiting))

    def _endpoint(self, method, path, message=b"", expected="", *, name="", runs=RUNS):
        def call():
            body = message() if callable(message) else message
            return self._signed(self.pc, method, path, body, expected)

        self.watch.time(name or f"{method} {path}", ENDPOINT_MS, call, runs)

    def _newcomer(self):
        pc = LightPc(10**6 + next(self._numbers))
        code = self.hub.json("code", self.branch)["codes"][0]["code"]
        key = b64encode(pc.key.public_key().public_bytes_raw()).decode()
        asking = {"code": code, "public_key": key}
        return lambda: self._signed(pc, "POST", "/v1/pair", asking).json()["connector"]

    def _protocol(self):
        pc, watch, now = self.pc, self.watch, datetime.now(UTC)

        def upload(day, size):
            start = datetime.fromisoformat(day) + timedelta(minutes=5 * next(self._numbers))
            return pc.upload([(start + timedelta(seconds=n)).isoformat() for n in range(size)])

        def beat():
            pc.activity.append({"at": now, "text": f"Line {next(self._numbers)}"})
            return pc.beat()

        watch.time("GET /v1/time", ENDPOINT_MS, lambda: _ok(self.program.get("/v1/time"), "time"))
        watch.time("POST /v1/pair", ENDPOINT_MS, self._newcomer(), runs=1)
        self._endpoint("GET", "/v1/commands", expected="commands")
        self._endpoint("GET", "/v1/machines", expected=self.serial)
        self._endpoint("POST", "/v1/heartbeat", beat, "list_version")
        for day, size, name in (
            (self.today, 3, "3 of today"),
            (self.all_days["from"], 200, "200 of the first day"),
        ):
            self._endpoint(
                "POST",
                "/v1/punches",
                lambda day=day, size=size: upload(day, size),
                f'"new":{size}',
                name=f"POST /v1/punches, {name}",
            )
        compare = partial(
            self._signed, pc, "POST", "/v1/compare", pc.comparison(), '"differing":{"'
        )
        watch.time("POST /v1/compare, the first of a machine", NO_TARGET, compare, runs=1)
        watch.time("POST /v1/compare", ENDPOINT_MS, compare)
        offer = {"machines": [{"serial": "OFFERED1", "brand": "adms", "zone": "UTC"}]}
        self._endpoint("POST", "/v1/machines", offer, "OFFERED1", runs=1)
        export = orjson.loads(watch.command("pc command", pc.id, "export", "--json"))["id"]
        path, file = f"/v1/commands/{export}", Random(SEED).randbytes(2**20)
        self._endpoint("PUT", f"{path}/export", file, name="PUT an export of 1 MiB")
        self._endpoint("POST", f"{path}/result", {"ok": True}, name="POST a result", runs=1)
        got = self._page("An export of 1 MiB", f"/pcs/{pc.id}/exports/{export}")
        assert got.content == file

    def _handover(self):
        agent = {"agent": "old", "token_sha256": sha256(b"token").hexdigest()}
        self._endpoint("POST", "/v1/legacy/import", agent | {"machines": []}, runs=1)
        check = agent | {"machines": {self.serial: "read"}}
        self._endpoint("POST", "/v1/legacy/retire-check", check, "ready")

        def report():
            punch = {"machine": self.serial, "time": f"{self.today}T00:00:00", "status": 0}
            punches = [punch | {"staff": str(next(self._numbers))}]
            sent = {"agent": "old", "report": {"pending": 0}, "punches": punches}
            bearer = {"authorization": "Bearer token"}
            _ok(self.program.post("/v1/legacy/report", json=sent, headers=bearer), ":[]")

        self.watch.time("POST /v1/legacy/report", ENDPOINT_MS, report)
        self._endpoint("POST", "/v1/legacy/retired", {"agent": "old", "stopped": True}, runs=1)

    # Machines that send by themselves

    def _machines_that_send(self):
        watch, place = self.watch, ("--path", "direct", "--branch", self.branch)
        watch.command("machine add D1 --brand adms", *place, expected="Added")
        self.hub("machine", "add", MAC, "--brand", "sintech", *place)

        def push(url=""):
            line = f"{next(self._numbers)}\t{datetime.now(UTC):%Y-%m-%d %H:%M:%S}\t0\t1\n"
            _ok(self.program.post(f"{url}/iclock/cdata?SN=D1&table=ATTLOG", content=line), "OK:1")

        for name, page in (("handshake", "cdata?options=all&"), ("poll", "getrequest?")):
            path = f"/iclock/{page}SN=D1"
            watch.time(f"ADMS: {name}", ENDPOINT_MS, lambda p=path: _ok(self.program.get(p)))
        watch.time("ADMS: a punch", ENDPOINT_MS, push)
        plain = f"http://127.0.0.1:{self.adms_port}"
        watch.time("ADMS: a punch, at --adms-port", ENDPOINT_MS, lambda: push(plain))
        machine = SimulatedMachine(MAC, office_time=lambda: datetime.now(UTC).replace(tzinfo=None))
        terminal = sintech.SintechDevice(machine)

        def send():
            machine.punch(str(next(self._numbers)))
            line.send(frame := terminal.next_request(0))
            terminal.take(echo := line.recv(2048), 0)
            assert echo == frame

        with socket.socket(type=socket.SOCK_DGRAM) as line:
            line.settimeout(10)
            line.connect(("127.0.0.1", self.sintech_port))
            watch.time("Sintech: a punch", ENDPOINT_MS, send)

    # Pages

    def _page(self, name, path, expected="", at_most=PAGE_MS, runs=RUNS, **query):
        def call():
            return _ok(self.browser.get(path, params=query or None), expected)

        return self.watch.time(f"Page: {name}", at_most, call, runs)

    def _form(self, path, action, at_most=PAGE_MS, /, **values):
        return self._post(path, action, values, at_most).headers["location"]

    def _post(self, path, action, values, at_most=PAGE_MS, files=None, status=303):
        """A status of 200 is that of a question or a preview."""

        def call():
            data = {"do": action, "csrf": self._token} | values
            return _ok(self.browser.post(path, data=data, files=files), status=status)

        page = re.sub(r"/[a-z]+_\w+", "/ID", path.partition("?")[0])
        name = f"Form: {page} {action}{', asking first' if status == 200 else ''}"
        return self.watch.time(name, at_most, call, runs=1)

    def _read_token(self, path):
        self._token = re.search(r'"csrf" value="(\w+)', self.browser.get(path).text)[1]

    def _sign_in(self, name="admin", password=""):
        self.browser.cookies.clear()
        self._page("sign-in", "/sign-in", "Sign in")
        self._read_token("/sign-in")
        self._form("/sign-in", "", NO_TARGET, name=name, password=password or self.hub.password)
        self._read_token("/password")

    def _pages(self):
        pc = f"/pcs/{self.pc.id}"
        for name in ("pages.css", "pages.js", "htmx.min.js", "icon.svg"):
            self._page(name, f"/static/{name}")
        for name, path, expected in (
            ("the fleet", "/", "Desk"),
            ("the fleet, filtered", "/?q=silent", "Desk"),
            ("all that needs attention", "/attention", "Silent PC"),
            ("a PC", pc, "Read "),
            ("a PC, with 500 lines of activity", f"{pc}?activity=more", "Read "),
            ("machines", "/machines", self.serial),
            ("machines, filtered", f"/machines?q={self.serial}", "1 machine"),
            ("a machine", f"/machine?serial={self.serial}", "On the hub"),
            ("adding a machine", "/machines/new", "Branch 0"),
            ("importing", "/machines/import", "CSV"),
            ("parked and held", "/waiting", "3 punches"),
            ("commands", "/commands", "Commands"),
            ("pairing", "/pairing", "Branch 0"),
            ("pairing codes, as CSV", "/pairing/codes.csv", "code"),
            ("companies", "/companies", COMPANY),
            ("a company", f"/companies/{self.company}", "Branch 0"),
            ("a destination", f"/companies/{self.company}/destination?kind=webhook", "Save the"),
            ("a branch", f"/branches/{self.branch}", "Branch 0"),
            ("accounts", "/accounts", "admin"),
            ("your password", "/password", "Present password"),
            ("API and alerts", "/integrations", "tokens"),
            ("backups", "/backups", "Every day"),
            ("the audit trail", "/audit", "Signed in"),
            ("the audit trail's first lines", "/audit?before=9", "Added"),
            ("the audit trail, filtered", "/audit?q=nothing+such", "Nothing matches"),
        ):
            self._page(name, path, expected)
        self._page("a PC's heads", f"{pc}/heads", '"sum"', NO_TARGET, runs=1)
        guest = self.hub.json("account", "add", "guest", "--company", QUIET_COMPANY)
        self._sign_in("guest", guest["password"])
        self._page("the audit trail of a quiet company", "/audit", "Added the company")
        self._form("/sign-out", "")
        self._sign_in()

    def _searches(self):
        def total(name, at_most=PAGE_MS, **query):
            page = self._page(f"punches of {name}", "/punches", at_most=at_most, runs=3, **query)
            found = re.search(r"<h2>([\d,]+) punch", page.text)
            return int(found[1].replace(",", "")) if found else 0

        ours, person = {"place": self.company}, {"place": self.company, "staff": self.staff}
        total("a company, two weeks", **ours)
        assert total("a company, all days", **ours, **self.all_days) == self.history.company_punches
        total("a company, page 200", NO_TARGET, page=200, **ours)
        total("a branch, all days", place=self.branch, **self.all_days)
        self.of_machine = total("a machine, all days", machine=self.serial, **self.all_days)
        total("a person, two weeks", **person)
        self.of_person = total("a person, all days", NO_TARGET, **person, **self.all_days)
        self.of_month = total("a company, 30 days", **ours, **self.month)
        file = self._page("30 days as CSV", "/punches.csv", "", NO_TARGET, 1, **ours, **self.month)
        assert file.content.count(b"\n") == 1 + self.of_month
        rows = csv.DictReader(file.text.lstrip("\ufeff").splitlines())
        latest = max((r for r in rows if r["machine"] == self.serial), key=itemgetter("time"))
        self._report_names(latest["staff"])
        by_name = {"place": self.company, "staff": NAME.lower()}
        assert total("a person by name, two weeks", **by_name) > 0
        total("a person by name, all days", NO_TARGET, **by_name, **self.all_days)
        month = {"month": latest["time"][:7]}
        for name, at_most, query in (
            ("a person", PAGE_MS, by_name),
            ("a branch", NO_TARGET, {"place": self.branch}),
        ):
            self._page(f"the report of {name}", "/report", "<table", at_most, 3, **query, **month)
        file = self._page("that for Excel", "/report.xlsx", "", NO_TARGET, 1, **query, **month)
        assert file.content.startswith(b"PK")
        self._page("that as CSV", "/report.csv", "Name", NO_TARGET, 1, **query, **month)
        for view in ("muster", "days", "exceptions"):
            self._page(
                f"its {view}", "/report", "Muster", NO_TARGET, 1, view=view, **query, **month
            )
        people = self._page("people", "/people", NAME, NO_TARGET, 1, q=NAME, **ours)
        person = ours | {"person": Shown(people).link("person=").rpartition("=")[2]}
        self._page("a person", "/person", NAME, NO_TARGET, 1, **person)
        self._page("a person's days", "/days", "<table", NO_TARGET, 1, **person, **month)
        self._page("a day", "/day", "<table", NO_TARGET, 1, day=latest["time"][:10], **person)
        self._page("shifts and holidays", "/shifts", "Weekly offs", NO_TARGET, 1, **ours)
        self._page("importing people", "/people/import", "staff list", **ours)
        self._page("importing a roster", "/roster/import", "roster", **ours)

    def _report_names(self, staff):
        """Each of the first PC's machines gets as many names as one request can hold."""
        names = {str(1000 + n): f"Person {n}" for n in range(NAMES_MAX - 1)} | {staff: NAME}
        for serial in self.pc.serials:
            listed = {"machine": serial, "names": names, "version": "1"}
            self._endpoint("POST", "/v1/names", listed, runs=1)

    def _read_api(self):
        said = self.watch.command("token add bench --json --company", COMPANY)
        bearer = {"authorization": f"Bearer {orjson.loads(said)['token']}"}

        def get(name, path, at_most, runs=RUNS, **query):
            def call():
                return _ok(self.program.get(path, params=query, headers=bearer))

            return self.watch.time(f"GET {path}{name and ', '}{name}", at_most, call, runs)

        self._biotime()
        get("", "/api/machines", ENDPOINT_MS)
        get("", "/healthz", ENDPOINT_MS)
        get("", "/readyz", ENDPOINT_MS)
        monitor = self.hub.json("token", "add", "monitor", "--metrics")["token"]
        scrape = partial(
            self.program.get, "/metrics", headers={"authorization": f"Bearer {monitor}"}
        )
        self.watch.time("GET /metrics", PAGE_MS, lambda: _ok(scrape(), "punchlog_ready 1"))
        get("30 days", "/api/missing", PAGE_MS, **self.month)
        assert len(get("the first 1,000", "/api/punches", PAGE_MS).json()["punches"]) == 1000
        # A cursor is opaque to a program. This one is nine tenths through the listing.
        late = f"{self.history.listings * 9 // 10}-0"
        assert get("a late 1,000", "/api/punches", PAGE_MS, after=late).json()["punches"]
        get("a late 10,000", "/api/punches", NO_TARGET, after=late, limit=10_000)
        page = {"punches": True, "next": f"{self.history.listings}-0"}
        while page["punches"]:
            page = self.program.get(f"/api/punches?after={page['next']}", headers=bearer).json()
        assert not get("none new", "/api/punches", ENDPOINT_MS, after=page["next"]).json()[
            "punches"
        ]
        for name, query, rows in (
            ("30 days", self.month, self.of_month),
            ("a machine's", {"machine": self.serial}, self.of_machine),
            ("a person's", {"staff": self.staff}, self.of_person),
        ):
            file = get(name, "/api/punches.csv", NO_TARGET, runs=1, **query)
            assert file.content.count(b"\n") == 1 + rows

    def _biotime(self):
        """`hub_biotime` times its transactions, as the first request numbers the whole history."""
        said = self.watch.command("token add biotime --json --company", COMPANY)
        body = {"username": "biotime", "password": orjson.loads(said)["token"]}

        def timed(method, path, at_most, **given):
            def call():
                return _ok(self.program.request(method, path, **given))

            return self.watch.time(f"{method} {path}", at_most, call).json()

        for path in ("/api-token-auth/", "/jwt-api-token-auth/", "/jwt-api-token-refresh/"):
            body |= timed("POST", path, ENDPOINT_MS, json=body)
        for path in ("/iclock/api/terminals/", "/personnel/api/employees/"):
            assert timed("GET", path, PAGE_MS, headers={"authorization": f"JWT {body['token']}"})[
                "data"
            ]

    def _staff_forms(self):
        """Three numbers are each given to two people, so that each answer has one to settle."""
        place, why, yes = f"?place={self.company}", {"reason": "Forgot"}, {"confirmed": 1}

        def form(path, action, /, **values):
            self._form(path, action, NO_TARGET, **values)

        def shown(path):
            return Shown(_ok(self.browser.get(path)))

        shifts, people = f"/shifts{place}", f"/people{place}"
        form(shifts, "shift", name="Day", start="09:00", end="17:00")
        form(shifts, "weekly_offs", Sun="on")
        form(shifts, "holiday", holiday="2026-12-25")
        form(shifts, "remove_holiday", row="2026-12-25")
        form(shifts, "hours", hours="paired")
        first, second, *_ = self.pc.serials
        for serial, names in (
            (first, {"T1": "Asha Rao", "T2": "Bala Iyer", "T3": "Chitra Das", "T4": "Dev Nair"}),
            (second, {"T2": "Farid Khan", "T3": "Gita Sen", "T4": "Hari Menon"}),
        ):
            listed = {"machine": serial, "names": names, "version": "2"}
            self._endpoint("POST", "/v1/names", listed, runs=1)
        for action, button, values in (
            ("same", "Make them one", yes),
            ("renumber", "Give the number", {"number": "T33"}),
            ("has_left", "Save the last day", {"left": "2020-01-31"}),
        ):
            form(people, action, row=shown(people).form(button).values["row"], **values)
        asha, other = (
            shown(f"{people}&q={number}").link("person=").rpartition("=")[2]
            for number in ("T1", "T33")
        )
        date = self.month["from"]
        person, day = f"/person{place}&person={asha}", f"/day{place}&person={asha}&day={date}"
        form(f"/report{place}", "mend", person=asha, date=date, time="09:00", **why)
        form(day, "add_punch", date=date, time="17:00", **why)
        form(day, "void", id=re.search(r'value="(p\w{32})"', shown(day).html)[1], **why, **yes)
        form(day, "mark", mark="leave", first_day=date)
        form(day, "roster", shift="Day", first_day=date)
        form(person, "person", number="T1", name="Asha Rao", department="Stores")
        form(person, "number", numbers="T11")
        form(person, "merge", into=other, **yes)
        for page, lines in (
            ("people", "Emp Code,Name\nT6,Indu Shah\n"),
            ("roster", "Emp Code,2026-12-01,2026-12-02\nT6,Day,Off\n"),
        ):
            path, files = f"/{page}/import{place}", {"file": ("list.csv", lines.encode())}
            preview = self._post(path, "import", {}, NO_TARGET, files, 200)
            self._post(path, "import", Shown(preview).filled("Import", file=None)[1], NO_TARGET)
        form(shifts, "remove_rules")

    def _people_on_machines(self):
        """The PC answers each command at once, and does nothing."""
        first, second, *_ = self.pc.serials
        place, stop = f"?place={self.company}", threading.Event()
        self._signed(self.pc, "POST", "/v1/heartbeat", self.pc.beat(can_write_people=True))

        def answer_commands():
            for each in self._signed(self.pc, "GET", "/v1/commands").json()["commands"]:
                self._signed(self.pc, "POST", f"/v1/commands/{each['id']}/result", {"ok": True})

        def form(path, action, /, **values):
            location = self._form(path, action, NO_TARGET, confirmed=1, **values)
            answer_commands()
            return location

        everyone = f"/people/machines{place}&serial={first}"
        machine = f"/machine/people{place}&serial={first}"
        listed = self._page("who is on which machine", f"{everyone}&q=T1", "Asha", NO_TARGET, 1)
        self._page("a machine's people and backup", machine, "Restore", NO_TARGET, 1)
        form(everyone, "read")
        for action in ("back_up", "forget_lost", "stop_backup", "cancel_changes", "clear_log"):
            form(machine, action)
        plan = form(machine, "restore_people")
        shown = Shown(self._page("a plan", plan, "Go ahead")).form("Go ahead").values["shown"]
        form(plan, "go_ahead", shown=shown)
        for action in ("add_to", "change_on", "copy_to", "remove_from"):
            values = {f"on {second}": "on", "source": first, "role": "user"}
            form(Shown(listed).link("person="), action, **values)

        def keep_answering():
            while not stop.wait(0.1):
                answer_commands()

        thread = threading.Thread(target=keep_answering)
        thread.start()
        try:
            for line, *more in (
                *(
                    (f"machine {each}", first, "--yes")
                    for each in ("backup", "restore", "clear-log")
                ),
                ("machine cancel-changes", first),
                ("people copy T1 --from", first, "--yes"),
            ):
                self.watch.command(line, *more, expected="Done", at_most=NO_TARGET)
        finally:
            stop.set()
            thread.join()

    def _forms(self):
        self._staff_forms()
        self._people_on_machines()
        form, pc, place = self._form, f"/pcs/{self.pc.id}", {"branch": self.branch}
        company, today = f"/companies/{self.company}", {"first_day": self.today}
        ours = {"company": self.company}
        form(pc, "command", kind="sync")
        form(pc, "clear_flags")
        form("/pairing", "code", **place)
        machine = form("/machines/new", "save", serial="F1", brand="adms", path="direct", **place)
        form(machine, "save", name="Gate", brand="adms", path="direct", **place)
        form(machine, "backfill", **today)
        form(machine, "restore")
        form(machine, "accept_loss")
        successor = {"serial": "F2", "brand": "adms"}
        self._post(machine, "replace", successor, status=200)
        form(form(machine, "replace", confirmed=1, **successor), "retire")
        sheet = {"file": ("fleet.csv", b"branch,zone\nAnnex,UTC\n")}
        preview = self._post("/machines/import", "import", ours, files=sheet, status=200)
        self._post(
            "/machines/import", "import", Shown(preview).filled("Import", file=None)[1] | ours
        )
        form("/pairing", "codes", company=self.company)
        held = Shown(self.browser.get("/waiting")).filled("Release")[1]
        self._post("/waiting", "move", held)
        other = form("/companies", "add", name="Another")
        form(other, "rename", name="Renamed")
        form(other, "branch", name="Depot", zone="UTC")
        depot = Shown(self.browser.get(other)).link("/branches/")
        for path in (machine, depot, other):
            form(path, "archive")
            form(path, "unarchive")
        with frappe.serve(frappe.FrappeSite(zone="UTC")) as site:
            form(f"{other}/destination?kind=frappe", "destination", **site.destination())
        form(other, "rules", rules="[destination]\ndouble_tap_seconds = 60")
        form(f"{other}/destination", "nowhere")
        form(f"{other}/destination?kind=csv", "destination", path="punches.csv")
        self._company_file(other, depot)
        form(other, "reconcile")
        form(other, "accept")
        form(f"/branches/{self.branch}", "save", name="Branch 0", zone="UTC")
        hook = {"url": self.payroll.url, "secret": SECRET}
        form(f"{company}/destination?kind=webhook", "destination", **hook, **today)
        form(company, "check")
        form(company, "resume")
        form(company, "resend", **today)
        form("/integrations", "token", name="second", company=self.company)
        form("/integrations", "revoke", row="second")
        form("/integrations", "alerts", url="")
        form("/accounts", "add", NO_TARGET, name="temp", **ours)
        form("/accounts", "reset", NO_TARGET, row="temp")
        form("/accounts", "remove", row="temp")
        for is_on_its_page in (False, True):
            newcomer = self._newcomer()()
            path = f"/pcs/{newcomer}" if is_on_its_page else "/pairing"
            form(path, "confirm", row=newcomer)
            form(path, "turn_down", row=newcomer)
        form(f"/pcs/{self._newcomer()()}", "revoke")
        self._backups()
        new = dict.fromkeys(("new", "again"), "another long password")
        form("/password", "password", NO_TARGET, old=self.hub.password, **new)

    def _backups(self):
        secrets = dict.fromkeys(("passphrase", "again"), "a long passphrase for a benchmark")
        secrets["password"] = self.hub.password

        def form(action, expected, **values):
            _ok(self.browser.get(self._form("/backups", action, NO_TARGET, **values)), expected)

        with TemporaryDirectory(dir=self.hub.punchlog.root.parent) as drive:
            form("daily", "keeps the latest 1", folder=drive, keep=1, **secrets)
            form("now", "Backed up")
            form("off", "Daily backups are off")
            [daily] = Path(drive).iterdir()
            size = daily.stat().st_size
        form("download", "The backup is made", **secrets)
        file = self._page("a backup's file", "/backups", "", NO_TARGET, 1, file=1)
        assert 0.9 < len(file.content) / size < 1.1

    def _company_file(self, company, branch):
        """The file is made with the company's first punch."""
        place = "--path", "direct", "--branch", branch.rpartition("/")[2]
        self.hub("machine", "add", "D2", "--brand", "adms", *place)
        line = f"7\t{datetime.now(UTC):%Y-%m-%d %H:%M:%S}\t0\t1\n"
        _ok(self.program.post("/iclock/cdata?SN=D2&table=ATTLOG", content=line), "OK:1")
        until(lambda: ",D2," in self.browser.get(f"{company}/file").text)
        self._page("a company's own file", f"{company}/file", ",D2,", NO_TARGET)

    # Commands

    def _lists(self):
        command, pc, ours = self.watch.command, self.pc.id, ("--company", COMPANY)
        for line, expected in (
            ("status", "running"),
            ("waiting", "held"),
            ("audit", "Signed in"),
            ("company list", COMPANY),
            ("branch list", "Branch 0"),
            ("machine list", self.serial),
            ("pc list", pc),
            ("account list", "admin"),
            ("token list", "bench"),
        ):
            command(line, expected=expected, runs=3)
        command("audit --all", expected="Added the company", at_most=NO_TARGET)
        command("pc show", pc, expected="Activity", runs=3)
        command("pc heads", pc, expected='"sum"', at_most=NO_TARGET)
        for name, query, rows in (
            ("30 days", ("--from", self.month["from"], "--to", self.month["to"]), self.of_month),
            ("a person's", ("--staff", self.staff), self.of_person),
        ):
            file = command("punches", *ours, *query, at_most=NO_TARGET, name=name)
            assert file.count(b"\n") == 1 + rows
        day = ("--from", self.month["to"], "--machine", self.serial)
        command("punches", *day, expected=self.serial, name="a machine's day")

    def _staff_commands(self):
        def command(line, *more):
            return self.watch.command(line, *more, "--company", COMPANY, at_most=NO_TARGET)

        root, date = self.hub.punchlog.root, self.month["from"]
        for name, text in {
            "rules.toml": "[[attendance.shift]]\nname = 'Day'\nstart = '09:00'\nend = '17:00'\n",
            "staff.csv": "Emp Code,Name\nT7,Jai Bose\n",
            "roster.csv": "Emp Code,2026-12-01,2026-12-02\nT7,Day,Off\n",
        }.items():
            (root / name).write_text(text)
        for line, *more in (
            ("attendance", root / "rules.toml"),
            ("people import", root / "staff.csv"),
            ("people roster", root / "roster.csv"),
            ("people add T8 --name Jai",),
            ("people change T8 --department Stores",),
            ("people merge T8 T7",),
            ("people mark T7 leave --from", date),
            ("people shift T7 Day --from", date),
            ("people remove T7",),
            ("people list T7",),
            ("report --staff T1",),
        ):
            command(line, *more)
        added = orjson.loads(command("punch add T1", f"{date} 13:00", "--reason=Forgot", "--json"))
        command("punch void", added["id"], "--reason=Wrong", "--date", date)

    def _changes(self):
        command, root, ours = self.watch.command, self.hub.punchlog.root, ("--company", COMPANY)
        (root / "fleet.csv").write_text("branch,zone,brand,serial\nYard,UTC,adms,Y1\n")
        (root / "to.toml").write_text(
            f"[destination]\nkind = 'webhook'\nurl = '{self.payroll.url}'\nsecret = '{SECRET}'\n"
        )
        newcomer, today = self._newcomer()(), ("--from", self.today)
        for line, *more in (
            ("company add Apex",),
            ("company rename Apex Zenith",),
            ("company destination", COMPANY, root / "to.toml", *today),
            ("company check", COMPANY),
            ("company reconcile Renamed",),
            ("branch add Far --zone UTC", *ours),
            ("branch change Far --name Near",),
            ("import", root / "fleet.csv", *ours),
            ("code Near",),
            ("machine change Y1 --name Gate",),
            ("machine replace Y1 Y2",),
            ("machine accept-loss Y2",),
            ("machine retire Y2",),
            ("machine archive Y2",),
            ("branch add Idle --zone UTC", *ours),
            ("branch archive Idle",),
            ("company archive Zenith",),
            ("archived",),
            ("pc confirm", newcomer),
            ("pc clear-flags", newcomer),
            ("pc revoke", newcomer),
            *((f"queue {action}", *ours) for action in ("retry", "release", "restore")),
            ("queue resend", *ours, *today),
            ("queue backfill --machine D1", *today),
            ("token revoke bench",),
            ("alerts --off",),
            ("account remove guest",),
        ):
            command(line, *more)
        command("account add guest", at_most=NO_TARGET)
        command("account password guest", at_most=NO_TARGET)
