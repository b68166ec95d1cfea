"""The messages between a PC and its platform, as in docs/reference/protocol.md and openapi.yaml.

Either side ignores fields that it does not know, so that the two need not be upgraded together.
"""

from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any

from msgspec import Meta, Struct

from punchlog.events.delivery import PublicPunch
from punchlog.events.machine_users import Role
from punchlog.events.settings import Brand, Interval, Port

WINDOW_SECONDS = 300
UPLOAD_PUNCHES_MAX = 1000
OFFERED_MAX = 256
# The most periods, or ids, in one request to compare.
COMPARED_MAX = 5000
# This many of the longest names still fit in one request's body.
NAMES_MAX = 500
CHANGES_LISTED_MAX = 20
SHORT_LENGTH_MAX = 200
SENTENCE_LENGTH_MAX = 2000
BODY_BYTES_MAX = 1024 * 1024
EXPORT_BYTES_MAX = 64 * 1024 * 1024
OUTCOME_BYTES_MAX = 64 * 1024
# A platform may give a long pairing code, which needs no limit on guessing.
CODE_DIGITS, LONG_CODE_DIGITS = 6, 20
# The connector id under which the request to pair is signed, as the PC has no id yet.
UNPAIRED = "new"

CONNECTOR_HEADER = "punchlog-connector"
TIMESTAMP_HEADER = "punchlog-timestamp"
NONCE_HEADER = "punchlog-nonce"
SIGNATURE_HEADER = "punchlog-signature"
TIME_HEADER = "punchlog-time"

Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
Short = Annotated[str, Meta(max_length=SHORT_LENGTH_MAX)]
Sentence = Annotated[str, Meta(max_length=SENTENCE_LENGTH_MAX)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
AwareDatetime = Annotated[datetime, Meta(tz=True)]
DayText = Annotated[str, Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}\Z")]
# All time, a month or a day.
Period = Annotated[str, Meta(pattern=r"^([0-9]{4}-[0-9]{2}(-[0-9]{2})?)?\Z")]


def bytes_to_sign(method: str, path: str, timestamp: str, nonce: str, body: bytes) -> bytes:
    """Returns the bytes of a request that are signed.

    `path` begins at /v1, so that a proxy may add a prefix.
    """
    return "\n".join([method.upper(), path, timestamp, nonce, sha256(body).hexdigest()]).encode()


class PairRequest(Struct, frozen=True):
    code: Short
    # The key's 32 bytes.
    public_key: Annotated[bytes, Meta(min_length=32, max_length=32)]
    name: Short = ""
    version: Short = ""
    system: Short = ""


class PairAnswer(Struct, frozen=True):
    connector: Id
    company: Short = ""
    branch: Short = ""


class HeldStamps(Struct, frozen=True):
    """A range of stamps that an earlier PC held as misdated, and the shift that it suggested."""

    first: Short
    last: Short
    shift: int


class ListedMachine(Struct, frozen=True, omit_defaults=True):
    """A machine's settings, as they pass between a platform and a PC."""

    serial: Short
    brand: Brand
    name: Short = ""
    zone: Short = ""
    host: Short = ""
    port: Port | None = None
    username: Short = ""
    password: Short = ""
    read_every: Interval = 60
    set_clock: bool = True
    udp: bool = False
    swap_status: bool = False
    https: bool = False
    # The platform wants its punches from this time on.
    since: AwareDatetime | None = None
    # The platform has all of the machine's punches up to this time, from whichever PC.
    read_to: AwareDatetime | None = None
    held: list[HeldStamps] = []

    def __repr__(self) -> str:
        return f"<ListedMachine {self.serial}>"


class MachineList(Struct, frozen=True):
    """The machines that the platform has assigned to a PC."""

    # Empty only on a PC that has yet to be given one.
    version: Short
    machines: list[ListedMachine] = []
    # Machines that were this PC's, and are no longer.
    dropped: list[Short] = []


class MachineOffer(Struct, frozen=True):
    """Machines that were added on the PC, and that the platform's list lacks."""

    machines: Annotated[list[ListedMachine], Meta(max_length=OFFERED_MAX)]


class Upload(Struct, frozen=True):
    id: Id
    machine: Short
    punches: Annotated[list[PublicPunch], Meta(max_length=UPLOAD_PUNCHES_MAX)]
    historical: bool = False


class Receipt(Struct, frozen=True):
    """The answer to an upload: how many punches were new, and how many were duplicates."""

    new: int
    repeats: int


class LineRef(Struct, frozen=True):
    """One line of a PC's log, named by its number and checksum."""

    line: Count
    sum: Short


class LogHead(Struct, frozen=True, omit_defaults=True):
    """The last line of one of a PC's logs."""

    # "" for the PC's own log.
    machine: Short
    line: Count
    sum: Short
    # The line that the platform last named, as the PC's log has it now.
    known: LineRef | None = None


class StoredLogHead(Struct, frozen=True):
    """The last line that the platform knows of one of a PC's logs."""

    machine: str
    line: int
    sum: str
    # When the platform received it.
    at: AwareDatetime


class HeadsFile(Struct, frozen=True):
    """What a platform holds of one PC's logs, for `verify --heads`."""

    pc: str
    fingerprint: str
    heads: list[StoredLogHead]


class ReadError(Struct, frozen=True):
    kind: Short
    message: Sentence = ""
    since: AwareDatetime | None = None


class WaitingChange(Struct, frozen=True):
    """A change of people that a machine has yet to get."""

    at: AwareDatetime
    # Add, change, remove or restore.
    kind: Short
    people: Count
    # The number of the first of them.
    staff: Short = ""


class BackupCounts(Struct, frozen=True):
    """What the backup of a machine's people has."""

    people: Count = 0
    fingers: Count = 0
    faces: Count = 0
    # How many of those people the machine has lost, or lost the templates of.
    lost: Count = 0


class PeopleStatus(Struct, frozen=True, omit_defaults=True):
    """How the backup of a machine's people stands, and the changes that wait for the machine."""

    is_backup_on: bool = False
    backed_up_at: AwareDatetime | None = None
    backup: BackupCounts | None = None
    waiting: Count = 0
    # The first of those that wait.
    changes: Annotated[list[WaitingChange], Meta(max_length=CHANGES_LISTED_MAX)] = []
    # The kind of the failure that holds up the changes or the backup.
    failure: Short = ""


class MachineHealth(Struct, frozen=True, omit_defaults=True):
    serial: Short
    name: Short = ""
    active: bool = True
    recorded: Count = 0
    queued: Count = 0
    delivered: Count = 0
    parked: Count = 0
    held: Count = 0
    older: Count = 0
    last_read: AwareDatetime | None = None
    complete_to: AwareDatetime | None = None
    failures: Count = 0
    error: ReadError | None = None
    clock_skew: int | None = None
    people: PeopleStatus | None = None


class ReportedProblem(Struct, frozen=True):
    """A problem that a PC reports in its heartbeat."""

    kind: Short
    message: Sentence
    machine: Short | None = None


class ActivityLine(Struct, frozen=True):
    at: AwareDatetime
    text: Sentence
    machine: Short | None = None


class WaitingPunches(Struct, frozen=True, omit_defaults=True):
    """Parked or held punches of one machine that wait for one reason."""

    machine: Short
    state: Short
    reason: Short
    count: Count
    # The earliest and the latest, on the machine's clock.
    first: Short
    last: Short
    # Staff number and time, of the first few.
    punches: Annotated[list[tuple[Short, Short]], Meta(max_length=100)] = []
    episode: Count = 0
    # The suggested correction and how far out it may be, in seconds.
    shift: int = 0
    margin: Count = 0
    # The machine's next punches should settle them, so no person is needed yet.
    awaits_measure: bool = False


class MissingSpan(Struct, frozen=True, omit_defaults=True):
    """A stretch of time of which one machine's punches may be missing."""

    machine: Short
    # A gap's cause, or one of those that protocol.md lists.
    cause: Short
    # Days or times, on the machine's clock. An empty one leaves that end open.
    first: Short = ""
    last: Short = ""
    # A person has accepted the gap.
    accepted: bool = False


class UpstreamError(Struct, frozen=True):
    kind: Short
    at: AwareDatetime


class HeartbeatRequest(Struct, frozen=True, omit_defaults=True):
    """A heartbeat: a PC's regular report of its status."""

    version: Short
    machines: Annotated[list[MachineHealth], Meta(max_length=1000)] = []
    problems: Annotated[list[ReportedProblem], Meta(max_length=5000)] = []
    waiting: Annotated[list[WaitingPunches], Meta(max_length=200)] = []
    activity: Annotated[list[ActivityLine], Meta(max_length=500)] = []
    logs: Annotated[list[LogHead], Meta(max_length=1001)] = []
    proxy: Short = ""
    upstream_error: UpstreamError | None = None
    networks: dict[str, Any] = {}
    can_compare: bool = False
    # It knows `PEOPLE_COMMANDS`.
    can_write_people: bool = False
    # None means that they are as the PC last reported them.
    missing: list[MissingSpan] | None = None


class HeartbeatAnswer(Struct, frozen=True):
    list_version: Short = ""
    logs: list[LogHead] = []
    # The machines that the PC is to compare with the platform now, as the heartbeat spelt them.
    compare: list[Short] = []
    # The machines whose names the platform takes, each with the version of them that it holds.
    names: dict[Short, Short] = {}


PersonCounts = tuple[Role, Count | None, Count | None, Count]


class NameList(Struct, frozen=True, omit_defaults=True):
    """One part of the list of people who are, or were, enrolled on a machine."""

    machine: Short
    # By staff number.
    names: Annotated[dict[Short, Short], Meta(max_length=NAMES_MAX)]
    # Of the whole list. Only its last part has it.
    version: Short = ""
    # The role, fingers, faces and cards of those of `names` who are on the machine now. None means
    # that the PC has not counted them.
    counts: Annotated[dict[Short, PersonCounts], Meta(max_length=NAMES_MAX)] | None = None
    # Set on the first part of a list that has counts.
    is_first: bool = False


class PeriodDigest(Struct, frozen=True, array_like=True):
    """How many punches a period has, and the digest of their ids."""

    punches: Count
    digest: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]


class ComparisonRequest(Struct, frozen=True, omit_defaults=True):
    """A request to compare some of one machine's acknowledged punches with the platform's."""

    machine: Short
    tallies: Annotated[dict[Period, PeriodDigest], Meta(max_length=COMPARED_MAX)] = {}
    # By the day that the machine stamped.
    ids: Annotated[dict[DayText, list[Id]], Meta(max_length=COMPARED_MAX)] = {}
    # This is the last request of the comparison.
    is_last: bool = False


class ComparisonAnswer(Struct, frozen=True):
    # The platform's own tally of each period in which it differs from the PC's.
    differing: dict[Period, PeriodDigest]
    missing: list[Id]
    # The platform has yet to count its own punches, so this answer says nothing about them.
    is_busy: bool = False


class CommandPerson(Struct, frozen=True, omit_defaults=True):
    """The person whom a command is about, as the platform's staff list has them."""

    # By serial: their number on each machine that is to be written to, and on a copy's source.
    numbers: dict[Short, Short] = {}
    name: Short = ""
    # Other names that machines may have for them.
    names: list[Short] = []
    # "user" or "admin". Empty leaves it as it is.
    role: Short = ""
    # Write `name` over the one that the machine has.
    sets_name: bool = False
    # They are removed everywhere, so every backup is to forget them, under any of these numbers.
    forget: list[Short] = []


class Command(Struct, frozen=True, omit_defaults=True):
    """Something that the platform asks a PC to do."""

    id: Id
    # A PC answers a kind that it does not know with a failed outcome.
    kind: Short
    by: Short = ""
    machine: Short = ""
    first_day: Short = ""
    last_day: Short = ""
    episode: Count = 0
    # Seconds.
    shift: int = 0
    # A person has confirmed a shift that is far from the suggestion.
    force: bool = False
    # The first punch's true time. A PC is given it beside the shift, with its UTC offset, only
    # in the hour that daylight saving repeats.
    first_time: Short = ""
    further: bool = False
    anonymise: bool = False
    # The rest are for `PEOPLE_COMMANDS`. All the plans and writes of one request share a group.
    group: Short = ""
    dry_run: bool = False
    person: CommandPerson | None = None
    # The machine to copy from, or whose backup to restore.
    source: Short = ""
    forget_lost: bool = False


class CommandList(Struct, frozen=True):
    commands: list[Command] = []


class Outcome(Struct, frozen=True, omit_defaults=True):
    """The result of a command, as the PC reports it."""

    ok: bool
    lines: list[Sentence] = []
    data: dict[str, Any] = {}


# Kind -> what a person would call it.
COMMANDS = {
    "sync": "Sync now",
    "search": "Search the network",
    "set_clock": "Set a machine's clock",
    "backfill": "Bring in older punches",
    "find": "Find a machine that moved",
    "retry_parked": "Retry parked punches",
    "release_held": "Release held punches",
    "list_waiting": "List parked and held punches",
    "accept_gaps": "Accept gaps",
    "resend": "Send delivered punches again",
    "doctor": "Run doctor",
    "export": "Send an export to support",
}
# These are only for a PC whose heartbeat has `can_write_people`.
PEOPLE_COMMANDS = {
    "add_person": "Add a person to machines",
    "change_person": "Change a person on machines",
    "remove_person": "Remove a person from machines",
    "copy_person": "Copy a person to machines",
    "count_users": "Read who is on the machines",
    "back_up_machine": "Back up a machine's people",
    "stop_backup": "Turn off a machine's backup",
    "restore_machine": "Restore a machine's people",
    "cancel_changes": "Cancel a machine's waiting changes",
    "clear_log": "Clear a machine's log",
}


def kind_title(kind: str) -> str:
    return COMMANDS.get(kind) or PEOPLE_COMMANDS.get(kind, "one that is unknown")


def command_title(command: Command) -> str:
    return kind_title(command.kind) + " (plan only)" * command.dry_run
