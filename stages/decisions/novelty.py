"""Which punches have not been recorded before."""

from collections.abc import Iterable, Mapping

from punchlog.events.facts import Path
from punchlog.events.punch import Key, Punch
from punchlog.stages.projectors.seen import Day

Days = Mapping[str, Day]
Twins = list[tuple[int, Punch]]


def sift(
    punches: Iterable[Punch], days: Days, path: Path, *, whole_minutes: bool = False
) -> tuple[list[Punch], Twins]:
    """The unseen punches, in order; and those newly matched to a row that had no seconds."""
    unseen: list[Punch] = []
    twins: Twins = []
    taken: set[Key] = set()
    lookalikes: dict[str, _Lookalikes] = {}
    for punch in punches:
        key = (punch.staff, punch.time, punch.status)
        if key in taken:
            continue
        taken.add(key)
        name = punch.time[:10]
        day = days[name]
        if day.keys:
            if key in day.keys or (path == "read" and day.has_record(punch)):
                continue
            if path == "file" or day.has_file_rows:
                if name not in lookalikes:
                    lookalikes[name] = _Lookalikes(day, path)
                if lookalikes[name].has(punch, whole_minutes, twins):
                    continue
        unseen.append(punch)
    return unseen, twins


def to_the_minute(punch: Punch) -> tuple[str, str]:
    return punch.staff.lstrip("0"), punch.time[:16]


def _to_the_second(punch: Punch) -> tuple[str, str]:
    return punch.staff.lstrip("0"), punch.time


class _Lookalikes:
    """A file may pad staff numbers, lose seconds and use other status codes.

    So where a file is one side of a comparison, those three are overlooked.
    """

    def __init__(self, day: Day, path: Path) -> None:
        self._seconds = {_to_the_second(punch) for punch in day.twins.values()}
        self._minutes: set[tuple[str, str]] = set()
        self._unmatched: dict[tuple[str, str], list[int]] = {}
        for entry in day.recorded:
            if "file" not in (path, entry.path):
                continue
            self._minutes.update(map(to_the_minute, entry.punches))
            if not entry.whole_minutes:
                self._seconds.update(map(_to_the_second, entry.punches))
                continue
            for number, punch in enumerate(entry.punches, entry.first):
                if number not in day.twins:
                    self._unmatched.setdefault(to_the_minute(punch), []).append(number)

    def has(self, punch: Punch, whole_minutes: bool, twins: Twins) -> bool:
        if whole_minutes:
            return to_the_minute(punch) in self._minutes
        if _to_the_second(punch) in self._seconds:
            return True
        # A row stands for one punch: a second punch in the same minute is new.
        if numbers := self._unmatched.get(to_the_minute(punch)):
            twins.append((numbers.pop(0), punch))
            return True
        return False
