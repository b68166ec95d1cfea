"""A payroll for each kind of destination, in the virtual world, behind one interface.

tests/adapters/destinations/test_contract.py and the simulation run on these. For a new kind of
destination, add a subclass of `Payroll` here, and its line in `PAYROLLS`.
"""

import csv
import io
import json
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch
from zoneinfo import ZoneInfo

import httpx

from punchlog.adapters.destinations.sql.servers import SERVERS
from punchlog.adapters.simulators.receiver import Receiver, SimulatedResponse
from tests.simulation.truth import require
from tests.simulation.virtual import Site
from tests.simulators.database import MemoryServer
from tests.simulators.frappe import FrappeSite
from tests.simulators.odoo import OdooSite
from tests.support.cli import SECRET

PASSWORD = "s3cret-Of-payroll"
FIELDS = ("id", "machine", "staff", "time", "original_time")
ISO = "yyyy-MM-ddTHH:mm:sszzz"
COLUMNS = [
    {"name": name, "value": name} | ({"format": ISO} if "time" in name else {}) for name in FIELDS
]


class Payroll:
    """What a `Pc` or a `VirtualHub` delivers to. A test sets the three functions."""

    # The [destination] table, and the texts in it that must never be shown.
    table: dict
    secrets = ()
    # Whether it can refuse one person's punches, and whether it can be read back.
    can_refuse = True
    is_read_back = False
    # Whether it may refuse a punch because it has another that the logs have since lost.
    can_conflict = False

    def __init__(self, host):
        self.host = host
        self.is_up = lambda: True
        self.refuses = lambda staff: False
        # Whether it stores what it has just been sent, and its answer is then lost.
        self.loses_answer = lambda: False
        self.refused = []

    def connected(self):
        """A context within which the destination reaches this payroll."""
        return nullcontext()

    def expect(self, *staff):
        """Tells it of people, if it has to know them."""

    def take(self):
        """Imports what is waiting, if it works that way."""

    def rows(self):
        """Each punch as often as it has it, with at least `staff` and `time` in ISO form."""
        raise NotImplementedError

    def arrivals(self, sent):
        """The same for the simulation, with all `FIELDS`. `sent` has each punch of a batch so."""
        return self.rows()

    def delete(self, staff):
        """Deletes a person's rows, if it is read back."""
        raise NotImplementedError

    def _refuses_any(self, rows):
        refused = [row for row in rows if self.refuses(row["staff"])]
        self.refused += refused
        return bool(refused)

    def _serve(self, host, respond):
        """Puts a web server on the network, which refuses connections while payroll is down."""

        class Server:
            async def respond(_, request):
                if not self.is_up():
                    raise httpx.ConnectError("refused") from ConnectionRefusedError()
                return await respond(request)

        self.host.network.sites[host] = Site(Server(), seconds=0.05)

    def _fail_writes_in(self, folder):
        """Makes a folder unwritable while payroll is down."""
        disk, write = self.host.disk, self.host.disk.write

        def guarded(path, *arguments, **options):
            if path.is_relative_to(folder) and not self.is_up():
                raise PermissionError(13, "Permission denied")
            write(path, *arguments, **options)

        disk.make_folder(folder)
        disk.write = guarded


def _csv_rows(data):
    """As an importer that knows of the apostrophe before a formula."""
    rows = csv.DictReader(io.StringIO(data.decode()))
    return [row | {"staff": row["staff"].replace("'=", "=")} for row in rows]


class CsvPayroll(Payroll):
    can_refuse, is_read_back = False, True

    def __init__(self, host):
        super().__init__(host)
        self._path = Path("/payroll/punches.csv")
        self._fail_writes_in(self._path.parent)
        self.table = {"kind": "csv", "path": str(self._path)}

    def connected(self):
        # The check of a file that is not there yet looks for its folder on the real disk.
        self.host.disk.put(self._path, b"")
        return nullcontext()

    def rows(self):
        return _csv_rows(self.host.disk.read(self._path))

    def delete(self, staff):
        lines = self.host.disk.read(self._path).splitlines(keepends=True)
        self.host.disk.put(self._path, b"".join(x for x in lines if f",{staff},".encode() not in x))


class WebhookPayroll(Payroll):
    """It drops repeats by their ids, as a webhook's receiver must."""

    secrets = (SECRET,)

    def __init__(self, host):
        super().__init__(host)
        self.table = {"kind": "webhook", "url": "https://hook.test/punches", "secret": SECRET}
        self._receiver = Receiver(self._answer)
        self._serve("hook.test", self._respond)

    def rows(self):
        return list({punch["id"]: punch for punch in self._receiver.punches()}.values())

    def _answer(self, call):
        return SimulatedResponse(422 if self._refuses_any(call.punches) else 200)

    async def _respond(self, request):
        answer = self._receiver.handle(request.url.path, request.headers, request.content)
        if self.loses_answer():
            raise httpx.ReadError("reset")
        return httpx.Response(answer.status)


class FrappePayroll(Payroll):
    is_read_back = True

    def __init__(self, host):
        super().__init__(host)
        self._site = FrappeSite(zone="Asia/Kolkata", now=host.clock.true_utc)
        self._people = {}
        self.table, self.secrets = self._site.destination(), (self._site.api_secret,)
        self._serve("hr.test", self._respond)

    def expect(self, *staff):
        self._people |= self._site.hire(*staff).employees

    def rows(self):
        self._site.employees = dict(self._people)
        stored = self._site.stored()
        return [{"staff": staff, "time": time.replace(" ", "T")} for staff, time, _ in stored]

    def delete(self, staff):
        for row, check_in in zip(self.rows(), self._site.check_ins[:], strict=True):
            if row["staff"] == staff:
                self._site.delete(check_in)

    async def _respond(self, request):
        self._site.employees = {s: each for s, each in self._people.items() if not self.refuses(s)}
        before = len(self._site.check_ins)
        response = await self._site.respond(request)
        if len(self._site.check_ins) > before and self.loses_answer():
            raise httpx.ReadError("reset")
        return response


class OdooPayroll(Payroll):
    """It has no punches, so each end of a record stands for one."""

    is_read_back = can_conflict = True

    def __init__(self, host, version=19):
        super().__init__(host)
        self.site = site = OdooSite(version)
        self.table, self.secrets, site.is_hidden = site.table(), (site.api_key,), self._is_hidden
        self._ever_hidden = set()
        self._serve("odoo.test", self._respond)

    def expect(self, *staff):
        self.site.hire(*staff)

    def spans(self):
        """Each record's badge, check-in and check-out. An open one has no length."""
        for row in self.site.records.values():
            ends = (row["check_in"], row["check_out"] or row["check_in"])
            badge = self.site.employees[row["employee_id"]]["barcode"]
            yield badge, *(datetime.fromisoformat(f"{each}Z") for each in ends)

    def rows(self):
        zone = ZoneInfo("Asia/Kolkata")
        ends = [(end, badge) for badge, *both in self.spans() for end in set(both)]
        return [{"staff": b, "time": end.astimezone(zone).isoformat()} for end, b in sorted(ends)]

    def arrivals(self, sent):
        """A punch has arrived if a record accounts for it. Each end must be a punch's, once."""
        spans, found = sorted(self.spans()), {}
        times = [(row["staff"], datetime.fromisoformat(row["time"])) for row in sent]
        for earlier, later in pairwise(spans):
            require(earlier[0] != later[0] or earlier[2] < later[1], f"{later} is there twice")
        ends = {(badge, end) for badge, *both in spans for end in both}
        require(ends <= set(times), f"no punch has the times {sorted(ends - set(times))[:3]}")
        for row, (staff, time) in zip(sent, times, strict=True):
            # A double tap, or a second punch of one arrival, makes no record of its own.
            if any(
                first <= time <= last + timedelta(minutes=2 if first < last else 62)
                for badge, first, last in spans
                if badge == staff
            ):
                found.setdefault(row["id"], row)
        self.refused = [row for row in sent if row["staff"] in self._ever_hidden]
        return list(found.values())

    def delete(self, staff):
        for each in self.site.attendances(staff):
            self.site.delete(each)

    def _is_hidden(self, badge):
        if is_hidden := self.refuses(badge):
            self._ever_hidden.add(badge)
        return is_hidden

    async def _respond(self, request):
        before = dict(self.site.records)
        response = await self.site.respond(request)
        if self.site.records != before and self.loses_answer():
            raise httpx.ReadError("reset")
        return response


class SqlPayroll(Payroll):
    """Its table has no key, and so takes a repeat without complaint."""

    secrets, is_read_back = (PASSWORD,), True

    def __init__(self, host):
        super().__init__(host)
        url = f"postgresql://punchlog:{PASSWORD}@db.test/payroll"
        self.table = {"kind": "sql", "url": url, "table": "swipes", "columns": COLUMNS}
        self.server = server = MemoryServer(host.clock)
        server.is_up, server.connection.loses_answer = (
            lambda: self.is_up(),
            lambda: self.loses_answer(),
        )
        server.connection.create_function(
            "refuses", -1, lambda *row: self._refuses_any([dict(zip(FIELDS, row, strict=True))])
        )
        server.run(f"CREATE TABLE swipes ({', '.join(f'{name} TEXT' for name in FIELDS)})")
        new_row = ", ".join(f"NEW.{name}" for name in FIELDS)
        server.run(
            f"CREATE TRIGGER known BEFORE INSERT ON swipes WHEN refuses({new_row}) "
            "BEGIN SELECT RAISE(ABORT, 'no such person'); END"
        )

    @contextmanager
    def connected(self):
        with patch.dict(SERVERS, postgresql=self.server):
            yield

    def __del__(self):
        self.server.shut_down()

    def rows(self):
        found = self.server.run("SELECT * FROM swipes")
        return [dict(zip(FIELDS, row, strict=True)) for row in found]

    def delete(self, staff):
        self.server.run("DELETE FROM swipes WHERE staff = ?", staff)


class FilesPayroll(Payroll):
    """It takes each file out of the folder, and keeps every line."""

    can_refuse = False

    def __init__(self, host):
        super().__init__(host)
        self.folder = host.disk.journalled = Path("/importer")
        self._fail_writes_in(self.folder)
        self.table = {"kind": "files", "folder": str(self.folder)}
        # Each file's name and bytes.
        self.taken = []

    def take(self):
        disk = self.host.disk
        for path in filter(disk.file, (self.folder / name for name in disk.names(self.folder))):
            self.taken.append((path.name, disk.read(path)))
            disk.remove(path)
            disk.save_names(self.folder)

    def rows(self):
        self.take()
        return [row for _, data in self.taken for row in _csv_rows(data)]


class HttpPayroll(Payroll):
    """It drops repeats by their ids. One that does not can get a punch twice."""

    secrets = (PASSWORD,)

    def __init__(self, host):
        super().__init__(host)
        self.table = {
            "kind": "http",
            "url": "https://api.test/logs",
            "api_key": PASSWORD,
            "punches_field": "logs",
            "punches_per_request": 20,
            "requests_per_minute": 120,
            "success": {"done": True},
        }
        self._kept = {}
        self._serve("api.test", self._respond)

    def rows(self):
        return list(self._kept.values())

    async def _respond(self, request):
        if request.headers["authorization"] != PASSWORD:
            return httpx.Response(401)
        if self._refuses_any(rows := json.loads(request.content)["logs"]):
            return httpx.Response(200, json={"done": False})
        for row in rows:
            self._kept.setdefault(row["id"], row)
        if self.loses_answer():
            raise httpx.ReadError("reset")
        return httpx.Response(200, json={"done": True})


PAYROLLS = {
    "csv": CsvPayroll,
    "webhook": WebhookPayroll,
    "frappe": FrappePayroll,
    "odoo": OdooPayroll,
    "sql": SqlPayroll,
    "files": FilesPayroll,
    "http": HttpPayroll,
}
