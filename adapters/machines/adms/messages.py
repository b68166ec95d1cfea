"""ADMS requests and replies, and the decoding of an upload's lines into punches and users. Pure.

Only punch tables, staff numbers and names are read. Passwords, cards, templates and photos always
travel as `Key=value`, so a line that is stored raw keeps only the values on an allow-list.
"""

import re
from collections.abc import Callable
from datetime import datetime
from urllib.parse import parse_qsl

from msgspec import Struct

from punchlog.adapters.machines.zkteco.records import time_text
from punchlog.events.machines import User
from punchlog.events.punch import RAW_BYTES_MAX, STATUS_NONE, Punch, RawRecord, is_staff_number

_PAGES = {"cdata", "getrequest", "devicecmd", "ping", "fdata"}
_ACCESS_PAGES = {"registry", "push", "querydata", "rtdata"}
_ACCESS_TABLES = {"rtlog", "rtstate", "tabledata"}
# Older firmware names no table. The key that it sends in its place shows what the upload is.
_TABLES_BY_KEY = {
    "fpimage": "fpimage",
    "photostamp": "attphoto",
    "stamp": "attlog",
    "opstamp": "operlog",
}

# The forms of raw records.
ATTLOG = "adms-attlog"
EVENT = "adms-event"
# What is left of a line that was too long, or that might have held a secret.
FRAGMENT = "adms-fragment"
_TIME = re.compile(rb"\d{4}-\d\d-\d\d[ T](?:[01]\d|2[0-3]):\d\d:\d\d")

# The access events at which a person is let in. 101 and 103 are alarms too: the person used the
# password or the finger that signals duress, and the door opened.
_LET_IN = {*range(6), *range(14, 20), 101, 103, 203, 207, 208, 212, 213, 222}
_REFUSALS_AND_ALARMS = set(range(20, 200)) - _LET_IN
_EVENT_KEYS = {
    *(b"pin", b"time", b"event", b"inoutstatus", b"verifytype", b"index"),
    *(b"time_second", b"eventtype", b"inoutstate", b"verified"),
}
Decoded = Punch | RawRecord | None


class AdmsRequest(Struct, frozen=True):
    method: str
    # The path and the query: /iclock/cdata?SN=...
    target: str
    # An IP address.
    sender: str
    # None when it could not be read whole.
    body: bytes | None = b""


class AdmsReply(Struct, frozen=True):
    """An HTTP reply to a machine."""

    status: int
    body: bytes
    # The `Date` header, by which the machine sets its clock. If it is empty, none is sent.
    date: str

    def headers(self) -> list[tuple[bytes, bytes]]:
        """Returns the headers in the vendor's spelling, as firmware may match the exact text."""
        headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(self.body))]
        return [(b"Date", self.date.encode()), *headers] if self.date else headers


class ParsedRequest:
    """The parsed path and query of a request: its page, serial and table."""

    def __init__(self, request: AdmsRequest) -> None:
        path, _, query = request.target.partition("?")
        self.sender = request.sender
        self.page = path.lower().partition("/iclock/")[2].rstrip("/").removesuffix(".aspx")
        self.query = {key.lower(): value for key, value in parse_qsl(query, keep_blank_values=True)}
        self.serial = self.query.get("sn", "").strip()
        self.is_known_page = self.page in _PAGES or self.page in _ACCESS_PAGES
        self.is_upload = request.method == "POST" and self.page in ("cdata", "querydata")
        self.table = (self.query.get("tablename") or self.query.get("table", "")).lower()
        if self.is_upload and not self.table:
            implied = (table for key, table in _TABLES_BY_KEY.items() if key in self.query)
            self.table = next(implied, "")
        self.is_access = (
            self.page in _ACCESS_PAGES
            or self.query.get("table", "").lower() in _ACCESS_TABLES
            or self.query.get("devicetype", "").lower() == "acc"
        )

    @property
    def subject(self) -> str:
        """Names the kind of request, so that one can be recognised when it is sent again."""
        return f"{self.page} {self.table} {self.is_upload}"

    @property
    def records_held(self) -> int | None:
        """Returns how many records the machine says that it holds, if it says.

        A poll's `INFO` lists the firmware, then the counts of users, fingerprints and records.
        """
        return self._info_number(3)

    @property
    def finger_version(self) -> int | None:
        """Returns the finger algorithm, which follows the counts and the address in `INFO`."""
        return self._info_number(5)

    def _info_number(self, position: int) -> int | None:
        field = "".join(self.query.get("info", "").split(",")[position : position + 1])
        return int(field) if field.isascii() and field.isdigit() and len(field) < 10 else None


# The lines of an upload


def split_lines(body: bytes) -> list[bytes]:
    return [line for line in body.splitlines() if line.strip(b" \t\0")]


def decode_lines(
    lines: list[bytes], decode: Callable[[bytes], Decoded]
) -> tuple[list[Punch], list[RawRecord]]:
    records = [decode(line) for line in lines]
    return (
        [record for record in records if isinstance(record, Punch)],
        [record for record in records if isinstance(record, RawRecord)],
    )


def decode_attlog(line: bytes) -> Punch | RawRecord:
    """Decodes an ATTLOG line: staff number, time, status, verify method, and unused fields."""
    try:
        cells = line.split(b"\t", 4)
        # Without a fourth field, the third may have been cut short.
        if len(cells) < 4:
            raise ValueError("too few fields")
        status = _number(cells[2], "status") if cells[2] else STATUS_NONE
        if status > STATUS_NONE:
            raise ValueError("unreadable status")
        return Punch(_staff(cells[0]), _time(cells[1]), status, _number(cells[3] or b"0", "verify"))
    except ValueError as error:
        kept = line[:RAW_BYTES_MAX].partition(b"=")[0]
        form, is_nobody = ATTLOG if kept == line else FRAGMENT, line.startswith(b"0\t")
        return RawRecord(kept.hex(), form, str(error), may_be_punch=not is_nobody)


def decode_event(line: bytes) -> Decoded:
    """Decodes an access machine's live event or stored transaction. None if it let nobody in."""
    fields = _fields(line.removeprefix(b"transaction "))
    try:
        event = _number(fields.get(b"event", fields.get(b"eventtype", b"")), "event")
        if event in _REFUSALS_AND_ALARMS or fields.get(b"pin") in (b"", b"0"):
            return None
        if event not in _LET_IN:
            raise ValueError(f"unknown event {event}")
        packed = fields.get(b"time_second", b"")
        time = fields.get(b"time") or time_text(_number(packed, "time")).encode()
        way = _number(fields.get(b"inoutstatus", fields.get(b"inoutstate", b"")), "direction")
        verify = _method(fields.get(b"verifytype") or fields.get(b"verified") or b"0")
        staff = _staff(fields.get(b"pin", b""))
        if way in (0, 1):
            return Punch(staff, _time(time), way, verify)
        return Punch(staff, _time(time), STATUS_NONE, verify, str(way))
    except ValueError as error:
        kept = b"\t".join(b"=".join(field) for field in fields.items() if field[0] in _EVENT_KEYS)
        form = EVENT if len(kept) <= RAW_BYTES_MAX else FRAGMENT
        return RawRecord(kept[:RAW_BYTES_MAX].hex(), form, str(error))


def decode_raw(raw: RawRecord, swap_status: bool = False) -> Punch | None:
    """Retries a stored raw record, and returns its punch if it now decodes.

    `swap_status` is ignored: every brand's decoder takes it, and only ZKTeco's needs it.
    """
    decode = {ATTLOG: decode_attlog, EVENT: decode_event}.get(raw.form)
    punch = decode(bytes.fromhex(raw.data)) if decode else None
    if not isinstance(punch, Punch):
        return None
    return Punch(punch.staff, punch.time, punch.status, punch.verify, punch.code, raw.data)


def decode_users(lines: list[bytes], encoding: str) -> list[User]:
    """Decodes the `USER` lines, and skips the templates and menu events mixed in with them."""
    users = []
    for line in lines:
        if line[:5].lower() == b"user ":
            fields = _fields(line[5:])
            name = fields.get(b"name", b"")[:RAW_BYTES_MAX].decode(encoding, errors="replace")
            try:
                staff = _staff(fields.get(b"pin", b""))
            except ValueError:
                continue
            users.append(User(staff, "".join(c if c.isprintable() else " " for c in name).strip()))
    return users


def _fields(line: bytes) -> dict[bytes, bytes]:
    """Parses a line of tab-separated `key=value` cells. The keys are put in lower case."""
    pairs = (cell.partition(b"=") for cell in line.split(b"\t", 64)[:64])
    return {key.strip().lower(): value.strip() for key, sign, value in pairs if sign}


def _staff(cell: bytes) -> str:
    """Parses a staff number. Raises `ValueError` with the reason if it is not one."""
    staff = cell.strip(b" ").decode(errors="replace")
    if staff == "0":
        raise ValueError("staff number 0 is nobody")
    if not is_staff_number(staff) or "\ufffd" in staff or "=" in staff:
        raise ValueError("damaged staff number")
    return staff


def _time(cell: bytes) -> str:
    """Parses a stamp into ISO form. Raises `ValueError` with the reason if it is not one."""
    if not _TIME.fullmatch(cell):
        raise ValueError("unreadable time")
    time = cell.decode().replace(" ", "T")
    try:
        datetime.fromisoformat(time)
    except ValueError:
        raise ValueError("impossible time") from None
    return time


def _number(cell: bytes, what: str) -> int:
    """Parses a whole number. Raises `ValueError`, which names `what`, if it is not one."""
    if not cell.isdigit() or len(cell) > 10:
        raise ValueError(f"unreadable {what}")
    return int(cell)


def _method(cell: bytes) -> int:
    """Parses a verify method, which newer firmware writes as one binary digit for each method."""
    if 16 <= len(cell) <= 32 and not cell.strip(b"01"):
        return int(cell, 2)
    return _number(cell, "verify")
