"""The staff list, with the numbers that two people share, and the page of one person."""

from datetime import date
from functools import partial

from starlette.responses import Response

from punchlog.events.clock import DAY
from punchlog.events.failures import UsageError
from punchlog.events.people import MachineNumber, Person
from punchlog.events.problems import at_field
from punchlog.events.punch import without_zeros
from punchlog.pipeline.pages.lists import page_of
from punchlog.pipeline.pages.screens.person_on_machines import person_on_machines
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.pipeline.people.requests import MergePeople, SavePerson
from punchlog.stages.people.changes import PersonChange, checked_day
from punchlog.stages.people.finding import list_people, name_order
from punchlog.stages.people.shared_numbers import SharedNumber

# The others are shown as these are answered.
SHARED_SHOWN = 10


async def show_people(source: StaffSource) -> Response:
    visit, records = source.visit, await source.records()
    search = partial(list_people, records.staff, visit.asked("q"), visit.asked("department"))
    found, shared = await source.run(search), await source.shared_numbers()
    return visit.show(
        "people",
        source=source,
        records=records,
        departments=[(name, name) for name in records.departments],
        shown=page_of(visit, found, len(found)),
        shared={_key_of_shared(each): each for each in shared[:SHARED_SHOWN]},
        more_shared=len(shared[SHARED_SHOWN:]),
        today=str(source.today()),
    )


def _key_of_shared(shared: SharedNumber) -> str:
    return f"{shared.first.id} {shared.later.id}"


async def _pair(source: StaffSource) -> tuple[Person, Person]:
    """Returns the two who share the form's number, with the one whom the form chose first."""
    form = source.visit.form
    for each in await source.shared_numbers():
        if _key_of_shared(each) == form["row"]:
            is_first = form["who"] == each.first.id
            return (each.first, each.later) if is_first else (each.later, each.first)
    raise UsageError("Those two no longer share a number.")


async def say_same_person(source: StaffSource) -> None:
    kept, other = await _pair(source)
    await _merge(source, other, kept)


async def give_new_number(source: StaffSource) -> None:
    (person, other), number = await _pair(source), source.visit.form["number"].strip()
    if without_zeros(number) == without_zeros(other.number):
        raise UsageError(at_field("number", "That is the number that they share. Give another."))
    await source.do(SavePerson(PersonChange(number=number), person.id))


async def say_one_has_left(source: StaffSource) -> None:
    """Ends one person's days, and begins the other's after them, so the number is never both's."""
    leaver, other = await _pair(source)
    if not (left := checked_day(source.visit.form["left"], "left")):
        raise UsageError(at_field("left", "Enter their last day."))
    must_join = other.joined <= left
    if must_join and other.joined and other.id in (await source.records()).staff.saved:
        text = (
            f"{other.title} joined on {other.joined}, so both had the number for a time. Give an "
            "earlier day, or give one of them a new number."
        )
        raise UsageError(at_field("left", text))
    result = await source.do(SavePerson(PersonChange(left=left), leaver.id))
    if must_join and not result.problems:
        joined = str(date.fromisoformat(left) + DAY)
        result = await source.do(SavePerson(PersonChange(joined=joined), other.id))
    if not result.problems:
        result.lines = [f"{leaver.title} left on {left}. After that, {other.title} has the number."]


async def _merge(source: StaffSource, person: Person, into: Person) -> None:
    source.visit.confirm(
        "Make them one person?",
        f"All the punches and days of {person.title} will be those of {into.title}, whose name and "
        "number stay. This cannot be undone.",
        "Make them one person",
    )
    await source.do(MergePeople(person.id, into.id))


async def show_person(source: StaffSource) -> Response:
    visit, records = source.visit, await source.records()
    if not visit.asked("person"):
        new = Person("", visit.asked("number"))
        return visit.show("person", source=source, records=records, person=new)
    person = records.person(visit.asked("person"))
    everyone = await source.run(partial(sorted, records.staff.everyone.values(), key=name_order))
    return visit.show(
        "person",
        source=source,
        records=records,
        person=person,
        enrolments=records.staff.enrolments_of(person),
        on_machines=await person_on_machines(source, records.staff, person),
        numbers={_key_of_number(each): each for each in person.numbers},
        others=[(each.id, each.title) for each in everyone if each.id != person.id],
    )


def _key_of_number(number: MachineNumber) -> str:
    return f"{number.staff} {number.serial} {number.first_day} {number.last_day}"


async def save_person(source: StaffSource) -> str:
    visit, form = source.visit, source.visit.form
    change = PersonChange(
        number=form["number"],
        name=form["name"],
        department=form["department"],
        joined=form["joined"],
        left=form["left"],
        is_not_staff="is_not_staff" in form,
    )
    await source.do(SavePerson(change, visit.asked("person")))
    return source.link("/people")


async def save_number(source: StaffSource) -> None:
    """Adds, changes or removes one of the numbers that machines have for a person."""
    form, person = source.visit.form, (await source.records()).person(source.visit.asked("person"))
    numbers = {_key_of_number(each): each for each in person.numbers}
    if form["row"] and form["row"] not in numbers:
        raise UsageError("That number has been changed meanwhile. Please try again.")
    if "remove" in form:
        numbers.pop(form["row"], None)
    else:
        days = (checked_day(form[key], key) for key in ("first_day", "last_day"))
        numbers[form["row"]] = MachineNumber(form["numbers"], form["machine"], *days)
    await source.do(SavePerson(PersonChange(numbers=tuple(numbers.values())), person.id))


async def merge_person(source: StaffSource) -> str:
    visit, records = source.visit, await source.records()
    person = records.person(visit.asked("person"))
    if not (into := records.staff.everyone.get(visit.form["into"])):
        raise UsageError(at_field("into", "Choose the other entry of this person."))
    await _merge(source, person, into)
    return source.link("/person", person=into.id)
