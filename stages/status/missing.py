"""Works out which punches a sheet, a file or a page of some days may lack. All three use this.

`MissingPunches` collects that for one machine, from its log or from what its PC has reported. A
punch that a person dismissed, or that was a double tap, is left out on purpose and is not missing.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.clock import DAY, shifted, wall_text
from punchlog.events.gaps import CAUSES
from punchlog.events.problems import Message, combine, remedy
from punchlog.events.protocol import MissingSpan, WaitingPunches
from punchlog.events.words import count
from punchlog.stages.clocks.clock_timeline import corrected_pc_time
from punchlog.stages.features.completeness import longest_wait
from punchlog.stages.features.pairing import waiting_groups
from punchlog.stages.ingest.gaps import gaps_of
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.state import State

# More lines than this would hide the punches that they stand beside.
LINES_MAX = 10
# A heartbeat names each of a machine's latest gaps, and joins the earlier ones.
REPORTED_GAPS_MAX = 20
_GAP_PHRASES = {str(cause): phrase for cause, phrase in CAUSES.items()}


class MissingReason(Struct, frozen=True):
    """One reason why a machine's punches of the chosen days may be incomplete."""

    machine: str
    # One of not_read, older, due, gap, held, parked, queued, not_sent and lost.
    kind: str
    # A whole sentence, fit for someone who has only the sheet.
    message: str
    # For the person at the PC. The hub gives none.
    remedy: Message = ""
    # The first and last day or time of each period whose punches may yet come. "" is an open end.
    periods: tuple[tuple[str, str], ...] = ()
    # Whose punches they are, where that is known.
    staff: tuple[str, ...] = ()


def as_problems(missing: Sequence[MissingReason]) -> list[Message]:
    """Returns the first few reasons with their remedies, and then how many more there are."""
    shown: list[Message] = [combine(each.message, each.remedy) for each in missing[:LINES_MAX]]
    more = len(missing) - len(shown)
    return [*shown, f"And {more:,} more such."] if more else shown


def as_lines(missing: Sequence[MissingReason]) -> list[str]:
    return [str(each) for each in as_problems(missing)]


def for_json(missing: Sequence[MissingReason]) -> list[MissingReason]:
    """Returns the reasons with their remedies as plain text."""
    return [replace(each, remedy=str(each.remedy)) for each in missing]


def as_warning(what: str, missing: Sequence[MissingReason]) -> str:
    """Returns the warning for a terminal. `what` is a word such as sheet or list."""
    return "\n  ".join([f"This {what} is incomplete:", *as_lines(missing)])


class MissingPunches:
    """Collects the reasons why one machine's punches of the chosen days are incomplete."""

    def __init__(self, serial: str, name: str, zone: str, days: Selection, now: datetime) -> None:
        self.found: list[MissingReason] = []
        self._serial, self._name, self._zone = serial, name or serial, zone
        self._days, self._now = days, now

    def add(self, kind: str, first: str, last: str, message: str, advice: Message = "") -> None:
        """Adds a reason, if the period from `first` to `last` overlaps the chosen days.

        `first` and `last` are days or times. An empty one leaves that end open.
        """
        if self._days.meets(first, last):
            self._add(MissingReason(self._serial, kind, message, advice, ((first, last),)))

    def _add(self, reason: MissingReason) -> None:
        if reason not in self.found:
            self.found.append(reason)

    def add_unread(
        self, read_to: datetime | None, wait: timedelta, cause: str = "", advice: Message = ""
    ) -> None:
        """Adds a reason if the machine has never been read, or not lately.

        `wait` is the usual time between reads. It is allowed for unless the chosen days are over.
        """
        now = wall_text(self._now, self._zone)
        is_over = "" < self._days.last_day < now[:10]
        if read_to is None:
            self.add("not_read", "", now, f"No punch of {self._name} has been read yet.", advice)
        elif self._now - read_to > (timedelta() if is_over else wait):
            self._add_read_to(wall_text(read_to, self._zone), now, cause, advice)

    def _add_read_to(self, time: str, until: str, cause: str, advice: Message) -> None:
        message = f"Punches of {self._name} after {_minute(time)} are missing"
        self.add("not_read", time, until, f"{message}: {cause or 'it was last read then'}.", advice)

    def add_spans(self, spans: Iterable[MissingSpan]) -> None:
        for span in spans:
            if self._days.meets(span.first, span.last):
                self._add_span(span)

    def _add_span(self, span: MissingSpan) -> None:
        name, first, last = self._name, span.first, span.last
        # The message names only the part of the span that lies in the chosen days.
        since = max(first[:10], self._days.first_day)
        days = _days_text(since, min(filter(None, (last[:10], self._days.last_day)), default=""))
        match span.cause:
            case "older":
                message = (
                    f"{name} has older punches, from before it was added, and any{days} have "
                    "not been brought in."
                )
                advice = remedy("backfill_from", serial=self._serial, first=since or "DATE")
                self.add("older", first, last, message, advice)
            case "due":
                message = f"{name} is being asked for its punches{days}, and has not given all yet."
                self.add("due", first, last, message)
            case "not_imported" if not first:
                self.add("not_read", "", "", f"No file of {name} has been imported yet.")
            case "not_imported":
                self._add_read_to(first, "", "its last file was imported then", "")
            case "behind":
                self._add_read_to(first, "", "it is still sending what it has stored", "")
            case "not_sent":
                message = f"Punches of {name}{days} may have gone only to an earlier destination."
                self.add("not_sent", first, last, message)
            case _:
                what = _GAP_PHRASES.get(span.cause, "may be lost")
                message = f"Punches of {name} from {_minute(first)} to {_minute(last)} {what}."
                if span.accepted:
                    self._add(
                        MissingReason(self._serial, "gap", f"{message} A person has accepted that.")
                    )
                else:
                    self.add("gap", first, last, message, remedy("see_gaps"))

    def add_waiting(self, groups: Iterable[WaitingPunches], where: str = "") -> None:
        """Adds a reason for each group of held or parked punches.

        A held punch counts on the day of its stamp, and on each day on which it may have been made.
        """
        for group in groups:
            stamps = " to ".join(dict.fromkeys(map(_minute, (group.first, group.last))))
            state = "held" if group.state == "held" else "parked"
            verb = "is" if group.count == 1 else "are"
            message = f"{count(group.count)} of {self._name}, stamped {stamps}, {verb} {state}"
            advice = remedy("see_held") if state == "held" else remedy("see_parked")
            periods = tuple(dict.fromkeys(((group.first, group.last), _true_times(group))))
            is_listed = len(group.punches) == group.count
            staff = tuple(sorted({staff for staff, _ in group.punches})) if is_listed else ()
            if any(self._days.meets(*each) for each in periods):
                text = f"{message}{where}."
                self._add(MissingReason(self._serial, state, text, advice, periods, staff))

    def add_log(self, state: State) -> None:
        """Adds the reasons in the machine's log that do not depend on when it was last read."""
        self.add_spans([*_history_spans(self._serial, state), *_gap_spans(self._serial, state)])
        if state.ledger.held.count:
            groups = waiting_groups(self._serial, state, self._now)
            # A parked punch is in the log, and so is in its sheet.
            self.add_waiting(group for group in groups if group.state == "held")


def missing_from_log(
    serial: str, state: State, days: Selection, now: datetime, name: str = ""
) -> list[MissingReason]:
    """Returns the reasons why a machine of this PC may lack punches on these days.

    `name` is the one in the settings, which the machine's log may not have yet.
    """
    profile = state.profile
    missing = MissingPunches(serial, name or profile.name, profile.zone, days, now)
    if profile.brand == "file":
        missing.add_spans(_not_imported(serial, state))
    elif not profile.removed:
        wait = timedelta() if state.health.kind else longest_wait(profile)
        advice = remedy("doctor") if state.health.kind else remedy("sync")
        missing.add_unread(read_to(state), wait, advice=advice)
    missing.add_log(state)
    return missing.found


def read_to(state: State) -> datetime | None:
    """Returns when the machine was last read to its end, corrected for a wrong PC clock."""
    caught_up = state.watermarks.caught_up
    return corrected_pc_time(state, caught_up) if caught_up else None


def spans_to_report(serial: str, state: State, destination: str) -> list[MissingSpan]:
    """Returns the missing periods that a heartbeat's counts and times do not show.

    These seldom change.
    """
    profile, marks, last_call = state.profile, state.watermarks, state.health.last_read
    spans = [*_history_spans(serial, state), *_join_earlier_gaps(list(_gap_spans(serial, state)))]
    since = marks.caught_up or marks.start
    if profile.brand == "file":
        spans += _not_imported(serial, state)
    elif last_call and since and not profile.removed and last_call - since > longest_wait(profile):
        spans.append(MissingSpan(serial, "behind", wall_text(since, profile.zone)))
    if state.ledger.received.keys() - {destination} and state.ledger.missing_at(destination):
        began = [wall_text(marks.start, profile.zone)[:10]] if marks.start else [""]
        began += [days[0] for days in marks.older_asked]
        began += [each.days[0] for each in profile.imports if each.days]
        began += [each.since[:10] for each in marks.carried]
        spans.append(MissingSpan(serial, "not_sent", min(began)))
    return spans


def older_days(state: State) -> list[tuple[str, str]]:
    """Returns the days of a machine's history that nobody has asked for."""
    return [(each.first, each.last) for each in _history_spans("", state) if each.cause == "older"]


def _history_spans(serial: str, state: State) -> Iterator[MissingSpan]:
    """Yields the days that the machine has yet to be asked for, or has yet to give."""
    marks, ledger, is_in_use = state.watermarks, state.ledger, not state.profile.removed
    has_older = marks.older_left or (ledger.held.count and ledger.history_count())
    # A machine that was added by mistake is no part of any sheet.
    if has_older and marks.start and (is_in_use or ledger.recorded):
        first = "" if marks.older_left else ledger.held.earliest()[:10]
        added = wall_text(marks.start, state.profile.zone)[:10]
        for days in _without_days(first, added, marks.older_asked):
            yield MissingSpan(serial, "older", *days)
    if is_in_use:
        yield from (MissingSpan(serial, "due", *days) for days in marks.older_due)
        if marks.rewound:
            yield MissingSpan(serial, "due", marks.watermark[:10])


def _without_days(first: str, last: str, taken: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Yields the ranges of days from `first` to `last` that no range in `taken` covers."""
    for since, until in sorted(taken):
        if since > last:
            break
        if max(first, str(date.min)) < since:
            yield first, str(date.fromisoformat(since) - DAY)
        if until >= last:
            return
        first = max(first, str(date.fromisoformat(until) + DAY))
    if first <= last:
        yield first, last


def _gap_spans(serial: str, state: State) -> Iterator[MissingSpan]:
    """Yields every gap, including accepted ones, whose punches are still missing."""
    for gap in gaps_of(state) if state.gaps.found or state.gaps.expired else ():
        first, last = (wall_text(at, state.profile.zone) for at in (gap.first, gap.last))
        yield MissingSpan(serial, gap.cause, first, last, gap.accepted_by is not None)


def _join_earlier_gaps(gaps: list[MissingSpan]) -> list[MissingSpan]:
    """Returns the latest gaps as they are, and all the earlier ones joined into one."""
    earlier, latest = gaps[:-REPORTED_GAPS_MAX], gaps[-REPORTED_GAPS_MAX:]
    if not earlier:
        return latest
    last, are_accepted = max(gap.last for gap in earlier), all(gap.accepted for gap in earlier)
    return [MissingSpan(earlier[0].machine, "gaps", earlier[0].first, last, are_accepted), *latest]


def _not_imported(serial: str, state: State) -> list[MissingSpan]:
    if state.profile.removed:
        return []
    times = filter(None, (state.watermarks.caught_up, *(each.at for each in state.profile.imports)))
    last = max(times, default=None)
    since = wall_text(last, state.profile.zone) if last else ""
    return [MissingSpan(serial, "not_imported", since)]


def _true_times(group: WaitingPunches) -> tuple[str, str]:
    """Returns the earliest and the latest time at which these punches may have been made."""
    try:
        earliest = shifted(group.first, group.shift - group.margin)
        return earliest, shifted(group.last, group.shift + group.margin)
    except (ValueError, OverflowError):
        # A PC may report any text as a time, and then no day can be ruled out.
        return "", ""


def _minute(time: str) -> str:
    """Returns an ISO time cut to the minute, such as "2026-03-02 09:01"."""
    return time[:16].replace("T", " ")


def _days_text(first: str, last: str) -> str:
    if first and first == last:
        return f" of {first}"
    return (f" from {first}" if first else "") + (f" up to {last}" if last else "")
