"""A company's punches on their way out: in order of arrival, by search, and as a CSV file."""

import re
from collections import Counter
from collections.abc import AsyncIterator
from datetime import date, timedelta

from msgspec import Struct
from msgspec.structs import replace

from punchlog.adapters.destinations.csv_rows import COLUMNS, as_text, cells, csv_text
from punchlog.events.company import Arrival, PunchesListed
from punchlog.events.delivery import PublicPunch, public_punches
from punchlog.events.failures import UsageError
from punchlog.events.punch import Punch
from punchlog.events.spans import has
from punchlog.pipeline.hub.company import CompanyApp
from punchlog.pipeline.hub.hub import Hub
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.hub.access import Actor, NotFound, branch_meant, company_meant, machine_meant
from punchlog.stages.hub.connectors import check_days
from punchlog.stages.hub.uploads import only_here

_LINES_AT_ONCE = 200


class Found(Struct, gc=False):
    serial: str
    punch: PublicPunch
    state: str = ""


class Query(Struct, frozen=True):
    company: str
    # None means all its machines, also those that it no longer has.
    serials: list[str] | None
    days: Selection
    staff: str


def query_of(
    hub: Hub, actor: Actor, company: str, days: Selection, branch: str, staff: str
) -> Query:
    """`days.serial` names a machine. Raises `UsageError`."""
    fleet, serials = hub.fleet, None
    check_days(days.first_day, days.last_day)
    owners = (
        {company_meant(fleet, actor, company).id}
        if company or not (branch or days.serial)
        else set()
    )
    if branch:
        place = branch_meant(fleet, actor, branch)
        serials = [row.serial for row in fleet.machines.values() if row.branch == place.id]
        owners.add(place.company)
    if days.serial:
        row = machine_meant(fleet, actor, days.serial)
        serials = [row.serial] if serials is None or row.serial in serials else []
        owners.add(row.company)
    if len(owners) > 1:
        raise NotFound("That company, branch and machine do not belong together.")
    return Query(owners.pop(), serials, replace(days, serial=""), staff.strip())


async def matching(hub: Hub, query: Query) -> AsyncIterator[list[Found]]:
    """A month of one machine at a time."""
    app = hub.companies[query.company]
    for serial in sorted(app.journals) if query.serials is None else query.serials:
        journal = app.log_of(serial)
        kept = only_here(journal.state.ledger)
        async for rows in journal.recorded(query.days):
            rows = [row for row in rows if row[1].staff == query.staff] if query.staff else rows
            public = public_punches(serial, journal.state.profile.zone, [row[1] for row in rows])
            states = ("kept" if has(kept, number) else state for number, _, state in rows)
            yield [Found(serial, *each) for each in zip(public, states, strict=True)]


class Search(Struct):
    # The latest first.
    found: list[Found]
    total: int
    # Every day of the range, in order.
    per_day: dict[str, int]


async def search(hub: Hub, query: Query, skip: int = 0, count_max: int = 100) -> Search:
    """Both days must be given."""
    first, last = (date.fromisoformat(day) for day in (query.days.first_day, query.days.last_day))
    if (last - first).days > 366:
        raise UsageError("Search a year at most. The CSV file has no such limit.")
    days = [str(first + timedelta(days=n)) for n in range((last - first).days + 1)]
    app, wanted = hub.companies[query.company], skip + count_max
    counted = None
    if query.serials is None and not query.staff:
        # The counts are at hand, so only the days of this page need be read.
        await app.list_arrivals()
        counted = {day: app.pc.state.feed.per_day.get(day, 0) for day in days}
        so_far, first_day = 0, days[-1]
        for first_day in reversed(days):
            if (so_far := so_far + counted[first_day]) >= wanted:
                break
        query = replace(query, days=replace(query.days, first_day=first_day))
    per_day, found = Counter[str](), list[Found]()
    async for lot in matching(hub, query):
        per_day.update(each.punch.time[:10] for each in lot)
        found += lot
        if len(found) > 2 * wanted:
            found = _latest(found)[:wanted]
    counts = {day: max(per_day[day], counted[day] if counted else 0) for day in days}
    return Search(_latest(found)[skip:wanted], sum(counts.values()), counts)


def _latest(found: list[Found]) -> list[Found]:
    return sorted(found, key=lambda each: (each.punch.time[:19], each.punch.id), reverse=True)


async def as_csv(hub: Hub, query: Query) -> AsyncIterator[bytes]:
    """Punches that are held or dismissed are not for payroll, and are left out."""
    yield csv_text([(*COLUMNS, "branch", "machine_name")]).encode()
    async for lot in matching(hub, query):
        if lot:
            row = hub.fleet.machines.get(lot[0].serial)
            is_ours = row and row.company == query.company
            names = (hub.fleet.branches[row.branch].name, row.name) if row and is_ours else ("", "")
            tail = tuple(map(as_text, names))
            kept = (each for each in lot if each.state not in ("held", "dismissed"))
            yield csv_text((*cells(each.serial, each.punch), *tail) for each in kept).encode()


async def arrived_after(app: CompanyApp, cursor: str, count_max: int) -> tuple[list[Found], str]:
    """The next punches, and the cursor after them: a line of the listing, and a place in it."""
    await app.list_arrivals()
    parts = re.fullmatch(r"([1-9]\d{0,11})-(\d{1,9})", cursor or "1-0", re.ASCII)
    if parts is None or int(parts[1]) > app.pc.head[0] + 1:
        raise UsageError("That is not a cursor of this company. Give `next` of the last answer.")
    number, skip = int(parts[1]), int(parts[2])
    wanted: list[tuple[str, Arrival]] = []
    room, end = count_max, app.pc.head[0] + 1
    while room and number < end:
        lines = await app.pc.lines_from(number, min(_LINES_AT_ONCE, end - number))
        start, number = number, min(number + _LINES_AT_ONCE, end)
        for line in lines:
            if isinstance(line.event, PunchesListed):
                skipped = skip if line.n == start else 0
                taken = _take(line.event, skipped, room, wanted)
                if not (room := room - taken):
                    number, skip = line.n, skipped + taken
                    break
        else:
            skip = 0
    return await _fetch(app, wanted), f"{number}-{skip}"


def _take(listed: PunchesListed, skip: int, room: int, wanted: list[tuple[str, Arrival]]) -> int:
    taken = 0
    for serial, arrival in listed.rows:
        first = arrival.first + skip
        last = min(arrival.last, first + room - taken - 1)
        skip = max(first - arrival.last - 1, 0)
        if first <= last:
            wanted.append((serial, replace(arrival, first=first, last=last)))
            taken += last - first + 1
    return taken


async def _fetch(app: CompanyApp, wanted: list[tuple[str, Arrival]]) -> list[Found]:
    days: dict[str, set[str]] = {}
    for serial, arrival in wanted:
        days.setdefault(serial, set()).add(arrival.day)
    punches: dict[str, dict[int, Punch]] = {}
    for serial, names in days.items():
        at_hand = (await app.log_of(serial).days_at_hand(names)).values()
        # Shifted ones come last, and so take the place of their originals.
        known = punches[serial] = {}
        for recorded in (entry for day in at_hand for entry in day.recorded):
            known.update(enumerate(recorded.punches, recorded.first))
        for shifted in (entry for day in at_hand for entry in day.shifted):
            known.update(enumerate(shifted.punches, shifted.first))
    found = []
    for serial, arrival in wanted:
        numbers, known = range(arrival.first, arrival.last + 1), punches[serial]
        rows = [known[number] for number in numbers if number in known]
        zone = app.log_of(serial).state.profile.zone
        found += [Found(serial, punch) for punch in public_punches(serial, zone, rows)]
    return found
