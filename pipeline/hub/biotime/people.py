"""Says who a company's people are, and whose each punch is."""

from collections.abc import Mapping

from punchlog.pipeline.hub.company import HubCompany
from punchlog.stages.hub.biotime.filters import EmpCodeOf
from punchlog.stages.hub.biotime.records import Employee


def emp_codes(company: HubCompany) -> EmpCodeOf:
    """Returns the function that gives the `emp_code` for a staff number on a machine."""
    return lambda serial, staff: staff


def employees(company: HubCompany, branch_of: Mapping[str, str]) -> dict[str, Employee]:
    """Returns the people that the machines name, by `emp_code`. `branch_of` is by serial."""
    found: dict[str, Employee] = {}
    emp_code_of = emp_codes(company)
    for serial, branch in branch_of.items():
        for staff, name in company.log_of(serial).state.profile.names.items():
            person = found.setdefault(emp_code_of(serial, staff), Employee(name, []))
            person.name = person.name or name
            if branch not in person.branches:
                person.branches.append(branch)
    return found
