"""A punch, and the three ways in which it is recognised: key, id and fingerprint."""

from collections import Counter
from collections.abc import Callable, Iterable
from hashlib import blake2b, sha256

from msgspec import Struct

from punchlog.events import privacy
from punchlog.events.privacy import Kept

STATUSES = {0: "in", 1: "out", 2: "break out", 3: "break in", 4: "overtime in", 5: "overtime out"}
STATUS_NONE = 255
VERIFY_UNKNOWN = 255
# No machine recognised the person: the punch was entered as a correction.
VERIFY_ADDED = 254
STAFF_LENGTH_MAX = 64
FINGERPRINT_BYTES = 8
# The most that is kept of a line of text that cannot be decoded.
RAW_BYTES_MAX = 200

Key = tuple[str, str, int]


class Punch(Struct, frozen=True, array_like=True, gc=False):
    """One attendance punch, as events store it."""

    staff: privacy.Staff
    # The machine's wall clock, always 19 characters: 2026-03-02T09:01:07. It sorts as text.
    time: Kept[str]
    # ZKTeco's numbers: 0 in, 1 out, 2 break out, 3 break in, 4 and 5 overtime, 255 none.
    status: Kept[int]
    verify: Kept[int]
    # The brand's own status code, where it was mapped to `status`.
    code: Kept[str] = ""
    # The record as the machine holds it, where a setting or the user table changed how it reads.
    # Left empty, it is `plain_origin(staff, status, verify)`.
    origin: str = ""
    # What the machine stamped, where `time` was corrected.
    original_time: Kept[str] = ""
    # The UTC offset of `time`, such as +01:00, where it is not the one that the machine's zone
    # gives that time: in the second pass of a repeated hour, or after a change of zone.
    offset: Kept[str] = ""
    # 2 for the second punch that has the same staff number, stamp and status, and so on. A clock
    # that was reset, stopped or went back for winter can give two moments the same stamp.
    occurrence: Kept[int] = 1


class RawRecord(Struct, frozen=True, array_like=True):
    """A record that could not be decoded as a punch. It is kept and counted, never guessed at."""

    # The bytes in hex. A punch whose `origin` equals this is the same record, decoded later.
    data: str
    # Names the decoder that could try it again, such as "zkteco-40".
    form: privacy.FreeText
    reason: privacy.FreeText
    # The record's stamp, which is known when only the person is missing.
    time: Kept[str] = ""
    # False for a record that names nobody, is a refusal, or will be sent again complete.
    may_be_punch: Kept[bool] = True


def is_staff_number(text: str) -> bool:
    return 0 < len(text) <= STAFF_LENGTH_MAX and text.isprintable()


def without_zeros(staff: str) -> str:
    """Strips leading zeros, as machines, files and people differ on whether 42 is written 0042."""
    return staff.lstrip("0")


def staff_number_normaliser(enrolled: Iterable[str]) -> Callable[[str], str]:
    """Returns a function that spells a staff number as it is enrolled on the machine.

    A file may have padded the number with zeros, or Excel may have stripped them.
    """
    exact = set(enrolled)
    bare = Counter(map(without_zeros, exact))
    by_bare = {without_zeros(staff): staff for staff in exact if bare[without_zeros(staff)] == 1}

    def normalise(staff: str) -> str:
        return staff if staff in exact else by_bare.get(without_zeros(staff), staff)

    return normalise


def key_of(punch: Punch) -> Key:
    """Returns the key that identifies a punch within its machine, whenever and however it came."""
    stamp = punch.original_time or punch.time
    if punch.occurrence > 1:
        stamp = f"{stamp}#{punch.occurrence}"
    return punch.staff, stamp, punch.status


def visible_fields(punch: Punch) -> Key:
    """Returns the staff number, time and status. Unlike the key, they are equal for a repeat."""
    return punch.staff, punch.time, punch.status


def punch_ids(serial: str, punches: Iterable[Punch]) -> list[str]:
    """Returns the punches' permanent ids, which are the same on any PC.

    The leading letter keeps spreadsheets from taking an id for a number.
    """
    keys = map(key_of, punches)
    texts = (f"{serial}\n{staff}\n{stamp}\n{status}" for staff, stamp, status in keys)
    return ["p" + sha256(text.encode()).hexdigest()[:32] for text in texts]


def plain_origin(staff: str, status: int, verify: int) -> str:
    """Returns the origin that an empty `Punch.origin` stands for."""
    return f"{staff}\n{status}\n{verify}"


def fingerprint(time: str, origin: str) -> bytes:
    """Returns a short hash that identifies a machine's record, whatever the settings are."""
    return blake2b(f"{time}\n{origin}".encode(), digest_size=FINGERPRINT_BYTES).digest()


def record_of(punch: Punch) -> tuple[str, str]:
    """Returns the punch's time and origin, which are the record as the machine holds it."""
    return punch.time, punch.origin or plain_origin(punch.staff, punch.status, punch.verify)


def fingerprint_of(punch: Punch) -> bytes:
    return fingerprint(*record_of(punch))
