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
    is_done: bool = False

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
        # Times that no new record may even touch, as it could then use one punch a second time.
        self._kept_clear: list[tuple[Times, str]] = []
        self._edited_ids: set[int] = set()

    def recognise(
        self, written: list[WrittenRecord], by_id: Mapping[int, StoredRecord], resent: set[int]
    ) -> None:
        """Finds which records are ours, and updates `written` for any answer that was lost.

        `resent` has the times of punches that a person has asked to be sent again.
        """
        known = {each.id for each in written}
        self.adopted = [
            WrittenRecord(each.id, self.badge, self.employee, each.times)
            for each in self._stored
            if each.id not in known and each.is_by_our_user and self._may_change(each.times)
        ]
        unrecorded = self._unrecorded_writes(written, by_id)
        for each in written:
            stored = by_id.get(each.id)
            # A record that was given to another employee has no times for this one.
            now = stored.times if stored and stored.employee == each.employee else None
            was_replaced = any(times.touches(each.times) for times in unrecorded.values())
            is_gone = not (now and now.touches(each.times))
            if now and (now in (each.times, each.next_times) or each.id in unrecorded):
                each.times, each.next_times, each.is_being_deleted = now, None, False
                self._ours.append(each)
            elif (not stored and (each.is_being_deleted or was_replaced)) or (
                is_gone and any(map(each.times.covers, resent))
            ):
                self.forgotten.append(each)
            else:
                self._kept_clear.append((each.times, EDITED if stored else DELETED))
                self._edited_ids.add(each.id)
        self._ours = [each for each in self._ours if self._may_change(each.times)] + self.adopted

    def _unrecorded_writes(
        self, written: list[WrittenRecord], by_id: Mapping[int, StoredRecord]
    ) -> dict[int, Times]:
        """Returns, by id, what we wrote and `written` lacks, as when a backup has been restored.

        Our user's name and the punches' times are not proof enough, as HR may have both. There must
        also be an unknown record of ours, or one that ends at a punch which is yet to be sent.
        """
        changed = {
            each.id: stored.times
            for each in written
            if (stored := by_id.get(each.id))
            and stored.is_by_our_user
            and (stored.employee, stored.times.check_in // DAY)
            == (each.employee, each.times.check_in // DAY)
            and stored.times not in (each.times, each.next_times)
            and self._may_change(stored.times)
        }
        punches = (punch for each in self.wanted.records for punch in each.punches)
        queued = {punch.time for punch in punches if punch.state == "queued"}
        if self.adopted or any(not queued.isdisjoint(times) for times in changed.values()):
            return changed | {each.id: each.times for each in self.adopted}
        return {}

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
            elif any(map(is_for_here, record.punches)) or _sharing_time(self._ours, record):
                missing.append(record)
        while blocked := [(r, code) for r in missing if (code := self._obstacle(r, obstacles))]:
            for record, code in blocked:
                self.unwritten.append((record, code))
                missing.remove(record)
                for each in _sharing_time(spare, record):
                    spare.remove(each)
                    self._kept_clear.append((each.times, code))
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
        codes = [code for times, code in self._kept_clear if times.touches(record.times)]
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

    def left_in(self) -> set[tuple[str, int]]:
        """Returns the serial and number of each dismissed punch that still ends a record."""
        done = {change.record.id: change.times for change in self.changes if change.is_done}
        records = filter(None, (done.get(each.id, each.times) for each in self._stored))
        ends = {end for times in records for end in times}
        ends -= {punch.time for each in self.wanted.records for punch in each.punches}
        return {(each.serial, each.number) for each in self.wanted.dismissed if each.time in ends}


def _sharing_time(written: list[WrittenRecord], record: WantedRecord) -> list[WrittenRecord]:
    """Returns the records that overlap a wanted one, or have no length and are at its end."""
    times, at_end = record.times, Times(record.times.end, record.times.end)
    return [each for each in written if each.times.overlaps(times) or each.times.closed() == at_end]


def _may_become(old: Times, new: Times) -> bool:
    """Whether a record keeps one of its ends, and the UTC day under which it is saved."""
    keeps_an_end = old.check_in == new.check_in or old.end == new.end
    return keeps_an_end and old.check_in // DAY == new.check_in // DAY


def _is_an_end(time: int, times: Times) -> bool:
    return min(abs(time - times.check_in), abs(time - times.end)) <= SAME_PUNCH_SECONDS
