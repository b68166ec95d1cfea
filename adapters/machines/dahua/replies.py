"""Decodes the `key=value` replies of Dahua's CGI. Nothing here does I/O."""

import re

from punchlog.adapters.machines.digest_http import Declined, bad_reply, require_success
from punchlog.adapters.machines.numbered.rows import (
    VERIFY_UNKNOWN,
    Row,
    digits_of,
    is_legible,
    raw_record,
    stamp_of,
    wall_time,
    whole_number,
)
from punchlog.events.punch import STATUS_NONE, Punch

Fields = dict[str, str]

_RECORD_KEY = re.compile(r"records\[([0-9]{1,6})\]\.(.+)", re.IGNORECASE)
# By `Method` and by `AttendanceState`.
_VERIFY = {"0": 0, "1": 2, "6": 1, "15": 15}
_STATUS = {"1": 0, "4": 1, "2": 2, "3": 3, "5": 4, "6": 5}
_RAW_FIELDS = ("RecNo", "CreateTime", "CreateTimeRealUTC", "UserID", "Status", "Method")


def answer(status: int, body: bytes) -> str:
    """An error text is a failure, whatever the HTTP status."""
    require_success(status)
    text = body.decode("utf-8-sig", "replace")
    if text.lstrip().startswith("Error"):
        raise Declined(
            "The machine refused a request that punchlog needs. Check that it is an attendance "
            "or access terminal, or update its firmware."
        )
    return text


def fields_of(text: str) -> Fields:
    # Not splitlines(), which also splits at characters that a name can hold.
    pairs = [line.split("=", 1) for line in text.split("\n") if "=" in line]
    fields = {key.strip(): value.strip() for key, value in pairs}
    if len(fields) < len(pairs):
        raise bad_reply("it gives a value twice")
    return fields


def records_of(text: str) -> list[Fields]:
    fields = fields_of(text)
    by_index: dict[int, Fields] = {}
    for key, value in fields.items():
        if match := _RECORD_KEY.fullmatch(key):
            by_index.setdefault(int(match[1]), {})[match[2]] = value
    if whole_number(fields.get("found")) != len(by_index):
        raise bad_reply("a page does not hold the records that it announces")
    records = [by_index[index] for index in sorted(by_index)]
    # Cut short, staff number 042 would read as 04, or as nobody.
    if records and (not text.endswith("\n") or _is_unfinished(records[-1])):
        raise bad_reply("a page is cut short")
    return records


def _is_unfinished(record: Fields) -> bool:
    """Keys come in alphabetical order, and a row about nobody may go without `UserID`."""
    return "UserID" not in record and (bool(record.get("CardName")) or "Type" not in record)


def row(record: Fields) -> Row:
    number = whole_number(record.get("RecNo")) or 0
    created = record.get("CreateTime", "")
    utc = whole_number(record.get("CreateTimeRealUTC")) or whole_number(created)
    wall = wall_time(created)
    stamp = utc or (stamp_of(wall) if wall else 0)
    staff = record.get("UserID", "")
    accepted = record.get("Status", "1" if record.get("ErrorCode", "0") == "0" else "0")
    if not staff or accepted == "0":
        return Row(number, stamp)
    if accepted != "1":
        why = "its Status is not known"
    elif not utc and not wall:
        why = "its time is not a date"
    elif not is_legible(staff):
        why = "its staff number is not readable"
    else:
        code = record.get("AttendanceState", "")[:32]
        verify = _VERIFY.get(record.get("Method", ""), VERIFY_UNKNOWN)
        punch = Punch(staff, digits_of(stamp), _STATUS.get(code, STATUS_NONE), verify, code)
        return Row(number, stamp, punch, is_utc=bool(utc))
    kept = (*_RAW_FIELDS, "AttendanceState")
    return Row(number, stamp, raw_record(dict(record), kept, "dahua-cgi", why))
