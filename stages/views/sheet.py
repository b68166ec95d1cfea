"""The daily sheet: each person's first and last punch of each day. It applies no payroll rules."""

from collections.abc import Iterable, Mapping
from itertools import chain

from msgspec import Struct

from punchlog.events.punch import own_spellings
from punchlog.stages.views.register import Row


class PersonDay(Struct):
    name: str
    staff: str
    day: str
    first: str
    # Empty on a day with a single punch.
    last: str
    punches: int


def daily_sheet(machines: Iterable[tuple[Mapping[str, str], Iterable[Row]]]) -> list[PersonDay]:
    """Takes each machine's names and rows. Held and dismissed punches are not attendance.

    A staff number is one person on all machines, unless two machines give it different names.
    """
    machines = list(machines)
    any_name = {
        staff: name for staff, name in chain(*(names.items() for names, _ in machines)) if name
    }
    spellings: dict[tuple[str, str], str] = {}
    times: dict[tuple[str, str, str], list[str]] = {}
    for names, rows in machines:
        spelt = own_spellings(names or any_name)
        for _, punch, state in rows:
            if state not in ("held", "dismissed"):
                staff = spelt(punch.staff)
                name = names.get(staff) or any_name.get(staff, "")
                name = spellings.setdefault((name.casefold(), staff), name)
                times.setdefault((name, staff, punch.time[:10]), []).append(punch.time[11:])
    sheet = [
        PersonDay(name, staff, day, min(each), max(each) if len(each) > 1 else "", len(each))
        for (name, staff, day), each in times.items()
    ]
    return sorted(sheet, key=lambda row: (not row.name, row.name.casefold(), row.staff, row.day))
