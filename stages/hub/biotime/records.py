"""Shapes a company's punches, machines and people as BioTime's records."""

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Any
from zlib import crc32

from msgspec import Struct

from punchlog.events.clock import wall_text
from punchlog.events.punch import STATUS_NONE
from punchlog.stages.hub.biotime.filters import Transaction
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.places import last_stay

Record = dict[str, Any]

ONLINE_WITHIN = timedelta(minutes=15)
_STATES = {
    0: "Check In",
    1: "Check Out",
    2: "Break Out",
    3: "Break In",
    4: "Overtime In",
    5: "Overtime Out",
}
_VERIFY_TYPES = {1: "Fingerprint", 4: "Card", 15: "Face", 25: "Palm"}
_BILLION = 10**9


class Employee(Struct, gc=False):
    """What the API says about one person."""

    name: str
    # The ids of the branches in which the person can punch.
    branches: list[str]
    # Empty puts the person in a department that is named after the company.
    department: str = ""
    joined: date | None = None
    has_left: bool = False


def id_of(code: str) -> int:
    """Returns the 32-bit id of a person, machine or place, which depends only on its code."""
    if re.fullmatch("[1-9][0-9]{0,8}", code):
        return int(code)
    return _BILLION + crc32(code.encode()) % _BILLION


def _spaced(time: str) -> str:
    return time.replace("T", " ")


class CompanyRecords:
    """Makes the records of one company."""

    def __init__(self, fleet: Fleet, company: str, log_names: Mapping[str, str]) -> None:
        """`log_names` has the serial of each of the company's logs, and the name in that log."""
        self._company = fleet.companies[company]
        self._branches = {row.id: row for row in fleet.branches.values() if row.company == company}
        self._zones = {row.zone for row in self._branches.values()} or {"UTC"}
        stays = {serial: last_stay(fleet, serial, company) for serial in log_names}
        # By serial. A log that no machine has, such as that of corrections, is in no branch.
        self.aliases = {s: stay.name if stay else log_names[s] or s for s, stay in stays.items()}
        self.branch_of = {serial: stay.branch if stay else "" for serial, stay in stays.items()}

    def local_time(self, moment: datetime) -> str:
        """Returns a moment on the company's clock, which is that of its easternmost branch.

        A client in any branch then has an arrival still ahead of its windows, and never behind.
        """
        return max(wall_text(moment, zone) for zone in self._zones)

    def transaction(
        self, row: Transaction, emp_code: str, person: Employee | None, *, is_raw: bool
    ) -> Record:
        state = int(row.is_exit)
        if is_raw:
            state = row.punch.status if row.punch.status in _STATES else STATUS_NONE
        return {
            "id": row.id,
            "emp": id_of(emp_code) if person else None,
            "emp_code": emp_code,
            "first_name": person.name if person else "",
            "last_name": "",
            "department": (person and person.department) or self._company.name,
            "position": None,
            "punch_time": _spaced(row.punch.time),
            "punch_state": str(state),
            "punch_state_display": _STATES.get(state, "Unknown"),
            "verify_type": row.punch.verify,
            "verify_type_display": _VERIFY_TYPES.get(row.punch.verify, "Other"),
            "work_code": None,
            "terminal": id_of(row.serial),
            "terminal_sn": row.serial,
            "terminal_alias": self.aliases.get(row.serial, row.serial),
            "area_alias": self._area_name(self.branch_of.get(row.serial, "")),
            "upload_time": _spaced(row.arrived),
        }

    def terminal(self, serial: str, host: str, contact: datetime | None, now: datetime) -> Record:
        area = self.area(self.branch_of[serial])
        return {
            "id": id_of(serial),
            "sn": serial,
            "alias": self.aliases[serial],
            "terminal_name": self.aliases[serial],
            "ip_address": host,
            "state": int(contact is not None and now - contact <= ONLINE_WITHIN),
            "last_activity": contact and _spaced(self.local_time(contact)),
            "area": area,
            "area_name": area["area_name"],
            "is_attendance": 1,
        }

    def employee(self, emp_code: str, person: Employee) -> Record:
        return {
            "id": id_of(emp_code),
            "emp_code": emp_code,
            "first_name": person.name,
            "last_name": "",
            "full_name": person.name,
            "department": self.department(person.department),
            "position": None,
            "area": [self.area(branch) for branch in person.branches],
            "hire_date": person.joined,
            "app_status": 0,
            "attemployee": {"id": id_of(emp_code), "enable_attendance": not person.has_left},
        }

    def department(self, name: str) -> Record:
        number = id_of(name or self._company.id)
        return {"id": number, "dept_code": str(number), "dept_name": name or self._company.name}

    def area(self, branch: str) -> Record:
        code = branch or self._company.id
        return {"id": id_of(code), "area_code": code, "area_name": self._area_name(branch)}

    def areas(self) -> list[Record]:
        return list(map(self.area, dict.fromkeys((*self._branches, *self.branch_of.values()))))

    def _area_name(self, branch: str) -> str:
        return self._branches[branch].name if branch else self._company.name


def matches(record: Record, parameters: Mapping[str, str], keys: tuple[str, ...]) -> bool:
    """Whether a record has the value that each of these parameters asks for, if it is given."""

    def has(value: Any, wanted: str) -> bool:
        if isinstance(value, list):
            return any(has(each, wanted) for each in value)
        return str(value["id"] if isinstance(value, dict) else value) == wanted

    return all(has(record[key], parameters[key]) for key in keys if parameters.get(key))
