"""The people on a simulated ADMS machine, and the commands that read and write them."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field

from punchlog.adapters.simulators.machine import SimulatedMachine, one_per_machine

FAULTS = {
    "no_listing": "It ignores a request for everyone, and answers one for a staff number.",
    "ignores_queries": "It answers 0 to each request for people, and sends nothing.",
    "late_uploads": "It sends what a command asked for only after the result and another poll.",
    "numbers_only": "It reads a staff number as a number, so that 007 is 7.",
    "biodata": "It sends fingerprints as BIODATA lines.",
}
TEMPLATE = "U0lNVUxBVEVELVRFTVBMQVRF"
USER_PASSWORD = "73915046"
NAME_BYTES = 24
_PRIVILEGES = {"user": 0, "enroller": 2, "manager": 6, "admin": 14}
_OLD_NAMES = {"USER": "UPDATE USERINFO", "FP": "UPDATE FINGERTMP", "DEL_USER": "DELETE USERINFO"}
_BLANK = {"Pri": "0", "Passwd": "", "Card": "", "Grp": "0"}


@dataclass
class People:
    """All that a machine has of its people besides their names, by staff number."""

    finger_version: int = 10
    users_max: int = 3000
    faces: int = 0
    # The fields of a `USER` line.
    details: dict[str, dict[str, str]] = field(default_factory=dict)
    # By the finger's number, from 0: its template and its `Valid` flag.
    fingers: dict[str, dict[int, tuple[bytes, int]]] = field(default_factory=dict)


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
) -> None:
    """Enrols a person, as at the machine's menu."""
    people, privilege = people_of(machine), _PRIVILEGES[role]
    if "old_firmware" in machine.faults:
        privilege, card = int(role == "admin"), f"[{int(card or 0).to_bytes(5, 'little').hex()}]"
    machine.users[staff] = name
    people.details[staff] = {"Pri": str(privilege), "Passwd": pin, "Card": card, "Grp": "1"}
    people.fingers[staff] = {number: (data, 1) for number, data in enumerate(fingers)}


def info_lines(machine: SimulatedMachine) -> list[str]:
    """Returns the lines that follow the result of `INFO`. Its limits are not the true ones."""
    people, fingers = people_of(machine), sum(len(_fingers(machine, s)) for s in machine.users)
    counts = [f"UserCount={len(machine.users)}", f"FPCount={fingers}", f"FaceCount={people.faces}"]
    return [*counts, f"FPVersion={people.finger_version}", "~MaxUserCount=30"]


def run(machine: SimulatedMachine, command: str) -> tuple[int, list[str]] | None:
    """Returns the result code of a command about people and the lines to upload, if it is one."""
    match = re.fullmatch(r"DATA (\w+ (?:USERINFO|FINGERTMP)|USER|FP|DEL_USER)(?: (.*))?", command)
    if match is None:
        return None
    name, faults = match[1], machine.faults
    fields = dict(cell.partition("=")[::2] for cell in (match[2] or "").split("\t") if cell)
    staff = fields.pop("PIN", "")
    if staff and faults & {"numbers_only", "old_firmware"}:
        staff = str(int(re.sub(r"\D.*", "", staff) or 0))
    if name.startswith("QUERY"):
        return 0, _query(machine, name, staff)
    if (name in _OLD_NAMES) != ("old_firmware" in faults):
        return -1002, []
    change = {
        "UPDATE USERINFO": _update_user,
        "UPDATE FINGERTMP": _update_finger,
        "DELETE USERINFO": _delete_user,
    }.get(_OLD_NAMES.get(name, name))
    return change(machine, staff, fields) if change else -1004, []


def _query(machine: SimulatedMachine, name: str, staff: str) -> list[str]:
    faults, lines = machine.faults, []
    if "ignores_queries" in faults or ("no_listing" in faults and not staff):
        return []
    listed = [each for each in list(machine.users) if staff in ("", each)]
    if name == "QUERY USERINFO":
        for each in listed:
            details = people_of(machine).details.get(each, _BLANK | {"Passwd": USER_PASSWORD})
            cells = "\t".join(f"{key}={value}" for key, value in details.items())
            lines.append(f"USER PIN={each}\tName={machine.users[each]}\t{cells}")
    if name == "QUERY FINGERTMP" or "templates" in faults:
        for each in listed:
            lines += [_finger_line(machine, each, *row) for row in _fingers(machine, each).items()]
    return lines


def _fingers(machine: SimulatedMachine, staff: str) -> dict[int, tuple[bytes, int]]:
    default = {0: (b64decode(TEMPLATE), 1)} if "templates" in machine.faults else {}
    return people_of(machine).fingers.get(staff, default)


def _finger_line(
    machine: SimulatedMachine, staff: str, number: int, finger: tuple[bytes, int]
) -> str:
    text, flag = b64encode(finger[0]).decode(), finger[1]
    if "biodata" not in machine.faults:
        return f"FP PIN={staff}\tFID={number}\tSize={len(text)}\tValid={flag}\tTMP={text}"
    return (
        f"BIODATA Pin={staff}\tNo={number}\tIndex=0\tValid={int(flag > 0)}\tDuress={int(flag == 3)}"
        f"\tType=1\tMajorVer={people_of(machine).finger_version}\tMinorVer=0\tFormat=0\tTmp={text}"
    )


def _update_user(machine: SimulatedMachine, staff: str, fields: dict[str, str]) -> int:
    """Stores a whole record, so that a field which is left out is lost."""
    people = people_of(machine)
    if not staff or (staff not in machine.users and len(machine.users) >= people.users_max):
        return -1
    name = fields.pop("Name", "").encode(errors="surrogateescape")[:NAME_BYTES]
    if staff not in machine.users:
        people.fingers[staff] = {}
    machine.users[staff] = name.decode(errors="surrogateescape")
    people.details[staff] = _BLANK | fields
    return 0


def _update_finger(machine: SimulatedMachine, staff: str, fields: dict[str, str]) -> int:
    if staff not in machine.users:
        return -10
    if fields.get("Size") != str(len(fields.get("TMP", ""))):
        return -9
    if len(data := b64decode(fields["TMP"])) < 4:
        return -11
    finger = {int(fields["FID"]): (data, int(fields["Valid"]))}
    people_of(machine).fingers[staff] = _fingers(machine, staff) | finger
    return 0


def _delete_user(machine: SimulatedMachine, staff: str, fields: dict[str, str]) -> int:
    """Deletes a person or, if none is named, everyone."""
    people = people_of(machine)
    for each in [staff] if staff else list(machine.users):
        machine.users.pop(each, None)
        people.details.pop(each, None)
        people.fingers.pop(each, None)
    return 0
