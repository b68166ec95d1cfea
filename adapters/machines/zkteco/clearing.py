"""Empties a ZKTeco's log of punches.

The command takes no range, and the lock may not stop people. So it is sent straight after a check
that the log is unchanged, and never a second time: a repeat would erase punches made in between.
"""

from functools import partial

from punchlog.adapters.machines.zkteco.locking import LOCK_SECONDS, Visit, lock, release
from punchlog.adapters.machines.zkteco.session import (
    DONE,
    REFRESH,
    BadReply,
    CommandRefused,
    ZktecoSession,
)
from punchlog.adapters.machines.zkteco.tables import (
    PUNCHES,
    Download,
    PreparedTable,
    ZktecoCursor,
    find_place,
    read_counters,
    read_tail,
)
from punchlog.events.log_erasing import ErasedLog
from punchlog.events.machines import Reading

ERASE_PUNCHES = 15
# The pace of the slowest reported machine is 96,000 records in 10 minutes.
RECORDS_PER_SECOND = 160
LOCK_SECONDS_MAX = 15 * 60
# Erasing flash memory may take a machine longer than any other answer.
ERASE_WAIT_SHARE = 3


class ZktecoLogEraser:
    """The `LogEraser` of a ZKTeco machine, for one visit."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit

    async def lock(self) -> None:
        await self._visit.run(_lock_for_a_whole_read)

    async def erase_if_unchanged(self, reading: Reading) -> bool:
        return await self._visit.run(partial(_erase_if_unchanged, reading))

    async def if_erased(self, cursor: str) -> ErasedLog | None:
        return await self._visit.fetch(partial(_if_erased, ZktecoCursor.parse(cursor)))

    async def unlock(self) -> None:
        await release(self._visit)


def _lock_for_a_whole_read(session: ZktecoSession) -> None:
    seconds = LOCK_SECONDS + read_counters(session).punches // RECORDS_PER_SECOND
    lock(session, min(seconds, LOCK_SECONDS_MAX))


def _erase_if_unchanged(reading: Reading, session: ZktecoSession) -> bool:
    last = ZktecoCursor.parse(reading.cursor)
    counted = reading.fill.records if reading.fill else 0
    lock(session)
    table = PreparedTable(session, PUNCHES, counted, Download())
    tail = read_tail(table, last)
    table.release()
    if not (last.layout and tail and tail[1] == last):
        return False
    if counted > (sent := table.size // last.layout.size):
        raise BadReply(f"it counts {counted} punches but sent {sent}")
    # The count comes last, as it takes one packet, and so leaves the least time for a punch.
    if read_counters(session).punches != counted:
        return False
    code = session.ask_once(ERASE_PUNCHES, share=ERASE_WAIT_SHARE).code
    if code != DONE:
        raise CommandRefused("to clear its log", code)
    return True


def _if_erased(last: ZktecoCursor, download: Download, session: ZktecoSession) -> ErasedLog | None:
    session.ask(REFRESH)
    table = PreparedTable(session, PUNCHES, read_counters(session).punches, download)
    data = None if read_tail(table, last) else table.read()
    table.release()
    if data is None or find_place(data, last) is not None:
        return None
    # The layout is kept, as the first few records of a log may not show it.
    return ErasedLog(ZktecoCursor(last.layout).text(), any(data))
