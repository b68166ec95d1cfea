"""The keys of every punch ever recorded, by the day on the machine's clock, to find duplicates.

Only what is not yet cached, and a few days in use, are in memory. The pipeline saves `uncached` to
a cache, and brings back the days that a decision is about to need.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.line import Line
from punchlog.events.punch import FINGERPRINT_BYTES, Key, Punch, RawRecord, key_of, record_of
from punchlog.events.spans import Spans, has, without

# Records with no date are filed as if this were their day.
UNDATED = "undated"
OPEN_DAYS_MAX = 3
W = TypeVar("W", bound=facts.WithRows)

SeenEvent = (
    facts.PunchesRecorded
    | facts.PunchesShifted
    | facts.PunchesMatched
    | facts.HistoryNoted
    | facts.RawsKept
    | facts.RawsRead
    | facts.ImportUndone
)


def effective_punches(entries: Iterable[object], shifted: Spans) -> Iterator[tuple[int, Punch]]:
    """Yields the number and punch of each punch in `entries`, with shifted ones as corrected."""
    for entry in entries:
        if isinstance(entry, facts.PunchesRecorded) and entry.hold:
            numbered = enumerate(entry.punches, entry.first)
            yield from (each for each in numbered if not has(shifted, each[0]))
        elif isinstance(entry, facts.WithRows):
            yield from enumerate(entry.punches, entry.first)


class SeenDay:
    """All that has been recorded for one day of one machine, arranged to find duplicates."""

    def __init__(self, entries: Iterable[SeenEvent] = ()) -> None:
        self.recorded: list[facts.PunchesRecorded] = []
        self.shifted: list[facts.PunchesShifted] = []
        self.keys: set[Key] = set()
        self.has_file_rows = False
        # The number of a row without seconds -> the precise punch that was matched to it.
        self.matches: dict[int, Punch] = {}
        self._history = b""
        self.undecoded: dict[str, RawRecord] = {}
        self.history_before: dict[str, str] = {}
        self.decoded_since: set[str] = set()
        for entry in entries:
            self.add(entry)

    def add(self, entry: SeenEvent) -> None:
        match entry:
            case facts.PunchesRecorded():
                self.recorded.append(entry)
                self.keys.update(map(key_of, entry.punches))
                self.has_file_rows |= entry.path == "file"
                if "_origins" in vars(self):
                    self._origins.update(map(record_of, entry.punches))
            case facts.PunchesShifted():
                self.shifted.append(entry)
            case facts.PunchesMatched():
                self.matches.update(entry.twins)
                self.keys.update(key_of(punch) for _, punch in entry.twins)
            case facts.HistoryNoted():
                self._history += b"".join(entry.days.values())
                vars(self).pop("history", None)
            case facts.RawsKept():
                self.undecoded.update((raw.data, raw) for raw in entry.raws)
                self.history_before.update((raw.data, entry.history_before) for raw in entry.raws)
            case facts.RawsRead():
                self.decoded_since.update(entry.data)
            case facts.ImportUndone():
                self._forget(entry.spans)

    def _forget(self, numbers: Spans) -> None:
        """Drops the punches with these numbers, as if they had never been recorded."""
        self.recorded = _without(self.recorded, numbers)
        self.shifted = _without(self.shifted, numbers)
        self.matches = {n: punch for n, punch in self.matches.items() if not has(numbers, n)}
        recorded = (punch for entry in self.recorded for punch in entry.punches)
        self.keys = set(map(key_of, chain(recorded, self.matches.values())))
        vars(self).pop("_origins", None)

    def has_record(self, punch: Punch) -> bool:
        """Whether this very record was recorded, perhaps read another way by other settings."""
        return record_of(punch) in self._origins

    def has_decoded(self, raw: RawRecord) -> bool:
        """Whether this record was recorded as a punch, while its user slot still named someone."""
        return (raw.time, raw.data) in self._origins

    @cached_property
    def history(self) -> set[bytes]:
        """The fingerprints of the records that the machine held at the first read."""
        starts = range(0, len(self._history), FINGERPRINT_BYTES)
        return {self._history[at : at + FINGERPRINT_BYTES] for at in starts}

    @cached_property
    def _origins(self) -> set[tuple[str, str]]:
        return {record_of(punch) for entry in self.recorded for punch in entry.punches}


def _without(entries: list[W], numbers: Spans) -> list[W]:
    """Returns the entries with the punches of these numbers cut out."""
    return [
        replace(
            entry, first=first, punches=entry.punches[first - entry.first : last - entry.first + 1]
        )
        for entry in entries
        for first, last in without(entry.spans, numbers)
    ]


class SeenKeys:
    """Files events under their days, and keeps the few days in use up to date in memory."""

    def __init__(self) -> None:
        self.uncached: defaultdict[str, list[SeenEvent]] = defaultdict(list)
        self.open: dict[str, SeenDay] = {}

    def keep_open(self, days: dict[str, SeenDay]) -> None:
        """Keeps the latest few of these days in memory, as the next punch will likely need one."""
        for name in sorted(days)[-OPEN_DAYS_MAX:]:
            self.open.pop(name, None)
            self.open[name] = days[name]
        for name in list(self.open)[:-OPEN_DAYS_MAX]:
            del self.open[name]

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        self._file(event.punches[0].time[:10], event)

    def on_punches_shifted(self, event: facts.PunchesShifted, line: Line) -> None:
        self._file(event.punches[0].time[:10], event)
        # The originals must stay seen even if damage takes the line that recorded them.
        for number, punch in enumerate(event.punches, event.first):
            self._file(punch.original_time[:10], facts.PunchesMatched([(number, punch)]))

    def on_punches_matched(self, event: facts.PunchesMatched, line: Line) -> None:
        self._file(event.twins[0][1].time[:10], event)

    def on_import_undone(self, event: facts.ImportUndone, line: Line) -> None:
        for day in event.days:
            self._file(day, replace(event, days=[day]))

    def on_history_noted(self, event: facts.HistoryNoted, line: Line) -> None:
        for day, fingerprints in event.days.items():
            self._file(day, facts.HistoryNoted(0, {day: fingerprints}))

    def on_raws_kept(self, event: facts.RawsKept | facts.RawsRead, line: Line) -> None:
        self._file(UNDATED, event)

    on_raws_read = on_raws_kept

    def _file(self, day: str, entry: SeenEvent) -> None:
        """Adds an entry to those of its day."""
        self.uncached[day].append(entry)
        if day in self.open:
            self.open[day].add(entry)
