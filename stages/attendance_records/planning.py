"""Plans the changes that give one person the wanted records, and touch only records of our own.

A record is *ours* while it is just as punchlog wrote it. Every other record is an obstacle, and so
is the time that an edited or deleted one used to have. A wanted record that meets an obstacle is
not written, and the records of ours that it would have replaced stay.

For example, HR gives our open record of 09:00 a check-out of 17:00, and a punch of 18:00 then
comes. The wanted record, 09:00 to 18:00, is not written, and that punch is parked.
"""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct

from punchlog.events.attendance_records import (
    DELETED,
    EDITED,
    OVERLAPS,
    SAME_PUNCH_SECONDS,
    StoredRecord,
    Times,
    WrittenRecord,
)
from punchlog.stages.attendance_records.wanted import LoggedPunch, WantedRecord, WantedRecords
from punchlog.stages.timesheet.times import DAY


class Change(Struct):
    """New times for one of our records, or with none, its deletion."""

    record: WrittenRecord
    times: Times | None
    wanted: WantedRecord | None = None

    @property
    def order(self) -> int:
        """Sorts changes so that no two records overlap or are open at once on the way."""
        if self.times is None:
            return 0
        old = self.record.times
        shrinks = old.check_in <= self.times.check_in and self.times.end <= old.end
        return 3 if self.times.is_open else 1 if shrinks else 2


class PersonPlan:
    """What to do for one person. The destination must have been read just before."""

    def __init__(
        self, wanted: WantedRecords, badge: str, employee: int, stored: list[StoredRecord]
    ) -> None:
        """`stored` has the employee's records."""
        self.wanted, self.badge, self.employee, self._stored = wanted, badge, employee, stored
        self.changes: list[Change] = []
        self.new: list[WantedRecord] = []
        # The wanted records that cannot be written, each with the code for why.
        self.unwritten: list[tuple[WantedRecord, str]] = []
        # Our records that `written` lacked, and those in it that are of no more use.
        self.adopted: list[WrittenRecord] = []
        self.forgotten: list[WrittenRecord] = []
        self._ours: list[WrittenRecord] = []
        self._given_up: list[tuple[Times, str]] = []
        self._edited_ids: set[int] = set()

    def recognise(
        self, written: list[WrittenRecord], by_id: Mapping[int, StoredRecord], resent: set[int]
    ) -> None:
        """Finds which records are ours, and updates `written` for any answer that was lost.

        `resent` has the times of punches that a person has asked to be sent again.
        """
        for each in written:
            stored = by_id.get(each.id)
            is_theirs = stored is not None and stored.employee == each.employee
            if stored and is_theirs and self._is_as_written(each, stored):
                each.times, each.next_times, each.is_being_deleted = stored.times, None, False
                self._ours.append(each)
            elif stored and is_theirs and stored.times.touches(each.times):
                self._give_up(each, stored)
            elif (each.is_being_deleted and not stored) or any(map(each.times.covers, resent)):
                self.forgotten.append(each)
            else:
                self._give_up(each, stored)
        known = {each.id for each in written}
        self.adopted = [
            WrittenRecord(each.id, self.badge, self.employee, each.times)
            for each in self._stored
            if each.id not in known and each.is_by_our_user and self._may_change(each.times)
        ]
        self._ours = [each for each in self._ours if self._may_change(each.times)] + self.adopted

    def _give_up(self, written: WrittenRecord, stored: StoredRecord | None) -> None:
        self._given_up.append((written.times, EDITED if stored else DELETED))
        self._edited_ids.add(written.id)

    def _is_as_written(self, written: WrittenRecord, stored: StoredRecord) -> bool:
        if stored.times in (written.times, written.next_times):
            return True
        # After a backup is restored, a record may end with a punch that is yet to be sent again.
        punches = (punch for each in self.wanted.records for punch in each.punches)
        return (
            stored.is_by_our_user
            and stored.times.check_in == written.times.check_in
            and stored.times.check_out in {p.time for p in punches if p.state == "queued"}
        )

    def _may_change(self, times: Times) -> bool:
        """Whether the logs can judge a record. They cannot if they have lost one of its punches."""
        wanted = self.wanted
        is_near = wanted.first <= times.check_in <= wanted.last
        return is_near and {times.check_in, times.end} <= wanted.punched

    def decide(self, is_for_here: Callable[[LoggedPunch], bool]) -> None:
        """Fills `changes`, `new` and `unwritten`. Only a punch that is for here makes a record."""
        our_ids = {each.id for each in self._ours}
        obstacles = [
            (each.times, EDITED if each.id in self._edited_ids else OVERLAPS)
            for each in self._stored
            if each.id not in our_ids
        ]
        # A person may have only one open record.
        may_open = not any(times.is_open for times, _ in obstacles)
        spare, missing = list(self._ours), []
        for record in self.wanted.records:
            record.times = record.times if may_open else record.times.closed()
            if same := next((each for each in spare if each.times == record.times), None):
                spare.remove(same)
            elif any(map(is_for_here, record.punches)) or _touching(self._ours, record):
                missing.append(record)
        while blocked := [(r, code) for r in missing if (code := self._obstacle(r, obstacles))]:
            for record, code in blocked:
                self.unwritten.append((record, code))
                missing.remove(record)
                for each in _touching(spare, record):
                    spare.remove(each)
                    obstacles.append((each.times, code))
                    if each.times.is_open:
                        self.changes.append(Change(each, each.times.closed()))
        for record in missing:
            if old := next((each for each in spare if _may_become(each.times, record.times)), None):
                spare.remove(old)
                self.changes.append(Change(old, record.times, record))
            else:
                self.new.append(record)
        self.changes += (Change(each, None) for each in spare)
        self.changes.sort(key=lambda change: change.order)

    def _obstacle(self, record: WantedRecord, obstacles: list[tuple[Times, str]]) -> str:
        """Returns the code for what keeps a record from being written, or ""."""
        codes = [code for times, code in self._given_up if times.touches(record.times)]
        codes += [code for times, code in obstacles if times.overlaps(record.times)]
        return codes[0] if codes else ""

    def left_out(self, resent: Collection[int]) -> dict[tuple[str, int], str]:
        """Returns the serial and number of each punch that the destination lacks, with the code.

        A new punch that should begin or end a record is there only if it does begin or end one.
        """
        stored, found = [each.times for each in self._stored], {}
        for record, code in self.unwritten:
            for punch in record.punches:
                time = punch.time
                if _is_an_end(time, record.times) and time not in resent:
                    is_there = any(_is_an_end(time, times) for times in stored)
                else:
                    is_there = any(times.covers(time) for times in stored)
                if not is_there:
                    found[punch.serial, punch.number] = code
        return found


def _touching(written: list[WrittenRecord], record: WantedRecord) -> list[WrittenRecord]:
    return [each for each in written if each.times.touches(record.times)]


def _may_become(old: Times, new: Times) -> bool:
    """Whether a record keeps one of its ends, and the UTC day under which it is saved."""
    keeps_an_end = old.check_in == new.check_in or old.end == new.end
    return keeps_an_end and old.check_in // DAY == new.check_in // DAY


def _is_an_end(time: int, times: Times) -> bool:
    return min(abs(time - times.check_in), abs(time - times.end)) <= SAME_PUNCH_SECONDS
