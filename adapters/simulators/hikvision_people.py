"""The people on a simulated Hikvision terminal, and the requests that read and write them."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from punchlog.adapters.simulators.machine import SimulatedMachine, one_per_machine

FAULTS = {
    "setup_only": "refuses UserInfo/Record and Modify, and needs a mode in SetUp",
    "no_setup": "has no UserInfo/SetUp",
    "no_user_delete": "has only the request to delete people that erases everyone",
    "slow_fingers": "tells whether it stored a finger only in FingerPrintProgress",
    "refuses_fingers": "answers 200 to a finger, and its reader refuses it",
    "one_finger_a_reply": "gives a person's fingers one at each request",
    "short_pages": "gives at most 3 people, cards or faces, and calls each page the last",
    "no_fingers": "has no finger reader",
    "no_faces": "has no camera",
    "hides_pins": "leaves PINs out of its list of people",
    "no_block_list": "has no users of the type blackList",
}
NAME_BYTES = 32
Fields = dict[str, Any]
# Takes a search's condition and all its rows, and returns the page's counts and rows.
Pager = Callable[[Fields, list[Any]], tuple[Fields, list[Any]]]
_OK = {"statusCode": 1, "statusString": "OK", "subStatusCode": "ok"}


@dataclass
class People:
    """All that a terminal has of its people besides their names, by staff number."""

    model: str = "DS-SIMULATED"
    users_max: int = 3000
    # The fields of `UserInfo`.
    details: dict[str, Fields] = field(default_factory=dict)
    # Card number -> its `CardInfo`.
    cards: dict[str, Fields] = field(default_factory=dict)
    # By the finger's number, from 1: its template and its type.
    fingers: dict[str, dict[int, tuple[bytes, str]]] = field(default_factory=dict)
    faces: dict[str, bytes] = field(default_factory=dict)
    progress: list[Fields] = field(default_factory=list)
    # The last search for fingers, and how many it has given.
    finger_search: tuple[str, int] = ("", 0)

    def forget(self, staff: str) -> None:
        self.details.pop(staff, None)
        self.fingers.pop(staff, None)
        self.faces.pop(staff, None)
        self.cards = {no: card for no, card in self.cards.items() if card["employeeNo"] != staff}


people_of = one_per_machine(People)


def enrol(
    machine: SimulatedMachine,
    staff: str,
    name: str,
    *,
    role: str = "user",
    pin: str = "",
    card: str = "",
    fingers: Iterable[bytes] = (),
    face: bytes = b"",
) -> None:
    """Enrols a person, as at the machine's menu."""
    people = people_of(machine)
    people.forget(staff)
    machine.users[staff] = name
    people.details[staff] = {"userType": "normal", "localUIRight": role == "admin", "password": pin}
    people.fingers[staff] = {number: (data, "normalFP") for number, data in enumerate(fingers, 1)}
    if card:
        people.cards[card] = {"employeeNo": staff, "cardNo": card, "cardType": "normalCard"}
    if face:
        people.faces[staff] = face


def answer(
    machine: SimulatedMachine, method: str, path: str, body: Fields, pager: Pager
) -> Fields | None:
    """Returns the reply to a request about people, or None if the firmware does not know it.

    Raises `ValueError` or `LookupError` for a request whose content it refuses.
    """
    people, faults = people_of(machine), machine.faults
    if "FingerPrint" in path:
        return None if "no_fingers" in faults else _answer_on_fingers(machine, method, path, body)

    def page(condition: Fields, rows: list[Any], key: str) -> Fields:
        counts, found = pager({"searchID": ""} | condition, rows)
        if "short_pages" in faults and found:
            found = found[:3]
            counts |= {"numOfMatches": len(found), "responseStatusStrg": "OK"}
        return counts | ({key: found} if found else {})

    match method, path.removeprefix("AccessControl/"):
        case "GET", "UserInfo/capabilities" if "old_firmware" not in faults:
            return {"UserInfo": _limits(machine)}
        case "POST", "UserInfo/Search":
            rows = [_row(machine, staff) for staff in machine.users]
            return {"UserInfoSearch": page(body["UserInfoSearchCond"], rows, "UserInfo")}
        case "POST", "UserInfo/Record" if "setup_only" not in faults:
            _require(body["UserInfo"]["employeeNo"] not in machine.users)
            _set_user(machine, body["UserInfo"])
        case "PUT", "UserInfo/Modify" if "setup_only" not in faults:
            _require((staff := body["UserInfo"]["employeeNo"]) in machine.users)
            _set_user(machine, _stored(machine, staff) | body["UserInfo"])
        case "PUT", "UserInfo/SetUp" if "no_setup" not in faults:
            _require(body["UserInfo"].pop("mode", "") == "add" or "setup_only" not in faults)
            _set_user(machine, body["UserInfo"])
        case "PUT", "UserInfo/Delete" if "no_user_delete" not in faults:
            listed = body["UserInfoDelCond"].get("EmployeeNoList", [])
            _delete(machine, [each["employeeNo"] for each in listed if each["employeeNo"]])
        case "PUT", "UserInfoDetail/Delete":
            _delete(machine, [])
        case "POST", "CardInfo/Search":
            rows = list(people.cards.values())
            return {"CardInfoSearch": page(body["CardInfoSearchCond"], rows, "CardInfo")}
        case "PUT", "CardInfo/SetUp":
            card = body["CardInfo"]
            _require(card.pop("mode") == "add" and card["employeeNo"] in machine.users)
            people.cards[card["cardNo"]] = card
        case "POST", "Intelligent/FDLib/FDSearch" if "no_faces" not in faults:
            _require((body["faceLibType"], body["FDID"]) == ("blackFD", "1"))
            rows = [
                {"FPID": staff, "faceURL": "/gone.jpg", "modelData": b64encode(data).decode()}
                for staff, data in people.faces.items()
            ]
            return _OK | page(body, rows, "MatchList")
        case "PUT", "Intelligent/FDLib/FDSetUp" if "no_faces" not in faults:
            _require(body["faceLibType"] == "blackFD" and body["FPID"] in machine.users)
            people.faces[body["FPID"]] = b64decode(body["modelData"])
        case _:
            return None
    return _OK


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("refused")


def _limits(machine: SimulatedMachine) -> Fields:
    kinds = "normal,visitor" if "no_block_list" in machine.faults else "normal,visitor,blackList"
    return {
        "employeeNo": {"@min": 1, "@max": 16},
        "name": {"@min": 0, "@max": NAME_BYTES},
        "password": {"@min": 4, "@max": 8},
        "userType": {"@opt": kinds},
        "maxRecordNum": 3000,
    }


def _stored(machine: SimulatedMachine, staff: str) -> Fields:
    details = people_of(machine).details.get(staff, {"password": "8642"})
    return details | {"employeeNo": staff, "name": machine.users[staff]}


def _row(machine: SimulatedMachine, staff: str) -> Fields:
    people = people_of(machine)
    row = _stored(machine, staff) | {
        "numOfCard": sum(card["employeeNo"] == staff for card in people.cards.values()),
        "numOfFP": len(people.fingers.get(staff, ())),
        "numOfFace": int(staff in people.faces),
    }
    if "hides_pins" in machine.faults:
        row.pop("password", None)
    return row


def _set_user(machine: SimulatedMachine, info: Fields) -> None:
    """Stores a whole record, so that a field which is left out is lost."""
    people, staff, name = people_of(machine), info.pop("employeeNo"), info.pop("name")
    _require(0 < len(staff) <= 16 and len(name.encode()) <= NAME_BYTES)
    _require(len(info.get("password", "")) <= 8 and "numOfFP" not in info)
    _require(staff in machine.users or len(machine.users) < people.users_max)
    machine.users[staff] = name
    people.details[staff] = {"localUIRight": False, "password": ""} | info


def _delete(machine: SimulatedMachine, numbers: list[str]) -> None:
    """Deletes these people or, if there are none, everyone."""
    for staff in numbers or list(machine.users):
        machine.users.pop(staff, None)
        people_of(machine).forget(staff)


def _answer_on_fingers(
    machine: SimulatedMachine, method: str, path: str, body: Fields
) -> Fields | None:
    people = people_of(machine)
    match method, path.removeprefix("AccessControl/"):
        case "POST", "FingerPrintUpload":
            return {"FingerPrintInfo": _give_fingers(machine, body["FingerPrintCond"])}
        case "POST", "FingerPrintDownload":
            # It is accepted, and stores nothing.
            return _OK
        case "POST", "FingerPrint/SetUp":
            reader = _take_finger(machine, body["FingerPrintCfg"])
            verdict = {"FingerPrintStatus": {"StatusList": [reader], "totalStatus": 1}}
            people.progress = [{"FingerPrintStatus": {"totalStatus": 0}}, verdict]
            return _OK if "slow_fingers" in machine.faults else verdict
        case "GET", "FingerPrintProgress":
            return people.progress.pop(0) if len(people.progress) > 1 else people.progress[0]
    return None


def _give_fingers(machine: SimulatedMachine, condition: Fields) -> Fields:
    people = people_of(machine)
    _require(condition["employeeNo"] in machine.users)
    rows = [
        {"fingerPrintID": number, "fingerType": kind, "fingerData": b64encode(data).decode()}
        for number, (data, kind) in people.fingers.get(condition["employeeNo"], {}).items()
    ]
    if "one_finger_a_reply" in machine.faults:
        search, given = people.finger_search
        given = given if search == condition["searchID"] else 0
        rows, people.finger_search = rows[given : given + 1], (condition["searchID"], given + 1)
    return {"status": "OK", "FingerPrintList": rows} if rows else {"status": "NoFP"}


def _take_finger(machine: SimulatedMachine, finger: Fields) -> Fields:
    """Stores a finger if the reader takes it, and returns the reader's status."""
    people, data = people_of(machine), b64decode(finger["fingerData"])
    _require(finger["employeeNo"] in machine.users and 1 <= finger["fingerPrintID"] <= 10)
    if "refuses_fingers" in machine.faults or finger["enableCardReader"] != [1]:
        return {"id": 1, "cardReaderRecvStatus": 5}
    for owner, held in people.fingers.items():
        if any(data == template for template, _ in held.values()):
            return {"id": 1, "cardReaderRecvStatus": 5, "errorMsg": owner}
    held = people.fingers.setdefault(finger["employeeNo"], {})
    held[finger["fingerPrintID"]] = data, finger["fingerType"]
    return {"id": 1, "cardReaderRecvStatus": 1}
