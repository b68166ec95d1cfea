"""A machine's turn at a destination that takes attendance records, and the work between turns."""

from contextlib import suppress
from functools import partial

from punchlog.events import facts
from punchlog.events.attendance_records import REFUSED, SupportsAttendanceRecords
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.punch import Punch
from punchlog.events.spans import has, numbers_in, spans_of
from punchlog.events.words import count, spaced
from punchlog.pipeline.runtime.logs import Logs
from punchlog.pipeline.runtime.tasks import report
from punchlog.pipeline.sending.attendance_records.writer import Around, RecordWriter
from punchlog.pipeline.sending.turn import OpenDestination, Outbox, Turn
from punchlog.stages.office import VOIDS
from punchlog.stages.runs import numbered

# The status under which a punch is parked. Most are never put to the destination, which has none.
_UNPROCESSABLE = 422
RETRY_VOIDS_SECONDS = 300


class RecordTurn(Turn):
    """Writes the records around a batch's punches, and parks each punch that those leave out."""

    def _needs_probe(self) -> bool:
        """Returns False, as each punch has an answer of its own."""
        return False

    async def _send(self, started: facts.BatchStarted) -> bool:
        destination, serial, to = self._route.destination, self._journal.serial, self._to
        assert isinstance(destination, SupportsAttendanceRecords)
        ledger = self._journal.state.ledger
        punches = dict(numbered(ledger.queued.find(started.spans)))
        places = [Around(serial, punch.staff, punch.time) for punch in punches.values()]
        resent = {(serial, n) for n in punches if has(ledger.received.get(to, []), n)}
        writer = RecordWriter(self._logs, destination, to, sends_queue=True)
        try:
            await self._request(partial(writer.write, places, resent))
        except Failure as failure:
            await self._outbox.note_failure(started.id, failure, to)
            raise
        codes = {n: writer.codes.get((serial, n), REFUSED) for n in numbers_in(started.spans)}
        answer: list[facts.Event] = []
        for number, code in codes.items():
            if code:
                answer += (
                    facts.BatchRefused(started.id, [(number, number)], _UNPROCESSABLE, code),
                    facts.PunchParked(number, punches[number].staff, _UNPROCESSABLE, code),
                )
        if delivered := spans_of(number for number, code in codes.items() if not code):
            answer.append(facts.BatchDelivered(started.id, delivered, to))
        self._outbox.answer = answer
        await self._end(started, may_follow=not started.suspect)
        return True


async def correct_records(logs: Logs, route: OpenDestination, waiting: list[Outbox]) -> None:
    """Takes voided punches out of our records, and closes those whose exit has not come.

    Raises `Failure`, after logging it for each machine that has punches waiting.
    """
    try:
        with suppress(StorageError):
            await _correct_records(logs, route)
    except Failure as failure:
        for outbox in waiting:
            await outbox.note_failure("", failure, route.settings.label)
        raise


async def _correct_records(logs: Logs, route: OpenDestination) -> None:
    destination, now = route.destination, logs.time.utc().timestamp()
    assert isinstance(destination, SupportsAttendanceRecords)
    outstanding = await destination.written.outstanding()
    expired = {key: each for key, each in outstanding.open_records.items() if each.expires <= now}
    voided = {
        (serial, number): each.punch
        for serial, state in logs.states().items()
        for number, each in state.corrections.voided.items()
        if number not in outstanding.voids_applied.get(serial, ())
    }
    is_time_to_retry = abs(now - outstanding.voids_tried_at) >= RETRY_VOIDS_SECONDS
    if not (expired or voided.keys() - outstanding.voids_left_in or (voided and is_time_to_retry)):
        await report(logs, VOIDS, _left_in(route, list(voided.values())))
        return
    places = [Around(each.serial, each.staff, each.wall_time) for each in expired.values()]
    places += (Around(key[0], punch.staff, punch.time) for key, punch in voided.items())
    writer = RecordWriter(logs, destination, route.settings.label, sends_queue=False)
    await route.gate.call(partial(writer.write, places))
    for key, each in expired.items():
        if outstanding.open_records.get(key) is each:
            del outstanding.open_records[key]
    outstanding.voids_left_in, outstanding.voids_tried_at = voided.keys() & writer.left_in, int(now)
    for serial, number in voided.keys() - writer.left_in:
        outstanding.voids_applied.setdefault(serial, set()).add(number)
    await destination.written.save_outstanding()
    left_in = [punch for key, punch in voided.items() if key in writer.left_in]
    await report(logs, VOIDS, _left_in(route, left_in))


def _left_in(route: OpenDestination, voided: list[Punch]) -> Failure | None:
    """Returns the problem of voided punches that records still have, if there are any."""
    if not voided:
        return None
    return Failure(
        Kind.REFUSED,
        f"Attendances at {route.settings.place} still have {count(len(voided), 'voided punch')}, "
        "as someone has edited them or they cannot be changed. Correct them there. The first is "
        f"that of staff number {voided[0].staff} at {spaced(voided[0].time)}.",
    )
