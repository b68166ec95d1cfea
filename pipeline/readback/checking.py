"""Compares the destination with the logs, daily or on request, and logs the differences."""

import math
from collections import defaultdict
from functools import partial

import anyio
from msgspec.structs import replace

from punchlog.events.delivery import SupportsReadBack, SupportsRepair
from punchlog.events.failures import Failure
from punchlog.events.punch import Punch
from punchlog.events.readback import DestinationChecked, DestinationNotChecked, SupportsLookup
from punchlog.events.settings import Platform
from punchlog.pipeline.readback.comparing import DestinationComparison, LogComparer
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.requests import Reconcile
from punchlog.pipeline.runtime.tasks import TasksByKey, every
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.features import readback
from punchlog.stages.features.reconciliation import CHANGED, Delivered
from punchlog.stages.ingest.waiting import Selection

_DAILY_CHECK = Reconcile(Selection(), fix=True)
POLL_SECONDS = 15
# The wait before comparing the differing days again, or retrying a check that failed.
AGAIN_SECONDS = 3600
EDITED_AGAIN_SECONDS = 45
# The first check of a large site reads two months of it.
STALL_SECONDS = 4 * 3600


def is_due(sender: Sender) -> bool:
    """Returns whether it is time for the daily check."""
    logs, to = sender.logs, sender.settings.label
    return readback.is_due(logs.system_log.state, logs.states().values(), to, logs.time.now())


def differing_days(sender: Sender) -> set[str]:
    return readback.differing_days(sender.logs.states().values(), sender.settings.label)


async def check_if_due(sender: Sender) -> int:
    """Runs the daily check if it is due, or else compares again the days that differ.

    Returns how many punches were queued again. A failure is recorded in the PC's log.
    """
    is_blocked = sender.failure or sender.remote.seconds_left() or sender.is_held_back()
    if is_blocked or isinstance(sender.settings, Platform):
        return 0
    if not (is_due(sender) or differing_days(sender)):
        return 0
    async with sender.borrowed() as destination:
        if not isinstance(destination, SupportsReadBack | SupportsLookup):
            return 0
    to = sender.settings.label
    try:
        comparison = await check(sender, is_whole_check=is_due(sender))
    except Failure as failure:
        event = DestinationNotChecked(to, failure.kind, str(failure))
        if event != sender.logs.system_log.state.readback.checks_of(to).failure:
            await sender.logs.system_log.try_commit(event)
        return 0
    return comparison.queued if comparison else 0


async def can_be_read_back(sender: Sender) -> bool:
    async with sender.separate_connection() as destination:
        return isinstance(destination, SupportsReadBack | SupportsLookup)


async def check(
    sender: Sender, request: Reconcile = _DAILY_CHECK, *, is_whole_check: bool = True
) -> DestinationComparison | None:
    """Compares the destination with the logs, and logs the result. Raises `Failure`.

    Returns None if nothing was compared, or the destination changed meanwhile. Without
    `is_whole_check`, only the days that are known to differ are compared.
    """
    async with sender.comparing, sender.separate_connection() as destination:
        began, to, comparison = sender.logs.time.utc(), sender.settings.label, None
        if isinstance(destination, SupportsLookup):
            comparison = await _compare_look_ups(sender, destination, is_whole_check)
        elif not (isinstance(destination, SupportsReadBack) and is_whole_check):
            return None
        elif await _may_have_changed(sender, destination) or request is not _DAILY_CHECK:
            repair_count = sender.repair_count
            comparison = await LogComparer(sender).against_rows(destination)
            await sender.repair_file()
            if repair_count != sender.repair_count:
                return None
        if to != sender.settings.label:
            return None
        if comparison:
            await _record_comparison(sender, destination, comparison, request)
        if is_whole_check:
            await sender.logs.system_log.commit(DestinationChecked(to, began))
        return comparison


async def _compare_look_ups(
    sender: Sender, destination: SupportsLookup, is_whole_check: bool
) -> DestinationComparison:
    comparer, days, now = LogComparer(sender), differing_days(sender), sender.logs.time.now()
    if is_whole_check:
        known = sender.logs.system_log.state.readback.checks_of(comparer.to)
        recent = readback.recent_days(now)
        counts = await comparer.counts(Selection(first_day=recent[-1]))
        days |= readback.days_to_check(recent, counts, known)
        days |= await comparer.days_changed(destination, readback.changes_since(known, now))
    return await comparer.against_look_ups(destination, days)


async def _may_have_changed(sender: Sender, destination: SupportsReadBack) -> bool:
    """Whether the destination needs comparing.

    A file does not if only punchlog's appends have changed it since the last check.
    """
    if not isinstance(destination, SupportsRepair):
        return True
    system_log, to = sender.logs.system_log, sender.settings.label
    await sender.repair_file(rereads=not system_log.state.readback.checks_of(to).is_edited)
    known = system_log.state.readback.checks_of(to)
    return known.is_edited or not known.last


async def compare_when_asked(
    sender: Sender, request: Reconcile, days: set[str]
) -> DestinationComparison | None:
    """Runs the comparison for `reconcile`, and repeats it after sending any missing punches.

    Returns None if the destination cannot be read back. Raises `Failure`.
    """
    async with sender.comparing, sender.separate_connection() as destination:
        if isinstance(destination, SupportsReadBack):
            comparison = await LogComparer(sender).against_rows(destination)
        elif isinstance(destination, SupportsLookup):
            comparison = await LogComparer(sender).against_look_ups(destination, days)
        else:
            return None
        await _record_comparison(sender, destination, comparison, request)
    if comparison.queued:
        await sender.drain()
        return await compare_when_asked(sender, replace(request, fix=False), days)
    return comparison


async def _record_comparison(
    sender: Sender, destination: object, comparison: DestinationComparison, request: Reconcile
) -> None:
    """Logs the differences in the selected punches, and accepts or requeues them if asked."""
    to, chosen, queued = sender.settings.label, request.selection, set[str]()

    def was_compared(day: str) -> bool:
        return chosen.has_day(day) and (comparison.days is None or day in comparison.days)

    by_serial = defaultdict(list)
    for each in comparison.differing:
        if was_compared(each.day):
            by_serial[each.serial].append(each)
    for serial, journal in list(sender.logs.journals.items()):
        differing, known = by_serial[serial], journal.state.readback.differences_at(to)
        if chosen.serial not in ("", serial) or not (differing or known.days):
            continue
        if request.accept:
            await journal.decide(partial(readback.accept, to, differing, request.by))
        elif not isinstance(destination, SupportsRepair):
            again = {each.number: each for each in differing if readback.can_resend(each, known)}
            if sender.settings.may_consume_rows and (request is _DAILY_CHECK or not request.fix):
                again = {}
            if request.fix:
                await _send_again(journal, to, again)
                queued.update(each.punch.id for each in again.values())
            differing = [each for each in differing if each.number not in again]
        elif not request.fix:
            # The file was not repaired first, and the next sending will fix most of these.
            differing = [e for e in differing if e.kind == CHANGED or e.day in known.days]
        await journal.decide(partial(readback.note_differences, to, differing, was_compared))
    await sender.logs.system_log.decide(
        partial(readback.note_unmatched_days, to, comparison.days or (), comparison.unmatched_days)
    )
    if queued:
        comparison.differing = [e for e in comparison.differing if e.punch.id not in queued]
        comparison.queued = len(queued)
        sender.wake()


async def _send_again(journal: Journal, to: str, missing: dict[int, Delivered]) -> None:
    for day in sorted({each.day for each in missing.values()}):
        async for rows in journal.recorded(Selection(first_day=day, last_day=day)):
            punches: dict[int, Punch] = {n: punch for n, punch, _ in rows if n in missing}
            await journal.decide(partial(readback.send_again, to, punches))


def wanted_tasks(sender: Sender) -> TasksByKey:
    if isinstance(sender.settings, Platform):
        return {}
    return {("readback", sender.settings.label): partial(_keep_checking, sender)}


async def _keep_checking(sender: Sender) -> None:
    if not await can_be_read_back(sender):
        await anyio.sleep_forever()
    tried_at, stayed_due = -math.inf, False

    async def poll() -> None:
        nonlocal tried_at, stayed_due
        checks = sender.logs.system_log.state.readback.checks_of(sender.settings.label)
        wait = EDITED_AGAIN_SECONDS if checks.is_edited else AGAIN_SECONDS
        if (is_due(sender) and not stayed_due) or anyio.current_time() - tried_at > wait:
            try:
                await check_if_due(sender)
            finally:
                tried_at, stayed_due = anyio.current_time(), is_due(sender)

    subject = "checking the destination"
    await every(sender.logs, subject, POLL_SECONDS, poll, stall_seconds=STALL_SECONDS)
