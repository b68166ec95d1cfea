"""Reads Odoo back: a punch is there if one of its person's records covers its time.

So HR may correct a record freely, and only a change that leaves a punch out is a difference.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from punchlog.events.attendance_records import SupportsAttendanceRecords, Times
from punchlog.events.delivery import StoredPunch
from punchlog.events.punch import without_zeros
from punchlog.events.readback import MachineLookup

# No record is longer.
_REACH = 2 * 86400


async def look_up(
    odoo: SupportsAttendanceRecords, machines: Sequence[MachineLookup]
) -> list[StoredPunch]:
    """Returns each punch that a record covers. If its record was edited, it has that one's time."""
    punches = [
        (machine.serial, punch, datetime.fromisoformat(punch.time))
        for machine in machines
        for punch in machine.punches
    ]
    if not punches:
        return []
    instants = [int(time.timestamp()) for _, _, time in punches]
    first, last = min(instants) - _REACH, max(instants) + _REACH
    # The badge may have been changed or given to another since, so the records that were written
    # say whose the punches are too.
    written, employees = defaultdict(list), defaultdict(set)
    for each in await odoo.written.load(first, last):
        written[without_zeros(each.badge)].append(each)
        employees[without_zeros(each.badge)].add(each.employee)
    for badge, employee in (await odoo.employees({p.staff for _, p, _ in punches})).items():
        employees[without_zeros(badge)].add(employee)
    ids = [each.id for its in written.values() for each in its]
    records = await odoo.records(set[int]().union(*employees.values()), first, last, ids)
    by_id, by_employee = (
        {each.id: each.times for each in records},
        defaultdict[int, list[Times]](list),
    )
    for record in records:
        by_employee[record.employee].append(record.times)
    found = []
    for (serial, punch, time), instant in zip(punches, instants, strict=True):
        bare, shown = without_zeros(punch.staff), punch.time
        if not any(t.covers(instant) for e in employees[bare] for t in by_employee[e]):
            edited = [
                by_id[w.id] for w in written[bare] if w.times.covers(instant) and w.id in by_id
            ]
            if not edited:
                continue
            ends = edited[0].check_in, edited[0].end
            nearest = min(ends, key=lambda end: abs(end - instant))
            # A record that was moved to another employee may still have the punch's time.
            nearest += nearest == instant
            shown = datetime.fromtimestamp(nearest, UTC).astimezone(time.tzinfo).isoformat()
        found.append(StoredPunch(punch.id, serial, punch.staff, shown, str(punch.status)))
    return found
