"""Compares the logs with a destination that can be read back, for `reconcile` and the daily check.

An *unmatched* row is one at the destination that matches no punch in the logs.

Neither side is held in memory, and the work is kept off the event loop. Where rows keep their ids,
a first pass over each side finds the days that differ, and only those are read again and compared
punch by punch. Where they do not, the destination is asked for a few days at a time.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import partial

from msgspec.structs import replace

from punchlog.events.clock import DAY, wall_text
from punchlog.events.delivery import PublicPunch, StoredPunch, SupportsReadBack
from punchlog.events.facts import DayRange
from punchlog.events.readback import MachineLookup, SupportsLookup
from punchlog.events.spans import Spans, has
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.delivery.listing import Row, as_sent
from punchlog.stages.features import reconciliation
from punchlog.stages.features.readback import changes_since, days_to_search_for_moved_rows
from punchlog.stages.features.reconciliation import DayChecksums, Delivered, MachineDay, Stored
from punchlog.stages.ingest.waiting import Selection

LOOKED_UP_AT_ONCE = 5000


@dataclass
class DestinationComparison:
    """The differences that were found between the logs and the destination."""

    differing: list[Delivered] = field(default_factory=list)
    # The destination's rows that no log knows.
    unknown: list[StoredPunch] = field(default_factory=list)
    # The days that were compared, and those of them that have unmatched rows. None means every day.
    days: set[str] | None = None
    unmatched_days: set[str] = field(default_factory=set)
    # How many missing punches were queued again, and have left `differing`.
    queued: int = 0


class LogComparer:
    """Compares the open logs with the destination. Each method may raise `Failure`."""

    def __init__(self, sender: Sender) -> None:
        self._logs, self._offload = sender.logs, sender.logs.world.disk.offload
        self.to = sender.settings.label
        # This is noted first, so that a batch that is delivered meanwhile does not seem missing.
        self.sent_here: dict[Journal, Spans] = {
            journal: journal.state.ledger.delivered_to(self.to)
            for journal in sender.logs.journals.values()
            if journal.is_open
        }

    async def against_rows(self, destination: SupportsReadBack) -> DestinationComparison:
        """Compares the logs with a destination whose rows keep their ids.

        Every day is compared, since someone may have given a row any date or machine.
        """
        checksums = DayChecksums()
        async for part in destination.read_back():
            await self._offload(partial(checksums.add_stored, part))
        for journal, sent_here in self.sent_here.items():
            async for rows in journal.recorded(Selection()):
                take = partial(checksums.take_sent, journal.serial, journal.state, rows, sent_here)
                await self._offload(take)
        if not (uneven := checksums.differing_days()):
            return DestinationComparison()
        stored, stray_ids = await self._stored_for(uneven, destination)
        # A copy of a row may have been given another date, so that its own day shows no difference.
        if stray_ids and (own_days := await self._days_with(stray_ids)):
            uneven |= own_days
            stored, _ = await self._stored_for(uneven, destination)
        # The log is read after the destination, so that a punch sent meanwhile is not unknown.
        differing = []
        async for journal, rows in self._rows_of(uneven):
            differing += await self._offload(partial(self._differing, journal, rows, stored))
        return DestinationComparison([each for each in differing if each.kind], [*_firsts(stored)])

    async def _stored_for(
        self, days: set[MachineDay], destination: SupportsReadBack
    ) -> tuple[Stored, set[str]]:
        """Returns the destination's rows for these days, and their ids that the log lacks there."""
        # A row whose date or machine was changed is found by its id.
        ids, ids_by_values = set[str](), dict[int, str]()
        async for journal, rows in self._rows_of(days):
            for punch in await self._offload(partial(_public, journal, rows)):
                ids.add(punch.id)
                ids_by_values[_hash_of_values(journal.serial, punch)] = punch.id
        stored: Stored = {}
        async for part in destination.read_back():
            for row in part:
                if row.id in ids:
                    stored.setdefault(row.id, []).append(row)
                elif (row.serial, row.time[:10]) in days:
                    # A row whose id was changed is found by its values.
                    its_id = ids_by_values.get(_hash_of_values(row.serial, row), row.id)
                    stored.setdefault(its_id, []).append(row)
        return stored, stored.keys() - ids

    async def _days_with(self, ids: set[str]) -> set[MachineDay]:
        days = set()
        for journal in self.sent_here:
            async for rows in journal.recorded(Selection()):
                punches = await self._offload(partial(_public, journal, rows))
                days |= {(journal.serial, each.time[:10]) for each in punches if each.id in ids}
        return days

    async def _rows_of(self, days: set[MachineDay]) -> AsyncIterator[tuple[Journal, list[Row]]]:
        journals = {journal.serial: journal for journal in self.sent_here}
        # A row's time may have been wiped, and an empty day would select them all.
        for serial, day in sorted(each for each in days if each[0] in journals and each[1]):
            async for rows in journals[serial].recorded(Selection(first_day=day, last_day=day)):
                yield journals[serial], rows

    def _differing(self, journal: Journal, rows: list[Row], stored: Stored) -> list[Delivered]:
        """Returns the punches that differ, and corrected ones, which may be stored at two times."""
        sent = self.sent_here[journal]
        delivered = reconciliation.take_delivered(journal.serial, journal.state, rows, sent, stored)
        return [each for each in delivered if each.kind or each.punch.original_time]

    async def counts(self, days: Selection) -> Counter[str]:
        """Returns how many punches were stamped on each of these days."""
        total = Counter[str]()
        for journal in self.sent_here:
            total.update(await journal.in_turn(partial(journal.counts, days)))
        return total

    async def days_changed(self, destination: SupportsLookup, since: datetime) -> set[str]:
        return await destination.days_changed(list(self._machines().values()), since)

    async def against_look_ups(
        self, destination: SupportsLookup, days: set[str]
    ) -> DestinationComparison:
        """Compares these days of the logs with a destination whose rows keep no id."""
        punches, unmatched = await self._look_up(destination, days)
        unmatched_days = {row.time[:10] for row in unmatched}
        if punches:
            checks = self._logs.system_log.state.readback.checks_of(self.to)
            since = changes_since(checks, self._logs.time.now(), punches)
            known = {*checks.stranger_days, *await self.days_changed(destination, since)}
            more_days = days_to_search_for_moved_rows(punches, known) - days
            _, more = await self._look_up(destination, more_days)
            unmatched_days |= {row.time[:10] for row in more}
            match = partial(reconciliation.match_unknown_rows, punches, unmatched + more)
            unmatched = await self._offload(match)
        unknown = await self._unexplained([row for row in unmatched if row.time[:10] in days])
        differing = [each for each in punches if each.kind]
        return DestinationComparison(differing, unknown, days, unmatched_days)

    async def _unexplained(self, unmatched: list[StoredPunch]) -> list[StoredPunch]:
        """Leaves out the rows that an old agent may rightly have sent.

        Those are from before a machine's start, or of a punch that punchlog has and did not send.
        """
        starts = {m.serial: wall_text(m.since, m.zone) for m in self._machines().values()}
        unmatched = [row for row in unmatched if row.time >= starts.get(row.serial, "")]
        recorded = {
            (journal.serial, punch.staff.casefold(), punch.time)
            async for journal, rows in self._rows_of({(r.serial, r.time[:10]) for r in unmatched})
            for _, punch, _ in rows
        }
        return [r for r in unmatched if (r.serial, r.staff.casefold(), r.time) not in recorded]

    async def _look_up(
        self, destination: SupportsLookup, days: set[str]
    ) -> tuple[list[Delivered], list[StoredPunch]]:
        """Returns the differing or corrected punches of these days, and the unmatched rows."""
        punches, unmatched = list[Delivered](), list[StoredPunch]()
        if not days:
            return punches, unmatched
        counts = await self.counts(Selection(first_day=min(days), last_day=max(days)))
        for span in _spans_of_days(days, counts):
            rows, machines = await self._punches_to_look_up(span)
            found = await destination.look_up(machines, span)
            stored = await self._offload(partial(reconciliation.by_id, found))
            for journal, its_rows in rows.items():
                punches += await self._offload(partial(self._differing, journal, its_rows, stored))
            if stored:
                # A punch that was read and sent meanwhile is not unmatched.
                _, machines = await self._punches_to_look_up(span)
                known = {(p.staff, p.time[:19]) for each in machines for p in each.punches}
                unmatched += (row for row in _firsts(stored) if (row.staff, row.time) not in known)
        return punches, unmatched

    def _machines(self) -> dict[Journal, MachineLookup]:
        """Returns what the destination needs to look up each machine that has punches."""
        now = self._logs.time.utc()
        return {
            journal: MachineLookup(
                journal.serial,
                journal.state.profile.name,
                journal.state.profile.zone,
                journal.state.watermarks.start or now,
            )
            for journal in self.sent_here
            if journal.state.ledger.recorded
        }

    async def _punches_to_look_up(
        self, span: DayRange
    ) -> tuple[dict[Journal, list[Row]], list[MachineLookup]]:
        """Returns the punches of these days to look up, as rows and as the destination's query."""
        rows, machines = {}, []
        for journal, machine in self._machines().items():
            had = journal.state.ledger.received.get(self.to, [])
            # Only punches that may be at the destination are looked up. A held punch may be dated
            # years out, and a double tap may match the check-in of the punch that it repeats.
            rows[journal] = [
                row
                async for its in journal.recorded(Selection(first_day=span[0], last_day=span[1]))
                for row in its
                if row[2] in ("queued", "delivered") or has(had, row[0])
            ]
            public = await self._offload(partial(_public, journal, rows[journal]))
            machines.append(replace(machine, punches=public))
        return rows, machines


def _public(journal: Journal, rows: list[Row]) -> list[PublicPunch]:
    """Returns the rows' punches in the form in which they are delivered."""
    return as_sent(journal.serial, journal.state, rows)


def _hash_of_values(serial: str, punch: PublicPunch | StoredPunch) -> int:
    return hash(reconciliation.compared_fields(serial, punch)[1:])


def _firsts(stored: Stored) -> Iterator[StoredPunch]:
    """Returns the first stored row of each punch, leaving out its repeats."""
    return (rows[0] for rows in stored.values())


def _spans_of_days(days: Iterable[str], counts: Counter[str]) -> Iterator[DayRange]:
    """Yields runs of days with at most `LOOKED_UP_AT_ONCE` punches each, or else single days."""
    span, punches = None, 0
    for day in sorted(days):
        follows = span and date.fromisoformat(day) - date.fromisoformat(span[1]) == DAY
        if span and not (follows and punches + counts[day] <= LOOKED_UP_AT_ONCE):
            yield span
            span, punches = None, 0
        span, punches = (span[0] if span else day, day), punches + counts[day]
    if span:
        yield span
