"""Moves each work shift's mark at the destination up to what all its machines have delivered."""

from collections.abc import Callable

from punchlog.events.delivery import Destination, ShiftMark, SupportsShifts
from punchlog.events.facts import DayRange, Event
from punchlog.events.failures import Failure
from punchlog.events.machine_rules import SupportsMachineRules, shifts_of
from punchlog.events.settings import AnyDestination
from punchlog.events.shifts import ShiftAdvanced, ShiftCleared, ShiftHindered
from punchlog.events.spans import has
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import Logs
from punchlog.stages.features import shifts
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.status.missing import older_days

# Takes a serial, and returns the days of that machine's history that its PCs have not brought in.
HistoryOnPcs = Callable[[str], list[DayRange]]


async def advance_shifts(
    logs: Logs, settings: AnyDestination, destination: Destination | None, history: HistoryOnPcs
) -> None:
    """Advances each shift, and logs what holds any back. No `destination` means leave it alone."""
    listed = shifts_of(settings)
    hindered = logs.system_log.state.shifts.hindered
    events: list[Event] = [ShiftCleared(shift) for shift in hindered if shift not in listed]
    if isinstance(settings, SupportsMachineRules) and isinstance(destination, SupportsShifts):
        advancer = _ShiftAdvancer(logs, settings, destination, history)
        for shift in listed:
            events += await advancer.advance(shift)
    await logs.system_log.try_commit(*events)


class _ShiftAdvancer:
    """Advances one destination's shifts, for one round."""

    def __init__(
        self,
        logs: Logs,
        site: SupportsMachineRules,
        destination: SupportsShifts,
        history_on_pcs: HistoryOnPcs,
    ) -> None:
        self._logs, self._site, self._destination = logs, site, destination
        self._history_on_pcs = history_on_pcs
        # A log that cannot be opened looks empty, and so blocks its shifts as unread.
        self._machines = shifts.machines_by_key(logs.states())

    async def advance(self, shift: str) -> list[Event]:
        logs, site, destination = self._logs, self._site, self._destination
        events = list[Event]()
        # These calls bypass the cool-down, as a key that may not edit shifts can still deliver.
        try:
            mark = await destination.shift_mark(shift)
            zone = await destination.zone() if site.convert_times else None
            blocked = await self._false_absence(shift, mark, zone)
            # The time is read after those calls, as the site's answer may have corrected it.
            found = shifts.shift_progress(
                shift, site.shifts[shift], self._machines, logs.time.utc()
            )
            if found.limits and not blocked and (digits := found.wall_time(zone)) > mark.through:
                await destination.mark_shift(shift, digits)
                events.append(ShiftAdvanced(shift, found.through, site.label))
            automatic = ShiftHindered(shift, "automatic") if mark.is_automatic else None
            hindrance = automatic or blocked or found.hindrance
        except Failure as failure:
            hindrance = ShiftHindered(shift, "failed", kind=failure.kind, message=str(failure))
        return [*events, *shifts.note_hindrance(shift, hindrance, logs.system_log.state)]

    async def _false_absence(
        self, shift: str, mark: ShiftMark, zone: str | None
    ) -> ShiftHindered | None:
        """Returns why the site would mark people absent who punched, though nothing is queued."""
        if mark.lacks_direction:
            return ShiftHindered(shift, "no_direction")
        keys = self._site.shifts[shift]
        ours = [state for key in keys for state in self._machines.get(key.casefold(), [])]
        replacements = {each.profile.removed.replaced_by for each in ours if each.profile.removed}
        for serial, journal in list(self._logs.journals.items()):
            state = journal.state
            if not any(state is each for each in ours):
                continue
            since, name = shifts.unmarked_from(mark, zone, state), state.profile.name or serial
            # A removed machine cannot be asked, and a replacement's history is from somewhere else.
            if not state.profile.removed and serial not in replacements:
                history = older_days(state) + self._history_on_pcs(serial)
                if shifts.has_unmarked_history(state, history, since):
                    return ShiftHindered(shift, "history", name)
            if await self._went_elsewhere(journal, since):
                return ShiftHindered(shift, "sent_elsewhere", name)
        return None

    async def _went_elsewhere(self, journal: Journal, since: str) -> bool:
        """Whether a punch from that time on was delivered only to other destinations."""
        if elsewhere := journal.state.ledger.missing_at(self._site.label):
            async for rows in journal.recorded(Selection(first_day=since[:10])):
                if any(punch.time >= since and has(elsewhere, n) for n, punch, _ in rows):
                    return True
        return False
