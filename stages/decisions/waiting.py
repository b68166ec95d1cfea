"""What becomes of parked, held and dismissed punches."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, pairwise

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import DAY, EARLIEST, Now, shifted, wall_text
from punchlog.events.facts import ROWS_MAX, Event
from punchlog.events.failures import UsageError
from punchlog.events.punch import Punch
from punchlog.events.spans import Spans, has, spans_of
from punchlog.events.words import duration_text
from punchlog.stages.runs import Run, numbered, spans_of_runs
from punchlog.stages.state import State

PARKED_FOR_MAX = 90 * DAY
PARKED_PER_PC_MAX = 10_000


class Selection(Struct, frozen=True, kw_only=True):
    """The punches that a person means. What is left empty does not narrow them."""

    serial: str = ""
    first_day: str = ""
    last_day: str = ""
    episode: int = 0

    def has_day(self, day: str) -> bool:
        return self.first_day <= day and (not self.last_day or day <= self.last_day)

    def days_of(self, month: str) -> list[str]:
        """As if each month had 31."""
        return [day for number in range(1, 32) if self.has_day(day := f"{month}-{number:02}")]

    def of(self, runs: Iterable[Run]) -> list[Run]:
        return [
            run.part(first, last)
            for run in runs
            if not self.episode or (run.hold and run.hold.episode == self.episode)
            for first, last in spans_of(n for n, p in numbered([run]) if self.has_day(p.time[:10]))
        ]


def release(state: State, runs: list[Run], shift: int, by: str, now: Now) -> list[Event]:
    """The original stays in the log, and stays seen, so a later read does not bring it back."""
    if not shift:
        return [facts.PunchesRequeued(spans_of_runs(runs), "released", by)]
    ceiling = wall_text(now.utc + DAY, state.profile.zone)
    return [
        facts.PunchesShifted(first, punches, shift, by)
        for run in runs
        for first, punches in _by_day(run.first, [_shift(p, shift, ceiling) for p in run.punches])
    ]


def _shift(punch: Punch, shift: int, ceiling: str) -> Punch:
    try:
        time = shifted(punch.time, shift)
    except OverflowError:
        time = ""
    if not "1970" <= time <= ceiling:
        raise UsageError(
            f"A shift of {duration_text(shift)} would date the punch of {punch.time} "
            f"{time or 'off the calendar'}, which cannot be right. Check its sign and its units."
        )
    return replace(punch, time=time, original_time=punch.original_time or punch.time)


def _by_day(first: int, punches: list[Punch]) -> Iterator[tuple[int, list[Punch]]]:
    for _, same_day in groupby(punches, lambda punch: punch.time[:10]):
        rows = list(same_day)
        yield first, rows
        first += len(rows)


def resent(punches: Mapping[int, Punch], wanted: Spans, by: str) -> list[Event]:
    """Queues again those of these delivered punches whose numbers are wanted."""
    return [
        facts.PunchesResent(start, [punches[n] for n in range(start, end)], by)
        for first, last in spans_of(number for number in punches if has(wanted, number))
        for start, end in pairwise([*range(first, last + 1, ROWS_MAX), last + 1])
    ]


def expired_parked(states: Mapping[str, State], now: Now) -> dict[str, Spans]:
    """The list keeps the newest. The log keeps them all, and a person can restore them."""
    parked = sorted(
        (run.since, serial, run.first)
        for serial, state in states.items()
        for run in state.ledger.parked
    )
    # A PC that has leapt a year ahead must not age them, so its time needs a machine's word.
    agreed = max(state.clocks.agreed_at for state in states.values())
    today = now.utc if now.trusted else min(now.utc, agreed)
    expired: dict[str, list[int]] = {}
    for index, (since, serial, number) in enumerate(parked):
        is_old = since >= EARLIEST and today - since > PARKED_FOR_MAX
        if is_old or index < len(parked) - PARKED_PER_PC_MAX:
            expired.setdefault(serial, []).append(number)
    return {serial: spans_of(numbers) for serial, numbers in expired.items()}


def expire(expired: Spans, state: State, now: Now) -> list[Event]:
    """A person may have retried some of them meanwhile."""
    spans = spans_of_runs(state.ledger.parked.find(expired))
    return [facts.PunchesDismissed(spans, "expired")] if spans else []
