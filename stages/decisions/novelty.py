"""Which punches have not been recorded before."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from punchlog.events.facts import Path
from punchlog.events.punch import Key, Punch, key_of
from punchlog.stages.projectors.seen import Day

Days = Mapping[str, Day]
Twins = list[tuple[int, Punch]]


def sift(
    punches: Iterable[Punch], days: Days, path: Path, *, whole_minutes: bool = False
) -> tuple[list[Punch], Twins]:
    """The unseen punches, in order; and those newly matched to a row that had no seconds."""
    unseen: list[Punch] = []
    keys: set[Key] = set()
    loose_days: set[str] = set()
    for punch in punches:
        key = (punch.staff, punch.time, punch.status)
        if key in keys:
            continue
        keys.add(key)
        day = days[punch.time[:10]]
        if day.keys:
            if key in day.keys or (path == "read" and day.has_record(punch)):
                continue
            if path == "file" or day.has_file_rows:
                loose_days.add(punch.time[:10])
        unseen.append(punch)
    if not loose_days:
        return unseen, []
    lookalikes = _Lookalikes((days[name] for name in loose_days), path, keys)
    return [p for p in unseen if not lookalikes.take(p, whole_minutes)], lookalikes.twins


def to_the_minute(punch: Punch) -> tuple[str, str]:
    return punch.staff.lstrip("0"), punch.time[:16]


class _Known(NamedTuple):
    number: int
    punch: Punch
    has_seconds: bool


class _Lookalikes:
    """A file may pad staff numbers, lose seconds and use other status codes.

    So where a file is one side of a comparison, those three are overlooked. A recorded punch
    stands for one punch only: a second that looks like it is new.
    """

    def __init__(self, days: Iterable[Day], path: Path, exact_keys: set[Key]) -> None:
        self.twins: Twins = []
        self._by_minute: dict[tuple[str, str], list[_Known]] = {}
        for day in days:
            for entry in day.recorded:
                if "file" not in (path, entry.path):
                    continue
                for number, row in enumerate(entry.punches, entry.first):
                    punch = day.twins.get(number, row)
                    if key_of(row) not in exact_keys and key_of(punch) not in exact_keys:
                        has_seconds = punch is not row or not entry.whole_minutes
                        known = _Known(number, punch, has_seconds)
                        self._by_minute.setdefault(to_the_minute(row), []).append(known)

    def take(self, punch: Punch, whole_minutes: bool) -> bool:
        in_minute = self._by_minute.get(to_the_minute(punch), [])
        time = None if whole_minutes else punch.time
        fitting = [k for k in in_minute if not k.has_seconds or time in (None, key_of(k.punch)[1])]
        if not fitting:
            return False
        known = min(fitting, key=lambda k: (not k.has_seconds, k.punch.status != punch.status))
        in_minute.remove(known)
        if time and not known.has_seconds:
            self.twins.append((known.number, punch))
        return True
