"""Holds a machine's punches that a file has already brought under another machine.

`duplicate_imports` refuses a file that comes second. Here the file came first, and the machine
itself now gives the same punches. The test is the same, with all that the machine has given on the
days at hand as evidence. Once an import is known to be this machine's, each further match is held.

One match alone may be chance, and is sent. So where a machine gives its punches one at a time, the
first can go twice. The hold names those, for a person to remove from payroll.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.facts import DoubledImport, Event, Hold
from punchlog.events.problems import advise
from punchlog.events.punch import Punch
from punchlog.events.spans import has, size, spans_of, union
from punchlog.events.words import count, some_of, spaced
from punchlog.stages.ingest.deduplication import SeenByDay, by_day, to_the_minute
from punchlog.stages.ingest.duplicate_imports import SHARED_MIN, DuplicateImportCheck, match_key
from punchlog.stages.office import Finding, Office
from punchlog.stages.projectors.profile import Imported, Profile
from punchlog.stages.runs import Run, spans_of_runs
from punchlog.stages.state import State

MISSED_NAMED_MAX = 10


class OtherMachine(NamedTuple):
    """Another machine that has imported files, with its punches on the days at hand."""

    serial: str
    profile: Profile
    days: SeenByDay


def imported_days(profile: Profile, names: Iterable[str]) -> list[str]:
    """Returns those of these days on which a machine's imports may have punches."""
    ranges = [each.days for each in profile.imports if each.days]
    return [name for name in names if facts.covers(ranges, name)]


def days_with_matches(punches: list[Punch], days: SeenByDay) -> list[str]:
    """Returns the days on which a punch has the person and the minute of an imported one."""
    ours, found = by_day(punches), []
    for name, day in days.items():
        files = (entry for entry in day.recorded if entry.path == "file")
        theirs = {to_the_minute(punch) for entry in files for punch in entry.punches}
        if not theirs.isdisjoint(map(to_the_minute, ours[name])):
            found.append(name)
    return found


def hold_doubles(
    events: Sequence[Event], state: State, days: SeenByDay, other: OtherMachine
) -> Sequence[Event]:
    """Returns the events of a read or a push, with the punches that `other` has imported held."""
    new = _numbers_of(events)
    if not new:
        return events
    old = _numbers_of(entry for name in other.days for entry in days[name].recorded)
    ours, check = by_day([*old, *new]), DuplicateImportCheck(other.serial, other.profile, None)
    matches = defaultdict[Imported | None, set[Punch]](set)
    for name, theirs in other.days.items():
        for source, shared in check.by_source(ours.get(name, []), False, theirs).items():
            matches[source] |= shared
    holds: dict[int, Hold] = {}
    revised: list[Event] = []
    for source, shared in matches.items():
        doubles = sorted(new[punch] for punch in shared if punch in new)
        if not (source and source.numbers and doubles):
            continue
        named = DoubledImport(other.serial, _first_number(other.profile, source))
        if hold := _earlier_hold(state, named, list(holds.values())):
            holds |= dict.fromkeys(doubles, hold)
        elif source in check.sources(max(size([source.numbers]), SHARED_MIN)):
            earlier = {old[punch]: punch for punch in shared if punch in old}
            hold, revisions = _first_hold(state, named, doubles[0], earlier)
            holds |= dict.fromkeys(doubles, hold)
            revised += revisions
    if not holds:
        return events
    # Revisions come first, so that a release of the same punches in this write stays valid.
    return [*revised, *_with_holds(events, holds)]


def _numbers_of(events: Iterable[Event]) -> dict[Punch, int]:
    """Returns the punches that these events record from the machine itself, with their numbers."""
    return {
        punch: number
        for event in events
        if isinstance(event, facts.PunchesRecorded) and event.path != "file"
        for number, punch in enumerate(event.punches, event.first)
    }


def _first_hold(
    state: State, named: DoubledImport, episode: int, earlier: dict[int, Punch]
) -> tuple[Hold, list[Event]]:
    """Returns the hold for an import that has just proved to be this machine's.

    Of the `earlier` doubles, it names those that have gone. The events extend it to held history.
    """
    ledger, spans = state.ledger, spans_of(sorted(earlier))
    history = spans_of_runs(run for run in ledger.held.find(spans) if run.is_history)
    stopped = union([*history, *spans_of_runs(ledger.dismissed.find(spans))])
    missed = sorted(punch.time for number, punch in earlier.items() if not has(stopped, number))
    named = replace(named, missed=tuple(missed[:MISSED_NAMED_MAX]), missed_count=len(missed))
    hold = Hold("double", episode, double_of=named)
    return hold, [facts.HoldRevised(history, hold)] if history else []


def _first_number(profile: Profile, part: Imported) -> int:
    """Returns the number of a file's first punch, given any one write of its import."""
    return min(p.numbers[0] for p in profile.imports if p.numbers and p.sha256 == part.sha256)


def _earlier_hold(state: State, named: DoubledImport, just_made: list[Hold]) -> Hold | None:
    """Returns the hold for more doubles of an import, if some are held or were dismissed."""
    runs = chain(state.ledger.doubted(), state.ledger.dismissed)
    for hold in chain(just_made, (run.hold for run in runs if run.hold)):
        if (its := hold.double_of) and (its.serial, its.first) == (named.serial, named.first):
            return Hold("double", hold.episode, double_of=named)
    return None


def _with_holds(events: Sequence[Event], holds: dict[int, Hold]) -> Iterator[Event]:
    """Yields the events, cut where needed so that the punches with these numbers are held."""
    # An episode is named after its first punch, so one that loses that punch needs another name.
    renamed: dict[int, int] = {}
    for event in events:
        if not isinstance(event, facts.PunchesRecorded | facts.PunchesShifted):
            yield event
            continue
        rows = enumerate(event.punches, event.first)
        for hold, same in groupby(rows, lambda row: holds.get(row[0])):
            numbers, punches = zip(*same, strict=True)
            part = replace(event, first=numbers[0], punches=list(punches))
            if isinstance(part, facts.PunchesShifted):
                yield from () if hold else (part,)
            elif hold:
                # What is known of a wrong clock is kept, in case the import is taken back.
                old = part.hold or hold
                hold = replace(hold, shift=old.shift, measured=old.measured, margin=old.margin)
                yield replace(part, hold=hold)
            elif part.hold and part.hold.episode in holds:
                episode = renamed.setdefault(part.hold.episode, part.first)
                yield replace(part, hold=replace(part.hold, episode=episode))
            else:
                yield part


def doubles_of(state: State, serial: str) -> list[Run]:
    """Returns the held and the dismissed punches that double an import of the machine `serial`."""
    runs = chain(state.ledger.doubted(), state.ledger.dismissed)
    return [r for r in runs if r.hold and r.hold.double_of and r.hold.double_of.serial == serial]


def release_doubles(state: State, serial: str, taken_back: list[Punch], by: str) -> list[Event]:
    """Returns the events that let punches go, now that `serial` will not send its copies of them.

    One that a wrong clock stamped is held for that instead.
    """
    lacks_seconds = all(punch.time.endswith(":00") for punch in taken_back)
    left = Counter(match_key(punch, lacks_seconds) for punch in taken_back)
    events: list[Event] = []
    episodes: dict[int, int] = {}
    for run in doubles_of(state, serial):
        assert run.hold
        numbers = []
        for number, punch in enumerate(run.punches, run.first):
            if left[key := match_key(punch, lacks_seconds)]:
                left[key] -= 1
                numbers.append(number)
        if not (spans := spans_of(numbers)):
            continue
        if run.dismissal:
            events.append(facts.PunchesRestored(spans, by))
        if run.hold.shift or run.hold.margin:
            episode = episodes.setdefault(run.hold.shift, numbers[0])
            hold = replace(run.hold, reason="clock", episode=episode, double_of=None)
            events.append(facts.HoldRevised(spans, hold))
        else:
            events.append(facts.PunchesRequeued(spans, "released", by))
    return events


def double_findings(office: Office, serial: str, name: str, held: list[Run]) -> Iterator[Finding]:
    """Yields a problem for each import whose punches this machine has given again."""
    episodes: dict[int, list[tuple[DoubledImport, int]]] = {}
    for run in held:
        if run.hold and run.hold.double_of:
            episodes.setdefault(run.hold.episode, []).append((run.hold.double_of, len(run.punches)))
    for episode, parts in episodes.items():
        named = max((each for each, _ in parts), key=lambda each: each.missed_count)
        other = office.machines.get(named.serial)
        other_name = office.name(named.serial) if other else named.serial
        imports = other.profile.imports if other else []
        files = {each.numbers[0]: each.name for each in imports if each.numbers}
        file = files.get(named.first, "a file")
        punches = count(sum(held_count for _, held_count in parts))
        summary = f"{name} gave {punches} that had been imported under {other_name}"
        cause = f"They came there from {file}, and are held here, so that payroll has each once."
        if named.missed:
            times = some_of(list(map(spaced, named.missed)), named.missed_count)
            cause += (
                f" Before that showed, {count(named.missed_count)} came under both. If payroll has "
                f"these twice, remove one of each there: {times}."
            )
        advice = advise(cause, "dismiss_doubles", serial=serial, episode=str(episode))
        yield Finding("imported_elsewhere", summary, advice, serial)
