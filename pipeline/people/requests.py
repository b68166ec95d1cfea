"""The requests that change the staff list, the attendance rules or a punch.

A person is named by their id, their number or their name. The hub wraps each in `ForCompany`.
"""

# msgspec copies an empty default for each instance.
# ruff: noqa: RUF012

from typing import Any

from punchlog.events.people import Mark
from punchlog.pipeline.runtime.requests import ActionRequest
from punchlog.stages.people.changes import PersonChange


class SavePerson(ActionRequest, frozen=True):
    """Asks to change a person, or to add one. A machine in `change.numbers` may be a name."""

    change: PersonChange
    # The one to change. Empty adds one.
    person: str = ""


class MergePeople(ActionRequest, frozen=True):
    """Asks to make two entries one person, who keeps the number of `into`."""

    person: str
    into: str


class MarkDays(ActionRequest, frozen=True):
    """Asks to mark a person's days as leave or duty elsewhere. No mark clears them."""

    person: str
    first_day: str
    # Empty means the first day.
    last_day: str
    mark: Mark | None
    reason: str = ""


class ImportPeople(ActionRequest, frozen=True):
    """Asks to add and change people from a spreadsheet: all of it, or none."""

    name: str
    data: bytes
    dry_run: bool = False
    # How dates like 03/04/2026 are read. None refuses a file that leaves that in doubt.
    day_first: bool | None = None
    # A role, such as "number" -> the heading or the number of its column.
    columns: dict[str, str] = {}


class ImportRoster(ActionRequest, frozen=True):
    """Asks to set shifts from a spreadsheet of people by days: all of it, or none."""

    name: str
    data: bytes
    dry_run: bool = False
    # As YYYY-MM, for a file whose headings are only days of the month.
    month: str = ""
    # These two are as in `ImportPeople`.
    day_first: bool | None = None
    columns: dict[str, str] = {}


class SetRoster(ActionRequest, frozen=True):
    """Asks to give one person a shift on some days. "Off" is a day off, and "" clears them."""

    person: str
    first_day: str
    last_day: str
    shift: str


class SetAttendance(ActionRequest, frozen=True):
    # As under [attendance] in punchlog.toml. None removes the rules.
    table: dict[str, Any] | None


class AddPunch(ActionRequest, frozen=True):
    """Asks to record a forgotten punch. `data["id"]` is its id."""

    person: str
    # As it was typed, like "2026-03-02 18:00".
    time: str
    reason: str
    # A name or a serial. Empty means the machine that the person uses at that time of day.
    machine: str = ""
    # 0 for in, and 1 for out. None copies what the person presses at that time of day.
    status: int | None = None
    # Send it before answering, and say whether the destination took it.
    awaits_sending: bool = False


class VoidPunch(ActionRequest, frozen=True):
    id: str
    reason: str
    # The punch's own date. With it, no other day is searched.
    day: str = ""


StaffRequest = (
    SavePerson
    | MergePeople
    | MarkDays
    | ImportPeople
    | ImportRoster
    | SetRoster
    | SetAttendance
    | AddPunch
    | VoidPunch
)
