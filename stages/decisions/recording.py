"""Turns admitted punches into events: numbered, a day to an event, holds joined into episodes."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.facts import ROWS_MAX, Event, Hold, Path
from punchlog.events.punch import Punch, RawRecord
from punchlog.stages.decisions.doubts import Groups
from punchlog.stages.decisions.novelty import Days, Twins, by_day
from punchlog.stages.projectors.ledger import Ledger
from punchlog.stages.projectors.seen import UNDATED

# Measures of one wrong clock differ by its drift, and estimates by a little more.
SAME_EPISODE_SECONDS = 300


def recorded_in(events: Iterable[Event]) -> int:
    return sum(len(each.punches) for each in events if isinstance(each, facts.PunchesRecorded))


def _lines_of(punches: list[Punch]) -> Iterator[list[Punch]]:
    for _, rows in sorted(by_day(punches).items()):
        for start in range(0, len(rows), ROWS_MAX):
            yield rows[start : start + ROWS_MAX]


class Recording:
    """Collects the events of one admission."""

    def __init__(self, ledger: Ledger, path: Path, *, whole_minutes: bool = False) -> None:
        self._ledger = ledger
        self._path = path
        self._whole_minutes = whole_minutes
        # The latest, for each reason.
        self._episodes: dict[str, Hold] = {}
        self.events: list[Event] = []
        self.count = 0

    def add(self, groups: Groups, *, older: bool = False) -> None:
        for hold, punches in groups:
            if hold and hold.reason != "history":
                hold = self._in_its_episode(hold)
            for rows in _lines_of(punches):
                first = self._ledger.next_number + self.count
                self.events.append(
                    facts.PunchesRecorded(first, rows, self._path, hold, older, self._whole_minutes)
                )
                self.count += len(rows)

    def add_twins(self, twins: Twins) -> None:
        days: dict[str, Twins] = {}
        for twin in twins:
            days.setdefault(twin[1].time[:10], []).append(twin)
        self.events += map(facts.PunchesMatched, days.values())

    def add_raws(
        self, raws: list[RawRecord], days: Days, history_before: str = "", room: int | None = None
    ) -> None:
        unseen = [
            raw
            for data, raw in dict(zip(map(attrgetter("data"), raws), raws, strict=True)).items()
            if data not in days[UNDATED].raws
        ][:room]
        for start in range(0, len(unseen), ROWS_MAX):
            self.events.append(facts.RawsKept(unseen[start : start + ROWS_MAX], history_before))

    def _in_its_episode(self, hold: Hold) -> Hold:
        if hold.reason not in self._episodes:
            holds = (run.hold for run in self._ledger.doubted())
            self._episodes |= {h.reason: h for h in holds if h and h.reason == hold.reason}
        if known := self._episodes.get(hold.reason):
            is_close = abs(known.shift - hold.shift) <= SAME_EPISODE_SECONDS
            if is_close and known.measured >= hold.measured:
                return known
        self._episodes[hold.reason] = replace(hold, episode=self._ledger.next_number + self.count)
        return self._episodes[hold.reason]
