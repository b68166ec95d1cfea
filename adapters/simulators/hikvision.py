"""A simulated Hikvision terminal. Record n is event 2n; event 2n - 1 is of another kind."""

import json
import re
from contextlib import AbstractContextManager
from datetime import datetime, timedelta, timezone
from functools import partial
from typing import Any

from punchlog.adapters.simulators import hikvision_people, web
from punchlog.adapters.simulators.hikvision_people import enrol, people_of
from punchlog.adapters.simulators.machine import SimulatedMachine, SimulatedRecord
from punchlog.adapters.simulators.web import FirmwareRequest, FirmwareResponse, serve_on

__all__ = ["FAULTS", "answer", "enrol", "people_of", "serve"]

FAULTS = web.FAULTS | {
    "old_firmware": "has no capabilities, and refuses pages over 10 and search ids over 20 long",
    "no_serial_search": "offers no search by serialNo, and refuses one",
    "ignores_serial_search": "offers a search by serialNo, and ignores the range",
    "skips_first_number": "leaves out the first number of a range of serialNo",
    "low_serial_limit": "refuses an endSerialNo over 999,999,999",
    "needs_major": "refuses a search for every class of event",
    "needs_minor": "refuses a search for every code of event",
    "other_lock_fields": "warns of its lock with retryTimes and resLockTime",
    "needs_dates": "refuses a search without dates",
    "low_ceiling": "refuses positions over 40",
    "empty_page": "sends an empty body in place of any page but the first",
    "repeats_page": "sends the first page again in place of the next",
    **hikvision_people.FAULTS,
}

# The machine has its own zone, whatever the office's, and converts a search's times to it.
ZONE = timezone(timedelta(hours=2))
SEARCHES_KEPT = 4

_STATUS = ("checkIn", "checkOut", "breakOut", "breakIn", "overtimeIn", "overtimeOut")
_MINOR = {0: 181, 1: 38, 2: 1, 15: 75}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d")

Fields = dict[str, Any]


def serve(machine: SimulatedMachine, port: int = 0) -> AbstractContextManager[int]:
    return serve_on(answer, machine, port)


def answer(machine: SimulatedMachine, request: FirmwareRequest) -> FirmwareResponse:
    """Authenticates a request, and answers it as the firmware would."""
    verdict = web.sign_in(machine, request)
    if verdict == "spent" and "forbids_used_nonce" in machine.faults:
        return FirmwareResponse(403, "")
    if verdict != "accepted":
        return _refusal(machine, verdict)
    try:
        return _route(machine, request)
    except (ValueError, LookupError, TypeError, OverflowError):
        return _error(400, 6, "badParameters")


def _route(machine: SimulatedMachine, request: FirmwareRequest) -> FirmwareResponse:
    """Returns the firmware's answer to an ISAPI request."""
    match request.method, request.target.removeprefix("/ISAPI/").removesuffix("?format=json"):
        case "GET", "System/deviceInfo":
            about = {"firmwareVersion": "V1.0.0", "deviceType": "ACS"}
            about["model"] = people_of(machine).model
            return _xml(200, "DeviceInfo", serialNumber=machine.serial, **about)
        case "GET", "System/time":
            local = _time_with_offset(machine.clock())
            return _xml(200, "Time", timeMode="manual", localTime=local, timeZone="CST-2:00:00")
        case "PUT", "System/time":
            machine.set_clock(_wall(re.findall("<localTime>([^<]*)<", request.body.decode())[0]))
            return _xml(200, "ResponseStatus", statusCode=1, statusString="OK")
        case "GET", "AccessControl/AcsEvent/capabilities" if "old_firmware" not in machine.faults:
            codes = {"minorEvent": {"@opt": "1,21,38,75,76,153,181"}}
            return _json(200, {"AcsEvent": {"AcsEventCond": _limits(machine) | codes}})
        case "POST", "AccessControl/AcsEventTotalNum":
            return _json(200, {"AcsEventTotalNum": {"totalNum": 2 * len(machine.records)}})
        case "GET", "AccessControl/AcsEventTotalNum/capabilities" if (
            "old_firmware" not in machine.faults
        ):
            return _json(200, {"AcsEvent": {"totalNum": {"@max": 2 * machine.capacity}}})
        case "POST", "AccessControl/AcsEvent":
            return _search_events(machine, json.loads(request.body)["AcsEventCond"])
        case method, path:
            body, pager = json.loads(request.body or "{}"), partial(_page, machine)
            if reply := hikvision_people.answer(machine, method, path, body, pager):
                return _json(200, reply)
    return _error(404, 4, "notSupport")


def _limits(machine: SimulatedMachine) -> dict[str, dict[str, int]]:
    """Returns the limits on a search that the firmware declares."""
    most = {
        "maxResults": 10 if "old_firmware" in machine.faults else 30,
        "searchID": 20 if "old_firmware" in machine.faults else 64,
        "searchResultPosition": 40 if "low_ceiling" in machine.faults else 300_000,
    }
    if "no_serial_search" not in machine.faults:
        most |= {"beginSerialNo": 3_000_000_000, "endSerialNo": 3_000_000_000}
    return {name: {"@max": value} for name, value in most.items()}


def _search_events(machine: SimulatedMachine, condition: Fields) -> FirmwareResponse:
    faults, searches = machine.faults, web.web_state_of(machine).searches
    if "busy" in faults:
        return _error(503, 2, "deviceBusy")
    if "error_in_200" in faults:
        return _error(200, 3, "deviceError")
    if any(f"needs_{name}" in faults and not condition[name] for name in ("major", "minor")):
        return _error(400, 4, "invalidOperation")
    is_later_page = condition["searchResultPosition"] > 0
    if web.is_empty_reply_due(machine) or (is_later_page and "empty_page" in faults):
        return FirmwareResponse(200, "")
    if "repeats_page" in faults:
        condition["searchResultPosition"] = 0
    if condition["searchResultPosition"] and condition["searchID"] in searches:
        events = searches[condition["searchID"]]
    else:
        events = _select(machine, condition)
        web.keep_newest(searches, condition["searchID"], events, SEARCHES_KEPT)
    page, rows = _page(machine, condition, events)
    listed = {"InfoList": [_event(machine, *row) for row in rows]} if rows else {}
    return _json(200, {"AcsEvent": page | listed})


def _select(machine: SimulatedMachine, condition: Fields) -> list[tuple[int, SimulatedRecord]]:
    faults, records = machine.faults, list(machine.records)
    major, minor = condition["major"], condition["minor"]
    if "startTime" in condition or "needs_dates" in faults:
        first, last = _wall(condition["startTime"]), _wall(condition["endTime"])
        records = [record for record in records if first <= record.time <= last]
    low, high = 1, 2**32
    if "beginSerialNo" in condition and "ignores_serial_search" not in faults:
        if "no_serial_search" in faults:
            raise ValueError("beginSerialNo")
        low, high = condition["beginSerialNo"], condition["endSerialNo"]
        low += "skips_first_number" in faults
        if high > 999_999_999 and "low_serial_limit" in faults:
            raise ValueError("endSerialNo")
        records = [record for record in records if low <= 2 * record.number <= high + 1]
    if "sorted_by_time" in faults:
        records.sort(key=lambda record: record.time)
    return [
        (number, record)
        for record in records
        for number in (2 * record.number - 1, 2 * record.number)
        if low <= number <= high
        and major in (0, (kind := _kind(machine, number, record))[0])
        and minor in (0, kind[1])
    ]


def _kind(machine: SimulatedMachine, number: int, record: SimulatedRecord) -> tuple[int, int]:
    """Returns the `major` and `minor` codes of an event."""
    if number % 2 == 0:
        return 5, _MINOR.get(record.verify, 153)
    if "door_events" in machine.faults:
        return 5, 21 if record.number % 2 else 76
    return 3, 1029


def _event(machine: SimulatedMachine, number: int, record: SimulatedRecord) -> Fields:
    """Returns a record as the terminal's event search lists it."""
    major, minor = _kind(machine, number, record)
    staff = "" if minor in (21, 1029) else record.staff
    return {
        "major": major,
        "minor": minor,
        "time": _time_with_offset(record.time),
        "name": machine.users.get(staff, ""),
        "employeeNoString": staff,
        "serialNo": number,
        "currentVerifyMode": "cardOrFaceOrFp",
        "attendanceStatus": _STATUS[record.status] if record.status < 6 else "undefined",
    }


def _page(
    machine: SimulatedMachine, condition: Fields, rows: list[Any]
) -> tuple[Fields, list[Any]]:
    """Returns the counts and rows of one page of a search, within the firmware's limits."""
    most = {name: limit["@max"] for name, limit in _limits(machine).items()}
    position, size = condition["searchResultPosition"], condition["maxResults"]
    if (
        len(condition["searchID"]) > most["searchID"]
        or not 0 <= position <= most["searchResultPosition"]
        or (size > most["maxResults"] and "old_firmware" in machine.faults)
    ):
        raise ValueError("over a limit")
    page = rows[position : position + min(size, most["maxResults"])]
    state = "MORE" if position + len(page) < len(rows) else "OK" if page else "NO MATCH"
    counts = {"numOfMatches": len(page), "totalMatches": len(rows)}
    return {"searchID": condition["searchID"], "responseStatusStrg": state, **counts}, page


def _time_with_offset(wall: datetime) -> str:
    """Returns a wall-clock time as text, with the machine's UTC offset."""
    return wall.replace(tzinfo=ZONE).isoformat(timespec="seconds")


def _wall(text: str) -> datetime:
    """Parses a time with an offset into the machine's local time."""
    if not _TIME.fullmatch(text):
        raise ValueError("A time needs an offset, and whole seconds.")
    return datetime.fromisoformat(text).astimezone(ZONE).replace(tzinfo=None)


def _refusal(machine: SimulatedMachine, verdict: str) -> FirmwareResponse:
    """Returns the 401 answer to a failed sign-in, with the state of the lock-out."""
    state = web.web_state_of(machine)
    lock: Fields = {}
    if verdict == "locked":
        seconds = int((state.locked_until - machine.office_time()).total_seconds())
        lock = {"lockStatus": "lock", "unlockTime": seconds, "retryLoginTime": 0}
    elif verdict == "wrong":
        left = web.FAILURES_TO_LOCK - len(state.failures)
        lock = {"lockStatus": "unlock", "unlockTime": 0, "retryLoginTime": left}
    response = _xml(401, "userCheck", statusValue=401, statusString="Unauthorized", **lock)
    if lock and "other_lock_fields" in machine.faults:
        counts = {"retryTimes": lock["retryLoginTime"], "resLockTime": lock["unlockTime"]}
        status = "locked" if verdict == "locked" else "unlock"
        response = _xml(401, "ResponseStatus", statusCode=4, lockStatus=status, **counts)
    return response if verdict == "spent" else response._replace(challenge=web.challenge(machine))


def _error(status: int, code: int, name: str) -> FirmwareResponse:
    """Returns an ISAPI error response."""
    return _json(status, {"statusCode": code, "statusString": "Error", "subStatusCode": name})


def _json(status: int, fields: Fields) -> FirmwareResponse:
    """Returns a response with a JSON body."""
    return FirmwareResponse(status, json.dumps(fields, ensure_ascii=False), "application/json")


def _xml(status: int, root: str, **fields: object) -> FirmwareResponse:
    """Returns a response with an XML body."""
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
    namespace = "http://www.isapi.org/ver20/XMLSchema"
    return FirmwareResponse(
        status, f'<{root} xmlns="{namespace}">{inner}</{root}>', "application/xml"
    )
