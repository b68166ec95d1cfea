"""The screen that finds a punch and says what became of it, and its CSV download.

The punches that count for payroll are one list, and the file has exactly those. Held and dismissed
punches are a second list, which is in no file.
"""

from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import anyio
from starlette.responses import Response, StreamingResponse

from punchlog.adapters.destinations.csv_layout import COLUMNS, cells, csv_text, escape_formula
from punchlog.events.clock import with_offsets
from punchlog.events.delivery import public_punches
from punchlog.events.failures import UsageError
from punchlog.events.punch import STATUSES
from punchlog.pipeline.pages.chart import Chart, chart_of
from punchlog.pipeline.pages.context import PageMessage
from punchlog.pipeline.pages.forms import form_error
from punchlog.pipeline.pages.lists import PAGE_ROWS, ListPage, to_skip
from punchlog.pipeline.pages.rendering import download_headers, file_name
from punchlog.pipeline.pages.screens.search import PunchSource, Scope
from punchlog.pipeline.queries.finding import (
    Found,
    PunchSearch,
    SearchedLog,
    is_of_days,
    total_per_day,
)
from punchlog.stages.hub.connectors import check_days
from punchlog.stages.ingest.waiting import Selection

DAYS_SHOWN = 14
CHARTED_DAYS_MAX = 366
LEFT_OUT_SHOWN = 5
# This many rows take a few milliseconds, after which other requests are served.
ROWS_AT_ONCE = 500

_REVIEW = ("waiting", "Review")
# A state -> what the page calls it, its colour, and the button that mends it.
FATES: dict[str, tuple[str, str, tuple[str, str] | None]] = {
    "delivered": ("Sent", "good", None),
    "kept": ("On the hub", "", None),
    "queued": ("Waiting to be sent", "busy", ("sending", "See why")),
    "parked": ("Refused", "bad", _REVIEW),
    "held": ("Held", "warn", _REVIEW),
    "history": ("Not brought in", "", ("older", "Bring in")),
    "dismissed": ("Dismissed", "", ("restore", "Put back")),
    "undone": ("Import undone", "", None),
    "voided": ("Voided", "", None),
}


@dataclass
class ShownPunch:
    """A row in a list of punches."""

    time: str
    staff: str
    name: str
    machine: str
    branch: str
    # What became of it, with the button that mends it.
    fate: PageMessage
    tone: str
    direction: str = ""
    original_time: str = ""
    # More on its fate, such as the destination's answer.
    remark: str = ""


async def show_punches(source: PunchSource) -> Response:
    visit, asked = source.visit, _asked(source)
    try:
        scope, search = await _search(source, asked)
    except UsageError as error:
        visit.error, visit.status = form_error(error.problem), 400
        return visit.show("punches", asked=asked, places=source.places(), scope=None)
    counts, left_out = await search.counts(), await search.left_out()
    per_day, on_pcs = total_per_day(counts), _waiting_on_pcs(scope, search.days)
    others: list[Found | ShownPunch] = [*on_pcs, *left_out]
    lists_others = bool(visit.asked("left_out"))
    skip = to_skip(visit, len(others) if lists_others else per_day.total())
    found = [] if lists_others else await search.latest(counts, skip, PAGE_ROWS)
    shown_others = others[skip : skip + PAGE_ROWS] if lists_others else others[:LEFT_OUT_SHOWN]
    if visit.asked("download"):
        visit.download = visit.link("/punches.csv", **asked)
    return visit.show(
        "punches",
        asked=asked | {"place": scope.place},
        places=source.places(),
        scope=scope,
        chart=_chart(per_day, search.days),
        shown=ListPage([_shown(source, each) for each in found], skip, per_day.total()),
        left_out=ListPage(
            [
                each if isinstance(each, ShownPunch) else _shown(source, each)
                for each in shown_others
            ],
            skip if lists_others else 0,
            len(others),
        ),
        lists_left_out=lists_others,
    )


async def download_punches(source: PunchSource) -> Response:
    asked = _asked(source)
    scope, search = await _search(source, asked)
    await source.note_download()
    # CSV has no place for a remark, so the file's name says when punches may be missing.
    days = asked["from"], "to", asked["to"], "incomplete" if scope.missing else ""
    name = file_name("punches", *scope.names, asked["staff"][:40], *days, extension="csv")
    return StreamingResponse(_as_csv(source, search), 200, download_headers(name), "text/csv")


def _asked(source: PunchSource) -> dict[str, str]:
    """Returns the search form's values. `staff` is a name or a number."""
    asked = {key: source.visit.asked(key) for key in ("place", "machine", "staff", "from", "to")}
    first_day = source.today() - timedelta(days=DAYS_SHOWN - 1)
    return asked | {
        "from": asked["from"] or str(first_day),
        "to": asked["to"] or str(source.today()),
    }


async def _search(source: PunchSource, asked: dict[str, str]) -> tuple[Scope, PunchSearch]:
    check_days(asked["from"], asked["to"])
    days = Selection(first_day=asked["from"], last_day=asked["to"])
    scope = await source.scope(asked["place"], asked["machine"], days)
    return scope, PunchSearch(scope.logs, days, asked["staff"])


def _chart(per_day: Counter[str], days: Selection) -> Chart | None:
    first, last = date.fromisoformat(days.first_day), date.fromisoformat(days.last_day)
    if (last - first).days > CHARTED_DAYS_MAX:
        return None
    charted = (str(first + timedelta(days=n)) for n in range((last - first).days + 1))
    return chart_of({day: per_day[day] for day in charted})


def _shown(source: PunchSource, found: Found) -> ShownPunch:
    log, (number, punch, state) = found
    state, remark = _fate_of(log, number, source.state_of(log, number, state))
    shown = _row(log, punch.staff, punch.time, punch.offset, state, remark)
    shown.direction = STATUSES.get(punch.status, "" if punch.status == 255 else str(punch.status))
    shown.original_time = punch.original_time
    return shown


def _fate_of(log: SearchedLog, number: int, state: str) -> tuple[str, str]:
    """Returns a punch's key in `FATES`, and why it is in that state."""
    corrections = log.replica.state.corrections
    if voided := corrections.voided.get(number):
        return "voided", f"By {voided.by}: {voided.reason}"
    if state not in ("parked", "held", "dismissed"):
        added = corrections.added.get(number)
        return state, f"Added by {added.by}. {added.reason}" if added else ""
    # It may have moved on since it was read.
    for run in getattr(log.replica.state.ledger, state).find([(number, number)]):
        if run.dismissal == "import_undone":
            return "undone", ""
        if run.dismissal:
            reasons = {"person": "By a person", "expired": "Refused for too long"}
            return state, reasons.get(run.dismissal, run.dismissal.replace("_", " "))
        if run.refusal:
            # This code is only the name of the HTTP status, which stands in for a missing reason.
            has_reason = run.refusal.code != "unprocessable_entity"
            return state, run.refusal.code.replace("_", " ") if has_reason else "No reason given"
        if run.is_history:
            return "history", "From before the machine was added"
    return state, ""


def _row(
    log: SearchedLog, staff: str, time: str, offset: str, state: str, remark: str
) -> ShownPunch:
    text, tone, button = FATES[state]
    fate = PageMessage(text, [button] if button else [], log.replica.serial)
    name, branch = log.name_of(staff, time), log.branch_at(time, offset) or ""
    return ShownPunch(time, staff, name, log.machine_name, branch, fate, tone, remark=remark)


def _waiting_on_pcs(scope: Scope, days: Selection) -> list[ShownPunch]:
    """Returns the wanted punches among the few of each group that its PC has reported."""
    return [
        _row(log, staff, time, offset, "held" if group.state == "held" else "parked", f"On {pc}")
        for log, pc, zone, group in scope.on_pcs
        for staff, time in group.punches
        for offset in [_offset_in(zone, time)]
        if is_of_days(days, time, group.shift) and log.is_wanted(staff, time, offset)
    ]


def _offset_in(zone: str, time: str) -> str:
    """Returns the zone's UTC offset at a time, or none if the PC reported something else as one."""
    try:
        offset = with_offsets([time], zone)[0][19:]
        datetime.fromisoformat(time + offset).astimezone(UTC)
    except (ValueError, OverflowError):
        return ""
    return offset if len(time) == 19 else ""


async def _as_csv(source: PunchSource, search: PunchSearch) -> AsyncIterator[bytes]:
    yield csv_text([(*COLUMNS, "branch", "machine_name", "name", "state")]).encode()
    async for log, rows in search.by_month():
        serial, zone = log.replica.serial, log.replica.state.profile.zone
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = rows[start : start + ROWS_AT_ONCE]
            public = public_punches(serial, zone, [punch for _, punch, _ in part])
            yield csv_text(
                (
                    *cells(serial, sent),
                    escape_formula(log.branch_at(punch.time, punch.offset) or ""),
                    escape_formula(log.machine_name),
                    escape_formula(log.name_of(punch.staff, punch.time)),
                    FATES[source.state_of(log, number, state)][0],
                )
                for (number, punch, state), sent in zip(part, public, strict=True)
            ).encode()
            await anyio.lowlevel.checkpoint()
