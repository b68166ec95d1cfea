"""The interface of a destination that takes attendance records, and not single punches.

A record is one stay at work, from a check-in to a check-out. All times here are Unix seconds.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

# The codes under which a punch is parked.
EDITED, DELETED = "attendance_edited", "attendance_deleted"
OVERLAPS, REFUSED = "attendance_overlaps", "attendance_refused"
# As in the timesheet: a punch this close to another repeats it, and a punch this soon after one
# that has no partner is part of the same arrival.
SAME_PUNCH_SECONDS, _SAME_ARRIVAL_SECONDS = 120, 3600


class Times(NamedTuple):
    """A record's times. An *open* record has no check-out yet."""

    check_in: int
    check_out: int | None

    @property
    def end(self) -> int:
        return self.check_in if self.check_out is None else self.check_out

    @property
    def is_open(self) -> bool:
        return self.check_out is None

    def closed(self) -> "Times":
        """Returns the times, with no length if they are open."""
        return Times(self.check_in, self.end)

    def overlaps(self, other: "Times") -> bool:
        """Whether one person cannot have both. One record may begin as another ends."""
        is_within = self.check_in < other.end and other.check_in < self.end
        return is_within or self.check_in == other.check_in

    def touches(self, other: "Times") -> bool:
        return self.check_in <= other.end and other.check_in <= self.end

    def covers(self, time: int) -> bool:
        """Whether the record accounts for a punch at this time."""
        end = self.end if self.end > self.check_in else self.end + _SAME_ARRIVAL_SECONDS
        return self.check_in - SAME_PUNCH_SECONDS <= time <= end + SAME_PUNCH_SECONDS


class StoredRecord(Struct, frozen=True, gc=False):
    """A record as the destination has it now."""

    id: int
    employee: int
    times: Times
    # Whether the API key's user made it, and was the last to save it.
    is_by_our_user: bool


class WrittenRecord(Struct, array_like=True, gc=False):
    """A record as punchlog last wrote it. If it is otherwise now, somebody has changed it."""

    id: int
    badge: str
    employee: int
    times: Times
    # These are saved before a request, so that its effect is known as ours if the answer is lost.
    next_times: Times | None = None
    is_being_deleted: bool = False


class OpenRecord(Struct, frozen=True, array_like=True):
    """A record that was written open, with one of its punches, and when to give up on its exit."""

    serial: str
    staff: str
    wall_time: str
    expires: int


class Outstanding(Struct):
    """What has to be done at the destination apart from sending punches."""

    # By the person's id.
    open_records: dict[str, OpenRecord] = {}
    # Serial -> the numbers of the voided punches that the records no longer have.
    voids_applied: dict[str, set[int]] = {}
    # The other voided punches, by serial and number, and when they were last tried.
    voids_left_in: set[tuple[str, int]] = set()
    voids_tried_at: int = 0
    # While a request to make records has had no answer: when it was sent, and its first record's
    # employee and check-in.
    unanswered: tuple[int, int, int] | None = None


class WrittenRecords(Protocol):
    """Keeps what punchlog has written to one destination. Each method raises `Failure`."""

    async def load(self, first: int, last: int) -> list[WrittenRecord]:
        """Returns the records that begin on the UTC days of these times, and the days between."""

    async def save(self, records: Iterable[WrittenRecord], first: int, last: int) -> None:
        """Replaces what `load` would return."""

    async def outstanding(self) -> Outstanding:
        """Returns the one copy, which may be changed and then saved."""

    async def save_outstanding(self) -> None: ...


@runtime_checkable
class SupportsAttendanceRecords(Protocol):
    """A destination whose settings have `takes_attendance_records`. Methods raise `Failure`."""

    @property
    def written(self) -> WrittenRecords: ...

    async def wait_for_unanswered(self) -> None:
        """Waits until no earlier request can still make records."""

    async def employees(self, badges: Collection[str]) -> dict[str, int]:
        """Returns the id of each active employee who has one of these badges."""

    async def records(
        self, employees: Collection[int], first: int, last: int, ids: Collection[int]
    ) -> list[StoredRecord]:
        """Returns the employees' open records, those between two times, and any with these ids."""

    async def create(self, records: Sequence[tuple[int, Times]]) -> list[int | None]:
        """Makes records for employees, and returns each one's id, or None if it was refused."""

    async def change(self, record: WrittenRecord, times: Times | None) -> bool:
        """Gives a record other times, or deletes it, unless it is no longer as it was written.

        Returns whether that was done.
        """
