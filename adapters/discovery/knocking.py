"""Tries TCP ports, at a pace that a small router and this PC's other work can bear."""

import asyncio
import socket
import sys
from typing import Literal, NamedTuple

import anyio

from punchlog.adapters.discovery.interfaces import system

KNOCKS_PER_SECOND = 400
# macOS lets a process have 256 files in all, and the logs need theirs.
OPEN_MAX = 128 if sys.platform == "darwin" else 256
# Long enough for a second ARP request.
ANSWER_SECONDS = 1.2

Outcome = Literal["open", "closed", "silent"]


class Via(NamedTuple):
    adapter: str
    source: str


class Knocker:
    def __init__(self) -> None:
        self._room = anyio.Semaphore(OPEN_MAX)
        self._next_turn = 0.0

    async def knock(
        self, via: Via | None, host: str, port: int, seconds: float = ANSWER_SECONDS
    ) -> Outcome:
        """With `via`, it stays off a VPN that has taken the route. Nothing is sent but the SYN."""
        async with self._room:
            turn = max(self._next_turn, anyio.current_time())
            self._next_turn = turn + 1 / KNOCKS_PER_SECOND
            await anyio.sleep_until(turn)
            try:
                with socket.socket() as connection, anyio.fail_after(seconds):
                    connection.setblocking(False)
                    if via:
                        system.confine(connection, via.adapter, via.source)
                    await asyncio.get_running_loop().sock_connect(connection, (host, port))
            except ConnectionRefusedError:
                return "closed"
            except OSError:
                return "silent"
            return "open"
