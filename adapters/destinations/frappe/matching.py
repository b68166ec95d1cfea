"""Pairs check-ins, which have no punch's id, with the punches that they came from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from punchlog.events.delivery import PublicPunch, StoredPunch


class Employee(Struct, gc=False):
    name: str
    attendance_device_id: str | None = None


class CheckIn(Struct, gc=False):
    name: str
    employee: str = ""
    time: str | None = None
    log_type: str | None = None
    device_id: str | None = None

    @property
    def second(self) -> str:
        return (self.time or "")[:19].replace("T", " ")


class Expected(NamedTuple):
    """A punch, and what its check-in would say."""

    serial: str
    punch: PublicPunch
    person: str
    time: str
    log_type: str
    device_id: str


def matched(
    expected: Iterable[Expected], check_ins: Iterable[CheckIn], employees: Iterable[Employee]
) -> Iterator[StoredPunch]:
    people = {each.name: each.attendance_device_id or each.name for each in employees}
    # Frappe's database ignores case.
    found: defaultdict[tuple[str, str], list[CheckIn]] = defaultdict(list)
    for row in {row.name: row for row in check_ins}.values():
        found[people.get(row.employee, row.employee).casefold(), row.second].append(row)
    wanted: defaultdict[tuple[str, str], list[Expected]] = defaultdict(list)
    # A label -> its machine, and its first and last time. Before that, an old agent may have sent.
    labels: dict[str | None, tuple[str, str, str]] = {}
    for each in expected:
        wanted[each.person.casefold(), each.time].append(each)
        _, first, last = labels.get(each.device_id, ("", each.time, each.time))
        labels[each.device_id] = (each.serial, min(first, each.time), max(last, each.time))
    for key, rows in found.items():
        directions = {each.log_type for each in wanted.get(key, ())}
        for each in wanted.get(key, ()):
            punch = each.punch
            for row in rows:
                # A direction that no punch has now was sent under an earlier rule.
                if (row.log_type or "") not in directions - {each.log_type}:
                    yield StoredPunch(
                        punch.id, each.serial, punch.staff, punch.time, str(punch.status)
                    )
        for row in () if directions else rows:
            serial, first, last = labels.get(row.device_id, ("", "", ""))
            if first <= row.second <= last:
                person = people.get(row.employee, row.employee)
                yield StoredPunch(row.name, serial, person, row.second.replace(" ", "T"), "")
