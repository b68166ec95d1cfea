"""Repairs a file destination before each pass, so that it holds what the logs say was delivered."""

import logging
from collections.abc import AsyncGenerator
from datetime import datetime
from functools import partial

import anyio

from punchlog.events.delivery import Batch, SpansBySerial, SupportsRepair
from punchlog.events.failures import Failure
from punchlog.events.readback import FileEdited
from punchlog.events.spans import Spans, has, size
from punchlog.events.words import count
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.sending.turn import Outbox
from punchlog.stages.delivery import send
from punchlog.stages.delivery.listing import as_sent
from punchlog.stages.features.readback import differing_days
from punchlog.stages.ingest.waiting import Selection

log = logging.getLogger(__name__)


async def keep_whole(
    file: SupportsRepair, to: str, pc: Journal, outboxes: list[Outbox], now: datetime, rereads: bool
) -> bool:
    """Puts missing punches back in the file, and returns whether the file had been changed.

    `rereads` checks the file's bytes, and not only its size and date. Raises `Failure`, after
    logging it for each machine that has punches waiting.
    """
    journals, recalled = {outbox.journal.serial: outbox.journal for outbox in outboxes}, 0
    delivered = {
        serial: spans
        for serial, journal in journals.items()
        if (spans := journal.state.ledger.delivered_to(to))
    }

    async def recall(wanted: SpansBySerial) -> AsyncGenerator[Batch]:
        nonlocal recalled
        for serial, spans in wanted.items():
            # A partial request is for punches since a crash, which are usually in the latest month.
            latest_first = spans != delivered[serial]
            async for batch in _batches_from_log(journals[serial], spans, latest_first, now):
                recalled += len(batch.punches)
                yield batch

    try:
        if not (is_whole := await file.is_whole(delivered)) or rereads:
            unsettled = [
                send.batch_of(journal.state, serial, flight)
                for serial, journal in journals.items()
                if (flight := send.unsettled_batch(journal.state))
            ]
            if restored := await file.repair(delivered, recall, unsettled):
                log.info("Put %s back in the file", count(restored))
            # The repair compares only ids, so a row that it kept may have been edited.
            may_differ = differing_days((each.state for each in journals.values()), to)
            if recalled > restored or (recalled and may_differ):
                with anyio.CancelScope(shield=True):
                    await pc.try_commit(FileEdited(to))
    except Failure as failure:
        for outbox in outboxes:
            if outbox.journal.state.ledger.queued.count:
                await outbox.note_failure("", failure)
        raise
    return bool(recalled) or not is_whole


async def _batches_from_log(
    journal: Journal, spans: Spans, latest_first: bool, now: datetime
) -> AsyncGenerator[Batch]:
    """Yields the punches in `spans` from the log, as batches, month by month."""
    serial, profile, left = journal.serial, journal.state.profile, size(spans)
    months = await journal.in_turn(partial(journal.months, Selection()))
    for month in sorted(months, reverse=latest_first):
        if not left:
            break
        days = Selection(first_day=f"{month}-01", last_day=f"{month}-31")
        async for rows in journal.recorded(days):
            public = as_sent(serial, journal.state, [row for row in rows if has(spans, row[0])])
            left -= len(public)
            yield Batch("", now, serial, profile.name, True, public)
