"""One machine's punches, day by day: on the machine, in the log, and at the destination."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable

from punchlog.events.delivery import PublicPunch, StoredPunch, public_punches
from punchlog.events.punch import Punch
from punchlog.events.spans import Spans, has
from punchlog.stages.decisions.novelty import to_the_minute
from punchlog.stages.views.register import Row
from punchlog.stages.views.sentences import spaced
from punchlog.stages.views.status import Json

# Id -> the destination's rows that have it.
Stored = dict[str, list[StoredPunch]]
# A serial, and a day.
MachineDay = tuple[str, str]

DIFFERENCES = {
    "missing_from_log": "is on the machine, and not in the log",
    "missing_at_destination": "was delivered, and is not at the destination",
    "doubled_at_destination": "is at the destination more than once",
    "changed_at_destination": "is not at the destination as it was sent",
    "unknown_at_destination": "is at the destination, and not in the log",
}


def by_id(rows: Iterable[StoredPunch]) -> Stored:
    stored: Stored = {}
    for row in rows:
        stored.setdefault(row.id, []).append(row)
    return stored


class Balance:
    """Finds the days on which the destination differs from the log, and holds neither.

    A day's sum is of the hashes of the destination's rows, less those of the rows sent there.
    """

    def __init__(self) -> None:
        self._sums: Counter[MachineDay] = Counter()

    def add_stored(self, rows: Iterable[StoredPunch]) -> None:
        for row in rows:
            self._sums[row.serial, row.time[:10]] += hash(_compared(row))

    def take_sent(self, serial: str, punches: Iterable[PublicPunch]) -> None:
        for punch in punches:
            self._sums[serial, punch.time[:10]] -= hash(_compared(punch))

    def uneven(self) -> set[MachineDay]:
        return {day for day, total in self._sums.items() if total}


def _compared(row: StoredPunch | PublicPunch) -> tuple[str, ...]:
    # The offset is left out, as it follows the zone in the settings.
    return row.id, row.staff, row.time[:19], str(row.status)


def difference(kind: str, serial: str, name: str, punch: PublicPunch | StoredPunch) -> Json:
    return {
        "kind": kind,
        "machine": serial,
        "id": punch.id,
        "staff": punch.staff,
        "time": punch.time,
        "message": f"{name}: {punch.staff} at {spaced(punch.time[:19])} {DIFFERENCES[kind]}",
    }


class Reconciliation:
    """Give it the machine's punches, if they can be read, and then the log's."""

    def __init__(self, serial: str, name: str, zone: str) -> None:
        self.serial = serial
        self.name = name
        self.differences: list[Json] = []
        # Recorded punches that the machine has dropped. It is no archive, so that is no fault.
        self.gone = 0
        self._zone = zone
        self._days: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._columns = ["log", "waiting"]
        # By day, as hashes: the machines of an office may hold millions.
        self._on_machine: defaultdict[str, array[int]] | None = None

    def add_machine(
        self, punches: list[Punch], unrecorded: list[Punch], missing: list[Punch]
    ) -> None:
        """What is unrecorded and not missing is history that nobody has asked for."""
        distinct = {(punch.staff, punch.time, punch.status): punch for punch in punches}.values()
        self._on_machine = defaultdict(lambda: array("q"))
        for punch in distinct:
            self._on_machine[punch.time[:10]].append(hash(to_the_minute(punch)))
        self._columns += ["machine", "history"]
        for column, counted, sign in (
            ("machine", distinct, 1),
            ("history", unrecorded, 1),
            ("history", missing, -1),
        ):
            for day, number in Counter(punch.time[:10] for punch in counted).items():
                self._days[day][column] += sign * number
        for public in public_punches(self.serial, self._zone, missing):
            self._differs("missing_from_log", public)

    def add_log(self, rows: list[Row]) -> None:
        counts = Counter((punch.time[:10], state) for _, punch, state in rows)
        for (day, state), number in counts.items():
            self._days[day]["log"] += number
            self._days[day]["waiting"] += number if state != "delivered" else 0
        if self._on_machine is not None:
            held = set[int]().union(*(self._on_machine[day] for day, _ in counts))
            stamped = (to_the_minute(punch) for _, punch, _ in rows if not punch.original_time)
            self.gone += sum(hash(minute) not in held for minute in stamped)

    def public(self, rows: list[Row]) -> list[PublicPunch]:
        return public_punches(self.serial, self._zone, [row[1] for row in rows])

    def add_sent(self, punches: list[PublicPunch]) -> None:
        """They are taken to be at the destination, unless their day is then compared."""
        for day, number in Counter(punch.time[:10] for punch in punches).items():
            self._days[day]["destination"] += number

    def compare(self, rows: list[Row], sent_here: Spans, stored: Stored) -> None:
        """Whole days. Takes the rows that it accounts for out of `stored`."""
        for day in {punch.time[:10] for _, punch, _ in rows}:
            self._days[day]["destination"] = 0
        for (number, _, _), punch in zip(rows, self.public(rows), strict=True):
            found = stored.pop(punch.id, [])
            self._days[punch.time[:10]]["destination"] += len(found)
            if len(found) > 1:
                self._differs("doubled_at_destination", punch)
            elif not found and has(sent_here, number):
                self._differs("missing_at_destination", punch)
            elif found and _compared(found[0]) != _compared(punch):
                self._differs("changed_at_destination", punch)

    def days(self, *, has_destination: bool) -> list[Json]:
        """None stands for a side that could not be read."""
        known = self._columns + ["destination"] * has_destination
        columns = ("machine", "history", "log", "waiting", "destination", "differences")
        return [
            {"day": day} | {c: counts[c] if c in (*known, "differences") else None for c in columns}
            for day, counts in sorted(self._days.items())
        ]

    def _differs(self, kind: str, punch: PublicPunch) -> None:
        self._days[punch.time[:10]]["differences"] += 1
        self.differences.append(difference(kind, self.serial, self.name, punch))
