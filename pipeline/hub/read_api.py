"""The read API, which gives programs a company's punches in return for a bearer token.

It pages through them in the order in which they arrived. That order is the listing: the
`PunchesListed` lines of the company's own log. A cursor is LINE-SKIP-CHECK: the line to go on from,
how many of its punches were read already, and a hash.

For example, line 7 lists three punches of one machine and then two of another. A first page of four
ends with the cursor 7-4-CHECK, and the next page begins with the fifth punch of line 7.

The check fails once the listing before the cursor differs from the one that the client read, as
after a restore. Going on could skip punches, and going back would repeat some, so the client is
told that its cursor is stale.
"""

import hmac
import re
from hashlib import blake2b

from msgspec import to_builtins
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from punchlog.events.delivery import PublicPunch, public_punches
from punchlog.events.failures import UsageError
from punchlog.events.fleet import Token
from punchlog.events.hub import Arrival, PunchesListed
from punchlog.pipeline.http_requests import HttpRefusal
from punchlog.pipeline.hub import punches
from punchlog.pipeline.hub.company import HubCompany
from punchlog.pipeline.hub.endpoints import json_route
from punchlog.pipeline.hub.hub import Hub
from punchlog.stages.hub import tables
from punchlog.stages.hub.access import Actor, is_shut_out
from punchlog.stages.ingest.waiting import Selection

_LINES_AT_ONCE = 200
# Each punch with its machine's serial.
Arrived = list[tuple[str, PublicPunch]]
PAGE_PUNCHES = 1000
PAGE_PUNCHES_MAX = 10_000


class StaleCursor(UsageError):
    """The listing has changed since the cursor was given, so the client must start again."""

    def __init__(self) -> None:
        super().__init__(
            "The hub was restored, or has lost part of a log, since it gave this cursor. "
            "Start again with no `after`, and drop each punch whose `id` you have."
        )


def routes(hub: Hub) -> list[Route]:
    """Returns the routes of the API that other programs read with a token."""
    return [
        json_route(hub, "GET", "/api/punches", _punches),
        json_route(hub, "GET", "/api/punches.csv", _csv),
        json_route(hub, "GET", "/api/missing", _missing),
        json_route(hub, "GET", "/api/machines", _machines),
    ]


async def arrived_after(company: HubCompany, cursor: str, count_max: int) -> tuple[Arrived, str]:
    """Returns the punches that follow `cursor`, and the cursor after them. Raises `UsageError`."""
    await company.list_arrivals()
    # This is read first, so that a listing which restarts meanwhile makes the new cursor stale.
    restarted = max(company.system_log.state.feed.restarted_at.values(), default=0)
    number, skip = await _parse_cursor(company, cursor, restarted) if cursor else (1, 0)
    found, number, skip = await _page(company, number, skip, count_max)
    return found, f"{number}-{skip}-{await _cursor_check(company, number, skip, restarted)}"


async def _parse_cursor(company: HubCompany, cursor: str, restarted: int) -> tuple[int, int]:
    """Validates a cursor, and returns its line number and the count of punches to skip there."""
    parts = re.fullmatch(r"([1-9]\d{0,11})-(\d{1,9})(?:-([0-9a-f]{12}))?", cursor, re.ASCII)
    if parts is None or (not parts[3] and int(parts[1]) > company.system_log.head[0] + 1):
        raise UsageError("That is not a cursor of this company. Give `next` of the last answer.")
    number, skip = int(parts[1]), int(parts[2])
    if parts[3]:
        check = await _cursor_check(company, number, skip, restarted)
        is_current = parts[3] == check and number <= company.system_log.head[0] + 1
    else:
        # The first release gave cursors with no check.
        is_current = not restarted and not any(
            journal.state.readback.has_ever_lacked for journal in company.journals.values()
        )
    if not is_current:
        raise StaleCursor
    return number, skip


async def _cursor_check(company: HubCompany, number: int, skip: int, restarted: int) -> str:
    """Returns a cursor's check: a hash of the last line read, and of the listing's last restart.

    That line's checksum covers all the lines before it.
    """
    log, last_read = company.system_log, number if skip else number - 1
    head, head_sum = log.head
    lines = await log.lines_from(last_read, 1) if 0 < last_read < head else []
    checksum = head_sum if last_read == head else "".join(line.sum for line in lines)
    return blake2b(f"{checksum} {restarted}".encode(), digest_size=6).hexdigest()


async def _page(
    company: HubCompany, number: int, skip: int, count_max: int
) -> tuple[Arrived, int, int]:
    """Returns up to `count_max` punches from a position, and the line and skip that follow them."""
    restarted_at = company.system_log.state.feed.restarted_at
    wanted: list[tuple[str, Arrival]] = []
    room, end = count_max, company.system_log.head[0] + 1
    while room and number < end:
        lines = await company.system_log.lines_from(number, min(_LINES_AT_ONCE, end - number))
        start, number = number, min(number + _LINES_AT_ONCE, end)
        for line in lines:
            if isinstance(line.event, PunchesListed):
                skipped = skip if line.n == start else 0
                rows = [row for row in line.event.rows if line.n > restarted_at.get(row[0], 0)]
                taken = _take(rows, skipped, room, wanted)
                if not (room := room - taken):
                    number, skip = line.n, skipped + taken
                    break
        else:
            skip = 0
    return await _fetch(company, wanted), number, skip


def _take(
    rows: list[tuple[str, Arrival]], skip: int, room: int, wanted: list[tuple[str, Arrival]]
) -> int:
    """Adds to `wanted` up to `room` punches of `rows`, after the first `skip`. Returns how many."""
    taken = 0
    for serial, arrival in rows:
        first = arrival.first + skip
        last = min(arrival.last, first + room - taken - 1)
        skip = max(first - arrival.last - 1, 0)
        if first <= last:
            wanted.append((serial, replace(arrival, first=first, last=last)))
            taken += last - first + 1
    return taken


async def _fetch(company: HubCompany, wanted: list[tuple[str, Arrival]]) -> Arrived:
    """Reads the wanted punches from the machines' logs, and returns them in the listing's order."""
    indexes_of: dict[str, list[int]] = {}
    for index, (serial, _) in enumerate(wanted):
        indexes_of.setdefault(serial, []).append(index)
    fetched: dict[int, list[PublicPunch]] = {}
    payroll_numbers = company.logs.numbers_to_send(company.sender.settings)
    for serial, indexes in indexes_of.items():
        log, arrivals = company.log_of(serial), {index: wanted[index][1] for index in indexes}
        known = await log.punches_of({arrival.day for arrival in arrivals.values()})
        for index, arrival in arrivals.items():
            # Damage to the log may have destroyed some of the listed punches.
            numbers, voided = range(arrival.first, arrival.last + 1), log.state.corrections.voided
            rows = [known[n] for n in numbers if n in known and n not in voided]
            public = public_punches(serial, log.state.profile.zone, rows)
            fetched[index] = payroll_numbers.applied(serial, public)
    return [(wanted[index][0], punch) for index in sorted(fetched) for punch in fetched[index]]


def working_token(hub: Hub, given: str, *, is_for_metrics: bool = False) -> Token | None:
    """Returns the token whose secret text this is, unless its company is archived.

    A token of no company reads only metrics, so it is found only with `is_for_metrics`.
    """
    digest = hub.vault.digest(given.strip())
    for token in hub.fleet.tokens.values():
        is_given = hmac.compare_digest(hub.vault.get(token.secret), digest)
        if is_given and not is_shut_out(hub.fleet, token.company):
            return token if token.company or is_for_metrics else None
    return None


def bearer_token(hub: Hub, request: Request, *, is_for_metrics: bool = False) -> Token:
    """Returns the request's valid token. Raises `HttpRefusal`."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    token = working_token(hub, given, is_for_metrics=is_for_metrics)
    if scheme.lower() != "bearer" or not token:
        raise HttpRefusal(401, "bad_token", "Send the header Authorization: Bearer TOKEN.")
    return token


def _token(hub: Hub, request: Request, *parameters: str) -> Token:
    """Returns the request's valid token, and refuses any query parameter not in `parameters`."""
    token = bearer_token(hub, request)
    # If an unknown filter were ignored, the client would think the answer was filtered.
    if request.query_params.keys() - set(parameters):
        known = ", ".join(parameters) or "none"
        raise HttpRefusal(400, "bad_request", f"The parameters here are: {known}.")
    return token


async def _punches(hub: Hub, request: Request) -> object:
    """Answers `GET /api/punches` with a page of the punches that arrived after a cursor."""
    company_id = _token(hub, request, "after", "limit").company
    limit = request.query_params.get("limit", str(PAGE_PUNCHES))
    if not (re.fullmatch("[0-9]{1,5}", limit) and 0 < int(limit) <= PAGE_PUNCHES_MAX):
        raise HttpRefusal(400, "bad_request", f"limit is a number from 1 to {PAGE_PUNCHES_MAX}.")
    after = request.query_params.get("after", "")
    try:
        found, cursor = await arrived_after(hub.companies[company_id], after, int(limit))
    except StaleCursor as error:
        raise HttpRefusal(409, "stale_cursor", str(error)) from None
    except UsageError as error:
        raise HttpRefusal(400, "bad_cursor", str(error)) from None
    rows = to_builtins([punch for _, punch in found])
    for row, (serial, _) in zip(rows, found, strict=True):
        row["machine"] = serial
    return {"punches": rows, "next": cursor}


def _query(hub: Hub, request: Request) -> punches.PunchQuery:
    """Returns the query that a request's parameters describe, within its token's company."""
    keys = ("from", "to", "branch", "machine", "staff")
    token, given = _token(hub, request, *keys), {k: request.query_params.get(k, "") for k in keys}
    days = Selection(serial=given["machine"], first_day=given["from"], last_day=given["to"])
    actor = Actor(token.name, token.company)
    try:
        return punches.query_of(hub, actor, token.company, days, given["branch"], given["staff"])
    except UsageError as error:
        raise HttpRefusal(400, "bad_request", str(error)) from None


async def _csv(hub: Hub, request: Request) -> Response:
    """Answers `GET /api/punches.csv` with the chosen punches as a file."""
    return await csv_response(hub, _query(hub, request))


async def csv_response(hub: Hub, query: punches.PunchQuery) -> Response:
    """Returns the query's punches as a CSV download.

    CSV has no place for a remark, so the file's name says when punches may be missing.
    """
    missing = await punches.missing(hub, query)
    name = "punches-incomplete.csv" if missing else "punches.csv"
    headers = {
        "content-disposition": f'attachment; filename="{name}"',
        "cache-control": "no-store",
        "punchlog-missing": str(len(missing)),
    }
    return StreamingResponse(punches.as_csv(hub, query), 200, headers, "text/csv")


async def _missing(hub: Hub, request: Request) -> object:
    """Answers `GET /api/missing` with the reasons why the chosen days may lack punches."""
    found = await punches.missing(hub, _query(hub, request))
    keys = ("machine", "kind", "message")
    return {"missing": [{key: getattr(each, key) for key in keys} for each in found]}


async def _machines(hub: Hub, request: Request) -> object:
    """Answers `GET /api/machines` with the company's machines, and how far each is read."""
    token = _token(hub, request)
    lines = tables.machine_lines(hub.overview(Actor(token.name, token.company)))
    keys = ("serial", "name", "branch", "is_active", "last_contact", "read_to")
    return {"machines": [{key: getattr(line, key) for key in keys} for line in lines]}
