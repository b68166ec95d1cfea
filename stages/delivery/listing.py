"""Lists recorded punches: with their states, or by why they wait."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from operator import itemgetter

from msgspec import to_builtins
from msgspec.structs import astuple

from punchlog.events import facts
from punchlog.events.clock import shifted, utc_text
from punchlog.events.delivery import PublicPunch, public_punches
from punchlog.events.punch import Punch
from punchlog.events.spans import union
from punchlog.events.words import duration_text
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.office import Json
from punchlog.stages.projectors.ledger import UNDELIVERED, Ledger
from punchlog.stages.projectors.seen import effective_punches
from punchlog.stages.runs import Run
from punchlog.stages.state import State

# A punch's number, the punch, and its state.
Row = tuple[int, Punch, str]


class ListedPunch(PublicPunch, kw_only=True):
    machine: str
    state: str


def listed(serial: str, zone: str, rows: list[Row]) -> list[ListedPunch]:
    """Returns the rows as they are shown: in public form, with their machine and state."""
    public = public_punches(serial, zone, [row[1] for row in rows])
    return [
        ListedPunch(*astuple(punch), machine=serial, state=row[2])
        for punch, row in zip(public, rows, strict=True)
    ]


def as_sent(serial: str, state: State, rows: list[Row]) -> list[PublicPunch]:
    """Returns the rows' punches as a destination gets them, under any mapped numbers."""
    public = public_punches(serial, state.profile.zone, [row[1] for row in rows])
    return state.mapping.applied((row[0] for row in rows), public)


class PunchStates:
    """Looks up in the ledger the state of each punch in `entries`."""

    def __init__(self, ledger: Ledger, entries: Iterable[object]) -> None:
        self._ledger = ledger
        numbers = union(e.spans[0] for e in entries if isinstance(e, facts.WithRows))
        self._undelivered = {
            number: state
            for state in UNDELIVERED
            for run in getattr(ledger, state).find(numbers)
            for number in range(run.first, run.last + 1)
        }

    def rows(self, entries: Iterable[object]) -> list[Row]:
        """Returns the punches with their states, by time. A shifted one is on its new day."""
        return sorted(self.unsorted_rows(entries), key=lambda row: row[1].time)

    def unsorted_rows(self, entries: Iterable[object]) -> Iterator[Row]:
        return chain.from_iterable(map(self._rows_of, entries))

    def _rows_of(self, entry: object) -> Iterable[Row]:
        ledger, state = self._ledger, self._undelivered.get
        if isinstance(entry, facts.PunchesRecorded) and not (entry.hold or ledger.earlier_zones):
            # This is nearly every punch, and needs no step of Python for each.
            numbers = range(entry.first, entry.first + len(entry.punches))
            return zip(
                numbers, entry.punches, map(state, numbers, repeat("delivered")), strict=True
            )
        punches = effective_punches([entry], ledger.shifted)
        return [(n, ledger.as_dated(n, punch), state(n, "delivered")) for n, punch in punches]


def waiting_rows(serial: str, state: State, name: str, chosen: Selection) -> list[Json]:
    """Returns a row for each chosen punch in the state `name`: parked, held or dismissed."""
    runs = getattr(state.ledger, name)
    if name == "held" and chosen.episode:
        # History is skipped, as it has no episodes and may be long.
        runs = state.ledger.doubted()
    return list(rows_of(serial, state, name, chosen.of(runs)))


def rows_of(serial: str, state: State, name: str, runs: Iterable[Run]) -> Iterator[Json]:
    """Yields a row for each punch of `runs`, with why it is in the state `name`."""
    return (
        {
            **to_builtins(punch),
            "name": state.profile.name_on(punch.staff, punch.time),
            "machine": serial,
            "state": name,
            "since": utc_text(run.since),
            **_reason_fields(run, punch.time[:19]),
        }
        for run in runs
        for punch in public_punches(serial, state.profile.zone, state.ledger.rows_of([run]))
    )


def by_person(parked: list[Json]) -> list[Json]:
    """Groups parked rows by person. One staff number on two machines may be two people."""
    groups: dict[tuple[str, str], list[Json]] = {}
    for row in sorted(parked, key=itemgetter("time")):
        groups.setdefault((row["machine"], row["staff"]), []).append(row)
    return [
        {key: rows[0][key] for key in ("machine", "machine_name", "staff", "name")}
        | {"punches": len(rows), "first": rows[0]["time"], "last": rows[-1]["time"]}
        | {"answers": list(dict.fromkeys(f"{row['http_status']} {row['code']}" for row in rows))}
        for rows in groups.values()
    ]


def _reason_fields(run: Run, time: str) -> Json:
    if run.dismissal:
        return {"reason": run.dismissal.replace("_", " ")}
    if run.refusal:
        return {"reason": "refused", "http_status": run.refusal.status, "code": run.refusal.code}
    assert run.hold
    if run.hold.reason != "clock":
        episode = {"episode": run.hold.episode} if run.hold.episode else {}
        other = {"imported_under": run.hold.double_of.serial} if run.hold.double_of else {}
        return {"reason": run.hold.reason, **episode, **other}
    return {
        "reason": "clock",
        "episode": run.hold.episode,
        "suggested_shift": duration_text(run.hold.shift),
        "suggested_shift_seconds": run.hold.shift,
        "suggested_time": shifted(time, run.hold.shift),
        "shift_is_measured": run.hold.measured,
        "margin_seconds": run.hold.margin,
    }
