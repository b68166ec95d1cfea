"""History: what a machine held before its start, told from what is new, and asked for."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from punchlog.events import facts
from punchlog.events.clock import DAY, RESET_BEFORE, Now, shifted, wall_text
from punchlog.events.facts import Event, Hold
from punchlog.events.handover import WatermarkCarried
from punchlog.events.punch import Punch, RawRecord, fingerprint, fingerprint_of
from punchlog.events.reading import Reading
from punchlog.events.spans import spans_of
from punchlog.stages.decisions.novelty import Days, by_day
from punchlog.stages.decisions.recording import Recording
from punchlog.stages.projectors.seen import UNDATED
from punchlog.stages.projectors.watermarks import SETTLING
from punchlog.stages.runs import numbered
from punchlog.stages.state import State

# A first read later than this may find punches that were made since the start.
PROMPT_FIRST_READ = timedelta(minutes=1)
END_OF_TIME = "9999-12-31T23:59:59"


def split_history(
    state: State, days: Days, reading: Reading, skew: int | None, now: Now
) -> tuple[list[Punch], list[Punch]]:
    """What the machine held at the first read, and what came after."""
    if state.watermarks.history_noted:
        return _split_by_fingerprint(reading.punches, days)
    return _split_at_start(state, reading.punches, skew or 0, now)


def _split_by_fingerprint(punches: list[Punch], days: Days) -> tuple[list[Punch], list[Punch]]:
    history: list[Punch] = []
    fresh: list[Punch] = []
    for punch in punches:
        noted = days[punch.time[:10]].history
        (history if noted and fingerprint_of(punch) in noted else fresh).append(punch)
    return history, fresh


def history_before(state: State, now: Now) -> str:
    """The date before which a record that this read is the first to find is history."""
    start, health = state.watermarks.start, state.health
    if state.watermarks.history_noted:
        return ""
    is_late = health.failures or health.last_read or state.watermarks.has_predecessor
    if start and (is_late or now.utc - start > PROMPT_FIRST_READ):
        return wall_text(min(start, now.utc), state.profile.zone)
    return END_OF_TIME


def _split_at_start(
    state: State, punches: list[Punch], skew: int, now: Now
) -> tuple[list[Punch], list[Punch]]:
    """All that a machine holds at the first read is history, unless that read came late.

    It is late when the machine could not be reached at first, or when damage took our note of
    the history. Punches made since the start must then not be lost among the old ones.
    """
    first, last = history_before(state, now), wall_text(now.utc + DAY, state.profile.zone)
    if first == END_OF_TIME:
        return punches, []
    # Where our own clock has leapt ahead since the start, that much of the skew came later.
    start = state.watermarks.start or now.utc
    leaps = (c.error.total_seconds() for c in now.corrections if c.first <= start <= c.last)
    skewed_first, skewed_last = shifted(first, skew + max([0, *leaps])), shifted(last, skew)
    is_recent = [first <= p.time <= last or skewed_first <= p.time <= skewed_last for p in punches]
    # The log is old records and then recent ones, with strays from wrong clocks on both sides.
    # The boundary is where the fewest are on the wrong side.
    boundary, best, balance = 0, 0, 0
    for index, recent in enumerate(is_recent, 1):
        balance += -1 if recent else 1
        if balance > best:
            boundary, best = index, balance
    before = list(zip(punches[:boundary], is_recent, strict=False))
    history = [punch for punch, recent in before if not recent]
    return history, [punch for punch, recent in before if recent] + punches[boundary:]


def note_history(history: list[Punch], raws: list[RawRecord], left: int) -> facts.HistoryNoted:
    days = {
        day: b"".join([*map(fingerprint_of, rows), *(_with_person(p) for p in rows if p.origin)])
        for day, rows in by_day(history).items()
    }
    for raw in raws:
        if raw.time:
            days[raw.time[:10]] = days.get(raw.time[:10], b"") + fingerprint(raw.time, raw.data)
    return facts.HistoryNoted(left, days)


def _with_person(punch: Punch) -> bytes:
    return fingerprint(punch.time, f"{punch.origin}\n{punch.staff}")


def hold_reused_slots(new: list[Punch], days: Days, recording: Recording) -> list[Punch]:
    """A record that names a user slot may be a leaver's, if the slot had another user or none."""
    kept = days[UNDATED].raws if UNDATED in days else {}

    def is_reused(punch: Punch) -> bool:
        if punch.origin in kept:
            return True
        noted = days[punch.time[:10]].history
        names_person = punch.origin.startswith(f"{punch.staff}\n")
        return (
            not names_person and fingerprint_of(punch) in noted and _with_person(punch) not in noted
        )

    reused = [punch for punch in new if punch.origin and is_reused(punch)]
    if not reused:
        return new
    recording.add([(Hold("slot"), reused)])
    if read := [punch.origin for punch in reused if punch.origin in kept]:
        recording.events.append(facts.RawsRead(read))
    held = set(reused)
    return [punch for punch in new if punch not in held]


def is_replaying(state: State, now: Now) -> bool:
    at = state.watermarks.replaying_at
    return at is None or abs(now.utc - at) <= SETTLING


def pushed_history(
    state: State, days: Days, punches: list[Punch], start: str, now: Now, *, is_bulk: bool
) -> set[Punch]:
    """A push does not say whether a date before the start is history's or a wrong clock's.

    A few punches at a time are people at the machine, unless it is in the middle of a replay.
    History comes by the hundred, with its own old resets among the sound dates.
    """
    early = [punch for punch in punches if punch.time < start]
    if not early:
        return set()
    dated = [punch for punch in early if punch.time >= RESET_BEFORE]
    if is_bulk and dated:
        return set(early)
    if not is_replaying(state, now):
        due = state.watermarks.older_due
        dated = [p for p in dated if facts.covers(due, p.time[:10])]
    return {*dated, *_split_by_fingerprint(early, days)[0]}


def split_by_asking(state: State, history: list[Punch]) -> tuple[list[Punch], list[Punch]]:
    wanted: list[Punch] = []
    unwanted: list[Punch] = []
    if carried := {p for each in state.watermarks.carried for p in _carried(each, history)}:
        wanted = [punch for punch in history if punch in carried]
        history = [punch for punch in history if punch not in carried]
    if not state.watermarks.older_asked:
        return wanted, history
    for day, punches in by_day(history).items():
        is_asked = facts.covers(state.watermarks.older_asked, day)
        (wanted if is_asked else unwanted).extend(punches)
    return wanted, unwanted


def _carried(carry: WatermarkCarried, punches: list[Punch]) -> Iterator[Punch]:
    """Those dated from the old agent's watermark on, and those behind it in the machine's order.

    A clock that was set back dates a punch before the one that the agent read last.
    """
    earliest = carry.since
    for punch in punches:
        if earliest <= punch.time <= carry.until:
            yield punch
        if punch.time == carry.reported:
            earliest = carry.floor
    if carry.skipped:
        first, last = carry.skipped
        yield from islice((punch for punch in punches if first <= punch.time <= last), 1)


def ask_for_older(state: State, days: facts.Days, by: str) -> list[Event]:
    """History that was pushed is here already, and only has to be released."""
    asked = [n for n, punch in held_history(state) if facts.covers([days], punch.time[:10])]
    released = [facts.PunchesRequeued(spans_of(asked), "asked_for", by)] if asked else []
    return [facts.OlderAsked(days, by), *released]


def held_history(state: State) -> list[tuple[int, Punch]]:
    return list(numbered(r for r in state.ledger.held if r.hold and r.hold.reason == "history"))
