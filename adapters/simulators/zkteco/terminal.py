"""A simulated ZKTeco machine's tables, and what it answers to each command. No I/O."""

import struct
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from punchlog.adapters.simulators.machine import SimulatedMachine, SimulatedRecord
from punchlog.adapters.simulators.zkteco.users import SimulatedUsers

FAULTS = {
    "record_8a": "8-byte records that name a user slot, with the time in the middle",
    "record_8b": "8-byte records that name a user slot, with the time last",
    "record_16": "16-byte records; staff numbers must be numbers",
    "record_22": "22-byte records",
    "record_49": "49-byte records, in place of the usual 40",
    "users_28": "28-byte user records; staff numbers must be numbers",
    "swap_status": "the state and the verify method change places",
    "zero_tail": "the log ends with an all-zero record",
    "zero_counter": "the counter of punches stays at 0",
    "short_counter": "the counters' answer is four zero bytes",
    "refuse_table": "the table of punches is refused, with code 4989",
    "refuse_optional": "the counters, the firmware and all settings but the serial are refused",
    "punch_mid_read": "someone punches just before, and just after, the table is prepared",
    "live_table": "chunks come from the log as it is now, and someone punches after each",
    "asks_for_key": "a comm key is asked for even when it is 0",
    "encrypted_handshake": "connecting is answered with code 6001",
    "udp_only": "TCP connections are refused",
    "one_client": "a second TCP connection is closed at once",
    "silent": "connections are accepted, and nothing is answered",
    "slow": "TCP answers drip out a byte at a time",
    "split_frames": "TCP frames arrive in parts, cut inside the header",
    "coalesced_pieces": "TCP chunks come as 1008-byte pieces, all in one write",
    "close_mid_chunk": "the connection is closed in the middle of a chunk",
    "close_now_and_then": "the connection is closed in the middle of every fifth chunk",
    "stall_mid_chunk": "the answer stops in the middle of a chunk",
    "udp_loss": "every seventh datagram is lost",
    "udp_repeat": "every datagram is sent twice",
    "udp_reorder": "each answer's datagrams are sent in reverse",
    "udp_late": "every fifth answer is held back until the next request",
    "exact_record_size": "a user record of the wrong size is refused, and not cut or padded",
    "refuse_writes": "users and fingers cannot be written or deleted",
    "ignore_writes": "writes of users and fingers are answered OK, and do nothing",
    "short_users": "the table of users lacks its last record",
    "short_fingers": "the table of fingers ends in the middle of a template",
    "refuse_fingers": "the table of fingers is refused",
    "zero_user_counters": "the counters of users and fingers stay at 0",
    "finger_algorithm_9": "fingers are of algorithm 9, in place of 10",
    "delete_keeps_fingers": "a deleted user's fingers stay in their slot",
    "delete_erases_punches": "deleting a user erases their punches",
    "lock_ignored": "a lock is answered OK, and people can still punch",
    "lock_never_ends": "a lock's time limit is ignored",
    "clear_ignored": "erasing the punches is answered OK, and does nothing",
}
_LAYOUTS = ("record_8a", "record_8b", "record_16", "record_22", "record_49")
CONNECT, LEAVE, COMM_KEY = 1000, 1001, 1102
READ_SETTING, COUNTERS, FIRMWARE, READ_CLOCK, SET_CLOCK = 11, 50, 1100, 201, 202
RELEASE, PREPARE, READ_CHUNK = 1502, 1503, 1504
ERASE_DATA, ERASE_PUNCHES, UNLOCK, LOCK, REFRESH = 14, 15, 1002, 1003, 1013
WRITE_USER, DELETE_USER, WRITE_FINGER, WRITE_UPLOAD, DELETE_FINGER = 8, 18, 87, 110, 134
WRITES = (WRITE_USER, DELETE_USER, WRITE_FINGER, WRITE_UPLOAD, DELETE_FINGER)
DATA_FOLLOWS, DATA, DONE, FAILED, NOT_AUTHORISED, UNKNOWN = 1500, 1501, 2000, 2001, 2005, 65535
INLINE_BYTES_MAX = 1016


def packed_time(wall: datetime) -> int:
    months = (wall.year - 2000) * 12 + wall.month - 1
    return (((months * 31 + wall.day - 1) * 24 + wall.hour) * 60 + wall.minute) * 60 + wall.second


def unpacked_time(packed: int) -> datetime:
    parts = []
    for radix in (60, 60, 24, 31, 12):
        packed, part = divmod(packed, radix)
        parts.append(part)
    second, minute, hour, day, month = parts
    return datetime(2000 + packed, month + 1, day + 1, hour, minute, second)


class ZktecoTerminal:
    """Encodes a simulated machine's records and users as ZKTeco tables, and counts its traffic."""

    def __init__(self, machine: SimulatedMachine) -> None:
        self.machine = machine
        # When set, these are served in place of the machine's records, users and count.
        self.raw_records: list[bytes] | None = None
        self.raw_users: list[bytes] | None = None
        self.counter: int | None = None
        self.users = SimulatedUsers(machine)
        self.enrol = self.users.enrol
        self._locked_until = datetime.min
        # True from a change until the refresh that should follow it.
        self.needs_refresh = False
        # These are called with each command, before and after it is obeyed. If one returns True,
        # the connection is cut there.
        self.before_command: Callable[[int], bool | None] = lambda command: False
        self.after_command: Callable[[int], bool | None] = lambda command: False
        # The pause between the parts of a `slow` answer.
        self.drip_seconds = 0.2
        # The pause after each TCP frame, for clients that lose frames which arrive together.
        self.frame_seconds = 0.0

        self.bytes_moved = 0
        self.commands: Counter[int] = Counter()
        self.user_table_reads = 0
        self.sessions = 0

        self._encoded_as = ("", False)
        self._encoded_records: list[SimulatedRecord] = []
        self._encoded = bytes(4)

    @property
    def is_locked(self) -> bool:
        return self.machine.office_time() < self._locked_until

    def lock(self, seconds: int) -> None:
        """Locks the keypad and sensor, for ever if `seconds` is 0. It outlives the connection."""
        has_end = seconds and "lock_never_ends" not in self.machine.faults
        end = self.machine.office_time() + timedelta(seconds=seconds)
        self._locked_until = end if has_end else datetime.max

    def unlock(self) -> None:
        self._locked_until = datetime.min

    def try_to_punch(self, staff: str) -> SimulatedRecord | None:
        """Punches as a person at the machine would, whom a lock may turn away."""
        is_barred = self.is_locked and "lock_ignored" not in self.machine.faults
        return None if is_barred else self.machine.punch(staff)

    def punch_count(self) -> int:
        if self.counter is not None:
            return self.counter
        held = self.machine.records if self.raw_records is None else self.raw_records
        return 0 if "zero_counter" in self.machine.faults else len(held)

    def user_count(self) -> int:
        return len(self.machine.users if self.raw_users is None else self.raw_users)

    def punch_table(self) -> bytes:
        if self.raw_records is not None:
            return _table(b"".join(self.raw_records))
        faults = self.machine.faults
        layout = next((name for name in _LAYOUTS if name in faults), "record_40")
        size = int(layout.removeprefix("record_").rstrip("ab"))
        self._update_encoded(layout, size, "swap_status" in faults)
        return _table(self._encoded[4:] + bytes(size)) if "zero_tail" in faults else self._encoded

    def user_table(self) -> bytes:
        self.user_table_reads += 1
        if self.raw_users is not None:
            return _table(b"".join(self.raw_users))
        return _table(self.users.user_records())

    def _update_encoded(self, layout: str, size: int, swap: bool) -> None:
        """Updates the cached punch table, encoding only the records that are new."""
        known = self._encoded_records if self._encoded_as == (layout, swap) else None
        if known == self.machine.records:
            return
        records = self.machine.records.copy()
        dropped = records[0].number - known[0].number if known and records else 0
        kept = known[dropped:] if known and dropped >= 0 else []
        if kept != records[: len(kept)]:
            kept = []
        old = self._encoded[len(self._encoded) - len(kept) * size :]
        new = [self._encode(record, layout, swap) for record in records[len(kept) :]]
        self._encoded = _table(old + b"".join(new))
        self._encoded_as, self._encoded_records = (layout, swap), records

    def _encode(self, record: SimulatedRecord, layout: str, swap: bool) -> bytes:
        number, staff, wall, state, verify = record
        if swap:
            state, verify = verify, state
        time = packed_time(wall)
        if layout == "record_8a":
            return struct.pack("<HBIB", self.users.slot(staff), verify, time, state)
        if layout == "record_8b":
            flags = state % 8 * 32 + verify % 4 * 8
            return struct.pack("<HBxI", self.users.slot(staff), flags, time)
        if layout == "record_16":
            return struct.pack("<IIBB6x", int(staff), time, verify, state)
        shape = "<H10sBIB4x" if layout == "record_22" else "<H24sBIB8x"
        packed = struct.pack(shape, number & 0xFFFF, staff.encode(), verify, time, state)
        return packed + b"\xff255\0\0\0\0\0" if layout == "record_49" else packed


def terminal_of(machine: SimulatedMachine) -> ZktecoTerminal:
    """Returns the machine's one terminal, which is stored on it and shared by all connections."""
    attributes = vars(machine)
    terminal: ZktecoTerminal | None = attributes.get("zkteco")
    if terminal is None or terminal.machine is not machine:
        terminal = attributes["zkteco"] = ZktecoTerminal(machine)
    return terminal


def _table(records: bytes) -> bytes:
    """Returns records with the length prefix that a downloaded table has."""
    return struct.pack("<I", len(records)) + records


class CommandReply(NamedTuple):
    code: int
    body: bytes = b""
    # A piece of data carries its number in place of the session id.
    piece: int | None = None


class TerminalSession:
    """The machine's side of one session: checks the comm key, and answers commands."""

    def __init__(self, terminal: ZktecoTerminal, udp: bool) -> None:
        self._terminal = terminal
        self._machine = terminal.machine
        self._udp = udp
        self.id = 0
        self._is_admitted = False
        self._prepared = b""
        self._prepared_punches = False
        self._upload = bytearray()
        self._upload_size = 0

    def answer(self, command: int, session_id: int, body: bytes) -> list[CommandReply]:
        """Returns the replies to one command, refusing it if the session is not signed in."""
        if command == CONNECT:
            return [CommandReply(self._connect())]
        if command == COMM_KEY and session_id == self.id:
            self._is_admitted = body == self._token()
            return [CommandReply(DONE if self._is_admitted else NOT_AUTHORISED)]
        if not self._is_admitted or session_id != self.id:
            return [CommandReply(NOT_AUTHORISED)]
        try:
            return (
                self._chunk(body) if command == READ_CHUNK else [self._run_command(command, body)]
            )
        except (struct.error, ValueError):
            return [CommandReply(FAILED)]

    def _connect(self) -> int:
        self._terminal.sessions += 1
        self.id = self._terminal.sessions * 7919 % 0xFFFF + 1
        if "encrypted_handshake" in self._machine.faults:
            return 6001
        self._is_admitted = not (self._key() or "asks_for_key" in self._machine.faults)
        return DONE if self._is_admitted else NOT_AUTHORISED

    def _key(self) -> int:
        """Returns the machine's comm key."""
        return int(self._machine.password or 0)

    def _token(self) -> bytes:
        """Returns the scrambled comm key that a client must send in this session."""
        mirrored = int(f"{self._key():032b}"[::-1], 2)
        _, b1, b2, b3 = ((mirrored + self.id) & 0xFFFFFFFF).to_bytes(4, "little")
        tick = 0x32
        return bytes((b2 ^ 0x53 ^ tick, b3 ^ 0x4F ^ tick, tick, b1 ^ 0x4B ^ tick))

    def _run_command(self, command: int, body: bytes) -> CommandReply:
        machine = self._machine
        if command == READ_SETTING:
            return self._setting(body.rstrip(b"\0"))
        if command == PREPARE:
            return self._prepare(body)
        if command == READ_CLOCK:
            return CommandReply(DONE, struct.pack("<I", packed_time(machine.clock())))
        if command in (COUNTERS, FIRMWARE) and "refuse_optional" in machine.faults:
            return CommandReply(UNKNOWN)
        if command == COUNTERS:
            return CommandReply(DONE, self._counters())
        if command == FIRMWARE:
            return CommandReply(DONE, b"Ver 6.60 Simulated\0")
        return CommandReply(self._obey(command, body))

    def _obey(self, command: int, body: bytes) -> int:
        """Carries out a command whose answer has no body, and returns the answer's code."""
        machine, terminal = self._machine, self._terminal
        if command == SET_CLOCK:
            machine.set_clock(unpacked_time(*struct.unpack("<I", body)))
        elif command in (ERASE_DATA, ERASE_PUNCHES):
            terminal.needs_refresh = True
            if "clear_ignored" not in machine.faults:
                machine.clear()
        elif command in WRITES:
            self._write(command, body)
        elif command == DATA_FOLLOWS:
            (self._upload_size,), self._upload = struct.unpack("<I", body), bytearray()
        elif command == DATA:
            # A piece has no number, so one that is sent twice is kept twice.
            self._upload += body
        elif command == RELEASE:
            self._prepared, self._upload = b"", bytearray()
        elif command == LEAVE:
            self._is_admitted = False
        elif command == LOCK:
            terminal.lock(int.from_bytes(body[:4], "little"))
        elif command == UNLOCK:
            terminal.unlock()
        elif command == REFRESH:
            terminal.needs_refresh = False
        else:
            return UNKNOWN
        return DONE

    def _write(self, command: int, body: bytes) -> None:
        """Changes the users or fingers. Raises `ValueError` if the machine refuses."""
        users, faults = self._terminal.users, self._machine.faults
        if "refuse_writes" in faults:
            raise ValueError("refused")
        if "ignore_writes" in faults:
            return
        self._terminal.needs_refresh = True
        upload = bytes(self._upload[: self._upload_size])
        if command == WRITE_USER:
            users.write_user(body)
        elif command == DELETE_USER:
            users.delete_user(body)
        elif command == DELETE_FINGER:
            users.delete_finger(body)
        elif command == WRITE_UPLOAD:
            users.write_upload(upload)
        else:
            slot, index, flag, size = struct.unpack("<HBBH", body)
            users.write_finger(slot, index, flag, upload[:size])

    def _setting(self, name: bytes) -> CommandReply:
        """Returns the reply to a request for one setting."""
        settings = {b"~SerialNumber": self._machine.serial.encode()}
        if "refuse_optional" not in self._machine.faults:
            settings |= {b"~DeviceName": b"Simulator", b"~Platform": b"SIM_TFT"}
            is_9 = "finger_algorithm_9" in self._machine.faults
            settings[b"~ZKFPVersion"] = b"9" if is_9 else b"10"
        return (
            CommandReply(DONE, b"%s=%s\0" % (name, settings[name]))
            if name in settings
            else CommandReply(FAILED)
        )

    def _counters(self) -> bytes:
        """Returns the block that tells the numbers of users and punches, and the room left."""
        if "short_counter" in self._machine.faults:
            return bytes(4)
        terminal, held = self._terminal, self._terminal.users
        used = held.finger_count(), terminal.user_count(), terminal.punch_count()
        if "zero_user_counters" in self._machine.faults:
            used = 0, 0, used[2]
        fingers, users, punches = used
        room = held.fingers_max, held.users_max, self._machine.capacity
        free = (most - count for most, count in zip(room, used, strict=True))
        block = struct.pack(
            "<16xi4xi4xi12xi4x6i", users, fingers, punches, held.admin_count(), *room, *free
        )
        return block + struct.pack("<i4xi", held.faces, 3000) if held.faces else block

    def _prepare(self, body: bytes) -> CommandReply:
        _, which, _, _ = struct.unpack("<BHII", body)
        self._prepared_punches = which == 13
        if which == 9:
            table = self._terminal.user_table()
        elif which == 7 and "refuse_fingers" not in self._machine.faults:
            table = _table(self._terminal.users.finger_entries())
        elif which != 13 or "refuse_table" in self._machine.faults:
            return CommandReply(4989)
        else:
            self._punch_if("punch_mid_read")
            table = self._terminal.punch_table()
            self._punch_if("punch_mid_read")
        if len(table) <= INLINE_BYTES_MAX:
            return CommandReply(DATA, table)
        self._prepared = table
        return CommandReply(DONE, struct.pack("<xII4x", len(table), len(table)))

    def _chunk(self, body: bytes) -> list[CommandReply]:
        """Returns the replies that carry one chunk of the prepared table."""
        offset, size = struct.unpack("<II", body)
        if offset + size > len(self._prepared):
            return [CommandReply(FAILED)]
        chunk = self._prepared[offset : offset + size]
        if self._prepared_punches and self._punch_if("live_table"):
            self._prepared = self._terminal.punch_table()
        step = 1024 if self._udp else 1008 if "coalesced_pieces" in self._machine.faults else 65_528
        pieces = [
            CommandReply(DATA, chunk[at : at + step], at // step) for at in range(0, size, step)
        ]
        return [
            CommandReply(DATA_FOLLOWS, struct.pack("<II", size, step)),
            *pieces,
            CommandReply(DONE, piece=1),
        ]

    def _punch_if(self, fault: str) -> bool:
        """Makes a punch if this fault is switched on, and returns whether it is."""
        machine = self._machine
        if fault in machine.faults:
            people = list(machine.users) or ["1"]
            machine.punch(people[machine.records_made % len(people)])
        return fault in machine.faults
