"""`reconcile`'s second half: the log against the destination.

Neither side is held in memory. A first pass over each finds the days that differ, and only those
are read again and compared punch by punch.
"""

from collections.abc import AsyncIterator, Callable

import anyio

from punchlog.adapters.destinations.registry import open_destination
from punchlog.events.delivery import Batch, LooksUp, ReadsBack, StoredPunch, public_punches
from punchlog.events.failures import Failure
from punchlog.events.spans import Spans, has
from punchlog.pipeline.actions.requests import Result
from punchlog.pipeline.app import App
from punchlog.pipeline.journals.journal import Journal
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.views.reconciliation import (
    Balance,
    MachineDay,
    Reconciliation,
    Stored,
    by_id,
    difference,
)
from punchlog.stages.views.register import Row
from punchlog.stages.views.status import Json

Sheets = dict[Journal, Reconciliation]
ReadBack = Callable[[], AsyncIterator[list[StoredPunch]]]


async def compare_destination(
    app: App, sheets: Sheets, chosen: Selection, result: Result
) -> list[Json] | None:
    """Fills the sheets. Returns the rows that no log knows, or None if it cannot be read back."""
    for journal, sheet in sheets.items():
        async for rows in journal.recorded(chosen):
            sheet.add_log(rows)
    settings, world = app.settings.destination, app.world
    # Noted first, so that a batch which the service delivers meanwhile is not missing.
    sent_here = {journal: journal.state.ledger.delivered_to(settings.label) for journal in sheets}
    destination = open_destination(settings, app.folder, world.disk, world.network, app.time)
    try:
        if isinstance(destination, ReadsBack):
            return await _compare(app, sheets, chosen, sent_here, destination.read_back)
        if isinstance(destination, LooksUp):
            found = await destination.look_up([await _as_batch(app, j, chosen) for j in sheets])

            async def read_back() -> AsyncIterator[list[StoredPunch]]:
                yield found

            return await _compare(app, sheets, chosen, sent_here, read_back)
        result.warnings.append(
            f"The destination ({settings.label}) cannot be read back, so it was not compared. "
            "`punchlog trace` shows what it acknowledged."
        )
    except Failure as failure:
        result.problems.append(str(failure))
    finally:
        with anyio.CancelScope(shield=True):
            await destination.close()
    return None


async def _compare(
    app: App,
    sheets: Sheets,
    chosen: Selection,
    sent_here: dict[Journal, Spans],
    read_back: ReadBack,
) -> list[Json]:
    def is_chosen(serial: str, day: str) -> bool:
        return chosen.serial in ("", serial) and chosen.has_day(day)

    balance = Balance()
    async for part in read_back():
        balance.add_stored(part)
    for journal, sheet in sheets.items():
        async for rows in journal.recorded(chosen):
            sent = sheet.public([row for row in rows if has(sent_here[journal], row[0])])
            sheet.add_sent(sent)
            balance.take_sent(sheet.serial, sent)
    uneven = {each for each in balance.uneven() if is_chosen(*each)}
    if not uneven:
        return []

    stored, strays = await _stored_for(uneven, sheets, read_back)
    # A copy of a row may have been given another date, which leaves its own day even.
    if strays and (own_days := await _days_with(strays, sheets, chosen)):
        uneven |= own_days
        stored, _ = await _stored_for(uneven, sheets, read_back)
    # Read after the destination, so that a punch which came meanwhile is not unknown.
    for journal, sheet in sheets.items():
        async for rows in _rows_of(journal, uneven):
            sheet.compare(rows, sent_here[journal], stored)
    names = {serial: journal.state.profile.name for serial, journal in app.journals.items()}
    return [
        difference("unknown_at_destination", row.serial, names.get(row.serial, row.serial), row)
        for row, *_ in stored.values()
        if is_chosen(row.serial, row.time[:10])
    ]


async def _stored_for(
    days: set[MachineDay], sheets: Sheets, read_back: ReadBack
) -> tuple[Stored, set[str]]:
    """The destination's rows for these days, and which of their ids the log has not got there."""
    # A row whose date or machine was changed is found by its id.
    ids = {
        punch.id
        for journal, sheet in sheets.items()
        async for rows in _rows_of(journal, days)
        for punch in sheet.public(rows)
    }
    stored = by_id(
        [
            row
            async for part in read_back()
            for row in part
            if row.id in ids or (row.serial, row.time[:10]) in days
        ]
    )
    return stored, stored.keys() - ids


async def _days_with(ids: set[str], sheets: Sheets, chosen: Selection) -> set[MachineDay]:
    return {
        (sheet.serial, punch.time[:10])
        for journal, sheet in sheets.items()
        async for rows in journal.recorded(chosen)
        for punch in sheet.public(rows)
        if punch.id in ids
    }


async def _rows_of(journal: Journal, days: set[MachineDay]) -> AsyncIterator[list[Row]]:
    # A row's time may have been wiped, and an empty day would select them all.
    for day in sorted(day for serial, day in days if day and serial == journal.serial):
        async for rows in journal.recorded(Selection(first_day=day, last_day=day)):
            yield rows


async def _as_batch(app: App, journal: Journal, chosen: Selection) -> Batch:
    # A held punch may be dated years out, and a double tap may share its twin's check-in.
    punches = [
        punch
        async for rows in journal.recorded(chosen)
        for _, punch, state in rows
        if state in ("queued", "delivered")
    ]
    serial, profile = journal.serial, journal.state.profile
    public = public_punches(serial, profile.zone, punches)
    return Batch("", app.time.utc(), serial, profile.name, True, public)
