"""Days that users of other attendance products have reported as wrong, and the rules' edges."""

from datetime import UTC, datetime

import pytest

from punchlog.events.people import Person
from punchlog.stages.projectors.people import People
from punchlog.stages.timesheet.days import Unread
from punchlog.stages.timesheet.times import wall_of
from tests.stages.timesheet.support import days, machine, punch, sheet_of, shift, worked

OFFICE = shift("09:00", "17:00")
WITH_LUNCH = shift("08:00", "17:00", break_start="12:00", break_end="13:00")
THREE = [shift("06:00", "14:00", "A"), shift("14:00", "22:00", "B"), shift("22:00", "06:00", "C")]


def unread_from(text, **more):
    return [Unread(wall_of(datetime.fromisoformat(text)), float("inf"), "Unread.", "A", **more)]


def test_a_night_that_is_rostered_for_one_day_has_both_punches_on_that_day():
    rows = days("05-24 20:00,05-25 02:00", shift("20:00", "02:00"), roster={"05-24": "Work"})
    assert worked(rows) == {"05-24": ("P", 360), "05-25": ("A", 0)}


def test_an_exit_after_midnight_belongs_to_the_evening_shift_before_it():
    row = days("08-16 15:00,08-17 01:24", shift("15:00", "23:30"))["08-16"]
    assert (row.punches, row.last, row.overtime_minutes) == (2, "01:24:00", 114)


def test_a_night_keeps_its_exit_when_the_next_day_has_another_shift():
    shifts = shift("18:00", "07:00", "Night"), shift("14:00", "20:00", "Day")
    rows = days("07-13 18:30,07-14 07:10", *shifts, roster={"07-13": "Night", "07-14": "Day"})
    assert worked(rows) == {"07-13": ("P", 760), "07-14": ("A", 0)}


@pytest.mark.parametrize("punches", ["", "03-02 15:00"])
def test_a_day_is_pending_until_the_machine_has_been_read_well_past_the_shift(punches):
    def code(read_to):
        asked = {"span": ("03-02", "03-02"), "unread": unread_from(read_to)}
        return days(punches, shift("15:00", "23:30"), **asked)["03-02"].code

    assert code("2026-03-03T01:30") == "?"
    assert code("2026-03-03T08:00") == ("MP" if punches else "A")


def test_short_days_are_absent_or_half_days():
    texts = "03-02 09:00,03-02 10:42,03-03 09:00,03-03 14:00,03-04 09:00,03-04 16:30"
    rules = {"absent_under_minutes": 240, "half_day_under_minutes": 450}
    statuses = [row.status for row in days(texts, OFFICE, rules=rules).values()]
    assert statuses == ["absent", "half_day", "present"]


def test_punches_from_another_zone_are_judged_on_the_shifts_clock():
    asked = {"zone": "Europe/Berlin", "rules": {"zone": "Asia/Kolkata"}}
    row = days("01-12 15:30,01-12 23:30", shift("20:00", "04:00"), **asked)["01-12"]
    assert (row.first, row.worked_minutes, row.overtime_minutes) == ("20:00:00", 480, 0)


@pytest.mark.parametrize(("counts_early", "overtime"), [(True, 300), (False, 180)])
def test_time_outside_the_shift_is_overtime_and_its_break_is_not(counts_early, overtime):
    rules = {"overtime_before_shift": counts_early}
    row = days("03-02 06:00,03-02 20:00", WITH_LUNCH, rules=rules)["03-02"]
    assert (row.worked_minutes, row.overtime_minutes) == (780, overtime)


def test_a_mornings_leave_leaves_no_shortfall_in_the_afternoon():
    asked = {"marks": {"03-02": "leave_first_half"}, "rules": {"absent_under_minutes": 300}}
    row = days("03-02 13:00,03-02 17:00", WITH_LUNCH, **asked)["03-02"]
    assert (row.code, row.worked_minutes, row.late_minutes, row.early_minutes) == ("HL", 240, 0, 0)


@pytest.mark.parametrize("shifts", [[], [OFFICE]])
def test_a_forgotten_exit_is_flagged_and_the_next_day_starts_afresh(shifts):
    rows = days("03-02 09:00,03-03 09:00,03-03 17:00", *shifts)
    assert worked(rows) == {"03-02": ("MP", 0), "03-03": ("P", 480)}
    assert (rows["03-02"].notes, rows["03-02"].expected) == (
        ("missing_exit",),
        "2026-03-02T17:00:00",
    )


def test_a_second_tap_is_ignored_in_pairs():
    row = days("03-02 09:00:00,03-02 09:00:20,03-02 17:00", OFFICE, rules={"hours": "paired"})[
        "03-02"
    ]
    assert (row.status, row.worked_minutes, row.punches) == ("present", 480, 3)


@pytest.mark.parametrize(("entry", "late"), [("08:05", 0), ("08:06", 6), ("09:00", 60)])
def test_lateness_past_the_grace_counts_from_the_start(entry, late):
    row = days(f"03-02 {entry},03-02 16:54", shift("08:00", "17:00", grace_minutes=5))["03-02"]
    assert (row.status, row.late_minutes, row.early_minutes) == ("present", late, 6)


@pytest.mark.parametrize(
    "shifts",
    [
        [shift("06:00", "18:00", break_start="10:00", break_end="14:00")],
        [shift("06:00", "10:00", "Early"), shift("14:00", "18:00", "Late")],
    ],
)
def test_a_split_shift_is_one_day_of_eight_hours(shifts):
    [row] = days("03-02 06:00,03-02 10:00,03-02 14:00,03-02 18:00", *shifts).values()
    assert (row.code, row.worked_minutes, row.overtime_minutes, row.late_minutes) == (
        "P",
        480,
        0,
        0,
    )


@pytest.mark.parametrize(
    ("night", "morning", "minutes"), [("03-28", "03-29", 420), ("10-24", "10-25", 540)]
)
@pytest.mark.parametrize("shifts", [[], [shift("22:00", "06:00")]])
def test_a_night_on_which_the_clocks_change_has_its_true_length(shifts, night, morning, minutes):
    row = days(f"{night} 22:00,{morning} 06:00", *shifts, zone="Europe/Berlin")[night]
    assert (row.worked_minutes, row.overtime_minutes, row.early_minutes) == (minutes, 0, 0)


@pytest.mark.parametrize("shifts", [[], THREE])
def test_nights_stay_together_at_the_ends_of_a_month(shifts):
    nights = "02-28 21:58,03-01 06:02,03-01 21:58,03-02 06:02,03-31 21:58,04-01 06:02"
    rows = worked(days(nights, *shifts, span=("03-01", "03-31")))
    assert {day: each for day, each in rows.items() if each[1]} == {
        "03-01": ("P", 484),
        "03-31": ("P", 484),
    }


@pytest.mark.parametrize("shifts", [[], THREE])
@pytest.mark.parametrize(("forgotten", "note"), [(2, "missing_entry"), (3, "missing_exit")])
def test_a_night_workers_forgotten_punch_spoils_only_its_own_night(shifts, forgotten, note):
    texts = [each for n in range(2, 6) for each in (f"03-0{n} 21:58", f"03-0{n + 1} 06:02")]
    del texts[forgotten]
    rows = days(",".join(texts), *shifts, span=("03-02", "03-05"))
    assert [row.worked_minutes for row in rows.values()] == [484, 0, 484, 484]
    assert rows["03-03"].notes == (note,)


@pytest.mark.parametrize("again", ["09:00:20", "09:01:59", "09:05", "09:40"])
def test_a_second_tap_never_hides_a_forgotten_exit(again):
    row = days(f"03-02 09:00,03-02 {again}")["03-02"]
    assert (row.status, row.last, row.worked_minutes, row.punches) == ("incomplete", "", 0, 2)


def test_an_evening_punch_and_the_next_mornings_are_not_a_night():
    assert worked(days("03-02 18:00,03-03 09:00")) == {"03-02": ("MP", 0), "03-03": ("MP", 0)}
    assert [row.code for row in days("03-02 19:30,03-03 08:55", OFFICE).values()] == ["MP", "MP"]


def test_overtime_into_the_small_hours_stays_with_its_day():
    rows = days("03-02 09:00,03-03 01:00,03-03 09:00,03-03 17:00")
    assert worked(rows) == {"03-02": ("P", 960), "03-03": ("P", 480)}
    assert rows["03-02"].notes == ("long_day",)


def test_a_lunch_break_with_no_exit_is_incomplete_and_a_stray_punch_is_only_noted():
    rows = days("03-02 09:00,03-02 13:00,03-02 14:00,03-03 09:00,03-03 13:00,03-03 17:00")
    assert [(row.code, row.notes) for row in rows.values()] == [
        ("MP", ("missing_punch",)),
        ("P", ("odd_punches",)),
    ]


@pytest.mark.parametrize("rest", [30, 60, 90])
def test_a_break_that_was_punched_is_not_taken_off_twice(rest):
    back = f"{12 + rest // 60}:{rest % 60:02}"
    texts, rules = f"03-02 08:00,03-02 12:00,03-02 {back},03-02 17:00", {"hours": "paired"}
    for its_shift in (WITH_LUNCH, shift("08:00", "17:00", break_minutes=60)):
        assert days(texts, its_shift, rules=rules)["03-02"].worked_minutes == 540 - max(rest, 60)


def test_twelve_hour_nights_are_told_from_days_however_long_the_run():
    texts = [
        f"03-{n + d:02} {clock}" for n in range(1, 30) for d, clock in ((0, "19:55"), (1, "08:05"))
    ]
    for shifts in ([], [shift("08:00", "20:00", "Day"), shift("20:00", "08:00", "Night")]):
        rows = days(",".join(texts), *shifts, span=("03-15", "03-16"))
        assert [(row.first, row.worked_minutes) for row in rows.values()] == [("19:55:00", 730)] * 2


def test_a_shift_of_a_whole_day_is_kept_together():
    rows = days("03-02 07:55,03-03 08:05,03-04 07:58,03-05 08:01", shift("08:00", "08:00"))
    assert [row.worked_minutes for row in rows.values()] == [1450, 0, 1443, 0]


def test_days_off_holidays_and_marks():
    rules = {"weekly_off": ["sunday", "2nd Sat"], "holidays": ["2026-03-10"]}
    asked = {
        "marks": {"03-09": "leave", "03-10": "leave", "03-11": "duty"},
        "roster": {"03-12": "Off", "03-15": "Work"},
        "span": ("03-07", "03-15"),
    }
    rows = days("03-08 10:00,03-08 20:00", OFFICE, rules=rules, **asked)
    assert " ".join(row.code for row in rows.values()) == "A WOP L H OD WO A WO A"
    assert (rows["03-08"].worked_minutes, rows["03-08"].overtime_minutes) == (600, 0)


def test_today_and_later_days_are_pending():
    asked = {"span": ("03-01", "03-03"), "now": datetime(2026, 3, 2, 12, tzinfo=UTC)}
    assert [row.code for row in days("03-02 09:00", OFFICE, **asked).values()] == ["A", "?", "?"]


def test_a_held_punch_makes_only_its_own_persons_day_pending():
    def code(staff):
        unread = unread_from("2026-03-02T20:00", staff=(staff,))
        return days("03-02 09:00,03-02 17:00", OFFICE, unread=unread)["03-02"].code

    assert (code("1"), code("2")) == ("?", "P")


def test_a_forgotten_entry_is_not_lateness_when_a_break_was_punched():
    row = days("03-02 12:45,03-02 13:15,03-02 17:00", OFFICE)["03-02"]
    assert (row.notes, row.late_minutes, row.expected) == (
        ("missing_entry",),
        0,
        "2026-03-02T09:00:00",
    )


def test_nobody_is_absent_before_the_first_machine_was_added():
    rows = days("", OFFICE, span=("03-01", "03-03"), records_begin="2026-03-03")
    assert [row.code for row in rows.values()] == ["?", "?", "A"]


@pytest.mark.parametrize(
    ("shifts", "times"),
    [
        ([], ("08:54", "20:30")),
        ([], ("19:55", "08:05")),
        ([shift("08:00", "20:00", "Day"), shift("20:00", "08:00", "Night")], ("19:57", "08:03")),
        ([shift("08:00", "20:00", "Day"), shift("20:00", "08:00", "Night")], ("07:57", "20:03")),
    ],
)
@pytest.mark.parametrize("forgotten", [0, 5, 11])
def test_one_forgotten_punch_does_not_swap_day_and_night_for_a_week(shifts, times, forgotten):
    is_night = times[0] > times[1]
    texts = [
        t
        for n in range(5, 11)
        for t in (f"10-{n:02} {times[0]}", f"10-{n + is_night:02} {times[1]}")
    ]
    del texts[forgotten]
    rows = days(",".join(texts), *shifts, span=("10-05", "10-10"))
    assert [row.code == "MP" for row in rows.values()] == [n == forgotten // 2 for n in range(6)]
    assert {row.first[:5] for row in rows.values() if row.code == "P"} == {times[0]}


def test_a_day_workers_exit_and_next_entry_are_no_night():
    texts = "10-05 08:54,10-05 19:00,10-06 19:00,10-07 08:54,10-08 08:54,10-08 19:00"
    notes = [row.notes for row in days(texts).values()]
    assert notes == [(), ("missing_entry",), ("missing_exit",), ()]


def test_nights_that_begin_around_midnight_each_have_a_day():
    texts = "10-05 23:55,10-06 08:02,10-07 00:03,10-07 08:02,10-07 23:56,10-08 08:01"
    assert worked(days(texts)) == {"10-05": ("P", 487), "10-06": ("P", 479), "10-07": ("P", 485)}


def test_the_rest_of_a_night_whose_entry_was_forgotten_stays_with_that_night():
    clocks = ((0, "20:00"), (1, "01:33"), (1, "02:00"), (1, "08:00"))
    texts = [f"10-{n + later:02} {clock}" for n in (5, 6, 7) for later, clock in clocks]
    del texts[4]
    rows = days(",".join(texts))
    assert [(day, row.is_exception) for day, row in rows.items()] == [
        ("10-05", False),
        ("10-06", True),
        ("10-07", False),
    ]


def test_half_a_days_leave_that_was_worked_or_missed():
    marks = dict.fromkeys(("03-02", "03-03"), "leave_first_half")
    rows = days("03-02 08:00,03-02 17:00", WITH_LUNCH, marks=marks, span=("03-02", "03-03"))
    assert worked(rows) == {"03-02": ("P", 480), "03-03": ("HLA", 0)}
    assert (rows["03-02"].overtime_minutes, rows["03-02"].notes) == (0, ("punched_on_leave",))


def test_a_short_call_out_is_added_to_the_day():
    row = days("03-02 09:00,03-02 17:00,03-02 23:00,03-02 23:40", OFFICE)["03-02"]
    assert (row.code, row.worked_minutes, row.overtime_minutes, row.early_minutes) == (
        "P",
        520,
        40,
        0,
    )


def test_a_leaver_keeps_the_end_of_their_last_night():
    leaver, joiner = (
        Person("a", "1", "Asha", left="2026-10-06"),
        Person("b", "1", "Bilal", joined="2026-10-07"),
    )
    punches = list(map(punch, ("10-06 22:00", "10-07 06:00", "10-07 09:00", "10-07 17:00")))
    sheet = sheet_of(
        [machine("A", punches)], "10-06", "10-07", people=People({"a": leaver, "b": joiner})
    )
    assert [(row.name, row.worked_minutes) for row in sheet.days] == [("Asha", 480), ("Bilal", 480)]


def test_a_night_in_progress_is_one_period_after_its_break():
    asked = {"rules": {"hours": "paired"}, "now": datetime(2026, 3, 3, 2, tzinfo=UTC)}
    rows = days("03-02 21:58,03-03 01:00,03-03 01:30", shift("22:00", "06:00"), **asked)
    assert (rows["03-02"].punches, rows["03-02"].worked_minutes) == (3, 182)
