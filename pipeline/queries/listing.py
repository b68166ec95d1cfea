"""Lists recorded punches as CSV or JSON, and finds which may be missing."""

from calendar import monthrange
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from operator import attrgetter

import msgspec

from punchlog.adapters.destinations.csv_layout import COLUMNS, cells, csv_text
from punchlog.events.failures import PunchlogError
from punchlog.events.problems import remedy
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.replica import Replica
from punchlog.stages.delivery.listing import ListedPunch, Row, listed
from punchlog.stages.ingest.gaps import detect_truncation
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.status.missing import MissingReason, missing_from_log

# A chunk ends with its month, or with the day that takes it past this many punches.
CHUNK_PUNCHES = 20_000


PunchChunk = list[tuple[Replica, list[Row]]]


def punch_chunks(replicas: list[Replica], chosen: Selection) -> Iterator[PunchChunk]:
    """Yields the chosen punches in chunks of whole days, oldest first. No chunk is empty."""
    counts: Counter[str] = Counter()
    if not chosen.first_day or chosen.first_day != chosen.last_day:
        for replica in replicas:
            counts.update(replica.counts(chosen))
    for month in sorted({month for replica in replicas for month in replica.months(chosen)}):
        for days in _day_ranges(chosen.days_of(month), counts):
            chunk = [(replica, replica.month_rows(month, days)) for replica in replicas]
            if any(rows for _, rows in chunk):
                yield chunk


def _day_ranges(days: list[str], counts: Counter[str]) -> Iterator[Selection]:
    first_day, size = "", 0
    for day in days:
        first_day, size = first_day or day, size + counts[day]
        if size >= CHUNK_PUNCHES or day == days[-1]:
            yield Selection(first_day=first_day, last_day=day)
            first_day, size = "", 0


def as_json_lines(chunks: Iterable[PunchChunk]) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, map(_in_time_order, chunks))


def as_json_document(chunks: Iterable[PunchChunk], missing: list[MissingReason]) -> Iterator[bytes]:
    """Streams one JSON document, with a punch on each line, so that it is never all in memory."""
    yield b'{"punches": ['
    for index, lines in enumerate(as_json_lines(chunks)):
        yield (b",\n" if index else b"\n") + lines.rstrip().replace(b"\n", b",\n")
    yield b'\n], "missing": %b}\n' % msgspec.json.encode(missing)


def as_csv(chunks: Iterable[PunchChunk]) -> Iterator[bytes]:
    yield csv_text([(*COLUMNS, "state")]).encode()
    for punches in map(_in_time_order, chunks):
        yield csv_text((*cells(punch.machine, punch), punch.state) for punch in punches).encode()


def _in_time_order(chunk: PunchChunk) -> list[ListedPunch]:
    punches = (
        punch
        for replica, rows in chunk
        for punch in listed(replica.serial, replica.state.profile.zone, rows)
    )
    return sorted(punches, key=attrgetter("time"))


def parse_month(text: str) -> str:
    """Returns a typed month as YYYY-MM. Empty text means this month."""
    try:
        day = datetime.strptime(text.strip(), "%Y-%m").date() if text else date.today()
    except ValueError:
        raise ValueError(f"{text!r} is not a month. Write it like 2026-03.") from None
    return day.isoformat()[:7]


def days_of_month(month: str) -> tuple[str, str]:
    """Returns the first and the last day of a month."""
    return f"{month}-01", f"{month}-{monthrange(*map(int, month.split('-')))[1]}"


def missing_on_pc(store: ReadOnlyStore, chosen: Selection) -> list[MissingReason]:
    """Returns why the chosen punches may be incomplete. `chosen.serial` must not be a name."""
    now, ends, names = store.now(), store.replica(None).state.pc.log_ends, dict[str, str]()
    # Neither a mistake in the settings nor the key of another PC may keep a person from a sheet.
    with suppress(PunchlogError):
        names = {machine.serial: machine.name for machine in store.settings.machines}
    found = []
    # A machine that is new in the settings, or whose log was deleted, has no log.
    for serial in [chosen.serial] if chosen.serial else sorted({*store.serials(), *names, *ends}):
        replica = store.replica(serial)
        if replica.gaps or detect_truncation(ends.get(serial), replica.state):
            found.append(_damaged(replica, names.get(serial, "")))
        elif serial in names or replica.state.profile.configured:
            found += missing_from_log(serial, replica.state, chosen, now, names.get(serial, ""))
    return found


def _damaged(replica: Replica, name: str) -> MissingReason:
    """Returns the warning for damage that no writer has yet found and recorded in the log."""
    name = name or replica.state.profile.name or replica.serial
    message = f"The log of {name} has lost lines, and with them perhaps punches."
    return MissingReason(replica.serial, "lost", message, remedy("sync"), (("", ""),))
