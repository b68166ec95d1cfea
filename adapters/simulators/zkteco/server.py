"""Serves a simulated machine on loopback, over TCP and UDP, and injects network faults."""

import os
import select
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Lock, Thread

from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.adapters.simulators.zkteco.terminal import (
    DATA_FOLLOWS,
    READ_CHUNK,
    CommandReply,
    TerminalSession,
    ZktecoTerminal,
    terminal_of,
)

_MAGIC = b"PP\x82}"
_HEADER = struct.Struct("<4H")
_REQUEST_BYTES_MAX = 4096
LOOPBACK = "127.0.0.1"
BIND_TRIES = 20
UDP_CLIENTS_MAX = 64
# Long enough for the parts of a split frame to be read one by one.
SPLIT_SECONDS = 0.0005


class Conversation:
    """One client's connection to a simulated machine, as bytes in and bytes out."""

    def __init__(self, terminal: ZktecoTerminal, udp: bool) -> None:
        self._terminal = terminal
        self._udp = udp
        self._session = TerminalSession(terminal, udp)
        self._unread = b""
        self._answers = 0
        self._datagrams = 0
        self._held_back: list[bytes] = []
        # The machine closes the connection, once what it has returned is sent.
        self.has_hung_up = False

    def receive(self, data: bytes) -> list[bytes]:
        """Takes bytes from the client, and returns the datagrams or stream writes to send back."""
        if self.has_hung_up or "silent" in self._terminal.machine.faults:
            sent = []
        elif self._udp:
            sent = self._spoil_datagrams(self._answer(data))
        else:
            sent = self._receive_stream(data)
        self._terminal.bytes_moved += len(data) + sum(map(len, sent))
        return sent

    def _receive_stream(self, data: bytes) -> list[bytes]:
        self._unread += data
        writes: list[bytes] = []
        while len(self._unread) >= 8 and not self.has_hung_up:
            magic, length = struct.unpack_from("<4sI", self._unread)
            self.has_hung_up = magic != _MAGIC or length > _REQUEST_BYTES_MAX
            if self.has_hung_up or len(self._unread) < 8 + length:
                break
            request, self._unread = self._unread[8 : 8 + length], self._unread[8 + length :]
            frames = [_MAGIC + struct.pack("<I", len(p)) + p for p in self._answer(request)]
            writes += self._spoil_frames(frames)
        return writes

    def _answer(self, request: bytes) -> list[bytes]:
        """Returns the packets that answer one packet. A damaged one gets none."""
        if len(request) < _HEADER.size or _word_sum(request):
            return []
        command, _, session_id, number = _HEADER.unpack_from(request)
        self._terminal.commands[command] += 1
        if self._terminal.before_command(command):
            self.has_hung_up = True
            return []
        replies = self._session.answer(command, session_id, request[_HEADER.size :])
        if self._terminal.after_command(command):
            self.has_hung_up = True
            return []
        return [self._packet(reply, number) for reply in replies]

    def _packet(self, reply: CommandReply, number: int) -> bytes:
        """Encodes a reply, with its header and checksum."""
        third = self._session.id if reply.piece is None else reply.piece
        checksum = -(reply.code + third + number + _word_sum(reply.body)) % 0xFFFF
        return _HEADER.pack(reply.code, checksum, third, number) + reply.body

    def _spoil_frames(self, frames: list[bytes]) -> list[bytes]:
        faults = self._terminal.machine.faults
        if frames and self._stops_mid_chunk(frames[0][8:]):
            frames = [frames[0], frames[1][: len(frames[1]) // 2]]
        if "split_frames" in faults:
            cuts = (slice(3), slice(3, 11), slice(11, 30), slice(30, None))
            return [part for frame in frames for cut in cuts if (part := frame[cut])]
        return [b"".join(frames)] if frames and "coalesced_pieces" in faults else frames

    def _spoil_datagrams(self, packets: list[bytes]) -> list[bytes]:
        faults = self._terminal.machine.faults
        if packets and self._stops_mid_chunk(packets[0]):
            packets = packets[:1]
        if "udp_reorder" in faults:
            packets.reverse()
        if "udp_repeat" in faults:
            packets = [packet for packet in packets for _ in range(2)]
        if "udp_loss" in faults:
            numbered = enumerate(packets, self._datagrams + 1)
            self._datagrams += len(packets)
            packets = [packet for number, packet in numbered if number % 7]
        self._answers += 1
        late, self._held_back = self._held_back, []
        if "udp_late" in faults and self._answers % 5 == 0:
            self._held_back, packets = packets, []
        return late + packets

    def _stops_mid_chunk(self, first_packet: bytes) -> bool:
        faults = self._terminal.machine.faults
        if _HEADER.unpack_from(first_packet)[0] != DATA_FOLLOWS:
            return False
        is_fifth = self._terminal.commands[READ_CHUNK] % 5 == 0
        self.has_hung_up = "close_mid_chunk" in faults or (
            "close_now_and_then" in faults and is_fifth
        )
        return self.has_hung_up or "stall_mid_chunk" in faults


def _word_sum(data: bytes) -> int:
    """Returns the sum of the 16-bit words with carries folded in, which is 0 if it is intact."""
    return int.from_bytes(data, "little") % 0xFFFF


@contextmanager
def serve(machine: SimulatedMachine, port: int = 0) -> Iterator[int]:
    tcp, udp = _bind(port)
    waker, woken = socket.socketpair()
    with tcp, udp, waker, woken:
        server = _Server(machine, tcp, udp)
        thread = Thread(target=server.run, args=(woken,), daemon=True)
        thread.start()
        try:
            yield tcp.getsockname()[1]
        finally:
            waker.send(b"!")
            thread.join()


def _bind(port: int, tries: int = BIND_TRIES) -> tuple[socket.socket, socket.socket]:
    try:
        with ExitStack() as on_error:
            tcp = on_error.enter_context(socket.socket())
            udp = on_error.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            if os.name == "posix":
                tcp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            tcp.bind((LOOPBACK, port))
            udp.bind(tcp.getsockname())
            on_error.pop_all()
            return tcp, udp
    except OSError:
        # A port that is free for TCP may be taken for UDP.
        if port or not tries:
            raise
        return _bind(port, tries - 1)


class _Server:
    """Serves one simulated machine to TCP and UDP clients, a request at a time."""

    def __init__(self, machine: SimulatedMachine, tcp: socket.socket, udp: socket.socket) -> None:
        self._machine = machine
        self._terminal = terminal_of(machine)
        self._tcp = tcp
        self._udp = udp
        self._tcp_clients: dict[socket.socket, Thread] = {}
        self._udp_clients: dict[object, Conversation] = {}
        self._one_at_a_time = Lock()
        self._stopping = Event()
        self._listening: list[socket.socket] = []
        self._listen()

    def run(self, woken: socket.socket) -> None:
        while True:
            watched = [woken, self._udp, *self._listening]
            ready, _, _ = select.select(watched, [], [], None if self._listening else 0.02)
            if woken in ready:
                break
            self._listen()
            with suppress(OSError):
                if self._tcp in ready:
                    self._accept()
                if self._udp in ready:
                    self._answer_datagram()
        self._stopping.set()
        for client, thread in self._tcp_clients.copy().items():
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _listen(self) -> None:
        if not self._listening and "udp_only" not in self._machine.faults:
            self._tcp.listen()
            self._listening = [self._tcp]

    def _accept(self) -> None:
        client, _ = self._tcp.accept()
        faults = self._machine.faults
        # A socket cannot stop listening, so if `udp_only` is turned on later, clients are dropped.
        if "udp_only" in faults or ("one_client" in faults and self._tcp_clients):
            client.close()
            return
        self._tcp_clients[client] = Thread(target=self._converse, args=(client,), daemon=True)
        self._tcp_clients[client].start()

    def _converse(self, client: socket.socket) -> None:
        conversation = Conversation(self._terminal, udp=False)
        with client, suppress(OSError):
            try:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while not conversation.has_hung_up and (data := client.recv(4096)):
                    with self._one_at_a_time:
                        writes = conversation.receive(data)
                    for write in writes:
                        self._write(client, write)
            finally:
                del self._tcp_clients[client]

    def _write(self, client: socket.socket, data: bytes) -> None:
        while data and "slow" in self._machine.faults:
            client.sendall(data[:1])
            data = data[1:]
            self._stopping.wait(self._terminal.drip_seconds)
        client.sendall(data)
        if "split_frames" in self._machine.faults:
            self._stopping.wait(SPLIT_SECONDS)
        elif self._terminal.frame_seconds:
            self._stopping.wait(self._terminal.frame_seconds)

    def _answer_datagram(self) -> None:
        data, address = self._udp.recvfrom(4096)
        conversation = self._udp_clients.pop(address, None)
        if conversation is None or conversation.has_hung_up:
            conversation = Conversation(self._terminal, udp=True)
        self._udp_clients[address] = conversation
        if len(self._udp_clients) > UDP_CLIENTS_MAX:
            del self._udp_clients[next(iter(self._udp_clients))]
        with self._one_at_a_time:
            datagrams = conversation.receive(data)
        for datagram in datagrams:
            self._udp.sendto(datagram, address)
