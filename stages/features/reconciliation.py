"""Compares punches, day by day, between the machine, the log and the destination."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from punchlog.events.clock import DAY, seconds_between
from punchlog.events.delivery import PublicPunch, StoredPunch, public_punches
from punchlog.events.punch import Punch, visible_fields
from punchlog.events.spans import Spans, has
from punchlog.events.words import spaced
from punchlog.stages.delivery.listing import Row, as_sent
from punchlog.stages.ingest.deduplication import to_the_minute
from punchlog.stages.office import Json
from punchlog.stages.state import State

# Id -> the destination's rows that have it.
Stored = dict[str, list[StoredPunch]]
# A serial, and a day.
MachineDay = tuple[str, str]

MISSING, DOUBLED = "missing_at_destination", "doubled_at_destination"
CHANGED, UNKNOWN = "changed_at_destination", "unknown_at_destination"
DIFFERENCES = {
    "missing_from_log": "is on the machine, and not in the log",
    MISSING: "was delivered, and is not at the destination",
    DOUBLED: "is at the destination more than once",
    CHANGED: "is not at the destination as it was sent",
    UNKNOWN: "is at the destination, and not in the log",
}
# How far apart two releases of one held punch are looked for.
RELEASES_APART_MAX = 14 * DAY


class Delivered(Struct, frozen=True, gc=False):
    """A punch that the destination acknowledged, and the rows that it has for it now."""

    serial: str
    number: int
    punch: PublicPunch
    found: list[StoredPunch]

    @property
    def day(self) -> str:
        return self.punch.time[:10]

    @property
    def kind(self) -> str:
        """Returns how the destination differs for this punch, or "" if it does not."""
        if len(self.found) != 1:
            return DOUBLED if self.found else MISSING
        row = self.found[0]
        is_same = compared_fields(row.serial, row) == compared_fields(self.serial, self.punch)
        return "" if is_same else CHANGED


def by_id(rows: Iterable[StoredPunch]) -> Stored:
    stored: Stored = {}
    for row in rows:
        stored.setdefault(row.id, []).append(row)
    return stored


def take_delivered(
    serial: str, state: State, rows: list[Row], sent_here: Spans, stored: Stored
) -> Iterator[Delivered]:
    """Yields each punch delivered to this destination, with the rows stored there for it.

    The stored rows of every punch in `rows` are removed from `stored`, which leaves the unknown
    ones.
    """
    public = as_sent(serial, state, rows)
    for (number, _, _), punch in zip(rows, public, strict=True):
        if has(sent_here, number):
            yield Delivered(serial, number, punch, stored.pop(punch.id, []))
    # These come last, as a punch whose import was undone has the id of the one that replaced it.
    for punch in public:
        stored.pop(punch.id, None)


def match_unknown_rows(punches: list[Delivered], unknown: list[StoredPunch]) -> list[StoredPunch]:
    """Matches unknown rows at the destination to punches, and returns the rows left unmatched.

    Where rows keep no id, a row with another time than its punch looks unknown. A missing punch
    takes its person's nearest unknown row, which someone must have edited. So does a corrected
    punch, which may have been released twice.
    """
    by_staff = defaultdict(list)
    for row in unknown:
        by_staff[row.staff.casefold()].append(row)
    for each in sorted(punches, key=lambda each: bool(each.found)):
        candidates = by_staff[each.punch.staff.casefold()]
        apart = [(_seconds_apart(row, each.punch), at) for at, row in enumerate(candidates)]
        if apart and (not each.found or min(apart)[0] <= RELEASES_APART_MAX.total_seconds()):
            each.found.append(candidates.pop(min(apart)[1]))
    return [row for rows in by_staff.values() for row in rows]


def _seconds_apart(row: StoredPunch, punch: PublicPunch) -> int:
    if row.time[:19] == punch.original_time[:19]:
        return 0
    return abs(seconds_between(row.time[:19], punch.time[:19]))


class DayChecksums:
    """Finds the days on which the destination differs from the log, with neither in memory.

    For each day it adds the hashes of the destination's rows, and subtracts those of the rows that
    were sent there. A day whose sum is not zero differs.
    """

    def __init__(self) -> None:
        self._sums: Counter[MachineDay] = Counter()

    def add_stored(self, rows: Iterable[StoredPunch]) -> None:
        for row in rows:
            self._sums[row.serial, row.time[:10]] += hash(compared_fields(row.serial, row))

    def take_sent(self, serial: str, state: State, rows: list[Row], sent_here: Spans) -> None:
        for punch in as_sent(serial, state, [row for row in rows if has(sent_here, row[0])]):
            self._sums[serial, punch.time[:10]] -= hash(compared_fields(serial, punch))

    def differing_days(self) -> set[MachineDay]:
        return {day for day, total in self._sums.items() if total}


def compared_fields(serial: str, row: StoredPunch | PublicPunch) -> tuple[str, ...]:
    """Returns the fields that must be equal in a sent punch and its stored row."""
    # The offset is left out, as it follows the zone in the settings.
    return row.id, serial, row.staff, row.time[:19], str(row.status)


def difference(kind: str, serial: str, name: str, punch: PublicPunch | StoredPunch) -> Json:
    """Returns one difference, as `reconcile` lists it."""
    return {
        "kind": kind,
        "machine": serial,
        "id": punch.id,
        "staff": punch.staff,
        "time": punch.time,
        "message": f"{name}: {punch.staff} at {spaced(punch.time[:19])} {DIFFERENCES[kind]}",
    }


class Reconciliation:
    """Collects one machine's daily counts and differences, for `reconcile`.

    Add the machine's punches first, if they can be read, and then the log's.
    """

    def __init__(self, serial: str, name: str, zone: str) -> None:
        self.serial = serial
        self.name = name
        self.differences: list[Json] = []
        # How many recorded punches the machine no longer holds. A machine is not an archive, so
        # this is not a fault.
        self.gone = 0
        self._zone = zone
        self._days: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._columns = ["log", "waiting"]
        # The machine's punches by day, kept as hashes because an office may have millions.
        self._on_machine: defaultdict[str, array[int]] | None = None

    def add_machine(
        self, punches: list[Punch], unrecorded: list[Punch], missing: list[Punch]
    ) -> None:
        """Counts the punches that the machine holds, and notes those missing from the log.

        A punch that is unrecorded but not missing is history that nobody has asked for.
        """
        distinct = {visible_fields(punch): punch for punch in punches}.values()
        self._on_machine = defaultdict(lambda: array("q"))
        for punch in distinct:
            self._on_machine[punch.time[:10]].append(hash(to_the_minute(punch)))
        self._columns += ["machine", "history"]
        self._count("machine", distinct)
        self._count("history", unrecorded)
        self._count("history", missing, sign=-1)
        for public in public_punches(self.serial, self._zone, missing):
            self._add_difference("missing_from_log", public)

    def add_log(self, rows: list[Row]) -> None:
        counts = Counter((punch.time[:10], state) for _, punch, state in rows)
        for (day, state), number in counts.items():
            self._days[day]["log"] += number
            self._days[day]["waiting"] += number if state != "delivered" else 0
        if self._on_machine is not None:
            held = set[int]().union(*(self._on_machine[day] for day, _ in counts))
            stamped = (to_the_minute(punch) for _, punch, _ in rows if not punch.original_time)
            self.gone += sum(hash(minute) not in held for minute in stamped)

    def add_sent(self, rows: list[Row], sent_here: Spans) -> None:
        """Counts each sent punch once at the destination, until `add_differing` corrects that."""
        self._count("destination", (punch for number, punch, _ in rows if has(sent_here, number)))

    def add_differing(self, each: Delivered, *, is_accepted: bool) -> None:
        self._days[each.day]["destination"] += len(each.found) - 1
        if not is_accepted:
            self._add_difference(each.kind, each.punch)

    def days(self, *, has_destination: bool) -> list[Json]:
        """Returns a row of counts for each day, with None for a side that could not be read."""
        known = {*self._columns, "differences"}
        if has_destination:
            known.add("destination")
        columns = ("machine", "history", "log", "waiting", "destination", "differences")
        return [
            {"day": day} | {c: counts[c] if c in known else None for c in columns}
            for day, counts in sorted(self._days.items())
        ]

    def _count(self, column: str, punches: Iterable[Punch], sign: int = 1) -> None:
        for day, number in Counter(punch.time[:10] for punch in punches).items():
            self._days[day][column] += sign * number

    def _add_difference(self, kind: str, punch: PublicPunch) -> None:
        self._days[punch.time[:10]]["differences"] += 1
        self.differences.append(difference(kind, self.serial, self.name, punch))
