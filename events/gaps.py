"""The events of gaps, in which punches may be lost or misdated, and of the signs of one."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from punchlog.events.facts import ActivityEvent, Event
from punchlog.events.privacy import Kept
from punchlog.events.words import count

Cause = Literal[
    "machine_log",
    "our_log",
    "machine_gone",
    "not_listening",
    "unreadable",
    "clock",
    "same_stamp",
    "expired",
]

# Each completes "Punches from ... to ...".
CAUSES: dict[Cause, str] = {
    "machine_log": "may be lost: the machine's own log was cleared or rolled over before they came",
    "our_log": "may be lost: punchlog's log lost lines that the machine could not give again",
    "machine_gone": "may be lost: the machine was taken out of use before they were read",
    "not_listening": "may be lost: punchlog was not always listening, and cannot ask the machine",
    "unreadable": "may be lost: the machine gave records that could not be read",
    "clock": "may be misdated: they were sent as stamped, and the machine's clock was wrong",
    "same_stamp": "may be lost: a wrong clock's stamps came again, and may have been new punches",
    "expired": "were refused by the destination for so long that they were set aside",
}


class GapFound(ActivityEvent, frozen=True, tag="gap_found"):
    """Punches that were made between these two moments may be missing, or misdated."""

    cause: Kept[Cause]
    first: Kept[datetime]
    last: Kept[datetime]

    def describe(self, name: str) -> str:
        return f"Some punches of {name} {CAUSES[self.cause]}"


class GapClosed(ActivityEvent, frozen=True, tag="gap_closed"):
    """A gap turned out not to be one, as the machine still has those punches."""

    # The line that found the gap.
    line: Kept[int]

    def describe(self, name: str) -> str:
        return f"The log of {name} is whole after all"


class BacklogReceived(ActivityEvent, frozen=True, tag="backlog_received"):
    """A machine that cannot be read has pushed a punch that was made while no relay listened."""

    def describe(self, name: str) -> str:
        return f"{name} has shown that it keeps its punches while punchlog is off"


class GapsAccepted(ActivityEvent, frozen=True, tag="gaps_accepted"):
    """A person accepted these gaps."""

    # The numbers of the lines that found the gaps.
    lines: Kept[list[int]]
    # The times of the first and the last expired punch, if those are accepted too.
    expired: Kept[tuple[datetime, datetime] | None]
    by: str

    def describe(self, name: str) -> str:
        gaps = count(len(self.lines) + bool(self.expired), "gap")
        return f"Accepted {gaps} in the punches of {name}"


class LogEnd(Struct, frozen=True):
    """How far one machine's log had got."""

    line: int
    punches: int
    start: datetime | None
    brand: str
    # The number of the latest episode in which the machine's clock was wrong.
    episode: int = 0


class LogEndsNoted(Event, frozen=True, tag="log_ends_noted"):
    """How far each machine's log had got.

    It goes in the PC's own log, as a log cannot show by itself that its end is missing.
    """

    # By serial.
    ends: Kept[dict[str, LogEnd]]

    def describe(self, name: str) -> str:
        return f"Noted the end of {count(len(self.ends), 'log')}"


class LogShortened(ActivityEvent, frozen=True, tag="log_shortened"):
    """This log was found to end before the line that the PC's own log had noted for it."""

    noted: Kept[LogEnd]
    noted_at: Kept[datetime]
    # How many punches the lost lines had recorded, at least.
    missing: Kept[int]

    def describe(self, name: str) -> str:
        return f"Found that the log of {name} has lost its end, with {count(self.missing)}"


class FillMeasured(Event, frozen=True, tag="fill_measured"):
    """How many records the machine says that it holds."""

    records: Kept[int]
    # 0 where the machine does not tell.
    capacity: Kept[int] = 0
    # Whether it may stop recording when it is full, rather than drop its oldest records.
    may_stop: Kept[bool] = False

    def describe(self, name: str) -> str:
        room = f", and has room for {self.capacity:,}" if self.capacity else ""
        return f"The machine holds {count(self.records, 'record')}{room}"


class HistoryKept(ActivityEvent, frozen=True, tag="history_kept"):
    """All of the machine's history is now in this log. What nobody has asked for is held."""

    new: Kept[int]

    def describe(self, name: str) -> str:
        return f"Kept a copy of {count(self.new, 'older punch')} from {name}, without sending any"


class ClearBegun(ActivityEvent, frozen=True, tag="clear_begun"):
    """The machine is about to be locked, so that its own log can be cleared."""

    by: str

    def describe(self, name: str) -> str:
        return f"Began to clear the log of {name}"


class ClearOrdered(Event, frozen=True, tag="clear_ordered"):
    """Every record up to the saved cursor is in this log, and the order to erase may follow."""

    def describe(self, name: str) -> str:
        return f"Has every record of {name}, and may now erase them there"


class ClearEnded(ActivityEvent, frozen=True, tag="clear_ended"):
    """The machine is unlocked, and whether its log was cleared is known."""

    is_cleared: Kept[bool]
    # The reader's place in the emptied log.
    cursor: Kept[str] = ""

    def describe(self, name: str) -> str:
        return f"Cleared the log of {name}" if self.is_cleared else f"Left the log of {name} whole"
