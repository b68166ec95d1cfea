"""Hands one attempt's commands about people to an ADMS machine, and collects what it sends back.

A machine fetches commands only when it polls. Each command here is handed out at most once, and
only while its attempt is still waiting: run later, it could undo a newer change.
"""

import re
from collections import deque
from collections.abc import Callable, Sequence

import anyio

from punchlog.events.failures import Failure, Kind

# How long the machine may go without fetching, answering or uploading anything that was asked. It
# allows for the longest usual poll, of 60 s, and for a request that has to be sent again.
PATIENCE_SECONDS = 150
# Uploads may follow a query's result. This many polls with none outlast a machine's wait to retry.
QUIET_POLLS = 5
# A reply may hold 200 commands and 40 KB. The rest is left for the commands about punches.
REPLY_COMMANDS_MAX = 90
REPLY_BYTES_MAX = 30_000
_RESULT = re.compile(rb"ID=(\d{1,10})&(?:[^&]{0,80}&)?Return=(-?\d{1,10})")
_COUNTER = re.compile(rb"(?:^|CMD=INFO\W?)~?(\w{1,40})=(\d{1,9})(?:\.\d+)?\s*$")
_COUNTERS_MAX = 500


class UserExchange:
    """One attempt's commands and their results. The relay feeds it, and the user store awaits it.

    `take_line` gets each line that is uploaded once a command is out, and returns whether it was
    news.
    """

    def __init__(self, new_id: Callable[[], int], take_line: Callable[[bytes], bool]) -> None:
        # The numbers in the result of `INFO`, by their names in lower case.
        self.counters: dict[str, int] = {}
        self._new_id, self._take_line = new_id, take_line
        self._queued: deque[tuple[int, bytes]] = deque()
        self._awaited: set[int] = set()
        self._results: dict[int, int] = {}
        self._has_begun = self._is_abandoned = False
        self._quiet_polls = 0
        self._deadline = 0.0
        self._changed = anyio.Event()

    async def run(self, commands: Sequence[bytes]) -> list[int]:
        """Returns each command's result code, once the machine has run them all in this order."""
        if any(b"\n" in command or b"\r" in command for command in commands):
            raise ValueError("A line break would start another command.")
        numbers = [self._new_id() for _ in commands]
        self._queued += zip(numbers, commands, strict=True)
        self._note_progress()
        await self._until(lambda: not self._queued and not self._awaited)
        return [self._results.pop(number) for number in numbers]

    async def await_uploads(self, is_complete: Callable[[], bool]) -> None:
        """Waits until `is_complete`, or until the machine plainly has nothing more to send."""
        await self._until(lambda: is_complete() or self._quiet_polls >= QUIET_POLLS)

    def abandon(self) -> None:
        """Makes the attempt fail, as nothing will serve it any more."""
        self._is_abandoned = True
        self._changed.set()

    def poll(self) -> bytes:
        """Records a poll, and returns the command lines for its reply."""
        self._changed.set()
        if self._awaited or self._is_abandoned or anyio.current_time() >= self._deadline:
            return b""
        if not self._queued:
            self._quiet_polls += 1
            self._deadline = anyio.current_time() + PATIENCE_SECONDS
            return b""
        lines = b""
        while self._queued and len(self._awaited) < REPLY_COMMANDS_MAX:
            line = b"C:%d:%s\n" % self._queued[0]
            if lines and len(lines) + len(line) > REPLY_BYTES_MAX:
                break
            lines += line
            self._awaited.add(self._queued.popleft()[0])
        self._has_begun = True
        self._note_progress()
        return lines

    def take_results(self, body: bytes) -> None:
        is_ours = False
        for line in body.splitlines():
            if result := _RESULT.match(line):
                # An earlier attempt's result may still come, and its counts are out of date.
                is_ours = (number := int(result[1])) in self._awaited
                if is_ours:
                    self._awaited.remove(number)
                    self._results[number] = int(result[2])
                    self._note_progress()
            counter = _COUNTER.search(line) if is_ours else None
            if counter and len(self.counters) < _COUNTERS_MAX:
                self.counters[counter[1].decode().lower()] = int(counter[2])

    def take_upload(self, lines: list[bytes]) -> None:
        if self._has_begun and sum(map(self._take_line, lines)):
            self._note_progress()

    def _note_progress(self) -> None:
        self._quiet_polls = 0
        self._deadline = anyio.current_time() + PATIENCE_SECONDS
        self._changed.set()

    async def _until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            if self._is_abandoned:
                raise Failure(Kind.CONNECT_RESET, "The relay no longer serves this machine.")
            if anyio.current_time() >= self._deadline:
                what = "answer a command" if self._awaited else "call"
                message = (
                    f"The machine did not {what} within {PATIENCE_SECONDS} s. Check that it is on "
                    "and connected."
                )
                raise Failure(Kind.CONNECT_TIMEOUT, message)
            self._changed = anyio.Event()
            with anyio.CancelScope(deadline=self._deadline):
                await self._changed.wait()
