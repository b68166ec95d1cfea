"""Who is one person, and whose a punch is."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from punchlog.events.facts import UsersListed
from punchlog.events.failures import UsageError
from punchlog.events.names import are_alike
from punchlog.events.people import MachineNumber, Person
from punchlog.stages.people.changes import PersonChange, merge_people, save_person
from punchlog.stages.people.shared_numbers import PayrollNumbers
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.profile import Profile


def machine(**names_by_day):
    """Each keyword is like m0301, for the list of 1 March."""
    profile = Profile()
    for key, names in names_by_day.items():
        line = SimpleNamespace(at=datetime(2026, int(key[1:3]), int(key[3:]), 8, tzinfo=UTC))
        profile.on_users_listed(UsersListed(names), line)
    return profile


def staff_list(*saved, **machines):
    return StaffList({each.id: each for each in saved}, machines)


def shared(*saved, **machines):
    found = PayrollNumbers({each.id: each for each in saved}, machines, None).shared({})
    return [(each.first.name, each.later.name) for each in found]


@pytest.mark.parametrize(
    "other",
    [
        "Ramesh K",
        "RAMESH KUMAR",
        "Kumar, Ramesh",
        "R. Kumar",
        "RameshKu",
        "Mr Ramesh",
        "Rámesh Kumaar",
        "Ramesh Kumar Sharma",
        "",
        "NN-202",
        "202",
        "????",
        "रमेश कुमार",
    ],
)
def test_spellings_of_one_name(other):
    assert are_alike("Ramesh Kumar", other) and are_alike(other, "Ramesh Kumar")
    assert shared(A=machine(m0301={"202": "Ramesh Kumar"}), B=machine(m0302={"0202": other})) == []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Ramesh Kumar", "Suresh Kumar"),
        ("Ramesh Kumar", "Rajesh Kumar"),
        ("Ramesh K", "Kiran R"),
        ("Ramesh Kumar", "Ramesh Singh"),
        ("Guard 1", "Guard 2"),
        ("Anil", "Sunil"),
        ("Rohan Sharma", "Reena Sharma"),
        ("Sunil Kumar", "Sonal Kumar"),
        ("Mario Garcia", "Maria Garcia"),
        ("Daniel Garcia", "Daniela Garcia"),
        ("John Smith", "Joanna Smith"),
        ("王伟", "李娜"),
    ],
)
def test_plainly_different_names(one, other):
    machines = {"B": machine(m0301={"202": one}), "A": machine(m0302={"202": other})}
    assert shared(**machines) == [(one, other)]


@pytest.mark.parametrize("order", ["ABC", "BAC", "BCA"])
def test_a_short_name_does_not_join_two_people(order):
    names = {"A": "Ramesh", "B": "Ramesh Kumar", "C": "Ramesh Singh"}
    machines = {key: machine(**{f"m030{n}": {"7": names[key]}}) for n, key in enumerate(order, 1)}
    assert shared(**machines) == [("Ramesh Kumar", "Ramesh Singh")]


def test_past_days_keep_the_leaver_when_the_number_goes_to_a_joiner():
    gate = machine(m0101={"7": "Asha"}, m0305={"7": ""}, m0310={"7": "Bilal"})
    staff = staff_list(A=gate, B=Profile())
    for serial in "AB":
        names = [staff.person_at(serial, "7", f"2026-03-{day}").name for day in ("09", "10")]
        assert names == ["Asha", "Bilal"]
    dates = sorted((each.joined, each.left) for each in staff.everyone.values())
    assert (dates, shared(A=gate)) == ([("", "2026-03-09"), ("2026-03-10", "")], [])


@pytest.mark.parametrize(
    "gate", [machine(m0101={"7": "Asha"}, m0310={"7": "Bilal"}), machine(m0101={"7": "Asha"})]
)
def test_saved_dates_go_before_the_day_on_which_a_machine_was_told(gate):
    leaver, joiner = (
        Person("a", "7", "Asha", left="2026-03-01"),
        Person("b", "7", "Bilal", joined="2026-03-05"),
    )
    staff = staff_list(leaver, joiner, A=gate)
    assert [staff.person_at("A", "7", day).id for day in ("2026-03-01", "2026-03-05")] == ["a", "b"]
    assert shared(leaver, joiner, A=gate) == []


def test_a_joiners_punches_never_go_under_the_leavers_payroll_number():
    leaver = Person("a", "E1", "Asha", left="2026-03-01", numbers=(MachineNumber("7"),))
    staff = staff_list(leaver, A=machine(m0101={"7": "Asha"}, m0310={"7": "Bilal"}), B=Profile())
    for serial in "AB":
        assert [staff.number_at(serial, "7", day) for day in ("2026-03-01", "2026-03-11")] == [
            "E1",
            "",
        ]


def test_a_given_number_holds_under_a_nickname_and_only_on_its_machine_and_days():
    asha = Person("a", "E1", "Asha Rao", numbers=(MachineNumber("7"),))
    chen = Person("c", "E2", "Chen", numbers=(MachineNumber("8", "B", "2026-03-01", "2026-03-31"),))
    staff = staff_list(asha, chen, A=machine(m0101={"7": "Chhotu"}), B=Profile())
    assert staff.number_at("A", "007", "2026-03-02") == "E1"
    asked = ("B", "2026-03-02"), ("B", "2026-04-02"), ("A", "2026-03-02")
    assert [staff.number_at(serial, "8", day) for serial, day in asked] == ["E2", "", ""]


def test_a_payroll_number_that_is_anothers_machine_number_is_no_clash():
    asha = Person("a", "5", "Asha", numbers=(MachineNumber("7"),))
    bilal = Person("b", "9", "Bilal", numbers=(MachineNumber("5"),))
    gate = machine(m0101={"7": "Asha", "5": "Bilal"})
    staff = staff_list(asha, bilal, A=gate, B=Profile())
    assert [staff.number_at(serial, "5", "2026-03-02") for serial in "AB"] == ["9", "9"]
    assert shared(asha, bilal, A=gate) == []


def test_renaming_and_merging_keep_the_punches_with_the_person():
    machines = {"A": machine(m0101={"7": "Anita Rao"}, m0310={"7": "Anita Shah"})}
    staff = staff_list(**machines)
    before, after = sorted(staff.everyone.values(), key=lambda each: each.joined)
    [merged] = merge_people(before, after, "hr", staff)[0].people
    [saved] = save_person(
        merged, PersonChange(name="Mrs Gupta"), "hr", staff_list(merged, **machines)
    )
    [person] = staff_list(*saved.people, **machines).everyone.values()
    assert (person.name, person.joined, person.left, person.numbers) == ("Mrs Gupta", "", "", ())


def test_a_number_that_is_taken_is_refused():
    staff = staff_list(A=machine(m0101={"7": "Asha"}))
    with pytest.raises(UsageError, match=r"Asha \(7\) has that number"):
        save_person(None, PersonChange(number="7", name="Bilal"), "hr", staff)


@pytest.mark.parametrize(
    "names",
    ["Mohammed Ali,Muhammad Ali", "Md Ali,Mohamed Ali", "Sangeetha R,Sangita R", "Ramesh,Rmaesh"],
)
def test_other_spellings(names):
    assert are_alike(*names.split(","))


def test_saving_the_later_person_does_not_make_them_the_first():
    machines = {"A": machine(m0301={"202": "Ramesh"}), "B": machine(m0301={"202": "Suresh"})}
    assert (
        shared(Person("s", "202", "Suresh"), **machines)
        == shared(**machines)
        == [("Ramesh", "Suresh")]
    )
