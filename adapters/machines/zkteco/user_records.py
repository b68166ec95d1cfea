"""Reads and patches ZKTeco's whole user records, and lays out fingers for transfer. Pure.

A record is never rebuilt. Only a field whose value changes is written, so the group, the schedules,
the disabled flag and a name in another encoding all keep their bytes.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from punchlog.adapters.machines.zkteco.records import (
    FORM_PREFIX,
    before_nul,
    staff_of_number,
    staff_of_text,
)
from punchlog.adapters.machines.zkteco.session import BadReply
from punchlog.events.machine_users import MachineUser, Role, Template
from punchlog.events.punch import is_staff_number
from punchlog.events.words import count

SLOT_BYTES = 2
_PRIVILEGE_AT = 2
_ROLE_BITS = 0x0E
_PRIVILEGES: dict[Role, int] = {"user": 0, "enroller": 2, "manager": 6, "admin": 14}
_ROLES = {bits: role for role, bits in _PRIVILEGES.items()}
_NUMBER_MAX = 0xFFFFFFFE
# Size, slot, finger and flag.
_FINGER_HEADER = struct.Struct("<HHBB")
TEMPLATE_BYTES_MAX = 0xFFFF - _FINGER_HEADER.size
_INVALID, DURESS = 0, 3

# Slot -> finger -> template. A slot that holds only invalid templates has an empty entry.
FingersBySlot = dict[int, dict[int, Template]]


class UserLayout(NamedTuple):
    """Where the fields of a user record are."""

    size: int
    pin: slice
    name: slice
    name_bytes_max: int
    card: slice
    group_at: int
    staff: slice

    @property
    def form(self) -> str:
        return f"{FORM_PREFIX}{self.size}"


LONG = UserLayout(72, slice(3, 11), slice(11, 35), 23, slice(35, 39), 39, slice(48, 72))
SHORT = UserLayout(28, slice(3, 8), slice(8, 16), 8, slice(16, 20), 21, slice(24, 28))
USER_LAYOUTS = {layout.size: layout for layout in (LONG, SHORT)}


def slot_of(record: bytes) -> int:
    return int.from_bytes(record[:SLOT_BYTES], "little")


def in_slot(record: bytes, slot: int) -> bytes:
    return slot.to_bytes(SLOT_BYTES, "little") + record[SLOT_BYTES:]


def staff_of(record: bytes, layout: UserLayout) -> str | None:
    field = record[layout.staff]
    if layout is LONG:
        return staff_of_text(field)
    return staff_of_number(int.from_bytes(field, "little"))


def decode_user(
    record: bytes,
    layout: UserLayout,
    fingers: int | None = None,
    faces: int | None = None,
    templates: tuple[Template, ...] = (),
) -> MachineUser:
    """Returns a record's person. Their `record` has slot 0, as a slot means nothing elsewhere."""
    card = int.from_bytes(record[layout.card], "little")
    return MachineUser(
        staff=staff_of(record, layout) or "",
        name=_text(record[layout.name]).strip(),
        # Any other level gives some use of the menu, and is not an administrator's.
        role=_ROLES.get(record[_PRIVILEGE_AT] & _ROLE_BITS, "enroller"),
        pin=_text(record[layout.pin]),
        cards=(str(card),) if card else (),
        fingers=fingers,
        faces=faces,
        templates=templates,
        record=in_slot(record, 0),
        record_form=layout.form,
    )


def _text(field: bytes) -> str:
    return before_nul(field).decode(errors="replace")


def patch(
    user: MachineUser, layout: UserLayout, present: bytes | None
) -> tuple[bytes | None, list[str]]:
    """Returns a person's record and what it lacks, or None and why it cannot be made.

    `present` is the record that the machine has for them now, if any.
    """
    has_own = user.record_form == layout.form and len(user.record) == layout.size
    record = bytearray(user.record if has_own else present or _blank(layout))
    before, losses = decode_user(bytes(record), layout), list[str]()

    def put(field: slice, value: bytes) -> None:
        record[field] = value.ljust(field.stop - field.start, b"\0")

    if user.staff != before.staff:
        staff = _encode_staff(user.staff, layout)
        if staff is None:
            takes = "23 bytes at most" if layout is LONG else "only digits, with no leading zero"
            return None, [f"the staff number, as the machine takes {takes}"]
        put(layout.staff, staff)
    if user.role != before.role:
        record[_PRIVILEGE_AT] = record[_PRIVILEGE_AT] & ~_ROLE_BITS | _PRIVILEGES[user.role]
    if user.name != before.name:
        put(layout.name, _encode_name(user.name, layout, losses))
    if user.pin != before.pin:
        digits_max = layout.pin.stop - layout.pin.start
        if not user.pin or (_is_digits(user.pin) and len(user.pin) <= digits_max):
            put(layout.pin, user.pin.encode())
        else:
            losses.append(f"the PIN, as the machine takes {digits_max} digits at most")
    if user.cards != before.cards:
        cards = [number for number in map(_as_number, user.cards) if number]
        if cards or not user.cards:
            put(layout.card, cards[0].to_bytes(4, "little") if cards else b"")
        if lost := len(user.cards) - len(cards[:1]):
            reason = "the machine takes one card, whose number fits 32 bits and has no leading zero"
            losses.append(f"{count(lost, 'card')}, as {reason}")
    return bytes(record), losses


def _blank(layout: UserLayout) -> bytes:
    """Returns the record of nobody, in group 1, which is where a machine's menu puts people."""
    return (bytes(layout.group_at) + b"\1").ljust(layout.size, b"\0")


def _is_digits(text: str) -> bool:
    return text.isascii() and text.isdecimal()


def _as_number(text: str) -> int:
    """Returns the 32-bit number that reads back as exactly this text, or 0 if there is none."""
    is_plain = _is_digits(text) and len(text) <= 10 and not text.startswith("0")
    return int(text) if is_plain and int(text) <= _NUMBER_MAX else 0


def _encode_staff(staff: str, layout: UserLayout) -> bytes | None:
    if layout is LONG:
        return staff.encode() if is_staff_number(staff) and len(staff.encode()) <= 23 else None
    number = _as_number(staff)
    return number.to_bytes(4, "little") if number else None


def _encode_name(name: str, layout: UserLayout, losses: list[str]) -> bytes:
    """Returns a name's bytes, cut between characters, and adds to `losses` what was left out."""
    # U+FFFD stands for bytes that another machine held in an encoding which we cannot tell.
    legible = "".join(each for each in name if each != "\ufffd" and _is_storable(each))
    if legible != name:
        losses.append("letters of the name that could not be read")
    whole = legible.strip().encode()
    if len(whole) > layout.name_bytes_max:
        losses.append(f"the end of the name, as the machine keeps {layout.name_bytes_max} bytes")
    return whole[: layout.name_bytes_max].decode(errors="ignore").strip().encode()


def _is_storable(character: str) -> bool:
    return character >= " " and not "\ud800" <= character <= "\udfff"


def in_both_layouts(staff: str, slot: int) -> bytes:
    """Returns a 72-byte record whose first 28 bytes are a sound short record too.

    It has only the staff number, and so gives nobody any access, whichever way it is read.
    """
    record = bytearray(in_slot(bytes(LONG.size), slot))
    record[SHORT.staff] = _encode_staff(staff, SHORT) or bytes(4)
    record[LONG.group_at] = record[SHORT.group_at] = 1
    record[LONG.staff] = staff.encode().ljust(24, b"\0")
    return bytes(record)


def decode_fingers(data: bytes, form: str) -> tuple[FingersBySlot, int]:
    """Returns the finger table's templates, and how many entries it has."""
    fingers: FingersBySlot = {}
    at = entries = 0
    while at < len(data):
        has_header = at + _FINGER_HEADER.size <= len(data)
        size, slot, index, flag = _FINGER_HEADER.unpack_from(data, at) if has_header else [0] * 4
        if not _FINGER_HEADER.size <= size <= len(data) - at:
            raise BadReply("its table of fingers is cut short")
        held = fingers.setdefault(slot, {})
        if flag != _INVALID and index <= 9:
            template = data[at + _FINGER_HEADER.size : at + size]
            held[index] = Template("finger", index, template, form, flag == DURESS)
        at, entries = at + size, entries + 1
    return fingers, entries


def upload_buffer(fingers: Iterable[tuple[bytes, Template]]) -> bytes:
    """Lays out fingers, each with its person's record, as a bulk upload takes them."""
    users: dict[bytes, None] = {}
    index, templates = bytearray(), bytearray()
    for record, finger in fingers:
        users[b"\2" + record] = None
        index += struct.pack("<BHBI", 2, slot_of(record), 16 + finger.index, len(templates))
        templates += len(finger.data).to_bytes(2, "little") + finger.data
    sections = b"".join(users), bytes(index), bytes(templates)
    return struct.pack("<III", *map(len, sections)) + b"".join(sections)
