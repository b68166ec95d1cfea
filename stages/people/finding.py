"""Finds the person whom someone has typed, and lists people as commands and pages show them."""

from collections.abc import Callable

from msgspec import Struct

from punchlog.events.failures import UsageError
from punchlog.events.names import plain
from punchlog.events.people import Person
from punchlog.events.problems import advise, at_field
from punchlog.events.punch import without_zeros
from punchlog.stages.people.search import numbers_meant
from punchlog.stages.people.staff_list import Enrolment, StaffList

_SUGGESTED_MAX = 5


class ListedPerson(Struct, frozen=True):
    """A person, with where machines know them."""

    person: Person
    # False for one who is known only from machines, whose dates are when a machine's list changed.
    is_saved: bool
    enrolments: list[Enrolment]


def list_people(staff: StaffList, typed: str = "", department: str = "") -> list[ListedPerson]:
    """Returns the people who fit a search, in order of name."""
    people = filter(person_filter(typed, department), staff.everyone.values())
    return [
        ListedPerson(person, person.id in staff.saved, staff.enrolments_of(person))
        for person in sorted(people, key=name_order)
    ]


def name_order(person: Person) -> tuple[bool, str, int, str, str]:
    number = without_zeros(person.number)
    return not person.name, plain(person.name), len(number), number, person.id


def person_filter(typed: str, department: str = "") -> Callable[[Person], bool]:
    """Returns a test for people with this id, number or part of a name. Empty text fits all."""
    typed, department = typed.strip(), department.strip().casefold()
    numbers, words = numbers_meant(typed, {}), [] if typed.isdecimal() else plain(typed).split()

    def fits(person: Person) -> bool:
        if department and person.department.casefold() != department:
            return False
        if not typed or typed == person.id or without_zeros(person.number) in numbers:
            return True
        if any(without_zeros(each.staff) in numbers for each in person.numbers):
            return True
        return bool(words) and all(map(plain(person.name).__contains__, words))

    return fits


def find_people(staff: StaffList, typed: str) -> list[Person]:
    """Returns the people who best fit an id, a number or a name."""
    if person := staff.everyone.get(typed := typed.strip()):
        return [person]
    fitting = list(filter(person_filter(typed), staff.everyone.values())) if typed else []
    return (
        staff.with_number(typed)
        or [each for each in fitting if plain(each.name) == plain(typed)]
        or fitting
    )


def find_person(staff: StaffList, typed: str, day: str = "", field: str = "staff") -> Person:
    """Returns the one person who fits. Of several, it takes the one employed on `day`, if given.

    Raises `UsageError`, about the form's `field`.
    """
    found = find_people(staff, typed)
    if not found:
        raise UsageError(advise(at_field(field, f"Nobody is called {typed!r}."), "add_person"))
    employed = [each for each in found if day and each.is_employed(day)]
    if len(found := employed or found) > 1:
        choices = "; ".join(f"{each.title} is {each.id}" for each in found[:_SUGGESTED_MAX])
        text = f"{len(found):,} people fit {typed!r}. Give the whole name, or the id: {choices}."
        raise UsageError(at_field(field, text))
    return found[0]
