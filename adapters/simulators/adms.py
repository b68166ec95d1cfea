"""A simulated ZKTeco machine that pushes by ADMS.

`AdmsDevice` does no I/O: `next_request(now)` says what it sends, and `take(reply, now)` hands it
the answer, or None. `now` is any monotonic count of seconds. `serve` steps it over real sockets.
"""

import http.client
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import urlencode

from punchlog.adapters.simulators import adms_people
from punchlog.adapters.simulators.adms_people import TEMPLATE, USER_PASSWORD, enrol, people_of
from punchlog.adapters.simulators.machine import (
    SimulatedMachine,
    SimulatedRecord,
    records_after,
    repeat_in_background,
)

__all__ = ["FAULTS", "AdmsDevice", "DeviceRequest", "ServerReply", "enrol", "people_of", "serve"]

FAULTS = {
    "access": "An access controller: it registers, and sends rtlog events.",
    "aspx": "eSSL firmware: every path ends in .aspx.",
    "old_firmware": "It states no version, names no table, and uploads once it is given `Stamp`.",
    "refuses_queries": "It answers each request for punches or users with -1002.",
    "no_replay": "It keeps the records that it held at the start until they are asked for.",
    "repeats": "It sends each batch twice, as if the first answer had been lost.",
    "bad_line": "Each batch holds a line with an impossible date.",
    "templates": "Fingerprint templates come with its users, and once unasked.",
    "ignores_date": "It does not set its clock from the Date header.",
    "https": "HTTPS is switched on, so it never gets through.",
    **adms_people.FAULTS,
}
BATCH_RECORDS = 128
# A name is bytes to the machine, in whatever code page.
_BYTES = "surrogateescape"
_FACTORY_OFFSET = timedelta(hours=8)


class DeviceRequest(NamedTuple):
    method: str
    target: str
    body: bytes = b""


class ServerReply(NamedTuple):
    status: int
    body: bytes
    # The Date header, if any.
    date: str = ""


class _Step(NamedTuple):
    """A request that the machine has to send, and how it handles the reply."""

    request: DeviceRequest
    # Takes the body of a 200, and says whether the machine moves on.
    accept: Callable[[str], bool]
    # Whether it is sent again after a refusal.
    is_needed: bool = True


class AdmsDevice:
    """The client side of ADMS, as a state machine with no I/O.

    `pace` scales the waits that the server sets: 0.01 makes a 10 s poll take 0.1 s.
    """

    def __init__(self, machine: SimulatedMachine, pace: float = 1) -> None:
        self.machine = machine
        # The number of the last record that was acknowledged.
        self.acknowledged = machine.records_made if "no_replay" in machine.faults else 0
        self.offset = _FACTORY_OFFSET
        self._pace = pace
        self._has_stamp = False
        self._delays = {"Delay": 10, "RequestDelay": 10, "ErrorDelay": 30}
        self._steps: deque[_Step] = deque()
        self._retry_at = self._poll_at = float("-inf")
        self.restart()

    @property
    def _is_access(self) -> bool:
        return "access" in self.machine.faults

    @property
    def _is_old(self) -> bool:
        return "old_firmware" in self.machine.faults

    def restart(self) -> None:
        """Restarts as after a power cut: forgets its commands, and keeps its place in the log."""
        self._steps = deque(self._greeting())
        if "templates" in self.machine.faults and not self._is_access:
            self._steps.append(self._post("cdata", [f"FP PIN=1\tTMP={TEMPLATE}"], table="OPERLOG"))

    def next_request(self, now: float) -> DeviceRequest | None:
        """Returns the request to send now, if any. It is the same until `take` accepts a reply."""
        if now < self._retry_at:
            return None
        if not self._steps and now >= self._poll_at:
            self._poll_at = (
                now + self._pace * self._delays["RequestDelay" if self._is_access else "Delay"]
            )
            self._steps.append(self._poll())
        may_upload = self._has_stamp or not self._is_old
        if (
            may_upload
            and not self._steps
            and (batch := records_after(self.machine, self.acknowledged, BATCH_RECORDS))
        ):
            self._push(batch)
        return self._steps[0].request if self._steps else None

    def take(self, reply: ServerReply | None, now: float) -> None:
        """Handles the reply to the last request, or None if there was no reply."""
        step = self._steps.popleft()
        if reply and reply.status == 200 and step.accept(reply.body.decode(errors=_BYTES)):
            if reply.date and not self._is_access and "ignores_date" not in self.machine.faults:
                self._set_clock(parsedate_to_datetime(reply.date).replace(tzinfo=None))
        elif step.is_needed or reply is None:
            self._steps.appendleft(step)
            self._retry_at = now + self._pace * self._delays["ErrorDelay"]

    def _set_clock(self, utc: datetime) -> None:
        # The header has whole seconds, so a right clock would be put back a little by each reply.
        if abs(utc + self.offset - self.machine.clock()) > timedelta(seconds=1):
            self.machine.set_clock(utc + self.offset)

    def _target(self, page: str, **query: str) -> str:
        """Returns the path and query with which the machine calls a page."""
        suffix = ".aspx" if "aspx" in self.machine.faults else ""
        return f"/iclock/{page}{suffix}?{urlencode({'SN': self.machine.serial, **query})}"

    def _get(self, page: str, accept: Callable[[str], bool], **query: str) -> _Step:
        return _Step(DeviceRequest("GET", self._target(page, **query)), accept)

    def _post(self, page: str, lines: list[str], expect: str = "OK", **query: str) -> _Step:
        if self._is_old and "table" in query:
            query = {"Stamp" if query["table"] == "ATTLOG" else "OpStamp": "86400"}
        body = "".join(f"{line}\n" for line in lines).encode(errors=_BYTES)
        request = DeviceRequest("POST", self._target(page, **query), body)
        return _Step(request, lambda text: text.startswith(expect))

    def _greeting(self) -> list[_Step]:
        """Returns the requests with which this firmware introduces itself to a server."""
        if self._is_old:
            return [self._get("cdata", self._take_options, options="all")]
        if not self._is_access:
            return [self._get("cdata", self._take_options, options="all", pushver="2.4.1")]
        return [
            self._get("cdata", bool, options="all", pushver="3.1.2", DeviceType="acc"),
            self._post("registry", ["DeviceType=acc,~DeviceName=Simulated"], "RegistryCode="),
            self._get("push", self._take_options),
            self._get("rtdata", self._take_time, type="time")._replace(is_needed=False),
        ]

    def _take_options(self, text: str) -> bool:
        numbers = {key: int(value) for key, value in re.findall(r"(?m)^(\w+)=(-?\d+)\r?$", text)}
        self._has_stamp = "\nStamp=" in text
        self._delays = {key: numbers.get(key, delay) for key, delay in self._delays.items()}
        if (zone := numbers.get("TimeZone")) is not None:
            self.offset = timedelta(hours=zone) if abs(zone) < 12 else timedelta(minutes=zone)
        return True

    def _take_time(self, text: str) -> bool:
        match = re.fullmatch(r"DateTime=(\d+),ServerTZ=([-+])(\d\d)(\d\d)", text)
        if match and "ignores_date" not in self.machine.faults:
            self.offset = int(f"{match[2]}1") * timedelta(
                hours=int(match[3]), minutes=int(match[4])
            )
            days, seconds = divmod(int(match[1]), 86400)
            months, day = divmod(days, 31)
            month_start = datetime(2000 + months // 12, months % 12 + 1, 1)
            self._set_clock(month_start + timedelta(day, seconds))
        return True

    def _poll(self) -> _Step:
        """Returns the request that asks the server for commands."""
        info = f"Ver 8.0.4,{len(self.machine.users)},0,{len(self.machine.records)},127.0.0.1"
        return self._get("getrequest", self._take_commands, INFO=info)

    def _take_commands(self, text: str) -> bool:
        """Runs a reply's commands, of which it can hold 200, or 40 KB."""
        late: list[_Step] = []
        for number, command in re.findall(r"(?m)^C:(\w+):(.+)$", text[:40_000])[:200]:
            code, steps = self._outcome(command)
            result = [f"ID={number}&Return={code}&CMD={command.split()[0]}"]
            if command == "INFO":
                result += adms_people.info_lines(self.machine)
            if "late_uploads" in self.machine.faults:
                late, steps = late + steps, []
            self._steps += [*steps, self._post("devicecmd", result)]
        if late:
            self._steps += [self._poll(), *late]
        return True

    def _outcome(self, command: str) -> tuple[int, list[_Step]]:
        """Runs a command, and returns its result code and the requests that it leads to."""
        if "refuses_queries" in self.machine.faults and "QUERY" in command:
            return -1002, []
        if not self._is_access and (outcome := adms_people.run(self.machine, command)):
            code, lines = outcome
            is_biodata = bool(lines) and lines[0].startswith("BIODATA")
            return code, [
                self._post(
                    "cdata",
                    lines[at : at + BATCH_RECORDS],
                    table="BIODATA" if is_biodata else "OPERLOG",
                )
                for at in range(0, len(lines), BATCH_RECORDS)
            ]
        steps = self._run_command(command)
        return (-629, []) if steps is None else (0, steps)

    def _run_command(self, command: str) -> list[_Step] | None:
        """Returns the requests that carry out a server's command, or None if it is unknown."""
        if command == "CHECK":
            return self._greeting()
        if self._is_access:
            return self._run_access_command(command)
        if command == "INFO":
            return []
        if match := re.fullmatch(r"DATA QUERY ATTLOG StartTime=(.+)\tEndTime=(.+)", command):
            first, last = map(datetime.fromisoformat, match.groups())
            wanted = [record for record in self.machine.records[:] if first <= record.time <= last]
            return [self._upload(batch) for batch in _batches(wanted)]
        return None

    def _run_access_command(self, command: str) -> list[_Step] | None:
        if command.startswith("DATA QUERY tablename=user,"):
            lines = [
                f"user uid=1\tcardno=\tpin={staff}\tpassword={USER_PASSWORD}\tname={name}"
                for staff, name in self.machine.users.items()
            ]
            return [self._post("querydata", lines, "user=", type="tabledata", tablename="user")]
        if command.startswith("DATA QUERY tablename=transaction,"):
            query = {"type": "tabledata", "tablename": "transaction"}
            return [
                self._post("querydata", list(map(_transaction, batch)), "transaction=", **query)
                for batch in _batches(self.machine.records[:])
            ]
        return None

    def _push(self, batch: list[SimulatedRecord]) -> None:
        upload = self._upload(batch)

        def accept(text: str) -> bool:
            if is_accepted := upload.accept(text):
                self.acknowledged = batch[-1].number
            return is_accepted

        if "repeats" in self.machine.faults:
            self._steps.append(upload)
        self._steps.append(_Step(upload.request, accept))

    def _upload(self, batch: list[SimulatedRecord]) -> _Step:
        """Returns the request that uploads a batch of records."""
        lines = [(_event if self._is_access else _attlog)(record) for record in batch]
        if "bad_line" in self.machine.faults:
            lines.append(lines[0].replace(f"{batch[0].time:%m-%d} ", "02-30 "))
        return self._post("cdata", lines, table="rtlog" if self._is_access else "ATTLOG")


def _batches(records: list[SimulatedRecord]) -> list[list[SimulatedRecord]]:
    """Splits records into uploads of at most `BATCH_RECORDS`."""
    return [records[at : at + BATCH_RECORDS] for at in range(0, len(records), BATCH_RECORDS)]


def _attlog(record: SimulatedRecord) -> str:
    """Returns a record as a line of the ATTLOG table."""
    at = f"{record.time:%Y-%m-%d %H:%M:%S}"
    return f"{record.staff}\t{at}\t{record.status}\t{record.verify}\t\t0\t0\t"


def _event(record: SimulatedRecord) -> str:
    """Returns a record as a line of an access terminal's rtlog table."""
    return (
        f"time={record.time:%Y-%m-%d %H:%M:%S}\tpin={record.staff}\tcardno=0\teventaddr=1\tevent=0"
        f"\tinoutstatus={record.status}\tverifytype={record.verify}\tindex={record.number}"
    )


def _transaction(record: SimulatedRecord) -> str:
    """Returns a record as a line of an access terminal's transaction table."""
    at = record.time
    days = (at.year - 2000) * 372 + (at.month - 1) * 31 + at.day - 1
    packed = ((days * 24 + at.hour) * 60 + at.minute) * 60 + at.second
    return (
        f"transaction cardno=0\tpin={record.staff}\tverified={record.verify}\tdoorid=1"
        f"\teventtype=0\tinoutstate={record.status}\ttime_second={packed}\tindex={record.number}"
    )


@contextmanager
def serve(machine: SimulatedMachine, port: int = 0, *, pace: float = 0.02) -> Iterator[int]:
    """Pushes to the relay at `port` on loopback. At the default pace it polls every 0.2 s."""
    device = AdmsDevice(machine, pace)

    def step() -> bool:
        request = device.next_request(time.monotonic())
        if request is not None:
            device.take(_send(request, port, "https" in machine.faults), time.monotonic())
        return request is not None

    with repeat_in_background(step):
        yield port


def _send(request: DeviceRequest, port: int, is_https: bool) -> ServerReply | None:
    """Sends a request to a server on loopback, and returns the reply, or None."""
    connect = http.client.HTTPSConnection if is_https else http.client.HTTPConnection
    headers = {"User-Agent": "iClock Proxy/1.09", "Connection": "close"}
    try:
        with closing(connect("127.0.0.1", port, timeout=5)) as connection:
            connection.request(request.method, request.target, request.body or None, headers)
            with connection.getresponse() as response:
                return ServerReply(response.status, response.read(), response.getheader("Date", ""))
    except (OSError, http.client.HTTPException):
        return None
