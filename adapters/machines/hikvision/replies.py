"""Decodes ISAPI documents. Nothing here does I/O."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import orjson
from defusedxml.ElementTree import fromstring

from punchlog.adapters.machines.digest_http import (
    PAUSE_SECONDS,
    WRONG_PASSWORD,
    UnsupportedRequest,
    bad_reply,
    require_success,
)
from punchlog.adapters.machines.numbered.rows import (
    DAY,
    Row,
    decode_kept_fields,
    is_readable_staff,
    kept_fields,
    punch_with_added_status,
    raw_record,
    stamp_of,
    stamp_text,
    wall_time,
    whole_number,
)
from punchlog.events.failures import Failure, Kind
from punchlog.events.machines import User
from punchlog.events.punch import STATUS_NONE, VERIFY_UNKNOWN, Punch, RawRecord

Fields = dict[str, Any]

ACCESS_EVENTS = 5

# Maps an event's `minor` code to ZKTeco's verify method. The second group has several factors, or a
# method that ZKTeco has no number for.
_VERIFY = {38: 1, 75: 15, 1: 2, 181: 0, 101: 0} | dict.fromkeys(
    (2, 16, 34, 40, 43, 46, 54, 57, 60, 63, 66, 69, 72, 77, 105, 153, 156, 159, 179, 190),
    VERIFY_UNKNOWN,
)
ACCEPTED_CODES = tuple(_VERIFY)
_REFUSALS = {*range(3, 16), 36, 39, 41, 42, 44, 45, 47, 48, 49, 55, 56, 58, 59, 61, 62, 64, 65}
_REFUSALS |= {67, 68, 70, 71, 73, 74, 76, 78, 79, 80, 102, 103, 104, 112, 113}
_REFUSALS |= {151, 152, 154, 155, 160, 162}
# The lock, the exit button, the door contact, the alarm output and the bell.
_DOOR_EVENTS = {*range(19, 33), 37}
NO_PUNCH_CODES = _REFUSALS | _DOOR_EVENTS
_STATUS = {
    "checkIn": 0,
    "checkOut": 1,
    "breakOut": 2,
    "breakIn": 3,
    "overtimeIn": 4,
    "overtimeOut": 5,
}
# Firmware differs in its spelling, as in `overTimeOut`.
_STATUS_IN_ANY_CASE = {name.lower(): status for name, status in _STATUS.items()}
_RAW_FIELDS = ("serialNo", "minor", "time", "employeeNoString", "employeeNo", "attendanceStatus")
_NO_MATCH = re.compile("NO[ _-]?MATCH")
_OFFSET = re.compile(r"[+-]\d\d:\d\d$", re.ASCII)


class RefusedContent(UnsupportedRequest):
    """The firmware knows the request, and refuses what is in it."""


class IsapiClock(NamedTuple):
    """A machine's wall clock, with the UTC offset and the zone that it reports."""

    wall: datetime
    # The offset as the machine writes it, right or wrong. Searches must carry the same one.
    offset: str
    zone: str


class IsapiPage(NamedTuple):
    """One page of a search's results."""

    entries: list[Fields]
    total: int
    has_more: bool


def parse_document(body: bytes) -> Fields:
    """Parses XML or JSON as {root: fields}, or {} if malformed. XML is read one level deep."""
    with suppress(ValueError):
        return section({"": orjson.loads(body)}, "")
    # The reply is XML, or has a byte order mark or a name that is not UTF-8.
    text = body.decode("utf-8-sig", "replace").strip()
    try:
        if not text.startswith("<"):
            return section({"": orjson.loads(text)}, "")
        root = fromstring(text, forbid_dtd=True)
    except (ParseError, ValueError):
        return {}
    fields = {child.tag.rpartition("}")[2]: (child.text or "").strip() for child in root}
    return {root.tag.rpartition("}")[2]: fields}


def section(fields: Fields, *path: str) -> Fields:
    """Returns the nested fields at `path`, or {} if there are none."""
    for name in path:
        inner = fields.get(name)
        fields = inner if isinstance(inner, dict) else {}
    return fields


def text_of(fields: Fields, name: str) -> str:
    value = fields.get(name)
    if type(value) is str:
        return value.strip()
    return str(value) if type(value) is int else ""


def reply_document(status: int, body: bytes) -> Fields:
    """Returns a whole reply. An error document is a failure, whatever the HTTP status."""
    fields = parse_document(body)
    outcome = section(fields, "ResponseStatus") or fields
    code = whole_number(outcome.get("statusCode"))
    if code in (2, 3):
        message = "The machine says that it is busy or has a fault. If this goes on, restart it."
        raise Failure(Kind.SERVER_ERROR, message)
    if outcome.get("subStatusCode") == "lowPrivilege":
        require_success(403)
    if code in (4, 5, 6):
        is_unknown = code == 4 or outcome.get("subStatusCode") == "notSupport"
        raise (UnsupportedRequest if is_unknown else RefusedContent)(
            f"The machine does not support a request that punchlog needs (ISAPI status {code}). "
            "Check that it is an attendance or access terminal, or update its firmware."
        )
    require_success(status)
    return fields


def reply_fields(status: int, body: bytes, root: str) -> Fields:
    """Returns the fields under `root` of a reply that is no error."""
    fields = reply_document(status, body)
    outcome = section(fields, "ResponseStatus") or fields
    if root == "ResponseStatus" and whole_number(outcome.get("statusCode")) in (0, 1):
        return outcome
    if root == "ResponseStatus" or not section(fields, root):
        raise bad_reply(f"the expected {root} is missing")
    return section(fields, root)


def check_lockout(body: bytes, is_refusal: bool) -> None:
    """Raises when a 401 says that the machine is locked, or soon will be."""
    # Firmware has two sets of names for the same three fields, and writes them in XML or JSON.
    document = parse_document(body)
    check = section(document, "userCheck") or section(document, "ResponseStatus") or document
    tries_left = whole_number(check.get("retryLoginTime", check.get("retryTimes")))
    if check.get("lockStatus") in ("lock", "locked"):
        seconds = whole_number(check.get("unlockTime", check.get("resLockTime")))
        raise Failure(
            Kind.LOCKED_OUT,
            "The machine is locked after wrong passwords. Check the password in the settings, and "
            "in any other program that uses the machine. Reading resumes when the lock ends.",
            wait_seconds=min(seconds + 60, DAY) if seconds else PAUSE_SECONDS,
        )
    if tries_left == 1 or (is_refusal and tries_left == 0):
        raise Failure(
            Kind.LOCKED_OUT,
            "One more wrong password would lock the machine, so reading pauses. Sign in on its "
            "web page, and put that same password in the settings.",
            wait_seconds=PAUSE_SECONDS,
        )
    if is_refusal and tries_left == 2:
        # Earlier pauses did not reset the count of wrong passwords, so wait for a person to act.
        message = f"{WRONG_PASSWORD} It resumes only when the settings are changed."
        raise Failure(Kind.WRONG_PASSWORD, message, wait_seconds=365 * DAY)


def decode_clock(fields: Fields) -> IsapiClock:
    local = text_of(fields, "localTime")
    if (wall := wall_time(local)) is None:
        raise bad_reply("its clock is not a date and time")
    zone = text_of(fields, "timeZone")
    if offset := _OFFSET.search(local):
        return IsapiClock(wall, offset[0], zone)
    # The zone's sign is reversed: CST-3:00:00 is three hours ahead of UTC.
    rule = None if local.endswith("Z") else re.match(r"[A-Z]+([+-])([0-9]{1,2}):([0-9]{2})", zone)
    label = f"{'+' if rule[1] == '-' else '-'}{rule[2]:0>2}:{rule[3]}" if rule else "+00:00"
    return IsapiClock(wall, label, zone)


def is_no_match(page: Fields) -> bool:
    return bool(_NO_MATCH.match(text_of(page, "responseStatusStrg").upper()))


def decode_page(fields: Fields, key: str, position: int) -> IsapiPage:
    """Decodes one page of a search, and fails if the page disagrees with its own counts."""
    state, entries = text_of(fields, "responseStatusStrg").upper(), fields.get(key, [])
    total = whole_number(fields.get("totalMatches"))
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise bad_reply("a page is not a list of records")
    if is_no_match(fields) and not entries and not total:
        return IsapiPage([], 0, False)
    if state not in ("OK", "MORE") or total is None:
        raise bad_reply("a page does not say whether it is the last")
    is_short = position + len(entries) < total
    is_miscounted = whole_number(fields.get("numOfMatches", len(entries))) != len(entries)
    if is_miscounted or (state == "OK" and is_short) or (state == "MORE" and not entries):
        raise bad_reply("a page holds fewer records than it announces")
    return IsapiPage(entries, total, state == "MORE")


def decode_row(event: Fields) -> Row:
    """Decodes an event into a row that holds a punch, a raw record or neither."""
    number = whole_number(event.get("serialNo")) or 0
    wall = wall_time(event.get("time"))
    stamp = stamp_of(wall) if wall else 0
    major, minor = whole_number(event.get("major")), whole_number(event.get("minor"))
    staff = text_of(event, "employeeNoString")
    if not staff and text_of(event, "employeeNo") != "0":
        staff = text_of(event, "employeeNo")
    if not staff or major in (1, 2, 3) or minor in NO_PUNCH_CODES:
        return Row(number, stamp)
    if major != ACCESS_EVENTS or minor is None or minor not in _VERIFY:
        why = "its event code is not known"
    elif wall is None:
        why = "its time is not a date"
    elif not is_readable_staff(staff):
        why = "its staff number is not readable"
    else:
        code, time = text_of(event, "attendanceStatus")[:32], stamp_text(stamp)
        status = _STATUS_IN_ANY_CASE.get(code.lower(), STATUS_NONE)
        make = Punch if code in _STATUS or status == STATUS_NONE else punch_with_added_status
        return Row(number, stamp, make(staff, time, status, _VERIFY[minor], code))
    return Row(number, stamp, raw_record(event, ("major", *_RAW_FIELDS), "hikvision-json", why))


def decode_raw(raw: RawRecord, swap_status: bool = False) -> Punch | None:
    """Retries a stored raw record, and returns its punch if it now decodes.

    `swap_status` is ignored: every brand's decoder takes it, and only ZKTeco's needs it.
    """
    return decode_kept_fields(raw, decode_row)


def is_no_punch(raw: RawRecord) -> bool:
    """Returns whether a stored raw record is now known to be a refusal or a door event."""
    with suppress(ValueError):
        return whole_number(kept_fields(raw).get("minor")) in NO_PUNCH_CODES
    # An anonymised export keeps a record's place, and not its bytes.
    return False


def decode_user(entry: Fields) -> User:
    return User(text_of(entry, "employeeNo"), text_of(entry, "name"))
