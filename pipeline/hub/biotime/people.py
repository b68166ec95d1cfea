"""Says who a company's people are, and whose each punch is."""

from collections.abc import Mapping
from datetime import date

from punchlog.events.punch import without_zeros
from punchlog.pipeline.hub.company import HubCompany
from punchlog.stages.hub.biotime.filters import EmpCodeOf
from punchlog.stages.hub.biotime.records import Employee


def emp_codes(company: HubCompany) -> EmpCodeOf:
    """Returns the function that gives a punch's `emp_code`, which the staff list may map."""
    numbers = company.logs.numbers_to_send(company.sender.settings)
    if not numbers.watched:
        return lambda serial, punch: punch.staff
    return lambda serial, p: numbers.number_at(serial, p.staff, p.time) or p.staff


def employees(company: HubCompany, branch_of: Mapping[str, str]) -> dict[str, Employee]:
    """Returns the people on the machines and the staff list, by `emp_code`.

    `branch_of` is by serial. Where a number has passed to a joiner, it is the joiner's.
    """
    found: dict[str, Employee] = {}
    numbers, today = (
        company.logs.numbers_to_send(company.sender.settings),
        str(company.logs.time.utc().date()),
    )
    for serial, branch in branch_of.items():
        for staff, name in company.log_of(serial).state.profile.names.items():
            code = numbers.watched and numbers.number_at(serial, staff, today)
            person = found.setdefault(code or staff, Employee(name, []))
            person.name = person.name or name
            if branch not in person.branches:
                person.branches.append(branch)
    saved = company.system_log.state.people.saved.values()
    spelt = {without_zeros(code): code for code in found} if saved else {}
    for each in sorted(saved, key=lambda each: (each.is_employed(today), each.left)):
        code = each.number if each.numbers else spelt.get(without_zeros(each.number), each.number)
        known = found.get(code, Employee("", []))
        joined = date.fromisoformat(each.joined) if each.joined else None
        has_left = "" < each.left < today
        found[code] = Employee(
            each.name or known.name, known.branches, each.department, joined, has_left
        )
    return found
