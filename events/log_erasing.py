"""The interface through which a machine's own log is emptied."""

from typing import NamedTuple, Protocol, runtime_checkable

from punchlog.events.machines import Reading


class ErasedLog(NamedTuple):
    """A log that has been emptied."""

    # The reader's place at its start.
    cursor: str
    # Someone has punched since.
    has_records: bool


class LogEraser(Protocol):
    """Empties one machine's log, during one visit. Each coroutine raises `Failure`."""

    async def lock(self) -> None:
        """Locks the keypad and sensor, for about as long as reading the whole log may take."""

    async def erase_if_unchanged(self, reading: Reading) -> bool:
        """Orders the erasure, once, if the log still ends as in this whole reading.

        It returns whether it did. After a failure the order may or may not have been obeyed.
        """

    async def if_erased(self, cursor: str) -> ErasedLog | None:
        """Looks at the log afresh, and returns None if the records at `cursor` are still there."""

    async def unlock(self) -> None:
        """Unlocks the machine, also if the connection was cut or the caller is cancelled."""


@runtime_checkable
class SupportsErasing(Protocol):
    """A reader through whose connection the machine's log can be emptied."""

    def log_eraser(self) -> LogEraser: ...
