"""Finds the lines of a log that an export of some days needs, and hides other people's data.

The excerpt is the shortest range of lines that holds every line written on those days, and every
line that recorded, sent or moved a punch dated on them, however much earlier or later that was. If
a punch of 2 March was delivered on 5 March, the excerpt for 2 March runs to that delivery.

It ends with a whole write, or a replay would drop its end as unfinished. It may begin inside one,
which keeps the earlier years of a backfill out.
"""

from array import array
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from punchlog.events import facts, spans
from punchlog.events.clock import utc_text
from punchlog.events.facts import Event, WithRows
from punchlog.events.line import Line
from punchlog.events.punch import STATUS_NONE, Punch
from punchlog.events.spans import Spans
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.projectors.corrections import Corrections
from punchlog.stages.projectors.ledger import UNDELIVERED
from punchlog.stages.projectors.machine_users import MachineUsers
from punchlog.stages.projectors.people import People
from punchlog.stages.runs import Run, Runs, numbered
from punchlog.stages.state import State

WITHHELD = "withheld"


def _numbers_named(event: Event) -> Spans:
    if isinstance(event, facts.PunchesMatched):
        return spans.spans_of(number for number, _ in event.twins)
    return event.spans if isinstance(event, facts.NamesPunches) else []


def numbers_dated(event: WithRows, chosen: Selection) -> Spans:
    """Returns the numbers of the event's punches that are dated on the chosen days."""
    if isinstance(event, facts.PunchesResent):
        rows = enumerate(event.punches, event.first)
        return spans.spans_of(n for n, punch in rows if chosen.has_day(punch.time[:10]))
    return event.spans if chosen.has_day(event.punches[0].time[:10]) else []


def _bounds(chosen: Selection, zone: str) -> tuple[datetime, datetime]:
    """Returns the start and end of the chosen days in UTC, the zone of the lines' times.

    Comparing times across zones would be several times slower.
    """

    def moment(day: str, of_day: time) -> datetime:
        within = min(max(day, "0002-01-01"), "9998-12-31")
        return datetime.combine(date.fromisoformat(within), of_day, ZoneInfo(zone)).astimezone(UTC)

    return moment(chosen.first_day, time.min), moment(chosen.last_day or "9999", time.max)


def excerpt_range(lines: Iterable[Line], chosen: Selection) -> tuple[int, int]:
    """Returns the first and last line numbers of the excerpt for the chosen days.

    An empty excerpt has `first > last`, and lies where the days would be.
    """
    start, end = _bounds(chosen, "UTC")
    first = last = before = last_write_first = 0
    numbers: Spans = []
    # Held punches may later be shifted into the chosen days, so their numbers are kept, with the
    # line that recorded them.
    held: list[tuple[Spans, int]] = []
    batch_id = ""
    for line in lines:
        event = line.event
        write_first, write_last = line.write or (line.n, line.n)
        is_ours, needed = False, line.n
        if isinstance(event, facts.MachineRead):
            pass
        elif isinstance(event, facts.MachineConfigured):
            start, end = _bounds(chosen, event.zone)
        elif isinstance(event, facts.BatchFailed):
            is_ours = event.id == batch_id
        elif named := _numbers_named(event):
            if isinstance(event, WithRows) and (dated := numbers_dated(event, chosen)):
                spans.extend(numbers, dated)
                if isinstance(event, facts.PunchesShifted):
                    recorded_at = (n for each, n in held if spans.spans_overlap(each, dated))
                    needed = next(recorded_at, needed)
            elif isinstance(event, facts.PunchesRecorded) and event.hold:
                held.append((named, line.n))
            is_ours = bool(numbers) and spans.spans_overlap(numbers, named)
            if is_ours and isinstance(event, facts.BatchStarted):
                batch_id = event.id
        if is_ours or start <= line.at <= end:
            first = min(first or needed, needed)
            last_write_first, last = write_first, write_last
        elif line.at < start:
            before = write_last
    return (min(first, last_write_first), last) if first else (before + 1, before)


def redact_opening(opening: State, staff: Collection[str]) -> None:
    """Removes personal data from an export's opening state, except for the people in `staff`.

    No punch that waits in that state is of the exported days. A replay needs to know only that the
    punch exists, and its day.
    """
    ledger, profile = opening.ledger, opening.profile
    for state in UNDELIVERED:
        setattr(ledger, state, Runs(map(_redacted_run, getattr(ledger, state))))
    profile.names = {number: name for number, name in profile.names.items() if number in staff}
    profile.names_grew, profile.name_history, profile.names_before_import = [], {}, {}
    profile.gone = []
    opening.people, opening.corrections, mapping = People(), Corrections(), opening.mapping
    mapping.onwards = {number: to for number, to in mapping.onwards.items() if number in staff}
    mapping.single, opening.users = {}, MachineUsers()
    refused = opening.uploads.refused_in_a_row
    refused[:] = [each if each in staff else f"{WITHHELD}-{i}" for i, each in enumerate(refused)]
    # The cursor may hold the machine's last records.
    opening.watermarks.cursor = ""


def _redacted_run(run: Run) -> Run:
    punches = [
        Punch(f"{WITHHELD}-{number}", f"{punch.time[:10]}T00:00:00", STATUS_NONE, 0)
        for number, punch in numbered([run])
    ]
    refusal = replace(run.refusal, staff=punches[0].staff) if run.refusal else None
    return replace(run, punches=punches, refusal=refusal)


class LastStateChanges:
    """A projector that remembers each punch's latest change of state, called a move here.

    It uses arrays, at 4 bytes for a punch and 24 for a move.
    """

    def __init__(self, first_number: int) -> None:
        self._first_number = first_number
        self._move_of = array("I")
        # Move 0 is for punches that damage left without one.
        self._lines = array("q", [0])
        self._times = array("d", [0])
        self._destinations = [""]
        self._shared_labels: dict[str, str] = {}
        self._last_answer: tuple[int, tuple[object, str, str]] = (0, ("", "", ""))

    def on_punches_recorded(self, event: facts.NamesPunches, line: Line, to: str = "") -> None:
        move = array("I", [len(self._lines)])
        self._lines.append(line.n)
        self._times.append(line.at.timestamp())
        self._destinations.append(self._shared_labels.setdefault(to, to))
        for first, last in event.spans:
            start, end = max(first - self._first_number, 0), last + 1 - self._first_number
            if start > len(self._move_of):
                self._move_of.extend([0] * (start - len(self._move_of)))
            if end > start:
                self._move_of[start:end] = move * (end - start)

    on_punch_parked = on_punches_requeued = on_punches_dismissed = on_punches_recorded
    on_punches_restored = on_punches_resent = on_punches_shifted = on_punches_recorded
    on_punch_voided = on_punches_recorded

    def on_batch_delivered(self, event: facts.BatchDelivered, line: Line) -> None:
        self.on_punches_recorded(event, line, event.to)

    def of(self, number: int) -> tuple[object, str, str]:
        """Returns the line and time of a punch's latest move, and the destination if delivered."""
        move = self._move_of[number - self._first_number] if number >= self._first_number else 0
        if not move:
            return "", "", ""
        if move != self._last_answer[0]:
            at = utc_text(datetime.fromtimestamp(self._times[move], UTC))
            self._last_answer = (move, (self._lines[move], at, self._destinations[move]))
        return self._last_answer[1]
