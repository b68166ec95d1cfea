"""A simulated Frappe HR site: check-ins, employees and shifts.

    with serve(FrappeSite().hire("42")) as site:    # on a loopback port, at site.url
    httpx.MockTransport(site.respond)               # with no socket

It answers as a site with Frappe 15.72 and Frappe HR 15.47 did, faults included. So it stores a
check-in with no direction on a strict shift, both of two requests that overlap, and a row of
`insert_many` for an employee who does not exist. It marks no attendance.
"""

import json
import operator
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit
from zoneinfo import ZoneInfo

import anyio
import httpx

from punchlog.adapters.simulators.receiver import SimulatedResponse

FrappeDocument = dict[str, Any]

_ADD_LOG = "hr.doctype.employee_checkin.employee_checkin.add_log_based_on_employee_field"
_INSERT_MANY = "frappe.client.insert_many"
STRICT = "Strictly based on Log Type in Employee Checkin"
# Who may do what with an Employee Checkin. Its time is a field of level 1.
_PERMISSIONS = [
    {"role": "HR User", "permlevel": 0, "read": 1, "write": 1, "create": 1},
    {"role": "HR User", "permlevel": 1, "read": 1, "write": 1, "create": 0},
    {"role": "Employee", "permlevel": 0, "read": 1, "write": 1, "create": 1},
    {"role": "Employee", "permlevel": 1, "read": 1, "write": 0, "create": 0},
]
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<=": operator.le,
    "in": lambda value, values: value in values,
    "is": lambda value, word: bool(value) == (word == "set"),
}
# In English, and in German.
_WORDS = {
    "required": (
        "'employee_field_value' and 'timestamp' are required.",
        "'employee_field_value' und 'timestamp' werden benötigt.",
    ),
    "unknown": (
        "No Employee found for the given employee field value. 'attendance_device_id': {}",
        "Zu diesem Wert gibt es keinen Mitarbeiter. 'attendance_device_id': {}",
    ),
    "inactive": (
        "Transactions cannot be created for an Inactive Employee {}.",
        "Mitarbeiter {} ist nicht aktiv.",
    ),
    "duplicate": (
        "This employee already has a log with the same timestamp.<Br>"
        '<a href="/app/Form/Employee Checkin/{0}">Employee Checkin</a>',
        "Zu diesem Zeitpunkt gibt es schon einen Eintrag.<Br>"
        '<a href="/app/Form/Employee Checkin/{0}">Mitarbeiter einchecken</a>',
    ),
    "many": ("Only 200 inserts allowed in one request", "Höchstens 200 auf einmal"),
    "shift": ("Please reduce <strong>{}</strong>", "Bitte <strong>{}</strong> verringern"),
    "place": ("Latitude and longitude values are required.", "Die Koordinaten fehlen."),
    "far": ("You must be within 100 meters of your shift location.", "Zu weit entfernt."),
    "route": ("Failed to get method for command {}", "Zum Befehl {} gibt es keine Methode"),
}


class SiteRequest(NamedTuple):
    """One HTTP request that the site received."""

    method: str
    path: str
    headers: dict[str, str]
    # The query and the body together.
    values: FrappeDocument

    @property
    def is_check_in(self) -> bool:
        return self.path.endswith((_ADD_LOG, _INSERT_MANY))

    @property
    def check_ins(self) -> list[FrappeDocument]:
        """What it asks to have stored."""
        return self.values.get("docs", [self.values]) if self.is_check_in else []


class _Thrown(Exception):
    """An error that Frappe would throw.

    Its arguments are the status, the exception's type, a key of `_WORDS`, and that message's
    values.
    """


@dataclass
class FrappeSite:
    """A Frappe HR site's data and API, with switches for its settings and faults."""

    api_key: str = "0a1b2c3d4e5f607"
    api_secret: str = "not-a-real-secret"
    zone: str = "UTC"
    version: int = 15
    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    url: str = "https://hr.test"
    # By Attendance Device ID.
    employees: dict[str, FrappeDocument] = field(default_factory=dict)
    check_ins: list[FrappeDocument] = field(default_factory=list)
    # By name. `add_shift` makes one.
    shifts: dict[str, FrappeDocument] = field(default_factory=dict)
    # Shift Assignments, which override an employee's `default_shift`.
    assignments: list[FrappeDocument] = field(default_factory=list)
    requests: list[SiteRequest] = field(default_factory=list)
    connections: int = 0

    # Simulates a race: for this long a check-in is stored but unanswered, and no other request
    # sees it.
    commit_seconds: float = 0
    # Without the HR role, a check-in's time is silently replaced with the present time.
    has_hr_role: bool = True
    # Whether it tells a user's roles to that user.
    tells_roles: bool = True
    # The employees to whom a User Permission limits the key's user, by Attendance Device ID.
    limited_to: tuple[str, ...] = ()
    may_write_shifts: bool = True
    # It answers in German whatever was asked for.
    is_german: bool = False
    # The latitude and longitude at which check-ins must be made, if geolocation is on.
    place: tuple[float, float] | None = None
    # May return an answer to give in place of the site's own. If that has `is_lost`, the site does
    # the work and then hangs up.
    fault: Callable[[SiteRequest], SimulatedResponse | None] = lambda request: None

    _seen: dict[tuple[str, str, str], tuple[FrappeDocument, datetime]] = field(default_factory=dict)
    _visible_at: dict[str, datetime] = field(default_factory=dict)
    _made: int = 0

    def hire(self, *device_ids: str, status: str = "Active", shift: str | None = None) -> Self:
        """Adds or updates an employee for each Attendance Device ID."""
        for device_id in device_ids:
            name = f"HR-EMP-{len(self.employees) + 1:05}"
            person = self.employees.setdefault(device_id, {"name": name})
            person |= {"attendance_device_id": device_id, "status": status, "default_shift": shift}
        return self

    def add_shift(self, name: str, **values: Any) -> FrappeDocument:
        """Adds a Shift Type. With `too_long`, the name of a field, it fails when it is saved."""
        shift = {"name": name, "last_sync_of_checkin": None, "enable_auto_attendance": 1}
        self.shifts[name] = shift | values
        return self.shifts[name]

    def delete(self, check_in: FrappeDocument) -> None:
        self.check_ins.remove(check_in)
        self._forget(check_in)

    def edit(self, check_in: FrappeDocument, **values: Any) -> None:
        """Changes a check-in, as a person does on its form."""
        self._forget(check_in)
        check_in |= values | {"modified": self._stamp()}
        self._seen.setdefault(_key(check_in), (check_in, self.now()))

    def _forget(self, check_in: FrappeDocument) -> None:
        self._seen = {key: seen for key, seen in self._seen.items() if seen[0] is not check_in}

    def _stamp(self) -> str:
        return f"{self.now().astimezone(ZoneInfo(self.zone)):%Y-%m-%d %H:%M:%S.%f}"

    def destination(self, **more: Any) -> FrappeDocument:
        """Returns the destination table of punchlog.toml for this site."""
        keys = {"api_key": self.api_key, "api_secret": self.api_secret}
        return {"kind": "frappe", "url": self.url, **keys, **more}

    def stored(self) -> list[tuple[str, str, str]]:
        """Returns each check-in's Attendance Device ID, time and direction."""
        ids = {person["name"]: device_id for device_id, person in self.employees.items()}
        return [(ids[c["employee"]], c["time"], c["log_type"] or "") for c in self.check_ins[:]]

    async def respond(self, request: httpx.Request) -> httpx.Response:
        answer = self.handle(request.method, str(request.url), request.headers, request.content)
        await anyio.sleep(self.seconds_for(request.url.path))
        if answer.is_lost:
            raise httpx.ReadError("reset")
        return httpx.Response(answer.status, headers=answer.headers, content=answer.body)

    def seconds_for(self, path: str) -> float:
        return self.commit_seconds if path.endswith((_ADD_LOG, _INSERT_MANY)) else 0

    def handle(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes
    ) -> SimulatedResponse:
        parts, lowered = urlsplit(target), {k.lower(): v for k, v in headers.items()}
        is_json = "json" in lowered.get("content-type", "")
        sent = json.loads(body) if body and is_json else dict(parse_qsl(body.decode()))
        request = SiteRequest(
            method, unquote(parts.path), lowered, dict(parse_qsl(parts.query)) | sent
        )
        self.requests.append(request)
        fault = self.fault(request)
        if fault and not fault.is_lost:
            return fault
        try:
            status, document = 200, self._route(request)
        except _Thrown as thrown:
            status, kind, words, *values = thrown.args
            document = {"exc_type": kind}
            if words:
                message = json.dumps({"message": _WORDS[words][self.is_german].format(*values)})
                document["_server_messages"] = json.dumps([message])
        if status != 200 and "json" not in lowered.get("accept", ""):
            return SimulatedResponse(status, b"<!DOCTYPE html><html><title>Error</title></html>")
        media = (("content-type", "application/json"),)
        return SimulatedResponse(status, json.dumps(document).encode(), media, fault is not None)

    def _route(self, request: SiteRequest) -> FrappeDocument:
        token, path = request.headers.get("authorization"), request.path
        if token and token != f"token {self.api_key}:{self.api_secret}":
            raise _Thrown(401, "AuthenticationError", "")
        if path == "/api/method/frappe.client.get_time_zone":
            return {"message": {"time_zone": self.zone}}
        if not path.startswith("/api/"):
            raise _Thrown(404, "PageDoesNotExistError", "")
        if not token:
            raise _Thrown(403, "PermissionError", "")
        if path == f"/api/method/{'hrms' if self.version > 13 else 'erpnext'}.{_ADD_LOG}":
            return {"message": self._add_log(request.values)}
        if path.startswith("/api/method/"):
            return self._call(path.rpartition("/")[2], request.values)
        doctype, _, name = path.removeprefix("/api/resource/").partition("/")
        records = self._records(doctype)
        if not name:
            return {"data": _listed(records, request.values)}
        if (record := next((each for each in records if each["name"] == name), None)) is None:
            raise _Thrown(404, "DoesNotExistError", "")
        if request.method == "PUT":
            if not self.may_write_shifts:
                raise _Thrown(403, "PermissionError", "")
            if "too_long" in record:
                raise _Thrown(417, "ValidationError", "shift", record["too_long"])
            record |= {key: request.values[key] for key in record.keys() & request.values.keys()}
        return {"data": record}

    def _call(self, method: str, values: FrappeDocument) -> FrappeDocument:
        match method:
            case "frappe.client.insert_many":
                return {"message": self._insert_many(values["docs"])}
            case "frappe.client.get_list":
                return {"message": _listed(self._records(values["doctype"]), values)}
            case "frappe.client.has_permission":
                return {"message": {"has_permission": self.may_write_shifts}}
            case "frappe.auth.get_logged_user":
                return {"message": "keys@example.com"}
            case "frappe.core.doctype.user.user.get_roles" if self.tells_roles:
                return {"message": ["HR User" if self.has_hr_role else "Employee", "All", "Guest"]}
            case "frappe.desk.form.load.getdoctype":
                fields = [{"fieldname": "time", "permlevel": 1}]
                return {"docs": [{"fields": fields, "permissions": _PERMISSIONS}]}
            case "frappe.core.doctype.user_permission.user_permission.get_user_permissions":
                limits = [{"doc": name, "applicable_for": None} for name in self._permitted()]
                return {"message": {"Employee": limits} if limits else {}}
        raise _Thrown(417, "ValidationError", "route", method)

    def _permitted(self) -> list[str]:
        return [self.employees[device_id]["name"] for device_id in self.limited_to]

    def _records(self, doctype: str) -> list[FrappeDocument]:
        """Returns the records of a type that the key's user can see now."""
        match doctype:
            case "Employee":
                records, link = list(self.employees.values()), "name"
            case "Employee Checkin":
                now, hidden = self.now(), self._visible_at
                records = [c for c in self.check_ins if hidden.get(c["name"], now) <= now]
                link = "employee"
            case "Shift Assignment":
                records = [{"docstatus": 1, "status": "Active"} | a for a in self.assignments]
                link = "employee"
            case "Shift Type":
                return list(self.shifts.values())
            case _:
                raise _Thrown(404, "DoesNotExistError", "")
        permitted = self._permitted()
        return [each for each in records if not permitted or each[link] in permitted]

    def _add_log(self, values: FrappeDocument) -> FrappeDocument:
        if not {"employee_field_value", "timestamp"} <= values.keys():
            raise _Thrown(500, "TypeError", "")
        staff = str(values["employee_field_value"])
        if not (staff and values["timestamp"]):
            raise _Thrown(417, "ValidationError", "required")
        alike = (each for key, each in self.employees.items() if key.lower() == staff.lower())
        if (person := self.employees.get(staff) or next(alike, None)) is None:
            raise _Thrown(417, "ValidationError", "unknown", staff)
        return self._store(self._validated(person, values | {"time": values["timestamp"]}))

    def _insert_many(self, docs: list[FrappeDocument]) -> list[str]:
        """Stores all of the check-ins, or none."""
        if len(docs) > 200:
            raise _Thrown(417, "ValidationError", "many")
        people, records = {each["name"]: each for each in self.employees.values()}, {}
        for doc in docs:
            record = self._validated(people.get(doc["employee"], {"name": doc["employee"]}), doc)
            if records.setdefault(_key(record), record) is not record:
                raise _Thrown(417, "ValidationError", "duplicate", "EMP-CKIN-00-0000-000000")
        return [self._store(record)["name"] for record in records.values()]

    def _validated(self, person: FrappeDocument, values: FrappeDocument) -> FrappeDocument:
        """Runs Frappe's checks in its order, and returns the check-in that it would store."""
        if self.limited_to and person["name"] not in self._permitted():
            raise _Thrown(403, "PermissionError", "")
        if person.get("status") == "Inactive":
            raise _Thrown(417, "InactiveEmployeeStatusError", "inactive", person["name"])
        now = self.now()
        given = values["time"] if self.has_hr_role else now.astimezone(ZoneInfo(self.zone))
        at = str(datetime.fromisoformat(str(given)))[:19]
        place = (float(values.get("latitude") or 0), float(values.get("longitude") or 0))
        record = {
            "employee": person["name"],
            "time": at,
            "log_type": values.get("log_type") or "",
            "shift": self._shift_of(person, at[:10]),
            "skip_auto_attendance": 0,
            "device_id": values.get("device_id"),
            "latitude": place[0],
            "longitude": place[1],
        }
        if (twin := self._seen.get(_key(record))) and (twin[1] <= now or not self.commit_seconds):
            raise _Thrown(417, "ValidationError", "duplicate", twin[0]["name"])
        if self.place and not any(place):
            raise _Thrown(417, "ValidationError", "place")
        if self.place and place != self.place:
            raise _Thrown(417, "CheckinRadiusExceededError", "far")
        return record

    def _shift_of(self, person: FrappeDocument, day: str) -> str | None:
        assigned = (
            each["shift_type"]
            for each in self.assignments
            if each["employee"] == person["name"]
            and each["start_date"] <= day <= (each.get("end_date") or day)
        )
        return next(assigned, person.get("default_shift"))

    def _store(self, record: FrappeDocument) -> FrappeDocument:
        self._made += 1
        now, stamp = self.now(), self._stamp()
        name = f"EMP-CKIN-{now:%m-%Y}-{self._made:06}"
        record |= {"name": name, "creation": stamp, "modified": stamp}
        self.check_ins.append(record)
        committed = now + timedelta(seconds=self.commit_seconds)
        self._seen.setdefault(_key(record), (record, committed))
        if self.commit_seconds:
            self._visible_at[name] = committed
        return record


def _key(check_in: FrappeDocument) -> tuple[str, str, str]:
    """Returns what two check-ins have in common if one is a duplicate."""
    return check_in["employee"], check_in["time"], check_in["log_type"] or ""


def _matching(records: list[FrappeDocument], condition: list[Any]) -> list[FrappeDocument]:
    name, sign, value = condition
    if sign == "in" and name == "attendance_device_id":
        # The database ignores case.
        folded = {each.lower() for each in value}
        return [each for each in records if (each.get(name) or "").lower() in folded]
    value, blank = set(value) if sign == "in" else value, 0 if isinstance(value, int) else ""
    return [each for each in records if _COMPARISONS[sign](each.get(name) or blank, value)]


def _listed(records: list[FrappeDocument], values: FrappeDocument) -> list[FrappeDocument]:
    """Applies a list request's filters, order, paging and choice of fields."""

    def given(key: str) -> list[Any]:
        value = values.get(key, [])
        return json.loads(value) if isinstance(value, str) else value

    for condition in given("filters"):
        records = _matching(records, condition)
    if alternatives := given("or_filters"):
        records = [r for r in records if any(_matching([r], each) for each in alternatives)]
    order, _, way = values.get("order_by", "name desc").partition(" ")
    records = sorted(records, key=lambda each: each.get(order, ""), reverse=way == "desc")
    page = records[int(values.get("limit_start", 0)) :]
    names = given("fields") or ["name"]
    return [
        each if names == ["*"] else {name: each.get(name) for name in names}
        for each in page[: int(values.get("limit_page_length", 20)) or None]
    ]


@contextmanager
def serve(site: FrappeSite, tls: ssl.SSLContext | None = None) -> Iterator[FrappeSite]:
    """Runs the site on a loopback port, and sets its `url`."""
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        """Passes each HTTP request to the site."""

        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            site.connections += 1
            # A sender may be killed in the middle of a request.
            with suppress(OSError):
                super().handle()

        def do_POST(self) -> None:
            length = int(self.headers.get("content-length", 0))
            if len(body := self.rfile.read(length)) < length:
                return
            with one_at_a_time:
                answer = site.handle(self.command, self.path, dict(self.headers), body)
            if seconds := site.seconds_for(self.path):
                time.sleep(seconds)
            if answer.is_lost:
                self.close_connection = True
                return
            headers = (*answer.headers, ("content-length", len(answer.body)))
            head = "".join(f"{name}: {value}\r\n" for name, value in headers)
            self.wfile.write(f"HTTP/1.1 {answer.status} -\r\n{head}\r\n".encode() + answer.body)

        do_GET = do_PUT = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        site.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()
