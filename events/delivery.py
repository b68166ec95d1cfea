"""The interface that every destination implements, and its optional capabilities."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Sequence
from datetime import datetime
from typing import Protocol, runtime_checkable

from msgspec import Struct

from punchlog.events.clock import with_offsets
from punchlog.events.punch import Punch, punch_ids
from punchlog.events.settings import Machine
from punchlog.events.spans import Spans

# The one refusal code that does not suggest a fault in the destination.
UNKNOWN_STAFF = "unknown_staff"
# The code of a punch that punchlog parked itself, as it may have been sent before a restore.
MAYBE_SENT = "maybe_sent_before_restore"
# What to do about the refusals that a machine's rules can end.
REFUSAL_FIXES = {
    MAYBE_SENT: (
        "They may have been sent after the backup was made, and payroll would keep them twice. See "
        "which it has: dismiss those, and try the rest again"
    ),
    "attendance_edited": (
        "Someone has edited their attendance in payroll, and punchlog leaves it so. Correct it "
        "there if the punch should count, and try again. If not, dismiss the punch"
    ),
    "attendance_deleted": (
        "Someone has deleted their attendance in payroll, and punchlog leaves it so. Enter it "
        "there if the punch should count, and try again. If not, dismiss the punch"
    ),
    "attendance_overlaps": (
        "Payroll has another attendance of theirs at that time. Correct or delete it there, and "
        "try again, or dismiss the punch"
    ),
    "attendance_refused": (
        "Payroll would not store their attendance, as when that period is closed. Enter it there "
        "by hand to see why, and try again"
    ),
    "direction_required": (
        "Their shift needs IN or OUT. Set `direction` for the machine in the destination's "
        "settings, or have the shift take alternating entries"
    ),
    "no_direction": (
        "They are neither in nor out. Set `default_direction`, or `directions` for the machine, in "
        "the destination's settings"
    ),
    "coordinates_required": (
        "Payroll tracks where check-ins are made. Set `latitude` and `longitude` for the machine "
        "in the destination's settings"
    ),
    "too_far": (
        "The machine is too far from their shift's location. Correct that location, or the "
        "machine's `latitude` and `longitude` in the destination's settings"
    ),
}


class PublicPunch(Struct, omit_defaults=True, gc=False):
    """A punch in the form in which it is sent to a destination or a platform."""

    id: str
    staff: str
    time: str
    status: int
    verify: int
    original_time: str = ""
    occurrence: int = 1


class MappedPunch(PublicPunch, kw_only=True):
    """A punch whose `staff` is the person's number on the staff list, and not the machine's."""

    machine_staff: str


def public_punches(serial: str, zone: str, punches: Sequence[Punch]) -> list[PublicPunch]:
    """Returns one machine's punches ready to send, with their ids and UTC offsets."""
    ids = punch_ids(serial, punches)
    times = with_offsets([punch.time for punch in punches], zone)
    return [
        PublicPunch(
            punch_id,
            punch.staff,
            punch.time + punch.offset if punch.offset else time,
            punch.status,
            punch.verify,
            punch.original_time and with_offsets([punch.original_time], zone)[0],
            punch.occurrence,
        )
        for punch_id, time, punch in zip(ids, times, punches, strict=True)
    ]


class Batch(Struct, frozen=True):
    """The punches of one upload, all from one machine."""

    id: str
    started: datetime
    serial: str
    name: str
    historical: bool
    punches: list[PublicPunch]
    # Status -> IN, OUT or nothing, for a destination that takes a direction.
    directions: dict[int, str] = {}
    # The punches' numbers in the machine's log.
    spans: Spans = []
    # The ids of the punches that this destination has acknowledged before, and that were queued
    # again on purpose. Any other repeat is an accident, such as a lost answer or a restored backup.
    resent: frozenset[str] = frozenset()


class Refusal(Struct, frozen=True):
    """A destination's answer when it objects to something in the request."""

    status: int
    code: str


class Destination(Protocol):
    """A place to which punches are delivered, such as a CSV file or a payroll system."""

    async def send(self, batch: Batch) -> Refusal | None:
        """Sends a batch, and returns None if it was delivered or the refusal if it was refused.

        Raises `Failure` when the batch was neither delivered nor refused.
        """

    async def check_access(self, serial: str = "", name: str = "") -> None:
        """Tries the address and the credentials, and delivers nothing. Raises `Failure`.

        A destination may refuse unknown machines, so the caller names a machine if it has any.
        """

    async def close(self) -> None: ...


@runtime_checkable
class SupportsSinglePunches(Protocol):
    """A destination whose `send` takes one punch, and which keeps no punch's id.

    Its settings have `takes_single_punches`. A `Failure` from it means that no request is still
    running there.
    """

    def send_together(self, batch: Batch, repeats: Collection[str]) -> AsyncGenerator[set[str]]:
        """Delivers what it can of a batch in few requests, and yields those punches' ids.

        The rest must go through `send`. `repeats` are the ids of punches that it may have already,
        in the form that earlier settings gave them. Raises `Failure`.
        """

    async def wait_for_earlier_try(self, batch: Batch) -> None:
        """Waits until no request that a stopped process sent for this batch can still store it."""


class TimeSource(Protocol):
    """punchlog's time, for adapters that sign requests with it and can correct it."""

    def utc(self) -> datetime: ...

    def learn(self, utc: datetime) -> None:
        """Takes note of the time that a server told."""


@runtime_checkable
class SupportsTime(Protocol):
    """A destination that can be asked for the current time."""

    async def ask_time(self) -> None:
        """Asks for the time, and passes any answer to the `TimeSource`. Never raises."""


@runtime_checkable
class SupportsPublishing(Protocol):
    """A destination that collects what it is sent, and passes it on later, as in a daily file."""

    async def publish(self, *, is_last_time: bool = False) -> None:
        """Passes on what is due, or everything if `is_last_time`. Raises `Failure`."""


class StoredPunch(Struct, frozen=True, gc=False):
    """A punch as a destination has it now, which may not be as it was sent."""

    id: str
    serial: str
    staff: str
    time: str
    status: str


@runtime_checkable
class SupportsReadBack(Protocol):
    """A destination that can list the punches that it holds."""

    def read_back(self) -> AsyncIterator[list[StoredPunch]]:
        """Yields every stored punch, duplicates included, in chunks. Raises `Failure`."""


class ShiftMark(Struct, frozen=True):
    """The time up to which a site takes every punch of a work shift to have arrived.

    `through` is on the site's clock.
    """

    through: str
    # The site advances the mark by its clock, whether or not the punches have arrived.
    is_automatic: bool
    # The first day for which the site marks attendance. Empty if that is not set.
    first_day: str = ""
    # The shift counts only punches that have a direction, and has one to count that has none.
    lacks_direction: bool = False


class ShiftRisk(Struct, frozen=True):
    """A way in which a work shift's attendance would come out wrong, with the fix."""

    kind: str
    summary: str
    fix: str
    # False if it goes wrong only when something else does, as in an outage.
    is_certain: bool = True


@runtime_checkable
class SupportsShifts(Protocol):
    """A destination that keeps a `ShiftMark` for each work shift. Each method raises `Failure`."""

    async def zone(self) -> str: ...

    async def shift_mark(self, shift: str) -> ShiftMark: ...

    async def mark_shift(self, shift: str, through: str) -> None: ...

    async def shift_risks(self, machines: Sequence[Machine]) -> list[ShiftRisk]:
        """Returns what would go wrong with any of its shifts. `machines` is empty if not known."""


# Serial -> the numbers of some of that machine's punches.
SpansBySerial = dict[str, Spans]
# Fetches the given punches from the logs, in batches.
FetchBatches = Callable[[SpansBySerial], AsyncGenerator[Batch]]


@runtime_checkable
class SupportsRepair(Protocol):
    """A destination that punchlog itself must keep complete and repair, such as a file.

    `delivered` names the punches that the logs say were delivered to it.
    """

    async def is_whole(self, delivered: SpansBySerial) -> bool:
        """Whether the destination is known to hold those punches, and so needs no repair."""

    async def repair(
        self, delivered: SpansBySerial, recall: FetchBatches, unsettled: list[Batch]
    ) -> int:
        """Puts back missing punches, fetched with `recall`, and returns how many there were."""
