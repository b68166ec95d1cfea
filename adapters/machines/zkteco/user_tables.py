"""Downloads a ZKTeco's whole tables of users and fingers, and fails if either comes short."""

import struct
from typing import NamedTuple

from punchlog.adapters.machines.zkteco.records import FORM_PREFIX, user_layout
from punchlog.adapters.machines.zkteco.session import (
    READ_COUNTERS,
    BadReply,
    CommandRefused,
    ZktecoSession,
)
from punchlog.adapters.machines.zkteco.tables import USERS, Download, PreparedTable
from punchlog.adapters.machines.zkteco.user_records import (
    USER_LAYOUTS,
    FingersBySlot,
    UserLayout,
    decode_fingers,
    slot_of,
    staff_of,
)

FINGERS = bytes.fromhex("0107000200000000000000")
# The form of fingers from a machine that does not name its algorithm. No machine takes these.
UNKNOWN_FORM = f"{FORM_PREFIX}unknown"


class UserCounters(NamedTuple):
    """What a machine says that it holds and has room for. All are 0 if it does not tell."""

    users: int
    fingers: int
    fingers_max: int
    users_max: int
    faces: int


def read_user_counters(session: ZktecoSession) -> UserCounters:
    body = session.optional(READ_COUNTERS)
    return UserCounters(*struct.unpack_from("<16xI4xI28xII16xI", body.ljust(84, b"\0")))


class UserRecords:
    """A machine's user table."""

    def __init__(self, data: bytes, layout: UserLayout | None, counters: UserCounters) -> None:
        # An empty table does not show its layout.
        self.layout = layout
        self.counters = counters
        self.by_slot: dict[int, bytes] = {}
        # A staff number should have one slot, but other programs can give it more.
        self.slots_of: dict[str, list[int]] = {}
        if layout:
            for at in range(0, len(data), layout.size):
                self.add(data[at : at + layout.size])

    def add(self, record: bytes) -> None:
        assert self.layout
        slot, staff = slot_of(record), staff_of(record, self.layout)
        if slot and staff and slot not in self.by_slot:
            self.slots_of.setdefault(staff, []).append(slot)
        if slot:
            self.by_slot[slot] = record


def read_records(download: Download, session: ZktecoSession) -> UserRecords:
    before = read_user_counters(session)
    try:
        table = PreparedTable(session, USERS, before.users, download)
    except CommandRefused:
        # Some firmware refuses an empty table, but only working counters can show that it is one.
        if before.users or before.fingers or not before.users_max:
            raise
        return UserRecords(b"", None, before)
    data = table.read()
    table.release()
    after = read_user_counters(session)
    layout = _layout_of(data, after.users) if any(data) else None
    records = UserRecords(data, layout, after)
    if len(records.by_slot) < min(before.users, after.users):
        raise BadReply(f"it counts {after.users} users but sent {len(records.by_slot)}")
    return records


def _layout_of(data: bytes, count: int) -> UserLayout:
    if plausible := user_layout(data):
        return USER_LAYOUTS[plausible.size]
    if count and len(data) % count == 0 and len(data) // count in USER_LAYOUTS:
        return USER_LAYOUTS[len(data) // count]
    raise BadReply("its users are in a layout that punchlog does not know")


def finger_form(session: ZktecoSession) -> str:
    version = session.setting(b"~ZKFPVersion")
    return FORM_PREFIX + version if version.isdecimal() and int(version) else UNKNOWN_FORM


def read_fingers(form: str, download: Download, session: ZktecoSession) -> FingersBySlot | None:
    """Returns the machine's fingers, or None if it may have some and refuses to give them."""
    before = read_user_counters(session)
    try:
        table = PreparedTable(session, FINGERS, before.fingers, download)
    except CommandRefused:
        return None if before.fingers or not before.users_max else {}
    data = table.read()
    table.release()
    fingers, entries = decode_fingers(data, form)
    if entries < min(before.fingers, read_user_counters(session).fingers):
        raise BadReply(f"it counts {before.fingers} fingers but sent {entries}")
    return fingers
