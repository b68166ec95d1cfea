"""Chooses the punches that a request asks for, and counts them from the index where it can."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

from msgspec import Struct

from punchlog.events.failures import UsageError
from punchlog.events.hub import NumberedRun
from punchlog.events.punch import Punch
from punchlog.stages.hub.biotime.numbering import Block

K = TypeVar("K")
# Takes a machine's serial and a punch made on it, and returns the person's `emp_code`.
EmpCodeOf = Callable[[str, Punch], str]

# A client's clock differs from the hub's, and it may begin its next window only when it has
# finished with the last. Clients drop the repeats that this overlap brings.
ARRIVAL_OVERLAP = timedelta(minutes=10)
_END_OF_TIME = "9999-12-31T23:59:59"


class Transaction(NamedTuple):
    """A punch with its id, which is what BioTime calls a transaction."""

    id: int
    serial: str
    arrived: str
    punch: Punch
    is_exit: bool


class Window(Struct, frozen=True):
    """A span of wall-clock time, with both its ends."""

    start: str = ""
    end: str = _END_OF_TIME

    def has(self, time: str) -> bool:
        return self.start <= time <= self.end

    def share_of(self, first: str, last: str) -> bool | None:
        """Returns True if it has all of a span, False if none of it, and None if a part."""
        if last < self.start or first > self.end:
            return False
        return (self.has(first) and self.has(last)) or None


class Filter(Struct, frozen=True):
    """Which of a company's punches are wanted."""

    made: Window = Window()
    # Punches from before `made` are wanted too, if they arrived in this window.
    arrived: Window | None = None
    # None means every machine.
    serials: frozenset[str] | None = None
    emp_code: str = ""

    def chosen(
        self, runs: Iterable[tuple[int, NumberedRun]], emp_code_of: EmpCodeOf
    ) -> Iterator[Transaction]:
        """Yields the wanted punches of the runs, each of which comes with its first id."""
        for first, run in runs:
            if self.serials is not None and run.serial not in self.serials:
                continue
            start = "" if self.arrived and self.arrived.has(run.arrived) else self.made.start
            for index, punch in enumerate(run.punches):
                if start <= punch.time <= self.made.end and (
                    not self.emp_code or emp_code_of(run.serial, punch) == self.emp_code
                ):
                    is_exit = run.directions[index] == "1"
                    yield Transaction(first + index, run.serial, run.arrived, punch, is_exit)

    def counted(self, block: Block) -> Mapping[str, int] | None:
        """Returns the block's wanted punches by day, or None if it must be read to count them."""
        arrivals = block.earliest_arrival, block.latest_arrival
        takes_older = self.arrived.share_of(*arrivals) if self.arrived else False
        widest = self.made if takes_older is False else Window("", self.made.end)
        narrowest = widest if takes_older else self.made
        counts = {}
        for day, of_day in block.counts.items():
            whole_day = f"{day}T00:00:00", f"{day}T23:59:59"
            if widest.share_of(*whole_day) is False:
                continue
            if self.serials is None:
                punches = sum(of_day.values())
            else:
                punches = sum(of_day.get(serial, 0) for serial in self.serials)
            if punches:
                if self.emp_code or not narrowest.share_of(*whole_day):
                    return None
                counts[day] = punches
        return counts


def count_by_day(transactions: Iterable[Transaction]) -> Counter[str]:
    return Counter(each.punch.time[:10] for each in transactions)


def windows(start_time: str, end_time: str, *, is_strict: bool) -> tuple[Window, Window | None]:
    """Returns `Filter.made` and `Filter.arrived` for a request's times. Raises `UsageError`."""
    start = _parse("start_time", start_time) if start_time else datetime.min
    end = _parse("end_time", end_time) if end_time else datetime.max
    if len(end_time) == len("2026-03-02"):
        end = datetime.combine(end, datetime.max.time())
    made = Window(_text(start), _text(end))
    if is_strict or start > end:
        return made, None
    earlier = max(start, datetime.min + ARRIVAL_OVERLAP) - ARRIVAL_OVERLAP
    later = min(end, datetime.max - ARRIVAL_OVERLAP) + ARRIVAL_OVERLAP
    return made, Window(_text(earlier), _text(later))


def _parse(name: str, text: str) -> datetime:
    try:
        if (time := datetime.fromisoformat(text)).tzinfo is None:
            return time
    except ValueError:
        pass
    raise UsageError(f"{name} must be like 2026-03-02 09:00:00, with no time zone.")


def _text(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


def groups_of_page(sizes: Iterable[tuple[K, int]], skip: int, size: int) -> tuple[list[K], int]:
    """Finds a page in groups of rows. Returns its groups, and the rows to skip in the first."""
    groups: list[K] = []
    for group, rows in sizes:
        if not groups and skip >= rows:
            skip -= rows
        elif rows and size + skip > 0:
            groups.append(group)
            size -= rows
    return groups, skip
