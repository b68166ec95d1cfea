"""A simulated ZKTeco machine's user records and fingers, and the commands that change them.

`SimulatedMachine.users` says who is there and under what name. This keeps the rest: each record's
bytes, and the fingers, which belong to a slot and not to a person.
"""

import struct
from collections.abc import Callable, Iterable, Mapping
from hashlib import shake_128

from punchlog.adapters.simulators.machine import SimulatedMachine

# Every user has this password at first, so that a test can look for a leak.
USER_PASSWORD = b"73914"
PRIVILEGES = {"user": 0, "enroller": 2, "manager": 6, "admin": 14}
INVALID, VALID, DURESS = 0, 1, 3
_LONG, _SHORT = struct.Struct("<HB8s24sIB8x24s"), struct.Struct("<HB5s8sIxB2xI")


def sample_finger(staff: str, index: int) -> bytes:
    """Returns made-up template bytes. They end in zeros, which a careless client strips."""
    return shake_128(f"{staff} {index}".encode()).digest(600 + 40 * index) + bytes(6)


class SimulatedUsers:
    """The user and finger tables. A method raises `ValueError` where the machine would refuse."""

    def __init__(self, machine: SimulatedMachine) -> None:
        self._machine = machine
        # Staff number -> user slot, given out at first need.
        self.slots: dict[str, int] = {}
        # Staff number -> the record as it was last written.
        self._written: dict[str, bytes] = {}
        # Slot -> finger -> its flag and template.
        self.fingers: dict[int, dict[int, tuple[int, bytes]]] = {}
        self.users_max = 10_000
        self.fingers_max = 10_000
        self.faces = 0

    @property
    def _layout(self) -> struct.Struct:
        return _SHORT if "users_28" in self._machine.faults else _LONG

    def slot(self, staff: str) -> int:
        """Returns a staff number's slot, and assigns one if it has none."""
        if staff not in self.slots:
            self.slots[staff] = max(self.slots.values(), default=0) + 1
        return self.slots[staff]

    def enrol(
        self,
        staff: str,
        name: str | bytes,
        role: str = "user",
        pin: str = "",
        card: str | int = 0,
        fingers: int | Iterable[bytes] | Mapping[int, bytes] = 0,
        duress: Iterable[int] = (),
    ) -> None:
        """Enrols a person at the machine's menu. `fingers` is a count, or the templates."""
        raw_name = name if isinstance(name, bytes) else name.encode()
        self._keep(self._pack(staff, raw_name, PRIVILEGES[role], pin.encode(), int(card or 0)))
        if isinstance(fingers, int):
            fingers = [sample_finger(staff, index) for index in range(fingers)]
        by_index = fingers if isinstance(fingers, Mapping) else dict(enumerate(fingers))
        self.fingers[self.slot(staff)] = {
            index: (DURESS if index in duress else VALID, data) for index, data in by_index.items()
        }

    def record(self, staff: str) -> bytes:
        """Returns a person's record, with the name that `SimulatedMachine.users` has for them."""
        name, written = self._machine.users[staff], self._written.get(staff)
        if written is None:
            return self._pack(staff, name.encode(), 0, USER_PASSWORD, 0)
        _, privilege, pin, raw_name, card, _, _ = self._layout.unpack(written)
        if _text(raw_name) != name:
            return self._pack(staff, name.encode(), privilege, pin, card)
        return struct.pack("<H", self.slot(staff)) + written[2:]

    def fingers_of(self, staff: str) -> dict[int, tuple[int, bytes]]:
        return self.fingers.get(self.slot(staff), {})

    def finger_count(self) -> int:
        return sum(map(len, self.fingers.values()))

    def admin_count(self) -> int:
        return sum(
            self._written[staff][2] >= PRIVILEGES["admin"]
            for staff in self._written.keys() & self._machine.users.keys()
        )

    def user_records(self) -> bytes:
        records = [self.record(staff) for staff in list(self._machine.users)]
        return b"".join(records[:-1] if "short_users" in self._machine.faults else records)

    def finger_entries(self) -> bytes:
        entries = b"".join(
            struct.pack("<HHBB", len(data) + 6, slot, index, flag) + data
            for slot, fingers in self.fingers.items()
            for index, (flag, data) in fingers.items()
        )
        return entries[:-3] if "short_fingers" in self._machine.faults else entries

    def write_user(self, body: bytes) -> None:
        """Writes a record to its slot. Whoever was there is replaced, and their fingers stay."""
        size = self._layout.size
        if len(body) != size and "exact_record_size" in self._machine.faults:
            raise ValueError("wrong size")
        self._write_records([body[:size].ljust(size, b"\0")])

    def write_upload(self, buffer: bytes) -> None:
        """Writes the users and fingers of an uploaded buffer, which has no room for a flag."""
        user_bytes, index_bytes, template_bytes = struct.unpack_from("<III", buffer)
        step, index_at = 1 + self._layout.size, 12 + user_bytes
        templates = buffer[index_at + index_bytes :]
        if len(templates) != template_bytes or user_bytes % step:
            raise ValueError("wrong size")
        self._write_records([buffer[at + 1 : at + step] for at in range(12, index_at, step)])
        for _, slot, finger, at in struct.iter_unpack("<BHBI", buffer[index_at:][:index_bytes]):
            (size,) = struct.unpack_from("<H", templates, at)
            self.write_finger(slot, finger - 16, VALID, templates[at + 2 : at + 2 + size])

    def write_finger(self, slot: int, index: int, flag: int, data: bytes) -> None:
        is_new = index not in self.fingers.get(slot, {})
        if not 0 <= index <= 9 or (is_new and self.finger_count() >= self.fingers_max):
            raise ValueError("no room")
        self.fingers.setdefault(slot, {})[index] = flag, data

    def delete_user(self, body: bytes) -> None:
        (slot,) = struct.unpack_from("<H", body)
        machine, staff = self._machine, self._occupants().get(slot)
        if staff is None:
            raise ValueError("nobody there")
        del machine.users[staff]
        self._written.pop(staff, None)
        if "delete_keeps_fingers" not in machine.faults:
            self.fingers.pop(slot, None)
        if "delete_erases_punches" in machine.faults:
            machine.records[:] = [record for record in machine.records if record.staff != staff]

    def delete_finger(self, body: bytes) -> None:
        person, index = struct.unpack("<24sB", body)
        staff = _text(person)
        if staff not in self._machine.users or not self.fingers_of(staff).pop(index, None):
            raise ValueError("no such finger")

    def _occupants(self) -> dict[int, str]:
        return {self.slot(staff): staff for staff in list(self._machine.users)}

    def _write_records(self, records: list[bytes]) -> None:
        users, occupants = self._machine.users, self._occupants()
        for record in records:
            slot, *_, person = self._layout.unpack(record)
            staff, occupant = _staff(person), occupants.get(slot)
            is_full = occupant is None and len(users) >= self.users_max
            if not slot or is_full or (staff in users and staff != occupant):
                raise ValueError("no room, or the number is in another slot")
            if occupant is not None and occupant != staff:
                del users[occupant]
            occupants[slot], self.slots[staff] = staff, slot
            self._keep(record)

    def _keep(self, record: bytes) -> None:
        _, _, _, name, _, _, person = self._layout.unpack(record)
        self._written[_staff(person)] = record
        self._machine.users[_staff(person)] = _text(name)

    def _pack(self, staff: str, name: bytes, privilege: int, pin: bytes, card: int) -> bytes:
        encode: Callable[[str], int | bytes] = int if self._layout is _SHORT else str.encode
        return self._layout.pack(self.slot(staff), privilege, pin, name, card, 1, encode(staff))


def _staff(person: bytes | int) -> str:
    return _text(person) if isinstance(person, bytes) else str(person)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
