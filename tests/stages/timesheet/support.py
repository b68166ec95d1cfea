"""Builds timesheets from punches that are typed as text, with no log."""

from collections import defaultdict
from datetime import UTC, datetime

from punchlog.events.attendance import parse_attendance
from punchlog.events.people import DaysMarked, Person, RosterSet
from punchlog.events.punch import Punch
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.corrections import Corrections
from punchlog.stages.projectors.people import People
from punchlog.stages.timesheet.building import TimesheetInput, make_timesheet
from punchlog.stages.timesheet.gathering import MachinePunches

LATER = datetime(2028, 1, 1, tzinfo=UTC)
ONE = Person("one", "1", "One")


def shift(start, end, name="Work", **more):
    return {"name": name, "start": start, "end": end} | more


def punch(text, staff="1"):
    """`text` is like "03-02 09:00", in 2026, and may end with "in" or "out"."""
    day, clock, *key = text.split()
    status = {"in": 0, "out": 1}[key[0]] if key else 255
    return Punch(staff, f"2026-{day}T{(clock + ':00')[:8]}", status, 1)


def machine(serial, punches, zone="UTC"):
    by_day = defaultdict(list)
    for number, each in enumerate(punches, 1):
        by_day[each.time[:10]].append((number, each, "delivered"))

    def read(days):
        return [(day, by_day[day]) for day in days if day in by_day]

    return MachinePunches(serial, serial, zone, Corrections(), read)


def sheet_of(machines, first, last, rules=None, people=None, now=LATER, **more):
    people = people or People({ONE.id: ONE})
    given = TimesheetInput(
        first_day=f"2026-{first}",
        last_day=f"2026-{last}",
        now=now,
        machines=machines,
        staff=StaffList(people.saved, {}),
        people=people,
        rules=None if rules is None else parse_attendance(rules),
        **more,
    )
    return make_timesheet(given)


def days(texts, *shifts, span=None, zone="UTC", rules=None, roster=None, marks=None, **more):
    """One person's rows by day, like "03-02". `texts` are punches with commas between."""
    punches = [punch(text) for text in texts.split(",") if text]
    first, last = span or (punches[0].time[5:10], punches[-1].time[5:10])
    people = People({ONE.id: ONE})
    for day, name in (roster or {}).items():
        month = f"2026-{day[:2]}"
        known = people.rosters[month].of(ONE.id) if month in people.rosters else {}
        known[int(day[3:])] = name
        codes = {chr(64 + n): each for n, each in known.items()}
        row = "".join(chr(64 + n) if n in known else "." for n in range(1, 32))
        people.on_roster_set(RosterSet(month, codes, {ONE.id: row}, "hr"), None)
    for day, mark in (marks or {}).items():
        people.on_days_marked(DaysMarked(ONE.id, (f"2026-{day}",) * 2, mark, "", "hr"), None)
    if shifts or rules is not None:
        rules = {"shift": list(shifts)} | (rules or {})
    sheet = sheet_of([machine("A", punches, zone)], first, last, rules, people, **more)
    return {row.day[5:]: row for row in sheet.days}


def worked(rows):
    """Each day's code and minutes."""
    return {day: (row.code, row.worked_minutes) for day, row in rows.items()}
