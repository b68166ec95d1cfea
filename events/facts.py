"""The base classes of events, and the events of machines, clocks, punches and the PC.

An event carries its outcome, so a replay never decides again. Each punch gets a number, counted per
machine, when it is recorded; later events name punches by spans of those numbers. `catalogue` lists
every event that a log can hold.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from punchlog.events import privacy, words
from punchlog.events.clock import DAY, Moment, utc_text
from punchlog.events.failures import PHRASES, Kind
from punchlog.events.privacy import Kept
from punchlog.events.punch import Punch, RawRecord
from punchlog.events.spans import Spans, size
from punchlog.events.words import count, duration_text, failure_text, numbers_text, roughly, spaced

# The most punches in one event. It keeps a line readable, and cutting a batch out of it cheap.
ROWS_MAX = 1000
# How punches arrived. "raw" is a kept record that a newer decoder could read, "upload" is from
# a PC to the hub, and "person" is a correction.
PunchSource = Literal["read", "push", "file", "raw", "upload", "person"]
SOURCE_PHRASES = {
    "read": "read from the machine",
    "push": "pushed by the machine",
    "file": "imported from a file",
    "raw": "decoded from a record that was unreadable at first",
    "upload": "uploaded by the office's PC",
    "person": "entered by a person",
}
# A range of days: the first and the last, both included.
DayRange = tuple[str, str]
ProxyMode = Literal["direct", "fixed"]


def covers(ranges: Iterable[DayRange], day: str) -> bool:
    return any(first <= day <= last for first, last in ranges)


# Base classes


class Event(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    """Something that happened, as one line of a log stores it.

    Each event states its `tag`. That and its fields' names are stored, and so can never change.
    The types in `privacy` say what an anonymous export does with each field.
    """

    def describe(self, name: str) -> str:
        """Returns what happened, as a sentence. `name` is the machine's name, or "this PC"."""
        raise NotImplementedError


class ActivityEvent(Event, frozen=True):
    """An event whose sentence goes to the activity outbox.

    It then leaves the PC with the heartbeat, so it must name no address or person.
    """


class WithRows(Event, frozen=True):
    """An event that carries punches, numbered from `first`."""

    first: Kept[int]
    punches: privacy.Rows[list[Punch]]

    @property
    def spans(self) -> Spans:
        return [(self.first, self.first + len(self.punches) - 1)]

    def rows_text(self) -> str:
        """Returns the punches' numbers, and who made the first few and when."""
        first_few = self.punches[: words.NAMED_MAX]
        named = [f"{punch.staff} at {spaced(punch.time)}" for punch in first_few]
        return f"{numbers_text(self.spans)}: {words.some_of(named, len(self.punches))}"


def type_name(event_type: type[Event]) -> str:
    """Returns the tag under which events of this type are stored."""
    return str(event_type.__struct_config__.tag)


def sentence(event: Event) -> str:
    """Returns the event's whole sentence for a timeline, with who caused it."""
    text, by = event.describe("the machine").rstrip("."), getattr(event, "by", "")
    return f"{text} (by {by})." if by else f"{text}."


# Machines and reading


class MachineConfigured(Event, frozen=True, tag="machine_configured"):
    """The program's version and the machine's settings, without secrets, from this line on."""

    version: Kept[str]
    name: Kept[str]
    brand: Kept[str]
    zone: Kept[str]
    settings: privacy.Settings
    by: privacy.User = ""

    def describe(self, name: str) -> str:
        machine = f"{self.name} ({self.brand}, {self.zone})"
        settings = words.settings_text(self.settings)
        return f"Set up as {machine} in punchlog {self.version}: {settings}"


class StatusSwapFound(Event, frozen=True, tag="status_swap_found"):
    """A ZKTeco machine's records show that it swaps the status and the verify method."""

    # Whether it is read that way from here on, unless the settings say otherwise.
    is_followed: Kept[bool] = False

    def describe(self, name: str) -> str:
        outcome = "it is read that way" if self.is_followed else "how it is read was not changed"
        return f"Its records have the status and the verify method swapped, and {outcome}"


class MachineRemoved(Event, frozen=True, tag="machine_removed"):
    replaced_by: Kept[str] = ""
    by: privacy.User = ""

    def describe(self, name: str) -> str:
        if self.replaced_by:
            return f"Replaced by {self.replaced_by}"
        return "Removed from the settings"


class StartMoved(Event, frozen=True, tag="start_moved"):
    """The machine replaced another, so its start moves to when that one was last read."""

    to: Kept[datetime]
    # Empty when it is the same machine, and this PC has taken it over from a platform.
    predecessor: Kept[str]

    def describe(self, name: str) -> str:
        if self.predecessor:
            return f"Took the place of {self.predecessor}, from its last read"
        return f"Starts at {spaced(utc_text(self.to))}, as the platform says"


class UsersListed(Event, frozen=True, tag="users_listed"):
    """New or changed users of the machine, as staff number -> name."""

    names: privacy.Names
    # For names from a file: its first day, from which they hold.
    since: Kept[str] = ""
    # The machine's wall-clock time at which it last gave the names before these, if that is known.
    unchanged_at: Kept[str] = ""

    def describe(self, name: str) -> str:
        return f"Learnt {count(len(self.names), 'name')}"


class MachineRead(Event, frozen=True, tag="machine_read"):
    """A read succeeded, or a pushing machine called."""

    new: Kept[int] = 0
    path: Kept[PunchSource] = "read"
    thorough: Kept[bool] = False
    # How long a slow read took. A read covers only what the machine held when it began.
    seconds: Kept[int] = 0
    # The machine no longer holds the record at which the read before ended.
    lost_place: Kept[bool] = False
    # A machine that pushes may have more punches waiting.
    is_behind: Kept[bool] = False

    def began(self, logged_at: datetime) -> datetime:
        """Returns when the read began, given the time of its line."""
        return logged_at - timedelta(seconds=self.seconds) if self.seconds else logged_at

    def ends(self, failure: Kind) -> bool:
        """Whether this contact shows that a failure of the given kind is over.

        Only a push ends a silence, and only a read ends any other failure.
        """
        return (self.path == "push") == (failure == Kind.SILENT)

    def describe(self, name: str) -> str:
        if self.path == "push":
            what = "The machine called"
        else:
            what = "Read the machine in full" if self.thorough else "Read the machine"
        return f"{what}: {count(self.new, 'new punch') if self.new else 'nothing new'}"


class ReadFailed(Event, frozen=True, tag="read_failed"):
    kind: Kept[Kind]
    # Left out while it is the same as the last failure's message.
    message: privacy.FreeText = ""
    wait_seconds: Kept[int] = 0
    # When the settings were last saved. Saving them again may have corrected a wrong password.
    settings_stamp: Kept[int] = 0
    # The machine refused a password that had worked, and is given one more try without a pause.
    is_first_refusal: Kept[bool] = False

    def describe(self, name: str) -> str:
        wait = f" It is left alone for {roughly(self.wait_seconds)}." if self.wait_seconds else ""
        return f"Could not read the machine. {failure_text(self.kind, self.message)}{wait}"


class WatermarkMoved(Event, frozen=True, tag="watermark_moved"):
    to: Kept[str]
    cursor: str = ""

    def describe(self, name: str) -> str:
        return f"It is read up to {spaced(self.to)}"


class WatermarkRewound(Event, frozen=True, tag="watermark_rewound"):
    to: Kept[str]
    reason: Kept[str]

    def describe(self, name: str) -> str:
        return f"It will be read again from {spaced(self.to)}, as {self.reason}"


class HistoryNoted(Event, frozen=True, tag="history_noted"):
    """The records that the machine held at the first read, as day -> their joined fingerprints."""

    left: Kept[int]
    days: privacy.Fingerprints

    def describe(self, name: str) -> str:
        return f"At the first read it held {count(self.left)} of unsent history"


class OlderAsked(Event, frozen=True, tag="older_asked"):
    """A backfill was asked for: these days of history are to be brought in."""

    days: Kept[DayRange]
    by: privacy.User

    def describe(self, name: str) -> str:
        return f"Asked for its history from {' to '.join(self.days)}"


class OlderFetched(Event, frozen=True, tag="older_fetched"):
    """These ranges of days, which were due to be read from the machine, are no longer due."""

    ranges: Kept[list[DayRange]]
    # How many older punches have still not been asked for, where the machine could tell.
    left: Kept[int | None] = None
    new: Kept[int] = 0

    def describe(self, name: str) -> str:
        return f"Went back for {', '.join(' to '.join(days) for days in self.ranges)}"


class FileImported(Event, frozen=True, tag="file_imported"):
    """Ends the write that records a file's punches. A large file takes several such writes."""

    name: str
    sha256: str
    layout: Kept[str]
    new: Kept[int]
    known: Kept[int]
    unreadable: Kept[int]
    by: privacy.User
    # The first and last day of the whole file.
    days: Kept[DayRange | None] = None
    # The columns that a person named, by their roles, and a hash of the file's headings.
    columns: dict[str, str] = {}
    shape: str = ""

    def describe(self, name: str) -> str:
        rows = f"{self.new:,} new, {self.known:,} already known, {self.unreadable:,} unreadable"
        return f"Imported {self.name}: {rows}"


class ImportUndone(Event, frozen=True, tag="import_undone"):
    """A person took back an import, or the part of one that a single write recorded.

    These punches of it have just been dismissed. They are now also forgotten, so that they are new
    if a file or the machine brings them again.
    """

    name: str
    sha256: str
    spans: Kept[Spans]
    # The days under which they were filed.
    days: Kept[list[str]]
    # Whether this is the last part, which ends the undoing.
    is_last: Kept[bool]
    by: privacy.User

    def describe(self, name: str) -> str:
        return f"Took back {count(size(self.spans))} of {self.name}"


class CallerBound(Event, frozen=True, tag="caller_bound"):
    """From here on, a pushing machine's calls are accepted only from this address."""

    address: str

    def describe(self, name: str) -> str:
        return f"Bound {name} to the address that it calls from"


class CallerRefused(ActivityEvent, frozen=True, tag="caller_refused"):
    """A call in a machine's name came from another address while its own was still in use."""

    address: str

    def describe(self, name: str) -> str:
        return f"Refused a call in the name of {name} from another address"


# Clocks


class ClockEpisode(Struct, frozen=True, omit_defaults=True):
    """A stretch in which a machine's clock ran without a jump, or stood still."""

    number: int
    # Seconds that the clock was ahead of the true time.
    error: int = 0
    # The part of the error that the clock has always had, or drifted into. It is not corrected.
    steady: int = 0
    # The part of the error that is a daylight-saving change which the clock did not make.
    missed: int = 0
    # The episode began no sooner than `earliest`, and had ended by `latest`.
    earliest: datetime | None = None
    latest: datetime | None = None
    may_correct: bool = False
    # When the relay's replies began to give a pushing machine the right time.
    told_at: datetime | None = None
    # What the clock showed, if it stood still.
    stopped_at: str = ""
    # The episode was not measured. It stands for a correct clock that the machine may have had
    # before the first measure.
    is_assumed: bool = False


class ClockMeasured(Event, frozen=True, tag="clock_measured"):
    """The machine's clock, which showed `face`, was compared with punchlog's time."""

    face: Kept[str]
    # Seconds that the machine is ahead of punchlog's time.
    skew: Kept[int]
    trusted: Kept[bool]
    taken: Kept[Moment | None] = None
    pc_ahead: Kept[int] = 0
    # Seconds that punchlog's time is taken to be behind, as it jumped and the machine's did not.
    ours_behind: Kept[int] = 0
    # Seconds by which this measure shows that the one before it was dated too early.
    redated: Kept[int] = 0
    # These replace the timeline's episodes, from the first one's number on.
    episodes: Kept[tuple[ClockEpisode, ...]] = ()
    # The machine was not contacted: punchlog's time jumped, and the last measure is carried
    # forward.
    is_inferred: Kept[bool] = False

    def describe(self, name: str) -> str:
        ours = "trusted time" if self.trusted else "this PC's unconfirmed clock"
        verb = "should now show" if self.is_inferred else "showed"
        error = words.clock_error(self.skew)
        return f"Its clock {verb} {spaced(self.face)}, which is {error} by {ours}"


class ClockSighted(Event, frozen=True, tag="clock_sighted"):
    """The last stamp of a push. It measures the clock only if the next push confirms it."""

    face: Kept[str]
    taken: Kept[Moment]
    # The start of that punch's arrival window.
    since: Kept[datetime]
    # The stamp is far from punchlog's time: either the punch came late, or the clock is wrong.
    is_off: Kept[bool] = False

    def describe(self, name: str) -> str:
        return f"Its newest punch is stamped {spaced(self.face)}"


class WrongStamps(Struct, frozen=True):
    """A range of stamps that a wrong clock made, and the shift that is suggested for them."""

    first: str
    last: str
    shift: int


class HoldsInherited(ActivityEvent, frozen=True, tag="holds_inherited"):
    """This PC took over the ranges of stamps that the machine's last PC held as misdated."""

    holds: Kept[list[WrongStamps]]

    def describe(self, name: str) -> str:
        return f"Took over the doubts that the last PC had about {name}'s clock"


class TimeDisputed(ActivityEvent, frozen=True, tag="time_disputed"):
    """A source of trusted time is `seconds` ahead of the PC's clock, and no machine confirms it.

    It goes in the PC's own log. 0 seconds ends the dispute.
    """

    seconds: Kept[int]

    def describe(self, name: str) -> str:
        if not self.seconds:
            return "The time can be trusted again"
        return f"The time from outside is {words.fast_or_slow(self.seconds)} by this PC's clock"


class ClockSet(Event, frozen=True, tag="clock_set"):
    skew: Kept[int]
    by: privacy.User = ""

    def describe(self, name: str) -> str:
        return f"Set its clock, which was {words.clock_error(self.skew)}"


class ClockNotSet(Event, frozen=True, tag="clock_not_set"):
    kind: Kept[Kind]
    message: privacy.FreeText

    def describe(self, name: str) -> str:
        return f"Could not set its clock. {failure_text(self.kind, self.message)}"


# Punches and delivery: recording


class ArrivalWindow(Struct, frozen=True, omit_defaults=True):
    """When a punch was made: after the last contact that lacked it, before the one that had it."""

    since: datetime
    until: datetime
    # The monotonic clock at `until`, set if punchlog's time was not trusted. It shows how far
    # punchlog's time has jumped since.
    boot: str = ""
    uptime: int = 0


class DoubledImport(Struct, frozen=True, omit_defaults=True):
    """An import under another machine, which has punches that this machine gave afterwards."""

    serial: str
    # The number of the file's first punch in that machine's log.
    first: int
    # The first few stamps, and the count, of the doubles that were recorded before that showed.
    missed: tuple[str, ...] = ()
    missed_count: int = 0


class Hold(Struct, frozen=True, omit_defaults=True):
    """Why some punches are held and not sent, and what is known of their true times."""

    reason: Literal["clock", "history", "slot", "moved", "double"]
    # Groups the punches that one correction fits, or those of reused user slots. It is the number
    # of the group's first punch.
    episode: int = 0
    # The suggested correction in seconds, and whether it was measured or only estimated.
    shift: int = 0
    measured: bool = False
    # When punchlog's time last agreed with the machine's clock. Set only if it was not trusted.
    agreed: datetime | None = None
    # By how many seconds the suggestion may be out.
    margin: int = 0
    # Kept while a later measure of the clock could still prove their times.
    window: ArrivalWindow | None = None
    # The machine's next punches will most likely settle the hold, so no person is alerted yet.
    awaits_measure: bool = False
    # The evidence proves the shift, and the next line applies it.
    is_proved: bool = False
    double_of: DoubledImport | None = None

    def withdrawn(self) -> "Hold":
        """Returns this hold without its suggested shift."""
        return Hold(self.reason, self.episode, measured=self.measured)

    def why(self) -> str:
        """Returns the reason for the hold, in words that can follow "held, as"."""
        if self.reason == "history":
            return "it is history, which waits until a person asks for it"
        if self.double_of:
            return f"a file with the same punch was imported under {self.double_of.serial}"
        if self.reason == "slot":
            return "the user slot had no user at the time"
        if self.reason == "moved":
            return "it may have been made after the machine went to another company"
        if not self.shift and self.margin:
            return "its stamp can stand for more than one time"
        if not self.shift:
            return "it is from before the machine was added, and was read with the PC's clock wrong"
        source = "measured" if self.measured else "estimated"
        shift = duration_text(self.shift)
        return f"the clock was wrong (episode {self.episode}, {source} shift {shift})"


class HoldRevised(Event, frozen=True, tag="hold_revised"):
    """These punches stay held, under a hold that a later measure of the clock has updated."""

    spans: Kept[Spans]
    hold: Kept[Hold]

    def describe(self, name: str) -> str:
        if self.hold.double_of:
            return f"Now holds {count(size(self.spans))}, as {self.hold.why()}"
        if self.hold.reason == "history":
            return f"Took {count(size(self.spans), 'held punch')} for history from before the start"
        shift = duration_text(self.hold.shift)
        return f"Now suggests a shift of {shift} for {count(size(self.spans), 'held punch')}"


class PunchesRecorded(WithRows, frozen=True, tag="punches_recorded"):
    """New punches, all of one day. They are queued, unless `hold` says why not."""

    path: Kept[PunchSource] = "read"
    hold: Kept[Hold | None] = None
    # History that a person asked for.
    older: Kept[bool] = False
    # From a file that has no seconds.
    whole_minutes: Kept[bool] = False

    def probable_shift(self, skew: int) -> int:
        """Returns the likely seconds from the stamps to the times when the punches were made.

        `skew` is the machine's clock skew at this read.
        """
        if self.hold and self.hold.reason == "clock":
            return self.hold.shift
        # A measure of the clock now says nothing about the day on which history was stamped. A
        # clock that is days out has its punches held, so unheld ones were made before it went
        # wrong.
        return 0 if self.older or abs(skew) > DAY.total_seconds() else -skew

    def describe(self, name: str) -> str:
        held = f" Held, as {self.hold.why()}" if self.hold else ""
        return f"Recorded {self.rows_text()}; {SOURCE_PHRASES[self.path]}.{held}"


class PunchesMatched(Event, frozen=True, tag="punches_matched"):
    """Punches of one day matched those that were recorded without seconds under these numbers."""

    twins: privacy.Matches[list[tuple[int, Punch]]]

    def describe(self, name: str) -> str:
        return f"Recognised {count(len(self.twins))} that a file had given without seconds"


class RawsKept(Event, frozen=True, tag="raws_kept"):
    """Records that could not be decoded were kept as they came."""

    raws: privacy.Rows[list[RawRecord]]
    # If the records are decoded later, those dated before this are history.
    history_before: Kept[str] = ""

    def describe(self, name: str) -> str:
        reasons = list(dict.fromkeys(raw.reason for raw in self.raws))
        why = words.some_of(reasons[: words.NAMED_MAX], len(reasons))
        return f"Kept {count(len(self.raws), 'unreadable record')}: {why}"


class RawsRead(Event, frozen=True, tag="raws_read"):
    """Kept raw records, named by their data, have since been decoded, as punches or as none."""

    data: list[str]

    def describe(self, name: str) -> str:
        return f"Could now read {count(len(self.data), 'kept record')}"


# Punches and delivery: sending


class BatchStarted(Event, frozen=True, tag="batch_started"):
    """A batch is about to be sent.

    The event holds all that goes into the request, so that a retry is the same as the first try.
    """

    id: str
    spans: Kept[Spans]
    to: privacy.Destination
    name: Kept[str]
    zone: Kept[str]
    historical: Kept[bool] = False
    # The batch is half of a refused one, and is sent to find which punches are refused.
    suspect: Kept[bool] = False
    # Pairs of status and direction. Resent with another direction, a punch would be stored twice.
    directions: Kept[tuple[tuple[int, str], ...]] = ()

    def describe(self, name: str) -> str:
        half = ", half of a refused one" if self.suspect else ""
        return f"Began sending {numbers_text(self.spans)} to {self.to} as batch {self.id}{half}"


class BatchDelivered(Event, frozen=True, tag="batch_delivered"):
    """The destination accepted these punches.

    Where each punch is its own request, they may be only some of the batch.
    """

    id: str
    spans: Kept[Spans]
    to: privacy.Destination

    def describe(self, name: str) -> str:
        return f"Delivered {numbers_text(self.spans)}: {self.to} accepted batch {self.id}"


class BatchFailed(Event, frozen=True, tag="batch_failed"):
    """A batch was neither delivered nor refused. Its punches will be sent again."""

    id: str
    kind: Kept[Kind]
    message: privacy.FreeText
    # The destination that stored a wrong time. Nothing more goes there until a person says so.
    halts: privacy.Destination = ""
    # The destination got the batch, and ran out of time.
    too_slow: Kept[bool] = False
    # The destination that `retry_after` and `shrinks_to` apply to.
    to: privacy.Destination = ""
    # The seconds that the destination asked punchlog to wait.
    retry_after: Kept[int] = 0
    # The batch is given up, and its punches go in new ones of at most this many.
    shrinks_to: Kept[int] = 0

    def describe(self, name: str) -> str:
        return f"Could not deliver. {failure_text(self.kind, self.message)}"


class SendingResumed(ActivityEvent, frozen=True, tag="sending_resumed"):
    by: str

    def describe(self, name: str) -> str:
        return f"Resumed the sending that a punch from {name} had stopped"


class BatchRefused(Event, frozen=True, tag="batch_refused"):
    id: str
    spans: Kept[Spans]
    status: Kept[int]
    code: privacy.Code

    def describe(self, name: str) -> str:
        punches = numbers_text(self.spans)
        answer = f"{self.status} {self.code}"
        return f"The destination refused {punches} in batch {self.id} with {answer}"


class BatchSplit(Event, frozen=True, tag="batch_split"):
    """A refused batch was halved, to find which of its punches the destination refuses."""

    # A lone punch that is to be tried again is the only half.
    halves: Kept[list[Spans]]

    def describe(self, name: str) -> str:
        if len(self.halves) > 1:
            halves = " and ".join(map(numbers_text, self.halves))
            return f"Split the refused batch, to find the cause, into {halves}"
        punch = numbers_text(self.halves[0])
        return f"Chose to send {punch} again, as the receiver may have been mended"


class SendingPaused(Event, frozen=True, tag="sending_paused"):
    reason: Kept[Literal["machine_refused", "many_refused"]]
    status: Kept[int]
    seconds: Kept[int]
    to: privacy.Destination = ""

    def describe(self, name: str) -> str:
        what = "this machine" if self.reason == "machine_refused" else "one person after another"
        return f"The destination refuses {what} with {self.status}; waiting {roughly(self.seconds)}"


class PunchParked(Event, frozen=True, tag="punch_parked"):
    """The destination refused this punch, so it is parked. With a status of 0, it was not asked."""

    number: Kept[int]
    staff: privacy.Staff
    status: Kept[int]
    code: privacy.Code

    @property
    def spans(self) -> Spans:
        return [(self.number, self.number)]

    def describe(self, name: str) -> str:
        if not self.status:
            return f"Parked punch #{self.number} of {self.staff}: {self.code}"
        answer = f"{self.status} {self.code}"
        return f"Parked punch #{self.number} of {self.staff}, which was refused with {answer}"


# Punches and delivery: changes of state. With no `by`, punchlog made the change itself.


_REQUEUED = {
    "retried": "to be tried again",
    "released": "released as stamped",
    "asked_for": "as history that was asked for",
    "our_clock_put_right": "as it was this PC's clock that was wrong",
    "time_proved": "as what is now known of the clocks bears their stamps out",
}


class PunchesRequeued(Event, frozen=True, tag="punches_requeued"):
    spans: Kept[Spans]
    reason: Kept[Literal["retried", "released", "asked_for", "our_clock_put_right", "time_proved"]]
    by: privacy.User = ""

    def describe(self, name: str) -> str:
        return f"Queued {numbers_text(self.spans)}, {_REQUEUED[self.reason]}"


class ShiftWithdrawn(Event, frozen=True, tag="shift_withdrawn"):
    """These punches stay held, with no suggested shift. New lines use `HoldRevised` instead."""

    spans: Kept[Spans]

    def describe(self, name: str) -> str:
        punches = numbers_text(self.spans)
        return f"Withdrew the suggested shift of {punches}, as the PC's clock was the wrong one"


class PunchesShifted(WithRows, frozen=True, tag="punches_shifted"):
    """Held punches, released with corrected times that all fall on one day.

    An empty `by` means that the evidence proved those times, and no person was asked.
    """

    shift: Kept[int]
    by: privacy.User

    def describe(self, name: str) -> str:
        verb = "Released, shifted" if self.by else "Corrected"
        return f"{verb} by {duration_text(self.shift)}, {self.rows_text()}"


_DISMISSED = {
    "expired": ", parked too long",
    "double_tap": ", as a double tap",
    "person": "",
    "import_undone": ", as their import was undone",
}


class PunchesDismissed(Event, frozen=True, tag="punches_dismissed"):
    spans: Kept[Spans]
    reason: Kept[Literal["expired", "double_tap", "person", "import_undone"]]
    by: privacy.User = ""

    def describe(self, name: str) -> str:
        return f"Dismissed {numbers_text(self.spans)}{_DISMISSED[self.reason]}"


class PunchesRestored(Event, frozen=True, tag="punches_restored"):
    spans: Kept[Spans]
    by: privacy.User

    def describe(self, name: str) -> str:
        return f"Restored {numbers_text(self.spans)} from the dismissed"


class PunchesResent(WithRows, frozen=True, tag="punches_resent"):
    """Delivered punches, queued again."""

    by: privacy.User

    def describe(self, name: str) -> str:
        return f"Queued again, to be resent, {self.rows_text()}"


class PunchAdded(Event, frozen=True, tag="punch_added"):
    """Who entered the punch that the line before recorded, and why."""

    number: Kept[int]
    reason: privacy.FreeText
    by: privacy.User

    @property
    def spans(self) -> Spans:
        return [(self.number, self.number)]

    def describe(self, name: str) -> str:
        return f"Added punch #{self.number} as a correction: {self.reason}"


class PunchVoided(WithRows, frozen=True, tag="punch_voided"):
    """A person withdrew this one punch. It is dismissed for good, even if it was delivered."""

    reason: privacy.FreeText
    by: privacy.User

    def describe(self, name: str) -> str:
        return f"Voided punch #{self.first} as a correction: {self.reason}"


# The events that have `spans`.
NamesPunches = (
    WithRows
    | BatchStarted
    | BatchDelivered
    | BatchRefused
    | PunchParked
    | PunchAdded
    | PunchesRequeued
    | ShiftWithdrawn
    | HoldRevised
    | PunchesDismissed
    | PunchesRestored
)


# The PC: the upkeep of any log


class LogDamaged(Event, frozen=True, tag="log_damaged"):
    """Lines `first` to `last` cannot be read."""

    first: Kept[int]
    last: Kept[int]
    # How many punch numbers the whole log lacks, with this damage and any before it.
    numbers_lost: Kept[int] = 0

    def describe(self, name: str) -> str:
        return f"Found lines {self.first} to {self.last} of the log damaged"


class TailSetAside(Event, frozen=True, tag="tail_set_aside"):
    """An unfinished write at the end of the log was moved to the file `file`."""

    file: str
    size: Kept[int]

    def describe(self, name: str) -> str:
        return f"Set aside an unfinished write of {count(self.size, 'byte')} as {self.file}"


class SavingResumed(Event, frozen=True, tag="saving_resumed"):
    """Nothing could be written to this log from `since` until now."""

    kind: Kept[Kind]
    since: Kept[datetime]

    def describe(self, name: str) -> str:
        since = spaced(utc_text(self.since))
        return f"Saving works again. From {since} it did not: {PHRASES[self.kind]}"


class ActivityReported(Event, frozen=True, tag="activity_reported"):
    """A heartbeat that carried the activity up to line `through` was accepted."""

    through: Kept[int]

    def describe(self, name: str) -> str:
        return f"A heartbeat carried the activity up to line {self.through}"


# The PC: its own log


class PcConfigured(Event, frozen=True, tag="pc_configured"):
    version: Kept[str]
    destination: privacy.Destination
    settings: privacy.Settings

    def describe(self, name: str) -> str:
        settings = words.settings_text(self.settings)
        return f"punchlog {self.version} delivers to {self.destination}: {settings}"


class ServiceStarted(Event, frozen=True, tag="service_started"):
    def describe(self, name: str) -> str:
        return "The service started"


class PcWoke(Event, frozen=True, tag="pc_woke"):
    slept_seconds: Kept[int]

    def describe(self, name: str) -> str:
        return f"The PC woke from a sleep of {roughly(self.slept_seconds)}"


class ServiceStopped(Event, frozen=True, tag="service_stopped"):
    def describe(self, name: str) -> str:
        return "The service stopped"


class TroubleBegan(Event, frozen=True, tag="trouble_began"):
    """A part of the service began to fail.

    `subject` must hold no address or secret, and `message` no secret.
    """

    subject: Kept[str]
    kind: Kept[Kind]
    message: privacy.FreeText

    def describe(self, name: str) -> str:
        return f"Trouble with {self.subject}. {failure_text(self.kind, self.message)}"


class TroubleEnded(Event, frozen=True, tag="trouble_ended"):
    subject: Kept[str]

    def describe(self, name: str) -> str:
        return f"No more trouble with {self.subject}"


class CallerNoticed(Event, frozen=True, tag="caller_noticed"):
    """A relay heard from a machine that is not in the settings, or that is set up wrongly."""

    brand: Kept[str]
    sender: str
    serial: Kept[str]
    advice: privacy.FreeText = ""

    def describe(self, name: str) -> str:
        machine = f"A machine ({self.brand}, {self.serial or 'no serial'})"
        return f"{machine} called from {self.sender}. {self.advice or 'It is not in the settings'}"


class ProxyChanged(ActivityEvent, frozen=True, tag="proxy_changed"):
    """The proxy setting changed. Its address and credentials stay in their encrypted file."""

    mode: Kept[ProxyMode]
    # Random, and new at each save, so that a change of address or password is an event too.
    edition: Kept[str]
    by: str = ""

    def describe(self, name: str) -> str:
        route = "directly" if self.mode == "direct" else "through a proxy"
        return f"Set {name} to reach the internet {route}"
