"""What must hold of any punches at all, and of any ordinary working month."""

from collections import Counter
from datetime import date, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from punchlog.events.people import Person
from punchlog.events.punch import Punch
from punchlog.stages.projectors.people import People
from tests.stages.timesheet.support import machine, sheet_of, shift

START = datetime(2026, 3, 20)
FIRST, LAST = "03-15", "05-15"
SHIFTS = [shift("06:00", "14:00", "A"), shift("14:00", "22:00", "B"), shift("22:00", "06:00", "C")]
RULES = st.sampled_from(
    [
        None,
        {},
        {"weekly_off": ["Sun"], "holidays": ["2026-03-25"], "shift": SHIFTS},
        {"hours": "paired", "half_day_under_minutes": 300, "shift": [shift("20:00", "08:00")]},
    ]
)
GAPS = st.sampled_from([0, 1, 30, 240, 480, 715, 725, 900, 960, 1440]) | st.integers(0, 1700)


@st.composite
def punches(draw):
    """Any punches of one person, over days on which Berlin's clocks change."""
    time, found = START, []
    for gap, status in draw(
        st.lists(st.tuples(GAPS, st.sampled_from([0, 1, 255])), min_size=5, max_size=40)
    ):
        time += timedelta(minutes=gap)
        found.append(Punch("1", time.isoformat(), status, 1))
    return list(dict.fromkeys(found))


def sheet(found, rules, first=FIRST, last=LAST, **more):
    return sheet_of([machine("A", found, "Europe/Berlin")], first, last, rules, **more)


@given(punches(), RULES, st.integers(0, 20))
def test_each_punch_counts_on_one_day_wherever_the_reports_are_cut(found, rules, cut):
    last, first = (f"{START + timedelta(days=cut + n):%m-%d}" for n in (0, 1))
    parts = [
        sheet(found, rules, last=last, explains=True),
        sheet(found, rules, first, explains=True),
    ]
    counted = Counter(p.id for part in parts for day in part.explained for p in day.punches)
    assert (len(counted), set(counted.values())) == (len(found), {1})
    assert sum(day.punches for part in parts for day in part.days) == len(found)
    assert parts[0].days + parts[1].days == sheet(found, rules).days


@given(punches(), RULES, st.randoms(use_true_random=False))
def test_the_order_of_arrival_and_the_machine_change_nothing(found, rules, random):
    mixed = random.sample(found, len(found))
    machines = [machine(serial, mixed[n::3], "Europe/Berlin") for n, serial in enumerate("CAB")]
    assert sheet_of(machines, FIRST, LAST, rules) == sheet(found, rules)


@given(
    punches(), RULES.filter(lambda rules: rules is not None), st.integers(0, 5), st.integers(0, 9)
)
def test_day_totals_add_up_to_the_days_employed(found, rules, before, after):
    joined = START.date() - timedelta(days=before)
    left = date.fromisoformat(found[-1].time[:10]) + timedelta(days=after)
    people = People({"one": Person("one", "1", joined=str(joined), left=str(left))})
    made = sheet(found, rules, last="05-31", people=people)
    [totals] = made.people
    kinds = ("present", "half_day", "absent", "leave", "off", "holiday", "incomplete", "pending")
    outside = [day for day in made.days if "not_employed" in day.notes]
    assert sum(getattr(totals, kind) for kind in kinds) == (left - joined).days + 1 + len(outside)
    assert all(day.punches for day in outside)
    assert totals.worked_minutes == sum(day.worked_minutes for day in made.days)
    assert min(day.worked_minutes for day in made.days) >= 0


@given(st.sampled_from([None, {"shift": SHIFTS}]), st.randoms(use_true_random=False))
def test_a_month_of_rotating_shifts_gives_back_each_day_as_it_was_worked(rules, random):
    """A forgotten punch may spoil its own day, and no other."""
    found, truth, forgot = [], {}, random.randrange(28)
    for week in range(4):
        hour = random.choice([6, 14, 22])
        for n in range(week * 7, week * 7 + 6):
            day = datetime(2026, 4, 1) + timedelta(days=n)
            entry = day + timedelta(hours=hour, minutes=random.randint(-20, 20))
            times = [entry, day + timedelta(hours=hour + 8, minutes=random.randint(-10, 120))]
            if n == forgot:
                del times[random.randrange(2)]
            else:
                truth[str(day.date())] = (times[1] - entry).seconds // 60
            times += [each + timedelta(seconds=30) for each in times if random.random() < 0.1]
            found += [Punch("1", each.isoformat(), 0, 1) for each in times]
    rows = sheet(found, rules, "04-01", "04-30").days
    assert {row.day: row.worked_minutes for row in rows if row.code == "P"} == truth
    assert sum(row.code == "MP" for row in rows) == 24 - len(truth)
