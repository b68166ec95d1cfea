"""A month's timesheet, for 120 people and for 6,850.

The offices are those of `factories.py`, with three shifts, four punches a day and forgotten
punches. Each command is a whole process on a copy, with the files in the system's memory. Times
are wall time: the median of five in the small factory, and one run in the others.

The month is also made for 1,370 people. The CPU time per person, less that of starting, must not
grow from there to 6,850.
"""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

from python_calamine import CalamineWorkbook

from tests.bench.factories import HUGE_FACTORY, MIDDLING_FACTORY, MONTH, MONTH_DAYS, SMALL_FACTORY
from tests.bench.measuring import Figure, cost_of
from tests.bench.offices import KEPT_IN

GROWTH_MAX = 1.3
# The seconds that a month may take, and that its workbook may.
TARGETS = {SMALL_FACTORY: (0.4, 0.4), MIDDLING_FACTORY: (None, None), HUGE_FACTORY: (4, 8)}
REPORT = ("report", "--month", MONTH)


def run():
    per_person = {}
    for each, targets in TARGETS.items():
        made = each.made()
        with TemporaryDirectory(dir=KEPT_IN) as folder:
            factory = made.copy(Path(folder) / "data")
            per_person[each] = yield from a_month(factory, *targets)
            if each is not MIDDLING_FACTORY:
                yield from mending(factory)
    for name, seconds in per_person[HUGE_FACTORY].items():
        growth = seconds / per_person[MIDDLING_FACTORY][name]
        yield Figure(f"{name}: per person, against a fifth", growth, "x", at_most=GROWTH_MAX)


def median_cost(factory, *arguments):
    runs = 5 if factory.people == SMALL_FACTORY.people else 1
    costs = [cost_of(factory.punchlog.command(*arguments)) for _ in range(runs)]
    return sorted(costs, key=lambda cost: cost.seconds)[runs // 2]


def figure(factory, name, cost, at_most=None):
    used = f"{cost.cpu_seconds:.2f} s of CPU, {cost.peak_mib:.0f} MiB"
    return Figure(f"{factory.people:,} people: {name} ({used})", cost.seconds, "s", at_most)


def a_month(factory, at_most, workbook_at_most):
    """Yields the figures, and returns each command's CPU time per person."""
    book, days = factory.root.parent / "month.xlsx", factory.root.parent / "days.csv"
    start = median_cost(factory, "report", "--help").cpu_seconds
    commands = {
        "report": ((), at_most),
        "report --json": (("--json",), at_most),
        "report, as CSV": (("--out", days), at_most),
        "report, as a workbook": (("--out", book), workbook_at_most),
    }
    per_person = {}
    for name, (options, target) in commands.items():
        cost = median_cost(factory, *REPORT, *options)
        per_person[name] = (cost.cpu_seconds - start) / factory.people
        yield figure(factory, name, cost, target)
    check_answers(factory, book, days)
    return per_person


def check_answers(factory, book, days):
    with days.open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["Staff number"], row["Shift"], row["Status"]) for row in csv.DictReader(file)]
    assert len(rows) == factory.people * MONTH_DAYS
    shifts = {(staff, shift) for staff, shift, status in rows if status == "Present"}
    assert shifts == {(factory.staff(n), factory.shift_of(n)) for n in range(factory.people)}
    statuses = [status for _, _, status in rows]
    assert 0.005 < statuses.count("Missing punch") / len(rows) < 0.02
    assert "Pending" not in statuses
    with CalamineWorkbook.from_path(book) as opened:
        headings, *totals = opened.get_sheet_by_name("Totals", load_merged_cells=False).to_python()
    assert sum(row[headings.index("Absent")] for row in totals) == statuses.count("Absent")


def mending(factory):
    punchlog, staff = factory.punchlog, factory.staff(0)
    yield figure(factory, "people list", median_cost(factory, "people", "list"))
    day, reason = f"{MONTH}-15", ("--reason", "A benchmark")
    cost = cost_of(punchlog.command("punch", "add", staff, f"{day} 19:30", *reason))
    yield figure(factory, "punch add", cost)
    one_day = ("report", "--from", day, "--to", day, "--staff", staff)
    [added] = punchlog.json(*one_day)["corrections"]
    cost = cost_of(punchlog.command("punch", "void", added["id"], *reason))
    yield figure(factory, "punch void", cost)
    assert "voided" in [each["kind"] for each in punchlog.json(*one_day)["corrections"]]
