"""What the rows of a staff sheet and of a roster change."""

import pytest

from punchlog.events.failures import UsageError
from punchlog.events.people import DaysMarked, MachineNumber, Person
from punchlog.events.staff_sheets import RosterCell, RosterRow, StaffRow
from punchlog.stages.people.importing import plan_import
from punchlog.stages.people.rostering import plan_roster
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.people import People
from punchlog.stages.projectors.profile import Profile


def gate(**names):
    names = {number: name.replace("_", " ") for name, number in names.items()}
    return {
        "G": Profile(name="Gate", names=names, names_grew=[(len(names), "2026-01-01T09:00:00")])
    }


def imported(rows, saved=(), machines=None):
    """Returns the plan and the list after it, and checks that the same rows then change nothing."""
    rows = [StaffRow(f"row {at}", **row) for at, row in enumerate(rows, 2)]
    saved, machines = {each.id: each for each in saved}, machines or {}
    plan = plan_import("staff", rows, StaffList(saved, machines), machines)
    after = StaffList(saved | {p.id: p for p in plan.added + plan.changed}, machines)
    again = plan_import("staff", rows, after, machines)
    assert again.added + again.changed + again.renumbered == []
    return plan, after


def test_a_row_completes_the_entry_from_a_machine_and_keeps_its_id_and_zeros():
    machines = gate(Ramesh_K="0202")
    [before] = StaffList({}, machines).everyone
    plan, after = imported([{"number": "202", "name": "Ramesh Kumar"}], machines=machines)
    assert [(p.id, p.number, p.name) for p in after.everyone.values()] == [
        (before, "0202", "Ramesh Kumar")
    ]
    assert plan.added + plan.renumbered + plan.other_names == []


def test_a_blank_cell_changes_nothing_and_nobody_is_removed():
    saved = [Person("a", "7", "Ana", "Store", "2020-01-01"), Person("b", "8", "Ben")]
    plan, after = imported([{"number": "7", "left": "2026-02-01"}], saved)
    assert plan.changed == [Person("a", "7", "Ana", "Store", "2020-01-01", "2026-02-01")]
    assert after.saved["b"] == saved[1]


def test_numbers_on_the_machines_may_cross_those_in_payroll():
    rows = [
        {"number": "1", "machine_number": "2", "name": "Ana"},
        {"number": "2", "machine_number": "1", "name": "Ben"},
    ]
    plan, after = imported(rows, machines=gate(Ana="2", Ben="1"))
    assert (len(plan.renumbered), len(after.everyone), plan.other_names) == (2, 2, [])
    assert [after.number_at("G", staff, "2026-03-01") for staff in "12"] == ["2", "1"]


def test_a_number_on_the_machines_that_was_mistyped_is_corrected():
    saved = [Person("a", "E1", "Ana", numbers=(MachineNumber("2"),))]
    rows = [
        {"number": "E1", "machine_number": "1", "name": "Ana"},
        {"number": "E2", "machine_number": "2", "name": "Ben"},
    ]
    _, after = imported(rows, saved)
    assert [after.number_at("G", staff, "2026-03-01") for staff in "12"] == ["E1", "E2"]


@pytest.mark.parametrize("joiner", ["Ben", "Ana"])
@pytest.mark.parametrize("numbers", [("7", "7"), ("E1", "E2")])
def test_a_number_passes_from_a_leaver_to_a_joiner(joiner, numbers):
    rows = [
        {"number": numbers[0], "machine_number": "7", "name": "Ana", "left": "2026-02-10"},
        {"number": numbers[1], "machine_number": "7", "name": joiner, "joined": "2026-03-01"},
    ]
    _, after = imported(rows, machines=gate(**{joiner: "7"}))
    early, late = (after.person_at("G", "7", day) for day in ("2026-02-01", "2026-03-05"))
    assert (early.left, late.joined, len(after.everyone)) == ("2026-02-10", "2026-03-01", 2)


def test_one_number_for_two_people_at_once_names_both_rows():
    with pytest.raises(UsageError, match="Row 2 and row 3 give the number 7 to two people"):
        imported([{"number": "7", "name": "Ana"}, {"number": "7", "name": "Ben"}])
    rows = [{"number": n, "machine_number": "7", "name": n} for n in ("Ana", "Ben")]
    with pytest.raises(UsageError, match="give 7 on the machines to two people"):
        imported(rows)


def test_plainly_different_names_are_reported():
    rows = [
        {"number": "7", "name": "Ana"},
        {"number": "E8", "machine_number": "8", "name": "Robert"},
        {"number": "9", "name": "Priya Mehta", "joined": "2020-01-01"},
    ]
    saved = [Person("p", "9", "Priya Shah", joined="2020-01-01")]
    plan, _ = imported(rows, saved, gate(Ben="7", Bob="8"))
    assert sorted((each.name, each.machine, each.is_same) for each in plan.other_names) == [
        ("Ben", "Gate", False),
        ("Bob", "Gate", True),
        ("Priya Shah", "", True),
    ]


def test_a_leaver_with_no_date_is_not_added_to_be_absent_for_ever():
    plan, after = imported([{"number": "7", "name": "Ana", "has_left": True}])
    assert (len(plan.undated_leavers), after.everyone) == (1, {})


NIGHT, LEAVE = RosterCell("N", shift="Night"), RosterCell("CL", mark="leave")


def rostered(known, *cells, number="7", name=""):
    days = [(f"2026-03-0{at}", at, cell) for at, cell in enumerate(cells, 1)]
    rows, staff = [RosterRow("", 2, number, name, days)], StaffList(known.saved, {})
    plan = plan_roster("roster", rows, "hr", staff, known, {"2026-03-01"}, {})
    for event in plan.events:
        getattr(known, f"on_{event.__struct_config__.tag}")(event, None)
    return plan


def test_a_later_roster_undoes_its_own_leave_and_no_mark_made_by_hand():
    by_hand = DaysMarked("a", ("2026-03-03", "2026-03-03"), "duty", "Fair", "hr")
    known = People({"a": Person("a", "7", "Ana")}, {"a": [by_hand]})
    rostered(known, LEAVE, LEAVE, LEAVE)
    assert rostered(known, LEAVE, LEAVE, LEAVE).events == []
    rostered(known, LEAVE, NIGHT, NIGHT)
    assert [(each.days, each.mark) for each in known.marks["a"][1:]] == [
        (("2026-03-01", "2026-03-02"), "leave"),
        (("2026-03-02", "2026-03-02"), None),
    ]


def test_a_holiday_that_the_rules_lack_is_a_day_off():
    known, holiday = People({"a": Person("a", "7", "Ana")}), RosterCell("H", is_holiday=True)
    assert rostered(known, holiday, holiday).other_holidays == {"2026-03-02"}
    assert known.rosters["2026-03"].of("a") == {2: "Off"}


@pytest.mark.parametrize(
    ("who", "said"),
    [
        ({"number": "8"}, "8, who is not on the staff list"),
        ({"name": "Ben"}, "that number is Ana Rao's"),
        ({"number": "", "name": "Ana"}, "who may be Ana Rao"),
    ],
)
def test_a_person_in_doubt_is_refused(who, said):
    known = People({"a": Person("a", "7", "Ana Rao"), "b": Person("b", "9", "Ana Ruiz")})
    with pytest.raises(UsageError, match=said):
        rostered(known, NIGHT, **who)
