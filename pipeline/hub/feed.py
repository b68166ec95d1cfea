"""A company's punches in the order in which they arrived, for the read API."""

import re

from msgspec.structs import replace

from punchlog.events.company import Arrival, PunchesListed
from punchlog.events.delivery import PublicPunch, public_punches
from punchlog.events.failures import UsageError
from punchlog.pipeline.hub.company import CompanyApp

_LINES_AT_ONCE = 200

# Serial and punch.
Arrived = list[tuple[str, PublicPunch]]


async def arrived_after(app: CompanyApp, cursor: str, count_max: int) -> tuple[Arrived, str]:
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


async def _fetch(app: CompanyApp, wanted: list[tuple[str, Arrival]]) -> Arrived:
    places: dict[str, list[int]] = {}
    for place, (serial, _) in enumerate(wanted):
        places.setdefault(serial, []).append(place)
    lots: dict[int, list[PublicPunch]] = {}
    for serial, its_places in places.items():
        log, arrivals = app.log_of(serial), {place: wanted[place][1] for place in its_places}
        known = await log.punches_of({arrival.day for arrival in arrivals.values()})
        for place, arrival in arrivals.items():
            # Damage to the log may have taken some.
            rows = [known[n] for n in range(arrival.first, arrival.last + 1) if n in known]
            lots[place] = public_punches(serial, log.state.profile.zone, rows)
    return [(serial, punch) for place, (serial, _) in enumerate(wanted) for punch in lots[place]]
