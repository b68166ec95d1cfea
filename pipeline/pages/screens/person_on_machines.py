"""The part of a person's page that adds, changes, removes and copies them on machines."""

from dataclasses import dataclass
from typing import Literal

from punchlog.events.failures import UsageError
from punchlog.events.machine_users import Role
from punchlog.events.people import Person
from punchlog.events.problems import at_field
from punchlog.events.user_changes import Credentials
from punchlog.pipeline.machine_users.requests import ChangeOnMachines, CopyPerson
from punchlog.pipeline.pages.forms import Form
from punchlog.pipeline.pages.screens.machine_source import PeopleMachine
from punchlog.pipeline.pages.screens.plan import ask_for_plan
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.stages.people.changes import PersonChange
from punchlog.stages.people.staff_list import StaffList

# A tick box's name is this and a machine's serial.
TICKED = "on "
_ROLES: dict[str, Role] = {"user": "user", "admin": "admin"}


@dataclass
class PersonOnMachines:
    """Where a person is enrolled, and which machines each form offers."""

    present: list[tuple[PeopleMachine, Credentials | None]]
    writable: list[PeopleMachine]
    # A machine that has never listed its people is in both of these.
    with_them: list[PeopleMachine]
    without_them: list[PeopleMachine]
    # The serials and names of those that they can be copied from.
    sources: list[tuple[str, str]]
    takes_secrets: bool


async def person_on_machines(
    source: StaffSource, staff: StaffList, person: Person
) -> PersonOnMachines:
    site = source.machine_source()
    machines = [each for each in await site.machines() if each.is_active]
    numbers = {each.serial: each.staff for each in staff.enrolments_of(person) if each.is_current}
    present = {e.serial: e for e in machines if numbers.get(e.serial) in e.users}
    writable = [each for each in machines if not each.why_not]
    return PersonOnMachines(
        [(e, e.state.users.credentials.get(numbers[e.serial])) for e in present.values()],
        writable,
        [e for e in writable if e.serial in present or not e.state.profile.names],
        [e for e in writable if e.serial not in present],
        [
            (each.serial, each.name)
            for each in writable
            if each.serial in present and any(e is not each and e.pc == each.pc for e in writable)
        ],
        site.takes_secrets,
    )


def _chosen(form: Form) -> tuple[str, ...]:
    """Returns the ticked machines, where none means all."""
    ticked = tuple(key.removeprefix(TICKED) for key in form if key.startswith(TICKED))
    if ("all" in form) == bool(ticked):
        raise UsageError(at_field("machine", "Tick either all the machines, or some of them."))
    return ticked


def _secret(form: Form, field: str) -> str | None:
    """Returns a typed PIN or card. None leaves it as it is, and "" takes it away."""
    typed, is_taken_away = form[field].strip(), f"no_{field}" in form
    if typed and is_taken_away:
        raise UsageError(at_field(field, "Give a new one, or take it away, but not both."))
    return "" if is_taken_away else typed or None


async def write(kind: Literal["add", "change", "remove"], source: StaffSource) -> str:
    form, person = source.visit.form, (await source.records()).person(source.visit.asked("person"))
    request = ChangeOnMachines(
        kind=kind,
        person=person.id,
        machines=_chosen(form),
        change=PersonChange(name=person.name) if "sets_name" in form else None,
        role=_ROLES.get(form["role"]),
        pin=_secret(form, "pin"),
        card=_secret(form, "card"),
    )
    return await ask_for_plan(source, request)


async def copy(source: StaffSource) -> str:
    form, person = source.visit.form, (await source.records()).person(source.visit.asked("person"))
    return await ask_for_plan(source, CopyPerson(person.id, form["source"], _chosen(form)))
