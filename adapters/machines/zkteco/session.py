"""Sends ZKTeco commands and receives their answers.

This is the only file that uses pyzk, for its handshake. pyzk's own table reading is not used, as it
accepts lost and reordered pieces. Over UDP a request that times out is sent again, unless it is
made with `ask_once`.

For example, a table is read like this:

    Request                       Answer
    PREPARE_TABLE                 DONE with its size, or DATA with all of a small table
    READ_CHUNK (offset, size)     DATA_FOLLOWS, DATA for each piece, and DONE; or one DATA
    RELEASE_TABLE                 DONE

A packet is an 8-byte `HEADER` and a body. Over UDP each datagram is one packet. Over TCP each is in
a frame: the four bytes of `TCP_MAGIC`, the packet's length in four bytes, and the packet.
`PacketSocket` reads whole packets, within limits on time and size, for `ZktecoSession`.
"""

import math
import struct
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple, TypeVar

from zk import ZK
from zk.exception import ZKErrorResponse

from punchlog.adapters.machines.zkteco.records import before_nul, short_text
from punchlog.events.ports import BlockingSocket

T = TypeVar("T")

TCP_MAGIC = b"\x50\x50\x82\x7d"
TCP_PREFIX_BYTES = 8
# Code, checksum, session id (in a piece of data, its number), request number.
HEADER = struct.Struct("<4H")
PACKET_BYTES_MAX = 128 * 1024
# Closing a socket does not wake a thread that waits on it, so the thread checks this often whether
# it should stop.
WAKE_SECONDS = 0.1
STRAY_PACKETS_MAX = 256

# The commands that reading sends. None locks the machine or erases anything.
READ_SETTING = 11
READ_COUNTERS = 50
READ_CLOCK = 201
SET_CLOCK = 202
LEAVE = 1001
REFRESH = 1013
READ_FIRMWARE = 1100
RELEASE_TABLE = 1502
PREPARE_TABLE = 1503
READ_CHUNK = 1504

# The codes of answers.
DATA_FOLLOWS = 1500
DATA = 1501
DONE = 2000
NOT_AUTHORISED = 2005
NO_SUCH_TABLE = 4989
WANTS_ENCRYPTION = 6001

TCP_CHUNK_BYTES = 65_472
# One datagram's worth, so that there is nothing to reorder.
UDP_CHUNK_BYTES = 1024
PIECES_MAX = 1024
# The share of a request's time that each try over UDP waits.
UDP_TRIES = (0.05, 0.1, 0.15, 0.25, 0.45)


class BadReply(Exception):
    """The machine's reply is malformed. The message says how, and quotes nothing of the reply."""


class PacketSocket:
    """Sends and receives whole packets, over TCP or UDP."""

    def __init__(
        self, connection: BlockingSocket, udp: bool, is_stopped: Callable[[], bool]
    ) -> None:
        self.udp = udp
        self._connection = connection
        self._is_stopped = is_stopped
        self._stream = bytearray()
        self._request_number = b""
        self._has_checksums = False
        self._silence_seconds = 0.0
        self._deadline = 0.0
        connection.settimeout(WAKE_SECONDS)

    def allow(self, silence_seconds: float, total_seconds: float) -> None:
        """Sets the time limits for the next request's whole answer."""
        self._silence_seconds = silence_seconds
        self._deadline = monotonic() + total_seconds

    def send(self, packet: bytes) -> None:
        self._request_number = packet[6:8]
        prefix = b"" if self.udp else TCP_MAGIC + len(packet).to_bytes(4, "little")
        self._connection.sendall(prefix + packet)

    def packet(self) -> bytes:
        """Returns the next packet of the present answer."""
        return self._datagram() if self.udp else self._frame()[TCP_PREFIX_BYTES:]

    def close(self) -> None:
        self._connection.close()

    def _frame(self) -> bytes:
        """Receives one whole packet from the TCP stream, with its prefix."""
        self._fill(TCP_PREFIX_BYTES)
        length = int.from_bytes(self._stream[4:TCP_PREFIX_BYTES], "little")
        if self._stream[:4] != TCP_MAGIC or not HEADER.size <= length <= PACKET_BYTES_MAX:
            raise BadReply("it is not in ZKTeco's protocol")
        end = TCP_PREFIX_BYTES + length
        self._fill(end)
        frame = bytes(self._stream[:end])
        del self._stream[:end]
        return frame

    def _fill(self, size: int) -> None:
        """Receives until the buffer holds at least `size` bytes."""
        while len(self._stream) < size:
            received = self._receive()
            if not received:
                raise ConnectionResetError
            self._stream += received

    def _datagram(self) -> bytes:
        """Returns the next datagram, skipping damaged ones and answers to earlier requests."""
        for _ in range(STRAY_PACKETS_MAX):
            packet = self._receive()
            if packet[6:8] != self._request_number:
                continue
            # The 16-bit words of an intact packet add up to a multiple of 0xFFFF. The vendor's
            # clients are not known to check this, so it is enforced only once the machine has sent
            # a correct checksum.
            is_sound = int.from_bytes(packet, "little") % 0xFFFF == 0
            self._has_checksums |= is_sound
            if is_sound or not self._has_checksums:
                return packet
        raise BadReply("it answers other requests than ours")

    def _receive(self) -> bytes:
        # Waits are counted as well as timed, so that they end on a virtual clock too.
        for _ in range(math.ceil(self._silence_seconds / WAKE_SECONDS)):
            if self._is_stopped():
                raise ConnectionAbortedError
            if monotonic() > self._deadline:
                break
            try:
                return self._connection.recv(65536)
            except TimeoutError:
                continue
        raise TimeoutError


class ZktecoTimeouts(NamedTuple):
    """How long a machine may take to answer, and how slowly it may send a table."""

    answer_seconds: float = 10
    # Half the pace of the slowest reported machine: 96,000 records in 10 minutes.
    bytes_per_second_min: float = 3200


class ZktecoAnswer(NamedTuple):
    code: int
    body: bytes


class CommandRefused(Exception):
    """The machine refused a command. The session is still usable."""

    def __init__(self, what: str, code: int) -> None:
        super().__init__(f"{what} (code {code})")
        self.code = code


class ZktecoSession(ZK):  # type: ignore[misc]
    """A session of commands with one machine: pyzk's client, running over a `PacketSocket`."""

    def __init__(self, link: PacketSocket, key: int, limits: ZktecoTimeouts) -> None:
        # ZK.__init__ would open a socket of its own, so the few fields needed are set here instead.
        self._link = link
        self._ZK__password = key
        self._ZK__session_id = 0
        self._ZK__header: tuple[int, ...] = ()
        self.tcp = not link.udp
        self.is_connect = self.verbose = False
        # These stop pyzk from running `ping`, and from opening a connection only to test TCP.
        self.ommit_ping = self.force_udp = True
        self.chunk_bytes = UDP_CHUNK_BYTES if link.udp else TCP_CHUNK_BYTES
        self._limits = limits
        self._greeting_seconds = limits.answer_seconds
        # The next request has the number after this one, and a session's first is 0.
        self._last_number = 0xFFFE

    def greet(self, seconds: float) -> None:
        """Performs the handshake, with the comm key if the machine asks for it."""
        self._greeting_seconds = seconds
        try:
            self.connect()
        except ZKErrorResponse:
            raise CommandRefused("to connect", self._ZK__header[0]) from None
        except struct.error:
            raise BadReply("its session id does not go with this comm key") from None

    def leave(self) -> None:
        """Ends the session, and waits only briefly for the answer."""
        self._link.allow(*[self._limits.answer_seconds * UDP_TRIES[0]] * 2)
        self._send(LEAVE, b"")

    def ask(self, command: int, body: bytes = b"", *, extra_seconds: float = 0) -> ZktecoAnswer:
        seconds = self._limits.answer_seconds + extra_seconds
        return self._try(lambda: self._send(command, body), seconds, seconds)

    def ask_once(self, command: int, body: bytes = b"", *, share: float = 1) -> ZktecoAnswer:
        """Sends a command that must not be repeated, and waits `share` of the usual time."""
        self._link.allow(*[self._limits.answer_seconds * share] * 2)
        return self._send(command, body)

    def order(self, what: str, command: int, body: bytes = b"") -> None:
        """Sends a command that may be repeated. Raises `CommandRefused` unless it is done."""
        code = self.ask(command, body).code
        if code != DONE:
            raise CommandRefused(what, code)

    def setting(self, name: bytes) -> str:
        """Asks the machine for one of its settings, and returns "" if it does not tell."""
        answer = before_nul(self.optional(READ_SETTING, name + b"\0"))
        return short_text(answer.split(b"=", 1)[-1])

    def optional(self, command: int, body: bytes = b"") -> bytes:
        """Returns the body of the answer to a command, or no bytes if the machine refuses it."""
        answer = self.ask(command, body)
        return answer.body if answer.code in (DONE, DATA) else b""

    def deadline_for(self, size: int) -> float:
        """Returns the monotonic time by which a transfer of `size` bytes, begun now, must end."""
        limits = self._limits
        return monotonic() + 3 * limits.answer_seconds + size / limits.bytes_per_second_min

    def chunk(self, offset: int, size: int) -> bytes:
        """Returns exactly `size` bytes of the prepared table, from `offset`."""
        silence = self._limits.answer_seconds
        total = silence + size / self._limits.bytes_per_second_min
        return self._try(lambda: self._chunk(offset, size), silence, total)

    def _chunk(self, offset: int, size: int) -> bytes:
        """Downloads one chunk of the prepared table, which may arrive in pieces."""
        code, body = self._send(READ_CHUNK, struct.pack("<II", offset, size))
        if code == DATA and len(body) == size:
            return body
        number = self._ZK__header[2]
        pieces: dict[int, bytes] = {}
        for arrival in range(PIECES_MAX):
            if code not in (DATA_FOLLOWS, DATA, DONE):
                raise CommandRefused("to send its table", code)
            if code == DATA:
                pieces[arrival if self.tcp else number] = body
            received = sum(map(len, pieces.values()))
            # Over UDP the closing packet may be lost or come early, so only the bytes count.
            is_over = code == DONE if self.tcp else received >= size
            if is_over and received == size:
                return b"".join(pieces[place] for place in sorted(pieces))
            if is_over or received > size:
                break
            packet = self._link.packet()
            code, _, number, _ = HEADER.unpack_from(packet)
            body = packet[HEADER.size :]
        raise BadReply("a part of its table has the wrong length")

    def _try(self, request: Callable[[], T], silence_seconds: float, total_seconds: float) -> T:
        """Makes a request within the time limits, in one try over TCP or several over UDP."""
        for share in (1.0,) if self.tcp else UDP_TRIES:
            self._link.allow(silence_seconds * share, total_seconds * share)
            try:
                return request()
            except TimeoutError:
                continue
        raise TimeoutError

    def _send(self, command: int, body: bytes) -> ZktecoAnswer:
        """Sends one command, and returns the machine's answer."""
        # Each try has its own request number, so that the link can discard a late answer.
        number = self._last_number = (self._last_number + 1) % 0xFFFF
        session_id = self._ZK__session_id
        # The checksum makes the packet's 16-bit words add up to a multiple of 0xFFFF.
        checksum = -(command + session_id + number + int.from_bytes(body, "little")) % 0xFFFF
        self._link.send(HEADER.pack(command, checksum, session_id, number) + body)
        packet = self._link.packet()
        # pyzk's `connect` takes the session id from this header.
        self._ZK__header = HEADER.unpack_from(packet)
        return ZktecoAnswer(self._ZK__header[0], packet[HEADER.size :])

    # These override the private methods that pyzk's `connect` calls.

    def _ZK__create_socket(self) -> None:
        """Does nothing, as the link is already open."""

    def _ZK__send_command(self, command: int, body: bytes = b"") -> dict[str, int]:
        seconds = self._greeting_seconds
        code = self._try(lambda: self._send(command, body), seconds, seconds).code
        return {"status": code == DONE, "code": code}
