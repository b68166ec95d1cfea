"""Turns ADMS lines into people and people into commands, and fits people to one machine. Pure.

In ADMS, `PIN` is the staff number, and `Passwd` is what we call the PIN.
"""

import re
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from punchlog.adapters.machines.user_fitting import (
    enrolled_after,
    fit_name,
    fit_templates,
    is_digits,
)
from punchlog.events.machine_users import Fitted, MachineUser, Role, Template

RECORD_FORM = "adms"
NAME_BYTES_MAX = 23
STAFF_LENGTH_MAX = 23
PIN_DIGITS_MAX = 8
# These bound the memory that one read can take.
USERS_MAX = 100_000
FINGER_CHARACTERS_MAX = 8000
_LINE_BYTES_MAX = 1024
_PRIVILEGES: dict[Role, int] = {"user": 0, "enroller": 2, "manager": 6, "admin": 14}
_ROLES = {code: role for role, code in _PRIVILEGES.items()}
_NEWCOMER = b"PIN=\tName=\tPri=0\tPasswd=\tCard=\tGrp=1"
_HEX_CARD = re.compile(rb"\[((?:[0-9A-Fa-f]{2}){1,8})\]")
_VALID, _DURESS = 1, 3


class Command(NamedTuple):
    """A command's arguments, and its name in newer and in older firmware."""

    name: bytes
    old_name: bytes
    arguments: bytes

    def text(self, *, is_old: bool) -> bytes:
        return b"DATA %s %s" % (self.old_name if is_old else self.name, self.arguments)


@dataclass(repr=False)
class Terminal:
    """What a read has shown of a machine: what it takes, and who is on it."""

    encoding: str
    # Whether its handshake stated no protocol version.
    is_old: bool
    # Empty where the machine does not say which algorithm it has.
    finger_form: str
    users: dict[str, MachineUser] = field(default_factory=dict)
    # The staff numbers that were asked for, if it cannot list everyone.
    asked: Collection[str] | None = None
    # Card number -> staff number.
    card_holders: dict[str, str] = field(default_factory=dict)
    privileges: set[int] = field(default_factory=set)
    # Whether it has shown a staff number with a letter or a leading zero.
    has_text_numbers: bool = False

    def copy(self) -> "Terminal":
        twin = copy(self)
        twin.users, twin.card_holders = dict(self.users), dict(self.card_holders)
        return twin

    def add(self, user: MachineUser, *, is_read: bool = True) -> None:
        """Adds a person. Only one who was read from the machine shows what it takes."""
        self.users[user.staff] = user
        self.card_holders |= dict.fromkeys(user.cards, user.staff)
        if is_read:
            self.privileges.add(privilege_of(user.record))
            self.has_text_numbers |= user.staff != as_number(user.staff)


class Uploads:
    """Collects the users and fingers that a machine uploads during one read."""

    def __init__(self, templates_of: Collection[str] | None) -> None:
        # By staff number: the `USER` line, and each finger, of which only those wanted have data.
        self.records: dict[str, bytes] = {}
        self.fingers: defaultdict[str, dict[int, Template | None]] = defaultdict(dict)
        self.finger_count = 0
        self._templates_of = None if templates_of is None else set(templates_of)

    def take(self, line: bytes) -> bool:
        """Takes any line, and returns whether it was a user or a finger not seen before."""
        kind, _, rest = line.partition(b" ")
        if kind.upper() == b"USER" and len(rest) <= _LINE_BYTES_MAX:
            staff = _staff(_values(rest))
            if staff and (staff in self.records or len(self.records) < USERS_MAX):
                is_new, self.records[staff] = staff not in self.records, rest
                return is_new
        elif kind.upper() in (b"FP", b"BIODATA") and self.finger_count < 10 * USERS_MAX:
            # A damaged finger is left out, and so the count comes short.
            with suppress(ValueError, KeyError):
                return self._take_finger(_values(rest))
        return False

    def _take_finger(self, values: dict[bytes, bytes]) -> bool:
        if values.get(b"type", b"1") != b"1":
            return False
        staff, text = _staff(values), values[b"tmp"]
        index, flag = int(values.get(b"fid") or values[b"no"]), int(values.get(b"valid", b"1"))
        if not (staff and 0 <= index <= 9 and 0 < len(text) <= FINGER_CHARACTERS_MAX):
            return False
        data = b64decode(text, validate=True)
        if int(values.get(b"size", len(text))) not in (len(text), len(data)):
            return False
        is_wanted = self._templates_of is None or staff in self._templates_of
        is_duress = flag == _DURESS or values.get(b"duress") == b"1"
        form = finger_form(int(values.get(b"majorver", 0)))
        finger = Template("finger", index, data if is_wanted else b"", form, is_duress)
        is_new = index not in self.fingers[staff]
        # An invalid finger counts for the machine's total, and is nobody's finger.
        self.fingers[staff][index] = finger if flag else None
        self.finger_count += is_new
        return is_new

    def person(self, staff: str, terminal: Terminal, *, has_all_fingers: bool) -> MachineUser:
        user = decode_person(self.records[staff], terminal)
        if not has_all_fingers:
            return user
        fingers = [finger for _, finger in sorted(self.fingers[staff].items()) if finger]
        form = terminal.finger_form or "zkteco-unknown"
        templates = tuple(replace(each, form=each.form or form) for each in fingers if each.data)
        return replace(user, fingers=len(fingers), templates=templates)


def finger_form(version: int) -> str:
    return f"zkteco-{version}" if version else ""


def as_number(staff: str) -> str:
    """Returns what firmware that has only numbers may make of a staff number: 7 of 007 or 7a."""
    return staff[: len(staff) - len(staff.lstrip("0123456789"))].lstrip("0") or "0"


def is_safe_staff(staff: str) -> bool:
    """Returns whether a staff number can stand in a command, and mean only itself."""
    return re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", staff) is not None


def privilege_of(record: bytes) -> int:
    text = _values(record).get(b"pri", b"")
    return int(text) if text.isdigit() else 0


def decode_person(record: bytes, terminal: Terminal) -> MachineUser:
    """Returns the person in the fields of a `USER` line."""
    values, privilege = _values(record), privilege_of(record)
    # Bit 0 means disabled, but in old firmware a privilege of 1 is the administrator's.
    role = "admin" if terminal.is_old and privilege == 1 else _ROLES.get(privilege & ~1, "user")
    card = values.get(b"card", b"")
    if packed := _HEX_CARD.fullmatch(card):
        card = b"%d" % int.from_bytes(bytes.fromhex(packed[1].decode()), "little")
    return MachineUser(
        staff=_staff(values),
        name=values.get(b"name", b"").decode(terminal.encoding, "replace"),
        role=role,
        pin=values.get(b"passwd", b"").decode("ascii", "replace"),
        cards=(card.decode("ascii", "replace"),) if card.strip(b"0") else (),
        record=record,
        record_form=RECORD_FORM,
    )


def _cells(line: bytes) -> dict[bytes, tuple[bytes, bytes]]:
    """Returns each key in lower case -> its own spelling and its value. The first of a key wins."""
    cells: dict[bytes, tuple[bytes, bytes]] = {}
    for cell in re.split(rb"[\t\r\n]", line, maxsplit=64)[:64]:
        key, sign, value = cell.partition(b"=")
        if sign:
            cells.setdefault(key.strip().lower(), (key.strip(), value.strip(b" \0")))
    return cells


def _values(line: bytes) -> dict[bytes, bytes]:
    return {key: value for key, (_, value) in _cells(line).items()}


def _staff(values: dict[bytes, bytes]) -> str:
    return values.get(b"pin", b"").decode(errors="replace")


# Commands


def write_user(user: MachineUser) -> Command:
    """Returns the command for a fitted person. It has every field, as one left out may be lost."""
    return Command(b"UPDATE USERINFO", b"USER", user.record)


def write_finger(staff: str, finger: Template) -> Command:
    text, flag = b64encode(finger.data), _DURESS if finger.is_duress else _VALID
    rest = b"\tFID=%d\tSize=%d\tValid=%d\tTMP=%s" % (finger.index, len(text), flag, text)
    return Command(b"UPDATE FINGERTMP", b"FP", _naming(staff) + rest)


def delete_user(staff: str) -> Command:
    return Command(b"DELETE USERINFO", b"DEL_USER", _naming(staff))


def query(table: bytes, staff: str | None = None) -> bytes:
    return b"DATA QUERY " + (table if staff is None else table + b" " + _naming(staff))


def _naming(staff: str) -> bytes:
    # A delete that names nobody removes everyone.
    if not is_safe_staff(staff):
        raise ValueError("This staff number cannot stand in a command.")
    return b"PIN=" + staff.encode()


# Fitting


def fit(user: MachineUser, terminal: Terminal) -> Fitted:
    """Returns a person as the machine would keep them, with the record that writes them."""
    present = terminal.users.get(user.staff)
    if obstacle := _obstacle_to_person(user.staff, terminal):
        return Fitted(None, (obstacle,))
    record = user.record if user.record_form == RECORD_FORM else present and present.record
    base, losses = decode_person(record or _NEWCOMER, terminal), list[str]()
    old = _values(present.record) if present else {}
    changes = {
        b"PIN": user.staff.encode(),
        b"Name": _name(user.name, base, present, terminal, losses),
        b"Pri": b"%d" % _privilege(user.role, base, present, terminal, losses),
        b"Passwd": old.get(b"passwd", b""),
        b"Card": old.get(b"card", b""),
    }
    if not user.pin or (is_digits(user.pin) and len(user.pin) <= PIN_DIGITS_MAX):
        changes[b"Passwd"] = user.pin.encode()
    elif not present or user.pin != present.pin:
        losses.append(f"the PIN, as the machine takes up to {PIN_DIGITS_MAX} digits")
    changes[b"Card"] = _card(user, changes[b"Card"], terminal, losses)
    changed = {key.lower() for key in changes}
    others = [cell for key, cell in _cells(base.record).items() if key not in changed]
    templates = fit_templates(user.templates, lambda each: _obstacle(each, terminal), losses)
    fitted = replace(
        decode_person(b"\t".join(map(b"=".join, [*changes.items(), *others])), terminal),
        fingers=enrolled_after("finger", present, templates),
        faces=present.faces if present else None,
        templates=templates,
    )
    return Fitted(fitted, tuple(losses))


def _obstacle_to_person(staff: str, terminal: Terminal) -> str:
    if staff in terminal.users and is_safe_staff(staff):
        return ""
    if not (is_safe_staff(staff) and staff.isalnum() and len(staff) <= STAFF_LENGTH_MAX):
        return f"the machine takes staff numbers of up to {STAFF_LENGTH_MAX} letters and digits"
    if not staff.strip("0"):
        return "staff number 0 is nobody on this machine"
    if terminal.asked is not None and staff not in terminal.asked:
        return "the machine cannot list everyone, and was not asked whether this number is free"
    number = as_number(staff)
    if staff != number and terminal.is_old:
        return "the machine's firmware takes only staff numbers with no letter or leading zero"
    # Firmware that has only numbers would write 007 over 7. One that shows letters is safe.
    if staff != number and number in terminal.users and not terminal.has_text_numbers:
        return f"the machine may take this staff number for {number}, who is on it"
    return ""


def _name(
    name: str, base: MachineUser, present: MachineUser | None, terminal: Terminal, losses: list[str]
) -> bytes:
    """Returns a name's bytes. An unchanged name keeps its own, which may be in any code page."""
    for known in (present, base):
        kept = _values(known.record).get(b"name", b"") if known else b""
        if known and known.name == name and (known is present or len(kept) <= NAME_BYTES_MAX):
            return kept
    return fit_name(name, NAME_BYTES_MAX, terminal.encoding, losses).encode(terminal.encoding)


def _privilege(
    role: Role,
    base: MachineUser,
    present: MachineUser | None,
    terminal: Terminal,
    losses: list[str],
) -> int:
    """Returns the `Pri` to write. An odd one goes back only to somebody who has it now.

    Firmware differs on whether 1 is a disabled user or an administrator.
    """
    if present and present.role == role:
        privilege = privilege_of(present.record)
    elif terminal.is_old and role != "user" and _PRIVILEGES["admin"] not in terminal.privileges:
        losses.append(f"the role of {role}, which must be given at a machine of this firmware")
        privilege = privilege_of(present.record) if present else 0
    else:
        privilege = _PRIVILEGES[role]
    before = privilege_of(base.record)
    was_disabled = before % 2 and not (before == 1 and "admin" in (role, base.role))
    if was_disabled and not privilege % 2:
        losses.append("being disabled, as no way to write that is known to be safe")
    return privilege


def _card(user: MachineUser, held: bytes, terminal: Terminal, losses: list[str]) -> bytes:
    """Returns the `Card` to write. The present one stays if it is wanted, or no other fits."""
    holders = terminal.card_holders
    chosen = next((card for card in user.cards if holders.get(card) == user.staff), "")
    value = held if user.cards else b""
    for card in user.cards:
        if card == chosen:
            continue
        if chosen:
            losses.append("a card, as the machine keeps one for each person")
        elif not re.fullmatch("[1-9][0-9]{0,9}", card) or int(card) >= 2**32:
            losses.append("a card, as the machine takes no such card number")
        elif card in holders:
            losses.append(f"a card, as {holders[card]} has it on the machine")
        else:
            packed = f"[{int(card).to_bytes(5, 'little').hex().upper()}]"
            chosen, value = card, (packed if terminal.is_old else card).encode()
    return value


def _obstacle(template: Template, terminal: Terminal) -> str:
    if template.kind == "face":
        return "faces cannot be read back from this machine, and so are not written"
    if not terminal.finger_form:
        return "the machine does not say which algorithm it has"
    return "" if template.form == terminal.finger_form else "the machine has another algorithm"
