"""The input of the views that describe one PC, and the findings that they give."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from punchlog.events.backup import DailyBackup
from punchlog.events.failures import PHRASES, Kind, StorageOutage
from punchlog.events.problems import Message, Problem, combine
from punchlog.events.settings import AnyDestination, Machine
from punchlog.stages.state import State

# The subject of a finding about a failed upload.
UPLOADS = "uploads"
# The subject of the trouble that a destination's attendance records keep voided punches.
VOIDS = "voided punches"
# These failures' messages always give the cause, though not in the words of its phrase.
_GIVEN_IN_OTHER_WORDS = (Kind.WRONG_PASSWORD, Kind.FILE_BUSY)
Json = dict[str, Any]


class Office(Struct, kw_only=True):
    """The states of a PC and its machines at one moment, with facts that their logs lack."""

    now: datetime
    pc: State
    # By serial.
    machines: dict[str, State]
    is_running: bool = False
    # Write failures and damage that are not in the logs, by serial. The PC's own log has "".
    unsaved: dict[str, StorageOutage] = {}
    unlogged_gaps: dict[str, list[tuple[int, int]]] = {}
    # The file of rows that were taken out of the CSV file, while there is one.
    set_aside_rows: str = ""
    # The settings file as it is now, which the logs may not have caught up with.
    listed: tuple[Machine, ...] | None = None
    destination: str = ""
    # The settings of the destination whose label that is.
    destination_settings: AnyDestination | None = None
    settings_error: str = ""
    # On a paired PC, the machines that the platform does not know.
    unlisted: frozenset[str] = frozenset()
    daily_backup: DailyBackup | None = None

    @property
    def destination_label(self) -> str:
        """The destination in the settings or, if those are unknown, the last one in the log."""
        return self.destination or self.pc.pc.destination

    def listing(self, serial: str) -> Machine | None:
        """Returns the machine's entry in the settings, if it has one."""
        return next((each for each in self.listed or () if each.serial == serial), None)

    def name(self, serial: str) -> str:
        """Returns a machine's name from the settings, or else from its log, or else its serial."""
        listing = self.listing(serial)
        return listing.name if listing else self.machines[serial].profile.name or serial

    def is_active(self, serial: str) -> bool:
        if self.listed is None:
            return self.machines[serial].profile.removed is None
        return self.listing(serial) is not None

    def brand(self, serial: str) -> str:
        """Returns a machine's brand from the settings, or else from its log."""
        listing = self.listing(serial)
        return listing.brand if listing else self.machines[serial].profile.brand

    def active(self) -> dict[str, State]:
        """Returns the machines in use."""
        return {serial: state for serial, state in self.machines.items() if self.is_active(serial)}

    def logs(self) -> dict[str, State]:
        """Returns the state of every log: the PC's own under "", and the machines' by serial."""
        return {"": self.pc, **self.machines}

    def last_delivery(self) -> datetime | None:
        deliveries = (state.uploads.last_delivery for state in self.machines.values())
        return max(filter(None, deliveries), default=None)

    def shown(self) -> dict[str, State]:
        """Returns the machines in use, and then removed ones that have recorded punches."""
        logged = self.pc.pc.configured.settings["machines"] if self.pc.pc.configured else []
        listed = logged if self.listed is None else [each.serial for each in self.listed]
        order = {serial: position for position, serial in enumerate(listed)}
        serials = sorted(self.machines, key=lambda each: (order.get(each, len(order)), each))
        return {
            serial: self.machines[serial]
            for serial in serials
            if self.is_active(serial) or self.machines[serial].ledger.recorded
        }


class Finding(Struct, frozen=True):
    """A problem that needs a person, or a note that is only worth knowing."""

    kind: str
    # What is wrong. This may be sent off the PC, so it holds no address and no error's own text.
    headline: str
    # The cause and the fix, for the person at the PC.
    advice: Message = ""
    serial: str = ""
    needs_person: bool = True
    # The failure behind it, whose own message is the advice.
    cause: Kind | None = None
    # What is failing, for callers that treat some apart: UPLOADS, or the subject of a trouble.
    subject: str = ""

    @property
    def summary(self) -> str:
        """The part that may leave the PC."""
        return f"{self.headline}: {PHRASES[self.cause]}" if self.cause else self.headline

    @property
    def problem(self) -> Problem:
        lead = self.headline if self._advice_gives_cause() else self.summary
        return combine(Problem((f"{lead}.",), self.kind), self.advice)

    @property
    def message(self) -> str:
        return str(self.problem)

    def _advice_gives_cause(self) -> bool:
        # A log keeps only a failure's kind and text, so nothing else shows a repeated phrase.
        advice = str(self.advice)
        if not (self.cause and advice):
            return False
        return self.kind in _GIVEN_IN_OTHER_WORDS or PHRASES[self.cause] in advice
