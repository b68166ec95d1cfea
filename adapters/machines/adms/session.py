"""Builds what one ADMS machine is told besides OK: its options, the time, and commands. Pure.

Commands wait in a queue. The inbox hands out each order only once, and a reply can be lost, so a
command stays queued until its result comes. It is sent again every `RESEND_SECONDS`, and given up
after `SENDS_MAX` sends.
"""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.utils import format_datetime
from hashlib import sha256
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from punchlog.adapters.machines.adms.messages import ParsedRequest
from punchlog.adapters.machines.zkteco.records import pack_time
from punchlog.events.machines import MachineRequests
from punchlog.events.settings import Machine

POLL_SECONDS = 10
RETRY_SECONDS = 30
_TIMING = [f"ErrorDelay={RETRY_SECONDS}", "TransTimes=00:00;14:05", "TransInterval=1", "Realtime=1"]
RESEND_SECONDS = 120
SENDS_MAX = 3
REPLY_COMMANDS_MAX = 100
# The result code with which an access machine refuses a query meant for an attendance machine.
_WRONG_TABLE = -629
_RESULT = re.compile(rb"^ID=(\d{1,10})&(?:[^\n&]{0,80}&)?Return=(-?\d{1,10})", re.MULTILINE)
CommandKind = Literal["handshake", "users", "older", "recent"]
_CHINESE = "83"
_OLD_OFFSET_ADVICE = "Its zone's offset has changed, and it has not taken the new one. Restart it."
# What was asked for, and what a person can do instead.
_REQUESTS: dict[CommandKind, tuple[str, str]] = {
    "users": ("its users", ""),
    "older": ("older punches", " Import its USB export."),
}
_REFUSAL_CAUSES = {
    _WRONG_TABLE: ", as it has no such table",
    -1002: ", as its firmware does not know the command",
}


class UnmetCommand(NamedTuple):
    """A command that the machine did not carry out."""

    kind: CommandKind
    # The result code with which it refused, or None if it never answered.
    code: int | None = None


# Options


def offset_minutes(zone: str, now: datetime | None) -> int | None:
    """Returns the zone's UTC offset at `now`. Without `now`, None if it varies in the year."""
    tz = ZoneInfo(zone)
    moments = [now] if now else [datetime(2026, month, 1, tzinfo=tz) for month in range(1, 13)]
    offsets = {moment.astimezone(tz).utcoffset() or timedelta() for moment in moments}
    return offsets.pop() // timedelta(minutes=1) if len(offsets) == 1 else None


def attendance_options(serial: str, offset: int | None, *, is_old: bool) -> str:
    """Returns an attendance machine's options. `is_old` firmware states no protocol version."""
    lines = [f"GET OPTION FROM: {serial}", "ATTLOGStamp=None", "OPERLOGStamp=9999"]
    lines += ["ATTPHOTOStamp=None", f"Delay={POLL_SECONDS}", *_TIMING]
    if is_old:
        # Such firmware sends only what follows the stamp that it is given. None is given, as it
        # would skip the punches of a clock that was set back.
        lines += ["Stamp=None", "OpStamp=9999", "PhotoStamp=None"]
    # Ask for punches alone, with no photos or fingerprints. The older form has a digit for each.
    lines += [f"TransFlag={'1000000000' if is_old else 'TransData AttLog'}"]
    lines += ["Encrypt=None", "ServerVer=2.2.14"]
    if offset is not None:
        # A number within 12 is read as hours, and one beyond 60 as minutes.
        is_hours = offset % 60 == 0 and abs(offset) < 12 * 60
        lines.append(f"TimeZone={offset // 60 if is_hours else offset}")
    return "\n".join(lines) + "\n"


def access_options(serial: str) -> str:
    lines = ["ServerVersion=3.1.2", "ServerName=punchlog", f"RequestDelay={POLL_SECONDS}", *_TIMING]
    lines += ["TransTables=User Transaction", f"SessionID={registry_code(serial)}", "TimeoutSec=10"]
    return "\n".join(lines) + "\n"


def registry_code(serial: str) -> str:
    """Returns an access machine's registration code, which is not secret but must not change."""
    return sha256(serial.encode()).hexdigest()[:10]


# Commands


@dataclass
class _Command:
    kind: CommandKind
    # The first and the last stamp of the punches that are wanted.
    span: tuple[str, str] = ("", "")
    sends: int = 0
    sent_at: float = -math.inf
    sent_as_access: bool = False


class AdmsCommandQueue:
    """Holds one machine's commands until it reports their results."""

    def __init__(self, last_id: int) -> None:
        # Whether the machine is an access controller, which is learnt from what it sends.
        self.is_access = False
        self._last_id = last_id
        self._waiting: dict[int, _Command] = {}

    def add(self, kind: CommandKind, span: tuple[str, str] = ("", "")) -> None:
        """Queues a command, unless the same one is queued and not yet sent."""
        if not any((c.kind, c.span, c.sends) == (kind, span, 0) for c in self._waiting.values()):
            self._waiting[self.new_id()] = _Command(kind, span)

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def order(self, orders: MachineRequests) -> None:
        """Queues the commands that carry out the inbox's orders."""
        for first, last in orders.older:
            self.add("older", (f"{first}T00:00:00", f"{last}T23:59:59"))
        if orders.recent:
            self.add("recent", orders.recent)
        if orders.users:
            self.add("users")

    def awaits(self, *kinds: CommandKind) -> bool:
        """Returns whether a command of one of these kinds is still waiting."""
        return any(command.kind in kinds for command in self._waiting.values())

    def handshake_done(self) -> None:
        self._waiting = {n: c for n, c in self._waiting.items() if c.kind != "handshake"}

    def due(self, now: float) -> tuple[str, list[UnmetCommand]]:
        """Returns the lines to send now, and the commands given up for want of a result."""
        lines: list[str] = []
        given_up = []
        texts = set()
        for number, command in list(self._waiting.items()):
            if now < command.sent_at + RESEND_SECONDS or len(lines) == REPLY_COMMANDS_MAX:
                continue
            text = self._text(command)
            if command.sends == SENDS_MAX:
                given_up.append(UnmetCommand(self._waiting.pop(number).kind))
            elif text in texts:
                del self._waiting[number]
            else:
                command.sends += 1
                command.sent_at = now
                command.sent_as_access = self.is_access
                texts.add(text)
                lines.append(f"C:{number}:{text}\n")
        return "".join(lines), given_up

    def take_results(self, body: bytes) -> list[UnmetCommand]:
        """Removes the commands whose results are in `body`, and returns those refused.

        A query that an access machine refused in its attendance form is queued again instead.
        """
        refused = []
        for number, code in _RESULT.findall(body):
            command = self._waiting.pop(int(number), None)
            if command is None or int(code) >= 0:
                continue
            self.is_access |= int(code) == _WRONG_TABLE
            if self.is_access and not command.sent_as_access and command.kind != "handshake":
                self.add(command.kind, command.span)
            else:
                refused.append(UnmetCommand(command.kind, int(code)))
        return refused

    def _text(self, command: _Command) -> str:
        """Returns a command as the machine expects it to be written."""
        if command.kind == "handshake":
            return "CHECK"
        if self.is_access:
            # No filter by time is documented, so the whole table comes.
            table = "user" if command.kind == "users" else "transaction"
            return f"DATA QUERY tablename={table},fielddesc=*,filter=*"
        if command.kind == "users":
            return "DATA QUERY USERINFO"
        first, last = (stamp.replace("T", " ") for stamp in command.span)
        return f"DATA QUERY ATTLOG StartTime={first}\tEndTime={last}"


class AdmsSession:
    """What the relay remembers about one machine while it runs.

    In its methods, `now` is None while the machine's clock must not be set.
    """

    def __init__(self, last_id: int) -> None:
        self.commands = AdmsCommandQueue(last_id)
        # Whether the machine's last upload of punches was refused, and so is still to come.
        self.owes_upload = False
        self.encoding = "utf-8"
        # Whether its handshake stated no protocol version. None until there has been one.
        self.is_old: bool | None = None
        # The finger algorithm that a poll named, or 0.
        self.finger_version = 0
        # Who punched last, and so is likely to be on the machine.
        self.last_staff = ""
        # UTC offsets in minutes: the one that the machine was last told, and the last one that it
        # was given or asked to fetch with a new handshake.
        self._offset_told: int | None = None
        self._offset_offered: int | None = None

    def handshake(self, machine: Machine, call: ParsedRequest, now: datetime | None) -> str:
        """Returns the reply to a handshake: options, or just OK for an access machine."""
        self.encoding = "gb18030" if call.query.get("language") == _CHINESE else "utf-8"
        self.commands.is_access = call.is_access
        self.is_old = "pushver" not in call.query
        self.commands.handshake_done()
        if call.is_access:
            # An access machine asks for the time in a request of its own next.
            self._offset_offered = offset_minutes(machine.zone, now) if now else None
            return "OK"
        self._offset_told = offset_minutes(machine.zone, now)
        # Some firmware takes the time only at a handshake, so if the time cannot be given now,
        # another handshake is requested once it can.
        self._offset_offered = self._offset_told if now else None
        return attendance_options(call.serial, self._offset_told, is_old=self.is_old)

    def time(self, machine: Machine, call: ParsedRequest, now: datetime) -> str:
        """Returns the reply to a request for the time, in the form that its page expects."""
        wall = now.astimezone(ZoneInfo(machine.zone))
        if call.page != "rtdata":
            return f"Time={wall.isoformat(timespec='seconds')}"
        self._offset_told = self._offset_offered = offset_minutes(machine.zone, now)
        return f"DateTime={pack_time(now)},ServerTZ={wall:%z}"

    def offer_new_offset(self, machine: Machine, now: datetime | None) -> None:
        """Asks for a new handshake if the zone's UTC offset is not the one last offered.

        That includes the first poll after a restart, as clocks change at weekends, with the PC off.
        """
        if now and (offset := offset_minutes(machine.zone, now)) != self._offset_offered:
            self._offset_offered = offset
            self.commands.add("handshake")

    def date(self, machine: Machine, now: datetime | None) -> str:
        """Returns the `Date` header, or "" if the machine must not set its clock now.

        A machine adds its UTC offset to the header, so it must have the right offset first.
        """
        self.offer_new_offset(machine, now)
        if now is None or self.commands.awaits("handshake"):
            return ""
        return format_datetime(now, usegmt=True)

    def advice_on(self, unmet: list[UnmetCommand]) -> list[str]:
        """Returns advice for a person about commands that failed.

        A failed "recent" check gets none, as nobody asked for it and not all firmware can send
        punches again.
        """
        has_old_offset = self._offset_told not in (None, self._offset_offered)
        advice = []
        for kind, code in unmet:
            if kind == "handshake" and has_old_offset:
                advice.append(_OLD_OFFSET_ADVICE)
            elif kind in _REQUESTS:
                advice.append(_describe_unmet(kind, code))
        return advice


def _describe_unmet(kind: CommandKind, code: int | None) -> str:
    wanted, instead = _REQUESTS[kind]
    if code is None:
        return f"It did not answer a request for {wanted}.{instead}"
    cause = _REFUSAL_CAUSES.get(code, "")
    return f"It refused a request for {wanted}{cause} (code {code}).{instead}"
