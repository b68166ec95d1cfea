"""Decodes ZKTeco's punch and user records, in each of their binary layouts. Pure."""

import struct
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from punchlog.events.machines import User
from punchlog.events.punch import Punch, RawRecord, is_staff_number, plain_origin

DAY = 86_400
YEAR = 12 * 31 * DAY
FORM_PREFIX = "zkteco-"
TEXT_LENGTH_MAX = 64


# Times


def pack_time(wall: datetime) -> int:
    days = ((wall.year - 2000) * 12 + wall.month - 1) * 31 + wall.day - 1
    return days * DAY + wall.hour * 3600 + wall.minute * 60 + wall.second


_MINUTES = [f"T{hour:02}:{minute:02}:" for hour in range(24) for minute in range(60)]
_SECONDS = [f"{second:02}" for second in range(60)]


def time_text(packed: int) -> str:
    """Returns text such as 2026-03-02T09:01:07, or "" for an impossible day such as 30 February."""
    day = _day_text(packed // DAY)
    return day and f"{day}{_MINUTES[packed // 60 % 1440]}{_SECONDS[packed % 60]}"


@lru_cache(maxsize=4096)
def _day_text(days: int) -> str:
    try:
        return date(2000 + days // 372, days // 31 % 12 + 1, days % 31 + 1).isoformat()
    except ValueError:
        return ""


# Punch records


class RecordLayout(NamedTuple):
    """One binary layout of a punch record. Its name starts with the record's size in bytes."""

    name: str
    # How a record names its person: by staff number, or by a slot of the user table.
    person: Literal["text", "number", "slot"]
    fields: struct.Struct
    # Where the person, time, state and verify method are among the fields.
    order: tuple[int, int, int, int] = (0, 2, 3, 1)

    @property
    def size(self) -> int:
        return self.fields.size

    def rows(self, data: bytes) -> Iterator[tuple[Any, int, int, int]]:
        """Yields each record's person, packed time, state and verify method."""
        return map(itemgetter(*self.order), self.fields.iter_unpack(data))


# `TIME_LAST` has two bytes of flags in place of a state and a verify method. The first byte holds
# the state in its top three bits, then two bits for the verify method, then one that marks a 4-byte
# short record.
_SHORT_RECORD = 0x04
TIME_LAST = RecordLayout("8b", "slot", struct.Struct("<HBBI"), (0, 3, 1, 2))
LAYOUTS = {
    layout.name: layout
    for layout in (
        RecordLayout("8a", "slot", struct.Struct("<HBIB")),
        TIME_LAST,
        RecordLayout("16", "number", struct.Struct("<IIBB6x"), (0, 1, 3, 2)),
        RecordLayout("22", "text", struct.Struct("<2x10sBIB4x")),
        RecordLayout("40", "text", struct.Struct("<2x24sBIB8x")),
        RecordLayout("49", "text", struct.Struct("<2x24sBIB17x")),
    )
}


def decode(
    data: bytes, layout: RecordLayout, swap_status: bool, staff_by_slot: Mapping[int, str]
) -> tuple[list[Punch], list[RawRecord]]:
    """Decodes whole records into punches and raw records, and skips those that are all zeros."""
    readers: dict[str, Callable[[Any], str | None]] = {
        "text": cache(staff_of_text),
        "number": cache(staff_of_number),
        "slot": staff_by_slot.get,
    }
    staff_of = readers[layout.person]
    size, has_slots = layout.size, layout.person == "slot"
    punches, undecoded = [], []
    end = 0
    for person, packed, state, verify in layout.rows(data):
        end += size
        staff, time = staff_of(person), time_text(packed)
        if layout is TIME_LAST and (state & _SHORT_RECORD or verify):
            # The last four bytes are not a time, but part of another record.
            undecoded.append(_raw(data[end - size : end], layout, "its flags are not known"))
        elif not (staff and time):
            if any(record := data[end - size : end]):
                undecoded.append(_raw(record, layout, _what_is_missing(layout, time), time))
        elif not (has_slots or swap_status):
            punches.append(Punch(staff, time, state, verify))
        else:
            record = data[end - size : end]
            origin = record.hex() if has_slots else plain_origin(staff, state, verify)
            if layout is TIME_LAST:
                state, verify = state >> 5, state >> 3 & 3
            elif swap_status:
                state, verify = verify, state
            punches.append(Punch(staff, time, state, verify, "", origin))
    return punches, undecoded


def decode_raw(raw: RawRecord, swap_status: bool) -> Punch | None:
    """Retries a stored raw record, and returns its punch if it now decodes.

    A record that names a slot needs the machine's user table, so it stays raw.
    """
    layout = LAYOUTS.get(raw.form.removeprefix(FORM_PREFIX))
    try:
        record = bytes.fromhex(raw.data)
    except ValueError:
        return None
    if layout is None or len(record) != layout.size:
        return None
    punches, _ = decode(record, layout, swap_status, {})
    return punches[0] if punches else None


def before_nul(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def short_text(field: bytes) -> str:
    """Decodes a text field that ends in NUL. It gives "" if that is unprintable or too long."""
    text = before_nul(field).decode(errors="replace").strip()
    return text if text.isprintable() and len(text) <= TEXT_LENGTH_MAX else ""


def looks_like_text(field: bytes) -> bool:
    """Returns whether a field is non-empty text with no control character, in any encoding."""
    return min(before_nul(field), default=0) >= 0x20


def staff_of_text(field: bytes) -> str | None:
    # A byte that is not UTF-8 becomes a surrogate, which no staff number may hold.
    staff = before_nul(field).decode(errors="surrogateescape")
    return staff if is_staff_number(staff) else None


def staff_of_number(number: int) -> str | None:
    # All ones is what erased flash memory holds.
    return str(number) if 0 < number < 0xFFFFFFFF else None


def _what_is_missing(layout: RecordLayout, time: str) -> str:
    if not time:
        return "its date does not exist"
    if layout.person == "slot":
        return "the machine has no user in its slot"
    return "its staff number is missing or is not readable text"


def _raw(record: bytes, layout: RecordLayout, reason: str, time: str = "") -> RawRecord:
    """Returns a record that was not decoded, in the form that is kept for a later try."""
    return RawRecord(record.hex(), FORM_PREFIX + layout.name, reason, time)


# User records

# Slot, name and staff number, in records of 72 and of 28 bytes.
_USER_LAYOUTS = (struct.Struct("<H9x24s13x24s"), struct.Struct("<H6x8s8xI"))


def decode_users(data: bytes) -> dict[int, User] | None:
    """Returns the users by slot, or None if the layout is unknown.

    A user with no readable staff number is left out.
    """
    if not any(data):
        return {}
    layout = user_layout(data)
    if layout is None:
        return None
    users = {}
    for slot, name, person in layout.iter_unpack(data):
        staff = staff_of_text(person) if isinstance(person, bytes) else staff_of_number(person)
        if slot and staff:
            users[slot] = User(staff, before_nul(name).decode(errors="replace").strip())
    return users


def user_layout(data: bytes) -> struct.Struct | None:
    """Returns the layout of a user table that is not all zeros, or None if it is unknown."""
    fitting = [layout for layout in _USER_LAYOUTS if len(data) % layout.size == 0]
    layout = max(fitting, key=lambda layout: _plausible_share(data, layout), default=None)
    # Read in a wrong layout, a password could pass for a name.
    return layout if layout and _plausible_share(data, layout) > 0.6 else None


def _plausible_share(data: bytes, layout: struct.Struct) -> float:
    """Returns the share of non-empty records that are plausible users in this layout."""
    slots = {
        slot
        for slot, name, person in layout.iter_unpack(data)
        if slot
        and (looks_like_text(name) or not name[0])
        and (looks_like_text(person) if isinstance(person, bytes) else 0 < person < 10**9)
    }
    starts = range(0, len(data), layout.size)
    return len(slots) / sum(any(data[start : start + layout.size]) for start in starts)
