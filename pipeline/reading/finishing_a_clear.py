"""Ends a clear of a machine's log, whether it ran through or was interrupted at any step."""

from contextlib import suppress

from punchlog.events.failures import Failure
from punchlog.events.gaps import ClearEnded
from punchlog.events.log_erasing import SupportsErasing
from punchlog.events.machines import Reader
from punchlog.pipeline.runtime.journal import Journal


async def finish_clear(journal: Journal, reader: Reader, may_be_erased: bool = True) -> bool:
    """Unlocks the machine, and logs and returns whether its log was erased. Raises `Failure`.

    It never erases. It must precede any read, which would take the emptied log for a loss.
    """
    marks, erased = journal.state.watermarks, None
    # The settings may have been changed to another brand since.
    if isinstance(reader, SupportsErasing):
        eraser = reader.log_eraser()
        try:
            if marks.is_clear_ordered and may_be_erased:
                erased = await eraser.if_erased(marks.cursor)
        except BaseException:
            with suppress(Failure):
                await eraser.unlock()
            raise
        await eraser.unlock()
    await journal.commit(ClearEnded(True, erased.cursor) if erased else ClearEnded(False))
    return erased is not None
